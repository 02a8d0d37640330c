//! The axes that indices run along, and the error for an index that is out of range.

use super::index::beneath_views;
use super::{Flat, Folding, Id, Move, Node, Op, Routine};
use crate::diagnostic::{Error, ErrorKind};
use crate::graph::Source;

/// The axis that a node's indices run along.
#[derive(Clone, Copy)]
pub struct IndexedAxis {
    pub axis: usize,
    pub extent: usize,
}

impl Node {
    /// The index of a node that has an indexed axis.
    pub fn index_operand(&self) -> Id {
        self.operands[self.operands.len() - 1]
    }
}

impl<X> Node<X> {
    /// How many places it could name, if it is a checked index.
    pub fn checked_extent(&self) -> Option<usize> {
        let Op::Routine(Routine::Check { extent, .. }) = self.op else { return None };
        Some(extent)
    }

    /// The axis that it picks from or adds to, if it is a `Take`, a `Scatter` or a `Chain`. `nodes` is the
    /// graph that it is in.
    pub fn indexed_axis(&self, nodes: &[Node<X>]) -> Option<IndexedAxis> {
        if let Op::Move(Move::Take { axis }) = self.op {
            return Some(IndexedAxis { axis, extent: nodes[self.operands[0].index()].shape[axis] });
        }
        if let Op::Routine(Routine::Chain { axis, extent }) = self.op {
            return Some(IndexedAxis { axis, extent });
        }
        let Op::Fold(Folding::Scatter { axis }) = self.op else { return None };
        Some(IndexedAxis { axis, extent: self.shape[axis] })
    }
}

/// The error for `value`, found at `position` of the index of `user`.
pub fn out_of_range(
    flat: &Flat,
    source: &Source,
    user: Id,
    position: &[usize],
    value: i64,
) -> Error {
    let node = &flat[user];
    let Some(indexed) = node.indexed_axis(&flat.nodes) else {
        return Error::new(ErrorKind::Internal, "an index of an operation that takes none");
    };
    let (holder, position) = beneath_views(flat, node.index_operand(), position);
    let name = flat[holder].op.reading().map_or("index", |reading| &source.inputs[reading.input]);
    let element = if position.is_empty() { name.to_owned() } else { format!("{name}{position:?}") };
    indexed.refusal(&format!("`{element}`"), &value.to_string()).at(&source[node.origin.node].place)
}

impl IndexedAxis {
    /// The error for a computed index, which is `None` if it is no whole number of 64 bits.
    pub fn refusal_of_computed(self, value: Option<i64>) -> Error {
        // A cast gives the least integer for all that is out of its range.
        let value = value.filter(|&value| value != i64::MIN);
        self.refusal("an index", &value.map_or("NaN or huge".to_owned(), |value| value.to_string()))
    }

    fn refusal(self, what: &str, value: &str) -> Error {
        let IndexedAxis { axis, extent } = self;
        let message =
            format!("{what} is {value}, which is out of range for axis {axis} of extent {extent}");
        let error = Error::new(ErrorKind::Index, message);
        match extent {
            0 => error.help("an empty axis has no element to index"),
            _ => error.help(format!("an index here runs from -{extent} to {}", extent - 1)),
        }
    }
}
