//! Arithmetic on nodes that carry `i64`s, from the few functions that kernels have for them. It wraps.

use super::super::Primitives;
use super::facts::EXPONENT_BITS;
use crate::element::DType;
use crate::flat::Id;
use crate::graph::{Binary, Comparison, Fold, Unary};

/// Sums of up to 2³¹ limbs of this size are exact in f64, and three of them hold an `i64`.
const LIMB: f64 = (1u64 << 22) as f64;
const HALF: f64 = (1u64 << 32) as f64;

pub fn constant(graph: &mut Primitives, whole: i64) -> Id {
    let nearest = |graph: &mut Primitives, number: f64| {
        let number = graph.constant(number);
        graph.unary(Unary::ToWhole, number)
    };
    if (whole as f64) as i128 == i128::from(whole) {
        return nearest(graph, whole as f64);
    }
    let low = whole & 0xffff;
    let [high, low] = [whole - low, low].map(|part| nearest(graph, part as f64));
    graph.binary(Binary::WholeAdd, high, low)
}

/// `function(x, number)`
pub fn with_constant(graph: &mut Primitives, function: Binary, x: Id, number: f64) -> Id {
    let number = constant(graph, number as i64);
    graph.binary(function, x, number)
}

pub fn compare(graph: &mut Primitives, comparison: Comparison, a: Id, b: Id) -> Id {
    let order = graph.binary(Binary::WholeOrder, a, b);
    let zero = graph.constant(0.0);
    graph.compare(comparison, order, zero)
}

/// The quotient, rounded down, and the remainder. A divisor of 0 leaves all as the remainder.
pub fn divide(graph: &mut Primitives, a: Id, b: Id) -> [Id; 2] {
    let quotient = graph.binary(Binary::WholeFloorDiv, a, b);
    let multiple = graph.binary(Binary::WholeMul, quotient, b);
    [quotient, graph.binary(Binary::WholeSub, a, multiple)]
}

pub fn divide_by(graph: &mut Primitives, a: Id, divisor: f64) -> [Id; 2] {
    let divisor = constant(graph, divisor as i64);
    divide(graph, a, divisor)
}

/// The function of whole numbers that a function of floats stands for.
pub fn unary(graph: &mut Primitives, function: Unary, x: Id) -> Id {
    let zero = constant(graph, 0);
    let negated = graph.binary(Binary::WholeSub, zero, x);
    if function == Unary::Negative {
        negated
    } else if function == Unary::Abs {
        binary(graph, Binary::Maximum, x, negated)
    } else if function == Unary::Sign {
        let order = graph.binary(Binary::WholeOrder, x, zero);
        graph.unary(Unary::ToWhole, order)
    } else {
        // It rounds.
        x
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "only these keep numbers whole")]
pub fn binary(graph: &mut Primitives, function: Binary, a: Id, b: Id) -> Id {
    match function {
        Binary::Add => graph.binary(Binary::WholeAdd, a, b),
        Binary::Sub => graph.binary(Binary::WholeSub, a, b),
        Binary::Mul => graph.binary(Binary::WholeMul, a, b),
        _ => {
            let is_less = compare(graph, Comparison::Less, a, b);
            let [lesser, greater] = if function == Binary::Maximum { [b, a] } else { [a, b] };
            graph.select(is_less, lesser, greater)
        }
    }
}

/// `base` to the power of the float `exponent`, by squaring.
pub fn power(graph: &mut Primitives, mut base: Id, mut exponent: Id) -> Id {
    let mut product = constant(graph, 1);
    for _ in 0..EXPONENT_BITS {
        let half = graph.with_number(Binary::Mul, 0.5, exponent);
        exponent = graph.unary(Unary::Floor, half);
        let is_odd = graph.compare(Comparison::NotEqual, half, exponent);
        let more = graph.binary(Binary::WholeMul, product, base);
        product = graph.select(is_odd, more, product);
        base = graph.binary(Binary::WholeMul, base, base);
    }
    product
}

/// Applies `function` of f64, whose operand and result are small enough to be exact there.
fn in_doubles(graph: &mut Primitives, x: Id, function: &impl Fn(&mut Primitives, Id) -> Id) -> Id {
    let numbers = graph.unary(Unary::FromWhole, x);
    let result = function(graph, numbers);
    graph.unary(Unary::ToWhole, result)
}

/// Applies `add_up`, which sums elements of floats into results of at most this `magnitude`.
pub fn summed(
    graph: &mut Primitives,
    x: Id,
    magnitude: f64,
    add_up: impl Fn(&mut Primitives, Id) -> Id,
) -> Id {
    if magnitude < DType::F64.exact_below() {
        return in_doubles(graph, x, &add_up);
    }
    let [rest, low] = divide_by(graph, x, LIMB);
    let [high, middle] = divide_by(graph, rest, LIMB);
    let [high, middle, low] = [high, middle, low].map(|limb| in_doubles(graph, limb, &add_up));
    [middle, low].into_iter().fold(high, |higher, limb| {
        let shifted = with_constant(graph, Binary::WholeMul, higher, LIMB);
        graph.binary(Binary::WholeAdd, shifted, limb)
    })
}

/// The greatest or least of `x`, in the shape `to`: that of the high halves, and among those of the low.
pub fn extreme(graph: &mut Primitives, fold: Fold, x: Id, to: &[usize]) -> Id {
    let [high, low] = divide_by(graph, x, HALF).map(|half| graph.unary(Unary::FromWhole, half));
    let best_high = graph.reduce(fold, high, to);
    let is_best = graph.compare(Comparison::Equal, high, best_high);
    let worst = graph.constant(fold.identity());
    let candidates = graph.select(is_best, low, worst);
    let best_low = graph.reduce(fold, candidates, to);
    let [high, low] = [best_high, best_low].map(|half| graph.unary(Unary::ToWhole, half));
    let shifted = with_constant(graph, Binary::WholeMul, high, HALF);
    graph.binary(Binary::WholeAdd, shifted, low)
}

/// `a @ b`, whose elements have at most this `magnitude`.
pub fn matmul(graph: &mut Primitives, a: Id, b: Id, magnitude: f64) -> Id {
    let (mut left, mut right) = (graph.shape(a), graph.shape(b));
    let depth = left.len() - 1;
    left.push(1);
    right.insert(depth - 1, 1);
    let (a, b) = (graph.reshape(a, &left), graph.reshape(b, &right));
    let terms = graph.binary(Binary::WholeMul, a, b);
    let mut to = graph.shape(terms);
    to[depth] = 1;
    let sums = summed(graph, terms, magnitude, |graph, terms| graph.reduce(Fold::Sum, terms, &to));
    to.remove(depth);
    graph.reshape(sums, &to)
}
