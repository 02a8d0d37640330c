//! What only the inside of a program shows: how much of its work it shares.

use std::sync::Arc;

use ndarray::Array2;
use rustc_hash::FxHashSet;

use crate::{Program, inputs};

/// The distinct kernels of a program over 1,000 lengths, and the most that one length has.
fn kernels(text: &str) -> (usize, usize) {
    let program = Program::parse(text).unwrap();
    let mut distinct = FxHashSet::default();
    let mut most = 0;
    for length in 1..=1000 {
        let x = Array2::<f32>::ones((length, 24));
        let instance = program.instance(&inputs! { "x" => &x }).unwrap();
        let units = instance.compiled.iter().flat_map(|compiled| compiled.units());
        let kernels = Vec::from_iter(units.flat_map(|(unit, _)| unit.kernels()).cloned());
        most = most.max(kernels.len());
        distinct.extend(kernels);
    }
    (distinct.len(), most)
}

#[test]
fn a_pointwise_program_has_one_kernel_for_every_length() {
    assert_eq!(kernels("grad(tanh(x), x, order=3)"), (1, 1));
}

#[test]
fn a_thousand_lengths_share_a_handful_of_kernels() {
    for text in [
        "grad(mean(x * x), x)",
        "grad(mean(logsumexp(x, axis=1)**2), x)",
        "x - mean(x, axis=0)",
        "x[1:] - x[:-1]",
    ] {
        let (distinct, most) = kernels(text);
        assert!(distinct <= 3 * most, "{text}: {distinct} kernels, at most {most} at one length");
    }
}

#[test]
fn calls_that_differ_only_in_layout_share_one_differentiated_graph() {
    let program = Program::parse("grad(sum(tanh(x @ x)), x)").unwrap();
    let (x, other) = (Array2::<f32>::ones((4, 4)), Array2::<f32>::ones((5, 5)));
    let [plain, turned, larger] =
        [x.view(), x.t(), other.view()].map(|x| program.instance(&inputs! { "x" => x }).unwrap());
    assert!(Arc::ptr_eq(plain.flat(), turned.flat()) && !Arc::ptr_eq(&plain, &turned));
    assert!(!Arc::ptr_eq(plain.flat(), larger.flat()));
}
