//! A schedule with its machine code, and how a call runs it.

use std::sync::{Arc, OnceLock};

use gradfuse_jit::Code;
use gradfuse_jit::ir::Kernel;

use super::clock::{Clock, Clocks, Lap};
use super::compiled::Call;
use super::copies;
use super::executor::{Crew, Threading};
use super::frame::{Arrays, Constants, Frame};
use super::halt::Halt;
use super::indices::IndexCheck;
use super::{cache, group, threads};
use crate::costs::tiles::PARALLEL_COMPILATION;
use crate::diagnostic::Result;
use crate::element::{DType, Real};
use crate::flat::Flat;
use crate::fusion::Plan;
use crate::schedule::{Conversion, Schedule, ScheduledGroup};

/// The most pieces that the compilation of kernels is shared out in.
const MOST_BATCHES: usize = 1024;

pub struct Executable {
    /// The graph that the plan was made from.
    pub flat: Arc<Flat>,
    pub plan: Plan,
    schedule: Schedule,
    pub is_parallel: bool,
    constants: Constants,
    /// For each of the schedule's kernels, once a call has needed it.
    code: OnceLock<Vec<Arc<Code>>>,
    /// Only a profile starts them.
    clocks: OnceLock<Clocks>,
}

impl Executable {
    pub fn new(flat: Arc<Flat>, plan: Plan, schedule: Schedule) -> Executable {
        Executable {
            is_parallel: schedule.is_parallel(),
            constants: Constants::new(&plan.constants),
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

    /// The bytes of workspace that a call on so many threads needs, their scratch included.
    #[inline]
    pub fn workspace(&self, threads: usize) -> usize {
        self.schedule.workspace.saturating_add(self.schedule.scratch.saturating_mul(threads))
    }

    /// The code of each of the schedule's kernels, which is compiled at the first call.
    #[inline]
    pub fn code(&self, threading: Threading) -> Result<&[Arc<Code>]> {
        match self.code.get() {
            Some(code) => Ok(code),
            None => self.compile(threading).map(|code| &**self.code.get_or_init(|| code)),
        }
    }

    fn compile(&self, threading: Threading) -> Result<Vec<Arc<Code>>> {
        let jobs: Vec<(&Kernel, OnceLock<Result<Arc<Code>>>)> =
            self.schedule.kernels().map(|bound| (&bound.kernel, OnceLock::new())).collect();
        let instructions: usize = jobs.iter().map(|(kernel, _)| kernel.body.len()).sum();
        let crew = threading.crew(instructions >= PARALLEL_COMPILATION);
        let batches: Vec<_> = jobs.chunks(jobs.len().div_ceil(MOST_BATCHES).max(1)).collect();
        let halt = Halt::new();
        threads::for_each(batches.len(), crew, &halt, &|batch, thread| {
            for (kernel, code) in batches[batch] {
                if halt.is_due_after(thread, usize::MAX) {
                    return;
                }
                code.get_or_init(|| cache::code(kernel, self.schedule.width));
            }
        });
        halt.outcome()?;
        jobs.into_iter().filter_map(|(_, code)| code.into_inner()).collect()
    }

    /// # Safety
    /// As for [`Compiled::run`](super::Compiled::run).
    #[inline]
    pub(super) unsafe fn run(&self, call: Call, arrays: Arrays) -> Result<()> {
        let Call { source, threading, crew } = call;
        let mut code = self.code(threading)?;
        // SAFETY: the caller vouches for the arrays, and the constants are those of the plan.
        let frame = &unsafe { Frame::new(&self.schedule, arrays, &self.constants, source) };
        let clocks = self.clocks.get();
        let copying = clocks.map(|clocks| Lap::new(&clocks.rest));
        for copy in &self.schedule.indices {
            IndexCheck { copy, flat: &self.flat, frame }.run(crew)?;
        }
        for conversion in &self.schedule.conversions {
            convert_input(conversion, frame, crew)?;
        }
        drop(copying);
        for (position, group) in self.schedule.groups.iter().enumerate() {
            let clocks = clocks.map(|clocks| (&*clocks.steps[position], &clocks.rest));
            match group.vectors.dtype {
                DType::F32 => run_group::<f32>(group, code, clocks, frame, crew)?,
                DType::F64 => run_group::<f64>(group, code, clocks, frame, crew)?,
            }
            code = &code[group.steps.iter().map(|step| step.kernels().len()).sum()..];
        }
        Ok(())
    }
}

fn convert_input(conversion: &Conversion, frame: &Frame, crew: Crew) -> Result<()> {
    let &Conversion { reading, element, ref walk, to } = conversion;
    let place = frame.workspace::<u8>(to.offset as usize * to.element.bytes());
    // SAFETY: the walk was made from this input's layout, and the workspace has room for it.
    unsafe {
        copies::gather(
            walk,
            (frame.input(reading.input), element),
            (place, to.element),
            crew,
            &frame.halt,
        )
    }
}

/// Any `clocks` are those of the group's steps, and the one for all else.
#[inline]
fn run_group<T: Real>(
    group: &ScheduledGroup,
    code: &[Arc<Code>],
    clocks: Option<(&[Clock], &Clock)>,
    frame: &Frame,
    crew: Crew,
) -> Result<()> {
    group::run::<T>(group, code, clocks.map_or(&[], |(steps, _)| steps), frame, crew);
    frame.halt.outcome()?;
    let _combining = clocks.map(|(_, rest)| Lap::new(rest));
    for shared in &group.shared {
        group::combine::<T>(shared, frame, group.cuts.chunks(), crew);
    }
    frame.halt.outcome()
}
