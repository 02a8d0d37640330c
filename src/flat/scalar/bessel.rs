//! The scaled Bessel functions and their derivatives, from their integrals over half a turn.
//!
//! With `u = 1 - cos θ` and `x ≥ 0`, `i0e(x)` is the mean of `exp(-x u)`, and `i1e(x)` is that of
//! `(1 - u) exp(-x u)`. Each derivative brings a factor `-u`.

use std::f64::consts::PI;

pub fn i0e(order: u32, x: f64) -> f64 {
    let right = mean(order, x.abs(), |_, _| 1.0);
    if order.is_multiple_of(2) { right } else { odd(right, x) }
}

pub fn i1e(order: u32, x: f64) -> f64 {
    if order == 0 {
        // Integrated by parts, so that nothing cancels near 0.
        let right = match x.abs() {
            a if a < 1.0 => a * mean(0, a, |u, _| u * (2.0 - u)),
            a => mean(0, a, |u, exponent| exponent * (2.0 - u)),
        };
        return right.copysign(x);
    }
    let right = mean(order, x.abs(), |u, _| 1.0 - u);
    if order.is_multiple_of(2) { odd(right, x) } else { right }
}

/// The odd function that is `right` to the right of 0.
fn odd(right: f64, x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { right * x.signum() }
}

/// The mean of `weight(u, a u) (-u)ⁿ exp(-a u)` by the midpoint rule, which for a periodic integrand
/// converges faster than any power.
fn mean(order: u32, a: f64, weight: impl Fn(f64, f64) -> f64) -> f64 {
    if !a.is_finite() {
        return 1.0 / a;
    }
    let n = f64::from(order);
    let count = ((5.0 + n.sqrt()) * a.sqrt() + n + 16.0).ceil();
    let terms = (0..count as u32).map_while(|k| {
        let sine = (0.5 * PI * (f64::from(k) + 0.5) / count).sin();
        let [u, exponent] = [1.0, a].map(|factor| factor * sine * sine * 2.0);
        // The rest of the turn adds nothing, however many points it has.
        let matters = exponent < n + 10.0 * n.sqrt() + 50.0;
        matters.then(|| weight(u, exponent) * (-u).powf(n) * (-exponent).exp())
    });
    compensated_sum(terms) / count
}

fn compensated_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let add = |(sum, lost): (f64, f64), term: f64| {
        let total = sum + term;
        let taken = total - sum;
        (total, lost + ((sum - (total - taken)) + (term - taken)))
    };
    let (sum, lost) = terms.fold((0.0, 0.0), add);
    if sum.is_finite() { sum + lost } else { sum }
}
