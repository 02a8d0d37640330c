//! Copies between an array of any layout and a dense one, shared among threads.

use super::executor::Crew;
use super::halt::Halt;
use super::threads;
use crate::array::Walk;
use crate::diagnostic::Result;
use crate::element::{ElementType, with_element};

struct Ends {
    from: *const u8,
    to: *mut u8,
}

// SAFETY: the threads of a copy write disjoint elements.
unsafe impl Sync for Ends {}

impl Ends {
    /// A closure that named the fields would capture those, which are not `Sync`.
    fn both(&self) -> (*const u8, *mut u8) {
        (self.from, self.to)
    }
}

/// Converts the elements of a walk to a dense array of f32, f64 or i64.
///
/// # Safety
/// As for [`Walk::convert`], at all positions.
pub unsafe fn gather(
    walk: &Walk,
    (from, element): (*const u8, ElementType),
    (to, converted): (*mut u8, ElementType),
    crew: Crew,
    halt: &Halt,
) -> Result<()> {
    let ends = &Ends { from, to };
    threads::for_each_copy_chunk(walk.size(), crew, halt, &|positions| {
        let (from, to) = ends.both();
        // SAFETY: as the caller promises, and no other chunk has these positions.
        unsafe {
            if converted == ElementType::F32 {
                walk.convert(from, element, positions, to.cast::<f32>());
            } else if converted == ElementType::F64 {
                walk.convert(from, element, positions, to.cast::<f64>());
            } else {
                walk.convert(from, element, positions, to.cast::<i64>());
            }
        }
    })
}

/// Copies a dense array to the elements of a walk.
///
/// # Safety
/// As for [`Walk::fill`], at all positions.
pub unsafe fn spread(
    walk: &Walk,
    element: ElementType,
    from: *const u8,
    to: *mut u8,
    crew: Crew,
) -> Result<()> {
    let ends = &Ends { from, to };
    threads::for_each_copy_chunk(walk.size(), crew, &Halt::new(), &|positions| {
        let (from, to) = ends.both();
        // SAFETY: as the caller promises, and no other chunk has these positions.
        with_element!(element, S => unsafe { walk.fill(to.cast::<S>(), positions, from.cast()) })
    })
}
