//! Runs a schedule: turns its offsets into pointers, and calls its kernels on tiles, chunk by chunk.
//!
//! Trust enters at one place. The caller of `Compiled::run` vouches for a `Frame`, and the schedule
//! keeps each path inside that frame and each chunk apart from the others. From those two, each kind of
//! step makes `Grid`s, which know their size, so the routines that move numbers are safe to call.

#[cfg(feature = "faer")]
mod blocked;
mod cache;
mod chains;
mod clock;
mod compiled;
mod convert;
mod copies;
mod detour;
mod executable;
mod executor;
mod frame;
mod grid;
mod group;
mod halt;
mod indexed;
mod indices;
mod lines;
mod matmul;
mod matrices;
mod pool;
mod recurrence;
mod repeat;
mod routine;
mod scatter;
mod sequence;
mod sweep;
mod threads;
mod tile;
mod totals;
mod transfer;
mod transpose;
mod unpacked;
mod vectors;

pub use clock::Clock;
pub use compiled::{Call, Compiled, Unit};
pub use detour::Detours;
pub use executable::Executable;
pub use executor::{Executor, Threading};
pub use frame::Arrays;
pub use pool::Lease;
pub use recurrence::CompiledRecurrence;
pub use sequence::{CompiledStage, Sequence};

/// Forgets every compiled kernel and frees every pooled buffer that is not in use.
///
/// Both caches are bounded, so this is only for timing a cold start or for handing memory back. A
/// [`Program`](crate::Program) keeps the kernels of its own recent calls until it is dropped.
///
/// ```
/// use gradfuse::{Program, inputs};
///
/// let program = Program::parse("2 * x")?;
/// let before: f64 = program.run(inputs! { "x" => 1.5 })?.get("out")?;
/// gradfuse::clear_caches();
/// assert_eq!(program.run(inputs! { "x" => 1.5 })?.get::<f64>("out")?, before);
/// # Ok::<(), gradfuse::Error>(())
/// ```
pub fn clear_caches() {
    cache::clear();
    pool::clear();
}
