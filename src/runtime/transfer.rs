//! Moves tiles between scratch and buffers: strided copies, and the merging of folds.
//!
//! Each `unsafe` function needs every element of its grids to be valid, and those that it writes to be
//! apart from the others.

use super::{repeat, transpose};
use crate::array::Real;
use crate::graph::Fold;

/// The elements of a tile in memory.
pub struct Grid<T> {
    pub start: *mut T,
    pub row_stride: isize,
    pub column_stride: isize,
}

impl<T> Clone for Grid<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Grid<T> {}

/// How many rows and columns.
pub type Size = [usize; 2];

impl<T> Grid<T> {
    #[inline]
    pub fn at(&self, row: usize, column: usize) -> *mut T {
        self.start
            .wrapping_offset(row as isize * self.row_stride + column as isize * self.column_stride)
    }

    pub fn transposed(self) -> Self {
        Grid { start: self.start, row_stride: self.column_stride, column_stride: self.row_stride }
    }
}

/// Runs `work`, which must be inlined, compiled for the widest vectors that the CPU has.
#[inline]
pub fn vectorised(work: impl FnOnce()) {
    pulp::Arch::new().dispatch(work);
}

pub unsafe fn copy<T: Real>(from: Grid<T>, to: Grid<T>, [rows, columns]: Size) {
    let is_dense = to.row_stride == columns as isize;
    // SAFETY: see the module's comment.
    unsafe {
        match [from.row_stride, from.column_stride, to.row_stride, to.column_stride] {
            _ if rows.min(columns) == 1 => copy_rows(from, to, [rows, columns]),
            [0, _, _, 1] if is_dense => repeat::row(from, to, [rows, columns]),
            [_, 0, _, 1] if is_dense => repeat::column(from, to, [rows, columns]),
            [1, _, _, 1] => transpose::copy(from, to, [rows, columns]),
            [_, 1, 1, _] => transpose::copy(from.transposed(), to.transposed(), [columns, rows]),
            _ => copy_rows(from, to, [rows, columns]),
        }
    }
}

pub unsafe fn copy_rows<T: Real>(from: Grid<T>, to: Grid<T>, [rows, columns]: Size) {
    for row in 0..rows {
        let (source, target) = (from.at(row, 0), to.at(row, 0));
        // SAFETY: see the module's comment.
        unsafe {
            match (from.column_stride, to.column_stride) {
                (1, 1) => target.copy_from_nonoverlapping(source, columns),
                (stride, 1) => (0..columns)
                    .for_each(|at| *target.add(at) = *source.offset(at as isize * stride)),
                (1, stride) => (0..columns)
                    .for_each(|at| *target.offset(at as isize * stride) = *source.add(at)),
                _ => (0..columns).for_each(|at| *to.at(row, at) = *from.at(row, at)),
            }
        }
    }
}

pub unsafe fn fill<T: Real>(start: *mut T, count: usize, value: f64) {
    // SAFETY: see the module's comment.
    (0..count).for_each(|at| unsafe { start.add(at).write(T::narrow(value)) });
}

/// Knuth's two-sum: `error` gains exactly what rounding took from `sum`.
#[inline]
pub fn add_keeping_error<T: Real>(sum: &mut T, error: &mut T, term: T) {
    let total = *sum + term;
    let added = total - *sum;
    *error = *error + ((*sum - (total - added)) + (term - added));
    *sum = total;
}

/// The error of an infinite sum is NaN, and must not spoil it.
#[inline]
fn with_error<T: Real>(sum: T, error: T) -> T {
    if error.widen().is_finite() { sum + error } else { sum }
}

#[inline]
pub fn combine<T: Real>(fold: Fold, a: T, b: T) -> T {
    match fold {
        Fold::Sum => a + b,
        Fold::Max if a > b || a.widen().is_nan() => a,
        Fold::Min if a < b || a.widen().is_nan() => a,
        Fold::Max | Fold::Min => b,
    }
}

/// Calls `visit` with the offsets of a strided run and the positions in it, vectorised where it can be.
#[inline]
fn each_in_run(count: usize, stride: isize, visit: impl Fn(isize, usize)) {
    match stride {
        1 if count >= 16 => vectorised(
            #[inline(always)]
            || (0..count).for_each(|at| visit(at as isize, at)),
        ),
        _ => (0..count).for_each(|at| visit(at as isize * stride, at)),
    }
}

/// A run of results that tiles are folded into.
pub struct Results<T> {
    pub start: *mut T,
    /// Laid out as the results are.
    pub errors: Option<*mut T>,
    pub stride: isize,
    pub count: usize,
}

impl<T: Real> Results<T> {
    /// Makes `terms` the results so far.
    pub unsafe fn begin(&self, terms: *const T) {
        // SAFETY: see the module's comment.
        each_in_run(self.count, self.stride, |to, at| unsafe {
            *self.start.offset(to) = *terms.add(at)
        });
        if let Some(errors) = self.errors {
            // SAFETY: see the module's comment.
            each_in_run(self.count, self.stride, |to, _| unsafe {
                *errors.offset(to) = T::narrow(0.0)
            });
        }
    }

    pub unsafe fn merge(&self, fold: Fold, terms: *const T) {
        let Results { start, stride, count, .. } = *self;
        // SAFETY: see the module's comment.
        unsafe {
            match (self.errors, fold) {
                (Some(errors), _) => each_in_run(count, stride, |to, at| {
                    add_keeping_error(
                        &mut *start.offset(to),
                        &mut *errors.offset(to),
                        *terms.add(at),
                    );
                }),
                (None, Fold::Sum) => each_in_run(count, stride, |to, at| {
                    *start.offset(to) = *start.offset(to) + *terms.add(at)
                }),
                (None, _) => each_in_run(count, stride, |to, at| {
                    *start.offset(to) = combine(fold, *start.offset(to), *terms.add(at))
                }),
            }
        }
    }

    /// Adds the rounding errors back.
    pub unsafe fn end(&self) {
        let Results { start, errors: Some(errors), stride, count } = *self else { return };
        // SAFETY: see the module's comment.
        each_in_run(count, stride, |to, _| unsafe {
            *start.offset(to) = with_error(*start.offset(to), *errors.offset(to))
        });
    }
}
