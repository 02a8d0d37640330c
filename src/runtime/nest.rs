//! A sweep made ready to run: its tiles, how each operand reaches the kernels, and the kernels.
//!
//! Kernels see only rows that are contiguous or uniform. Any other operand goes through a tile of
//! scratch that stays in the first-level cache. Short rows may be joined into one, to fill the vectors.

use gradfuse_jit::Operand;
use gradfuse_jit::ir::{Layout, Sink};

use super::chunks::{Cuts, Vectors};
use super::layout::{Address, Arena, Base, LINE, Partials, Path};
use super::loops::{Loops, Split, TRANSPOSED_ROWS};
use super::parts::{self, Part};
use super::pool::ALIGNMENT;
use crate::fusion::{Body, fold_primitive};
use crate::graph::Fold;

/// How many terms one accumulator adds plainly inside a tile.
const TILE_TERMS: usize = 128;
/// How many results of tiles are added plainly. More carry their rounding errors.
const PLAIN_MERGES: usize = 48;
/// What the scratch tiles of a sweep should fit in.
const STAGING_BYTES: usize = 24 << 10;
/// The most columns of a tile that has windows or scratch.
pub const MOST_COLUMNS: usize = 4096;

pub struct Axis {
    pub extent: usize,
    /// The most positions in one tile.
    pub tile: usize,
    /// Sorted positions that no tile crosses, so that each lies inside a window or outside it.
    pub cuts: Vec<usize>,
}

/// A tile of scratch.
#[derive(Clone, Copy, Debug)]
pub struct Staging {
    pub offset: usize,
    /// 0 where all rows are one.
    pub pitch: usize,
    /// Whether it has an element for each column, or one for each row.
    pub is_wide: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// The kernel uses the buffer itself.
    Direct,
    /// Copied into scratch before the kernel.
    Gather(Staging),
    /// Copied out of scratch after it.
    Spread(Staging),
    /// Folded into the buffer after it. A sum may keep its rounding errors in a second buffer.
    Merge(Staging, Fold, Option<Address>),
    /// Added to the buffer at its indices, with the rounding errors in a second buffer.
    Scatter(Staging, Address),
}

pub struct Stream {
    pub path: Path,
    pub route: Route,
}

pub struct Nest {
    /// Outermost first. The last two are a tile's rows and columns.
    pub axes: Vec<Axis>,
    pub split: Split,
    /// Whether a kernel takes a tile's rows end to end, as one long row.
    pub is_joined: bool,
    /// The reads, then the writes.
    pub streams: Vec<Stream>,
    /// The tiles that carry values between parts.
    pub carriers: Vec<Staging>,
    pub parts: Vec<Part>,
    /// The places in scratch of the operands of the whole sweep, and of those of one part.
    pub tables: [usize; 2],
    /// The end of the scratch that it uses.
    pub scratch: usize,
    /// The operands of its one kernel, if one call covers a block and needs no staging.
    pub direct: Option<Vec<Direct>>,
}

/// An operand that a kernel uses where it lies.
pub struct Direct {
    pub address: Address,
    /// How far it moves for each row of the group, and for each row of the tile.
    pub step: isize,
    pub row_stride: isize,
    pub offset: isize,
}

impl Nest {
    fn direct_operands(&self, block_rows: usize) -> Option<Vec<Direct>> {
        let ([part], [_, _], false) = (&*self.parts, &*self.axes, self.is_joined) else {
            return None;
        };
        let is_covered = |(axis, own): (usize, &Axis)| {
            own.tile
                >= if axis == self.split.axis { block_rows * self.split.scale } else { own.extent }
        };
        let is_plain = |Stream { path, route }: &Stream| {
            matches!(route, Route::Direct) && path.windows.is_empty() && path.index.is_none()
        };
        let direct = |&stream: &usize| {
            let Path { address, offset, ref strides, .. } = self.streams[stream].path;
            Direct {
                address,
                offset,
                step: strides[self.split.axis] * self.split.scale as isize,
                row_stride: strides[0],
            }
        };
        (self.axes.iter().enumerate().all(is_covered) && self.streams.iter().all(is_plain))
            .then(|| part.operands.iter().map(direct).collect())
    }
}

/// What the scheduler has decided about a write.
#[derive(Clone, Copy)]
pub struct Target {
    pub fold: Option<Fold>,
    /// The elements of its buffer.
    pub size: usize,
    /// Its buffer is aligned, large, and not read again.
    pub may_bypass_cache: bool,
}

/// Makes room in the workspace, given the size of an array and how many of them.
pub type Reserve<'a> = &'a mut dyn FnMut(usize, usize) -> Partials;

pub struct Draft<'a> {
    pub loops: Loops,
    pub body: &'a Body,
    pub targets: &'a [Target],
    pub cuts: Cuts,
    pub vectors: Vectors,
}

impl Draft<'_> {
    /// Its scratch starts at `scratch`.
    pub fn finish(self, scratch: usize, reserve: Reserve) -> Nest {
        let reads = self.loops.paths.len() - self.targets.len();
        let columns = self.loops.extents.len() - 1;
        let is_joined = self.loops.is_joined;
        let layout = |path: &Path| match self.variation(path) {
            [_, true] => Layout::Contiguous,
            [_, false] => Layout::Uniform,
        };
        let layouts: Vec<Layout> = self.loops.paths[..reads].iter().map(layout).collect();
        let sinks: Vec<Sink> =
            self.writes().map(|(path, target)| self.sink(path, target)).collect();
        let (parts, carriers) = parts::split(self.body, self.vectors.float, &layouts, &sinks);
        let axes = self.axes(carriers);
        let mut tiles = Tiles {
            arena: Arena::default(),
            start: scratch,
            rows: axes[columns - 1].tile,
            pitch: if is_joined { axes[columns].tile } else { Arena::pitch(axes[columns].tile) },
        };
        let mut routes: Vec<Route> = Vec::new();
        for path in &self.loops.paths[..reads] {
            let [is_tall, is_wide] = self.variation(path);
            let staged = self.is_staged(path).then(|| tiles.staging(is_tall, is_wide));
            routes.push(staged.map_or(Route::Direct, Route::Gather));
        }
        for (path, target) in self.writes() {
            routes.push(self.write_route(path, target, &axes, &mut tiles, reserve));
        }
        let carriers: Vec<Staging> = (0..carriers).map(|_| tiles.staging(true, true)).collect();
        let operand = size_of::<Operand>() / self.vectors.float.bytes();
        let longest = parts.iter().map(|part| part.operands.len()).max().unwrap_or(0);
        let tables = [routes.len() + carriers.len(), longest]
            .map(|count| scratch + tiles.arena.allocate(count * operand));
        let split = self.loops.split.unwrap_or(Split { axis: 0, scale: 1 });
        let streams = self
            .loops
            .paths
            .into_iter()
            .zip(routes)
            .map(|(path, route)| Stream { path, route })
            .collect();
        let scratch = scratch + tiles.arena.size;
        let nest = Nest {
            axes,
            split,
            is_joined,
            streams,
            carriers,
            parts,
            tables,
            scratch,
            direct: None,
        };
        Nest { direct: nest.direct_operands(self.cuts.block_rows), ..nest }
    }

    fn writes(&self) -> impl Iterator<Item = (&Path, &Target)> {
        self.loops.paths[self.loops.paths.len() - self.targets.len()..].iter().zip(self.targets)
    }

    /// The axes of a tile's rows and columns.
    fn tile_axes(&self) -> (usize, usize) {
        (self.loops.extents.len() - 2, self.loops.extents.len() - 1)
    }

    /// Whether a kernel sees a path change from row to row of the tile, and from column to column.
    fn variation(&self, path: &Path) -> [bool; 2] {
        let (rows, columns) = self.tile_axes();
        let [down, along] = [rows, columns].map(|axis| path.varies(axis));
        if self.loops.is_joined { [down || along; 2] } else { [down, along] }
    }

    fn is_staged(&self, path: &Path) -> bool {
        let (rows, columns) = self.tile_axes();
        if self.loops.is_joined {
            return !self.loops.joins(path, rows, columns);
        }
        !matches!(path.strides[columns], 0 | 1)
            || path.is_irregular(columns)
            || path.is_irregular(rows)
    }

    fn sink(&self, path: &Path, target: &Target) -> Sink {
        let (rows, columns) = self.tile_axes();
        match target.fold.filter(|_| path.index.is_none()).map(fold_primitive) {
            Some(fold) if path.strides[columns] == 0 => Sink::FoldRow(fold),
            Some(fold) if path.strides[rows] == 0 => Sink::Accumulate(fold),
            None if target.may_bypass_cache
                && path.index.is_none()
                && self.has_aligned_rows(path) =>
            {
                Sink::Stream
            }
            _ => Sink::Store,
        }
    }

    /// Whether every row that a kernel writes starts on a cache line, given that the buffer does.
    fn has_aligned_rows(&self, path: &Path) -> bool {
        let (line, (rows, columns)) = (ALIGNMENT / self.vectors.float.bytes(), self.tile_axes());
        let is_aligned = |elements: isize| elements.unsigned_abs().is_multiple_of(line);
        // The axis along which a kernel's row runs, and is cut into blocks and tiles.
        let along = if self.loops.is_joined { rows } else { columns };
        let starts = self.loops.split.filter(|split| split.axis == along).map_or([0; 2], |split| {
            [self.cuts.chunk_rows, self.cuts.block_rows]
                .map(|rows| (rows * split.scale) as isize * path.strides[along])
        });
        let mut windows = self.loops.paths.iter().flat_map(|path| &path.windows);
        let outer = path.strides[..along].iter().copied();
        path.strides[columns] == 1
            && !(self.loops.is_joined && self.is_staged(path))
            && windows.all(|window| window.axis != columns)
            && outer.chain(starts).chain([path.address.offset + path.offset]).all(is_aligned)
    }

    fn axes(&self, carriers: usize) -> Vec<Axis> {
        let (rows, columns) = self.tile_axes();
        let (height, width) = self.tile_shape(carriers);
        let axis = |(axis, &extent): (usize, &usize)| {
            let windows = self
                .loops
                .paths
                .iter()
                .flat_map(|path| &path.windows)
                .filter(|window| window.axis == axis);
            let ends = windows.flat_map(|window| {
                [window.first, window.first + window.period * (window.count - 1) + 1]
            });
            let mut cuts: Vec<usize> = ends.filter(|&end| 0 < end && end < extent).collect();
            cuts.sort_unstable();
            cuts.dedup();
            let tile = if axis == columns {
                width
            } else if axis == rows {
                height
            } else {
                1
            };
            Axis { extent, tile, cuts }
        };
        self.loops.extents.iter().enumerate().map(axis).collect()
    }

    fn tile_shape(&self, carriers: usize) -> (usize, usize) {
        let (rows, columns) = self.tile_axes();
        let [mut height, mut width] =
            [rows, columns].map(|axis| self.loops.span(axis, self.cuts.block_rows));
        let (paths, reads) = (&self.loops.paths, self.loops.paths.len() - self.targets.len());
        let mut full_tiles =
            carriers + paths[..reads].iter().filter(|path| self.is_staged(path)).count();
        for (path, target) in self.writes() {
            match self.sink(path, target) {
                Sink::FoldRow(_) => width = width.min(TILE_TERMS * self.vectors.lanes),
                Sink::Accumulate(_) => width = width.min(MOST_COLUMNS / 4),
                Sink::Store | Sink::Stream => {
                    full_tiles += usize::from(target.fold.is_some() || self.is_staged(path))
                }
            }
            if target.fold.is_some() {
                height = height.min(TILE_TERMS);
            }
        }
        if paths.iter().any(|path| !path.windows.is_empty()) {
            width = width.min(MOST_COLUMNS);
        }
        if let Some(elements) = (STAGING_BYTES / self.vectors.float.bytes()).checked_div(full_tiles)
        {
            let elements = elements.max(4 * LINE);
            if self.loops.is_joined {
                return (height.min((elements / width).max(1).next_multiple_of(LINE)), width);
            }
            // Enough rows to use whole cache lines of an operand that runs across them.
            width = width.min((elements / height.min(TRANSPOSED_ROWS)).next_multiple_of(4 * LINE));
            height = height.min((elements / width).max(1).next_power_of_two());
        }
        (height, width)
    }

    fn write_route(
        &self,
        path: &Path,
        target: &Target,
        axes: &[Axis],
        tiles: &mut Tiles,
        reserve: Reserve,
    ) -> Route {
        let (rows, columns) = self.tile_axes();
        let Some(fold) = target.fold else {
            return if self.is_staged(path) {
                Route::Spread(tiles.staging(true, true))
            } else {
                Route::Direct
            };
        };
        let in_chunk = |axis: usize| self.loops.span(axis, self.cuts.chunk_rows);
        if path.index.is_some() {
            // Whatever the average, one element may get all the terms.
            let errors = self.errors(path, target, tiles, reserve);
            return Route::Scatter(tiles.staging(true, true), errors);
        }
        let tiles_along = |axis: usize| {
            let block = self.loops.span(axis, self.cuts.block_rows);
            in_chunk(axis).div_ceil(block) * block.div_ceil(axes[axis].tile) + axes[axis].cuts.len()
        };
        let merges: usize =
            (0..axes.len()).filter(|&axis| path.strides[axis] == 0).map(tiles_along).product();
        let is_row_fold = path.strides[columns] == 0;
        if is_row_fold && merges == 1 && (path.strides[rows] != 0 || axes[rows].extent == 1) {
            return Route::Direct;
        }
        let staging = tiles.staging(is_row_fold || path.strides[rows] != 0, !is_row_fold);
        let is_long = fold == Fold::Sum && merges > PLAIN_MERGES;
        Route::Merge(staging, fold, is_long.then(|| self.errors(path, target, tiles, reserve)))
    }

    /// Room for the rounding errors of a sum, laid out as the sum is.
    fn errors(&self, path: &Path, target: &Target, tiles: &mut Tiles, reserve: Reserve) -> Address {
        let own = path.address;
        if own.base == Base::Scratch {
            return Address {
                offset: (tiles.start + tiles.arena.allocate(target.size)) as isize,
                ..own
            };
        }
        let first = reserve(target.size, own.partials.map_or(1, |_| self.cuts.chunks()));
        let others = Partials { offset: first.offset.wrapping_add(first.pitch), ..first };
        Address {
            partials: own.partials.map(|_| others),
            ..Address::new(Base::Workspace, first.offset)
        }
    }
}

/// Hands out the scratch tiles of one sweep.
struct Tiles {
    arena: Arena,
    start: usize,
    rows: usize,
    /// From one row of a wide tile to the next.
    pitch: usize,
}

impl Tiles {
    fn staging(&mut self, is_tall: bool, is_wide: bool) -> Staging {
        let width = if is_wide { self.pitch } else { 1 };
        let offset =
            self.start + self.arena.allocate(if is_tall { width * self.rows } else { width });
        Staging { offset, pitch: if is_tall { width } else { 0 }, is_wide }
    }
}
