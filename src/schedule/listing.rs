//! The tiles of a small sweep, worked out in advance.
//!
//! The windows of a stencil cut a sweep into many tiles. On a small grid, finding each operand in each of those
//! would take longer than the kernels do.

use std::ops::Range;

use super::path::Path;
use super::sweep::TiledSweep;
use crate::costs::tiles::{MOST_LISTED_ELEMENTS, MOST_LISTED_TILES};

#[derive(PartialEq, Eq)]
pub struct ListedTile {
    pub rows: usize,
    pub columns: usize,
    /// For each slot, how far the tile starts from the address of its path, or `None` outside a window.
    pub offsets: Vec<Option<isize>>,
}

impl TiledSweep {
    /// What [`TiledSweep::listed`] should be, in blocks of so many rows.
    pub(super) fn listed_tiles(&self, block_rows: usize) -> Option<Vec<ListedTile>> {
        let rows = 0..self.axes[self.split.axis].extent / self.split.scale;
        let elements: usize = self.axes.iter().map(|axis| axis.extent).product();
        if elements > MOST_LISTED_ELEMENTS || block_rows < rows.end || self.is_joined {
            return None;
        }
        let paths: Vec<&Path> =
            self.slots().map(|slot| self.unstaged_path(slot)).collect::<Option<_>>()?;
        let has_windows = paths.iter().any(|path| !path.windows.is_empty());
        if !has_windows || !paths.iter().all(|path| is_known_in_advance(path)) {
            return None;
        }
        let mut ranges = Vec::from_iter((0..self.axes.len()).map(|it| self.first_tile(it, &rows)));
        let mut tiles = Vec::new();
        while tiles.len() < MOST_LISTED_TILES {
            let [.., tile_rows, columns] = &*ranges else { return None };
            let offsets = paths.iter().map(|path| offset(path, &ranges)).collect();
            tiles.push(ListedTile { rows: tile_rows.len(), columns: columns.len(), offsets });
            if self.next_tile(&mut ranges, &rows).is_none() {
                return Some(tiles);
            }
        }
        None
    }
}

/// Whether an offset is all that a kernel needs of the path in any tile.
fn is_known_in_advance(path: &Path) -> bool {
    let has_no_gaps = path.windows.iter().all(|window| window.period == 1);
    has_no_gaps && !path.is_foreign && path.index.is_none()
}

/// Where the tile with these `ranges` starts along a path, whose strides count from the start of each window.
fn offset(path: &Path, ranges: &[Range<usize>]) -> Option<isize> {
    let distances = path.strides.iter().zip(ranges).map(|(stride, it)| stride * it.start as isize);
    let start = path.offset + distances.sum::<isize>();
    path.windows.iter().try_fold(start, |offset, window| {
        let is_inside =
            (window.first..window.first + window.count).contains(&ranges[window.axis].start);
        is_inside.then(|| offset - path.strides[window.axis] * window.first as isize)
    })
}
