//! The written operations of `vmap`. Its function is lowered for one row, which an index picks.

use smallvec::smallvec;

use super::checks::{check_indexed_extent, checked, shape_error};
use super::{Marker, Primitives};
use crate::diagnostic::Result;
use crate::flat::{Id, Move, Op, Routine};

/// The first position along the first axis of the `arrays`, which must all have the same.
pub fn first_position(graph: &mut Primitives, arrays: &[Id]) -> Result<Id> {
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
    Ok(graph.constant(0.0))
}

/// `first` as an index of the rows of `array`. It is empty if there are none.
pub fn position(graph: &mut Primitives, first: Id, array: Id) -> Id {
    match graph[array].shape[0] {
        0 => graph.full(0.0, &[0]),
        extent => graph.routine(Routine::Check { axis: 0, extent, aligned: 0 }, &[first], &[]),
    }
}

pub fn row(graph: &mut Primitives, x: Id, position: Id) -> Id {
    let shape = graph[x].shape[1..].into();
    match graph[position].size() {
        0 => graph.full(0.0, &graph.shape(x)[1..]),
        _ => graph.node(Op::Move(Move::Take { axis: 0 }), smallvec![x, position], shape),
    }
}

pub fn stacked(graph: &mut Primitives, value: Id, position: Id) -> Result<Id> {
    let rows = graph[position].checked_extent().unwrap_or(0);
    let shape = checked([&[rows], &graph[value].shape[..]].concat().into())?;
    Ok(graph.node(Op::Calculus(Marker::Stacked), smallvec![value, position], shape))
}
