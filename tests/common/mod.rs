//! One harness for every engine and vector width: a program, its inputs, and what it should give.

use std::cell::RefCell;
use std::collections::BTreeMap;

use gradfuse::half::{bf16, f16};
use gradfuse::{
    DType, Element, ElementType, Engine, Format, Input, Options, Outputs, Program, Result, Simd,
    Stage,
};
use ndarray::{Array1, ArrayD, ArrayViewD, Dimension, IxDyn};

pub type Array = ArrayD<f64>;
pub type Results = BTreeMap<String, Array>;

pub const DTYPES: [DType; 2] = [DType::F32, DType::F64];
/// How many nearby inputs show the conditioning of a program.
const NEIGHBOURS: usize = 8;
pub const INF: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

pub fn reference() -> Options {
    Options::default().engine(Engine::Reference)
}

/// This engine at each vector width that the CPU has.
pub fn widths(engine: Engine) -> impl Iterator<Item = Options> {
    let all = [Simd::Bits128, Simd::Bits256, Simd::Bits512];
    let available = all.into_iter().filter(|simd| simd.is_available());
    available.map(move |simd| Options::default().engine(engine).simd(simd))
}

/// Every way to run a program through machine code.
pub fn compiled() -> impl Iterator<Item = Options> {
    widths(Engine::Fused).chain(widths(Engine::Unfused))
}

/// Every way to run a program.
pub fn setups() -> impl Iterator<Item = Options> {
    std::iter::once(reference()).chain(compiled())
}

pub fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// Below this size an intermediate may underflow before the result does.
pub fn underflow(dtype: DType) -> f64 {
    let least = if dtype == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    least / epsilon(dtype)
}

/// Random numbers that are exact in `f32`, so that one expectation serves both dtypes.
pub fn uniform(rng: &mut fastrand::Rng, shape: &[usize], low: f64, high: f64) -> Array {
    Array::from_shape_simple_fn(shape, || f64::from((low + (high - low) * rng.f64()) as f32))
}

pub fn largest(array: &Array) -> f64 {
    array.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most))
}

/// How far each element may be from `want`, given its errors in `f32`, counted in epsilons.
fn tolerances(want: &Array, conditioning: &Array, dtype: DType) -> Array {
    // The reference engine rounds a sum once, so it cannot show what adding up the terms in another
    // order leaves where they cancel. A typical element stands for those terms.
    let typical = median(&(want.abs() + conditioning));
    ndarray::Zip::from(want).and(conditioning).map_collect(|want, conditioning| {
        // Where `f32` keeps no digit, its error says nothing of how many are lost.
        let is_lost = conditioning * epsilon(DType::F32) > 0.1 * want.abs();
        let epsilons = 32.0 * (want.abs() + conditioning) + 8.0 * typical + f64::from(is_lost);
        epsilons * epsilon(dtype) + underflow(dtype)
    })
}

/// The middle of the elements that are finite and above 0.
fn median(sizes: &Array) -> f64 {
    let mut sizes: Vec<f64> =
        sizes.iter().copied().filter(|size| size.is_finite() && *size > 0.0).collect();
    sizes.sort_by(f64::total_cmp);
    sizes.get(sizes.len() / 2).copied().unwrap_or(0.0)
}

/// Runs every item, so that one failure does not hide the next.
pub fn each<T>(items: impl Iterator<Item = T>, test: impl Fn(T)) {
    let run = |item| std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(item)));
    assert_eq!(items.map(run).filter(|outcome| outcome.is_err()).count(), 0, "cases failed");
}

/// The ways that tests write an array.
pub trait IntoArray {
    fn into_array(self) -> Array;
}

impl IntoArray for f64 {
    fn into_array(self) -> Array {
        Array::from_elem(IxDyn(&[]), self)
    }
}

impl<const N: usize> IntoArray for [f64; N] {
    fn into_array(self) -> Array {
        Array1::from_iter(self).into_dyn()
    }
}

impl<D: Dimension> IntoArray for ndarray::Array<f64, D> {
    fn into_array(self) -> Array {
        self.into_dyn()
    }
}

impl<D: Dimension> IntoArray for &ndarray::Array<f64, D> {
    fn into_array(self) -> Array {
        self.clone().into_dyn()
    }
}

/// How far a result may be from the right value. NaN and infinities must always match.
#[derive(Clone)]
pub enum Within {
    /// The same number, and for a zero the same sign.
    Bits,
    /// The same number.
    Exact,
    /// This many epsilons of each element.
    Epsilons(f64),
    /// This many epsilons of the largest element.
    OfLargest(f64),
    /// These distances, broadcast.
    Absolute(Array),
}

/// Panics, naming the first wrong element, unless `got` is `want`.
pub fn assert_close(got: &Array, want: &Array, within: &Within, dtype: DType, context: &str) {
    assert_eq!(got.shape(), want.shape(), "the shape of {context}");
    let allowed = match within {
        Within::Bits | Within::Exact => 0.0.into_array(),
        Within::Epsilons(count) => want.abs() * (count * epsilon(dtype)),
        Within::OfLargest(count) => (largest(want) * count * epsilon(dtype)).into_array(),
        Within::Absolute(distances) => distances.clone(),
    };
    let allowed = allowed.broadcast(want.shape()).unwrap();
    let agree = |got: f64, want: f64, allowed: f64| {
        let rounded = if dtype == DType::F32 { f64::from(want as f32) } else { want };
        let signs_agree = !matches!(within, Within::Bits) || got.signum() == want.signum();
        (got == rounded && signs_agree)
            || (got.is_nan() && want.is_nan())
            || (want.is_finite() && (got - want).abs() <= allowed && signs_agree)
    };
    if !ndarray::Zip::from(got).and(want).and(&allowed).all(|&a, &b, &c| agree(a, b, c)) {
        let is_wrong = |(at, got): &(IxDyn, &f64)| !agree(**got, want[at], allowed[at]);
        let (at, got) = got.indexed_iter().find(is_wrong).unwrap();
        let want = want[&at];
        let allowed = allowed[&at];
        panic!("{:?} is {got:e}, not {want:e} ± {allowed:.1e}, in {context}", at.slice());
    }
}

/// Every output, widened to `f64`.
pub fn results(program: &Program, outputs: &Outputs) -> Results {
    fn widened<T: Element>(outputs: &Outputs, name: &str, widen: fn(T) -> f64) -> Array {
        outputs.get::<ArrayViewD<T>>(name).unwrap().mapv(widen)
    }
    let named = |(name, element): (&String, &ElementType)| {
        let array = match element {
            ElementType::F16 => widened::<f16>(outputs, name, f64::from),
            ElementType::BF16 => widened::<bf16>(outputs, name, f64::from),
            ElementType::F32 => widened::<f32>(outputs, name, f64::from),
            ElementType::I32 => widened::<i32>(outputs, name, f64::from),
            ElementType::I64 => widened::<i64>(outputs, name, |whole| whole as f64),
            ElementType::U8 => widened::<u8>(outputs, name, f64::from),
            ElementType::Bool => widened::<bool>(outputs, name, f64::from),
            _ => widened::<f64>(outputs, name, f64::from),
        };
        (name.clone(), array)
    };
    program.outputs().iter().zip(outputs.element_types()).map(named).collect()
}

#[derive(Clone)]
enum Data {
    Float(Array, ArrayD<f32>),
    Index(ArrayD<i64>),
}

/// A program with data for it. Data that the program does not use is left out of each call.
#[derive(Clone)]
pub struct Case {
    pub text: String,
    pub program: Program,
    data: BTreeMap<String, Data>,
    expected: Vec<(String, Array, Within)>,
}

impl Case {
    pub fn new(text: &str) -> Case {
        let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}\nin\n{text}"));
        Case { text: text.to_owned(), program, data: BTreeMap::new(), expected: Vec::new() }
    }

    pub fn input(mut self, name: &str, array: impl IntoArray) -> Case {
        let array = array.into_array();
        let narrow = array.mapv(|x| x as f32);
        self.data.insert(name.to_owned(), Data::Float(array, narrow));
        self
    }

    pub fn index<D: Dimension>(mut self, name: &str, array: ndarray::Array<i64, D>) -> Case {
        self.data.insert(name.to_owned(), Data::Index(array.into_dyn()));
        self
    }

    pub fn expect(mut self, name: &str, array: impl IntoArray, within: Within) -> Case {
        self.expected.push((name.to_owned(), array.into_array(), within));
        self
    }

    pub fn exactly(self, name: &str, array: impl IntoArray) -> Case {
        self.expect(name, array, Within::Exact)
    }

    /// Expects what a short chain of well-conditioned operations should achieve.
    pub fn closely(self, name: &str, array: impl IntoArray) -> Case {
        self.expect(name, array, Within::OfLargest(64.0))
    }

    pub fn tolerance(&self, name: &str) -> &Within {
        &self.expected.iter().find(|(expected, ..)| expected == name).unwrap().2
    }

    pub fn inputs(&self, dtype: DType) -> Vec<(&str, Input<'_>)> {
        let input = |name: &str| match &self.data[name] {
            Data::Float(_, narrow) if dtype == DType::F32 => Input::from(narrow),
            Data::Float(wide, _) => Input::from(wide),
            Data::Index(index) => Input::from(index),
        };
        self.program.inputs().iter().map(|name| (name.as_str(), input(name))).collect()
    }

    pub fn try_run(&self, options: &Options, dtype: DType) -> Result<Results> {
        let program = self.program.with_options(options.clone())?;
        let outputs = program.run(self.inputs(dtype))?;
        assert_eq!(outputs.dtype(), dtype, "the dtype of {}", self.context("", options, dtype));
        Ok(results(&program, &outputs))
    }

    pub fn run(&self, options: &Options, dtype: DType) -> Results {
        let failed = |error| panic!("{error}\nin {}", self.context("the run", options, dtype));
        self.try_run(options, dtype).unwrap_or_else(failed)
    }

    pub fn context(&self, what: &str, options: &Options, dtype: DType) -> String {
        let inputs = self.inputs(dtype);
        let shapes: Vec<_> = inputs.iter().map(|(name, input)| (name, input.shape())).collect();
        let Options { engine, simd, threads, .. } = options;
        format!(
            "{what} ({dtype:?}, {engine:?}, {simd:?}, {threads:?}, {shapes:?}) of\n{}",
            self.text
        )
    }

    pub fn holds_on(&self, options: &Options, dtype: DType) {
        self.assert_results(&self.run(options, dtype), options, dtype);
    }

    pub fn assert_results(&self, results: &Results, options: &Options, dtype: DType) {
        assert!(!self.expected.is_empty(), "nothing is expected of\n{}", self.text);
        for (name, want, within) in &self.expected {
            assert_close(&results[name], want, within, dtype, &self.context(name, options, dtype));
        }
    }

    /// Asserts the expectations on every engine and width.
    pub fn holds_in(&self, dtype: DType) {
        setups().for_each(|options| self.holds_on(&options, dtype));
    }

    pub fn holds_compiled(&self, dtype: DType) {
        compiled().for_each(|options| self.holds_on(&options, dtype));
    }

    /// Asserts the expectations on every engine and width, in both dtypes.
    pub fn holds(&self) {
        DTYPES.into_iter().for_each(|dtype| self.holds_in(dtype));
    }

    /// Expects what the reference engine gives in `f64`, element by element.
    ///
    /// Random programs can be ill-conditioned. So each element's tolerance grows with the errors that the
    /// reference engine makes in that element in `f32`, on these inputs and on some of their neighbours.
    pub fn as_reference(&self, dtype: DType) -> Case {
        let rng = RefCell::new(fastrand::Rng::with_seed(1));
        // Far enough that every value is rounded anew, and near enough to keep the conditioning.
        let nudge =
            |x: f64| f64::from((x * (1.0 + (rng.borrow_mut().f64() - 0.5) / 1024.0)) as f32);
        let neighbours = (0..NEIGHBOURS).map(|_| self.map_arrays(|array| array.mapv(nudge)));
        let cases = std::iter::once(self.clone()).chain(neighbours);
        let runs: Vec<[Results; 2]> =
            cases.map(|case| DTYPES.map(|dtype| case.run(&reference(), dtype))).collect();
        let [_, exact] = runs[0].clone();
        exact.into_iter().fold(self.clone(), |case, (name, want)| {
            let mut conditioning = Array::zeros(want.shape());
            for [narrow, wide] in &runs {
                let errors = (&narrow[&name] - &wide[&name]).abs() / epsilon(DType::F32);
                conditioning
                    .zip_mut_with(&errors, |most: &mut f64, &error| *most = most.max(error));
            }
            let allowed = tolerances(&want, &conditioning, dtype);
            case.expect(&name, want, Within::Absolute(allowed))
        })
    }

    /// Whether it would let through an error of 1% in most elements of some output. An element that
    /// is 0 is held to 1% of a typical one.
    pub fn says_nothing(&self, dtype: DType) -> bool {
        self.expected.iter().any(|(_, want, within)| {
            let Within::Absolute(allowed) = within else { return false };
            let typical = median(&want.abs());
            let is_loose = |(&want, &allowed): (&f64, &f64)| {
                allowed > 0.01 * (if want == 0.0 { typical } else { want.abs() }) + underflow(dtype)
            };
            2 * want.iter().zip(allowed).filter(|&pair| is_loose(pair)).count() > want.len()
        })
    }

    /// The same program on other arrays: `change` makes each float input, each expected output, and its
    /// tolerances.
    pub fn map_arrays(&self, change: impl Fn(&Array) -> Array) -> Case {
        let mut case = self.clone();
        for (name, data) in &self.data {
            if let Data::Float(array, _) = data {
                case = case.input(name, change(array));
            }
        }
        for (_, want, within) in &mut case.expected {
            if let Within::Absolute(allowed) = within
                && allowed.shape() == want.shape()
            {
                *allowed = change(allowed);
            }
            *want = change(want);
        }
        case
    }

    /// Another program on the same data.
    pub fn with_text(&self, text: &str) -> Case {
        Case { data: self.data.clone(), ..Case::new(text) }
    }

    pub fn is_index(&self, name: &str) -> bool {
        matches!(self.data[name], Data::Index(_))
    }

    /// Asserts that each engine gives, in `f64`, what the reference engine does for the `oracle`. The two
    /// may be different formulas, whose terms cancel in different ways.
    pub fn assert_agrees_with(&self, oracle: &Case) {
        let run = |case: &Case, options: Options| {
            let program = case.program.with_options(options.dtype(DType::F64)).unwrap();
            let outputs = program.run(case.inputs(DType::F64));
            let outputs = outputs.unwrap_or_else(|error| panic!("{error}\nin\n{}", case.text));
            (results(&program, &outputs), outputs.element_types().to_vec())
        };
        let (wanted, types) = run(oracle, reference());
        for options in [reference(), Options::default(), Options::default().engine(Engine::Unfused)]
        {
            let (got, got_types) = run(self, options.clone());
            assert_eq!(got_types, types, "{}", self.text);
            for (name, want) in &wanted {
                let within = Within::Absolute((1e-10 * (1.0 + largest(want))).into_array());
                let context = self.context(name, &options, DType::F64);
                assert_close(&got[name], want, &within, DType::F64, &context);
            }
        }
    }

    /// The stage `grad`, in `f64`.
    pub fn dump(&self) -> String {
        self.program.dump(Stage::Grad, Format::Text, self.inputs(DType::F64)).unwrap()
    }

    pub fn operations(&self) -> usize {
        self.program.describe(self.inputs(DType::F64)).unwrap().operations
    }
}
