//! Evaluation with random errors as large as those that a correct kernel may make.

use ndarray::ArrayD;

use super::{Trace, arrays};
use crate::diagnostic::Result;
use crate::flat::{Id, Op};
use crate::graph::{Binary, Fold, Unary};

/// The bound on the error of a function, in epsilons.
const EPSILONS: f64 = 4.0;

/// Seeded noise.
pub struct Random(fastrand::Rng);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(fastrand::Rng::with_seed(seed))
    }

    /// Uniform from -1 to 1.
    pub fn signed(&mut self) -> f64 {
        2.0 * self.0.f64() - 1.0
    }
}

/// What the engines may round differently.
enum Freedom {
    None,
    Result,
    /// The error is relative to the terms, or to what rounding the argument does.
    OperandAndResult,
}

fn freedom(op: &Op) -> Freedom {
    use {Binary::*, Unary::*};
    match op {
        Op::Unary(Negative | Abs | Sign | Floor | Ceil | Round | Trunc | Sqrt) => Freedom::None,
        Op::Binary(Add | Sub | Mul | Div | Maximum | Minimum) => Freedom::None,
        Op::Unary(Gelu | Lgamma) | Op::Polygamma(_) | Op::Binary(Logaddexp) => {
            Freedom::OperandAndResult
        }
        Op::Unary(_) | Op::Binary(_) => Freedom::Result,
        Op::Reduce(Fold::Sum) | Op::Matmul | Op::Scatter { .. } => Freedom::OperandAndResult,
        Op::MulAdd | Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::Select => Freedom::None,
        Op::Input(_) | Op::Constant(_) | Op::Parameter(_) | Op::Calculus(_) => Freedom::None,
        Op::Reduce(_) | Op::View(_) | Op::Embed(_) | Op::Reshape => Freedom::None,
        Op::Concat { .. } | Op::Take { .. } => Freedom::None,
    }
}

impl Trace<'_> {
    pub(super) fn evaluate_jittered(
        &self,
        id: Id,
        x: &[&ArrayD<f64>],
        random: &mut Random,
    ) -> Result<ArrayD<f64>> {
        let epsilon = if self.is_f32 { f32::EPSILON.into() } else { f64::EPSILON };
        let mut shake = |array: ArrayD<f64>| {
            array.mapv_into(|value| value * (1.0 + EPSILONS * epsilon * random.signed()))
        };
        match freedom(&self.flat[id].op) {
            Freedom::None => self.evaluate(id, x),
            Freedom::Result => self.evaluate(id, x).map(shake),
            Freedom::OperandAndResult => {
                let first = shake(arrays::reshape(&x[0].view(), x[0].shape())?);
                self.evaluate(id, &[&[&first], &x[1..]].concat()).map(shake)
            }
        }
    }
}
