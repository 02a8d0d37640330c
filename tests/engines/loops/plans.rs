//! What loops cost, and that the ways of making them cheap change no result.

use gradfuse::{DType, Engine, Format, Input, Options, Program, Stage};
use ndarray::{Array1, array};

use crate::common::*;

#[test]
fn high_orders_cost_the_square_of_the_order() {
    let case = |order: usize| {
        let text = format!(
            "y = 1\nfor _ in range(40):\n  y = y * exp(x / 40)\nd = grad(y, x, order={order})"
        );
        Case::new(&text).input("x", [0.5, -1.0])
    };
    for order in [8, 16] {
        let expected = array![0.5f64, -1.0].exp();
        case(order).expect("d", expected, Within::Epsilons(2000.0)).holds_compiled(DType::F64);
        assert!(case(order).operations() <= 3 * order * order, "{}", case(order).operations());
    }
}

const SMOOTHING: &str = "level = 0\nfor r in data:\n  level = level + x * (log1p(r) - level)";

fn described(text: &str, x: &[usize], steps: usize) -> gradfuse::Description {
    let shapes =
        [("data", Input::placeholder::<f64>(&[steps])), ("x", Input::placeholder::<f64>(x))];
    Program::parse(text).unwrap().describe(shapes).unwrap()
}

#[test]
fn with_few_parameters_neither_code_nor_memory_grows_with_the_count() {
    let text = format!("{SMOOTHING}\nreturn hessian(sum(level), x), grad(level, x)");
    let [short, long] = [1 << 16, 1 << 30].map(|steps| described(&text, &[3], steps));
    assert_eq!((short.operations, short.kernels), (long.operations, long.kernels));
    assert_eq!(short.bytes_allocated, long.bytes_allocated);

    let counted = "y = x\nfor t in range(len(data)):\n  y = y + sin(t * x)\nreturn grad(y, x)";
    let [short, long] = [1 << 16, 1 << 31].map(|steps| described(counted, &[], steps));
    assert_eq!(short.bytes_allocated, long.bytes_allocated);
}

#[test]
fn a_long_reverse_pass_keeps_checkpoints() {
    let text = "s = x\nfor r in data:\n  s = s + (roll(s, 1) - s) * r\nreturn grad(sum(s * s), x)";
    let (lanes, steps) = (1000, 1_000_003);
    let kept = described(text, &[lanes], steps).bytes_allocated as usize / (8 * lanes);
    assert!(kept <= 3 * steps.isqrt() + 20, "{kept}");
}

#[test]
fn checkpoints_change_no_gradient() {
    // Past 32 MB of carries, with a count that no segment divides. Each lane is a problem of its own.
    let (lanes, steps) = (40_000, 107);
    let text = "s = x; path = []\nfor r in data:\n  s = sin(s + r)\n  path.append(s[0])
        \ny = sum(s * s) + sum(stack(path)**2)\ng = grad(y, data)\nreturn g, grad(sum(g * data), data)";
    let data = Array1::linspace(0.5, 1.5, steps);
    let many =
        Case::new(text).input("x", Array1::from_elem(lanes, 0.25)).input("data", data.clone());
    assert!(many.dump().contains("loop 1.0"));
    let one = many.with_text(&text.replace("sum(s * s)", "40000 * sum(s * s)")).input("x", [0.25]);
    for (name, expected) in one.run(&reference(), DType::F64) {
        let case = many.clone().expect(&name, expected, Within::OfLargest(1e4));
        case.holds_on(&Options::default(), DType::F64);
    }
}

#[test]
fn costly_functions_move_out_of_a_single_recurrence() {
    let text =
        "v = 1; y = 0; path = []\nfor r in data:\n  y = y + log(v) + r\n  path.append(exp(-v))
        \n  v = x * v + sin(r)**2\nreturn y, stack(path), grad(y, x)";
    // The longest is cut into segments, with some steps left over.
    for steps in [7, 1000, 20_011] {
        let case = Case::new(text).input("x", 0.5).input("data", Array1::linspace(0.5, 2.0, steps));
        case.assert_agrees_with(&case);
        let dump = case.program.dump(Stage::Ir, Format::Text, case.inputs(DType::F64)).unwrap();
        let mut recurrences =
            dump.split("\n\n").filter(|part| part.contains("in registers")).peekable();
        assert!(recurrences.peek().is_some(), "{dump}");
        assert!(
            recurrences.all(|part| ["= log", "= sin", "= exp"].iter().all(|it| !part.contains(it))),
            "{dump}"
        );
    }
}

#[test]
fn a_sum_over_many_steps_keeps_its_digits_and_stores_no_row() {
    let text = "s = x; path = []\nfor r in data:\n  s = s * r\n  path.append(s)\ny = sum(stack(path), axis=0)";
    let x = Array1::from_shape_fn(70, |at| if at == 0 { INF } else { f64::from(0.1f32) });
    let case = Case::new(text).input("x", x.clone()).input("data", Array1::ones(100_000));
    let case = case.expect("y", x * 1e5, Within::Epsilons(2.0));
    widths(Engine::Fused).for_each(|options| case.holds_on(&options, DType::F32));
    assert!(described(text, &[70], 100_000).bytes_allocated < 1 << 16);
}

#[test]
fn a_batch_has_the_same_bits_on_any_number_of_threads_and_in_any_layout() {
    let program =
        Program::parse("s = 0\nfor r in data:\n  s = sin(s * x + r)\nreturn grad(s, x)").unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let (x, data) =
        (uniform(&mut rng, &[3, 1], 0.0, 1.0), uniform(&mut rng, &[40, 2999], -1.0, 1.0));
    let turned = data.t().as_standard_layout().into_owned();
    let run = |threads: usize, data: Input| {
        let program = program.with_options(Options::default().threads(threads)).unwrap();
        results(&program, &program.run([("x", Input::from(&x)), ("data", data)]).unwrap())
    };
    assert_eq!(run(1, Input::from(&data)), run(5, Input::from(&data)));
    assert_eq!(run(1, Input::from(&data)), run(2, Input::from(turned.t())));
}

#[test]
fn a_body_with_thousands_of_live_values_runs_on_one_vector_of_lanes() {
    let there = (0..2100).map(|link| format!("  v{} = v{link} + y\n", link + 1));
    let back = (0..2100).rev().map(|link| format!("  z = v{link} - z\n"));
    let body = String::from_iter(there.chain(["  z = v2100\n".to_owned()]).chain(back));
    let text = format!("y = x\nfor _ in range(2):\n  v0 = y\n{body}  y = z / 1051\ny");
    let x = Array1::range(0.0, 16.0, 1.0);
    let case = Case::new(&text).input("x", &x).exactly("out", &x);
    widths(Engine::Fused).for_each(|options| case.holds_on(&options, DType::F32));
}

#[test]
fn nested_loops_with_many_carries_are_planned_without_a_walk_for_each_carry() {
    let headers = String::from_iter(
        (0..10).map(|depth| format!("{}for _ in range(2):\n", " ".repeat(depth))),
    );
    let step =
        "a, b, c, d, e, f, g, h = sin(b), sin(c), sin(d), sin(e), sin(f), sin(g), sin(h), sin(a)";
    let start =
        "a = x; b = x + 1; c = x + 2; d = x + 3; e = x + 4; f = x + 5; g = x + 6; h = x + 7";
    let end = "y = a + b + c + d + e + f + g + h; slope = grad(sin(x), x); return y, slope";
    let case = Case::new(&format!("{start}\n{headers}{:10}{step}\n{end}", ""));
    let settled = |start: i32| (0..1024).fold(f64::from(start), |x, _| x.sin());
    let case =
        case.input("x", 1.0).expect("y", (1..9).map(settled).sum::<f64>(), Within::Epsilons(1e4));
    case.holds_on(&Options::default(), DType::F64);
}
