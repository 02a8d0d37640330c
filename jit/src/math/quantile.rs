//! The inverses of the error function and of the normal distribution.

use std::f64::consts::SQRT_2;

use super::coefficients::{ERFINV, ERFINV_TAIL};
use super::logarithm::log;
use super::number::Number;

/// The square of the argument at which the tail starts.
const CENTRE: f64 = 0.75;

pub fn erfinv(x: Number) -> Number {
    inverse(x, 1.0 - x.abs())
}

pub fn ndtri(p: Number) -> Number {
    inverse(p.mul_add(2.0, -1.0), p.at_most(1.0 - p) * 2.0) * SQRT_2
}

/// `erfinv(x)`, given `1 - |x|` with the digits that `x` lacks in the tails.
fn inverse<'c>(x: Number<'c>, complement: Number<'c>) -> Number<'c> {
    let w = (-x).mul_add(x, CENTRE);
    let is_tail = w.less(0.0);
    let t = (-log(complement)).sqrt();
    let (central_p, central_q) = w.rational(&ERFINV);
    // Only a complement of 0 is past the bound.
    let (tail_p, tail_q) = t.at_most(x.by_type(10.2, 27.3)).rational(&ERFINV_TAIL);
    let correction = is_tail.select(tail_p, central_p) / is_tail.select(tail_q, central_q);
    is_tail.select(t - correction, x.mul_add(correction, x)).with_sign_of(x)
}
