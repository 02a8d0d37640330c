//! Reading and replacing parts of a value, by subscripts and by arrays of indices.

use std::ops::{Range, RangeFrom, RangeTo};

use super::{Operand, Value};
use crate::graph::{Op, Selector, Subscript};

/// One item between the brackets of `x[...]`: a [`Subscript`], or one that is made of values.
///
/// A value on its own is a position or an array of them, as in NumPy. The bounds of a range of values must
/// follow from constants and shapes. [`indices!`](crate::indices) makes an array of these.
#[derive(Clone, Copy, Debug)]
pub struct Index<'g> {
    selector: Selector,
    operands: [Option<Value<'g>>; 3],
}

impl<'g> Index<'g> {
    /// `start:stop:step` in text.
    pub fn slice(
        start: Option<Value<'g>>,
        stop: Option<Value<'g>>,
        step: Option<Value<'g>>,
    ) -> Self {
        let operands = [start, stop, step];
        Index {
            selector: Selector::Slice { is_given: operands.map(|part| part.is_some()) },
            operands,
        }
    }
}

impl<T: Into<Subscript>> From<T> for Index<'_> {
    fn from(subscript: T) -> Self {
        Index { selector: Selector::Constant(subscript.into()), operands: [None; 3] }
    }
}

impl<'g> From<Value<'g>> for Index<'g> {
    fn from(positions: Value<'g>) -> Self {
        Index { selector: Selector::Operand, operands: [Some(positions), None, None] }
    }
}

impl<'g> From<Range<Value<'g>>> for Index<'g> {
    fn from(range: Range<Value<'g>>) -> Self {
        Index::slice(Some(range.start), Some(range.end), None)
    }
}

impl<'g> From<RangeFrom<Value<'g>>> for Index<'g> {
    fn from(range: RangeFrom<Value<'g>>) -> Self {
        Index::slice(Some(range.start), None, None)
    }
}

impl<'g> From<RangeTo<Value<'g>>> for Index<'g> {
    fn from(range: RangeTo<Value<'g>>) -> Self {
        Index::slice(None, Some(range.end), None)
    }
}

/// An array of [`Index`]es for [`Value::at`] and [`Value::updated`], from values, ranges of values, and all
/// that [`subscripts!`](crate::subscripts) takes.
///
/// ```
/// use gradfuse::{Graph, indices, inputs};
///
/// let graph = Graph::new();
/// let (x, label) = (graph.input("x"), graph.input("label"));
/// let rows = graph.arange(0, x.extent(0), 1);
/// let chosen = x.at(indices![rows, label]);
/// let program = graph.program([("chosen", chosen), ("cleared", x.updated(indices![.., 0], 0.0))])?;
///
/// let scores = ndarray::array![[1.0, 2.0], [3.0, 4.0]];
/// let outputs = program.run(inputs! { "x" => &scores, "label" => &[1, 0] })?;
/// assert_eq!(outputs.get::<&[f64]>("chosen")?, [2.0, 3.0]);
/// assert_eq!(outputs.get::<&[f64]>("cleared")?, [0.0, 2.0, 0.0, 4.0]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[macro_export]
macro_rules! indices {
    ($($item:expr),* $(,)?) => {{
        // `1..-1` is not empty here.
        #[allow(clippy::reversed_empty_ranges)]
        let items = [$($crate::Index::from($item)),*];
        items
    }};
}

/// Subscripts and indices.
impl<'g> Value<'g> {
    /// `x[...]` in text. [`subscripts!`](crate::subscripts) has an example.
    #[track_caller]
    pub fn slice(self, subscripts: impl AsRef<[Subscript]>) -> Self {
        self.apply(Op::Subscript(
            subscripts.as_ref().iter().copied().map(Selector::Constant).collect(),
        ))
    }

    /// The elements at `index` along `axis`.
    ///
    /// `index` is made of integers: inputs, positions, casts and arithmetic on those. A negative one
    /// counts from the end, and one out of range is an error when the program runs.
    #[track_caller]
    pub fn take(self, index: Self, axis: isize) -> Self {
        self.combine(Op::Take { axis }, index)
    }

    /// This array with `values` added at `index` along `axis`. Repeated indices add up.
    /// `index` is as for [`take`](Self::take).
    #[track_caller]
    pub fn index_add(self, index: Self, values: impl Operand<'g>, axis: isize) -> Self {
        self.combine_two(Op::IndexAdd { axis }, index, values)
    }

    /// `x[...]` in text, with values among the subscripts. [`indices!`](crate::indices) has an example.
    #[track_caller]
    pub fn at(self, indices: impl AsRef<[Index<'g>]>) -> Self {
        self.by_indices(Op::Subscript, &[self], indices.as_ref())
    }

    /// This array with `values` in the place of that part: `x[...] = values` in text. Among repeated
    /// indices the last wins. A mask may be the one index.
    #[track_caller]
    pub fn updated(self, indices: impl AsRef<[Index<'g>]>, values: impl Operand<'g>) -> Self {
        self.by_indices(Op::Update, &[self, values.into_value(self.graph())], indices.as_ref())
    }

    /// The elements at `index` along `axis`, where `index` has the rank of this array and broadcasts with it
    /// along the other axes.
    #[track_caller]
    pub fn take_along_axis(self, index: Self, axis: isize) -> Self {
        self.combine(Op::TakeAlongAxis { axis }, index)
    }

    #[track_caller]
    fn by_indices(
        self,
        op: fn(Vec<Selector>) -> Op,
        first: &[Self],
        indices: &[Index<'g>],
    ) -> Self {
        let selectors = indices.iter().map(|index| index.selector).collect();
        self.graph().apply_to_numbers(
            op(selectors),
            first,
            indices.iter().flat_map(|index| index.operands).flatten(),
        )
    }
}
