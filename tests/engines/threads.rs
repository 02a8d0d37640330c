//! The number of threads changes no bit, and nor does the vector width where nothing is summed.

use gradfuse::{DType, Engine, Options};

use crate::common::*;
use crate::generator::{Generator, POINTWISE, large_extents, seeds};

fn assert_same_bits(case: &Case, dtype: DType, setups: impl IntoIterator<Item = Options>) {
    let mut setups = setups.into_iter();
    let first = case.run(&setups.next().unwrap(), dtype).into_iter();
    let case =
        first.fold(case.clone(), |case, (name, want)| case.expect(&name, want, Within::Bits));
    setups.for_each(|options| case.holds_on(&options, dtype));
}

fn assert_threads_change_no_bit(case: &Case, dtype: DType) {
    for engine in [Engine::Fused, Engine::Unfused] {
        let setups = [1, 2, 7].map(|threads| Options::default().engine(engine).threads(threads));
        assert_same_bits(case, dtype, setups);
    }
}

#[test]
fn sums_products_and_scatters_have_the_same_bits_on_any_number_of_threads() {
    let program = Case::new(
        "y = tanh(x); all = sum(y); down = sum(y, axis=0); across = sum(y, axis=1)
         gram = transpose(y[:, :8]) @ y; bins = index_add(x[:3], i, y)
         return all, down, across, gram, bins",
    );
    let mut rng = fastrand::Rng::with_seed(0);
    for shape in [[100_003, 3], [601, 515], [3, 100_003]] {
        let index = ndarray::Array1::from_shape_simple_fn(shape[0], || rng.i64(0..3));
        let case = program.clone().input("x", uniform(&mut rng, &shape, -2.0, 2.0));
        assert_threads_change_no_bit(&case.index("i", index), DType::F32);
    }
}

#[test]
fn random_programs_have_the_same_bits_on_any_number_of_threads() {
    each(seeds(10), |seed| {
        let generator = Generator::tensor(seed + 3_000_000, large_extents(seed), &[6]);
        assert_threads_change_no_bit(&generator.case(), DType::F32);
    });
}

#[test]
fn pointwise_programs_have_the_same_bits_at_every_width_fused_or_not() {
    each(seeds(12), |seed| {
        let generator = Generator::new(seed + 4_000_000, &[("x", &[203]), ("y", &[203])]);
        let case = generator.grow(POINTWISE, &[4, 2]).case();
        assert_same_bits(&case, DTYPES[seed as usize % 2], compiled());
    });
}

#[test]
fn one_program_serves_many_threads_at_many_lengths() {
    let program = Case::new("grad(sum(x * x)**2, x)").program;
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let program = &program;
            scope.spawn(move || {
                for length in (0..40).map(|k| 1 + 997 * ((k + thread) % 9)) {
                    let x = Array::from_elem(vec![length], 0.5);
                    let outputs = program.run(gradfuse::inputs! { "x" => &x }).unwrap();
                    assert_eq!(results(program, &outputs)["out"], x * length as f64);
                }
            });
        }
    });
}
