//! Tells the loops that one kernel can run.

use super::Loop;
use crate::costs::recurrences::{MOST_OPERANDS, MOST_OPERATIONS};
use crate::element::DType;
use crate::flat::{Flat, Id, Move, Node, Op};
use crate::shape::{self, Shape};

impl Flat {
    /// The dtype of all its inputs and all its arithmetic, if they have one.
    pub fn only_float(&self) -> Option<DType> {
        let computed =
            self.nodes.iter().filter(|node| node.op.filling().is_none() && !node.op.keeps_dtype());
        let stored = self.typing.inputs.iter().chain(&*self.typing.outputs);
        let stored = stored.map(|&element| crate::flat::Type::holding(element).float);
        let mut floats = computed.map(|node| node.dtype.float).chain(stored);
        let first = floats.next()?;
        floats.all(|float| float == first).then_some(first)
    }
}

impl Loop {
    /// If its body is pointwise and short, and so a *recurrence*: the shape that all its values broadcast to.
    pub fn lanes(&self) -> Option<Shape> {
        let body = &self.body;
        let is_broadcast = |node: &Node, from: Id| {
            node.op == Op::Move(Move::View(shape::aligned(&body[from].shape, node.shape.len())))
        };
        let is_pointwise = |node: &Node| match *node.operands {
            [] => node.op.reading().is_some() || node.op.filling().is_some(),
            [from] if node.shape.len() >= body[from].shape.len() && is_broadcast(node, from) => {
                true
            }
            _ => matches!(node.op, Op::Map(_)),
        };
        let is_short =
            body.nodes.len() <= 2 * MOST_OPERATIONS && self.fixed().end <= 2 * MOST_OPERANDS;
        body.only_float().filter(|_| is_short && body.nodes.iter().all(is_pointwise))?;
        let lanes = body
            .nodes
            .iter()
            .try_fold(Shape::new(), |all, node| shape::broadcast(&all, &node.shape))?;
        let size: usize = lanes.iter().product();
        body.nodes.iter().any(|node| node.size() == size).then_some(lanes)
    }
}
