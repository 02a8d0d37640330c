//! The error function and its relatives, all from one `exp(-x²)`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::coefficients::{ERF, ERFC, NDTR};
use super::exponential::Exponential;
use super::format::{Exponents, Power};
use super::number::Number;

const SQRT_PI: f64 = 1.772453850905516;
const SQRT_TAU: f64 = 2.5066282746310007;
/// ln 2 as a sum of two f32, the first so short that its product with an exponent is exact.
const LN_2_SINGLE: (f64, f64) = (0.693145751953125, 1.4286068203094173e-6);
/// The same for f64.
const LN_2_DOUBLE: (f64, f64) = (0.6931471805592082, 7.371002565167799e-13);

/// `|x|`, held to where `exp(-x²)` has underflowed to 0.
fn magnitude(x: Number) -> Number {
    x.abs().at_most(x.by_type(10.25, 27.35))
}

/// `exp(rate a²)`, where `rate` is plus or minus a power of two and the result is within `span`.
pub fn exp_of_square(a: Number, rate: f64, span: Exponents) -> Number {
    let power = Power::nearest(a * a, rate * LOG2_E, span);
    let (high, low) = a.by_type(LN_2_SINGLE, LN_2_DOUBLE);
    // The square is not rounded until most of it has cancelled.
    let r = power.exponent.mul_add(-low / rate, a.mul_add(a, power.exponent * (-high / rate)));
    Exponential::reduced(power, r, rate).value()
}

pub fn gaussian(x: Number) -> Number {
    exp_of_square(magnitude(x), -1.0, Exponents::Decaying)
}

/// `exp(x²) erfc |x| = 1 / (√π |x| + p / q)`. The rounding of `q` mostly cancels in this form.
fn scaled_tail(x: Number) -> Number {
    let a = magnitude(x);
    let (p, q) = a.rational(&ERFC);
    q / (a * SQRT_PI).mul_add(q, p)
}

pub fn erf(x: Number) -> Number {
    let a = magnitude(x);
    let far = (-scaled_tail(x)).mul_add(gaussian(x), 1.0);
    a.less(0.75).select((a * a).polynomial(&ERF) * a, far).with_sign_of(x)
}

pub fn erfc(x: Number) -> Number {
    let tail = scaled_tail(x) * gaussian(x);
    x.less(0.0).select(2.0 - tail, tail)
}

/// As `erfc`, with a fit of its own: the tail would magnify the rounding of `x / √2`.
pub fn ndtr(x: Number) -> Number {
    let a = x.abs().at_most(x.by_type(14.3, 38.6));
    let (p, q) = a.rational(&NDTR);
    let tail = q / (a * SQRT_TAU).mul_add(q, p) * exp_of_square(a, -0.5, Exponents::Decaying);
    x.less(0.0).select(tail, 1.0 - tail)
}

/// `max(x, 0) - |x| erfc(|x| / √2) / 2`, with the factor that underflows taken last.
pub fn gelu(x: Number) -> Number {
    let u = x * -FRAC_1_SQRT_2;
    (magnitude(u) * -FRAC_1_SQRT_2 * scaled_tail(u)).mul_add(gaussian(u), x.at_least(-0.0))
}
