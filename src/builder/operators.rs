//! Rust's operators on values, with plain numbers on either side.

use std::ops;

use super::{Graph, Value};
use crate::graph::{Binary, Op, Unary};

/// A [`Value`] or a plain number (`f64` or `i32`). It cannot be implemented outside this crate.
// One float type and one integer type, so that `(2.0 * x).sin()` needs no annotation.
pub trait Operand<'g>: sealed::IntoValue<'g> {}

mod sealed {
    use super::{Graph, Value};

    pub trait IntoValue<'g> {
        #[track_caller]
        fn into_value(self, graph: &'g Graph) -> Value<'g>;
    }
}

impl<'g> Operand<'g> for Value<'g> {}
impl Operand<'_> for f64 {}
impl Operand<'_> for i32 {}

impl<'g> sealed::IntoValue<'g> for Value<'g> {
    fn into_value(self, _: &'g Graph) -> Value<'g> {
        self
    }
}

impl<'g> sealed::IntoValue<'g> for f64 {
    fn into_value(self, graph: &'g Graph) -> Value<'g> {
        graph.constant(self)
    }
}

impl<'g> sealed::IntoValue<'g> for i32 {
    fn into_value(self, graph: &'g Graph) -> Value<'g> {
        graph.constant(self.into())
    }
}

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
