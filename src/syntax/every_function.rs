//! Walks every function that text can call, and every primitive. Each must have a reference value and a
//! reference derivative in `tests/data/functions.json`, and a line in the docs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ndarray::{Array1, Array2, ArrayD};
use serde_json::Value;

use super::builtin::Builtin;
use crate::graph::{Binary, Comparison, Unary};
use crate::{DType, ElementType, Engine, Format, Input, Options, Outputs, Program, Stage};

static DATA: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../tests/data/functions.json")).unwrap()
});

/// Conversions and arithmetic on wholes are exact, and `jit/tests/conversions.rs` checks them.
fn primitives() -> impl Iterator<Item = &'static str> {
    let unary = Unary::ALL.iter().filter(|it| !it.is_conversion()).map(|function| function.name());
    let binary = Binary::ALL.iter().filter(|it| !it.is_whole()).map(|function| function.name());
    unary.chain(binary).chain(Comparison::ALL.iter().map(|comparison| comparison.name()))
}

fn names() -> BTreeSet<&'static str> {
    Builtin::names().chain(primitives()).collect()
}

fn row(name: &str) -> &'static Value {
    let row = &DATA["functions"][name];
    assert!(
        row.is_object(),
        "`{name}` has no reference: add it to tests/data/functions.py, and run that"
    );
    row
}

fn text(name: &str) -> &'static str {
    row(name)["text"].as_str().unwrap()
}

fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

fn input(name: &str) -> Array2<f64> {
    let rows: Vec<[f64; 2]> = serde_json::from_value(DATA["inputs"][name].clone()).unwrap();
    rows.into()
}

/// Gives `use_them` the inputs that the program takes.
fn with_inputs<T>(program: &Program, use_them: impl Fn(&[(&str, Input)]) -> T) -> T {
    let floats = ["x", "y", "v", "w"].map(|name| (name, input(name)));
    let index: Array1<i64> = numbers(&DATA["index"]).iter().map(|&index| index as i64).collect();
    let floats = floats.iter().map(|(name, array)| (*name, Input::from(array)));
    let mut inputs: Vec<_> = floats.chain([("i", Input::from(&index))]).collect();
    inputs.retain(|(name, _)| program.inputs().iter().any(|taken| taken == name));
    use_them(&inputs)
}

fn widened(outputs: &Outputs, name: &str) -> ArrayD<f64> {
    match outputs.element_types()[0] {
        ElementType::F32 => outputs.get::<ndarray::ArrayViewD<f32>>(name).unwrap().mapv(f64::from),
        _ => outputs.get::<ndarray::ArrayViewD<f64>>(name).unwrap().to_owned(),
    }
}

/// Asserts that the output `out` of `program` is the `column` of a function's row, in every way to run it.
fn assert_gives(name: &str, column: &str, program: &str) {
    let want = numbers(&row(name)[column]);
    let shape: Vec<usize> = serde_json::from_value(row(name)["shape"].clone()).unwrap();
    for engine in [Engine::Reference, Engine::Fused] {
        for (dtype, epsilon) in [(DType::F32, f32::EPSILON.into()), (DType::F64, f64::EPSILON)] {
            let options = Options::default().engine(engine).dtype(dtype);
            let program = Program::parse(program).unwrap().with_options(options).unwrap();
            let got = with_inputs(&program, |inputs| widened(&program.run(inputs).unwrap(), "out"));
            assert_eq!(got.shape(), shape, "the {column} of `{name}`");
            let is_close =
                |(got, want): (&f64, &f64)| (got - want).abs() <= 32.0 * epsilon * want.abs();
            assert!(
                got.iter().zip(&want).all(is_close),
                "the {column} of `{name}` is {got}, not {want:?}, in {dtype} on {engine:?}"
            );
        }
    }
}

#[test]
fn each_has_its_reference_value() {
    for name in names() {
        assert_gives(name, "value", &format!("out = {}", text(name)));
    }
}

#[test]
fn each_has_its_reference_derivative_in_forward_mode() {
    for name in names() {
        let program = format!("z = {}; out = jvp(z, x, v) + jvp(z, y, w)", text(name));
        assert_gives(name, "slope", &program);
    }
}

/// A gradient is linear in its head, so its own gradient to the head is the same slope.
#[test]
fn each_has_its_reference_derivative_in_reverse_mode() {
    for name in names() {
        let along = "sum(grad(z, x, head=h) * v) + sum(grad(z, y, head=h) * w)";
        let program = format!("z = {}; h = ones_like(z); out = grad({along}, h)", text(name));
        assert_gives(name, "slope", &program);
    }
}

#[test]
fn each_reference_uses_the_function_that_it_is_for() {
    for name in Builtin::names() {
        assert!(
            text(name).contains(&format!("{name}(")),
            "`{}` does not call `{name}`",
            text(name)
        );
    }
    for function in Unary::ALL.iter().filter(|it| it.is_internal() && !it.is_conversion()) {
        let program = Program::parse(text(function.name())).unwrap();
        let dump = with_inputs(&program, |inputs| program.dump(Stage::Grad, Format::Text, inputs));
        assert!(dump.unwrap().contains(function.name()), "no reference uses {function:?}");
    }
}

/// The words and operators that stand as code in the tables of a page.
fn documented(page: &str) -> BTreeSet<&str> {
    let rows = page.lines().filter(|line| line.starts_with('|'));
    let code = rows.flat_map(|row| row.split('`').skip(1).step_by(2));
    code.flat_map(|code| code.split('(').next().unwrap_or_default().split(' ')).collect()
}

#[test]
fn each_has_a_line_in_the_docs() {
    let language = documented(include_str!("../../docs/program-format.md"));
    let dumps = documented(include_str!("../../docs/debugging.md"));
    for name in names() {
        let is_internal = Unary::ALL.iter().any(|it| it.is_internal() && it.name() == name);
        let is_there = if is_internal {
            dumps.contains(name)
        } else if Builtin::named(name).is_some() {
            language.contains(name)
        } else {
            let is_operator = |word: &&str| word.chars().all(|it| it.is_ascii_punctuation());
            text(name)
                .split(' ')
                .rfind(is_operator)
                .is_some_and(|operator| language.contains(operator))
        };
        assert!(is_there, "the docs do not list `{name}`");
    }
}

/// A released program may call an input, a value or a function by any name that was not reserved.
#[test]
fn each_name_that_is_not_reserved_is_still_free() {
    let words = "bool uint8 int32 int64 int float float16 bfloat16 float32 float64 scipy special linalg \
                 shape size ndim mT r";
    let names = Builtin::names().filter(|name| !super::scope::RESERVED.contains(name));
    for name in names.chain(words.split(' ')) {
        for (text, input) in [
            (format!("{name} * 2"), name),
            (format!("maximum({name}, 0) + {name}.T"), name),
            (format!("def f(a): return 2 * a\nf({name})"), name),
            (format!("{name} = 2 * x; out = {name}"), "x"),
            (format!("def {name}(a): return 2 * a\n{name}(x)"), "x"),
            (format!("def f({name}): return 2 * {name}\nf({name}=x)"), "x"),
        ] {
            let program = Program::parse(&text).unwrap_or_else(|error| panic!("{error}"));
            let program =
                program.with_options(Options::default().engine(Engine::Reference)).unwrap();
            assert_eq!(
                program.run([(input, Input::from(3.0))]).unwrap().get::<f64>("out").unwrap(),
                6.0,
                "{text}"
            );
        }
    }
}
