//! The library's errors and warnings as Python's.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use gradfuse::{Input, Program};
use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyUserWarning};
use pyo3::prelude::*;

use crate::signals::interruptible;

create_exception!(
    gradfuse,
    Error,
    PyException,
    "Why a program could not be built or run. It prints as the full diagnostic."
);
create_exception!(
    gradfuse,
    ProgramWarning,
    PyUserWarning,
    "Something in a program that is legal, but usually a mistake."
);

#[cold]
pub fn exception(error: gradfuse::Error) -> PyErr {
    Python::attach(|py| {
        let exception = Error::new_err(error.to_string());
        let value = exception.value(py);
        let described = value
            .setattr("kind", format!("{:?}", error.kind()).to_lowercase())
            .and_then(|()| value.setattr("place", error.place()))
            .and_then(|()| value.setattr("line", error.line()));
        described.err().unwrap_or(exception)
    })
}

/// Hashes of the shapes whose warnings have been given, so that a warm call does not look for any.
///
/// The lock is never held while Python runs, so neither a warning's handler nor a fork can meet it.
#[derive(Default)]
pub struct WarnedShapes(Mutex<HashSet<u64>>);

impl WarnedShapes {
    const MOST: usize = 1024;

    pub fn warn_if_new(
        &self,
        py: Python<'_>,
        program: &Program,
        inputs: &[(&str, Input)],
    ) -> PyResult<()> {
        let mut hasher = DefaultHasher::new();
        inputs.iter().for_each(|(name, input)| (name, input.shape()).hash(&mut hasher));
        let key = hasher.finish();
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if lock().contains(&key) {
            return Ok(());
        }
        for warning in interruptible(py, || program.describe(inputs))?.warnings {
            let arguments = (warning.to_string(), py.get_type::<ProgramWarning>());
            py.import("warnings")?.call_method1("warn", arguments)?;
        }
        let mut known = lock();
        if known.len() == Self::MOST {
            known.clear();
        }
        known.insert(key);
        Ok(())
    }
}
