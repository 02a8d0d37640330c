//! What each written operation is lowered to.

use super::checks::{broadcast, broadcast_shape, checked};
use super::derivatives::{define, grad, jvp, operator};
use super::{
    InputType, Marker, Primitives, Wholes, along, arrange, casts, compose, indexing, loops, making,
    matmul, matrices, reductions, rows, softmax, statistics, subscripts,
};
use crate::diagnostic::Result;
use crate::element::ElementType;
use crate::flat::{self, Id, Leaf, Map, Reading};
use crate::graph::{NodeId, Op, Source, too_large};
use crate::limits;

/// Lowers the written node `id`, whose operands have been lowered to `x`.
pub fn lower(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    source: &Source,
    inputs: &[InputType],
    id: NodeId,
    x: &[Id],
) -> Result<Id> {
    let node = &source[id];
    if graph.nodes.len() > limits::NODES {
        return Err(too_large("this operation"));
    }
    if has_index_to_check(graph, &node.op, x) {
        indexing::check_index(graph, wholes, x[1], &source.inputs)?;
    }
    if matches!(
        node.op,
        Op::Derived(_)
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::And
            | Op::Or
            | Op::Where
            | Op::Clip
            | Op::Custom
    ) {
        broadcast_shape(graph, x)?;
    }
    Ok(match node.op {
        Op::Input(position) => {
            let shape = checked(inputs[position].shape.clone())?;
            let reading = Reading { input: position, is_wide: false };
            graph.apply(flat::Op::Leaf(Leaf::Input(reading)), &[], &shape)
        }
        Op::Constant(value) => graph.constant(value),
        Op::Copy => x[0],
        Op::Unary(function) => compose::unary(graph, function, x[0]),
        Op::Derived(function) => {
            let number = compose::derived(graph, function, x);
            wholes.divided(graph, function, x, number)
        }
        Op::Binary(function) => {
            let number = compose::binary(graph, function, x[0], x[1]);
            wholes.folded(graph, function, [x[0], x[1]], number)
        }
        Op::Compare(comparison) => wholes.compare(graph, comparison, x[0], x[1]),
        Op::And => graph.map(Map::And, x),
        Op::Or => graph.map(Map::Or, x),
        Op::Not => graph.map(Map::Not, x),
        Op::Where => graph.map(Map::Select, x),
        Op::Clip => compose::clip(graph, x[0], x[1], x[2]),
        Op::Reduce { reduction, ref axes, keepdims } => {
            reductions::reduction(graph, wholes, reduction, x[0], axes.as_deref(), keepdims)?
        }
        Op::Statistic { statistic, ref axes, keepdims } => {
            statistics::statistic(graph, statistic, x, axes.as_deref(), keepdims)?
        }
        Op::Softmax { axis } => softmax::softmax(graph, x[0], axis)?,
        Op::LogSoftmax { axis } => softmax::log_softmax(graph, x[0], axis)?,
        Op::Along { function, axis } => along::along(graph, wholes, function, x[0], axis)?,
        Op::Diff { order, axis } => along::diff(graph, wholes, x[0], order, axis)?,
        Op::Searchsorted { is_right } => along::searchsorted(graph, wholes, x[0], x[1], is_right)?,
        Op::Cast(element) => casts::cast(graph, wholes, x[0], element),
        Op::Make(ref making) => making::make(graph, wholes, making, x)?,
        Op::Measure(measure) => making::measure(graph, measure, x[0])?,
        Op::Arrange(ref arranging) => arrange::arrange(graph, wholes, arranging, x)?,
        Op::Matrix(ref op) => matrices::lower(graph, wholes, op, x)?,
        Op::Reshape(ref extents) => arrange::reshape(graph, x[0], extents)?,
        Op::Transpose(ref axes) => arrange::transpose(graph, x[0], axes.as_deref())?,
        Op::Subscript(ref items) => subscripts::read(graph, wholes, items, x, &source.inputs)?,
        Op::Update(ref items) => subscripts::update(graph, wholes, items, x, &source.inputs)?,
        Op::BroadcastLike => {
            broadcast(graph, x[0], "the first argument", &graph.shape(x[1]), "the second")?
        }
        Op::FullLike(value) => graph.full(value, &graph.shape(x[0])),
        Op::Concat { axis } => arrange::concat(graph, x, axis)?,
        Op::Stack { axis } => arrange::stack(graph, x, axis)?,
        Op::Matmul => matmul::matmul(graph, x[0], x[1])?,
        Op::Take { axis } => indexing::take(graph, wholes, x[0], x[1], axis)?,
        Op::TakeAlongAxis { axis } => indexing::take_along_axis(graph, wholes, x[0], x[1], axis)?,
        Op::IndexAdd { axis } => indexing::index_add(graph, wholes, [x[0], x[1], x[2]], axis)?,
        Op::Grad { order } => grad(graph, source, id, order, x)?,
        Op::Jvp { order } => jvp(graph, Marker::Jvp { written: id, order }, [x[0], x[1], x[2]])?,
        Op::Operator { operator: which, batch } => operator(graph, which, batch, [x[0], x[1]])?,
        Op::Position | Op::Steps { .. } | Op::Carried | Op::Loop => {
            unreachable!("they need more than their operands")
        }
        Op::Row if source[node.operands[1]].op == Op::Position => rows::row(graph, x[0], x[1]),
        Op::Row => loops::row(graph, x[0], x[1]),
        Op::Last => loops::last(graph, x),
        Op::Collected { is_joined } => loops::collected(graph, [x[0], x[1]], is_joined)?,
        Op::Stacked => rows::stacked(graph, x[0], x[1])?,
        Op::StopGradient => graph.label(Marker::Stop, x[0]),
        Op::Custom => graph.pointwise_in_full(Marker::Custom(id), x),
        Op::Define => define(graph, Marker::Define(node.operands[0]), x[0], &x[1..])?,
    })
}

/// As in NumPy's `take`, an input of booleans names the positions 0 and 1 in that and in `index_add`.
fn has_index_to_check(graph: &Primitives, op: &Op, x: &[Id]) -> bool {
    let is_boolean = |reading: Reading| graph.typing.inputs[reading.input] == ElementType::Bool;
    matches!(op, Op::TakeAlongAxis { .. })
        || matches!(op, Op::Take { .. } | Op::IndexAdd { .. })
            && !indexing::input_beneath(graph, x[1]).is_some_and(is_boolean)
}
