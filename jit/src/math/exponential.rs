//! Exponentials and the hyperbolic functions.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{EXP2, EXPM1, SINH};
use super::format::{Exponents, Power};
use super::number::Number;
use crate::ir::Float;

/// What rounding ln 2 to f64 loses.
const LN_2_REST: f64 = 2.3190468138462996e-17;

/// An exponential as `2^power (1 + r slope)`, where `r slope` is small and has all its digits.
#[derive(Clone, Copy)]
pub struct Exponential<'c> {
    pub power: Power<'c>,
    r: Number<'c>,
    slope: Number<'c>,
}

impl<'c> Exponential<'c> {
    /// `exp(rate x)`, where `rate` is plus or minus a power of two and the result is within `span`.
    pub fn new(x: Number<'c>, rate: f64, span: Exponents) -> Self {
        let power = Power::nearest(x, rate * LOG2_E, span);
        let r = power.exponent.mul_add(-LN_2 / rate, x);
        let r = match x.expansion.float {
            // ln 2 is so near an f32 that one step costs only 2 eps at the ends of the range.
            Float::F32 => r,
            Float::F64 => power.exponent.mul_add(-LN_2_REST / rate, r),
        };
        Self::reduced(power, r, rate)
    }

    /// `2^power exp(rate r)`, where `|rate r|` is at most half of ln 2.
    pub fn reduced(power: Power<'c>, r: Number<'c>, rate: f64) -> Self {
        let scaled = |(degree, coefficient)| coefficient * rate.powi(degree as i32 + 1);
        Exponential { power, r, slope: r.horner(r.coefficients(&EXPM1).enumerate().map(scaled)) }
    }

    /// The value before it is scaled by the power.
    pub fn fraction(self) -> Number<'c> {
        self.r.mul_add(self.slope, 1.0)
    }

    pub fn value(self) -> Number<'c> {
        self.power.times(self.fraction())
    }

    /// The fraction minus 1.
    fn excess(self) -> Number<'c> {
        self.r * self.slope
    }

    /// `unit 2^power`.
    pub fn scale(self, unit: f64) -> Number<'c> {
        self.power.times(self.r.lift(unit))
    }

    /// `unit (value - 1)`, given `self.scale(unit)`. The order of the terms keeps a -0.
    pub fn minus_one(self, scale: Number<'c>, unit: f64) -> Number<'c> {
        scale.mul_add(self.excess(), -(unit - scale))
    }
}

fn exponential(x: Number) -> Exponential {
    let (low, high) = x.by_type((-105.0, 89.0), (-746.0, 710.0));
    Exponential::new(x.at_least(low).at_most(high), 1.0, Exponents::Whole)
}

pub fn exp(x: Number) -> Number {
    exponential(x).value()
}

pub fn expm1(x: Number) -> Number {
    let exponential = exponential(x);
    // The last power of two overflows before the result does; the largest number is as good.
    exponential.minus_one(exponential.scale(1.0).at_most(x.largest()), 1.0)
}

pub fn exp2(x: Number) -> Number {
    let limit = x.by_type(152.0, 1076.0);
    let x = x.at_least(-limit).at_most(limit);
    let power = Power::nearest(x, 1.0, Exponents::Whole);
    power.times((x - power.exponent).polynomial(&EXP2))
}

/// `exp(|x|) / 2` and `exp(-|x|) / 2`.
fn halves(x: Number) -> (Number, Number) {
    let exponential =
        Exponential::new(x.abs().at_most(x.by_type(90.0, 711.0)), 1.0, Exponents::Whole);
    let rising = exponential.power.times(exponential.fraction() * 0.5);
    (rising, 0.25 / rising)
}

pub fn sinh(x: Number) -> Number {
    let (rising, falling) = halves(x);
    x.abs().less(1.0).select((x * x).polynomial(&SINH) * x, (rising - falling).with_sign_of(x))
}

pub fn cosh(x: Number) -> Number {
    let (rising, falling) = halves(x);
    rising + falling
}

/// `tanh |x|` and `4 exp(-2 |x|)`. With that factor the second underflows no sooner than `sech2`.
fn saturation(x: Number) -> (Number, Number) {
    let decay =
        Exponential::new(x.abs().at_most(x.by_type(54.0, 375.0)), -2.0, Exponents::Decaying);
    let scale = decay.scale(4.0);
    let minus_one = decay.minus_one(scale, 4.0);
    (minus_one / (-8.0 - minus_one), scale.mul_add(decay.excess(), scale))
}

pub fn tanh(x: Number) -> Number {
    saturation(x).0.signed_as(x)
}

/// `4 e / (1 + e)²`, where `1 / (1 + e) = (1 + tanh |x|) / 2` saves a second division.
pub fn sech2(x: Number) -> Number {
    let (tanh, decay) = saturation(x);
    let reciprocal = tanh.mul_add(0.5, 0.5);
    reciprocal * reciprocal * decay
}
