//! The functions of values that work along axes: reductions, running totals and sorting.

use super::{Axes, Operand, Value};
use crate::graph::{Along, Op, Reduction, Statistic};

/// Reductions. [`Axes`] shows how to say over what.
impl<'g> Value<'g> {
    /// The sum, as accurate as a pairwise one. That of no elements is 0.
    #[track_caller]
    pub fn sum(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::Sum))
    }

    /// The arithmetic mean.
    #[track_caller]
    pub fn mean(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::Mean))
    }

    /// The greatest element. For the greater of two values see [`maximum`](Self::maximum).
    #[track_caller]
    pub fn max(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::Max))
    }

    /// The least element. For the lesser of two values see [`minimum`](Self::minimum).
    #[track_caller]
    pub fn min(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::Min))
    }

    /// `log(sum(exp(x)))`, without overflow.
    #[track_caller]
    pub fn logsumexp(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::Logsumexp))
    }

    /// `exp(x)`, scaled to sum to 1 along `axis`.
    #[track_caller]
    pub fn softmax(self, axis: isize) -> Self {
        self.apply(Op::Softmax { axis })
    }

    /// The logarithm of [`softmax`](Self::softmax), without overflow.
    #[track_caller]
    pub fn log_softmax(self, axis: isize) -> Self {
        self.apply(Op::LogSoftmax { axis })
    }

    /// The product. Its derivatives are right where an element is 0.
    #[track_caller]
    pub fn prod(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::Prod))
    }

    /// The mask of where any element is not 0.
    #[track_caller]
    pub fn any(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::Any))
    }

    /// The mask of where no element is 0.
    #[track_caller]
    pub fn all(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().op(Reduction::All))
    }

    /// The first position of the greatest element or of NaN, along one axis or with `..` in the flattened
    /// array. As an output it is `i64`.
    #[track_caller]
    pub fn argmax(self, axis: impl Into<Axes>) -> Self {
        self.apply(axis.into().op(Reduction::Argmax))
    }

    /// As [`argmax`](Self::argmax), for the least element.
    #[track_caller]
    pub fn argmin(self, axis: impl Into<Axes>) -> Self {
        self.apply(axis.into().op(Reduction::Argmin))
    }

    /// The sum of the squared deviations from the mean, over their count less `ddof`.
    #[track_caller]
    pub fn var(self, axes: impl Into<Axes>, ddof: impl Operand<'g>) -> Self {
        self.combine(axes.into().statistic(Statistic::Var), ddof)
    }

    /// The root of [`var`](Self::var). Its slope is 0 where it is 0.
    #[track_caller]
    pub fn std(self, axes: impl Into<Axes>, ddof: impl Operand<'g>) -> Self {
        self.combine(axes.into().statistic(Statistic::Std), ddof)
    }

    /// The root of the sum of squares. Its slope is 0 where it is 0.
    #[track_caller]
    pub fn norm(self, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().statistic(Statistic::Norm(None)))
    }

    /// The norm of vectors along one axis, or that of order ±1 or ±∞ of matrices along two.
    #[track_caller]
    pub fn norm_of_order(self, order: f64, axes: impl Into<Axes>) -> Self {
        self.apply(axes.into().statistic(Statistic::Norm(Some(order))))
    }
}

/// Running totals, differences and sorting, along one axis.
impl Value<'_> {
    /// The running sum.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Self {
        self.apply(Op::Along { function: Along::Cumsum, axis: Some(axis) })
    }

    /// The running product. Its derivatives are right where an element is 0.
    #[track_caller]
    pub fn cumprod(self, axis: isize) -> Self {
        self.apply(Op::Along { function: Along::Cumprod, axis: Some(axis) })
    }

    /// `log(cumsum(exp(x)))`, without overflow.
    #[track_caller]
    pub fn logcumsumexp(self, axis: isize) -> Self {
        self.apply(Op::Along { function: Along::Logcumsumexp, axis: Some(axis) })
    }

    /// The elements in ascending order, with NaN last.
    #[track_caller]
    pub fn sort(self, axis: isize) -> Self {
        self.apply(Op::Along { function: Along::Sort, axis: Some(axis) })
    }

    /// The positions that [`sort`](Self::sort) takes them from, with equals in their order. As an output
    /// it is `i64`.
    #[track_caller]
    pub fn argsort(self, axis: isize) -> Self {
        self.apply(Op::Along { function: Along::Argsort, axis: Some(axis) })
    }

    /// The differences between neighbours, taken `order` times.
    #[track_caller]
    pub fn diff(self, order: usize, axis: isize) -> Self {
        self.apply(Op::Diff { order, axis })
    }

    /// How many elements of this sorted vector are less than each of `values`. As an output it is `i64`.
    #[track_caller]
    pub fn searchsorted(self, values: Self) -> Self {
        self.combine(Op::Searchsorted { is_right: false }, values)
    }

    /// The same for those that are less or equal: `side="right"` in text.
    #[track_caller]
    pub fn searchsorted_right(self, values: Self) -> Self {
        self.combine(Op::Searchsorted { is_right: true }, values)
    }
}
