//! Jets against plain nested reverse mode, on seeded random programs.

use fastrand::Rng;
use ndarray::ArrayD;

use super::Care;
use super::recorder::{self, record};
use crate::costs::derivatives::REVERSE_GROWTH;
use crate::element::{DType, ElementType};
use crate::lower::{InputType, lower};
use crate::{reference, syntax};

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Best,
    NestedReverse,
}

const SHAPES: [(&str, &[usize]); 5] =
    [("a", &[3, 4]), ("b", &[4]), ("c", &[3, 1]), ("s", &[]), ("w", &[4, 4])];

/// Each keeps the shape [3, 4] of `$`, and `#` is any other value that broadcasts to it.
const STEPS: &[&str] = &[
    "tanh($)",
    "sin($) * #",
    "exp(-$ * $)",
    "sqrt(1 + $**2)",
    "$ / (2 + cos(#))",
    "log1p($ * $) - #",
    "(1.5 + sin($))**cos(#)",
    "(2 + tanh($))**-1.5",
    "hypot($, 2 + tanh(#))",
    "arctan2($, 2 + sin(#))",
    "logaddexp($, #)",
    "gelu($) + silu(#)",
    "sigmoid($) * erf(#)",
    "arcsinh($) + arctan(#)",
    "arcsin(tanh($) / 2)",
    "cbrt(2 + sin($))",
    "lgamma(2 + sin($))",
    "1 / (1 + exp(-$)) + #",
    "where(# > 0.1, sin($), $ * $)",
    "maximum($, sin(#))",
    "clip($, -0.4, 0.6) * $",
    "abs($) * #",
    "$ * stop_gradient(#)",
    "$ - mean($ * #, axis=0)",
    "$ * sum($, axis=1, keepdims=True) / 4",
    "softmax($)",
    "# * logsumexp($, axis=1, keepdims=True) + $",
    "sin(logsumexp($, axis=0)) * $",
    "$ * max($, axis=0)",
    "tanh($ @ w)",
    "$[::-1] * $",
    "sin($[:, :1]) * $[:, 2:3] + #",
    "broadcast_like(exp($[::2][1]), a)",
    "concat([$[:, 1::2], $[:, ::-2]], axis=1)",
    "concat([$[1:], sin($[:1])])",
    "reshape(transpose($), (3, 4)) * $",
];

fn random_program(random: &mut Rng) -> String {
    let mut lines = vec!["v0 = a * b + c * s".to_owned()];
    let mut others: Vec<String> = ["a", "b", "c", "s", "v0"].map(String::from).into();
    for position in 1..=8 {
        let last = format!("v{}", position - 1);
        let mut other = || others[random.usize(..others.len())].clone();
        let first = other();
        let second = other();
        let value = match (position % 2 == 0 && position > 2, random.usize(..4)) {
            (false, _) => {
                STEPS[random.usize(..STEPS.len())].replace('$', &last).replace('#', &first)
            }
            (true, 0) => {
                let direction = ["sin", "ones_like"][random.usize(..2)];
                format!("jvp({last}, {first}, {direction}({first}), order=2)")
            }
            (true, 1) => format!("grad({last}, {first}, head={second})"),
            (true, order) => format!("grad({last}, {first}, order={})", order - 1),
        };
        lines.push(format!("v{position} = tanh({value}) + sin({last}) / 4"));
        others.push(format!("v{position}"));
    }
    lines.join("\n")
}

fn evaluate(text: &str, strategy: Strategy, seed: u64) -> (ArrayD<f64>, usize) {
    let source = syntax::parse("test", text).unwrap();
    let mut random = Rng::with_seed(seed);
    let shape_of = |name: &String| {
        SHAPES.iter().find(|(known, _)| known == name).map_or(&[5][..], |&(_, shape)| shape)
    };
    let shapes = source.inputs.iter().map(shape_of);
    let inputs: Vec<_> = shapes
        .map(|shape| ArrayD::from_shape_simple_fn(shape, || 2.0 * random.f64() - 1.0))
        .collect();
    let types = inputs
        .iter()
        .map(|input| InputType { shape: input.shape().into(), element: ElementType::F64 });
    let lowered = lower(
        &source,
        &crate::lower::Outline::new(&source),
        &types.collect::<Vec<_>>(),
        DType::F64,
    )
    .unwrap();
    let is_plain_reverse = strategy == Strategy::NestedReverse;
    let strategy = recorder::Strategy { is_plain_reverse, ..Default::default() };
    let flat = record(&lowered, Care::Fast, strategy).unwrap().expanded.flat;
    let given = Vec::from_iter(
        inputs.into_iter().map(|numbers| reference::Given { numbers, wholes: None }),
    );
    (reference::run(&flat, &source, &given).unwrap().remove(0), flat.operations())
}

fn assert_close(got: &ArrayD<f64>, expected: &ArrayD<f64>, text: &str) {
    let is_close =
        |(got, expected): (&f64, &f64)| (got - expected).abs() <= 1e-9 * (1.0 + expected.abs());
    assert!(got.iter().zip(expected).all(is_close), "{text}\n{got}\nis not\n{expected}");
}

#[test]
fn jets_agree_with_nested_reverse_mode() {
    for seed in 0..150 {
        let text = random_program(&mut Rng::with_seed(seed));
        let [jets, nested] = [Strategy::Best, Strategy::NestedReverse]
            .map(|strategy| evaluate(&text, strategy, seed).0);
        assert_close(&jets, &nested, &text);
    }
}

/// Jets along two directions merge, and are then expanded in the order in which the directions were made.
#[test]
fn each_step_has_the_same_mixed_derivatives_in_either_order() {
    let endings = [
        "grad(sin(grad(y, v)), s)",
        "jvp(grad(y, v), b, cos(b))",
        "grad(sin(jvp(y, v, a)), v)",
        "jvp(y, v, a) + jvp(grad(y, v), v, a)",
        "grad(y, v) + grad(jvp(y, v, a), v) + jvp(jvp(y, b, b), v, a)",
    ];
    for step in STEPS {
        for ending in endings {
            let step = step.replace('$', "v").replace('#', "c");
            let text = format!("v = a * b * s\ny = {step}\n{ending}");
            let [jets, nested] = [Strategy::Best, Strategy::NestedReverse]
                .map(|strategy| evaluate(&text, strategy, 0).0);
            assert_close(&jets, &nested, &text);
        }
    }
}

#[test]
fn jets_take_a_fraction_of_the_operations() {
    let text = "grad(exp(sin(x)) / (1 + x * x), x, order=8)";
    let [jets, nested] =
        [Strategy::Best, Strategy::NestedReverse].map(|strategy| evaluate(text, strategy, 0));
    assert_close(&jets.0, &nested.0, text);
    assert!(jets.1 * 5 < nested.1, "{} operations against {}", jets.1, nested.1);
}

#[test]
fn every_way_of_typing_a_high_order_has_a_polynomial_cost() {
    let forms = [
        ("u = exp(sin(a)) / (1 + a * a)", "u = jvp(u, a, cos(a * #))"),
        ("u = exp(sin(x * y)) / (3 + z * x)", "u = grad(u, x) + grad(u, y) * # + grad(u, z)"),
        ("h = b[::2]; u = exp(sin(h)) / (1 + h * h)", "u = grad(u, b) * #"),
        ("h = reshape(a, (2, 6)); u = exp(sin(h)) / (1 + h * h)", "u = grad(u, a) * #"),
        ("u = sum(tanh(a @ w), axis=1)", "u = grad(u, a)[:, 0] * #"),
    ];
    for (start, step) in forms {
        let text = |order: usize| {
            (1..=order).fold(start.to_owned(), |text, k| {
                text + "\n" + &step.replace('#', &format!("1.{k}"))
            })
        };
        let [jets, nested] = [Strategy::Best, Strategy::NestedReverse]
            .map(|strategy| evaluate(&text(4), strategy, 0).0);
        assert_close(&jets, &nested, step);
        let [low, high] = [6, 12].map(|order| evaluate(&text(order), Strategy::Best, 0).1);
        assert!(high < 50 * low, "{step}: {low} operations at order 6, and {high} at 12");
    }
}

/// Run it with `--nocapture` to see the figures that `costs` quotes.
#[test]
fn nested_reverse_passes_grow_exponentially_but_no_faster_than_the_costs_assume() {
    let forms = [
        ("u = exp(sin(x)) / (1 + x * x)", "\nu = grad(u, x)"),
        ("u = sum(tanh(tanh(a @ w) @ w), axis=1)", "\nu = grad(u, a)[:, 0]"),
    ];
    for (start, step) in forms {
        let [low, high] = [3, 7].map(|order| {
            evaluate(&(start.to_owned() + &step.repeat(order)), Strategy::NestedReverse, 0).1
        });
        let growth = (high as f64 / low as f64).powf(0.25);
        println!("{start}: operations grow by {growth:.2} for each order");
        assert!((2.0..=REVERSE_GROWTH).contains(&growth), "{start}: {growth}");
    }
}
