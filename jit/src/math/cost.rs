//! Estimates of the work in each instruction, for planning.

use super::erfcx;
use crate::ir::{Binary, Float, Instruction, Unary};

/// Roughly how many lane operations `instruction` takes, a division or a root counting as six.
pub fn cost(instruction: &Instruction, float: Float) -> u32 {
    let (single, double) = match *instruction {
        Instruction::Constant(_) => (0, 0),
        Instruction::Unary(function, _) => unary(function),
        Instruction::Binary(function, ..) => binary(function),
        Instruction::Read(_)
        | Instruction::MulAdd(..)
        | Instruction::Compare(..)
        | Instruction::And(..)
        | Instruction::Or(..)
        | Instruction::Not(_)
        | Instruction::Select(..) => (1, 1),
    };
    match float {
        Float::F32 => single,
        Float::F64 => double,
    }
}

/// The cost in f32 and in f64.
fn unary(function: Unary) -> (u32, u32) {
    use Unary::*;
    match function {
        Negative | Abs | Floor | Ceil | Round | Trunc => (1, 1),
        ToDouble => (0, 0),
        ToSingle => (0, 13),
        ToHalf => (13, 13),
        ToBrain => (7, 13),
        ToWhole | FromWhole => (9, 9),
        Sign => (4, 4),
        Sqrt => (6, 6),
        Rsqrt => (12, 12),
        Exp | Exp2 | Expm1 | Gaussian => (13, 19),
        Log | Log2 | Cbrt | Rcbrt | Sin | Cos => (19, 24),
        Log1p | Cosh | Tanh | Sech2 | Sigmoid | SigmoidSlope | HalfTanh | Silu => (23, 29),
        Polygamma(1..=3) => (28, 38),
        Tan | Arcsin | Arccos | Arctan | Sinh | LogSigmoid | Softplus => (27, 37),
        Log10 | Arctanh | Erfc | Gelu | Polygamma(0) => (35, 47),
        Arcsinh | Arccosh => (42, 46),
        Erf => (39, 59),
        Lgamma => (51, 68),
        Polygamma(order) => (50 + 6 * order.ilog2(), 95 + 12 * order.ilog2()),
        Sinc(0) => (29, 35),
        Ndtr => (36, 51),
        Erfinv | Ndtri | I0e(0 | 1) | I1e(0 | 1) => (52, 82),
        Erfcx(order) => {
            let steps = 7 * erfcx::level(order) + 4 * order;
            (33 + steps, 50 + steps)
        }
        Sinc(order) => (50 + 3 * order, 68 + 3 * order),
        I0e(order) => (95 + 18 * order.isqrt(), 175 + 26 * order.isqrt()),
        I1e(order) => (180 + 35 * order.isqrt(), 335 + 52 * order.isqrt()),
    }
}

/// The cost in f32 and in f64.
fn binary(function: Binary) -> (u32, u32) {
    match function {
        Binary::Add | Binary::Sub | Binary::Mul | Binary::WholeAdd | Binary::WholeSub => (1, 1),
        Binary::Maximum | Binary::Minimum => (3, 3),
        Binary::Copysign => (1, 1),
        Binary::Div => (6, 6),
        Binary::Fmod => (19, 19),
        Binary::Hypot => (22, 22),
        Binary::Arctan2 | Binary::Logaddexp => (32, 43),
        Binary::Pow => (63, 81),
        Binary::WholeOrder => (17, 17),
        Binary::WholeMul => (31, 31),
        Binary::WholeFloorDiv => (115, 115),
    }
}
