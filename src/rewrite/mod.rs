//! Turns a flat graph into one with the same outputs that runs faster once it is fused.
//!
//! Each element keeps its arithmetic. Only the order in which a sum takes its terms may change.

mod borders;
mod products;
mod small_axes;
mod unroll;

use std::sync::Arc;

use crate::diagnostic::Result;
use crate::flat::Flat;
use crate::shape::Strides;

/// `input_strides` are those that kernels see.
pub fn rewrite(mut flat: Arc<Flat>, input_strides: &[Strides]) -> Result<Arc<Flat>> {
    if let Some(axes) = small_axes::choose(&flat)? {
        flat = Arc::new(unroll::unroll(&flat, &axes)?);
    }
    if products::has_any(&flat) {
        flat = Arc::new(products::arrange(&flat, input_strides)?);
    }
    if borders::has_any(&flat) {
        flat = Arc::new(borders::add(&flat)?);
    }
    Ok(flat)
}
