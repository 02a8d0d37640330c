//! Lets the caller stop a long call, or its compile.
//!
//! Loops report the work that they have done, and now and then that asks the caller's condition.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::diagnostic::{Error, ErrorKind, Result};

/// The work between two looks at the condition. Its unit is one element through one kernel.
const INTERVAL: usize = 1 << 16;
/// What a pass of the compiler spends on a node, in those units.
const NODE: usize = 64;

thread_local! {
    static CONDITION: RefCell<Option<Rc<Condition>>> = const { RefCell::new(None) };
    static WORK: Cell<usize> = const { Cell::new(0) };
}

struct Condition<F: ?Sized = dyn Fn() -> bool> {
    has_held: Cell<bool>,
    holds: F,
}

/// Runs `work`, in which parsing, compiling and running end with [`ErrorKind::Cancelled`] once
/// `is_cancelled` has returned true. The program stays usable.
///
/// This covers what `work` does on this thread, and the threads that help it. The condition is asked on
/// this thread only, often during long work and perhaps never during short, so it should be cheap.
/// A cancelled call may have written to part of the caller's outputs.
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicBool, Ordering};
///
/// use gradfuse::{ErrorKind, Program, inputs};
///
/// let program = Program::parse("sum(sin(x[:, None] * x))")?;
/// let stop = Arc::new(AtomicBool::new(false));
/// let seen = stop.clone();
/// std::thread::spawn(move || stop.store(true, Ordering::Relaxed));
///
/// let x = vec![0.5; 1_000_000];
/// let is_cancelled = move || seen.load(Ordering::Relaxed);
/// let result = gradfuse::cancellable(is_cancelled, || program.run(inputs! { "x" => &x }));
/// assert_eq!(result.unwrap_err().kind(), ErrorKind::Cancelled);
/// # Ok::<(), gradfuse::Error>(())
/// ```
pub fn cancellable<T>(is_cancelled: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    let outer = current();
    let _restore = Restore(outer.clone());
    let holds = move || is_cancelled() || outer.as_ref().is_some_and(|outer| outer.ask());
    CONDITION.set(Some(Rc::new(Condition { has_held: Cell::new(false), holds })));
    work()
}

/// Puts a condition back, even after a panic.
struct Restore(Option<Rc<Condition>>);

impl Drop for Restore {
    fn drop(&mut self) {
        CONDITION.set(self.0.take());
    }
}

impl Condition {
    fn ask(&self) -> bool {
        if !self.has_held.get() && (self.holds)() {
            self.has_held.set(true);
        }
        self.has_held.get()
    }
}

fn current() -> Option<Rc<Condition>> {
    CONDITION.try_with(|condition| condition.borrow().clone()).ok().flatten()
}

/// Whether this thread has a condition to ask.
#[inline]
pub fn is_possible() -> bool {
    CONDITION.try_with(|condition| condition.borrow().is_some()).unwrap_or(false)
}

/// Counts so much more work, and says whether to stop.
#[inline]
pub fn is_due_after(work: usize) -> bool {
    let done = WORK.get().saturating_add(work);
    WORK.set(if done < INTERVAL { done } else { 0 });
    done >= INTERVAL && is_due()
}

/// Asks now whether to stop.
#[cold]
fn is_due() -> bool {
    // A condition may itself call gradfuse, as a signal handler of Python's can. Such a call has none.
    let Some(condition) = CONDITION.try_with(RefCell::take).ok().flatten() else { return false };
    let _restore = Restore(Some(condition.clone()));
    condition.ask()
}

/// Counts so much more work, and fails if it is to stop.
#[inline]
pub fn after_work(work: usize) -> Result<()> {
    if is_due_after(work) { Err(error()) } else { Ok(()) }
}

/// The same for a pass's work on so many nodes.
#[inline]
pub fn after_nodes(nodes: usize) -> Result<()> {
    after_work(nodes.saturating_mul(NODE))
}

#[cold]
pub fn error() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}
