//! The names that text has for types.

use crate::element::ElementType;

pub const DTYPES: &str = "bool uint8 int32 int64 float16 bfloat16 float32 float64";

pub fn dtype_named(name: &str) -> Option<ElementType> {
    Some(match name {
        "bool" | "bool_" => ElementType::Bool,
        "uint8" => ElementType::U8,
        "int32" => ElementType::I32,
        "int64" | "int" => ElementType::I64,
        "float16" => ElementType::F16,
        "bfloat16" => ElementType::BF16,
        "float32" => ElementType::F32,
        "float64" | "float" => ElementType::F64,
        _ => return None,
    })
}

/// What text calls a type, or else what Rust does.
pub fn dtype_name(element: ElementType) -> String {
    let name = DTYPES.split(' ').find(|name| dtype_named(name) == Some(element));
    name.map_or_else(|| element.to_string(), str::to_owned)
}
