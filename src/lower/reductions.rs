//! The written reductions.

use super::checks::{axes_of, line_axis, shape_error};
use super::softmax::logsumexp;
use super::{Primitives, Wholes};
use crate::diagnostic::Result;
use crate::flat::{Id, Map};
use crate::graph::{Binary, Comparison, Fold, Reduction};
use crate::shape::Shape;

/// The axes that a reduction runs over.
pub struct Reduced {
    pub axes: Vec<usize>,
    /// The shape with extent 1 along them.
    pub kept: Shape,
    /// The elements that go into each result.
    pub count: usize,
}

impl Reduced {
    /// All axes where none are given.
    pub fn new(from: &[usize], axes: Option<&[isize]>) -> Result<Reduced> {
        let axes = axes.map_or(Ok((0..from.len()).collect()), |axes| axes_of(axes, from))?;
        let count = axes.iter().map(|&axis| from[axis]).product();
        Ok(Reduced { kept: with_unit_axes(from, &axes), count, axes })
    }

    pub fn mean(&self, graph: &mut Primitives, x: Id) -> Id {
        if self.count == 1 {
            return x;
        }
        let sum = graph.reduce(Fold::Sum, x, &self.kept);
        let count = graph.parameter(self.count as f64);
        graph.binary(Binary::Div, sum, count)
    }

    /// A result in the kept shape, with or without those axes.
    pub fn finish(&self, graph: &mut Primitives, result: Id, keepdims: bool) -> Id {
        let left = (0..self.kept.len()).filter(|axis| keepdims || !self.axes.contains(axis));
        graph.reshape(result, &left.map(|axis| self.kept[axis]).collect::<Shape>())
    }
}

pub fn reduction(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    reduction: Reduction,
    x: Id,
    axes: Option<&[isize]>,
    keepdims: bool,
) -> Result<Id> {
    let from = graph.shape(x);
    let reduced = Reduced::new(&from, axes).map_err(|error| reduction.with_pairwise_help(error))?;
    let Reduced { ref kept, count, .. } = reduced;
    let name = reduction.name();
    let result = match reduction {
        Reduction::Sum => graph.reduce(Fold::Sum, x, kept),
        Reduction::Mean => reduced.mean(graph, x),
        Reduction::Max | Reduction::Min | Reduction::Argmax | Reduction::Argmin if count == 0 => {
            return Err(shape_error(format!(
                "`{name}` over an empty axis of shape {from:?} has no value"
            )));
        }
        Reduction::Max => graph.reduce(Fold::Max, x, kept),
        Reduction::Min => graph.reduce(Fold::Min, x, kept),
        Reduction::Logsumexp if count == 1 => x,
        Reduction::Logsumexp => logsumexp(graph, x, kept),
        Reduction::Prod => reduced.axes.iter().fold(x, |x, &axis| product(graph, x, axis)),
        Reduction::Any => holds(graph, wholes, Fold::Max, x, kept),
        Reduction::All => holds(graph, wholes, Fold::Min, x, kept),
        Reduction::Argmax | Reduction::Argmin => {
            if axes.is_some_and(|axes| axes.len() != 1) {
                return Err(shape_error(format!("`{name}` takes one axis, or none")));
            }
            let (x, axis) = line_axis(graph, x, axes.map(|axes| axes[0]))?;
            let fold = if reduction == Reduction::Argmax { Fold::Max } else { Fold::Min };
            position_of(graph, wholes, fold, x, axis)
        }
    };
    Ok(reduced.finish(graph, result, keepdims))
}

pub fn with_unit_axes(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}

/// It multiplies one half by the other until one element is left, so no derivative divides by any.
pub fn product(graph: &mut Primitives, mut x: Id, axis: usize) -> Id {
    let mut rest = graph.full(1.0, &with_unit_axes(&graph[x].shape, &[axis]));
    while let extent @ 1.. = graph[x].shape[axis] {
        if extent % 2 == 1 {
            let odd = graph.part(x, axis, extent - 1, 1);
            rest = graph.binary(Binary::Mul, odd, rest);
        }
        let [first, second] = [0, extent / 2].map(|start| graph.part(x, axis, start, extent / 2));
        x = graph.binary(Binary::Mul, first, second);
    }
    rest
}

/// The mask of where any element is not 0, or with `Fold::Min` all.
pub fn holds(graph: &mut Primitives, wholes: &mut Wholes, fold: Fold, x: Id, kept: &[usize]) -> Id {
    let zero = graph.constant(0.0);
    let is_mask = wholes.facts(graph, x).is_some_and(|facts| facts.is_mask);
    let mask = if is_mask { x } else { wholes.compare(graph, Comparison::NotEqual, x, zero) };
    let folded = graph.reduce(fold, mask, kept);
    graph.compare(Comparison::Less, zero, folded)
}

/// The first position of the greatest or the least element, or of NaN.
fn position_of(graph: &mut Primitives, wholes: &mut Wholes, fold: Fold, x: Id, axis: usize) -> Id {
    let from = graph.shape(x);
    let kept = with_unit_axes(&from, &[axis]);
    let best = graph.reduce(fold, x, &kept);
    let is_best = wholes.compare(graph, Comparison::Equal, x, best);
    let is_nan = graph.compare(Comparison::NotEqual, x, x);
    let is_found = graph.map(Map::Or, &[is_best, is_nan]);
    let positions = graph.positions(from[axis], axis, from.len());
    let last = graph.parameter(from[axis] as f64 - 1.0);
    let candidates = graph.select(is_found, positions, last);
    graph.reduce(Fold::Min, candidates, &kept)
}
