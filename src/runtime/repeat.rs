//! Copies a broadcast operand into a tile whose rows lie end to end.
//!
//! Each `unsafe` function needs every element of its grids to be valid, and the two to be apart.

use super::transfer::{Grid, Size, copy_rows, vectorised};
use crate::array::Real;

/// Every row of `from` is the same. Each copy doubles the part that is filled.
pub unsafe fn row<T: Real>(from: Grid<T>, to: Grid<T>, [rows, columns]: Size) {
    let (mut filled, whole) = (columns, rows * columns);
    // SAFETY: see the module's comment.
    unsafe {
        copy_rows(from, to, [1, columns]);
        while filled < whole {
            to.start.add(filled).copy_from_nonoverlapping(to.start, filled.min(whole - filled));
            filled *= 2;
        }
    }
}

/// Every column of `from` is the same.
pub unsafe fn column<T: Real>(from: Grid<T>, to: Grid<T>, size: Size) {
    vectorised(
        #[inline(always)]
        // SAFETY: see the module's comment.
        || unsafe {
            match size[1] {
                ..=4 => column_by_vectors::<T, 4>(from, to, size, 1),
                5..=8 => column_by_vectors::<T, 8>(from, to, size, 1),
                columns => column_by_vectors::<T, 8>(from, to, size, columns.div_ceil(8)),
            }
        },
    );
}

/// Writes `vectors` of `LANES` elements for each row. What spills into the next rows is overwritten.
#[inline(always)]
unsafe fn column_by_vectors<T: Real, const LANES: usize>(
    from: Grid<T>,
    to: Grid<T>,
    [rows, columns]: Size,
    vectors: usize,
) {
    // The last rows would spill past the tile.
    let roomy = rows.saturating_sub((vectors * LANES).div_ceil(columns));
    let rest = |grid: Grid<T>| Grid { start: grid.at(roomy, 0), ..grid };
    // SAFETY: see the module's comment.
    unsafe {
        for row in 0..roomy {
            let (vector, target) = ([*from.at(row, 0); LANES], to.at(row, 0).cast::<[T; LANES]>());
            (0..vectors).for_each(|at| target.add(at).write(vector));
        }
        copy_rows(rest(from), rest(to), [rows - roomy, columns]);
    }
}
