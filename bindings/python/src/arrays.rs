//! NumPy arrays into and out of a call, without copies.

use gradfuse::half::{bf16, f16};
use gradfuse::{Element, ElementType, Input, Outputs};
use numpy::{PyArray, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString};
use smallvec::SmallVec;

use crate::diagnostic::exception;

/// The keyword arguments of a call, which it keeps alive for as long as the library reads them.
pub struct Arguments<'py>(SmallVec<[Argument<'py>; 4]>);

struct Argument<'py> {
    name: Bound<'py, PyString>,
    /// It borrows from `_owner`, and leaves this module only with the lifetime of that.
    input: Input<'static>,
    _owner: Bound<'py, PyAny>,
}

impl<'py> Arguments<'py> {
    pub fn new(keywords: Option<&Bound<'py, PyDict>>) -> PyResult<Self> {
        let mut arguments = SmallVec::new();
        for (name, value) in keywords.into_iter().flatten() {
            let name = name.cast_into::<PyString>()?;
            let (input, owner) = match in_place(&value) {
                Some(input) => (input, value),
                None => converted(&name, &value)?,
            };
            arguments.push(Argument { name, input, _owner: owner });
        }
        Ok(Arguments(arguments))
    }

    pub fn inputs(&self) -> PyResult<SmallVec<[(&str, Input<'_>); 4]>> {
        self.0.iter().map(|named| Ok((named.name.to_str()?, named.input.clone()))).collect()
    }
}

#[cold]
fn converted<'py>(
    name: &Bound<'py, PyString>,
    value: &Bound<'py, PyAny>,
) -> PyResult<(Input<'static>, Bound<'py, PyAny>)> {
    let owner = value.py().import("gradfuse._convert")?.call_method1("readable", (name, value))?;
    let unreadable = || PyTypeError::new_err(format!("the input `{name}` cannot be read"));
    Ok((in_place(&owner).ok_or_else(unreadable)?, owner))
}

/// A Python number, or a plain array that the library can read where it lies.
fn in_place(value: &Bound<'_, PyAny>) -> Option<Input<'static>> {
    // Exact types only: `np.float64` is a float but has a dtype, and a masked array is an array.
    if let Ok(number) = value.cast_exact::<PyFloat>() {
        return Some(number.value().into());
    }
    if let Ok(number) = value.cast_exact::<PyInt>() {
        return number.extract::<i64>().ok().map(Input::from);
    }
    let array = value.cast_exact::<PyUntypedArray>().ok()?;
    let dtype = array.dtype();
    if dtype.is_native_byteorder() == Some(false) {
        return None;
    }
    match (dtype.kind(), dtype.itemsize()) {
        (b'f', 2) => borrow::<f16>(array),
        (b'V', 2) if dtype.typeobj().name().is_ok_and(|name| name == "bfloat16") => {
            borrow::<bf16>(array)
        }
        (b'f', 4) => borrow::<f32>(array),
        (b'f', 8) => borrow::<f64>(array),
        (b'i', 1) => borrow::<i8>(array),
        (b'i', 2) => borrow::<i16>(array),
        (b'i', 4) => borrow::<i32>(array),
        (b'i', 8) => borrow::<i64>(array),
        (b'u', 1) => borrow::<u8>(array),
        (b'u', 2) => borrow::<u16>(array),
        (b'u', 4) => borrow::<u32>(array),
        (b'u', 8) => borrow::<u64>(array),
        (b'b', 1) => borrow::<bool>(array),
        _ => None,
    }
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
    // SAFETY: this is the array's own layout, and `Arguments` keeps the array alive. As with NumPy's
    // own functions, it is for the user not to write to it from another thread during a call.
    Some(unsafe {
        let data = (*array.as_array_ptr()).fields.data.cast::<T>();
        Input::from_raw_parts(data, array.shape(), &strides)
    })
}

/// The base of one output's array. When that goes, a later call can reuse the memory.
#[pyclass(frozen, module = "gradfuse._native")]
struct Memory(Outputs);

/// What NumPy and PyTorch call the type of an output.
pub fn type_name(element: ElementType) -> &'static str {
    match element {
        ElementType::F16 => "float16",
        ElementType::BF16 => "bfloat16",
        ElementType::F32 => "float32",
        ElementType::I32 => "int32",
        ElementType::I64 => "int64",
        ElementType::U8 => "uint8",
        ElementType::Bool => "bool",
        _ => "float64",
    }
}

/// Each output as an array, in the program's order.
pub fn by_name(py: Python<'_>, outputs: Outputs) -> PyResult<Bound<'_, PyDict>> {
    let arrays = PyDict::new(py);
    for output in outputs.separate() {
        let memory = Bound::new(py, Memory(output))?;
        match memory.get().0.types()[0] {
            ElementType::F16 => insert::<f16>(&arrays, &memory)?,
            ElementType::BF16 => {
                // It tells NumPy of the type.
                py.import("ml_dtypes")?;
                insert::<bf16>(&arrays, &memory)?
            }
            ElementType::F32 => insert::<f32>(&arrays, &memory)?,
            ElementType::I32 => insert::<i32>(&arrays, &memory)?,
            ElementType::I64 => insert::<i64>(&arrays, &memory)?,
            ElementType::U8 => insert::<u8>(&arrays, &memory)?,
            ElementType::Bool => insert::<bool>(&arrays, &memory)?,
            _ => insert::<f64>(&arrays, &memory)?,
        }
    }
    Ok(arrays)
}

fn insert<'py, T: Element + numpy::Element>(
    arrays: &Bound<'py, PyDict>,
    memory: &Bound<'py, Memory>,
) -> PyResult<()> {
    let output = &memory.get().0;
    let name = &output.names()[0];
    let view = output.get::<numpy::ndarray::ArrayViewD<T>>(name).map_err(exception)?;
    // SAFETY: the elements lie on the heap and last as long as `memory`, the array's base. Rust never
    // reads them again, so Python may write to them.
    let array = unsafe { PyArray::borrow_from_array(&view, memory.clone().into_any()) };
    arrays.set_item(name, array)
}
