//! `sin(t) / t` and its derivatives in `t`, at `t = π x`.

use std::f64::consts::PI;

use super::number::Number;
use super::series::series;
use super::trigonometry::of_half_turns;

pub fn sinc(order: u32, x: Number) -> Number {
    let t = x * PI;
    let (sine, cosine) = of_half_turns(x);
    if order == 0 {
        return x.equals(0.0).select(1.0, sine / t);
    }
    let sine_derivative = |k: u32| [sine, cosine, -sine, -cosine][k as usize % 4];
    // Leibniz's sum for `t f = sin t`. Each step multiplies an error by `k / t`.
    let reciprocal = 1.0 / t;
    let far = (1..=order).fold(sine * reciprocal, |last, k| {
        last.mul_add(-f64::from(k), sine_derivative(k)) * reciprocal
    });
    let n = f64::from(order);
    let near = (t * sine_derivative(order)).mul_add(
        alternating(t, n, n + 2.0) * (1.0 / (n + 2.0)),
        sine_derivative(order + 1) * alternating(t, n, n + 1.0),
    );
    t.abs().less(n).select(near * (1.0 / (n + 1.0)), far)
}

/// `Σ (-t²)ᵏ m! / (m + 2k)!`, for `|t|` up to `reach`. The same steps taken downwards from an
/// infinite order give two of these.
fn alternating(t: Number, reach: f64, m: f64) -> Number {
    series(-(t * t), reach * reach, |k| 1.0 / ((m + 2.0 * k - 1.0) * (m + 2.0 * k)))
}
