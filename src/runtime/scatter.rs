//! Begins and ends the sums of a scatter. It may miss any of them, so all are cleared first.
//!
//! A scatter that keeps the group's rows apart does that for each block, and any other for each chunk.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::frame::Block;
use super::grid::{GridMut, Lattice, Size, fill};
use super::totals::Totals;
use crate::array::Walk;
use crate::costs::chunks::COPIED_ELEMENTS;
use crate::element::Real;
use crate::schedule::{Address, Path, Route, TileWrite, TiledSweep};
use crate::shape::{Shape, Strides};

/// Clears the sums that `block` is the first to add to.
pub fn begin<T: Real>(sweep: &TiledSweep, block: &Block<T>) {
    let is_first = block.rows.start == block.chunk_rows.start;
    for (path, errors) in scatters(sweep, is_first) {
        for_each_run(sweep, path, errors, block, |sums, errors| {
            fill(sums, T::narrow(0.0));
            fill(errors, T::narrow(0.0));
        });
    }
}

/// Adds their rounding errors to the sums that `block` was the last to add to.
pub fn end<T: Real>(sweep: &TiledSweep, block: &Block<T>) {
    let is_last = block.rows.end == block.chunk_rows.end;
    for (path, errors) in scatters(sweep, is_last) {
        for_each_run(sweep, path, errors, block, |values, errors| {
            Totals { values, errors: Some(errors) }.end();
        });
    }
}

/// The path and the errors of each scatter that keeps the rows apart, and of the others too if asked.
fn scatters(sweep: &TiledSweep, with_others: bool) -> impl Iterator<Item = (&Path, &Address)> {
    sweep.writes.iter().filter_map(move |TileWrite { path, route }| {
        let Route::Scatter { errors, .. } = route else { return None };
        (with_others || path.strides[sweep.split.axis] != 0).then_some((path, errors))
    })
}

/// Visits all sums that the rows of `block` could add to, with their errors, unless the call is to halt.
/// A table's first use can take long, in page faults.
fn for_each_run<T: Real>(
    sweep: &TiledSweep,
    path: &Path,
    errors: &Address,
    block: &Block<T>,
    visit: impl Fn(GridMut<T>, GridMut<T>),
) {
    let (start, walk) = reach(sweep, path, block);
    for first in (0..walk.size()).step_by(COPIED_ELEMENTS) {
        let piece = first..walk.size().min(first + COPIED_ELEMENTS);
        for (run, offset) in walk.runs(piece.clone()) {
            let [sums, errors] = [&path.address, errors].map(|address| {
                let start = block.resolve::<T>(address).wrapping_offset(start + offset);
                let lattice = Lattice { start, row_stride: 0, column_stride: walk.stride() };
                // SAFETY: the path lies inside its buffer for any index below the extent, and the block
                // has these elements to itself. Its errors are laid out as it is.
                unsafe { GridMut::new(lattice, Size { rows: 1, columns: run.len() }) }
            });
            visit(sums, errors);
        }
        if block.must_stop_after(piece.len()) {
            return;
        }
    }
}

/// The offset of the first of those sums, and the way through all of them in the order of memory.
fn reach<T>(sweep: &TiledSweep, path: &Path, block: &Block<T>) -> (isize, Walk) {
    let mut start = path.offset;
    let mut axes: SmallVec<[(usize, isize); 6]> = SmallVec::new();
    for (axis, &stride) in path.strides.iter().enumerate().filter(|&(_, &stride)| stride != 0) {
        let positions = sweep.positions(axis, &block.rows);
        start += positions.start as isize * stride;
        axes.push((positions.len(), stride));
    }
    axes.extend(path.index.as_ref().map(|index| (index.extent, index.step)));
    axes.sort_unstable_by_key(|&(_, stride)| Reverse(stride));
    let (extents, strides): (Shape, Strides) = axes.into_iter().unzip();
    (start, Walk::new(&extents, &strides))
}
