//! Memory for outputs and workspaces. Large allocations are reused, since faulting in fresh pages costs
//! several times the work of a light kernel.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::element::{Element, ElementType};
use crate::schedule::ALIGNMENT;

/// The system allocator reuses smaller allocations by itself.
const POOLED_FROM: usize = 32 << 10;
const HUGE_PAGE: usize = 2 << 20;
const MOST_IDLE: usize = 256;
const MOST_BYTES: usize = 2 << 30;
/// What the pool may keep when a request finds nothing of its size there.
const KEPT_AFTER_MISS: usize = 32 << 20;

/// Uninitialised room for elements of one type, which starts on a cache line.
pub struct Lease {
    /// It is taken only as the lease ends.
    allocation: Option<Allocation>,
    /// The bytes before the first element.
    lead: usize,
}

/// Memory that a `Vec` of that type could own.
struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory, as a `Vec` does.
unsafe impl Send for Allocation {}
// SAFETY: a shared reference to it gives only its address and its size.
unsafe impl Sync for Allocation {}

impl Lease {
    /// `None` if the memory cannot be had.
    #[inline]
    pub fn new(element: ElementType, elements: usize) -> Option<Lease> {
        let bytes = elements.checked_mul(element.bytes())?;
        let is_large = bytes >= POOLED_FROM;
        let stagger = if is_large { next_stagger() } else { 0 };
        let size = bytes.checked_add(if is_large { 64 * ALIGNMENT } else { ALIGNMENT })?;
        let layout = Layout::from_size_align(size, element.bytes()).ok()?;
        let allocation =
            if is_large { reuse_or_allocate(layout)? } else { Allocation::new(layout)? };
        let lead = allocation.start.addr().get().wrapping_neg() % ALIGNMENT + stagger;
        Some(Lease { allocation: Some(allocation), lead })
    }

    #[inline]
    pub fn pointer(&self) -> *mut u8 {
        let start = self.allocation.as_ref().map_or(NonNull::dangling(), |held| held.start);
        start.as_ptr().wrapping_add(self.lead)
    }

    /// Gives the memory up, as a vector and the position in it of the first of `elements`.
    ///
    /// # Safety
    /// The lease was made for at least `elements` of `T`, and those are initialised.
    pub unsafe fn into_vec<T: Element>(mut self, elements: usize) -> (Vec<T>, usize) {
        let Some(allocation) = self.allocation.take().map(ManuallyDrop::new) else {
            return (Vec::new(), 0);
        };
        let start = allocation.start.as_ptr();
        let lead = self.lead / size_of::<T>();
        let capacity = allocation.layout.size() / size_of::<T>();
        // SAFETY: the layout is that of `capacity` elements, and zeroing the lead initialises the rest.
        unsafe {
            start.write_bytes(0, self.lead);
            (Vec::from_raw_parts(start.cast(), lead + elements, capacity), lead)
        }
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take()
            && (POOLED_FROM + 64 * ALIGNMENT..=MOST_BYTES).contains(&allocation.layout.size())
        {
            recycle(allocation);
        }
    }
}

/// Arrays that all began at one offset in a page would compete for the same cache sets.
fn next_stagger() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(5, Ordering::Relaxed) % 63 * ALIGNMENT
}

impl Allocation {
    #[inline]
    fn new(layout: Layout) -> Option<Allocation> {
        // SAFETY: no layout here is empty.
        Some(Allocation { start: NonNull::new(unsafe { alloc::alloc(layout) })?, layout })
    }

    #[cfg(target_os = "linux")]
    fn ask_for_huge_pages(&self) {
        let lead = self.start.addr().get().wrapping_neg() % HUGE_PAGE;
        let length = self.layout.size().saturating_sub(lead) / HUGE_PAGE * HUGE_PAGE;
        if length > 0 {
            // SAFETY: the range lies inside the allocation, and the advice changes no content.
            unsafe {
                libc::madvise(self.start.as_ptr().add(lead).cast(), length, libc::MADV_HUGEPAGE)
            };
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn ask_for_huge_pages(&self) {
        let _ = HUGE_PAGE;
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

struct Pool {
    /// Oldest first.
    idle: VecDeque<Allocation>,
    bytes: usize,
}

fn lock() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { idle: VecDeque::new(), bytes: 0 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn take(&mut self, wanted: Layout) -> Option<Allocation> {
        let sizes = wanted.size()..=wanted.size().saturating_add(wanted.size() / 4);
        let fits = |idle: &Allocation| {
            idle.layout.align() == wanted.align() && sizes.contains(&idle.layout.size())
        };
        let found = self.idle.remove(self.idle.iter().rposition(fits)?)?;
        self.bytes -= found.layout.size();
        Some(found)
    }

    /// Returns what it evicts, so that the caller can free it outside the lock.
    fn shrink_to(&mut self, bytes: usize) -> Vec<Allocation> {
        let mut evicted = Vec::new();
        while self.bytes > bytes || self.idle.len() > MOST_IDLE {
            let Some(oldest) = self.idle.pop_front() else { break };
            self.bytes -= oldest.layout.size();
            evicted.push(oldest);
        }
        evicted
    }
}

fn reuse_or_allocate(layout: Layout) -> Option<Allocation> {
    let mut pool = lock();
    if let Some(found) = pool.take(layout) {
        return Some(found);
    }
    // Making room for each new size keeps memory flat while sizes drift.
    let kept = pool.bytes.saturating_sub(layout.size().saturating_mul(2)).max(KEPT_AFTER_MISS);
    let evicted = pool.shrink_to(kept);
    drop((pool, evicted));
    let fresh = Allocation::new(layout).or_else(|| {
        clear();
        Allocation::new(layout)
    })?;
    fresh.ask_for_huge_pages();
    Some(fresh)
}

fn recycle(allocation: Allocation) {
    let mut pool = lock();
    pool.bytes += allocation.layout.size();
    pool.idle.push_back(allocation);
    let evicted = pool.shrink_to(MOST_BYTES);
    drop((pool, evicted));
}

pub fn clear() {
    let evicted = lock().shrink_to(0);
    drop(evicted);
}
