//! How a group's rows are cut into chunks for threads, and chunks into blocks for the cache.
//!
//! The cuts never depend on the number of threads, so neither do the bits of a sum.

use gradfuse_jit::{Width, ir, math};

use super::memory::LINE;
use crate::costs::chunks::{
    BLOCK_BYTES, BYTE_TIME, CHUNK_TIME, INDEXED_TIME, INSTRUCTION_TIME, LARGE_MATMUL_ROWS,
    LARGE_OPERAND, LARGE_PARTIALS, MATMUL_DEPTH, MATMUL_INSTRUCTIONS, MATMUL_ROWS,
    MOST_BLOCK_BYTES, PARTIAL_BYTES, PARTIAL_SHARE, PARTIAL_TIME, ROUTINE_INSTRUCTIONS,
    ROUTINE_ROWS, TURNED_BYTE_TIME,
};
use crate::element::DType;
use crate::fusion::{Access, Plan, Step, Work};
use crate::shape;

pub const MOST_CHUNKS: usize = 64;

/// What kernels compute on.
#[derive(Clone, Copy)]
pub struct Vectors {
    pub dtype: DType,
    pub float: ir::Float,
    pub width: Width,
    pub lanes: usize,
}

impl Vectors {
    pub fn new(dtype: DType, width: Width) -> Vectors {
        let float = match dtype {
            DType::F32 => ir::Float::F32,
            DType::F64 => ir::Float::F64,
        };
        Vectors { dtype, float, width, lanes: width.bytes() / dtype.bytes() }
    }

    /// The elements that hold `count` values of another type.
    pub fn room_for<T>(self, count: usize) -> usize {
        count.saturating_mul(size_of::<T>()).div_ceil(self.float.bytes())
    }
}

/// The vector instructions for one vector of a step's domain.
pub fn instructions(step: &Step, float: ir::Float) -> usize {
    match &step.work {
        Work::Sweep(expression) => {
            let cost = |instruction| math::cost(instruction, float) as usize;
            expression.instructions.iter().map(cost).sum::<usize>() + step.writes.len()
        }
        Work::Matmul => MATMUL_INSTRUCTIONS * step.reads.len() / 2,
        Work::Routine { routine, cores, .. } => {
            let rows = if routine.is_on_matrices() { step.domain[cores[0].start] } else { 0 };
            ROUTINE_INSTRUCTIONS * (1 + rows / ROUTINE_ROWS)
        }
    }
}

/// Roughly how many nanoseconds a step takes on one thread.
pub fn time(plan: &Plan, step: &Step, vectors: Vectors) -> f64 {
    let size = step.size();
    let traffic = step.accesses().map(|access| match access.index {
        Some(_) => size as f64 * INDEXED_TIME,
        None => {
            let byte_time =
                if is_turned(plan, step, access) { TURNED_BYTE_TIME } else { BYTE_TIME };
            plan[access.buffer].size().min(size) as f64 * vectors.float.bytes() as f64 * byte_time
        }
    });
    let arithmetic = size as f64 / vectors.lanes as f64 * instructions(step, vectors.float) as f64;
    traffic.sum::<f64>() + arithmetic * INSTRUCTION_TIME
}

/// Whether a sweep meets the elements of a buffer in another order than they lie in.
fn is_turned(plan: &Plan, step: &Step, access: &Access) -> bool {
    let (_, strides) =
        shape::view_strides(&plan[access.buffer].strides, &access.picks, step.domain.len());
    matches!(step.work, Work::Sweep(_))
        && strides.last().is_some_and(|last| last.unsigned_abs() > LINE)
}

/// How many chunks `time` is worth, if each has partial results of so many elements.
pub fn count(time: f64, partial_elements: usize, vectors: Vectors) -> usize {
    let partial_elements = partial_elements.max(1);
    let affordable = time / (partial_elements as f64 * PARTIAL_TIME);
    // A second chunk can halve the time, so it is worth a larger share.
    let by_time =
        (affordable * PARTIAL_SHARE).max((affordable / 3.0).min(2.0)).min(time / CHUNK_TIME);
    let by_memory = (PARTIAL_BYTES / partial_elements / vectors.float.bytes()).max(LARGE_PARTIALS);
    let count = (by_time as usize).min(by_memory).clamp(1, MOST_CHUNKS);
    // A power of two divides evenly among the usual numbers of threads.
    1 << count.ilog2()
}

/// The fewest rows along `axis` that a step is efficient on.
pub fn least_rows(step: &Step, axis: usize) -> usize {
    match (&step.work, step.domain.last_chunk::<3>()) {
        (Work::Matmul, Some(matrix)) if axis + 3 >= step.domain.len() => {
            let other = matrix.iter().product::<usize>() / step.domain[axis];
            let half = (step.domain[axis] / 2).next_multiple_of(MATMUL_ROWS).max(2 * MATMUL_ROWS);
            let is_depth = axis + 1 == step.domain.len();
            let least = if is_depth { MATMUL_DEPTH } else { MATMUL_ROWS };
            if other > LARGE_OPERAND { LARGE_MATMUL_ROWS.min(half) } else { least }
        }
        (Work::Matmul | Work::Sweep(_) | Work::Routine { .. }, _) => 1,
    }
}

/// How many pieces of about `least_rows` or more there can be, if threads are to share them evenly.
pub fn even_pieces(rows: usize, least_rows: usize) -> usize {
    1 << (rows.saturating_add(rows / 3) / least_rows).max(1).ilog2()
}

/// Only the last chunk, and the last block of a chunk, may have fewer rows.
#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    pub rows: usize,
    pub chunk_rows: usize,
    pub block_rows: usize,
}

impl Cuts {
    /// At most `chunks` chunks of one block each, which start at multiples of `granule`.
    pub fn unblocked(rows: usize, chunks: usize, granule: usize) -> Cuts {
        let chunk_rows = rows.div_ceil(chunks).next_multiple_of(granule).min(rows);
        Cuts { rows, chunk_rows, block_rows: chunk_rows }
    }

    /// At most `chunks` chunks, in blocks that fit the cache if each row touches `row_bytes`.
    pub fn blocked(rows: usize, chunks: usize, least_rows: usize, row_bytes: usize) -> Cuts {
        let fitting = (BLOCK_BYTES / row_bytes.max(1)).max(1);
        let least_rows = least_rows.min(MOST_BLOCK_BYTES / row_bytes.max(1)).max(1);
        let block_rows = (1 << fitting.ilog2()).max(least_rows);
        let chunks = chunks.min(even_pieces(rows, least_rows));
        // Chunks start on cache lines where they are long enough.
        let granule = (1 << block_rows.min(rows.div_ceil(chunks)).ilog2()).min(LINE);
        let whole = Cuts::unblocked(rows, chunks, granule);
        // A chunk's last block would be too short if blocks had just the least rows.
        let blocks = (whole.chunk_rows / least_rows).max(1);
        let block_rows =
            block_rows.max(whole.chunk_rows.div_ceil(blocks).next_multiple_of(granule));
        Cuts { block_rows: block_rows.min(whole.chunk_rows), ..whole }
    }

    pub fn chunks(&self) -> usize {
        self.rows.div_ceil(self.chunk_rows)
    }
}
