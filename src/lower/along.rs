//! The written functions of the lines along an axis: running totals, differences and sorting.

use super::checks::{axis_of, check_indexed_extent, line_axis, shape_error};
use super::indexing::take_along_axis;
use super::{Primitives, Wholes};
use crate::costs::unrolling::SMALL_EXTENTS;
use crate::diagnostic::Result;
use crate::flat::{Id, Routine};
use crate::graph::{Along, Binary, Comparison};

pub fn along(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    function: Along,
    x: Id,
    axis: Option<isize>,
) -> Result<Id> {
    let (x, axis) = line_axis(graph, x, axis)?;
    let shape = graph.shape(x);
    Ok(match function {
        Along::Argsort if shape[axis] <= 1 => graph.full(0.0, &shape),
        _ if shape[axis] <= 1 => x,
        Along::Cumsum => graph.routine(Routine::Cumsum { axis, is_reversed: false }, &[x], &shape),
        Along::Cumprod => scan(graph, Binary::Mul, x, axis),
        Along::Logcumsumexp => scan(graph, Binary::Logaddexp, x, axis),
        Along::Argsort => argsort(graph, wholes, x, axis)?,
        Along::Sort => {
            let positions = argsort(graph, wholes, x, axis)?;
            take_along_axis(graph, wholes, x, positions, axis as isize)?
        }
    })
}

fn argsort(graph: &mut Primitives, wholes: &mut Wholes, x: Id, axis: usize) -> Result<Id> {
    check_indexed_extent(graph[x].shape[axis])?;
    let [keys, _] = wholes.comparable(graph, x, x);
    Ok(graph.routine(Routine::Argsort { axis }, &[keys], &graph.shape(x)))
}

/// The running totals of an associative function, from that function alone, so that its derivatives hold.
///
/// Those at odd positions are the running totals of the pairs, and each at an even position is one step on.
fn scan(graph: &mut Primitives, function: Binary, x: Id, axis: usize) -> Id {
    let extent = graph[x].shape[axis];
    let first = graph.part(x, axis, 0, 1);
    if extent <= SMALL_EXTENTS[0] {
        let mut totals = vec![first];
        for at in 1..extent {
            let next = graph.part(x, axis, at, 1);
            totals.push(graph.binary(function, totals[at - 1], next));
        }
        return graph.concat(&totals, axis);
    }
    let (pairs, later) = (extent / 2, (extent - 1) / 2);
    let [left, right] = [0, 1].map(|start| graph.stepped_part(x, axis, start, 2, pairs));
    let paired = graph.binary(function, left, right);
    let odd = scan(graph, function, paired, axis);
    let (before, next) =
        (graph.part(odd, axis, 0, later), graph.stepped_part(x, axis, 2, 2, later));
    let even = graph.binary(function, before, next);
    let middle = interleave(graph, [before, even], axis);
    let last = graph.part(odd, axis, later, pairs - later);
    graph.concat(&[first, middle, last], axis)
}

/// One position of each part in turn. They have one shape.
fn interleave(graph: &mut Primitives, parts: [Id; 2], axis: usize) -> Id {
    let mut to = graph.shape(parts[0]);
    let mut column = to.clone();
    column.insert(axis + 1, 1);
    let columns = parts.map(|part| graph.reshape(part, &column));
    let pairs = graph.concat(&columns, axis + 1);
    to[axis] *= 2;
    graph.reshape(pairs, &to)
}

/// As in NumPy, that of a mask says where it changes.
pub fn diff(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    x: Id,
    order: usize,
    axis: isize,
) -> Result<Id> {
    let axis = axis_of(axis, &graph[x].shape)?;
    let is_mask = wholes.facts(graph, x).is_some_and(|facts| facts.is_mask);
    Ok((0..graph[x].shape[axis]).rev().take(order).fold(x, |x, length| {
        let [earlier, later] = [0, 1].map(|start| graph.part(x, axis, start, length));
        if is_mask {
            graph.compare(Comparison::NotEqual, later, earlier)
        } else {
            graph.binary(Binary::Sub, later, earlier)
        }
    }))
}

pub fn searchsorted(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    sorted: Id,
    x: Id,
    is_right: bool,
) -> Result<Id> {
    let shape = graph.shape(x);
    let [length] = *graph[sorted].shape else {
        let found = &graph[sorted].shape;
        return Err(shape_error(format!(
            "`searchsorted` searches a vector, not an array of shape {found:?}"
        )));
    };
    check_indexed_extent(length)?;
    if length == 0 {
        return Ok(graph.full(0.0, &shape));
    }
    let keys = wholes.comparable(graph, sorted, x);
    Ok(graph.routine(Routine::Search { is_right }, &keys, &shape))
}
