//! Checks each index array before any kernel of its plan runs, and copies it to row-major `u32`.
//!
//! Kernels read only the copy, so nothing that happens to the caller's array can make them stray.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::executor::Crew;
use super::frame::Frame;
use super::threads;
use super::vectors::vectorised;
use crate::diagnostic::{Error, Result};
use crate::element::with_element;
use crate::flat::indexed::out_of_range;
use crate::flat::{Flat, index};
use crate::schedule::IndexCopy;
use crate::stored::Stored;

/// One of the schedule's index arrays, during a call.
pub struct IndexCheck<'a> {
    pub copy: &'a IndexCopy,
    pub flat: &'a Flat,
    pub frame: &'a Frame<'a>,
}

impl IndexCheck<'_> {
    pub fn run(&self, crew: Crew) -> Result<()> {
        let failed = AtomicBool::new(false);
        threads::for_each_copy_chunk(self.copy.size, crew, &self.frame.halt, &|positions| {
            let failed = &failed;
            vectorised(
                #[inline(always)]
                move || _ = failed.fetch_or(!self.copy_in_range(positions), Ordering::Relaxed),
            );
        })?;
        if failed.into_inner() { Err(self.first_fault()) } else { Ok(()) }
    }

    /// Copies the indices at these positions, and says whether all are in range.
    #[inline(always)]
    fn copy_in_range(&self, positions: Range<usize>) -> bool {
        let extent = self.copy.array.extent;
        let target = self.frame.workspace::<u32>(self.copy.offset);
        let mut largest = 0;
        self.each(positions, |at, index| {
            largest = largest.max(wrap(index, extent));
            // SAFETY: the workspace has room for the whole copy, and no other chunk has this position.
            unsafe { target.add(at).write(wrap(index, extent) as u32) };
        });
        largest < extent as u64
    }

    #[cold]
    fn first_fault(&self) -> Error {
        let array = &self.copy.array;
        let mut first = None;
        self.each(0..self.copy.size, |at, index| {
            if wrap(index, array.extent) >= array.extent as u64 {
                first.get_or_insert((at, index));
            }
        });
        let (at, index) = first.unwrap_or_default();
        let position = index::unravel(at, &self.flat[array.node].shape);
        out_of_range(self.flat, self.frame.source, array.user, &position, index)
    }

    /// Calls `visit` with each of these row-major positions in the array, and with its index.
    #[inline(always)]
    fn each(&self, positions: Range<usize>, mut visit: impl FnMut(usize, i64)) {
        with_element!(self.copy.element, S => {
            let mut visit = |at: usize, index: S| visit(at, index.to_whole());
            let data = self.frame.input(self.copy.input).cast::<S>();
            // SAFETY: the array is a view of this input, so its walk and its offsets lie inside that.
            unsafe {
                match &self.copy.walk {
                    Some((start, walk)) => walk.each(data.wrapping_offset(*start), positions, visit),
                    None => positions.for_each(|at| visit(at, data.offset(self.offset_of(at)).read_unaligned())),
                }
            }
        })
    }

    /// Where a row-major position of the array lies in the input.
    fn offset_of(&self, at: usize) -> isize {
        let node = self.copy.array.node;
        let position = index::unravel(at, &self.flat[node].shape);
        let (_, position) = index::beneath_views(self.flat, node, &position);
        position
            .iter()
            .zip(&self.copy.input_strides)
            .map(|(&at, stride)| at as isize * stride)
            .sum()
    }
}

/// Counts a negative index from the end. One that is too negative comes out huge.
#[inline(always)]
pub fn wrap(index: i64, extent: usize) -> u64 {
    (index + (index >> 63 & extent as i64)) as u64
}
