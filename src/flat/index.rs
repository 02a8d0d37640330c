//! Positions in arrays, and the error for an index that is out of range.

use super::{Flat, Folding, Id, Move, Node, Op, Routine};
use crate::diagnostic::{Error, ErrorKind};
use crate::graph::Source;
use crate::shape::{Pick, Shape};

/// The position of the element that stands at `offset` in row-major order.
pub fn unravel(mut offset: usize, shape: &[usize]) -> Shape {
    let mut position = Shape::from_elem(0, shape.len());
    for (place, &extent) in position.iter_mut().zip(shape).rev() {
        *place = offset % extent;
        offset /= extent;
    }
    position
}

/// How many elements stand before `position` in row-major order.
pub fn ravel(position: &[usize], shape: &[usize]) -> usize {
    position.iter().zip(shape).fold(0, |offset, (place, extent)| offset * extent + place)
}

/// Where a view's element at `position` lies in the array that it looks at.
pub fn picked(picks: &[Pick], position: &[usize]) -> Shape {
    let along = |pick: &Pick| pick.axis.map_or(0, |axis| position[axis] as isize);
    picks.iter().map(|pick| (pick.start + pick.step * along(pick)) as usize).collect()
}

/// The position in a view, of this rank, of an element that it shows.
pub fn unpicked(picks: &[Pick], position: &[usize], rank: usize) -> Shape {
    let mut inside = Shape::from_elem(0, rank);
    for (pick, &place) in picks.iter().zip(position) {
        if let Some(axis) = pick.axis {
            inside[axis] = ((place as isize - pick.start) / pick.step) as usize;
        }
    }
    inside
}

/// Follows an element down through views and reshapes, to the node that holds it.
pub fn beneath_views(flat: &Flat, mut id: Id, position: &[usize]) -> (Id, Shape) {
    let mut position = Shape::from_slice(position);
    loop {
        let node = &flat[id];
        position = if let Op::Move(Move::View(picks)) = &node.op {
            picked(picks, &position)
        } else if node.op == Op::Move(Move::Reshape) {
            unravel(ravel(&position, &node.shape), &flat[node.operands[0]].shape)
        } else {
            return (id, position);
        };
        id = node.operands[0];
    }
}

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
