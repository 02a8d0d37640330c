//! Positions in arrays, and the error for an index that is out of range.

use super::{Flat, Id, Op, Pick, Shape};
use crate::diagnostic::{Error, ErrorKind};
use crate::graph::Source;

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

/// Follows an element down through views and reshapes, to the node that holds it.
pub fn beneath_views(flat: &Flat, mut id: Id, position: &[usize]) -> (Id, Shape) {
    let mut position = Shape::from_slice(position);
    loop {
        let node = &flat[id];
        position = match &node.op {
            Op::View(picks) => picked(picks, &position),
            Op::Reshape => unravel(ravel(&position, &node.shape), &flat[node.operands[0]].shape),
            _ => return (id, position),
        };
        id = node.operands[0];
    }
}

/// The error for `value`, found at `position` of the index operand of the `Take` or `Scatter` `user`.
pub fn out_of_range(
    flat: &Flat,
    source: &Source,
    user: Id,
    position: &[usize],
    value: i64,
) -> Error {
    let node = &flat[user];
    let (axis, extent) = match node.op {
        Op::Take { axis } => (axis, flat[node.operands[0]].shape[axis]),
        Op::Scatter { axis } => (axis, node.shape[axis]),
        _ => return Error::new(ErrorKind::Internal, "an index of an operation that takes none"),
    };
    let (holder, position) = beneath_views(flat, node.operands[1], position);
    let name = match flat[holder].op {
        Op::Input(input) => &source.inputs[input],
        _ => "index",
    };
    let element = if position.is_empty() { name.to_owned() } else { format!("{name}{position:?}") };
    let message =
        format!("`{element}` is {value}, which is out of range for axis {axis} of extent {extent}");
    let error = Error::new(ErrorKind::Index, message).at(&source[node.origin.node].place);
    match extent {
        0 => error.help("an empty axis has no element to index"),
        _ => error.help(format!("an index here runs from -{extent} to {}", extent - 1)),
    }
}
