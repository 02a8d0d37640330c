//! Indices as sums of whole multiples of other values, such as the position of a loop.

use std::collections::BTreeMap;

use super::{Builder, Extension, Id, Map, Op};
use crate::graph::{Binary, Unary};

/// How many operations deep an index is followed.
const DEPTH: usize = 10;
/// No constant or factor is larger, so that arithmetic on two of them is exact.
const LARGEST: f64 = (1u64 << 40) as f64;

/// Its numbers are whole.
#[derive(Clone, Default)]
pub struct Linear {
    pub constant: f64,
    /// None of them is 0.
    pub factors: BTreeMap<Id, f64>,
}

impl Linear {
    /// Takes out the multiple of `value`, and gives its factor.
    pub fn remove(&mut self, value: Id) -> f64 {
        self.factors.remove(&value).unwrap_or(0.0)
    }

    pub fn as_constant(&self) -> Option<f64> {
        self.factors.is_empty().then_some(self.constant)
    }

    /// `self + times * other`
    pub fn plus(mut self, times: f64, other: Linear) -> Linear {
        self.constant += times * other.constant;
        for (value, factor) in other.factors {
            *self.factors.entry(value).or_default() += times * factor;
        }
        self.factors.retain(|_, factor| *factor != 0.0);
        self
    }

    fn is_exact(&self) -> bool {
        let mut numbers = self.factors.values().chain([&self.constant]);
        numbers.all(|number| number.fract() == 0.0 && number.abs() <= LARGEST)
    }
}

/// The value of a single number, if it is known to be the same in every call.
type Known<'a> = &'a dyn Fn(Id) -> Option<f64>;

impl<X: Extension> Builder<X> {
    pub fn linear(&self, x: Id, known: Known) -> Linear {
        self.linear_within(DEPTH, x, known)
    }

    /// The value of a `linear` form.
    pub fn of_linear(&mut self, linear: &Linear) -> Id {
        let constant = self.constant(linear.constant);
        linear.factors.iter().fold(constant, |sum, (&value, &factor)| {
            let term = self.with_number(Binary::Mul, factor, value);
            self.binary(Binary::Add, sum, term)
        })
    }

    fn linear_within(&self, depth: usize, x: Id, known: Known) -> Linear {
        let parts = self.linear_parts(depth, x, known).filter(Linear::is_exact);
        parts.unwrap_or_else(|| Linear { constant: 0.0, factors: [(x, 1.0)].into() })
    }

    fn linear_parts(&self, depth: usize, x: Id, known: Known) -> Option<Linear> {
        let (node, depth, zero) = (&self[x], depth.checked_sub(1)?, Linear::default());
        let operand = |side: usize| self.linear_within(depth, node.operands[side], known);
        if let Some(constant) = known(x) {
            Some(Linear { constant, ..zero })
        } else if node.op == Op::unary(Unary::Negative) {
            Some(zero.plus(-1.0, operand(0)))
        } else if node.op == Op::Map(Map::Binary(Binary::Add)) {
            Some(operand(0).plus(1.0, operand(1)))
        } else if node.op == Op::Map(Map::Binary(Binary::Sub)) {
            Some(operand(0).plus(-1.0, operand(1)))
        } else if node.op == Op::Map(Map::Binary(Binary::Mul)) {
            let [a, b] = [0, 1].map(operand);
            let (times, other) = a
                .as_constant()
                .map_or_else(|| Some((b.as_constant()?, &a)), |it| Some((it, &b)))?;
            Some(zero.plus(times, other.clone()))
        } else {
            None
        }
    }
}
