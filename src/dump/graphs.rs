//! The stages `graph` and `grad`: the program as written, and as differentiated and simplified.

use super::names::{self, Labeller, Names, counted, plain};
use super::table::{Row, RowKind, Table};
use crate::element::DType;
use crate::flat::{self, Leaf};
use crate::graph::{Node, Op, Source, Subscript};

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
    Table { title: "graph: as written".to_owned(), rows, outputs }
}

pub fn differentiated(names: &Names) -> Table {
    let Names { flat, source, dtype, .. } = names;
    let row = |id| Row {
        kind: kind(&flat[id].op),
        label: names[id].to_owned(),
        shape: format!("{:?}", flat[id].shape),
        expression: names.expression(id),
        origin: names.origin(id),
        operands: flat[id].operands.iter().map(|operand| operand.index()).collect(),
    };
    let output = |(position, id): (usize, &flat::Id)| {
        (plain(super::names::output_name(source, position)), id.index())
    };
    Table {
        title: format!("grad: {dtype}, {}", counted(flat.operations(), "operation")),
        rows: flat.ids().map(row).collect(),
        outputs: flat.outputs.iter().enumerate().map(output).collect(),
    }
}

fn kind(op: &flat::Op) -> RowKind {
    let flat::Op::Leaf(leaf) = op else { return RowKind::Operation };
    match leaf {
        Leaf::Input(_) => RowKind::Input,
        Leaf::Constant(_) | Leaf::Parameter(_) => RowKind::Inline,
    }
}

/// A written operation on the operands with these labels.
fn expression(node: &Node, x: &[&str]) -> String {
    let all = x.join(", ");
    let with_order = |text: String, order: usize| match order {
        1 => text,
        _ => format!("{text}, order={order}"),
    };
    match &node.op {
        Op::Input(_) => "input".to_owned(),
        Op::Constant(value) => names::number(*value, DType::F64),
        Op::Copy => all,
        Op::Unary(function) => names::unary(*function, &all),
        Op::Derived(function) => format!("{} {all}", function.name()),
        Op::Binary(function) => format!("{} {all}", function.name()),
        Op::Compare(comparison) => format!("{} {all}", comparison.name()),
        Op::And => format!("and {all}"),
        Op::Or => format!("or {all}"),
        Op::Not => format!("not {all}"),
        Op::Where => format!("where {all}"),
        Op::Clip => format!("clip {all}"),
        Op::Reduce { reduction, axes, keepdims } => {
            let keepdims = if *keepdims { ", keepdims" } else { "" };
            format!("{} {all}{}{keepdims}", reduction.name(), optional_axes(axes))
        }
        Op::Softmax { axis } => format!("softmax {all}, axis={axis}"),
        Op::Reshape(extents) => format!("reshape {all}, {extents:?}"),
        Op::Transpose(axes) => format!("transpose {all}{}", optional_axes(axes)),
        Op::Subscript(items) => {
            format!("{all}[{}]", items.iter().map(subscript).collect::<Vec<_>>().join(", "))
        }
        Op::BroadcastLike => format!("broadcast_like {all}"),
        Op::FullLike(value) => format!("full_like {all}, {}", names::number(*value, DType::F64)),
        Op::Concat { axis } => format!("concat {all}, axis={axis}"),
        Op::Stack { axis } => format!("stack {all}, axis={axis}"),
        Op::Matmul => format!("matmul {all}"),
        Op::Take { axis } => format!("take {all}, axis={axis}"),
        Op::IndexAdd { axis } => format!("index_add {all}, axis={axis}"),
        Op::Grad { order } => {
            let seeds = x[1..].chunks(2).map(|pair| match pair[1] {
                "1" => pair[0].to_owned(),
                head => format!("{} with head {head}", pair[0]),
            });
            let seeds = seeds.collect::<Vec<_>>().join(" and ");
            with_order(format!("grad of {seeds} to {}", x[0]), *order)
        }
        Op::Jvp { order } => {
            with_order(format!("jvp of {} to {} along {}", x[1], x[0], x[2]), *order)
        }
        Op::StopGradient => format!("stop_gradient {all}"),
        Op::Custom => format!("custom {} of {}", x[0], x[1..].join(", ")),
        Op::Define => format!("{} with partials {}", x[0], x[1..].join(", ")),
    }
}

fn optional_axes(axes: &Option<Vec<isize>>) -> String {
    axes.as_ref().map_or(String::new(), |axes| format!(", axes={axes:?}"))
}

fn subscript(item: &Subscript) -> String {
    let bound = |bound: Option<isize>| bound.map_or(String::new(), |bound| bound.to_string());
    match *item {
        Subscript::Element(position) => position.to_string(),
        Subscript::Slice { start, stop, step: 1 } => format!("{}:{}", bound(start), bound(stop)),
        Subscript::Slice { start, stop, step } => {
            format!("{}:{}:{step}", bound(start), bound(stop))
        }
        Subscript::NewAxis => "None".to_owned(),
        Subscript::Ellipsis => "...".to_owned(),
    }
}
