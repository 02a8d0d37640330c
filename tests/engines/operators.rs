//! `jacobian`, `hessian` and `laplacian`, against derivatives along single directions.

use gradfuse::{DType, ErrorKind, Input, Options, Program};
use ndarray::{Array1, Array2, array};

use crate::arrays::{on_data, programs};
use crate::common::*;
use crate::generator::{ARRAYS, Generator, REARRANGING, TENSOR, seeds};

/// `case` with these lines after its own, in which `y` is its last output and `$` is the input `x`.
fn followed_by(case: &Case, x: &str, lines: &str) -> Case {
    let (body, last) = case
        .text
        .rsplit_once("\nreturn ")
        .or(case.text.rsplit_once("; "))
        .unwrap_or(("", &case.text));
    let y = if case.text.contains("\nreturn ") { last.rsplit(", ").next().unwrap() } else { last };
    case.with_text(&format!(
        "{body}\nresult = {y}\n{}",
        lines.replace('#', "result").replace('$', x)
    ))
}

/// Holds each operator of the last output of `case` to `jvp`s, and so too a gradient through it.
fn assert_operators(case: &Case, x: &str) {
    let directions = "p = cos(arange($.size) * 1.7); q = sin(arange($.size) + 0.5)";
    let by_operators = format!(
        "{directions}
         slope = jacobian(#, $).reshape(#.shape + ($.size,)) @ p
         square = hessian(#, $).reshape(#.shape + ($.size, $.size))
         bend = square @ p @ q
         total = laplacian(#, $) - sum(square * eye($.size), axis=(-1, -2)) + bend
         through = grad(sin(total) + cos(slope), $)
         return slope, bend, total, through"
    );
    let by_directions = format!(
        "{directions}
         slope = jvp(#, $, p.reshape($.shape))
         bend = jvp(slope, $, q.reshape($.shape))
         total = bend
         through = grad(sin(total) + cos(slope), $)
         return slope, bend, total, through"
    );
    followed_by(case, x, &by_operators).assert_agrees_with(&followed_by(case, x, &by_directions));
}

fn floats(case: &Case) -> Vec<&str> {
    case.program.inputs().iter().map(String::as_str).filter(|name| !case.is_index(name)).collect()
}

#[test]
fn they_take_the_whole_array_language() {
    each(programs().filter(|(_, row)| row["type"].is_null()), |(text, _)| {
        let case = on_data(text);
        floats(&case).into_iter().filter(|&x| x != "wide").for_each(|x| assert_operators(&case, x));
    });
}

#[test]
fn they_take_random_programs() {
    each(seeds(90), |seed| {
        let steps = [ARRAYS, TENSOR, REARRANGING][seed as usize % 3];
        let extents = [[3, 5, 2], [6, 2, 1], [2, 7, 6], [1, 3, 3]][seed as usize % 4];
        let rounds: &[usize] = if seed % 5 == 0 { &[3] } else { &[] };
        let case = Generator::over(seed + 11_000_000, extents)
            .grow(steps, rounds)
            .end_after(steps, 5)
            .case();
        let inputs = floats(&case);
        assert_operators(&case, inputs[seed as usize % inputs.len()]);
    });
}

fn with_vector(text: &str, length: usize) -> Case {
    Case::new(text).input("x", uniform(&mut fastrand::Rng::with_seed(0), &[length], -1.0, 1.0))
}

#[test]
fn a_flat_vector_may_be_cut_and_reshaped_in_any_way() {
    let forms = [
        "tanh(x[:12].reshape(3, 4) @ x[12:20].reshape(4, 2) + x[20:22]) @ x[22:]",
        "cumsum(sin(x[1:21].reshape(4, 5)[::-1, 1::2]), axis=0) * x[3]",
        "sum(exp(x[::-2].reshape(2, 3, 2).transpose(2, 0, 1)[:, :, :2]), axis=(0, 2))",
        "sum(hypot(x.reshape(8, 3)[:, None] - x.reshape(8, 3), 1).prod(axis=-1), axis=1)",
        "sin(x[:20] * x[1:21] + x[2:22] * x[3:23] * x[4:]) * x[::-1][:20]",
        "stack([x[k] * x[k + 1] for k in ...])",
    ];
    let scalars = Vec::from_iter((0..23).map(|k| format!("x[{k}] * x[{}]", k + 1)));
    for form in forms {
        let text = form.replace("x[k] * x[k + 1] for k in ...", &scalars.join(", "));
        assert_operators(&with_vector(&text, 24), "x");
        assert_operators(&with_vector(&format!("sin(sum({text}))"), 24), "x");
    }
    assert_operators(&with_vector(&format!("sin({})", scalars.join(" + ")), 24), "x");
}

fn with_rows(text: &str, shape: &[usize]) -> Case {
    let mut rng = fastrand::Rng::with_seed(0);
    let labels = Array1::from_iter((0..shape[0] as i64).map(|row| row % 3));
    let [x, w] = [shape, &[3, 6]].map(|shape| uniform(&mut rng, shape, -1.0, 1.0));
    Case::new(text).input("x", x).input("w", w).index("k", labels)
}

/// Functions of `x[n, 3, 3]` that keep rows apart, however they go about it.
const ROW_BY_ROW: &[&str] = &[
    "det(x) * sum((x.mT @ x)**2, axis=(1, 2))",
    "tanh(x.reshape(-1, 3) @ w).reshape(len(x), -1)",
    "log_softmax(x.reshape(-1, 9))[arange(len(x)), k]",
    "sort(x * x, axis=1)[:, 0] * take_along_axis(x, argmax(x, axis=2, keepdims=True), 2)[..., 0]",
    "concat([cos(x[:1]), sin(x[1:4]), exp(x[4:])]).sum(axis=2)",
    "solve(w[:, :3] + 3 * eye(3), x[:, 0].T).T**3",
    "x[:, 0]**2; y[arange(len(x)), k] += sin(x[:, 1, 1])",
    "x * x; y[0] = sin(x[0])",
    "softmax(x.reshape(3, 3, 9)).reshape(9, 9)",
    "concat([x, 2 * x])**3; y = y[:9] * y[9:]",
    "stack([x[::3]**3, sin(x[1::3]), exp(x[2::3])], 1).reshape(x.shape)",
    "solve(x + 3 * eye(3), x[:, :, :1]**2)",
    "transpose(cumsum(sin(transpose(x)), axis=1)) * x",
    "(x - stop_gradient(mean(x, axis=0)))**3",
    "grad(sum(sort(x**3, axis=2) * arange(3)), x)",
];

#[test]
fn with_a_batch_they_give_the_diagonal_blocks() {
    each(ROW_BY_ROW.iter(), |form| {
        let outputs = "return j, h, l";
        let by_rows = "j = jacobian(y, x, batch=1); h = hessian(y, x, 1); l = laplacian(y, x, 1)";
        let whole = "j = sum(jacobian(y, x), axis=-3); h = sum(hessian(y, x), axis=(-3, -6))
                     l = laplacian(y, x)";
        let case = |lines| with_rows(&format!("y = {form}\n{lines}\n{outputs}"), &[9, 3, 3]);
        case(by_rows).assert_agrees_with(&case(whole));
    });
}

#[test]
fn rows_that_mix_are_an_error_that_names_the_operation() {
    let forms = [
        ("x - mean(x, axis=0)", "`mean`"),
        ("softmax(x, axis=0)", "`softmax`"),
        ("x @ x.T", "`matmul`"),
        ("flip(x, 0) * 2", "`flip`"),
        ("sin(x) + roll(x, 1, 0)", "`roll`"),
        ("exp(x.T)", "`transpose`"),
        ("x[k] * 2", "`x[...]`"),
        ("x * x[0]", "`x[...]`"),
        ("concat([x[:1], x[:2]])", "`concat`"),
        ("x.reshape(-1)[::-1].reshape(3, 3)", "`x[...]`"),
        ("cumsum(x, axis=0)", "`cumsum`"),
        ("sort(x, axis=0)", "`sort`"),
        ("solve(eye(3) + w[:, :3], x)", "`solve`"),
    ];
    for (form, name) in forms {
        let case = with_rows(&format!("y = {form}\nz = sin(y)\nlaplacian(z, x, batch=1)"), &[3, 3]);
        let error = case.try_run(&Options::default(), DType::F64).unwrap_err();
        assert!(error.message().starts_with(&format!("{name} may mix rows")), "{form}: {error}");
        assert_eq!(error.line(), Some(1), "{error}");
    }
    let summed = with_rows("hessian(sum(x * x), x, batch=1)", &[3, 3]);
    assert_eq!(summed.try_run(&reference(), DType::F64).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn an_infinite_partial_spreads_no_nan() {
    let roots = |text: &str| Case::new(text).input("x", [0.0, 4.0]).input("w", Array2::eye(2));
    for y in ["sqrt(x)", "sqrt(x @ w)", "sqrt(x) @ w", "stack([sqrt(x[0]), sqrt(x[1])])"] {
        let second = array![[[-INF, 0.0], [0.0, 0.0]], [[0.0, 0.0], [0.0, -0.03125]]];
        roots(&format!(
            "y = {y}; j = jacobian(y, x); h = hessian(y, x); l = laplacian(y, x); return j, h, l"
        ))
        .exactly("j", array![[INF, 0.0], [0.0, 0.25]])
        .exactly("h", second)
        .exactly("l", [-INF, -0.03125])
        .holds();
    }
    roots("hessian(sum(sqrt(cumsum(x))), x)")
        .exactly("out", array![[-INF, -0.03125], [-0.03125, -0.03125]])
        .holds();
}

#[test]
fn values_with_no_axes_or_no_elements_have_their_shapes() {
    let text =
        "a = jacobian(x**3, x); b = hessian(x**3, x); c = laplacian(x**3, x); d = hessian(w, x)
                return a, b, c, d";
    let case = Case::new(text).input("w", [1.0]);
    case.clone()
        .input("x", 2.0)
        .exactly("a", 12.0)
        .exactly("b", 12.0)
        .exactly("c", 12.0)
        .exactly("d", [0.0])
        .holds();
    let shapes = case.input("x", Array1::zeros(0)).run(&reference(), DType::F64);
    assert_eq!(shapes.values().map(Array::ndim).collect::<Vec<_>>(), [2, 3, 1, 3]);
}

#[test]
fn the_graph_does_not_grow_with_the_directions() {
    let forms = [
        "hessian(sum(100 * (x[1:] - x[:-1]**2)**2), x)",
        "jacobian(softmax(sin(cumsum(x))), x)",
        "w = x.reshape(-1, 10); hessian(sum(tanh(w.T @ w)), x)",
        "laplacian(laplacian(logsumexp(x * x), x), x)",
    ];
    for form in forms {
        let [few, many] = [200, 3000].map(|length| with_vector(form, length).operations());
        assert_eq!(few, many, "{form}");
    }
}

#[test]
fn a_small_hessian_is_symmetric_to_the_bit() {
    let case = with_rows("h = hessian(exp(det(x)), x, 1).reshape(-1, 9, 9); h - h.mT", &[16, 3, 3]);
    case.exactly("out", Array::zeros(vec![16, 9, 9])).holds();
}

#[test]
fn check_compares_them_with_differences() {
    let text = "y = tanh(x @ w); harmonic = laplacian(1 / norm(x, axis=1), x, 1)
                return jacobian(y, x, 1), hessian(y, w), laplacian(y, x, 1), harmonic";
    let case = with_rows(text, &[4, 3]);
    let check = case.program.check(case.inputs(DType::F64)).unwrap();
    assert!(check.passed() && !check.to_string().contains("skipped "), "{check}");
}

#[test]
fn a_large_hessian_that_ends_in_a_matmul_takes_one_triangle() {
    let mut rng = fastrand::Rng::with_seed(0);
    for (shape, loss) in
        [(&[101][..], "sum(softplus(a @ x)) + x @ x"), (&[1, 101], "sum(cos(a @ x[0]))")]
    {
        let case = Case::new(&format!("hessian({loss}, x)"))
            .input("x", uniform(&mut rng, shape, -0.2, 0.2));
        let case = case.input("a", uniform(&mut rng, &[150, 101], -1.0, 1.0));
        assert!(case.dump().contains("only one triangle"), "{}", case.dump());
        assert_operators(&case.with_text(loss), "x");
    }
}

#[test]
fn a_tangent_past_the_limits_is_refused() {
    let text = "z = cumsum(x)[:, None] * ones(2**44); laplacian(sum(sin(z)), x)";
    let error = with_vector(text, 30_000).try_run(&reference(), DType::F64).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
}

#[test]
fn a_laplacian_through_a_few_sums_forms_no_square() {
    for y in ["logsumexp(x)", "var(x)", "sum(softmax(x[::-1]) * x)"] {
        let dump = with_vector(&format!("laplacian({y}, x)"), 1000).dump();
        assert!(!dump.contains("[1000, 1000]"), "{dump}");
    }
}

/// Whatever is accepted with a batch must be what the whole Jacobian says.
#[test]
fn random_programs_that_pass_for_row_by_row_are() {
    let accepted = std::cell::Cell::new(0);
    each(seeds(600), |seed| {
        let extents = [[4, 4, 4], [6, 2, 3], [2, 2, 2]][seed as usize % 3];
        let steps = [REARRANGING, ARRAYS][seed as usize % 2];
        let case = Generator::over(seed + 13_000_000, extents).end_after(steps, 3).case();
        let by_rows = followed_by(&case, "a", "sin(jacobian(#, $, 1)).sum()");
        if by_rows.program.describe(by_rows.inputs(DType::F64)).is_ok() {
            accepted.set(accepted.get() + 1);
            by_rows.assert_agrees_with(&followed_by(&case, "a", "sin(jacobian(#, $)).sum()"));
        }
    });
    assert!(accepted.get() >= seeds(600).count() / 20, "only {} were accepted", accepted.get());
}

#[test]
fn a_jacobian_is_not_refused_for_the_way_that_loses() {
    let wide = Input::placeholder::<f32>(&[4096, 4096]);
    let number = Input::placeholder::<f32>(&[]);
    for text in ["jacobian(sum(tanh(s * x @ w)), w)", "jacobian(tanh(s * x) @ w, s)"] {
        let inputs = [("x", wide.clone()), ("w", wide.clone()), ("s", number.clone())];
        let description = Program::parse(text).unwrap().describe(inputs).unwrap();
        assert_eq!(description.output_shapes, [[4096, 4096]]);
    }
}
