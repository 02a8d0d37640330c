//! The stages `ir`, `clif` and `asm`: each kernel of a plan, in the order that they run.

use std::fmt::Write;

use gradfuse_jit::Width;
use gradfuse_jit::ir::{Instruction, Layout, Sink};
use rustc_hash::FxHashSet;

use super::facts::{self, Facts};
use super::names::{Names, axis_name, counted, flag, plain, subscript_with};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::fusion::{Access, BufferId, Group, Reason, Step, Storage, Window, Work};
use crate::runtime::{Executable, Threading};
use crate::schedule::{BoundKernel, Route, ScheduledGroup, ScheduledStep, Slot, TiledSweep};

pub struct Listing<'a> {
    names: &'a Names<'a>,
    executable: &'a Executable,
}

/// How the steps of a group of several take turns.
pub fn blocks(scheduled: &ScheduledGroup) -> String {
    let rows = counted(scheduled.cuts.rows, "row");
    let block = scheduled.cuts.block_rows;
    format!("block by block: {rows}, {block} at a time, {}", threading(scheduled))
}

fn threading(scheduled: &ScheduledGroup) -> String {
    match scheduled.cuts.chunks() {
        1 => "on one thread".to_owned(),
        chunks => format!("in {chunks} parallel chunks"),
    }
}

/// How much a call does, and which steps do the most of it.
fn summary(facts: &[Vec<Facts>]) -> String {
    let steps = || facts.iter().flatten();
    let line = |what: &str, unit: &str, amount: fn(&Facts) -> f64| {
        let total: f64 = steps().map(amount).sum();
        let mut line = format!("  {what:11}{}{unit}", with_prefix(total));
        let most = steps().min_by(|a, b| amount(b).total_cmp(&amount(a)));
        if let Some(most) = most.filter(|&most| amount(most) < total) {
            let share = 100.0 * amount(most) / total;
            line += &format!(", of which {share:.0}% in {}, from {}", most.name, most.origin);
        }
        line + "\n"
    };
    line("arithmetic", "FLOP", |facts| facts.flops) + &line("memory", "B", |facts| facts.bytes)
}

/// A number as it stands before a unit: `12.3 k`.
fn with_prefix(number: f64) -> String {
    let mut prefixes = [("G", 1e9), ("M", 1e6), ("k", 1e3)].into_iter();
    let fitting = prefixes.find(|&(_, scale)| number >= scale);
    fitting
        .map_or(format!("{number} "), |(prefix, scale)| format!("{:.1} {prefix}", number / scale))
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

impl<'a> Listing<'a> {
    pub fn new(names: &'a Names<'a>, executable: &'a Executable) -> Self {
        Listing { names, executable }
    }

    pub fn title(&self, stage: &str) -> String {
        let dtype = self.names.flat.typing.float;
        let width = self.executable.schedule().width;
        let kernels = counted(self.executable.schedule().kernels().count(), "kernel");
        let others = |noun: &str, is_one: fn(&Work) -> bool| {
            let count = self.executable.plan.steps.iter().filter(|step| is_one(&step.work)).count();
            flag(count > 0, &counted(count, noun))
        };
        let matmuls = others("matmul", |work| matches!(work, Work::Matmul));
        let routines = others("routine", |work| matches!(work, Work::Routine { .. }));
        format!("{stage}: {dtype}, {}-bit vectors, {kernels}{matmuls}{routines}", width.bytes() * 8)
    }

    pub fn ir(&self) -> String {
        let plan = &self.executable.plan;
        let groups = plan.groups.iter().zip(&self.executable.schedule().groups);
        let facts = facts::of_steps(self.executable, self.names.source);
        let mut text = self.title("ir") + "\n" + &summary(&facts);
        for ((group, scheduled), facts) in groups.zip(&facts) {
            let is_blocked = group.steps.len() > 1;
            if is_blocked {
                let _ = writeln!(text, "\n{}", blocks(scheduled));
            }
            for ((&id, scheduled_step), facts) in
                group.steps.iter().zip(&scheduled.steps).zip(facts)
            {
                let threads =
                    if is_blocked { String::new() } else { format!(", {}", threading(scheduled)) };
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

    pub fn clif(&self) -> Result<String> {
        let mut text = self.title("clif") + "\n";
        if self.executable.schedule().width != Width::Bits128 {
            text += "Wide loops, encoded from the same expressions, run in place of these functions.\n\
                     To run exactly this, use `--simd 128` (`Simd::Bits128`).\n";
        }
        for (heading, bound) in self.headings() {
            let clif = gradfuse_jit::clif(&bound.kernel);
            let clif = clif.map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
            let _ = writeln!(text, "\n{heading}");
            clif.lines().for_each(|line| text.extend([without_location(line), "\n"]));
        }
        Ok(text)
    }

    pub fn asm(&self, threading: Threading) -> Result<String> {
        let mut text = self.title("asm") + "\n";
        for ((heading, _), code) in
            self.headings().into_iter().zip(self.executable.code(threading)?)
        {
            let _ = write!(text, "\n{heading}; {} bytes\n{}", code.size(), code.disassemble());
        }
        Ok(text)
    }

    /// Each kernel, with a line that names its operands in the order that its code takes them.
    fn headings(&self) -> Vec<(String, &'a BoundKernel)> {
        let plan = &self.executable.plan;
        let groups = &self.executable.schedule().groups;
        let steps = plan.groups.iter().flat_map(|group| &group.steps);
        let mut headings = Vec::new();
        for (&id, scheduled_step) in steps.zip(groups.iter().flat_map(|group| &group.steps)) {
            let labels = self.operand_labels(&plan[id]);
            for bound in scheduled_step.kernels() {
                let Labels { reads, writes } = labels.of_kernel(bound);
                let reads = if reads.is_empty() { "nothing".to_owned() } else { reads.join(", ") };
                let number = headings.len();
                let writes = writes.join(", ");
                headings.push((format!("kernel {number}: reads {reads}; writes {writes}"), bound));
            }
        }
        headings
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
            let remark = passage(Slot::Read(position)).map(|remark| format!(": {remark}"));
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
            remarks.extend(passage(Slot::Write(position)).map(str::to_owned));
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
            self.body(bound, &labels).lines().for_each(|line| text += &format!("  {line}\n"));
        }
        text
    }

    /// The instructions, labelled as their nodes are in the stage `grad`.
    fn body(&self, bound: &BoundKernel, labels: &Labels) -> String {
        let Labels { reads, writes } = labels.of_kernel(bound);
        let mut taken: FxHashSet<String> = reads.iter().chain(&writes).cloned().collect();
        let instructions = bound.kernel.body.iter().zip(&bound.nodes);
        let chosen = instructions.map(|(instruction, &node)| {
            if matches!(instruction, Instruction::Read(_) | Instruction::Constant(_)) {
                return None;
            }
            // One node can be computed at several positions, or as both a mask and a number.
            let mut labels = (1..).map(|count| match count {
                1 => self.names[node].to_owned(),
                _ => format!("{}#{count}", &self.names[node]),
            });
            labels.find(|label| taken.insert(label.clone()))
        });
        let chosen: Vec<_> = chosen.collect();
        bound.kernel.listing(&reads, &writes, &|value| chosen[value.index()].clone())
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
        if let Storage::Output(output) = plan.storages[plan[id].storage.0]
            && self.output(output) != self.buffer(id)
        {
            return format!("in the output `{}`", self.output(output));
        }
        explanation(plan[id].reason).to_owned()
    }

    fn output(&self, position: usize) -> String {
        plain(super::names::output_name(self.names.source, position))
    }
}

/// A line of Cranelift's IR without its wide column of source locations, which mean nothing here.
fn without_location(line: &str) -> &str {
    match line.split_at_checked(32) {
        Some((column, rest)) if column.starts_with('@') || column.trim().is_empty() => rest,
        _ => line,
    }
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
struct Labels {
    reads: Vec<String>,
    writes: Vec<String>,
}

impl Labels {
    /// Those of one of the step's kernels.
    fn of_kernel(&self, bound: &BoundKernel) -> Labels {
        let label = |&slot: &Slot| match slot {
            Slot::Read(read) => self.reads[read].clone(),
            Slot::Write(write) => self.writes[write].clone(),
            Slot::Carrier(carrier) => format!("carried{carrier}"),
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
fn passage(sweep: &TiledSweep, slot: Slot) -> Option<&'static str> {
    let is_copied = match slot {
        Slot::Read(read) => sweep.reads[read].staging.is_some(),
        Slot::Write(write) => matches!(sweep.writes[write].route, Route::Spread(_)),
        Slot::Carrier(_) => false,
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
