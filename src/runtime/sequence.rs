//! Runs a graph with loops: its stages in turn, and the body of a loop once for each step.

use std::sync::Arc;

use smallvec::SmallVec;

use super::compiled::{Call, Compiled};
use super::copies;
use super::executable::Executable;
use super::executor::Crew;
use super::frame::Arrays;
use super::halt::Halt;
use super::recurrence::CompiledRecurrence;
use crate::array::Walk;
use crate::diagnostic::Result;
use crate::flat::Flat;
use crate::schedule::stages::{Home, Located, Piece, SharedArrays, Site};

pub struct Sequence {
    /// The graph that was cut into stages.
    pub flat: Arc<Flat>,
    pub stages: Vec<CompiledStage>,
    pub arrays: SharedArrays,
}

pub enum CompiledStage {
    Piece(Piece, Box<Executable>),
    /// A loop whose body runs once for each step.
    Stepped(Site, Box<Compiled>),
    Recurrence(Box<CompiledRecurrence>),
}

impl CompiledStage {
    pub(super) fn is_parallel(&self) -> bool {
        match self {
            CompiledStage::Piece(_, executable) => executable.is_parallel,
            CompiledStage::Stepped(_, body) => body.is_parallel(),
            CompiledStage::Recurrence(compiled) => compiled.recurrence.chunks > 1,
        }
    }
}

/// The memory of one run of a sequence.
#[derive(Clone, Copy)]
pub struct Homes<'a> {
    given: Arrays<'a>,
    shared: &'a SharedArrays,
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

    /// The workspace of the stage that is running.
    pub fn workspace(&self) -> *mut u8 {
        self.given.workspace.wrapping_add(self.shared.bytes)
    }
}

impl Sequence {
    pub(super) fn workspace(&self, threads: usize) -> usize {
        let of_stage = |stage: &CompiledStage| match stage {
            CompiledStage::Piece(_, executable) => executable.workspace(threads),
            CompiledStage::Stepped(_, body) => body.workspace(threads),
            CompiledStage::Recurrence(compiled) => compiled.recurrence.scratch * threads,
        };
        self.arrays.bytes.saturating_add(self.stages.iter().map(of_stage).max().unwrap_or(0))
    }

    /// # Safety
    /// As for [`Compiled::run`].
    #[inline(never)]
    pub(super) unsafe fn run(&self, call: Call, given: Arrays) -> Result<()> {
        let homes = Homes { given, shared: &self.arrays };
        // SAFETY: each stage was compiled for the layouts of its arrays, and writes only those that are its own.
        self.stages.iter().try_for_each(|stage| unsafe {
            match stage {
                CompiledStage::Piece(piece, executable) => {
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
                CompiledStage::Stepped(site, body) => run_steps(site, body, call, homes),
                CompiledStage::Recurrence(recurrence) => recurrence.run(call, homes),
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
    let walk = Walk::new(&array.shape, &array.strides);
    let from = (homes.find(array).cast_const(), array.element);
    // SAFETY: the walk was made from this array's layout, and the caller vouches for `to`.
    unsafe { copies::gather(&walk, from, (to, array.element), crew, &Halt::new()) }
}
