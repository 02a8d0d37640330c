//! Visits a strided array in row-major order, a run of evenly spaced elements at a time.

use std::ops::Range;

use crate::element::{ElementType, with_element};
use crate::shape::{self, Shape, Strides};
use crate::stored::Stored;

/// A layout in which neighbouring axes that are evenly spaced have been merged.
#[derive(Clone, Debug)]
pub struct Walk {
    extents: Shape,
    strides: Strides,
}

impl Walk {
    pub fn new(extents: &[usize], strides: &[isize]) -> Walk {
        let mut walk = Walk { extents: Shape::from_elem(1, 1), strides: Strides::from_elem(0, 1) };
        for axis in shape::long_axes(extents) {
            let last = walk.extents.len() - 1;
            if walk.extents[last] == 1
                || walk.strides[last] == strides[axis] * extents[axis] as isize
            {
                walk.extents[last] *= extents[axis];
                walk.strides[last] = strides[axis];
            } else {
                walk.extents.push(extents[axis]);
                walk.strides.push(strides[axis]);
            }
        }
        walk
    }

    pub fn size(&self) -> usize {
        self.extents.iter().product()
    }

    /// From one element of a run to the next.
    #[inline(always)]
    pub fn stride(&self) -> isize {
        self.strides[self.strides.len() - 1]
    }

    /// The row-major positions of each run in `range`, and the offset of its first element.
    #[inline(always)]
    pub fn runs(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, isize)> {
        let longest = self.extents[self.extents.len() - 1];
        let mut next = range.start;
        std::iter::from_fn(move || {
            let start = Some(next).filter(|&start| start < range.end)?;
            let mut rest = start;
            let mut offset = 0;
            for (extent, stride) in self.extents.iter().zip(&self.strides).rev() {
                offset += (rest % extent) as isize * stride;
                rest /= extent;
            }
            next = range.end.min(start + longest - start % longest);
            Some((start..next, offset))
        })
    }

    /// Calls `visit` with the row-major position and the value of each element in `range`.
    ///
    /// # Safety
    /// `data` is the first element of an array with this layout, which need not be aligned.
    #[inline(always)]
    pub unsafe fn each<S: Copy>(
        &self,
        data: *const S,
        range: Range<usize>,
        mut visit: impl FnMut(usize, S),
    ) {
        for (run, offset) in self.runs(range) {
            // SAFETY: the position is inside the array's shape.
            let read =
                |from_first: isize| unsafe { data.offset(offset + from_first).read_unaligned() };
            let steps = 0..run.len();
            match self.stride() {
                // On its own, so that it is vectorised.
                1 => steps.for_each(|step| visit(run.start + step, read(step as isize))),
                stride => {
                    steps.for_each(|step| visit(run.start + step, read(step as isize * stride)))
                }
            }
        }
    }

    /// Copies the elements at these `positions` of the row-major array `from` to their places.
    ///
    /// # Safety
    /// `data` is the first element of an aligned array with this layout, and `from` has as many, elsewhere.
    pub unsafe fn fill<S: Copy>(&self, data: *mut S, positions: Range<usize>, from: *const S) {
        for (run, offset) in self.runs(positions) {
            // SAFETY: the positions are inside the shape of both arrays.
            unsafe {
                let (from, to) = (from.add(run.start), data.offset(offset));
                match self.stride() {
                    1 => to.copy_from_nonoverlapping(from, run.len()),
                    stride => (0..run.len())
                        .for_each(|at| *to.offset(at as isize * stride) = *from.add(at)),
                }
            }
        }
    }

    /// Copies the elements at these row-major positions to `to`, as its type: f32, f64 or i64.
    ///
    /// # Safety
    /// `data` is the first element of an array with this layout and type, and `to` has room for them all.
    pub unsafe fn convert<T: Stored>(
        &self,
        data: *const u8,
        element: ElementType,
        positions: Range<usize>,
        to: *mut T,
    ) {
        // SAFETY: as the caller promises.
        with_element!(element, S => unsafe {
            self.each(data.cast::<S>(), positions, |at, value| to.add(at).write(T::from_other(value)))
        })
    }
}
