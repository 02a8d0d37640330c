//! A program that is called with its inputs by name.

use gradfuse::{DType, Format, Input, Options, Stage, Warning};
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays::{self, Arguments};
use crate::diagnostic::{WarnedShapes, exception};
use crate::dtypes;
use crate::reports::{Benchmark, Check};
use crate::signals::interruptible;

/// The length of the vectors that `dump` assumes when it is given no inputs.
const ASSUMED_LENGTH: usize = 1024;

/// A computation with named inputs and outputs, which takes arrays of any shapes that fit it.
///
/// Call it with its inputs by name, and get its outputs by name. `gradfuse.compile` makes one.
#[pyclass(frozen, module = "gradfuse")]
pub struct Program {
    pub program: gradfuse::Program,
    text: Option<String>,
    warned: WarnedShapes,
}

#[pymethods]
impl Program {
    #[new]
    #[pyo3(signature = (text, dtype = None, threads = None))]
    fn new(
        py: Python<'_>,
        text: String,
        dtype: Option<&Bound<'_, PyAny>>,
        threads: Option<isize>,
    ) -> PyResult<Self> {
        let options = options(dtype.map(dtypes::float_dtype).transpose()?, threads);
        let program = interruptible(py, || gradfuse::Program::parse(&text)?.with_options(options))?;
        Ok(Program { text: Some(text), ..program.into() })
    }

    /// The text that it was made from.
    #[getter]
    fn text(&self) -> PyResult<&str> {
        self.text
            .as_deref()
            .ok_or_else(|| PyAttributeError::new_err("this program was not made from text"))
    }

    /// The names of the inputs, in order of first use.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.program.inputs())
    }

    /// The names of the outputs.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.program.outputs())
    }

    #[pyo3(signature = (**inputs))]
    fn __call__<'py>(
        &self,
        py: Python<'py>,
        inputs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let arguments = Arguments::new(inputs)?;
        let inputs = arguments.inputs()?;
        self.warned.warn_if_new(py, &self.program, &inputs)?;
        let outputs = interruptible(py, || self.program.run(&inputs))?;
        arrays::by_name(py, outputs)
    }

    /// Prints a stage ("graph", "grad", "ir", "clif" or "asm") as "text" or "dot".
    ///
    /// Only the shapes, strides and dtypes of the inputs matter. If none is given, each is taken to
    /// be a float64 vector.
    #[pyo3(signature = (stage, format = "text", /, **inputs))]
    fn dump(
        &self,
        py: Python<'_>,
        stage: &str,
        format: &str,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<String> {
        let stage: Stage = stage.parse().map_err(exception)?;
        let format: Format = format.parse().map_err(exception)?;
        let arguments = Arguments::new(inputs)?;
        let mut inputs = arguments.inputs()?;
        if inputs.is_empty() {
            let names = self.program.inputs().iter().map(String::as_str);
            inputs.extend(names.map(|name| (name, Input::placeholder::<f64>(&[ASSUMED_LENGTH]))));
        }
        interruptible(py, || self.program.dump(stage, format, &inputs))
    }

    /// Times a call fused and unfused, for about half a second each.
    #[pyo3(signature = (**inputs))]
    fn bench(&self, py: Python<'_>, inputs: Option<&Bound<'_, PyDict>>) -> PyResult<Benchmark> {
        with_inputs(py, inputs, |inputs| self.program.bench(inputs)).map(Benchmark)
    }

    /// Compares the kernels with an interpreter, and each derivative with finite differences.
    #[pyo3(signature = (**inputs))]
    fn check(&self, py: Python<'_>, inputs: Option<&Bound<'_, PyDict>>) -> PyResult<Check> {
        with_inputs(py, inputs, |inputs| self.program.check(inputs)).map(Check)
    }

    /// Says where the first NaN or infinity of each output comes from, or gives None if all are finite.
    #[pyo3(signature = (**inputs))]
    fn explain_nan(
        &self,
        py: Python<'_>,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Option<String>> {
        with_inputs(py, inputs, |inputs| self.program.explain_nan(inputs))
    }

    /// The name of the dtype and the shape of each output that a call with these inputs would give.
    #[pyo3(signature = (**inputs))]
    fn _describe(
        &self,
        py: Python<'_>,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Vec<(&'static str, Vec<usize>)>> {
        let description = with_inputs(py, inputs, |inputs| self.program.describe(inputs))?;
        let types = description.output_element_types.into_iter().map(dtypes::name);
        Ok(types.zip(description.output_shapes).collect())
    }

    /// The text, the file and the line of each warning about a call with these inputs.
    #[pyo3(signature = (**inputs))]
    fn _warnings(
        &self,
        py: Python<'_>,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Vec<(String, String, usize)>> {
        let description = with_inputs(py, inputs, |inputs| self.program.describe(inputs))?;
        let parts = |it: Warning| {
            (it.to_string(), it.place().unwrap_or_default().to_owned(), it.line().unwrap_or(0))
        };
        Ok(description.warnings.into_iter().map(parts).collect())
    }

    /// The program that takes heads on these outputs back to these inputs.
    fn _vjp(&self, py: Python<'_>, outputs: Vec<String>, inputs: Vec<String>) -> PyResult<Self> {
        interruptible(py, || self.program.vjp(outputs, inputs)).map(Program::from)
    }

    /// A function that makes it again, and the arguments of that.
    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let (class, options) = (py.get_type::<Program>().into_any(), self.program.options());
        let dtype = options.dtype.map(|dtype| if dtype == DType::F32 { "f4" } else { "f8" });
        Ok((class, (self.text()?, dtype, options.threads).into_pyobject(py)?))
    }

    fn __repr__(&self) -> String {
        let inputs = self.program.inputs();
        let outputs = self.program.outputs();
        format!("<gradfuse.Program ({}) -> ({})>", inputs.join(", "), outputs.join(", "))
    }
}

impl From<gradfuse::Program> for Program {
    fn from(program: gradfuse::Program) -> Program {
        Program { program, text: None, warned: WarnedShapes::default() }
    }
}

pub fn options(dtype: Option<DType>, threads: Option<isize>) -> Options {
    let mut options = Options::default();
    options.dtype = dtype;
    options.threads = threads.map(|count| count.max(0).unsigned_abs());
    options
}

/// Does `work` on the `keywords` of a method, as the inputs of a call.
fn with_inputs<T: Send>(
    py: Python<'_>,
    keywords: Option<&Bound<'_, PyDict>>,
    work: impl FnOnce(&[(&str, Input)]) -> gradfuse::Result<T> + Send,
) -> PyResult<T> {
    let arguments = Arguments::new(keywords)?;
    let inputs = arguments.inputs()?;
    interruptible(py, || work(&inputs))
}
