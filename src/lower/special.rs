//! The special functions that are compositions, in forms that keep their digits at every order.

mod beta;
mod division;
mod logarithms;
mod notation;

pub use beta::betaln;
pub use division::{floor_divide, remainder};
pub use logarithms::{log_ndtr, logit, xlog1py, xlogy};
pub use notation::{of_one, of_two};
