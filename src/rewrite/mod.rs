//! Turns a flat graph into one with the same outputs that runs faster once it is fused.
//!
//! Each element keeps its arithmetic, but for the exceptions under "Rewriting" in `docs/architecture.md`.

mod borders;
mod loops;
mod native;
mod products;
mod small_axes;
mod small_matrices;
mod tables;
mod unroll;

use std::sync::Arc;

use crate::costs::unrolling::LEAST_BATCH;
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Id};
use crate::fusion::{Fusing, Request};
pub use loops::rewrite_loops;

pub fn rewrite(mut flat: Arc<Flat>, request: &Request) -> Result<Arc<Flat>> {
    if request.fusing == Fusing::Never {
        return native::convert_operands(flat, request);
    }
    if let Some(most_rows) = small_matrices::choose(&flat, LEAST_BATCH) {
        flat = Arc::new(small_matrices::write_out(&flat, most_rows, LEAST_BATCH)?);
    }
    if let Some(axes) = small_axes::choose(&flat)? {
        flat = Arc::new(unroll::unroll(&flat, &axes)?.contract()?);
    }
    if tables::has_any(&flat) {
        flat = Arc::new(tables::gather(&flat)?);
    }
    flat = native::convert_operands(flat, request)?;
    if products::has_any(&flat) {
        flat = Arc::new(products::arrange(&flat, request)?);
    }
    if borders::has_any(&flat) {
        flat = Arc::new(borders::add(&flat)?);
    }
    Ok(flat)
}

/// One value from its `parts` in row-major order, of which there are `counts` along the axes from `first_axis` on.
fn join_parts(graph: &mut Builder, mut parts: Vec<Id>, counts: &[usize], first_axis: usize) -> Id {
    for (axis, &count) in counts.iter().enumerate().rev().filter(|&(_, &count)| count > 1) {
        parts = parts.chunks(count).map(|line| graph.concat(line, first_axis + axis)).collect();
    }
    parts[0]
}
