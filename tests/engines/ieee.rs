//! Values at NaN, infinities, signed zeros and subnormals, and algebra that must not be simplified.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use gradfuse::DType;
use ndarray::{Array1, Axis, array};

use crate::common::*;

const SPECIAL: [f64; 5] = [-INF, -0.0, 0.0, INF, NAN];

/// Asserts each value to four epsilons, and the sign of each zero.
fn assert_values(case: Case, want: Array, dtype: DType) {
    for options in setups() {
        let got = &case.run(&options, dtype)["out"];
        let context = case.context("out", &options, dtype);
        let allowed = want.abs() * (4.0 * epsilon(dtype));
        assert_close(got, &want, &Within::Absolute(allowed), dtype, &context);
        assert_close(&got.signum(), &want.signum(), &Within::Exact, dtype, &context);
    }
}

#[test]
fn functions_give_numpys_values_at_infinities_zeros_and_nan() {
    let table = [
        ("negative", [INF, 0.0, -0.0, -INF]),
        ("abs", [INF, 0.0, 0.0, INF]),
        ("sign", [-1.0, 0.0, 0.0, 1.0]),
        ("floor ceil round trunc cbrt sinh arcsinh degrees radians", [-INF, -0.0, 0.0, INF]),
        ("sqrt", [NAN, -0.0, 0.0, INF]),
        ("rsqrt", [NAN, -INF, INF, 0.0]),
        ("rcbrt reciprocal", [-0.0, -INF, INF, 0.0]),
        ("exp exp2", [0.0, 1.0, 1.0, INF]),
        ("expm1", [-1.0, -0.0, 0.0, INF]),
        ("log log2 log10", [NAN, -INF, -INF, INF]),
        ("log1p", [NAN, -0.0, 0.0, INF]),
        ("sin tan arcsin arctanh", [NAN, -0.0, 0.0, NAN]),
        ("cos", [NAN, 1.0, 1.0, NAN]),
        ("arccos", [NAN, FRAC_PI_2, FRAC_PI_2, NAN]),
        ("arctan", [-FRAC_PI_2, -0.0, 0.0, FRAC_PI_2]),
        ("cosh", [INF, 1.0, 1.0, INF]),
        ("tanh erf", [-1.0, -0.0, 0.0, 1.0]),
        ("arccosh", [NAN, NAN, NAN, INF]),
        ("erfc", [2.0, 1.0, 1.0, 0.0]),
        ("sigmoid", [0.0, 0.5, 0.5, 1.0]),
        ("softplus", [0.0, LN_2, LN_2, INF]),
        ("digamma", [NAN, INF, -INF, INF]),
    ];
    for (names, [a, b, c, d]) in table {
        for name in names.split(' ') {
            let case = Case::new(&format!("{name}(x)")).input("x", SPECIAL);
            for dtype in DTYPES {
                assert_values(case.clone(), [a, b, c, d, NAN].into_array(), dtype);
            }
        }
    }
}

#[test]
fn binary_functions_give_the_standard_librarys_values_on_every_pair_of_special_numbers() {
    let points = [-INF, -3.0, -2.0, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 2.0, 3.0, INF, NAN];
    let table = [
        ("x**y", f64::powf as fn(f64, f64) -> f64),
        ("hypot(x, y)", f64::hypot),
        ("arctan2(x, y)", f64::atan2),
        ("x / y", |x, y| x / y),
        ("x < y", |x, y| f64::from(x < y)),
        ("x >= y", |x, y| f64::from(x >= y)),
        ("x != y", |x, y| f64::from(x != y)),
        ("~(x <= y) & (y == y) | (x > 2)", |x, y| {
            f64::from((x > y || x.is_nan()) && !y.is_nan() || x > 2.0)
        }),
    ];
    for (text, function) in table {
        let case = Case::new(text).input("x", points.into_array().insert_axis(Axis(1)));
        let case = case.input("y", points);
        let want = Array::from_shape_fn(vec![13, 13], |at| function(points[at[0]], points[at[1]]));
        DTYPES.into_iter().for_each(|dtype| assert_values(case.clone(), want.clone(), dtype));
    }
}

#[test]
fn a_typed_exponent_means_what_a_given_one_does() {
    let points = [-INF, -2.0, -0.0, 0.0, 0.25, 3.0, INF, NAN];
    for exponent in [0.0, 1.0, 2.0, 3.0, -1.0, -2.0, 1.5, -1.5] {
        let case = Case::new(&format!("x**{exponent}")).input("x", points);
        let want = points.map(|x| x.powf(exponent)).into_array();
        DTYPES.into_iter().for_each(|dtype| assert_values(case.clone(), want.clone(), dtype));
    }
}

#[test]
fn gamma_functions_follow_scipy_at_poles_and_negative_arguments() {
    Case::new(
        "l = lgamma(x); p0 = digamma(x); p1 = polygamma(1, x); p2 = polygamma(2, x)
         return l, p0, p1, p2",
    )
    .input("x", [0.0, -1.0, -2.0, -0.5, INF])
    .closely("l", [INF, INF, INF, (2.0 * PI.sqrt()).ln(), INF])
    .expect("p0", [-INF, NAN, NAN, 0.03648997397857652, INF], Within::Epsilons(256.0))
    .closely("p1", [INF, INF, INF, PI * PI / 2.0 + 4.0, 0.0])
    .closely("p2", [-INF, -INF, -INF, -0.82879664423432, 0.0])
    .holds();
}

#[test]
fn round_takes_a_tie_to_even_and_leaves_large_numbers_alone() {
    Case::new("round(x)")
        .input("x", [-2.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 8388609.0, 1e30])
        .expect("out", [-2.0, -0.0, 0.0, 2.0, 2.0, 0.0, 8388609.0, 1e30], Within::Bits)
        .holds();
}

#[test]
fn subnormals_are_kept() {
    for (dtype, least) in [(DType::F32, f32::from_bits(1).into()), (DType::F64, f64::from_bits(1))]
    {
        Case::new(
            "a = x * 0.5; b = sqrt(x); c = log(x); d = sin(x); e = exp(y); return a, b, c, d, e",
        )
        .input("x", [64.0 * least])
        .input("y", [(64.0 * least).ln()])
        .exactly("a", [32.0 * least])
        .exactly("b", [(64.0 * least).sqrt()])
        .expect("c", [(64.0 * least).ln()], Within::Epsilons(4.0))
        .exactly("d", [64.0 * least])
        .exactly("e", [64.0 * least])
        .holds_in(dtype);
    }
}

#[test]
fn huge_angles_are_reduced_exactly_also_inside_a_sum() {
    let mut x = Array1::linspace(-4.0, 4.0, 257);
    (x[3], x[130], x[256]) = (f64::from(1e30f32), f64::from(-3e38f32), 16777216.0);
    Case::new("s = sin(x); c = cos(x); t = tan(x); total = sum(s * s); return s, c, t, total")
        .input("x", &x)
        .expect("s", x.sin(), Within::Epsilons(4.0))
        .expect("c", x.cos(), Within::Epsilons(4.0))
        .expect("t", x.tan(), Within::Epsilons(4.0))
        .expect("total", x.sin().pow2().sum(), Within::Epsilons(16.0))
        .holds();
}

#[test]
fn arithmetic_with_zero_keeps_its_ieee_meaning() {
    Case::new(
        "a = x * 0; b = x + 0; c = x - x; d = 0 - x; e = x / x; f = x - 0; g = 0 / x
         return a, b, c, d, e, f, g",
    )
    .input("x", [-INF, -1.0, -0.0, 0.0, NAN])
    .expect("a", [NAN, -0.0, -0.0, 0.0, NAN], Within::Bits)
    .expect("b", [-INF, -1.0, 0.0, 0.0, NAN], Within::Bits)
    .expect("c", [NAN, 0.0, 0.0, 0.0, NAN], Within::Bits)
    .expect("d", [INF, 1.0, 0.0, 0.0, NAN], Within::Bits)
    .expect("e", [NAN, 1.0, NAN, NAN, NAN], Within::Bits)
    .expect("f", [-INF, -1.0, -0.0, 0.0, NAN], Within::Bits)
    .expect("g", [-0.0, -0.0, NAN, NAN, NAN], Within::Bits)
    .holds();
}

#[test]
fn signs_are_not_moved_across_a_difference_that_is_zero() {
    Case::new("a = -(x - y); b = -x + y; c = -x - y; d = -(x * y - x); return a, b, c, d")
        .input("x", [1.0, -1.0])
        .input("y", [1.0, 1.0])
        .expect("a", [-0.0, 2.0], Within::Bits)
        .expect("b", [0.0, 2.0], Within::Bits)
        .expect("c", [-2.0, 0.0], Within::Bits)
        .expect("d", [-0.0, -0.0], Within::Bits)
        .holds();
}

#[test]
fn division_by_a_constant_is_correctly_rounded() {
    let x = Array1::range(1.0, 500.0, 1.0);
    Case::new("x / 47").input("x", &x).exactly("out", &x / 47.0).holds();
}

#[test]
fn sums_as_written_are_not_reassociated() {
    Case::new("(x + 1e30) - 1e30").input("x", [1.0, -3.0]).exactly("out", [0.0, 0.0]).holds();
}

#[test]
fn nan_goes_through_a_reduction_from_every_position() {
    let x = Array::from_shape_fn(vec![71, 70], |at| if at[0] == at[1] { NAN } else { 1.0 });
    let mut rows = Array1::from_elem(71, NAN);
    rows[70] = 1.0;
    Case::new(
        "a = max(x, axis=1); b = min(x, axis=1); c = max(x, axis=0); d = min(x); return a, b, c, d",
    )
    .input("x", x)
    .exactly("a", &rows)
    .exactly("b", &rows)
    .exactly("c", [NAN; 70])
    .exactly("d", NAN)
    .holds();
}

#[test]
fn isnan_and_isfinite_are_masks_and_any_number_can_be_one() {
    Case::new("a = isnan(x); b = isfinite(x); c = where(x, 5, 7); return a, b, c")
        .input("x", array![SPECIAL])
        .exactly("a", array![[0.0, 0.0, 0.0, 0.0, 1.0]])
        .exactly("b", array![[0.0, 1.0, 1.0, 0.0, 0.0]])
        .exactly("c", array![[5.0, 7.0, 7.0, 5.0, 5.0]])
        .holds();
}
