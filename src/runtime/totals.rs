//! Folds the results of tiles, and of chunks, into their totals.

use super::grid::{Grid, GridMut, Size, copy_rows, fill};
use super::vectors::vectorised;
use crate::element::Real;
use crate::graph::Fold;

/// Shorter rows do not repay the choice of a vector width.
const VECTORISED_FROM: usize = 16;

/// The results of a fold so far.
pub struct Totals<T> {
    pub values: GridMut<T>,
    /// What rounding has taken from each sum, if that is kept.
    pub errors: Option<GridMut<T>>,
}

impl<T: Real> Totals<T> {
    /// Makes `terms` the totals so far.
    pub fn begin(&self, terms: Grid<T>) {
        copy_rows(terms, self.values);
        if let Some(errors) = self.errors {
            fill(errors, T::narrow(0.0));
        }
    }

    pub fn merge(&self, fold: Fold, terms: Grid<T>) {
        match (self.errors, fold) {
            (Some(errors), _) => update([self.values, errors], terms, |[sum, error], term| {
                add_keeping_error(sum, error, term).into()
            }),
            (None, Fold::Sum) => update([self.values], terms, |[sum], term| [sum + term]),
            (None, Fold::Max | Fold::Min) => {
                update([self.values], terms, |[total], term| [combine(fold, total, term)])
            }
        }
    }

    /// Adds the rounding errors back.
    pub fn end(&self) {
        let Some(errors) = self.errors else { return };
        // The error of an infinite sum is NaN, and must not spoil it.
        let corrected =
            |[sum]: [T; 1], error: T| [if error.widen().is_finite() { sum + error } else { sum }];
        update([self.values], *errors, corrected);
    }
}

/// Knuth's two-sum: the new sum, and `error` plus exactly what rounding took from it.
#[inline]
pub fn add_keeping_error<T: Real>(sum: T, error: T, term: T) -> (T, T) {
    let total = sum + term;
    let added = total - sum;
    (total, error + ((sum - (total - added)) + (term - added)))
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

/// At each position, replaces the elements of `grids` by what `next` makes of them and of the term.
#[inline]
fn update<T: Real, const N: usize>(
    grids: [GridMut<T>; N],
    terms: Grid<T>,
    next: impl Fn([T; N], T) -> [T; N],
) {
    assert!(grids.iter().all(|grid| grid.size() == terms.size()));
    let Size { rows, columns } = terms.size();
    let strides = grids.map(|grid| grid.column_stride);
    let is_contiguous = strides == [1; N] && terms.column_stride == 1;
    let each_row = {
        #[inline(always)]
        move |strides: [isize; N], term_stride: isize| {
            for row in 0..rows {
                let starts = grids.map(|grid| grid.at(row, 0));
                let first_term = terms.at(row, 0);
                for at in 0..columns as isize {
                    // SAFETY: all the grids have this size, and the strides given are theirs.
                    unsafe {
                        let place = |which: usize| starts[which].offset(at * strides[which]);
                        let old = std::array::from_fn(|which| *place(which));
                        let new = next(old, *first_term.offset(at * term_stride));
                        (0..N).for_each(|which| *place(which) = new[which]);
                    }
                }
            }
        }
    };
    if is_contiguous && columns >= VECTORISED_FROM {
        vectorised(
            #[inline(always)]
            || each_row([1; N], 1),
        );
    } else {
        each_row(strides, terms.column_stride);
    }
}
