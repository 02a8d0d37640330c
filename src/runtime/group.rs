//! Runs one group: its chunks on threads, each block through every step, and then the partials.

use std::sync::Arc;

use gradfuse_jit::Code;

use super::clock::{Clock, Lap};
use super::executor::Crew;
use super::frame::{Block, Frame};
use super::grid::{GridMut, Lattice, Size};
use super::halt::CALLER;
use super::totals::Totals;
use super::{matmul, routine, sweep, threads};
use crate::element::Real;
use crate::schedule::{ScheduledGroup, ScheduledStep, SharedResult, copy_chunks};

/// `code` starts with that of the group's kernels, and the frame has scratch for the `crew`. Each step
/// has a clock, or none has. The shared results are left to [`combine`].
#[inline]
pub fn run<T: Real>(
    group: &ScheduledGroup,
    code: &[Arc<Code>],
    clocks: &[Clock],
    frame: &Frame,
    crew: Crew,
) {
    let run_chunk = |chunk: usize, thread: usize| {
        let start = chunk * group.cuts.chunk_rows;
        let end = group.cuts.rows.min(start + group.cuts.chunk_rows);
        let scratch = frame.scratch::<T>(thread);
        let block =
            Block { frame, thread, scratch, chunk, chunk_rows: start..end, rows: start..start };
        run_blocks(group, code, clocks, block);
    };
    if group.cuts.chunk_rows == group.cuts.rows {
        return run_chunk(0, CALLER);
    }
    threads::for_each(group.cuts.chunks(), crew, &frame.halt, &run_chunk);
}

/// Moves `block`, which starts with no rows, along its chunk.
fn run_blocks<T: Real>(
    group: &ScheduledGroup,
    code: &[Arc<Code>],
    clocks: &[Clock],
    mut block: Block<T>,
) {
    let end = block.chunk_rows.end;
    while block.rows.end < end {
        block.rows = block.rows.end..end.min(block.rows.end + group.cuts.block_rows);
        let mut code = code;
        for (position, step) in group.steps.iter().enumerate() {
            let _lap = clocks.get(position).map(Lap::new);
            match step {
                ScheduledStep::Sweep(tiled) => sweep::run(tiled, code, &block),
                ScheduledStep::Matmul(product) => matmul::run(product, &block),
                ScheduledStep::Routine(call) => routine::run(call, &block),
            }
            if block.frame.halt.is_due() {
                return;
            }
            code = &code[step.kernels().len()..];
        }
    }
}

/// The copy that a block's chunk has of a shared result, as one row.
fn chunk_copy<T: Real>(shared: &SharedResult, block: &Block<T>) -> GridMut<T> {
    let lattice =
        Lattice { start: block.resolve(&shared.address), row_stride: 0, column_stride: 1 };
    // SAFETY: a shared result is dense, and the schedule gives each chunk a whole copy of its own.
    unsafe { GridMut::new(lattice, Size { rows: 1, columns: shared.size }) }
}

/// Once every chunk has ended, folds their copies into the first, pairwise and always in one order.
pub fn combine<T: Real>(shared: &SharedResult, frame: &Frame, chunks: usize, crew: Crew) {
    let pieces = copy_chunks(shared.size.saturating_mul(chunks - 1));
    threads::for_each(pieces, crew, &frame.halt, &|piece, thread| {
        let length = shared.size.div_ceil(pieces);
        let start = shared.size.min(piece * length);
        let size = Size { rows: 1, columns: length.min(shared.size - start) };
        let copy = |chunk| {
            let scratch = frame.scratch::<T>(thread);
            let block = Block { frame, thread, scratch, chunk, chunk_rows: 0..0, rows: 0..0 };
            chunk_copy(shared, &block).part(0, start, size)
        };
        for gap in (0..chunks.next_power_of_two().ilog2()).map(|level| 1 << level) {
            for chunk in (0..chunks - gap).step_by(2 * gap) {
                Totals { values: copy(chunk), errors: None }.merge(shared.fold, *copy(chunk + gap));
            }
        }
        frame.halt.is_due_after(thread, size.columns * chunks);
    });
}
