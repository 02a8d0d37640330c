//! A warm, serial, prepared call without a matmul allocates nothing.

use gradfuse::{Input, Options, Output, Program, inputs};
use ndarray::{Array1, Array2, ArrayD, ArrayViewD, s};

use crate::heap::allocations;
use crate::support::at_each_width;

fn assert_allocates_nothing(text: &str, inputs: &[(&str, Input)]) {
    for program in at_each_width(text, Options::default().threads(1)) {
        let shapes = program.describe(inputs).unwrap().output_shapes;
        let mut arrays: Vec<ArrayD<f64>> = shapes.into_iter().map(ArrayD::zeros).collect();
        let names = program.outputs().iter().map(String::as_str);
        let mut outputs: Vec<_> = names.clone().zip(arrays.iter_mut().map(Output::from)).collect();
        let mut prepared = program.prepare();
        let mut call = || prepared.run(inputs, &mut outputs).unwrap();
        assert!(allocations(&mut call) > 0, "the first call plans, so the count should move");
        assert_eq!(allocations(&mut call), 0, "{text} on {inputs:?}");

        drop(outputs);
        let expected = program.run(inputs).unwrap();
        for (name, array) in names.zip(&arrays) {
            assert_eq!(array, expected.get::<ArrayViewD<f64>>(name).unwrap(), "{text}");
        }
    }
}

#[test]
fn pointwise_kernels_reductions_and_slices_allocate_nothing() {
    let programs = [
        "grad(tanh(x), x, order=4)",
        "a = sum(x * x, axis=0); b = max(x, axis=1); c = mean(x); return a, b, c",
        "grad(sum(softmax(x)**2), x)",
        "grad(sum(x[1:, ::2] * x[:-1, ::2]), x)",
        "concat([x, reshape(transpose(x), (-1, 12))])",
    ];
    for rows in [3, 2000] {
        let x = Array2::from_shape_fn((rows, 24), |(i, j)| ((i * 7 + j) % 11) as f64 / 8.0);
        for text in programs {
            assert_allocates_nothing(text, &inputs! { "x" => x.slice(s![.., ..12]) });
            assert_allocates_nothing(text, &inputs! { "x" => x.slice(s![..;-1, ..;2]) });
        }
    }
}

#[test]
fn indexing_and_converted_inputs_allocate_nothing() {
    let x = Array2::from_shape_fn((50, 3), |(i, j)| (i + j) as f64);
    let index = Array1::from_shape_fn(400, |i| (i * 7 % 50) as i64);
    let narrow = x.mapv(|x| x as f32);
    assert_allocates_nothing(
        "grad(sum(take(x * narrow, index)**2) * scale, x)",
        &inputs! { "x" => &x, "index" => &index, "narrow" => &narrow, "scale" => 2 },
    );
}

#[test]
fn a_call_with_twenty_inputs_and_outputs_allocates_nothing() {
    let names: Vec<String> = (0..20).map(|i| format!("x{i}")).collect();
    let gradients: String = names.iter().map(|x| format!("d{x} = grad(y, {x}); ")).collect();
    let text = format!("y = sin({}); {gradients}return d{}", names.join("*"), names.join(", d"));
    let x = [0.9, 1.0, 1.1];
    let inputs: Vec<_> = names.iter().map(|name| (name.as_str(), Input::from(&x))).collect();
    assert_allocates_nothing(&text, &inputs);
}

#[test]
fn naming_the_arrays_of_a_call_allocates_nothing() {
    let mut prepared = Program::parse("y = a * x + 1").unwrap().prepare();
    let x = ArrayD::from_elem(vec![2, 3, 2, 3], 2.0);
    let mut y = ArrayD::zeros(vec![2, 3, 2, 3]);
    let mut call = |a: f64| {
        prepared.run(inputs! { "x" => &x, "a" => a }, gradfuse::outputs! { "y" => &mut y }).unwrap()
    };
    call(1.0);
    assert_eq!(allocations(|| call(3.0)), 0);
    assert!(y.iter().all(|&y: &f64| y == 7.0));
}

#[test]
fn an_update_in_place_allocates_nothing() {
    let text = "a = w - g; b = v[::-1]; return a, b";
    let mut prepared = Program::parse(text).unwrap().prepare();
    let (mut w, mut v) = ([1.0, 2.0], [3.0, 4.0]);
    let given = [Input::from_output("a"), 0.5.into(), Input::from_output("b")];
    let mut call =
        || prepared.run_by_position(&given, &mut [(&mut w).into(), (&mut v).into()]).unwrap();
    call();
    assert_eq!(allocations(call), 0);
    assert_eq!((w, v), ([0.0, 1.0], [3.0, 4.0]));
}
