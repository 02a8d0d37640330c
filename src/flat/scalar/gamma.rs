//! Digamma and its derivatives, from their defining series and the Euler-Maclaurin formula.

use std::f64::consts::PI;

/// The Bernoulli numbers B₂, B₄, …
const BERNOULLI: [f64; 10] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
    43867.0 / 798.0,
    -174611.0 / 330.0,
];

/// How far out the asymptotic series of digamma starts.
const FAR: u32 = 12;

/// The derivative of digamma of this order. Poles and infinities give what SciPy gives.
pub fn polygamma(order: u32, x: f64) -> f64 {
    if order == 0 {
        return digamma(x);
    }
    let sign = if order % 2 == 1 { 1.0 } else { -1.0 };
    if x > 0.0 || x.is_nan() {
        return sign * magnitude(order, x);
    }
    if x == x.round() {
        return sign * f64::INFINITY;
    }
    // The series over all whole shifts of x has period 1. Take away its terms to the left of x.
    let offset = x - x.round();
    let near = magnitude(order, offset.abs());
    let far = magnitude(order, 1.0 - offset.abs());
    let (right, left) = if offset > 0.0 { (near, far) } else { (far, near) };
    let periodic = if offset.abs() == 0.5 && sign < 0.0 { 0.0 } else { sign * right + left };
    periodic - magnitude(order, 1.0 - x)
}

fn digamma(x: f64) -> f64 {
    if x == 0.0 {
        return -1.0 / x;
    }
    if x == f64::INFINITY {
        return x;
    }
    if x > 0.0 || x.is_nan() {
        return positive_digamma(x);
    }
    if x == x.round() {
        return f64::NAN;
    }
    let offset = x - x.round();
    let cotangent = if offset.abs() < 0.25 {
        1.0 / (PI * offset).tan()
    } else {
        (PI * (0.5f64.copysign(offset) - offset)).tan()
    };
    positive_digamma(1.0 - x) - PI * cotangent
}

/// Sums ψ(x) - ψ(root) term by term, so that nothing cancels near the root.
fn positive_digamma(x: f64) -> f64 {
    const ROOT: f64 = 1.4616321449683622;
    const ROOT_RESIDUE: f64 = 9.549995429965697e-17;
    let distance = (x - ROOT) - ROOT_RESIDUE;
    let term = |shift: u32| distance / (x + f64::from(shift)) / (ROOT + f64::from(shift));
    let far_root = ROOT + f64::from(FAR);
    let log_ratio = (distance / far_root).ln_1p();
    let series = (1..).zip(&BERNOULLI[..7]).map(|(j, bernoulli)| {
        let power = f64::from(2 * j);
        bernoulli / power * far_root.powi(-2 * j) * (-power * log_ratio).exp_m1()
    });
    let tail = log_ratio + (0.5 * term(FAR) - series.sum::<f64>());
    tail + (0..FAR).rev().map(term).sum::<f64>()
}

/// `order! Σ (x + k)^-(order + 1)` over k = 0, 1, …, for positive `x`.
fn magnitude(order: u32, x: f64) -> f64 {
    if !x.is_finite() {
        return 1.0 / x;
    }
    let power = f64::from(order) + 1.0;
    let ratio = sum_over_first_term(power, x);
    if order > 1000 {
        return (libm::lgamma(power) - power * x.ln() + ratio.ln()).exp();
    }
    // Each factor may overflow where the product does not, so exponents are kept apart.
    let (factorial, factorial_exponent) = factorial(order);
    let (base, base_exponent) = libm::frexp(x);
    let (ratio, ratio_exponent) = libm::frexp(ratio);
    let exponent = factorial_exponent + ratio_exponent - base_exponent * (order as i32 + 1);
    libm::scalbn(factorial * ratio * base.powf(-power), exponent)
}

/// `Σ (x / (x + k))^power` over k = 0, 1, ….
fn sum_over_first_term(power: f64, x: f64) -> f64 {
    let term = |k: f64| (-power * (k / x).ln_1p()).exp();
    let count = (power + f64::from(FAR) - x).ceil().max(0.0);
    let far = x + count;
    let mut correction = 0.5;
    let mut factor = power / (2.0 * far);
    for (j, bernoulli) in (1..).zip(BERNOULLI) {
        correction += bernoulli * factor;
        let k = f64::from(2 * j);
        factor *= (power + k - 1.0) * (power + k) / ((k + 1.0) * (k + 2.0) * far * far);
    }
    let tail = term(count) * (far / (power - 1.0) + correction);
    // A long run of terms falls by a factor of nearly e at each, so that its end adds nothing.
    (0..count.min(200.0) as u32).rev().fold(tail, |sum, k| sum + term(f64::from(k)))
}

/// `n!` as a fraction and a power of two, rounded once.
fn factorial(n: u32) -> (f64, i32) {
    let mut high = 1.0;
    let mut low = 0.0;
    let mut exponent = 0;
    for k in (2..=n).map(f64::from) {
        let product: f64 = high * k;
        let (fraction, shift) = libm::frexp(product);
        low = libm::scalbn(low * k + f64::mul_add(high, k, -product), -shift);
        high = fraction;
        exponent += shift;
    }
    (high + low, exponent)
}
