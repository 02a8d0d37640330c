//! The exact remainder of a division.

use super::number::Number;
use crate::lanes::{Rescuer, Rounding};

const HUGE_QUOTIENT: Rescuer = Rescuer { name: "fmod", function: |a, b, _| libm::fmod(a, b) };

/// `x - trunc(x / y) y`, with no rounding at all.
pub fn fmod<'c>(x: Number<'c>, y: Number<'c>) -> Number<'c> {
    let a = x.abs();
    let b = y.abs();
    let quotient = (a / b).round(Rounding::TowardZero);
    // While every whole number can be told from the next, the quotient is at most 1 too large.
    let rest = (-quotient).mul_add(b, a);
    let rest = a.less(b).select(a, rest.less(0.0).select(rest + b, rest));
    let huge = quotient.greater(2f64.powi(x.fraction_bits().into()));
    huge.select(b, rest).rescue(huge, HUGE_QUOTIENT, a, 0).with_sign_of(x)
}
