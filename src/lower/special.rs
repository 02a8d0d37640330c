//! The special functions that are compositions, in forms that keep their digits at every order.

mod division;
mod notation;

pub use division::{floor_divide, remainder};
pub use notation::of_two;
