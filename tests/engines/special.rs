//! The special functions and the remainders, where their usual formulas go wrong.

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
