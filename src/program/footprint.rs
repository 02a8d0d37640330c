//! Estimates the memory of an instance from its longest lists. A test holds that to the heap.

use std::sync::Arc;

use super::instance::Instance;
use crate::flat::Flat;
use crate::fusion::{Plan, Step, Work};
use crate::runtime::Executable;
use crate::schedule::{ScheduledGroup, ScheduledStep};

/// The items of those lists own short lists in turn.
const SLACK: f64 = 1.2;

/// What it shares with others counts as its own.
pub fn bytes(instance: &Instance) -> usize {
    let of_executable = |executable: &Executable| {
        let is_rewritten = !Arc::ptr_eq(&executable.flat, instance.flat());
        let groups = &executable.schedule().groups;
        let of_schedule = room(groups) + groups.iter().map(of_group).sum::<usize>();
        of_plan(&executable.plan)
            + of_schedule
            + if is_rewritten { of_graph(&executable.flat) } else { 0 }
    };
    let listed = of_graph(instance.flat()) + instance.executable.as_ref().map_or(0, of_executable);
    size_of::<Instance>() + instance.key.bytes() + (SLACK * listed as f64) as usize
}

fn room<T>(list: &Vec<T>) -> usize {
    list.capacity() * size_of::<T>()
}

fn of_graph(flat: &Flat) -> usize {
    room(&flat.nodes) + room(&flat.named)
}

fn of_plan(plan: &Plan) -> usize {
    let of_step = |step: &Step| {
        let of_work = match &step.work {
            Work::Sweep(expression) => room(&expression.instructions) + room(&expression.nodes),
            Work::Matmul | Work::Routine { .. } => 0,
        };
        room(&step.reads) + room(&step.writes) + of_work
    };
    // The constants are there again in each dtype.
    let constants = room(&plan.constants) * 5 / 2;
    room(&plan.buffers)
        + constants
        + room(&plan.steps)
        + plan.steps.iter().map(of_step).sum::<usize>()
}

fn of_group(group: &ScheduledGroup) -> usize {
    let of_step = |step: &ScheduledStep| {
        let ScheduledStep::Sweep(sweep) = step else { return 0 };
        let bodies =
            sweep.kernels.iter().map(|bound| room(&bound.kernel.body) + room(&bound.nodes));
        room(&sweep.reads) + room(&sweep.writes) + room(&sweep.kernels) + bodies.sum::<usize>()
    };
    room(&group.steps) + group.steps.iter().map(of_step).sum::<usize>()
}
