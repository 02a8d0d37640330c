//! Runs one group of a plan: its chunks on threads, each block through every step, then the partials.

use std::sync::Arc;

use gradfuse_jit::Code;

use super::chunks::Cuts;
use super::layout::{Address, Frame, Task};
use super::matmul::Matmul;
use super::nest::Nest;
use super::parts::Part;
use super::threads;
use super::transfer::{self, Results};
use crate::array::Real;
use crate::graph::Fold;

pub enum Runner {
    Sweep(Nest),
    Matmul(Matmul),
}

/// A dense result that every chunk adds to.
pub struct Shared {
    pub address: Address,
    pub size: usize,
    pub fold: Fold,
    /// A scatter may miss elements, so each chunk clears its copy, and adds its errors back, as a whole.
    pub is_scatter: bool,
    pub errors: Option<Address>,
}

/// A group that is ready to run.
pub struct Stage {
    pub cuts: Cuts,
    /// One for each step of the group.
    pub runners: Vec<Runner>,
    pub shared: Vec<Shared>,
}

impl Runner {
    pub fn parts(&self) -> &[Part] {
        match self {
            Runner::Sweep(nest) => &nest.parts,
            Runner::Matmul(_) => &[],
        }
    }
}

impl Stage {
    /// `scratch` is the offset of the first thread's in the workspace, and the distance to the next one's.
    ///
    /// # Safety
    /// As for `Executable::run`. `code` starts with that of this stage's parts.
    #[inline]
    pub unsafe fn run<T: Real>(
        &self,
        code: &[Arc<Code>],
        frame: &Frame<T>,
        scratch: (usize, usize),
        threads: usize,
    ) {
        let run_chunk = |chunk: usize, thread: usize| {
            let scratch = frame.workspace.wrapping_add(scratch.0 + thread * scratch.1);
            // SAFETY: as the caller promises. Each chunk runs once, and each thread has its own scratch.
            unsafe { self.run_chunk(code, frame, scratch, chunk) };
        };
        if self.cuts.chunk_rows == self.cuts.rows {
            return run_chunk(0, 0);
        }
        threads::for_each(self.cuts.chunks(), threads, &run_chunk);
        // SAFETY: as the caller promises, and every chunk has ended.
        self.shared.iter().for_each(|shared| unsafe { shared.combine(frame, self.cuts.chunks()) });
    }

    unsafe fn run_chunk<T: Real>(
        &self,
        code: &[Arc<Code>],
        frame: &Frame<T>,
        scratch: *mut T,
        chunk: usize,
    ) {
        let start = chunk * self.cuts.chunk_rows;
        let end = self.cuts.rows.min(start + self.cuts.chunk_rows);
        let mut task = Task { frame, scratch, chunk, chunk_rows: start..end, rows: start..start };
        let scatters = || self.shared.iter().filter(|shared| shared.is_scatter);
        // SAFETY: as the caller of `Executable::run` promises; no other thread has this chunk.
        unsafe {
            for Shared { address, errors, size, .. } in scatters() {
                std::iter::once(address)
                    .chain(errors)
                    .for_each(|address| transfer::fill(task.resolve(address), *size, 0.0));
            }
            while task.rows.end < end {
                task.rows = task.rows.end..end.min(task.rows.end + self.cuts.block_rows);
                let mut code = code;
                for runner in &self.runners {
                    match runner {
                        Runner::Sweep(nest) => nest.run(code, &task),
                        Runner::Matmul(matmul) => matmul.run(&task),
                    }
                    code = &code[runner.parts().len()..];
                }
            }
            scatters().for_each(|shared| shared.results(&task).end());
        }
    }
}

impl Shared {
    fn results<T>(&self, task: &Task<T>) -> Results<T> {
        let errors = self.errors.map(|errors| task.resolve(&errors));
        Results { start: task.resolve(&self.address), errors, stride: 1, count: self.size }
    }

    /// Folds the chunks' copies into the first, pairwise and always in the same order.
    unsafe fn combine<T: Real>(&self, frame: &Frame<T>, chunks: usize) {
        let copy = |chunk| {
            let task =
                Task { frame, scratch: std::ptr::null_mut(), chunk, chunk_rows: 0..0, rows: 0..0 };
            Results { errors: None, ..self.results(&task) }
        };
        for gap in (0..chunks.next_power_of_two().ilog2()).map(|level| 1 << level) {
            for chunk in (0..chunks - gap).step_by(2 * gap) {
                // SAFETY: every chunk has filled its copy, and none is running.
                unsafe { copy(chunk).merge(self.fold, copy(chunk + gap).start) };
            }
        }
    }
}
