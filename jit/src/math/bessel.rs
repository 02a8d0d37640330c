//! The modified Bessel functions of orders 0 and 1 times `exp(-|x|)`, and their derivatives.
//!
//! At 0, where `|x|` has its kink, a derivative is the mean of those on the two sides.

use std::f64::consts::{PI, SQRT_2};

use super::coefficients::{
    I0E_FAR, I0E_NEAR, I0E_SLOPE_FAR, I0E_SLOPE_NEAR, I1E_FAR, I1E_NEAR, I1E_SLOPE_FAR,
    I1E_SLOPE_NEAR,
};
use super::exponential::exp;
use super::number::{Number, Polynomial, Rational};
use super::power::whole_power;
use super::series::series;

/// Where the second fit of each function takes over.
const FAR: f64 = 16.0;

pub fn i0e(order: u32, x: Number) -> Number {
    let a = x.abs();
    let magnitude = match order {
        0 => fitted(a, &I0E_NEAR, &I0E_FAR),
        1 => fitted(a, &I0E_SLOPE_NEAR, &I0E_SLOPE_FAR) * reciprocal(a),
        _ => moment(order, a),
    };
    if order.is_multiple_of(2) { magnitude } else { odd(-magnitude, x) }
}

/// Right of 0, `i1e` is `i0e` plus its slope. That sum cancels only at order 0.
pub fn i1e(order: u32, x: Number) -> Number {
    let a = x.abs();
    match order {
        0 => {
            let finite = a.at_most(x.largest());
            (fitted(a, &I1E_NEAR, &I1E_FAR) * (finite / (finite + 1.0))).with_sign_of(x)
        }
        1 => -fitted(a, &I1E_SLOPE_NEAR, &I1E_SLOPE_FAR) * reciprocal(a),
        _ if order.is_multiple_of(2) => odd(moment(order, a) - moment(order + 1, a), x),
        _ => moment(order + 1, a) - moment(order, a),
    }
}

/// The odd function that is `right` to the right of 0.
fn odd<'c>(right: Number<'c>, x: Number<'c>) -> Number<'c> {
    x.equals(0.0).select(0.0, right ^ (x & -0.0))
}

fn reciprocal(a: Number) -> Number {
    1.0 / (a + 1.0)
}

/// `(1/2 + fit) / √(a + 1)`. The fit is the smaller term, so little of its error comes through.
fn fitted<'c>(a: Number<'c>, near: &Rational, far: &Polynomial) -> Number<'c> {
    let (p, q) = a.rational(near);
    (a.less(FAR).select(p / q, reciprocal(a).polynomial(far)) + 0.5) / (a + 1.0).sqrt()
}

/// The mean of `uⁿ exp(-a u)` over `u = 1 - cos θ`: the magnitude of this derivative of `i0e`.
/// Both of its series have only positive terms.
fn moment(order: u32, a: Number) -> Number {
    let n = f64::from(order);
    let digits = -a.epsilon().ln();
    // The least term of the asymptotic series is a Poisson probability, and negligible from here on.
    let border = (n + (2.0 * n * digits).sqrt() + digits) / 2.0;
    a.less(border).select(ascending(order, a, border), asymptotic(order, a, border))
}

fn ascending(order: u32, a: Number, border: f64) -> Number {
    let n = f64::from(order);
    let at_zero: f64 = (1..=order).map(|k| 2.0 - 1.0 / f64::from(k)).product();
    let sum = series(a, border, |k| (2.0 * k - 1.0) / (k * (n + k)));
    // In two halves, as the whole of exp(-2a) underflows before the result does.
    let decay = exp(-a);
    (decay * at_zero) * (decay * sum)
}

fn asymptotic(order: u32, a: Number, border: f64) -> Number {
    let n = f64::from(order);
    // The series ends where its terms would rise again, if not before.
    let ratio =
        |k: f64| if n + k < 2.0 * border { (k - 0.5) * (n + k - 0.5) / (2.0 * k) } else { 0.0 };
    let inverse = 1.0 / a;
    // With Γ(n + 1/2) inside the power, neither leaves the range before the result.
    let root = libm::exp(libm::lgamma(n + 0.5) / n);
    let leading = whole_power(inverse * root, order) * inverse.sqrt() * (1.0 / (PI * SQRT_2));
    leading * series(inverse, 1.0 / border, ratio)
}
