//! Runs a plan: lays out its memory, picks its loops, and calls its kernels on tiles, chunk by chunk.

mod cache;
mod chunks;
mod executable;
mod indexed;
mod indices;
mod layout;
mod locals;
mod loops;
mod matmul;
mod nest;
mod parts;
mod pool;
mod repeat;
mod schedule;
mod stage;
mod threads;
mod tile;
mod transfer;
mod transpose;

pub use executable::{Executable, InputLayout, OutputLayout, Signature};
pub use nest::{Nest, Route};
pub use parts::Part;
pub use pool::Block;
pub use stage::{Runner, Stage};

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
