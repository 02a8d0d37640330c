//! Powers and roots.

use super::coefficients::{EXP2, RCBRT};
use super::format::{Exponents, Power};
use super::logarithm::extended_log2;
use super::number::Number;
use crate::lanes::Rounding;

/// The largest constant exponent that is worked out factor by factor.
const FEW_FACTORS: f64 = 4.0;

/// `x` to the power `y`, with the special cases of C99.
pub fn pow<'c>(x: Number<'c>, y: Number<'c>) -> Number<'c> {
    let whole = |value: Number<'c>| value.round(Rounding::NearestEven).equals(value);
    // People expect 10**3 to be 1000 exactly, which a result that is merely close would not be.
    let general = || {
        let close = exponentiate(x, y);
        (whole(x) & whole(y) & y.greater(0.0)).select(close.round(Rounding::NearestEven), close)
    };
    let magnitude = match y.as_constant() {
        Some(y) if y.abs() <= FEW_FACTORS && (2.0 * y).fract() == 0.0 => factors(x.abs(), y),
        Some(constant) if constant.is_finite() => general(),
        _ => (x.abs().equals(1.0) | y.equals(0.0)).select(1.0, general()),
    };
    let negative = x.less(0.0) & x.greater(f64::NEG_INFINITY);
    let sign = whole(y * 0.5).select(1.0, x.lift(1.0).with_sign_of(x));
    magnitude * whole(y).select(sign, negative.select(f64::NAN, 1.0))
}

/// `2^(y log2 |x|)`.
fn exponentiate<'c>(x: Number<'c>, y: Number<'c>) -> Number<'c> {
    let (high, low) = extended_log2(x);
    let exponent = y * high;
    let r = y.mul_add(low, y.mul_add(high, -exponent.round(Rounding::NearestEven)));
    // Only a result that is 0, infinite or NaN has `r` out of bounds, and its exponent decides it.
    let r = x.lift(-0.75).at_least(x.lift(0.75).at_most(r));
    r.polynomial(&EXP2).scale_by_rounded(exponent)
}

/// `a` to a small multiple of 1/2. Each step moves away from 1, so none overflows early.
fn factors(a: Number, exponent: f64) -> Number {
    let root = if exponent.fract() == 0.0 { a.lift(1.0) } else { a.sqrt() };
    let steps = 0..exponent.abs() as u32;
    if exponent < 0.0 {
        steps.fold(1.0 / root, |power, _| power / a)
    } else {
        steps.fold(root, |power, _| power * a)
    }
}

/// `base` to a power above 0, by squaring.
pub fn whole_power(base: Number, exponent: u32) -> Number {
    (0..exponent.ilog2()).rev().fold(base, |power, bit| match exponent >> bit & 1 {
        0 => power * power,
        _ => power * power * base,
    })
}

/// A first guess at the cube root of `|x| / 8^k`, and at its reciprocal.
struct CubeRoot<'c> {
    root: Number<'c>,
    reciprocal: Number<'c>,
    /// `1 - root reciprocal`.
    defect: Number<'c>,
    /// `k`.
    power: Power<'c>,
}

impl<'c> CubeRoot<'c> {
    fn new(x: Number<'c>) -> Self {
        let (m, e) = x.split();
        let power = Power::nearest(e, 1.0 / 3.0, Exponents::Normal);
        let remainder = power.exponent.mul_add(-3.0, e);
        // The parabola through 2^(-j/3) at the three remainders j = -1, 0 and 1.
        let up = libm::cbrt(2.0);
        let parabola = [1.0, (1.0 / up - up) / 2.0, (1.0 / up + up) / 2.0 - 1.0];
        let reciprocal = m.polynomial(&RCBRT) * remainder.horner(parabola.into_iter());
        let root = m.scale_by_whole(remainder) * reciprocal * reciprocal;
        CubeRoot { root, reciprocal, defect: (-root).mul_add(reciprocal, 1.0), power }
    }

    /// `guess (1 - defect)^-exponent`, by the binomial series.
    fn refine(&self, guess: Number<'c>, exponent: f64) -> Number<'c> {
        let factor = |k: i32| (exponent + f64::from(k)) / f64::from(k + 1);
        let terms = (0..guess.by_type(2, 4)).map(|last| (0..=last).map(factor).product());
        (guess * self.defect).mul_add(self.defect.horner(terms), guess)
    }
}

pub fn cbrt(x: Number) -> Number {
    let guess = CubeRoot::new(x);
    guess.power.times_or_limit(guess.refine(guess.root, 2.0 / 3.0)).with_sign_of(x)
}

pub fn rcbrt(x: Number) -> Number {
    let guess = CubeRoot::new(x);
    let power = Power::nearest(x.split().1, -1.0 / 3.0, Exponents::Normal);
    power.times_or_limit(guess.refine(guess.reciprocal, 1.0 / 3.0)).with_sign_of(x)
}

pub fn hypot<'c>(a: Number<'c>, b: Number<'c>) -> Number<'c> {
    let a = a.abs();
    let b = b.abs();
    let tiny = a.smallest_normal();
    // A power of two near the larger, and its reciprocal: ∞ has just the bits of the exponent.
    let scale = a.at_least(b).at_least(tiny).at_most(1.0 / tiny) & f64::INFINITY;
    let reciprocal = a.lift(1.0).integer_add(1.0).integer_sub(scale);
    let x = a * reciprocal;
    let y = b * reciprocal;
    let infinite = a.equals(f64::INFINITY) | b.equals(f64::INFINITY);
    infinite.select(f64::INFINITY, x.mul_add(x, y * y).sqrt() * scale)
}
