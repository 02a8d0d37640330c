//! Ends a call early on all its threads: when it is cancelled, or when one of them fails.

use std::sync::OnceLock;

use crate::cancel;
use crate::diagnostic::{Error, Result};

/// The thread that made the call. Only it can ask whether the call is cancelled.
pub const CALLER: usize = 0;

pub struct Halt {
    is_cancellable: bool,
    cause: OnceLock<Error>,
}

impl Halt {
    /// For a call that this thread makes.
    #[inline]
    pub fn new() -> Halt {
        Halt { is_cancellable: cancel::is_possible(), cause: OnceLock::new() }
    }

    /// Counts the `work` that a thread has done, and says whether it is to stop.
    #[inline]
    pub fn is_due_after(&self, thread: usize, work: usize) -> bool {
        if self.is_cancellable && thread == CALLER && cancel::is_due_after(work) {
            self.fail(cancel::error());
        }
        self.is_due()
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.cause.get().is_some()
    }

    #[cold]
    pub fn fail(&self, cause: Error) {
        self.cause.get_or_init(|| cause);
    }

    #[inline]
    pub fn outcome(&self) -> Result<()> {
        self.cause.get().map_or(Ok(()), |cause| Err(cause.clone()))
    }
}
