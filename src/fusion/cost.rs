//! What it costs to compute a value in place, in vector instructions.

use gradfuse_jit::{ir, math};

use crate::costs::storing::TAKE;
use crate::flat::{Flat, Id, Leaf, Map, Move, Node, Op};

/// The cost of one operation, given its operands.
pub fn of_operation(op: &Op) -> u32 {
    let any = ir::Value(0);
    let of_instruction = |instruction| math::cost(&instruction, ir::Float::F32).max(1);
    match *op {
        Op::Map(Map::Unary(function)) => of_instruction(ir::Instruction::Unary(function, any)),
        Op::Map(Map::Binary(function)) => {
            of_instruction(ir::Instruction::Binary(function, any, any))
        }
        Op::Leaf(Leaf::Constant(_) | Leaf::Parameter(_)) | Op::Move(Move::View(_)) => 0,
        Op::Move(Move::Take { .. }) => TAKE,
        Op::Leaf(Leaf::Input(_) | Leaf::Table(_) | Leaf::Positions)
        | Op::Map(Map::MulAdd | Map::Compare(_) | Map::And | Map::Or | Map::Not | Map::Select)
        | Op::Move(Move::Embed(_) | Move::Reshape | Move::Concat { .. })
        | Op::Fold(_)
        | Op::Matmul
        | Op::Routine(_)
        | Op::Calculus(_) => 1,
    }
}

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
        let own =
            if is_constant && matches!(node.op, Op::Map(_)) { 0 } else { of_operation(&node.op) };
        costs.push(operands.fold(own, u32::saturating_add));
    }
    costs
}
