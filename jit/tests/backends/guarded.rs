//! Memory with an inaccessible page at each end.

use region::{Allocation, Protection, page};

pub struct Guarded(Allocation);

impl Guarded {
    /// At least this many bytes, in whole pages.
    pub fn new(least: usize) -> Guarded {
        let size = least.max(1).next_multiple_of(page::size());
        let mapping = region::alloc(size + 2 * page::size(), Protection::NONE).unwrap();
        let inside = mapping.as_ptr::<u8>().wrapping_add(page::size());
        // SAFETY: these pages lie in a fresh mapping, which nothing else uses.
        unsafe { region::protect(inside, size, Protection::READ_WRITE) }.unwrap();
        Guarded(mapping)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let inside = self.0.as_mut_ptr::<u8>().wrapping_add(page::size());
        // SAFETY: these are the accessible pages of a mapping that `self` owns.
        unsafe { std::slice::from_raw_parts_mut(inside, self.0.len() - 2 * page::size()) }
    }
}
