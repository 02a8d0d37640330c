//! The expression IR's name, and cost, for each primitive of the graph.

use gradfuse_jit::{ir, math};

use crate::flat::Op;
use crate::graph::{Binary, Comparison, Fold, Unary};

/// Declares a function from one enum to another whose variants have the same names.
macro_rules! namesake {
    ($function:ident: $from:ty => $to:ty, $($variant:ident)*) => {
        pub fn $function(value: $from) -> $to {
            match value { $(<$from>::$variant => <$to>::$variant,)* }
        }
    };
}

namesake! {
    unary: Unary => ir::Unary,
    Negative Abs Sign Floor Ceil Round Trunc Sqrt Rsqrt Cbrt Rcbrt Exp Exp2 Expm1 Log Log2 Log10 Log1p
    Sin Cos Tan Arcsin Arccos Arctan Sinh Cosh Tanh Arcsinh Arccosh Arctanh Erf Erfc Sigmoid LogSigmoid
    Softplus Silu Gelu Lgamma Sech2 SigmoidSlope HalfTanh Gaussian
}
namesake! { binary: Binary => ir::Binary, Add Sub Mul Div Pow Maximum Minimum Hypot Arctan2 Logaddexp }
namesake! { comparison: Comparison => ir::Comparison, Less LessEqual Equal NotEqual }
namesake! { fold_primitive: Fold => ir::Fold, Sum Max Min }

/// Roughly how many vector instructions an operation takes where it is computed in place.
pub fn cost(op: &Op) -> u32 {
    let any = ir::Value(0);
    let instruction = match *op {
        Op::Unary(function) => ir::Instruction::Unary(unary(function), any),
        Op::Polygamma(order) => ir::Instruction::Unary(ir::Unary::Polygamma(order), any),
        Op::Binary(function) => ir::Instruction::Binary(binary(function), any, any),
        Op::Constant(_) | Op::Parameter(_) | Op::View(_) => return 0,
        // A load lane by lane.
        Op::Take { .. } => return 24,
        _ => return 1,
    };
    math::cost(&instruction, ir::Float::F32).max(1)
}
