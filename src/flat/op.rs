//! The operations of a flat graph, by kind.

use std::convert::Infallible;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use super::loops::Looping;
use super::{Routine, scalar};
use crate::graph::{Binary, Comparison, Fold, Unary};
use crate::shape::Picks;

/// An `f64` that is compared by its bits, so that it can be part of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number(u64);

impl Number {
    pub fn new(value: f64) -> Number {
        Number(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// An operation. A pass that has to decide about operations matches on every kind, with no wildcard,
/// so that a new kind does not compile until each pass has decided.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op<X = Infallible> {
    Leaf(Leaf),
    Map(Map),
    Move(Move),
    Fold(Folding),
    /// `[.., m, k] @ [.., k, n]`, with the same leading axes on both sides.
    ///
    /// After `rewrite` it may have more such pairs of operands, of the same shapes, and extent 1 along
    /// leading axes where they have more. It is then the sum of all those products.
    Matmul,
    Routine(Routine),
    Loop(Looping<X>),
    /// An operation that exists only until derivatives have been expanded.
    Calculus(X),
}

/// An operation with no operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    Input(Reading),
    /// One number in every element.
    Constant(Number),
    /// A constant that comes from a shape, such as the count of a mean, and so stays out of code.
    Parameter(Number),
    /// These numbers, in row-major order.
    Table(Arc<[Number]>),
    /// 0, 1, 2, … along its one axis.
    Positions,
}

/// One of the two ways to read an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reading {
    /// Its position among the program's inputs.
    pub input: usize,
    /// It is read in 64 bits, as whole numbers if it holds integers, and not in the call's dtype.
    pub is_wide: bool,
}

/// An operation element by element. Its operands broadcast as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Map {
    Unary(Unary),
    Binary(Binary),
    /// `a * b + c`, rounded once.
    MulAdd,
    Compare(Comparison),
    And,
    Or,
    Not,
    /// `[mask, a, b]`
    Select,
}

/// An operation each of whose elements is one element of an operand, or zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Move {
    /// One pick for each axis of the operand, which is no view. The node's axes that no pick names
    /// are broadcast.
    View(Picks),
    /// Zeros, except that the view with these picks (one for each axis of the node) is the operand.
    /// Each axis of the operand is picked, unless its extent is 1.
    Embed(Picks),
    /// The same elements in row-major order.
    Reshape,
    /// Two or more parts, none empty.
    Concat { axis: usize },
    /// `[x, index]`, as NumPy's `take`. The index is a view or reshape of an input, which is checked
    /// before anything runs, or else a [`Routine::Check`].
    Take { axis: usize },
}

/// An operation that combines the elements of its first operand in any order. No element of the result
/// is complete until all of that operand has been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folding {
    /// Folds each axis where the node's extent is 1 and its operand's is not. The rank stays.
    Reduce(Fold),
    /// `[values, index]`: zeros, with `values` added where `Take` would have found them.
    Scatter { axis: usize },
}

/// The operations that a pass adds to a graph for its own use.
pub trait Extension: Clone + Debug + Eq + Hash {
    /// Whether it only labels its one operand, and so has that operand's dtype.
    fn is_label(&self) -> bool;

    /// Whether it has no numbers, and so takes no dtype from its operands.
    fn is_void(&self) -> bool {
        false
    }

    /// Whether it is a label that means nothing once a loop around it has been closed.
    fn ends_with_its_loop(&self) -> bool {
        false
    }
}

impl Extension for Infallible {
    fn is_label(&self) -> bool {
        match *self {}
    }
}

/// What an operation takes an operand as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An exact number is rounded to the operation's dtype, and a mask becomes 0 or 1.
    Number,
    /// A number holds where it is not 0.
    Mask,
    /// It must be whole, or checked.
    Index,
}

impl<X> Op<X> {
    pub const fn unary(function: Unary) -> Self {
        Op::Map(Map::Unary(function))
    }

    pub const fn binary(function: Binary) -> Self {
        Op::Map(Map::Binary(function))
    }

    /// Whether it is an input or a constant.
    pub fn is_leaf(&self) -> bool {
        matches!(self, Op::Leaf(_))
    }

    /// How it reads an input, if it is one.
    pub fn reading(&self) -> Option<Reading> {
        let Op::Leaf(Leaf::Input(reading)) = *self else { return None };
        Some(reading)
    }

    /// The number in every element of a constant or a parameter.
    pub fn filling(&self) -> Option<f64> {
        let (Op::Leaf(Leaf::Constant(number)) | Op::Leaf(Leaf::Parameter(number))) = self else {
            return None;
        };
        Some(number.get())
    }

    /// What it takes its operand at `side` as.
    pub fn role(&self, side: usize) -> Role {
        match self {
            Op::Map(Map::And | Map::Or | Map::Not) => Role::Mask,
            Op::Map(Map::Select) => [Role::Mask, Role::Number, Role::Number][side],
            Op::Move(Move::Take { .. }) | Op::Fold(Folding::Scatter { .. }) => {
                [Role::Number, Role::Index][side]
            }
            Op::Routine(Routine::Chain { .. }) => Role::Index,
            Op::Routine(Routine::SumChains) => [Role::Index, Role::Index, Role::Number][side],
            Op::Map(Map::Unary(_) | Map::Binary(_) | Map::MulAdd | Map::Compare(_))
            | Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape | Move::Concat { .. })
            | Op::Fold(Folding::Reduce(_))
            | Op::Leaf(_)
            | Op::Matmul
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => Role::Number,
        }
    }

    /// An operation of a lowered graph for one with other extensions, or else the extension that it is.
    pub fn carried_over<Y>(&self) -> Result<Op<Y>, &X> {
        match self {
            Op::Leaf(leaf) => Ok(Op::Leaf(leaf.clone())),
            Op::Map(map) => Ok(Op::Map(*map)),
            Op::Move(movement) => Ok(Op::Move(movement.clone())),
            Op::Fold(folding) => Ok(Op::Fold(*folding)),
            Op::Matmul => Ok(Op::Matmul),
            Op::Routine(routine) => Ok(Op::Routine(*routine)),
            Op::Loop(_) => unreachable!("lowering leaves loops as markers"),
            Op::Calculus(extension) => Err(extension),
        }
    }
}

impl Map {
    /// How many operands it has.
    pub fn arity(self) -> usize {
        match self {
            Map::Unary(_) | Map::Not => 1,
            Map::Binary(_) | Map::Compare(_) | Map::And | Map::Or => 2,
            Map::MulAdd | Map::Select => 3,
        }
    }

    /// Whether it changes how a number is held, or works on the bits of whole numbers.
    pub fn is_typed(self) -> bool {
        matches!(self, Map::Unary(function) if function.is_conversion())
            || matches!(self, Map::Binary(function) if function.is_whole())
    }

    /// Its value in f64 for the first of the numbers `x`, unless that depends on the dtype.
    pub fn of_numbers(self, x: [f64; 3]) -> Option<f64> {
        Some(match self {
            _ if self.is_typed() => return None,
            Map::Unary(function) => scalar::unary(function, x[0]),
            Map::Binary(function) => scalar::binary(function, x[0], x[1]),
            Map::Compare(comparison) => f64::from(scalar::compare(comparison, x[0], x[1])),
            Map::And => f64::from(x[0] != 0.0 && x[1] != 0.0),
            Map::Or => f64::from(x[0] != 0.0 || x[1] != 0.0),
            Map::Not => f64::from(x[0] == 0.0),
            Map::Select => x[if x[0] != 0.0 { 1 } else { 2 }],
            Map::MulAdd => x[0].mul_add(x[1], x[2]),
        })
    }

    /// Whether the order of its operands changes no bit of the result.
    pub fn commutes(self) -> bool {
        matches!(
            self,
            Map::Binary(Binary::Add | Binary::Mul | Binary::Hypot)
                | Map::Compare(Comparison::Equal | Comparison::NotEqual)
                | Map::And
                | Map::Or
        )
    }
}
