//! The expression IR of gradfuse, its vector maths, and the code generators that compile it.
//!
//! This crate is internal: `gradfuse` pins one version of it, and nothing here is stable.
//!
//! A [`Kernel`](ir::Kernel) is expanded by [`math`] into the primitive operations of [`lanes`],
//! which a back end turns into a loop nest over one tile.

pub mod ir;
pub mod lanes;
pub mod math;
