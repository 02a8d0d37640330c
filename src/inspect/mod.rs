//! Questions about a program that take running it: its speed, its correctness, and its NaNs.

mod bench;
mod check;
mod data;
mod explain;
mod profile;

pub use bench::{Benchmark, Timing};
pub use check::Check;
pub use profile::{Profile, ProfiledStep};
