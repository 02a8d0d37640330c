//! The way into the runtime: a graph that is ready to run, with loops or without.

use std::sync::Arc;

use gradfuse_jit::ir::Kernel;

use super::executable::Executable;
use super::executor::{Crew, Threading};
use super::frame::Arrays;
use super::recurrence::CompiledRecurrence;
use super::sequence::{CompiledStage, Sequence};
use crate::diagnostic::Result;
use crate::flat::Flat;
use crate::graph::Source;

/// A graph that is ready to run.
#[expect(clippy::large_enum_variant, reason = "a call with no loop should follow no pointer")]
pub enum Compiled {
    Straight(Executable),
    Staged(Sequence),
}

/// A stage with kernels of its own.
#[derive(Clone, Copy)]
pub enum Unit<'a> {
    Plan(&'a Executable),
    Recurrence(&'a CompiledRecurrence),
}

impl<'a> Unit<'a> {
    pub fn kernels(self) -> Vec<&'a Kernel> {
        match self {
            Unit::Plan(executable) => {
                executable.schedule().kernels().map(|it| &it.kernel).collect()
            }
            Unit::Recurrence(compiled) => vec![&compiled.recurrence.kernel],
        }
    }
}

impl Compiled {
    /// The graph that it runs.
    pub fn flat(&self) -> &Arc<Flat> {
        match self {
            Compiled::Straight(executable) => &executable.flat,
            Compiled::Staged(sequence) => &sequence.flat,
        }
    }

    /// All its units in order, each with how often a call runs it.
    pub fn units(&self) -> Vec<(Unit<'_>, f64)> {
        let sequence = match self {
            Compiled::Straight(executable) => return vec![(Unit::Plan(executable), 1.0)],
            Compiled::Staged(sequence) => sequence,
        };
        let mut units = Vec::new();
        for stage in &sequence.stages {
            match stage {
                CompiledStage::Piece(_, executable) => units.push((Unit::Plan(executable), 1.0)),
                CompiledStage::Recurrence(recurrence) => {
                    units.push((Unit::Recurrence(recurrence), 1.0))
                }
                CompiledStage::Stepped(site, body) => {
                    let count = site.run.of.count as f64;
                    units.extend(body.units().into_iter().map(|(unit, runs)| (unit, runs * count)));
                }
            }
        }
        units
    }

    /// The threads that a call would use.
    #[inline]
    pub fn crew<'a>(&self, threading: Threading<'a>) -> Crew<'a> {
        threading.crew(self.is_parallel())
    }

    #[inline]
    pub(super) fn is_parallel(&self) -> bool {
        match self {
            Compiled::Straight(executable) => executable.is_parallel,
            Compiled::Staged(sequence) => sequence.stages.iter().any(CompiledStage::is_parallel),
        }
    }

    /// The bytes of workspace that a call on so many threads needs, their scratch included.
    #[inline]
    pub fn workspace(&self, threads: usize) -> usize {
        match self {
            Compiled::Straight(executable) => executable.workspace(threads),
            Compiled::Staged(sequence) => sequence.workspace(threads),
        }
    }

    /// Kernels become machine code when they first run.
    ///
    /// # Safety
    /// The arrays have the layouts that it was compiled for, and no output overlaps another array but an input
    /// that it was compiled to replace.
    /// The workspace starts on a cache line and has room for `self.workspace(call.crew.size)` bytes.
    #[inline]
    pub unsafe fn run(&self, call: Call, arrays: Arrays) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Compiled::Straight(executable) => executable.run(call, arrays),
                Compiled::Staged(sequence) => sequence.run(call, arrays),
            }
        }
    }
}

/// What all stages of a call share, besides memory.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The program, for errors to point into.
    pub source: &'a Source,
    pub threading: Threading<'a>,
    pub crew: Crew<'a>,
}
