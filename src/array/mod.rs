//! The arrays that go into and come out of a call.

mod element;
mod input;
mod output;
mod overlap;
mod walk;

pub use element::{DType, Element, Float};
pub(crate) use element::{ElementType, Real, with_element};
pub use input::Input;
pub use output::Output;
pub(crate) use overlap::Span;
pub(crate) use walk::Walk;
