//! From a lowered graph to a flat graph with every derivative expanded.
//!
//! Each operation has one first-order rule (`rules`, `linear`). A gradient goes in `reverse` until it
//! meets values that see the variable element by element (`mixing`), and uses `jets` for those.
//! `operators` carry all directions at once, and `modes` keeps the cheapest way.
//! The tape then becomes a flat graph that is `fast` and under `watch`, or else `careful`.

mod agenda;
mod care;
mod careful;
mod contraction;
mod derivatives;
mod equal;
mod evaluated;
mod extended;
mod fast;
mod finish;
mod forecast;
mod formula;
mod jets;
mod linear;
mod loops;
mod mixing;
mod modes;
mod operators;
mod orders;
mod patches;
mod power;
mod recorder;
mod reverse;
mod risk;
mod routines;
mod rules;
mod table;
mod tape;
mod terms;
#[cfg(test)]
mod tests;
mod variation;
mod vmap;
mod warnings;
mod watch;
mod zeros;

use crate::diagnostic::Warning;
use crate::flat::Flat;
pub use care::Care;
pub use modes::{Choice, expand};

pub struct Expanded {
    pub flat: Flat,
    pub warnings: Vec<Warning>,
    pub choices: Vec<Choice>,
}
