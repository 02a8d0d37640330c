//! Where a NaN comes from.

use gradfuse::{Input, inputs};
use insta::assert_snapshot;
use ndarray::{Array2, array};

use crate::{assert_mentions, parse};

fn explain<'a>(text: &str, inputs: impl AsRef<[(&'a str, Input<'a>)]>) -> String {
    parse(text).explain_nan(inputs).unwrap().expect("an output is not finite")
}

#[test]
fn finite_outputs_need_no_explanation_whatever_a_discarded_branch_holds() {
    let program = parse("grad(where(x > 0, sqrt(x), 0), x, order=3)");
    assert_eq!(program.explain_nan(inputs! { "x" => &[-1.0, 0.0, 1.0] }).unwrap(), None);
}

#[test]
fn a_radius_at_the_origin_is_blamed_on_the_derivative_of_its_square_root() {
    let text = "r = sqrt(x*x + y*y)\nf = exp(-r*r)\nd3 = grad(f, x, order=3)";
    let explanation = explain(text, inputs! { "x" => &[1.0, 0.0], "y" => &[1.0, 0.0] });
    assert_mentions(&explanation, &["`d3[1]` is nan", "p.gf:1:", "derivative", "`d3` on line 3"]);
    assert_snapshot!(explanation);
}

#[test]
fn a_power_of_cosh_that_overflows_f32_is_found_in_the_derivative() {
    let text = "f = log(cosh(x))\nd3 = grad(f, x, order=3)";
    // The rules divide before they multiply, so nothing overflows until cosh itself does.
    assert_eq!(parse(text).explain_nan(inputs! { "x" => &[50.0f32] }).unwrap(), None);
    let explanation = explain(text, inputs! { "x" => &[50.0f32, 100.0] });
    assert_mentions(&explanation, &["`d3[1]` is nan", "p.gf:1:", "x[1] is 100"]);
    assert_snapshot!(explanation);
}

#[test]
fn a_mask_that_multiplies_does_not_discard_a_pole() {
    let text = "f = (r > 0) * (1 / r)\nd3 = grad(f, r, order=3)\nreturn f, d3";
    let explanation = explain(text, inputs! { "r" => 0.0 });
    assert_mentions(&explanation, &["`f` is nan", "starts as inf", "turns into nan", "r is 0"]);
    assert_snapshot!(explanation);
}

#[test]
fn the_branch_that_is_chosen_is_blamed_and_not_an_earlier_one() {
    let text = "a = log(x)\nb = sqrt(x)\nout = where(x > 0, a, b)";
    assert_mentions(&explain(text, inputs! { "x" => -1.0 }), &["p.gf:2:", "b = sqrt x"]);
    let text = "a = log(0 * x)\nb = exp(1000 * x)\nout = maximum(a, b)";
    assert_mentions(&explain(text, inputs! { "x" => 1.0 }), &["p.gf:2:", "b = exp"]);
}

#[test]
fn an_element_is_followed_through_every_rearrangement_to_the_input() {
    let mut x = Array2::from_elem((4, 6), 1.0);
    x[[2, 3]] = f64::NAN;
    let index = array![[1, 0], [-2, 1]];
    for text in [
        "x",
        "transpose(2 * x)[::-1, 1:]",
        "reshape(transpose(x), (3, 8))",
        "concat([x[:1], exp(x)[1:], x[:1]])",
        "sum(x, axis=0)",
        "max(x)",
        "softmax(x, axis=0)",
        "x[:2] @ transpose(x)",
        "stack([x[:2], x[2:]]) @ x[0]",
        "grad(x[::-2, 1:4], x) + grad(x[::2, 1::2]**3, x)",
        "take(x, i)",
        "index_add(zeros_like(x), reshape(i, (4,)), x)",
    ] {
        let program = parse(text);
        let inputs = inputs! { "x" => &x, "i" => &index };
        let explanation = program.explain_nan(&inputs[..program.inputs().len()]).unwrap().unwrap();
        assert_mentions(&explanation, &["in the input `x[2, 3]`"]);
    }
}

#[test]
fn a_sum_that_overflows_is_blamed_itself() {
    let explanation = explain("y = 2 * x\nout = sum(y)", inputs! { "x" => &[1e38f32, 1.5e38] });
    assert_mentions(&explanation, &["`out` is inf", "p.gf:2:", "from 2e38 to 3e38"]);
}

#[test]
fn a_written_infinity_is_blamed_on_the_operation_that_lets_it_in() {
    let text = "a = minimum(x, inf)\nout = where(a > 0, inf, a)";
    assert_mentions(&explain(text, inputs! { "x" => 1.0 }), &["p.gf:2:", "select"]);
    assert_mentions(&explain("out = inf", []), &["`out` is inf", "p.gf:1:"]);
}

#[test]
fn a_nan_in_a_loop_is_traced_to_its_step() {
    let text = "v = 1; loss = 0\nfor r in data:\n  loss = loss + log(v)\n  v = v - r\nloss";
    let explanation = explain(text, inputs! { "data" => &[0.25, 0.25, 0.75, 0.0, 0.0] });
    assert_mentions(&explanation, &["in step 3 of the loop on line 2", "p.gf:3:", "v is -0.25"]);
    let explanation = explain(text, inputs! { "data" => &[0.25, f64::NAN, 0.0, 0.0] });
    assert_mentions(&explanation, &["data[1]"]);

    let nested = "y = x\nfor t in range(5):\n  for r in data:\n    y = y + sqrt(3 - t + r)\ny";
    let explanation = explain(nested, inputs! { "x" => 1.0, "data" => &[1.0, 0.0] });
    assert_mentions(
        &explanation,
        &["step 1 of the loop on line 3, in step 4 of the loop on line 2"],
    );
}

#[test]
fn a_reverse_pass_counts_its_steps_as_the_program_does() {
    let text = "y = 0\nfor r in data:\n  y = y / 2 + sqrt(r * r + y * y * (r > 0))\ngrad(y, data)";
    let mut data = vec![1.0; 12];
    data[2] = 0.0;
    assert_mentions(
        &explain(text, inputs! { "data" => &data }),
        &["in step 2 of the loop on line 2"],
    );
}

#[test]
fn a_value_in_f64_is_printed_with_its_own_range() {
    let program = gradfuse::Program::parse("y = exp(astype(x, float64))\ny * y").unwrap();
    let text = program.explain_nan(gradfuse::inputs! { "x" => &[400f32] }).unwrap().unwrap();
    assert!(text.contains("y[0] is 5.22"), "{text}");
}
