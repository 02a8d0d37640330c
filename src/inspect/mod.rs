//! Ways to look inside a program.

mod bench;
mod check;
mod data;
mod dump;
mod explain;
mod names;

pub use bench::{Benchmark, Timing};
pub use check::Check;
pub(crate) use dump::dump_if_asked;
pub use dump::{Format, Stage};
