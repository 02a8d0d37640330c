//! `check` passes right programs, awkward ones too, and says what it could not judge.

use gradfuse::{Graph, inputs};
use ndarray::{Array, Array1};

use crate::{assert_mentions, parse};

fn report(text: &str, x: &[f64]) -> String {
    let check = parse(text).check(inputs! { "x" => x }).unwrap();
    assert!(check.passed(), "{check}\nfor {text}");
    check.to_string()
}

#[test]
fn every_output_and_derivative_gets_a_line() {
    let text = "u = x * x\na = grad(sin(u), u, head=x)\nb = jvp(a, x, u, order=3)\nreturn a, b";
    let report = report(text, &[0.5, 1.0, 2.0]);
    let subjects = ["a, fused", "a, unfused", "b, fused", "`a` on line 2", "`b` on line 3"];
    assert_mentions(&report, &subjects);
    assert_mentions(&report, &["worst: at order", "passed: 6 ok, 0 mismatched"]);
}

#[test]
fn smooth_derivatives_are_all_judged() {
    let x = Array1::linspace(0.3, 2.0, 40).to_vec();
    for text in [
        "grad(exp(sin(x)) / (1 + x * x), x, order=8)",
        "grad(x**3, x, head=x, order=2)",
        "grad(x * x * stop_gradient(exp(x)), x, order=2)",
        "grad(logsumexp(x * x), x, order=2)",
        "grad(softmax(x), x, head=x)",
        "grad(sum(sin(x[:, None] * x)), x)",
        "jvp(logsumexp(x), x, sin(x), order=3)",
        "grad(log(x / 1e12), x) + grad(exp(x) * 1e-200, x)",
        "u = x * 1e-12; grad(log(u), u, order=2)",
    ] {
        let report = report(text, &x);
        assert!(
            report.ends_with("0 mismatched") && !report.contains("lost in"),
            "{text}\n{report}"
        );
    }
}

#[test]
fn kinks_poles_and_nans_are_skipped_and_said_to_be() {
    let x = [-1.0, 0.0, 0.5, 1.0, f64::NAN, f64::INFINITY];
    for text in [
        "grad(relu(x), x)",
        "grad(sum(x * x), x)",
        "grad(floor(x) * x, x)",
        "grad(sqrt(x), x, order=2)",
        "grad(x * abs(x), x, order=3)",
        "grad(relu(x) - relu(-x), x)",
        "grad(where(x == 0, 0, x), x)",
        "jvp(clip(x, 0, 1), x, 1)",
        "grad(sum(abs(x[:4]))**2 + sum(relu(x[:4])), x)",
    ] {
        assert_mentions(&report(text, &x), &["at a kink"]);
    }
}

#[test]
fn derivatives_below_rounding_raise_no_alarm() {
    let x = [-30.0, 1e-9, 0.7, 25.0];
    for text in [
        "grad(tanh(x) - 1, x, order=2)",
        "grad(x + 1e20, x)",
        "grad(sum(softmax(x)), x, order=2)",
        "grad(sin(x)**2 + cos(x)**2, x, order=3)",
    ] {
        assert_mentions(&report(text, &x), &["passed"]);
    }
}

#[test]
fn a_partial_that_is_wrong_at_one_element_is_a_mismatch() {
    let x = Array1::linspace(1.0, 2.0, 1000);
    for (error, text) in [
        (1e-4, "grad(y, x)"),
        (1e-4, "jvp(y, x, x, order=2)"),
        (1e-4, "grad(y, x, head=x, order=3)"),
        (0.1, "grad(sum(y)**2, x)"),
    ] {
        for error in [0.0, error] {
            let graph = Graph::new();
            let input = graph.input("x");
            let slope =
                graph.parse("cos(x) * (1 + e * (x > 1.9995))", [("e", graph.constant(error))]);
            let slope = slope.unwrap()[0].1;
            let y = graph.custom([input], input.sin(), |_| [slope]);
            let program = graph.program(graph.parse(text, [("y", y)]).unwrap()).unwrap();
            let check = program.check(inputs! { "x" => &x }).unwrap();
            assert_eq!(check.passed(), error == 0.0, "{text}\n{check}");
            if error == 1e-4 {
                assert_mentions(&check.to_string(), &["MISMATCH", "element [999]", "FAILED"]);
            }
        }
    }
}

#[test]
fn a_program_in_f32_with_indices_and_cancellation_passes() {
    let x = Array::from_shape_fn((300, 70), |(i, j)| ((i * 70 + j) as f32).sin());
    let index = Array1::from_shape_fn(500, |k| (k * 7 % 300) as i32);
    let text = "y = take(x, i)\nz = y - mean(y, axis=1, keepdims=True)\ns = sum(z, axis=1)
                d = grad(sum(z * z * tanh(y)), x)\nreturn s, d";
    let check = parse(text).check(inputs! { "x" => &x, "i" => &index }).unwrap();
    assert_mentions(&check.to_string(), &["in f32", "passed: 5 ok"]);
}

#[test]
fn the_last_line_counts_what_was_skipped_in_part() {
    let report = report("grad(relu(x), x)", &[0.0, 0.0, 1.0]);
    assert!(report.ends_with("passed: 2 ok, 0 mismatched, 1 skipped in part"), "{report}");
}

#[test]
fn steps_far_from_zero_raise_no_alarm() {
    for step in ["floor", "ceil", "round", "trunc"] {
        let text = format!("grad({step}(x), x) + grad({step}(x) * x, x)");
        assert_mentions(&report(&text, &[1e6, 1e6 + 0.25, -3e9, 1e15]), &["passed"]);
    }
}

#[test]
fn a_derivative_whose_digits_cancel_fails_although_the_engines_agree() {
    for (text, x) in [
        ("grad(sin(x) / x, x, order=16)", 0.7),
        ("jvp(expm1(x) / x, x, 1, order=12)", 0.1),
        ("grad((1 - cos(x)) / (x * x), x, order=2)", 1e-4),
    ] {
        let check = parse(text).check(inputs! { "x" => &[x, 9.0] }).unwrap();
        assert!(!check.passed(), "{text}\n{check}");
        assert_mentions(&check.to_string(), &["LOST", "element [0]", "1 with digits lost"]);
    }
    assert_mentions(&report("grad(sin(x) / x, x, order=16)", &[9.0, 20.0]), &["passed"]);
}

#[test]
fn lost_digits_are_found_where_the_variable_is_given_as_integers() {
    let text = "y = take(x, i); grad(log(cosh(y)), y, order=2)";
    let check = parse(text).check(inputs! { "x" => &[1, 25], "i" => &[1] }).unwrap();
    assert_mentions(&check.to_string(), &["LOST"]);
}

#[test]
fn lost_digits_are_found_far_into_a_tail() {
    let check = parse("grad(log(cosh(x)), x, order=2)").check(inputs! { "x" => &[200.0] }).unwrap();
    assert_mentions(&check.to_string(), &["LOST"]);
}

#[test]
fn lost_digits_are_found_where_a_sum_swallows_its_small_terms() {
    let x = [40.0, 0.0, 1.0];
    let check = parse("grad(logsumexp(x) - x[0], x)").check(inputs! { "x" => &x }).unwrap();
    assert_mentions(&check.to_string(), &["LOST", "element [0]"]);
    assert_mentions(&report("grad(-log(softmax(x)[0]), x)", &x), &["passed"]);
}

#[test]
fn derivatives_through_loops_and_inside_them_are_checked() {
    for (text, count) in [
        ("for _ in range(3):\n  x = x - grad(x**3, x) / 9\nx", 3),
        ("s = 1\nfor r in x:\n  s = s * stop_gradient(s) * r + floor(3 * s)\ngrad(s, x)", 3),
        (
            "s = x\nfor r in x:\n  for _ in range(2):\n    z = s; s = z + grad(sin(z * r), z)\ngrad(s, x)",
            4,
        ),
        ("s = x\nfor r in x:\n  s = s * r + jvp(sin(r * x), x, s)\ns", 3),
        ("s = 0\nfor r in range(0):\n  s = s + x * r\ngrad(s + x * x, x)", 3),
        ("s = x\nfor r in x[:0]:\n  s = s + hessian(s * s, s, batch=1)\ngrad(s * s, x)", 3),
    ] {
        let report = crate::parse(text).check(inputs! { "x" => &[0.7, 1.2] }).unwrap().to_string();
        assert!(report.contains(&format!("passed: {count} ok, 0 mismatched")), "{text}\n{report}");
    }
}
