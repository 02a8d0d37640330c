//! Turns errors and panics into a status, and keeps the message for the thread that caused it.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use gradfuse::ErrorKind;

/// How a function ended. Later releases may add failures.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Success.
    Ok = 0,
    /// The program is malformed, whatever its inputs are.
    Program = 1,
    /// The shape or rank of an array does not fit the program.
    Shape = 2,
    /// An argument is null, missing, unknown or unusable, as an overlapping output is.
    Argument = 3,
    /// An element of an index array is out of range.
    Index = 4,
    /// The program or an array is past one of the documented limits.
    Limit = 5,
    /// Memory for an array or for code could not be had.
    Memory = 6,
    /// A fault in gradfuse itself. Outputs may have been partly written.
    Internal = 7,
    /// This CPU or system cannot run compiled code.
    Unsupported = 8,
}

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Failure {
    status: Status,
    diagnostic: String,
}

impl Failure {
    #[cold]
    pub fn new(status: Status, message: impl std::fmt::Display) -> Failure {
        Failure { status, diagnostic: format!("error: {message}") }
    }

    pub fn argument(message: impl std::fmt::Display) -> Failure {
        Failure::new(Status::Argument, message)
    }
}

impl From<gradfuse::Error> for Failure {
    fn from(error: gradfuse::Error) -> Failure {
        let status = match error.kind() {
            ErrorKind::Program => Status::Program,
            ErrorKind::Shape => Status::Shape,
            ErrorKind::Argument => Status::Argument,
            ErrorKind::Index => Status::Index,
            ErrorKind::Limit => Status::Limit,
            ErrorKind::Memory => Status::Memory,
            ErrorKind::Unsupported => Status::Unsupported,
            _ => Status::Internal,
        };
        Failure { status, diagnostic: error.to_string() }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function.
#[inline]
pub fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    let failure = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(failure)) => failure,
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
            Failure::new(Status::Internal, format_args!("a fault in gradfuse: {cause}"))
        }
    };
    // A thread that is ending has nowhere left to keep a message.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&failure.diagnostic)));
    failure.status
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// The full diagnostic of this thread's last failure, or "". It is valid until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn gradfuse_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::{LAST_ERROR, Status, guard};

    fn last_error() -> String {
        LAST_ERROR.with_borrow(|last| last.to_string_lossy().into_owned())
    }

    #[test]
    fn a_panic_becomes_a_status_and_a_message_for_its_own_thread() {
        assert_eq!(guard(|| panic!("broken {}", line!())), Status::Internal);
        assert!(last_error().contains("broken"));
        assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
    }
}
