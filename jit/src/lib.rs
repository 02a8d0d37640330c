//! The expression IR of gradfuse, its vector maths, and the code generators that compile it.
//!
//! This crate is internal: `gradfuse` pins one version of it, and nothing here is stable.
//!
//! A [`Kernel`](ir::Kernel) is expanded by [`math`] into the primitive operations of [`lanes`],
//! which a back end turns into a loop nest over one tile.

pub mod ir;
pub mod lanes;
pub mod math;

mod code;
mod compile;
mod cranelift;
mod disassemble;
mod error;
mod isa;
mod limits;
#[cfg_attr(not(all(feature = "wide", target_arch = "x86_64")), expect(dead_code))]
mod nest;
mod pages;
mod rescue;
#[cfg(all(feature = "wide", target_arch = "x86_64"))]
mod wide;
mod width;

pub use code::{Code, Operand};
pub use compile::{clif, compile, compile_body};
pub use cranelift::{compile_baseline, cross_compile};
pub use error::Error;
pub use limits::Registers;
pub use width::Width;
