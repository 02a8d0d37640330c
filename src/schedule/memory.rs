//! Where each buffer lies while a call runs. Offsets and strides count its own elements.

use rustc_hash::FxHashMap;

use crate::element::ElementType;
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
    /// No memory: each element is its own offset.
    Positions,
    /// Shared by the threads of a call.
    Workspace,
    /// Each thread's own.
    Scratch,
}

/// Where a buffer's first element is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    pub element: ElementType,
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
    pub fn new(base: Base, element: ElementType, offset: usize) -> Address {
        Address { base, element, offset: offset as isize, slide: 0, partials: None }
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
    /// How many indices of the workspace stand before it.
    pub start: usize,
    pub strides: Strides,
    /// That of the axis that it indexes.
    pub extent: usize,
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

/// The arena that threads share, which holds elements of four and of eight bytes.
#[derive(Default)]
pub struct Workspace(Arena);

/// The bytes of one element of the workspace's arena.
const WORD: usize = ALIGNMENT / LINE;

impl Workspace {
    /// As [`Arena::pitch`], in bytes.
    pub fn pitch(bytes: usize) -> usize {
        Arena::pitch(bytes.div_ceil(WORD)).saturating_mul(WORD)
    }

    pub fn bytes(&self) -> usize {
        self.0.size.saturating_mul(WORD)
    }

    pub fn allocate(&mut self, element: ElementType, count: usize) -> Address {
        let words = element.bytes() / WORD;
        Address::new(Base::Workspace, element, self.0.allocate(count.saturating_mul(words)) / words)
    }

    pub fn release(&mut self, address: Address, count: usize) {
        let words = address.element.bytes() / WORD;
        self.0.release(address.offset as usize * words, count.saturating_mul(words));
    }
}
