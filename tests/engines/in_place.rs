//! Outputs that replace their inputs, or add to what they hold, against the same calls on separate arrays.

use fastrand::Rng;
use gradfuse::half::bf16;
use gradfuse::{DType, ErrorKind, Float, Graph, Input, Output, Program, inputs, outputs};
use ndarray::{Array1, ArrayD, ArrayViewMutD, Axis, Slice};

use crate::common::*;
use crate::generator::{ARRAYS, Generator, TENSOR, large_extents, seeds, small_extents};

/// A program whose output `new_x` may replace its input `x`, with a value for each input.
struct Update {
    program: Program,
    floats: Vec<(String, Array)>,
    indices: Vec<(String, ArrayD<i64>)>,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    RowMajor,
    ColumnMajor,
    /// Every other element, backwards along each axis.
    Sparse,
}

impl Layout {
    fn store<T: Float + Default>(self, array: &ArrayD<T>) -> ArrayD<T> {
        let mut memory = match self {
            Layout::RowMajor => ArrayD::default(array.shape()),
            Layout::ColumnMajor => ArrayD::default(array.t().shape()),
            Layout::Sparse => ArrayD::default([array.shape(), &[2]].concat()),
        };
        self.view(&mut memory).assign(array);
        memory
    }

    fn view<T>(self, memory: &mut ArrayD<T>) -> ArrayViewMutD<'_, T> {
        let last = Axis(memory.ndim().saturating_sub(1));
        match self {
            Layout::RowMajor => memory.view_mut(),
            Layout::ColumnMajor => memory.view_mut().reversed_axes(),
            Layout::Sparse => {
                let mut view = memory.index_axis_mut(last, 1);
                view.slice_each_axis_inplace(|_| Slice::new(0, None, -1));
                view
            }
        }
    }
}

impl Update {
    /// The memory of each float input after a call in place, or else with copies for inputs.
    fn run<T>(
        &self,
        program: &Program,
        layout: Layout,
        is_in_place: bool,
        narrow: fn(f64) -> T,
    ) -> Vec<Array>
    where
        T: Float + Default + Into<f64>,
    {
        let mut memory =
            Vec::from_iter(self.floats.iter().map(|(_, array)| layout.store(&array.mapv(narrow))));
        let mut copies = memory.clone();
        let names = Vec::from_iter(self.floats.iter().map(|(name, _)| format!("new_{name}")));
        let mut inputs =
            Vec::from_iter(self.indices.iter().map(|(name, array)| (&**name, Input::from(array))));
        let views = Vec::from_iter(copies.iter_mut().map(|copy| layout.view(copy)));
        for (((name, _), output), view) in self.floats.iter().zip(&names).zip(&views) {
            inputs.push((name, if is_in_place { Input::from_output(output) } else { view.into() }));
        }
        let outputs = names
            .iter()
            .zip(&mut memory)
            .map(|(name, it)| (&**name, Output::from(layout.view(it))));
        program.run_into(inputs, Vec::from_iter(outputs)).unwrap();
        memory.iter().map(|array| array.mapv(Into::into)).collect()
    }

    fn assert_same_in_place(&self, layout: Layout, dtype: DType, text: &str) {
        let names = self.floats.iter().map(|it| &it.0).chain(self.indices.iter().map(|it| &it.0));
        let program = self.program.taking(names).unwrap();
        let is_small = self.floats.iter().all(|(_, array)| array.len() < 2000);
        for options in compiled().chain(is_small.then(reference)) {
            let program = program.with_options(options.clone()).unwrap();
            let [apart, in_place] = [false, true].map(|is_in_place| match dtype {
                DType::F32 => self.run(&program, layout, is_in_place, |x| x as f32),
                _ => self.run(&program, layout, is_in_place, |x| x),
            });
            let context = format!("{dtype:?}, {layout:?}, {options:?}, of\n{text}");
            for (got, want) in in_place.iter().zip(&apart) {
                // An output that goes through the workspace has another layout, in which sums round otherwise.
                let within = if matches!(layout, Layout::RowMajor) {
                    Within::Exact
                } else {
                    Within::OfLargest(256.0)
                };
                assert_close(got, want, &within, dtype, &context);
            }
        }
    }
}

/// Statements that mix three square arrays, in all the ways in which an element may be needed late.
fn mixing(seed: u64) -> (String, Update) {
    const FORMS: [&str; 20] = [
        "X",
        "X - Y / 4",
        "X * Y + Z",
        "sin(X) + X",
        "where(X < Y, Z, X)",
        "2 * ones_like(X)",
        "X + Y",
        "tanh(X - Z)",
        "X.T",
        "roll(X, 1, axis=0) + Y",
        "X[:, ::-1]",
        "X - mean(Y, axis=0)",
        "X * max(Y, axis=1, keepdims=True)",
        "X + mean(Z)",
        "X @ Y / len(X)",
        "cumsum(X, axis=1) / len(X)",
        "X + Y[0]",
        "concat([X[1:], Y[:1]])",
        "index_add(X, k, Y[k])",
        "X - grad(sum(sin(X * Y) * Z), X) / 4",
    ];
    let mut random = Rng::with_seed(seed);
    let forms = &FORMS[..if seed.is_multiple_of(3) { 8 } else { FORMS.len() }];
    let mut values = Vec::from(["a", "b", "c"].map(String::from));
    let mut text = String::new();
    for step in 0..random.usize(1..6) {
        let form = random.choice(forms).unwrap().to_string();
        let form = ["X", "Y", "Z"]
            .iter()
            .fold(form, |form, it| form.replace(it, random.choice(&values).unwrap()));
        text += &format!("t{step} = {form}\n");
        values.push(format!("t{step}"));
    }
    for name in ["a", "b", "c"] {
        text += &format!(
            "new_{name} = {}\n",
            values[random.usize(..values.len()).max(random.usize(..values.len()))]
        );
    }
    text += "return new_a, new_b, new_c";
    let side = random.choice([1, 2, 3, 7, 16, 37, 200, 520]).unwrap();
    let floats =
        ["a", "b", "c"].map(|name| (name.into(), uniform(&mut random, &[side, side], -1.0, 1.0)));
    let indices =
        vec![("k".into(), ArrayD::from_shape_simple_fn(vec![5], || random.i64(0..side as i64)))];
    let update = Update { program: Program::parse(&text).unwrap(), floats: floats.into(), indices };
    (text, update)
}

/// A generated program, in which each input is replaced by an output of its shape, or else moved by one.
fn updating(generator: &Generator) -> (String, Update) {
    let (case, graph) = (generator.case(), Graph::new());
    let results = graph.inline(&case.program, []).unwrap();
    let floats = Vec::from_iter(
        generator.floats().into_iter().map(|(name, array)| (name.to_owned(), array)),
    );
    let shapes = generator.output_shapes();
    let new = floats.iter().enumerate().map(|(position, (name, array))| {
        let alike = shapes.iter().position(|shape| **shape == *array.shape());
        let moved = || graph.input(name) + results[position % results.len()].1.tanh().sum(..);
        (format!("new_{name}"), alike.map_or_else(moved, |found| results[found].1 + 0.5))
    });
    let program = graph.program(new).unwrap();
    (case.text, Update { program, floats, indices: generator.indices().to_vec() })
}

#[test]
fn random_updates_of_three_arrays_are_the_same_in_place() {
    each(seeds(240), |seed| {
        let (text, update) = mixing(seed);
        let layouts = [Layout::RowMajor, Layout::RowMajor, Layout::ColumnMajor, Layout::Sparse];
        update.assert_same_in_place(
            layouts[seed as usize / 2 % 4],
            DTYPES[seed as usize % 2],
            &text,
        );
    });
}

#[test]
fn random_tensor_programs_are_the_same_in_place() {
    each(seeds(48), |seed| {
        let extents = if seed % 5 == 0 { large_extents(seed) } else { small_extents(seed) };
        let generator = match seed % 3 {
            0 => Generator::tensor(seed, extents, &[3, 2]),
            1 => Generator::over(seed, extents).end_after(TENSOR, 6),
            _ => Generator::over(seed, extents).end_after(ARRAYS, 4),
        };
        let (text, update) = updating(&generator);
        // Array programs may cast to f64. No sum here is well enough conditioned to compare across layouts.
        let dtype = if seed % 3 == 2 { DType::F64 } else { DTYPES[seed as usize % 2] };
        update.assert_same_in_place(Layout::RowMajor, dtype, &text);
    });
}

#[test]
fn a_sweep_of_several_kernels_reads_the_old_elements_in_each() {
    let steps = "t = sin(t) + a * cos(t + b)\n".repeat(150);
    let text = format!(
        "new_a = 2 * b; t = c\n{steps}new_b = t + a; new_c = a; return new_a, new_b, new_c"
    );
    let (_, mut update) = mixing(0);
    update.program = Program::parse(&text).unwrap();
    assert!(
        update
            .program
            .describe(inputs! { "a" => &[1.0], "b" => &[1.0], "c" => &[1.0] })
            .unwrap()
            .kernels
            > 1
    );
    update.assert_same_in_place(Layout::RowMajor, DType::F32, &text);
}

#[test]
fn a_call_that_needs_care_starts_again_from_the_old_elements() {
    let program = Program::parse("next = x + grad(log(x**-3), x) * x**2").unwrap();
    for options in setups() {
        let program = program.with_options(options).unwrap();
        let (mut x, mut total) = ([1e12f32, 2.0], [1f32; 2]);
        program
            .run_into(inputs! { "x" => &x }, [("next", Output::from(&mut total).adding())])
            .unwrap();
        program
            .run_into(inputs! { "x" => Input::from_output("next") }, outputs! { "next" => &mut x })
            .unwrap();
        assert!((x[0] / -2e12 - 1.0).abs() < 1e-5 && (x[1] + 4.0).abs() < 1e-5, "{x:?}");
        assert_eq!(total, x.map(|x| x + 1.0));
    }
}

#[test]
fn arrays_of_other_types_are_replaced_and_added_to() {
    let text = "w2 = astype(w * 2, bfloat16); n2 = astype(n + 1, int64); return w2, n2";
    for (options, length) in setups().flat_map(|options| [(options.clone(), 3), (options, 5000)]) {
        let mut step = Program::parse(text).unwrap().with_options(options).unwrap().prepare();
        let mut w = Array1::from_shape_fn(length, |at| bf16::from_f32((at % 7) as f32));
        let mut n = [(1i64 << 60) + 1];
        let held = [Input::from_output("w2"), Input::from_output("n2")];
        step.run_by_position(&held, &mut [(&mut w).into(), (&mut n).into()]).unwrap();
        step.run_by_position(
            &held,
            &mut [Output::from(&mut w).adding(), Output::from(&mut n).adding()],
        )
        .unwrap();
        assert!(w.indexed_iter().all(|(at, w)| w.to_f32() == (at % 7 * 6) as f32));
        assert_eq!(n, [(1 << 61) + 5]);
    }
}

#[test]
fn a_refused_update_leaves_the_array_alone() {
    let program = Program::parse("y = x + g").unwrap();
    let mut x = [1.0, 2.0];
    let mut refusal = |held: Input, g: Input, adds: bool| {
        let output = Output::from(&mut x);
        let error = program.run_into(
            [("x", held), ("g", g)],
            [("y", if adds { output.adding() } else { output })],
        );
        error.map_err(|error| (error.kind(), error.message().to_owned())).unwrap_err()
    };
    let column = ndarray::array![[1.0], [2.0]];
    assert_eq!(
        refusal(Input::from_output("z"), 1.into(), false).1,
        "the program has no output `z`"
    );
    assert_eq!(refusal(Input::from_output("y"), (&column).into(), false).0, ErrorKind::Shape);
    assert_eq!(refusal(1.into(), 1.into(), true).0, ErrorKind::Shape);
    assert_eq!(
        refusal((&[1f32, 2.0]).into(), 1.into(), true).1,
        "the output `y` is f32, but its array is f64"
    );
    assert_eq!(x, [1.0, 2.0]);
    let error = program.run(inputs! { "x" => Input::from_output("y"), "g" => 1 }).unwrap_err();
    assert!(error.message().contains("given no array"), "{error}");
}

#[test]
fn a_computed_index_that_is_out_of_range_leaves_what_was_to_be_replaced() {
    let program = Program::parse("w += 1; z = x[k + 1]; return w, z").unwrap();
    for options in setups() {
        let (mut w, mut z) = ([1.0; 2], [0.0; 2]);
        let inputs = inputs! { "w" => Input::from_output("w"), "x" => &[0.5; 4], "k" => &[0, 9] };
        let result = program
            .with_options(options)
            .unwrap()
            .run_into(inputs, outputs! { "w" => &mut w, "z" => &mut z });
        assert_eq!((result.unwrap_err().kind(), w), (ErrorKind::Index, [1.0; 2]));
    }
}
