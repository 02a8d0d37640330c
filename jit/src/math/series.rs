//! Power series whose coefficients depend on an order, and so are worked out when a kernel is built.

use super::number::Number;

/// The product of this many ratios is still in the range of f32, where a whole coefficient may not be.
const RUN: usize = 6;

/// `1 + r₁ x (1 + r₂ x (1 + …))` with `rₖ = ratio(k)`, as far as matters for `|x|` up to `reach`.
pub fn series(x: Number, reach: f64, ratio: impl Fn(f64) -> f64) -> Number {
    let ratios = significant(x.epsilon() / 4.0, reach, ratio);
    ratios.chunks(RUN).rev().fold(x.lift(1.0), |tail, run| {
        let coefficient = |degree: usize| run[..degree].iter().product::<f64>();
        let last = tail * coefficient(run.len());
        (0..run.len()).rev().fold(last, |sum, degree| sum.mul_add(x, coefficient(degree)))
    })
}

/// The ratios before the first term that is below `tolerance` times the largest.
fn significant(tolerance: f64, reach: f64, ratio: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut share = 1.0;
    let matters = |ratio: &f64| {
        share = f64::min(share * ratio * reach, 1.0);
        share > tolerance
    };
    (1..u32::MAX).map(|k| ratio(k.into())).take_while(matters).collect()
}
