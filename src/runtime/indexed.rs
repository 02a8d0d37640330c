//! Moves a tile between scratch and the places that its indices name.
//!
//! Each `unsafe` function needs the indices to have been checked, every element of the tile to be
//! valid, and the tile to be apart from the table.

use std::array;

use super::transfer::{Grid, Size, add_keeping_error};
use crate::array::Real;

/// The indices of a tile, and how far one step of an index moves.
#[derive(Clone, Copy)]
pub struct Indices {
    pub grid: Grid<u32>,
    pub step: isize,
}

/// A tile and the elements of a table that it stands for.
pub struct Lookup<T> {
    table: Grid<T>,
    indices: Indices,
    tile: Grid<T>,
    size: Size,
}

impl<T: Real> Lookup<T> {
    /// The loop along which the index stays the same goes inside, so that each is loaded once.
    #[inline]
    pub fn new(table: Grid<T>, indices: Indices, tile: Grid<T>, [rows, columns]: Size) -> Self {
        if indices.grid.row_stride != 0 || indices.grid.column_stride == 0 {
            return Lookup { table, indices, tile, size: [rows, columns] };
        }
        let indices = Indices { grid: indices.grid.transposed(), ..indices };
        Lookup {
            table: table.transposed(),
            indices,
            tile: tile.transposed(),
            size: [columns, rows],
        }
    }

    pub unsafe fn gather(&self) {
        let table = self.table.start;
        // SAFETY: see the module's comment.
        unsafe {
            match self.coordinates() {
                Some(1) => self.gather_points::<1>(),
                Some(2) => self.gather_points::<2>(),
                Some(3) => self.gather_points::<3>(),
                _ => self.each(|at, place| *place = *table.offset(at)),
            }
        }
    }

    /// `errors` stands to the sums' rounding errors as the table's start does to the sums.
    pub unsafe fn scatter(&self, errors: *mut T) {
        let sums = self.table.start;
        // SAFETY: see the module's comment.
        unsafe {
            match self.coordinates().filter(|&count| count == 1 || self.table.column_stride == 1) {
                Some(1) => self.scatter_points::<1>(errors),
                Some(2) => self.scatter_points::<2>(errors),
                Some(3) => self.scatter_points::<3>(errors),
                _ => self.each(|at, term| {
                    add_keeping_error(&mut *sums.offset(at), &mut *errors.offset(at), *term);
                }),
            }
        }
    }

    /// The length of a row, if each has one index. Numbers, and points in a plane or in space, are too
    /// short for a loop along them.
    fn coordinates(&self) -> Option<usize> {
        let columns = self.size[1];
        (self.indices.grid.column_stride == 0 || columns == 1).then_some(columns)
    }

    /// How far into the table an element of the tile is.
    #[inline]
    unsafe fn offset(&self, row: usize, column: usize) -> isize {
        // SAFETY: see the module's comment.
        let index = unsafe { *self.indices.grid.at(row, column) };
        index as isize * self.indices.step
            + row as isize * self.table.row_stride
            + column as isize * self.table.column_stride
    }

    /// Calls `visit` with the offset of each element in the table, and with its place in the tile.
    #[inline]
    unsafe fn each(&self, visit: impl Fn(isize, *mut T)) {
        let [rows, columns] = self.size;
        for row in 0..rows {
            // SAFETY: see the module's comment.
            let offset = |column| unsafe { self.offset(row, column) };
            if self.indices.grid.column_stride == 0 {
                let (first, stride) = (offset(0), self.table.column_stride);
                (0..columns)
                    .for_each(|at| visit(first + at as isize * stride, self.tile.at(row, at)));
            } else {
                (0..columns).for_each(|at| visit(offset(at), self.tile.at(row, at)));
            }
        }
    }

    unsafe fn gather_points<const N: usize>(&self) {
        for row in 0..self.size[0] {
            // SAFETY: see the module's comment.
            unsafe {
                let first = self.table.start.offset(self.offset(row, 0));
                let point: [T; N] =
                    array::from_fn(|at| *first.offset(at as isize * self.table.column_stride));
                (0..N).for_each(|column| *self.tile.at(row, column) = point[column]);
            }
        }
    }

    /// The points are contiguous in the table. A run of equal indices, as in a sorted list, adds up in
    /// registers. Through memory, each term would wait for the store of the one before.
    unsafe fn scatter_points<const N: usize>(&self, errors: *mut T) {
        let (mut row, rows) = (0, self.size[0]);
        while row < rows {
            // SAFETY: see the module's comment.
            unsafe {
                let at = self.offset(row, 0);
                let places = [self.table.start, errors].map(|all| all.offset(at).cast::<[T; N]>());
                let [mut sum, mut error] = places.map(|place| *place);
                while row < rows && self.offset(row, 0) == at {
                    let term: [T; N] = array::from_fn(|column| *self.tile.at(row, column));
                    (0..N).for_each(|at| add_keeping_error(&mut sum[at], &mut error[at], term[at]));
                    row += 1;
                }
                (*places[0], *places[1]) = (sum, error);
            }
        }
    }
}
