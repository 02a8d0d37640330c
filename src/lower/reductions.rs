//! The written reductions, and `softmax`.

use super::checks::{axes_of, axis_of, shape_error};
use super::compose::alias;
use super::{Marker, Primitives};
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::graph::{Binary, Fold, Reduction, Unary};
use crate::shape::Shape;

pub fn reduction(
    graph: &mut Primitives,
    reduction: Reduction,
    x: Id,
    axes: Option<&[isize]>,
    keepdims: bool,
) -> Result<Id> {
    let from = graph.shape(x);
    let axes = axes.map_or(Ok((0..from.len()).collect()), |axes| axes_of(axes, &from))?;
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

fn logsumexp(graph: &mut Primitives, x: Id, kept: &[usize]) -> Id {
    let shift = shift(graph, x, kept);
    let difference = graph.binary(Binary::Sub, x, shift);
    // Equal infinities have no difference.
    let gap = graph.zero_where_equal(x, shift, difference);
    let gap = alias(graph, gap, difference);
    let weights = graph.unary(Unary::Exp, gap);
    let total = graph.reduce(Fold::Sum, weights, kept);
    let logarithm = graph.unary(Unary::Log, total);
    graph.binary(Binary::Add, logarithm, shift)
}

pub fn softmax(graph: &mut Primitives, x: Id, axis: isize) -> Result<Id> {
    let kept = with_unit_axes(&graph[x].shape, &[axis_of(axis, &graph[x].shape)?]);
    let shift = shift(graph, x, &kept);
    let shifted = graph.binary(Binary::Sub, x, shift);
    let weights = graph.unary(Unary::Exp, shifted);
    let total = graph.reduce(Fold::Sum, weights, &kept);
    Ok(graph.binary(Binary::Div, weights, total))
}

/// The maximum that keeps exponentials in range. It cancels exactly, so it has no derivative.
fn shift(graph: &mut Primitives, x: Id, kept: &[usize]) -> Id {
    let maximum = graph.reduce(Fold::Max, x, kept);
    graph.label(Marker::Stop, maximum)
}

fn with_unit_axes(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}
