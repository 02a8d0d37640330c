//! Vector maths: every function of the expression IR, written once in primitive operations.
//!
//! Related functions of one argument are written to start with the same operations, which the
//! builder then merges.

mod bessel;
#[rustfmt::skip]
mod coefficients;
mod cost;
mod erfcx;
mod error_function;
mod exponential;
mod format;
mod gamma;
mod logarithm;
mod narrow;
mod number;
mod power;
mod quantile;
mod remainder;
mod series;
mod sigmoid;
mod sinc;
mod trigonometry;
mod whole;

use std::cell::RefCell;

use crate::Width;
use crate::ir::{Binary, Instruction, Kernel, Sink, Unary, Value, Write};
use crate::lanes::builder::Builder;
use crate::lanes::{Body, Op, Rounding, VectorId};
pub use cost::cost;
use number::{Expansion, Number, Operand};

/// The lane operations that compute `kernel`. At 512 bits they may be fewer, and only AVX-512 can
/// encode them; the results have the same bits at every width.
pub fn expand(kernel: &Kernel, width: Width) -> Body {
    let float = kernel.float;
    let size: u32 = kernel.body.iter().map(|instruction| cost(instruction, float)).sum();
    let builder = RefCell::new(Builder::new(float, 2 * size as usize + 8));
    let expansion = Expansion { builder, float, avx512: width == Width::Bits512 };
    let mut ids: Vec<VectorId> = Vec::with_capacity(kernel.body.len());
    for &instruction in &kernel.body {
        ids.push(expand_instruction(&expansion, instruction, &ids));
    }
    let write = |&Write { value, sink }| {
        let number = Number { expansion: &expansion, id: ids[value.index()] };
        (if sink == Sink::Brain { narrow::upper_half(number).id } else { number.id }, sink)
    };
    let writes = kernel.writes.iter().map(write).collect();
    expansion.builder.into_inner().finish(kernel.reads.clone(), writes)
}

fn expand_instruction(
    expansion: &Expansion,
    instruction: Instruction,
    ids: &[VectorId],
) -> VectorId {
    let id = |value: Value| ids[value.index()];
    let number = |value| Number { expansion, id: id(value) };
    match instruction {
        Instruction::Read(index) => expansion.push(Op::Read(index)),
        Instruction::Constant(bits) => f64::from_bits(bits).id(expansion),
        Instruction::Unary(function, x) => unary(function, number(x)).id,
        Instruction::Binary(function, a, b) => binary(function, number(a), number(b)).id,
        Instruction::MulAdd(a, b, c) => number(a).mul_add(number(b), number(c)).id,
        Instruction::Compare(how, a, b) => expansion.push(Op::Compare(how, id(a), id(b))),
        Instruction::And(a, b) => expansion.push(Op::MaskAnd(id(a), id(b))),
        Instruction::Or(a, b) => expansion.push(Op::MaskOr(id(a), id(b))),
        Instruction::Not(mask) => expansion.push(Op::MaskNot(id(mask))),
        Instruction::Select(mask, a, b) => expansion.push(Op::Select(id(mask), id(a), id(b))),
    }
}

fn unary(function: Unary, x: Number) -> Number {
    match function {
        Unary::Negative => -x,
        Unary::Abs => x.abs(),
        Unary::Sign => x.abs().greater(0.0).select(x.lift(1.0).with_sign_of(x), x.abs()),
        Unary::Floor => x.round(Rounding::Down),
        Unary::Ceil => x.round(Rounding::Up),
        Unary::Round => x.round(Rounding::NearestEven),
        Unary::Trunc => x.round(Rounding::TowardZero),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => 1.0 / x.sqrt(),
        Unary::Cbrt => power::cbrt(x),
        Unary::Rcbrt => power::rcbrt(x),
        Unary::Exp => exponential::exp(x),
        Unary::Exp2 => exponential::exp2(x),
        Unary::Expm1 => exponential::expm1(x),
        Unary::Sinh => exponential::sinh(x),
        Unary::Cosh => exponential::cosh(x),
        Unary::Tanh => exponential::tanh(x),
        Unary::Sech2 => exponential::sech2(x),
        Unary::Log => logarithm::log(x),
        Unary::Log2 => logarithm::log2(x),
        Unary::Log10 => logarithm::log10(x),
        Unary::Log1p => logarithm::log1p(x),
        Unary::Arcsinh => logarithm::arcsinh(x),
        Unary::Arccosh => logarithm::arccosh(x),
        Unary::Arctanh => logarithm::arctanh(x),
        Unary::Sin => trigonometry::sin(x),
        Unary::Cos => trigonometry::cos(x),
        Unary::Tan => trigonometry::tan(x),
        Unary::Arcsin => trigonometry::arcsin(x),
        Unary::Arccos => trigonometry::arccos(x),
        Unary::Arctan => trigonometry::arctan(x),
        Unary::Erf => error_function::erf(x),
        Unary::Erfc => error_function::erfc(x),
        Unary::Erfinv => quantile::erfinv(x),
        Unary::Erfcx(order) => erfcx::erfcx(order, x),
        Unary::Ndtr => error_function::ndtr(x),
        Unary::Ndtri => quantile::ndtri(x),
        Unary::Sinc(order) => sinc::sinc(order, x),
        Unary::I0e(order) => bessel::i0e(order, x),
        Unary::I1e(order) => bessel::i1e(order, x),
        Unary::Gaussian => error_function::gaussian(x),
        Unary::Gelu => error_function::gelu(x),
        Unary::Sigmoid => sigmoid::sigmoid(x),
        Unary::SigmoidSlope => sigmoid::sigmoid_slope(x),
        Unary::HalfTanh => sigmoid::half_tanh(x),
        Unary::LogSigmoid => sigmoid::log_sigmoid(x),
        Unary::Softplus => sigmoid::softplus(x),
        Unary::Silu => sigmoid::silu(x),
        Unary::Lgamma => gamma::lgamma(x),
        Unary::Polygamma(0) => gamma::digamma(x),
        Unary::Polygamma(order) => gamma::polygamma(order, x),
        Unary::ToWhole => whole::to_whole(x),
        Unary::FromWhole => whole::from_whole(x),
        Unary::ToDouble => x,
        Unary::ToSingle => narrow::round(x, narrow::SINGLE),
        Unary::ToHalf => narrow::round(x, narrow::HALF),
        Unary::ToBrain => narrow::round(x, narrow::BRAIN),
    }
}

fn binary<'c>(function: Binary, a: Number<'c>, b: Number<'c>) -> Number<'c> {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Maximum => extreme(a, b, Number::at_least),
        Binary::Minimum => extreme(a, b, Number::at_most),
        Binary::Pow => power::pow(a, b),
        Binary::Hypot => power::hypot(a, b),
        Binary::Arctan2 => trigonometry::arctan2(a, b),
        Binary::Logaddexp => sigmoid::logaddexp(a, b),
        Binary::Fmod => remainder::fmod(a, b),
        Binary::Copysign => a.with_sign_of(b),
        Binary::WholeAdd => a.integer_add(b),
        Binary::WholeSub => a.integer_sub(b),
        Binary::WholeMul => whole::multiply(a, b),
        Binary::WholeFloorDiv => whole::floor_divide(a, b),
        Binary::WholeOrder => whole::order(a, b),
    }
}

/// `bound`, which keeps a NaN in its first operand, made to keep one in either.
fn extreme<'c>(
    a: Number<'c>,
    b: Number<'c>,
    bound: fn(Number<'c>, Number<'c>) -> Number<'c>,
) -> Number<'c> {
    // The test of a constant folds away.
    let (a, b) = if a.as_constant().is_some() { (b, a) } else { (a, b) };
    b.differs(b).select(b, bound(a, b))
}
