//! Matmuls of every shape and layout, on whole numbers, so that each has one right result.

use fastrand::Rng;
use gradfuse::{DType, Options};

use crate::common::*;
use crate::generator::seeds;

fn whole_numbers(rng: &mut Rng, shape: &[usize]) -> Array {
    Array::from_shape_simple_fn(shape, || f64::from(rng.i8(-3..4)))
}

fn assert_exact(text: &str, shapes: &[(&str, &[usize])]) {
    let mut rng = Rng::with_seed(0);
    let with_input = |case: Case, &(name, shape)| case.input(name, whole_numbers(&mut rng, shape));
    let case = shapes.iter().fold(Case::new(text), with_input);
    let results = case.run(&reference(), DType::F64).into_iter();
    let case = results.fold(case, |case, (name, want)| case.exactly(&name, want));
    DTYPES.into_iter().for_each(|dtype| case.holds_compiled(dtype));
}

#[test]
fn every_tile_of_registers_and_every_remainder_is_right() {
    for columns in (10..=35).chain([47, 48, 63, 64, 65, 113]) {
        let rows = 10 + columns * 7 % 18;
        assert_exact("a @ b", &[("a", &[rows, 11]), ("b", &[11, columns])]);
    }
    for side in 2..10 {
        let text = "p = a @ b; q = transpose(b) @ transpose(a); return p, q";
        assert_exact(text, &[("a", &[21, 13]), ("b", &[13, side])]);
    }
}

#[test]
fn factors_may_be_turned_sliced_reversed_or_repeated() {
    let forms = [
        "$[:#, :%]",
        "transpose($)[:#, :%]",
        "$[::-1, ::2][:#, :%]",
        "($[0] + 0 * $[:, :1])[:#, :%]",
        "(2 * $)[1:, 3:][:#, :%]",
    ];
    each(seeds(40), |seed| {
        let mut rng = Rng::with_seed(seed);
        let [m, k, n] = [(); 3].map(|()| rng.choice([2, 3, 7, 12, 16, 33, 40]).unwrap());
        let mut factor = |name: &str, rows: usize, columns: usize| {
            let form = rng.choice(forms).unwrap().replace('$', name);
            form.replace('#', &rows.to_string()).replace('%', &columns.to_string())
        };
        let sum = format!(
            "{} @ {} + {} @ {}",
            factor("a", m, k),
            factor("b", k, n),
            factor("b", m, k),
            factor("a", k, n)
        );
        let view = rng.choice([
            "$",
            "transpose($)",
            "$[1]",
            "$[:, -1]",
            "$[::-2, 1:]",
            "transpose($[1:])",
        ]);
        assert_exact(
            &view.unwrap().replace('$', &format!("({sum})")),
            &[("a", &[80, 80]), ("b", &[80, 80])],
        );
    });
}

#[test]
fn the_gradient_of_a_shared_weight_adds_up_over_the_batch() {
    let text = "y = x[:, 1:] @ w + x[:, :-1] @ transpose(w)
        gw = grad(y, w, head=h)
        gx = grad(y, x, head=h)
        return y, gw, gx";
    for [batch, rows, side] in [[3, 12, 16], [70, 33, 20], [2, 700, 32], [300, 4, 3]] {
        assert_exact(
            text,
            &[("x", &[batch, rows + 1, side]), ("w", &[side, side]), ("h", &[batch, rows, side])],
        );
    }
}

#[test]
fn a_sum_over_some_leading_axes_keeps_the_others() {
    for axis in ["0", "1", "(0, 1)", "(1, 2)"] {
        assert_exact(
            &format!("sum(a @ b, axis={axis})"),
            &[("a", &[11, 12, 13, 14]), ("b", &[11, 12, 14, 17])],
        );
    }
}

#[test]
fn small_matrices_of_a_long_batch_go_in_stacks() {
    for text in ["a @ b", "sum(a @ b, axis=1)", "a[:, ::-1] @ b[:1, :1]", "a @ b[..., ::2]"] {
        assert_exact(text, &[("a", &[3, 250, 10, 12]), ("b", &[3, 250, 12, 22])]);
    }
}

#[test]
fn a_batch_may_lie_along_the_columns() {
    let text = "v @ abs(w @ abs(transpose(x)) + 1) * 2";
    for batch in [8, 50, 3000] {
        assert_exact(text, &[("v", &[11, 40]), ("w", &[40, 30]), ("x", &[batch, 30])]);
    }
}

#[test]
fn deep_and_large_products_go_panel_by_panel() {
    assert_exact("transpose(a) @ b", &[("a", &[5000, 12]), ("b", &[5000, 19])]);
    assert_exact("a @ b + b @ a", &[("a", &[370, 370]), ("b", &[370, 370])]);
    assert_exact("a @ transpose(b)", &[("a", &[12, 1100]), ("b", &[130, 1100])]);
    assert_exact("a @ transpose(b)", &[("a", &[100, 370]), ("b", &[370, 370])]);
}

#[test]
fn the_error_of_a_sum_over_a_long_batch_does_not_grow_with_it() {
    let [a, b] = [0.1, 1.0].map(|value| Array::from_elem(vec![400, 500, 1, 1], value));
    let case = Case::new("sum((a * c) @ (b * c), axis=(0, 1))").input("a", a).input("b", b);
    let want = Array::from_elem(vec![10, 10], 2e6 * f64::from(0.1f32));
    let case =
        case.input("c", Array::ones(vec![10, 10])).expect("out", want, Within::Epsilons(128.0));
    case.holds_on(&Options::default(), DType::F32);
}
