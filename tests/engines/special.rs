//! The special functions and the remainders, where their usual formulas go wrong.

use std::f64::consts::{LN_2, PI};

use gradfuse::DType;

use crate::common::*;

/// A case whose inputs `x` and `y` are the first two columns, and whose outputs are the others.
fn columns<const N: usize>(text: &str, rows: &[[f64; N]], within: &Within) -> Case {
    let column = |index: usize| ndarray::Array1::from_iter(rows.iter().map(|row| row[index]));
    let case = Case::new(text).input("x", column(0)).input("y", column(1));
    let outputs = case.program.outputs().to_vec();
    assert_eq!(outputs.len() + 2, N);
    let expect =
        |case: Case, (name, index): (&String, _)| case.expect(name, column(index), within.clone());
    outputs.iter().zip(2..).fold(case, expect)
}

#[test]
fn remainders_and_quotients_have_the_signs_and_limits_of_numpy() {
    let rows = [
        [7.0, 2.0, 3.0, 1.0, 1.0],
        [-7.0, 2.0, -4.0, 1.0, -1.0],
        [7.0, -2.0, -4.0, -1.0, 1.0],
        [-7.0, -2.0, 3.0, -1.0, -1.0],
        [-6.0, 2.0, -3.0, 0.0, -0.0],
        [6.0, -2.0, -3.0, -0.0, 0.0],
        [-0.0, 2.0, -0.0, 0.0, -0.0],
        [0.0, -2.0, -0.0, -0.0, 0.0],
        [-1.0, -2.0, 0.0, -1.0, -1.0],
        [-1e-30, 1.0, -1.0, 1.0, -1e-30],
        [3.0, INF, 0.0, 3.0, 3.0],
        [-3.0, INF, -1.0, INF, -3.0],
        [3.0, -INF, -1.0, -INF, 3.0],
        [3.0, 0.0, INF, NAN, NAN],
        [3.0, -0.0, -INF, NAN, NAN],
        [0.0, 0.0, NAN, NAN, NAN],
        [INF, 2.0, NAN, NAN, NAN],
        [NAN, 2.0, NAN, NAN, NAN],
        [2.0, NAN, NAN, NAN, NAN],
    ];
    columns("return floor_divide(x, y), remainder(x, y), fmod(x, y)", &rows, &Within::Bits).holds();
}

#[test]
fn remainders_are_exact_however_large_the_quotient() {
    // The powers of 2 leave 1, 2 and 4 in turn when divided by 7.
    let row = |k: i32| {
        let rest = 2f64.powi(k % 3);
        [2f64.powi(k), 7.0, rest, 7.0 - rest]
    };
    let rows = Vec::from_iter((0..128).map(row));
    columns("return mod(x, y), mod(-x, y)", &rows, &Within::Bits).holds();
    // The number written 0.1 is a little more than a tenth, though 1 / 0.1 rounds to 10.
    let rows = [[1.0, 0.1, 9.0, 0.1f64.mul_add(-9.0, 1.0)]];
    columns("return floor_divide(x, y), mod(x, y)", &rows, &Within::Bits).holds_in(DType::F64);
}

#[test]
fn a_remainder_has_the_slopes_of_its_piece() {
    let text = "r = remainder(x, y); q = floor_divide(x, y)
        return grad(r, x), grad(r, y), grad(r * r, y, order=2), grad(q, x) + grad(q, y)";
    let rows = [
        [7.0, 2.0, 1.0, -3.0, 18.0, 0.0],
        [-7.0, 2.0, 1.0, 4.0, 32.0, 0.0],
        [6.0, -2.0, 1.0, 3.0, 18.0, 0.0],
        [0.0, 2.0, 1.0, 0.0, 0.0, 0.0],
        [1.0, 0.1, 1.0, -9.0, 162.0, 0.0],
        [3.0, INF, 1.0, 0.0, 0.0, 0.0],
    ];
    columns(text, &rows, &Within::Exact).holds();
}

#[test]
fn copysign_reads_the_sign_of_a_zero() {
    let text = "z = copysign(x, y); return z, grad(z, x) + 0, grad(z, y)";
    let rows = [
        [2.0, -0.0, -2.0, -1.0, 0.0],
        [-2.0, 0.0, 2.0, -1.0, 0.0],
        [-INF, -3.0, -INF, 1.0, 0.0],
        [0.0, -INF, -0.0, 0.0, 0.0],
    ];
    columns(text, &rows, &Within::Bits).holds();
}

/// Asserts the value of a function of `x` at each first number.
fn assert_values(text: &str, rows: &[[f64; 2]], within: Within) {
    let rows = Vec::from_iter(rows.iter().map(|&[x, want]| [x, 0.0, want]));
    columns(text, &rows, &within).holds();
}

#[test]
fn the_ends_of_each_domain_follow_scipy() {
    let tables: [(&str, &[[f64; 2]]); 9] = [
        ("erfinv(x)", &[[-1.0, -INF], [-0.0, -0.0], [1.0, INF], [1.5, NAN], [-INF, NAN]]),
        ("erfcx(x)", &[[-INF, INF], [-30.0, INF], [0.0, 1.0], [INF, 0.0]]),
        ("ndtr(x)", &[[-INF, 0.0], [-40.0, 0.0], [0.0, 0.5], [9.0, 1.0], [INF, 1.0]]),
        ("log_ndtr(x)", &[[-INF, -INF], [INF, -0.0]]),
        ("ndtri(x)", &[[-0.5, NAN], [0.0, -INF], [0.5, 0.0], [1.0, INF], [1.5, NAN]]),
        ("logit(x)", &[[-0.5, NAN], [0.0, -INF], [0.5, 0.0], [1.0, INF], [1.5, NAN]]),
        ("abs(sinc(x))", &[[0.0, 1.0], [1e-44, 1.0], [3.0, 0.0], [3e38, 0.0], [INF, NAN]]),
        ("i0e(x)", &[[-INF, 0.0], [0.0, 1.0], [INF, 0.0]]),
        ("i1e(x)", &[[-INF, -0.0], [-0.0, -0.0], [0.0, 0.0], [INF, 0.0]]),
    ];
    each(tables.into_iter(), |(text, rows)| {
        assert_values(text, &[rows, &[[NAN, NAN]]].concat(), Within::Bits);
    });
}

#[test]
fn slopes_have_their_limits_at_the_ends_of_each_domain() {
    let tables: [(&str, &[[f64; 2]]); 8] = [
        ("erfinv(x)", &[[-1.0, INF], [1.0, INF]]),
        ("erfcx(x)", &[[-INF, -INF], [INF, 0.0]]),
        ("ndtr(x)", &[[-INF, 0.0], [INF, 0.0]]),
        ("log_ndtr(x)", &[[-INF, INF], [-1e9, 1e9], [INF, 0.0]]),
        ("grad(log_ndtr(x), x)", &[[-INF, -1.0], [-1e9, -1.0], [INF, 0.0]]),
        ("ndtri(x)", &[[0.0, INF], [1.0, INF]]),
        ("logit(x)", &[[0.0, INF], [1.0, INF]]),
        ("i0e(x) + i1e(x)", &[[-INF, 0.0], [INF, 0.0]]),
    ];
    each(tables.into_iter(), |(text, rows)| {
        assert_values(&format!("grad({text}, x)"), rows, Within::Exact);
    });
}

#[test]
fn sinc_has_the_derivatives_of_its_series_at_and_near_zero() {
    for order in (2..=12).step_by(2) {
        let want = (-PI * PI).powi(order / 2) / f64::from(order + 1);
        let text = |order| format!("grad(sinc(x), x, order={order})");
        assert_values(&text(order), &[[0.0, want], [1e-9, want]], Within::Epsilons(8.0));
        assert_values(&text(order - 1), &[[0.0, 0.0]], Within::Exact);
    }
}

#[test]
fn scaled_bessel_functions_take_the_mean_of_both_sides_at_zero() {
    // Those of (1 - |x| + x²/2 - …) times (1 + x²/4 + …), and times (x/2 + x³/16 + …).
    for (order, of_i0e, of_i1e) in [(1, 0.0, 0.5), (2, 1.5, 0.0), (3, 0.0, 1.875), (4, 4.375, 0.0)]
    {
        let text = format!("return grad(i0e(x), x, order={order}), grad(i1e(x), x, order={order})");
        columns(&text, &[[0.0, 0.0, of_i0e, of_i1e]], &Within::Epsilons(4.0)).holds();
    }
}

#[test]
fn a_zero_weight_hides_a_logarithm_only_where_that_is_not_finite() {
    let rows = [
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, -3.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, INF, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.5, 0.0, -LN_2, 0.0, 2.0],
        [2.0, 0.0, -INF, -INF, INF, INF],
    ];
    for call in ["xlogy(x, y)", "xlog1py(x, y - 1)"] {
        let text = format!("z = {call}; return z, grad(z, x), grad(z, y), grad(grad(z, y), x)");
        columns(&text, &rows, &Within::Epsilons(4.0)).holds();
        columns(call, &[[0.0, NAN, NAN], [0.0, 0.5, 0.0]], &Within::Bits).holds();
    }
}

#[test]
fn betaln_follows_scipy_at_poles_and_negative_arguments() {
    let rows = [
        [1.0, 1.0, 0.0],
        [0.0, 1.0, INF],
        [0.0, 0.0, INF],
        [-1.0, -1.0, INF],
        [-3.0, 5.0, INF],
        [-1.0, 0.5, INF],
        [-0.5, -0.5, -INF],
        [-3.0, 2.0, -(6f64.ln())],
        [-0.5, 1.0, LN_2],
        [-0.5, 1e30, (4e30 * PI).ln() / 2.0],
        [1e30, 1.0, -(1e30f64.ln())],
        [INF, 1.0, -INF],
        [INF, 0.0, INF],
        [INF, NAN, NAN],
    ];
    for text in ["betaln(x, y)", "betaln(y, x)"] {
        columns(text, &rows, &Within::Epsilons(4.0)).holds();
    }
}

#[test]
fn the_names_stay_free_for_inputs_values_and_functions() {
    let names = "erfinv erfcx ndtr log_ndtr ndtri logit xlogy xlog1py betaln sinc i0e i1e copysign \
        remainder mod fmod floor_divide";
    for name in names.split(' ') {
        let text = format!("x = {name} * 2\ndef {name}(t): return t + 1\n{name} = {name}(x)");
        Case::new(&text).input(name, [3.0]).exactly(name, [7.0]).holds_on(&reference(), DType::F64);
    }
}
