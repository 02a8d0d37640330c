//! The memory of one call, and the share of it that one thread has at a time.

use std::ops::Range;

use crate::schedule::{Address, Base};

/// The memory of one call.
///
/// Only `Executable::run` makes one, and uses it only with the schedule that it fits. So each base has
/// the layout that the schedule was made for, and no output overlaps another array.
pub struct Frame<'a, T> {
    pub inputs: &'a [*const u8],
    pub outputs: &'a [*mut u8],
    pub constants: *const T,
    pub workspace: *mut T,
    /// The first thread's scratch, and the elements from each thread's to the next one's.
    pub scratch: *mut T,
    pub scratch_pitch: usize,
}

// SAFETY: the threads of a call write disjoint rows, or partials and scratch of their own.
unsafe impl<T> Sync for Frame<'_, T> {}

/// Some rows of one chunk of a group.
///
/// While it exists, no other thread has its scratch or its chunk. So what the schedule writes for these
/// rows is this thread's alone, and nothing that it reads is being written.
pub struct Block<'a, T> {
    pub frame: &'a Frame<'a, T>,
    pub scratch: *mut T,
    pub chunk: usize,
    pub chunk_rows: Range<usize>,
    pub rows: Range<usize>,
}

impl<T> Block<'_, T> {
    /// For a buffer that holds one block, this is where its row 0 would be.
    #[inline]
    pub fn resolve(&self, address: &Address) -> *mut T {
        if let Some(partials) = address.partials.filter(|_| self.chunk > 0) {
            let offset = partials.offset + (self.chunk - 1) * partials.pitch;
            return self.frame.workspace.wrapping_add(offset);
        }
        let base = match address.base {
            Base::Input(position) => self.frame.inputs[position].cast_mut().cast(),
            Base::Output(position) => self.frame.outputs[position].cast(),
            Base::Constants => self.frame.constants.cast_mut(),
            Base::Workspace => self.frame.workspace,
            Base::Scratch => self.scratch,
        };
        base.wrapping_offset(address.offset - self.rows.start as isize * address.slide)
    }
}
