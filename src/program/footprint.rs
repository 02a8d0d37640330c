//! Estimates the memory of an instance from the lengths of its lists. A test holds that to the heap.

use std::sync::Arc;

use gradfuse_jit::ir::Instruction;

use super::instance::Instance;
use crate::flat::{Flat, Id};
use crate::fusion::{Plan, Step, Work};
use crate::runtime::Executable;
use crate::schedule::TileWrite;

/// Lists grow by doubling, and their items own small lists in turn.
const SLACK: f64 = 1.5;

/// What it shares with others counts as its own.
pub fn bytes(instance: &Instance) -> usize {
    let of_executable = |executable: &Executable| {
        let is_rewritten = !Arc::ptr_eq(&executable.flat, instance.flat());
        of_plan(&executable.plan) + if is_rewritten { of_graph(&executable.flat) } else { 0 }
    };
    let listed = of_graph(instance.flat()) + instance.executable.as_ref().map_or(0, of_executable);
    size_of::<Instance>() + instance.key.bytes() + (SLACK * listed as f64) as usize
}

fn of_graph(flat: &Flat) -> usize {
    size_of_val(&*flat.nodes) + size_of_val(&*flat.named)
}

/// With its schedule, which has a path for each access, and its constants again in both dtypes.
fn of_plan(plan: &Plan) -> usize {
    let of_step = |step: &Step| {
        let instructions = match &step.work {
            Work::Sweep(expression) => expression.instructions.len(),
            Work::Matmul | Work::Routine { .. } => 0,
        };
        let paths = step.accesses().count() * size_of::<TileWrite>();
        let accesses = size_of_val(&*step.reads) + size_of_val(&*step.writes);
        2 * (size_of::<Step>() + instructions * size_of::<(Instruction, Id)>()) + accesses + paths
    };
    let constants = plan.constants.len() * (2 * size_of::<f64>() + size_of::<f32>());
    size_of_val(&*plan.buffers) + constants + plan.steps.iter().map(of_step).sum::<usize>()
}
