//! The memory of one call, and the share of it that one thread has at a time.

use std::ops::Range;

use gradfuse_jit::Width;

use super::halt::Halt;
use crate::schedule::{Address, Base, Schedule};

/// The first element of each array of a call.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    pub inputs: &'a [*const u8],
    pub outputs: &'a [*mut u8],
    pub workspace: *mut u8,
}

/// The memory of one call. Its memory is private, so that only [`Frame::new`] can vouch for one.
pub struct Frame<'a, T> {
    arrays: Arrays<'a>,
    constants: &'a [T],
    schedule: &'a Schedule,
    pub halt: Halt,
}

impl<'a, T> Frame<'a, T> {
    /// # Safety
    /// The arrays and the constants have the type and the layouts that `schedule` was made for, and no
    /// output overlaps another array. The workspace starts on a cache line, and has room for the
    /// schedule's own and for the scratch of each thread that will run. The frame is used only with parts
    /// of this schedule, and with the code of its kernels.
    #[inline]
    pub unsafe fn new(schedule: &'a Schedule, arrays: Arrays<'a>, constants: &'a [T]) -> Self {
        Frame { arrays, constants, schedule, halt: Halt::new() }
    }

    #[inline]
    pub fn width(&self) -> Width {
        self.schedule.vectors.width
    }

    #[inline]
    pub fn input(&self, position: usize) -> *const u8 {
        self.arrays.inputs[position]
    }

    #[inline]
    pub fn workspace(&self, offset: usize) -> *mut T {
        self.arrays.workspace.cast::<T>().wrapping_add(offset)
    }

    #[inline]
    pub fn scratch(&self, thread: usize) -> *mut T {
        self.workspace(self.schedule.workspace + thread * self.schedule.scratch)
    }
}

// SAFETY: the threads of a call write disjoint rows, or partials and scratch of their own.
unsafe impl<T> Sync for Frame<'_, T> {}

/// Some rows of one chunk of a group.
///
/// While it exists, no other thread has its scratch or its chunk. So what the schedule writes for these
/// rows is this thread's alone, and nothing that it reads is being written.
pub struct Block<'a, T> {
    pub frame: &'a Frame<'a, T>,
    pub thread: usize,
    pub scratch: *mut T,
    pub chunk: usize,
    pub chunk_rows: Range<usize>,
    pub rows: Range<usize>,
}

impl<T> Block<'_, T> {
    /// Counts so many elements as done, and says whether the call is to end here.
    #[inline]
    pub fn must_stop_after(&self, elements: usize) -> bool {
        /// What starting on a tile or a matrix costs, in elements.
        const START: usize = 128;
        self.frame.halt.is_due_after(self.thread, elements + START)
    }

    /// For a buffer that holds one block, this is where its row 0 would be.
    #[inline]
    pub fn resolve(&self, address: &Address) -> *mut T {
        if let Some(partials) = address.partials.filter(|_| self.chunk > 0) {
            let offset = partials.offset + (self.chunk - 1) * partials.pitch;
            return self.frame.workspace(offset);
        }
        let base = match address.base {
            Base::Input(position) => self.frame.input(position).cast_mut().cast(),
            Base::Output(position) => self.frame.arrays.outputs[position].cast(),
            Base::Constants => self.frame.constants.as_ptr().cast_mut(),
            Base::Workspace => self.frame.workspace(0),
            Base::Scratch => self.scratch,
        };
        base.wrapping_offset(address.offset - self.rows.start as isize * address.slide)
    }
}
