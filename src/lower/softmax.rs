//! `softmax` and `logsumexp`, written so that the largest element keeps its digits at every order.

use smallvec::smallvec;

use super::checks::axis_of;
use super::compose::alias;
use super::reductions::with_unit_axes;
use super::{Marker, Primitives};
use crate::diagnostic::Result;
use crate::flat::{Id, Op};
use crate::graph::{Binary, Comparison, Fold, Unary};

/// The exponentials of `x` less its maximum, which `softmax` and `logsumexp` share.
struct Weights {
    /// It keeps the exponentials in range. It cancels exactly, so it has no derivative.
    maximum: Id,
    weights: Id,
    is_largest: Id,
    largest_count: Id,
    /// The weights, with 0 for the largest elements, whose weight of 1 would swallow the digits of a sum.
    lesser: Id,
    lesser_total: Id,
}

impl Weights {
    /// `gap` gives an element less the maximum.
    fn new(
        graph: &mut Primitives,
        x: Id,
        kept: &[usize],
        gap: fn(&mut Primitives, Id, Id) -> Id,
    ) -> Weights {
        let maximum = graph.reduce(Fold::Max, x, kept);
        let maximum = graph.label(Marker::Stop, maximum);
        let gap = gap(graph, x, maximum);
        let weights = graph.unary(Unary::Exp, gap);
        let is_largest = graph.compare(Comparison::Equal, x, maximum);
        let largest_count = graph.reduce(Fold::Sum, is_largest, kept);
        let is_lesser = graph.not(is_largest);
        let lesser = graph.binary(Binary::Mul, weights, is_lesser);
        let lesser_total = graph.reduce(Fold::Sum, lesser, kept);
        Weights { maximum, weights, is_largest, largest_count, lesser, lesser_total }
    }

    /// Each weight over their total.
    ///
    /// The derivative of that quotient is, for an element near 1, a difference of two terms near 1. So a
    /// sole largest element is differentiated as `1 / (1 + lesser_total / weight)`.
    fn shares(&self, graph: &mut Primitives) -> Id {
        let &Weights { weights, is_largest, largest_count, lesser, lesser_total, .. } = self;
        let kept = graph.shape(largest_count);
        let one = graph.constant(1.0);
        let largest = graph.binary(Binary::Mul, weights, is_largest);
        let largest_total = graph.reduce(Fold::Sum, largest, &kept);
        let largest_total = alias(graph, largest_count, largest_total);
        let total = graph.binary(Binary::Add, largest_total, lesser_total);
        let scale = graph.binary(Binary::Div, one, total);

        let odds = graph.binary(Binary::Div, lesser_total, largest_total);
        let divisor = graph.binary(Binary::Add, one, odds);
        let sole_share = graph.binary(Binary::Div, one, divisor);
        let is_tie = graph.compare(Comparison::NotEqual, largest_count, one);
        let largest_scale = graph.select(is_tie, scale, sole_share);
        let tied = graph.binary(Binary::Mul, largest, is_tie);
        let largest = alias(graph, is_largest, tied);

        let parts = [(largest, largest_scale), (lesser, scale)];
        let [largest, lesser] = parts.map(|(part, scale)| graph.binary(Binary::Mul, part, scale));
        let proxy = graph.binary(Binary::Add, largest, lesser);
        let plain_total = graph.reduce(Fold::Sum, weights, &kept);
        let value = graph.binary(Binary::Div, weights, plain_total);
        alias(graph, value, proxy)
    }
}

/// Its slopes are the `softmax`.
pub fn logsumexp(graph: &mut Primitives, x: Id, kept: &[usize]) -> Id {
    logsumexp_in_parts(graph, x, kept)[0]
}

/// `logsumexp`, and the two parts that it is the sum of: the maximum, and what the rest adds to that.
fn logsumexp_in_parts(graph: &mut Primitives, x: Id, kept: &[usize]) -> [Id; 3] {
    let weights = Weights::new(graph, x, kept, |graph, x, maximum| {
        let difference = graph.binary(Binary::Sub, x, maximum);
        // Equal infinities have no difference.
        let gap = graph.zero_where_equal(x, maximum, difference);
        alias(graph, gap, difference)
    });
    let ties = graph.with_number(Binary::Add, -1.0, weights.largest_count);
    let rest = graph.binary(Binary::Add, weights.lesser_total, ties);
    let logarithm = graph.unary(Unary::Log1p, rest);
    let value = graph.binary(Binary::Add, logarithm, weights.maximum);
    let slopes = weights.shares(graph);
    [with_slopes(graph, value, x, slopes), weights.maximum, logarithm]
}

/// `value`, which folds some axes of `x`, and has these `slopes` to its elements.
///
/// It is differentiated as a sum of terms, one for each element. No such term is a function by itself: its
/// mixed derivatives depend on their order, and only their sum does not. So each also takes the sum of its
/// row, with no slope, which keeps jets from taking it alone.
pub fn with_slopes(graph: &mut Primitives, value: Id, x: Id, slopes: Id) -> Id {
    let (function, kept) = (graph.origin.node, graph.shape(value));
    graph.node(Op::Calculus(Marker::Define(function)), smallvec![slopes], graph.shape(x));
    let row = graph.reduce(Fold::Sum, x, &kept);
    let terms = graph.pointwise_in_full(Marker::Custom(function), &[x, x, row]);
    let proxy = graph.reduce(Fold::Sum, terms, &kept);
    alias(graph, value, proxy)
}

/// The maximum is taken away first, since its sum with the rest would lose the digits of that.
pub fn log_softmax(graph: &mut Primitives, x: Id, axis: isize) -> Result<Id> {
    let kept = with_unit_axes(&graph[x].shape, &[axis_of(axis, &graph[x].shape)?]);
    let [total, maximum, rest] = logsumexp_in_parts(graph, x, &kept);
    let gap = graph.binary(Binary::Sub, x, maximum);
    let rest = alias(graph, rest, total);
    Ok(graph.binary(Binary::Sub, gap, rest))
}

pub fn softmax(graph: &mut Primitives, x: Id, axis: isize) -> Result<Id> {
    let kept = with_unit_axes(&graph[x].shape, &[axis_of(axis, &graph[x].shape)?]);
    let gap = |graph: &mut Primitives, x, maximum| graph.binary(Binary::Sub, x, maximum);
    Ok(Weights::new(graph, x, &kept, gap).shares(graph))
}
