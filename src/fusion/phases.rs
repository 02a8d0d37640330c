//! Sorts values around the vast temporaries, so that nothing else has to run between those and their readers.

use super::placement::Placement;
use crate::costs::groups::VAST;
use crate::flat::{Flat, Id, Move, Op};

/// When a value is written, as vast temporaries see it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It needs none.
    Before,
    Among,
    /// It comes from one, but nothing so large is made from it.
    After,
}

/// The phase of each node.
pub fn of_nodes(flat: &Flat, placement: &Placement) -> Vec<Phase> {
    let mut is_vast = Vec::with_capacity(flat.nodes.len());
    let mut follows = Vec::with_capacity(flat.nodes.len());
    for (node, buffer) in flat.nodes.iter().zip(&placement.buffer_of) {
        follows.push(node.operands.iter().any(|id| is_vast[id.index()] || follows[id.index()]));
        is_vast.push(buffer.is_some_and(|buffer| placement.plan.is_vast(buffer)));
    }
    weights(flat, &follows).for_each(|weight| is_vast[weight.index()] = false);
    let precedes = precedes_large(flat);
    let phase = |id: Id| match (is_vast[id.index()], follows[id.index()]) {
        (false, false) => Phase::Before,
        (false, true) if !precedes[id.index()] => Phase::After,
        _ => Phase::Among,
    };
    flat.ids().map(phase).collect()
}

/// The factors that serve only to multiply what `follows` a vast temporary. Each of its blocks needs all of them.
fn weights(flat: &Flat, follows: &[bool]) -> impl Iterator<Item = Id> {
    let uses = flat.use_counts();
    let under_view = |id: Id| {
        let is_view = matches!(flat[id].op, Op::Move(Move::View(_)));
        if is_view { flat[id].operands[0] } else { id }
    };
    let matmuls = flat.nodes.iter().filter(|node| node.op == Op::Matmul);
    let products = matmuls.flat_map(|node| node.operands.as_chunks::<2>().0);
    let sides = products.flat_map(|&[left, right]| [[left, right], [right, left]]);
    sides.filter_map(move |factors| {
        let [weight, other] = factors.map(under_view);
        let is_weight = follows[other.index()] && !follows[weight.index()];
        (is_weight && uses[weight.index()] == 1).then_some(weight)
    })
}

/// For each node, whether it or anything made from it has an operand or a result as large as a vast temporary.
fn precedes_large(flat: &Flat) -> Vec<bool> {
    let mut precedes = vec![false; flat.nodes.len()];
    for id in flat.ids().rev() {
        let operands = &flat[id].operands;
        if precedes[id.index()] || operands.iter().chain([&id]).any(|&it| flat[it].size() > VAST) {
            operands.iter().chain([&id]).for_each(|it| precedes[it.index()] = true);
        }
    }
    precedes
}
