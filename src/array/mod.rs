//! The arrays that go into and come out of a call.

mod element;
mod input;
mod output;
mod overlap;
mod result;
mod walk;

pub use element::{DType, Element, Float};
pub(crate) use element::{ElementType, Real, with_element};
pub use input::Input;
pub use output::Output;
pub(crate) use overlap::Span;
pub use result::{BorrowedOutput, OwnedOutput};
pub(crate) use walk::Walk;
