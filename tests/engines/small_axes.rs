//! Batches of small vectors and matrices, which run as pointwise code.

use gradfuse::{DType, Format, Stage};

use crate::common::*;
use crate::generator::{Generator, REARRANGING, TENSOR, seeds};

fn case(text: &str, shapes: &[(&str, &[usize])]) -> Case {
    let mut rng = fastrand::Rng::with_seed(0);
    let with_input =
        |case: Case, &(name, shape)| case.input(name, uniform(&mut rng, shape, -1.0, 1.0));
    shapes.iter().fold(Case::new(text), with_input)
}

#[test]
fn small_products_and_sums_take_one_kernel_and_no_matmul() {
    let cases = [
        case("c = transpose(f, (0, 2, 1)) @ f\nc @ c - c[:, :1, :1]", &[("f", &[500, 3, 3])]),
        case("sum((t @ t @ p)**2, axis=1)", &[("t", &[500, 4, 4]), ("p", &[500, 4, 2])]),
        case(
            "q = p @ r\nq / sqrt(sum(q * q, axis=1, keepdims=True))",
            &[("p", &[500, 3]), ("r", &[3, 3])],
        ),
        case("sum(exp(p @ transpose(p)), axis=1)", &[("p", &[200, 2])]),
        case("softmax(z, axis=1)", &[("z", &[500, 5])]),
    ];
    for case in cases {
        let ir = case.program.dump(Stage::Ir, Format::Text, case.inputs(DType::F64)).unwrap();
        assert!(ir.lines().next().unwrap().ends_with(" 1 kernel"), "{}\n{ir}", case.text);
        DTYPES.into_iter().for_each(|dtype| case.as_reference(dtype).holds_compiled(dtype));
    }
}

#[test]
fn known_zeros_among_the_directions_are_a_reason_to_unroll() {
    let case = case("jacobian(sin(x) * x[:, :1], x, batch=1)", &[("x", &[500, 3])]);
    assert_eq!(case.program.describe(case.inputs(DType::F64)).unwrap().kernels, 1);
    DTYPES.into_iter().for_each(|dtype| case.as_reference(dtype).holds_compiled(dtype));
}

#[test]
fn coordinates_are_copied_together_whatever_their_number() {
    for count in 2..=9 {
        let text = "s = sum(p * p, axis=-1, keepdims=True)
            all = p * s
            some = p[..., 1:] * s
            return all, some";
        for shape in [&[1100, count][..], &[13, 70, count]] {
            let case = case(text, &[("p", shape)]);
            DTYPES.into_iter().for_each(|dtype| case.as_reference(dtype).holds_compiled(dtype));
        }
    }
}

#[test]
fn nan_and_infinity_pass_through_unrolled_folds() {
    let rows = [[1.0, NAN, 2.0], [INF, 0.0, -1.0], [-INF, -INF, -INF], [3.0, 1.0, 2.0]];
    let repeated = |values: [f64; 4]| Array::from_shape_fn(vec![40], |at| values[at[0] % 4]);
    Case::new(
        "a = max(x, axis=1)
         b = min(x, axis=1)
         c = sum(x, axis=1)
         d = sum(x > 0, axis=1)
         return a, b, c, d",
    )
    .input("x", Array::from_shape_fn(vec![40, 3], |at| rows[at[0] % 4][at[1]]))
    .exactly("a", repeated([NAN, INF, -INF, 3.0]))
    .exactly("b", repeated([NAN, -1.0, -INF, 1.0]))
    .exactly("c", repeated([NAN, INF, -INF, 6.0]))
    .exactly("d", repeated([2.0, 1.0, 0.0, 3.0]))
    .holds();
}

#[test]
fn random_programs_on_batches_of_small_arrays_match_the_reference() {
    each(seeds(60), |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let n = rng.choice([10, 37, 150, 1300]).unwrap();
        let [p, q] = [(); 2].map(|()| rng.choice([2, 3, 3, 4, 6]).unwrap());
        let inputs: [(_, &[_]); 6] = [
            ("a", &[n, p, q]),
            ("b", &[n, 1, q]),
            ("c", &[p, q]),
            ("d", &[q, 12]),
            ("e", &[]),
            ("f", &[q]),
        ];
        let steps = if seed % 2 == 0 { TENSOR } else { REARRANGING };
        let dtype = DTYPES[seed as usize / 2 % 2];
        let case = Generator::new(seed, &inputs).grow(steps, &[5, 2]).case().as_reference(dtype);
        widths(gradfuse::Engine::Fused).for_each(|options| case.holds_on(&options, dtype));
    });
}
