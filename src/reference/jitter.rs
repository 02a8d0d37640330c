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

/// Seeded errors in the operations of a program.
pub struct Jitter {
    random: Random,
    /// The arithmetic of derivative rules gets them too, though every engine rounds it alike.
    is_in_rules: bool,
    spares_exact: bool,
}

impl Jitter {
    /// The errors that another correct engine could make.
    pub fn between_engines(seed: u64) -> Jitter {
        Jitter { random: Random::new(seed), is_in_rules: false, spares_exact: false }
    }

    /// Errors that stand for all the roundings in a derivative.
    pub fn of_every_rule(seed: u64) -> Jitter {
        Jitter { random: Random::new(seed), is_in_rules: true, spares_exact: true }
    }

    /// The same, in values that look exact too. One may be `1 + tiny`, whose error is all of `tiny`.
    pub fn of_every_value(seed: u64) -> Jitter {
        Jitter { spares_exact: false, ..Jitter::of_every_rule(seed) }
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
        Jitter { random, is_in_rules, spares_exact }: &mut Jitter,
    ) -> Result<ArrayD<f64>> {
        let node = &self.flat[id];
        let epsilon = self.flat.typing.float.epsilon();
        // A rounding errs by at most half an epsilon, and most functions by less than one.
        let size = if *is_in_rules { epsilon } else { EPSILONS * epsilon };
        let is_spared = |value: f64| *spares_exact && looks_exact(value, self.is_f32);
        let mut shake_unless = |is_spared: &dyn Fn(f64) -> bool, array: ArrayD<f64>| {
            let mut error =
                |value: f64| if is_spared(value) { 0.0 } else { size * random.signed() };
            array.mapv_into(|value| value * (1.0 + error(value)))
        };
        let mut shake = |array: ArrayD<f64>| shake_unless(&is_spared, array);
        let is_rounded_in_rule = node.origin.derivative.is_some() && is_arithmetic(&node.op);
        match freedom(&node.op) {
            Freedom::None if *is_in_rules && is_rounded_in_rule => self.evaluate(id, x).map(shake),
            Freedom::None => self.evaluate(id, x),
            Freedom::Result => self.evaluate(id, x).map(shake),
            Freedom::OperandAndResult => {
                let first = shake(arrays::reshape(&x[0].view(), x[0].shape())?);
                let result = self.evaluate(id, &[&[&first], &x[1..]].concat())?;
                // A sum of inexact terms looks exact when its largest has swallowed the rest.
                let may_be_exact =
                    !matches!(node.op, Op::Fold(_)) || x[0].iter().all(|&term| is_spared(term));
                Ok(shake_unless(&|value| may_be_exact && is_spared(value), result))
            }
        }
    }
}

fn is_arithmetic(op: &Op) -> bool {
    use Binary::*;
    matches!(op, Op::Map(Map::Binary(Add | Sub | Mul | Div) | Map::MulAdd))
}

/// Whether the last third of a number's bits are 0. It was then hardly rounded, and an error in it could
/// move a result across a kink that it sits on.
fn looks_exact(value: f64, is_f32: bool) -> bool {
    value.to_bits().trailing_zeros() >= if is_f32 { 29 + 8 } else { 18 }
}
