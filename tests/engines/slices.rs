//! The gradients of many slices: right wherever the slices lie, at a cost in proportion to them.

use fastrand::Rng;
use gradfuse::{DType, Format, Input, Program, Stage};
use ndarray::{Axis, Slice};

use crate::common::*;
use crate::generator::seeds;

/// A slice with any start, length and direction, which has this `step` and is seldom long.
fn random_slice(rng: &mut Rng, extent: usize, step: usize) -> (String, [Slice; 2]) {
    let start = rng.usize(..extent);
    let length = rng.choice([1, 1, 2, 3, extent]).unwrap();
    let end = extent.min(start + length * step);
    let turn = rng.choice([1, 1, -1]).unwrap();
    let text = format!("{start}:{end}:{step}|::{turn}");
    (text, [Slice::from(start..end).step_by(step as isize), Slice::from(..).step_by(turn)])
}

#[test]
fn each_slice_adds_to_its_own_elements() {
    each(seeds(60), |seed| {
        let mut rng = Rng::with_seed(seed);
        let shape =
            Vec::from_iter((0..rng.usize(1..=3)).map(|_| rng.choice([2, 5, 12, 31]).unwrap()));
        let steps = Vec::from_iter(shape.iter().map(|_| rng.choice([1, 1, 1, 2, 4]).unwrap()));
        let x = Array::from_shape_simple_fn(&*shape, || f64::from(rng.i8(-4..5)));
        let mut weights = Array::zeros(&*shape);
        let mut terms = Vec::new();
        for weight in 1..=rng.choice([2, 3, 12, 150]).unwrap() {
            let mut covered = weights.view_mut();
            let [mut cuts, mut turns] = [String::new(), String::new()];
            for (axis, &extent) in shape.iter().enumerate() {
                let step = if seed % 4 == 0 { rng.usize(1..=3) } else { steps[axis] };
                let (text, slices) = random_slice(&mut rng, extent, step);
                slices.into_iter().for_each(|slice| covered.slice_axis_inplace(Axis(axis), slice));
                let (cut, turn) = text.split_once('|').unwrap();
                cuts += &format!("{cut},");
                turns += &format!("{turn},");
            }
            covered += f64::from(weight);
            terms.push(format!("{weight} * sum(y[{cuts}][{turns}]**2)"));
        }
        // The slices are of the variable, or of a value whose elements have mixed.
        let y = rng.choice(["x", "x + 0 * sum(x)"]).unwrap();
        let text = format!(
            "y = {y}\ng = grad({}, x)\nh = jvp(g, x, x * x)\nreturn g, h",
            terms.join(" + ")
        );
        let slopes = 2.0 * &weights * &x;
        Case::new(&text).input("x", &x).exactly("h", &slopes * &x).exactly("g", slopes).holds();
    });
}

#[test]
fn a_large_gradient_of_one_slice_is_written_in_place_with_zeros_around_it() {
    let x = Array::from_shape_fn(vec![20, 18, 21], |at| (at[0] + 2 * at[1] + 3 * at[2]) as f64);
    let mut want = Array::zeros(x.shape());
    let inside = ndarray::s![2.., 1..17, ..19];
    want.slice_mut(inside).assign(&(-6.0 * &x.slice(inside)));
    let case =
        Case::new("grad(-3 * sum(x[2:, 1:-1, :-2]**2), x)").input("x", x).exactly("out", want);
    case.holds();
    let ir = case.program.dump(Stage::Ir, Format::Text, case.inputs(DType::F64));
    assert!(!ir.unwrap().contains("over [20, 18, 21]"));
}

#[test]
fn the_elements_between_slices_get_no_nan_from_later_factors() {
    Case::new("y = sqrt(x)\ngrad(y[0] * y[2] + y[5] * y[2], x)")
        .input("x", [1.0, 0.0, 4.0, -1.0, NAN, 16.0])
        .exactly("out", [1.0, 0.0, 1.25, 0.0, 0.0, 0.25])
        .holds();
}

#[test]
fn slices_of_a_pointwise_function_keep_their_elements_apart() {
    let case = Case::new("grad(sum(x[:2]**3) + sum(x[2:4]**4), x, order=2)")
        .input("x", [1.0, 2.0, 3.0, 4.0, 5.0])
        .exactly("out", [6.0, 12.0, 108.0, 192.0, 0.0]);
    case.holds();
    assert!(case.program.describe(case.inputs(DType::F64)).unwrap().warnings.is_empty());
}

#[test]
fn ten_times_the_slices_take_about_ten_times_the_arithmetic() {
    type Kind = fn(usize, usize) -> (String, Vec<usize>);
    let kinds: [Kind; 4] = [
        |at, count| (format!("{at}"), vec![count, 64]),
        |at, count| (format!(":, {at}"), vec![64, count]),
        |at, count| (format!("{at}::{count}"), vec![64 * count]),
        |at, count| (format!("{}:{}", 16 * at, 16 * at + 64), vec![16 * count + 64]),
    ];
    for kind in kinds {
        let work = |count: usize| {
            let step = |at| format!("h = tanh(h / 2 + x[{}])\n", kind(at, count).0);
            let text = format!("h = 0\n{}grad(h, x)", String::from_iter((0..count).map(step)));
            let inputs = [("x", Input::placeholder::<f32>(&kind(0, count).1))];
            let program = Program::parse(&text).unwrap();
            let ir = program.dump(Stage::Ir, Format::Text, inputs).unwrap();
            let (number, unit) = ir.split_once("arithmetic ").unwrap().1.split_once(' ').unwrap();
            let prefix = ["FLOP", "k", "M", "G"].iter().position(|prefix| unit.starts_with(prefix));
            number.parse::<f64>().unwrap() * 1000f64.powi(prefix.unwrap() as i32)
        };
        assert!(work(400) < 12.0 * work(40), "x[{}]", kind(1, 40).0);
    }
}

#[test]
fn a_product_with_a_column_of_a_gradient_skips_the_zeros() {
    // Only row 1 of `w` meets the column, so the infinity in row 0 does not count.
    Case::new("grad(sum((x @ transpose(w))[:, 1]), x)")
        .input("x", ndarray::array![[1.0, 2.0], [3.0, 4.0]])
        .input("w", ndarray::array![[INF, 1.0], [5.0, 6.0], [7.0, 8.0]])
        .exactly("out", ndarray::array![[5.0, 6.0], [5.0, 6.0]])
        .holds();
}
