//! Gives each value a dtype of its own, in a program that computes in one.
//!
//! A value of any other dtype than that of the call is cast as soon as it is computed. So a float32 is rounded
//! in a float64 call, a float64 keeps its digits in a float32 call, and an integer is exact and wraps.

use gradfuse::ElementType::{self, F64, I8, I16, I32, I64, U8, U16, U32};
use gradfuse::{DType, Graph};
use pyo3::PyResult;

use super::Value;
use crate::dtypes;

#[derive(Clone, Copy)]
pub struct Typing {
    pub call: DType,
    /// What stands for every float dtype, if anything.
    pub only_float: Option<DType>,
}

impl Typing {
    /// An input or a constant that holds numbers of this type.
    pub fn given(self, value: gradfuse::Value<'_>, element: ElementType) -> PyResult<Value> {
        let wanted = self.resolved(element);
        if wanted == element && element != F64 {
            return Value::new(value, element);
        }
        self.computed(value, wanted)
    }

    /// The result of an operation whose operands have this type, or are exact in it.
    pub fn computed(self, value: gradfuse::Value<'_>, element: ElementType) -> PyResult<Value> {
        let element = self.resolved(element);
        Value::new(if element == self.call.into() { value } else { cast(value, element) }, element)
    }

    pub fn converted(self, graph: &Graph, value: Value, element: ElementType) -> PyResult<Value> {
        if self.resolved(element) == value.element {
            return Ok(value);
        }
        let number = graph.value(value.handle);
        let is_signed = matches!(value.element, I8 | I16 | I32 | I64);
        // The float of an integer such as `-k` may be -0, and adding 0 clears that sign.
        self.rounded(if is_signed && element.is_float() { number + 0.0 } else { number }, element)
    }

    /// A `value` that may have been computed in any type.
    pub fn rounded(self, value: gradfuse::Value<'_>, element: ElementType) -> PyResult<Value> {
        let element = self.resolved(element);
        Value::new(cast(value, element), element)
    }

    /// `value` as an output. One of the call's dtype needs no cast, which might cost a copy.
    pub fn output<'g>(self, graph: &'g Graph, value: &Value) -> gradfuse::Value<'g> {
        let output = graph.value(value.handle);
        if value.element == self.call.into() { output } else { held(output, value.element) }
    }

    fn resolved(self, element: ElementType) -> ElementType {
        self.only_float.filter(|_| element.is_float()).map_or(element, ElementType::from)
    }
}

/// `value`, which fits this type, in the one that holds it.
fn held(value: gradfuse::Value<'_>, element: ElementType) -> gradfuse::Value<'_> {
    value.astype(if dtypes::is_written(element) { element } else { I64 })
}

fn cast(value: gradfuse::Value<'_>, element: ElementType) -> gradfuse::Value<'_> {
    let (least, bits): (f64, u32) = match element {
        I8 => (i8::MIN.into(), i8::BITS),
        I16 => (i16::MIN.into(), i16::BITS),
        U8 => (0.0, u8::BITS),
        U16 => (0.0, u16::BITS),
        U32 => (0.0, u32::BITS),
        _ => return held(value, element),
    };
    let count = f64::from(bits).exp2();
    ((value.astype(I64) - least) % count + least).astype(I64)
}
