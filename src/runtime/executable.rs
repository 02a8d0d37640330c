//! A schedule with its machine code, and how a call runs it.

use std::sync::{Arc, OnceLock};

use gradfuse_jit::Code;
use gradfuse_jit::ir::{Float, Kernel};

use super::clock::{Clock, Clocks, Lap};
use super::frame::{Arrays, Frame};
use super::halt::Halt;
use super::indices::IndexCheck;
use super::{cache, group, threads};
use crate::costs::tiles::PARALLEL_COMPILATION;
use crate::diagnostic::Result;
use crate::element::Real;
use crate::flat::Flat;
use crate::fusion::Plan;
use crate::graph::Source;
use crate::schedule::{Conversion, Schedule, ScheduledGroup};

/// The most pieces that the compilation of kernels is shared out in.
const MOST_BATCHES: usize = 1024;

pub struct Executable {
    /// The graph that the plan was made from.
    pub flat: Arc<Flat>,
    pub plan: Plan,
    schedule: Schedule,
    is_parallel: bool,
    narrow_constants: Vec<f32>,
    /// For each of the schedule's kernels, once a call has needed it.
    code: OnceLock<Vec<Arc<Code>>>,
    /// Only a profile starts them.
    clocks: OnceLock<Clocks>,
}

impl Executable {
    pub fn new(flat: Arc<Flat>, plan: Plan, schedule: Schedule) -> Executable {
        Executable {
            is_parallel: schedule.is_parallel(),
            narrow_constants: plan.constants.iter().map(|&constant| constant as f32).collect(),
            code: OnceLock::new(),
            clocks: OnceLock::new(),
            flat,
            plan,
            schedule,
        }
    }

    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Has every later call add its times to these clocks.
    pub fn start_clocks(&self) -> &Clocks {
        let of_group =
            |group: &ScheduledGroup| group.steps.iter().map(|_| Clock::default()).collect();
        let steps = || self.schedule.groups.iter().map(of_group).collect();
        self.clocks.get_or_init(|| Clocks { steps: steps(), rest: Clock::default() })
    }

    /// How many threads a call would use.
    #[inline]
    pub fn threads(&self, wanted: Option<usize>) -> usize {
        if self.is_parallel { threads::count(wanted) } else { 1 }
    }

    /// The elements of workspace that a call on so many threads needs, their scratch included.
    #[inline]
    pub fn workspace(&self, threads: usize) -> usize {
        self.schedule.workspace.saturating_add(self.schedule.scratch.saturating_mul(threads))
    }

    /// The code of each of the schedule's kernels, which is compiled at the first call.
    #[inline]
    pub fn code(&self, threads: Option<usize>) -> Result<&[Arc<Code>]> {
        match self.code.get() {
            Some(code) => Ok(code),
            None => self.compile(threads).map(|code| &**self.code.get_or_init(|| code)),
        }
    }

    fn compile(&self, threads: Option<usize>) -> Result<Vec<Arc<Code>>> {
        let jobs: Vec<(&Kernel, OnceLock<Result<Arc<Code>>>)> =
            self.schedule.kernels().map(|bound| (&bound.kernel, OnceLock::new())).collect();
        let instructions: usize = jobs.iter().map(|(kernel, _)| kernel.body.len()).sum();
        let threads =
            if instructions >= PARALLEL_COMPILATION { threads::count(threads) } else { 1 };
        let batches: Vec<_> = jobs.chunks(jobs.len().div_ceil(MOST_BATCHES).max(1)).collect();
        let halt = Halt::new();
        threads::for_each(batches.len(), threads, &halt, &|batch, thread| {
            for (kernel, code) in batches[batch] {
                if halt.is_due_after(thread, usize::MAX) {
                    return;
                }
                code.get_or_init(|| cache::code(kernel, self.schedule.vectors.width));
            }
        });
        halt.outcome()?;
        jobs.into_iter().filter_map(|(_, code)| code.into_inner()).collect()
    }

    /// # Safety
    /// The arrays have the layouts that the schedule was made for, and no output overlaps another array.
    /// The workspace starts on a cache line and has room for `self.workspace(threads)` elements. `code`
    /// is this executable's own.
    #[inline]
    pub unsafe fn run(
        &self,
        source: &Source,
        code: &[Arc<Code>],
        arrays: Arrays,
        threads: usize,
    ) -> Result<()> {
        let schedule = &self.schedule;
        // SAFETY: the caller vouches for the arrays, and each arm gives the constants of its own type.
        unsafe {
            match schedule.vectors.float {
                Float::F32 => self.run_in(
                    &Frame::new(schedule, arrays, &self.narrow_constants),
                    source,
                    code,
                    threads,
                ),
                Float::F64 => self.run_in(
                    &Frame::new(schedule, arrays, &self.plan.constants),
                    source,
                    code,
                    threads,
                ),
            }
        }
    }

    fn run_in<T: Real>(
        &self,
        frame: &Frame<T>,
        source: &Source,
        mut code: &[Arc<Code>],
        threads: usize,
    ) -> Result<()> {
        let clocks = self.clocks.get();
        let rest = || clocks.map(|clocks| Lap::new(&clocks.rest));
        let copying = rest();
        for copy in &self.schedule.indices {
            IndexCheck { copy, flat: &self.flat, frame }.run(source, threads)?;
        }
        for Conversion { input, element, walk, offset } in &self.schedule.conversions {
            threads::for_each_copy_chunk(walk.size(), threads, &frame.halt, &|positions| {
                let copy = frame.workspace(*offset);
                // SAFETY: the walk was made from this input's layout, the workspace has room for it, and
                // no other chunk has these positions.
                unsafe { walk.convert(frame.input(*input), *element, positions, copy) };
            })?;
        }
        drop(copying);
        for (position, scheduled) in self.schedule.groups.iter().enumerate() {
            let step_clocks = clocks.map_or(&[][..], |clocks| &clocks.steps[position]);
            group::run(scheduled, code, step_clocks, frame, threads);
            frame.halt.outcome()?;
            let _combining = rest();
            for shared in &scheduled.shared {
                group::combine(shared, frame, scheduled.cuts.chunks(), threads);
            }
            frame.halt.outcome()?;
            code = &code[scheduled.steps.iter().map(|step| step.kernels().len()).sum()..];
        }
        Ok(())
    }
}
