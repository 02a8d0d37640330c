//! Makes plain arithmetic tell when a derivative may need more care.
//!
//! A product that overflows, or meets 0 times infinity, leaves a result that is not finite. One that
//! underflows leaves no sign, which matters where a large factor would have brought it back. So such a
//! factor is turned into NaN. The alarm is one more output: 0 if every derivative that is a product was
//! finite as it left the arithmetic of rules, and NaN otherwise.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::care::{exponent_limit, power_of_two};
use super::tape::{Calculus, Partial, Tape};
use crate::flat::{Builder, Folding, Id, Map, Move, Node, Op};
use crate::graph::{Binary, Comparison, Fold, Unary};
use crate::limits;
use crate::shape::Shape;

/// A constant in this range, or its negative, does not count as a factor.
const MODEST: std::ops::RangeInclusive<f64> = 1.0 / 16.0..=16.0;

/// What rules have multiplied together in a node of the tape.
#[derive(Clone, Copy, Default)]
struct Product {
    /// The most factors in any of its terms. A divisor is one, and a partial of a power is two.
    factors: u8,
    has_divisor: bool,
    /// Some factor can be far above 1.
    is_unbounded: bool,
    /// More care could give it another value.
    is_risky: bool,
    /// A rule goes on to multiply or divide it by a factor.
    is_multiplied: bool,
}

pub struct Watch<'a> {
    tape: &'a Tape,
    /// For each node of the tape. It is empty where the tape is too large to be run with care.
    products: Vec<Product>,
    /// The values of the flat graph that the alarm tells of, in the order that they were met.
    watched: Vec<Id>,
}

impl<'a> Watch<'a> {
    pub fn new(tape: &'a Tape, needed: &[bool]) -> Self {
        let mut watch = Watch { tape, products: Vec::new(), watched: Vec::new() };
        if tape.nodes.len() <= limits::CAREFUL_NODES {
            for node in &tape.nodes {
                watch.products.push(watch.product(node));
            }
            watch.find_multiplied(needed);
        }
        watch
    }

    fn of(&self, id: Id) -> Product {
        self.products.get(id.index()).copied().unwrap_or_default()
    }

    fn product(&self, node: &Node<Calculus>) -> Product {
        let terms = node.operands[node.terms()].iter().map(|&id| self.of(id));
        let Some(merged) = terms.clone().reduce(Product::merged) else { return self.factor(node) };
        let factors = terms.fold(0, |count: u8, term| count.saturating_add(term.factors));
        if node.op == Op::Calculus(Calculus::Times) {
            let are_two = node.operands.iter().all(|&id| self.of(id).factors > 0);
            let is_risky = merged.is_risky || (are_two && merged.is_unbounded);
            let is_risky = is_risky || (factors > 1 && self.has_large_constant(node));
            Product { factors, is_risky, ..merged }
        } else if node.op == Op::Calculus(Calculus::Over) {
            let is_risky = merged.is_risky || factors > 0;
            let factors = factors.saturating_add(1);
            Product { factors, has_divisor: true, is_unbounded: true, is_risky, ..merged }
        } else if node.op == Op::Matmul {
            let is_risky = merged.is_risky || node.origin.derivative.is_some();
            Product { factors: 1, is_unbounded: true, is_risky, ..Product::default() }
        } else {
            merged
        }
    }

    /// The product that is just this node.
    fn factor(&self, node: &Node<Calculus>) -> Product {
        let one = Product { factors: 1, is_unbounded: !is_bounded(node), ..Product::default() };
        if node.op.filling().is_some_and(|number| MODEST.contains(&number.abs())) {
            Product::default()
        } else if node.op == Op::Calculus(Calculus::Cosine) {
            Product { is_risky: true, ..one }
        } else if matches!(node.op, Op::Calculus(Calculus::Power(partial)) if partial != Partial::VALUE)
        {
            Product { factors: 2, is_risky: self.has_curved_base(node), ..one }
        } else {
            one
        }
    }

    fn has_large_constant(&self, node: &Node<Calculus>) -> bool {
        node.operands.iter().any(|&id| self.is_large_constant(id))
    }

    fn is_large_constant(&self, id: Id) -> bool {
        let large = power_of_two(self.large_exponent());
        self.tape.as_constant(id).is_some_and(|number| number.abs() >= large)
    }

    /// A factor is large from 2 to this power: 4e9 in f32.
    fn large_exponent(&self) -> i32 {
        exponent_limit(self.tape.typing.float) / 4
    }

    /// Whether the partial of a power can underflow, to be brought back by the slopes of its base.
    fn has_curved_base(&self, node: &Node<Calculus>) -> bool {
        let Op::Calculus(Calculus::Power(partial)) = node.op else { return false };
        let exponent = self.tape.as_constant(node.operands[1]);
        partial.base > 0
            && self.tape.as_target(node.operands[0]) == 0
            && exponent.is_none_or(|exponent| exponent < f64::from(partial.base))
    }

    fn find_multiplied(&mut self, needed: &[bool]) {
        for (index, node) in self.tape.nodes.iter().enumerate().rev() {
            if !needed[index] || node.op == Op::Matmul {
                continue;
            }
            let Product { factors, is_multiplied, .. } = self.products[index];
            let multiplies = matches!(node.op, Op::Calculus(Calculus::Times | Calculus::Over));
            for operand in &node.operands[node.terms()] {
                let term = &mut self.products[operand.index()];
                term.is_multiplied |= is_multiplied || (multiplies && factors > term.factors);
            }
        }
    }

    /// The flat node `value`, which stands for the operand at `side` of the product or quotient `id`,
    /// with NaN where that may come out wrong and finite.
    pub fn guard_factor(&self, graph: &mut Builder, id: Id, side: usize, value: Id) -> Id {
        let node = &self.tape[id];
        let whole = self.of(id);
        let factor = self.of(node.operands[side]);
        if factor.factors > 1 && self.has_large_constant(node) {
            let has_underflowed = self.is_subnormal(graph, value);
            return spoiled(graph, has_underflowed, value);
        }
        // Two factors alone are rounded once, and then nothing brings their product back.
        let is_long = whole.factors > 2 || whole.is_multiplied;
        let is_given = factor.factors == 1 && factor.is_unbounded && !factor.has_divisor;
        if !(is_long && is_given && whole.factors > 1) || graph[value].op.filling().is_some() {
            return value;
        }
        // This overflows just where the factor is large, and 0 times infinity is NaN.
        let scale = power_of_two(exponent_limit(graph.typing.float) - self.large_exponent());
        let scaled = graph.with_number(Binary::Mul, scale, value);
        let zero = graph.constant(0.0);
        graph.map(Map::MulAdd, &[scaled, zero, value])
    }

    /// `power`, which is a power of `base` in the partial `id`, with NaN where a large base has made it
    /// underflow. A small base would have made the value itself underflow first.
    pub fn guard_power(&self, graph: &mut Builder, id: Id, base: Id, power: Id) -> Id {
        if !self.of(id).is_risky {
            return power;
        }
        let one = graph.constant(1.0);
        let magnitude = graph.unary(Unary::Abs, base);
        let is_large = graph.compare(Comparison::Less, one, magnitude);
        let is_subnormal = self.is_subnormal(graph, power);
        let has_underflowed = graph.map(Map::And, &[is_large, is_subnormal]);
        spoiled(graph, has_underflowed, power)
    }

    /// The `length` that the cosine `id` divides by, with NaN where it is not a normal number.
    pub fn guard_length(&self, graph: &mut Builder, id: Id, length: Id) -> Id {
        if !self.of(id).is_risky {
            return length;
        }
        let zero = graph.constant(0.0);
        let is_subnormal = self.is_subnormal(graph, length);
        let finite = graph.map(Map::MulAdd, &[length, zero, length]);
        spoiled(graph, is_subnormal, finite)
    }

    /// Where `x` is subnormal or 0.
    fn is_subnormal(&self, graph: &mut Builder, x: Id) -> Id {
        let magnitude = graph.unary(Unary::Abs, x);
        let least = graph.constant(graph.typing.float.least_normal());
        graph.compare(Comparison::Less, magnitude, least)
    }

    /// Notes that the node `id` leaves the arithmetic of rules as the flat node `value`.
    pub fn leaves(&mut self, id: Id, value: Id) {
        if self.of(id).is_risky {
            self.watched.push(value);
        }
    }

    /// The alarm, unless nothing is at risk.
    ///
    /// Outputs of one shape share a sum. Other values have their own, so that none is kept for another.
    pub fn alarm(&self, graph: &mut Builder, outputs: &[Id]) -> Option<Id> {
        let outputs: FxHashSet<Id> = outputs.iter().map(|&id| unmoved(graph, id)).collect();
        let mut seen = FxHashSet::default();
        let mut shared: BTreeMap<Shape, Id> = BTreeMap::new();
        let mut separate = Vec::new();
        let zero = graph.constant(0.0);
        for &value in &self.watched {
            let value = unmoved(graph, value);
            if !seen.insert(value) || graph[value].size() == 0 {
                continue;
            }
            graph.origin = graph[value].origin;
            let shape = graph.shape(value);
            let is_output = outputs.contains(&value);
            let signs = match shared.get(&shape).filter(|_| is_output) {
                Some(&earlier) => graph.map(Map::MulAdd, &[value, zero, earlier]),
                None => graph.binary(Binary::Mul, value, zero),
            };
            if is_output {
                shared.insert(shape, signs);
            } else {
                separate.push(signs);
            }
        }
        let all = separate.into_iter().chain(shared.into_values());
        let totals: Vec<Id> = all.map(|signs| total(graph, signs)).collect();
        totals.into_iter().reduce(|a, b| graph.binary(Binary::Add, a, b))
    }
}

impl Product {
    fn merged(self, other: Product) -> Product {
        Product {
            factors: self.factors.max(other.factors),
            has_divisor: self.has_divisor || other.has_divisor,
            is_unbounded: self.is_unbounded || other.is_unbounded,
            is_risky: self.is_risky || other.is_risky,
            is_multiplied: false,
        }
    }
}

/// Whether the node is never far above 1, unless it is NaN.
fn is_bounded(node: &Node<Calculus>) -> bool {
    use Unary::*;
    let is_small = |number: f64| number != 0.0 && number.abs() <= 1.0;
    node.op.filling().is_some_and(is_small)
        || matches!(
            node.op,
            Op::Map(Map::Unary(Sin | Cos | Tanh | Erf | Erfc | Sigmoid | Arctan))
                | Op::Map(Map::Unary(Sech2 | SigmoidSlope | HalfTanh | Gaussian | Sign))
                | Op::Map(Map::Compare(_) | Map::And | Map::Or | Map::Not)
                | Op::Calculus(Calculus::Cosine)
        )
}

impl Node<Calculus> {
    /// The positions of the operands whose gates and factors pass through it.
    fn terms(&self) -> std::ops::Range<usize> {
        use Calculus::*;
        match self.op {
            Op::Leaf(_)
            | Op::Map(_)
            | Op::Fold(Folding::Reduce(Fold::Max | Fold::Min))
            | Op::Calculus(Power(_) | SmoothPower | Cosine | Nonzero) => 0..0,
            Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape | Move::Take { .. })
            | Op::Fold(Folding::Reduce(Fold::Sum) | Folding::Scatter { .. })
            | Op::Calculus(Target(_) | Stop | Jet(_) | Alias | Custom(_) | Over) => 0..1,
            Op::Calculus(Gate) => 1..2,
            Op::Move(Move::Concat { .. }) | Op::Matmul | Op::Calculus(Times | Plus) => {
                0..self.operands.len()
            }
        }
    }
}

/// `value`, but NaN where `mask` holds.
fn spoiled(graph: &mut Builder, mask: Id, value: Id) -> Id {
    let nan = graph.constant(f64::NAN);
    graph.select(mask, nan, value)
}

/// The value beneath any moves that show all of its elements.
fn unmoved(graph: &Builder, mut id: Id) -> Id {
    while let Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape) = graph[id].op
        && graph[graph[id].operands[0]].size() <= graph[id].size()
    {
        id = graph[id].operands[0];
    }
    id
}

/// The sum of all elements, with no axes.
fn total(graph: &mut Builder, x: Id) -> Id {
    let ones = Shape::from_elem(1, graph[x].shape.len());
    let sum = graph.reduce(Fold::Sum, x, &ones);
    graph.reshape(sum, &[])
}
