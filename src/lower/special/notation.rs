//! Arithmetic notation for lowered nodes, so that a composition reads like its formula.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use crate::flat::{Id, Map};
use crate::graph::{Binary, Comparison, Unary};
use crate::lower::{Primitives, compose};

/// A node of the graph that is being written.
#[derive(Clone, Copy)]
pub struct Term<'g> {
    graph: &'g RefCell<&'g mut Primitives>,
    id: Id,
}

/// Adds the `formula` of one operand to the graph.
pub fn of_one(graph: &mut Primitives, operands: &[Id], formula: fn(Term<'_>) -> Term<'_>) -> Id {
    formula(Term { graph: &RefCell::new(graph), id: operands[0] }).id
}

/// Adds the `formula` of two operands to the graph.
pub fn of_two(
    graph: &mut Primitives,
    operands: &[Id],
    formula: for<'g> fn(Term<'g>, Term<'g>) -> Term<'g>,
) -> Id {
    let graph = &RefCell::new(graph);
    formula(Term { graph, id: operands[0] }, Term { graph, id: operands[1] }).id
}

/// A term or a number.
pub trait Operand: Copy {
    fn id(self, graph: &mut Primitives) -> Id;
}

impl Operand for Term<'_> {
    fn id(self, _: &mut Primitives) -> Id {
        self.id
    }
}

impl Operand for f64 {
    fn id(self, graph: &mut Primitives) -> Id {
        graph.constant(self)
    }
}

impl Term<'_> {
    fn with(self, build: impl FnOnce(&mut Primitives) -> Id) -> Self {
        Term { id: build(&mut self.graph.borrow_mut()), ..self }
    }

    /// `value` as a term of the same graph.
    pub fn lift(self, value: impl Operand) -> Self {
        self.with(|graph| value.id(graph))
    }

    pub fn apply(self, function: Unary) -> Self {
        self.with(|graph| graph.unary(function, self.id))
    }

    pub fn log(self) -> Self {
        self.apply(Unary::Log)
    }

    pub fn log1p(self) -> Self {
        self.apply(Unary::Log1p)
    }

    fn map(self, map: Map, other: impl Operand) -> Self {
        let other = self.lift(other);
        self.with(|graph| graph.map(map, &[self.id, other.id]))
    }

    pub fn combine(self, function: Binary, other: impl Operand) -> Self {
        self.map(Map::Binary(function), other)
    }

    pub fn less(self, other: impl Operand) -> Self {
        self.map(Map::Compare(Comparison::Less), other)
    }

    pub fn greater(self, other: impl Operand) -> Self {
        self.lift(other).less(self)
    }

    pub fn equals(self, other: impl Operand) -> Self {
        self.map(Map::Compare(Comparison::Equal), other)
    }

    /// `yes` where this mask holds, and `no` elsewhere.
    pub fn select(self, yes: impl Operand, no: impl Operand) -> Self {
        let [yes, no] = [self.lift(yes), self.lift(no)];
        self.with(|graph| graph.select(self.id, yes.id, no.id))
    }

    /// Equals this term, and has the derivatives of `proxy`.
    pub fn differentiated_as(self, proxy: Self) -> Self {
        self.with(|graph| compose::alias(graph, self.id, proxy.id))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $map:expr,)*) => {$(
        impl<T: Operand> $name<T> for Term<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.map($map, other)
            }
        }

        impl<'g> $name<Term<'g>> for f64 {
            type Output = Term<'g>;

            fn $method(self, other: Term<'g>) -> Term<'g> {
                other.lift(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add add Map::Binary(Binary::Add),
    Sub sub Map::Binary(Binary::Sub),
    Mul mul Map::Binary(Binary::Mul),
    Div div Map::Binary(Binary::Div),
    BitAnd bitand Map::And,
    BitOr bitor Map::Or,
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Unary::Negative)
    }
}
