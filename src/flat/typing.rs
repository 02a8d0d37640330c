//! The type of each node.

use std::sync::Arc;

use super::loops::Looping;
use super::{Builder, Extension, Flat, Id, Leaf, Map, Move, Node, Op, Reading, Role};
use crate::element::{DType, ElementType};
use crate::graph::{Binary, Unary};

/// What the types of a graph follow from.
#[derive(Clone, Debug)]
pub struct Typing {
    /// What the call computes in.
    pub float: DType,
    /// What each input holds as it is given.
    pub inputs: Arc<[ElementType]>,
    /// What each output is converted to as it is written.
    pub outputs: Arc<[ElementType]>,
}

/// An operation converts each operand to the [`Role`] that it takes it in, and to its own `float`. So
/// only a change that the program asks for is a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub kind: Kind,
    /// The dtype of the kernels that compute it: the call's, or f64 if it follows from 64-bit numbers.
    pub float: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Float,
    Mask,
    /// Constants and positions. No kernel has rounded them, so each reader has them in its own dtype.
    Exact,
    /// An `i64`, whose bits f64 kernels carry. Only moves, selections and the functions of whole numbers
    /// take one. The constant 0 has the same bits, and may stand for it.
    Whole,
}

impl Type {
    pub const DOUBLE: Type = Type { kind: Kind::Float, float: DType::F64 };
    const WHOLE: Type = Type { kind: Kind::Whole, float: DType::F64 };

    /// That of an array of f32, f64 or i64.
    pub fn holding(element: ElementType) -> Type {
        if element == ElementType::I64 {
            return Type::WHOLE;
        }
        let float = if element == ElementType::F32 { DType::F32 } else { DType::F64 };
        Type { kind: Kind::Float, float }
    }

    pub fn is_whole(self) -> bool {
        self.kind == Kind::Whole
    }

    /// Whether arithmetic on it is done in 64 bits.
    pub fn is_wide(self) -> bool {
        self == Type::DOUBLE || self == Type::WHOLE
    }

    /// What a kernel reads or writes it as.
    pub fn element(self) -> ElementType {
        if self.is_whole() { ElementType::I64 } else { self.float.element() }
    }
}

impl<X> Node<X> {
    /// What a temporary array of it holds.
    pub fn element(&self) -> ElementType {
        let is_positions = matches!(self.op, Op::Routine(routine) if routine.gives_positions());
        if is_positions { ElementType::U32 } else { self.dtype.element() }
    }
}

impl<X: Extension> Op<X> {
    /// Whether it shows the very elements of its one operand, with no kernel in between.
    pub fn keeps_dtype(&self) -> bool {
        match self {
            Op::Move(Move::View(_) | Move::Reshape) => true,
            Op::Calculus(extension) => extension.is_label(),
            Op::Move(Move::Embed(_) | Move::Concat { .. } | Move::Take { .. })
            | Op::Leaf(_)
            | Op::Map(_)
            | Op::Fold(_)
            | Op::Matmul
            | Op::Routine(_)
            | Op::Loop(_) => false,
        }
    }
}

impl Typing {
    /// The type of a node, given those of its operands.
    pub fn dtype<X: Extension>(&self, op: &Op<X>, operands: impl Iterator<Item = Type>) -> Type {
        let plain = |kind| Type { kind, float: self.float };
        let mut first = None;
        let mut widest = plain(Kind::Float);
        for (side, operand) in operands.enumerate() {
            first.get_or_insert(operand);
            if operand.is_wide() && !widest.is_whole() && op.role(side) == Role::Number {
                widest = operand;
            }
        }
        match *op {
            Op::Leaf(Leaf::Input(reading)) => self.of_input(reading),
            Op::Leaf(_) => plain(Kind::Exact),
            Op::Loop(Looping::Result(ref of, result)) => of.result_type(result),
            Op::Loop(Looping::Slot(slot)) => slot.dtype,
            Op::Map(Map::Compare(_) | Map::And | Map::Or | Map::Not) => {
                Type { kind: Kind::Mask, ..widest }
            }
            Op::Map(Map::Unary(Unary::ToWhole)) => Type::WHOLE,
            Op::Map(Map::Unary(Unary::FromWhole) | Map::Binary(Binary::WholeOrder)) => Type::DOUBLE,
            Op::Map(Map::Binary(function)) if function.is_whole() => Type::WHOLE,
            Op::Map(Map::Unary(Unary::ToDouble)) => Type { float: DType::F64, ..widest },
            Op::Map(Map::Unary(Unary::ToSingle)) => plain(Kind::Float),
            Op::Routine(routine) if routine.gives_positions() => {
                Type { kind: Kind::Exact, ..widest }
            }
            Op::Calculus(ref extension) if extension.is_void() => plain(Kind::Float),
            // It may be a copy, which a kernel has rounded.
            Op::Move(Move::Reshape) if first.is_some_and(|it| it.kind == Kind::Exact) => widest,
            _ if op.keeps_dtype() => first.unwrap_or(widest),
            Op::Map(_)
            | Op::Move(_)
            | Op::Fold(_)
            | Op::Matmul
            | Op::Routine(_)
            | Op::Calculus(_) => widest,
        }
    }

    pub fn of_input(&self, Reading { input, is_wide }: Reading) -> Type {
        match (self.inputs[input], is_wide) {
            (given, true) if given.is_integer() => Type::WHOLE,
            (_, true) => Type::DOUBLE,
            (ElementType::Bool, false) => Type { kind: Kind::Mask, float: self.float },
            (_, false) => Type { kind: Kind::Float, float: self.float },
        }
    }
}

impl Flat {
    /// What the output at `position` is written as. The alarm has the dtype of the arithmetic.
    pub fn output_element(&self, position: usize) -> ElementType {
        self.typing.outputs.get(position).copied().unwrap_or(self.typing.float.element())
    }
}

impl<X: Extension> Builder<X> {
    /// The dtype of arithmetic on `x`.
    pub fn float_of(&self, x: Id) -> DType {
        if self[x].dtype.is_wide() { DType::F64 } else { self.typing.float }
    }

    /// The type that `x` has once it has been stored and is read again.
    pub fn stored_type(&self, x: Id) -> Type {
        let dtype = self[x].dtype;
        if dtype.is_wide() { dtype } else { Type { kind: Kind::Float, float: self.typing.float } }
    }

    /// `x`, such that arithmetic on it is done in `float` at least.
    pub fn in_float_or_wider(&mut self, x: Id, float: DType) -> Id {
        if float == DType::F64 { self.in_float(x, float) } else { x }
    }

    /// `x`, such that arithmetic on it is done in `float`, or in the call's dtype if that is wider.
    pub fn in_float(&mut self, x: Id, float: DType) -> Id {
        match (self.float_of(x), float) {
            (DType::F32, DType::F64) => self.unary(Unary::ToDouble, x),
            (DType::F64, DType::F32) if self.typing.float == float => {
                self.unary(Unary::ToSingle, x)
            }
            _ => x,
        }
    }

    /// The whole numbers `x`, such that arithmetic on them is exact up to `bound`.
    pub fn exact_up_to(&mut self, x: Id, bound: usize) -> Id {
        let is_small = bound as f64 <= self.typing.float.exact_below();
        if is_small { x } else { self.in_float(x, DType::F64) }
    }

    /// The positions below `extent` along one `axis` of so many, such that arithmetic on them is exact up to `bound`.
    pub fn exact_positions(&mut self, extent: usize, [axis, rank]: [usize; 2], bound: usize) -> Id {
        let positions = self.positions(extent, axis, rank);
        self.exact_up_to(positions, bound)
    }

    /// `x` in the dtype of arithmetic on it and the `others`.
    pub fn promoted(&mut self, x: Id, others: &[Id]) -> Id {
        let has_double = others.iter().any(|&other| self[other].dtype == Type::DOUBLE);
        if has_double { self.in_float(x, DType::F64) } else { x }
    }
}
