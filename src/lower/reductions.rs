//! The written reductions, and `softmax`.

use smallvec::smallvec;

use super::checks::{axes_of, axis_of, shape_error};
use super::compose::alias;
use super::{Marker, Primitives};
use crate::diagnostic::Result;
use crate::flat::{Id, Op};
use crate::graph::{Binary, Comparison, Fold, Reduction, Unary};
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

/// The exponentials of `x` less its maximum, which `softmax` and `logsumexp` share.
struct Weights {
    maximum: Id,
    weights: Id,
    total: Id,
    /// The total less the 1 of one largest element, which would swallow its digits.
    rest: Id,
}

/// `gap` gives the value of an element less the maximum.
fn weights(
    graph: &mut Primitives,
    x: Id,
    kept: &[usize],
    gap: fn(&mut Primitives, Id, Id) -> Id,
) -> Weights {
    let maximum = graph.reduce(Fold::Max, x, kept);
    let maximum = graph.label(Marker::Stop, maximum);
    let is_largest = graph.compare(Comparison::Equal, x, maximum);
    let largest_count = graph.reduce(Fold::Sum, is_largest, kept);
    let value = gap(graph, x, maximum);
    let twin = gap_to_sole_largest(graph, x, maximum, largest_count);
    let gap = alias(graph, value, twin);
    let weights = graph.unary(Unary::Exp, gap);
    let total = graph.reduce(Fold::Sum, weights, kept);
    let lesser = graph.zero_where_equal(x, maximum, weights);
    let lesser = graph.reduce(Fold::Sum, lesser, kept);
    let ties = graph.with_number(Binary::Add, -1.0, largest_count);
    Weights { maximum, weights, total, rest: graph.binary(Binary::Add, lesser, ties) }
}

/// What the gap to the maximum is differentiated as.
///
/// Any shift cancels from the result. But if it moves with the largest element, that element's weight
/// stays exactly 1, and its derivative is a sum over the others instead of a difference of two terms
/// near 1. Where several are largest, none of them is near 1, and the shift stays still.
fn gap_to_sole_largest(graph: &mut Primitives, x: Id, maximum: Id, largest_count: Id) -> Id {
    let [one, nan] = [1.0, f64::NAN].map(|number| graph.constant(number));
    let is_alone = graph.compare(Comparison::Equal, largest_count, one);
    let sole_maximum = graph.select(is_alone, maximum, nan);
    let is_sole = graph.compare(Comparison::Equal, x, sole_maximum);
    let picked = graph.binary(Binary::Mul, x, is_sole);
    let shift = graph.reduce(Fold::Sum, picked, &graph.shape(maximum));
    let gap = graph.binary(Binary::Sub, x, shift);
    let is_other = graph.not(is_sole);
    graph.binary(Binary::Mul, gap, is_other)
}

/// It is differentiated as a sum of functions, one of each element, whose slopes are the `softmax`.
fn logsumexp(graph: &mut Primitives, x: Id, kept: &[usize]) -> Id {
    let Weights { maximum, weights, total, rest } = weights(graph, x, kept, |graph, x, maximum| {
        let difference = graph.binary(Binary::Sub, x, maximum);
        // Equal infinities have no difference.
        graph.zero_where_equal(x, maximum, difference)
    });
    let logarithm = graph.unary(Unary::Log1p, rest);
    let value = graph.binary(Binary::Add, logarithm, maximum);
    let slopes = graph.binary(Binary::Div, weights, total);
    let function = graph.origin.node;
    graph.node(Op::Calculus(Marker::Define(function)), smallvec![slopes], graph.shape(x));
    let terms = graph.pointwise(Op::Calculus(Marker::Custom(function)), &[x, x]);
    let twin = graph.reduce(Fold::Sum, terms, kept);
    alias(graph, value, twin)
}

pub fn softmax(graph: &mut Primitives, x: Id, axis: isize) -> Result<Id> {
    let kept = with_unit_axes(&graph[x].shape, &[axis_of(axis, &graph[x].shape)?]);
    let Weights { weights, total, .. } =
        weights(graph, x, &kept, |graph, x, maximum| graph.binary(Binary::Sub, x, maximum));
    Ok(graph.binary(Binary::Div, weights, total))
}

fn with_unit_axes(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}
