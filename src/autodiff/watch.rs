//! Makes plain arithmetic tell when a derivative may need more care.
//!
//! A product that overflows, or meets 0 times infinity, leaves a result that is not finite. One that
//! underflows leaves no sign, which matters where a large factor would have brought it back. So such a
//! factor counts as NaN. The alarm is one more output, a sum of every derivative that is a product, as it
//! left the arithmetic of rules. It is raised if it is not finite.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::care::{exponent_limit, power_of_two};
use super::risk::{Risks, large_exponent};
use super::tape::Tape;
use crate::element::DType;
use crate::flat::{Builder, Id, Map, Move, Node, Op};
use crate::graph::{Binary, Comparison, Fold, Unary};
use crate::shape::Shape;

pub struct Watch<'a> {
    tape: &'a Tape,
    risks: Risks<'a>,
    /// The values of the flat graph that must be finite, in the order that they were met.
    pub watched: Vec<Id>,
    /// The factors of outputs that must not be large.
    factors: Vec<Id>,
}

impl<'a> Watch<'a> {
    /// Without `outputs` it watches nothing.
    pub fn new(tape: &'a Tape, needed: &[bool], outputs: Option<&[Id]>) -> Self {
        let risks = Risks::new(tape, needed, outputs);
        Watch { tape, risks, watched: Vec::new(), factors: Vec::new() }
    }

    /// The flat node `value`, which stands for the operand at `side` of the product or quotient `id`,
    /// with NaN where that may come out wrong and finite, unless the alarm itself can tell of that.
    pub fn guard_factor(&mut self, graph: &mut Builder, id: Id, side: usize, value: Id) -> Id {
        let node = &self.tape[id];
        let whole = self.risks.of(id);
        let factor = self.risks.of(node.operands[side]);
        if factor.factors > 1 && self.risks.has_large_constant(node) {
            let has_underflowed = is_subnormal(graph, value);
            return spoiled(graph, has_underflowed, value);
        }
        // Two factors alone are rounded once, and then nothing brings their product back.
        let is_long = whole.factors > 2 || whole.is_multiplied;
        let is_given = factor.factors == 1 && factor.is_unbounded && !factor.has_divisor;
        if !(is_long && is_given && whole.factors > 1) || graph[value].op.filling().is_some() {
            return value;
        }
        if factor.reaches_output {
            self.factors.push(value);
            return value;
        }
        let scaled =
            graph.with_number(Binary::Mul, overflowing_scale(graph.float_of(value)), value);
        let zero = graph.constant(0.0);
        graph.map(Map::MulAdd, &[scaled, zero, value])
    }

    /// `power`, which is a power of `base` in the partial `id`, with NaN where a large base has made it
    /// underflow. A small base would have made the value itself underflow first.
    pub fn guard_power(&self, graph: &mut Builder, id: Id, base: Id, power: Id) -> Id {
        if !(self.risks.of(id).is_risky && self.risks.may_underflow_early(&self.tape[id])) {
            return power;
        }
        let one = graph.constant(1.0);
        let magnitude = graph.unary(Unary::Abs, base);
        let is_large = graph.compare(Comparison::Less, one, magnitude);
        let is_subnormal = is_subnormal(graph, power);
        let has_underflowed = graph.map(Map::And, &[is_large, is_subnormal]);
        spoiled(graph, has_underflowed, power)
    }

    /// The `length` that the cosine `id` divides by, with NaN where it is not a normal number.
    pub fn guard_length(&self, graph: &mut Builder, id: Id, length: Id) -> Id {
        if !self.risks.of(id).is_risky {
            return length;
        }
        let zero = graph.constant(0.0);
        let is_subnormal = is_subnormal(graph, length);
        let finite = graph.map(Map::MulAdd, &[length, zero, length]);
        spoiled(graph, is_subnormal, finite)
    }

    /// Notes that the node `id` leaves the arithmetic of rules as the flat node `value`.
    pub fn leaves(&mut self, id: Id, value: Id) {
        if self.risks.of(id).is_risky {
            self.watched.push(value);
        }
    }

    /// What the alarm adds up.
    ///
    /// Outputs of one shape share a sum with their factors. Other values have their own, so that none is
    /// kept for another.
    pub fn sums(&self, graph: &mut Builder, outputs: &[Id]) -> Vec<Id> {
        let outputs: FxHashSet<Id> = pieces(graph, outputs).into_iter().collect();
        let (watched, separate): (Vec<Id>, Vec<Id>) =
            pieces(graph, &self.watched).into_iter().partition(|id| outputs.contains(id));
        let mut shared = Sums::default();
        for factor in self.distinct_factors(graph) {
            let scale = graph.constant(overflowing_scale(graph.float_of(factor)));
            shared.add(graph, factor, scale);
        }
        // A sum of many factors could overflow where none does, so only their infinities go on.
        let [zero, one] = [0.0, 1.0].map(|number| graph.constant(number));
        let factors = std::mem::take(&mut shared).0;
        watched.into_iter().for_each(|output| shared.add(graph, output, one));
        factors.into_values().for_each(|factors| shared.add(graph, factors, zero));
        separate.into_iter().chain(shared.0.into_values()).collect()
    }

    /// The factors, less those that are at most as large as another.
    fn distinct_factors(&self, graph: &Builder) -> Vec<Id> {
        let factors = pieces(graph, &self.factors);
        let all: FxHashSet<Id> = factors.iter().copied().collect();
        let is_covered = |&id: &Id| unshrunk(graph, id).is_some_and(|whole| all.contains(&whole));
        let mut factors = Vec::from_iter(factors.into_iter().filter(|id| !is_covered(id)));
        if self.tape.carried.is_some() {
            // What is the same in each step then comes first, and is added up outside the loop.
            factors.sort_unstable();
        }
        factors
    }
}

/// The alarm for some `sums`, unless there are none.
pub fn alarm(graph: &mut Builder, sums: &[Id]) -> Option<Id> {
    let totals: Vec<Id> = sums.iter().map(|&value| total(graph, value)).collect();
    totals.into_iter().reduce(|a, b| graph.binary(Binary::Add, a, b))
}

/// A factor times this overflows just where it is large, and 0 times infinity is NaN.
fn overflowing_scale(float: DType) -> f64 {
    power_of_two(exponent_limit(float) - large_exponent(float))
}

/// A running sum for each shape and dtype.
#[derive(Default)]
struct Sums(BTreeMap<(Shape, bool), Id>);

impl Sums {
    fn add(&mut self, graph: &mut Builder, value: Id, scale: Id) {
        graph.origin = graph[value].origin;
        let key = (graph.shape(value), graph[value].dtype.is_wide());
        let sum = match self.0.get(&key) {
            Some(&earlier) if graph.as_constant(scale) == Some(1.0) => {
                graph.binary(Binary::Add, value, earlier)
            }
            Some(&earlier) => graph.map(Map::MulAdd, &[value, scale, earlier]),
            None => graph.binary(Binary::Mul, value, scale),
        };
        self.0.insert(key, sum);
    }
}

/// The value that `id` negates, or multiplies by a constant no larger than 1.
fn unshrunk(graph: &Builder, id: Id) -> Option<Id> {
    let Node { op, operands, .. } = &graph[id];
    if *op == Op::Map(Map::Unary(Unary::Negative)) {
        return Some(operands[0]);
    }
    let shrinks = |side: usize| graph.as_constant(operands[side]).is_some_and(|c| c.abs() <= 1.0);
    let is_product = *op == Op::Map(Map::Binary(Binary::Mul));
    (0..2).find(|&side| is_product && shrinks(side)).map(|side| operands[1 - side])
}

/// Where `x` is subnormal or 0.
fn is_subnormal(graph: &mut Builder, x: Id) -> Id {
    let magnitude = graph.unary(Unary::Abs, x);
    let least = graph.constant(graph.float_of(x).least_normal());
    graph.compare(Comparison::Less, magnitude, least)
}

/// `value`, but NaN where `mask` holds.
fn spoiled(graph: &mut Builder, mask: Id, value: Id) -> Id {
    let nan = graph.constant(f64::NAN);
    graph.select(mask, nan, value)
}

/// The distinct values beneath any moves that show all of their elements. Watching those takes no pass
/// of its own over what they were moved into.
fn pieces(graph: &Builder, values: &[Id]) -> Vec<Id> {
    let mut open: Vec<Id> = values.iter().rev().copied().collect();
    let mut seen = FxHashSet::default();
    let mut pieces = Vec::new();
    while let Some(id) = open.pop() {
        let node = &graph[id];
        if !seen.insert(id) || node.size() == 0 || node.op.filling().is_some_and(f64::is_finite) {
            continue;
        }
        let is_move = matches!(
            node.op,
            Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape | Move::Concat { .. })
        );
        if is_move && graph[node.operands[0]].size() <= node.size() {
            open.extend(node.operands.iter().rev());
        } else {
            pieces.push(id);
        }
    }
    pieces
}

/// The sum of all elements, with no axes.
fn total(graph: &mut Builder, x: Id) -> Id {
    graph.origin = graph[x].origin;
    let ones = Shape::from_elem(1, graph[x].shape.len());
    let sum = graph.reduce(Fold::Sum, x, &ones);
    graph.reshape(sum, &[])
}
