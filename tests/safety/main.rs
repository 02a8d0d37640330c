//! Safety under load, through the public API alone.
//!
//! `GRADFUSE_LONG=1` raises the sizes from seconds' worth to minutes', and `--nocapture` shows what
//! was measured.

mod allocations;
mod bounds;
mod cancel;
mod float_mode;
mod guarded;
mod heap;
#[cfg(target_os = "linux")]
mod memory;
mod raw_outputs;
mod scale;
mod stress;
mod support;
mod threads;
