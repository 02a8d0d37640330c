//! Copies a tile whose columns are contiguous into one whose rows are, by vector shuffles.

use std::array;

use super::grid::{Grid, GridMut, Size, copy_rows};
use super::vectors::vectorised;
use crate::element::Real;

/// The side of the squares that a tile is turned in.
const SIDE: usize = 4;
/// Lines more than this many elements apart tend to fall in the same few cache sets.
const FAR: usize = 200;

pub fn copy<T: Real>(from: Grid<T>, to: GridMut<T>) {
    assert!(from.size() == to.size() && from.row_stride == 1 && to.column_stride == 1);
    let Size { rows, columns } = to.size();
    // Points with two or three coordinates fit no square.
    let is_from_points = from.transposed().is_dense();
    match (rows, columns) {
        (2, _) if is_from_points => separate::<T, 2>(from, to),
        (3, _) if is_from_points => separate::<T, 3>(from, to),
        (_, 2) if to.is_dense() => interleave::<T, 2>(from, to),
        (_, 3) if to.is_dense() => interleave::<T, 3>(from, to),
        (SIDE.., SIDE..) => by_squares(from, to),
        _ => copy_rows(from, to),
    }
}

/// Each column of `from` is a point of `N` coordinates, and the points lie end to end.
fn separate<T: Real, const N: usize>(from: Grid<T>, to: GridMut<T>) {
    let points = from.start;
    let rows: [*mut T; N] = array::from_fn(|row| to.at(row, 0));
    copy_points::<T, N>(to.size().columns, move |at, row| {
        [points.wrapping_add(at * N + row), rows[row].wrapping_add(at)]
    });
}

/// Each row of `to` is a point of `N` coordinates, and the points lie end to end.
fn interleave<T: Real, const N: usize>(from: Grid<T>, to: GridMut<T>) {
    let points = to.start;
    let columns: [*mut T; N] = array::from_fn(|column| from.at(0, column));
    copy_points::<T, N>(to.size().rows, move |at, column| {
        [columns[column].wrapping_add(at), points.wrapping_add(at * N + column)]
    });
}

/// `places` gives the source and the target of one coordinate of one point.
#[inline(always)]
fn copy_points<T: Real, const N: usize>(
    count: usize,
    places: impl Fn(usize, usize) -> [*mut T; 2],
) {
    vectorised(
        #[inline(always)]
        move || {
            for at in 0..count {
                // SAFETY: `copy` has checked that one grid is `count` dense points, and that the other is
                // `N` contiguous lines of `count`. Both callers give places in those.
                unsafe {
                    let point: [T; N] = array::from_fn(|coordinate| *places(at, coordinate)[0]);
                    (0..N).for_each(|coordinate| *places(at, coordinate)[1] = point[coordinate]);
                }
            }
        },
    );
}

/// The last square along each side overlaps the one before it, which spares a scalar remainder.
fn by_squares<T: Real>(from: Grid<T>, to: GridMut<T>) {
    let Size { rows, columns } = to.size();
    let starts = |extent: usize| {
        (0..extent.div_ceil(SIDE)).map(move |square| (square * SIDE).min(extent - SIDE))
    };
    let square = |row, column| turn(from, to, row, column);
    // Where lines lie far apart, each is used up while it is in cache. Otherwise the long side is inside.
    let is_far = |stride: isize| stride.unsigned_abs() > FAR;
    if is_far(from.column_stride) || (!is_far(to.row_stride) && rows > columns) {
        starts(columns).for_each(|column| starts(rows).for_each(|row| square(row, column)));
    } else {
        starts(rows).for_each(|row| starts(columns).for_each(|column| square(row, column)));
    }
}

/// Turns the square that starts at this row and column.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn turn<T: Real>(from: Grid<T>, to: GridMut<T>, row: usize, column: usize) {
    use std::arch::x86_64::*;
    let source = |line: usize| {
        from.start.wrapping_add(row).wrapping_offset((column + line) as isize * from.column_stride)
    };
    let target = |line: usize| {
        to.start.wrapping_add(column).wrapping_offset((row + line) as isize * to.row_stride)
    };
    // SAFETY: `by_squares` keeps the square inside both grids, and `copy` has checked that the columns
    // of `from` and the rows of `to` are contiguous. Every x86-64 CPU has these instructions.
    unsafe {
        if size_of::<T>() == size_of::<f32>() {
            let [mut a, mut b, mut c, mut d] =
                [0, 1, 2, 3].map(|line| _mm_loadu_ps(source(line).cast()));
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            for (line, turned) in [a, b, c, d].into_iter().enumerate() {
                _mm_storeu_ps(target(line).cast(), turned);
            }
        } else {
            for (line, along) in [(0, 0), (2, 0), (0, 2), (2, 2)] {
                let [a, b] =
                    [line, line + 1].map(|line| _mm_loadu_pd(source(line).add(along).cast()));
                _mm_storeu_pd(target(along).add(line).cast(), _mm_unpacklo_pd(a, b));
                _mm_storeu_pd(target(along + 1).add(line).cast(), _mm_unpackhi_pd(a, b));
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn turn<T: Real>(from: Grid<T>, to: GridMut<T>, row: usize, column: usize) {
    let square = Size { rows: SIDE, columns: SIDE };
    copy_rows(from.part(row, column, square), to.part(row, column, square));
}
