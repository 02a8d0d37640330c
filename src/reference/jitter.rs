//! Evaluation with random errors as large as those that a correct kernel may make.

use ndarray::ArrayD;

use super::{Trace, arrays};
use crate::diagnostic::Result;
use crate::flat::{Folding, Id, Map, Op};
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
        Op::Map(Map::Unary(Negative | Abs | Sign | Floor | Ceil | Round | Trunc | Sqrt))
        | Op::Map(Map::Binary(Add | Sub | Mul | Div | Maximum | Minimum))
        | Op::Map(Map::MulAdd | Map::Compare(_) | Map::And | Map::Or | Map::Not | Map::Select)
        | Op::Fold(Folding::Reduce(Fold::Max | Fold::Min))
        | Op::Leaf(_)
        | Op::Move(_)
        | Op::Calculus(_) => Freedom::None,
        Op::Map(Map::Unary(Gelu | Lgamma | Polygamma(_)) | Map::Binary(Logaddexp))
        | Op::Fold(Folding::Reduce(Fold::Sum) | Folding::Scatter { .. })
        | Op::Matmul => Freedom::OperandAndResult,
        Op::Map(Map::Unary(_) | Map::Binary(_)) => Freedom::Result,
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
