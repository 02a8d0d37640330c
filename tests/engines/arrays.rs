//! The array language: its values against NumPy's, its derivatives at their edges, and its refusals.

use std::sync::LazyLock;

use gradfuse::{DType, Engine, ErrorKind, Options};
use ndarray::{Array1, ArrayD, array};
use serde_json::Value;

use crate::common::*;

static DATA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/arrays.json")).unwrap());

fn stored<T>(array: &Value, read: fn(&Value) -> Option<T>) -> Option<ArrayD<T>> {
    let shape: Vec<usize> = serde_json::from_value(array["shape"].clone()).unwrap();
    let elements = array["elements"].as_array()?.iter().map(read).collect::<Option<_>>()?;
    ArrayD::from_shape_vec(shape, elements).ok()
}

/// A program on the inputs of `arrays.json`.
pub fn on_data(text: &str) -> Case {
    let inputs = DATA["inputs"].as_object().unwrap().iter();
    inputs.fold(Case::new(text), |case, (name, array)| match stored(array, Value::as_i64) {
        Some(wholes) => case.index(name, wholes),
        None => case.input(name, stored(array, Value::as_f64).unwrap()),
    })
}

pub fn programs() -> impl Iterator<Item = (&'static str, &'static Value)> {
    DATA["programs"].as_array().unwrap().iter().map(|row| (row["text"].as_str().unwrap(), row))
}

#[test]
fn each_program_gives_what_numpy_does() {
    each(programs(), |(text, row)| {
        let within = if row["type"].is_null() { Within::OfLargest(64.0) } else { Within::Exact };
        let case = on_data(text).expect("out", stored(row, Value::as_f64).unwrap(), within);
        for (options, dtype) in
            setups().flat_map(|options| DTYPES.map(|dtype| (options.clone().dtype(dtype), dtype)))
        {
            let outputs = case
                .program
                .with_options(options.clone())
                .unwrap()
                .run(case.inputs(dtype))
                .unwrap();
            case.assert_results(&results(&case.program, &outputs), &options, dtype);
            let expected = row["type"]
                .as_str()
                .map(|name| name.replace("float", "f").replace("int", "i").replace("ui", "u"));
            assert_eq!(
                outputs.element_types()[0].to_string(),
                expected.unwrap_or(dtype.to_string()),
                "{text}"
            );
            if row["type"] == "int64" {
                let wholes = outputs.get::<ndarray::ArrayViewD<i64>>("out").unwrap();
                assert_eq!(
                    wholes,
                    stored(row, Value::as_i64).unwrap(),
                    "{}",
                    case.context("", &options, dtype)
                );
            }
        }
    });
}

#[test]
fn each_program_has_the_derivatives_that_differences_give() {
    each(programs().filter(|(_, row)| row["type"].is_null()), |(text, _)| {
        let (statements, last) = text.rsplit_once("; ").unwrap_or(("", text));
        let is_float = |name: &&String| stored(&DATA["inputs"][name], Value::as_i64).is_none();
        for input in Case::new(text).program.inputs().iter().filter(is_float) {
            let slopes = format!(
                "g = grad(z, {input}, order=2); f = jvp(z, {input}, cos({input}), order=2)"
            );
            // Off the eighths, where elements tie.
            let case = on_data(&format!("{statements}\nz = arctan({last})\n{slopes}\nreturn g, f"));
            let rng = std::cell::RefCell::new(fastrand::Rng::with_seed(3));
            let case = case.map_arrays(|array| {
                array + uniform(&mut rng.borrow_mut(), array.shape(), 0.01, 0.11)
            });
            let check = case.program.check(case.inputs(DType::F64)).unwrap();
            assert!(!check.to_string().contains("MISMATCH"), "{check}\nfor\n{}", case.text);
        }
    });
}

#[test]
fn products_have_their_derivatives_at_zeros() {
    let text = "p = prod(x); c = sum(cumprod(x)); gp = grad(p, x); gc = grad(c, x)
        hp = grad(gp[1], x); return gp, gc, hp";
    let case = Case::new(text).input("x", [2.0, 0.0, 3.0, 0.0]);
    case.exactly("gp", [0.0; 4])
        .exactly("gc", [1.0, 8.0, 0.0, 0.0])
        .exactly("hp", [0.0, 0.0, 0.0, 6.0])
        .holds();
}

#[test]
fn norms_and_deviations_have_no_slope_at_zero() {
    let text = "a = grad(norm(x, axis=1), x); b = grad(std(x, axis=1), x); c = grad(norm(x[0], 3), x, order=2)
        return a, b, c";
    (Case::new(text).input("x", array![[0.0, 0.0], [-3.0, 4.0]]))
        .closely("a", array![[0.0, 0.0], [-0.6, 0.8]])
        .closely("b", array![[0.0, 0.0], [-0.5, 0.5]])
        .exactly("c", Array::zeros(vec![2, 2]))
        .holds();
}

#[test]
fn logarithms_of_sums_keep_their_digits() {
    let case = Case::new("a = log_softmax(x); b = logcumsumexp(y); return a, b");
    (case.input("x", [1e8, 1e8]).input("y", [-INF, -2000.0, 0.0, 2000.0]))
        .closely("a", [-std::f64::consts::LN_2; 2])
        .exactly("b", [-INF, -2000.0, 0.0, 2000.0])
        .holds();
}

#[test]
fn a_long_running_sum_does_not_drift_and_has_the_same_bits_on_any_threads() {
    let count = 1 << 20;
    for dtype in DTYPES {
        let term = if dtype == DType::F32 { f64::from(0.1f32) } else { 0.1 };
        let sums = Array1::from_shape_fn(count, |at| (at + 1) as f64 * term);
        let case = Case::new("cumsum(x)").input("x", Array1::from_elem(count, term));
        let case = case.expect("out", sums, Within::Epsilons(1.0));
        [Options::default(), reference()].iter().for_each(|options| case.holds_on(options, dtype));

        let x = uniform(&mut fastrand::Rng::with_seed(0), &[700, 650], -1.0, 1.0);
        let case = Case::new("cumsum(exp(x), axis=0) + cumsum(sin(x), axis=1)").input("x", x);
        let [one, four] =
            [1, 4].map(|threads| case.run(&Options::default().threads(threads), dtype));
        assert_eq!(one, four);
    }
}

#[test]
fn a_running_sum_carries_infinities_and_the_sign_of_zero() {
    let case = Case::new("cumsum(x)").input("x", [-0.0, -0.0, 1.0, INF, 1.0, -INF, 1.0]);
    case.expect("out", [-0.0, -0.0, 1.0, INF, INF, NAN, NAN], Within::Bits).holds();
}

#[test]
fn an_update_changes_only_its_own_name() {
    let text =
        "y = x; view = y[1:]; y[1] = 5; y[2] *= 2; g = grad(sum(y * y), x); return x, y, view, g";
    (Case::new(text).input("x", [1.0, 2.0, 3.0]))
        .exactly("x", [1.0, 2.0, 3.0])
        .exactly("y", [1.0, 5.0, 6.0])
        .exactly("view", [2.0, 3.0])
        .exactly("g", [2.0, 0.0, 24.0])
        .holds();
}

#[test]
fn einsum_takes_a_chain_in_a_cheap_order() {
    let case = Case::new("einsum('ij,jk,k->i', x, x, v)")
        .input("x", Array::ones(vec![300, 300]))
        .input("v", [1.0; 300]);
    let dump = case
        .program
        .dump(gradfuse::Stage::Grad, gradfuse::Format::Text, case.inputs(DType::F64))
        .unwrap();
    assert!(!dump.contains("matmul") && !dump.contains("300, 300, 300"), "{dump}");
    case.exactly("out", [90_000.0; 300])
        .holds_on(&Options::default().engine(Engine::Fused), DType::F32);
}

#[test]
fn what_does_not_fit_is_refused_with_its_cause_and_line() {
    use ErrorKind::*;
    let rows = [
        ("zeros(v[0])", Program, "fixed in the text or follows from a shape"),
        ("zeros(len(x) / 2)", Shape, "whole number, not 1.5"),
        ("zeros(-1)", Shape, "cannot be negative"),
        ("zeros((1e9, 1e9, 1e9))", Limit, "too many elements"),
        ("arange(1e30)", Limit, "too many elements"),
        ("arange(0, 1, 0)", Shape, "has no length"),
        ("len(v[0])", Shape, "no `len`"),
        ("array([[1, 2], [3]])", Shape, "cannot stack"),
        ("p, q = x; p", Shape, "cannot unpack"),
        ("x[v]", Index, "`v` must be an array of integers"),
        ("x[k / 2]", Program, "astype"),
        ("x[x > 0]", Program, "where(mask, a, b)"),
        ("x[k, j[:, 0]]", Shape, "do not broadcast"),
        ("x[k + 1]", Index, "an index is 3, which is out of range for axis 0 of extent 3"),
        ("x[0 * k, 3 * k]", Index, "axis 1 of extent 4"),
        ("x[:0][argmax(v)]", Index, "every index is out of range"),
        ("x[astype(v * nan, int64) % 2]", Index, "NaN"),
        ("x[clip(astype(v * nan, int32), 0, 1)]", Index, "NaN"),
        ("x[0 * astype(v * nan, int64)]", Index, "NaN"),
        ("x[0] = long; x", Shape, "does not broadcast"),
        ("x[x > 0] = long; x", Shape, "where(mask, values, x)"),
        ("x[k - 3] = 0; x", Index, "is -4"),
        ("x[:: len(x) - 3]", Program, "cannot be 0"),
        ("argmax(x[:0])", Shape, "has no value"),
        ("argmax(t, (0, 1))", Shape, "one axis"),
        ("norm(x, 2)", Shape, "no norm of order 2"),
        ("searchsorted(x, v)", Shape, "searches a vector"),
        ("take_along_axis(x, k)", Shape, "does not fit"),
        ("squeeze(x, 0)", Shape, "cannot be squeezed"),
        ("pad(t, ((1, 1), (1, 1)))", Shape, "4 widths"),
        ("pad(x[:0], 1, 'wrap')", Shape, "nothing to pad with"),
        ("tile(x, (1e12, 1e12))", Limit, "too many elements"),
        ("repeat(v, [1, 2])", Shape, "2 counts"),
        ("cross(v, v)", Shape, "3 coordinates"),
        ("det(x)", Shape, "square matrices"),
        ("solve(a, t[:, 0])", Shape, "b[..., None]"),
        ("einsum('ij,j', x)", Program, "for 2 arrays"),
        ("einsum('ij,ij', x, wide)", Shape, "does not fit"),
        ("einsum('ij->k', x)", Program, "in an array too"),
        ("einsum('i1', x)", Program, "'1'"),
    ];
    each(rows.into_iter(), |(text, kind, words)| {
        for options in setups() {
            let error = on_data(&format!("\n{text}")).try_run(&options, DType::F64).unwrap_err();
            assert!(error.to_string().contains(words), "{text}\n{error}");
            assert_eq!((error.kind(), error.line()), (kind, Some(2)), "{text}");
        }
    });
}
