//! Arrays that are made from nothing, and numbers that come from shapes.

use super::{Graph, Operand, Value};
use crate::graph::{Making, Measure, Op};

/// Arrays from nothing. An extent or a count that is a value must follow from constants and from
/// [`Value::shape`] and its like. Among several extents, one may be a vector.
///
/// ```
/// use gradfuse::{Graph, inputs};
///
/// let graph = Graph::new();
/// let x = graph.input("x");
/// let weighted = x * graph.arange(0, x.extent(0), 1) + graph.full([x.shape()], 0.5);
///
/// let outputs = graph.program([("y", weighted)])?.run(inputs! { "x" => &[3.0, 3.0, 3.0] })?;
/// assert_eq!(outputs.get::<&[f64]>("y")?, [0.5, 3.5, 6.5]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
impl<'g> Graph {
    /// A constant array of these `numbers`, in row-major order.
    #[track_caller]
    pub fn array(&'g self, numbers: impl AsRef<[f64]>, shape: impl AsRef<[usize]>) -> Value<'g> {
        self.apply(
            Op::Make(Making::Table {
                numbers: numbers.as_ref().into(),
                shape: shape.as_ref().into(),
            }),
            &[],
        )
    }

    /// `value` broadcast to a shape: `zeros`, `ones` and `full` in text.
    #[track_caller]
    pub fn full(
        &'g self,
        shape: impl IntoIterator<Item = impl Operand<'g>>,
        value: impl Operand<'g>,
    ) -> Value<'g> {
        self.apply_to_numbers(Op::Make(Making::Full), &[value.into_value(self)], shape)
    }

    /// A matrix of zeros with ones on a diagonal, which lies `offset` above the main one.
    #[track_caller]
    pub fn eye(
        &'g self,
        rows: impl Operand<'g>,
        columns: impl Operand<'g>,
        offset: impl Operand<'g>,
    ) -> Value<'g> {
        rows.into_value(self).combine_two(Op::Make(Making::Eye), columns, offset)
    }

    /// The numbers from `start` in steps of `step`, up to but without `stop`.
    #[track_caller]
    pub fn arange(
        &'g self,
        start: impl Operand<'g>,
        stop: impl Operand<'g>,
        step: impl Operand<'g>,
    ) -> Value<'g> {
        start.into_value(self).combine_two(Op::Make(Making::Arange), stop, step)
    }

    /// `count` evenly spaced points from `start` to `stop`, which may be computed, along a new first axis.
    #[track_caller]
    pub fn linspace(
        &'g self,
        start: impl Operand<'g>,
        stop: impl Operand<'g>,
        count: impl Operand<'g>,
    ) -> Value<'g> {
        start.into_value(self).combine_two(
            Op::Make(Making::Linspace { has_endpoint: true }),
            stop,
            count,
        )
    }
}

/// What follows from a value's shape. The numbers serve in arithmetic, as extents and as subscripts.
impl Value<'_> {
    /// The vector of its extents.
    #[track_caller]
    pub fn shape(self) -> Self {
        self.apply(Op::Measure(Measure::Shape))
    }

    /// The extent of one axis: `x.shape[axis]` in text.
    #[track_caller]
    pub fn extent(self, axis: isize) -> Self {
        self.shape().slice([axis.into()])
    }

    /// The number of its elements.
    #[track_caller]
    pub fn size(self) -> Self {
        self.apply(Op::Measure(Measure::Size))
    }

    /// The number of its axes.
    #[track_caller]
    pub fn ndim(self) -> Self {
        self.apply(Op::Measure(Measure::Ndim))
    }

    /// Zeros in this value's shape.
    #[track_caller]
    pub fn zeros_like(self) -> Self {
        self.apply(Op::FullLike(0.0))
    }

    /// Ones in this value's shape.
    #[track_caller]
    pub fn ones_like(self) -> Self {
        self.apply(Op::FullLike(1.0))
    }
}
