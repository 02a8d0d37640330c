//! Converts a tile between scratch and a buffer that holds another type.

use super::grid::{Grid, GridMut, Lattice, Size};
use super::indexed::Indices;
use super::vectors::vectorised;
use crate::element::Real;
use crate::stored::Stored;

/// What a foreign buffer holds.
pub trait Load: Copy {
    /// # Safety
    /// `from` points to one that is initialised.
    unsafe fn number(from: *const Self) -> f64;

    /// # Safety
    /// `from` points to `count` that are initialised, and `to` has room for as many numbers.
    unsafe fn run<T: Real>(from: *const Self, to: *mut T, count: usize);
}

/// An element that is its own address, in a buffer that starts at 0 and has no memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Position(u8);

impl Load for Position {
    #[inline(always)]
    unsafe fn number(from: *const Self) -> f64 {
        from.addr() as f64
    }

    #[inline(always)]
    unsafe fn run<T: Real>(from: *const Self, to: *mut T, count: usize) {
        // A tile is short, and more CPUs convert vectors of i32 than of i64.
        for step in 0..count as i32 {
            // SAFETY: as the caller promises.
            unsafe { to.add(step as usize).write(T::narrow(from.addr() as f64 + f64::from(step))) };
        }
    }
}

impl<S: Stored> Load for S {
    #[inline(always)]
    unsafe fn number(from: *const Self) -> f64 {
        // SAFETY: as the caller promises.
        unsafe { *from }.to_number()
    }

    #[inline(always)]
    unsafe fn run<T: Real>(from: *const Self, to: *mut T, count: usize) {
        // SAFETY: as the caller promises.
        unsafe {
            for at in S::load_vectors(from, to, count)..count {
                to.add(at).write(T::narrow((*from.add(at)).to_number()));
            }
        }
    }
}

/// Fills `tile` from as many `elements`, each moved by any index.
///
/// # Safety
/// Each of those is one that a `Grid` could have, unless it is a [`Position`].
#[inline(never)]
pub unsafe fn load<S: Load, T: Real>(
    elements: Lattice<S>,
    indices: Option<Indices>,
    tile: GridMut<T>,
) {
    let moved = |row, column| {
        let distance = indices.map_or(0, |it| it.grid.get(row, column) as isize * it.step);
        elements.at(row, column).wrapping_offset(distance)
    };
    let has_runs = elements.column_stride == 1
        && tile.column_stride == 1
        && indices.is_none_or(|it| it.grid.column_stride == 0);
    let is_one_run = indices.is_none() && tile.is_dense() && elements.row_stride == tile.row_stride;
    let Size { rows, columns } =
        if has_runs && is_one_run { tile.size().joined() } else { tile.size() };
    // SAFETY: as the caller promises, and both loops visit each position of the tile once.
    unsafe {
        if has_runs {
            return vectorised(
                #[inline(always)]
                || {
                    for row in 0..rows {
                        S::run(moved(row, 0), tile.at(row, 0), columns)
                    }
                },
            );
        }
        for row in 0..rows {
            (0..columns)
                .for_each(|column| tile.set(row, column, T::narrow(S::number(moved(row, column)))));
        }
    }
}

#[inline(never)]
pub fn store<T: Real, S: Stored>(tile: Grid<T>, to: GridMut<S>) {
    assert_eq!(tile.size(), to.size());
    let is_one_run = tile.is_dense() && to.is_dense();
    let Size { rows, columns } = if is_one_run { to.size().joined() } else { to.size() };
    if tile.column_stride == 1 && to.column_stride == 1 {
        return vectorised(
            #[inline(always)]
            || {
                for row in 0..rows {
                    // SAFETY: both grids have these rows, in one piece each.
                    unsafe {
                        let (from, to) = (tile.at(row, 0), to.at(row, 0));
                        for at in S::store_vectors(from, to, columns)..columns {
                            to.add(at).write(S::from_number((*from.add(at)).widen()));
                        }
                    }
                }
            },
        );
    }
    for row in 0..rows {
        (0..columns)
            .for_each(|column| to.set(row, column, S::from_number(tile.get(row, column).widen())));
    }
}
