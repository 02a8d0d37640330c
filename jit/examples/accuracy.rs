//! Prints the worst error of each function's compiled code, and checks that every vector width
//! gives the same bits.
//!
//! Usage: `accuracy TABLE [STRIDE]`. `TABLE` comes from `scripts/reference_values.py`. Besides its
//! arguments, every `STRIDE`-th f32 is tried, or as many random pairs.

#[path = "../tests/math_oracle/mod.rs"]
mod math_oracle;

use std::error::Error;

use gradfuse_jit::ir::Float;
use gradfuse_jit::{Code, Operand, Width, compile};
use math_oracle::{FLOATS, Function, Sample, functions, random_arguments, tabulated};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BATCH: usize = 4096;

/// One function at every width, and its worst error so far.
struct Trial {
    function: Function,
    float: Float,
    codes: Vec<Code>,
    worst: f64,
}

impl Trial {
    fn new(function: Function, float: Float) -> Result<Self> {
        let mut codes = Vec::new();
        for width in [Width::Bits128, Width::Bits256, Width::Bits512] {
            if width.is_available() {
                codes.push(compile(&function.kernel(float), width)?);
            }
        }
        Ok(Trial { function, float, codes, worst: 0.0 })
    }

    fn judge(&mut self, samples: &[Sample]) -> Result<()> {
        if samples.is_empty() {
            return Err(format!("the table has no values of {}", self.function.name()).into());
        }
        let run = |code| match self.float {
            Float::F32 => run(code, samples, |x| x as f32),
            Float::F64 => run(code, samples, |x| x),
        };
        let results: Vec<Vec<f64>> = self.codes.iter().map(run).collect();
        for (index, sample) in samples.iter().enumerate() {
            let first = results[0][index];
            let same = |x: f64| x.to_bits() == first.to_bits() || (x.is_nan() && first.is_nan());
            if !results.iter().all(|result| same(result[index])) {
                return Err(format!("widths differ: {} of {sample:?}", self.function.name()).into());
            }
            self.worst = self.worst.max(sample.error(self.float, first));
        }
        Ok(())
    }

    fn sweep(&mut self, stride: usize) -> Result<()> {
        let function = self.function;
        let mut random = fastrand::Rng::with_seed(0);
        let arguments = (0..=u32::MAX).step_by(stride).map(|bits| match function {
            Function::Unary(_) => (f64::from(f32::from_bits(bits)), 0.0),
            Function::Binary(_) => random_arguments(&mut random, function),
        });
        let mut samples = arguments.map_while(|(a, b)| function.sample(a, b)).peekable();
        while samples.peek().is_some() {
            self.judge(&samples.by_ref().take(BATCH).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

/// The results of `code`, whose type must be `T`, at the arguments of one or more samples.
fn run<T: Copy + Into<f64>>(code: &Code, samples: &[Sample], narrow: fn(f64) -> T) -> Vec<f64> {
    let (a, b): (Vec<T>, Vec<T>) = samples.iter().map(|s| (narrow(s.a), narrow(s.b))).unzip();
    let mut arrays = [a.clone(), b, a];
    let operand =
        |array: &mut Vec<T>| Operand { pointer: array.as_mut_ptr().cast(), row_stride: 0 };
    let mut operands = arrays.each_mut().map(operand);
    // SAFETY: the kernel has two contiguous reads and one store, and each has an array of its own
    // with one element of the kernel's type for each column.
    unsafe { code.call(operands.as_mut_ptr(), 1, samples.len()) };
    arrays[2].iter().map(|&result| result.into()).collect()
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let table = std::fs::read_to_string(arguments.next().ok_or("usage: accuracy TABLE [STRIDE]")?)?;
    let stride: std::num::NonZeroUsize = arguments.next().as_deref().unwrap_or("61").parse()?;
    println!("| function | f32 | f64 |\n| --- | --- | --- |");
    for function in functions() {
        print!("| {} |", function.name());
        for float in FLOATS {
            let mut trial = Trial::new(function, float)?;
            trial.judge(&tabulated(&table, float, function))?;
            if float == Float::F32 {
                trial.sweep(stride.get())?;
            }
            print!(" {:.2} |", trial.worst);
        }
        println!();
    }
    Ok(())
}
