//! Runs a recurrence: each block of its lanes through all steps, a segment of them at a time.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gradfuse_jit::{Code, Operand};
use smallvec::SmallVec;

use super::clock::{Clock, Lap};
use super::compiled::Call;
use super::grid::{Grid, GridMut, Lattice, Size, copy_rows};
use super::halt::Halt;
use super::sequence::Homes;
use super::{cache, threads, transfer};
use crate::diagnostic::Result;
use crate::element::{DType, Real};
use crate::flat::index::unravel;
use crate::schedule::stages::{Port, Recurrence};

pub struct CompiledRecurrence {
    pub recurrence: Recurrence,
    code: OnceLock<Arc<Code>>,
    /// Only a profile starts it.
    clock: OnceLock<Clock>,
}

impl CompiledRecurrence {
    pub fn new(recurrence: Recurrence) -> Self {
        CompiledRecurrence { recurrence, code: OnceLock::new(), clock: OnceLock::new() }
    }

    /// Has every later call add its time to this clock.
    pub fn start_clock(&self) -> &Clock {
        self.clock.get_or_init(Clock::default)
    }

    pub fn code(&self) -> Result<&Code> {
        if let Some(code) = self.code.get() {
            return Ok(code);
        }
        let code = cache::code(&self.recurrence.kernel, self.recurrence.vectors.width)?;
        Ok(self.code.get_or_init(|| code))
    }

    /// # Safety
    /// Its arrays are among the `homes`, whose workspace has scratch for each thread of the call.
    pub(super) unsafe fn run(&self, call: Call, homes: Homes) -> Result<()> {
        let (recurrence, code, halt) = (&self.recurrence, self.code()?, &Halt::new());
        let blocks = recurrence.columns().div_ceil(recurrence.block);
        let instructions = recurrence.instructions();
        threads::for_each(recurrence.chunks, call.crew, halt, &|chunk, thread| {
            let _lap = self.clock.get().map(Lap::new);
            let scratch = homes.workspace().wrapping_add(thread * recurrence.scratch);
            let must_stop = |vectors: usize| halt.is_due_after(thread, vectors * instructions);
            for number in
                chunk * blocks / recurrence.chunks..(chunk + 1) * blocks / recurrence.chunks
            {
                let start = number * recurrence.block;
                let columns = start..recurrence.columns().min(start + recurrence.block);
                let block = Columns { recurrence, code, homes, scratch, columns };
                match recurrence.vectors.dtype {
                    _ if halt.is_due() => return,
                    DType::F32 => block.run::<f32>(&must_stop),
                    DType::F64 => block.run::<f64>(&must_stop),
                }
            }
        });
        halt.outcome()
    }
}

/// Some columns of a recurrence. While it exists, no other thread has them or its scratch.
struct Columns<'a> {
    recurrence: &'a Recurrence,
    code: &'a Code,
    homes: Homes<'a>,
    scratch: *mut u8,
    columns: Range<usize>,
}

impl Columns<'_> {
    /// `must_stop` is told of the vectors that have been computed, and says whether the call is to end.
    fn run<T: Real>(&self, must_stop: &dyn Fn(usize) -> bool) {
        let Recurrence { reads, writes, block, is_padded, segment, site, vectors, .. } =
            self.recurrence;
        let width = if *is_padded { *block } else { self.columns.len() };
        let ports = |ports: &'_ [Port], has_steps: bool, each: &dyn Fn(&Port, usize)| {
            let staged = ports.iter().filter(|port| port.step.is_some() == has_steps);
            staged.for_each(|port| port.tile.into_iter().for_each(|tile| each(port, tile)));
        };
        ports(reads, false, &|port, tile| self.fetch::<T>(port, tile, 0..1));
        let mut table: SmallVec<[Operand; 32]> = SmallVec::new();
        let count = site.run.of.count;
        for start in (0..count).step_by(*segment) {
            let steps = start..count.min(start + segment);
            ports(reads, true, &|port, tile| self.fetch::<T>(port, tile, steps.clone()));
            table.clear();
            table.extend(reads.iter().chain(writes).map(|port| self.operand::<T>(port, start)));
            // SAFETY: each operand has these rows and columns, in a tile or in place. Only the tile of a carry
            // is both read and written, as its sink allows.
            unsafe { self.code.call(table.as_mut_ptr(), steps.len(), width) };
            ports(writes, true, &|port, tile| self.deliver::<T>(port, tile, steps.clone()));
            if must_stop(steps.len() * width.div_ceil(vectors.lanes)) {
                return;
            }
        }
        ports(writes, false, &|port, tile| self.deliver::<T>(port, tile, 0..1));
    }

    fn operand<T>(&self, port: &Port, step: usize) -> Operand {
        let lattice = match port.tile {
            Some(tile) => self.tile::<T>(tile),
            None => self.array(port, step, self.columns.start as isize * port.walk.stride()),
        };
        let row_stride = port.step.map_or(0, |_| lattice.row_stride * size_of::<T>() as isize);
        Operand { pointer: lattice.start.cast(), row_stride }
    }

    fn tile<T>(&self, tile: usize) -> Lattice<T> {
        let start = self.scratch.cast::<T>().wrapping_add(tile);
        Lattice { start, row_stride: self.recurrence.block as isize, column_stride: 1 }
    }

    /// The run of columns that starts `offset` elements into the row for this `step`.
    fn array<T>(&self, port: &Port, step: usize, offset: isize) -> Lattice<T> {
        let row_stride = port.step.unwrap_or(0);
        let start = self.homes.find(&port.array).cast::<T>();
        let start = start.wrapping_offset(step as isize * row_stride + offset);
        Lattice { start, row_stride, column_stride: port.walk.stride() }
    }

    /// The rows of a tile for so many `steps`.
    fn whole_tile<T: Copy>(&self, tile: usize, steps: usize) -> GridMut<T> {
        // SAFETY: a tile has a row for each step of a segment, and the scratch is this block's.
        unsafe {
            GridMut::new(self.tile(tile), Size { rows: steps, columns: self.recurrence.block })
        }
    }

    fn fetch<T: Real>(&self, port: &Port, tile: usize, steps: Range<usize>) {
        let tile = self.whole_tile::<T>(tile, steps.len());
        for (columns, offset) in port.walk.runs(self.columns.clone()) {
            let size = Size { rows: steps.len(), columns: columns.len() };
            // SAFETY: the walk was made from the array's layout, and nothing writes the array.
            let from = unsafe { Grid::new(self.array(port, steps.start, offset), size) };
            transfer::copy(from, tile.part(0, columns.start - self.columns.start, size));
        }
        let (used, column) = (self.columns.len(), Size { rows: steps.len(), columns: 1 });
        for padding in (used..self.recurrence.block).filter(|_| self.recurrence.is_padded) {
            copy_rows(
                *tile.part(0, used - 1, column).transposed(),
                tile.part(0, padding, column).transposed(),
            );
        }
    }

    /// A result that lacks an axis of the lanes is the same all along it, and only the first column writes it.
    fn deliver<T: Real>(&self, port: &Port, tile: usize, steps: Range<usize>) {
        let tile = self.whole_tile::<T>(tile, steps.len());
        let is_first = |column: usize| {
            let position = unravel(column, &self.recurrence.lanes);
            position.iter().zip(&port.strides).all(|(&at, &stride)| at == 0 || stride != 0)
        };
        for (columns, offset) in
            port.walk.runs(self.columns.clone()).filter(|(run, _)| is_first(run.start))
        {
            let size = Size {
                rows: steps.len(),
                columns: if port.walk.stride() == 0 { 1 } else { columns.len() },
            };
            // SAFETY: the walk was made from the array's layout, and no other column has these elements.
            let to = unsafe { GridMut::new(self.array(port, steps.start, offset), size) };
            transfer::copy(*tile.part(0, columns.start - self.columns.start, size), to);
        }
    }
}
