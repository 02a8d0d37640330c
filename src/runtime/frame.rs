//! The memory of one call, and the share of it that one thread has at a time.

use std::ops::Range;

use gradfuse_jit::Width;

use super::halt::Halt;
use crate::element::ElementType;
use crate::graph::Source;
use crate::schedule::{Address, Base, Path, Schedule};

/// The first element of each array of a call.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    pub inputs: &'a [*const u8],
    pub outputs: &'a [*mut u8],
    pub workspace: *mut u8,
}

/// The plan's constants, in each dtype.
pub struct Constants {
    single: Vec<f32>,
    double: Vec<f64>,
}

impl Constants {
    pub fn new(numbers: &[f64]) -> Constants {
        Constants {
            single: numbers.iter().map(|&number| number as f32).collect(),
            double: numbers.into(),
        }
    }
}

/// The memory of one call. Its memory is private, so that only [`Frame::new`] can vouch for one.
pub struct Frame<'a> {
    arrays: Arrays<'a>,
    constants: &'a Constants,
    schedule: &'a Schedule,
    /// The program, for errors to point into.
    pub source: &'a Source,
    pub halt: Halt,
}

impl<'a> Frame<'a> {
    /// # Safety
    /// The arrays and the constants have the types and the layouts that `schedule` was made for, and no
    /// output overlaps another array. The workspace starts on a cache line, and has room for the
    /// schedule's own and for the scratch of each thread that will run. The frame is used only with parts
    /// of this schedule, and with the code of its kernels.
    #[inline]
    pub unsafe fn new(
        schedule: &'a Schedule,
        arrays: Arrays<'a>,
        constants: &'a Constants,
        source: &'a Source,
    ) -> Self {
        Frame { arrays, constants, schedule, source, halt: Halt::new() }
    }

    #[inline]
    pub fn width(&self) -> Width {
        self.schedule.width
    }

    #[inline]
    pub fn input(&self, position: usize) -> *const u8 {
        self.arrays.inputs[position]
    }

    #[inline]
    pub fn workspace<T>(&self, offset: usize) -> *mut T {
        self.arrays.workspace.cast::<T>().wrapping_add(offset)
    }

    #[inline]
    pub fn scratch<T>(&self, thread: usize) -> *mut T {
        self.workspace::<u8>(self.schedule.workspace + thread * self.schedule.scratch).cast()
    }
}

// SAFETY: the threads of a call write disjoint rows, or partials and scratch of their own.
unsafe impl Sync for Frame<'_> {}

/// Some rows of one chunk of a group.
///
/// While it exists, no other thread has its scratch or its chunk. So what the schedule writes for these
/// rows is this thread's alone, and nothing that it reads is being written.
pub struct Block<'a, T> {
    pub frame: &'a Frame<'a>,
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

    /// Where a path is at a `position` that counts from this block's first row, along `row_axis`.
    #[inline]
    pub fn locate<'p, E>(
        &self,
        path: &Path,
        row_axis: usize,
        position: impl IntoIterator<Item = &'p usize>,
    ) -> *mut E {
        let Path { address, offset, strides, .. } = path;
        let along: isize =
            position.into_iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
        let along_rows = self.rows.start as isize * strides[row_axis];
        self.resolve::<E>(address).wrapping_offset(offset + along + along_rows)
    }

    /// For a buffer that holds one block, this is where its row 0 would be. `E` has the size of its elements.
    #[inline]
    pub fn resolve<E>(&self, address: &Address) -> *mut E {
        debug_assert_eq!(size_of::<E>(), address.element.bytes());
        if let Some(partials) = address.partials.filter(|_| self.chunk > 0) {
            let offset = partials.offset + (self.chunk - 1) * partials.pitch;
            return self.frame.workspace(offset);
        }
        let base: *mut E = match address.base {
            Base::Input(position) => self.frame.input(position).cast_mut().cast(),
            Base::Output(position) => self.frame.arrays.outputs[position].cast(),
            Base::Constants if address.element == ElementType::F32 => {
                self.frame.constants.single.as_ptr().cast_mut().cast()
            }
            Base::Constants => self.frame.constants.double.as_ptr().cast_mut().cast(),
            Base::Positions => std::ptr::null_mut(),
            Base::Workspace => self.frame.workspace(0),
            Base::Scratch => self.scratch.cast(),
        };
        base.wrapping_offset(address.offset - self.rows.start as isize * address.slide)
    }
}
