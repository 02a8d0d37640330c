//! Decides which values share a kernel, which are stored, and which kernels run block by block.
//!
//! `placement` picks the values that must be in memory, `order` gathers them into batches, `steps`
//! writes each batch as a step, and `groups` finds the steps that share a row axis.

mod cost;
mod evaluate;
mod groups;
mod order;
mod placement;
mod plan;
mod pointwise;
mod position;
mod reuse;
mod steps;
mod sweep;
mod vast;
mod verify;
mod writer;

use crate::costs::storing::OUT_OF_CACHE;
use crate::diagnostic::Result;
use crate::element::ElementType;
use crate::flat::{Flat, Reading};
use crate::shape::Strides;
use placement::Placement;
pub use plan::*;
pub use pointwise::pointwise_expression;
pub use position::Window;

/// Which operations may share a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fusing {
    WhereItPays,
    /// Each operation is a step of its own.
    Never,
}

/// The layouts of a call's arrays as kernels see them, and how much to fuse.
pub struct Request {
    /// Each input as it is read in the call's dtype, and as it is read wide.
    pub inputs: Vec<[Given; 2]>,
    pub output_strides: Vec<Strides>,
    pub fusing: Fusing,
}

/// An input, or the copy of it that steps read.
#[derive(Clone)]
pub struct Given {
    pub element: ElementType,
    pub strides: Strides,
}

impl Request {
    pub fn input(&self, reading: Reading) -> &Given {
        &self.inputs[reading.input][usize::from(reading.is_wide)]
    }
}

/// What a first attempt has shown about a step.
#[derive(Clone, Copy, Default)]
struct Standing {
    /// A position in [`Plan::groups`].
    group: usize,
    /// What it stores for later groups to reuse does not stay in cache until then.
    fills_cache: bool,
}

/// What the order of steps and the ends of groups are chosen for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aim {
    /// As few sweeps as can be.
    Speed,
    /// Vast temporaries that exist one block at a time, even if that takes more sweeps.
    Memory,
}

pub fn plan(flat: &Flat, request: &Request) -> Result<Plan> {
    let placement = placement::place(flat, request)?;
    let fast = plan_for(Aim::Speed, flat, &placement, request.fusing)?;
    if request.fusing == Fusing::Never || fast.vast_elements_stored() == 0.0 {
        return Ok(fast);
    }
    let lean = plan_for(Aim::Memory, flat, &placement, request.fusing)?;
    Ok(if lean.vast_elements_stored() < fast.vast_elements_stored() { lean } else { fast })
}

fn plan_for(aim: Aim, flat: &Flat, placement: &Placement, fusing: Fusing) -> Result<Plan> {
    let batches = order::batches(flat, placement, fusing, aim)?;
    let mut plan = steps::write(flat, placement, &batches, None)?;
    plan.groups = groups::find(&plan, fusing, aim)?;
    // Whether to store a value or recompute it depends on the groups, which depend on the steps.
    let standings = plan.standings();
    if standings.iter().any(|standing| standing.fills_cache) {
        plan = steps::write(flat, placement, &batches, Some(&standings))?;
        plan.groups = groups::find(&plan, fusing, aim)?;
    }
    Ok(plan)
}

impl Plan {
    /// Where each step stands in a first attempt at a plan.
    fn standings(&self) -> Vec<Standing> {
        let mut standings = vec![Standing::default(); self.steps.len()];
        for (position, group) in self.groups.iter().enumerate() {
            for &step in &group.steps {
                let written = self[step].writes.iter().map(|write| write.access.buffer);
                let kept = written.filter(|&id| {
                    self[id].reason == Reason::Reused && group.local_axis(id).is_none()
                });
                let elements = kept.map(|id| self[id].size()).fold(0, usize::saturating_add);
                standings[step.0] =
                    Standing { group: position, fills_cache: elements >= OUT_OF_CACHE };
            }
        }
        standings
    }
}
