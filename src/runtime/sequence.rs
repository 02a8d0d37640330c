//! Runs a graph with loops: its stages in turn, and the body of a loop once for each step.

use std::sync::Arc;

use gradfuse_jit::ir::Kernel;
use smallvec::SmallVec;

use super::executable::Executable;
use super::executor::{Crew, Threading};
use super::frame::Arrays;
use super::halt::Halt;
use super::recurrence::CompiledRecurrence;
use super::threads;
use crate::array::Walk;
use crate::diagnostic::Result;
use crate::flat::Flat;
use crate::graph::Source;
use crate::schedule::stages::{self, Home, Located, Piece, Site};

/// A graph that is ready to run.
#[expect(clippy::large_enum_variant, reason = "a call with no loop should follow no pointer")]
pub enum Compiled {
    Straight(Executable),
    Staged(Sequence),
}

pub struct Sequence {
    /// The graph that was cut into stages.
    pub flat: Arc<Flat>,
    pub parts: Vec<Part>,
    pub arrays: stages::Arrays,
}

pub enum Part {
    Piece(Piece, Box<Executable>),
    /// A loop whose body runs once for each step.
    Stepped(Site, Box<Compiled>),
    Recurrence(Box<CompiledRecurrence>),
}

/// A part with kernels of its own.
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
        for part in &sequence.parts {
            match part {
                Part::Piece(_, executable) => units.push((Unit::Plan(executable), 1.0)),
                Part::Recurrence(recurrence) => units.push((Unit::Recurrence(recurrence), 1.0)),
                Part::Stepped(site, body) => {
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
    fn is_parallel(&self) -> bool {
        match self {
            Compiled::Straight(executable) => executable.is_parallel,
            Compiled::Staged(sequence) => sequence.parts.iter().any(Part::is_parallel),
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
    /// The arrays have the layouts that it was compiled for, and no output overlaps another array.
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

/// What all parts of a call share, besides memory.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The program, for errors to point into.
    pub source: &'a Source,
    pub threading: Threading<'a>,
    pub crew: Crew<'a>,
}

impl Part {
    fn is_parallel(&self) -> bool {
        match self {
            Part::Piece(_, executable) => executable.is_parallel,
            Part::Stepped(_, body) => body.is_parallel(),
            Part::Recurrence(compiled) => compiled.recurrence.chunks > 1,
        }
    }
}

/// The memory of one run of a sequence.
#[derive(Clone, Copy)]
pub struct Homes<'a> {
    given: Arrays<'a>,
    shared: &'a stages::Arrays,
}

// SAFETY: it only hands out addresses. Those who use them keep their threads apart.
unsafe impl Sync for Homes<'_> {}

type Pointers<P> = SmallVec<[P; 16]>;

impl Homes<'_> {
    /// The first element of `array`.
    pub fn find(&self, array: &Located) -> *mut u8 {
        let start = match array.home {
            Home::Input(position) => self.given.inputs[position].cast_mut(),
            Home::Output(position) => self.given.outputs[position],
            Home::Shared(number) => self.given.workspace.wrapping_add(self.shared.offsets[number]),
        };
        start.wrapping_offset(array.offset * array.element.bytes() as isize)
    }

    /// The workspace of the part that is running.
    pub fn workspace(&self) -> *mut u8 {
        self.given.workspace.wrapping_add(self.shared.bytes)
    }
}

impl Sequence {
    fn workspace(&self, threads: usize) -> usize {
        let of_part = |part: &Part| match part {
            Part::Piece(_, executable) => executable.workspace(threads),
            Part::Stepped(_, body) => body.workspace(threads),
            Part::Recurrence(compiled) => compiled.recurrence.scratch * threads,
        };
        self.arrays.bytes.saturating_add(self.parts.iter().map(of_part).max().unwrap_or(0))
    }

    /// # Safety
    /// As for [`Compiled::run`].
    #[inline(never)]
    unsafe fn run(&self, call: Call, given: Arrays) -> Result<()> {
        let homes = Homes { given, shared: &self.arrays };
        // SAFETY: each part was compiled for the layouts of its arrays, and writes only those that are its own.
        self.parts.iter().try_for_each(|part| unsafe {
            match part {
                Part::Piece(piece, executable) => {
                    let further =
                        piece.inputs.iter().map(|(_, array)| homes.find(array).cast_const());
                    let own = &given.inputs[..self.flat.typing.inputs.len()];
                    let inputs: Pointers<_> = own.iter().copied().chain(further).collect();
                    let outputs: Pointers<_> =
                        piece.outputs.iter().map(|(_, array)| homes.find(array)).collect();
                    executable.run(
                        call,
                        Arrays { inputs: &inputs, outputs: &outputs, workspace: homes.workspace() },
                    )
                }
                Part::Stepped(site, body) => run_steps(site, body, call, homes),
                Part::Recurrence(recurrence) => recurrence.run(call, homes),
            }
        })
    }
}

/// # Safety
/// `body` was compiled for `site`, whose arrays are among the `homes`.
unsafe fn run_steps(site: &Site, body: &Compiled, call: Call, homes: Homes) -> Result<()> {
    let of = &site.run.of;
    let mut inputs: Pointers<_> =
        site.operands.iter().map(|array| homes.find(array).cast_const()).collect();
    let mut outputs: Pointers<_> = site.results.iter().map(|array| homes.find(array)).collect();
    for (carry, spare) in site.spares.iter().enumerate() {
        // The last step must write the result.
        let mut arrays = [homes.find(spare), outputs[carry]];
        arrays.rotate_left(1 - of.count % 2);
        // SAFETY: both arrays are dense, and have the shape and the type of the operand.
        unsafe { copy(&site.operands[carry], homes, arrays[0], call.crew)? };
        (inputs[carry], outputs[carry]) = (arrays[0], arrays[1]);
    }
    let row_bytes = |array: &Located| array.strides[0] * array.element.bytes() as isize;
    for _ in 0..of.count {
        // SAFETY: each pointer is at a row of its array, or at one of the two arrays of a carry.
        unsafe {
            body.run(
                call,
                Arrays { inputs: &inputs, outputs: &outputs, workspace: homes.workspace() },
            )?
        };
        for carry in 0..of.carried {
            (inputs[carry], outputs[carry]) = (outputs[carry], inputs[carry].cast_mut());
        }
        for side in of.rows() {
            inputs[side] = inputs[side].wrapping_offset(row_bytes(&site.operands[side]));
        }
        for (row, array) in outputs.iter_mut().zip(&site.results).skip(of.carried) {
            *row = row.wrapping_offset(row_bytes(array));
        }
    }
    Ok(())
}

/// # Safety
/// `to` has room for the elements of `array`, and nothing else uses it.
unsafe fn copy(array: &Located, homes: Homes, to: *mut u8, crew: Crew) -> Result<()> {
    let (walk, to) = (Walk::new(&array.shape, &array.strides), to.expose_provenance());
    threads::for_each_copy_chunk(walk.size(), crew, &Halt::new(), &|positions| {
        let from = homes.find(array);
        // SAFETY: the walk was made from this array's layout, and no other chunk has these positions.
        unsafe {
            super::executable::convert(
                &walk,
                (from, array.element),
                positions,
                (std::ptr::with_exposed_provenance_mut(to), array.element),
            )
        }
    })
}
