//! Asking for another output never changes a result, beyond rounding.

use gradfuse::{DType, Options};
use ndarray::Array1;

use crate::common::*;
use crate::generator::{Generator, seeds, small_extents};

/// The program of `case`, with only this output.
fn alone(case: &Case, output: &str) -> Case {
    let (statements, _) = case.text.rsplit_once("return").unwrap();
    let Case { text, program, .. } = Case::new(&format!("{statements}return {output}"));
    let mut alone = case.clone();
    (alone.text, alone.program) = (text, program);
    alone
}

/// Holds each output of `case` on its own to its value among the others, within `tolerance` of that.
fn assert_independent(case: &Case, dtype: DType, tolerance: impl Fn(&str, &Array) -> Within) {
    let options = Options::default();
    for (name, together) in case.run(&options, dtype) {
        let context = case.context(&format!("`{name}` alone"), &options, dtype);
        let alone = &alone(case, &name).run(&options, dtype)[&name];
        assert_close(alone, &together, &tolerance(&name, &together), dtype, &context);
    }
}

#[test]
fn in_random_tensor_programs() {
    each(seeds(40), |seed| {
        let dtype = DTYPES[seed as usize % 2];
        let case = Generator::tensor(seed + 9_000_000, small_extents(seed), &[4, 2, 1]).case();
        let judged = case.as_reference(dtype);
        assert_independent(&case, dtype, |name, _| judged.tolerance(name).clone());
    });
}

/// Functions that grow or fall as powers and exponentials, so that they reach the ends of the range.
const INNER: &[&str] =
    &["x", "exp(-x)", "cosh(x)", "erfc(x)", "sigmoid(-x)", "(1 + x * x)", "x**-3"];
const OUTER: &[&str] = &[
    "log($)",
    "sqrt($)",
    "$**-2",
    "$**0.3",
    "a / $",
    "rcbrt($)",
    "arctan($)",
    "log1p($)",
    "$ * $ * a",
];
const DERIVATIVES: &str = "d1 = grad(y, x); d2 = grad(d1, x); d3 = grad(y, x, order=3)
    headed = grad(y, x, head=a); along = jvp(y, x, a, order=2); across = grad(y * a, a)
    return y, d1, d2, d3, headed, along, across";

#[test]
fn out_to_the_ends_of_the_range() {
    each(seeds(INNER.len() as u64 * OUTER.len() as u64), |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let inner = INNER[seed as usize % INNER.len()];
        let y = OUTER[seed as usize / INNER.len() % OUTER.len()].replace('$', inner);
        let case = Case::new(&format!("y = {y}\n{DERIVATIVES}"));
        // One element at a time, since one that needs care has the whole call run with care.
        for _ in 0..40 {
            let mut power = |least: f64, most: f64| 2f64.powf(least + (most - least) * rng.f64());
            let x = if seed % 2 == 0 { power(1.0, 6.7) } else { power(-100.0, 100.0) };
            let [x, a] =
                [x, power(-100.0, 100.0)].map(|x| Array1::from_elem(1, f64::from(x as f32)));
            let case = case.clone().input("x", x).input("a", a);
            let judged = case.as_reference(DType::F32);
            assert_independent(&case, DType::F32, |name, _| judged.tolerance(name).clone());
        }
    });
}
