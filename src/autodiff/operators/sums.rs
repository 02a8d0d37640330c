//! Finds Laplacians that were typed as sums of second derivatives, and collapses them.

use std::collections::BTreeMap;

use super::super::tape::Tape;
use super::forward::Forward;
use super::pattern::Pattern;
use super::sheaf::Sheaf;
use super::{laplacian, rows};
use crate::diagnostic::Result;
use crate::flat::{Folding, Id, Map, Move, Node, Op};
use crate::graph::{Binary, Fold, Unary};
use crate::lower::{Lowered, Marker};
use crate::shape::{self, Picks};

/// A second derivative along one direction, in the lowered graph.
#[derive(Clone)]
struct Second {
    /// The term of the sum that it is, before any weight.
    term: Id,
    of: Id,
    target: Id,
    along: Along,
}

#[derive(Clone, PartialEq, Eq)]
enum Along {
    /// The elements of the target that this view shows: one in each row. Rows must not mix, and the term
    /// is a sum over each.
    Column { picks: Picks, batch: usize },
    /// The direction of a `jvp`.
    Seed(Id),
}

/// A `grad` with no head.
struct Gradient {
    target: Id,
    /// The value whose elements it adds up, beneath any sum that is typed.
    of: Id,
    order: usize,
}

/// What a term is multiplied by on its way into a sum.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Weight {
    is_negative: bool,
    /// Each with whether it divides.
    factors: Vec<(Id, bool)>,
}

/// Second derivatives of one value, which only their sum uses.
pub struct Sum {
    terms: Vec<Second>,
}

/// The most factors of one term that are looked through.
const MOST_FACTORS: usize = 4;

pub fn reason(directions: usize) -> String {
    format!(
        "one sum of second derivatives is carried, and not one for each of {directions} directions"
    )
}

pub fn find(lowered: &Lowered) -> Vec<Sum> {
    let finder = Finder::new(lowered);
    let mut is_inside = vec![false; lowered.nodes.len()];
    let mut sums = Vec::new();
    for root in (0..lowered.nodes.len() as u32).rev().map(Id) {
        if is_inside[root.index()] || finder.summands(root).len() < 2 {
            continue;
        }
        let mut alike: BTreeMap<_, Vec<Second>> = BTreeMap::new();
        for (second, weight) in finder.seconds_in(root, &mut is_inside) {
            let batch =
                if let Along::Column { batch, .. } = second.along { Some(batch) } else { None };
            let key = (second.of, batch, finder.node(second.term).shape.clone(), weight);
            alike.entry(key).or_default().push(second);
        }
        for mut terms in alike.into_values().filter(|terms| terms.len() > 1) {
            terms.sort_by_key(|second| second.term);
            sums.push(Sum { terms });
        }
    }
    sums
}

struct Finder<'a> {
    nodes: &'a [Node<Marker>],
    uses: Vec<u32>,
}

impl<'a> Finder<'a> {
    fn new(lowered: &'a Lowered) -> Self {
        let mut uses = vec![0; lowered.nodes.len()];
        lowered.outputs.iter().for_each(|id| uses[id.index()] += 1);
        for (index, node) in lowered.nodes.iter().enumerate().rev() {
            if uses[index] > 0 || matches!(node.op, Op::Calculus(Marker::Define(_))) {
                node.operands.iter().for_each(|id| uses[id.index()] += 1);
            }
        }
        Finder { nodes: &lowered.nodes, uses }
    }

    fn node(&self, id: Id) -> &'a Node<Marker> {
        &self.nodes[id.index()]
    }

    /// What `id` is a sum of, element by element, and whether each is taken away.
    fn summands(&self, id: Id) -> Vec<(Id, bool)> {
        let node = self.node(id);
        let x = &node.operands;
        if node.op == Op::binary(Binary::Add) || node.op == Op::binary(Binary::Sub) {
            vec![(x[0], false), (x[1], node.op == Op::binary(Binary::Sub))]
        } else if node.op == Op::unary(Unary::Negative) {
            vec![(x[0], true)]
        } else if node.op == Op::Fold(Folding::Reduce(Fold::Sum))
            && let Op::Move(Move::Concat { axis }) = self.node(x[0]).op
            && self.uses[x[0].index()] == 1
            && node.shape[axis] == 1
        {
            let is_whole = |part: &&Id| self.node(**part).shape == node.shape;
            self.node(x[0]).operands.iter().filter(is_whole).map(|&part| (part, false)).collect()
        } else {
            Vec::new()
        }
    }

    /// The second derivatives among the terms of the sum `root` that nothing else uses.
    fn seconds_in(&self, root: Id, is_inside: &mut [bool]) -> Vec<(Second, Weight)> {
        let mut found = Vec::new();
        let mut open = vec![(root, Weight::default())];
        while let Some((id, weight)) = open.pop() {
            if id != root && self.uses[id.index()] != 1 {
                continue;
            }
            if let Some(second) = self.second(id) {
                found.push((second, weight));
                continue;
            }
            for (summand, is_taken) in self.summands(id) {
                is_inside[id.index()] = true;
                open.push((
                    summand,
                    Weight { is_negative: weight.is_negative != is_taken, ..weight.clone() },
                ));
            }
            if let Op::Map(Map::Binary(function @ (Binary::Mul | Binary::Div))) = self.node(id).op
                && weight.factors.len() < MOST_FACTORS
            {
                let x = &self.node(id).operands;
                let linear_sides = if function == Binary::Mul { 0..2 } else { 0..1 };
                for side in linear_sides {
                    let factors =
                        [&weight.factors[..], &[(x[1 - side], function == Binary::Div)]].concat();
                    open.push((x[side], Weight { factors, ..weight }));
                }
            }
        }
        found
    }

    /// `term` as a second derivative: a `jvp`, or a column of the gradient of that column of a gradient.
    fn second(&self, term: Id) -> Option<Second> {
        let (outer, picks) = self.viewed(term);
        let x = &self.node(outer).operands;
        if let Op::Calculus(Marker::Jvp { order: 2, .. }) = self.node(outer).op {
            let is_whole = outer == term || self.node(term).is_unit_view(self.nodes);
            return is_whole.then(|| Second {
                term,
                of: x[1],
                target: x[0],
                along: Along::Seed(x[2]),
            });
        }
        let first = self.plain_gradient(outer)?;
        let along = self.column(first.target, picks, &self.node(term).shape)?;
        // An order of 2 takes the sum of a whole row of the first.
        if first.order == 2 && self.node(term).size() == self.node(first.target).size() {
            return Some(Second { term, of: first.of, target: first.target, along });
        }
        let (inner, picks) = self.viewed(first.of);
        let Gradient { target, of, order } = self.plain_gradient(inner)?;
        let is_same = (target, order, first.order) == (first.target, 1, 1)
            && self.column(target, picks, &self.node(first.of).shape)? == along;
        is_same.then_some(Second { term, of, target, along })
    }

    /// The value beneath any view, and the picks that show `id` in it.
    fn viewed(&self, id: Id) -> (Id, Picks) {
        let node = self.node(id);
        let Op::Move(Move::View(picks)) = &node.op else {
            return (id, shape::aligned(&node.shape, node.shape.len()));
        };
        (node.operands[0], picks.clone())
    }

    fn plain_gradient(&self, id: Id) -> Option<Gradient> {
        let node = self.node(id);
        let (&Op::Calculus(Marker::Grad { order, .. }), &[target, mut y, head]) =
            (&node.op, &*node.operands)
        else {
            return None;
        };
        let is_sum = |id: Id| self.node(id).op == Op::Fold(Folding::Reduce(Fold::Sum));
        let is_reshaped_sum =
            |id: Id| self.node(id).is_unit_view(self.nodes) && is_sum(self.node(id).operands[0]);
        while self.node(y).size() == 1 && (is_sum(y) || is_reshaped_sum(y)) {
            y = self.node(y).operands[0];
        }
        (self.node(head).op.filling() == Some(1.0)).then_some(Gradient { target, of: y, order })
    }

    /// The view of `target` with these `picks` and the shape `to`, if it keeps the leading axes whole and
    /// shows one element for each position along them.
    fn column(&self, target: Id, picks: Picks, to: &[usize]) -> Option<Along> {
        let from = &self.node(target).shape;
        let batch = picks.iter().rposition(|pick| pick.axis.is_some()).map_or(0, |last| last + 1);
        let rows = &from[..batch];
        if shape::squeeze(rows) != shape::squeeze(to)
            || picks[..batch] != shape::unit_axes(rows, to)
        {
            return None;
        }
        let picks = [&shape::aligned(rows, batch)[..], &picks[batch..]].concat();
        Some(Along::Column { picks, batch })
    }
}

impl Sum {
    /// The terms in the lowered graph, in order.
    pub fn terms(&self) -> impl DoubleEndedIterator<Item = Id> + ExactSizeIterator {
        self.terms.iter().map(|second| second.term)
    }

    /// Whether the terms are what they look like, with no loop in them. `recorded` gives the tape's node for each earlier one.
    pub fn holds(&self, tape: &mut Tape, recorded: &[Id]) -> bool {
        let y = recorded[self.terms[0].of.index()];
        self.by_target().into_iter().all(|(target, directions)| {
            let Some(&target) = recorded.get(target.index()) else { return false };
            if tape.meets_loop(y, target) {
                return false;
            }
            let Along::Column { batch, .. } = *directions[0] else { return true };
            tape[y].shape.starts_with(&tape[target].shape[..batch])
                && rows::mixer(tape, y, target, batch).is_none()
        })
    }

    fn by_target(&self) -> BTreeMap<Id, Vec<&Along>> {
        let mut by_target: BTreeMap<Id, Vec<&Along>> = BTreeMap::new();
        for second in &self.terms {
            by_target.entry(second.target).or_default().push(&second.along);
        }
        by_target
    }

    /// The sum in the shape `to`, once all that its terms use is `recorded`.
    pub fn collapsed(&self, tape: &mut Tape, recorded: &[Id], to: &[usize]) -> Result<Id> {
        let y = recorded[self.terms[0].of.index()];
        let mut forward = self.directions(tape, recorded);
        let Some(mut sum) = laplacian::collapsed(tape, &mut forward, y)? else {
            return Ok(tape.full(0.0, to));
        };
        if let Along::Column { batch, .. } = self.terms[0].along {
            let mut rows = tape.shape(sum);
            rows[batch..].fill(1);
            sum = tape.reduce(Fold::Sum, sum, &rows);
        }
        Ok(tape.reshape(sum, to))
    }

    fn directions(&self, tape: &mut Tape, recorded: &[Id]) -> Forward {
        let (mut seeds, mut count, mut moving) = (Vec::new(), 0, 0);
        for (target, directions) in self.by_target() {
            let target = recorded[target.index()];
            let shape = tape.shape(target);
            moving |= tape.as_target(target);
            if let Along::Column { batch, .. } = *directions[0]
                && is_each_column_once(&directions, &shape[batch..])
            {
                if directions.len() == self.terms.len() {
                    return Forward::of_elements(tape, target, batch, moving);
                }
                let pattern = Pattern::identity(count, &shape, batch);
                seeds.push((target, Sheaf::of(tape, pattern, &[], &shape)));
                count += directions.len();
                continue;
            }
            for along in directions {
                let seed = along.seed(tape, &shape, recorded);
                let pattern = Pattern::identity(count, &shape, shape.len());
                seeds.push((target, Sheaf::of(tape, pattern, &[seed], &shape)));
                count += 1;
            }
        }
        Forward::new(&[count], seeds, moving)
    }
}

fn is_each_column_once(directions: &[&Along], row: &[usize]) -> bool {
    directions.len() == row.iter().product::<usize>()
        && (1..directions.len()).all(|later| !directions[..later].contains(&directions[later]))
}

impl Along {
    /// What it moves a target of this `shape` by.
    fn seed(&self, tape: &mut Tape, shape: &[usize], recorded: &[Id]) -> Id {
        match *self {
            Along::Seed(seed) => recorded[seed.index()],
            Along::Column { ref picks, batch } => {
                let places = picks[batch..].to_vec();
                let one = tape.constant(1.0);
                tape.embed(one, places, &shape[batch..])
            }
        }
    }
}
