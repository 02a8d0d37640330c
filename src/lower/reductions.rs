//! The written reductions.

use super::Primitives;
use super::checks::{axes_of, shape_error};
use super::softmax::logsumexp;
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::graph::{Binary, Fold, Reduction};
use crate::shape::Shape;

pub fn reduction(
    graph: &mut Primitives,
    reduction: Reduction,
    x: Id,
    axes: Option<&[isize]>,
    keepdims: bool,
) -> Result<Id> {
    let from = graph.shape(x);
    let axes = axes.map_or(Ok((0..from.len()).collect()), |axes| axes_of(axes, &from));
    let axes = axes.map_err(|error| reduction.with_pairwise_help(error))?;
    let kept = with_unit_axes(&from, &axes);
    let count: usize = axes.iter().map(|&axis| from[axis]).product();
    let reduced = match reduction {
        Reduction::Sum => graph.reduce(Fold::Sum, x, &kept),
        Reduction::Mean if count == 1 => x,
        Reduction::Mean => {
            let sum = graph.reduce(Fold::Sum, x, &kept);
            let count = graph.parameter(count as f64);
            graph.binary(Binary::Div, sum, count)
        }
        Reduction::Max | Reduction::Min if count == 0 => {
            let name = reduction.name();
            return Err(shape_error(format!(
                "`{name}` over an empty axis of shape {from:?} has no value"
            )));
        }
        Reduction::Max => graph.reduce(Fold::Max, x, &kept),
        Reduction::Min => graph.reduce(Fold::Min, x, &kept),
        Reduction::Logsumexp if count == 1 => x,
        Reduction::Logsumexp => logsumexp(graph, x, &kept),
    };
    let left = (0..from.len()).filter(|axis| keepdims || !axes.contains(axis));
    Ok(graph.reshape(reduced, &left.map(|axis| kept[axis]).collect::<Shape>()))
}

pub fn with_unit_axes(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}
