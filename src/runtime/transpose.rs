//! Copies a tile whose columns are contiguous into one whose rows are, by vector shuffles.

use std::array;

use super::grid::{Grid, GridMut, Size, copy_rows};
use super::vectors::vectorised;
use crate::element::Real;

/// The side of the squares that a tile is turned in.
const SIDE: usize = 4;
/// Lines more than this many elements apart tend to fall in the same few cache sets.
const FAR: usize = 200;
/// Rows this long span several cache lines.
const STREAMED: usize = 32;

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

fn by_squares<T: Real>(from: Grid<T>, to: GridMut<T>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(cpu) = pulp::x86::V3::try_new().filter(|_| size_of::<T>() == size_of::<f64>()) {
        return cpu.vectorize(
            #[inline(always)]
            move || {
                each_square(
                    from,
                    to,
                    #[inline(always)]
                    |square| turn_doubles(cpu, square),
                )
            },
        );
    }
    each_square(from, to, turn);
}

/// Where the lines of one square start. Each has `SIDE` elements side by side, inside its grid.
struct Square<T> {
    columns: [*mut T; SIDE],
    rows: [*mut T; SIDE],
}

/// The last square along each side overlaps the one before it, which spares a scalar remainder.
#[inline(always)]
fn each_square<T: Real>(from: Grid<T>, to: GridMut<T>, turn: impl Fn(Square<T>)) {
    let Size { rows, columns } = to.size();
    let starts = |extent: usize| {
        (0..extent.div_ceil(SIDE)).map(move |square| (square * SIDE).min(extent - SIDE))
    };
    let (source, target) = ((from.start, from.column_stride), (to.start, to.row_stride));
    let lines = |(start, stride): (*mut T, isize), line: usize, along: usize| {
        let first = start.wrapping_add(along).wrapping_offset(line as isize * stride);
        array::from_fn(|next| first.wrapping_offset(next as isize * stride))
    };
    let square = |row, column| Square {
        columns: lines(source, column, row),
        rows: lines(target, row, column),
    };
    // Where lines lie far apart, each is used up while it is in cache. Otherwise the long side is inside,
    // unless the rows are worth writing in the order of memory.
    let is_far = |stride: isize| stride.unsigned_abs() > FAR;
    let is_streamed = to.is_dense() && (STREAMED..FAR).contains(&columns);
    if !is_streamed && (is_far(from.column_stride) || (!is_far(to.row_stride) && rows > columns)) {
        for column in starts(columns) {
            for row in starts(rows) {
                turn(square(row, column));
            }
        }
    } else {
        for row in starts(rows) {
            for column in starts(columns) {
                if is_streamed {
                    prefetch(target.0.wrapping_add((row + 2 * SIDE) * columns + column * SIDE));
                }
                turn(square(row, column));
            }
        }
    }
}

/// Asks for as many elements as a square has. A burst of stores would otherwise wait for each cache line.
#[inline(always)]
fn prefetch<T>(start: *mut T) {
    for _line in [0, SIDE * SIDE / 2].map(|offset| start.wrapping_add(offset)) {
        // SAFETY: it touches no memory, and every x86-64 CPU has it.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
    }
}

/// As `turn`, for f64 with a whole line in each vector.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn turn_doubles<T: Real>(_: pulp::x86::V3, Square { columns, rows }: Square<T>) {
    use std::arch::x86_64::*;
    // SAFETY: each access stays in a line of the square. The token shows that the CPU has these
    // instructions.
    unsafe {
        for along in [0, 2] {
            let a = _mm256_loadu2_m128d(columns[2].add(along).cast(), columns[0].add(along).cast());
            let b = _mm256_loadu2_m128d(columns[3].add(along).cast(), columns[1].add(along).cast());
            _mm256_storeu_pd(rows[along].cast(), _mm256_unpacklo_pd(a, b));
            _mm256_storeu_pd(rows[along + 1].cast(), _mm256_unpackhi_pd(a, b));
        }
    }
}

/// Copies the columns of a square to its rows.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn turn<T: Real>(Square { columns, rows }: Square<T>) {
    use std::arch::x86_64::*;
    // SAFETY: each access stays in a line of the square. Every x86-64 CPU has these instructions.
    unsafe {
        if size_of::<T>() == size_of::<f32>() {
            let [mut a, mut b, mut c, mut d] = columns.map(|line| _mm_loadu_ps(line.cast()));
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            for (line, turned) in rows.into_iter().zip([a, b, c, d]) {
                _mm_storeu_ps(line.cast(), turned);
            }
        } else {
            for (line, along) in [(0, 0), (2, 0), (0, 2), (2, 2)] {
                let [a, b] =
                    [line, line + 1].map(|line| _mm_loadu_pd(columns[line].add(along).cast()));
                _mm_storeu_pd(rows[along].add(line).cast(), _mm_unpacklo_pd(a, b));
                _mm_storeu_pd(rows[along + 1].add(line).cast(), _mm_unpackhi_pd(a, b));
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn turn<T: Real>(Square { columns, rows }: Square<T>) {
    for (row, line) in rows.into_iter().enumerate() {
        // SAFETY: each access stays in a line of the square.
        (0..SIDE).for_each(|column| unsafe { *line.add(column) = *columns[column].add(row) });
    }
}
