//! Ways to look inside a program.

mod bench;

pub use bench::{Benchmark, Timing};
