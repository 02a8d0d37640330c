//! What `bench` and `check` give.

use pyo3::prelude::*;

/// The times of a call, fused and unfused. It prints as a table.
#[pyclass(frozen, module = "gradfuse")]
pub struct Benchmark(pub gradfuse::Benchmark);

#[pymethods]
impl Benchmark {
    /// The median seconds of a call.
    #[getter]
    fn fused_seconds(&self) -> f64 {
        self.0.fused.median.as_secs_f64()
    }

    /// The same with one kernel for each operation, or None if that does not fit in memory.
    #[getter]
    fn unfused_seconds(&self) -> Option<f64> {
        self.0.unfused.as_ref().map(|timing| timing.median.as_secs_f64())
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// What a check has found. It prints as a report, and is true if it has passed.
#[pyclass(frozen, module = "gradfuse")]
pub struct Check(pub gradfuse::Check);

#[pymethods]
impl Check {
    /// Whether nothing was found to be wrong.
    #[getter]
    fn passed(&self) -> bool {
        self.0.passed()
    }

    fn __bool__(&self) -> bool {
        self.0.passed()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
