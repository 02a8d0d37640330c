//! A call can be cancelled in any phase, and leaves the program usable.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use gradfuse::{Engine, ErrorKind, Options, Program, Result, cancellable, inputs};
use ndarray::{Array1, Array2, arr0};

/// Runs `work` with a condition that holds from its `nth` asking, counted from 0.
fn cancelled_at<T>(nth: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let asked = Rc::new(Cell::new(0));
    cancellable(move || asked.replace(asked.get() + 1) >= nth, work)
}

#[test]
fn a_call_that_would_run_for_days_ends_on_any_number_of_threads() {
    let one = arr0(1.0);
    let long = one.broadcast(1usize << 26).unwrap();
    for (text, small) in [
        ("sum(sin(x[:, None] + x) * 0 + 1)", 9.0),
        ("sum(max(x[:, None] * x, axis=0))", 3.0),
        ("sum(x[:, None, None] * x[:, None] * x[:3])", 27.0),
    ] {
        for threads in [1, 2, 5] {
            let options = Options::default().threads(threads);
            let program = Program::parse(text).unwrap().with_options(options).unwrap();
            let error = cancelled_at(20, || program.run(inputs! { "x" => &long })).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Cancelled, "{text}: {error}");
            let outputs = program.run(inputs! { "x" => &[1.0; 3] }).unwrap();
            assert_eq!(outputs.get::<f64>("out").unwrap(), small);
        }
    }
}

#[test]
fn a_long_loop_ends_on_every_engine() {
    let bodies = ["x[0] * y[0] + 1 + 0 * y", "sin(y) + x", "cumsum(y) / 9", "y * x + log(x + t)"];
    for (body, lanes) in bodies.into_iter().flat_map(|body| [(body, 1), (body, 3000)]) {
        let text =
            format!("y = x\nfor _ in range(10**9):\n  for t in range(10**9):\n    y = {body}\ny");
        for engine in [Engine::Fused, Engine::Unfused, Engine::Reference] {
            let program = Program::parse(&text).unwrap();
            let program = program.with_options(Options::default().engine(engine)).unwrap();
            let x = Array1::from_elem(lanes, 0.5);
            let error = cancelled_at(50, || program.run(inputs! { "x" => &x })).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Cancelled, "{text}: {error}");
        }
    }
}

#[test]
fn a_long_matmul_ends() {
    let one = arr0(1.0f32);
    let wide = one.broadcast((1000, 1usize << 36)).unwrap();
    let program = Program::parse("x @ x.T").unwrap();
    let error = cancelled_at(3, || program.run(inputs! { "x" => &wide })).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
}

#[test]
fn a_matmul_ends_between_its_rows_on_the_reference_engine() {
    let options = Options::default().engine(Engine::Reference);
    let program = Program::parse("x @ x").unwrap().with_options(options).unwrap();
    let x = Array2::<f64>::ones((300, 300));
    let error = cancelled_at(100, || program.run(inputs! { "x" => &x })).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
}

#[test]
fn the_check_of_indices_ends_before_it_reaches_a_bad_one() {
    let mut indices = vec![0i64; 1 << 22];
    indices.push(7);
    let program = Program::parse("sum(take(x, i))").unwrap();
    let program = program.with_options(Options::default().threads(1)).unwrap();
    let run = || program.run(inputs! { "x" => &[1.0], "i" => &indices });
    assert_eq!(run().unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(cancelled_at(10, run).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn the_conversion_of_an_input_ends() {
    let counts: Vec<i32> = (0..1 << 22).collect();
    for threads in [1, 3] {
        let program = Program::parse("x[-1] + x[70000]").unwrap();
        let program = program.with_options(Options::default().threads(threads)).unwrap();
        let run = || program.run(inputs! { "x" => &counts });
        assert_eq!(run().unwrap().get::<f64>("out").unwrap(), 4_264_303.0);
        if threads == 1 {
            assert_eq!(cancelled_at(10, run).unwrap_err().kind(), ErrorKind::Cancelled);
        }
    }
}

#[test]
fn wherever_a_first_call_is_cancelled_the_next_is_right() {
    let text = format!("y = x\n{}grad(y, x)", "y = y + sin(y) / 1024\n".repeat(700));
    let x = Array1::linspace(0.0, 1.0, 50);
    for engine in [Engine::Fused, Engine::Reference] {
        let fresh = || Program::parse(&text)?.with_options(Options::default().engine(engine));
        let slopes =
            |program: &Program| program.run(inputs! { "x" => &x })?.take::<Vec<f64>>("out");
        let want = slopes(&fresh().unwrap()).unwrap();
        let is_cancelled = |&nth: &usize| {
            let program = fresh().unwrap();
            let outcome = cancelled_at(nth, || slopes(&program));
            assert_eq!(slopes(&program).unwrap(), want);
            outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Cancelled)).is_err()
        };
        let cancelled = (0..).step_by(5).take_while(is_cancelled).count();
        assert!(cancelled >= 3, "{engine:?} was cancelled in only {cancelled} places");
    }
}

#[test]
fn parsing_ends() {
    let text = "x = x + 1\n".repeat(20_000);
    assert_eq!(cancelled_at(0, || Program::parse(&text)).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_condition_covers_the_calls_inside_it_and_no_others() {
    let program = Program::parse("sum(x)").unwrap();
    let x = Array1::<f64>::ones(1 << 22);
    let total = || program.run(inputs! { "x" => &x })?.get::<f64>("out");
    let inner = cancellable(|| true, || cancellable(|| false, total));
    assert_eq!(inner.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(cancellable(|| false, total).unwrap(), x.len() as f64);
    assert_eq!(total().unwrap(), x.len() as f64);
}

#[test]
fn a_panic_of_the_condition_ends_the_call_and_reaches_the_caller() {
    let one = arr0(1.0);
    let long = one.broadcast(1usize << 26).unwrap();
    for threads in [1, 3] {
        let program = Program::parse("sum(sin(x[:, None] + x))").unwrap();
        let program = program.with_options(Options::default().threads(threads)).unwrap();
        let asked = Cell::new(0);
        let condition = move || {
            assert!(asked.replace(asked.get() + 1) != 20, "its own words");
            false
        };
        let call = || cancellable(condition, || program.run(inputs! { "x" => &long }));
        let cause = catch_unwind(AssertUnwindSafe(call)).unwrap_err();
        assert_eq!(cause.downcast_ref(), Some(&"its own words"));
    }
}
