//! The normal distribution, the scaled error function, and their inverses.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

/// What `FRAC_1_SQRT_2` lacks of 1/√2.
const RESIDUE: f64 = -4.833646656726457e-17;
/// Enough of Newton's steps for either start, with some to spare.
const STEPS: usize = 8;

pub fn ndtr(x: f64) -> f64 {
    0.5 * twice_ndtr(x.clamp(-40.0, 40.0))
}

/// `erfc(-x / √2)`, for a finite `x`.
pub fn twice_ndtr(x: f64) -> f64 {
    // In the tail erfc magnifies the rounding of its argument, so a Taylor step puts that back.
    let z = -x * FRAC_1_SQRT_2;
    let lost = (-x).mul_add(FRAC_1_SQRT_2, -z) - x * RESIDUE;
    libm::erfc(z) - lost * FRAC_2_SQRT_PI * (-z * z).exp()
}

/// The derivative of `exp(x²) erfc(x)` of this order.
pub fn erfcx(order: u32, x: f64) -> f64 {
    // The recurrence upwards magnifies errors by about exp(2 x √(2 order)).
    let is_far = x * (2.0 * f64::from(order)).sqrt() > 1.0 || x > 4.0;
    if is_far { erfcx_by_fraction(order, x) } else { erfcx_by_recurrence(order, x) }
}

fn erfcx_by_recurrence(order: u32, x: f64) -> f64 {
    // Further left the result is infinite all the same.
    let x = x.clamp(-27.0, f64::INFINITY);
    let square = x * x;
    let value = square.exp() * libm::erfc(x).mul_add(x.mul_add(x, -square), libm::erfc(x));
    let step = |(derivative, addend): (f64, f64), k: u32| {
        (derivative.mul_add(2.0 * x, addend), 2.0 * f64::from(k) * derivative)
    };
    (1..=order).fold((value, -FRAC_2_SQRT_PI), step).0
}

/// Laplace's continued fraction, whose tails are the ratios of successive derivatives.
fn erfcx_by_fraction(order: u32, x: f64) -> f64 {
    // What is left out at a depth shrinks like exp(-2 x √(2 depth)).
    let depth = ((2.0 * f64::from(order)).sqrt() + 20.0 / x).powi(2) as u32 / 2 + 20;
    let tail = |deeper: f64, k: u32| 0.5 * f64::from(k) / (x + deeper);
    let mut tails = vec![(order + 1..=depth).rev().fold(0.0, tail)];
    for k in (1..=order).rev() {
        tails.push(tail(tails[tails.len() - 1], k));
    }
    let value = 0.5 * FRAC_2_SQRT_PI / (x + tails[tails.len() - 1]);
    tails[1..].iter().rev().fold(value, |derivative, tail| -2.0 * tail * derivative)
}

pub fn erfinv(x: f64) -> f64 {
    if x.abs() > 0.5 {
        return tail_erfcinv(1.0 - x.abs()).copysign(x);
    }
    let step = |y: f64, _| y - (libm::erf(y) - x) * (y * y).exp() / FRAC_2_SQRT_PI;
    (0..STEPS).fold(x / FRAC_2_SQRT_PI, step).copysign(x)
}

pub fn ndtri(p: f64) -> f64 {
    SQRT_2 * if p < 0.25 { -tail_erfcinv(2.0 * p) } else { erfinv(2.0 * p - 1.0) }
}

/// The inverse of erfc up to 1/2, by Newton's method on its logarithm.
fn tail_erfcinv(q: f64) -> f64 {
    if q == 0.0 {
        return f64::INFINITY;
    }
    let step = |y: f64, _| {
        let scaled = erfcx(0, y);
        // The first form is the more accurate, but erfc loses digits as it underflows.
        let excess =
            if y < 4.0 { (libm::erfc(y) / q).ln() } else { y.mul_add(-y, -q.ln()) + scaled.ln() };
        y + excess * scaled / FRAC_2_SQRT_PI
    };
    (0..STEPS).fold((-q.ln()).sqrt(), step)
}
