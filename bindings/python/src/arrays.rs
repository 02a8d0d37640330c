//! NumPy arrays into and out of a call, without copies.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use gradfuse::{Element, ElementType, Input, Outputs};
use numpy::npyffi::{NPY_ARRAY_WRITEABLE, npy_intp};
use numpy::{PY_ARRAY_API, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::PyTypeInfo;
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

    /// A float of any class, such as `np.float64`, as its number.
    pub fn float(number: &Bound<'py, PyFloat>) -> Self {
        let _owner = number.clone().into_any();
        Readable { input: number.value().into(), element: ElementType::F64, _owner }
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
struct Memory(#[expect(dead_code, reason = "it is only kept")] Outputs);

/// Each output as an array, in the program's order.
pub fn by_name(py: Python<'_>, outputs: Outputs) -> PyResult<Bound<'_, PyDict>> {
    let arrays = PyDict::new(py);
    for output in outputs.separate() {
        arrays.set_item(PyString::new(py, &output.names()[0]), array(py, output)?)?;
    }
    Ok(arrays)
}

/// A single output as an array.
pub fn array(py: Python<'_>, output: Outputs) -> PyResult<Bound<'_, PyAny>> {
    let (dtype, data) = (dtypes::dtype(py, output.element_types()[0])?, first_element(&output)?);
    let shape = output.shape(&output.names()[0]).map_err(exception)?;
    let mut shape: SmallVec<[npy_intp; 4]> = shape.iter().map(|&it| it as npy_intp).collect();
    let memory = Bound::new(py, Memory(output))?;
    // SAFETY: the elements lie row-major on the heap, and last as long as `memory`, the array's base. Rust never
    // reads them again, so Python may write to them. NumPy takes over the references to the dtype and the base.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            PyUntypedArray::type_object_raw(py),
            dtype.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_mut_ptr(),
            null_mut(),
            data,
            NPY_ARRAY_WRITEABLE,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), memory.into_ptr());
        Ok(array)
    }
}

/// The same, but a NumPy scalar if it has no axes.
pub fn array_or_scalar(py: Python<'_>, output: Outputs) -> PyResult<Bound<'_, PyAny>> {
    if !output.shape(&output.names()[0]).map_err(exception)?.is_empty() {
        return array(py, output);
    }
    let (dtype, data) = (dtypes::dtype(py, output.element_types()[0])?, first_element(&output)?);
    // SAFETY: `data` points to one element of this dtype, which NumPy copies.
    unsafe {
        let scalar = PY_ARRAY_API.PyArray_Scalar(py, data, dtype.as_dtype_ptr(), null_mut());
        Bound::from_owned_ptr_or_err(py, scalar)
    }
}

fn first_element(output: &Outputs) -> PyResult<*mut c_void> {
    let name = &output.names()[0];
    with_element!(output.element_types()[0], T => output.get::<&[T]>(name).map(|it| it.as_ptr().cast_mut().cast()))
        .map_err(exception)
}
