//! Rust's operators on values, with plain numbers on either side.

use std::ops;

use super::value::{Operand, Value};
use crate::graph::{Binary, Derived, Op, Unary};

macro_rules! infix {
    ($operator:ident::$method:ident, $update:ident::$update_method:ident, $op:expr) => {
        impl<'g, T: Operand<'g>> ops::$operator<T> for Value<'g> {
            type Output = Value<'g>;

            #[track_caller]
            fn $method(self, right: T) -> Value<'g> {
                self.combine($op, right)
            }
        }

        impl<'g, T: Operand<'g>> ops::$update<T> for Value<'g> {
            #[track_caller]
            fn $update_method(&mut self, right: T) {
                *self = self.combine($op, right);
            }
        }

        infix!(f64: $operator::$method, $op);
        infix!(i32: $operator::$method, $op);
    };
    ($number:ty: $operator:ident::$method:ident, $op:expr) => {
        impl<'g> ops::$operator<Value<'g>> for $number {
            type Output = Value<'g>;

            #[track_caller]
            fn $method(self, right: Value<'g>) -> Value<'g> {
                right.graph().constant(self.into()).combine($op, right)
            }
        }
    };
}

infix!(Add::add, AddAssign::add_assign, Op::Binary(Binary::Add));
infix!(Sub::sub, SubAssign::sub_assign, Op::Binary(Binary::Sub));
infix!(Mul::mul, MulAssign::mul_assign, Op::Binary(Binary::Mul));
infix!(Div::div, DivAssign::div_assign, Op::Binary(Binary::Div));
infix!(Rem::rem, RemAssign::rem_assign, Op::Derived(Derived::Remainder));
infix!(BitAnd::bitand, BitAndAssign::bitand_assign, Op::And);
infix!(BitOr::bitor, BitOrAssign::bitor_assign, Op::Or);

impl ops::Neg for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.apply(Op::Unary(Unary::Negative))
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.apply(Op::Not)
    }
}
