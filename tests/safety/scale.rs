//! Graphs far deeper than a stack, and sums of more elements than 32 bits count.

use std::time::Instant;

use gradfuse::{Graph, Program, Value, inputs};
use ndarray::{Array1, ArrayViewD, arr0};

use crate::support::{on_small_stack, size};

/// A function's name, its method, and its value and slope.
type Function = (&'static str, for<'g> fn(Value<'g>) -> Value<'g>, fn(f64) -> (f64, f64));

const FUNCTIONS: [Function; 4] = [
    ("sin", |y| y.sin(), |y| (y.sin(), y.cos())),
    ("tanh", |y| y.tanh(), |y| (y.tanh(), y.cosh().powi(-2))),
    ("square", |y| y.square(), |y| (y * y, 2.0 * y)),
    ("abs", |y| y.abs(), |y| (y.abs(), y.signum())),
];

/// Steps of `y + h * f(y)`, three nodes deep each. They are drawn at random, so that no two
/// stretches of the chain can share a kernel.
fn steps(depth: usize) -> (Vec<Function>, f64) {
    let mut random = fastrand::Rng::with_seed(depth as u64);
    let count = depth.div_ceil(3);
    ((0..count).map(|_| random.choice(FUNCTIONS).unwrap()).collect(), 1.0 / count as f64)
}

fn built(depth: usize) -> Program {
    let graph = Graph::new();
    let (functions, h) = steps(depth);
    let x = graph.input("x");
    let y = functions.iter().fold(x, |y, (_, method, _)| y + h * method(y));
    graph.program([("y", y), ("slope", y.grad(x))]).unwrap()
}

fn parsed(depth: usize) -> Program {
    let (functions, h) = steps(depth);
    let lines: String = functions.iter().map(|(f, ..)| format!("y = y + {h} * {f}(y)\n")).collect();
    Program::parse(&format!("y = x\n{lines}slope = grad(y, x)\nreturn y, slope")).unwrap()
}

fn check_chain(depth: usize, make: fn(usize) -> Program) {
    let x = Array1::linspace(-0.5, 0.5, 20);
    let start = Instant::now();
    let program = make(depth);
    let made = start.elapsed();
    let kernels = program.describe(inputs! { "x" => &x }).unwrap().kernels;
    let planned = start.elapsed() - made;
    let outputs = program.run(inputs! { "x" => &x }).unwrap();
    let compiled = start.elapsed() - made - planned;
    eprintln!(
        "{depth} deep: made {made:.2?}, planned {planned:.2?}, {kernels} kernels {compiled:.2?}"
    );

    let (functions, h) = steps(depth);
    let [y, slope] = ["y", "slope"].map(|name| outputs.get::<ArrayViewD<f64>>(name).unwrap());
    for (i, &x) in x.iter().enumerate() {
        let want = functions.iter().fold((x, 1.0), |(y, slope), (.., function)| {
            let (value, derivative) = function(y);
            (y + h * value, slope * (1.0 + h * derivative))
        });
        let error = (y[i] - want.0).abs() + (slope[i] - want.1).abs();
        assert!(error < 1e-10, "{:?} is not {want:?}", (y[i], slope[i]));
    }
}

#[test]
fn a_deep_graph_builds_differentiates_runs_and_drops() {
    on_small_stack(|| {
        for depth in size(vec![10_000], vec![10_000, 30_000, 100_000]) {
            check_chain(depth, built);
        }
    });
}

#[test]
fn a_long_text_parses_differentiates_runs_and_drops() {
    on_small_stack(|| check_chain(size(5_000, 100_001), parsed));
}

#[test]
fn a_sum_over_more_than_two_to_the_32_pairs_is_exact() {
    let n = (1u64 << 16) + 3;
    let x = Array1::from_iter((0..n).map(|i| i as f64));
    let outputs = Program::parse("sum(abs(x[:, None] - x))").unwrap().run(inputs! { "x" => &x });
    assert_eq!(outputs.unwrap().get::<f64>("out").unwrap(), (n * (n * n - 1) / 3) as f64);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_sum_along_one_broadcast_axis_longer_than_two_to_the_32_is_exact() {
    let x = arr0(3.0);
    let length = (1usize << 32) + 5;
    let program = Program::parse("total = sum(x); average = mean(x); return total, average");
    let outputs = program.unwrap().run(inputs! { "x" => x.broadcast(length).unwrap() }).unwrap();
    assert_eq!(outputs.get::<f64>("total").unwrap(), 3.0 * length as f64);
    assert!((outputs.get::<f64>("average").unwrap() - 3.0).abs() < 1e-15);
}
