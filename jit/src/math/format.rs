//! Taking floating-point numbers apart and scaling them by powers of two.
//!
//! This is the only place where the code for AVX-512 differs from the portable code. Each pair of
//! sequences gives the same bits.

use std::f64::consts::FRAC_1_SQRT_2;

use super::number::{Bits, Number};
use crate::lanes::Rounding;
use crate::lanes::interpret::{CLEAR_SIGN, NEGATIVE_IS_NAN};

/// The control of `vgetmant` for [3/4, 3/2).
const FROM_THREE_QUARTERS: u8 = 0b0011;

/// How far a [`Exponents::Decaying`] power of two is raised to keep it normal.
const HEADROOM: i32 = 80;

/// The powers of two that a [`Power`] may stand for. A narrower span takes fewer operations.
#[derive(Clone, Copy)]
pub enum Exponents {
    /// Normal numbers.
    Normal,
    /// From 1 down to well below the subnormal numbers.
    Decaying,
    /// Squares of normal numbers.
    Whole,
}

/// A whole number, ready to scale by.
#[derive(Clone, Copy)]
pub struct Power<'c> {
    pub exponent: Number<'c>,
    /// A number whose low bits hold the exponent plus the bias of the span.
    encoded: Number<'c>,
    span: Exponents,
}

impl<'c> Power<'c> {
    /// The whole number nearest to `x * factor`.
    pub fn nearest(x: Number<'c>, factor: f64, span: Exponents) -> Self {
        let bias = match span {
            Exponents::Normal => x.bias(),
            Exponents::Decaying => x.bias() + HEADROOM,
            Exponents::Whole => 2 * x.bias(),
        };
        let shifter = x.shifter() + f64::from(bias);
        let encoded = x.mul_add(factor, shifter);
        Power { exponent: encoded - shifter, encoded, span }
    }

    /// `value * 2^exponent`, rounded once. Where the exponent is not 0, `value` must be far from
    /// both ends of the range; where it is NaN, `value` must be NaN or be combined with one later.
    pub fn times(self, value: Number<'c>) -> Number<'c> {
        if value.expansion.avx512 {
            return value.scale(self.exponent);
        }
        let to_exponent_field = |bits: Number<'c>| bits.shift_left(value.fraction_bits());
        let whole = to_exponent_field(self.encoded);
        match self.span {
            Exponents::Normal => value * whole,
            // The constants that are scaled are near 1, and so can take the headroom off exactly.
            Exponents::Decaying => match value.as_constant() {
                Some(constant) => whole * (constant * 0.5f64.powi(HEADROOM)),
                None => value * whole * 0.5f64.powi(HEADROOM),
            },
            Exponents::Whole => {
                let half = to_exponent_field(self.encoded.shift_right(1));
                value * half * whole.integer_sub(half)
            }
        }
    }

    /// As [`Power::times`], and right for an exponent that is infinite or NaN whatever `value` is.
    pub fn times_or_limit(self, value: Number<'c>) -> Number<'c> {
        if value.expansion.avx512 {
            return self.times(value);
        }
        let finite = self.exponent.abs().less(f64::INFINITY);
        finite.select(self.times(value), self.exponent.at_least(0.0))
    }
}

impl Number<'_> {
    pub fn fraction_bits(self) -> u8 {
        self.by_type(23, 52)
    }

    fn bias(self) -> i32 {
        self.by_type(127, 1023)
    }

    /// Adding this rounds a small number to a whole one, which then stands in the low bits.
    pub fn shifter(self) -> f64 {
        (3u64 << (self.fraction_bits() - 1)) as f64
    }

    pub fn epsilon(self) -> f64 {
        self.by_type(f32::EPSILON.into(), f64::EPSILON)
    }

    pub fn largest(self) -> f64 {
        self.by_type(f32::MAX.into(), f64::MAX)
    }

    pub fn smallest_normal(self) -> f64 {
        self.by_type(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    /// `value` and what rounding it to this type loses, given what rounding it to f64 lost.
    pub fn two_parts(self, value: f64, rest: f64) -> (f64, f64) {
        let high = self.by_type(f64::from(value as f32), value);
        (high, value - high + rest)
    }

    /// `self * 2^exponent` for a small whole exponent.
    pub fn scale_by_whole(self, exponent: Self) -> Self {
        Power { exponent, ..Power::nearest(exponent, 1.0, Exponents::Normal) }.times(self)
    }

    /// `self * 2^round(exponent)` for any exponent, where `self` is between 1/2 and 2.
    pub fn scale_by_rounded(self, exponent: Self) -> Self {
        let rounded = exponent.round(Rounding::NearestEven);
        if self.expansion.avx512 {
            return self.scale(rounded);
        }
        let limit = f64::from(self.bias() + HEADROOM);
        let bounded = rounded.at_least(-limit).at_most(limit);
        // The product with 0 lets a NaN through.
        Power::nearest(bounded, 1.0, Exponents::Whole).times(bounded.mul_add(0.0, self))
    }

    /// `(m, e)` with `|self| = m 2^e` and `m` in [1, 2). For 0 and ∞, `m` is 1 and `e` infinite.
    pub fn split(self) -> (Self, Self) {
        if self.expansion.avx512 {
            return (self.mantissa(CLEAR_SIGN), self.exponent());
        }
        self.split_magnitude(1.0)
    }

    /// As [`Number::split`], with `m` in [1/√2, √2).
    pub fn split_evenly(self) -> (Self, Self) {
        if self.expansion.avx512 {
            let (m, e) = self.split();
            let low = m.less(2.0 * FRAC_1_SQRT_2);
            return (low.select(m, m * 0.5), low.select(e, e + 1.0));
        }
        self.split_magnitude(FRAC_1_SQRT_2)
    }

    /// `(m, s)` with `m = self 2^s` in [3/4, 3/2). `s` is NaN for a negative number and infinite
    /// for 0 and ∞.
    pub fn normalise(self) -> (Self, Self) {
        if self.expansion.avx512 {
            let m = self.mantissa(FROM_THREE_QUARTERS | CLEAR_SIGN | NEGATIVE_IS_NAN);
            return (m, m.exponent() - self.exponent());
        }
        let (m, field, offset) = self.split_bits(0.75);
        (m, self.shift_or_limit(offset - field))
    }

    /// `(2^s, s)` for the `s` of [`Number::normalise`], where `self` is not subnormal.
    pub fn normalising_factor(self) -> (Self, Self) {
        if self.expansion.avx512 {
            let (_, shift) = self.normalise();
            return (self.lift(1.0).scale(shift), shift);
        }
        let (m, field) = self.split_normal(0.75);
        // Four times the factor is normal even for the largest numbers.
        let factor = m.integer_sub(self).integer_add(4.0) * 0.25;
        (factor, self.shift_or_limit(self.field_offset() - field))
    }

    fn shift_or_limit(self, shift: Self) -> Self {
        let edge = self.equals(0.0).select(f64::INFINITY, f64::NAN);
        self.equals(f64::INFINITY).select(f64::NEG_INFINITY, self.greater(0.0).select(shift, edge))
    }

    fn split_magnitude(self, low: f64) -> (Self, Self) {
        let a = self.abs();
        let (m, field, offset) = a.split_bits(low);
        let e = a.equals(0.0).select(f64::NEG_INFINITY, field - offset);
        (m, a.less(f64::INFINITY).select(e, a))
    }

    /// A positive number's mantissa from `low` up, and two numbers that differ by its exponent.
    fn split_bits(self, low: f64) -> (Self, Self, Self) {
        let subnormal = self.less(self.smallest_normal());
        let normal = subnormal.select(self * 2f64.powi(HEADROOM), self);
        let (m, field) = normal.split_normal(low);
        let offset = self.field_offset();
        (m, field, subnormal.select(offset + f64::from(HEADROOM), offset))
    }

    /// A normal number's mantissa from `low` up, and its exponent plus [`Number::field_offset`].
    fn split_normal(self, low: f64) -> (Self, Self) {
        // The carry raises the exponent just where the mantissa reaches twice `low`.
        let carried = self.integer_add(self.lift(1.0).integer_sub(low));
        let m = (carried & Bits((1 << self.fraction_bits()) - 1)).integer_add(low);
        (m, carried.shift_right(self.fraction_bits()) | self.shifter())
    }

    fn field_offset(self) -> f64 {
        self.shifter() + f64::from(self.bias())
    }
}
