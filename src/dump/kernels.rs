//! Each step of a plan in the stage `ir`, in the order that they run.

use std::fmt::Write;

use gradfuse_jit::ir::{Instruction, Kernel, Layout, Sink};
use rustc_hash::FxHashSet;

use super::facts::Facts;
use super::names::{Names, axis_name, counted, flag, subscript_with};
use crate::flat::Id;
use crate::fusion::{Access, BufferId, Group, Reason, Step, Storage, Window};
use crate::runtime::Executable;
use crate::schedule::{
    BoundKernel, Route, ScheduledGroup, ScheduledStep, SweepOperand, TiledSweep,
};

pub struct Listing<'n, 'a> {
    names: &'n Names<'a>,
    executable: &'a Executable,
}

/// How the steps of a group of several take turns.
pub fn blocks(scheduled: &ScheduledGroup) -> String {
    let rows = counted(scheduled.cuts.rows, "row");
    let block = scheduled.cuts.block_rows;
    format!("block by block: {rows}, {block} at a time, {}", threading(scheduled.cuts.chunks()))
}

pub fn threading(chunks: usize) -> String {
    match chunks {
        1 => "on one thread".to_owned(),
        chunks => format!("in {chunks} parallel chunks"),
    }
}

fn explanation(reason: Reason) -> &'static str {
    match reason {
        Reason::Given => "given",
        Reason::Output => "an output",
        Reason::Reduced => "complete only when the sweep ends",
        Reason::Matmul => "a matmul reads or writes it",
        Reason::Routine => "a routine reads or writes it",
        Reason::Converted => "a kernel of another dtype reads it",
        Reason::Indexed => "`take` picks from it",
        Reason::Reshaped => "reshaped in a way that strides cannot express",
        Reason::Joined => "joined from parts that are too many or too costly to compute in place",
        Reason::Hoisted => "smaller than the sweep that uses it",
        Reason::Shifted => "costly, and read at several positions",
        Reason::Reused => "costly, and a later kernel needs it too",
        Reason::Unfused => "the engine does not fuse",
    }
}

impl<'n, 'a> Listing<'n, 'a> {
    pub fn new(names: &'n Names<'a>, executable: &'a Executable) -> Self {
        Listing { names, executable }
    }

    pub fn ir(&self, facts: &[Vec<Facts>]) -> String {
        let plan = &self.executable.plan;
        let groups = plan.groups.iter().zip(&self.executable.schedule().groups);
        let mut text = String::new();
        for ((group, scheduled), facts) in groups.zip(facts) {
            let is_blocked = group.steps.len() > 1;
            if is_blocked {
                let _ = writeln!(text, "\n{}", blocks(scheduled));
            }
            for ((&id, scheduled_step), facts) in
                group.steps.iter().zip(&scheduled.steps).zip(facts)
            {
                let threads = if is_blocked {
                    String::new()
                } else {
                    format!(", {}", threading(scheduled.cuts.chunks()))
                };
                let Facts { name, domain, origin, .. } = facts;
                let dtype = flag(
                    plan[id].float != self.names.flat.typing.float,
                    &format!("in {}", plan[id].float),
                );
                let heading = format!("\n{name}: over {domain:?}{dtype}{threads}, from {origin}\n");
                let body = self.step(group, &plan[id], scheduled_step, facts.first_kernel);
                for line in (heading + &body).lines() {
                    let indent = if is_blocked && !line.is_empty() { "  " } else { "" };
                    let _ = writeln!(text, "{indent}{line}");
                }
            }
        }
        text
    }

    /// Each kernel, with the labels of its operands.
    pub fn kernels(&self) -> Vec<(Labels, &'a Kernel)> {
        let plan = &self.executable.plan;
        let groups = &self.executable.schedule().groups;
        let steps = plan.groups.iter().flat_map(|group| &group.steps);
        let mut kernels = Vec::new();
        for (&id, scheduled_step) in steps.zip(groups.iter().flat_map(|group| &group.steps)) {
            let labels = self.operand_labels(&plan[id]);
            kernels.extend(
                scheduled_step.kernels().iter().map(|it| (labels.of_kernel(it), &it.kernel)),
            );
        }
        kernels
    }

    fn step(
        &self,
        group: &Group,
        step: &Step,
        scheduled_step: &ScheduledStep,
        first_kernel: usize,
    ) -> String {
        let mut text = String::new();
        let sweep = match scheduled_step {
            ScheduledStep::Sweep(sweep) => Some(sweep),
            ScheduledStep::Matmul(_) | ScheduledStep::Routine(_) => None,
        };
        if let Some(sweep) = sweep {
            let _ = writeln!(text, "  loops  {}", loops(sweep));
        }
        let passage = |slot| sweep.and_then(|sweep| passage(sweep, slot));
        for (position, read) in step.reads.iter().enumerate() {
            let remark = passage(SweepOperand::Read(position)).map(|remark| format!(": {remark}"));
            let _ = writeln!(
                text,
                "  reads  {}{}",
                self.access(step, read),
                remark.unwrap_or_default()
            );
        }
        for (position, write) in step.writes.iter().enumerate() {
            let mut remarks = Vec::from_iter(write.fold.map(|fold| format!("a {}", fold.name())));
            remarks.push(self.why_stored(write.access.buffer));
            if group.local_axis(write.access.buffer).is_some() {
                remarks.push("one block at a time".to_owned());
            }
            remarks.extend(passage(SweepOperand::Write(position)).map(str::to_owned));
            let _ = writeln!(
                text,
                "  writes {}: {}",
                self.access(step, &write.access),
                remarks.join("; ")
            );
        }
        let labels = self.operand_labels(step);
        for (number, bound) in (first_kernel..).zip(scheduled_step.kernels()) {
            if scheduled_step.kernels().len() > 1 {
                let _ = writeln!(text, "  kernel {number}, on each tile in turn:");
            }
            body(self.names, &bound.kernel, &bound.nodes, &labels.of_kernel(bound))
                .lines()
                .for_each(|line| text += &format!("  {line}\n"));
        }
        text
    }

    /// A label for each read and write: the value's chosen, with its position if that is ambiguous.
    fn operand_labels(&self, step: &Step) -> Labels {
        let mut seen = FxHashSet::default();
        let bare = step.accesses().map(|access| self.buffer(access.buffer));
        let repeated: FxHashSet<_> = bare.filter(|label| !seen.insert(label.clone())).collect();
        let label = |access: &Access| {
            let bare = self.buffer(access.buffer);
            if repeated.contains(&bare) { self.access(step, access) } else { bare }
        };
        let reads = step.reads.iter().map(label).collect();
        Labels { reads, writes: step.writes.iter().map(|write| label(&write.access)).collect() }
    }

    fn buffer(&self, id: BufferId) -> String {
        let plan = &self.executable.plan;
        let flat = self.names.flat;
        match (plan[id].node, plan.storages[plan[id].storage.0]) {
            (Some(node), Storage::Output(output)) if flat.outputs[output] == node => {
                self.output(output)
            }
            (Some(node), _) => self.names[node].to_owned(),
            (None, _) => "inside".to_owned(),
        }
    }

    /// `x[i, 1 + j]`, where `i`, `j`, … run along the axes of the step's domain.
    fn access(&self, step: &Step, access: &Access) -> String {
        let position = subscript_with(&access.picks, |axis| match &access.index {
            Some(index) if axis == step.domain.len() => {
                let array = self.executable.plan.indices[index.array].node;
                let position = subscript_with(&index.picks, |axis| counter(axis, &access.windows));
                format!("{}{position}", &self.names[array])
            }
            _ => counter(axis, &access.windows),
        });
        let window = |window: &Window| {
            let Window { axis, first, period, .. } = *window;
            let step = if period == 1 { String::new() } else { format!(":{period}") };
            let end = window.end();
            format!("{{{} in {first}:{end}{step}}}", axis_name(axis))
        };
        let windows: String = access.windows.iter().map(window).collect();
        self.buffer(access.buffer) + &position + &windows
    }

    fn why_stored(&self, id: BufferId) -> String {
        let plan = &self.executable.plan;
        let usual = explanation(plan[id].reason);
        let Storage::Output(output) = plan.storages[plan[id].storage.0] else {
            return usual.to_owned();
        };
        if self.output(output) != self.buffer(id) {
            return format!("in the output `{}`", self.output(output));
        }
        self.names.purpose(output).unwrap_or(usual).to_owned()
    }

    fn output(&self, position: usize) -> String {
        self.names.outputs[position].clone()
    }
}

/// The instructions, labelled as their nodes are in the stage `grad`.
pub fn body(
    names: &Names,
    kernel: &Kernel,
    nodes: &[Id],
    Labels { reads, writes }: &Labels,
) -> String {
    let mut taken: FxHashSet<String> = reads.iter().chain(writes).cloned().collect();
    let instructions = kernel.body.iter().zip(nodes);
    let chosen = instructions.map(|(instruction, &node)| {
        if matches!(instruction, Instruction::Read(_) | Instruction::Constant(_)) {
            return None;
        }
        // One node can be computed at several positions, or as both a mask and a number.
        let mut labels = (1..).map(|count| match count {
            1 => names[node].to_owned(),
            _ => format!("{}#{count}", &names[node]),
        });
        labels.find(|label| taken.insert(label.clone()))
    });
    let chosen: Vec<_> = chosen.collect();
    kernel.listing(reads, writes, &|value| chosen[value.index()].clone())
}

/// What a pick along this axis counts: the positions inside its window, if it has one.
fn counter(axis: usize, windows: &[Window]) -> String {
    let name = axis_name(axis);
    match windows.iter().find(|window| window.axis == axis) {
        None | Some(Window { first: 0, period: 1, .. }) => name,
        Some(Window { first: 0, period, .. }) => format!("({name}/{period})"),
        Some(Window { first, period: 1, .. }) => format!("({name} - {first})"),
        Some(Window { first, period, .. }) => format!("(({name} - {first})/{period})"),
    }
}

/// What the reads and the writes of a step are called.
pub struct Labels {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

impl Labels {
    /// Those of one of the step's kernels.
    fn of_kernel(&self, bound: &BoundKernel) -> Labels {
        let label = |&slot: &SweepOperand| match slot {
            SweepOperand::Read(read) => self.reads[read].clone(),
            SweepOperand::Write(write) => self.writes[write].clone(),
            SweepOperand::Carrier(carrier) => format!("carried{carrier}"),
        };
        let reads = bound.reads.iter().map(label).collect();
        Labels { reads, writes: bound.writes.iter().map(label).collect() }
    }
}

/// The loops after axes have been merged and reordered, outermost first.
fn loops(sweep: &TiledSweep) -> String {
    let (extents, tile): (Vec<_>, Vec<_>) =
        sweep.axes.iter().map(|axis| (axis.extent, axis.tile)).unzip();
    let joined = if sweep.is_joined { ", rows end to end" } else { "" };
    if extents == tile {
        format!("{extents:?}, in one tile{joined}")
    } else {
        format!("{extents:?}, in tiles of {tile:?}{joined}")
    }
}

/// How an operand reaches its kernel, unless that is the plain way.
fn passage(sweep: &TiledSweep, slot: SweepOperand) -> Option<&'static str> {
    let is_copied = match slot {
        SweepOperand::Read(read) => sweep.reads[read].staging.is_some(),
        SweepOperand::Write(write) => matches!(sweep.writes[write].route, Route::Spread(_)),
        SweepOperand::Carrier(_) => false,
    };
    let bypasses = |bound: &BoundKernel| {
        let mut writes = bound.writes.iter().zip(&bound.kernel.writes);
        writes.any(|(&written, write)| written == slot && write.sink == Sink::Stream)
    };
    let prefetches = |bound: &BoundKernel| {
        let mut reads = bound.reads.iter().zip(&bound.kernel.reads);
        reads.any(|(&read, &layout)| read == slot && layout == Layout::Stream)
    };
    if sweep.path(slot).is_some_and(|path| path.is_foreign) {
        Some(if is_copied { "converted through a tile" } else { "converted in place" })
    } else if is_copied {
        Some("copied through a tile")
    } else if sweep.kernels.iter().any(prefetches) {
        Some("streamed from memory")
    } else {
        sweep.kernels.iter().any(bypasses).then_some("past the cache")
    }
}
