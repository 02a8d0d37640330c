//! Writes powers, and their partials of any order, in plain operations.

use super::orders::binomial;
use crate::flat::{Builder, Id};
use crate::graph::{Binary, Unary};

/// The constant exponents whose products stay within the 4 eps of a function's value.
const VALUE_EXPONENTS: std::ops::RangeInclusive<f64> = -4.0..=8.0;
/// A derivative may err as much as rounding its argument would make it, which products never exceed.
const DERIVATIVE_EXPONENTS: std::ops::RangeInclusive<f64> = -64.0..=64.0;

/// From this order in the base, a falling factorial can be large enough to matter to the range.
const HALVED_FROM: u32 = 6;

/// The partial of `x**y` of order `m` in `x` and `n` in `y`, as a factor and a node.
///
/// It is `x**(y - m)` times a polynomial in `log x`. A zero factor wins over an infinite one, which
/// gives the limit from the right at `x = 0`.
pub fn partial(graph: &mut Builder, x: Id, y: Id, m: u32, n: u32) -> (f64, Id) {
    if (m, n) == (0, 0) {
        return (1.0, power(graph, x, y, VALUE_EXPONENTS));
    }
    let exponent = match m {
        0 => y,
        _ => graph.with_number(Binary::Add, -f64::from(m), y),
    };
    // Adding 0 turns -0 into 0, whose powers are the limits from the right.
    let stays_finite = graph.as_constant(exponent).is_some_and(|exponent| exponent >= 0.0);
    let is_whole = graph.as_constant(y).is_some_and(|y| y.fract() == 0.0);
    let base = if stays_finite && is_whole { x } else { graph.with_number(Binary::Add, 0.0, x) };
    if n == 0 && m >= HALVED_FROM {
        return (1.0, in_halves(graph, base, y, exponent, m));
    }
    let lowered = power(graph, base, exponent, DERIVATIVE_EXPONENTS);
    let logarithm = graph.unary(Unary::Log, base);
    if m == 0 {
        let factor = whole_power(graph, logarithm, n);
        return (1.0, zero_wins(graph, lowered, factor));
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
    match graph.as_constant(polynomial) {
        Some(factor) if factor != 0.0 => (factor, lowered),
        _ if n == 0 => (1.0, zero_wins(graph, polynomial, lowered)),
        _ => (1.0, zero_wins(graph, lowered, polynomial)),
    }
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
