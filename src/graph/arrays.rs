//! The written operations on whole arrays. Lowering writes most of them as compositions.
//!
//! An operand that is called *fixed* must follow from constants and shapes alone. Where there is a list of
//! them, each is a number or a vector of numbers.

use std::sync::Arc;

use gradfuse_jit::named;
use serde::{Deserialize, Serialize};

use super::{Subscript, mirrors};

/// One item between the brackets of `x[...]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selector {
    Constant(#[serde(with = "mirrors::Subscript")] Subscript),
    /// It takes a fixed operand for each of its start, stop and step that is given.
    Slice {
        is_given: [bool; 3],
    },
    /// It takes one operand: a position, an array of positions, or a mask.
    Operand,
}

/// An array that is made from nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Making {
    /// These numbers, in row-major order.
    Table { numbers: Arc<[f64]>, shape: Vec<usize> },
    /// `[value, fixed extents...]`
    Full,
    /// Fixed `[start, stop, step]`
    Arange,
    /// `[start, stop, fixed count]`
    Linspace { has_endpoint: bool },
    /// Fixed `[rows, columns, offset]`
    Eye,
    /// `[fixed extents...]`, as one vector.
    Extents,
}

named! {
    /// What the shape of an array tells. `Shape` is a vector.
    #[derive(Serialize, Deserialize)]
    Measure {
        Shape = "shape",
        Size = "size",
        Ndim = "ndim",
        Len = "len",
    }
}

/// A reduction with a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Statistic {
    /// `[x, ddof]`
    Var,
    /// `[x, ddof]`
    Std,
    /// Of this order, or else the root of the sum of squares.
    Norm(Option<f64>),
}

named! {
    /// A function of each line along an axis, whose result has the shape of its operand.
    #[derive(Serialize, Deserialize)]
    Along {
        Cumsum = "cumsum",
        Cumprod = "cumprod",
        Logcumsumexp = "logcumsumexp",
        Sort = "sort",
        Argsort = "argsort",
    }
}

/// An operation each of whose elements is one of its first operand, or padding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arranging {
    /// `[x, fixed extents...]`
    Reshape,
    /// `[x, fixed extents...]`
    BroadcastTo,
    /// All axes where there are none.
    Flip(Option<Vec<isize>>),
    /// `[x, fixed shifts...]`, along the flattened array where there are no axes.
    Roll(Option<Vec<isize>>),
    /// `[x, value before, value after, fixed widths...]`
    Pad(#[serde(with = "mirrors::Padding")] Padding),
    /// `[x, fixed counts...]`
    Tile,
    /// `[x, fixed counts...]`, along the flattened array where there is no axis.
    Repeat(Option<isize>),
    /// All axes of extent 1 where there are none.
    Squeeze(Option<Vec<isize>>),
    ExpandDims(Vec<isize>),
    Swapaxes(isize, isize),
    Moveaxis {
        from: Vec<isize>,
        to: Vec<isize>,
    },
    /// One position along the first axis, which must have `count` of them.
    Unpack {
        position: usize,
        count: usize,
    },
    /// The rows of the array, joined along this axis of theirs.
    JoinRows(isize),
}

/// What [`Value::pad`](crate::Value::pad) puts around an array: `mode` in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// Zeros. [`Value::pad_with`](crate::Value::pad_with) takes other numbers.
    Constant,
    /// The element at the edge.
    Edge,
    /// The elements from the other end.
    Wrap,
    /// The mirror image, without the element at the edge.
    Reflect,
    /// The mirror image, with the element at the edge.
    Symmetric,
}

/// An operation on vectors and matrices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MatrixOp {
    /// `[x, fixed offset]`
    Diag,
    /// `[x, fixed offset]`, between these axes.
    Diagonal(isize, isize),
    /// `[x, fixed offset]`, between these axes.
    Trace(isize, isize),
    /// `[x, fixed offset]`
    Tril,
    /// `[x, fixed offset]`
    Triu,
    Outer,
    Cross {
        axis: isize,
    },
    Dot,
    Einsum(Arc<str>),
    Det,
    /// The first result of `slogdet`.
    DetSign,
    /// The second.
    LogAbsDet,
    Inv,
    Solve,
    SolveTriangular {
        is_lower: bool,
        is_transposed: bool,
        has_unit_diagonal: bool,
    },
    Cholesky,
}

impl Selector {
    /// `start:stop`
    pub const BETWEEN: Selector = Selector::Slice { is_given: [true, true, false] };

    /// How many operands it takes.
    pub fn arity(self) -> usize {
        match self {
            Selector::Constant(_) => 0,
            Selector::Slice { is_given } => is_given.into_iter().map(usize::from).sum(),
            Selector::Operand => 1,
        }
    }
}

impl Making {
    // Inlined, its test is merged with the caller's, and Valgrind reports a branch on padding.
    #[inline(never)]
    pub fn numbers_held(&self) -> usize {
        if let Making::Table { numbers, .. } = self { numbers.len() } else { 0 }
    }
}
