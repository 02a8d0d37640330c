//! What a framework needs of the builder and of calls: names at run time, handles, shapes, places, caches, threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gradfuse::{
    Argument, ElementType, ErrorKind, Executor, Format, Graph, Input, Options, Program, Stage,
    Subscript, Value, arguments, cancellable, inputs,
};
use ndarray::{Array1, Array2, ArrayD, array};

fn evaluate(value: Value) -> gradfuse::Result<ArrayD<f64>> {
    let program =
        value.graph().program([("out", value.astype(ElementType::F64))])?.taking(["x"])?;
    program.run(inputs! { "x" => &array![[2.0, -1.0], [0.5, 3.0]] })?.take("out")
}

#[test]
fn a_call_by_name_is_the_same_call_in_text() {
    let graph = Graph::new();
    let x = graph.input("x");
    let call = |name, arguments: &[_]| graph.call(name, Vec::<Argument>::from(arguments)).handle();
    let keyword = Argument::keyword;
    let long = call("subtract", &arguments![(1i64 << 60) + 1, 1i64 << 60]);
    let cases = [
        ("x - 2.5", call("subtract", &arguments![x, 2.5])),
        ("-x", call("negative", &arguments![x])),
        ("x > array([0, 5])", call("greater", &arguments![x, [0, 5]])),
        ("~(x < 1)", call("logical_not", &arguments![x.less(1)])),
        ("x ** 2", call("power", &arguments![x, 2])),
        (
            "sum(x, axis=(0, 1), keepdims=True)",
            call("sum", &arguments![x, [0, 1], Argument::keyword("keepdim", true)]),
        ),
        ("clip(x, None, 1)", call("clip", &arguments![x, None::<f64>, 1])),
        (
            "concat([x, x.T], axis=-1)",
            call("concatenate", &arguments![vec![x, x.swapaxes(0, 1)], keyword("axis", -1)]),
        ),
        (
            "pad(x, ((1, 0), (0, 2)), mode='edge')",
            call("pad", &arguments![x, [[1, 0], [0, 2]], "edge"]),
        ),
        ("einsum('ij,jk->k', x, x)", call("einsum", &arguments!["ij,jk->k", x, x])),
        ("astype(x, int32)", call("astype", &arguments![x, "int32"])),
        (
            "x[::-1, None, 0]",
            call("getitem", &arguments![x, Subscript::every(-1), Subscript::NewAxis, 0]),
        ),
        ("x[[1, 1]]", call("getitem", &arguments![x, [1, 1]])),
        ("y = x; y[..., 1] = 7; y", call("setitem", &arguments![x, Subscript::Ellipsis, 1, 7])),
        ("astype(x, float16)", call("astype", &arguments![x, ElementType::F16])),
        (
            "x.ravel() * x.size",
            call("multiply", &arguments![graph.call("ravel", [x]), graph.call("size", [x])]),
        ),
        ("index_add(x, [0, 0], 0.5)", call("index_add", &arguments![x, [0, 0], 0.5f32])),
        ("stack(slogdet(x))", call("slogdet", &arguments![x])),
        ("grad(x**3, x, order=2)", call("grad", &arguments![x.pow(3), x, keyword("order", 2)])),
        ("astype(1, int64)", call("astype", &arguments![graph.value(long), "int64"])),
    ];
    for (text, handle) in cases {
        let parsed = graph.parse(text, []).unwrap()[0].1;
        assert_eq!(evaluate(graph.value(handle)).unwrap(), evaluate(parsed).unwrap(), "{text}");
    }
}

#[test]
fn a_wrong_call_by_name_is_a_fault_at_the_callers_line() {
    let (graph, other) = (Graph::new(), Graph::new());
    let x = graph.input("x");
    let faults = [
        (graph.call("sigmod", [x]), "did you mean `sigmoid`"),
        (graph.call("sum", arguments![x, Argument::keyword("axes", 0)]), "no parameter `axes`"),
        (graph.call("sum", arguments![x, 0.5]), "whole number"),
        (graph.call("exp", [x, x]), "takes 1 argument, not 2"),
        (graph.call("add", [x]), "takes 2 arguments, not 1"),
        (graph.call("add", arguments![x, Argument::keyword("b", x)]), "no keywords"),
        (graph.call("stack", [[Argument::keyword("axis", x)]]), "takes no keyword"),
        (x.flip(gradfuse::Axes::keep(0)), "only for reductions"),
        (graph.call("setitem", [x]), "at least 2 arguments"),
        (graph.call("exp", ["x"]), "found a string"),
        (graph.call("stack", [[x, other.input("x")]]), "another graph"),
        (graph.value(other.input("x").handle()), "a handle of another graph"),
    ];
    for (value, words) in faults {
        let error = evaluate(value).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(error.place(), Some(file!()));
    }
}

#[test]
fn errors_warnings_and_dumps_name_the_callers_own_places() {
    let (graph, inner) = (Graph::new(), Program::parse("a @ a[:1]").unwrap());
    let x = graph.input("x");
    let (nested, after) = graph.with_place("model.py", Some(12), || {
        (graph.with_place("node 3", None, || x.sum(5)), x.sum(6))
    });
    let inlined =
        graph.with_place("block", None, || graph.inline(&inner, [("a", x)])).unwrap()[0].1;
    let places =
        [(nested, "node 3", None), (after, "model.py", Some(12)), (inlined, "block", None)];
    for (value, place, line) in places {
        let error = evaluate(value).unwrap_err();
        assert_eq!((error.place(), error.line()), (Some(place), line));
        assert!(error.to_string().contains(&format!("--> {place}")), "{error}");
    }
    assert_eq!(evaluate(x.sum(7)).unwrap_err().line(), Some(line!() as usize));

    let zero = graph.with_place("unused\u{1b}", None, || x.sin().grad(x.cos()) + x.exp());
    let (program, inputs) =
        (graph.program([("zero", zero)]).unwrap(), inputs! { "x" => &[1.0, 2.0] });
    assert!(program.describe(&inputs).unwrap().warnings[0].place().unwrap().starts_with("unused"));
    let dump = program.dump(Stage::Ir, Format::Text, &inputs).unwrap();
    assert!(dump.contains("from unused") && !dump.contains('\u{1b}'), "{dump}");
}

#[test]
fn a_shape_is_known_as_soon_as_its_inputs_are_declared() {
    let graph = Graph::new();
    let x = graph.declare("x", ElementType::F32, &[10, 3]);
    let hidden = x.matmul(graph.input("w")).tanh();
    assert_eq!(hidden.known_shape().unwrap_err().message(), "the input `w` has no shape yet");
    let w = graph.declare("w", ElementType::F32, &[3, 4]);
    let picked = hidden.take(graph.declare("k", ElementType::I64, &[6]), 0);
    let [each] = graph.vmap([x], |[row]| {
        assert_eq!(row.known_shape().unwrap(), [3]);
        [row.matmul(w).sum(..).grad(w)]
    });
    let values = [picked, each, graph.arange(0, x.extent(0), 2), hidden.sum(..).hessian(w, 0)];
    let shapes = || values.map(|value| value.known_shape().unwrap());
    assert_eq!(shapes(), [&[6, 4][..], &[10, 3, 4], &[5], &[3, 4, 3, 4]]);
    assert_eq!((hidden + x).known_shape().unwrap_err().kind(), ErrorKind::Shape);

    let _ = graph.declare("x", ElementType::F32, &[7, 3]);
    assert_eq!(shapes(), [&[6, 4][..], &[7, 3, 4], &[4], &[3, 4, 3, 4]]);
    let deep = (0..200_000).fold(x, |x, _| x + 1);
    assert_eq!(deep.known_shape().unwrap(), [7, 3]);
}

#[test]
fn arrays_go_by_position_and_unused_ones_on_request() {
    let program = Program::parse("dead = c * 2; y = b - a; s = sum(y); return y, s").unwrap();
    assert_eq!(program.taking(["a"]).unwrap_err().message(), "the input `b` is missing");
    assert_eq!(
        program.taking(["a", "b", "a"]).unwrap_err().message(),
        "the input `a` is given twice"
    );
    let program = program.taking(["a", "extra", "b"]).unwrap();
    let given: [Input; 3] = [1.into(), (&[0u8; 5]).into(), (&[3.0, 5.0]).into()];

    let outputs = program.run_by_position(&given).unwrap();
    assert_eq!((outputs.shape("y").unwrap(), outputs.get::<f64>("s").unwrap()), (&[2][..], 6.0));
    let (mut y, mut s, mut prepared) = ([0.0; 2], 0.0, program.prepare());
    prepared.run_by_position(&given, &mut [(&mut y).into(), (&mut s).into()]).unwrap();
    assert_eq!((y, s), ([2.0, 4.0], 6.0));
    let error = prepared.run_by_position(&given, &mut [(&mut y).into()]).unwrap_err();
    assert_eq!(error.message(), "the program has 2 outputs, but is given 1");
}

fn run_lengths(program: &Program, lengths: usize) {
    for length in 1..=lengths {
        let outputs = program.run(inputs! { "x" => &vec![1.0; length] }).unwrap();
        assert_eq!(outputs.get::<f64>("out").unwrap(), 2.0 * length as f64);
    }
}

#[test]
fn a_cycle_of_shapes_stays_warm_and_a_longer_one_cools_gradually() {
    let program = Program::parse("sum(grad(x * x, x))").unwrap();
    (0..2).for_each(|_| run_lengths(&program, 500));
    let roomy = program.plan_cache();
    assert_eq!((roomy.plans, roomy.misses, roomy.hits, roomy.evictions), (500, 500, 500, 0));

    let limit = roomy.bytes * 9 / 10;
    let program = program.with_options(Options::default().max_plan_bytes(limit)).unwrap();
    (0..5).for_each(|_| run_lengths(&program, 500));
    let tight = program.plan_cache();
    assert!(
        tight.bytes <= limit && tight.evictions == tight.misses - tight.plans as u64,
        "{tight:?}"
    );
    assert!(tight.hits > 1500, "{tight:?}");

    let program = program.with_options(Options::default().max_plan_bytes(0)).unwrap();
    run_lengths(&program, 3);
    assert_eq!(program.plan_cache().plans, 1);
}

#[test]
fn no_executor_changes_a_bit_however_it_behaves() {
    let program = Program::parse("sum(tanh(x @ w) @ w, axis=0)").unwrap();
    let (x, w) = (
        Array2::from_shape_fn((20_000, 16), |(i, j)| (i + j) as f32 / 1e4),
        Array2::<f32>::eye(16) / 3.0,
    );
    let run = |options| -> Array1<f32> {
        program
            .with_options(options)
            .unwrap()
            .run(inputs! { "x" => &x, "w" => &w })
            .unwrap()
            .take("out")
            .unwrap()
    };
    let expected = run(Options::default().threads(1));
    assert_eq!(run(Options::default().executor(Executor::global_rayon())), expected);
    // The threads that it starts, and how often it calls the task itself.
    for (started, own) in [(2, 1), (0, 0), (3, 0), (9, 3)] {
        let asked = Arc::new(AtomicUsize::new(0));
        let seen = asked.clone();
        let executor = Executor::new(
            || 3,
            move |threads, task| {
                seen.store(threads, Ordering::Relaxed);
                std::thread::scope(|scope| {
                    (0..started).for_each(|_| drop(scope.spawn(task)));
                    (0..own).for_each(|_| task());
                });
            },
        );
        assert_eq!(run(Options::default().executor(executor)), expected);
        assert_eq!(asked.load(Ordering::Relaxed), 3);
    }
}

#[test]
fn a_call_on_an_executor_is_cancelled_from_another_thread() {
    let started = Arc::new(AtomicUsize::new(0));
    let seen = started.clone();
    let executor = Executor::new(
        || 2,
        move |_, task| {
            std::thread::scope(|scope| {
                scope.spawn(|| (started.store(1, Ordering::Relaxed), task()));
                task();
            });
        },
    );
    let program = Program::parse("sum(sin(x[:, None] * x))").unwrap();
    let program = program.with_options(Options::default().executor(executor)).unwrap();
    let x = vec![0.5; 1_000_000];
    let result = cancellable(
        move || seen.load(Ordering::Relaxed) == 1,
        || program.run(inputs! { "x" => &x }),
    );
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Cancelled);
}
