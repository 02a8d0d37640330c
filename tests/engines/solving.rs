//! Solves, inverses, determinants and Cholesky factors, across a batch and one large matrix at a time.

use fastrand::Rng;
use gradfuse::{DType, Format, Stage};
use ndarray::{Array3, Axis, array, s};

use crate::common::*;

/// Batches and sides: in lanes, too few for lanes, too large for them, and in blocks.
const SIZES: [(usize, usize); 7] = [(37, 1), (37, 3), (19, 8), (2, 3), (9, 9), (3, 17), (1, 150)];

/// Well-conditioned matrices whose large elements lie off the diagonal, so that each needs its pivots.
fn shuffled(rng: &mut Rng, batch: usize, side: usize) -> Array {
    let mut matrices = uniform(rng, &[batch, side, side], -0.25, 0.25)
        / (side as f64).sqrt().ceil().exp2().min(8.0);
    for mut matrix in matrices.outer_iter_mut() {
        let mut columns = Vec::from_iter(0..side);
        rng.shuffle(&mut columns);
        matrix.diag_mut().fill(0.0);
        columns
            .into_iter()
            .enumerate()
            .for_each(|(row, column)| matrix[[row, column]] = [1.0, -1.0][row % 2]);
    }
    matrices
}

#[test]
fn solutions_and_factors_give_back_what_they_came_from() {
    let text = "
        solved = a @ solve(a, b); inverted = inv(a) @ (a @ b); pulled = a.mT @ grad(solve(a, b), b, head=b)
        l = cholesky(a @ a.mT); whitened = solve_triangular(l, b, lower=True)
        factored = a @ (a.mT @ solve_triangular(l.mT, whitened))
        scaled = b * (det(a) * det(inv(a)))[:, None, None]
        signed = b * (det(a) / (slogdet(a)[0] * exp(slogdet(a)[1])))[:, None, None]
        return solved, inverted, pulled, factored, scaled, signed";
    each(SIZES.into_iter().zip([2, 1, 11, 2, 1, 20, 3]), |((batch, side), columns)| {
        let mut rng = Rng::with_seed(side as u64);
        let b = uniform(&mut rng, &[batch, side, columns], -1.0, 1.0);
        let case = Case::new(text).input("a", shuffled(&mut rng, batch, side)).input("b", &b);
        let outputs = case.program.outputs().to_vec();
        outputs
            .iter()
            .fold(case, |case, name| case.expect(name, &b, Within::OfLargest(64.0)))
            .holds();
    });
}

#[test]
fn derivatives_agree_with_differences_to_the_third_order() {
    let functions =
        ["solve(a, a.mT[..., :2])", "det(a)", "slogdet(a)[1]", "cholesky(a @ a.mT)", "inv(a)"];
    each(
        functions.into_iter().flat_map(|it| [(it, 9, 3), (it, 2, 5)]),
        |(function, batch, side)| {
            let text = format!(
                "y = sin({function}); g = grad(y, a, order=3); f = jvp(y, a, cos(a), order=3); return g, f"
            );
            let case = Case::new(&text).input("a", shuffled(&mut Rng::with_seed(1), batch, side));
            let check = case.program.check(case.inputs(DType::F64)).unwrap();
            assert!(
                check.passed() && check.to_string().ends_with(" 0 mismatched"),
                "{text}\n{check}"
            );
        },
    );
}

#[test]
fn a_bad_matrix_spoils_only_its_own_place() {
    let text = "x = solve(a, b); l = cholesky(a); g = grad(sum(x), a)
        solved = all(isfinite(x), axis=(1, 2)); factored = all(isfinite(l), axis=(1, 2))
        sloped = all(isfinite(g), axis=(1, 2)); d = det(a); sign, size = slogdet(a)
        return solved, factored, sloped, d, sign, size";
    each([(12, 3), (4, 3), (4, 20)].into_iter(), |(batch, side)| {
        let mut a =
            Array3::from_shape_fn((batch, side, side), |(_, row, column)| f64::from(row == column));
        a[[1, 1, 1]] = 0.0;
        a[[2, 0, 0]] = -1.0;
        a.index_axis_mut(Axis(0), 3).fill(NAN);
        let rows = |first: [f64; 4]| {
            ndarray::Array1::from_shape_fn(batch, |at| first[if at < 4 { at } else { 0 }])
        };
        (Case::new(text).input("a", a).input("b", Array::ones(vec![side, 1])))
            .exactly("solved", rows([1.0, 0.0, 1.0, 0.0]))
            .exactly("sloped", rows([1.0, 0.0, 1.0, 0.0]))
            .exactly("factored", rows([1.0, 0.0, 0.0, 0.0]))
            .exactly("d", rows([1.0, 0.0, -1.0, NAN]))
            .exactly("sign", rows([1.0, 0.0, -1.0, NAN]))
            .exactly("size", rows([0.0, -INF, 0.0, NAN]))
            .holds();
    });
}

#[test]
fn a_bad_matrix_that_is_left_out_adds_nothing_to_a_derivative() {
    let functions = [
        "solve(a, b)",
        "inv(a)",
        "cholesky(a)",
        "solve_triangular(a, b)",
        "solve(cholesky(a), b)",
        "slogdet(a)[1][:, None, None]",
        "det(a)[:, None, None]",
    ];
    for (function, (batch, side)) in
        functions.into_iter().flat_map(|it| [(it, (9, 3)), (it, (2, 9))])
    {
        let text = format!(
            "def f(a): return sin({function})
            masked = sum(where(arange(len(a))[:, None, None] > 0, f(a), 0)); sliced = sum(f(a)[1:])
            def slopes(y): return grad(y, a) + grad(y, b) + grad(sum(grad(y, a)**2), a)
            p = slopes(masked) - slopes(sum(f(a[1:]))); q = slopes(sliced) - slopes(sum(f(a[1:])))
            off = max(abs(p) + abs(q)) < 1e-3; return off"
        );
        let element =
            |(matrix, row, column)| f64::from(matrix > 0) * if row == column { 1.0 } else { 0.1 };
        let a = Array3::from_shape_fn((batch, side, side), element);
        (Case::new(&text).input("a", a).input("b", Array::ones(vec![side, 1])))
            .exactly("off", 1.0)
            .holds();
    }
}

#[test]
fn the_two_results_of_slogdet_can_be_returned_as_they_are() {
    let case = Case::new("return slogdet(a)").input("a", array![[0.0, 1.0], [1.0, 0.0]]);
    case.exactly("out0", -1.0).exactly("out1", 0.0).holds();
}

#[test]
fn a_small_determinant_has_its_derivatives_where_it_is_zero() {
    let mut a = ndarray::Array2::<f64>::zeros((4, 4));
    a.slice_mut(s![..2, ..2]).assign(&array![[1.0, 2.0], [3.0, 4.0]]);
    let mut second = ndarray::Array2::zeros((4, 4));
    second[[3, 3]] = -2.0;
    let case = Case::new("g = grad(det(a), a); h = grad(g[2, 2], a); return g, h").input("a", a);
    case.exactly("g", Array::zeros(vec![4, 4])).exactly("h", second).holds();
}

#[test]
fn a_batch_of_small_matrices_needs_no_routine() {
    let text = "grad(sum(solve(a, b)) + sum(cholesky(a)) + sum(det(a)), a)";
    let case = Case::new(text)
        .input("a", Array::ones(vec![100, 6, 6]))
        .input("b", Array::ones(vec![100, 6, 1]));
    let dump = case.program.dump(Stage::Ir, Format::Text, case.inputs(DType::F32)).unwrap();
    let title = dump.lines().next().unwrap();
    assert!(!title.contains("routine") && !title.contains("matmul"), "{title}");
}

#[test]
fn an_infinite_pivot_has_an_infinite_root_at_every_size() {
    for side in [2, 9, 40] {
        let text = format!("a = 4 * eye({side}); a[0, 0] = x[0]; diagonal(cholesky(a))[:2]");
        Case::new(&text).input("x", [INF]).exactly("out", [INF, 2.0]).holds();
    }
}

#[test]
fn a_large_determinant_has_nan_for_its_derivatives_only_where_it_is_zero() {
    let text = "d = det(x[:, :, None] * eye(5))
        slopes = grad(d, x)[:, 4]; forward = jvp(d, x, ones_like(x))
        second = hessian(d, x, batch=1)[:, 3, 4]; masked = grad(where(d != 0, d, 0), x)[:, 4]
        return slopes, forward, second, masked";
    (Case::new(text).input("x", array![[1.0, 2.0, 4.0, 8.0, 0.0], [1.0, 2.0, 4.0, 8.0, 1.0]]))
        .exactly("slopes", array![NAN, 64.0])
        .exactly("forward", array![NAN, 184.0])
        .exactly("second", array![NAN, 8.0])
        .exactly("masked", array![0.0, 64.0])
        .holds();
}
