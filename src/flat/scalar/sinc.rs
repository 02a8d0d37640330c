//! The derivatives of `sin(t) / t` at `t = π x`, from the recurrence `t fₖ + k fₖ₋₁ = sin⁽ᵏ⁾(t)`.

use std::f64::consts::PI;

pub fn sinc(order: u32, x: f64) -> f64 {
    let t = PI * x;
    let sine_derivative = sine_derivatives(x);
    if t.abs() > f64::from(order) {
        let upwards = |lower: f64, k: u32| (sine_derivative(k) - f64::from(k) * lower) / t;
        return (0..=order).fold(0.0, upwards);
    }
    // Past twice the order, each step at least halves the error of the start.
    let downwards = |higher: f64, k: u32| (sine_derivative(k) - t * higher) / f64::from(k);
    (order + 1..2 * order + 64).rev().fold(0.0, downwards)
}

/// Each derivative of the sine at `π x`. Quarter turns are taken off before anything is rounded.
fn sine_derivatives(x: f64) -> impl Fn(u32) -> f64 {
    let quarters = (2.0 * (x % 2.0)).round();
    let (sine, cosine) = (PI * (x % 2.0 - 0.5 * quarters)).sin_cos();
    let start = quarters.rem_euclid(4.0) as usize;
    move |k| [sine, cosine, -sine, -cosine][(start + k as usize) % 4]
}
