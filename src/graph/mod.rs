//! A program as it was written: operations and names, with no shapes and each `grad` unexpanded.
//!
//! Equal expressions are not merged here, because a derivative to one must not reach the other.

mod arity;
mod arrays;
mod compose;
mod draft;
mod function;
pub mod mirrors;
mod name;
mod primitive;
mod prune;
mod reduction;
mod steps;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::diagnostic::{Error, ErrorKind, Place, Result, Warning};
use crate::element::ElementType;
pub use arrays::{Along, Arranging, Making, MatrixOp, Measure, Padding, Selector, Statistic};
pub use draft::{Draft, too_large};
pub use function::Derived;
pub use gradfuse_jit::ir::{Binary, Comparison, Fold, Unary};
pub use reduction::Reduction;
pub use steps::too_deep;

/// A node of a [`Source`] graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One item between the brackets of `x[...]`, with NumPy's meaning.
///
/// [`subscripts!`](crate::subscripts) makes them from whole numbers and ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subscript {
    /// One position, which removes the axis. A negative one counts from the end.
    Element(isize),
    /// `start:stop:step`. A negative bound counts from the end, and one past an end stops there.
    Slice {
        /// The first position, or `None` for the end that the step leads away from.
        start: Option<isize>,
        /// The first position that is left out, or `None` to go all the way.
        stop: Option<isize>,
        /// The distance between positions. It may be negative, but not 0.
        step: isize,
    },
    /// A new axis of extent 1: `None` in text.
    NewAxis,
    /// All the axes that the other subscripts leave over: `...` in text.
    Ellipsis,
}

/// An operation. Where the operands are not obvious, its comment lists them.
///
/// Every value is a number: a mask is 0 or 1, and a number used as a mask holds where it is not 0.
/// Axes, extents and subscripts are checked when shapes are known.
///
/// Saved programs hold the names of its variants and fields, and of those of its parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// The input at this position of [`Source::inputs`].
    Input(usize),
    Constant(f64),
    /// A new value that happens to equal its operand.
    Copy,
    Unary(#[serde(with = "primitive")] Unary),
    Derived(Derived),
    Binary(#[serde(with = "primitive")] Binary),
    Compare(#[serde(with = "primitive")] Comparison),
    And,
    Or,
    Not,
    /// `[mask, a, b]`
    Where,
    /// `[x, low, high]`
    Clip,
    /// Over all axes where `axes` is `None`.
    Reduce {
        reduction: Reduction,
        axes: Option<Vec<isize>>,
        keepdims: bool,
    },
    /// Over all axes where `axes` is `None`.
    Statistic {
        statistic: Statistic,
        axes: Option<Vec<isize>>,
        keepdims: bool,
    },
    Softmax {
        axis: isize,
    },
    LogSoftmax {
        axis: isize,
    },
    /// Along the flattened array where `axis` is `None`.
    Along {
        function: Along,
        axis: Option<isize>,
    },
    Diff {
        order: usize,
        axis: isize,
    },
    /// `[sorted, x]`
    Searchsorted {
        is_right: bool,
    },
    Cast(#[serde(with = "mirrors::ElementType")] ElementType),
    Make(Making),
    Measure(Measure),
    Arrange(Arranging),
    Matrix(MatrixOp),
    Reshape(Vec<isize>),
    Transpose(Option<Vec<isize>>),
    /// `[x]`, and then the operands of each selector.
    Subscript(Vec<Selector>),
    /// `[x, values]`, and then the operands of each selector: `x` with `values` in the place of that part.
    Update(Vec<Selector>),
    /// `[x, like]`
    BroadcastLike,
    /// This number in the shape of the operand.
    FullLike(f64),
    /// One or more parts.
    Concat {
        axis: isize,
    },
    /// One or more parts.
    Stack {
        axis: isize,
    },
    Matmul,
    /// `[x, index]`
    Take {
        axis: isize,
    },
    /// `[x, index]`
    TakeAlongAxis {
        axis: isize,
    },
    /// `[x, index, values]`
    IndexAdd {
        axis: isize,
    },
    /// `[x, y, head]`, then any further pairs of `y` and `head`, whose gradients add up.
    /// Gradients whose operands after `x` are the same nodes share one reverse pass, so a head that was
    /// left out is always the same constant node.
    Grad {
        order: usize,
    },
    /// `[x, y, direction]`
    Jvp {
        order: usize,
    },
    /// `[x, y]`, whose first `batch` axes hold independent problems.
    Operator {
        operator: Operator,
        batch: usize,
    },
    /// `[arrays...]`: stands for each position along their first axis in turn. Where no `Stacked` ends it,
    /// it is the first.
    Position,
    /// `[x, position]`: that row of `x`. The position may be that of `Steps`.
    Row,
    /// `[value, position]`: the value at every position, along a new first axis.
    Stacked,
    StopGradient,
    /// `[value, arguments...]`: a user's pointwise function, whose partials a later `Define` gives.
    Custom,
    /// `[custom, partials...]`: equals `custom`. It stands apart because a partial may use `custom`.
    Define,
    /// `[arrays...]`: begins a loop, and stands for each position along their first axis in turn. It ends with
    /// the shortest, unless it is strict and they must have one extent.
    Steps {
        is_strict: bool,
    },
    /// `[first, steps]`: `first` in the first step, and then its next value from the step before.
    Carried,
    /// `[steps]`, and then each carry with its next value. It ends a loop.
    Loop,
    /// `[value, loop]`: the value in the last step. A third operand stands in if there is no step.
    Last,
    /// `[value, loop]`: the value in every step, along a new first axis or joined along its own.
    Collected {
        is_joined: bool,
    },
}

/// A derivative along every element of its variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    Jacobian,
    Hessian,
    Laplacian,
}

impl Op {
    /// Whether it stands for a position or a loop, and is no value.
    pub fn is_structure(&self) -> bool {
        matches!(self, Op::Position | Op::Steps { .. } | Op::Loop)
    }

    pub fn is_derivative(&self) -> bool {
        self.order().is_some()
    }

    /// The order of a derivative.
    pub fn order(&self) -> Option<usize> {
        if let Op::Operator { operator, .. } = *self {
            return Some(if operator == Operator::Jacobian { 1 } else { 2 });
        }
        let (Op::Grad { order } | Op::Jvp { order }) = *self else { return None };
        Some(order)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub operands: SmallVec<[NodeId; 3]>,
    /// What the user called it, if anything.
    pub name: Option<Arc<str>>,
    pub place: Place,
}

impl Node {
    /// Each carry with its next value, if it ends a loop.
    pub fn carries(&self) -> &[[NodeId; 2]] {
        if self.op == Op::Loop { self.operands[1..].as_chunks().0 } else { &[] }
    }

    /// The operands that say only where elements go: indices, extents, counts and offsets.
    #[expect(clippy::wildcard_enum_match_arm, reason = "most operations have none")]
    pub fn placing_operands(&self) -> Range<usize> {
        use MatrixOp::{Diag, Diagonal, Trace, Tril, Triu};
        let first = match self.op {
            Op::Take { .. } | Op::TakeAlongAxis { .. } | Op::IndexAdd { .. } => return 1..2,
            Op::Make(Making::Arange | Making::Eye | Making::Extents) | Op::Position => 0,
            Op::Steps { .. } => 0,
            Op::Arrange(Arranging::Pad(_)) => 3,
            Op::Update(_) | Op::Make(Making::Linspace { .. }) => 2,
            Op::Subscript(_) | Op::Arrange(_) | Op::Make(Making::Full) => 1,
            Op::Matrix(Diag | Diagonal(..) | Trace(..) | Tril | Triu) => 1,
            _ => self.operands.len(),
        };
        first..self.operands.len()
    }
}

/// A whole program.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Operands stand before their users.
    pub nodes: Vec<Node>,
    /// The name of each input, in order of first use.
    pub inputs: Vec<String>,
    /// Their names differ.
    pub outputs: Vec<(String, NodeId)>,
    /// What looks like a mistake in its text, whatever the shapes are.
    pub warnings: Vec<Warning>,
}

impl Source {
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    /// The last value of this name. One that was assigned inside `def f` is called `f.name`.
    pub fn named(&self, name: &str) -> Result<NodeId> {
        let called = |&id: &NodeId| self[id].name.as_deref() == Some(name);
        // A function may first read an input after its name has been assigned.
        let recency = |&id: &NodeId| (!matches!(self[id].op, Op::Input(_)), id);
        let node = self.ids().filter(called).max_by_key(recency);
        let output = || self.outputs.iter().find(|output| output.0 == name).map(|output| output.1);
        node.or_else(output).ok_or_else(|| {
            Error::new(ErrorKind::Argument, format!("the program has no value named `{name}`"))
                .suggest(name, self.nodes.iter().filter_map(|node| node.name.as_deref()))
        })
    }
}

impl std::ops::Index<NodeId> for Source {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}
