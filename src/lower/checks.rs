//! The checks of axes and shapes that many operations share.

use super::Primitives;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::Id;
use crate::limits;
use crate::shape::{self, Shape};

pub fn shape_error(message: String) -> Error {
    Error::new(ErrorKind::Shape, message)
}

/// Refuses a shape that is past the limits.
pub fn checked(shape: Shape) -> Result<Shape> {
    if shape.len() > limits::RANK {
        let message =
            format!("a rank of {} is past the limit of {} axes", shape.len(), limits::RANK);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    match shape.iter().try_fold(1usize, |size, &extent| size.checked_mul(extent.max(1))) {
        Some(size) if size <= limits::ELEMENTS => Ok(shape),
        _ => {
            let most = limits::ELEMENTS;
            let message = format!("the shape {shape:?} has too many elements; the limit is {most}");
            Err(Error::new(ErrorKind::Limit, message))
        }
    }
}

/// A position among `count`, where a negative one counts from the end.
pub fn from_either_end(position: isize, count: usize) -> Option<usize> {
    let wrapped = if position < 0 { position.checked_add_unsigned(count)? } else { position };
    usize::try_from(wrapped).ok().filter(|&wrapped| wrapped < count)
}

pub fn axis_of(axis: isize, shape: &[usize]) -> Result<usize> {
    from_either_end(axis, shape.len())
        .ok_or_else(|| shape_error(format!("axis {axis} is out of range for shape {shape:?}")))
}

/// Several axes, none of them twice.
pub fn axes_of(axes: &[isize], shape: &[usize]) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &given in axes {
        let axis = axis_of(given, shape)?;
        if found.contains(&axis) {
            return Err(shape_error(format!("axis {given} of shape {shape:?} is named twice")));
        }
        found.push(axis);
    }
    Ok(found)
}

/// `x` and its `axis`, or with no axis all its elements in one line.
pub fn line_axis(graph: &mut Primitives, x: Id, axis: Option<isize>) -> Result<(Id, usize)> {
    match axis {
        Some(axis) => Ok((x, axis_of(axis, &graph[x].shape)?)),
        None => Ok((graph.reshape(x, &[graph[x].size()]), 0)),
    }
}

/// Refuses an axis whose positions do not fit 32 bits.
pub fn check_indexed_extent(extent: usize) -> Result<()> {
    if extent > limits::INDEXED_EXTENT {
        let message = format!(
            "an indexed axis is limited to {} elements, not {extent}",
            limits::INDEXED_EXTENT
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

/// The shape that the operands broadcast to.
pub fn broadcast_shape(graph: &Primitives, operands: &[Id]) -> Result<Shape> {
    let mut common = Shape::new();
    for &id in operands {
        let given = &graph[id].shape;
        common = shape::broadcast(&common, given).ok_or_else(|| {
            shape_error(format!("shapes {common:?} and {given:?} do not broadcast together"))
        })?;
    }
    checked(common)
}

/// Broadcasts `x`, which messages call `role`, to the shape of `owner`.
pub fn broadcast(
    graph: &mut Primitives,
    x: Id,
    role: &str,
    to: &[usize],
    owner: &str,
) -> Result<Id> {
    let given = &graph[x].shape;
    if shape::broadcast(given, to).as_deref() != Some(to) {
        let message = format!(
            "{role} has shape {given:?}, which does not broadcast to the shape {to:?} of {owner}"
        );
        return Err(shape_error(message));
    }
    Ok(graph.broadcast(x, to))
}
