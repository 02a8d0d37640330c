//! The functions of values that rearrange and repeat elements.

use super::{Axes, Operand, Value};
use crate::graph::{Arranging, Op, Padding};

/// Shapes. An extent, a count or a shift that is a value must follow from constants and from
/// [`shape`](Value::shape) and its like. Among several, one may be a vector.
impl<'g> Value<'g> {
    /// The same elements, in row-major order, in another shape. One extent may be -1.
    #[track_caller]
    pub fn reshape(self, shape: impl AsRef<[isize]>) -> Self {
        self.apply(Op::Reshape(shape.as_ref().to_vec()))
    }

    /// The array with its axes in reverse order.
    #[track_caller]
    pub fn transpose(self) -> Self {
        self.apply(Op::Transpose(None))
    }

    /// The array with its axes in this order: `transpose(x, axes)` in text.
    #[track_caller]
    pub fn permute(self, axes: impl AsRef<[isize]>) -> Self {
        self.apply(Op::Transpose(Some(axes.as_ref().to_vec())))
    }

    /// This value broadcast to the shape of `like`.
    #[track_caller]
    pub fn broadcast_like(self, like: Self) -> Self {
        self.combine(Op::BroadcastLike, like)
    }

    /// As [`reshape`](Self::reshape), with extents that may be values.
    #[track_caller]
    pub fn reshape_to(self, shape: impl IntoIterator<Item = impl Operand<'g>>) -> Self {
        self.graph().apply_to_numbers(Op::Arrange(Arranging::Reshape), &[self], shape)
    }

    /// This value broadcast to a shape.
    #[track_caller]
    pub fn broadcast_to(self, shape: impl IntoIterator<Item = impl Operand<'g>>) -> Self {
        self.graph().apply_to_numbers(Op::Arrange(Arranging::BroadcastTo), &[self], shape)
    }

    /// The array without these axes of extent 1, or with `..` without any.
    #[track_caller]
    pub fn squeeze(self, axes: impl Into<Axes>) -> Self {
        self.along(axes.into(), Arranging::Squeeze)
    }

    /// The array with a new axis of extent 1 at this place.
    #[track_caller]
    pub fn expand_dims(self, axis: isize) -> Self {
        self.apply(Op::Arrange(Arranging::ExpandDims(vec![axis])))
    }

    /// The array with two axes swapped. `x.mT` in text is `x.swapaxes(-2, -1)`.
    #[track_caller]
    pub fn swapaxes(self, a: isize, b: isize) -> Self {
        self.apply(Op::Arrange(Arranging::Swapaxes(a, b)))
    }

    /// The array with one axis moved, and the others in their order.
    #[track_caller]
    pub fn moveaxis(self, from: isize, to: isize) -> Self {
        self.apply(Op::Arrange(Arranging::Moveaxis { from: vec![from], to: vec![to] }))
    }

    /// The array backwards along these axes.
    #[track_caller]
    pub fn flip(self, axes: impl Into<Axes>) -> Self {
        self.along(axes.into(), Arranging::Flip)
    }

    /// The array moved forwards along `axis`. What leaves at one end comes in at the other.
    #[track_caller]
    pub fn roll(self, shift: impl Operand<'g>, axis: isize) -> Self {
        self.graph().apply_to_numbers(
            Op::Arrange(Arranging::Roll(Some(vec![axis]))),
            &[self],
            [shift],
        )
    }

    /// So many copies of the array along each of the last axes.
    #[track_caller]
    pub fn tile(self, counts: impl IntoIterator<Item = impl Operand<'g>>) -> Self {
        self.graph().apply_to_numbers(Op::Arrange(Arranging::Tile), &[self], counts)
    }

    /// Each element so many times along `axis`. There is one count, or a vector with one for each.
    #[track_caller]
    pub fn repeat(self, counts: impl Operand<'g>, axis: isize) -> Self {
        self.graph().apply_to_numbers(Op::Arrange(Arranging::Repeat(Some(axis))), &[self], [counts])
    }

    /// The array with so many elements before and after each axis. One pair of `widths` serves all axes.
    #[track_caller]
    pub fn pad(
        self,
        widths: impl IntoIterator<Item = [impl Operand<'g>; 2]>,
        padding: Padding,
    ) -> Self {
        let zero = self.graph().constant(0.0);
        self.graph().apply_to_numbers(
            Op::Arrange(Arranging::Pad(padding)),
            &[self, zero, zero],
            widths.into_iter().flatten(),
        )
    }

    /// As [`pad`](Self::pad), with one number before each axis and one after.
    #[track_caller]
    pub fn pad_with(
        self,
        widths: impl IntoIterator<Item = [impl Operand<'g>; 2]>,
        [before, after]: [impl Operand<'g>; 2],
    ) -> Self {
        let first = [self, before.into_value(self.graph()), after.into_value(self.graph())];
        self.graph().apply_to_numbers(
            Op::Arrange(Arranging::Pad(Padding::Constant)),
            &first,
            widths.into_iter().flatten(),
        )
    }

    #[track_caller]
    fn along(self, axes: Axes, arranging: fn(Option<Vec<isize>>) -> Arranging) -> Self {
        let graph = self.graph();
        if axes.keepdims {
            return Value::new(
                graph,
                Err(graph.misuse("`Axes::keep` is only for reductions", &graph.place())),
            );
        }
        self.apply(Op::Arrange(arranging(axes.axes)))
    }
}
