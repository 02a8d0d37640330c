//! The warnings for operators that mean something else in Python.

use super::Primitives;
use crate::diagnostic::Warning;
use crate::flat::{Id, Kind};
use crate::graph;

/// The warning for a written `node` that raises one mask to the power of another, as `a ^ b` does.
pub fn power_of_masks(graph: &Primitives, node: &graph::Node, x: &[Id]) -> Option<Warning> {
    let is_mask = |&id: &Id| graph[id].dtype.kind == Kind::Mask;
    (node.op == graph::Op::Binary(graph::Binary::Pow) && x.iter().all(is_mask)).then(|| {
        Warning::new(
            "this raises a mask to the power of another: `^` means `**`, not exclusive or",
            &node.place,
            "for exclusive or, write `a != b`",
        )
    })
}

/// The warning for a written `node` such as `k & 1`, which in Python works on the bits of integers.
pub fn mask_of_bits(source: &graph::Source, node: &graph::Node) -> Option<Warning> {
    let is_number = |&id: &graph::NodeId| {
        matches!(source[id].op, graph::Op::Constant(number) if number != 0.0)
            && source[id].name.is_none()
    };
    let is_logical = matches!(node.op, graph::Op::And | graph::Op::Or);
    (is_logical && node.operands.iter().any(is_number)).then(|| {
        Warning::new(
            "this number counts as true: `&` and `|` combine masks, not the bits of integers",
            &node.place,
            "for the last bit of `k`, write `k % 2`",
        )
    })
}
