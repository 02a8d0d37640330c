//! Gradients of any order, fused and JIT-compiled to SIMD loops.
//!
//! Write a computation as text ([`Program::parse`]) or in Rust ([`Graph`]), and call the [`Program`] on
//! arrays of any shape and layout.
//!
//! ```
//! use gradfuse::{Graph, inputs};
//!
//! let graph = Graph::new();
//! let (x, ograd) = (graph.input("x"), graph.input("ograd"));
//! let gx = x.log().grad(x);
//! let program = graph.program([("ggx", -(gx * gx) * ograd)])?;
//!
//! let outputs = program.run(inputs! { "x" => &[0.5f32, 1.0, 2.0], "ograd" => 1.0 })?;
//! let ggx: &[f32] = outputs.get("ggx")?;
//! assert_eq!(ggx, [-4.0, -1.0, -0.25]);
//! # Ok::<(), gradfuse::Error>(())
//! ```
//!
//! The first call with new shapes differentiates, fuses and compiles. Later ones only run kernels.
//!
//! These may change between releases: the text of dumps, the wording of errors, the last bits of
//! results, and the internal crate `gradfuse-jit`.

mod array;
mod autodiff;
mod builder;
mod diagnostic;
mod dump;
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

pub use array::{BorrowedOutput, DType, Element, Float, Input, Output, OwnedOutput};
pub use builder::{Axes, Graph, Operand, Value};
pub use diagnostic::{Error, ErrorKind, Result, Warning};
pub use dump::{Format, Stage};
pub use graph::Subscript;
pub use inspect::{Benchmark, Check, Timing};
/// The version of ndarray whose arrays convert to inputs and outputs.
pub use ndarray;
pub use program::{Description, Engine, Options, Outputs, Prepared, Program, Simd};
pub use runtime::clear_caches;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingManual;
