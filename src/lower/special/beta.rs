//! The logarithm of the beta function.
//!
//! `lgamma(a) - lgamma(a + b)` cancels where `a` is much the larger, and so do its derivatives. So it is
//! written by Stirling's series, in terms that each vanish with `b`.

use super::notation::Term;
use crate::graph::Unary;

/// The coefficients of `1 / x`, `1 / x³`, … in Stirling's series: `B₂ₖ / (2k (2k - 1))`.
const STIRLING: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 360.0,
    1.0 / 1260.0,
    -1.0 / 1680.0,
    1.0 / 1188.0,
    -691.0 / 360360.0,
    1.0 / 156.0,
    -3617.0 / 122400.0,
];
/// From here on those terms give every digit.
const SHIFT: u32 = 8;
/// `ln √(2π)`.
const LOG_ROOT_TAU: f64 = 0.9189385332046728;

pub fn betaln<'g>(a: Term<'g>, b: Term<'g>) -> Term<'g> {
    let (large, small) = (a.less(b).select(b, a), a.less(b).select(a, b));
    let shifted = large + f64::from(SHIFT);
    let by_series = of_small(shifted, small) + (steps(large, small) + of_ratio(shifted, small));
    // Around 1 and 2 the plain form has the exact zeros of lgamma.
    let suits_series = small.greater(-0.125 * large) & (large.greater(2.0) | small.less(0.5));
    let finite = suits_series.select(by_series, plain(large, small));
    let limit = small.equals(0.0).select(f64::INFINITY, -small * large);
    large.equals(f64::INFINITY).select(limit, finite)
}

/// The definition, with SciPy's values where poles meet.
fn plain<'g>(large: Term<'g>, small: Term<'g>) -> Term<'g> {
    let is_whole = |x: Term<'g>| x.apply(Unary::Floor).equals(x);
    let poles_cancel = is_whole(large) & is_whole(small) & (large + small).less(1.0);
    let small = poles_cancel.select(1.0 - (large + small), small);
    let value = lgamma(small) + (lgamma(large) - lgamma(large + small));
    (poles_cancel & large.less(1.0)).select(f64::INFINITY, value)
}

fn lgamma(x: Term<'_>) -> Term<'_> {
    x.apply(Unary::Lgamma)
}

/// `Σ log(1 + b / (a + k))`: what the shift of `a` takes from `lgamma(a) - lgamma(a + b)`.
fn steps<'g>(a: Term<'g>, b: Term<'g>) -> Term<'g> {
    let factors = (1..SHIFT).map(|k| b / (a + f64::from(k)));
    factors.fold(b / a, |excess, next| excess + next * (excess + 1.0)).log1p()
}

/// `lgamma(b) + b - b log(a + b)`.
fn of_small<'g>(a: Term<'g>, b: Term<'g>) -> Term<'g> {
    let plain = lgamma(b) - b * ((a + b).log() - 1.0);
    let v = 1.0 / b;
    let correction = v * divided_difference(v * v, v * v).0 + LOG_ROOT_TAU;
    let by_series = correction - 0.5 * b.log() - b * (a / b).log1p();
    // Mixed partials of the series cancel by a / b, and the slope of the plain form only by log b.
    b.greater(f64::from(SHIFT)).select(by_series, plain).differentiated_as(plain)
}

/// The rest of `lgamma(a) - lgamma(a + b)`, for a large `a`.
fn of_ratio<'g>(a: Term<'g>, b: Term<'g>) -> Term<'g> {
    let (p, q) = (1.0 / a, 1.0 / (a + b));
    let (series, slope) = divided_difference(p * p, q * q);
    // The series at `p` less that at `q`, with the factor `p - q` taken out.
    let correction = b / a * q * (series + q * (p + q) * slope);
    correction - (a - 0.5) * (b / a).log1p()
}

/// The polynomial of [`STIRLING`] at `x`, and the slope of its chord from `x` to `y`.
fn divided_difference<'g>(x: Term<'g>, y: Term<'g>) -> (Term<'g>, Term<'g>) {
    let [lower @ .., next, last] = STIRLING;
    let start = (x * last + next, x.lift(last));
    lower.iter().rfold(start, |(value, slope), &term| (value * x + term, slope * y + value))
}
