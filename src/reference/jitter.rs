//! Evaluation with random errors as large as those that a correct kernel may make.

use ndarray::ArrayD;

use super::{Trace, arrays};
use crate::diagnostic::Result;
use crate::element::DType;
use crate::flat::{Factors, Folding, Id, Map, Op, Routine};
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

    fn shake(&mut self, array: ArrayD<f64>, dtype: DType, spares_exact: bool) -> ArrayD<f64> {
        // A rounding errs by at most half an epsilon, and most functions by less than one.
        let size = dtype.epsilon() * if self.is_in_rules { 1.0 } else { EPSILONS };
        array.mapv_into(|value| {
            let is_spared = spares_exact && looks_exact(value, dtype);
            if is_spared { value } else { value * (1.0 + size * self.random.signed()) }
        })
    }
}

/// What the engines may round differently.
enum Freedom {
    None,
    Result,
    /// The error is relative to the terms, or to what rounding the argument does.
    OperandAndResult,
    /// The result is that of a slightly different operand.
    Operand,
}

fn freedom(op: &Op) -> Freedom {
    use {Binary::*, Unary::*};
    match op {
        Op::Map(map) if map.is_typed() => Freedom::None,
        Op::Routine(routine) => match routine {
            Routine::Lu | Routine::Cholesky => Freedom::Operand,
            Routine::Solve { factors: Factors::Lu, .. } | Routine::SumChains => Freedom::Result,
            Routine::Solve { factors: Factors::Lower, .. } | Routine::Cumsum { .. } => {
                Freedom::OperandAndResult
            }
            Routine::Argsort { .. }
            | Routine::Search { .. }
            | Routine::Check { .. }
            | Routine::Chain { .. } => Freedom::None,
        },
        Op::Map(Map::Unary(Negative | Abs | Sign | Floor | Ceil | Round | Trunc | Sqrt))
        | Op::Map(Map::Binary(Add | Sub | Mul | Div | Maximum | Minimum | Fmod | Copysign))
        | Op::Map(Map::MulAdd | Map::Compare(_) | Map::And | Map::Or | Map::Not | Map::Select)
        | Op::Fold(Folding::Reduce(Fold::Max | Fold::Min))
        | Op::Leaf(_)
        | Op::Move(_)
        | Op::Loop(_)
        | Op::Calculus(_) => Freedom::None,
        Op::Map(Map::Unary(Gelu | Lgamma | Polygamma(_)) | Map::Binary(Logaddexp))
        | Op::Map(Map::Unary(Sinc(1..) | I1e(1..)))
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
        jitter: &mut Jitter,
    ) -> Result<ArrayD<f64>> {
        let node = &self.flat[id];
        let dtype = node.dtype.float;
        let mut spares_exact = jitter.spares_exact;
        let is_rounded_in_rule = node.origin.derivative.is_some() && is_arithmetic(&node.op);
        let result = match freedom(&node.op) {
            Freedom::None if jitter.is_in_rules && is_rounded_in_rule => self.evaluate(id, x)?,
            Freedom::None => return self.evaluate(id, x),
            Freedom::OperandAndResult if self.is_exact_sum(id, x) => return self.evaluate(id, x),
            Freedom::Result => self.evaluate(id, x)?,
            Freedom::Operand => {
                let first = arrays::reshape(&x[0].view(), x[0].shape())?;
                return self.evaluate(id, &[&jitter.shake(first, dtype, false)]);
            }
            Freedom::OperandAndResult => {
                let first = arrays::reshape(&x[0].view(), x[0].shape())?;
                let first = jitter.shake(first, dtype, spares_exact);
                // A sum of inexact terms looks exact when its largest has swallowed the rest.
                if matches!(node.op, Op::Fold(_)) {
                    spares_exact &= x[0].iter().all(|&term| looks_exact(term, dtype));
                }
                self.evaluate(id, &[&[&first], &x[1..]].concat())?
            }
        };
        Ok(jitter.shake(result, dtype, spares_exact))
    }

    /// Whether `id` adds up whole numbers that are small enough for any order to be exact. Such a sum may
    /// become an index.
    fn is_exact_sum(&self, id: Id, x: &[&ArrayD<f64>]) -> bool {
        let node = &self.flat[id];
        let terms = match node.op {
            Op::Fold(_) | Op::Routine(Routine::Cumsum { .. }) => &x[..1],
            Op::Matmul => x,
            Op::Leaf(_)
            | Op::Map(_)
            | Op::Move(_)
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => {
                return false;
            }
        };
        let size = |x: &&ArrayD<f64>| {
            x.iter()
                .map(|&it| if it.fract() == 0.0 { it.abs() } else { f64::INFINITY })
                .sum::<f64>()
        };
        terms.iter().map(size).product::<f64>() < node.dtype.float.exact_below()
    }
}

fn is_arithmetic(op: &Op) -> bool {
    use Binary::*;
    matches!(op, Op::Map(Map::Binary(Add | Sub | Mul | Div) | Map::MulAdd))
}

/// Whether the last third of a number's bits are 0. It was then hardly rounded, and an error in it could
/// move a result across a kink that it sits on.
fn looks_exact(value: f64, dtype: DType) -> bool {
    value.to_bits().trailing_zeros() >= if dtype == DType::F32 { 29 + 8 } else { 18 }
}
