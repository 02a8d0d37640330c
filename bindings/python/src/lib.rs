//! The native half of the Python package: `gradfuse._native`.

mod arrays;
mod builder;
mod diagnostic;
mod dispatch;
mod dtypes;
mod launcher;
mod program;
mod reports;
mod signals;
mod trees;

use pyo3::prelude::*;

use diagnostic::{Error, ProgramWarning};

/// Frees the idle buffers that calls keep for reuse, and forgets compiled code that no program holds.
#[pyfunction]
fn clear_caches(py: Python<'_>) {
    py.detach(gradfuse::clear_caches);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<program::Program>()?;
    module.add_class::<reports::Benchmark>()?;
    module.add_class::<reports::Check>()?;
    module.add_class::<builder::Builder>()?;
    module.add_class::<builder::Value>()?;
    module.add_class::<dispatch::Dispatcher>()?;
    module.add_class::<dispatch::Entry>()?;
    module.add_class::<launcher::Launcher>()?;
    module.add_function(wrap_pyfunction!(clear_caches, module)?)?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("ProgramWarning", module.py().get_type::<ProgramWarning>())
}
