//! What it costs to compute a value in place, in vector instructions.

use crate::flat::{Flat, Id, Move, Node, Op};

/// The operands that are computed again wherever the node is. The others are behind memory in any case.
pub fn operands_in_place(node: &Node) -> &[Id] {
    match node.op {
        Op::Map(_) | Op::Move(Move::View(_) | Move::Embed(_) | Move::Concat { .. }) => {
            &node.operands
        }
        Op::Leaf(_)
        | Op::Move(Move::Reshape | Move::Take { .. })
        | Op::Fold(_)
        | Op::Matmul
        | Op::Routine(_)
        | Op::Loop(_)
        | Op::Calculus(_) => &[],
    }
}

/// The cost of each node, from values that are in memory in any case.
pub fn of_nodes(flat: &Flat) -> Vec<u32> {
    let mut costs: Vec<u32> = Vec::with_capacity(flat.nodes.len());
    for node in &flat.nodes {
        let operands = operands_in_place(node).iter().map(|id| costs[id.index()]);
        // A kernel converts a constant once, before its loop.
        let is_constant = matches!(*node.operands, [x] if flat[x].op.filling().is_some());
        let own = if is_constant && matches!(node.op, Op::Map(_)) { 0 } else { node.op.cost() };
        costs.push(operands.fold(own, u32::saturating_add));
    }
    costs
}
