//! What `profile` reports. No test depends on how long anything takes.

use gradfuse::{Engine, ErrorKind, Format, Graph, Options, Stage, inputs};
use ndarray::Array2;

use crate::{assert_mentions, parse};

#[test]
fn each_step_has_the_name_and_the_lines_that_the_dump_gives_it() {
    let program = parse("h = x @ w\n\nsquares = h * h\nsum(exp(squares), axis=1)");
    let [x, w] = [(500, 32), (32, 32)].map(|shape| Array2::<f32>::from_elem(shape, 0.1));
    let inputs = inputs! { "x" => &x, "w" => &w };
    let profile = program.profile(&inputs).unwrap();
    let steps = Vec::from_iter(profile.steps.iter().map(|step| (&*step.name, &*step.lines)));
    assert_eq!(steps, [("matmul 0", &[1][..]), ("kernel 0", &[3, 4])]);
    let ir = program.dump(Stage::Ir, Format::Text, &inputs).unwrap();
    assert_mentions(&ir, &["matmul 0: over [500, 32, 32], from line 1", "from lines 3-4"]);
    assert_mentions(&profile.to_string(), &["matmul 0 over [500, 32, 32], from line 1", "GFLOP/s"]);

    let shares: f64 = profile.steps.iter().map(|step| step.share).sum();
    let time: f64 = profile.steps.iter().map(|step| step.time.as_secs_f64()).sum();
    assert!((shares - time / (time + profile.overhead.as_secs_f64())).abs() < 1e-9);
    let product = &profile.steps[0];
    let operations = product.gigaflops_per_second * product.time.as_nanos() as f64;
    assert_eq!(operations.round(), 2.0 * 500.0 * 32.0 * 32.0);
    assert!(profile.peak_gigabytes_per_second > 0.0 && profile.peak_gigaflops_per_second > 0.0);
}

#[test]
fn a_second_run_with_care_has_steps_of_its_own() {
    let program = parse("grad(x * log(x), x, order=2)");
    let is_careful = |x: f64| {
        let steps = program.profile(inputs! { "x" => &[x, 1.0] }).unwrap().steps;
        steps.iter().any(|step| step.name == "careful kernel 0")
    };
    assert!(is_careful(0.0) && !is_careful(0.5));
}

#[test]
fn a_program_built_in_rust_is_placed_in_its_file() {
    let graph = Graph::new();
    let (out, line) = (graph.input("x").exp(), line!());
    let profile = graph.program([("out", out)]).unwrap().profile(inputs! { "x" => 1.0 }).unwrap();
    assert_mentions(&profile.to_string(), &[&format!("profile.rs:{line}")]);
}

#[test]
fn the_reference_engine_has_nothing_to_time() {
    let program = parse("x").with_options(Options::default().engine(Engine::Reference)).unwrap();
    assert_eq!(program.profile(inputs! { "x" => 1.0 }).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn the_steps_of_a_loop_are_counted_together() {
    let text = "y = x\nfor _ in range(50):\n  y = sin(y)\nfor _ in range(7):\n  y = y @ w\ny";
    let [x, w] = [(500, 32), (32, 32)].map(|shape| Array2::<f32>::from_elem(shape, 0.01));
    let profile = parse(text).profile(inputs! { "x" => &x, "w" => &w }).unwrap();
    assert_mentions(
        &profile.to_string(),
        &["kernel 0 over [50, 500, 32], from the loop of line 3"],
    );
    let product = profile.steps.iter().find(|step| step.name == "matmul 0").unwrap();
    let operations = product.gigaflops_per_second * product.time.as_nanos() as f64;
    assert_eq!(operations.round(), 7.0 * 2.0 * 500.0 * 32.0 * 32.0);
}
