//! What fusion promises of a plan, and the right values from each way that it can lay one out.

use gradfuse::{DType, Description, Engine, Input, Options, Program};
use ndarray::ArrayD;

use crate::common::*;

type Shapes<'a> = &'a [(&'a str, &'a [usize])];

const NORMALISE: &str = "
    def normalise(z, axis):
        c = z - mean(z, axis=axis, keepdims=True)
        return c * rsqrt(mean(c * c, axis=axis, keepdims=True) + 0.1)
";

/// Without the shift, two normalised values would cancel, and every gradient would be 0.
fn penalty(value: &str) -> String {
    format!(
        "{NORMALISE}    slope = grad(tanh({value} + 0.5), x)\n    out = grad(sum(slope * slope), x)"
    )
}

fn describe(text: &str, shapes: Shapes) -> Description {
    let placeholder = |&(name, shape): &(&'_ str, &[usize])| match name {
        "index" => Input::placeholder::<i64>(shape),
        _ => Input::placeholder::<f32>(shape),
    };
    let inputs: Vec<_> = shapes.iter().map(|input| (input.0, placeholder(input))).collect();
    Program::parse(text).unwrap().describe(inputs).unwrap()
}

/// The bytes that a call allocates besides its outputs.
fn intermediate_bytes(text: &str, shapes: Shapes) -> u64 {
    let description = describe(text, shapes);
    let outputs = description.output_shapes.iter().map(|shape| shape.iter().product::<usize>());
    description.bytes_allocated - 4 * outputs.sum::<usize>() as u64
}

fn assert_matches_reference(text: &str, shapes: Shapes) {
    let mut random = fastrand::Rng::with_seed(0);
    let with_input = |case: Case, &(name, shape): &(&str, &[usize])| {
        case.input(name, uniform(&mut random, shape, -1.0, 1.0))
    };
    let case = shapes.iter().fold(Case::new(text), with_input).as_reference(DType::F64);
    assert!(!case.says_nothing(DType::F64), "any result would pass for\n{text}");
    case.holds_compiled(DType::F64);
}

#[test]
fn stencils_sums_gathers_and_packed_partials_take_one_kernel() {
    let square: Shapes = &[("u", &[300, 300])];
    let cases: [(&str, Shapes); 5] = [
        ("concat([u[1:], u[:1]]) + concat([u[:, -1:], u[:, :-1]], axis=1) - 2 * u", square),
        ("grad(sum((u[1:] - u[:-1])**2) + sum((u[:, 2::2] - u[:, :-2:2])**2), u)", square),
        (
            "e = exp(u); a = sum(e, axis=0); b = max(e, axis=1); c = sum(e * u); return a, b, c",
            square,
        ),
        ("sum(exp(take(u, index) * 2), axis=1)", &[("u", &[300, 300]), ("index", &[1000])]),
        ("partials(exp(a * b), [a, b], 3)", &[("a", &[10_000]), ("b", &[10_000])]),
    ];
    for (text, shapes) in cases {
        assert_eq!(describe(text, shapes).kernels, 1, "{text}");
        assert!(intermediate_bytes(text, shapes) < 100_000, "{text}");
    }
}

#[test]
fn values_that_stay_in_their_rows_exist_a_block_at_a_time() {
    let rows: Shapes = &[("x", &[100_000, 256])];
    let network = "grad(mean(grad(tanh(tanh(x @ w) @ w), x)**2), w)".to_owned();
    let cases = [
        (penalty("normalise(x, -1)"), rows),
        (penalty("normalise(reshape(sin(x), (-1, 4, 64)), -1)"), rows),
        (network, &[("x", &[100_000, 64]), ("w", &[64, 64])]),
    ];
    for (text, shapes) in cases {
        // A third of the smallest whole intermediate.
        assert!(intermediate_bytes(&text, shapes) < 8 << 20, "{text}");
    }
}

const TWO_PASSES_OVER_PAIRS: &str = "
    k = exp(-(x[:, None] - x[None, :])**2) * (2 + sin(x[:, None] * 3))
    scaled = k / sum(k, axis=0)
    out = grad(sum(log(sum(scaled, axis=1))), x)
";

#[test]
fn a_table_of_pairs_is_computed_again_rather_than_stored() {
    assert!(intermediate_bytes(TWO_PASSES_OVER_PAIRS, &[("x", &[20_000])]) < 20 << 20);
    assert_matches_reference(TWO_PASSES_OVER_PAIRS, &[("x", &[1030])]);
}

#[test]
fn blocks_along_any_axis_and_through_reshapes_give_the_right_values() {
    assert_matches_reference(&penalty("normalise(x, 0)"), &[("x", &[60, 700])]);
    assert_matches_reference(&penalty("normalise(x, 0)"), &[("x", &[1100, 250])]);
    assert_matches_reference(&penalty("normalise(x, (0, 2))"), &[("x", &[5, 90, 70])]);
    for last in [2, 3, 5, 10] {
        assert_matches_reference(&penalty("normalise(x, 1)"), &[("x", &[5003, last])]);
    }
    assert_matches_reference(
        &penalty("normalise(reshape(sin(x), (-1, 3, 20)), -1)"),
        &[("x", &[700, 60])],
    );
    assert_matches_reference(
        &penalty("normalise(reshape(sin(x), (-1, 2, 2)), -1)"),
        &[("x", &[3000, 4])],
    );
}

#[test]
fn short_rows_that_are_joined_give_the_right_values() {
    let steps = "y = where(y > 0.2, sin(y), y + x * cos(y) / 50)\n".repeat(150);
    let long = format!("y = x * s + b\n{steps}out = y");
    for last in [2, 3, 5, 9, 17] {
        let shapes: Shapes = &[("x", &[2503, last]), ("s", &[2503, 1]), ("b", &[last])];
        assert_matches_reference("x * s + b", shapes);
        assert_matches_reference("x / sum(x * x, axis=1, keepdims=True) * s + b", shapes);
    }
    assert_matches_reference(&long, &[("x", &[403, 3]), ("s", &[403, 1]), ("b", &[3])]);
}

#[test]
fn a_long_sum_inside_a_block_carries_its_errors() {
    assert_matches_reference("x - mean(x, axis=1, keepdims=True)", &[("x", &[17, 60_000])]);
}

#[test]
fn a_long_expression_carries_numbers_and_masks_between_its_kernels() {
    let steps = "y = where(y > 0.2, sin(y), y + x * cos(y) / 50)\n".repeat(200);
    let text =
        format!("y = x\n{steps}slope = grad(y, x); total = sum(y, axis=0); return slope, total");
    assert!(describe(&text, &[("x", &[9, 70])]).kernels > 2);
    assert_matches_reference(&text, &[("x", &[9, 70])]);
}

#[test]
fn the_gates_of_a_recurrent_step_and_its_weight_gradients_share_one_group() {
    let step = "z = h @ w; h = sigmoid(z[:, :32]) * tanh(z[:, 32:])\n";
    let text = format!("{}grad(sum(h * h), w)", step.repeat(3));
    assert!(intermediate_bytes(&text, &[("h", &[100_000, 32]), ("w", &[32, 64])]) < 2_000_000);
    assert_matches_reference(&text, &[("h", &[1500, 32]), ("w", &[32, 64])]);
}

#[test]
fn many_rows_of_a_hessian_keep_no_array_each() {
    let rows: String = (0..16).map(|row| format!("grad(g[{row}], p),")).collect();
    let text =
        format!("g = grad(sum(sum(exp(-(t[:, None] - p)**2), axis=1)**2), p)\nstack([{rows}])");
    assert!(intermediate_bytes(&text, &[("t", &[10_000]), ("p", &[16])]) < 4 * 4 * 160_000);
    assert_matches_reference(&text, &[("t", &[700]), ("p", &[16])]);
}

#[test]
fn a_sum_over_a_stencil_sees_the_strips_at_its_edges_once() {
    let text = "g = grad(sum(sin(u[1:, 2:] - u[:-1, :-2] * u[1:, 1:-1])), u)
        s = sum(g * g, axis=1)
        t = sum(g * u)
        return s, t";
    assert_matches_reference(text, &[("u", &[200, 150])]);
    assert_matches_reference(text, &[("u", &[40, 30, 12])]);
}

/// Holds the fused engine to the unfused one, since the reference is too slow for these sizes.
fn assert_matches_unfused(text: &str, shapes: Shapes) {
    let mut random = fastrand::Rng::with_seed(0);
    let case = shapes.iter().fold(Case::new(text), |case, &(name, shape)| match name {
        "index" => case.index(name, ArrayD::from_shape_simple_fn(shape, || random.i64(0..1500))),
        _ => case.input(name, uniform(&mut random, shape, -0.1, 0.1)),
    });
    let unfused = case.run(&Options::default().engine(Engine::Unfused), DType::F64);
    case.expect("out", &unfused["out"], Within::OfLargest(1024.0))
        .holds_on(&Options::default(), DType::F64);
}

#[test]
fn thousands_of_directions_exist_a_block_at_a_time() {
    let steps = |step: &str| format!("y = x\n{}hessian(sum(y * y), x)", step.repeat(8));
    let network = "u = tanh(tanh(tanh(p @ a) @ b) @ b) @ b[0]; laplacian(u, p, batch=1)";
    let layers = "y = y + softmax(y @ w) * sin(y)\n".repeat(6);
    let messages = "y = index_add(y, index, tanh(y[index[::-1]] * y[index]))\n".repeat(4);
    let lines = "y = cumsum(sin(sort(cumsum(x * x) * x))) * x[::-1]";
    let cases: [(&str, Shapes); 7] = [
        (&steps("y = y + (roll(y, 1) - sin(y) + roll(y, -1)) / 8\n"), &[("x", &[1500])]),
        (&steps("p = pad(y, 1); y = y + (p[2:] - sin(y) + p[:-2]) / 8\n"), &[("x", &[1500])]),
        (network, &[("p", &[64, 2000]), ("a", &[2000, 32]), ("b", &[32, 32])]),
        (
            &format!("y = x\n{messages}hessian(sum(y * y), x)"),
            &[("x", &[1500]), ("index", &[2000])],
        ),
        (
            "hessian(sum(softplus(a[index] + w)) + sum(a * a), a)",
            &[("a", &[1500]), ("index", &[8000]), ("w", &[8000])],
        ),
        (
            &format!("y = x @ v\n{layers}laplacian(sum(y * y), x)"),
            &[("x", &[20_000]), ("v", &[20_000, 128]), ("w", &[128, 128])],
        ),
        (&format!("{lines}; laplacian(sum(softmax(y) * y), x)"), &[("x", &[3200])]),
    ];
    for (text, shapes) in cases {
        // One whole tangent of any of them takes 9 MB or more, and all of them far more than this.
        let bytes = intermediate_bytes(text, shapes);
        assert!(bytes < 36_000_000, "{bytes} bytes for\n{text}");
        assert_matches_unfused(text, shapes);
    }
}

#[test]
fn a_scatter_that_keeps_its_rows_apart_needs_no_copy_for_each_thread() {
    for (axis, table, terms) in [(1, [300, 1500], [300, 8000]), (0, [1500, 300], [8000, 300])] {
        let text = format!("index_add(0 * table, index, sin(terms), axis={axis})");
        let shapes: Shapes = &[("table", &table), ("index", &[8000]), ("terms", &terms)];
        // The sums and their rounding errors.
        assert!(intermediate_bytes(&text, shapes) < 4 * 450_000 * 5 / 2);
        assert_matches_unfused(&text, shapes);
    }
}
