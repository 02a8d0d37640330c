//! Derivatives at kinks, ties and poles, and the exact 0 from whatever a selection leaves out.

use ndarray::array;

use crate::common::*;

#[test]
fn steps_have_derivative_zero_at_their_jumps_too_in_the_shape_of_the_input() {
    for step in ["sign(x)", "floor(x)", "ceil(x)", "round(x)", "trunc(x)", "x > 0", "x == 1"] {
        Case::new(&format!("a = grad({step}, x, head=x); b = jvp({step}, x, x); return a, b"))
            .input("x", array![[0.0, 0.5, 1.0], [-1.0, INF, 2.25]])
            .exactly("a", Array::zeros(vec![2, 3]))
            .exactly("b", Array::zeros(vec![2, 3]))
            .holds();
    }
}

#[test]
fn abs_and_relu_have_slope_zero_at_zero() {
    Case::new("a = grad(abs(x), x); r = grad(relu(x), x); c = grad(a + r, x); return a, r, c")
        .input("x", [-2.0, -0.0, 0.0, 3.0])
        .exactly("a", [-1.0, 0.0, 0.0, 1.0])
        .exactly("r", [0.0, 0.0, 0.0, 1.0])
        .exactly("c", [0.0; 4])
        .holds();
}

#[test]
fn the_square_of_a_length_is_as_smooth_as_the_sum_of_squares() {
    let lengths =
        [("norm(x)", 2.0), ("hypot(x[0], x[1])", 2.0), ("abs(x)[0]", 2.0), ("std(x)", 0.5)];
    for (length, curvature) in lengths {
        Case::new(&format!("a = grad(grad({length}**2, x)[0], x)[0]; b = hessian(square({length}), x)[0, 0]; return a, b"))
            .input("x", [0.0, 0.0])
            .exactly("a", curvature)
            .exactly("b", curvature)
            .holds();
    }
}

#[test]
fn a_tie_between_two_is_shared_equally() {
    for (function, first) in [("maximum", [0.0, 0.5, 1.0]), ("minimum", [1.0, 0.5, 0.0])] {
        let program = format!(
            "z = {function}(a, b); da = grad(z, a); db = grad(z, b); forward = jvp(z, a, b)
             both = grad({function}(a, a), a)
             return da, db, forward, both"
        );
        Case::new(&program)
            .input("a", [1.0, 2.0, 3.0])
            .input("b", [2.0; 3])
            .exactly("da", first)
            .exactly("db", first.map(|share| 1.0 - share))
            .exactly("forward", first.map(|share| 2.0 * share))
            .exactly("both", [1.0; 3])
            .holds();
    }
}

#[test]
fn a_tie_in_a_reduction_is_shared_equally() {
    Case::new(
        "high = grad(max(x, axis=1), x); low = grad(min(x), x); along = jvp(max(x, axis=1), x, v)
         return high, low, along",
    )
    .input("x", array![[3.0, 1.0, 3.0, 1.0], [1.0, 1.0, 2.0, 7.0]])
    .input("v", array![[1.0, 2.0, 4.0, 8.0], [16.0, 32.0, 64.0, 128.0]])
    .exactly("high", array![[0.5, 0.0, 0.5, 0.0], [0.0, 0.0, 0.0, 1.0]])
    .exactly("low", array![[0.0, 0.25, 0.0, 0.25], [0.25, 0.25, 0.0, 0.0]])
    .exactly("along", [2.5, 128.0])
    .holds();
}

#[test]
fn the_derivative_of_an_extreme_that_is_nan_goes_to_the_nan() {
    Case::new("high = grad(max(x), x); low = jvp(min(x), x, v); return high, low")
        .input("x", [1.0, NAN, 2.0])
        .input("v", [3.0, 4.0, 5.0])
        .exactly("high", [0.0, 1.0, 0.0])
        .exactly("low", 4.0)
        .holds();
}

#[test]
fn logaddexp_shares_a_tie_of_impossible_events() {
    Case::new("z = logaddexp(a, b); da = grad(z, a); db = grad(z, b); return z, da, db")
        .input("a", [-INF, -INF, 2.0])
        .input("b", [-INF, 1.0, -INF])
        .exactly("z", [-INF, 1.0, 2.0])
        .exactly("da", [0.5, 0.0, 1.0])
        .exactly("db", [0.5, 1.0, 0.0])
        .holds();
}

#[test]
fn clip_on_a_bound_passes_the_gradient_to_x() {
    Case::new(
        "z = clip(x, low, high); dx = grad(z, x); dlow = grad(z, low); dhigh = grad(z, high)
         return dx, dlow, dhigh",
    )
    .input("x", [-2.0, -1.0, 0.0, 1.0, 2.0])
    .input("low", [-1.0; 5])
    .input("high", [1.0; 5])
    .exactly("dx", [0.0, 1.0, 1.0, 1.0, 0.0])
    .exactly("dlow", [1.0, 0.0, 0.0, 0.0, 0.0])
    .exactly("dhigh", [0.0, 0.0, 0.0, 0.0, 1.0])
    .holds();
}

/// The value and four derivatives of `x**y` in `x`, as `x` falls to 0.
const POWERS_AT_ZERO: [(f64, [f64; 5]); 7] = [
    (0.0, [1.0, 0.0, 0.0, 0.0, 0.0]),
    (1.0, [0.0, 1.0, 0.0, 0.0, 0.0]),
    (2.0, [0.0, 0.0, 2.0, 0.0, 0.0]),
    (3.0, [0.0, 0.0, 0.0, 6.0, 0.0]),
    (0.5, [0.0, INF, -INF, INF, -INF]),
    (2.5, [0.0, 0.0, 0.0, INF, -INF]),
    (-1.0, [INF, -INF, INF, -INF, INF]),
];

#[test]
fn a_power_at_zero_takes_the_limit_from_the_right_whether_its_exponent_is_typed_or_given() {
    for (exponent, limits) in POWERS_AT_ZERO {
        for power in [format!("x**{exponent}"), "x**y".to_owned()] {
            let orders = (0..5).map(|k| format!("grad({power}, x, order={k})"));
            Case::new(&format!("out = stack([{}])", Vec::from_iter(orders).join(", ")))
                .input("x", 0.0)
                .input("y", exponent)
                .exactly("out", limits)
                .holds();
        }
    }
}

#[test]
fn partials_of_a_power_in_its_exponent_take_the_limit_at_zero() {
    Case::new(
        "z = x**y; dy = grad(z, y); dyy = grad(dy, y); dxy = grad(grad(z, x), y); dyx = grad(dy, x)
         return dy, dyy, dxy, dyx",
    )
    .input("x", [0.0; 4])
    .input("y", [0.0, 0.5, 1.0, 2.0])
    .exactly("dy", [-INF, 0.0, 0.0, 0.0])
    .exactly("dyy", [INF, 0.0, 0.0, 0.0])
    .exactly("dxy", [INF, -INF, -INF, 0.0])
    .exactly("dyx", [INF, -INF, -INF, 0.0])
    .holds();
}

#[test]
fn a_whole_power_of_a_negative_base_has_real_derivatives() {
    Case::new("a = grad(x**y, x); b = grad(x**y, x, order=3); c = grad(x**-2, x); return a, b, c")
        .input("x", [-2.0, -2.0, -0.5])
        .input("y", [3.0, 4.0, -1.0])
        .closely("a", [12.0, -32.0, -4.0])
        .closely("b", [6.0, -48.0, -96.0])
        .closely("c", [0.25, 0.25, 16.0])
        .holds();
}

#[test]
fn what_a_selection_leaves_out_adds_exactly_zero_at_every_order() {
    // Each is sqrt(x) near 4, and constant near 0, where sqrt has no finite derivative.
    let selections = [
        "where(x > 0, sqrt(x), 0)",
        "where(x <= 0, 1, sqrt(x))",
        "where(x > 0, where(x > 100, log(-x), sqrt(x)), 0)",
        "maximum(sqrt(x), 1)",
        "-minimum(-1, -sqrt(x))",
        "clip(sqrt(x), 1, 3)",
        "relu(sqrt(x) - 1)",
        "sqrt(x)[1:]",
        "sqrt(x)[1]",
        "max(sqrt(x))",
        "sum(where(x > 0, sqrt(x), 0))",
    ];
    let at_four = [0.25, -1.0 / 32.0, 3.0 / 256.0, -15.0 / 2048.0, 105.0 / 16384.0];
    for selection in selections {
        let orders: String = (1..=5).map(|k| format!("d{k} = grad(d{}, x)\n", k - 1)).collect();
        let mut case = Case::new(&format!("d0 = {selection}\n{orders}return d1, d2, d3, d4, d5"));
        for (k, slope) in (1..).zip(at_four) {
            case = case.expect(&format!("d{k}"), [0.0, slope], Within::Epsilons(16.0));
        }
        case.input("x", [0.0, 4.0]).holds();
    }
}

#[test]
fn a_branch_that_is_left_out_adds_zero_to_a_broadcast_variable_and_in_forward_mode() {
    Case::new(
        "y = where(x > 0, w * log(x * w), 0)
         dw = grad(y, w); dww = grad(dw, w); forward = jvp(y, x, ones_like(x), order=2)
         return dw, dww, forward",
    )
    .input("x", [-1.0, 0.0, 0.5])
    .input("w", 2.0)
    .closely("dw", 1.0)
    .closely("dww", 0.5)
    .expect("forward", [0.0, 0.0, -8.0], Within::Epsilons(8.0))
    .holds();
}

#[test]
fn a_zero_that_no_selection_made_does_not_hide_a_pole() {
    Case::new("out = grad(cos(sqrt(x)), x)").input("x", [0.0]).exactly("out", [NAN]).holds();
}

#[test]
fn a_typed_softplus_or_sigmoid_has_the_derivative_of_the_smooth_function() {
    Case::new("a = grad(log(1 + exp(x)), x); b = grad(1 / (1 + exp(-x)), x); return a, b")
        .input("x", [-800.0, 0.0, 800.0])
        .exactly("a", [0.0, 0.5, 1.0])
        .exactly("b", [0.0, 0.25, 0.0])
        .holds();
}
