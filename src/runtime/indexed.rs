//! Moves a tile between scratch and the places that its indices name.
//!
//! Where one index stands for a run of elements, as in a table of points or of features, the run moves
//! in vectors. Single numbers move one by one.

use super::grid::{Grid, GridMut, Lattice};
use super::totals::add_keeping_error;
use super::vectors::vectorised;
use crate::element::Real;

/// The indices of a tile, and how far one step of an index moves.
#[derive(Clone, Copy)]
pub struct Indices {
    pub grid: Grid<u32>,
    pub step: isize,
}

/// A tile and the elements of a table that it stands for.
#[derive(Clone, Copy)]
pub struct Lookup<T> {
    /// Where the elements would be if every index were 0.
    table: Lattice<T>,
    indices: Indices,
    tile: GridMut<T>,
}

/// A lookup whose table holds sums.
#[derive(Clone, Copy)]
pub struct Scatter<T> {
    lookup: Lookup<T>,
    /// It stands to the sums' rounding errors as the table's start does to the sums.
    errors: *mut T,
}

/// What is done with each strip of a tile.
trait Mover: Copy {
    /// Moves `N` columns from `column` on, which lie `spacing` apart in the tile.
    fn strip<const N: usize>(self, column: usize, spacing: isize, steps: Steps);
}

/// How far the table moves for each step of an index, and how far it, the indices and the tile move for
/// each row.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Steps {
    index: isize,
    table: isize,
    indices: isize,
    tile: isize,
}

/// A list of indices into a list of numbers. As constants, these steps spare half of the instructions.
const LIST: Steps = Steps { index: 1, table: 0, indices: 1, tile: 1 };

impl<T: Real> Lookup<T> {
    /// # Safety
    /// Moved by its index, each of the tile's elements of `table` is one that a `Grid` could have.
    #[inline]
    pub unsafe fn new(table: Lattice<T>, indices: Indices, tile: GridMut<T>) -> Self {
        assert_eq!(indices.grid.size(), tile.size());
        let is_one_row = indices.grid.row_stride == 0 || tile.size().rows == 1;
        if !is_one_row || indices.grid.column_stride == 0 {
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

    pub fn gather(self) {
        self.move_all(self);
    }

    /// Cuts the tile into the widest strips that suit its layout.
    #[inline(always)]
    fn move_all(self, mover: impl Mover) {
        let columns = self.tile.size().columns;
        let spacing = self.tile.column_stride;
        let steps = self.steps();
        let mut column = 0;
        while column < columns {
            let left = if self.has_runs() { columns - column } else { 1 };
            let width = match (left, spacing) {
                (16.., 1) => 16,
                (4.., 1) => 4,
                _ => left.min(3),
            };
            vectorised(
                #[inline(always)]
                move || match width {
                    16 => mover.strip::<16>(column, 1, steps),
                    4 => mover.strip::<4>(column, 1, steps),
                    3 => mover.strip::<3>(column, spacing, steps),
                    2 => mover.strip::<2>(column, spacing, steps),
                    _ if steps == LIST => mover.strip::<1>(column, spacing, LIST),
                    _ => mover.strip::<1>(column, spacing, steps),
                },
            );
            column += width;
        }
    }

    #[inline(always)]
    fn steps(self) -> Steps {
        let Lookup { table, indices: Indices { grid, step }, tile } = self;
        Steps {
            index: step,
            table: table.row_stride,
            indices: grid.row_stride,
            tile: tile.row_stride,
        }
    }

    /// Whether each row has one index, and lies in one piece in the table.
    fn has_runs(self) -> bool {
        self.indices.grid.column_stride == 0 && self.table.column_stride == 1
    }

    /// For each row of a strip: how far into the table its `N` elements are, and its start in the tile.
    #[inline(always)]
    fn rows<const N: usize>(
        self,
        column: usize,
        spacing: isize,
        steps: Steps,
    ) -> impl Iterator<Item = (isize, *mut T)> {
        let Lookup { table, indices, tile } = self;
        assert!(column + N <= tile.size().columns && spacing == tile.column_stride);
        assert!(steps == self.steps() && (N == 1 || self.has_runs()));
        let (first, place) = (table.offset(0, column), tile.at(0, column));
        let places = move |(row, index): (isize, u32)| {
            let offset = first + index as isize * steps.index + row * steps.table;
            (offset, place.wrapping_offset(row * steps.tile))
        };
        (0..).zip(indices.grid.column(column)).map(places)
    }
}

impl<T: Real> Mover for Lookup<T> {
    #[inline(always)]
    fn strip<const N: usize>(self, column: usize, spacing: isize, steps: Steps) {
        for (offset, place) in self.rows::<N>(column, spacing, steps) {
            // SAFETY: `rows` has checked the strip, and `new` vouches for the table.
            unsafe {
                let values = *self.table.start.offset(offset).cast::<[T; N]>();
                (0..N).for_each(|at| *place.offset(at as isize * spacing) = values[at]);
            }
        }
    }
}

impl<T: Real> Scatter<T> {
    /// Adds each element of the tile to its sum.
    pub fn add(self) {
        self.lookup.move_all(self);
    }
}

impl<T: Real> Mover for Scatter<T> {
    /// A run of equal indices, as in a sorted list, adds up in registers. Through memory, each term
    /// would wait for the store of the one before.
    #[inline(always)]
    fn strip<const N: usize>(self, column: usize, spacing: isize, steps: Steps) {
        let at_offset =
            |start: *mut T, offset: isize| start.wrapping_offset(offset).cast::<[T; N]>();
        let mut latest = None;
        let [mut sum, mut error] = [[T::narrow(0.0); N]; 2];
        for (offset, terms) in self.lookup.rows::<N>(column, spacing, steps) {
            let sums = at_offset(self.lookup.table.start, offset);
            let errors = at_offset(self.errors, offset);
            // SAFETY: `rows` has checked the strip, and `into_scatter` vouches for the sums and errors.
            unsafe {
                if latest.replace(offset) != Some(offset) {
                    (sum, error) = (*sums, *errors);
                }
                for at in 0..N {
                    let term = *terms.offset(at as isize * spacing);
                    (sum[at], error[at]) = add_keeping_error(sum[at], error[at], term);
                }
                (*sums, *errors) = (sum, error);
            }
        }
    }
}
