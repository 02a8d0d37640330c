//! What operations cost, counted in instructions.

use gradfuse_jit::{ir, math};

use super::loops::Looping;
use super::{Extension, Flat, Leaf, Map, Move, Node, Op, Routine};
use crate::costs::storing::TAKE;

impl<X: Extension> Op<X> {
    /// The cost of one element, given its operands.
    pub fn cost(&self) -> u32 {
        let any = ir::Value(0);
        let of_instruction = |instruction| math::cost(&instruction, ir::Float::F32).max(1);
        match *self {
            Op::Map(Map::Unary(function)) => of_instruction(ir::Instruction::Unary(function, any)),
            Op::Map(Map::Binary(function)) => {
                of_instruction(ir::Instruction::Binary(function, any, any))
            }
            Op::Leaf(Leaf::Constant(_) | Leaf::Parameter(_)) | Op::Move(Move::View(_)) => 0,
            Op::Calculus(ref extension) if extension.is_label() => 0,
            Op::Move(Move::Take { .. }) => TAKE,
            Op::Leaf(Leaf::Input(_) | Leaf::Table(_) | Leaf::Positions)
            | Op::Map(
                Map::MulAdd | Map::Compare(_) | Map::And | Map::Or | Map::Not | Map::Select,
            )
            | Op::Move(Move::Embed(_) | Move::Reshape | Move::Concat { .. })
            | Op::Fold(_)
            | Op::Matmul
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => 1,
        }
    }
}

impl<X: Extension> Node<X> {
    /// The cost of all its elements, one at a time, or its share of that of its loop. `nodes` is the graph that it is in.
    pub fn work(&self, nodes: &[Node<X>]) -> f64 {
        let Some(first) = self.operands.first().map(|id| &nodes[id.index()]) else { return 0.0 };
        let terms = match self.op {
            Op::Loop(Looping::Result(ref of, _)) => {
                of.count as f64 * of.step_work.get_or_init(|| of.body.work())
                    / of.results().len() as f64
            }
            Op::Loop(Looping::Slot(_)) => 0.0,
            Op::Fold(_) => first.size() as f64,
            Op::Matmul | Op::Routine(Routine::Lu | Routine::Cholesky | Routine::Solve { .. }) => {
                self.size() as f64 * first.shape[first.shape.len() - 1] as f64
            }
            Op::Leaf(_) | Op::Map(_) | Op::Move(_) | Op::Routine(_) | Op::Calculus(_) => {
                self.size() as f64
            }
        };
        terms * f64::from(self.op.cost())
    }
}

impl<X: Extension> Flat<X> {
    pub fn work(&self) -> f64 {
        self.nodes.iter().map(|node| node.work(&self.nodes)).sum()
    }
}
