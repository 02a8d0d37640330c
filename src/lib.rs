//! Gradients of any order, fused and JIT-compiled to SIMD loops.
#![allow(dead_code)]

mod diagnostic;
mod flat;
mod graph;
mod limits;
mod reference;
mod syntax;

pub use diagnostic::{Error, ErrorKind, Result, Warning};
