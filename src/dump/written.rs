//! Each operation of the written graph as a line of text.

use super::names::{self, flag, plain};
use crate::element::DType;
use crate::graph::{Arranging, Making, MatrixOp, Node, Op, Selector, Statistic, Subscript};

/// A written operation on the operands with these labels.
pub fn expression(node: &Node, x: &[&str]) -> String {
    let all = x.join(", ");
    let name = node.op.name();
    let with = |settings: String| format!("{name} {all}{settings}");
    let nth = |order: usize| flag(order != 1, &format!("order={order}"));
    match &node.op {
        Op::Input(_) => name.to_owned(),
        Op::Constant(value) => names::number(*value, DType::F64),
        Op::Copy => all,
        Op::Unary(function) => names::unary(*function, &all),
        Op::Derived(_) | Op::Binary(_) | Op::Compare(_) => with(String::new()),
        Op::And | Op::Or | Op::Not | Op::Where | Op::Clip => with(String::new()),
        Op::Measure(_) | Op::BroadcastLike | Op::Matmul => with(String::new()),
        Op::Position | Op::Row | Op::Stacked | Op::StopGradient => with(String::new()),
        Op::Steps { .. } | Op::Carried | Op::Last => with(String::new()),
        Op::Collected { is_joined } => with(flag(*is_joined, "joined")),
        Op::Loop => {
            let carries = x[1..].chunks(2).map(|pair| format!(", {} <- {}", pair[0], pair[1]));
            format!("{name} {}{}", x[0], String::from_iter(carries))
        }
        Op::Reduce { axes, keepdims, .. } => {
            with(optional("axes", axes) + &flag(*keepdims, "keepdims"))
        }
        Op::Statistic { statistic, axes, keepdims } => {
            let order = if let Statistic::Norm(order) = statistic { *order } else { None };
            with(optional("ord", &order) + &optional("axes", axes) + &flag(*keepdims, "keepdims"))
        }
        Op::Softmax { axis }
        | Op::LogSoftmax { axis }
        | Op::Concat { axis }
        | Op::Stack { axis }
        | Op::Take { axis }
        | Op::TakeAlongAxis { axis }
        | Op::IndexAdd { axis } => with(format!(", axis={axis}")),
        Op::Reshape(extents) => with(format!(", {extents:?}")),
        Op::Transpose(axes) => with(optional("axes", axes)),
        Op::Subscript(items) => format!("{}[{}]", x[0], selectors(items, &x[1..])),
        Op::Update(items) => format!("{} with {} at [{}]", x[0], x[1], selectors(items, &x[2..])),
        Op::Along { axis, .. } => with(optional("axis", axis)),
        Op::Diff { order, axis } => with(format!(", axis={axis}{}", nth(*order))),
        Op::Searchsorted { is_right } => with(flag(*is_right, "right")),
        Op::Cast(element) => with(format!(", {element}")),
        Op::Make(Making::Table { numbers, shape }) => {
            format!("{} in {shape:?}", names::table(numbers.iter().copied()))
        }
        Op::Make(Making::Linspace { has_endpoint }) => with(flag(!has_endpoint, "no endpoint")),
        Op::Make(_) => with(String::new()),
        Op::Arrange(Arranging::Unpack { position, count }) => {
            format!("{all}[{position}] of {count}")
        }
        Op::Arrange(op) => with(arranging(op)),
        Op::Matrix(MatrixOp::Einsum(subscripts)) => {
            format!("{name} \"{}\", {all}", plain(subscripts))
        }
        Op::Matrix(op) => with(matrix(op)),
        Op::FullLike(value) => with(format!(", {}", names::number(*value, DType::F64))),
        Op::Grad { order } => {
            let seeds = x[1..].chunks(2).map(|pair| match pair[1] {
                "1" => pair[0].to_owned(),
                head => format!("{} with head {head}", pair[0]),
            });
            let seeds = seeds.collect::<Vec<_>>().join(" and ");
            format!("{name} of {seeds} to {}{}", x[0], nth(*order))
        }
        Op::Jvp { order } => {
            format!("{name} of {} to {} along {}{}", x[1], x[0], x[2], nth(*order))
        }
        Op::Operator { batch, .. } => {
            format!("{name} of {} to {}{}", x[1], x[0], flag(*batch > 0, &format!("batch={batch}")))
        }
        Op::Custom => format!("{name} {} of {}", x[0], x[1..].join(", ")),
        Op::Define => format!("{} with partials {}", x[0], x[1..].join(", ")),
    }
}

/// The settings of a rearrangement.
fn arranging(op: &Arranging) -> String {
    match op {
        Arranging::Reshape
        | Arranging::BroadcastTo
        | Arranging::Tile
        | Arranging::Unpack { .. } => String::new(),
        Arranging::Flip(axes) | Arranging::Roll(axes) | Arranging::Squeeze(axes) => {
            optional("axes", axes)
        }
        Arranging::Pad(padding) => format!(", {padding:?}").to_lowercase(),
        Arranging::Repeat(axis) => optional("axis", axis),
        Arranging::ExpandDims(axes) => format!(", axes={axes:?}"),
        Arranging::Swapaxes(a, b) => format!(", {a}, {b}"),
        Arranging::JoinRows(axis) => format!(", its rows, axis={axis}"),
        Arranging::Moveaxis { from, to } => format!(", {from:?}, {to:?}"),
    }
}

/// The settings of an operation on matrices.
fn matrix(op: &MatrixOp) -> String {
    use MatrixOp::*;
    match *op {
        Diagonal(a, b) | Trace(a, b) => format!(", axes={:?}", [a, b]),
        Cross { axis } => format!(", axis={axis}"),
        SolveTriangular { is_lower, is_transposed, has_unit_diagonal } => {
            flag(is_lower, "lower")
                + &flag(is_transposed, "transposed")
                + &flag(has_unit_diagonal, "unit diagonal")
        }
        Diag | Tril | Triu | Outer | Dot | Einsum(_) => String::new(),
        Det | DetSign | LogAbsDet | Inv | Solve | Cholesky => String::new(),
    }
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
