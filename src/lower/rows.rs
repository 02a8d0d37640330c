//! The written operations of `vmap`. Its function is lowered for one row, which an index picks.

use smallvec::smallvec;

use super::checks::{check_indexed_extent, checked, shape_error};
use super::{Marker, Primitives};
use crate::diagnostic::Result;
use crate::flat::{Id, Move, Op, Routine};

/// The extent of the first axis of the `arrays`, which must all have the same.
pub fn common_rows(graph: &Primitives, arrays: &[Id]) -> Result<usize> {
    let first = &graph[arrays[0]].shape;
    for shape in arrays.iter().map(|&array| &graph[array].shape) {
        let Some(&rows) = shape.first() else {
            return Err(shape_error("`vmap` cannot map over a value with no axes".to_owned())
                .help("use it inside the function as it is"));
        };
        if rows != first[0] {
            return Err(shape_error(format!(
                "`vmap` maps over first axes of one extent, but has shapes {first:?} and {shape:?}"
            )));
        }
        check_indexed_extent(rows)?;
    }
    Ok(first[0])
}

/// An index of so many `rows`, which has the number of a `target` to tell it from others. It is empty if
/// there are none.
pub fn position(graph: &mut Primitives, rows: usize, target: u32) -> Id {
    let zero = graph.constant(0.0);
    let first = graph.label(Marker::Target(target), zero);
    match rows {
        0 => graph.full(0.0, &[0]),
        extent => graph.routine(Routine::Check { axis: 0, extent, aligned: 0 }, &[first], &[]),
    }
}

/// How many rows a position has.
pub fn count(graph: &Primitives, position: Id) -> usize {
    graph[position].checked_extent().unwrap_or(0)
}

pub fn row(graph: &mut Primitives, x: Id, position: Id) -> Id {
    let shape = graph[x].shape[1..].into();
    match graph[position].size() {
        0 => graph.full(0.0, &graph.shape(x)[1..]),
        _ => graph.node(Op::Move(Move::Take { axis: 0 }), smallvec![x, position], shape),
    }
}

pub fn stacked(graph: &mut Primitives, value: Id, position: Id) -> Result<Id> {
    let rows = count(graph, position);
    let shape = checked([&[rows], &graph[value].shape[..]].concat().into())?;
    Ok(graph.node(Op::Calculus(Marker::Stacked), smallvec![value, position], shape))
}
