//! Seeded random programs, grown a statement at a time.
//!
//! Values stay moderate and branches depend only on inputs, so that rounding cannot flip one.

mod arrays;
mod loops;

use std::collections::BTreeSet;

use fastrand::Rng;
use ndarray::ArrayD;

use crate::common::*;
pub use arrays::ARRAYS;
pub use loops::LOOPS;

const UNARY: &[&str] = &[
    "tanh($)",
    "sin($)",
    "cos(2 * $)",
    "sigmoid($)",
    "softplus($)",
    "log_sigmoid($)",
    "erf($)",
    "arctan($)",
    "arcsinh($)",
    "gelu($)",
    "silu($)",
    "exp(-$ * $)",
    "expm1(sin($))",
    "sqrt(1 + $**2)",
    "rcbrt(2 + $ * $)",
    "log1p($ * $)",
    "lgamma(3 + sin($))",
    "erfinv(0.8 * sin($))",
    "erfcx(1 + 2 * sin($))",
    "ndtr($) + log_ndtr(3 * sin($))",
    "ndtri(0.5 + 0.4 * sin($)) - logit(0.5 + 0.4 * cos($))",
    "sinc($)",
    "i0e(2 + sin($)) + i1e(1 + $ * $)",
    "0.5 - $",
    "-$",
    "$ * stop_gradient(tanh($))",
];

const BINARY: &[&str] = &[
    "$ + #",
    "$ - #",
    "$ * #",
    "$ * tanh(#) + $",
    "$ / (1 + # * #)",
    "(1 + $**2)**sin(#)",
    "logaddexp($, #)",
    "hypot($, 2 + cos(#))",
    "arctan2($, 2 + sin(#))",
    "xlogy($, 2 + sin(#)) + xlog1py(#, $ * $)",
    "betaln(2 + sin($), 1 + # * #)",
];

/// Forms in which `#` must be an input.
const BRANCHING: &[&str] = &[
    "where(# > 0.1, $ + #, $ * #)",
    "where((# > 0.25) & (# < 1), log(#) * $, 0)",
    "$ * (# < 0) + relu(#)",
    "clip(#, -0.5, 0.75) * $",
    "maximum(#, 0.125) * $ - abs(#)",
    "remainder(#, 0.75) * $ + copysign(2 + sin($), #)",
];

type Shape = Vec<usize>;

#[derive(Clone)]
struct Value {
    name: String,
    shape: Shape,
    /// The positions of the values that it was computed from.
    upstream: BTreeSet<usize>,
}

/// A program under construction. Each step builds on the value before it.
pub struct Generator {
    rng: Rng,
    values: Vec<Value>,
    input_count: usize,
    last: usize,
    indices: Vec<(String, ArrayD<i64>)>,
    lines: Vec<String>,
    outputs: Vec<usize>,
    /// The first line of each loop, and the same over a list.
    headers: Vec<(String, String)>,
    /// How many loops are around the next statement.
    depth: usize,
}

/// One kind of statement.
pub type Step = fn(&mut Generator);

pub const POINTWISE: &[Step] =
    &[Generator::unary, Generator::binary, Generator::binary, Generator::branch];

pub const TENSOR: &[Step] = &[
    Generator::unary,
    Generator::binary,
    Generator::binary,
    Generator::branch,
    Generator::reduce,
    Generator::normalize,
    Generator::view,
    Generator::join,
    Generator::matmul,
    Generator::index,
];

/// Mostly rearrangements, with values on the way as outputs, to try how a plan lays out memory.
pub const REARRANGING: &[Step] = &[
    Generator::view,
    Generator::view,
    Generator::slice,
    Generator::slice,
    Generator::join,
    Generator::join,
    Generator::index,
    Generator::binary,
    Generator::binary,
    Generator::normalize,
    Generator::matmul,
    Generator::output,
];

/// The most elements of any value.
const LARGEST: usize = 400_000;

fn broadcast(a: &[usize], b: &[usize]) -> Option<Shape> {
    let extent = |shape: &[usize], back: usize| shape.iter().nth_back(back).copied().unwrap_or(1);
    let joined = |back| match (extent(a, back), extent(b, back)) {
        (1, other) | (other, 1) => Some(other),
        (a, b) => (a == b).then_some(a),
    };
    (0..a.len().max(b.len())).rev().map(joined).collect()
}

fn size(shape: &[usize]) -> usize {
    shape.iter().product()
}

impl Generator {
    pub fn new(seed: u64, inputs: &[(&str, &[usize])]) -> Generator {
        let input = |&(name, shape): &(&str, &[usize])| Value {
            name: name.to_owned(),
            shape: shape.to_vec(),
            upstream: BTreeSet::new(),
        };
        Generator {
            rng: Rng::with_seed(seed),
            values: inputs.iter().map(input).collect(),
            input_count: inputs.len(),
            last: 0,
            indices: Vec::new(),
            lines: Vec::new(),
            outputs: Vec::new(),
            headers: Vec::new(),
            depth: 0,
        }
    }

    /// A program over arrays whose extents are `p`, `q` and `r`.
    pub fn tensor(seed: u64, extents: [usize; 3], rounds: &[usize]) -> Generator {
        Generator::over(seed, extents).grow(TENSOR, rounds)
    }

    /// The inputs of such a program.
    pub fn over(seed: u64, [p, q, r]: [usize; 3]) -> Generator {
        let inputs: [(_, &[_]); 6] = [
            ("a", &[p, q]),
            ("b", &[q]),
            ("c", &[p, 1]),
            ("d", &[q, r]),
            ("e", &[]),
            ("f", &[2, p, q]),
        ];
        Generator::new(seed, &inputs)
    }

    /// For each round: that many steps, then a derivative, which is an output.
    pub fn grow(mut self, steps: &[Step], rounds: &[usize]) -> Generator {
        for &length in rounds {
            for _ in 0..length {
                self.pick(steps.iter().copied())(&mut self);
            }
            self.add("sin($)", self.shape(), &[]);
            if self.rng.bool() {
                self.output();
            }
            self.derivative();
            self.output();
            self.add("arctan($)", self.shape(), &[]);
        }
        self
    }

    /// So many more steps, whose value is the last output.
    pub fn end_after(mut self, steps: &[Step], length: usize) -> Generator {
        for _ in 0..length {
            self.pick(steps.iter().copied())(&mut self);
        }
        self.add("sin($)", self.shape(), &[]);
        self.output();
        self
    }

    /// The program with random data.
    pub fn case(&self) -> Case {
        let names = Vec::from_iter(self.outputs.iter().map(|&k| self.values[k].name.as_str()));
        let mut case =
            Case::new(&format!("{}\nreturn {}", self.lines.join("\n"), names.join(", ")));
        for (name, array) in self.floats() {
            case = case.input(name, array);
        }
        self.indices.iter().fold(case, |case, (name, index)| case.index(name, index.clone()))
    }

    pub fn floats(&self) -> Vec<(&str, Array)> {
        let mut rng = self.rng.clone();
        let inputs = self.values[..self.input_count].iter();
        inputs.map(|x| (x.name.as_str(), uniform(&mut rng, &x.shape, -1.5, 1.5))).collect()
    }

    pub fn indices(&self) -> &[(String, ArrayD<i64>)] {
        &self.indices
    }

    pub fn output_shapes(&self) -> Vec<Shape> {
        self.outputs.iter().map(|&k| self.values[k].shape.clone()).collect()
    }

    fn pick<T>(&mut self, options: impl IntoIterator<Item = T>) -> T {
        self.rng.choice(Vec::from_iter(options)).unwrap()
    }

    fn shape(&self) -> Shape {
        self.values[self.last].shape.clone()
    }

    /// Adds a statement, in which `$` is the last value and `#` is the first of `others`.
    fn add(&mut self, form: &str, shape: Shape, others: &[usize]) {
        if size(&shape) > LARGEST {
            return;
        }
        let mut text = form.replace('$', &self.values[self.last].name);
        if let Some(&other) = others.first() {
            text = text.replace('#', &self.values[other].name);
        }
        let operands = others.iter().chain([&self.last]);
        let upstream = operands.flat_map(|k| self.values[*k].upstream.iter().chain([k]));
        let name = format!("v{}", self.lines.len());
        let upstream = upstream.copied().collect();
        self.lines.push(format!("{name} = {text}"));
        self.last = self.values.len();
        self.values.push(Value { name, shape, upstream });
    }

    /// A random axis of the last value, which is given one if it has none.
    fn axis(&mut self) -> usize {
        if self.shape().is_empty() {
            self.add("$[None]", vec![1], &[]);
        }
        self.rng.usize(..self.shape().len())
    }

    fn output(&mut self) {
        if !self.outputs.contains(&self.last) {
            self.outputs.push(self.last);
        }
    }

    fn unary(&mut self) {
        let form = self.pick(UNARY);
        self.add(form, self.shape(), &[]);
    }

    fn binary(&mut self) {
        self.combine(BINARY, self.values.len());
    }

    fn branch(&mut self) {
        self.combine(BRANCHING, self.input_count);
    }

    /// Combines the last value with one of the first `count` values.
    fn combine(&mut self, forms: &[&str], count: usize) {
        let fit = |k: usize| Some((k, broadcast(&self.values[k].shape, &self.shape())?));
        let fitting = Vec::from_iter((0..count).filter_map(fit));
        let (other, shape) = self.pick(fitting);
        let form = self.pick(forms);
        self.add(form, shape, &[other]);
    }

    fn reduce(&mut self) {
        let first = self.axis();
        let mut shape = self.shape();
        let keep = self.rng.bool();
        let axes =
            Vec::from_iter((0..shape.len()).filter(|&k| k == first || self.rng.u8(..3) == 0));
        let count: usize = axes.iter().map(|&axis| shape[axis]).product();
        let forms = ["sum(@) / 8", "mean(@)", "logsumexp(@)", "max(@)", "min(@)"];
        let form = match count {
            0 => forms[0],
            // Among many numbers, rounding could change which is the largest.
            _ if size(&shape) > 300 => self.pick(&forms[1..3]),
            _ => self.pick(forms),
        };
        for &axis in axes.iter().rev() {
            shape.splice(axis..=axis, keep.then_some(1));
        }
        let tuple: String = axes.iter().map(|axis| format!("{axis},")).collect();
        let arguments =
            format!("$, axis=({tuple}), keepdims={}", if keep { "True" } else { "False" });
        self.add(&form.replace('@', &arguments), shape, &[]);
    }

    fn normalize(&mut self) {
        let axis = self.axis();
        let shape = self.shape();
        let form = self.pick([
            format!("softmax($, axis={axis}) * {}", shape[axis]),
            format!("$ * rsqrt(1 + mean($ * $, axis={axis}, keepdims=True))"),
            format!("$ - mean(sin($), axis={axis}, keepdims=True)"),
        ]);
        if size(&shape) > 0 {
            self.add(&form, shape, &[]);
        }
    }

    fn view(&mut self) {
        let axis = self.axis();
        let shape = self.shape();
        let extent = shape[axis];
        let along = |item: &str, extents: &[usize]| {
            let shape = [&shape[..axis], extents, &shape[axis + 1..]].concat();
            (format!("$[{}{item}]", ":, ".repeat(axis)), shape)
        };
        let mut order = Vec::from_iter(0..shape.len());
        self.rng.shuffle(&mut order);
        let tuple = |items: &[usize]| String::from_iter(items.iter().map(|k| format!("{k},")));
        let permuted = Vec::from_iter(order.iter().map(|&k| shape[k]));
        let mut forms = vec![
            along("::-1", &[extent]),
            along("::2", &[extent.div_ceil(2)]),
            along("::-3", &[extent.div_ceil(3)]),
            along("None", &[1, extent]),
            (format!("transpose($, ({}))", tuple(&order)), permuted.clone()),
            (format!("reshape($, ({}))", tuple(&permuted)), permuted),
            (format!("reshape($, ({},))", size(&shape)), vec![size(&shape)]),
        ];
        if extent > 1 {
            let [(high, shorter), (low, _)] = ["1:", ":-1"].map(|item| along(item, &[extent - 1]));
            forms.extend([along("-1", &[]), (format!("{high} - sin({low})"), shorter)]);
        }
        if let [_] = shape[..] {
            forms.push(("$[:, None] - cos($)".to_owned(), vec![extent, extent]));
        }
        let (form, shape) = self.pick(forms);
        self.add(&form, shape, &[]);
    }

    /// Combines two slices of one length, each with any start and step.
    fn slice(&mut self) {
        let axis = self.axis();
        let mut shape = self.shape();
        let steps = [(); 2].map(|()| self.pick([1, 1, 2, 3]));
        let count =
            shape[axis].div_ceil(steps[0].max(steps[1])).saturating_sub(self.rng.usize(..3));
        if count == 0 {
            return;
        }
        let [first, second] = steps.map(|step| {
            let span = (count - 1) * step + 1;
            let start = self.rng.usize(..=shape[axis] - span);
            let before = ":, ".repeat(axis);
            let turned = self.pick([1, 1, -1]);
            format!("$[{before}{start}:{}:{step}][{before}::{turned}]", start + span)
        });
        shape[axis] = count;
        self.add(&format!("{first} * cos({second})"), shape, &[]);
    }

    fn join(&mut self) {
        let axis = self.axis();
        let mut shape = self.shape();
        let before = ":, ".repeat(axis);
        let form = match self.rng.u8(..3) {
            0 => format!("concat([$[{before}1:], sin($[{before}:1])], axis={axis})"),
            1 => {
                shape[axis] *= 2;
                format!("concat([cos($), $], axis={axis})")
            }
            _ => {
                shape.insert(axis + 1, 3);
                format!("stack([$, ones_like($), $ * $], axis={})", axis + 1)
            }
        };
        self.add(&form, shape, &[]);
    }

    fn matmul(&mut self) {
        let mine = self.shape();
        let Some((&depth, rows)) = mine.split_last() else { return };
        let scale = depth.max(1);
        let mut forms = Vec::new();
        for (k, other) in self.values.iter().enumerate() {
            let mut offer = |side: &str, columns: &[usize]| {
                forms.push((format!("$ @ {side} / {scale}"), [rows, columns].concat(), k));
            };
            match other.shape[..] {
                [m] if m == depth => offer("#", &[]),
                [m, n] if m == depth => offer("#", &[n]),
                [m, n] if n == depth => offer("transpose(#)", &[m]),
                _ => {}
            }
        }
        if let [batch, m, n] = mine[..] {
            let form = format!("transpose($, (0, 2, 1)) @ cos($) / {}", m.max(1));
            forms.push((form, vec![batch, n, n], self.last));
        }
        forms.retain(|(_, shape, _)| size(shape) * depth <= 20 * LARGEST);
        if let Some((form, shape, other)) = self.rng.choice(forms) {
            self.add(&form, shape, &[other]);
        }
    }

    fn index(&mut self) {
        let axis = self.axis();
        let mut shape = self.shape();
        let name = format!("i{}", self.indices.len());
        let extent = shape[axis];
        let takes = self.rng.bool();
        let count = if takes && extent > 0 { self.pick([1, extent, extent + 3]) } else { extent };
        let bound = extent as i64;
        let index = ArrayD::from_shape_simple_fn(vec![count, 2], || self.rng.i64(-bound..bound));
        shape[axis] = count;
        let form = match takes {
            true => format!("take($, {name}[:, 0], axis={axis})"),
            false => format!("index_add($, {name}[::-1, 1], sin($), axis={axis})"),
        };
        self.indices.push((name, index));
        self.add(&form, shape, &[]);
    }

    fn derivative(&mut self) {
        let count = if self.rng.u8(..3) == 0 { self.values.len() } else { self.input_count };
        let x = self.pick(Vec::from_iter(self.values[self.last].upstream.range(..count).copied()));
        let mut like = |k: usize| {
            let same = |other: &usize| self.values[*other].shape == self.values[k].shape;
            self.rng.choice(Vec::from_iter((0..self.values.len()).filter(same))).unwrap()
        };
        let head = like(self.last);
        let direction = like(x);
        let Value { name, shape, .. } = self.values[x].clone();
        let order = self.rng.u8(1..=2);
        match self.rng.u8(..3) {
            0 => self.add(&format!("jvp($, {name}, #, order={order})"), self.shape(), &[direction]),
            1 => self.add(&format!("grad($, {name}, head=#)"), shape, &[head]),
            _ => self.add(&format!("grad($, {name}, order={order})"), shape, &[]),
        }
    }
}

/// The seeds of a property test. `GRADFUSE_TEST_ROUND=n` takes the n-th lot of others, and
/// `GRADFUSE_TEST_MOST_SEEDS=n` only the first n, as under an emulator.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = count * setting("GRADFUSE_TEST_ROUND").unwrap_or(0);
    first..first + count.min(setting("GRADFUSE_TEST_MOST_SEEDS").unwrap_or(count))
}

/// Small extents, among them 0, 1 and those around a vector's width.
pub fn small_extents(seed: u64) -> [usize; 3] {
    let mut rng = Rng::with_seed(!seed);
    let mut extents = [(); 3].map(|()| rng.choice([1, 2, 3, 3, 5, 8, 17, 33]).unwrap());
    if seed % 10 == 9 {
        extents[rng.usize(..3)] = 0;
    }
    extents
}

/// Extents that span several tiles, row blocks and tasks.
pub fn large_extents(seed: u64) -> [usize; 3] {
    let all = [[301, 259, 5], [20_011, 3, 7], [3, 17_001, 2], [2_050, 32, 32], [70_001, 1, 2]];
    all[seed as usize % all.len()]
}
