//! Gradients of any order, fused and JIT-compiled to SIMD loops.
#![allow(dead_code)]

mod array;
mod autodiff;
mod builder;
mod diagnostic;
mod flat;
mod float_mode;
mod fusion;
mod graph;
mod inspect;
mod limits;
mod program;
mod reference;
mod runtime;
mod syntax;

pub use array::{DType, Element, Float, Input, Output};
pub use builder::{Axes, Graph, Operand, Value};
pub use diagnostic::{Error, ErrorKind, Result, Warning};
pub use graph::Subscript;
pub use inspect::{Benchmark, Check, Format, Stage, Timing};
pub use program::{Description, Engine, Options, Outputs, Prepared, Program, Simd};
pub use runtime::clear_caches;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingManual;
