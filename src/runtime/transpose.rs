//! Copies a tile whose columns are contiguous into one whose rows are, by vector shuffles.
//!
//! Each `unsafe` function needs every element of its grids to be valid, and the two to be apart.

use std::array;

use super::transfer::{Grid, Size, copy_rows, vectorised};
use crate::array::Real;

/// The side of the squares that a tile is turned in.
const SIDE: usize = 4;
/// Lines more than this many elements apart tend to fall in the same few cache sets.
const FAR: usize = 200;

/// `from` has a row stride of 1, and `to` a column stride of 1.
pub unsafe fn copy<T: Real>(from: Grid<T>, to: Grid<T>, size: Size) {
    // SAFETY: see the module's comment.
    unsafe {
        match (size, from.column_stride, to.row_stride) {
            // Points with two or three coordinates, which no square fits.
            ([2, count], 2, _) => vectorised(
                #[inline(always)]
                || separate::<T, 2>(from.start, to, count),
            ),
            ([3, count], 3, _) => vectorised(
                #[inline(always)]
                || separate::<T, 3>(from.start, to, count),
            ),
            ([count, 2], _, 2) => vectorised(
                #[inline(always)]
                || interleave::<T, 2>(from, to.start, count),
            ),
            ([count, 3], _, 3) => vectorised(
                #[inline(always)]
                || interleave::<T, 3>(from, to.start, count),
            ),
            ([rows, columns], ..) if rows.min(columns) >= SIDE => by_squares(from, to, size),
            _ => copy_rows(from, to, size),
        }
    }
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
unsafe fn by_squares<T: Real>(from: Grid<T>, to: Grid<T>, [rows, columns]: Size) {
    let starts = |extent: usize| {
        (0..extent.div_ceil(SIDE)).map(move |square| (square * SIDE).min(extent - SIDE))
    };
    // SAFETY: see the module's comment.
    let square = |row, column| unsafe {
        turn(from.at(row, column), from.column_stride, to.at(row, column), to.row_stride)
    };
    // Where lines lie far apart, each is used up while it is in cache. Otherwise the long side is inside.
    let is_far = |stride: isize| stride.unsigned_abs() > FAR;
    if is_far(from.column_stride) || (!is_far(to.row_stride) && rows > columns) {
        starts(columns).for_each(|column| starts(rows).for_each(|row| square(row, column)));
    } else {
        starts(rows).for_each(|row| starts(columns).for_each(|column| square(row, column)));
    }
}

/// Turns one square, whose lines are `from_stride` apart before and `to_stride` apart after.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn turn<T: Real>(from: *const T, from_stride: isize, to: *mut T, to_stride: isize) {
    use std::arch::x86_64::*;
    // SAFETY: see the module's comment. Every x86-64 CPU has these instructions.
    unsafe {
        let (source, target) =
            (|line| from.offset(line * from_stride), |line| to.offset(line * to_stride));
        if size_of::<T>() == size_of::<f32>() {
            let [mut a, mut b, mut c, mut d] =
                [0, 1, 2, 3].map(|line| _mm_loadu_ps(source(line).cast()));
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            (0..)
                .zip([a, b, c, d])
                .for_each(|(line, turned)| _mm_storeu_ps(target(line).cast(), turned));
        } else {
            for (line, along) in [(0, 0), (2, 0), (0, 2), (2, 2)] {
                let [a, b] =
                    [line, line + 1].map(|line| _mm_loadu_pd(source(line).offset(along).cast()));
                _mm_storeu_pd(target(along).offset(line).cast(), _mm_unpacklo_pd(a, b));
                _mm_storeu_pd(target(along + 1).offset(line).cast(), _mm_unpackhi_pd(a, b));
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
unsafe fn turn<T: Real>(from: *const T, from_stride: isize, to: *mut T, to_stride: isize) {
    for line in 0..SIDE as isize {
        for along in 0..SIDE as isize {
            // SAFETY: see the module's comment.
            unsafe {
                *to.offset(along * to_stride + line) = *from.offset(line * from_stride + along)
            };
        }
    }
}
