//! Outputs that are written to the workspace first, because the call needs what their arrays hold to its end.

use super::copies;
use super::executor::Crew;
use crate::array::Walk;
use crate::diagnostic::Result;
use crate::element::ElementType;
use crate::schedule::{ALIGNMENT, OutputLayout};

/// They lie at the start of the workspace.
#[derive(Default)]
pub struct Detours {
    outputs: Vec<Detour>,
    /// The room that they take, which ends on a cache line.
    pub bytes: usize,
}

struct Detour {
    position: usize,
    /// In bytes.
    offset: usize,
    element: ElementType,
    /// The way through the caller's array.
    walk: Walk,
}

impl Detours {
    /// Makes room for the output at `position`, in row-major order. The caller's array has this `layout`.
    pub fn add(&mut self, position: usize, layout: &OutputLayout) {
        let (walk, element) = (Walk::new(&layout.shape, &layout.strides), layout.element);
        let bytes = (walk.size() * element.bytes()).next_multiple_of(ALIGNMENT);
        self.outputs.push(Detour { position, offset: self.bytes, element, walk });
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// The position of each among the outputs, and its place in `workspace`.
    #[inline]
    pub fn places(&self, workspace: *mut u8) -> impl Iterator<Item = (usize, *mut u8)> {
        self.outputs.iter().map(move |it| (it.position, workspace.wrapping_add(it.offset)))
    }

    /// Copies each to its array among `outputs`.
    ///
    /// # Safety
    /// Their places in `workspace` have been written, and the arrays have the layouts that were given.
    #[inline]
    pub unsafe fn deliver(
        &self,
        workspace: *mut u8,
        outputs: &[*mut u8],
        crew: Crew,
    ) -> Result<()> {
        self.outputs.iter().try_for_each(|Detour { position, offset, element, walk }| {
            let from = workspace.wrapping_add(*offset);
            // SAFETY: as the caller promises.
            unsafe { copies::spread(walk, *element, from, outputs[*position], crew) }
        })
    }
}
