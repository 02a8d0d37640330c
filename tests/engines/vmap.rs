//! `vmap` against the same program written out for each row.

use gradfuse::{DType, Engine, ErrorKind, Graph, Index, Options, Value, inputs};
use ndarray::{Array1, Array2, array};

use crate::arrays::{on_data, programs};
use crate::common::*;
use crate::generator::{ARRAYS, Generator, REARRANGING, TENSOR, seeds};

/// Three rows that are as fit for a program as `x` is.
fn rows_like<'g>(x: Value<'g>, is_index: bool) -> [Value<'g>; 3] {
    if is_index { [x, x.flip(..), x] } else { [x, x * 0.96875, x * 1.03125] }
}

/// What a test takes of the results of all rows, given one of the arrays that they come from, and how many
/// axes an operator may take as its batch.
type Then = for<'g> fn(Value<'g>, Value<'g>, usize) -> Value<'g>;

/// Maps the program of `case` over rows made from the inputs that `is_mapped` picks by position.
pub fn assert_maps(case: &Case, is_mapped: impl Fn(usize) -> bool, then: Then) {
    let graph = Graph::new();
    let given = case.inputs(DType::F64);
    let picked = given.iter().enumerate().filter(|&(position, _)| is_mapped(position));
    let names = Vec::from_iter(picked.map(|(_, (name, _))| *name));
    let stack = |&name: &&str| graph.stack(rows_like(graph.input(name), case.is_index(name)), 0);
    let arrays = Vec::from_iter(names.iter().map(stack));
    let Some(&first) = arrays.first() else { return };
    let function = |rows| {
        let outputs = graph.parse(&case.text, names.iter().copied().zip(rows)).unwrap();
        Vec::from_iter(outputs.into_iter().map(|(_, value)| value))
    };
    let mapped = graph.vmap(arrays.clone(), function);
    let row =
        |at: isize| function(arrays.iter().map(|array| array.at([Index::from(at)])).collect());
    let rows = [0, 1, 2].map(row);
    let looped = (0..mapped.len()).map(|output| graph.stack(rows.iter().map(|row| row[output]), 0));
    let [mapped, looped] = [(mapped, 1), (looped.collect(), 0)].map(|(results, batch)| {
        let outputs = results.into_iter().map(|result| then(result, first, batch));
        let mut case = case.clone();
        case.program =
            graph.program(outputs.enumerate().map(|(k, it)| (k.to_string(), it))).unwrap();
        case.text += &format!("\nmapped over {names:?}");
        case
    });
    mapped.assert_agrees_with(&looped);
}

fn random(seed: u64) -> Case {
    let steps = [ARRAYS, TENSOR, REARRANGING][seed as usize % 3];
    let extents = [[3, 5, 2], [6, 6, 1], [2, 17, 8], [1, 3, 3]][seed as usize % 4];
    Generator::over(seed + 9_000_000, extents).grow(steps, &[4, 2]).case()
}

#[test]
fn the_whole_array_language_maps_over_any_of_its_inputs() {
    each(programs(), |(text, _)| {
        let case = on_data(text);
        assert_maps(&case, |_| true, |results, _, _| results);
        let count = case.program.inputs().len();
        for only in (0..count).filter(|_| count > 1) {
            assert_maps(&case, |position| position == only, |results, _, _| results);
        }
    });
}

#[test]
fn random_programs_map_with_their_derivatives() {
    each(seeds(90), |seed| {
        let choice = fastrand::Rng::with_seed(seed).u64(..) | 1 << (seed % 2);
        assert_maps(&random(seed), |position| choice >> position & 1 == 1, |results, _, _| results);
    });
}

#[test]
fn derivatives_go_through_a_map() {
    let thens: [Then; 4] = [
        |results, x, _| results.sin().grad(x),
        |results, x, _| results.nth_jvp(x, x.cos(), 2),
        |results, x, batch| results.laplacian(x, batch),
        |results, x, batch| results.sin().grad(x).jacobian(x, batch).sin().sum(..),
    ];
    each(seeds(48), |seed| {
        assert_maps(&random(!seed >> 8), |position| position != 1, thens[seed as usize / 12 % 4]);
    });
}

#[test]
fn operators_work_inside_a_map() {
    let text = "y = tanh(x @ t[0].T).sum(axis=0) * solve(x @ x.T + eye(3), x[:, 0])
                return jacobian(y, x), hessian(y, t), laplacian(y, x)";
    for mask in 1..4 {
        assert_maps(&on_data(text), |position| mask >> position & 1 == 1, |results, _, _| results);
    }
}

#[test]
fn each_row_searches_its_own_vector() {
    for length in 1..=9 {
        let known =
            Array1::from_iter((0..length).map(|k| if k == 8 { NAN } else { f64::from(k / 2) }));
        let case = Case::new("return searchsorted(a, v), searchsorted(a, v, side='right')");
        let case = case.input("a", known).input("v", [-1.0, 0.0, 0.5, 1.0, 3.0, 9.0, NAN, -0.0]);
        assert_maps(&case, |_| true, |results, _, _| results);
    }
}

#[test]
fn maps_nest_and_see_the_rows_around_them() {
    let graph = Graph::new();
    let [tables, picks] = ["tables", "picks"].map(|name| graph.input(name));
    let [out] = graph.vmap([tables], |[table]| {
        graph.vmap([picks], |[pick]| [table.take(pick, 0).square().grad(table)])
    });
    let mut case = Case::new("tables + picks");
    case.program = graph.program([("out", out)]).unwrap();
    let want = array![[[0.0, 4.0], [2.0, 0.0], [0.0, 4.0]], [[0.0, 8.0], [6.0, 0.0], [0.0, 8.0]]];
    let case =
        case.input("tables", array![[1.0, 2.0], [3.0, 4.0]]).index("picks", array![1, 0, -1]);
    case.exactly("out", want).holds();
}

#[test]
fn a_function_of_the_user_keeps_its_partials() {
    let graph = Graph::new();
    let x = graph.input("x");
    let [y] = graph.vmap([x], |[row]| [graph.custom([row], row.exp(), |value| [2 * value])]);
    let mut case = Case::new("x");
    case.program = graph.program([("out", y.nth_grad(x, 3))]).unwrap();
    case.input("x", [0.0, 1.0]).closely("out", [8.0, 8.0 * 1f64.exp()]).holds();
}

#[test]
fn no_rows_give_no_results() {
    let graph = Graph::new();
    let [x, w] = ["x", "w"].map(|name| graph.input(name));
    let [y] = graph.vmap([x], |[row]| [(row * w).sin().grad(w)]);
    let mut case = Case::new("x + w");
    case.program = graph.program([("y", y), ("slope", y.grad(w))]).unwrap();
    let case = case.input("x", Array2::zeros((0, 2))).input("w", [1.0, 2.0]);
    case.exactly("y", Array2::zeros((0, 2))).exactly("slope", [0.0; 2]).holds();
}

#[test]
fn the_graph_does_not_grow_with_the_rows_and_products_become_matmuls() {
    let graph = Graph::new();
    let [x, w] = ["x", "w"].map(|name| graph.input(name));
    let [y] = graph.vmap([x], |[row]| [w.matmul(row).tanh().grad(row)]);
    let mut case = Case::new("x + w").input("w", Array2::zeros((32, 32)));
    case.program = graph.program([("y", y)]).unwrap();
    let [few, many] = [20, 20_000].map(|rows| case.clone().input("x", Array2::zeros((rows, 32))));
    assert_eq!(few.operations(), many.operations());
    assert_eq!(many.dump().matches("= matmul").count(), 2, "{}", many.dump());
}

#[test]
fn an_index_out_of_its_own_row_is_an_error() {
    let graph = Graph::new();
    let [x, k] = ["x", "k"].map(|name| graph.input(name));
    let [y] = graph.vmap([x, k], |[row, k]| [row.take(k, 0)]);
    for engine in [Engine::Reference, Engine::Fused] {
        let program = graph.program([("y", y)]).unwrap();
        let program = program.with_options(Options::default().engine(engine)).unwrap();
        let x = Array2::<f64>::zeros((2, 3));
        let error = program.run(inputs! { "x" => &x, "k" => &[3, 0] }).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Index);
        assert!(error.message().contains("extent 3"), "{error}");
    }
}

#[test]
fn mistakes_name_their_cause() {
    let graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input(name));
    let [sum] = graph.vmap([a, b], |[a, b]| [a + b]);
    let program = graph.program([("sum", sum)]).unwrap();
    let uneven = program.run(inputs! { "a" => &[1.0, 2.0], "b" => &[1.0] }).unwrap_err();
    assert!(uneven.message().contains("[2] and [1]"), "{uneven}");
    let flat = program.run(inputs! { "a" => &[1.0], "b" => 1.0 }).unwrap_err();
    assert!(flat.message().contains("no axes"), "{flat}");

    let mut escaped = a;
    let [_] = graph.vmap([a], |[row]| {
        escaped = row.exp();
        [row]
    });
    let error = graph.program([("out", escaped + 1)]).unwrap_err();
    assert!(error.message().contains("outside its `vmap`"), "{error}");
    let [nothing] = graph.vmap([], |[]| [a]);
    assert!(graph.program([("out", nothing)]).unwrap_err().message().contains("at least one"));
}
