//! Chooses the axes of a loop's body that the lanes run along. All its other axes become separate values.
//!
//! The axes that operations pass to each other form a family, from step to step too. Only a family whose
//! positions nothing mixes can be lanes.

use rustc_hash::FxHashMap;

use super::super::forest::Forest;
use crate::costs::recurrences::{ENOUGH_LANES, MOST_NARROW_COST, MOST_OPERANDS, MOST_OPERATIONS};
use crate::costs::unrolling::SMALL_EXTENTS;
use crate::flat::loops::Loop;
use crate::flat::{AxisUse, Flat, Folding, Id, Move, Node, Op};
use crate::shape::{self, Shape};

pub struct Lanes {
    pub shape: Shape,
    /// For each axis of each node of the body: the axis of `shape` that it is, if any.
    pub axes: Vec<Vec<Option<usize>>>,
}

/// Whether each element of each node follows from elements at fixed positions, in one dtype.
pub fn is_plain(body: &Flat) -> bool {
    let is_elementary = |node: &Node| match node.op {
        Op::Leaf(_) => node.op.reading().is_some() || node.op.filling().is_some(),
        Op::Map(_) | Op::Fold(Folding::Reduce(_)) | Op::Matmul => true,
        Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape | Move::Concat { .. }) => true,
        Op::Move(Move::Take { .. }) | Op::Fold(Folding::Scatter { .. }) => false,
        Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => false,
    };
    body.nodes.iter().all(is_elementary) && body.only_float().is_some()
}

impl Lanes {
    /// `None` if the body would be too long.
    pub fn choose(of: &Loop) -> Option<Lanes> {
        let mut families = is_plain(&of.body).then(|| Families::find(of))?;
        let chosen = families.lanes(of);
        let shape = chosen.iter().map(|&(_, extent)| extent).collect();
        let lanes = Lanes { shape, axes: families.assigned(&chosen) };
        lanes.is_short(&of.body).then_some(lanes)
    }

    /// The number of separate values along each axis of the node `id`.
    pub fn counts(&self, body: &Flat, id: Id) -> Shape {
        let count = |(&extent, lane): (&usize, &Option<usize>)| lane.map_or(extent, |_| 1);
        body[id].shape.iter().zip(&self.axes[id.index()]).map(count).collect()
    }

    fn is_short(&self, body: &Flat) -> bool {
        let parts = |id: Id| self.counts(body, id).iter().product::<usize>();
        let terms = |id: Id| match body[id].op {
            Op::Fold(_) => parts(body[id].operands[0]),
            Op::Matmul => parts(id)
                .saturating_mul(body[body[id].operands[0]].shape.last().map_or(1, |&it| it)),
            Op::Map(_) => parts(id),
            Op::Leaf(_) | Op::Move(_) | Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => 0,
        };
        let total = |of: &dyn Fn(Id) -> usize| body.ids().map(of).fold(0, usize::saturating_add);
        let operands = total(&|id| body[id].op.reading().map_or(0, |_| parts(id)));
        let cost = total(&|id| terms(id).saturating_mul(body[id].op.cost() as usize));
        let is_wide = self.shape.iter().product::<usize>() >= ENOUGH_LANES;
        body.ids().all(|id| parts(id) <= MOST_OPERATIONS)
            && total(&terms) <= MOST_OPERATIONS
            && operands <= MOST_OPERANDS
            && (is_wide || cost <= MOST_NARROW_COST)
    }
}

struct Families<'a> {
    body: &'a Flat,
    /// Each family says whether it is mixed.
    forest: Forest<bool>,
}

impl<'a> Families<'a> {
    fn find(of: &'a Loop) -> Self {
        let body = &of.body;
        let mut families = Families { body, forest: Forest::default() };
        for id in body.ids() {
            families.forest.add(body[id].shape.len());
            (0..body[id].operands.len()).for_each(|side| families.link(id, side));
            if let Op::Move(Move::Reshape) = body[id].op {
                families.mix_regrouped(id);
            }
        }
        for id in body.ids() {
            let next =
                body[id].op.reading().and_then(|it| body.outputs[..of.carried].get(it.input));
            if let Some(&next) = next.filter(|&&next| body[next].op.filling().is_none()) {
                shape::long_axes(&body[id].shape)
                    .for_each(|axis| families.forest.unite((id, axis), (next, axis)));
            }
        }
        body.ids().for_each(|id| families.mix_repeated(id));
        families
    }

    /// Joins each axis of the operand at `side` to the one that it becomes, or marks what is mixed.
    fn link(&mut self, id: Id, side: usize) {
        let (nodes, node) = (&self.body.nodes, &self.body[id]);
        let operand = node.operands[side];
        // A constant stands for any shape, and links nothing.
        let is_constant = self.body[operand].op.filling().is_some();
        for (axis, &extent) in self.body[operand].shape.iter().enumerate() {
            match (node.kept_axis(nodes, side, axis), node.axis_use(nodes, side, axis)) {
                (Some(_), _) if is_constant || extent == 1 => {}
                (Some(kept), _) => self.forest.unite((operand, axis), (id, kept)),
                (None, AxisUse::Placed { axis: own, .. }) => {
                    self.mix(&[(operand, axis), (id, own)])
                }
                (None, AxisUse::Picked(pick)) => {
                    self.mix(&[(operand, axis)]);
                    pick.axis.into_iter().for_each(|own| self.mix(&[(id, own)]));
                }
                (None, _) => self.mix(&[(operand, axis)]),
            }
        }
        if let Op::Move(Move::Embed(picks)) = &node.op {
            let fixed = (0..picks.len()).filter(|&axis| picks[axis].axis.is_none());
            fixed.for_each(|axis| self.mix(&[(id, axis)]));
        }
    }

    fn mix(&mut self, axes: &[(Id, usize)]) {
        axes.iter().for_each(|&(id, axis)| self.forest.raise(id, axis, true));
    }

    /// Marks the axes of a reshape that are none of its operand's.
    fn mix_regrouped(&mut self, id: Id) {
        let (to, from) = (&self.body[id].shape, &self.body[self.body[id].operands[0]].shape);
        let new =
            shape::long_axes(to).filter(|&axis| shape::reshaped_axis(to, axis, from).is_none());
        new.for_each(|axis| self.mix(&[(id, axis)]));
    }

    /// A family that a node has twice would need two positions in one lane.
    fn mix_repeated(&mut self, id: Id) {
        let axes = self.roots(id);
        for (position, &(axis, root)) in axes.iter().enumerate() {
            if axes[..position].iter().any(|&(_, other)| other == root) {
                self.mix(&[(id, axis)]);
            }
        }
    }

    /// Each long axis of a node, with its family.
    fn roots(&mut self, id: Id) -> Vec<(usize, usize)> {
        shape::long_axes(&self.body[id].shape)
            .map(|axis| (axis, self.forest.root(id, axis)))
            .collect()
    }

    /// The family and the extent of each axis of a node that nothing mixes.
    fn free(&mut self, id: Id) -> Vec<(usize, usize)> {
        let mut axes = self.roots(id);
        axes.retain(|&(axis, _)| {
            self.body[id].op.filling().is_none() && !self.forest.value(id, axis)
        });
        axes.into_iter().map(|(axis, root)| (root, self.body[id].shape[axis])).collect()
    }

    /// The free axes of the widest node. Once there are lanes enough, a short one is left out if some carry
    /// lacks it, since that would be computed again for each position along it.
    fn lanes(&mut self, of: &Loop) -> Vec<(usize, usize)> {
        let size =
            |axes: &Vec<(usize, usize)>| axes.iter().map(|&(_, extent)| extent).product::<usize>();
        let all = Vec::from_iter(self.body.ids().map(|id| self.free(id)));
        let mut chosen = all.iter().max_by_key(|axes| size(axes)).cloned().unwrap_or_default();
        let carries =
            Vec::from_iter(self.body.outputs[..of.carried].iter().map(|id| &all[id.index()]));
        let mut by_extent = chosen.clone();
        by_extent.sort_by_key(|&(_, extent)| extent);
        for axis @ (_, extent) in by_extent {
            let is_lacked = carries.iter().any(|axes| !axes.is_empty() && !axes.contains(&axis));
            if is_lacked && extent <= SMALL_EXTENTS[0] && size(&chosen) / extent >= ENOUGH_LANES {
                chosen.retain(|&other| other != axis);
            }
        }
        chosen
    }

    /// Gives the `chosen` families their axes, and any other free one an axis of its extent that no node
    /// has beside it.
    fn assigned(&mut self, chosen: &[(usize, usize)]) -> Vec<Vec<Option<usize>>> {
        let all = Vec::from_iter(self.body.ids().map(|id| self.free(id)));
        let mut lanes: FxHashMap<usize, Option<usize>> =
            chosen.iter().enumerate().map(|(lane, &(root, _))| (root, Some(lane))).collect();
        for &family @ (root, extent) in all.iter().flatten() {
            if !lanes.contains_key(&root) {
                let beside = || all.iter().filter(|axes| axes.contains(&family)).flatten();
                let is_taken =
                    |lane: usize| beside().any(|(other, _)| lanes.get(other) == Some(&Some(lane)));
                let lane =
                    (0..chosen.len()).find(|&lane| chosen[lane].1 == extent && !is_taken(lane));
                lanes.insert(root, lane);
            }
        }
        let body = self.body;
        let of_node = |id: Id| {
            let lane = |axis: usize| *lanes.get(&self.forest.root(id, axis))?;
            (0..body[id].shape.len()).map(lane).collect()
        };
        body.ids().map(of_node).collect()
    }
}
