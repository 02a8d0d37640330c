//! The dtype of each node.

use std::sync::Arc;

use super::{Extension, Folding, Leaf, Map, Move, Op};
use crate::element::{DType, ElementType};

/// What the dtypes of a graph follow from.
///
/// A node holds the call's floats, a mask, or the integers of an input. An operation converts each
/// operand to the [`Role`](super::Role) that it takes it in, so no conversion is a node.
#[derive(Clone, Debug)]
pub struct Typing {
    /// What the call computes in.
    pub float: DType,
    /// What each input holds as it is given.
    pub inputs: Arc<[ElementType]>,
}

impl<X: Extension> Op<X> {
    /// Whether it shows the very elements of its one operand, with no kernel in between.
    pub fn keeps_dtype(&self) -> bool {
        match self {
            Op::Move(Move::View(_) | Move::Reshape) => true,
            Op::Calculus(extension) => extension.is_label(),
            Op::Move(Move::Embed(_) | Move::Concat { .. } | Move::Take { .. })
            | Op::Leaf(_)
            | Op::Map(_)
            | Op::Fold(_)
            | Op::Matmul => false,
        }
    }
}

impl Typing {
    /// The dtype of a node, given that of its first operand if it has any.
    pub fn dtype<X: Extension>(&self, op: &Op<X>, first: Option<ElementType>) -> ElementType {
        let float = self.float.element();
        match op {
            Op::Leaf(Leaf::Input(position)) => {
                let given = self.inputs[*position];
                if given.is_integer() || given == ElementType::Bool { given } else { float }
            }
            Op::Map(Map::Compare(_) | Map::And | Map::Or | Map::Not) => ElementType::Bool,
            _ if op.keeps_dtype() => first.unwrap_or(float),
            // Kernels compute the rest, and a kernel has one float type.
            Op::Leaf(Leaf::Constant(_) | Leaf::Parameter(_))
            | Op::Map(Map::Unary(_) | Map::Binary(_) | Map::MulAdd | Map::Select)
            | Op::Move(_)
            | Op::Fold(Folding::Reduce(_) | Folding::Scatter { .. })
            | Op::Matmul
            | Op::Calculus(_) => float,
        }
    }
}
