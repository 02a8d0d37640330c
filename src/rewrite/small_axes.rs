//! Chooses the small axes to unroll, such as the coordinates of points and the sides of 3 × 3 matrices.
//!
//! The axes that operations pass to each other form a family, which is unrolled as a whole or not at
//! all, so that no value is computed in both forms. It is worth it where an operation mixes the
//! positions along one of them: that is then plain arithmetic, with the lanes across the other axes.

use crate::cancel;
use crate::costs::unrolling::{
    LEAST_BATCH, MOST_NODES, MOST_PARTS, MOST_TERMS, SHORT_ROW, SMALL_BESIDE_LARGE, SMALL_EXTENTS,
};
use crate::diagnostic::Result;
use crate::flat::{AxisUse, Flat, Folding, Id, Map, Move, Node, Op};
use crate::shape::{self, Shape};

/// For each node, the axes to unroll, in order.
pub type Unrolled = Vec<Shape>;

/// `None` if no axis is worth unrolling.
pub fn choose(flat: &Flat) -> Result<Option<Unrolled>> {
    for most in SMALL_EXTENTS {
        let is_small = |extent: &usize| (2..=most).contains(extent);
        let is_batch = |node: &Node| {
            node.size() >= LEAST_BATCH && node.shape.len() > 1 && node.shape.iter().any(is_small)
        };
        if !flat.nodes.iter().any(is_batch) {
            break;
        }
        let unrolled = Families::find(flat, most)?.unrolled();
        let parts = flat.nodes.iter().zip(&unrolled).map(|(node, axes)| count(node, axes));
        match parts.fold(0, usize::saturating_add) - flat.nodes.len() {
            0 => break,
            1..=MOST_NODES => return Ok(Some(unrolled)),
            _ => {}
        }
    }
    Ok(None)
}

/// How many positions these axes of a node have together.
fn count(node: &Node, axes: &[usize]) -> usize {
    axes.iter().map(|&axis| node.shape[axis]).product()
}

/// What speaks for or against unrolling a family. The greatest decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Vote {
    Indifferent,
    For,
    Against,
}

/// A disjoint-set forest with a member for each axis of each node.
struct Families<'a> {
    flat: &'a Flat,
    most_extent: usize,
    /// The member for each node's first axis.
    firsts: Vec<usize>,
    parents: Vec<usize>,
    /// That of a root counts for its family.
    votes: Vec<Vote>,
    /// For each node, whether it follows from constants alone.
    is_known: Vec<bool>,
}

impl<'a> Families<'a> {
    fn find(flat: &'a Flat, most_extent: usize) -> Result<Self> {
        let mut families = Families {
            flat,
            most_extent,
            firsts: Vec::new(),
            parents: Vec::new(),
            votes: Vec::new(),
            is_known: Vec::new(),
        };
        for id in flat.ids() {
            cancel::after_nodes(1)?;
            let first = families.parents.len();
            families.firsts.push(first);
            families.parents.extend(first..first + flat[id].shape.len());
            families.votes.resize(families.parents.len(), Vote::Indifferent);
            families.is_known.push(families.follows_from_constants(&flat[id]));
            families.link(id);
            families.judge(id);
        }
        for id in flat.ids() {
            cancel::after_nodes(1)?;
            families.limit_parts(id);
        }
        Ok(families)
    }

    fn follows_from_constants(&self, node: &Node) -> bool {
        if node.op.is_leaf() {
            return node.op.reading().is_none();
        }
        can_unroll(&node.op) && node.operands.iter().all(|operand| self.is_known[operand.index()])
    }

    fn small_axes(&self, id: Id) -> Shape {
        let shape = &self.flat[id].shape;
        shape::long_axes(shape).filter(|&axis| shape[axis] <= self.most_extent).collect()
    }

    fn root(&mut self, id: Id, axis: usize) -> usize {
        let mut member = self.firsts[id.index()] + axis;
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    fn unite(&mut self, a: (Id, usize), b: (Id, usize)) {
        let [a, b] = [a, b].map(|(id, axis)| self.root(id, axis));
        let (older, newer) = (a.min(b), a.max(b));
        self.parents[newer] = older;
        self.votes[older] = self.votes[a].max(self.votes[b]);
    }

    fn vote(&mut self, id: Id, axis: usize, vote: Vote) {
        let root = self.root(id, axis);
        self.votes[root] = self.votes[root].max(vote);
    }

    /// Joins each small axis of the operands of `id` to the one that it becomes.
    fn link(&mut self, id: Id) {
        let flat = self.flat;
        let node = &flat[id];
        if !can_unroll(&node.op) {
            return;
        }
        for (side, &operand) in node.operands.iter().enumerate() {
            for axis in self.small_axes(operand) {
                let becomes = match node.axis_use(&flat.nodes, side, axis) {
                    AxisUse::Kept(axis) | AxisUse::Placed { axis, .. } => Some(axis),
                    AxisUse::Picked(pick) => pick.axis,
                    AxisUse::Regrouped | AxisUse::Folded | AxisUse::Indexed | AxisUse::Ordered => {
                        None
                    }
                };
                if let Some(own) = becomes.filter(|&own| node.shape[own] <= self.most_extent) {
                    self.unite((operand, axis), (id, own));
                }
            }
        }
    }

    /// Votes for the small axes whose positions `id` mixes.
    fn judge(&mut self, id: Id) {
        let node = &self.flat[id];
        match &node.op {
            Op::Move(Move::View(picks)) if !self.flat[node.operands[0]].op.is_leaf() => {
                self.vote_for(node.operands[0], |axis| picks[axis].axis.is_none());
            }
            Op::Move(Move::Embed(picks)) => self.vote_for(id, |axis| picks[axis].axis.is_none()),
            Op::Move(Move::Concat { axis: joined }) => self.vote_for(id, |axis| axis == *joined),
            Op::Fold(Folding::Reduce(_)) if node.size() >= LEAST_BATCH => {
                // Long rows are folded down well as they are.
                let from = &self.flat[node.operands[0]].shape;
                let is_inner = |axis: usize| from[axis..].iter().product::<usize>() <= SHORT_ROW;
                self.vote_for(node.operands[0], |axis| node.shape[axis] == 1 && is_inner(axis));
            }
            Op::Map(Map::Select) if node.origin.derivative.is_some() => self.judge_pattern(id),
            Op::Matmul => self.judge_matmul(id),
            Op::Leaf(_)
            | Op::Map(_)
            | Op::Move(_)
            | Op::Fold(_)
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => {}
        }
    }

    fn vote_for(&mut self, id: Id, is_mixed: impl Fn(usize) -> bool) {
        let small = self.small_axes(id);
        if self.flat[id].size() / count(&self.flat[id], &small) >= LEAST_BATCH {
            let mixed = small.into_iter().filter(|&axis| is_mixed(axis));
            mixed.for_each(|axis| self.vote(id, axis, Vote::For));
        }
    }

    /// An operator marks the zeros among its directions with known masks. Unrolled, those terms are gone.
    fn judge_pattern(&mut self, select: Id) {
        let flat = self.flat;
        let mask = flat[select].operands[0];
        let small = self.small_axes(mask);
        let has_only_small_axes = count(&flat[mask], &small) == flat[mask].size();
        if self.is_known[mask.index()] && has_only_small_axes {
            let added = flat[select].shape.len() - flat[mask].shape.len();
            self.vote_for(select, |axis| small.iter().any(|own| own + added == axis));
        }
    }

    fn judge_matmul(&mut self, id: Id) {
        let flat = self.flat;
        let [left, right] = [0, 1].map(|side| flat[id].operands[side]);
        let rows = flat[id].shape.len() - 2;
        let sides = [(id, rows), (id, rows + 1), (left, rows + 1)];
        let extent = |(id, axis): (Id, usize)| flat[id].shape[axis];
        let most_extent = self.most_extent;
        let is_small = |&side: &(Id, usize)| extent(side) <= most_extent;
        if is_small(&sides[2]) {
            self.unite(sides[2], (right, rows));
        }
        let small: Vec<_> = sides.into_iter().filter(is_small).collect();
        let terms: usize = small.iter().map(|&side| extent(side)).product();
        let most_terms = if small.len() == 1 { SMALL_BESIDE_LARGE } else { MOST_TERMS };
        if small.is_empty() || terms > most_terms {
            // It stays one matmul, over whole arrays.
            let own = (0..rows + 2).map(|axis| (id, axis));
            own.chain([sides[2]]).for_each(|(id, axis)| self.vote(id, axis, Vote::Against));
        } else if flat[id].size().saturating_mul(extent(sides[2])) / terms >= LEAST_BATCH {
            small.into_iter().for_each(|(id, axis)| self.vote(id, axis, Vote::For));
        }
    }

    fn chosen_axes(&mut self, id: Id) -> Shape {
        let mut axes = self.small_axes(id);
        axes.retain(|&mut axis| {
            let root = self.root(id, axis);
            self.votes[root] == Vote::For
        });
        axes
    }

    /// Gives up the outermost axes of a node that would have too many parts.
    fn limit_parts(&mut self, id: Id) {
        loop {
            let axes = self.chosen_axes(id);
            if count(&self.flat[id], &axes) <= MOST_PARTS {
                return;
            }
            self.vote(id, axes[0], Vote::Against);
        }
    }

    fn unrolled(mut self) -> Unrolled {
        self.flat.ids().map(|id| self.chosen_axes(id)).collect()
    }
}

/// Whether each part of the result follows from parts of the operands. Any other operation takes whole
/// operands, and the parts of its result are views.
pub fn can_unroll(op: &Op) -> bool {
    match op {
        Op::Map(_)
        | Op::Move(Move::View(_) | Move::Embed(_) | Move::Concat { .. })
        | Op::Fold(Folding::Reduce(_))
        | Op::Matmul => true,
        Op::Leaf(_)
        | Op::Move(Move::Reshape | Move::Take { .. })
        | Op::Fold(Folding::Scatter { .. })
        | Op::Routine(_)
        | Op::Loop(_)
        | Op::Calculus(_) => false,
    }
}
