//! Right values where a factor leaves the range of numbers, is infinite, or is an exact zero.
//!
//! The cases follow faults that people have reported against other systems.

use gradfuse::DType::{F32, F64};
use ndarray::array;

use crate::common::*;

const CLOSE: Within = Within::Epsilons(64.0);
/// For a result that comes from subnormal numbers, which have few digits.
const ROUGH: Within = Within::Epsilons(1024.0);

#[test]
fn a_power_of_a_curved_base_is_right_where_its_partial_leaves_the_range() {
    // Focal weight curvature of a sure prediction.
    Case::new(
        "y = sigmoid(-x)**0.5
         d1 = grad(y, x)
         d2 = grad(y, x, order=2)
         d3 = grad(y, x, order=3)
         return d1, d2, d3",
    )
    .input("x", [5.0, 40.0, 62.0])
    .expect("d1", [-0.04063115251428502, -1.030576811219279e-9, -1.7212385542349884e-14], CLOSE)
    .expect("d2", [0.01990766888715252, 5.152884056096395e-10, 8.606192771174942e-15], CLOSE)
    .expect("d3", [-0.00934879854663693, -2.5764420280481973e-10, -4.303096385587471e-15], CLOSE)
    .holds_in(F32);
    // Soliton written as a negative power.
    Case::new(
        "y = cosh(x)**-2
         d1 = grad(y, x)
         d2 = grad(y, x, order=2)
         d3 = grad(y, x, order=3)
         d4 = grad(y, x, order=4)
         return d1, d2, d3, d4",
    )
    .input("x", [2.0, 24.0, 30.0])
    .expect("d1", [-0.13621868742711304, -1.1401312661927481e-20, -7.005208610157216e-26], CLOSE)
    .expect("d2", [0.2526540650980627, 2.2802625323854962e-20, 1.4010417220314432e-25], CLOSE)
    .expect("d3", [-0.4293871981827611, -4.5605250647709925e-20, -2.8020834440628864e-25], CLOSE)
    .expect("d4", [0.5737472735196657, 9.121050129541985e-20, 5.604166888125773e-25], CLOSE)
    .holds_in(F32);
    // Softened gravity far away.
    Case::new(
        "y = (x*x + 1)**-0.5
         d1 = grad(y, x)
         d2 = grad(y, x, order=2)
         d3 = grad(y, x, order=3)
         return d1, d2, d3",
    )
    .input("x", [3.0, 20000000.0, 5000000000.0])
    .expect("d1", [-0.09486832980505137, -2.4999999999999905e-15, -4e-20], CLOSE)
    .expect("d2", [0.05375872022286245, 2.4999999999999814e-22, 1.6e-29], CLOSE)
    .expect("d3", [-0.04269074841227312, -3.749999999999953e-29, -9.6e-39], CLOSE)
    .holds_in(F32);
}

#[test]
fn a_subnormal_divisor_can_be_shared() {
    // Log normal tail slope beside its curvature.
    Case::new("y = log(erfc(x)); d1 = grad(y, x); d2 = grad(y, x, order=2); return d1, d2")
        .input("x", [3.0, 9.25, 9.3])
        .expect(
            "d1",
            [-6.303753689003234, -18.606880013819698, -18.706318509844778],
            Within::Epsilons(16384.0),
        )
        .expect(
            "d2",
            [-1.9147884376024802, -1.988703593018484, -1.9888207727542573],
            Within::Epsilons(16384.0),
        )
        .holds_in(F32);
    // Log of a sum of two small likelihoods.
    Case::new("y = log(exp(a) + exp(b)); ga = grad(y, a); gb = grad(y, b); return y, ga, gb")
        .input("a", [-2.0, -89.5])
        .input("b", [-3.0, -90.5])
        .expect("y", [-1.6867383124817772, -89.18673831248178], ROUGH)
        .expect("ga", [0.7310585786300049, 0.7310585786300049], ROUGH)
        .expect("gb", [0.2689414213699951, 0.2689414213699951], ROUGH)
        .holds_in(F32);
    // Small weights normalised.
    Case::new("p = w / sum(w); d = jvp(p, w, v); return p, d")
        .input("w", [1e-310, 3e-310])
        .input("v", [2e-310, -1e-310])
        .expect("p", [0.25, 0.75], ROUGH)
        .expect("d", [0.4375, -0.4375], ROUGH)
        .holds_in(F64);
}

#[test]
fn a_head_or_direction_brings_a_slope_back_into_the_range() {
    // Quotient with a head that restores the range.
    Case::new("y = a / b; gb = grad(y, b, head=h); return y, gb")
        .input("a", [2.0, 2.0, 2.0])
        .input("b", [4.0, 3e-24, 5e24])
        .input("h", [1.0, 1e-20, 1e20])
        .expect("y", [0.5, 6.666666755518154e23, 4.0000001751905974e-25], CLOSE)
        .expect("gb", [-0.125, -2.222222210935485e27, -8.000000861089436e-30], CLOSE)
        .holds_in(F32);
    // Log along its own scale.
    Case::new(
        "y = log(x)
         d1 = jvp(y, x, v)
         d2 = jvp(y, x, v, order=2)
         d3 = jvp(y, x, v, order=3)
         return d1, d2, d3",
    )
    .input("x", [2.0, 3e-21, 4e24])
    .input("v", [2.0, 3e-21, 4e24])
    .expect("d1", [1.0, 1.0, 1.0], CLOSE)
    .expect("d2", [-1.0, -1.0, -1.0], CLOSE)
    .expect("d3", [2.0, 2.0, 2.0], CLOSE)
    .holds_in(F32);
}

#[test]
fn a_literal_brings_a_product_back_into_the_range() {
    // Small constant between two large factors.
    Case::new("y = x * a * 0.002 * b; g = grad(y, x); return y, g")
        .input("x", [1.0, 0.5])
        .input("a", [3.0, 2e20])
        .input("b", [5.0, 1e20])
        .expect("y", [0.03, 2.0000000801635102e37], CLOSE)
        .expect("g", [0.03, 4.0000001603270204e37], CLOSE)
        .holds_in(F32);
}

#[test]
fn a_zero_that_cannot_vary_wins_over_an_infinite_slope() {
    // Direction that leaves the singular element alone.
    Case::new("y = sum(sqrt(x)); d = jvp(y, x, v); g = grad(sqrt(x), x, head=v); return d, g")
        .input("x", [0.0, 9.0])
        .input("v", [0.0, 2.0])
        .expect("d", 0.3333333333333333, CLOSE)
        .expect("g", [0.0, 0.3333333333333333], CLOSE)
        .holds_in(F64);
    // Matern length scale on the diagonal.
    Case::new(
        "r = sqrt(3 * d2 / (l * l))
         k = sum((1 + r) * exp(-r))
         g = grad(k, l)
         h = grad(g, l)
         return g, h",
    )
    .input("d2", array![[0.0, 2.0], [2.0, 0.0]])
    .input("l", 1.5)
    .expect("g", 0.694556451529049, CLOSE)
    .expect("h", -0.6329756124784148, CLOSE)
    .holds_in(F64);
    // Squared distance through hypot at the target.
    Case::new("y = hypot(a - 1, b - 2)**2; ga = grad(y, a); gb = grad(y, b); return ga, gb")
        .input("a", [1.0, 4.0])
        .input("b", [2.0, 6.0])
        .expect("ga", [0.0, 6.0], CLOSE)
        .expect("gb", [0.0, 8.0], CLOSE)
        .holds_in(F64);
}

#[test]
fn an_infinite_bound_or_mask_leaves_the_gradient_of_a_finite_value_finite() {
    // Normal cdf at an infinite bound.
    Case::new(
        "y = log(erfc((m - b) / s) / 2)
         gs = grad(y, s)
         hm = grad(y, m, order=2)
         return gs, hm",
    )
    .input("b", [1.0, INF])
    .input("m", [0.5, 0.5])
    .input("s", [2.0, 2.0])
    .expect("gs", [-0.10381495453882197, 0.0], CLOSE)
    .expect("hm", [-0.2762556711131848, 0.0], CLOSE)
    .holds_in(F64);
    // Half open truncated normal scale.
    Case::new(
        "y = -0.5 * (x / s)**2 - log(s * (erf(hi / s / 2**0.5) - erf(lo / s / 2**0.5)))
         g = grad(y, s)
         return y, g",
    )
    .input("x", 1.25)
    .input("s", 0.75)
    .input("lo", 0.5)
    .input("hi", INF)
    .expect("y", -0.41798041202398256, CLOSE)
    .expect("g", 1.2457676971774423, CLOSE)
    .holds_in(F64);
    // Temperature of masked logits.
    Case::new("z = where(m, x, -inf) / t; y = logsumexp(z) - z[0]; g = grad(y, t); return y, g")
        .input("x", [1.0, 2.0, 3.0, 0.5])
        .input("m", [1.0, 1.0, 0.0, 1.0])
        .input("t", 0.5)
        .expect("y", 2.1698460195562856, CLOSE)
        .expect("g", -3.2911588056572256, CLOSE)
        .holds_in(F32);
}

#[test]
fn slopes_at_infinity_are_their_limits() {
    // Gelu and silu slopes at infinity.
    Case::new("a = grad(gelu(x), x); b = grad(silu(x), x); return a, b")
        .input("x", [INF, -INF, 0.0])
        .expect("a", [1.0, 0.0, 0.5], CLOSE)
        .expect("b", [1.0, 0.0, 0.5], CLOSE)
        .holds_in(F32);
    // Hypot and arctan2 slopes with one infinite side.
    Case::new("a = grad(hypot(x, y), x); b = grad(arctan2(x, y), y); return a, b")
        .input("x", [INF, -INF])
        .input("y", [2.0, 2.0])
        .expect("a", [1.0, -1.0], CLOSE)
        .expect("b", [0.0, 0.0], CLOSE)
        .holds_in(F64);
}

#[test]
fn slopes_of_lengths_and_angles_are_right_where_the_length_leaves_the_range() {
    // Hypot slope past the largest number.
    Case::new("y = hypot(a, b); ga = grad(y, a); gb = grad(y, b); return ga, gb")
        .input("a", [3.0, 2.4e38])
        .input("b", [4.0, 3.2e38])
        .expect("ga", [0.6, 0.6000000162259275], CLOSE)
        .expect("gb", [0.8, 0.7999999878305541], CLOSE)
        .holds_in(F32);
    // Arctan2 slope along a subnormal axis.
    Case::new("t = arctan2(a, b); gb = grad(t, b); return gb")
        .input("a", [3.0, 0.0, 1e-44])
        .input("b", [4.0, 1e-39, 2e-39])
        .expect("gb", [-0.12, 0.0, -2.4522712565351677e33], ROUGH)
        .holds_in(F32);
}

#[test]
fn what_is_left_out_adds_zero_across_a_matmul() {
    // Padded rows of nan reach the weights.
    Case::new("y = sum(where(m[:, None], X @ W, 0)**2); g = grad(y, W); return y, g")
        .input("m", [1.0, 0.0, 1.0])
        .input("X", array![[1.0, 2.0], [NAN, NAN], [-1.0, 0.5]])
        .input("W", array![[1.0, 2.0], [3.0, -1.0]])
        .expect("y", 55.5, CLOSE)
        .expect("g", array![[13.0, 5.0], [28.5, -2.5]], CLOSE)
        .holds_in(F64);
    // Fully masked attention row is sliced away.
    Case::new(
        "p = softmax(where(m, q @ k.T, -inf))
         y = sum((p @ v)[:1])
         g = grad(y, v)
         return y, g",
    )
    .input("m", array![[1.0, 1.0], [0.0, 0.0]])
    .input("q", array![[1.0, 2.0], [3.0, 0.5]])
    .input("k", array![[1.0, 0.5], [0.25, 1.0]])
    .input("v", array![[1.0, 2.0], [3.0, 4.0]])
    .expect("y", 5.248706003543193, CLOSE)
    .expect(
        "g",
        array![[0.4378234991142019, 0.4378234991142019], [0.5621765008857981, 0.5621765008857981]],
        CLOSE,
    )
    .holds_in(F64);
    // Dead relu row through a matmul into a root.
    Case::new("y = sqrt(relu(X) @ W); d = jvp(y, X, V); return d")
        .input("X", array![[1.0, 4.0], [-1.0, -2.0]])
        .input("W", array![[1.0, 2.0], [3.0, 4.0]])
        .input("V", array![[1.0, 1.0], [1.0, 1.0]])
        .expect("d", array![[0.5547001962252291, 0.5_f64.sqrt()], [0.0, 0.0]], CLOSE)
        .holds_in(F64);
}

#[test]
fn the_largest_entry_of_softmax_or_logsumexp_keeps_its_digits() {
    // Cross entropy slope of a sure label.
    Case::new("y = -log(softmax(x)[0]); g = grad(y, x); return g")
        .input("x", [41.0, 0.0, 2.0])
        .expect(
            "g",
            [-1.3111106362350775e-17, 1.5628821893349888e-18, 1.1548224173015786e-17],
            CLOSE,
        )
        .holds_in(F64);
    // Logsumexp value next to zero.
    Case::new("y = logsumexp(x, axis=1); return y")
        .input("x", array![[0.0, -20.0, -25.0], [-12.0, 0.0, -14.0], [1.0, 2.0, 3.0]])
        .expect("y", [2.075041564150623e-9, 6.975716742063171e-6, 3.40760596444438], CLOSE)
        .holds_in(F32);
    // Logsumexp curvature of the largest entry.
    Case::new("y = logsumexp(x); d = jvp(y, x, v, order=2); return d")
        .input("x", [19.0, 0.0, 1.0])
        .input("v", [1.0, 0.0, 0.0])
        .expect("d", 2.0832775314240796e-8, CLOSE)
        .holds_in(F32);
}

#[test]
fn a_written_difference_of_equal_products_is_zero() {
    // Cross product of parallel vectors.
    Case::new("c = a[0] * b[1] - a[1] * b[0]; return c")
        .input("a", [1234567.0, 1234567.0])
        .input("b", [29.0, 29.0])
        .expect("c", 0.0, CLOSE)
        .holds_in(F32);
    // Half chord on the rim.
    Case::new("h = sqrt(r * r - x * x); return h")
        .input("r", [0.1, 0.3, 0.7, 1.1, 5.0])
        .input("x", [0.1, 0.3, 0.7, 1.1, 3.0])
        .expect("h", [0.0, 0.0, 0.0, 0.0, 4.0], CLOSE)
        .holds_in(F64);
}

#[test]
fn the_gradient_of_logsumexp_to_a_computed_value_moves_with_its_source() {
    // The shares are 1/4 and 3/4, and their logits part at a rate of ln 3.
    let slope = 3.0 / 16.0 * 3f64.ln();
    Case::new(
        "v = x * t; share = grad(logsumexp(v), v)[1]
         g = grad(share, t); d = jvp(share, t, 1); return g, d",
    )
    .input("x", [0.0, 3f64.ln()])
    .input("t", 1.0)
    .closely("g", slope)
    .closely("d", slope)
    .holds();
}

#[test]
fn logsumexp_of_a_repeated_value_counts_each_repetition_once() {
    Case::new(
        "y = logsumexp(broadcast_like(x, like)); g = grad(y, x); d = jvp(y, x, x); return g, d",
    )
    .input("x", [0.0, 3f64.ln()])
    .input("like", Array::zeros(vec![3, 2]))
    .closely("g", [0.25, 0.75])
    .closely("d", 0.75 * 3f64.ln())
    .holds();
}

#[test]
fn tied_largest_entries_of_softmax_move_against_each_other() {
    let third = 1.0 / 3.0;
    Case::new("p = softmax(x); g = grad(p[0], x); h = jvp(p, x, v, order=2); return g, h")
        .input("x", [2.0, 2.0, 2.0, -INF])
        .input("v", [1.0, 0.0, 0.0, 0.0])
        .closely("g", [2.0, -1.0, -1.0, 0.0].map(|ninths| ninths * third * third))
        .closely("h", [2.0, -1.0, -1.0, 0.0].map(|share| share / 27.0))
        .holds();
}

#[test]
fn a_length_scale_may_be_applied_before_the_differences() {
    // Both pairs of distinct points are 5 apart, so the sum is 2 + 2 exp(-5 / l).
    let slope = 2.0 * (-2.5f64).exp() * 5.0 / 4.0;
    for gaps in ["X[:, None] / l - X / l", "Z[:, None] - Z", "(1 / l) * X[:, None] - X * (1 / l)"] {
        Case::new(&format!(
            "Z = X / l; k = sum(exp(-sqrt(sum(({gaps})**2, axis=-1))))
             g = grad(k, l); h = grad(g, l); return g, h"
        ))
        .input("X", array![[0.0, 1.0], [3.0, 5.0]])
        .input("l", 2.0)
        .closely("g", slope)
        .closely("h", slope / 4.0)
        .holds();
    }
}

#[test]
fn a_zero_that_can_vary_does_not_hide_an_infinite_slope() {
    for y in ["cos(sqrt(x))", "cbrt(x - sin(x))", "sqrt(x * x * 2 - x * x)**2"] {
        Case::new(&format!("grad({y}, x)")).input("x", 0.0).exactly("out", NAN).holds();
    }
}

#[test]
fn every_function_that_levels_off_has_its_limits_at_infinity() {
    for (function, slopes) in [
        ("gelu(x)", [1.0, 0.0]),
        ("silu(x)", [1.0, 0.0]),
        ("softplus(x)", [1.0, 0.0]),
        ("log_sigmoid(x)", [0.0, 1.0]),
        ("hypot(2, x)", [1.0, -1.0]),
        ("logaddexp(1, x)", [1.0, 0.0]),
        ("erf(x) + tanh(x) + sigmoid(x)", [0.0; 2]),
        ("arctan(x) + arctan2(2, x) + arcsinh(x) + cbrt(x)", [0.0; 2]),
    ] {
        Case::new(&format!(
            "a = grad({function}, x); b = grad(a, x); c = grad(b, x); return a, b, c"
        ))
        .input("x", [INF, -INF])
        .exactly("a", slopes)
        .exactly("b", [0.0; 2])
        .exactly("c", [0.0; 2])
        .holds();
    }
}

#[test]
fn a_logarithm_brings_back_the_slope_of_a_negative_power() {
    let x = [1e8, 1e11, 1e12];
    Case::new("grad(log(x**-3), x)")
        .input("x", x)
        .expect("out", x.map(|x| -3.0 / x), CLOSE)
        .holds_in(F32);
}
