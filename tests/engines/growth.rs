//! Derivatives that nested reverse passes would make exponential in their order.

use gradfuse::DType::F64;
use gradfuse::ErrorKind;
use ndarray::array;

use crate::common::*;

/// Doubling the order may multiply the operations by at most 2 to this power.
fn assert_degree(degree: u32, case: impl Fn(usize) -> Case) {
    let [low, high] = [12, 24].map(|order| case(order).operations());
    assert!(high <= low << degree, "{low} operations became {high} in\n{}", case(2).text);
}

#[test]
fn high_orders_of_mixed_elements_cost_a_polynomial() {
    for y in ["logsumexp(x * x)", "sin(take(x, i)) * x", "exp(concat([x, x[::-1] * x]))"] {
        assert_degree(3, |order| {
            let case = Case::new(&format!("grad({y}, x, order={order})"));
            case.input("x", [0.3, 0.6]).index("i", array![1, 1])
        });
    }
}

#[test]
fn a_high_order_of_mixed_elements_is_the_row_sum() {
    // Each order of exp(a + b) brings a factor of 2 once the gradient is summed.
    let slope = 2f64.powi(31) * 0.9f64.exp();
    Case::new("grad(exp(sum(x)), x, order=32)")
        .input("x", [0.3, 0.6])
        .closely("out", [slope; 2])
        .holds_in(F64);
}

#[test]
fn typed_gradients_of_mixed_elements_cost_a_polynomial() {
    assert_degree(3, |order| {
        let text = format!("g = logsumexp(x * x)\n{}", "g = grad(g, x, head=0.5)\n".repeat(order));
        Case::new(&text).input("x", [0.3, 0.6])
    });
}

/// `depth` functions, each the derivative of the one before at `inner`.
fn nested(inner: &str, depth: usize) -> Case {
    let level = |k: usize| format!("def f{}(x):\n t = {inner}\n return grad(f{k}(t), t)\n", k + 1);
    let levels: String = (0..depth).map(level).collect();
    Case::new(&format!("def f0(x): return exp(2 * x)\n{levels}f{depth}(x)"))
        .input("x", [0.25, -1.0])
}

#[test]
fn functions_that_differentiate_each_other_cost_a_polynomial() {
    for inner in ["x", "0.5 * x", "x + 1"] {
        assert_degree(3, |depth| nested(inner, depth));
    }
    let want = [0.25f64, -1.0].map(|x| 2f64.powi(24) * (2.0 * x).exp());
    nested("x", 24).closely("out", want).holds_in(F64);
    // The rate of the exponential halves at each level, after it has come down as a factor.
    let factor: f64 = (0..12).map(|level| 2f64.powi(1 - level)).product();
    let want = [0.25f64, -1.0].map(|x| factor * (x / 2048.0).exp());
    nested("0.5 * x", 12).closely("out", want).holds_in(F64);
}

/// `count` nested derivatives of a function of `x`, each along a direction of its own.
fn along_distinct_directions(count: usize) -> String {
    let orders: String = (0..count).map(|k| format!("g = jvp(g, x, h + {k})\n")).collect();
    format!("g = exp(sin(x)) * sum(x)\n{orders}")
}

#[test]
fn exponential_growth_is_refused_long_before_the_limit() {
    let case = Case::new(&along_distinct_directions(32)).input("x", [0.3, 0.6]).input("h", 1.0);
    let error = case.try_run(&reference(), F64).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.message().contains("bound to pass the limit of 4000000 nodes"), "{error}");
}

#[test]
fn exponential_growth_that_would_end_at_twice_the_limit_is_refused_early() {
    let text = format!("g = softmax(x)\n{}", "g = grad(g, x, head=g)\n".repeat(12));
    let error = Case::new(&text).input("x", [0.3; 10]).try_run(&reference(), F64).unwrap_err();
    assert!(error.message().contains("at order 10, and 2 more orders follow"), "{error}");
}

#[test]
fn steep_growth_that_later_derivatives_do_not_continue_is_accepted() {
    let steep = along_distinct_directions(12);
    for later in ["y = g\ng = grad(sin(y), y)\n", "g = grad(stop_gradient(g) * sin(x), x)\n"] {
        let case = Case::new(&format!("{steep}{}", later.repeat(100)));
        let results = case.input("x", [0.3, 0.6]).input("h", 1.0).run(&reference(), F64);
        assert!(results["g"].iter().all(|g| g.is_finite()));
    }
}

#[test]
fn nested_jacobians_of_one_number_cost_a_polynomial() {
    assert_degree(2, |order| {
        let text =
            format!("y = exp(sin(x)) / (1 + x)\n{}", "y = jacobian(y, x, 1)\n".repeat(order));
        Case::new(&text).input("x", [0.3, 0.6])
    });
}
