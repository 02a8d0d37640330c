//! The logarithm of the gamma function and its derivatives. Negative arguments are left to scalar
//! code, which follows SciPy at the poles.

use std::f64::consts::PI;

use super::coefficients::{DIGAMMA, LGAMMA, POLYGAMMA_1, POLYGAMMA_2, POLYGAMMA_3, STIRLING};
use super::logarithm::log;
use super::number::{Number, Rational};
use super::power::whole_power;
use crate::lanes::Rescuer;

/// `ln √(2π) - 1/2`.
const STIRLING_CONSTANT: f64 = 0.4189385332046727;
/// Where the fit of `STIRLING` takes over from that of `LGAMMA`.
const STIRLING_START: f64 = 4.0;
/// `DIGAMMA` is fitted beside the logarithm of the argument plus this.
const DIGAMMA_SHIFT: f64 = 2.0;
/// The Bernoulli numbers B₂ to B₁₄.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
/// How many terms of a zeta function the scalar code adds before it estimates the rest.
const SCALAR_TERMS: u32 = 12;

const NEGATIVE_LGAMMA: Rescuer = Rescuer {
    name: "lgamma",
    function: |x, _, _| if x == f64::NEG_INFINITY { x } else { libm::lgamma(x) },
};
const NEGATIVE_DIGAMMA: Rescuer =
    Rescuer { name: "digamma", function: |x, _, _| reflect_digamma(x) };
const NEGATIVE_POLYGAMMA: Rescuer =
    Rescuer { name: "polygamma", function: |x, _, order| reflect_polygamma(x, order) };

pub fn lgamma(x: Number) -> Number {
    let small = x.less(1.0);
    let large = x.greater(STIRLING_START);
    // Below 1, lgamma(x) = lgamma(x + 1) - log(x). The zeros at 1 and 2 are factors.
    let (p, q) = small.select(x + 1.0, x).rational(&LGAMMA);
    let zeros = (x - 1.0) * small.select(x, x - 2.0);
    // One division serves both ranges.
    let quotient = large.select(1.0, p) / large.select(x, q);
    let log = log(x);
    let near = zeros.mul_add(quotient, -small.select(log, -0.0));
    let rest = quotient.mul_add((quotient * quotient).polynomial(&STIRLING), STIRLING_CONSTANT);
    let far = (x - 0.5).mul_add(log - 1.0, rest);
    large.select(far, near).rescue(x.less(0.0), NEGATIVE_LGAMMA, x, 0)
}

/// `x`, held to where the fitted rational functions have levelled off and not yet overflowed.
fn levelled(x: Number) -> Number {
    x.at_most(x.by_type(1e7, 1e16))
}

pub fn digamma(x: Number) -> Number {
    let (p, q) = levelled(x).rational(&DIGAMMA);
    (log(x + DIGAMMA_SHIFT) - p / (levelled(x) * q)).rescue(x.less(0.0), NEGATIVE_DIGAMMA, x, 0)
}

/// The derivative of digamma of an order above 0.
pub fn polygamma(order: u32, x: Number) -> Number {
    let magnitude = match order {
        1 => fitted(order, x.abs(), &POLYGAMMA_1),
        2 => fitted(order, x.abs(), &POLYGAMMA_2),
        3 => fitted(order, x.abs(), &POLYGAMMA_3),
        _ => summed(order, x.abs()),
    };
    (magnitude * sign(order)).rescue(x.less(0.0), NEGATIVE_POLYGAMMA, x, order)
}

fn sign(order: u32) -> f64 {
    if order % 2 == 1 { 1.0 } else { -1.0 }
}

/// `(n! / x + rest(x)) / x^n`.
fn fitted<'c>(order: u32, x: Number<'c>, rest: &Rational) -> Number<'c> {
    let (p, q) = levelled(x).rational(rest);
    let reciprocal = 1.0 / x;
    let factorial = f64::from((1..=order).product::<u32>());
    (0..order).fold(reciprocal.mul_add(factorial, p / q), |value, _| value * reciprocal)
}

/// `n! Σ (x + k)^-(n + 1)`: a few terms, and the Euler-Maclaurin estimate of the others. The same
/// counts do for every order, as the terms fall off faster where the estimate is worse.
fn summed(order: u32, x: Number) -> Number {
    let (terms, corrections) = x.by_type((4, 3), (9, BERNOULLI.len()));
    let series = Series::new(order);
    let base = |k: u32| series.root / if k == 0 { x } else { x + f64::from(k) };
    let v = base(terms);
    let even = (v * v).horner(series.even[..=corrections].iter().copied());
    let rest = whole_power(v, order) * v.mul_add(0.5, even);
    (0..terms).rev().fold(rest, |sum, k| whole_power(base(k), order).mul_add(base(k), sum))
}

/// The constants of `n! Σ (y + k)^-(n + 1) ≈ v^n (v / 2 + even(v²))`, where `v = root / y`.
struct Series {
    /// `n!^(1 / (n + 1))`. With the factorial inside the powers, none overflows before the sum.
    root: f64,
    even: [f64; BERNOULLI.len() + 1],
}

impl Series {
    fn new(order: u32) -> Self {
        let n = f64::from(order);
        let root = libm::exp(libm::lgamma(n + 1.0) / (n + 1.0));
        let mut even = [root / n; BERNOULLI.len() + 1];
        let mut factor = root / n;
        for (index, bernoulli) in BERNOULLI.iter().enumerate() {
            let k = 2.0 * index as f64;
            factor *= (n + k) * (n + k + 1.0) / ((k + 1.0) * (k + 2.0) * root * root);
            even[index + 1] = bernoulli * factor;
        }
        Series { root, even }
    }

    /// `|polygamma(n, x)|` for a positive `x`.
    fn sum(&self, n: f64, x: f64) -> f64 {
        let base = |k: u32| self.root / (x + f64::from(k));
        let v = base(SCALAR_TERMS);
        let rest = libm::pow(v, n) * (v / 2.0 + horner(&self.even, v * v));
        (0..SCALAR_TERMS).rev().fold(rest, |sum, k| sum + libm::pow(base(k), n + 1.0))
    }
}

fn horner(coefficients: &[f64], x: f64) -> f64 {
    coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient)
}

/// `digamma(1 - x) - π cot(π x)`.
fn reflect_digamma(x: f64) -> f64 {
    if x == x.floor() {
        return f64::NAN;
    }
    let y = 1.0 - x;
    let rest = horner(DIGAMMA.numerator.double, y) / (y * horner(DIGAMMA.denominator.double, y));
    libm::log(y + DIGAMMA_SHIFT) - rest - PI / libm::tan(PI * (x - x.round()))
}

/// The sum over the poles on both sides of `x`, less those that would lie above 0.
fn reflect_polygamma(x: f64, order: u32) -> f64 {
    let series = Series::new(order);
    let n = f64::from(order);
    let sign = sign(order);
    let above = x - x.floor();
    let below = x.ceil() - x;
    if x == x.floor() {
        return sign * f64::INFINITY;
    }
    let near = series.sum(n, above.min(below));
    let far = series.sum(n, above.max(below));
    let poles = if sign > 0.0 {
        near + far
    } else if above == below {
        0.0
    } else {
        // The nearer pole decides, even where both sums overflow.
        (near - far.min(f64::MAX)).copysign(above - below)
    };
    poles - series.sum(n, 1.0 - x)
}
