//! Shapes that do not fit.

use gradfuse::{Error, ErrorKind, Program};

use crate::common::*;

/// The error from running `statement`, which is put on line 3, on arrays `a` and `b`.
fn refusal(statement: &str, a: &[usize], b: &[usize]) -> Error {
    let text = format!("# A comment\nunused = a + sum(b)\nout = {statement}\n");
    let a = Array::zeros(a);
    let b = Array::zeros(b);
    let program = Program::parse_file("p.gf", text.as_bytes()).unwrap();
    let run = |options| {
        let program = program.with_options(options).unwrap();
        program.run(gradfuse::inputs! { "a" => &a, "b" => &b }).expect_err(statement)
    };
    let errors = Vec::from_iter(setups().map(run));
    assert!(errors.iter().all(|error| error.to_string() == errors[0].to_string()));
    errors[0].clone()
}

pub fn assert_mentions(diagnostic: &impl ToString, parts: &[&str]) {
    let text = diagnostic.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
}

#[test]
fn a_shape_error_gives_both_shapes_and_the_line() {
    let statements = [
        "a + b",
        "where(a > 0, a, b)",
        "a @ b",
        "concat([a, b])",
        "stack([a, b])",
        "broadcast_like(a, b)",
        "grad(sin(a), a, head=b)",
        "jvp(sin(a), a, b)",
        "partials(sum(a) * sum(b), [a, b], order=1)",
    ];
    for statement in statements {
        let error = refusal(statement, &[2, 3], &[4, 5]);
        assert_eq!(error.kind(), ErrorKind::Shape, "{error}");
        assert_mentions(&error, &["[2, 3]", "[4, 5]", "p.gf:3:"]);
    }
}

#[test]
fn an_axis_or_extent_that_does_not_fit_gives_the_shape_and_the_line() {
    let statements = [
        "sum(a, axis=2)",
        "softmax(a, axis=-3)",
        "a[2]",
        "a[0, 0, 0]",
        "reshape(a, (4, -1))",
        "transpose(a, (0, 1, 2))",
    ];
    for statement in statements {
        let error = refusal(statement, &[2, 3], &[]);
        assert_eq!(error.kind(), ErrorKind::Shape, "{error}");
        assert_mentions(&error, &["[2, 3]", "p.gf:3:"]);
    }
}

#[test]
fn the_maximum_of_nothing_is_an_error() {
    for statement in ["max(a)", "min(a, axis=0)"] {
        assert_mentions(&refusal(statement, &[0, 3], &[]), &["[0, 3]", "p.gf:3:"]);
    }
}

#[test]
fn a_float_array_is_refused_as_an_index() {
    assert_mentions(&refusal("take(a, b)", &[3], &[2]), &["integer", "p.gf:3:"]);
}

#[test]
fn an_output_that_cannot_be_allocated_is_an_error() {
    let error = refusal("a[:, None, None] * a[:, None] * a", &[200_000], &[]);
    assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
}

#[test]
fn a_placeholder_too_large_to_address_is_past_a_limit() {
    let huge = gradfuse::Input::placeholder::<f64>(&[usize::MAX / 2, 8, 8]);
    let error = Program::parse("x + 1").unwrap().describe([("x", huge)]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
}
