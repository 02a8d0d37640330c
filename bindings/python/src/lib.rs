//! The native half of the Python package: `gradfuse._native`.

mod arrays;
mod diagnostic;
mod signals;

use gradfuse::{DType, Format, Input, Options, Stage};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::{PyAttributeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use arrays::Arguments;
use diagnostic::{Error, ProgramWarning, WarnedShapes, exception};
use signals::interruptible;

/// The length of the vectors that `dump` assumes when it is given no inputs.
const ASSUMED_LENGTH: usize = 1024;

/// A computation with named inputs and outputs, which takes arrays of any shapes that fit it.
///
/// Call it with its inputs by name, and get its outputs by name. `gradfuse.compile` makes one.
#[pyclass(frozen, module = "gradfuse")]
struct Program {
    program: gradfuse::Program,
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
        let mut options = Options::default();
        options.dtype = dtype.map(float_dtype).transpose()?;
        options.threads = threads.map(|count| count.max(0).unsigned_abs());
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

    /// The name of the dtype and the shape of each output that a call with these inputs would give.
    #[pyo3(signature = (**inputs))]
    fn _describe(
        &self,
        py: Python<'_>,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Vec<(&'static str, Vec<usize>)>> {
        let arguments = Arguments::new(inputs)?;
        let inputs = arguments.inputs()?;
        let description = interruptible(py, || self.program.describe(&inputs))?;
        let types = description.output_types.into_iter().map(arrays::type_name);
        Ok(types.zip(description.output_shapes).collect())
    }

    /// The program that takes heads on these outputs back to these inputs.
    fn _vjp(&self, py: Python<'_>, outputs: Vec<String>, inputs: Vec<String>) -> PyResult<Self> {
        interruptible(py, || self.program.vjp(outputs, inputs)).map(Program::from)
    }

    #[staticmethod]
    fn _load(py: Python<'_>, saved: &[u8], threads: Option<usize>) -> PyResult<Self> {
        let loaded = interruptible(py, || {
            let program = gradfuse::Program::load("the pickled program", saved)?;
            let mut options = program.options().clone();
            options.threads = threads;
            program.with_options(options)
        });
        loaded.map(Program::from)
    }

    /// A function that makes it again, and the arguments of that.
    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let (class, options) = (py.get_type::<Program>().into_any(), self.program.options());
        let Some(text) = &self.text else {
            let arguments = (PyBytes::new(py, &self.program.save()), options.threads);
            return Ok((class.getattr("_load")?, arguments.into_pyobject(py)?));
        };
        let dtype = options.dtype.map(|dtype| if dtype == DType::F32 { "f4" } else { "f8" });
        Ok((class, (text, dtype, options.threads).into_pyobject(py)?))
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

fn float_dtype(given: &Bound<'_, PyAny>) -> PyResult<DType> {
    let dtype = PyArrayDescr::new(given.py(), given)?;
    match (dtype.kind(), dtype.itemsize()) {
        (b'f', 4) => Ok(DType::F32),
        (b'f', 8) => Ok(DType::F64),
        _ => Err(PyValueError::new_err(format!("dtype must be float32 or float64, not {dtype}"))),
    }
}

/// Frees the idle buffers that calls keep for reuse, and forgets compiled code that no program holds.
#[pyfunction]
fn clear_caches(py: Python<'_>) {
    py.detach(gradfuse::clear_caches);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Program>()?;
    module.add_function(wrap_pyfunction!(clear_caches, module)?)?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("ProgramWarning", module.py().get_type::<ProgramWarning>())
}
