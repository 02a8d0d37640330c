//! Seeded random programs: the compiled engines against the reference one.

use std::cell::Cell;

use gradfuse::{DType, Engine, Input, Options, Output};
use ndarray::{Array1, Axis, Slice, s};

use crate::common::*;
use crate::generator::{
    ARRAYS, Generator, POINTWISE, REARRANGING, TENSOR, large_extents, seeds, small_extents,
};

/// Past two iterations of a loop that is unrolled four times at sixteen lanes.
const LONGEST: usize = 140;

fn pointwise(seed: u64) -> Generator {
    let vector = &[LONGEST][..];
    Generator::new(seed, &[("x", vector), ("y", vector), ("z", vector)]).grow(POINTWISE, &[3, 2])
}

/// Has `test` judge a program for each seed against the reference, and counts those that it cannot.
fn against_reference(
    count: u64,
    generate: impl Fn(u64) -> Generator,
    test: impl Fn(&Generator, &Case, DType),
) {
    let unjudged = Cell::new(0);
    each(seeds(count), |seed| {
        let dtype = DTYPES[seed as usize % 2];
        let generator = generate(seed);
        let case = generator.case().as_reference(dtype);
        unjudged.set(unjudged.get() + usize::from(case.says_nothing(dtype)));
        test(&generator, &case, dtype);
    });
    let tally = format!(
        "in {} of {} programs a tolerance says nothing",
        unjudged.get(),
        seeds(count).count()
    );
    println!("{tally}");
    assert!(10 * unjudged.get() <= seeds(count).count(), "{tally}");
}

#[test]
fn pointwise_programs_match_the_reference() {
    against_reference(24, pointwise, |_, case, dtype| case.holds_in(dtype));
}

#[test]
fn pointwise_programs_are_right_at_every_length() {
    each(seeds(4), |seed| {
        let generator = pointwise(seed);
        let dtype = DTYPES[seed as usize % 2];
        let whole = generator.case().as_reference(dtype);
        for length in 0..=LONGEST {
            let prefix = |x: &Array| x.slice_axis(Axis(0), Slice::from(..length)).to_owned();
            let case = whole.map_arrays(prefix);
            widths(Engine::Fused).for_each(|options| case.holds_on(&options, dtype));
            case.holds_on(&Options::default().engine(Engine::Unfused), dtype);
        }
    });
}

#[test]
fn reductions_see_each_element_once_at_every_length() {
    let program = Case::new(
        "a = sum(x + 1, axis=1); b = sum(x * x, axis=0); c = max(-x, axis=1); d = min(x)
         return a, b, c, d",
    );
    for length in 1..=LONGEST {
        let x = Array::from_shape_fn(vec![3, length], |at| (1 + at[0] + length - at[1]) as f64);
        let case = (program.clone().input("x", &x))
            .exactly("a", (&x + 1.0).sum_axis(Axis(1)))
            .exactly("b", x.pow2().sum_axis(Axis(0)))
            .exactly("c", [-2.0, -3.0, -4.0])
            .exactly("d", 2.0);
        case.holds();
    }
}

#[test]
fn nothing_is_written_outside_an_output_at_any_length_or_alignment() {
    let x = Array1::range(0.0f32, LONGEST as f32, 1.0);
    for options in setups() {
        let program = Case::new("x * x + 1").program.with_options(options).unwrap();
        for length in 0..=LONGEST {
            let x = x.slice(s![..length]);
            let start = 1 + length % 16;
            let mut buffer = Array1::from_elem(LONGEST + 80, -1.0f32);
            let mut want = buffer.clone();
            want.slice_mut(s![start..start + length]).assign(&(&x * &x + 1.0));
            let output = Output::from(buffer.slice_mut(s![start..start + length]));
            program.run_into([("x", Input::from(x))], [("out", output)]).unwrap();
            assert_eq!(buffer, want, "{:?}", program.options().engine);
        }
    }
}

#[test]
fn small_tensor_programs_match_the_reference() {
    let generate = |seed| Generator::tensor(seed, small_extents(seed), &[5, 3]);
    against_reference(100, generate, |generator, case, dtype| {
        let shapes = case.program.describe(case.inputs(dtype)).unwrap().output_shapes;
        assert_eq!(shapes, generator.output_shapes(), "{}", case.text);
        widths(Engine::Fused).for_each(|options| case.holds_on(&options, dtype));
        case.holds_on(&Options::default().engine(Engine::Unfused), dtype);
    });
}

#[test]
fn large_tensor_programs_match_the_reference() {
    let generate = |seed| Generator::tensor(seed, large_extents(seed), &[6]);
    against_reference(15, generate, |_, case, dtype| case.holds_compiled(dtype));
}

#[test]
fn tensor_programs_of_many_rearrangements_match_the_reference() {
    let generate = |seed| {
        let extents = if seed % 12 == 0 { large_extents(seed) } else { small_extents(seed) };
        Generator::over(seed + 5_000_000, extents).grow(REARRANGING, &[8, 2])
    };
    against_reference(60, generate, |_, case, dtype| {
        widths(Engine::Fused).for_each(|options| case.holds_on(&options, dtype));
    });
}

#[test]
fn array_programs_match_the_reference() {
    let generate = |seed| {
        let extents = if seed % 11 == 0 { large_extents(seed) } else { small_extents(seed) };
        Generator::over(seed + 7_000_000, extents).grow(ARRAYS, &[5, 2])
    };
    against_reference(100, generate, |generator, case, dtype| {
        let shapes = case.program.describe(case.inputs(dtype)).unwrap().output_shapes;
        assert_eq!(shapes, generator.output_shapes(), "{}", case.text);
        widths(Engine::Fused).for_each(|options| case.holds_on(&options, dtype));
        case.holds_on(&Options::default().engine(Engine::Unfused), dtype);
    });
}

#[test]
fn derivatives_of_tensor_programs_match_finite_differences() {
    let judged = Cell::new(0);
    each(seeds(100), |seed| {
        let steps = [REARRANGING, TENSOR, ARRAYS, TENSOR, ARRAYS][seed as usize % 5];
        let case = Generator::over(!seed, small_extents(seed)).grow(steps, &[4, 2]).case();
        let check = case.program.check(case.inputs(DType::F64)).unwrap();
        assert!(check.passed(), "{check}\nfor\n{}", case.text);
        judged.set(judged.get() + usize::from(check.to_string().ends_with(" 0 mismatched")));
    });
    let least = seeds(100).count() * 3 / 4;
    assert!(judged.get() >= least, "only {} programs were judged in full", judged.get());
}
