//! The arrays that go into and come out of a call.

mod input;
mod output;
mod overlap;
mod result;
mod walk;

pub use input::Input;
pub use output::Output;
pub(crate) use overlap::ByteLayout;
pub(crate) use overlap::{Reach, find_overlap};
pub use result::{BorrowedOutput, OwnedOutput};
pub(crate) use walk::Walk;

/// Copies a shape or its strides. Where the rank is known, this comes down to a few stores.
#[inline(always)]
fn per_axis<T: Copy + Default>(values: &[T]) -> smallvec::SmallVec<[T; 4]> {
    if values.len() > 4 {
        return values.into();
    }
    let inline = std::array::from_fn(|axis| values.get(axis).copied().unwrap_or_default());
    smallvec::SmallVec::from_buf_and_len(inline, values.len())
}
