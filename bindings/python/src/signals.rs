//! Runs the library without the GIL, and still lets Ctrl-C and other signals through.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::diagnostic::exception;

/// Signal handlers need the GIL, which a busy thread keeps for 5 ms. So they are run only this often.
const PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Handlers {
    last_run: Cell<Option<Instant>>,
    raised: Cell<Option<PyErr>>,
}

impl Handlers {
    /// Runs the handlers of any pending signals if it is time to, and says whether one raised.
    fn have_raised(&self) -> bool {
        let now = Instant::now();
        let last_run = self.last_run.get().unwrap_or(now);
        self.last_run.set(Some(last_run));
        if now - last_run < PERIOD {
            return false;
        }
        // While the interpreter shuts down, there is nothing to attach to.
        let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
        let has_raised = raised.is_some();
        self.raised.set(raised);
        self.last_run.set(Some(Instant::now()));
        has_raised
    }
}

/// Does `work` without the GIL. If a signal's handler raises, it ends early with that exception.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> gradfuse::Result<T> + Send,
) -> PyResult<T> {
    let (outcome, raised) = py.detach(|| {
        let handlers = Rc::new(Handlers::default());
        let asked = handlers.clone();
        let outcome = gradfuse::cancellable(move || asked.have_raised(), work);
        (outcome, handlers.raised.take())
    });
    match raised {
        Some(raised) => Err(raised),
        None => outcome.map_err(exception),
    }
}
