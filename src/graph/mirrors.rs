//! How the public types in an operation are saved. They have no traits of serde's themselves, so that it stays
//! out of the public API. A variant that is missing here does not compile.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(remote = "crate::element::DType")]
pub enum DType {
    F32,
    F64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "crate::element::ElementType")]
pub enum ElementType {
    F16,
    BF16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "super::Subscript")]
pub enum Subscript {
    Element(isize),
    Slice { start: Option<isize>, stop: Option<isize>, step: isize },
    NewAxis,
    Ellipsis,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "super::Padding")]
pub enum Padding {
    Constant,
    Edge,
    Wrap,
    Reflect,
    Symmetric,
}
