//! A warm call of a compiled function: from its arguments to the program that was traced for their like.

use gradfuse::Input;
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyString, PyTuple, PyType,
};
use smallvec::SmallVec;

use crate::arrays::{self, Readable};
use crate::dtypes;
use crate::program::Program;
use crate::signals::interruptible;
use crate::trees;

/// The base of `gradfuse.Function`, which has these attributes for it.
///
/// `_thread.trace` is the trace that this thread is in, or None. `_inline(args, kwargs)` is the call inside
/// one. `_static` has the positions and names of the static arguments. `_entries` has an `Entry` for each
/// key, and `_add(key, args, kwargs)` traces a new one.
#[pyclass(frozen, subclass, module = "gradfuse._native")]
pub struct Dispatcher;

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Dispatcher
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        function: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = function.py();
        if !function.getattr(intern!(py, "_thread"))?.getattr(intern!(py, "trace"))?.is_none() {
            return function.call_method1(intern!(py, "_inline"), (args, kwargs));
        }
        let mut call = Call::default();
        call.read(function, args, kwargs)?;
        let key = call.key(py)?;
        let entries = function.getattr(intern!(py, "_entries"))?.cast_into::<PyDict>()?;
        let entry = match entries.get_item(&key)? {
            Some(entry) => entry,
            None => function.call_method1("_add", (key, args, kwargs))?,
        };
        entry.cast::<Entry>()?.get().run(py, call.arrays)
    }
}

type Arrays<'py> = SmallVec<[Readable<'py>; 8]>;

/// The arguments of a call, taken apart into what decides its trace and what its program reads.
#[derive(Default)]
struct Call<'py> {
    /// The types and lengths of containers, the types and shapes of arrays, and strings.
    layout: SmallVec<[u8; 512]>,
    /// Any other keys of dicts and static values, each after its type: `1` equals `1.0`.
    objects: SmallVec<[Bound<'py, PyAny>; 8]>,
    arrays: Arrays<'py>,
}

/// What an entry of a layout describes.
enum Part {
    Tuple,
    List,
    Dict,
    NamedTuple,
    Text,
    Static,
    Array,
    Number,
}

impl<'py> Call<'py> {
    fn read(
        &mut self,
        function: &Bound<'py, Dispatcher>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let statics = function.getattr(intern!(function.py(), "_static"))?;
        let statics = statics.cast_into::<PyFrozenSet>()?;
        self.note(Part::Tuple, &[args.len()]);
        for (position, argument) in args.iter().enumerate() {
            self.add(&argument, !statics.is_empty() && statics.contains(position)?, 0)?;
        }
        for (name, argument) in kwargs.into_iter().flatten() {
            self.add_static(&name)?;
            self.add(&argument, statics.contains(name)?, 0)?;
        }
        Ok(())
    }

    fn add(&mut self, node: &Bound<'py, PyAny>, is_static: bool, depth: usize) -> PyResult<()> {
        let Some(children) = trees::children(node)? else {
            let is_setting = node.is_none()
                || node.is_instance_of::<PyString>()
                || node.is_instance_of::<PyBool>();
            return if is_static || is_setting {
                self.add_static(node)
            } else {
                self.add_data(node)
            };
        };
        if depth == trees::MOST_DEPTH {
            return Err(PyValueError::new_err("an argument is nested too deeply, or holds itself"));
        }
        if let Ok(dict) = node.cast_exact::<PyDict>() {
            self.note(Part::Dict, &[children.len()]);
            dict.iter().try_for_each(|(key, _)| self.add_static(&key))?;
        } else if node.is_exact_instance_of::<PyList>() {
            self.note(Part::List, &[children.len()]);
        } else if node.is_exact_instance_of::<PyTuple>() {
            self.note(Part::Tuple, &[children.len()]);
        } else {
            self.note(Part::NamedTuple, &[children.len()]);
            self.objects.push(node.get_type().into_any());
        }
        children.iter().try_for_each(|child| self.add(child, is_static, depth + 1))
    }

    fn add_static(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if let Ok(text) = value.cast_exact::<PyString>()
            && let Ok(text) = text.to_str()
        {
            self.note(Part::Text, &[text.len()]);
            self.layout.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        if let Err(cause) = value.hash() {
            let message =
                format!("a static argument must be hashable: {}", cause.value(value.py()));
            return Err(PyTypeError::new_err(message));
        }
        // The two zeros are equal too.
        let is_negative = value.cast::<PyFloat>().is_ok_and(|it| it.value().is_sign_negative());
        self.note(Part::Static, &[is_negative.into()]);
        self.objects.extend([value.get_type().into_any(), value.clone()]);
        Ok(())
    }

    fn add_data(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        let array = Readable::new(value).map_or_else(|| converted(value), Ok)?;
        let is_number =
            value.is_exact_instance_of::<PyFloat>() || value.is_exact_instance_of::<PyInt>();
        let part = if is_number { Part::Number } else { Part::Array };
        self.note(part, array.shape());
        self.layout.push(array.element as u8);
        self.arrays.push(array);
        Ok(())
    }

    fn note(&mut self, part: Part, numbers: &[usize]) {
        self.layout.extend([part as u8, numbers.len() as u8]);
        numbers.iter().for_each(|number| self.layout.extend_from_slice(&number.to_ne_bytes()));
    }

    fn key(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let layout = PyBytes::new(py, &self.layout).into_any();
        if self.objects.is_empty() {
            return Ok(layout);
        }
        Ok((layout, PyTuple::new(py, &self.objects)?).into_pyobject(py)?.into_any())
    }
}

/// An argument that cannot be read as it is. NumPy's scalars are common, and skip the slow way.
fn converted<'py>(value: &Bound<'py, PyAny>) -> PyResult<Readable<'py>> {
    static SCALAR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static MATRIX: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Ok(number) = value.cast::<PyFloat>() {
        return Ok(Readable::float(number));
    }
    let py = value.py();
    let is_scalar = value.is_instance_of::<PyInt>()
        || value.is_instance(SCALAR.import(py, "numpy", "generic")?)?;
    if is_scalar
        && let Some(array) =
            Readable::new(&AS_ARRAY.import(py, "numpy", "asarray")?.call1((value,))?)
    {
        return Ok(array);
    }
    if value.is_instance(MATRIX.import(py, "numpy", "matrix")?)? {
        let message =
            "an `np.matrix` cannot be traced, since its `*` is `@`: pass it through `np.asarray`";
        return Err(PyTypeError::new_err(message));
    }
    Readable::converted("an argument that is not in `static_argnums`", value)
}

/// The program of one trace, with what it takes to call it.
#[pyclass(frozen, module = "gradfuse._native")]
pub struct Entry {
    program: Py<Program>,
    /// The arrays that the function closes over, which are the last inputs.
    data: Py<PyTuple>,
    /// The result, with `...` in the place of each output.
    result: Py<PyAny>,
    /// For each output, the dtype that it must still be converted to, if any.
    dtypes: Vec<Option<Py<PyArrayDescr>>>,
}

#[pymethods]
impl Entry {
    #[new]
    fn new(
        program: Py<Program>,
        data: Py<PyTuple>,
        result: Py<PyAny>,
        dtypes: Vec<Bound<'_, PyArrayDescr>>,
    ) -> Self {
        let if_unwritten = |dtype: Bound<'_, PyArrayDescr>| {
            let is_written = dtypes::element(&dtype).is_some_and(dtypes::is_written);
            (!is_written).then(|| dtype.unbind())
        };
        Entry { program, data, result, dtypes: dtypes.into_iter().map(if_unwritten).collect() }
    }
}

impl Entry {
    fn run<'py>(&self, py: Python<'py>, mut arrays: Arrays<'py>) -> PyResult<Bound<'py, PyAny>> {
        arrays.extend(self.data.bind(py).iter().filter_map(|array| Readable::new(&array)));
        let inputs: SmallVec<[Input; 8]> = arrays.iter().map(Readable::input).collect();
        let program = &self.program.get().program;
        let outputs = interruptible(py, || program.run_by_position(&inputs))?;
        let mut outputs = outputs.separate().zip(&self.dtypes);
        trees::map(self.result.bind(py), &mut |leaf| {
            let next = if leaf.is(py.Ellipsis()) { outputs.next() } else { None };
            let Some((output, dtype)) = next else { return Ok(leaf.clone()) };
            let array = arrays::array_or_scalar(py, output)?;
            match dtype {
                Some(dtype) => array.call_method1(intern!(py, "astype"), (dtype,)),
                None => Ok(array),
            }
        })
    }
}
