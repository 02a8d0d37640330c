//! The stages `ir`, `clif` and `asm`: each kernel of a plan, in the order that they run.

use std::fmt::Write;

use gradfuse_jit::Width;
use gradfuse_jit::ir::{Instruction, Sink};
use rustc_hash::FxHashSet;

use super::names::{Names, axis_name, counted, plain, subscript_with};
use crate::diagnostic::Result;
use crate::fusion::{Access, BufferId, Group, Reason, Step, Storage, Window};
use crate::runtime::{Executable, Nest, Part, Route, Runner, Stage};

pub struct Listing<'a> {
    names: &'a Names<'a>,
    executable: &'a Executable,
}

/// What a step is called: `kernel 2`, `kernels 2 to 4` if it was split, or `matmul`.
/// `first` counts the kernels before it.
pub fn step_name(runner: &Runner, first: usize) -> String {
    match runner.parts().len() {
        0 => "matmul".to_owned(),
        1 => format!("kernel {first}"),
        count => format!("kernels {first} to {}", first + count - 1),
    }
}

/// How the steps of a group of several take turns.
pub fn blocks(stage: &Stage) -> String {
    let (rows, block) = (counted(stage.cuts.rows, "row"), stage.cuts.block_rows);
    format!("block by block: {rows}, {block} at a time, {}", threading(stage))
}

fn threading(stage: &Stage) -> String {
    match stage.cuts.chunks() {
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
        let Executable { dtype, width, .. } = self.executable;
        let kernels = counted(self.executable.parts().count(), "kernel");
        format!("{stage}: {dtype}, {}-bit vectors, {kernels}", width.bytes() * 8)
    }

    pub fn ir(&self) -> String {
        let Executable { plan, stages, .. } = self.executable;
        let (mut text, mut kernels) = (self.title("ir") + "\n", 0);
        for (group, stage) in plan.groups.iter().zip(stages) {
            let is_blocked = group.steps.len() > 1;
            if is_blocked {
                let _ = writeln!(text, "\n{}", blocks(stage));
            }
            for (&id, runner) in group.steps.iter().zip(&stage.runners) {
                let threads =
                    if is_blocked { String::new() } else { format!(", {}", threading(stage)) };
                let (name, step) = (step_name(runner, kernels), &plan[id]);
                let heading = format!("\n{name}: over {:?}{threads}\n", step.domain);
                for line in (heading + &self.step(group, step, runner, kernels)).lines() {
                    let indent = if is_blocked && !line.is_empty() { "  " } else { "" };
                    let _ = writeln!(text, "{indent}{line}");
                }
                kernels += runner.parts().len();
            }
        }
        text
    }

    pub fn clif(&self) -> Result<String> {
        let mut text = self.title("clif") + "\n";
        if self.executable.width != Width::Bits128 {
            text += "Wide loops, encoded from the same expressions, run in place of these functions.\n\
                     To run exactly this, use `--simd 128` (`Simd::Bits128`).\n";
        }
        for (heading, part) in self.headings() {
            let clif = gradfuse_jit::clif(&part.kernel);
            let clif = clif.map_err(|error| {
                crate::Error::new(crate::ErrorKind::Internal, error.to_string())
            })?;
            let _ = writeln!(text, "\n{heading}");
            clif.lines().for_each(|line| text.extend([without_location(line), "\n"]));
        }
        Ok(text)
    }

    pub fn asm(&self, threads: Option<usize>) -> Result<String> {
        let mut text = self.title("asm") + "\n";
        for ((heading, _), code) in self.headings().into_iter().zip(self.executable.code(threads)?)
        {
            let _ = write!(text, "\n{heading}; {} bytes\n{}", code.size(), code.disassemble());
        }
        Ok(text)
    }

    /// Each kernel, with a line that names its operands in the order that its code takes them.
    fn headings(&self) -> Vec<(String, &'a Part)> {
        let Executable { plan, stages, .. } = self.executable;
        let steps = plan.groups.iter().flat_map(|group| &group.steps);
        let mut headings = Vec::new();
        for (&id, runner) in steps.zip(stages.iter().flat_map(|stage| &stage.runners)) {
            let labels = self.operand_labels(&plan[id]);
            for part in runner.parts() {
                let (reads, writes) = part_operands(part, &labels);
                let reads = if reads.is_empty() { "nothing".to_owned() } else { reads.join(", ") };
                let (number, writes) = (headings.len(), writes.join(", "));
                headings.push((format!("kernel {number}: reads {reads}; writes {writes}"), part));
            }
        }
        headings
    }

    fn step(&self, group: &Group, step: &Step, runner: &Runner, first_kernel: usize) -> String {
        let mut text = String::new();
        let nest = match runner {
            Runner::Sweep(nest) => Some(nest),
            Runner::Matmul(_) => None,
        };
        if let Some(nest) = nest {
            let _ = writeln!(text, "  loops  {}", loops(nest));
        }
        for (position, access) in step.accesses().enumerate() {
            let mut remarks = Vec::new();
            let write = position.checked_sub(step.reads.len()).map(|write| &step.writes[write]);
            if let Some(write) = write {
                remarks.extend(write.fold.map(|fold| format!("a {}", fold.name())));
                remarks.push(self.why_stored(access.buffer));
                if group.locals.iter().any(|&(local, _)| local == access.buffer) {
                    remarks.push("one block at a time".to_owned());
                }
            }
            remarks.extend(nest.and_then(|nest| passage(nest, position)).map(str::to_owned));
            let verb = if write.is_some() { "writes" } else { "reads " };
            let remarks = if remarks.is_empty() {
                String::new()
            } else {
                format!(": {}", remarks.join("; "))
            };
            let _ = writeln!(text, "  {verb} {}{remarks}", self.access(step, access));
        }
        let labels = self.operand_labels(step);
        for (number, part) in (first_kernel..).zip(runner.parts()) {
            if runner.parts().len() > 1 {
                let _ = writeln!(text, "  kernel {number}, on each tile in turn:");
            }
            self.body(part, &labels).lines().for_each(|line| text += &format!("  {line}\n"));
        }
        text
    }

    /// The instructions, labelled as their nodes are in the stage `grad`.
    fn body(&self, part: &Part, labels: &[String]) -> String {
        let (reads, writes) = part_operands(part, labels);
        let mut taken: FxHashSet<String> = reads.iter().chain(&writes).cloned().collect();
        let instructions = part.kernel.body.iter().zip(&part.nodes);
        let own = instructions.map(|(instruction, &node)| {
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
        let own: Vec<_> = own.collect();
        part.kernel.listing(&reads, &writes, &|value| own[value.index()].clone())
    }

    /// A label for each read and write: the value's own, with its position if that is ambiguous.
    fn operand_labels(&self, step: &Step) -> Vec<String> {
        let bare: Vec<_> = step.accesses().map(|access| self.buffer(access.buffer)).collect();
        let mut seen = FxHashSet::default();
        let repeated: FxHashSet<_> = bare.iter().filter(|&label| !seen.insert(label)).collect();
        let label = |(access, bare): (&Access, &String)| {
            if repeated.contains(bare) { self.access(step, access) } else { bare.clone() }
        };
        step.accesses().zip(&bare).map(label).collect()
    }

    fn buffer(&self, id: BufferId) -> String {
        let (plan, flat) = (&self.executable.plan, self.names.flat);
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
        let window = |&Window { axis, first, period, count }: &Window| {
            let step = if period == 1 { String::new() } else { format!(":{period}") };
            let end = first + period * (count - 1) + 1;
            format!("{{{} in {first}:{end}{step}}}", axis_name(axis))
        };
        let windows: String = access.windows.iter().map(window).collect();
        self.buffer(access.buffer) + &position + &windows
    }

    fn why_stored(&self, id: BufferId) -> String {
        let plan = &self.executable.plan;
        match plan.storages[plan[id].storage.0] {
            Storage::Output(output) if self.output(output) != self.buffer(id) => {
                format!("in the output `{}`", self.output(output))
            }
            _ => explanation(plan[id].reason).to_owned(),
        }
    }

    fn output(&self, position: usize) -> String {
        plain(&self.names.source.outputs[position].0)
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

/// The labels of a kernel's reads and of its writes.
fn part_operands(part: &Part, labels: &[String]) -> (Vec<String>, Vec<String>) {
    let label = |&operand: &usize| {
        labels.get(operand).cloned().unwrap_or_else(|| format!("carried{}", operand - labels.len()))
    };
    let (reads, writes) = part.operands.split_at(part.kernel.reads.len());
    (reads.iter().map(label).collect(), writes.iter().map(label).collect())
}

/// The loops after axes have been merged and reordered, outermost first.
fn loops(nest: &Nest) -> String {
    let (extents, tile): (Vec<_>, Vec<_>) =
        nest.axes.iter().map(|axis| (axis.extent, axis.tile)).unzip();
    let joined = if nest.is_joined { ", rows end to end" } else { "" };
    if extents == tile {
        format!("{extents:?}, in one tile{joined}")
    } else {
        format!("{extents:?}, in tiles of {tile:?}{joined}")
    }
}

/// How the operand at this position reaches its kernel, unless that is the plain way.
fn passage(nest: &Nest, position: usize) -> Option<&'static str> {
    let bypasses = |part: &Part| {
        let mut writes = part.operands[part.kernel.reads.len()..].iter().zip(&part.kernel.writes);
        writes.any(|(&operand, write)| operand == position && write.sink == Sink::Stream)
    };
    match nest.streams[position].route {
        Route::Gather(..) | Route::Spread(..) => Some("copied through a tile"),
        _ => nest.parts.iter().any(bypasses).then_some("past the cache"),
    }
}
