//! Where each buffer lies while a call runs. Offsets and strides count elements.

use rustc_hash::FxHashMap;

use crate::shape::Strides;

/// The bytes of a cache line, which is also the widest vector. The workspace starts on one.
pub const ALIGNMENT: usize = 64;
/// Allocations are multiples of this many elements, which keeps each on a cache line.
pub const LINE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    pub offset: isize,
    /// For a buffer that holds one block: the stride of its row axis, by which it slides along.
    pub slide: isize,
    /// For a result that every chunk adds to: the copies of all chunks but the first.
    pub partials: Option<Partials>,
}

/// Consecutive arrays in the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// An array of `u32` indices in the workspace.
pub struct PlacedIndices {
    /// In the workspace's elements.
    pub start: usize,
    pub strides: Strides,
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
