//! Arithmetic notation for lane operations, so that a function reads like its formula.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use crate::ir::{Comparison, Float};
use crate::lanes::builder::Builder;
use crate::lanes::{Op, Rescuer, Rounding, VectorId};

/// The body that numbers belong to.
pub struct Expansion {
    pub builder: RefCell<Builder>,
    pub float: Float,
    /// Whether `Scale`, `Exponent` and `Mantissa` may be used.
    pub avx512: bool,
}

/// A number in each lane. Its `&`, `|` and `^` work on the bits.
#[derive(Clone, Copy)]
pub struct Number<'c> {
    pub expansion: &'c Expansion,
    pub id: VectorId,
}

/// A truth value in each lane.
#[derive(Clone, Copy)]
pub struct Mask<'c> {
    pub expansion: &'c Expansion,
    pub id: VectorId,
}

/// A constant given by its bits, cut to the size of a number.
#[derive(Clone, Copy)]
pub struct Bits(pub u64);

/// The coefficients of a polynomial for each type, the constant term first.
pub struct Polynomial {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

/// A quotient of polynomials.
pub struct Rational {
    pub numerator: Polynomial,
    pub denominator: Polynomial,
}

/// A number or a constant.
pub trait Operand: Copy {
    fn id(self, expansion: &Expansion) -> VectorId;
}

impl Operand for Number<'_> {
    fn id(self, _: &Expansion) -> VectorId {
        self.id
    }
}

impl Operand for f64 {
    fn id(self, expansion: &Expansion) -> VectorId {
        expansion.builder.borrow_mut().constant(self)
    }
}

impl Operand for Bits {
    fn id(self, expansion: &Expansion) -> VectorId {
        expansion.push(Op::Constant(self.0))
    }
}

impl Expansion {
    pub fn push(&self, op: Op) -> VectorId {
        self.builder.borrow_mut().push(op)
    }

    fn number(&self, op: Op) -> Number<'_> {
        Number { expansion: self, id: self.push(op) }
    }

    fn mask(&self, op: Op) -> Mask<'_> {
        Mask { expansion: self, id: self.push(op) }
    }
}

impl<'c> Number<'c> {
    /// `value` as a number of the same body.
    pub fn lift(self, value: impl Operand) -> Self {
        Number { id: value.id(self.expansion), ..self }
    }

    /// Whichever of the two suits this number's type.
    pub fn by_type<T>(self, single: T, double: T) -> T {
        match self.expansion.float {
            Float::F32 => single,
            Float::F64 => double,
        }
    }

    fn combine(self, op: impl FnOnce(VectorId, VectorId) -> Op, other: impl Operand) -> Self {
        self.expansion.number(op(self.id, other.id(self.expansion)))
    }

    /// Its value, if it is a constant.
    pub fn as_constant(self) -> Option<f64> {
        self.expansion.builder.borrow().value(self.id)
    }

    /// `self * factor + addend`, rounded once.
    pub fn mul_add(self, factor: impl Operand, addend: impl Operand) -> Self {
        let b = factor.id(self.expansion);
        let c = addend.id(self.expansion);
        let a = self.id;
        self.expansion.number(Op::MulAdd { a, b, c, negate_product: false, negate_addend: false })
    }

    pub fn abs(self) -> Self {
        Number { id: self.expansion.builder.borrow_mut().abs(self.id), ..self }
    }

    /// The magnitude of `self` with the sign of `source`.
    pub fn with_sign_of(self, source: Self) -> Self {
        self.lift(-0.0).bit_select(source, self)
    }

    /// The same for a number whose own sign is clear, in one operation less without AVX-512.
    pub fn signed_as(self, source: Self) -> Self {
        if self.expansion.avx512 { self.with_sign_of(source) } else { self | (source & -0.0) }
    }

    /// The bits of `ones` where `self` has ones, and of `zeros` elsewhere.
    pub fn bit_select(self, ones: impl Operand, zeros: impl Operand) -> Self {
        let zeros = zeros.id(self.expansion);
        self.combine(|mask, ones| Op::BitSelect(mask, ones, zeros), ones)
    }

    pub fn sqrt(self) -> Self {
        self.expansion.number(Op::Sqrt(self.id))
    }

    pub fn round(self, rounding: Rounding) -> Self {
        self.expansion.number(Op::Round(rounding, self.id))
    }

    /// The smaller of the two, and `self` if either is NaN.
    pub fn at_most(self, limit: impl Operand) -> Self {
        self.combine(|this, limit| Op::Min(limit, this), limit)
    }

    /// The larger of the two, and `self` if either is NaN.
    pub fn at_least(self, limit: impl Operand) -> Self {
        self.combine(|this, limit| Op::Max(limit, this), limit)
    }

    pub fn integer_add(self, other: impl Operand) -> Self {
        self.combine(Op::IntegerAdd, other)
    }

    pub fn integer_sub(self, other: impl Operand) -> Self {
        self.combine(Op::IntegerSub, other)
    }

    pub fn shift_left(self, count: u8) -> Self {
        self.expansion.number(Op::ShiftLeft(self.id, count))
    }

    pub fn shift_right(self, count: u8) -> Self {
        self.expansion.number(Op::ShiftRight(self.id, count))
    }

    /// [`Op::Scale`].
    pub fn scale(self, power: Self) -> Self {
        self.combine(Op::Scale, power)
    }

    /// [`Op::Exponent`].
    pub fn exponent(self) -> Self {
        self.expansion.number(Op::Exponent(self.id))
    }

    /// [`Op::Mantissa`].
    pub fn mantissa(self, control: u8) -> Self {
        self.expansion.number(Op::Mantissa(self.id, control))
    }

    fn compare(self, comparison: Comparison, other: impl Operand) -> Mask<'c> {
        self.expansion.mask(Op::Compare(comparison, self.id, other.id(self.expansion)))
    }

    pub fn less(self, other: impl Operand) -> Mask<'c> {
        self.compare(Comparison::Less, other)
    }

    pub fn greater(self, other: impl Operand) -> Mask<'c> {
        self.lift(other).less(self)
    }

    pub fn equals(self, other: impl Operand) -> Mask<'c> {
        self.compare(Comparison::Equal, other)
    }

    /// Also holds where either is NaN.
    pub fn differs(self, other: impl Operand) -> Mask<'c> {
        self.compare(Comparison::NotEqual, other)
    }

    /// The polynomial in `self` with these coefficients, the constant term first.
    pub fn horner(self, coefficients: impl DoubleEndedIterator<Item = f64>) -> Self {
        let terms = coefficients.rev().map(|coefficient| self.lift(coefficient));
        terms.reduce(|sum, term| sum.mul_add(self, term)).unwrap_or_else(|| self.lift(0.0))
    }

    /// The coefficients of `polynomial` that suit this number's type.
    pub fn coefficients(
        self,
        polynomial: &Polynomial,
    ) -> impl DoubleEndedIterator<Item = f64> + ExactSizeIterator + use<> {
        self.by_type(polynomial.single, polynomial.double).iter().copied()
    }

    pub fn polynomial(self, polynomial: &Polynomial) -> Self {
        self.horner(self.coefficients(polynomial))
    }

    /// The numerator and the denominator.
    pub fn rational(self, rational: &Rational) -> (Self, Self) {
        (self.polynomial(&rational.numerator), self.polynomial(&rational.denominator))
    }

    /// `self`, but `rescuer(argument, self, parameter)` where `mask` holds.
    pub fn rescue(self, mask: Mask<'c>, rescuer: Rescuer, argument: Self, parameter: u32) -> Self {
        let mask = mask.id;
        let usual = self.id;
        let argument = argument.id;
        self.expansion.number(Op::Rescue { mask, usual, argument, rescuer, parameter })
    }
}

impl<'c> Mask<'c> {
    /// `yes` where the mask holds, and `no` elsewhere.
    pub fn select(self, yes: impl Operand, no: impl Operand) -> Number<'c> {
        self.expansion.number(Op::Select(self.id, yes.id(self.expansion), no.id(self.expansion)))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Operand> $name<T> for Number<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.combine(Op::$name, other)
            }
        }

        impl<'c> $name<Number<'c>> for f64 {
            type Output = Number<'c>;

            fn $method(self, other: Number<'c>) -> Number<'c> {
                other.lift(self).$method(other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, BitAnd bitand, BitOr bitor, BitXor bitxor);

impl Neg for Number<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Number { id: self.expansion.builder.borrow_mut().negate(self.id), ..self }
    }
}

impl BitAnd for Mask<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.expansion.mask(Op::MaskAnd(self.id, other.id))
    }
}

impl BitOr for Mask<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.expansion.mask(Op::MaskOr(self.id, other.id))
    }
}

impl Not for Mask<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.expansion.mask(Op::MaskNot(self.id))
    }
}
