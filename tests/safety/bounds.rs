//! No call reads or writes outside its views, whatever their lengths, layouts and alignments.
//!
//! The answers come from the reference engine, on ordinary arrays. The data are small whole
//! numbers, so sums are exact in any order, and one missed element shows.

use fastrand::Rng;
use gradfuse::half::{bf16, f16};
use gradfuse::{
    DType, Element, Engine, ErrorKind, Float, Input, Options, Outputs, Program, Result, inputs,
    outputs,
};
use ndarray::{ArrayD, ArrayViewD};

use crate::guarded::{Edge, Guarded, Layout, on_fault_print};
use crate::support::{at_each_width, size};

/// In a shape, the extent that takes each length in turn.
const N: usize = usize::MAX;

/// The inputs `row` and `column` index the first and the last axis of the first input.
type Shapes<'a> = &'a [(&'a str, &'a [usize])];

#[test]
fn pointwise_kernels_stay_inside_their_views() {
    sweep("a = x * y + x; b = x - y; return a, b", &[("x", &[N]), ("y", &[N])], 0.0);
    sweep("x * y - z", &[("x", &[3, N]), ("y", &[N]), ("z", &[3, 1])], 0.0);
    for short in [3, 7, 11] {
        sweep("x * y - z", &[("x", &[N, short]), ("y", &[short]), ("z", &[N, 1])], 0.0);
    }
    sweep("x * y - z", &[("x", &[2, N, 2]), ("y", &[2, 1, 2]), ("z", &[N, 1])], 0.0);
    // Heavy enough to be cut into chunks at these lengths.
    sweep("grad(sin(x) * tanh(x / 4) + erf(x), x, order=3)", &[("x", &[N])], 1e-4);
}

#[test]
fn reductions_along_each_axis_stay_inside_their_views() {
    let each_axis = "a = sum(x, axis=0); b = sum(x * x, axis=1); c = sum(x); return a, b, c";
    sweep("a = sum(x); b = max(-abs(x)); return a, b", &[("x", &[N])], 0.0);
    sweep(each_axis, &[("x", &[N, 3])], 0.0);
    sweep(each_axis, &[("x", &[5, N])], 0.0);
    sweep(
        "a = min(abs(x), axis=1); b = sum(x, axis=(0, 2)); return a, b",
        &[("x", &[2, N, 2])],
        0.0,
    );
    sweep("x - max(x, axis=1, keepdims=True) * sum(x, axis=0)", &[("x", &[N, 9])], 0.0);
}

#[test]
fn slices_and_their_gradients_stay_inside_their_views() {
    let steps = "a = x[::2]; b = x[::-3]; c = x[1:] - x[:-1]
        g = grad(sum(a * a) + sum(b) + sum(c * c), x); return a, b, c, g";
    sweep(steps, &[("x", &[N])], 0.0);
    sweep(steps, &[("x", &[N, 3])], 0.0);
    sweep("a = x[1:, 1::3]; g = grad(sum(a * a), x); return a, g", &[("x", &[3, N])], 0.0);
}

#[test]
fn concatenations_and_reshapes_stay_inside_their_views() {
    let joined = "a = concat([x, y, x * x], axis=-1); g = grad(sum(a * a[::-1]), x); return a, g";
    sweep(joined, &[("x", &[N]), ("y", &[3])], 0.0);
    sweep(joined, &[("x", &[N, 2]), ("y", &[N, 1])], 0.0);
    sweep("stack([x, -x], axis=1)", &[("x", &[N])], 0.0);
    sweep("reshape(transpose(x), (-1,)) * 2", &[("x", &[3, N])], 0.0);
}

#[test]
fn matrix_products_stay_inside_their_views() {
    let product = "y = x @ w; dx = grad(y, x, head=h); dw = grad(y, w, head=h); return y, dx, dw";
    sweep(product, &[("x", &[N, 9]), ("w", &[9, 10]), ("h", &[N, 10])], 0.0);
    sweep(product, &[("x", &[3, N]), ("w", &[N]), ("h", &[3])], 0.0);
    sweep("x @ w", &[("x", &[2, 3, 2]), ("w", &[2, N])], 0.0);
    sweep("x @ w + x @ w[::-1]", &[("x", &[11, 10]), ("w", &[10, N])], 0.0);
    sweep("x[:, 1:] * sum(x[:, 1:], axis=1, keepdims=True)", &[("x", &[N, 4])], 0.0);
}

#[test]
fn indexing_stays_inside_its_views() {
    let rows = "y = take(x, row) * 2; g = grad(sum(y * y), x); return y, g";
    sweep(rows, &[("x", &[N]), ("row", &[N])], 0.0);
    sweep(rows, &[("x", &[7, 3]), ("row", &[N])], 0.0);
    sweep(rows, &[("x", &[3, N]), ("row", &[4])], 0.0);
    sweep(
        "a = take(x, column, axis=1); b = index_add(x, column, v, axis=1); return a, b",
        &[("x", &[2, 5]), ("column", &[N]), ("v", &[2, N])],
        0.0,
    );
}

#[test]
fn computed_indices_stay_inside_their_views() {
    let rows = "y = x[(5 * row + 1) % len(x)] * x[-1 - row % len(x)]; g = grad(sum(y * y), x); return y, g";
    sweep(rows, &[("x", &[N]), ("row", &[N])], 0.0);
    sweep(rows, &[("x", &[7, 3]), ("row", &[N])], 0.0);
    let updated = "y = x; y[row, column] = v; g = grad(sum(y * y), v); return y, g";
    sweep(updated, &[("x", &[N, 3]), ("row", &[N]), ("column", &[N]), ("v", &[N])], 0.0);
    sweep(
        "x[arange(len(x)), argmax(x, axis=1)] + x[astype(x[:, 0] / 4, int64), 1]",
        &[("x", &[N, 3])],
        0.0,
    );
}

#[test]
fn routines_stay_inside_their_views() {
    let lines = "a = cumsum(x, axis=0); b = grad(cumsum(x, axis=1), x, head=x); c = sort(x, axis=0)
        d = 0 + searchsorted(c[:, 0], x); return a, b, c, d";
    sweep(lines, &[("x", &[N, 3])], 0.0);
    sweep(lines, &[("x", &[3, N])], 0.0);
    let matrices = "a = x + 40 * eye(x.shape[1]); s = solve(a, x); l = cholesky(a)
        t = solve_triangular(x, b, unit_diagonal=True); return s, l, t";
    sweep(matrices, &[("x", &[N, 3, 3]), ("b", &[N, 3, 1])], 1e-5);
    sweep(matrices, &[("x", &[2, 9, 9]), ("b", &[9, N])], 1e-5);
}

#[test]
fn loops_stay_inside_their_views() {
    let filter = "s = w; path = []\nfor r in x:\n  s = r * w - s\n  path.append(s)
        \np = stack(path); g = grad(sum(p), x); return s, p, g";
    sweep(filter, &[("x", &[3, N]), ("w", &[N])], 0.0);
    sweep(filter, &[("x", &[2, N, 2]), ("w", &[2])], 0.0);
    let long = "s = w; path = []\nfor r in x:\n  s = maximum(r, -s)\n  path.append(s)\nreturn s, stack(path)";
    sweep(long, &[("x", &[N]), ("w", &[])], 0.0);
    sweep(long, &[("x", &[N, 3]), ("w", &[3])], 0.0);
    sweep("s = w\nfor r in x:\n  s = cumsum(r) - s\ns", &[("x", &[3, N]), ("w", &[N])], 0.0);
}

#[test]
fn half_arrays_are_used_only_inside_their_views() {
    let program = "astype(x[::-1] * b + x[1], bfloat16)";
    for program in at_each_width(program, Options::default()) {
        use Layout::*;
        for (length, layout) in
            (1021..1060).zip([RowMajor, ColumnMajor, Reversed, Stepped, Padded].into_iter().cycle())
        {
            for edge in [Edge::Start(0), Edge::End(0)] {
                let x = Guarded::new(&[2, length], (layout, edge))
                    .holding(vec![f16::from_f32(3.0); 2 * length]);
                let b = Guarded::new(&[2, length], (layout, edge))
                    .holding(vec![bf16::from_f32(3.0); 2 * length]);
                let mut y = Guarded::<bf16>::new(&[2, length], (layout, edge));
                on_fault_print(&format!("halves: {length} {layout:?} {edge:?}"));
                program
                    .run_into([("x", x.input()), ("b", b.input())], [("out", y.output())])
                    .unwrap();
                assert_eq!(y.into_elements(), Some(vec![bf16::from_f32(12.0); 2 * length]));
            }
        }
    }
}

/// Random arithmetic on wild numbers makes the indices. A call either refuses one, or agrees with the
/// reference engine, and touches no page outside its table.
#[test]
fn no_computed_index_reaches_outside_its_array() {
    const FORMS: [&str; 12] = [
        "k",
        "astype(f, int64)",
        "astype(f, int32)",
        "($ + #)",
        "($ * #)",
        "($ // #)",
        "($ % #)",
        "(-$)",
        "($ % 7)",
        "clip($, -7, 6)",
        "where(f > 0, $, #)",
        "cumsum($)",
    ];
    const USES: [&str; 4] = ["x[$]", "x[$, # % 3]", "index_add(x, $, 1)", "x[$] = 2; x"];
    let wholes = [0, 1, 6, 7, -7, -8, 1 << 31, 1 << 32, (1 << 32) + 1, i64::MAX, i64::MIN];
    let floats = [0.5, -6.9, 7.0, 4294967296.0, 1e19, -1e30, f32::INFINITY, f32::NAN];
    let mut random = Rng::with_seed(15);
    let mut counts = [0; 2];
    for _ in 0..size(150, 5000) {
        let mut terms = FORMS[..3].iter().map(|&it| it.to_owned()).collect::<Vec<_>>();
        for form in [&FORMS[..], &FORMS, &FORMS, &USES].map(|forms| *random.choice(forms).unwrap())
        {
            terms.push(
                form.replace('$', &terms[terms.len() - 1])
                    .replace('#', random.choice(&terms).unwrap()),
            );
        }
        let text = format!("k + f; {}", terms[terms.len() - 1]);
        let reference = Program::parse(&text)
            .unwrap()
            .with_options(Options::default().engine(Engine::Reference))
            .unwrap();
        let programs = at_each_width(&text, Options::default());
        for tame in [2, 4, 99] {
            let k = [(); 37].map(|()| wholes[random.usize(..tame.min(wholes.len()))]);
            let f = [(); 37].map(|()| floats[random.usize(..tame.min(floats.len()))]);
            let edge = [Edge::Start(0), Edge::End(0)][random.usize(..2)];
            let x = Guarded::new(&[7, 3], (Layout::RowMajor, edge))
                .holding((0..21).map(|at| at as f32));
            let outcome = |program: &Program| {
                let outputs =
                    program.run([("k", Input::from(&k)), ("f", Input::from(&f)), ("x", x.input())]);
                outputs
                    .map(|mut outputs| outputs.take::<Vec<f32>>("out").unwrap())
                    .map_err(|error| error.kind())
            };
            on_fault_print(&text);
            let expected = outcome(&reference);
            assert!(matches!(expected, Ok(_) | Err(ErrorKind::Index)), "{text}: {expected:?}");
            counts[usize::from(expected.is_ok())] += 1;
            programs
                .iter()
                .for_each(|program| assert_eq!(outcome(program), expected, "{text}\n{k:?}\n{f:?}"));
        }
    }
    assert!(counts.iter().all(|&count| count > 100), "refused and accepted: {counts:?}");
}

#[test]
fn an_index_out_of_range_is_refused_before_any_output_is_written() {
    let text = "a = x + 1; b = index_add(x, row, take(x, row)); return a, b";
    for program in at_each_width(text, Options::default()) {
        for wrong in [3, -4, 1 << 32, i64::MIN] {
            let mut a = [7.0; 3];
            let mut b = [7.0; 3];
            let result = program.run_into(
                inputs! { "x" => &[1.0, 2.0, 3.0], "row" => &[0, wrong] },
                outputs! { "a" => &mut a, "b" => &mut b },
            );
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Index);
            assert_eq!([a, b], [[7.0; 3]; 2]);
        }
    }
}

#[test]
fn outputs_that_bypass_the_cache_stay_inside_their_views() {
    let text = "a = x + 1; b = x * 2; c = x - 3; d = -x; return a, b, c, d";
    let case = Case::new(text, &[("x", &[N])], 0.0);
    let short_rows = Case::new("x * y - z", &[("x", &[N, 5]), ("y", &[5]), ("z", &[N, 1])], 0.0);
    for extra in size(vec![17], (0..=33).collect()) {
        case.check::<f32>((3 << 18) + extra, &mut Rng::with_seed(extra as u64));
        short_rows.check::<f64>((5 << 16) + extra, &mut Rng::with_seed(extra as u64));
    }
}

/// Each length up to a few vectors, then those around the powers of two where tiles and chunks end.
fn lengths() -> Vec<usize> {
    let around = |power: u32, reach: usize| (1 << power) - reach..=(1 << power) + reach;
    let quick = (0..=67).chain([7, 8, 10, 12].into_iter().flat_map(|power| around(power, 1)));
    let long = (0..=530).chain((10..=13).flat_map(|power| around(power, 17)));
    size(
        quick.chain([(1 << 15) + 1]).collect(),
        long.chain((14..=17).flat_map(|power| around(power, 1))).collect(),
    )
}

fn sweep(text: &str, shapes: Shapes, tolerance: f64) {
    let case = Case::new(text, shapes, tolerance);
    let mut random = Rng::with_seed(9);
    for length in lengths() {
        let is_narrow = random.bool();
        if is_narrow || size(false, true) {
            case.check::<f32>(length, &mut random);
        }
        if !is_narrow || size(false, true) {
            case.check::<f64>(length, &mut random);
        }
    }
}

trait Number: Float + Element + Copy + From<i8> + Into<f64> {}
impl Number for f32 {}
impl Number for f64 {}

struct Case<'a> {
    text: &'a str,
    shapes: Shapes<'a>,
    tolerance: f64,
    reference: Program,
    widths: Vec<Program>,
}

fn is_index(name: &str) -> bool {
    ["row", "column"].contains(&name)
}

/// Where an array goes, given the step in bytes that its start may move by.
type Placer<'a> = &'a mut dyn FnMut(usize) -> (Layout, Edge);

impl<'a> Case<'a> {
    fn new(text: &'a str, shapes: Shapes<'a>, tolerance: f64) -> Self {
        let options = Options::default().engine(Engine::Reference).dtype(DType::F64);
        let reference = Program::parse(text).unwrap().with_options(options).unwrap();
        let widths = at_each_width(text, Options::default().threads(2));
        Case { text, shapes, tolerance, reference, widths }
    }

    fn draw(&self, length: usize, random: &mut Rng) -> Vec<(&'a str, ArrayD<i32>)> {
        let extents = |shape: &[usize]| -> Vec<usize> {
            shape.iter().map(|&extent| if extent == N { length } else { extent }).collect()
        };
        let indexed = extents(self.shapes[0].1);
        let mut element = |name| {
            let mut along = |extent: usize| random.i32(-(extent as i32)..extent.max(1) as i32);
            match name {
                "row" => along(indexed[0]),
                "column" => along(indexed[indexed.len() - 1]),
                _ => [-2, -1, 1, 2][random.usize(..4)],
            }
        };
        let array =
            |&(name, shape)| (name, ArrayD::from_shape_simple_fn(extents(shape), || element(name)));
        self.shapes.iter().map(array).collect()
    }

    fn check<T: Number>(&self, length: usize, random: &mut Rng) {
        let data = self.draw(length, random);
        let inputs: Vec<_> = data.iter().map(|(name, array)| (*name, Input::from(array))).collect();
        let expected = self.reference.run(&inputs);
        let mut anywhere = |step: usize| {
            use Layout::*;
            let layouts = [RowMajor, ColumnMajor, Reversed, Stepped, Padded, Fenced];
            let margin = if random.bool() { 0 } else { step * random.usize(1..16) };
            let edges = [Edge::Start(margin), Edge::End(margin)];
            (random.choice(layouts).unwrap(), random.choice(edges).unwrap())
        };
        for program in &self.widths {
            for edge in [Edge::Start(0), Edge::End(0)] {
                self.compare::<T>(program, &data, &expected, &mut |_| (Layout::RowMajor, edge));
            }
            self.compare::<T>(program, &data, &expected, &mut anywhere);
        }
    }

    fn compare<T: Number>(
        &self,
        program: &Program,
        data: &[(&str, ArrayD<i32>)],
        expected: &Result<Outputs>,
        placer: Placer,
    ) {
        let mut context = format!("`{}`, {}, {:?}", self.text, T::DTYPE, program.options().simd);
        let mut place = |name: &str, shape: &[usize], step| {
            let place = placer(step);
            context += &format!(", {name} {shape:?} {place:?}");
            place
        };
        let mut floats = Vec::new();
        let mut indices = Vec::new();
        for &(name, ref array) in data {
            // Inputs may start inside an element, and then are copied.
            let shape = array.shape();
            let place = place(name, array.shape(), 2);
            if is_index(name) {
                indices.push((name, Guarded::new(shape, place).holding(array.iter().copied())));
            } else {
                let elements = array.iter().map(|&element| T::from(element as i8));
                floats.push((name, Guarded::new(shape, place).holding(elements)));
            }
        }
        let mut inputs: Vec<_> = floats.iter().map(|(name, x)| (*name, x.input())).collect();
        inputs.extend(indices.iter().map(|(name, index)| (*name, index.input())));
        let expected = match expected {
            Ok(expected) => expected,
            Err(error) => {
                assert!(data.iter().any(|(_, array)| array.is_empty()), "{context}: {error}");
                return assert_eq!(program.run(inputs).unwrap_err().kind(), error.kind());
            }
        };

        let mut results = Vec::new();
        for name in program.outputs() {
            let answer = expected.get::<ArrayViewD<f64>>(name).unwrap();
            let place = place(name, answer.shape(), size_of::<T>());
            results.push((name.as_str(), Guarded::<T>::new(answer.shape(), place), answer));
        }
        on_fault_print(&context);
        let outputs: Vec<_> = results.iter_mut().map(|(name, y, _)| (*name, y.output())).collect();
        program.run_into(inputs, outputs).unwrap_or_else(|error| panic!("{context}: {error}"));
        for (name, result, answer) in results {
            let elements = result.into_elements();
            let elements = elements.unwrap_or_else(|| panic!("{context}: wrote beside `{name}`"));
            for (at, (got, want)) in elements.into_iter().map(T::into).zip(&answer).enumerate() {
                let error: f64 = got - want;
                assert!(
                    error.abs() <= self.tolerance,
                    "{context}: {name}[{at}] is {got}, not {want}"
                );
            }
        }
    }
}
