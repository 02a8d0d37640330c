//! Runs one block of a sweep, tile by tile.
//!
//! Each `unsafe` function needs the task's frame to have the layouts that the nest was made for, and its
//! scratch and rows to be this thread's alone. Then every position of a tile is inside each buffer.

use std::ops::Range;
use std::sync::Arc;

use gradfuse_jit::{Code, Operand};
use smallvec::SmallVec;

use super::indexed::{Indices, Lookup};
use super::layout::{Address, Path, Task};
use super::nest::{MOST_COLUMNS, Nest, Route, Staging, Stream};
use super::transfer::{self, Grid, Results, Size};
use crate::array::Real;
use crate::graph::Fold;

/// What a read sees outside its windows.
static ZEROS: [f64; MOST_COLUMNS] = [0.0; MOST_COLUMNS];

struct Tile<'a, T> {
    nest: &'a Nest,
    task: &'a Task<'a, T>,
    /// The positions that it covers along each axis.
    ranges: &'a [Range<usize>],
}

/// The elements of a path that lie in a tile.
struct Patch<T> {
    grid: Grid<T>,
    indices: Option<Indices>,
    /// Along the tile's rows and columns: the positions before the first element, and those between two.
    skip: Size,
    period: Size,
}

impl Nest {
    /// The positions along `axis` of the group's `rows`.
    #[inline]
    fn bounds(&self, axis: usize, rows: &Range<usize>) -> Range<usize> {
        match axis == self.split.axis {
            true => rows.start * self.split.scale..rows.end * self.split.scale,
            false => 0..self.axes[axis].extent,
        }
    }

    /// The tile that starts at `start` along `axis`.
    #[inline]
    fn tile_from(&self, axis: usize, start: usize, end: usize) -> Range<usize> {
        let own = &self.axes[axis];
        let cut = own
            .cuts
            .get(own.cuts.partition_point(|&cut| cut <= start))
            .map_or(end, |&cut| cut.min(end));
        start..cut.min(start + own.tile)
    }

    /// `code` has one entry for each part.
    #[inline]
    pub unsafe fn run<T: Real>(&self, code: &[Arc<Code>], task: &Task<T>) {
        let table = task.scratch.wrapping_add(self.tables[1]).cast::<Operand>();
        // SAFETY: see the module's comment. The table has room for a part's operands.
        unsafe {
            let Some(operands) = &self.direct else { return self.run_tiles(code, task) };
            for (position, own) in operands.iter().enumerate() {
                let offset = own.offset + task.rows.start as isize * own.step;
                table.add(position).write(operand(
                    task.resolve(&own.address).wrapping_offset(offset),
                    own.row_stride,
                ));
            }
            code[0].call(table, self.bounds(0, &task.rows).len(), self.bounds(1, &task.rows).len());
        }
    }

    #[inline(never)]
    unsafe fn run_tiles<T: Real>(&self, code: &[Arc<Code>], task: &Task<T>) {
        let first = |axis: usize| {
            let bounds = self.bounds(axis, &task.rows);
            self.tile_from(axis, bounds.start, bounds.end)
        };
        let mut ranges: SmallVec<[Range<usize>; 6]> = SmallVec::new();
        (0..self.axes.len()).for_each(|axis| ranges.push(first(axis)));
        loop {
            // SAFETY: see the module's comment.
            unsafe { Tile { nest: self, task, ranges: &ranges }.run(code) };
            let end = |axis: usize| self.bounds(axis, &task.rows).end;
            let Some(axis) = (0..self.axes.len()).rfind(|&axis| ranges[axis].end < end(axis))
            else {
                return;
            };
            ranges[axis] = self.tile_from(axis, ranges[axis].end, end(axis));
            (axis + 1..self.axes.len()).for_each(|inner| ranges[inner] = first(inner));
        }
    }
}

fn operand<T>(start: *mut T, row_stride: isize) -> Operand {
    Operand { pointer: start.cast(), row_stride: row_stride.wrapping_mul(size_of::<T>() as isize) }
}

fn offset_at(strides: &[isize], ranges: &[Range<usize>]) -> isize {
    strides.iter().zip(ranges).map(|(stride, range)| stride * range.start as isize).sum()
}

impl<T: Real> Tile<'_, T> {
    fn size(&self) -> Size {
        let last = self.ranges.len() - 1;
        [self.ranges[last - 1].len(), self.ranges[last].len()]
    }

    /// The rows and columns that a kernel sees.
    fn kernel_size(&self) -> Size {
        let [rows, columns] = self.size();
        if self.nest.is_joined { [1, rows * columns] } else { [rows, columns] }
    }

    fn staged(&self, staging: Staging) -> Grid<T> {
        let start = self.task.scratch.wrapping_add(staging.offset);
        Grid { start, row_stride: staging.pitch as isize, column_stride: 1 }
    }

    #[inline]
    unsafe fn run(&self, code: &[Arc<Code>]) {
        let (nest, [rows, columns]) = (self.nest, self.kernel_size());
        // SAFETY: see the module's comment. The table has room for a part's operands.
        unsafe {
            if let [part] = &*nest.parts {
                let table = self.table(1);
                for (position, &stream) in part.operands.iter().enumerate() {
                    table.add(position).write(self.before(&nest.streams[stream]));
                }
                code[0].call(table, rows, columns);
            } else {
                self.run_parts(code);
            }
            let is_pending =
                |stream: &&Stream| !matches!(stream.route, Route::Direct | Route::Gather(_));
            nest.streams.iter().filter(is_pending).for_each(|stream| self.after(stream));
        }
    }

    fn table(&self, which: usize) -> *mut Operand {
        self.task.scratch.wrapping_add(self.nest.tables[which]).cast()
    }

    /// Readies each stream once, however many of the parts use it.
    #[inline(never)]
    unsafe fn run_parts(&self, code: &[Arc<Code>]) {
        let (nest, [rows, columns], [whole, own]) =
            (self.nest, self.kernel_size(), [0, 1].map(|which| self.table(which)));
        // SAFETY: see the module's comment. The tables have room for these operands.
        unsafe {
            for (position, stream) in nest.streams.iter().enumerate() {
                whole.add(position).write(self.before(stream));
            }
            for (position, &carrier) in (nest.streams.len()..).zip(&nest.carriers) {
                whole
                    .add(position)
                    .write(operand(self.staged(carrier).start, carrier.pitch as isize));
            }
            for (part, code) in nest.parts.iter().zip(code) {
                for (position, &from) in part.operands.iter().enumerate() {
                    own.add(position).write(whole.add(from).read());
                }
                code.call(own, rows, columns);
            }
        }
    }

    /// The elements of a path with no windows, indices aside, in the buffer at `address`.
    #[inline]
    fn grid(&self, path: &Path, address: &Address) -> Grid<T> {
        let (strides, last) = (&*path.strides, self.ranges.len() - 1);
        let start = self
            .task
            .resolve(address)
            .wrapping_offset(path.offset + offset_at(strides, self.ranges));
        Grid { start, row_stride: strides[last - 1], column_stride: strides[last] }
    }

    /// `None` where the tile is outside a window.
    fn patch(&self, path: &Path) -> Option<Patch<T>> {
        let last = self.ranges.len() - 1;
        let (mut skip, mut period) = ([0; 2], [1; 2]);
        let index_strides = path.index.as_ref().map(|index| &*index.strides);
        let mut offsets = [Some(&*path.strides), index_strides]
            .map(|strides| strides.map_or(0, |strides| offset_at(strides, self.ranges)));
        for window in &path.windows {
            let range = &self.ranges[window.axis];
            let ahead = range.start.checked_sub(window.first)?;
            let counter = if window.period == 1 { ahead } else { ahead.div_ceil(window.period) };
            let position = window.first + counter * window.period;
            if counter >= window.count || position >= range.end {
                return None;
            }
            // Along a window's axis, strides count the positions inside it.
            let outside = (range.start - counter) as isize;
            offsets[0] -= outside * path.strides[window.axis];
            offsets[1] -= index_strides.map_or(0, |strides| outside * strides[window.axis]);
            if let Some(side) = (window.axis + 1).checked_sub(last) {
                (skip[side], period[side]) = (position - range.start, window.period);
            }
        }
        let start = self.task.resolve(&path.address).wrapping_offset(path.offset + offsets[0]);
        let grid =
            Grid { start, row_stride: path.strides[last - 1], column_stride: path.strides[last] };
        let indices = path.index.as_ref().map(|index| {
            let array = self.task.frame.workspace.wrapping_add(index.array).cast::<u32>();
            let start = array.wrapping_offset(index.offset + offsets[1]);
            let grid = Grid {
                start,
                row_stride: index.strides[last - 1],
                column_stride: index.strides[last],
            };
            Indices { grid, step: index.step }
        });
        Some(Patch { grid, indices, skip, period })
    }

    /// Does what a stream needs before the kernels, and gives their operand for it.
    #[inline(always)]
    unsafe fn before(&self, Stream { path, route }: &Stream) -> Operand {
        let grid = match *route {
            Route::Direct if path.windows.is_empty() && path.index.is_none() => {
                self.grid(path, &path.address)
            }
            // SAFETY: see the module's comment.
            Route::Direct | Route::Gather(_) => unsafe { self.fetch(path, *route) },
            Route::Merge(staging @ Staging { pitch: 0, .. }, fold, _) => {
                // SAFETY: see the module's comment.
                unsafe {
                    transfer::fill(self.staged(staging).start, self.size()[1], fold.identity())
                };
                self.staged(staging)
            }
            Route::Spread(staging) | Route::Merge(staging, ..) | Route::Scatter(staging, _) => {
                self.staged(staging)
            }
        };
        operand(grid.start, grid.row_stride)
    }

    #[inline(never)]
    unsafe fn fetch(&self, path: &Path, route: Route) -> Grid<T> {
        let Some(Patch { mut grid, indices, skip, period }) = self.patch(path) else {
            return Grid {
                start: ZEROS.as_ptr().cast_mut().cast(),
                row_stride: 0,
                column_stride: 1,
            };
        };
        let Route::Gather(staging) = route else {
            // SAFETY: see the module's comment. An index that is not gathered is one for the whole tile.
            let shift =
                indices.map_or(0, |indices| unsafe { *indices.grid.start } as isize * indices.step);
            grid.start = grid.start.wrapping_offset(shift);
            return grid;
        };
        let (tile, [rows, columns]) = (self.staged(staging), self.size());
        let size =
            [if staging.pitch == 0 { 1 } else { rows }, if staging.is_wide { columns } else { 1 }];
        let inside = [0, 1].map(|side| (size[side] - skip[side]).div_ceil(period[side]));
        let row_stride = tile.row_stride * period[0] as isize;
        let spaced = Grid {
            start: tile.at(skip[0], skip[1]),
            row_stride,
            column_stride: period[1] as isize,
        };
        // SAFETY: see the module's comment. No tile reaches past the end of a window that it meets.
        unsafe {
            if period != [1, 1] {
                (0..size[0]).for_each(|row| transfer::fill(tile.at(row, 0), size[1], 0.0));
            }
            match indices {
                Some(indices) => Lookup::new(grid, indices, spaced, inside).gather(),
                None => transfer::copy(grid, spaced, inside),
            }
        }
        tile
    }

    #[inline(never)]
    unsafe fn after(&self, Stream { path, route }: &Stream) {
        let errors = |address: Option<Address>| address.map(|address| self.grid(path, &address));
        // SAFETY: see the module's comment.
        unsafe {
            match *route {
                Route::Direct | Route::Gather(_) => {}
                Route::Spread(staging) => transfer::copy(
                    self.staged(staging),
                    self.grid(path, &path.address),
                    self.size(),
                ),
                Route::Merge(staging, fold, address) => {
                    self.merge(path, staging, fold, errors(address))
                }
                Route::Scatter(staging, address) => {
                    if let Some(Patch { grid, indices: Some(indices), .. }) = self.patch(path) {
                        let errors = self.grid(path, &address).start;
                        Lookup::new(grid, indices, self.staged(staging), self.size())
                            .scatter(errors);
                    }
                }
            }
        }
    }

    unsafe fn merge(&self, path: &Path, staging: Staging, fold: Fold, errors: Option<Grid<T>>) {
        let (mut is_first, mut is_last) = (true, true);
        for axis in (0..self.ranges.len()).filter(|&axis| path.strides[axis] == 0) {
            let whole = self.nest.bounds(axis, &self.task.chunk_rows);
            is_first &= self.ranges[axis].start == whole.start;
            is_last &= self.ranges[axis].end == whole.end;
        }
        let (terms, to, [rows, columns]) =
            (self.staged(staging), self.grid(path, &path.address), self.size());
        let (runs, count, stride) = match (staging.is_wide, to.row_stride) {
            (true, 0) => (1, columns, to.column_stride),
            (true, _) => (rows, columns, to.column_stride),
            (false, 0) => (1, 1, 1),
            (false, _) => (1, rows, to.row_stride),
        };
        // SAFETY: see the module's comment.
        unsafe {
            if !staging.is_wide && to.row_stride == 0 {
                *terms.start = (1..rows)
                    .fold(*terms.start, |all, row| transfer::combine(fold, all, *terms.at(row, 0)));
            }
            for run in 0..runs {
                let results = Results {
                    start: to.at(run, 0),
                    errors: errors.map(|errors| errors.at(run, 0)),
                    stride,
                    count,
                };
                if is_first {
                    results.begin(terms.at(run, 0))
                } else {
                    results.merge(fold, terms.at(run, 0))
                }
                if is_last {
                    results.end();
                }
            }
        }
    }
}
