//! Logarithms and the inverse hyperbolic functions.

use std::f64::consts::{LN_2, LOG2_E, LOG10_2};

use super::coefficients::{LOG, LOG2_TAIL};
use super::number::Number;
use crate::ir::Float;

/// What rounding `log2(e)` to f64 loses.
const LOG2_E_REST: f64 = 2.0355273740931033e-17;
/// What rounding `log10(2)` to f64 loses.
const LOG10_2_REST: f64 = -2.8037281277851704e-18;
/// Past this, 1 is lost beside an argument, and yet its square has not overflowed.
const HUGE: f64 = 1e18;

/// `log(m) = 2 atanh(u / 2)`.
fn atanh_argument(m: Number) -> Number {
    (m - 1.0) / m.mul_add(0.5, 0.5)
}

/// `2 atanh(u / 2) - shift ln 2`.
fn assemble<'c>(u: Number<'c>, shift: Number<'c>) -> Number<'c> {
    u.mul_add((u * u).polynomial(&LOG), shift * -LN_2)
}

pub fn log(x: Number) -> Number {
    let (m, shift) = x.normalise();
    assemble(atanh_argument(m), shift)
}

pub fn log2(x: Number) -> Number {
    let (m, shift) = x.normalise();
    let u = atanh_argument(m);
    u.mul_add((u * u).horner(x.coefficients(&LOG).map(|coefficient| coefficient * LOG2_E)), -shift)
}

/// Rounded from extended precision, so that a power of ten has a whole logarithm.
pub fn log10(x: Number) -> Number {
    let (high, low) = extended_log2(x);
    let (factor, factor_rest) = x.two_parts(LOG10_2, LOG10_2_REST);
    let product = high.mul_add(factor, high.mul_add(factor_rest, low * factor));
    x.less(0.0).select(f64::NAN, high.abs().less(f64::INFINITY).select(product, high))
}

pub fn log1p(x: Number) -> Number {
    let (factor, shift) = (x + 1.0).normalising_factor();
    // `(1 + x) factor - 1`, without the rounding of `1 + x`. Where the result is infinite the
    // shift says so, and the bound replaces a NaN here.
    let f = x.lift(1.0).at_most(x.mul_add(factor, -(1.0 - factor)));
    assemble(f / f.mul_add(0.5, 1.0), shift)
}

/// `log2 |x|` as a sum of two numbers, with as many more bits as an exponent field has. Where the
/// first is not finite, the second means nothing.
pub fn extended_log2(x: Number) -> (Number, Number) {
    let (m, e) = x.split_evenly();
    // log2(m) = s (c + z tail(z)), with s = (m - 1) / (m + 1), z = s² and c = 2 / ln 2.
    let f = m - 1.0;
    let reciprocal = 1.0 / (m + 1.0);
    let s = f * reciprocal;
    let s_rest = (-s).mul_add(f, s.mul_add(-2.0, f)) * reciprocal;
    let z = s * s;
    let (c, c_rest) = x.two_parts(2.0 * LOG2_E, 2.0 * LOG2_E_REST);
    let (leading, rest) = accumulate(e, s, x.lift(c));
    // The slope of log2(m) in s is c / (1 - z).
    let slope = z.horner(std::iter::repeat_n(c, x.by_type(2, 3)));
    let rest = s_rest.mul_add(slope, rest);
    let (tail, rest) = match x.expansion.float {
        Float::F32 => (z.mul_add(z.polynomial(&LOG2_TAIL), c_rest), rest),
        Float::F64 => {
            let (tail, tail_rest) = extended_tail(s, c_rest);
            (tail, s.mul_add(tail_rest, rest))
        }
    };
    let (high, last_rest) = accumulate(leading, s, tail);
    (high, rest + last_rest)
}

/// `z tail(z) + c_rest` as a sum of two numbers.
fn extended_tail(s: Number, c_rest: f64) -> (Number, Number) {
    let z = s * s;
    let mut coefficients = s.coefficients(&LOG2_TAIL);
    let first = s.lift(coefficients.next().unwrap_or_default());
    let (series, series_rest) = accumulate(first, z, z.horner(coefficients));
    let product = z * series;
    let rest = s.mul_add(s, -z).mul_add(series, z.mul_add(series, -product));
    (product, z.mul_add(series_rest, c_rest) + rest)
}

/// `sum + a b` and what rounding it loses, where `sum` is 0 or at least twice the product.
fn accumulate<'c>(sum: Number<'c>, a: Number<'c>, b: Number<'c>) -> (Number<'c>, Number<'c>) {
    let total = a.mul_add(b, sum);
    (total, a.mul_add(b, sum - total))
}

/// `log1p(excess)`, or `log(2 x)` where `x` is so large that `excess` may have overflowed.
fn inverse_hyperbolic<'c>(x: Number<'c>, excess: Number<'c>) -> Number<'c> {
    let huge = x.greater(HUGE);
    log1p(huge.select(x, excess)) + huge.select(LN_2, 0.0)
}

pub fn arcsinh(x: Number) -> Number {
    let a = x.abs();
    let excess = a.mul_add(a / (x.mul_add(x, 1.0).sqrt() + 1.0), a);
    inverse_hyperbolic(a, excess).with_sign_of(x)
}

pub fn arccosh(x: Number) -> Number {
    // With |x| the root is NaN for every x below 1.
    inverse_hyperbolic(x, ((x - 1.0) * (x.abs() + 1.0)).sqrt() + (x - 1.0))
}

pub fn arctanh(x: Number) -> Number {
    let a = x.abs();
    (log1p(a / a.mul_add(-0.5, 0.5)) * 0.5).with_sign_of(x)
}
