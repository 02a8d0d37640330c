//! A sweep made ready to run: its tiles, how each operand reaches the kernels, and the kernels.
//!
//! Kernels see only rows that are contiguous or uniform. Any other operand goes through a tile of
//! scratch that stays in the first-level cache. Short rows may be joined into one, to fill the vectors.

use std::ops::Range;

use super::bundles::Bundle;
use super::kernels::{BoundKernel, SweepOperand};
use super::listing::ListedTile;
use super::loops::Split;
use super::memory::Address;
use super::path::Path;
use crate::graph::Fold;

/// The most columns of a tile that has windows, since it may read a row of zeros this long.
pub const MOST_COLUMNS: usize = 4096;

pub struct TiledSweep {
    /// Outermost first. The last two are a tile's rows and columns.
    pub axes: Vec<TiledAxis>,
    pub split: Split,
    /// Whether a kernel takes a tile's rows end to end, as one long row.
    pub is_joined: bool,
    /// An outer axis that is walked before the tile moves on. Staged reads that repeat along it are
    /// copied once for all its positions.
    pub repeated: Option<usize>,
    pub reads: Vec<TileRead>,
    pub writes: Vec<TileWrite>,
    /// Those that are copied to scratch together before the kernels, and from it after them.
    pub read_bundles: Vec<Bundle>,
    pub write_bundles: Vec<Bundle>,
    /// The tiles that carry values between kernels.
    pub carriers: Vec<Staging>,
    pub kernels: Vec<BoundKernel>,
    /// The place in scratch of a table with an operand for each slot. See [`TiledSweep::position`].
    pub sweep_table: usize,
    /// The place in scratch of a table with the operands of one kernel.
    pub kernel_table: usize,
    /// The end of the scratch that it uses.
    pub scratch_end: usize,
    /// The operands of its kernels in turn, if one call of each covers a block and needs no staging.
    pub direct: Option<Vec<DirectOperand>>,
    /// All its tiles, if it is small, has windows, fits one block and needs no staging.
    pub listed: Option<Vec<ListedTile>>,
}

pub struct TiledAxis {
    pub extent: usize,
    /// The most positions in one tile.
    pub tile: usize,
    /// Sorted positions that no tile crosses, so that each lies inside a window or outside it.
    pub borders: Vec<usize>,
    /// The border at which tiles start, to go on from the first position after the last; or else 0.
    pub entry: usize,
}

/// A tile of scratch.
#[derive(Clone, Copy, Debug)]
pub struct Staging {
    pub offset: usize,
    /// From one row to the next; 0 where all rows are one.
    pub pitch: usize,
    /// Whether it has an element for each column, or one for each row.
    pub is_wide: bool,
    /// Whether a [`Bundle`] copies it.
    pub is_bundled: bool,
}

pub struct TileRead {
    pub path: Path,
    /// The tile that it is copied to before the kernels, unless they read the buffer itself.
    pub staging: Option<Staging>,
}

pub struct TileWrite {
    pub path: Path,
    pub route: Route,
}

/// How a result gets from a kernel to its buffer.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// The kernel writes the buffer itself.
    Direct,
    /// It is copied out of scratch.
    Spread(Staging),
    /// It is folded into the buffer. A sum may keep its rounding errors in a second buffer.
    Merge { staging: Staging, fold: Fold, errors: Option<Address> },
    /// It is added to the buffer at its indices, with the rounding errors in a second buffer.
    Scatter { staging: Staging, errors: Address },
}

/// An operand that a kernel uses where it lies.
#[derive(PartialEq, Eq)]
pub struct DirectOperand {
    pub address: Address,
    pub offset: isize,
    /// How far it moves for each row of the group, and for each row of the tile.
    pub step: isize,
    pub row_stride: isize,
}

impl TiledAxis {
    /// The first tile of these positions.
    #[inline]
    pub fn first_tile(&self, positions: Range<usize>) -> Range<usize> {
        let Range { start, end } = positions;
        let border = self.borders.get(self.borders.partition_point(|&border| border <= start));
        start..border.map_or(end, |&border| border.min(end)).min(start + self.tile)
    }
}

impl Route {
    #[inline]
    pub fn staging(self) -> Option<Staging> {
        match self {
            Route::Direct => None,
            Route::Spread(staging)
            | Route::Merge { staging, .. }
            | Route::Scatter { staging, .. } => Some(staging),
        }
    }

    pub fn errors(self) -> Option<Address> {
        match self {
            Route::Direct | Route::Spread(_) => None,
            Route::Merge { errors, .. } => errors,
            Route::Scatter { errors, .. } => Some(errors),
        }
    }
}

impl TiledSweep {
    /// The positions along `axis` that these rows of the group cover.
    #[inline]
    pub fn positions(&self, axis: usize, rows: &Range<usize>) -> Range<usize> {
        if axis == self.split.axis {
            rows.start * self.split.scale..rows.end * self.split.scale
        } else {
            0..self.axes[axis].extent
        }
    }

    /// Where the first of the tiles over those positions starts, and where the last ends.
    #[inline]
    pub fn tour(&self, axis: usize, rows: &Range<usize>) -> (usize, usize) {
        let Range { start, end } = self.positions(axis, rows);
        match self.axes[axis].entry {
            0 => (start, end),
            entry => (entry, entry),
        }
    }

    /// The positions along `axis` of the first of those tiles.
    #[inline]
    pub fn first_tile(&self, axis: usize, rows: &Range<usize>) -> Range<usize> {
        self.tile_from(axis, self.tour(axis, rows).0, rows)
    }

    #[inline]
    fn tile_from(&self, axis: usize, start: usize, rows: &Range<usize>) -> Range<usize> {
        let end = self.positions(axis, rows).end;
        self.axes[axis].first_tile(if start == end { 0 } else { start }..end)
    }

    /// Moves `tile` on, and gives the axis along which it went forward, unless it was the last.
    #[inline]
    pub fn next_tile(&self, tile: &mut [Range<usize>], rows: &Range<usize>) -> Option<usize> {
        let others = (0..tile.len()).rev().filter(|&axis| Some(axis) != self.repeated);
        for axis in self.repeated.into_iter().chain(others) {
            if tile[axis].end != self.tour(axis, rows).1 {
                tile[axis] = self.tile_from(axis, tile[axis].end, rows);
                return Some(axis);
            }
            tile[axis] = self.first_tile(axis, rows);
        }
        None
    }

    /// Every slot, in the order of the sweep's table.
    pub fn slots(&self) -> impl Iterator<Item = SweepOperand> + use<> {
        let reads = (0..self.reads.len()).map(SweepOperand::Read);
        let writes = (0..self.writes.len()).map(SweepOperand::Write);
        reads.chain(writes).chain((0..self.carriers.len()).map(SweepOperand::Carrier))
    }

    /// Where a slot stands in the sweep's table.
    #[inline]
    pub fn position(&self, slot: SweepOperand) -> usize {
        match slot {
            SweepOperand::Read(read) => read,
            SweepOperand::Write(write) => self.reads.len() + write,
            SweepOperand::Carrier(carrier) => self.reads.len() + self.writes.len() + carrier,
        }
    }

    /// The tile of scratch that kernels use for a slot, if they use one.
    pub fn staging(&self, slot: SweepOperand) -> Option<Staging> {
        match slot {
            SweepOperand::Read(read) => self.reads[read].staging,
            SweepOperand::Write(write) => self.writes[write].route.staging(),
            SweepOperand::Carrier(carrier) => Some(self.carriers[carrier]),
        }
    }

    /// The path of a slot through its buffer, unless it is a carrier.
    pub fn path(&self, slot: SweepOperand) -> Option<&Path> {
        match slot {
            SweepOperand::Read(read) => Some(&self.reads[read].path),
            SweepOperand::Write(write) => Some(&self.writes[write].path),
            SweepOperand::Carrier(_) => None,
        }
    }

    /// The path along which kernels use a slot where it lies, if they do.
    pub(super) fn unstaged_path(&self, slot: SweepOperand) -> Option<&Path> {
        self.path(slot).filter(|_| self.staging(slot).is_none())
    }

    /// What [`TiledSweep::direct`] should be, in blocks of so many rows.
    pub(super) fn direct_operands(&self, block_rows: usize) -> Option<Vec<DirectOperand>> {
        let Split { axis: row_axis, scale } = self.split;
        let is_covered = |(axis, tiled): (usize, &TiledAxis)| {
            tiled.tile >= if axis == row_axis { block_rows * scale } else { tiled.extent }
        };
        let is_plain =
            |slot| self.unstaged_path(slot).is_some_and(|path| path.is_plain() && !path.is_foreign);
        let is_one_tile = self.axes.len() == 2 && self.axes.iter().enumerate().all(is_covered);
        if self.is_joined || !is_one_tile || !self.slots().all(is_plain) {
            return None;
        }
        let direct = |slot| {
            let &Path { address, offset, ref strides, .. } = self.unstaged_path(slot)?;
            let step = strides[row_axis] * scale as isize;
            Some(DirectOperand { address, offset, step, row_stride: strides[0] })
        };
        self.kernels.iter().flat_map(BoundKernel::slots).map(direct).collect()
    }
}
