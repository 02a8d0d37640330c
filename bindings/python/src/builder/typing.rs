//! Gives each value a dtype of its own, in a program that computes in one.
//!
//! A value of any other dtype than that of the call is cast as soon as it is computed. So a float32 is rounded
//! in a float64 call, a float64 keeps its digits in a float32 call, and an integer is exact and wraps.

use gradfuse::{DType, ElementType, Graph};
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
        if wanted == element && element != ElementType::F64 {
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
        let element = self.resolved(element);
        if element == value.element {
            return Ok(value);
        }
        Value::new(cast(graph.value(value.handle), element), element)
    }

    fn resolved(self, element: ElementType) -> ElementType {
        use ElementType::{BF16, F16, F32, F64};
        let is_float = matches!(element, F16 | BF16 | F32 | F64);
        self.only_float.filter(|_| is_float).map_or(element, ElementType::from)
    }
}

/// `value`, which has this type, as an output.
pub fn written(value: gradfuse::Value<'_>, element: ElementType) -> gradfuse::Value<'_> {
    value.astype(if dtypes::is_written(element) { element } else { ElementType::I64 })
}

fn cast(value: gradfuse::Value<'_>, element: ElementType) -> gradfuse::Value<'_> {
    let (least, bits): (f64, u32) = match element {
        ElementType::I8 => (i8::MIN.into(), i8::BITS),
        ElementType::I16 => (i16::MIN.into(), i16::BITS),
        ElementType::U8 => (0.0, u8::BITS),
        ElementType::U16 => (0.0, u16::BITS),
        ElementType::U32 => (0.0, u32::BITS),
        _ => return written(value, element),
    };
    let count = f64::from(bits).exp2();
    ((value.astype(ElementType::I64) - least) % count + least).astype(ElementType::I64)
}
