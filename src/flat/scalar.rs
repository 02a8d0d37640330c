//! The value of each function on one `f64`, with NumPy's meaning.
//!
//! Constant folding and the reference interpreter use these. They share no code with the kernels.

mod bessel;
mod conversion;
mod gamma;
mod normal;
mod sinc;

use std::f64::consts::LN_2;

use crate::graph::{Binary, Comparison, Fold, Unary};
use crate::stored::{lane_of, whole_in};

pub fn unary(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Negative => -x,
        Unary::Abs => x.abs(),
        Unary::Sign if x == 0.0 => 0.0,
        Unary::Sign => x.signum(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Trunc => x.trunc(),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => 1.0 / x.sqrt(),
        Unary::Cbrt => libm::cbrt(x),
        Unary::Rcbrt => 1.0 / libm::cbrt(x),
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
        // The inverse hyperbolic functions of `std` lose digits near the ends of their domains.
        Unary::Arcsinh => libm::asinh(x),
        Unary::Arccosh if x < 1.0 => f64::NAN,
        Unary::Arccosh => libm::acosh(x),
        Unary::Arctanh => libm::atanh(x),
        Unary::Erf => libm::erf(x),
        Unary::Erfc => libm::erfc(x),
        Unary::Erfinv => normal::erfinv(x),
        Unary::Erfcx(order) => normal::erfcx(order, x),
        Unary::Ndtr => normal::ndtr(x),
        Unary::Ndtri => normal::ndtri(x),
        Unary::Sinc(order) => sinc::sinc(order, x),
        Unary::I0e(order) => bessel::i0e(order, x),
        Unary::I1e(order) => bessel::i1e(order, x),
        Unary::Sigmoid => sigmoid(x),
        Unary::LogSigmoid => -softplus(-x),
        Unary::Softplus => softplus(x),
        Unary::Silu => silu(x),
        Unary::Gelu => gelu(x),
        // As SciPy has it, where C gives +inf.
        Unary::Lgamma if x == f64::NEG_INFINITY => x,
        Unary::Lgamma => libm::lgamma(x),
        Unary::Polygamma(order) => gamma::polygamma(order, x),
        Unary::Sech2 => 4.0 * sigmoid_slope(2.0 * x),
        Unary::SigmoidSlope => sigmoid_slope(x),
        Unary::HalfTanh => (0.5 * x).tanh(),
        Unary::Gaussian => gaussian(x),
        Unary::ToWhole => lane_of(conversion::truncate(x)),
        Unary::FromWhole => whole_in(x) as f64,
        Unary::ToDouble => x,
        Unary::ToSingle => f64::from(x as f32),
        Unary::ToHalf => conversion::narrow(x, 10, 15),
        Unary::ToBrain => conversion::narrow(x, 7, 127),
    }
}

pub fn binary(function: Binary, a: f64, b: f64) -> f64 {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Pow => a.powf(b),
        Binary::Maximum if a > b || a.is_nan() => a,
        Binary::Minimum if a < b || a.is_nan() => a,
        Binary::Maximum | Binary::Minimum => b,
        Binary::Hypot => a.hypot(b),
        Binary::Arctan2 => a.atan2(b),
        // Equal infinities have no difference.
        Binary::Logaddexp if a == b => a + LN_2,
        Binary::Logaddexp => a.max(b) + (-(a - b).abs()).exp().ln_1p(),
        Binary::Fmod => a % b,
        Binary::Copysign => a.copysign(b),
        Binary::WholeAdd => lane_of(whole_in(a).wrapping_add(whole_in(b))),
        Binary::WholeSub => lane_of(whole_in(a).wrapping_sub(whole_in(b))),
        Binary::WholeMul => lane_of(whole_in(a).wrapping_mul(whole_in(b))),
        Binary::WholeFloorDiv => lane_of(conversion::floor_divide(whole_in(a), whole_in(b))),
        Binary::WholeOrder => f64::from(whole_in(a).cmp(&whole_in(b)) as i8),
    }
}

pub fn compare(comparison: Comparison, a: f64, b: f64) -> bool {
    match comparison {
        Comparison::Less => a < b,
        Comparison::LessEqual => a <= b,
        Comparison::Equal => a == b,
        Comparison::NotEqual => a != b,
    }
}

#[inline]
pub fn fold(fold: Fold, a: f64, b: f64) -> f64 {
    match fold {
        Fold::Sum => a + b,
        Fold::Max => binary(Binary::Maximum, a, b),
        Fold::Min => binary(Binary::Minimum, a, b),
    }
}

fn sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

fn sigmoid_slope(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    small / small.mul_add(2.0 + small, 1.0)
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn silu(x: f64) -> f64 {
    if x < -700.0 {
        // exp(x) is subnormal before x exp(x) is.
        let root = (0.5 * x).exp();
        return x.max(f64::MIN) * root * root;
    }
    x * sigmoid(x)
}

fn gelu(x: f64) -> f64 {
    if x.abs() > 40.0 {
        return x.max(-0.0);
    }
    0.5 * x * normal::twice_ndtr(x)
}

fn gaussian(x: f64) -> f64 {
    if x.abs() > 30.0 {
        return 0.0;
    }
    let square = x * x;
    let rough = (-square).exp();
    rough - rough * x.mul_add(x, -square)
}
