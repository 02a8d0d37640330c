//! Reductions, views and matrix products, against the same thing done on ndarray.

use gradfuse::DType;
use ndarray::{Array2, Axis, Ix2, NewAxis, array, concatenate, s, stack};

use crate::common::*;

/// Small whole numbers, whose sums and products are exact in any order.
fn whole(shape: &[usize], seed: u64) -> Array {
    uniform(&mut fastrand::Rng::with_seed(seed), shape, -8.0, 8.0).round()
}

fn matrix(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    whole(&[rows, columns], seed).into_dimensionality::<Ix2>().unwrap()
}

#[test]
fn reductions_fold_any_set_of_axes() {
    let x = whole(&[3, 1, 19, 5], 0);
    for subset in 1..16 {
        let axes = Vec::from_iter((0..4).filter(|axis| subset >> axis & 1 == 1));
        let fold = |start: f64, join: fn(f64, f64) -> f64| {
            axes.iter().fold(x.clone(), |x, &axis| {
                x.fold_axis(Axis(axis), start, |&a, &b| join(a, b)).insert_axis(Axis(axis))
            })
        };
        let dropped = |x: Array| axes.iter().rev().fold(x, |x, &axis| x.remove_axis(Axis(axis)));
        let sums = fold(0.0, |a, b| a + b);
        let tuple: String = axes.iter().map(|axis| format!("{axis},")).collect();
        let program = format!(
            "a = sum(x, axis=({tuple})); b = mean(x, axis=({tuple}), keepdims=True)
             c = max(x, axis=({tuple})); d = min(x, axis=({tuple}), keepdims=True)
             e = logsumexp(x, axis=({tuple}))
             return a, b, c, d, e"
        );
        Case::new(&program)
            .input("x", &x)
            .exactly("a", dropped(sums.clone()))
            .closely("b", &sums * (sums.len() as f64 / x.len() as f64))
            .exactly("c", dropped(fold(-INF, f64::max)))
            .exactly("d", fold(INF, f64::min))
            .closely("e", dropped(fold(-INF, |a, b| (a.exp() + b.exp()).ln())))
            .holds_in(DTYPES[subset % 2]);
    }
}

#[test]
fn long_sums_are_as_accurate_as_pairwise_ones_along_any_axis() {
    let tenth = f64::from(0.1f32);
    for shape in [[600_000, 1], [200_000, 3], [3, 200_000], [20_000, 40]] {
        let [rows, columns] = shape.map(|extent| extent as f64);
        let within = Within::Epsilons(32.0);
        Case::new("a = sum(x); b = sum(x, axis=0); c = sum(x, axis=1); return a, b, c")
            .input("x", Array2::from_elem(shape, tenth))
            .expect("a", tenth * rows * columns, within.clone())
            .expect("b", Array::from_elem(vec![shape[1]], tenth * rows), within.clone())
            .expect("c", Array::from_elem(vec![shape[0]], tenth * columns), within)
            .holds_in(DType::F32);
    }
}

#[test]
fn subscripts_and_shape_functions_mean_what_they_do_in_numpy() {
    let x = whole(&[4, 5, 6], 1);
    let table = [
        ("x[1]", x.slice(s![1, .., ..]).into_dyn()),
        ("x[-1, 2, -3]", x.slice(s![3, 2, 3]).into_dyn()),
        ("x[:, 1:]", x.slice(s![.., 1.., ..]).into_dyn()),
        ("x[::-1]", x.slice(s![..;-1, .., ..]).into_dyn()),
        ("x[..., 0]", x.slice(s![.., .., 0]).into_dyn()),
        ("x[:, None, ::2, 4:0:-3]", x.slice(s![.., NewAxis, ..;2, 1..5;-3]).into_dyn()),
        ("x[-100:100, 3:1]", x.slice(s![.., 0..0, ..]).into_dyn()),
        ("x[1:][::-1][1:, :, ::5]", x.slice(s![1..3;-1, .., ..;5]).into_dyn()),
        ("transpose(x)", x.t()),
        (
            "transpose(x, (1, 2, 0))[2:]",
            x.slice(s![.., 2.., ..]).permuted_axes([1, 2, 0]).into_dyn(),
        ),
        ("reshape(x, (-1, 3, 2))", x.view().into_shape_with_order(vec![20, 3, 2]).unwrap()),
    ];
    for (text, view) in table {
        // The gradient of half the sum of squares is x where the view looks, and 0 elsewhere.
        let seen = Vec::from_iter(view.iter().map(std::ptr::from_ref));
        let gradient = x.map(|element| *element * f64::from(seen.contains(&&raw const *element)));
        Case::new(&format!("v = {text}; d = grad(v * v / 2, x); return v, d"))
            .input("x", &x)
            .exactly("v", view.to_owned())
            .exactly("d", gradient)
            .holds();
    }
}

#[test]
fn a_reshape_that_strides_cannot_express_keeps_row_major_order() {
    let x = matrix(4, 6, 2);
    let want = x.t().to_shape((3, 8)).unwrap().to_owned();
    Case::new("y = reshape(transpose(x), (3, 8)); d = grad(y, x, head=y); return y, d")
        .input("x", &x)
        .exactly("y", want)
        .exactly("d", &x)
        .holds();
}

#[test]
fn concat_and_stack_join_parts_and_their_gradients_split_the_head() {
    let a = matrix(3, 20, 3);
    let b = matrix(3, 2, 4);
    let h = matrix(3, 42, 5);
    Case::new(
        "c = concat([a, b[:, :0], b, 2 * a], axis=-1); s = stack([b, -b], axis=1)
         da = grad(c, a, head=h); db = grad(c, b, head=h)
         return c, s, da, db",
    )
    .input("a", &a)
    .input("b", &b)
    .input("h", &h)
    .exactly("c", concatenate![Axis(1), a, b, 2.0 * &a])
    .exactly("s", stack![Axis(1), b, -&b])
    .exactly("da", &h.slice(s![.., ..20]) + 2.0 * &h.slice(s![.., 22..]))
    .exactly("db", h.slice(s![.., 20..22]).to_owned())
    .holds();
}

#[test]
fn the_gradient_of_a_stencil_energy_is_the_discrete_laplacian() {
    let u = whole(&[5000], 6);
    let want = Array::from_shape_fn(vec![5000], |at| {
        let left = at[0].saturating_sub(1);
        let right = (at[0] + 1).min(4999);
        2.0 * (2.0 * u[at[0]] - u[left] - u[right])
    });
    Case::new("grad(sum((u[1:] - u[:-1])**2), u)").input("u", &u).exactly("out", want).holds();
}

#[test]
fn matrix_products_have_gradients_to_both_sides() {
    for (m, k, n) in
        [(1, 1, 1), (3, 1, 5), (7, 9, 1), (33, 17, 65), (300, 40, 3), (2, 600, 2), (4, 0, 3)]
    {
        let a = matrix(m, k, 7);
        let b = matrix(k, n, 8);
        let h = matrix(m, n, 9);
        Case::new("c = a @ b; da = grad(c, a, head=h); db = grad(c, b, head=h); return c, da, db")
            .input("a", &a)
            .input("b", &b)
            .input("h", &h)
            .exactly("c", a.dot(&b))
            .exactly("da", h.dot(&b.t()))
            .exactly("db", a.t().dot(&h))
            .holds();
    }
}

#[test]
fn matrix_products_take_vectors_and_broadcast_leading_axes() {
    let a = matrix(3, 4, 10);
    let b = matrix(3, 4, 11);
    let v = array![1.0, -2.0, 3.0, 5.0];
    let product = |x: &Array2<f64>| stack![Axis(0), x.dot(&a.t()), x.dot(&b.t())];
    Case::new(
        "both = stack([a, b]); right = a @ v; left = v @ transpose(a); dot = v @ v
         batch = both @ v; pairs = both[:, None] @ transpose(both, (0, 2, 1)); dv = grad(batch, v)
         return right, left, dot, batch, pairs, dv",
    )
    .input("a", &a)
    .input("b", &b)
    .input("v", &v)
    .exactly("right", a.dot(&v))
    .exactly("left", a.dot(&v))
    .exactly("dot", v.dot(&v))
    .exactly("batch", stack![Axis(0), a.dot(&v), b.dot(&v)])
    .exactly("pairs", stack![Axis(0), product(&a), product(&b)])
    .exactly("dv", (&a + &b).sum_axis(Axis(0)))
    .holds();
}

#[test]
fn a_hessian_vector_product_of_logsumexp_has_its_closed_form() {
    let mut rng = fastrand::Rng::with_seed(12);
    let [z, v] = [(); 2].map(|()| uniform(&mut rng, &[37, 101], -3.0, 3.0));
    let row_sums = |x: &Array| x.sum_axis(Axis(1)).insert_axis(Axis(1));
    let p = z.exp() / row_sums(&z.exp());
    let hvp = &p * (&v - row_sums(&(&p * &v)));
    Case::new(
        "p = grad(logsumexp(z, axis=1), z); reverse = grad(p, z, head=v)
         forward = jvp(softmax(z), z, v)
         return p, reverse, forward",
    )
    .input("z", &z)
    .input("v", &v)
    .closely("p", &p)
    .closely("reverse", &hvp)
    .closely("forward", &hvp)
    .holds();
}

#[test]
fn a_high_derivative_through_a_network_with_independent_rows_stays_small() {
    let mut rng = fastrand::Rng::with_seed(13);
    let [x, w, u] = [[9, 1], [1, 4], [4, 1]].map(|shape| uniform(&mut rng, &shape, -1.0, 1.0));
    let want = (-(&x * &w).sin() * w.powi(10) * u.t()).sum_axis(Axis(1)).insert_axis(Axis(1));
    let case = Case::new("grad(sin(x @ w) @ u, x, order=10)");
    let case = case.input("x", x).input("w", w).input("u", u).closely("out", want);
    case.holds();
    assert!(case.operations() <= 1200, "{} operations", case.operations());
}

#[test]
fn empty_arrays_sum_to_zero_and_have_empty_gradients() {
    Case::new(
        "y = exp(x) * w; total = sum(y); down = sum(y, axis=0); dx = grad(y, x); dw = grad(y, w)
         top = max(y, axis=1); average = mean(x)
         return y, total, down, dx, dw, top, average",
    )
    .input("x", Array2::zeros((0, 3)))
    .input("w", [1.0, NAN, 3.0])
    .exactly("y", Array2::zeros((0, 3)))
    .exactly("total", 0.0)
    .exactly("down", [0.0; 3])
    .exactly("dx", Array2::zeros((0, 3)))
    .exactly("dw", [0.0; 3])
    .exactly("top", [])
    .exactly("average", NAN)
    .holds();
}

#[test]
fn outputs_may_be_inputs_constants_or_equal_to_each_other() {
    Case::new(
        "a = x; b = x * x; c = x * x; d = 2 + 3; e = ones_like(x); f = broadcast_like(s, x)
         g = sum(zeros_like(x) + s)
         return x, a, b, c, d, e, f, g",
    )
    .input("x", [1.0, 2.0])
    .input("s", 7.0)
    .exactly("x", [1.0, 2.0])
    .exactly("a", [1.0, 2.0])
    .exactly("b", [1.0, 4.0])
    .exactly("c", [1.0, 4.0])
    .exactly("d", 5.0)
    .exactly("e", [1.0; 2])
    .exactly("f", [7.0; 2])
    .exactly("g", 14.0)
    .holds();
}

#[test]
fn a_matmul_longer_than_a_panel_on_each_side_is_whole() {
    let count = |extent: usize| ndarray::Array1::from_shape_fn(extent, |k| (k % 7) as f64);
    let [rows, depth, columns] = [1030, 1100, 1050].map(count);
    let outer = |a: &ndarray::Array1<f64>, b| &a.view().insert_axis(ndarray::Axis(1)) * b;
    Case::new("a @ b")
        .input("a", outer(&rows, &depth))
        .input("b", outer(&depth, &columns))
        .exactly("out", outer(&rows, &columns) * depth.dot(&depth))
        .holds_on(&gradfuse::Options::default(), gradfuse::DType::F32);
}
