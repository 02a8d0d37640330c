//! Why a kernel could not be compiled.

use crate::Width;

/// Why a kernel could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel breaks a rule of the expression IR.
    #[error("malformed kernel: {0}")]
    Malformed(String),
    /// This CPU, or this build, has no vectors of that width.
    #[error("{}-bit vectors are not available on this CPU or in this build", .0.bytes() * 8)]
    Unavailable(Width),
    /// So many values are live at once that the code could overflow a small thread's stack.
    #[error("the kernel needs a stack frame of {0} bytes, which is too large")]
    Frame(usize),
    /// The system gave no executable memory.
    #[error("could not allocate memory for machine code: {0}")]
    Memory(String),
    /// This CPU has no code generator, or the system forbids executable memory.
    #[error("this host cannot run compiled code: {0}")]
    Host(String),
    /// A code generator refused the kernel.
    #[error("could not generate machine code: {0}")]
    Generator(String),
}

impl Error {
    pub(crate) fn generator(cause: impl std::fmt::Display) -> Error {
        Error::Generator(cause.to_string())
    }
}
