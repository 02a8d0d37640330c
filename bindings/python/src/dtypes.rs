//! NumPy's dtypes as the library's element types, and back.

use gradfuse::{DType, ElementType};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Evaluates `$body` with `$T` as the Rust type of an element.
macro_rules! with_element {
    ($element:expr, $T:ident => $body:expr) => {
        with_element!($element, $T => $body; F16: gradfuse::half::f16, BF16: gradfuse::half::bf16, F32: f32,
            I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64, Bool: bool)
    };
    ($element:expr, $T:ident => $body:expr; $($variant:ident: $rust:ty),*) => {
        match $element {
            $(gradfuse::ElementType::$variant => {
                type $T = $rust;
                $body
            })*
            _ => {
                type $T = f64;
                $body
            }
        }
    };
}

pub(crate) use with_element;

/// The type of the elements of a `dtype`, whatever their byte order, if the library has it.
pub fn element(dtype: &Bound<'_, PyArrayDescr>) -> Option<ElementType> {
    Some(match (dtype.kind(), dtype.itemsize()) {
        (b'f', 2) => ElementType::F16,
        (b'V', 2) if is_bfloat16(dtype) => ElementType::BF16,
        (b'f', 4) => ElementType::F32,
        (b'f', 8) => ElementType::F64,
        (b'i', 1) => ElementType::I8,
        (b'i', 2) => ElementType::I16,
        (b'i', 4) => ElementType::I32,
        (b'i', 8) => ElementType::I64,
        (b'u', 1) => ElementType::U8,
        (b'u', 2) => ElementType::U16,
        (b'u', 4) => ElementType::U32,
        (b'u', 8) => ElementType::U64,
        (b'b', 1) => ElementType::Bool,
        _ => return None,
    })
}

/// NumPy has no bfloat16 of its own. It is that of `ml_dtypes`, or else a record with one field of this name,
/// so that PyTorch's tensors need no further package.
const BFLOAT16: &str = "bfloat16";

fn is_bfloat16(dtype: &Bound<'_, PyArrayDescr>) -> bool {
    dtype.typeobj().name().is_ok_and(|name| name == BFLOAT16) || dtype.get_field(BFLOAT16).is_ok()
}

pub fn dtype(py: Python<'_>, element: ElementType) -> PyResult<Bound<'_, PyArrayDescr>> {
    if element == ElementType::BF16 && py.import("ml_dtypes").is_err() {
        return PyArrayDescr::new(py, [(BFLOAT16, "u2")]);
    }
    Ok(with_element!(element, T => numpy::dtype::<T>(py)))
}

/// Whether a program can cast to this type, and so write it. The other integers are held as `I64`.
pub fn is_written(element: ElementType) -> bool {
    use ElementType::{I8, I16, U16, U32, U64};
    !matches!(element, I8 | I16 | U16 | U32 | U64)
}

/// What NumPy and PyTorch call the type of an output.
pub fn name(element: ElementType) -> &'static str {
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

/// The dtype of a call, from anything that `np.dtype` takes.
pub fn float_dtype(given: &Bound<'_, PyAny>) -> PyResult<DType> {
    let dtype = PyArrayDescr::new(given.py(), given)?;
    match element(&dtype) {
        Some(ElementType::F32) => Ok(DType::F32),
        Some(ElementType::F64) => Ok(DType::F64),
        _ => Err(PyValueError::new_err(format!("dtype must be float32 or float64, not {dtype}"))),
    }
}
