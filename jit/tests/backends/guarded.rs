//! Memory with an inaccessible page at each end.

pub struct Guarded {
    mapping: *mut u8,
    page: usize,
    size: usize,
}

impl Guarded {
    /// At least this many bytes, in whole pages.
    pub fn new(least: usize) -> Guarded {
        use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};
        // SAFETY: this maps fresh memory, and changes the protection of nothing else.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let size = least.next_multiple_of(page);
            let anywhere = std::ptr::null_mut();
            let flags = MAP_PRIVATE | MAP_ANONYMOUS;
            let mapping = libc::mmap(anywhere, size + 2 * page, PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(mapping.add(page), size, PROT_READ | PROT_WRITE), 0);
            Guarded { mapping: mapping.cast(), page, size }
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these are the accessible pages of a mapping that `self` owns.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.add(self.page), self.size) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: `self` owns the mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.mapping.cast(), self.size + 2 * self.page) };
    }
}
