//! Loops that are built in Rust.

use gradfuse::{Graph, inputs};
use ndarray::Array1;

use crate::common::*;

#[test]
fn a_function_of_the_users_keeps_its_partials_in_a_loop() {
    let graph = Graph::new();
    let x = graph.input("x");
    let steps = graph.arange(0, 3, 1);
    let [own, plain] = [true, false].map(|is_own| {
        let ([y], []) = graph.scan([x], [steps], |[y], _| {
            let grown =
                if is_own { graph.custom([y], y.exp().stop_gradient(), |e| [e]) } else { y.exp() };
            ([grown * x / 4], [])
        });
        [y.nth_grad(x, 3), y.sum(..).square().grad(x).square().sum(..).grad(x)]
    });
    let [own, plain] = [own, plain].map(|outputs| {
        let mut case = Case::new("x").input("x", Array1::linspace(0.1, 0.9, 3));
        case.program = graph.program(["forward", "mixed"].into_iter().zip(outputs)).unwrap();
        case
    });
    own.assert_agrees_with(&plain);
}

#[test]
fn the_carries_and_the_results_of_a_scan_are_variables_of_their_own() {
    let graph = Graph::new();
    let (x, data) = (graph.input("x"), graph.input("data"));
    let ([a, b], [slopes]) = graph.scan([x, x], [data], |[a, b], [r]| {
        let next = a * r;
        ([next, next], [(a * b).grad(a)])
    });
    let program = graph.program([("slopes", slopes), ("last", (a * b).grad(a))]).unwrap();
    let outputs = program.run(inputs! { "x" => 2.0, "data" => &[3.0, 5.0] }).unwrap();
    assert_eq!(outputs.get::<&[f64]>("slopes").unwrap(), [2.0, 6.0]);
    assert_eq!(outputs.get::<f64>("last").unwrap(), 30.0);
}

#[test]
fn a_scan_that_is_misused_says_how() {
    let graph = Graph::new();
    let (x, data) = (graph.input("x"), graph.input("data"));
    let mut escaped = x;
    _ = graph.scan([x], [data], |[s], [r]| {
        escaped = s * r;
        ([s], [])
    });
    let fewer = graph.scan(vec![x, x], [data], |carries, _| (carries[..1].to_vec(), [])).0[0];
    let none = graph.scan([x], [], |carries, _| (carries, [])).0[0];
    for (value, words) in [(escaped, "outside"), (fewer, "given 2 carries"), (none, "at least one")]
    {
        let error = graph.program([("y", value)]).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let ([y], []) = graph.scan([x], [data, graph.arange(0, 3, 1)], |[s], [a, b]| ([s * a + b], []));
    let error = graph
        .program([("y", y)])
        .unwrap()
        .run(inputs! { "x" => 1.0, "data" => &[1.0] })
        .unwrap_err();
    assert!(error.to_string().contains("[1] and [3]"), "{error}");
}

#[test]
fn a_laplacian_goes_through_a_loop_in_the_partial_of_a_users_function() {
    let graph = Graph::new();
    let x = graph.input("x");
    let cube =
        |_| graph.scan([graph.constant(4.0)], [graph.arange(0, 3, 1)], |[y], _| ([y * x], [y])).0;
    let y = graph.custom([x], x.pow(4), cube);
    let program = graph.program([("out", y.sum(..).laplacian(x, 0))]).unwrap();
    let outputs = program.run(inputs! { "x" => &[1.0, 2.0, 3.0] }).unwrap();
    assert_eq!(outputs.get::<f64>("out").unwrap(), 12.0 * 14.0);
}
