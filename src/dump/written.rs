//! Each operation of the written graph as a line of text.

use super::names::{self, flag, plain};
use crate::element::DType;
use crate::graph::{Arranging, Making, MatrixOp, Node, Op, Selector, Statistic, Subscript};

/// A written operation on the operands with these labels.
pub fn expression(node: &Node, x: &[&str]) -> String {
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
            format!("{} {all}{}{keepdims}", reduction.name(), optional("axes", axes))
        }
        Op::Softmax { axis } => format!("softmax {all}, axis={axis}"),
        Op::Reshape(extents) => format!("reshape {all}, {extents:?}"),
        Op::Transpose(axes) => format!("transpose {all}{}", optional("axes", axes)),
        Op::Subscript(items) => format!("{}[{}]", x[0], selectors(items, &x[1..])),
        Op::Update(items) => format!("{} with {} at [{}]", x[0], x[1], selectors(items, &x[2..])),
        Op::Statistic { statistic, axes, keepdims } => {
            let (name, order) = match statistic {
                Statistic::Var => ("var", None),
                Statistic::Std => ("std", None),
                Statistic::Norm(order) => ("norm", *order),
            };
            format!(
                "{name} {all}{}{}{}",
                optional("ord", &order),
                optional("axes", axes),
                flag(*keepdims, "keepdims")
            )
        }
        Op::LogSoftmax { axis } => format!("log_softmax {all}, axis={axis}"),
        Op::Along { function, axis } => {
            format!("{} {all}{}", function.name(), optional("axis", axis))
        }
        Op::Diff { order, axis } => with_order(format!("diff {all}, axis={axis}"), *order),
        Op::Searchsorted { is_right } => format!("searchsorted {all}{}", flag(*is_right, "right")),
        Op::Cast(element) => format!("astype {all}, {element}"),
        Op::Make(op) => making(op, &all),
        Op::Measure(measure) => format!("{} {all}", measure.name()),
        Op::Arrange(op) => arranging(op, &all),
        Op::Matrix(op) => matrix(op, &all),
        Op::TakeAlongAxis { axis } => format!("take_along_axis {all}, axis={axis}"),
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

fn making(op: &Making, all: &str) -> String {
    match op {
        Making::Table { numbers, shape } => {
            format!("{} in {shape:?}", names::table(numbers.iter().copied()))
        }
        Making::Full => format!("full {all}"),
        Making::Arange => format!("arange {all}"),
        Making::Linspace { has_endpoint } => {
            format!("linspace {all}{}", flag(!has_endpoint, "no endpoint"))
        }
        Making::Eye => format!("eye {all}"),
        Making::Extents => format!("extents {all}"),
    }
}

fn arranging(op: &Arranging, all: &str) -> String {
    match op {
        Arranging::Reshape => format!("reshape {all}"),
        Arranging::BroadcastTo => format!("broadcast_to {all}"),
        Arranging::Flip(axes) => format!("flip {all}{}", optional("axes", axes)),
        Arranging::Roll(axes) => format!("roll {all}{}", optional("axes", axes)),
        Arranging::Pad(padding) => format!("pad {all}, {}", format!("{padding:?}").to_lowercase()),
        Arranging::Tile => format!("tile {all}"),
        Arranging::Repeat(axis) => format!("repeat {all}{}", optional("axis", axis)),
        Arranging::Squeeze(axes) => format!("squeeze {all}{}", optional("axes", axes)),
        Arranging::ExpandDims(axes) => format!("expand_dims {all}, axes={axes:?}"),
        Arranging::Swapaxes(a, b) => format!("swapaxes {all}, {a}, {b}"),
        Arranging::Moveaxis { from, to } => format!("moveaxis {all}, {from:?}, {to:?}"),
        Arranging::Unpack { position, count } => format!("{all}[{position}] of {count}"),
    }
}

fn matrix(op: &MatrixOp, all: &str) -> String {
    let name = match *op {
        MatrixOp::Diagonal(a, b) => return format!("diagonal {all}, axes={:?}", [a, b]),
        MatrixOp::Trace(a, b) => return format!("trace {all}, axes={:?}", [a, b]),
        MatrixOp::Cross { axis } => return format!("cross {all}, axis={axis}"),
        MatrixOp::Einsum(ref subscripts) => {
            return format!("einsum \"{}\", {all}", plain(subscripts));
        }
        MatrixOp::SolveTriangular { is_lower, is_transposed, has_unit_diagonal } => {
            let flags = [
                (is_lower, "lower"),
                (is_transposed, "transposed"),
                (has_unit_diagonal, "unit diagonal"),
            ];
            return format!(
                "solve_triangular {all}{}",
                flags.map(|(holds, word)| flag(holds, word)).concat()
            );
        }
        MatrixOp::Diag => "diag",
        MatrixOp::Tril => "tril",
        MatrixOp::Triu => "triu",
        MatrixOp::Outer => "outer",
        MatrixOp::Dot => "dot",
        MatrixOp::Det => "det",
        MatrixOp::DetSign => "det_sign",
        MatrixOp::LogAbsDet => "log_abs_det",
        MatrixOp::Inv => "inv",
        MatrixOp::Solve => "solve",
        MatrixOp::Cholesky => "cholesky",
    };
    format!("{name} {all}")
}

fn optional(name: &str, setting: &Option<impl std::fmt::Debug>) -> String {
    setting.as_ref().map_or(String::new(), |setting| format!(", {name}={setting:?}"))
}

fn selectors(items: &[Selector], operands: &[&str]) -> String {
    let mut operands = operands.iter().copied();
    let mut next = |is_given: bool| is_given.then(|| operands.next()).flatten().unwrap_or_default();
    let word = |item: &Selector| match item {
        Selector::Constant(constant) => subscript(constant),
        Selector::Slice { is_given } => {
            is_given.map(&mut next)[..2 + usize::from(is_given[2])].join(":")
        }
        Selector::Operand => next(true).to_owned(),
    };
    items.iter().map(word).collect::<Vec<_>>().join(", ")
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
