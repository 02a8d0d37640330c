//! Chooses the axes of a loop's results that the lanes run along, and finds the parts that those need.
//!
//! Along all other axes, each position is a separate value. One node may be needed with its axes along other
//! lanes too, as a first derivative is by a second.

use std::collections::BTreeSet;

use super::places::{self, Along, Part, Place};
use crate::costs::recurrences::{
    ENOUGH_LANES, MOST_NARROW_COST, MOST_OPERANDS, MOST_OPERATIONS, USUAL_VECTOR_BYTES,
};
use crate::flat::loops::{Loop, Run};
use crate::flat::{AxisUse, Flat, Folding, Id, Move, Node, Op};
use crate::shape::{self, Shape};

pub struct Lanes {
    pub shape: Shape,
    /// For each result that has a node, the place of its first part.
    pub results: Vec<Place>,
    /// The places of each node of the body that they need.
    pub needed: Vec<BTreeSet<Place>>,
    /// The instructions of one step, for one vector.
    cost: usize,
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
    /// The lanes are the axes of one result that nothing mixes, perhaps without the shortest of those: whichever
    /// costs least. `None` if the body would be too long.
    pub fn choose(run: &Run) -> Option<Lanes> {
        let body = Some(&run.of.body).filter(|body| is_plain(body))?;
        let is_mixed = mixed_axes(&run.of);
        let free = |result: usize| {
            let (id, shape) = (body.outputs[result], &body[body.outputs[result]].shape);
            Vec::from_iter(
                shape::long_axes(shape)
                    .filter(|&axis| !is_mixed[id.index()][axis])
                    .map(|axis| (axis, shape[axis])),
            )
        };
        let free = Vec::from_iter(run.positions().map(free));
        let extents =
            |axes: &Vec<(usize, usize)>| Shape::from_iter(axes.iter().map(|&(_, extent)| extent));
        let shorter = |shape: &Shape| {
            let shortest = (0..shape.len()).min_by_key(|&axis| shape[axis])?;
            Some([&shape[..shortest], &shape[shortest + 1..]].concat().into())
        };
        let per_vector = USUAL_VECTOR_BYTES / body.only_float()?.bytes();
        let work = |lanes: &Lanes| {
            lanes.cost.saturating_mul(lanes.shape.iter().product::<usize>().div_ceil(per_vector))
        };
        let shapes =
            free.iter().flat_map(|axes| std::iter::successors(Some(extents(axes)), shorter));
        BTreeSet::from_iter(shapes)
            .into_iter()
            .filter_map(|shape| Lanes::new(run, shape, &free))
            .min_by_key(work)
    }

    /// `free` has the axis and the extent of each axis of each result that could be along the lanes.
    fn new(run: &Run, shape: Shape, free: &[Vec<(usize, usize)>]) -> Option<Lanes> {
        let body = &run.of.body;
        let needed = vec![BTreeSet::new(); body.nodes.len()];
        let mut lanes = Lanes { shape, results: Vec::new(), needed, cost: 0 };
        let mut pending = Vec::new();
        for (result, free) in run.positions().zip(free) {
            let id = body.outputs[result];
            let first = lanes.first_place(body[id].shape.len(), free);
            let counts = places::counts(&body[id].shape, &first);
            (counts.iter().product::<usize>() + pending.len() <= MOST_OPERANDS).then_some(())?;
            pending.extend(places::places(&first, counts).map(|place| (id, place)));
            lanes.results.push(first);
        }
        lanes.cost = pending.len();
        lanes.need(&run.of, pending)?;
        let is_wide = lanes.shape.iter().product::<usize>() >= ENOUGH_LANES;
        (is_wide || lanes.cost <= MOST_NARROW_COST).then_some(lanes)
    }

    /// Gives each `free` axis one of the lanes that has its extent, from the last on.
    fn first_place(&self, rank: usize, free: &[(usize, usize)]) -> Place {
        let mut place = Place::from_elem(Along::At(0), rank);
        for &(axis, extent) in free.iter().rev() {
            let fits =
                |&lane: &usize| self.shape[lane] == extent && !place.contains(&Along::Lanes(lane));
            place[axis] = (0..self.shape.len()).rfind(fits).map_or(Along::At(0), Along::Lanes);
        }
        place
    }

    /// Notes the `pending` parts and all that they need, unless those are too many.
    fn need(&mut self, of: &Loop, mut pending: Vec<Part>) -> Option<()> {
        let body = &of.body;
        let (mut operations, mut operands) = (0, 0);
        while let Some((id, place)) = pending.pop() {
            if !self.needed[id.index()].insert(place.clone()) {
                continue;
            }
            let terms = operations_of_part(body, id);
            self.cost = self.cost.saturating_add(terms.saturating_mul(body[id].op.cost() as usize));
            operations += terms;
            if let Some(reading) = body[id].op.reading() {
                operands += 1;
                pending.extend(
                    body.outputs[..of.carried]
                        .get(reading.input)
                        .map(|&next| (next, place.clone())),
                );
            }
            (operations <= MOST_OPERATIONS && operands <= MOST_OPERANDS).then_some(())?;
            pending.extend(places::sources(body, id, &place));
        }
        Some(())
    }
}

fn operations_of_part(body: &Flat, id: Id) -> usize {
    let first = || &body[body[id].operands[0]];
    match body[id].op {
        Op::Fold(_) => first().size() / body[id].size(),
        Op::Matmul => first().shape[first().shape.len() - 1],
        Op::Map(_) => 1,
        Op::Leaf(_) | Op::Move(_) | Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => 0,
    }
}

/// For each axis of each node of the body, whether a position along it comes from another, in any step.
fn mixed_axes(of: &Loop) -> Vec<Vec<bool>> {
    let body = &of.body;
    let mut is_mixed = Vec::from_iter(body.nodes.iter().map(|node| vec![false; node.shape.len()]));
    loop {
        let before = is_mixed.clone();
        for id in body.ids() {
            let next =
                body[id].op.reading().and_then(|it| body.outputs[..of.carried].get(it.input));
            is_mixed[id.index()] = next.map_or_else(
                || mixed_in(body, id, &is_mixed),
                |next| is_mixed[next.index()].clone(),
            );
        }
        if is_mixed == before {
            return is_mixed;
        }
    }
}

/// The same for one node, given what is `known` of its operands.
fn mixed_in(body: &Flat, id: Id, known: &[Vec<bool>]) -> Vec<bool> {
    let node = &body[id];
    let mut is_mixed = vec![false; node.shape.len()];
    for (side, &operand) in node.operands.iter().enumerate() {
        for axis in shape::long_axes(&body[operand].shape) {
            match (node.kept_axis(&body.nodes, side, axis), node.axis_use(&body.nodes, side, axis))
            {
                (Some(kept), _) => is_mixed[kept] |= known[operand.index()][axis],
                (None, AxisUse::Picked(pick)) => {
                    pick.axis.into_iter().for_each(|own| is_mixed[own] = true)
                }
                (None, _) => {}
            }
        }
    }
    // Only a view or a map repeats an operand along an axis.
    if matches!(node.op, Op::Move(Move::Embed(_) | Move::Reshape | Move::Concat { .. })) {
        let rank = body[node.operands[0]].shape.len();
        let kept =
            Shape::from_iter((0..rank).filter_map(|axis| node.kept_axis(&body.nodes, 0, axis)));
        (0..node.shape.len())
            .filter(|axis| !kept.contains(axis))
            .for_each(|axis| is_mixed[axis] = true);
    }
    is_mixed
}
