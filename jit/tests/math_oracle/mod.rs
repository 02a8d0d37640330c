//! True values of the functions, from the C library and from mpmath, and how errors are measured.

use std::f64::consts::{PI, SQRT_2};

use gradfuse_jit::ir::{Binary, Float, Instruction, Kernel, Layout, Sink, Unary, Value, Write};

pub const FLOATS: [Float; 2] = [Float::F32, Float::F64];

/// A function of one or two numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Unary(Unary),
    Binary(Binary),
}

/// Every function whose result is approximate.
pub fn functions() -> Vec<Function> {
    use Unary::*;
    let unary =
        [Rsqrt, Cbrt, Rcbrt, Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Sin, Cos, Tan, Arcsin];
    let more = [Arccos, Arctan, Sinh, Cosh, Tanh, Arcsinh, Arccosh, Arctanh, Erf, Erfc, Gaussian];
    let logistic = [Sigmoid, LogSigmoid, Softplus, Silu, Sech2, SigmoidSlope, HalfTanh];
    let orders = [0, 1, 2, 3, 4, 5, 8, 16, 33, 130, 170].map(Polygamma);
    let special = [Erfinv, Erfcx(0), Ndtr, Ndtri, Sinc(0), I0e(0), I1e(0)];
    let unary = [&unary[..], &more, &logistic, &special, &[Gelu, Lgamma], &orders].concat();
    let binary = [Binary::Pow, Binary::Hypot, Binary::Arctan2, Binary::Logaddexp];
    unary.into_iter().map(Function::Unary).chain(binary.map(Function::Binary)).collect()
}

/// A kernel that has two reads, and stores the values at these positions.
pub fn kernel(float: Float, body: Vec<Instruction>, results: std::ops::Range<u32>) -> Kernel {
    let writes = results.map(|index| Write { value: Value(index), sink: Sink::Store }).collect();
    Kernel { float, reads: vec![Layout::Contiguous; 2], body, writes }
}

impl Function {
    pub fn name(self) -> String {
        match self {
            Function::Unary(function) => format!("{function:?}"),
            Function::Binary(function) => format!("{function:?}"),
        }
    }

    /// A kernel that applies the function to its first read, or to both.
    pub fn kernel(self, float: Float) -> Kernel {
        let call = match self {
            Function::Unary(function) => Instruction::Unary(function, Value(0)),
            Function::Binary(function) => Instruction::Binary(function, Value(0), Value(1)),
        };
        kernel(float, vec![Instruction::Read(0), Instruction::Read(1), call], 2..3)
    }

    /// The value in f64 arithmetic, which is exact enough to judge f32 and special values by.
    pub fn sample(self, a: f64, b: f64) -> Option<Sample> {
        let value = match self {
            Function::Unary(function) => unary(function, a)?,
            Function::Binary(Binary::Pow) => a.powf(b),
            Function::Binary(Binary::Hypot) => a.hypot(b),
            Function::Binary(Binary::Arctan2) => a.atan2(b),
            Function::Binary(Binary::Logaddexp) if a == b => a + 2f64.ln(),
            Function::Binary(Binary::Logaddexp) => a.max(b) + softplus(-(a - b).abs()),
            Function::Binary(_) => return None,
        };
        let slack = match self {
            Function::Unary(Unary::Gelu) => {
                (value + a * a * (-a * a / 2.0).exp() / (2.0 * PI).sqrt()).abs()
            }
            Function::Binary(Binary::Logaddexp) => {
                a.abs() * sigmoid(a - b) + b.abs() * sigmoid(b - a)
            }
            _ => 0.0,
        };
        let slack = slack / value.abs().max(f32::MIN_POSITIVE.into());
        Some(Sample { a, b, value, rest: 0.0, slack: if slack.is_finite() { slack } else { 0.0 } })
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn ndtr(x: f64) -> f64 {
    let z = -x / SQRT_2;
    // The tail is about exp(-z²), so this undoes what the rounding of `z` does to it.
    let half_square = x * x / 2.0;
    let excess = z.mul_add(z, -half_square) - x.mul_add(x / 2.0, -half_square);
    libm::erfc(z) / 2.0 * if x < 0.0 { excess.exp() } else { 1.0 }
}

fn unary(function: Unary, x: f64) -> Option<f64> {
    Some(match function {
        Unary::Negative => -x,
        Unary::Abs => x.abs(),
        Unary::Sign if x == 0.0 => 0.0,
        Unary::Sign => x.signum(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Trunc => x.trunc(),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => x.sqrt().recip(),
        Unary::Cbrt => x.cbrt(),
        Unary::Rcbrt => x.cbrt().recip(),
        Unary::Exp => x.exp(),
        Unary::Exp2 => x.exp2(),
        Unary::Expm1 => x.exp_m1(),
        Unary::Log => x.ln(),
        Unary::Log2 => x.log2(),
        Unary::Log10 => x.log10(),
        Unary::Log1p => x.ln_1p(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.tan(),
        Unary::Arcsin => x.asin(),
        Unary::Arccos => x.acos(),
        Unary::Arctan => x.atan(),
        Unary::Sinh => x.sinh(),
        Unary::Cosh => x.cosh(),
        Unary::Tanh => x.tanh(),
        Unary::Arcsinh => libm::asinh(x),
        Unary::Arccosh if x < 1.0 => f64::NAN,
        Unary::Arccosh => libm::acosh(x),
        Unary::Arctanh => libm::atanh(x),
        Unary::Erf => libm::erf(x),
        Unary::Erfc => libm::erfc(x),
        Unary::Ndtr => ndtr(x.clamp(-40.0, 40.0)),
        Unary::Gaussian => (-x * x).exp(),
        Unary::Silu | Unary::Gelu if x == f64::NEG_INFINITY => -0.0,
        Unary::Gelu => x / 2.0 * libm::erfc(-x / SQRT_2),
        Unary::Silu => x * sigmoid(x),
        Unary::Sigmoid => sigmoid(x),
        Unary::LogSigmoid => -softplus(-x),
        Unary::Softplus => softplus(x),
        Unary::Sech2 => x.cosh().powi(-2),
        Unary::SigmoidSlope => sigmoid(x) * sigmoid(-x),
        Unary::HalfTanh => (x / 2.0).tanh(),
        _ => return None,
    })
}

/// The true value of a function at `a` and `b`.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub a: f64,
    pub b: f64,
    pub value: f64,
    /// What `value` lacks, as a fraction of it.
    rest: f64,
    /// `|x f'(x) / f(x)|` for a function that may err as rounding its argument would, or else 0.
    slack: f64,
}

impl Sample {
    /// The error of `result` in eps. Beyond the normal numbers, their ends stand in for the value.
    pub fn error(self, float: Float, result: f64) -> f64 {
        let (eps, tiny, largest) = match float {
            Float::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
            Float::F64 => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
        };
        if result.is_nan() || self.value.is_nan() {
            return if result.is_nan() == self.value.is_nan() { 0.0 } else { f64::INFINITY };
        }
        let difference = result.clamp(-largest, largest) - self.value.clamp(-largest, largest);
        let relative = difference / self.value.abs().clamp(tiny, largest) - self.rest;
        relative.abs() / (1.0 + self.slack) / eps
    }
}

/// The samples of one function in a table that `scripts/reference_values.py` printed.
pub fn tabulated(table: &str, float: Float, function: Function) -> Vec<Sample> {
    let key = format!("{float:?} {} ", function.name());
    let parse = |line: &str| {
        let mut fields = line.split(' ').map(|field| field.parse().expect("a number"));
        let [a, b, value, rest, slack] = [(); 5].map(|()| fields.next().expect("five fields"));
        Sample { a, b, value, rest, slack }
    };
    table.lines().filter_map(|line| line.strip_prefix(&key)).map(parse).collect()
}

/// Two f32 arguments, from one of several ranges that between them reach every branch.
pub fn random_arguments(random: &mut fastrand::Rng, function: Function) -> (f64, f64) {
    let mut draw = || match random.u8(..5) {
        0 => f64::from(f32::from_bits(random.u32(..))),
        1 => 4.0 * random.f64() - 2.0,
        2 => 24.0 * random.f64() - 12.0,
        3 => 220.0 * random.f64() - 110.0,
        _ => 1.0 + (random.f64() - 0.5) * 0.5f64.powi(random.i32(0..24)),
    };
    let a = draw();
    let b = draw();
    let b = match function {
        // These exponents spread the result over the whole range.
        Function::Binary(Binary::Pow) if a > 0.0 => b / a.ln(),
        Function::Binary(Binary::Pow) if random.bool() => b.round(),
        Function::Binary(Binary::Hypot | Binary::Arctan2) if random.bool() => a * b,
        _ => b,
    };
    (f64::from(a as f32), f64::from(b as f32))
}
