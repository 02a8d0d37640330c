//! Sizes the tiles of a sweep whose loops are chosen, and routes each operand to its kernels.

use std::cmp::Reverse;

use gradfuse_jit::Operand;
use gradfuse_jit::ir::{Float, Layout, Sink};
use rustc_hash::FxHashMap;

use super::bundles::{self, Bundle};
use super::chunks::{Cuts, Vectors};
use super::kernels::{self, SweepOperand};
use super::loops::{Loops, Split, TileAxes, WritePath};
use super::memory::{ALIGNMENT, Address, Arena, Base, LINE, Partials};
use super::path::Path;
use super::sweep::{MOST_COLUMNS, Route, Staging, TileRead, TileWrite, TiledAxis, TiledSweep};
use crate::costs::tiles::{
    ACCUMULATED_COLUMNS, LEAST_BUNDLED_COLUMNS, LEAST_ELEMENTS, PREFETCHED_BYTES,
    REPAYING_ELEMENTS, SPILLED_STAGING_BYTES, STAGING_BYTES,
};
use crate::element::ElementType;
use crate::fusion::Expression;
use crate::graph::Fold;

/// How many terms one accumulator adds plainly inside a tile. With `PLAIN_MERGES`, it bounds the
/// rounding error of a sum.
const TILE_TERMS: usize = 128;
/// How many results of tiles are added plainly. More carry their rounding errors.
const PLAIN_MERGES: usize = 48;
/// The most elements of a tile, so that a cancelled call soon comes to the end of one.
const MOST_ELEMENTS: usize = 1 << 20;

/// Makes room in the workspace, given the size of an array and how many of them.
pub type Reserve<'a> = &'a mut dyn FnMut(usize, usize) -> Partials;

pub struct Tiler<'a> {
    pub loops: &'a Loops,
    pub cuts: Cuts,
    pub vectors: Vectors,
    /// Several kernels run in turn on each tile.
    pub is_split: bool,
}

/// Whether the elements of a tile differ from row to row, and from column to column.
#[derive(Clone, Copy)]
struct Variation {
    is_tall: bool,
    is_wide: bool,
}

const FULL: Variation = Variation { is_tall: true, is_wide: true };

impl Tiler<'_> {
    /// The sweep's scratch starts at `scratch_start`.
    pub fn tile(
        &self,
        expression: &Expression,
        scratch_start: usize,
        reserve: Reserve,
    ) -> TiledSweep {
        let Loops { reads, writes, is_joined, split, .. } = self.loops;
        let layouts: Vec<Layout> = reads.iter().map(|path| self.layout(path)).collect();
        let sinks: Vec<Sink> = writes.iter().map(|write| self.sink(write)).collect();
        let (kernels, carriers) = kernels::split(expression, self.vectors.float, &layouts, &sinks);
        let axes = self.axes(carriers);
        let mut scratch = self.scratch(&axes, scratch_start);
        let read_paths = (0..).map(SweepOperand::Read).zip(reads);
        let stores =
            (0..).map(SweepOperand::Write).zip(writes).filter(|(_, write)| write.fold.is_none());
        let read_bundles = self.bundles(read_paths, &mut scratch);
        let write_bundles =
            self.bundles(stores.map(|(slot, write)| (slot, &write.path)), &mut scratch);
        let read = |(read, path): (usize, &Path)| {
            let staging = self
                .is_staged(path)
                .then(|| scratch.tile(SweepOperand::Read(read), self.variation(path)));
            TileRead { path: path.clone(), staging }
        };
        let reads: Vec<TileRead> = reads.iter().enumerate().map(read).collect();
        let write = |(position, write): (usize, &WritePath)| {
            let route = match write.fold {
                Some(fold) => self.fold_route(write, fold, &axes, &mut scratch, reserve),
                None if self.is_spread(write) => {
                    Route::Spread(scratch.tile(SweepOperand::Write(position), FULL))
                }
                None => Route::Direct,
            };
            TileWrite { path: write.path.clone(), route }
        };
        let writes: Vec<TileWrite> = writes.iter().enumerate().map(write).collect();
        let carriers: Vec<Staging> = (0..carriers).map(|_| scratch.staging(FULL)).collect();
        let slots = reads.len() + writes.len() + carriers.len();
        let longest = kernels.iter().map(|kernel| kernel.slots().count()).max().unwrap_or(0);
        let mut sweep = TiledSweep {
            axes,
            split: split.unwrap_or(Split { axis: 0, scale: 1 }),
            is_joined: *is_joined,
            repeated: self.repeated_axis(&reads),
            reads,
            writes,
            read_bundles,
            write_bundles,
            carriers,
            kernels,
            sweep_table: scratch.allocate(self.vectors.room_for::<Operand>(slots)),
            kernel_table: scratch.allocate(self.vectors.room_for::<Operand>(longest)),
            scratch_end: scratch.start + scratch.arena.size,
            direct: None,
            listed: None,
        };
        sweep.direct = sweep.direct_operands(self.cuts.block_rows);
        sweep.listed = sweep.listed_tiles(self.cuts.block_rows);
        sweep
    }

    fn repeated_axis(&self, reads: &[TileRead]) -> Option<usize> {
        let spares_a_copy = |&axis: &usize| {
            let is_copied = |read: &&TileRead| read.staging.is_some_and(|tile| !tile.is_bundled);
            reads.iter().filter(is_copied).any(|read| read.path.repeats(axis))
        };
        (0..self.loops.tile_axes().rows).rfind(spares_a_copy)
    }

    fn scratch(&self, axes: &[TiledAxis], start: usize) -> SweepScratch {
        let TileAxes { rows, columns } = self.loops.tile_axes();
        let width = axes[columns].tile;
        let pitch = if self.loops.is_joined { width } else { Arena::pitch(width) };
        SweepScratch {
            arena: Arena::default(),
            start,
            rows: axes[rows].tile,
            pitch,
            bundled: FxHashMap::default(),
        }
    }

    fn variation(&self, path: &Path) -> Variation {
        let TileAxes { rows, columns } = self.loops.tile_axes();
        let is_tall = path.varies(rows);
        let is_wide = path.varies(columns);
        if self.loops.is_joined && (is_tall || is_wide) {
            FULL
        } else {
            Variation { is_tall, is_wide }
        }
    }

    fn layout(&self, path: &Path) -> Layout {
        if !self.variation(path).is_wide {
            Layout::Uniform
        } else if path.is_foreign && !self.is_staged(path) {
            Layout::Brain
        } else if self.comes_from_memory(path) && !self.is_staged(path) {
            Layout::Stream
        } else {
            Layout::Contiguous
        }
    }

    fn comes_from_memory(&self, path: &Path) -> bool {
        let extents = self.loops.extents.iter().enumerate();
        let crossed = extents.filter(|&(axis, _)| path.varies(axis)).map(|(_, &extent)| extent);
        let bytes = crossed.fold(self.vectors.float.bytes(), usize::saturating_mul);
        path.address.base != Base::Scratch && bytes >= PREFETCHED_BYTES
    }

    fn is_staged(&self, path: &Path) -> bool {
        let axes = self.loops.tile_axes();
        if path.is_foreign && !self.kernels_convert(path) {
            return true;
        }
        if self.loops.is_joined {
            return !self.loops.joins(path, axes);
        }
        !matches!(path.strides[axes.columns], 0 | 1)
            || path.is_irregular(axes.columns)
            || path.is_irregular(axes.rows)
    }

    /// An f32 kernel converts rows of bf16 itself, since that takes no more than a shift.
    fn kernels_convert(&self, path: &Path) -> bool {
        self.vectors.float == Float::F32
            && path.address.element == ElementType::BF16
            && path.is_plain()
            && path.strides[self.loops.tile_axes().columns] == 1
    }

    /// Whether a store goes through a tile. One in place must, if a later kernel could need the old elements.
    fn is_spread(&self, WritePath { path, is_in_place, .. }: &WritePath) -> bool {
        self.is_staged(path) || (*is_in_place && (self.is_split || path.is_foreign))
    }

    /// Finds the bundles among these operands, and gives their members tiles of scratch.
    fn bundles<'a>(
        &self,
        operands: impl Iterator<Item = (SweepOperand, &'a Path)>,
        scratch: &mut SweepScratch,
    ) -> Vec<Bundle> {
        if self.loops.is_joined || scratch.pitch < LEAST_BUNDLED_COLUMNS {
            return Vec::new();
        }
        let is_tall = |path: &Path| self.variation(path).is_tall || scratch.rows == 1;
        let found =
            bundles::find(operands.filter(|(_, path)| self.is_staged(path) && is_tall(path)));
        found.into_iter().map(|slots| scratch.bundle(slots)).collect()
    }

    fn sink(&self, write: &WritePath) -> Sink {
        let TileAxes { rows, columns } = self.loops.tile_axes();
        let path = &write.path;
        match write.fold {
            _ if path.index.is_some() => Sink::Store,
            Some(fold) if path.strides[columns] == 0 => Sink::FoldRow(fold),
            Some(fold) if path.strides[rows] == 0 => Sink::Accumulate(fold),
            None if self.is_spread(write) => Sink::Store,
            None if write.is_in_place => Sink::Replace,
            None if path.is_foreign => Sink::Brain,
            None if write.may_bypass_cache && self.has_aligned_rows(path) => Sink::Stream,
            Some(_) | None => Sink::Store,
        }
    }

    /// Whether every row that a kernel writes starts on a cache line, given that the buffer does.
    fn has_aligned_rows(&self, path: &Path) -> bool {
        let TileAxes { rows, columns } = self.loops.tile_axes();
        let line = ALIGNMENT / self.vectors.float.bytes();
        let is_aligned = |elements: isize| elements.unsigned_abs().is_multiple_of(line);
        // The axis along which a kernel's row runs, and is cut into blocks and tiles.
        let along = if self.loops.is_joined { rows } else { columns };
        let starts = self.loops.split.filter(|split| split.axis == along).map_or([0; 2], |split| {
            [self.cuts.chunk_rows, self.cuts.block_rows]
                .map(|rows| (rows * split.scale) as isize * path.strides[along])
        });
        let mut windows = self.loops.paths().flat_map(|path| &path.windows);
        let outer = path.strides[..along].iter().copied();
        path.strides[columns] == 1
            && windows.all(|window| window.axis != columns)
            && outer.chain(starts).chain([path.address.offset + path.offset]).all(is_aligned)
    }

    fn axes(&self, carriers: usize) -> Vec<TiledAxis> {
        let mut axes: Vec<TiledAxis> = (0..self.loops.extents.len())
            .map(|axis| TiledAxis {
                extent: self.loops.extents[axis],
                tile: 1,
                borders: self.borders(axis),
                entry: 0,
            })
            .collect();
        let TileAxes { rows, columns } = self.loops.tile_axes();
        (axes[rows].tile, axes[columns].tile) = self.tile_size(carriers);
        if self.loops.split.is_some_and(|split| split.axis != columns) {
            // The widest tile brings the rows into cache in order. A strip at an edge would wait for each.
            let TiledAxis { extent, borders, .. } = &axes[columns];
            let pieces = [0].iter().chain(borders).zip(borders.iter().chain([extent]));
            axes[columns].entry = pieces
                .min_by_key(|&(start, end)| Reverse(end - start))
                .map_or(0, |(&start, _)| start);
        }
        axes
    }

    /// Where windows begin and end inside an axis.
    fn borders(&self, axis: usize) -> Vec<usize> {
        let windows = self.loops.paths().flat_map(|path| &path.windows);
        let ends = windows
            .filter(|window| window.axis == axis)
            .flat_map(|window| [window.first, window.end()]);
        let mut borders: Vec<usize> =
            ends.filter(|end| (1..self.loops.extents[axis]).contains(end)).collect();
        borders.sort_unstable();
        borders.dedup();
        borders
    }

    /// The most rows and columns of a tile.
    fn tile_size(&self, carriers: usize) -> (usize, usize) {
        let TileAxes { rows, columns } = self.loops.tile_axes();
        let mut height = self.loops.span(rows, self.cuts.block_rows);
        let mut width = self.loops.span(columns, self.cuts.block_rows);
        let staged = self.loops.reads.iter().filter(|path| self.is_staged(path));
        let (tall, flat): (Vec<_>, Vec<_>) = staged.partition(|path| self.variation(path).is_tall);
        let mut full_tiles = carriers + tall.len();
        if !flat.is_empty() {
            // One row of scratch each serves all the rows of a tile.
            let columns = STAGING_BYTES / self.vectors.float.bytes() / flat.len();
            width = width.min(columns.next_multiple_of(4 * LINE).max(4 * LINE));
        }
        for write in self.loops.writes.iter().filter(|write| !write.is_alarm) {
            match self.sink(write) {
                Sink::FoldRow(_) => width = width.min(TILE_TERMS * self.vectors.lanes),
                Sink::Accumulate(_) => width = width.min(ACCUMULATED_COLUMNS),
                Sink::First | Sink::Hold(_) => unreachable!("only a recurrence has one"),
                Sink::Store | Sink::Stream | Sink::Replace | Sink::Brain => {
                    full_tiles += usize::from(write.fold.is_some() || self.is_spread(write))
                }
            }
            if write.fold.is_some() {
                height = height.min(TILE_TERMS);
            }
        }
        if !self.loops.is_joined && self.loops.writes.iter().any(|write| write.is_alarm) {
            // Each row leaves its result in scratch.
            height = height.min(TILE_TERMS);
        }
        if self.loops.paths().any(|path| !path.windows.is_empty()) {
            width = width.min(MOST_COLUMNS);
        }
        if full_tiles == 0 {
            width = width.min(MOST_ELEMENTS);
            let tallest = MOST_ELEMENTS / width;
            // Joined rows stay a multiple of a cache line, as they are short and so many.
            return (height.min(1 << tallest.ilog2()), width);
        }
        let share = |bytes: usize| bytes / self.vectors.float.bytes() / full_tiles;
        let repaying = share(SPILLED_STAGING_BYTES).clamp(LEAST_ELEMENTS, REPAYING_ELEMENTS);
        let elements = share(STAGING_BYTES).max(repaying);
        if self.loops.is_joined {
            return (height.min((elements / width).max(1).next_multiple_of(LINE)), width);
        }
        let least_height = height.min(self.loops.rows_for_whole_lines(self.loops.tile_axes()));
        width = width.min((elements / least_height).next_multiple_of(4 * LINE));
        (height.min((elements / width).max(1).next_power_of_two()), width)
    }

    fn fold_route(
        &self,
        write: &WritePath,
        fold: Fold,
        axes: &[TiledAxis],
        scratch: &mut SweepScratch,
        reserve: Reserve,
    ) -> Route {
        let TileAxes { rows, columns } = self.loops.tile_axes();
        let path = &write.path;
        if path.index.is_some() {
            // Whatever the average, one element may get all the terms.
            let errors = self.errors(write, scratch, reserve);
            return Route::Scatter { staging: scratch.staging(FULL), errors };
        }
        let merges = self.merges(path, axes);
        let is_row_fold = path.strides[columns] == 0;
        if is_row_fold && merges == 1 && (path.strides[rows] != 0 || axes[rows].extent == 1) {
            return Route::Direct;
        }
        let is_tall = (is_row_fold && !self.loops.is_joined) || path.strides[rows] != 0;
        let staging = scratch.staging(Variation { is_tall, is_wide: !is_row_fold });
        let is_long = fold == Fold::Sum && !write.is_alarm && merges > PLAIN_MERGES;
        Route::Merge {
            staging,
            fold,
            errors: is_long.then(|| self.errors(write, scratch, reserve)),
        }
    }

    /// The most tiles of one chunk that add to the same element of a fold.
    fn merges(&self, path: &Path, axes: &[TiledAxis]) -> usize {
        let tiles_along = |axis: usize| {
            let chunk = self.loops.span(axis, self.cuts.chunk_rows);
            let block = self.loops.span(axis, self.cuts.block_rows);
            chunk.div_ceil(block) * block.div_ceil(axes[axis].tile) + axes[axis].borders.len()
        };
        (0..axes.len()).filter(|&axis| path.strides[axis] == 0).map(tiles_along).product()
    }

    /// Room for the rounding errors of a sum, laid out as the sum is.
    fn errors(&self, write: &WritePath, scratch: &mut SweepScratch, reserve: Reserve) -> Address {
        let sums = write.path.address;
        if sums.base == Base::Scratch {
            return Address { offset: scratch.allocate(write.size) as isize, ..sums };
        }
        let first = reserve(write.size, sums.partials.map_or(1, |_| self.cuts.chunks()));
        let others = Partials { offset: first.offset.wrapping_add(first.pitch), ..first };
        Address {
            partials: sums.partials.map(|_| others),
            ..Address::new(Base::Workspace, sums.element, first.offset)
        }
    }
}

/// Hands out the scratch of one sweep.
struct SweepScratch {
    arena: Arena,
    start: usize,
    rows: usize,
    /// From one row of a wide tile to the next.
    pitch: usize,
    /// The tiles of the members of bundles.
    bundled: FxHashMap<SweepOperand, Staging>,
}

impl SweepScratch {
    fn bundle(&mut self, slots: Vec<SweepOperand>) -> Bundle {
        let spacing = Arena::pitch(self.pitch * self.rows);
        let first = self.allocate(spacing * slots.len());
        for (&slot, offset) in slots.iter().zip((first..).step_by(spacing)) {
            let staging = Staging { offset, pitch: self.pitch, is_wide: true, is_bundled: true };
            self.bundled.insert(slot, staging);
        }
        Bundle { slots, spacing }
    }

    /// The tile that a read or a store goes through, which may be one of a bundle.
    fn tile(&mut self, slot: SweepOperand, variation: Variation) -> Staging {
        self.bundled.get(&slot).copied().unwrap_or_else(|| self.staging(variation))
    }

    fn allocate(&mut self, elements: usize) -> usize {
        self.start + self.arena.allocate(elements)
    }

    fn staging(&mut self, Variation { is_tall, is_wide }: Variation) -> Staging {
        let width = if is_wide { self.pitch } else { 1 };
        let offset = self.allocate(if is_tall { width * self.rows } else { width });
        Staging { offset, pitch: if is_tall { width } else { 0 }, is_wide, is_bundled: false }
    }
}
