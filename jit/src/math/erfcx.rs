//! `exp(x²) erfc(x)` and its derivatives.
//!
//! Right of 0 it is `1 / (√π (x + t₁))`, with the continued fraction `tₖ = k / (2 (x + tₖ₊₁))`. The
//! derivative of order k is `-2 tₖ` times the one before, so nothing cancels.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::coefficients::{ERFCX_1, ERFCX_2, ERFCX_5, ERFCX_33, ERFCX_300};
use super::error_function::exp_of_square;
use super::format::Exponents;
use super::number::{Number, Rational};

/// The levels at which the rest of the fraction is fitted. Each serves the orders below it.
const FITS: [(u32, Rational); 5] =
    [(1, ERFCX_1), (2, ERFCX_2), (5, ERFCX_5), (33, ERFCX_33), (300, ERFCX_300)];

pub fn erfcx(order: u32, x: Number) -> Number {
    let a = x.abs();
    let tails = tails(order, a);
    let value = 0.5 * FRAC_2_SQRT_PI / (a + tails[0]);
    let right = tails[..order as usize].iter().fold(value, |last, &tail| last * (tail + tail));
    let magnitude = x.less(0.0).select(left(order, a, value), right);
    if order.is_multiple_of(2) { magnitude } else { -magnitude }
}

/// Where the fraction ends. A derivative past every fit overflows unless the argument is so large that
/// the fraction converges quickly.
pub fn level(order: u32) -> u32 {
    FITS.iter().map(|fit| fit.0).find(|&level| level > order).unwrap_or(2 * order)
}

/// `t₁`, `t₂` and so on, past this order.
fn tails(order: u32, a: Number) -> Vec<Number> {
    let level = level(order);
    let mut tail = FITS.iter().find(|fit| fit.0 == level).map_or(a.lift(0.0), |(_, fit)| {
        // Beyond this the tail is lost beside `a`.
        let (p, q) = a.at_most(a.by_type(1e4, 1e9)).rational(fit);
        p / q
    });
    let mut tails = vec![tail];
    for k in (1..level).rev() {
        tail = 0.5 * f64::from(k) / (a + tail);
        tails.push(tail);
    }
    tails.reverse();
    tails
}

/// The magnitude of the derivative at `-a`, from the value at `a`. On this side the terms of
/// `f' = 2 x f - 2 / √π`, and of its derivatives, have one sign.
fn left<'c>(order: u32, a: Number<'c>, mirrored: Number<'c>) -> Number<'c> {
    let growth = exp_of_square(a.at_most(a.by_type(9.5, 26.7)), 1.0, Exponents::Whole);
    let mut magnitude = growth.mul_add(2.0, -mirrored);
    let mut addend = a.lift(FRAC_2_SQRT_PI);
    for k in 1..=order {
        (magnitude, addend) =
            ((a + a).mul_add(magnitude, addend), magnitude * (2.0 * f64::from(k)));
    }
    magnitude
}
