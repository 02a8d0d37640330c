//! From a written graph and the shapes of its inputs to a flat graph with every derivative expanded.
//!
//! Each operation has one first-order rule (`rules`, `linear`). A gradient sweeps in reverse (`sweep`)
//! until it meets values that see the variable element by element (`mixing`), and uses `jets` for those.

mod arrange;
mod calculus;
mod compose;
mod derivatives;
mod finish;
mod jets;
mod linear;
mod lower;
mod mixing;
mod power;
mod rules;
mod sweep;
mod terms;
#[cfg(test)]
mod tests;

use crate::diagnostic::{Result, Warning};
use crate::flat::{Flat, Shape};
use crate::graph::Source;

/// What differentiation needs to know of an input.
pub struct InputType {
    pub shape: Shape,
    pub is_integer: bool,
}

pub struct Expanded {
    pub flat: Flat,
    pub warnings: Vec<Warning>,
}

/// Checks the shapes, expands the derivatives and simplifies.
pub fn expand(source: &Source, inputs: &[InputType]) -> Result<Expanded> {
    lower::lower(source, inputs, derivatives::Strategy::Best)
}
