//! The runtime's own loops, at the CPU's vector width.

/// Runs `work`, which must be inlined, compiled for the widest vectors that the CPU has.
#[inline]
pub fn vectorised(work: impl FnOnce()) {
    pulp::Arch::new().dispatch(work);
}
