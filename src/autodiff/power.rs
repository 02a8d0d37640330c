//! Writes powers, and their partials of any order, in plain operations.

use super::orders::binomial;
use super::tape::Partial;
use crate::flat::{Builder, Id, Map};
use crate::graph::{Binary, Unary};

/// The constant exponents whose products stay within the 4 eps of a function's value.
const VALUE_EXPONENTS: std::ops::RangeInclusive<f64> = -4.0..=8.0;
/// A derivative may err as much as rounding its argument would make it, which products never exceed.
const DERIVATIVE_EXPONENTS: std::ops::RangeInclusive<f64> = -64.0..=64.0;

/// From this order in the base, a falling factorial can be large enough to matter to the range.
const HALVED_FROM: u32 = 6;

/// A partial of `x**y`, as a factor and a node. The power of `x` in it passes through `guard`.
///
/// For `m` orders in `x`, it is `x**(y - m)` times a polynomial in `log x`. A zero factor wins over an
/// infinite one, which gives the limit from the right at `x = 0`.
pub fn partial(
    graph: &mut Builder,
    [x, y]: [Id; 2],
    partial: Partial,
    guard: impl FnOnce(&mut Builder, Id) -> Id,
) -> (f64, Id) {
    if partial == Partial::VALUE {
        return (1.0, power(graph, x, y, VALUE_EXPONENTS));
    }
    let exponent = lowered_exponent(graph, y, partial);
    // Adding 0 turns -0 into 0, whose powers are the limits from the right.
    let stays_finite = graph.as_constant(exponent).is_some_and(|exponent| exponent >= 0.0);
    let is_whole = graph.as_constant(y).is_some_and(|y| y.fract() == 0.0);
    let base = if stays_finite && is_whole { x } else { graph.with_number(Binary::Add, 0.0, x) };
    if partial.exponent == 0 && partial.base >= HALVED_FROM {
        return (1.0, in_halves(graph, base, y, exponent, partial.base));
    }
    let lowered = power(graph, base, exponent, DERIVATIVE_EXPONENTS);
    let lowered = guard(graph, lowered);
    let polynomial = polynomial(graph, [base, y], partial);
    match graph.as_constant(polynomial) {
        Some(factor) if factor != 0.0 && partial.base > 0 => (factor, lowered),
        _ if partial.exponent == 0 => (1.0, zero_wins(graph, polynomial, lowered)),
        _ => (1.0, zero_wins(graph, lowered, polynomial)),
    }
}

/// A partial of a power as `coefficient * root**4`, whose parts stay in range far longer than it does.
pub struct Quartered {
    pub coefficient: Id,
    pub root: Id,
    /// Where both parts are in range.
    pub holds: Id,
}

pub fn quartered(graph: &mut Builder, [x, y]: [Id; 2], partial: Partial) -> Quartered {
    let exponent = lowered_exponent(graph, y, partial);
    let quarter = graph.with_number(Binary::Mul, 0.25, exponent);
    let magnitude = graph.unary(Unary::Abs, x);
    let root = graph.binary(Binary::Pow, magnitude, quarter);
    let sign = graph.unary(Unary::Sign, x);
    let sign = graph.binary(Binary::Pow, sign, exponent);
    let polynomial = polynomial(graph, [x, y], partial);
    let coefficient = graph.binary(Binary::Mul, sign, polynomial);
    let logarithm = graph.unary(Unary::Log, root);
    let [has_root, has_coefficient] = [logarithm, coefficient].map(|part| graph.is_finite(part));
    Quartered { coefficient, root, holds: graph.map(Map::And, &[has_root, has_coefficient]) }
}

fn lowered_exponent(graph: &mut Builder, y: Id, partial: Partial) -> Id {
    match partial.base {
        0 => y,
        orders => graph.with_number(Binary::Add, -f64::from(orders), y),
    }
}

/// The polynomial in `log x` of a partial of `x**y`.
fn polynomial(graph: &mut Builder, [x, y]: [Id; 2], partial: Partial) -> Id {
    let Partial { base: m, exponent: n } = partial;
    let logarithm = graph.unary(Unary::Log, x);
    if m == 0 {
        return whole_power(graph, logarithm, n);
    }
    let coefficients = falling_factorial(graph, y, m, n);
    let mut polynomial = coefficients[0];
    for j in 1..=n {
        polynomial = zero_wins(graph, polynomial, logarithm);
        if let Some(&coefficient) = coefficients.get(j as usize) {
            let term = graph.with_number(Binary::Mul, binomial(n, j), coefficient);
            polynomial = graph.binary(Binary::Add, polynomial, term);
        }
    }
    polynomial
}

/// `x**exponent` times the falling factorial of `y`, as two products with about half of each. Either
/// whole could leave the range of numbers where their product does not.
fn in_halves(graph: &mut Builder, x: Id, y: Id, exponent: Id, m: u32) -> Id {
    let half = graph.with_number(Binary::Mul, 0.5, exponent);
    let whole = graph.unary(Unary::Trunc, half);
    let rest = graph.binary(Binary::Sub, exponent, whole);
    let [(first, even), (second, odd)] = [(whole, 0), (rest, 1)].map(|(exponent, parity)| {
        let mut factor = graph.constant(1.0);
        for root in (parity..m).step_by(2) {
            let distance = graph.with_number(Binary::Add, -f64::from(root), y);
            factor = graph.binary(Binary::Mul, factor, distance);
        }
        let power = power(graph, x, exponent, DERIVATIVE_EXPONENTS);
        (zero_wins(graph, power, factor), factor)
    });
    let product = graph.binary(Binary::Mul, first, second);
    [even, odd].into_iter().fold(product, |product, factor| unless_zero(graph, factor, product))
}

/// `y (y - 1) ... (y - m + 1)` and those of its first `n` derivatives that are not zero.
fn falling_factorial(graph: &mut Builder, y: Id, m: u32, n: u32) -> Vec<Id> {
    let mut derivatives = vec![graph.constant(1.0)];
    for root in 0..m {
        let factor =
            if root == 0 { y } else { graph.with_number(Binary::Add, -f64::from(root), y) };
        let earlier = std::mem::take(&mut derivatives);
        for j in 0..=earlier.len().min(n as usize) {
            let kept = earlier.get(j).map(|&same| graph.binary(Binary::Mul, same, factor));
            let raised = (j > 0).then(|| graph.with_number(Binary::Mul, j as f64, earlier[j - 1]));
            derivatives.extend(match (kept, raised) {
                (Some(kept), Some(raised)) => Some(graph.binary(Binary::Add, kept, raised)),
                _ => kept.or(raised),
            });
        }
    }
    derivatives
}

/// `a * b`, but 0 where `a` is 0.
fn zero_wins(graph: &mut Builder, a: Id, b: Id) -> Id {
    let product = graph.binary(Binary::Mul, a, b);
    unless_zero(graph, a, product)
}

fn unless_zero(graph: &mut Builder, factor: Id, product: Id) -> Id {
    let zero = graph.constant(0.0);
    graph.zero_where_equal(factor, zero, product)
}

fn power(graph: &mut Builder, x: Id, y: Id, by_products: std::ops::RangeInclusive<f64>) -> Id {
    match graph.as_constant(y) {
        Some(y)
            if graph.as_constant(x).is_none() && by_products.contains(&y) && y.fract() == 0.0 =>
        {
            let base = if y < 0.0 { graph.with_number(Binary::Div, 1.0, x) } else { x };
            whole_power(graph, base, y.abs() as u32)
        }
        _ => graph.binary(Binary::Pow, x, y),
    }
}

fn whole_power(graph: &mut Builder, x: Id, exponent: u32) -> Id {
    let mut product = graph.constant(1.0);
    for bit in (0..u32::BITS - exponent.leading_zeros()).rev() {
        product = graph.binary(Binary::Mul, product, product);
        if exponent >> bit & 1 == 1 {
            product = graph.binary(Binary::Mul, product, x);
        }
    }
    product
}
