//! Draws the differentiated graph with a frame around each kernel.
//!
//! A value that several kernels compute is drawn in each, so an edge between frames is memory traffic.

use gradfuse_jit::ir::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Facts;
use super::graphs;
use super::kernels::blocks;
use super::names::Names;
use super::table::{Dot, RowKind, Table};
use crate::fusion::{Plan, StepId, Work};
use crate::runtime::Executable;

pub fn draw(dot: &mut Dot, names: &Names, executable: &Executable, facts: &[Vec<Facts>]) {
    let plan = &executable.plan;
    let groups = &executable.schedule().groups;
    let table = graphs::differentiated(names);
    let mut drawing = Drawing { table: &table, plan, stored: FxHashMap::default() };
    for (index, row) in table.rows.iter().enumerate().filter(|(_, row)| row.kind == RowKind::Input)
    {
        dot.value(&format!("n{index}"), row);
        drawing.stored.insert(index, format!("n{index}"));
    }
    for (position, (group, scheduled)) in plan.groups.iter().zip(groups).enumerate() {
        let mut steps = |dot: &mut Dot| {
            for (&id, facts) in group.steps.iter().zip(&facts[position]) {
                drawing.step(dot, id, &facts.name);
            }
        };
        match group.steps.len() {
            1 => steps(dot),
            _ => dot.cluster(&format!("group{position}"), &blocks(scheduled), "#f3f3f3", steps),
        }
    }
    // An output may be a reshape or a `concat` of what kernels wrote, and so be in none of them.
    let outputs: Vec<usize> = table.outputs.iter().map(|&(_, row)| row).collect();
    drawing.values(dot, "", &outputs, &FxHashSet::default());
    table.draw_outputs(dot, |row| drawing.stored[&row].clone());
}

struct Drawing<'a> {
    table: &'a Table,
    plan: &'a Plan,
    /// The drawn node of each row whose value is in memory.
    stored: FxHashMap<usize, String>,
}

impl Drawing<'_> {
    fn step(&mut self, dot: &mut Dot, id: StepId, name: &str) {
        let plan = self.plan;
        let step = &self.plan[id];
        let written = step.writes.iter().filter_map(|write| plan[write.access.buffer].node);
        let written: Vec<usize> = written.map(|node| node.index()).collect();
        let mut computed = FxHashSet::default();
        let mut fill = "#e8dff5";
        if let Work::Sweep(expression) = &step.work {
            let instructions = expression.instructions.iter().zip(&expression.nodes);
            let operations = instructions.filter(|(it, _)| !matches!(it, Instruction::Read(_)));
            computed.extend(operations.map(|(_, node)| node.index()));
            fill = "#fdf0d0";
        }
        let label = format!("{name}: over {:?}", step.domain);
        let key = format!("step{}", id.0);
        dot.cluster(&key, &label, fill, |dot| self.values(dot, &key, &written, &computed));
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
            RowKind::Operation => computed.contains(&row) || !self.stored.contains_key(&row),
            RowKind::Input | RowKind::Inline => false,
        };
        let key = |row: usize| {
            if is_here(row) { format!("{prefix}n{row}") } else { self.stored[&row].clone() }
        };
        let mut open = written.to_vec();
        let mut seen = FxHashSet::default();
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
