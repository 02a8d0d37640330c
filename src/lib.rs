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

// A new kind of operation must not compile until each pass has decided about it.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod array;
mod autodiff;
mod builder;
mod cancel;
mod costs;
mod cpu;
mod diagnostic;
mod dump;
mod element;
mod flat;
mod float_mode;
mod fusion;
mod graph;
mod inspect;
mod limits;
mod lower;
mod pipeline;
mod program;
mod reference;
mod rewrite;
mod runtime;
mod saved;
mod schedule;
mod shape;
mod stored;
#[expect(
    clippy::wildcard_enum_match_arm,
    reason = "a parser expects a few tokens, and refuses the rest"
)]
mod syntax;

pub use array::{BorrowedOutput, Input, Output, OwnedOutput};
pub use builder::{Argument, Axes, Graph, Handle, Index, Operand, Triangle, Value};
pub use cancel::cancellable;
pub use diagnostic::{Error, ErrorKind, Result, Warning};
pub use dump::{Format, Stage};
pub use element::{DType, Element, ElementType, Float};
pub use graph::{Padding, Subscript};
/// The version of half whose `f16` and `bf16` are elements.
pub use half;
pub use inspect::{Benchmark, Check, Profile, ProfiledStep, Timing};
/// The version of ndarray whose arrays convert to inputs and outputs.
pub use ndarray;
pub use program::{Description, Engine, Options, Outputs, PlanCache, Prepared, Program, Simd};
pub use runtime::{Executor, clear_caches};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/frameworks.md")]
struct FrameworksManual;
