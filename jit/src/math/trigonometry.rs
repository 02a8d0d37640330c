//! The circular functions and their inverses.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::coefficients::{ARCSIN, ARCTAN, COS, SIN};
use super::number::Number;
use crate::lanes::{Rescuer, Rounding};

/// π/2 as a sum of three f32. All are positive, so that subtracting no turns keeps a -0.
const QUARTER_TURN_SINGLE: [f64; 3] =
    [1.570796251296997, 7.549789415861596e-8, 5.390302953474238e-15];
/// π/2 as a sum of three f64, positive too.
const QUARTER_TURN_DOUBLE: [f64; 3] = [FRAC_PI_2, 6.123233995736765e-17, 1.082856673921914e-32];

const HUGE_SIN: Rescuer = Rescuer { name: "sin", function: |x, _, _| libm::sin(x) };
const HUGE_COS: Rescuer = Rescuer { name: "cos", function: |x, _, _| libm::cos(x) };
const HUGE_TAN: Rescuer = Rescuer { name: "tan", function: |x, _, _| libm::tan(x) };

/// The sine and cosine of `x` less whole half turns, and a sign bit set if their number is odd.
fn rotation(x: Number) -> (Number, Number, Number) {
    let shifter = x.shifter();
    let encoded = x.mul_add(FRAC_2_PI, shifter);
    let quarters = encoded - shifter;
    let parts = x.by_type(QUARTER_TURN_SINGLE, QUARTER_TURN_DOUBLE);
    let r = parts.iter().fold(x, |r, part| quarters.mul_add(-part, r));
    rotated(r, encoded)
}

/// As [`rotation`], of `r` plus the number of quarter turns that is in the low bits of `encoded`.
fn rotated<'c>(r: Number<'c>, encoded: Number<'c>) -> (Number<'c>, Number<'c>, Number<'c>) {
    let sine = (r * r).polynomial(&SIN) * r;
    let cosine = (r * r).polynomial(&COS);
    // The two low bits of the count, moved to the top, make ±0 or ±2.
    let quadrant = encoded.shift_left(r.by_type(30, 62));
    let even = quadrant.equals(0.0);
    let flip = quadrant & -0.0;
    (even.select(sine, cosine), even.select(cosine, -sine), flip)
}

/// The sine and cosine of `π x`. Turns are taken off exactly, however large `x` is.
pub fn of_half_turns(x: Number) -> (Number, Number) {
    let x = (x * 0.5).round(Rounding::NearestEven).mul_add(-2.0, x);
    let encoded = x.mul_add(2.0, x.shifter());
    let (sine, cosine, flip) = rotated((encoded - x.shifter()).mul_add(-0.5, x) * PI, encoded);
    (sine ^ flip, cosine ^ flip)
}

/// `usual`, except where three parts of π/2 are too few to reduce `x`.
fn unless_huge<'c>(usual: Number<'c>, x: Number<'c>, rescuer: Rescuer) -> Number<'c> {
    usual.rescue(x.abs().greater(2f64.powi(x.by_type(20, 40))), rescuer, x, 0)
}

pub fn sin(x: Number) -> Number {
    let (sine, _, flip) = rotation(x);
    unless_huge(sine ^ flip, x, HUGE_SIN)
}

pub fn cos(x: Number) -> Number {
    let (_, cosine, flip) = rotation(x);
    unless_huge(cosine ^ flip, x, HUGE_COS)
}

pub fn tan(x: Number) -> Number {
    let (sine, cosine, _) = rotation(x);
    unless_huge(sine / cosine, x, HUGE_TAN)
}

/// The arcsine of `|x|` up to 1/2, and beyond that half its arccosine.
fn reduced_arcsin(x: Number) -> Number {
    let a = x.abs();
    let z = (x * x).at_most(a.mul_add(-0.5, 0.5));
    let sine = a.greater(0.5).select(z.sqrt(), a);
    (sine * z).mul_add(z.polynomial(&ARCSIN), sine)
}

pub fn arcsin(x: Number) -> Number {
    let angle = reduced_arcsin(x);
    x.abs().greater(0.5).select(angle.mul_add(-2.0, FRAC_PI_2), angle).with_sign_of(x)
}

pub fn arccos(x: Number) -> Number {
    let angle = reduced_arcsin(x).with_sign_of(x);
    let outer = angle.mul_add(2.0, x.less(0.0).select(PI, 0.0));
    x.abs().greater(0.5).select(outer, FRAC_PI_2 - angle)
}

/// The arctangent of `t`, which is between 0 and 1.
fn reduced_arctan(t: Number) -> Number {
    (t * t).polynomial(&ARCTAN) * t
}

pub fn arctan(x: Number) -> Number {
    let a = x.abs();
    let angle = reduced_arctan(a.at_most(1.0 / a));
    a.greater(1.0).select(FRAC_PI_2 - angle, angle).with_sign_of(x)
}

pub fn arctan2<'c>(y: Number<'c>, x: Number<'c>) -> Number<'c> {
    let rise = y.abs();
    let run = x.abs();
    let steep = rise.greater(run);
    let ratio = steep.select(run, rise) / steep.select(rise, run);
    // Two zeros and two infinities have no quotient.
    let angle = reduced_arctan(rise.equals(run).select(run.equals(0.0).select(0.0, 1.0), ratio));
    let angle = steep.select(FRAC_PI_2 - angle, angle);
    x.lift(1.0).with_sign_of(x).less(0.0).select(PI - angle, angle).with_sign_of(y)
}
