//! Draws the differentiated graph with a frame around each kernel.
//!
//! A value that several kernels compute is drawn in each, so an edge between frames is memory traffic.

use gradfuse_jit::ir::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graphs;
use super::kernels::{Listing, blocks, step_name};
use super::names::Names;
use super::table::{Dot, Kind, Table};
use crate::fusion::{Plan, StepId, Work};
use crate::runtime::{Executable, Runner};

pub fn draw(names: &Names, executable: &Executable) -> String {
    let Executable { plan, stages, .. } = executable;
    let table = graphs::differentiated(names);
    let mut dot = Dot::new(&Listing::new(names, executable).title("ir"));
    let mut drawing = Drawing { table: &table, plan, stored: FxHashMap::default(), kernels: 0 };
    for (index, row) in table.rows.iter().enumerate().filter(|(_, row)| row.kind == Kind::Input) {
        dot.value(&format!("n{index}"), row);
        drawing.stored.insert(index, format!("n{index}"));
    }
    for (position, (group, stage)) in plan.groups.iter().zip(stages).enumerate() {
        let mut steps = |dot: &mut Dot| {
            group
                .steps
                .iter()
                .zip(&stage.runners)
                .for_each(|(&id, runner)| drawing.step(dot, id, runner));
        };
        match group.steps.len() {
            1 => steps(&mut dot),
            _ => dot.cluster(&format!("group{position}"), &blocks(stage), "#f3f3f3", steps),
        }
    }
    // An output may be a reshape or a `concat` of what kernels wrote, and so be in none of them.
    let outputs: Vec<usize> = table.outputs.iter().map(|&(_, row)| row).collect();
    drawing.values(&mut dot, "", &outputs, &FxHashSet::default());
    table.draw_outputs(&mut dot, |row| drawing.stored[&row].clone());
    dot.finish()
}

struct Drawing<'a> {
    table: &'a Table,
    plan: &'a Plan,
    /// The drawn node of each row whose value is in memory.
    stored: FxHashMap<usize, String>,
    kernels: usize,
}

impl Drawing<'_> {
    fn step(&mut self, dot: &mut Dot, id: StepId, runner: &Runner) {
        let (plan, step) = (self.plan, &self.plan[id]);
        let written = step.writes.iter().filter_map(|write| plan[write.access.buffer].node);
        let written: Vec<usize> = written.map(|node| node.index()).collect();
        let (mut computed, mut fill) = (FxHashSet::default(), "#e8dff5");
        if let Work::Sweep(body) = &step.work {
            let instructions = body.instructions.iter().zip(&body.nodes);
            let operations = instructions.filter(|(it, _)| !matches!(it, Instruction::Read(_)));
            computed.extend(operations.map(|(_, node)| node.index()));
            fill = "#fdf0d0";
        }
        let label = format!("{}: over {:?}", step_name(runner, self.kernels), step.domain);
        let key = format!("step{}", id.0);
        dot.cluster(&key, &label, fill, |dot| self.values(dot, &key, &written, &computed));
        self.kernels += runner.parts().len();
    }

    /// Draws the rows that are `written`, and what they need that is `computed` here or not stored.
    fn values(
        &mut self,
        dot: &mut Dot,
        prefix: &str,
        written: &[usize],
        computed: &FxHashSet<usize>,
    ) {
        let table = self.table;
        let is_here = |row: usize| match table.rows[row].kind {
            Kind::Operation => computed.contains(&row) || !self.stored.contains_key(&row),
            Kind::Input | Kind::Inline => false,
        };
        let key = |row: usize| {
            if is_here(row) { format!("{prefix}n{row}") } else { self.stored[&row].clone() }
        };
        let (mut open, mut seen) = (written.to_vec(), FxHashSet::default());
        while let Some(row) = open.pop() {
            if is_here(row) && seen.insert(row) {
                dot.value(&key(row), &table.rows[row]);
                for operand in table.drawn_operands(row) {
                    dot.edge(&key(operand), &key(row));
                    open.push(operand);
                }
            }
        }
        for &row in written.iter().filter(|row| seen.contains(row)) {
            self.stored.insert(row, format!("{prefix}n{row}"));
        }
    }
}
