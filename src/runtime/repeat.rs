//! Copies a broadcast operand into a tile whose rows lie end to end.

use super::grid::{Grid, GridMut, Size, copy_rows};
use super::vectors::vectorised;
use crate::element::Real;

/// Every row of `from` is the same. Each copy doubles the part that is filled.
pub fn row<T: Real>(from: Grid<T>, to: GridMut<T>) {
    let run = |columns| Size { rows: 1, columns };
    let mut filled = to.size().columns;
    let whole = to.joined();
    copy_rows(from.part(0, 0, run(filled)), whole.part(0, 0, run(filled)));
    while filled < whole.size().columns {
        let more = run(filled.min(whole.size().columns - filled));
        copy_rows(*whole.part(0, 0, more), whole.part(0, filled, more));
        filled *= 2;
    }
}

/// Every column of `from` is the same.
pub fn column<T: Real>(from: Grid<T>, to: GridMut<T>) {
    vectorised(
        #[inline(always)]
        || match to.size().columns {
            ..=4 => column_by_vectors::<T, 4>(from, to, 1),
            5..=8 => column_by_vectors::<T, 8>(from, to, 1),
            columns => column_by_vectors::<T, 8>(from, to, columns.div_ceil(8)),
        },
    );
}

/// Writes `vectors` of `LANES` elements for each row. What spills into the next rows is overwritten.
#[inline(always)]
fn column_by_vectors<T: Real, const LANES: usize>(from: Grid<T>, to: GridMut<T>, vectors: usize) {
    assert!(from.size() == to.size() && to.is_dense());
    let Size { rows, columns } = to.size();
    let roomy = rows.saturating_sub((vectors * LANES).div_ceil(columns));
    for row in 0..roomy {
        // SAFETY: `to` is dense, and a roomy row has at least `vectors * LANES` elements from its start
        // to the end of the grid.
        unsafe {
            let vector = [*from.at(row, 0); LANES];
            let target = to.at(row, 0).cast::<[T; LANES]>();
            (0..vectors).for_each(|at| target.add(at).write(vector));
        }
    }
    let rest = Size { rows: rows - roomy, columns };
    copy_rows(from.part(roomy, 0, rest), to.part(roomy, 0, rest));
}
