//! NumPy arrays into and out of a call, without copies.

use gradfuse::{Element, ElementType, Input, Outputs};
use numpy::{PyArray, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString};
use smallvec::SmallVec;

use crate::diagnostic::exception;
use crate::dtypes::{self, with_element};

/// A Python number, or a plain array that the library can read where it lies.
pub struct Readable<'py> {
    /// It borrows from `_owner`, and leaves this module only with the lifetime of that.
    input: Input<'static>,
    pub element: ElementType,
    _owner: Bound<'py, PyAny>,
}

impl<'py> Readable<'py> {
    pub fn new(value: &Bound<'py, PyAny>) -> Option<Self> {
        let (input, element) = in_place(value)?;
        Some(Readable { input, element, _owner: value.clone() })
    }

    /// A `value` that may have to be converted first. An error calls it `what`.
    #[cold]
    pub fn converted(what: &str, value: &Bound<'py, PyAny>) -> PyResult<Self> {
        let module = value.py().import("gradfuse._convert")?;
        Readable::new(&module.call_method1("readable", (what, value))?)
            .ok_or_else(|| PyTypeError::new_err(format!("{what} cannot be read")))
    }

    pub fn input(&self) -> Input<'_> {
        self.input.clone()
    }

    pub fn shape(&self) -> &[usize] {
        self.input.shape()
    }
}

/// The keyword arguments of a call, which it keeps alive for as long as the library reads them.
pub struct Arguments<'py>(SmallVec<[(Bound<'py, PyString>, Readable<'py>); 4]>);

impl<'py> Arguments<'py> {
    pub fn new(keywords: Option<&Bound<'py, PyDict>>) -> PyResult<Self> {
        let mut arguments = SmallVec::new();
        for (name, value) in keywords.into_iter().flatten() {
            let name = name.cast_into::<PyString>()?;
            let readable = match Readable::new(&value) {
                Some(readable) => readable,
                None => Readable::converted(&format!("the input `{name}`"), &value)?,
            };
            arguments.push((name, readable));
        }
        Ok(Arguments(arguments))
    }

    pub fn inputs(&self) -> PyResult<SmallVec<[(&str, Input<'_>); 4]>> {
        self.0.iter().map(|(name, readable)| Ok((name.to_str()?, readable.input()))).collect()
    }
}

fn in_place(value: &Bound<'_, PyAny>) -> Option<(Input<'static>, ElementType)> {
    // Exact types only: `np.float64` is a float but has a dtype, and a masked array is an array.
    if let Ok(number) = value.cast_exact::<PyFloat>() {
        return Some((number.value().into(), ElementType::F64));
    }
    if let Ok(number) = value.cast_exact::<PyInt>() {
        return Some((number.extract::<i64>().ok()?.into(), ElementType::I64));
    }
    let array = value.cast_exact::<PyUntypedArray>().ok()?;
    let dtype = array.dtype();
    let element = dtypes::element(&dtype).filter(|_| dtype.is_native_byteorder() != Some(false))?;
    Some((with_element!(element, T => borrow::<T>(array))?, element))
}

/// `None` if a stride is not a whole number of elements.
fn borrow<T: Element>(array: &Bound<'_, PyUntypedArray>) -> Option<Input<'static>> {
    let bytes = size_of::<T>() as isize;
    let mut strides = SmallVec::<[isize; 4]>::new();
    for (&extent, &stride) in array.shape().iter().zip(array.strides()) {
        if stride % bytes != 0 && extent > 1 {
            return None;
        }
        strides.push(stride / bytes);
    }
    // SAFETY: this is the array's own layout, and `Readable` keeps the array alive. As with NumPy's
    // own functions, it is for the user not to write to it from another thread during a call.
    Some(unsafe {
        let data = (*array.as_array_ptr()).fields.data.cast::<T>();
        Input::from_raw_parts(data, array.shape(), &strides)
    })
}

/// The base of one output's array. When that goes, a later call can reuse the memory.
#[pyclass(frozen, module = "gradfuse._native")]
struct Memory(Outputs);

/// Each output as an array, in the program's order.
pub fn by_name(py: Python<'_>, outputs: Outputs) -> PyResult<Bound<'_, PyDict>> {
    let arrays = PyDict::new(py);
    for output in outputs.separate() {
        arrays.set_item(PyString::new(py, &output.names()[0]), array(py, output)?)?;
    }
    Ok(arrays)
}

/// A single output as an array.
pub fn array(py: Python<'_>, output: Outputs) -> PyResult<Bound<'_, PyUntypedArray>> {
    let element = output.types()[0];
    dtypes::register(py, element)?;
    let memory = Bound::new(py, Memory(output))?;
    with_element!(element, T => view::<T>(&memory))
}

fn view<'py, T: Element + numpy::Element>(
    memory: &Bound<'py, Memory>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let output = &memory.get().0;
    let view = output.get::<numpy::ndarray::ArrayViewD<T>>(&output.names()[0]).map_err(exception)?;
    // SAFETY: the elements lie on the heap and last as long as `memory`, the array's base. Rust never
    // reads them again, so Python may write to them.
    let array = unsafe { PyArray::borrow_from_array(&view, memory.clone().into_any()) };
    Ok(array.as_untyped().clone())
}
