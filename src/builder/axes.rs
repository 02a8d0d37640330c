//! How Rust code names the axes of a reduction and the subscripts of a slice.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::graph::{Op, Reduction, Statistic, Subscript};

/// The axes that a reduction runs over: `..` for all, one axis, or several.
///
/// ```
/// use gradfuse::{Axes, Graph, inputs};
///
/// let graph = Graph::new();
/// let x = graph.input("x");
/// let program = graph.program([
///     ("total", x.sum(..)),
///     ("rows", x.sum(-1)),
///     ("planes", x.sum([1, 2])),
///     ("kept", x.sum(Axes::keep(1))),
/// ])?;
///
/// let shapes = program.describe(inputs! { "x" => &ndarray::Array3::<f32>::ones((2, 3, 4)) })?;
/// assert_eq!(shapes.output_shapes, [vec![], vec![2, 3], vec![2], vec![2, 1, 4]]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    pub(super) axes: Option<Vec<isize>>,
    pub(super) keepdims: bool,
}

impl Axes {
    /// These axes, which stay in the result with extent 1: `keepdims=True` in text.
    pub fn keep(axes: impl Into<Axes>) -> Axes {
        Axes { keepdims: true, ..axes.into() }
    }

    pub(super) fn statistic(self, statistic: Statistic) -> Op {
        Op::Statistic { statistic, axes: self.axes, keepdims: self.keepdims }
    }

    pub(super) fn op(self, reduction: Reduction) -> Op {
        Op::Reduce { reduction, axes: self.axes, keepdims: self.keepdims }
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Axes {
        Axes { axes: None, keepdims: false }
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Axes {
        [axis].into()
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Axes {
        axes.as_slice().into()
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Axes {
        Axes { axes: Some(axes.to_vec()), keepdims: false }
    }
}

/// An array of [`Subscript`]s for [`Value::slice`](crate::Value::slice), from whole numbers,
/// ranges and subscripts.
///
/// | text | Rust |
/// | --- | --- |
/// | `x[0, 1:-1]` | `x.slice(subscripts![0, 1..-1])` |
/// | `x[:, None]` | `x.slice(subscripts![.., Subscript::NewAxis])` |
/// | `x[..., ::-1]` | `x.slice(subscripts![Subscript::Ellipsis, Subscript::every(-1)])` |
///
/// ```
/// use gradfuse::{Graph, inputs, subscripts};
///
/// let graph = Graph::new();
/// let x = graph.input("x");
/// let steps = x.slice(subscripts![1..]) - x.slice(subscripts![..-1]);
///
/// let outputs = graph.program([("steps", steps)])?.run(inputs! { "x" => &[1.0, 4.0, 9.0] })?;
/// assert_eq!(outputs.get::<&[f64]>("steps")?, [3.0, 5.0]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[macro_export]
macro_rules! subscripts {
    ($($item:expr),* $(,)?) => {{
        // `1..-1` is not empty here.
        #[allow(clippy::reversed_empty_ranges)]
        let items = [$($crate::Subscript::from($item)),*];
        items
    }};
}

impl Subscript {
    /// A whole axis in steps of this size, backwards if it is negative: `::step` in text.
    pub fn every(step: isize) -> Subscript {
        Subscript::Slice { start: None, stop: None, step }
    }
}

impl From<isize> for Subscript {
    fn from(position: isize) -> Subscript {
        Subscript::Element(position)
    }
}

impl From<RangeFull> for Subscript {
    fn from(_: RangeFull) -> Subscript {
        Subscript::every(1)
    }
}

impl From<Range<isize>> for Subscript {
    fn from(range: Range<isize>) -> Subscript {
        Subscript::Slice { start: Some(range.start), stop: Some(range.end), step: 1 }
    }
}

impl From<RangeFrom<isize>> for Subscript {
    fn from(range: RangeFrom<isize>) -> Subscript {
        Subscript::Slice { start: Some(range.start), stop: None, step: 1 }
    }
}

impl From<RangeTo<isize>> for Subscript {
    fn from(range: RangeTo<isize>) -> Subscript {
        Subscript::Slice { start: None, stop: Some(range.end), step: 1 }
    }
}
