//! Logarithms of probabilities, and products with logarithms.

use std::f64::consts::FRAC_1_SQRT_2;

use super::notation::Term;
use crate::graph::Unary;

/// From here on `1 / erfcx(z)` is `√π (z + 1 / 2z)` to every digit.
const FAR: f64 = 2e4;

pub fn logit(p: Term<'_>) -> Term<'_> {
    let low = (p / (1.0 - p)).log();
    // Near 1/2 the odds have lost the digits that their excess over 1 keeps.
    let high = ((p + p - 1.0) / (1.0 - p)).log1p();
    p.less(0.25).select(low, high).differentiated_as(p.log() - (-p).log1p())
}

pub fn log_ndtr(x: Term<'_>) -> Term<'_> {
    let z = -FRAC_1_SQRT_2 * x;
    let scaled = (0.5 * z.apply(Unary::Erfcx(0))).log();
    // The derivatives of erfcx underflow before those of its logarithm do.
    let proxy = z.greater(FAR).select(-(z + 0.5 / z).log(), scaled);
    let left = scaled.differentiated_as(proxy) - 0.5 * x * x;
    let right = (-(-x).apply(Unary::Ndtr)).log1p();
    x.less(0.0).select(left, right)
}

pub fn xlogy<'g>(x: Term<'g>, y: Term<'g>) -> Term<'g> {
    times_logarithm(x, y, Unary::Log, 0.0)
}

pub fn xlog1py<'g>(x: Term<'g>, y: Term<'g>) -> Term<'g> {
    times_logarithm(x, y, Unary::Log1p, -1.0)
}

/// Where `x` is 0, a logarithm that is not finite counts as 0, unless `y` is NaN. A finite one is kept,
/// since it is the slope in `x`.
fn times_logarithm<'g>(x: Term<'g>, y: Term<'g>, logarithm: Unary, pole: f64) -> Term<'g> {
    let is_void = x.equals(0.0) & (y.less(pole) | y.equals(pole) | y.equals(f64::INFINITY));
    // Adding 0 clears the sign that a negative logarithm gives to a zero.
    x * is_void.select(pole + 1.0, y).apply(logarithm) + 0.0
}
