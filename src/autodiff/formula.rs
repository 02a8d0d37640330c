//! Arithmetic notation for nodes of the tape, so that a rule reads like its formula.
//!
//! Between two formulas, `*`, `/` and `+` are those of rules, which respect gates. A constant factor
//! makes no node until the formula ends, so `g / (2.0 * y)` is one quotient, halved.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::care::{exponent_limit, power_of_two};
use super::tape::{Calculus, Partial, Tape};
use crate::flat::{Id, Map};
use crate::graph::{Binary, Unary};

/// The tape, while formulas are written on it.
pub struct Notation<'t>(RefCell<&'t mut Tape>);

impl<'t> Notation<'t> {
    pub fn new(tape: &'t mut Tape) -> Self {
        Notation(RefCell::new(tape))
    }

    pub fn formula(&'t self, node: Id) -> Formula<'t> {
        Formula { notation: self, factor: 1.0, node }
    }
}

/// `factor * node`.
#[derive(Clone, Copy)]
pub struct Formula<'t> {
    notation: &'t Notation<'t>,
    factor: f64,
    node: Id,
}

macro_rules! functions {
    ($($method:ident: $function:expr,)*) => {$(
        pub fn $method(self) -> Self {
            self.apply($function)
        }
    )*};
}

impl<'t> Formula<'t> {
    /// The formula as one node.
    pub fn node(self) -> Id {
        match self.factor {
            1.0 => self.node,
            factor => self.notation.0.borrow_mut().scaled(factor, self.node),
        }
    }

    /// The formula with its factor applied here, and not carried outwards.
    pub fn rounded(self) -> Self {
        self.notation.formula(self.node())
    }

    /// The formula as the argument of a function, which no gate or factor can pass through.
    fn argument(self) -> Id {
        match self.factor {
            1.0 => self.node,
            factor => self.notation.0.borrow_mut().with_number(Binary::Mul, factor, self.node),
        }
    }

    /// The formula for the node that `build` adds to the tape.
    pub fn with(self, build: impl FnOnce(&mut Tape) -> Id) -> Self {
        self.notation.formula(build(&mut self.notation.0.borrow_mut()))
    }

    pub fn apply(self, function: Unary) -> Self {
        let x = self.argument();
        self.with(|tape| tape.unary(function, x))
    }

    functions! {
        sign: Unary::Sign,
        rsqrt: Unary::Rsqrt,
        exp: Unary::Exp,
        log: Unary::Log,
        sin: Unary::Sin,
        cos: Unary::Cos,
        sinh: Unary::Sinh,
        cosh: Unary::Cosh,
        tanh: Unary::Tanh,
        sech2: Unary::Sech2,
        erfc: Unary::Erfc,
        gaussian: Unary::Gaussian,
        sigmoid: Unary::Sigmoid,
        sigmoid_slope: Unary::SigmoidSlope,
        half_tanh: Unary::HalfTanh,
    }

    pub fn constant(self, number: f64) -> Self {
        self.with(|tape| tape.constant(number))
    }

    pub fn as_constant(self) -> Option<f64> {
        self.notation.0.borrow().as_constant(self.node).map(|number| self.factor * number)
    }

    pub fn hypot(self, other: Self) -> Self {
        let [a, b] = [self, other].map(Formula::argument);
        self.with(|tape| tape.binary(Binary::Hypot, a, b))
    }

    /// -1 or 1, even for a zero.
    pub fn sign_bit(self) -> Self {
        let x = self.argument();
        self.with(|tape| {
            let unit = tape.with_number(Binary::Copysign, 1.0, x);
            // This says that it has no derivative.
            tape.unary(Unary::Sign, unit)
        })
    }

    /// How often `fmod` takes `divisor` away. The plain quotient may round up to one more.
    pub fn whole_quotient(self, divisor: Self) -> Self {
        let [a, b] = [self, divisor].map(Formula::argument);
        self.with(|tape| {
            let rest = tape.binary(Binary::Fmod, a, b);
            let multiple = tape.binary(Binary::Sub, a, rest);
            let quotient = tape.binary(Binary::Div, multiple, b);
            tape.unary(Unary::Round, quotient)
        })
    }

    /// `self / hypot(self, other)`.
    pub fn cosine(self, other: Self) -> Self {
        let operands = [self, other].map(Formula::argument);
        self.with(|tape| tape.calculus(Calculus::Cosine, &operands))
    }

    /// This partial of `self**exponent`.
    pub fn power_partial(self, exponent: Self, partial: Partial) -> Self {
        let operands = [self, exponent].map(Formula::argument);
        self.with(|tape| tape.calculus(Calculus::Power(partial), &operands))
    }

    /// `self * factor + addend`, rounded once.
    pub fn mul_add(self, factor: Self, addend: f64) -> Self {
        let [a, b] = [self, factor].map(Formula::argument);
        let addend = self.constant(addend).node;
        self.with(|tape| tape.map(Map::MulAdd, &[a, b, addend]))
    }

    /// `self - other`, but 0 for equal infinities.
    pub fn gap(self, other: Self) -> Self {
        let [a, b] = [self, other].map(Formula::argument);
        self.with(|tape| {
            let difference = tape.binary(Binary::Sub, a, b);
            let value = tape.zero_where_equal(a, b, difference);
            tape.alias(value, difference)
        })
    }

    /// The formula as the cofactor of something that vanishes at infinity faster than any power. On a
    /// careful tape it is finite, so that the product is 0 there.
    pub fn kept_finite(self) -> Self {
        let x = self.argument();
        self.with(|tape| {
            if tape.variation.is_none() {
                return x;
            }
            let largest = power_of_two(exponent_limit(tape.typing.float) - 1);
            let raised = tape.with_number(Binary::Maximum, -largest, x);
            let value = tape.with_number(Binary::Minimum, largest, raised);
            tape.alias(value, x)
        })
    }

    /// The formula where `mask` holds. Elsewhere it is left out.
    pub fn only_where(self, mask: Self) -> Self {
        let value = self.node();
        self.with(|tape| tape.gate(mask.node, value))
    }

    /// The formula where `mask` does not hold. Elsewhere it is left out.
    pub fn except_where(self, mask: Self) -> Self {
        self.only_where(mask.with(|tape| tape.not(mask.node)))
    }
}

impl<'t> Mul for Formula<'t> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        (self.factor * other.factor) * self.with(|tape| tape.times(self.node, other.node))
    }
}

impl<'t> Div for Formula<'t> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        (self.factor / other.factor) * self.with(|tape| tape.over(self.node, other.node))
    }
}

impl<'t> Add for Formula<'t> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let [a, b] = [self, other].map(Formula::node);
        self.with(|tape| tape.sum(a, b))
    }
}

impl Neg for Formula<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        -1.0 * self
    }
}

impl<'t> Mul<Formula<'t>> for f64 {
    type Output = Formula<'t>;

    fn mul(self, formula: Formula<'t>) -> Formula<'t> {
        Formula { factor: self * formula.factor, ..formula }
    }
}

/// A plain sum: a number is never left out, so no gate passes through.
impl Add<f64> for Formula<'_> {
    type Output = Self;

    fn add(self, number: f64) -> Self {
        let x = self.argument();
        self.with(|tape| tape.with_number(Binary::Add, number, x))
    }
}

impl Sub<f64> for Formula<'_> {
    type Output = Self;

    fn sub(self, number: f64) -> Self {
        self + -number
    }
}
