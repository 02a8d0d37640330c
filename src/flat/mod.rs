//! A program with concrete shapes and few kinds of operation, in which equal expressions are one node.
//!
//! Differentiation works on a graph with some operations of its own (the parameter `X`), and leaves a
//! plain [`Flat`] for fusion and for the reference interpreter.

mod builder;
mod contract;
pub mod index;
pub mod scalar;
pub mod shape;

use std::convert::Infallible;

use smallvec::SmallVec;

use crate::graph::{Binary, Comparison, Fold, NodeId, Unary};
pub use builder::Builder;

pub type Shape = SmallVec<[usize; 4]>;
pub type Operands = SmallVec<[Id; 3]>;
pub type Strides = SmallVec<[isize; 4]>;
pub type Picks = Vec<Pick>;

/// A node of a flat graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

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

/// How a view's position `i` gives the position along one axis of the array that it looks at:
/// `start + step * i[axis]`, or just `start` where `axis` is `None`.
///
/// No two picks of a view name one axis, and none names an axis of extent 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pick {
    pub axis: Option<usize>,
    pub start: isize,
    pub step: isize,
}

/// An operation. The pointwise ones broadcast their operands as NumPy does.
///
/// Every value is a number: a mask is 0 or 1, and a number used as a mask holds where it is not 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op<X = Infallible> {
    /// The program's input at this position. It may be an array of integers.
    Input(usize),
    /// One number, rounded to the call's dtype, in every element.
    Constant(Number),
    /// A constant that comes from a shape, such as the count of a mean, and so stays out of code.
    Parameter(Number),
    Unary(Unary),
    /// The derivative of digamma of this order; 0 is digamma itself.
    Polygamma(u32),
    Binary(Binary),
    /// `a * b + c`, rounded once.
    MulAdd,
    Compare(Comparison),
    And,
    Or,
    Not,
    /// `[mask, a, b]`
    Select,
    /// Folds each axis where the node's extent is 1 and its operand's is not. The rank stays.
    Reduce(Fold),
    /// One pick for each axis of the operand. The node's axes that no pick names are broadcast.
    View(Picks),
    /// Zeros, except that the view with these picks (one for each axis of the node) is the operand.
    /// Each axis of the operand is picked, unless its extent is 1.
    Embed(Picks),
    /// The same elements in row-major order.
    Reshape,
    /// Two or more parts, none empty.
    Concat {
        axis: usize,
    },
    /// `[.., m, k] @ [.., k, n]`, with the same leading axes on both sides.
    Matmul,
    /// `[x, index]`, as NumPy's `take`. `index` is an integer `Input` under views and reshapes.
    /// A negative index counts from the end, and one out of range is an error.
    Take {
        axis: usize,
    },
    /// `[values, index]`: zeros, with `values` added where `Take` would have found them.
    Scatter {
        axis: usize,
    },
    /// An operation that exists only during differentiation.
    Calculus(X),
}

impl<X> Op<X> {
    /// Whether each element comes from the operands' elements at the same position.
    pub fn is_pointwise(&self) -> bool {
        match self {
            Op::Unary(_) | Op::Polygamma(_) | Op::Binary(_) | Op::MulAdd | Op::Select => true,
            Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::Calculus(_) => true,
            Op::Input(_) | Op::Constant(_) | Op::Parameter(_) => false,
            Op::Reduce(_) | Op::View(_) | Op::Embed(_) | Op::Reshape | Op::Concat { .. } => false,
            Op::Matmul | Op::Take { .. } | Op::Scatter { .. } => false,
        }
    }

    /// Whether it is an input or a constant.
    pub fn is_leaf(&self) -> bool {
        matches!(self, Op::Input(_) | Op::Constant(_) | Op::Parameter(_))
    }
}

/// The part of the written program that a node first came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The operation that it evaluates, or whose derivative it is part of.
    pub node: NodeId,
    /// The `grad` or `jvp` whose expansion made it, if one did.
    pub derivative: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub struct Node<X = Infallible> {
    pub op: Op<X>,
    pub operands: Operands,
    pub shape: Shape,
    pub origin: Origin,
}

impl<X> Node<X> {
    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

/// A differentiated and simplified program.
///
/// An output needs every node. A node with no elements is an `Input` or a `Constant`.
#[derive(Clone, Debug, Default)]
pub struct Flat {
    /// Operands stand before their users.
    pub nodes: Vec<Node>,
    /// The node of each of the program's outputs. Two may be the same.
    pub outputs: Vec<Id>,
    /// The nodes that equal a value which the user named, each once, with that value.
    pub named: Vec<(Id, NodeId)>,
}

impl Flat {
    /// The number of nodes that are neither inputs nor constants.
    pub fn operations(&self) -> usize {
        self.nodes.iter().filter(|node| !node.op.is_leaf()).count()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + use<> {
        (0..self.nodes.len() as u32).map(Id)
    }
}

impl std::ops::Index<Id> for Flat {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}
