//! Where each buffer lies while a call runs. Offsets and strides count elements.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::flat::{Strides, shape};
use crate::fusion::{Access, Window};

/// Allocations are multiples of this many elements, which keeps each on a cache line.
pub const LINE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Input(usize),
    Output(usize),
    Constants,
    /// Shared by the threads of a call.
    Workspace,
    /// Each thread's own.
    Scratch,
}

/// Where a buffer's first element is.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Base,
    pub offset: isize,
    /// For a buffer that holds one block: the stride of its row axis, by which it slides along.
    pub slide: isize,
    /// For a result that every chunk adds to: the copies of all chunks but the first.
    pub partials: Option<Partials>,
}

/// Consecutive arrays in the workspace.
#[derive(Clone, Copy, Debug)]
pub struct Partials {
    pub offset: usize,
    pub pitch: usize,
}

impl Address {
    pub fn new(base: Base, offset: usize) -> Address {
        Address { base, offset: offset as isize, slide: 0, partials: None }
    }
}

/// A buffer in memory.
#[derive(Clone, Debug)]
pub struct Placed {
    pub address: Address,
    pub strides: Strides,
    /// The elements that it spans, if it is dense.
    pub size: usize,
}

/// An access in memory.
#[derive(Clone, Debug)]
pub struct Path {
    pub address: Address,
    /// From the address to the element at the start of the domain, or of the windows.
    pub offset: isize,
    /// One for each axis of the domain.
    pub strides: Strides,
    pub windows: Vec<Window>,
    pub index: Option<IndexPath>,
}

/// Where an access finds its indices, which are `u32`.
#[derive(Clone, Debug)]
pub struct IndexPath {
    /// The start of the index array in the workspace, in the workspace's elements.
    pub array: usize,
    pub offset: isize,
    pub strides: Strides,
    /// How far one step of the index moves in the buffer.
    pub step: isize,
}

impl Path {
    /// `indices` gives the start and the strides of each index array.
    pub fn new(
        access: &Access,
        placed: &Placed,
        rank: usize,
        indices: &[(usize, Strides)],
    ) -> Path {
        let (offset, mut strides) = shape::view_strides(&placed.strides, &access.picks, rank + 1);
        let step = strides.pop().unwrap_or(0);
        let index = access.index.as_ref().map(|indexing| {
            let (array, own) = &indices[indexing.array];
            let (offset, strides) = shape::view_strides(own, &indexing.picks, rank);
            IndexPath { array: *array, offset, strides, step }
        });
        Path { address: placed.address, offset, strides, windows: access.windows.to_vec(), index }
    }

    /// Whether the element changes along `axis` in a way that no stride describes.
    pub fn is_irregular(&self, axis: usize) -> bool {
        self.index.as_ref().is_some_and(|index| index.strides[axis] != 0)
            || self.windows.iter().any(|window| window.axis == axis && window.period > 1)
    }

    pub fn varies(&self, axis: usize) -> bool {
        self.strides[axis] != 0 || self.is_irregular(axis)
    }

    /// The same path over the axes `order` of its domain; `None` is a new axis of extent 1.
    pub fn reorder(&mut self, order: &[Option<usize>]) {
        let pick = |strides: &Strides| {
            order.iter().map(|axis| axis.map_or(0, |axis| strides[axis])).collect()
        };
        self.strides = pick(&self.strides);
        if let Some(index) = &mut self.index {
            index.strides = pick(&index.strides);
        }
        for window in &mut self.windows {
            window.axis = order.iter().position(|&axis| axis == Some(window.axis)).unwrap_or(0);
        }
    }
}

/// Hands out offsets, and hands a released one out again for the same size.
#[derive(Default)]
pub struct Arena {
    pub size: usize,
    released: FxHashMap<usize, Vec<usize>>,
}

impl Arena {
    /// An odd number of lines, so that equal arrays do not all start in the same cache sets.
    pub fn pitch(elements: usize) -> usize {
        (elements.div_ceil(LINE) | 1).saturating_mul(LINE)
    }

    pub fn allocate(&mut self, elements: usize) -> usize {
        self.released.get_mut(&elements).and_then(Vec::pop).unwrap_or_else(|| {
            let offset = self.size;
            self.size = offset.saturating_add(Arena::pitch(elements));
            offset
        })
    }

    pub fn release(&mut self, offset: usize, elements: usize) {
        self.released.entry(elements).or_default().push(offset);
    }
}

/// The memory of one call.
pub struct Frame<'a, T> {
    pub inputs: &'a [*const u8],
    pub outputs: &'a [*mut u8],
    pub constants: *const T,
    pub workspace: *mut T,
}

// SAFETY: the threads of a call write disjoint rows, or partials and scratch of their own.
unsafe impl<T> Sync for Frame<'_, T> {}

/// One block of one chunk, on one thread. The ranges are along the group's row axis.
pub struct Task<'a, T> {
    pub frame: &'a Frame<'a, T>,
    pub scratch: *mut T,
    pub chunk: usize,
    pub chunk_rows: Range<usize>,
    pub rows: Range<usize>,
}

impl<T> Task<'_, T> {
    /// For a buffer that holds one block, this is where its row 0 would be.
    #[inline]
    pub fn resolve(&self, address: &Address) -> *mut T {
        if let Some(partials) = address.partials.filter(|_| self.chunk > 0) {
            return self
                .frame
                .workspace
                .wrapping_add(partials.offset + (self.chunk - 1) * partials.pitch);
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
