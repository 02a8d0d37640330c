//! The stages `graph` and `grad`: the program as written, and as differentiated and simplified.

use rustc_hash::FxHashSet;

use super::names::{self, Labeller, Names, counted, plain};
use super::table::{Row, RowKind, Table};
use super::written::expression;
use crate::autodiff::Choice;
use crate::flat::{self, Leaf};
use crate::graph::{Op, Source};

pub fn written(source: &Source) -> Table {
    let mut given: Vec<_> = source.nodes.iter().map(|node| node.name.as_deref()).collect();
    for (name, id) in &source.outputs {
        given[id.index()].get_or_insert(name);
    }
    let mut labeller = Labeller::default();
    let mut rows: Vec<Row> = Vec::with_capacity(given.len());
    for (node, name) in source.nodes.iter().zip(given) {
        let operands: Vec<_> = node.operands.iter().map(|id| id.index()).collect();
        let labels: Vec<_> = operands.iter().map(|&row| rows[row].label.as_str()).collect();
        let expression = expression(node, &labels);
        let (kind, label) = match (&node.op, name) {
            (Op::Input(_), _) => (RowKind::Input, labeller.label(name)),
            (Op::Constant(_), None) => (RowKind::Inline, expression.clone()),
            _ => (RowKind::Operation, labeller.label(name)),
        };
        let origin = names::line(&node.place);
        rows.push(Row { kind, label, shape: String::new(), expression, origin, operands });
    }
    let outputs = source.outputs.iter().map(|(name, id)| (plain(name), id.index())).collect();
    Table { title: "graph: as written".to_owned(), rows, outputs, loops: Vec::new() }
}

pub fn differentiated(names: &Names) -> Table {
    let Names { flat, dtype, .. } = names;
    let row = |id| Row {
        kind: kind(&flat[id].op),
        label: names[id].to_owned(),
        shape: format!("{:?}", flat[id].shape),
        expression: names.expression(id),
        origin: names.origin(id),
        operands: flat[id].operands.iter().map(|operand| operand.index()).collect(),
    };
    let title = match &*names.title {
        "" => format!("grad: {dtype}, {}", counted(flat.operations(), "operation")),
        of_loop => of_loop.to_owned(),
    };
    Table {
        title,
        rows: flat.ids().map(row).collect(),
        outputs: names
            .outputs
            .iter()
            .cloned()
            .zip(flat.outputs.iter().map(|id| id.index()))
            .collect(),
        loops: names
            .runs
            .iter()
            .map(|run| differentiated(&names.of_body(run, &run.of.body)))
            .collect(),
    }
}

/// The mode of each derivative, and the reason for it. Those of one `partials` share a line.
pub fn modes(source: &Source, choices: &[Choice]) -> String {
    let line = |Choice { derivative, mode, reason }: &Choice| {
        let subject =
            derivative.map_or("the program".to_owned(), |id| names::derivative(source, id));
        format!("  {subject}: {mode}; {reason}\n")
    };
    let mut seen = FxHashSet::default();
    let lines =
        String::from_iter(choices.iter().map(line).filter(|line| seen.insert(line.clone())));
    if lines.is_empty() { lines } else { format!("modes:\n{lines}") }
}

fn kind(op: &flat::Op) -> RowKind {
    let flat::Op::Leaf(leaf) = op else { return RowKind::Operation };
    match leaf {
        Leaf::Input(_) => RowKind::Input,
        Leaf::Constant(_) | Leaf::Parameter(_) => RowKind::Inline,
        Leaf::Table(_) | Leaf::Positions => RowKind::Operation,
    }
}
