//! Moves a tile between scratch and the places that its indices name.

use std::array;

use super::grid::{Grid, GridMut, Lattice, Size};
use super::totals::add_keeping_error;
use crate::element::Real;

/// The indices of a tile, and how far one step of an index moves.
#[derive(Clone, Copy)]
pub struct Indices {
    pub grid: Grid<u32>,
    pub step: isize,
}

/// A tile and the elements of a table that it stands for.
pub struct Lookup<T> {
    /// Where the elements would be if every index were 0.
    table: Lattice<T>,
    indices: Indices,
    tile: GridMut<T>,
}

/// A lookup whose table holds sums.
pub struct Scatter<T> {
    lookup: Lookup<T>,
    /// It stands to the sums' rounding errors as the table's start does to the sums.
    errors: *mut T,
}

impl<T: Real> Lookup<T> {
    /// # Safety
    /// Moved by its index, each of the tile's elements of `table` is one that a `Grid` could have.
    #[inline]
    pub unsafe fn new(table: Lattice<T>, indices: Indices, tile: GridMut<T>) -> Self {
        assert_eq!(indices.grid.size(), tile.size());
        if indices.grid.row_stride != 0 || indices.grid.column_stride == 0 {
            return Lookup { table, indices, tile };
        }
        // The loop along which the index stays the same goes inside, so that each is loaded once.
        let indices = Indices { grid: indices.grid.transposed(), ..indices };
        Lookup { table: table.transposed(), indices, tile: tile.transposed() }
    }

    /// # Safety
    /// The elements of the table, and those at the same offsets from `errors`, are ones that a `GridMut`
    /// could have.
    pub unsafe fn into_scatter(self, errors: *mut T) -> Scatter<T> {
        Scatter { lookup: self, errors }
    }

    pub fn gather(&self) {
        match self.coordinates() {
            Some(1) => self.gather_points::<1>(),
            Some(2) => self.gather_points::<2>(),
            Some(3) => self.gather_points::<3>(),
            // SAFETY: `each` gives the table's element for a place in the tile, which `new` vouches for.
            _ => self.each(|offset, place| unsafe { *place = *self.table.start.offset(offset) }),
        }
    }

    /// The length of a row, if each has one index. Numbers, and points in a plane or in space, are too
    /// short for a loop along them.
    fn coordinates(&self) -> Option<usize> {
        let columns = self.tile.size().columns;
        (self.indices.grid.column_stride == 0 || columns == 1).then_some(columns)
    }

    /// How far into the table an element of the tile is.
    #[inline]
    fn offset(&self, row: usize, column: usize) -> isize {
        self.indices.grid.get(row, column) as isize * self.indices.step
            + self.table.offset(row, column)
    }

    /// Calls `visit` with the offset of each element in the table, and with its place in the tile.
    #[inline]
    fn each(&self, visit: impl Fn(isize, *mut T)) {
        let Size { rows, columns } = self.indices.grid.size();
        for row in 0..rows {
            if self.indices.grid.column_stride == 0 {
                let first = self.offset(row, 0);
                let stride = self.table.column_stride;
                (0..columns)
                    .for_each(|at| visit(first + at as isize * stride, self.tile.at(row, at)));
            } else {
                (0..columns).for_each(|at| visit(self.offset(row, at), self.tile.at(row, at)));
            }
        }
    }

    fn gather_points<const N: usize>(&self) {
        for row in 0..self.indices.grid.size().rows {
            let first = self.table.start.wrapping_offset(self.offset(row, 0));
            // SAFETY: the tile has `N` columns with one index, so these are the elements of this row.
            unsafe {
                let point: [T; N] =
                    array::from_fn(|at| *first.offset(at as isize * self.table.column_stride));
                (0..N).for_each(|column| *self.tile.at(row, column) = point[column]);
            }
        }
    }
}

impl<T: Real> Scatter<T> {
    /// Adds each element of the tile to its sum.
    pub fn add(&self) {
        let lookup = &self.lookup;
        match lookup.coordinates().filter(|&count| count == 1 || lookup.table.column_stride == 1) {
            Some(1) => self.add_points::<1>(),
            Some(2) => self.add_points::<2>(),
            Some(3) => self.add_points::<3>(),
            _ => lookup.each(|offset, term| {
                let sum = lookup.table.start.wrapping_offset(offset);
                let error = self.errors.wrapping_offset(offset);
                // SAFETY: `each` gives the offset of a term's sum, which `into_scatter` vouches for.
                unsafe { (*sum, *error) = add_keeping_error(*sum, *error, *term) };
            }),
        }
    }

    /// A run of equal indices, as in a sorted list, adds up in registers. Through memory, each term
    /// would wait for the store of the one before.
    fn add_points<const N: usize>(&self) {
        let lookup = &self.lookup;
        let rows = lookup.indices.grid.size().rows;
        let mut row = 0;
        while row < rows {
            let offset = lookup.offset(row, 0);
            let sums = lookup.table.start.wrapping_offset(offset).cast::<[T; N]>();
            let errors = self.errors.wrapping_offset(offset).cast::<[T; N]>();
            // SAFETY: the tile has `N` columns with one index, which are contiguous in the table.
            unsafe {
                let mut sum = *sums;
                let mut error = *errors;
                while row < rows && lookup.offset(row, 0) == offset {
                    for at in 0..N {
                        let term = *lookup.tile.at(row, at);
                        (sum[at], error[at]) = add_keeping_error(sum[at], error[at], term);
                    }
                    row += 1;
                }
                *sums = sum;
                *errors = error;
            }
        }
    }
}
