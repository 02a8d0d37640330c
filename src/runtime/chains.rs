//! Links the indices that name one place, so that each place can find its own.

use std::mem::MaybeUninit;

use super::grid::{Grid, GridMut, Lattice, Size, copy_rows, fill};
use super::totals::Totals;
use crate::element::Real;
use crate::graph::Fold;

/// The most columns that are summed at once, which is the room for their rounding errors.
const PIECE: usize = 512;

/// Fills `chains` as [`Routine::Chain`](crate::flat::Routine::Chain) says.
pub fn link(places: Grid<u32>, extent: usize, chains: GridMut<u32>) {
    let last = chains.part(0, 0, Size { rows: 1, columns: extent });
    fill(last, 0);
    for at in 0..places.size().columns {
        let place = places.get(0, at) as usize;
        chains.set(0, extent + at, last.get(0, place));
        last.set(0, place, at as u32 + 1);
    }
}

/// Each row of `sums` is that of the `terms` on the chain that ends in the same row of `last`.
pub fn sum<T: Real>([last, before]: [Grid<u32>; 2], terms: Grid<T>, sums: GridMut<T>) {
    let mut room = MaybeUninit::<[T; PIECE]>::uninit();
    let lattice = Lattice { start: room.as_mut_ptr().cast(), row_stride: 0, column_stride: 1 };
    // SAFETY: `room` outlives the grid, and `Totals::begin` fills a part before it is read.
    let errors = unsafe { GridMut::<T>::new(lattice, Size { rows: 1, columns: PIECE }) };
    let position = |link: u32| (link as usize).checked_sub(1);
    let Size { rows, columns } = sums.size();
    for (row, start) in
        (0..rows).flat_map(|row| (0..columns).step_by(PIECE).map(move |start| (row, start)))
    {
        let size = Size { rows: 1, columns: PIECE.min(columns - start) };
        let chain =
            std::iter::successors(position(last.get(row, 0)), |&at| position(before.get(0, at)));
        let mut chain = chain.map(|at| terms.part(at, start, size)).peekable();
        let values = sums.part(row, start, size);
        match (chain.next(), chain.peek()) {
            (None, _) => fill(values, T::narrow(0.0)),
            (Some(only), None) => copy_rows(only, values),
            (Some(first), Some(_)) => {
                let totals = Totals { values, errors: Some(errors.part(0, 0, size)) };
                totals.begin(first);
                chain.for_each(|term| totals.merge(Fold::Sum, term));
                totals.end();
            }
        }
    }
}
