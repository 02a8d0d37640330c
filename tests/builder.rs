//! Programs built from Rust: the same as their text, and what only Rust can say.

use gradfuse::{
    Axes, ElementType, Engine, Error, ErrorKind, Graph, Index, Input, Options, Padding, Program,
    Subscript, Triangle, Value, indices, subscripts,
};
use ndarray::{ArrayD, array};

/// The outputs of `program`, given those of `x`, `y` and `index` that it reads.
fn run(program: &Program) -> Vec<ArrayD<f64>> {
    let x = array![[0.25, -0.5, 0.75], [1.5, 2.5, -3.25]];
    let y = array![0.5, 2.0, 0.75];
    let index = array![1i64, -2, 1];
    let mut inputs = vec![("x", Input::from(&x)), ("y", (&y).into()), ("index", (&index).into())];
    inputs.retain(|(name, _)| program.inputs().iter().any(|input| input == name));
    let mut outputs = program.run(inputs).unwrap();
    program.outputs().iter().map(|name| outputs.take(name).unwrap()).collect()
}

fn program(value: Value<'_>) -> Program {
    value.graph().program([("out", value)]).unwrap()
}

#[track_caller]
fn assert_says(value: Value<'_>, text: &str) {
    let options = Options::default().engine(Engine::Reference);
    let [built, parsed] = [program(value), Program::parse(text).unwrap()]
        .map(|program| run(&program.with_options(options.clone()).unwrap()).remove(0));
    assert_eq!(built.mapv(f64::to_bits), parsed.mapv(f64::to_bits), "{text}");
}

#[track_caller]
fn assert_close(value: Value<'_>, text: &str) {
    let got = &run(&program(value))[0];
    let expected = &run(&Program::parse(text).unwrap())[0];
    assert_eq!(got.shape(), expected.shape(), "{text}");
    let close = got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-10 * b.abs());
    assert!(close, "{text}: {got}, not {expected}");
}

fn fault(value: Value<'_>) -> Error {
    value.graph().program([("out", value)]).err().unwrap()
}

#[test]
fn each_array_method_is_its_text() {
    let graph = Graph::new();
    let [x, y, index] = ["x", "y", "index"].map(|name| graph.input(name));
    let square = x.transpose().matmul(x) + graph.eye(3, y.size(), 0);
    let (sign, size) = square.slogdet();
    let a = "a = x.T @ x + eye(3); ";
    for (value, text) in [
        (
            graph.array([1.0, 2.0], [2, 1]) * graph.full([x.shape()], 2),
            "array([[1], [2]]) * full(x.shape, 2)",
        ),
        (graph.arange(1, x.extent(-1), 0.5), "arange(1, x.shape[-1], 0.5)"),
        (graph.linspace(0, y, x.ndim()), "linspace(0, y, x.ndim)"),
        (
            x.prod(0) + x.any(0) + x.all(0) + x.argmax(0) - x.argmin(..),
            "prod(x, 0) + any(x, 0) + all(x, 0) + argmax(x, 0) - argmin(x)",
        ),
        (
            x.var(0, 1) + x.std(.., 0) + x.norm(0) + y.norm_of_order(1.0, ..),
            "var(x, 0, 1) + std(x) + norm(x, axis=0) + norm(y, 1)",
        ),
        (
            x.cumsum(0) + x.cumprod(1) + x.logcumsumexp(1) + x.log_softmax(0),
            "cumsum(x, 0) + cumprod(x, 1) + logcumsumexp(x, 1) + log_softmax(x, 0)",
        ),
        (x.sort(1) + x.argsort(1) + x.diff(2, 1), "sort(x) + argsort(x) + diff(x, 2)"),
        (
            y.sort(0).searchsorted(x) * y.sort(0).searchsorted_right(x),
            "searchsorted(sort(y), x) * searchsorted(sort(y), x, 'right')",
        ),
        (
            x.reshape_to([y.size(), x.ndim()]) + y.broadcast_to([2, 3]).swapaxes(0, 1),
            "x.reshape(3, 2) + broadcast_to(y, (2, 3)).mT",
        ),
        (x.expand_dims(0).moveaxis(0, 2).squeeze(..).flip(1).roll(1, 1), "roll(flip(x, 1), 1, 1)"),
        (x.tile([2]) + x.repeat(2, 1), "tile(x, 2) + repeat(x, 2, 1)"),
        (
            x.pad([[1, 2]], Padding::Wrap) + x.pad_with([[1, 2], [1, 2]], [3, 4]),
            "pad(x, (1, 2), 'wrap') + pad(x, (1, 2), constant_values=(3, 4))",
        ),
        (
            y.diag(0) + y.outer(y).tril(0) + square.triu(1),
            "diag(y) + tril(outer(y, y)) + triu(a, 1)",
        ),
        (
            x.diagonal(1, [0, 1]) + x.trace(0, [0, 1]) + x.dot(y),
            "diagonal(x, 1) + trace(x) + dot(x, y)",
        ),
        (x.cross(y, -1) + graph.einsum("ij,j->ij", [x, y]), "cross(x, y) + x * y"),
        (
            square.det() + sign * size + square.inv() + square.cholesky(),
            "s, l = slogdet(a); det(a) + s * l + inv(a) + cholesky(a)",
        ),
        (
            square.solve(y) + square.solve_triangular(y, Triangle::UnitLower),
            "solve(a, y) + solve_triangular(a, y, 0, True, True)",
        ),
        (x.at(indices![index % 2, ..x.ndim()]), "x[index % 2, :2]"),
        (x.at([Index::slice(None, None, Some(x.ndim())), index.into()]), "x[::2, index]"),
        (
            x.updated(indices![.., index], y).updated(indices![x.less(0)], 7),
            "z = x; z[:, index] = y; z[x < 0] = 7; z",
        ),
        (
            x.take_along_axis(x.argsort(1), 1) + x.astype(ElementType::I32),
            "sort(x) + astype(x, int32)",
        ),
    ] {
        assert_says(
            value,
            &if text.contains("(a") { format!("{a}{text}") } else { text.to_owned() },
        );
    }
    assert!(fault(x.astype(ElementType::U16)).to_string().contains("`U8`, `I32` or `I64`"));
    assert!(fault(graph.array([1.0], [2])).to_string().contains("do not fill"));
}

#[test]
fn each_method_is_the_function_of_that_name() {
    let graph = Graph::new();
    let x = graph.input("x");
    let y = graph.input("y");
    macro_rules! check {
        ($($one:ident)*; $($two:ident)*) => {
            $(assert_says(x.$one(), concat!(stringify!($one), "(x)"));)*
            $(assert_says(x.$two(y), concat!(stringify!($two), "(x, y)"));)*
        };
    }
    check!(
        exp exp2 expm1 log log2 log10 log1p sqrt rsqrt cbrt rcbrt reciprocal square sin cos tan
        arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees radians erf erfc sigmoid
        log_sigmoid softplus silu gelu lgamma digamma abs sign relu floor ceil round trunc isnan
        isfinite transpose zeros_like ones_like stop_gradient;
        pow hypot logaddexp arctan2 maximum minimum
    );
    assert_says(x.polygamma(2), "polygamma(2, x)");
    check!(
        erfinv erfcx ndtr log_ndtr ndtri logit sinc i0e i1e;
        xlogy xlog1py betaln copysign floor_divide remainder fmod
    );
    assert_says(x.clip(0, y), "clip(x, 0, y)");
}

#[test]
fn operators_take_numbers_on_either_side() {
    let graph = Graph::new();
    let x = graph.input("x");
    let y = graph.input("y");
    assert_says(-(x + y) * x / y - x, "-(x + y) * x / y - x");
    assert_says((1.0 - x).sin() + (2 / y).cos() * 3 - 0.5, "sin(1 - x) + cos(2 / y) * 3 - 0.5");
    assert_says(!x.less(0) & y.greater(0.6) | 0, "~(x < 0) & (y > 0.6) | 0");
    assert_says(x.less_equal(y) + 2 * x.greater_equal(y), "(x <= y) + 2 * (x >= y)");
    assert_says(x.equal(y).select(7, x.not_equal(0.25)), "where(x == y, 7, x != 0.25)");
    let mut total = x;
    total -= y;
    total /= 3;
    assert_says(total, "(x - y) / 3");
}

#[test]
fn reductions_shapes_and_indexing_match_their_text() {
    let graph = Graph::new();
    let x = graph.input("x");
    let y = graph.input("y");
    let index = graph.input("index");
    for (value, text) in [
        (x.sum(..), "sum(x)"),
        (x.mean(Axes::keep(-1)), "mean(x, axis=-1, keepdims=True)"),
        (x.max(0), "max(x, 0)"),
        (x.min([0, 1]), "min(x, (0, 1))"),
        (x.logsumexp(Axes::keep(..)), "logsumexp(x, keepdims=True)"),
        (x.softmax(0), "softmax(x, 0)"),
        (x.reshape([3, 1, -1]).permute([1, 2, 0]), "transpose(reshape(x, (3, 1, -1)), (1, 2, 0))"),
        (x.slice(subscripts![-1, 1..-1]), "x[-1, 1:-1]"),
        (x.slice(subscripts![1.., Subscript::NewAxis, ..2]), "x[1:, None, :2]"),
        (x.slice(subscripts![Subscript::Ellipsis, Subscript::every(-2)]), "x[..., ::-2]"),
        (y.broadcast_like(x), "broadcast_like(y, x)"),
        (x.matmul(y), "x @ y"),
        (graph.concat([x, -x], 1), "concat([x, -x], axis=1)"),
        (graph.stack([x, -x], -1), "stack([x, -x], axis=-1)"),
        (x.take(index, 0), "take(x, index)"),
        (x.index_add(index, x * y, 1), "index_add(x, index, x * y, axis=1)"),
    ] {
        assert_says(value, text);
    }
}

#[test]
fn derivatives_match_their_text() {
    let graph = Graph::new();
    let x = graph.input("x");
    let y = graph.input("y");
    let z = (x * y).sin();
    let copy = x.identity();
    for (value, text) in [
        (z.grad(y), "grad(sin(x * y), y)"),
        (z.grad_with_head(x, y), "grad(sin(x * y), x, head=y)"),
        (z.nth_grad(x, 3), "grad(sin(x * y), x, order=3)"),
        (z.nth_grad(x, 0), "sin(x * y)"),
        (z.jvp(y, y), "jvp(sin(x * y), y, y)"),
        (z.nth_jvp(y, y, 2), "jvp(sin(x * y), y, y, order=2)"),
        ((copy * x).grad(copy), "x"),
        ((copy * z).partials([copy, z], 2), "z = sin(x * y); a = x; partials(a * z, [a, z], 2)"),
    ] {
        assert_says(value, text);
    }
}

#[test]
fn several_heads_give_the_sum_of_their_gradients() {
    let graph = Graph::new();
    let x = graph.input("x");
    let y = graph.input("y");
    let gradients = graph.gradients([(x * y, x), (y.exp(), y)], [x, y]);
    assert_close(gradients[0], "x * y");
    assert_close(gradients[1], "sum(x * x, 0) + y * exp(y)");
    assert_close(gradients[1].grad(y), "(1 + y) * exp(y)");
}

#[test]
fn a_custom_function_has_every_derivative_of_its_partials() {
    let graph = Graph::new();
    let x = graph.input("x");
    let tangent = |x| graph.custom([x], x.tan().stop_gradient(), |t| [1 + t * t]);
    for order in [0, 1, 2, 5, 12] {
        let text = format!("grad(tan(x / 3), x, order={order})");
        assert_close(tangent(x / 3).nth_grad(x, order), &text);
    }
}

#[test]
fn a_custom_function_of_two_arguments_broadcasts_and_mixes_partials() {
    let graph = Graph::new();
    let x = graph.input("x");
    let y = graph.input("y");
    let power = graph.custom([y, x], y.pow(x), |p| [x * p / y, y.log() * p]);
    assert_close(power.nth_grad(x, 2).grad(y), "grad(grad(y**x, x, order=2), y)");
    assert_close(power.nth_jvp(y, y, 3), "x * (x - 1) * (x - 2) * y**x");
}

#[test]
fn a_custom_function_ignores_the_derivative_of_its_value() {
    let graph = Graph::new();
    let x = graph.input("x");
    let straight_through = graph.custom([x], x.round(), |_| [graph.constant(1.0)]);
    assert_close(straight_through.square().grad(x), "2 * round(x)");
}

#[test]
fn parsed_text_uses_the_bound_values_themselves() {
    let graph = Graph::new();
    let x = graph.input("x");
    let r = 2 * x;
    let text = "e = y * r**n; return e, grad(e, r, order=n)";
    let outputs = graph.parse(text, [("r", r), ("n", graph.constant(3.0))]).unwrap();
    assert_eq!(outputs[0].0, "e");
    assert_close(outputs[0].1.grad(r), "12 * y * x * x");
    assert_close(outputs[0].1.grad(graph.input("y")), "sum(8 * x**3, 0)");
    assert_close(outputs[1].1, "broadcast_like(6 * y, x)");
    assert_eq!(graph.program(outputs).unwrap().inputs(), ["x", "y"]);
}

#[test]
fn text_that_fails_to_parse_leaves_the_graph_usable() {
    let graph = Graph::new();
    let x = graph.input("x");
    assert_eq!(graph.parse("a = w * x\na[::0]", []).unwrap_err().line(), Some(2));
    assert!(graph.parse("r", [("r", x), ("r", -x)]).unwrap_err().message().contains("twice"));
    assert_eq!(program(x + 1).inputs(), ["x"]);
}

#[test]
fn each_program_of_a_graph_takes_only_the_inputs_it_needs() {
    let graph = Graph::new();
    let x = graph.input("x");
    let y = graph.input("y");
    let first = program(x * 2);
    let second = program(y * 2);
    let both = program(y + graph.input("x"));
    drop(graph);
    assert_eq!(first.inputs(), ["x"]);
    assert_eq!(both.inputs(), ["x", "y"]);
    assert_eq!(run(&second), [array![1.0, 4.0, 1.5].into_dyn()]);
}

#[test]
fn a_named_value_can_be_shown_and_stays_the_same_value() {
    let graph = Graph::new();
    let doubled = graph.input("y").named("ignored") * 2;
    let shown =
        program(doubled.square().grad(doubled.named("doubled"))).showing("doubled").unwrap();
    assert_eq!(shown.inputs(), ["y"]);
    assert_eq!(run(&shown), [array![2.0, 8.0, 3.0].into_dyn(), array![1.0, 4.0, 1.5].into_dyn()]);
}

#[test]
fn a_faulty_call_spoils_only_what_uses_it_and_is_reported_with_its_line() {
    let graph = Graph::new();
    let other = Graph::new();
    let x = graph.input("x");
    let mixed = x + other.input("x");
    let line = line!() - 1;
    let error = fault(mixed.sin().named("a").grad(x));
    assert!(error.message().contains("another graph"));
    assert!(error.to_string().contains(&format!("builder.rs:{line}:")), "{error}");
    assert_says(x + 1, "x + 1");
}

#[test]
fn bad_arguments_come_back_from_program() {
    let graph = Graph::new();
    let x = graph.input("x");
    for (value, kind, words) in [
        (x.nth_grad(x, usize::MAX), ErrorKind::Limit, "order"),
        (x.nth_jvp(x, x, 129), ErrorKind::Limit, "order"),
        (x.polygamma(usize::MAX), ErrorKind::Limit, "polygamma"),
        (x.partials([x; 20], 20), ErrorKind::Limit, "size limit"),
        (x.partials([], 1), ErrorKind::Program, "at least one"),
        (graph.concat([], 0), ErrorKind::Program, "at least one"),
        (graph.gradients([(x, x); 0], [x])[0], ErrorKind::Program, "at least one"),
        (x.slice([Subscript::every(0)]), ErrorKind::Program, "step"),
    ] {
        let error = fault(value);
        assert!(error.kind() == kind && error.message().contains(words), "{error}");
    }
}

#[test]
fn outputs_must_exist_differ_in_name_and_belong_to_the_graph() {
    let graph = Graph::new();
    let other = Graph::new();
    let x = graph.input("x");
    for (outputs, words) in [
        (vec![], "no outputs"),
        (vec![("a", x), ("a", -x)], "two outputs"),
        (vec![("a", other.input("x"))], "another graph"),
    ] {
        assert!(graph.program(outputs).err().unwrap().message().contains(words));
    }
}

#[test]
fn extreme_axes_and_subscripts_are_errors_or_clamped_as_in_numpy() {
    let graph = Graph::new();
    let y = graph.input("y");
    let min = isize::MIN;
    let max = isize::MAX;
    assert_says(y.slice(subscripts![min..max]), "y");
    assert_says(y.slice([Subscript::every(max)]), "y[:1]");
    assert_says(y.slice([Subscript::every(min)]), "y[2:]");
    for bad in [min, max] {
        let stacked = graph.stack([y], bad);
        for value in [y.sum(bad), y.slice(subscripts![bad]), y.reshape([bad, bad]), stacked] {
            assert!(program(value).run([("y", Input::from(&[1.0, 2.0]))]).is_err(), "{value:?}");
        }
    }
}

#[test]
fn a_shape_error_names_the_line_that_built_the_node() {
    let graph = Graph::new();
    let sum = graph.input("x") + graph.input("y");
    let line = line!() - 1;
    let inputs = [("x", Input::from(&[1.0, 2.0])), ("y", Input::from(&[1.0, 2.0, 3.0]))];
    let error = program(sum.exp()).run(inputs).err().unwrap();
    assert_eq!((error.kind(), error.line()), (ErrorKind::Shape, Some(line as usize)));
}

#[test]
fn a_graph_100_000_deep_builds_differentiates_runs_and_drops_on_a_small_stack() {
    const STEPS: usize = 33_334;
    let work = || {
        let graph = Graph::new();
        let y = graph.input("y");
        let last = (0..STEPS).fold(y, |v, _| v + v.square() * 1e-6);
        run(&program(last.grad(y))).remove(0)
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap();
    let slopes = thread.join().unwrap();
    for (start, got) in [0.5, 2.0, 0.75].into_iter().zip(slopes) {
        let step = |(v, slope): (f64, f64), _| (v + v * v * 1e-6, slope * (1.0 + 2e-6 * v));
        let (_, expected) = (0..STEPS).fold((start, 1.0), step);
        assert!((got - expected).abs() < 1e-10, "{got}, not {expected}");
    }
}
