//! The written functions that are compositions of primitive operations.

use super::arrange::{axes_of, axis_of, shape_error};
use super::calculus::{Calculus, Tape};
use crate::diagnostic::Result;
use crate::flat::{Id, Op, Shape};
use crate::graph::{Binary, Comparison, Derived, Fold, Reduction, Unary};

impl Tape {
    pub fn derived(&mut self, function: Derived, x: Id) -> Id {
        match function {
            Derived::Reciprocal => {
                let one = self.constant(1.0);
                self.written_binary(Binary::Div, one, x)
            }
            Derived::Square => self.binary(Binary::Mul, x, x),
            Derived::Degrees => self.with_number(Binary::Mul, 1f64.to_degrees(), x),
            Derived::Radians => self.with_number(Binary::Mul, 1f64.to_radians(), x),
            Derived::Relu => {
                let zero = self.constant(0.0);
                let is_off = self.compare(Comparison::LessEqual, x, zero);
                self.select(is_off, zero, x)
            }
            Derived::IsNan => self.compare(Comparison::NotEqual, x, x),
            Derived::IsFinite => {
                let (magnitude, infinity) =
                    (self.unary(Unary::Abs, x), self.constant(f64::INFINITY));
                self.compare(Comparison::Less, magnitude, infinity)
            }
        }
    }

    /// A typed `log(1 + exp(t))` keeps its value, but is differentiated as `softplus(t)`.
    pub fn written_unary(&mut self, function: Unary, x: Id) -> Id {
        let value = self.unary(function, x);
        let exponent = match function {
            Unary::Log => self.exponent_of_one_plus(x),
            Unary::Log1p => self.exponent_of(x),
            _ => None,
        };
        let Some(exponent) = exponent else { return value };
        let twin = self.unary(Unary::Softplus, exponent);
        self.alias(value, twin)
    }

    /// A typed `a / (1 + exp(t))` keeps its value, but is differentiated through `sigmoid`.
    pub fn written_binary(&mut self, function: Binary, a: Id, b: Id) -> Id {
        if function == Binary::Pow && self.as_constant(b) == Some(2.0) && self[b].shape.is_empty() {
            return self.binary(Binary::Mul, a, a);
        }
        let value = self.binary(function, a, b);
        let exponent = self.exponent_of_one_plus(b).filter(|_| function == Binary::Div);
        let Some(exponent) = exponent else { return value };
        let twin = if self.exponent_of(a) == Some(exponent) {
            self.unary(Unary::Sigmoid, exponent)
        } else {
            let opposite = self.unary(Unary::Negative, exponent);
            let sigmoid = self.unary(Unary::Sigmoid, opposite);
            self.binary(Binary::Mul, a, sigmoid)
        };
        self.alias(value, twin)
    }

    fn exponent_of(&self, x: Id) -> Option<Id> {
        (self[x].op == Op::Unary(Unary::Exp)).then(|| self[x].operands[0])
    }

    fn exponent_of_one_plus(&self, x: Id) -> Option<Id> {
        let (Op::Binary(Binary::Add), &[a, b]) = (&self[x].op, &*self[x].operands) else {
            return None;
        };
        let beside_one =
            |one, other| self.exponent_of(other).filter(|_| self.as_constant(one) == Some(1.0));
        beside_one(a, b).or(beside_one(b, a))
    }

    /// NaN in a bound comes through the value, and `x` takes the whole derivative on a bound.
    pub fn clip(&mut self, x: Id, low: Id, high: Id) -> Id {
        let raised = self.binary(Binary::Maximum, x, low);
        let value = self.binary(Binary::Minimum, raised, high);
        let is_below = self.compare(Comparison::Less, x, low);
        let raised = self.select(is_below, low, x);
        let is_above = self.compare(Comparison::Less, high, raised);
        let twin = self.select(is_above, high, raised);
        self.alias(value, twin)
    }

    pub fn reduction(
        &mut self,
        reduction: Reduction,
        x: Id,
        axes: Option<&[isize]>,
        keepdims: bool,
    ) -> Result<Id> {
        let from = self.shape(x);
        let axes = axes.map_or(Ok((0..from.len()).collect()), |axes| axes_of(axes, &from))?;
        let kept = with_unit_axes(&from, &axes);
        let count: usize = axes.iter().map(|&axis| from[axis]).product();
        let reduced = match reduction {
            Reduction::Sum => self.reduce(Fold::Sum, x, &kept),
            Reduction::Mean if count == 1 => x,
            Reduction::Mean => {
                let (sum, count) = (self.reduce(Fold::Sum, x, &kept), self.parameter(count as f64));
                self.binary(Binary::Div, sum, count)
            }
            Reduction::Max | Reduction::Min if count == 0 => {
                let name = reduction.name();
                return Err(shape_error(format!(
                    "`{name}` over an empty axis of shape {from:?} has no value"
                )));
            }
            Reduction::Max => self.reduce(Fold::Max, x, &kept),
            Reduction::Min => self.reduce(Fold::Min, x, &kept),
            Reduction::Logsumexp if count == 1 => x,
            Reduction::Logsumexp => {
                let shift = self.shift(x, &kept);
                let gap = self.gap(x, shift);
                let weights = self.unary(Unary::Exp, gap);
                let total = self.reduce(Fold::Sum, weights, &kept);
                let logarithm = self.unary(Unary::Log, total);
                self.binary(Binary::Add, logarithm, shift)
            }
        };
        let left = (0..from.len()).filter(|axis| keepdims || !axes.contains(axis));
        Ok(self.reshape(reduced, &left.map(|axis| kept[axis]).collect::<Shape>()))
    }

    pub fn softmax(&mut self, x: Id, axis: isize) -> Result<Id> {
        let kept = with_unit_axes(&self[x].shape, &[axis_of(axis, &self[x].shape)?]);
        let shift = self.shift(x, &kept);
        let shifted = self.binary(Binary::Sub, x, shift);
        let weights = self.unary(Unary::Exp, shifted);
        let total = self.reduce(Fold::Sum, weights, &kept);
        Ok(self.binary(Binary::Div, weights, total))
    }

    /// The maximum that keeps exponentials in range. It cancels exactly, so it has no derivative.
    fn shift(&mut self, x: Id, kept: &[usize]) -> Id {
        let maximum = self.reduce(Fold::Max, x, kept);
        self.wrap(Calculus::Stop, maximum)
    }
}

fn with_unit_axes(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}
