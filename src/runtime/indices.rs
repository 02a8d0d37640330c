//! Checks each index array before any kernel runs, and copies it to row-major `u32`.
//!
//! Kernels read only the copy, so nothing that happens to the caller's array can make them stray.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::executable::InputLayout;
use super::layout::Frame;
use super::threads;
use super::transfer::vectorised;
use crate::array::{ElementType, Walk, with_element};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{Flat, Id, Op, Strides, index, shape};
use crate::fusion::IndexArray;
use crate::graph::Source;

/// How many indices are worth a chunk.
pub const CHUNK: usize = 1 << 15;

pub struct IndexCopy {
    array: IndexArray,
    input: usize,
    element: ElementType,
    input_strides: Strides,
    /// Where it starts in the input and how it lies there, unless strides cannot say.
    walk: Option<(isize, Walk)>,
    /// Where the copy goes in the workspace.
    offset: usize,
    pub size: usize,
}

impl IndexCopy {
    pub fn new(
        flat: &Flat,
        array: &IndexArray,
        inputs: &[InputLayout],
        offset: usize,
    ) -> Result<IndexCopy> {
        let chain: Vec<Id> =
            std::iter::successors(Some(array.node), |&id| flat[id].operands.first().copied())
                .collect();
        let Some(&Op::Input(input)) = chain.last().map(|&id| &flat[id].op) else {
            return Err(Error::new(ErrorKind::Internal, "an index does not come from an input"));
        };
        let InputLayout { element, strides, .. } = &inputs[input];
        let layout =
            chain.iter().rev().skip(1).try_fold((0, strides.clone()), |(start, strides), &id| {
                let node = &flat[id];
                let (offset, strides) = match &node.op {
                    Op::View(picks) => shape::view_strides(&strides, picks, node.shape.len()),
                    _ => (
                        0,
                        shape::reshape_strides(
                            &flat[node.operands[0]].shape,
                            &strides,
                            &node.shape,
                        )?,
                    ),
                };
                Some((start + offset, strides))
            });
        let walk =
            layout.map(|(start, strides)| (start, Walk::new(&flat[array.node].shape, &strides)));
        let size = flat[array.node].size();
        Ok(IndexCopy {
            array: array.clone(),
            input,
            element: *element,
            input_strides: strides.clone(),
            walk,
            offset,
            size,
        })
    }

    /// # Safety
    /// The frame has the layouts that this was made for.
    pub unsafe fn run<T>(
        &self,
        flat: &Flat,
        source: &Source,
        frame: &Frame<T>,
        threads: usize,
    ) -> Result<()> {
        let chunks = self.size.div_ceil(CHUNK).min(1024);
        let (length, failed) = (self.size.div_ceil(chunks), AtomicBool::new(false));
        threads::for_each(chunks, threads, &|chunk, _| {
            let (copy, data) =
                (frame.workspace.wrapping_add(self.offset).cast::<u32>(), frame.inputs[self.input]);
            let (range, extent) =
                (chunk * length..self.size.min((chunk + 1) * length), self.array.extent);
            let failed = &failed;
            vectorised(
                #[inline(always)]
                move || {
                    let mut largest = 0;
                    // SAFETY: as the caller promises, and chunks write different positions.
                    unsafe {
                        self.each(flat, data, range, |at, index| {
                            largest = largest.max(wrap(index, extent));
                            copy.add(at).write(wrap(index, extent) as u32);
                        });
                    }
                    failed.fetch_or(largest >= extent as u64, Ordering::Relaxed);
                },
            );
        });
        if !failed.into_inner() {
            return Ok(());
        }
        let mut first = None;
        // SAFETY: as the caller promises.
        unsafe {
            self.each(flat, frame.inputs[self.input], 0..self.size, |at, index| {
                first = first.or((wrap(index, self.array.extent) >= self.array.extent as u64)
                    .then_some((at, index)));
            });
        }
        let (at, index) = first.unwrap_or_default();
        Err(index::out_of_range(
            flat,
            source,
            self.array.user,
            &index::unravel(at, &flat[self.array.node].shape),
            index,
        ))
    }

    #[inline(always)]
    #[allow(clippy::unnecessary_cast, reason = "the type differs between arms")]
    unsafe fn each(
        &self,
        flat: &Flat,
        data: *const u8,
        range: Range<usize>,
        mut visit: impl FnMut(usize, i64),
    ) {
        with_element!(self.element, S => {
            // Saturating, so that a huge unsigned index does not pass for a negative one.
            let mut visit = |at: usize, index: S| visit(at, i64::try_from(index as i128).unwrap_or(i64::MAX));
            let data = data.cast::<S>();
            match &self.walk {
                // SAFETY: the walk lies inside the input.
                Some((start, walk)) => unsafe { walk.each(data.wrapping_offset(*start), range, visit) },
                // SAFETY: the offset is that of an element of the input.
                None => range.for_each(|at| visit(at, unsafe { data.offset(self.offset_of(flat, at)).read_unaligned() })),
            }
        })
    }

    fn offset_of(&self, flat: &Flat, at: usize) -> isize {
        let (_, position) = index::beneath_views(
            flat,
            self.array.node,
            &index::unravel(at, &flat[self.array.node].shape),
        );
        position.iter().zip(&self.input_strides).map(|(&at, stride)| at as isize * stride).sum()
    }
}

/// Counts a negative index from the end. One that is too negative comes out huge.
#[inline(always)]
fn wrap(index: i64, extent: usize) -> u64 {
    (index + (index >> 63 & extent as i64)) as u64
}
