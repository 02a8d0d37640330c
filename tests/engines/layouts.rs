//! Inputs and outputs in any layout: Fortran order, sliced, reversed and broadcast.

use gradfuse::{DType, Engine, Input, Options, Output};
use ndarray::{ArrayD, Axis, Slice};

use crate::common::*;
use crate::generator::{Generator, large_extents, seeds, small_extents};

/// The same elements, with the axes in any order in memory, any of them reversed, and with gaps.
fn scrambled<T: Clone>(rng: &mut fastrand::Rng, array: &ArrayD<T>, gap: T) -> ArrayD<T> {
    let mut order = Vec::from_iter(0..array.ndim());
    rng.shuffle(&mut order);
    let steps = Vec::from_iter(order.iter().map(|_| rng.choice([1, 1, 1, -1, 2, -3]).unwrap()));
    let room = |&axis: &usize| array.shape()[axis] * isize::unsigned_abs(steps[axis]) + 1;
    let memory = ArrayD::from_elem(Vec::from_iter(order.iter().map(room)), gap);
    let inverse = (0..order.len()).map(|axis| order.iter().position(|&k| k == axis).unwrap());
    let mut result = memory.permuted_axes(Vec::from_iter(inverse));
    result.slice_each_axis_inplace(|axis| Slice::new(1, None, steps[axis.axis.index()]));
    result.assign(array);
    result
}

fn assert_layouts_do_not_matter(generator: &Generator, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut case = generator.case();
    let mut floats = Vec::new();
    for (name, mut array) in generator.floats() {
        let shape = array.raw_dim();
        if array.ndim() > 0 && !array.is_empty() && rng.u8(..4) == 0 {
            array.collapse_axis(Axis(rng.usize(..array.ndim())), 0);
        }
        case = case.input(name, array.broadcast(shape.clone()).unwrap().to_owned());
        floats.push((name, scrambled(&mut rng, &array, NAN), shape));
    }
    let indices = generator.indices().iter();
    let indices = Vec::from_iter(indices.map(|(name, i)| (name, scrambled(&mut rng, i, i64::MAX))));
    let mut inputs = Vec::new();
    for (name, array, shape) in &floats {
        inputs.push((*name, Input::from(array.broadcast(shape.clone()).unwrap())));
    }
    inputs.extend(indices.iter().map(|(name, index)| (name.as_str(), Input::from(index))));
    inputs.retain(|(name, _)| case.program.inputs().iter().any(|used| used == name));

    let case = case.as_reference(DType::F64);
    let others = [reference(), Options::default().engine(Engine::Unfused)];
    for options in widths(Engine::Fused).chain(others) {
        let program = case.program.with_options(options.clone()).unwrap();
        let blank = |shape| scrambled(&mut rng, &Array::from_elem(shape, NAN), NAN);
        let blanks = generator.output_shapes().into_iter().map(blank);
        let mut results: Results = program.outputs().iter().cloned().zip(blanks).collect();
        let outputs = results.iter_mut().map(|(name, array)| (name.as_str(), Output::from(array)));
        program.run_into(&inputs, Vec::from_iter(outputs)).unwrap();
        case.assert_results(&results, &options, DType::F64);
    }
}

#[test]
fn small_programs_read_and_write_any_layout() {
    each(seeds(40), |seed| {
        let generator = Generator::tensor(seed + 1_000_000, small_extents(seed), &[4]);
        assert_layouts_do_not_matter(&generator, seed);
    });
}

#[test]
fn large_programs_read_and_write_any_layout() {
    each(seeds(10), |seed| {
        let generator = Generator::tensor(seed + 2_000_000, large_extents(seed), &[4]);
        assert_layouts_do_not_matter(&generator, seed);
    });
}

#[test]
fn the_gaps_of_a_strided_output_are_left_alone() {
    let x = Array::from_shape_fn(vec![5, 37], |at| (at[0] * 37 + at[1]) as f64);
    let part = ndarray::s![1..6;-1, 2..76;2];
    for options in setups() {
        let program = Case::new("x + 1").program.with_options(options).unwrap();
        let mut buffer = ndarray::Array2::from_elem((7, 80), -1.0);
        let mut want = buffer.clone();
        want.slice_mut(part).assign(&(&x + 1.0));
        let output = Output::from(buffer.slice_mut(part));
        program.run_into([("x", Input::from(&x))], [("out", output)]).unwrap();
        assert_eq!(buffer, want);
    }
}

#[test]
fn a_tile_that_is_copied_once_serves_each_position_of_an_outer_axis() {
    // The gradient of the slice repeats the transposed `t` along the first axis, inside a window only.
    let text = "g = grad(x[1:3], x, head=transpose(t))
        y = x * transpose(t) + g
        return y, sum(y, axis=0), sum(y, axis=(0, 2))";
    let mut rng = fastrand::Rng::with_seed(0);
    let mut whole = |shape: &[usize]| Array::from_shape_simple_fn(shape, || rng.i8(-3..4).into());
    let case = Case::new(text).input("x", whole(&[5, 70, 150])).input("t", whole(&[150, 70]));
    let results = case.run(&reference(), DType::F64).into_iter();
    let case = results.fold(case, |case, (name, want)| case.exactly(&name, want));
    DTYPES.into_iter().for_each(|dtype| case.holds_compiled(dtype));
}
