//! Estimates the memory of an instance from its longest lists. A test holds that to the heap.

use std::sync::Arc;

use super::instance::Instance;
use crate::flat::Flat;
use crate::flat::loops::Run;
use crate::fusion::{Plan, Step, Work};
use crate::runtime::{Compiled, Unit};
use crate::schedule::stages::Recurrence;
use crate::schedule::{ScheduledGroup, ScheduledStep};

/// The items of those lists own short lists in turn.
const SLACK: f64 = 1.2;

/// What it shares with others counts as its own.
pub fn bytes(instance: &Instance) -> usize {
    let of_own_graph =
        |flat: &Arc<Flat>| if Arc::ptr_eq(flat, instance.flat()) { 0 } else { of_graph(flat) };
    let of_unit = |(unit, _): (Unit, f64)| match unit {
        Unit::Plan(executable) => {
            let groups = &executable.schedule().groups;
            let of_schedule = room(groups) + groups.iter().map(of_group).sum::<usize>();
            of_plan(&executable.plan) + of_schedule + of_own_graph(&executable.flat)
        }
        Unit::Recurrence(compiled) => {
            let Recurrence { kernel, nodes, reads, writes, site, .. } = &compiled.recurrence;
            let of_site = room(&site.operands) + room(&site.results) + room(&site.spares);
            room(&kernel.body) + room(nodes) + room(reads) + room(writes) + of_site
        }
    };
    let mut listed = of_graph(instance.flat());
    listed += instance.compiled.iter().flat_map(Compiled::units).map(of_unit).sum::<usize>();
    if let Some(Compiled::Staged(sequence)) = &instance.compiled {
        listed += of_own_graph(&sequence.flat);
    }
    size_of::<Instance>() + instance.key.bytes() + (SLACK * listed as f64) as usize
}

fn room<T>(list: &Vec<T>) -> usize {
    list.capacity() * size_of::<T>()
}

fn of_graph(flat: &Flat) -> usize {
    let of_run =
        |run: &Run| of_graph(&run.of.body) + run.results.len() * size_of_val(&*run.operands);
    room(&flat.nodes) + room(&flat.named) + flat.runs().iter().map(of_run).sum::<usize>()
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
        let listed = sweep.listed.iter().flatten().map(|tile| room(&tile.offsets));
        let parts: usize = bodies.chain(listed).sum();
        room(&sweep.reads) + room(&sweep.writes) + room(&sweep.kernels) + parts
    };
    room(&group.steps) + group.steps.iter().map(of_step).sum::<usize>()
}
