//! The one first-order rule of each pointwise operation. Every higher order follows from these.
//!
//! A rule gives `g` times a partial. It is linear in `g`, so the reverse sweep passes it an adjoint and
//! jets pass it a tangent.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use super::calculus::{Calculus, Tape};
use crate::flat::{Id, Op};
use crate::graph::{Binary, Comparison, Derived, Unary};

impl Tape {
    /// `g` times the partial of the pointwise node `y` in its operand at `side`, or a structural zero.
    pub fn rule(&mut self, y: Id, side: usize, g: Id) -> Option<Id> {
        let operands = self[y].operands.clone();
        let x = operands[side];
        Some(match self[y].op {
            Op::Unary(function) => return self.unary_rule(function, x, y, g),
            Op::Polygamma(order) => {
                let slope = self.pointwise(Op::Polygamma(order + 1), &[x]);
                self.times(g, slope)
            }
            Op::Binary(function) => return self.binary_rule(function, y, side, g),
            Op::MulAdd if side == 2 => g,
            Op::MulAdd => self.times(g, operands[1 - side]),
            Op::Select if side == 1 => self.gate(operands[0], g),
            Op::Select => {
                let otherwise = self.not(operands[0]);
                self.gate(otherwise, g)
            }
            Op::Calculus(op) => return self.calculus_rule(op, y, side, g),
            Op::Compare(_) | Op::And | Op::Or | Op::Not => return None,
            // Not pointwise: see `linear`.
            Op::Input(_) | Op::Constant(_) | Op::Parameter(_) | Op::Reduce(_) | Op::View(_) => {
                return None;
            }
            Op::Embed(_) | Op::Reshape | Op::Concat { .. } | Op::Matmul => return None,
            Op::Take { .. } | Op::Scatter { .. } => return None,
        })
    }

    /// No slope is rebuilt from the rounded output (`1 - y²`, `y + 1`), which cancels in the tails.
    fn unary_rule(&mut self, function: Unary, x: Id, y: Id, g: Id) -> Option<Id> {
        use Unary::*;
        let (factor, term) = match function {
            Sign | Floor | Ceil | Round | Trunc => return None,
            Negative => (-1.0, g),
            Abs => (1.0, self.times_of(g, Sign, x)),
            Sqrt => (0.5, self.over(g, y)),
            Rsqrt => (-0.5, self.times_ratio(g, y, x)),
            // Not y / 3x, which is 0 / 0 at 0.
            Cbrt => {
                let square = self.times(y, y);
                (1.0 / 3.0, self.over(g, square))
            }
            Rcbrt => (-1.0 / 3.0, self.times_ratio(g, y, x)),
            Exp => (1.0, self.times(g, y)),
            Exp2 => (LN_2, self.times(g, y)),
            Expm1 => (1.0, self.times_of(g, Exp, x)),
            Log => (1.0, self.over(g, x)),
            Log2 => (LOG2_E, self.over(g, x)),
            Log10 => (LOG10_E, self.over(g, x)),
            Log1p => {
                let sum = self.with_number(Binary::Add, 1.0, x);
                (1.0, self.over(g, sum))
            }
            Sin => (1.0, self.times_of(g, Cos, x)),
            Cos => (-1.0, self.times_of(g, Sin, x)),
            Tan => {
                let slope = self.one_plus_product(y, y);
                (1.0, self.times(g, slope))
            }
            Arcsin | Arccos => {
                let gap = self.one_minus_square(x);
                (if function == Arcsin { 1.0 } else { -1.0 }, self.times_of(g, Rsqrt, gap))
            }
            Sinh => (1.0, self.times_of(g, Cosh, x)),
            Cosh => (1.0, self.times_of(g, Sinh, x)),
            Tanh => (1.0, self.times_of(g, Sech2, x)),
            Sech2 => (-2.0, self.times_both(g, y, Tanh, x)),
            // None of these squares x, which would overflow long before the result underflows.
            Arcsinh | Arctan => {
                let length = self.with_number(Binary::Hypot, 1.0, x);
                let once = self.over(g, length);
                (1.0, if function == Arctan { self.over(once, length) } else { once })
            }
            Arccosh => {
                let [below, above] =
                    [-1.0, 1.0].map(|shift| self.with_number(Binary::Add, shift, x));
                let root = self.unary(Rsqrt, below);
                (1.0, self.times_both(g, root, Rsqrt, above))
            }
            Arctanh => {
                let gap = self.one_minus_square(x);
                (1.0, self.over(g, gap))
            }
            Erf => (FRAC_2_SQRT_PI, self.times_of(g, Gaussian, x)),
            Erfc => (-FRAC_2_SQRT_PI, self.times_of(g, Gaussian, x)),
            Gaussian => {
                let product = self.times(x, y);
                (-2.0, self.times(g, product))
            }
            Sigmoid => (1.0, self.times_of(g, SigmoidSlope, x)),
            SigmoidSlope => (-1.0, self.times_both(g, y, HalfTanh, x)),
            HalfTanh => (2.0, self.times_of(g, SigmoidSlope, x)),
            Softplus => (1.0, self.times_of(g, Sigmoid, x)),
            LogSigmoid => {
                let opposite = self.unary(Negative, x);
                (1.0, self.times_of(g, Sigmoid, opposite))
            }
            Silu => {
                let (weight, slope) = (self.unary(Sigmoid, x), self.unary(SigmoidSlope, x));
                (1.0, self.weighted_identity_rule(g, x, weight, slope)?)
            }
            Gelu => {
                let argument = self.with_number(Binary::Mul, -FRAC_1_SQRT_2, x);
                let (tail, bell) = (self.unary(Erfc, argument), self.unary(Gaussian, argument));
                let slope = self.scaled(FRAC_2_SQRT_PI * FRAC_1_SQRT_2, bell);
                (0.5, self.weighted_identity_rule(g, x, tail, slope)?)
            }
            Lgamma => {
                let digamma = self.pointwise(Op::Polygamma(0), &[x]);
                (1.0, self.times(g, digamma))
            }
        };
        Some(self.scaled(factor, term))
    }

    fn binary_rule(&mut self, function: Binary, y: Id, side: usize, g: Id) -> Option<Id> {
        let (a, b) = (self[y].operands[0], self[y].operands[1]);
        let (own, other) = if side == 0 { (a, b) } else { (b, a) };
        Some(match function {
            Binary::Add => g,
            Binary::Sub => self.scaled([1.0, -1.0][side], g),
            Binary::Mul => self.times(g, other),
            Binary::Div if side == 0 => self.over(g, b),
            // Not a / b², which overflows first.
            Binary::Div => {
                let term = self.times_ratio(g, y, b);
                self.scaled(-1.0, term)
            }
            Binary::Pow => return self.power_rule((0, 0), y, side, g),
            Binary::Maximum => self.tie_rule(g, own, other),
            Binary::Minimum => self.tie_rule(g, other, own),
            Binary::Hypot => {
                let cosine = self.calculus(Calculus::Cosine, &[own, other]);
                self.times(g, cosine)
            }
            Binary::Arctan2 => {
                let cosine = self.calculus(Calculus::Cosine, &[other, own]);
                let length = self.binary(Binary::Hypot, a, b);
                let term = self.times_ratio(g, cosine, length);
                self.scaled([1.0, -1.0][side], term)
            }
            Binary::Logaddexp => {
                let gap = self.gap(a, b);
                let lead = if side == 0 { gap } else { self.unary(Unary::Negative, gap) };
                self.times_of(g, Unary::Sigmoid, lead)
            }
        })
    }

    fn calculus_rule(&mut self, op: Calculus, y: Id, side: usize, g: Id) -> Option<Id> {
        let operands = self[y].operands.clone();
        Some(match op {
            Calculus::Stop => return None,
            Calculus::Target(_) | Calculus::Jet(_) | Calculus::Alias | Calculus::Plus => g,
            Calculus::Custom(call) => {
                self.lacked_partials |= !self.partials.contains_key(&call);
                let partial = *self.partials.get(&call)?.get(side - 1)?;
                self.times(g, partial)
            }
            Calculus::Gate => self.gate(operands[0], g),
            Calculus::Times => return self.binary_rule(Binary::Mul, y, side, g),
            Calculus::Over => return self.binary_rule(Binary::Div, y, side, g),
            Calculus::Power(base, exponent) => {
                return self.power_rule((base, exponent), y, side, g);
            }
            Calculus::SmoothPower => {
                let logarithmic = match side {
                    0 => self.times_ratio(g, operands[1], operands[0]),
                    _ => self.times_of(g, Unary::Log, operands[0]),
                };
                self.times(logarithmic, y)
            }
            // In terms of the sine, because 1 - cosine² cancels.
            Calculus::Cosine => {
                let sine = self.calculus(Calculus::Cosine, &[operands[1], operands[0]]);
                let length = self.binary(Binary::Hypot, operands[0], operands[1]);
                let product = self.times(sine, [sine, y][side]);
                let term = self.times_ratio(g, product, length);
                self.scaled([1.0, -1.0][side], term)
            }
        })
    }

    /// Raises one of the orders of a partial of a power. `power` lowers it, edge cases and all.
    fn power_rule(&mut self, (m, n): (u32, u32), y: Id, side: usize, g: Id) -> Option<Id> {
        let operands = self[y].operands.clone();
        if side == 0 && n == 0 && self.as_constant(operands[1]) == Some(f64::from(m)) {
            return None;
        }
        let raised = if side == 0 { Calculus::Power(m + 1, n) } else { Calculus::Power(m, n + 1) };
        let partial = self.calculus(raised, &operands);
        Some(self.times(g, partial))
    }

    /// Where the power `y` has left the range of numbers, or is a polynomial in its base.
    pub fn suits_power_chain(&mut self, y: Id, may_be_polynomial: bool) -> Id {
        let reciprocal = self.with_number(Binary::Div, 1.0, y);
        let one = self.binary(Binary::Mul, y, reciprocal);
        let is_in_range = self.derived(Derived::IsFinite, one);
        let is_out_of_range = self.not(is_in_range);
        if !may_be_polynomial {
            return is_out_of_range;
        }
        let exponent = self[y].operands[1];
        let magnitude = self.unary(Unary::Abs, exponent);
        let natural = self.unary(Unary::Floor, magnitude);
        let is_natural = self.compare(Comparison::Equal, natural, exponent);
        self.pointwise(Op::Or, &[is_out_of_range, is_natural])
    }

    /// All of `g` where `high` is above `low`, and half where they tie.
    fn tie_rule(&mut self, g: Id, high: Id, low: Id) -> Id {
        let (half, one) = (self.constant(0.5), self.constant(1.0));
        let tie = self.compare(Comparison::Equal, high, low);
        let share = self.select(tie, half, one);
        let shared = self.times(g, share);
        let loses = self.compare(Comparison::Less, high, low);
        let counts = self.not(loses);
        self.gate(counts, shared)
    }

    /// The rule of `x * weight(x)`.
    fn weighted_identity_rule(&mut self, g: Id, x: Id, weight: Id, slope: Id) -> Option<Id> {
        let change = self.times(x, slope);
        let sum = self.plus(Some(weight), Some(change))?;
        Some(self.times(g, sum))
    }

    /// `a - b`, but 0 for equal infinities.
    pub fn gap(&mut self, a: Id, b: Id) -> Id {
        let (difference, zero) = (self.binary(Binary::Sub, a, b), self.constant(0.0));
        let equal = self.compare(Comparison::Equal, a, b);
        let value = self.select(equal, zero, difference);
        self.alias(value, difference)
    }

    /// `g * function(x)`
    fn times_of(&mut self, g: Id, function: Unary, x: Id) -> Id {
        let slope = self.unary(function, x);
        self.times(g, slope)
    }

    /// `g * (factor * function(x))`
    fn times_both(&mut self, g: Id, factor: Id, function: Unary, x: Id) -> Id {
        let slope = self.times_of(factor, function, x);
        self.times(g, slope)
    }

    /// `g * a / b`. Dividing first keeps it in range where `g` is a change in `b`.
    fn times_ratio(&mut self, g: Id, a: Id, b: Id) -> Id {
        let relative = self.over(g, b);
        self.times(relative, a)
    }

    fn one_plus_product(&mut self, a: Id, b: Id) -> Id {
        let one = self.constant(1.0);
        self.pointwise(Op::MulAdd, &[a, b, one])
    }

    /// Rounded once, so it keeps its digits next to ±1.
    fn one_minus_square(&mut self, x: Id) -> Id {
        let opposite = self.unary(Unary::Negative, x);
        self.one_plus_product(opposite, x)
    }
}
