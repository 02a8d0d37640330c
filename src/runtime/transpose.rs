//! Copies a tile whose columns are contiguous into one whose rows are, by vector shuffles.
//!
//! Each `unsafe` function needs every element of its grids to be valid, and the two to be apart.

use std::array;

use super::transfer::{Grid, Size, copy_rows, vectorised};
use crate::array::Real;

/// The side of the squares that a tile is turned in.
const SIDE: usize = 4;

/// `from` has a row stride of 1, and `to` a column stride of 1.
pub unsafe fn copy<T: Real>(from: Grid<T>, to: Grid<T>, size: Size) {
    // SAFETY: see the module's comment.
    vectorised(
        #[inline(always)]
        || unsafe {
            match (size, from.column_stride, to.row_stride) {
                // Points with two or three coordinates, which no square fits.
                ([2, columns], 2, _) => separate::<T, 2>(from.start, to, columns),
                ([3, columns], 3, _) => separate::<T, 3>(from.start, to, columns),
                ([rows, 2], _, 2) => interleave::<T, 2>(from, to.start, rows),
                ([rows, 3], _, 3) => interleave::<T, 3>(from, to.start, rows),
                ([rows, columns], ..) if rows.min(columns) >= SIDE => by_squares(from, to, size),
                _ => copy_rows(from, to, size),
            }
        },
    );
}

#[inline(always)]
unsafe fn separate<T: Real, const N: usize>(points: *const T, to: Grid<T>, count: usize) {
    let rows: [*mut T; N] = array::from_fn(|row| to.at(row, 0));
    for at in 0..count {
        // SAFETY: see the module's comment.
        let point: [T; N] = array::from_fn(|row| unsafe { *points.add(at * N + row) });
        // SAFETY: see the module's comment.
        (0..N).for_each(|row| unsafe { *rows[row].add(at) = point[row] });
    }
}

#[inline(always)]
unsafe fn interleave<T: Real, const N: usize>(from: Grid<T>, points: *mut T, count: usize) {
    let columns: [*mut T; N] = array::from_fn(|column| from.at(0, column));
    for at in 0..count {
        // SAFETY: see the module's comment.
        let point: [T; N] = array::from_fn(|column| unsafe { *columns[column].add(at) });
        // SAFETY: see the module's comment.
        (0..N).for_each(|column| unsafe { *points.add(at * N + column) = point[column] });
    }
}

/// The last square along each side overlaps the one before it, which spares a scalar remainder.
#[inline(always)]
unsafe fn by_squares<T: Real>(from: Grid<T>, to: Grid<T>, [rows, columns]: Size) {
    let starts = |extent: usize| {
        (0..extent.div_ceil(SIDE)).map(move |square| (square * SIDE).min(extent - SIDE))
    };
    // The side whose lines lie far apart is walked along them, so that each is fetched once.
    if from.column_stride.unsigned_abs() > to.row_stride.unsigned_abs() || rows < 4 * SIDE {
        for column in starts(columns) {
            for row in starts(rows) {
                // SAFETY: see the module's comment.
                unsafe { turn(from, to, row, column) };
            }
        }
    } else {
        for row in starts(rows) {
            for column in starts(columns) {
                // SAFETY: see the module's comment.
                unsafe { turn(from, to, row, column) };
            }
        }
    }
}

#[inline(always)]
unsafe fn turn<T: Real>(from: Grid<T>, to: Grid<T>, row: usize, column: usize) {
    // SAFETY: see the module's comment. An array of `T` needs no more alignment than `T` does.
    unsafe {
        let square = array::from_fn(|at| from.at(row, column + at).cast::<[T; SIDE]>().read());
        for (at, turned) in transposed(square).into_iter().enumerate() {
            to.at(row + at, column).cast::<[T; SIDE]>().write(turned);
        }
    }
}

/// Two rounds of interleaving, which compilers turn into eight shuffles.
#[inline(always)]
fn transposed<T: Real>([a, b, c, d]: [[T; SIDE]; SIDE]) -> [[T; SIDE]; SIDE] {
    let zip = |p: [T; SIDE], q: [T; SIDE]| ([p[0], q[0], p[1], q[1]], [p[2], q[2], p[3], q[3]]);
    let ((ac_low, ac_high), (bd_low, bd_high)) = (zip(a, c), zip(b, d));
    let ((first, second), (third, fourth)) = (zip(ac_low, bd_low), zip(ac_high, bd_high));
    [first, second, third, fourth]
}
