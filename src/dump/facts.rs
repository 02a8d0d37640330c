//! What each step of a plan is called, where it came from, and how much it does.

use std::collections::BTreeSet;

use gradfuse_jit::ir::{Float, Instruction};
use rustc_hash::FxHashMap;

use super::names::plain;
use crate::diagnostic::Place;
use crate::flat::Id;
use crate::fusion::{BufferId, Group, Step, Work};
use crate::graph::Source;
use crate::runtime::{Executable, Unit};
use crate::schedule::stages::Recurrence;
use crate::schedule::{self, ScheduledStep};

/// The most runs of lines that are spelled out for one step.
const MOST_RUNS: usize = 6;

pub struct Facts {
    /// `kernel 2`, `kernels 2 to 4` if it was split, `matmul 1`, or a routine such as `cumsum 0`.
    pub name: String,
    /// How many kernels run before it.
    pub first_kernel: usize,
    pub domain: Vec<usize>,
    pub lines: Vec<usize>,
    /// `lines 2, 4-6`, with the files of any that are in Rust.
    pub origin: String,
    /// What it reads and writes, apart from what stays in a block's scratch.
    pub bytes: f64,
    /// Two for each multiply-add of a matmul, and one for each lane of any instruction of a kernel.
    /// For a routine it is a rough count.
    pub flops: f64,
}

/// The facts about each step of a `unit` that a call `runs` so often, group by group. A recurrence has one.
pub fn of_unit(unit: Unit, runs: f64, source: &Source, counts: &mut Counts) -> Vec<Vec<Facts>> {
    let mut all = match unit {
        Unit::Plan(executable) => of_steps(executable, source, counts),
        Unit::Recurrence(compiled) => {
            vec![vec![of_recurrence(&compiled.recurrence, source, counts)]]
        }
    };
    for facts in all.iter_mut().flatten() {
        (facts.bytes, facts.flops) = (runs * facts.bytes, runs * facts.flops);
    }
    all
}

fn of_recurrence(recurrence: &Recurrence, source: &Source, counts: &mut Counts) -> Facts {
    let of = &recurrence.site.run.of;
    let computed = of.body.nodes.iter().filter(|node| !node.op.is_leaf());
    let places = Vec::from_iter(computed.map(|node| &source[node.origin.node].place));
    let lines: BTreeSet<usize> = places.iter().filter_map(|place| place.line()).collect();
    counts.kernels += 1;
    Facts {
        name: format!("kernel {}", counts.kernels - 1),
        first_kernel: counts.kernels - 1,
        domain: [&[of.count], &recurrence.lanes[..]].concat(),
        lines: lines.into_iter().collect(),
        origin: format!("the loop of {}", origin(&places)),
        bytes: recurrence.bytes(),
        flops: of.count as f64 * recurrence.columns() as f64 * recurrence.instructions() as f64,
    }
}

fn of_steps(executable: &Executable, source: &Source, counts: &mut Counts) -> Vec<Vec<Facts>> {
    let groups = executable.plan.groups.iter().zip(&executable.schedule().groups);
    let of_group = |(group, scheduled): (&Group, &schedule::ScheduledGroup)| {
        let of_step = |(&id, scheduled_step)| {
            let step = &executable.plan[id];
            let places: Vec<&Place> = nodes(executable, step)
                .map(|id| &source[executable.flat[id].origin.node].place)
                .collect();
            let lines: BTreeSet<usize> = places.iter().filter_map(|place| place.line()).collect();
            Facts {
                first_kernel: counts.kernels,
                name: counts.name(scheduled_step),
                domain: match step.work {
                    Work::Routine { .. } => {
                        executable.plan[step.writes[0].access.buffer].shape.to_vec()
                    }
                    Work::Sweep(_) | Work::Matmul => step.domain.to_vec(),
                },
                lines: lines.into_iter().collect(),
                origin: origin(&places),
                bytes: bytes(executable, group, step),
                flops: flops(step, scheduled.vectors.float),
            }
        };
        group.steps.iter().zip(&scheduled.steps).map(of_step).collect()
    };
    groups.map(of_group).collect()
}

/// The steps that have been named.
#[derive(Default)]
pub struct Counts {
    pub kernels: usize,
    /// The steps of each other kind.
    others: FxHashMap<&'static str, usize>,
}

impl Counts {
    fn name(&mut self, step: &ScheduledStep) -> String {
        let kind = match step {
            ScheduledStep::Sweep(sweep) => {
                let first = self.kernels;
                self.kernels += sweep.kernels.len();
                return match sweep.kernels.len() {
                    1 => format!("kernel {first}"),
                    _ => format!("kernels {first} to {}", self.kernels - 1),
                };
            }
            ScheduledStep::Matmul(_) => "matmul",
            ScheduledStep::Routine(call) => call.routine.name(),
        };
        let count = self.others.entry(kind).or_default();
        *count += 1;
        format!("{kind} {}", *count - 1)
    }
}

/// The nodes that a step computes or writes.
fn nodes<'a>(executable: &'a Executable, step: &'a Step) -> impl Iterator<Item = Id> + 'a {
    let expression = match &step.work {
        Work::Sweep(expression) => Some(expression),
        Work::Matmul | Work::Routine { .. } => None,
    };
    let computed = expression.into_iter().flat_map(|it| it.instructions.iter().zip(&it.nodes));
    let computed =
        computed.filter(|(it, _)| !matches!(it, Instruction::Read(_) | Instruction::Constant(_)));
    let written = step.writes.iter().filter_map(|write| executable.plan[write.access.buffer].node);
    computed.map(|(_, &id)| id).chain(written)
}

fn origin(places: &[&Place]) -> String {
    let file = |place: &Place| (!matches!(place, Place::Text(..))).then(|| plain(place.file()));
    let lines: BTreeSet<_> = places.iter().map(|&place| (file(place), place.line())).collect();
    let lines = Vec::from_iter(lines);
    let spell = |run: &[(Option<String>, Option<usize>)]| {
        let (file, first) = &run[0];
        let lines = first.map(|first| match run.len() {
            1 => first.to_string(),
            count => format!("{first}-{}", first + count - 1),
        });
        Vec::from_iter(file.iter().cloned().chain(lines)).join(":")
    };
    let runs = lines.chunk_by(|a, b| a.0 == b.0 && a.1.and_then(|line| line.checked_add(1)) == b.1);
    let mut runs = Vec::from_iter(runs.map(spell));
    if runs.len() > MOST_RUNS {
        runs.splice(MOST_RUNS - 1..runs.len() - 1, ["...".to_owned()]);
    }
    let noun = match &*lines {
        [(_, None), ..] => "",
        [_] => "line ",
        _ => "lines ",
    };
    format!("{noun}{}", runs.join(", "))
}

fn bytes(executable: &Executable, group: &Group, step: &Step) -> f64 {
    let mut elements = FxHashMap::default();
    for access in step.accesses().filter(|access| group.local_axis(access.buffer).is_none()) {
        *elements.entry(access.buffer).or_insert(0.0) += step.size() as f64;
    }
    let plan = &executable.plan;
    let distinct = |(buffer, visits): (BufferId, f64)| {
        visits.min(plan[buffer].size() as f64) * plan.element_bytes(buffer, step) as f64
    };
    elements.into_iter().map(distinct).fold(0.0, |sum, bytes| sum + bytes)
}

fn flops(step: &Step, float: Float) -> f64 {
    let each = match &step.work {
        Work::Sweep(_) => schedule::instructions(step, float),
        Work::Matmul => step.reads.len(),
        Work::Routine { routine, cores, .. } if routine.is_on_matrices() => {
            step.domain[cores[0].start]
        }
        Work::Routine { .. } => 1,
    };
    each as f64 * step.size() as f64
}
