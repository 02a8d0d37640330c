//! `astype`, and the type that each output is written in.

use rustc_hash::FxHashSet;

use super::wholes::Form;
use super::{Primitives, Wholes};
use crate::element::{DType, ElementType};
use crate::flat::{self, Id, Origin};
use crate::graph::{
    Along, Arranging, Comparison, Node, NodeId, Op, Padding, Reduction, Source, Unary,
};

pub fn cast(graph: &mut Primitives, wholes: &mut Wholes, x: Id, element: ElementType) -> Id {
    if let Some(rounding) = rounding(element) {
        let rounded = graph.unary(rounding, x);
        let float = if element == ElementType::F64 { DType::F64 } else { graph.typing.float };
        graph.in_float(rounded, float)
    } else if element == ElementType::Bool {
        let zero = graph.constant(0.0);
        wholes.compare(graph, Comparison::NotEqual, x, zero)
    } else {
        wholes.cast(graph, x, element)
    }
}

/// The function that rounds to a type, if that is a float.
fn rounding(element: ElementType) -> Option<Unary> {
    use ElementType::*;
    match element {
        F16 => Some(Unary::ToHalf),
        BF16 => Some(Unary::ToBrain),
        F32 => Some(Unary::ToSingle),
        F64 => Some(Unary::ToDouble),
        I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | Bool => None,
    }
}

/// For each written node, the type that it has if that is not the dtype of its arithmetic.
pub fn asked_types(source: &Source) -> Vec<Option<ElementType>> {
    // A carry has the type of its first value, unless the next one has another.
    let mut changing = FxHashSet::default();
    loop {
        let known = changing.len();
        let mut asked: Vec<Option<ElementType>> = Vec::with_capacity(source.nodes.len());
        for (id, node) in source.ids().zip(&source.nodes) {
            asked.push(asked_type(node, &asked).filter(|_| !changing.contains(&id)));
            let carries = if node.op == Op::Loop { &node.operands[1..] } else { &[] };
            for pair in carries.chunks(2) {
                let [held, next] = [0, 1].map(|side| asked[pair[side].index()]);
                changing.extend((held.is_some() && held != next).then_some(pair[0]));
            }
        }
        if changing.len() == known {
            return asked;
        }
    }
}

/// For each output, the node that is written to it and its type. `values` are those of the written nodes.
pub fn outputs(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    source: &Source,
    values: &[Option<Id>],
    asked: &[Option<ElementType>],
) -> Vec<(Id, ElementType)> {
    let output = |&(_, written): &(String, NodeId)| {
        graph.origin = Origin { node: written, derivative: None };
        let value = values[written.index()]?;
        let element = asked[written.index()].unwrap_or(graph.float_of(value).element());
        Some((as_written(graph, wholes, value, element), element))
    };
    source.outputs.iter().filter_map(output).collect()
}

/// The type of a value that is a cast or a position, or only moves or replaces the elements of one.
#[expect(clippy::wildcard_enum_match_arm, reason = "all else has the dtype of its arithmetic")]
fn asked_type(node: &Node, earlier: &[Option<ElementType>]) -> Option<ElementType> {
    let mut operands = node.operands.iter().map(|id| earlier[id.index()]);
    match node.op {
        Op::Cast(element) => Some(element),
        Op::Reduce { reduction: Reduction::Argmax | Reduction::Argmin, .. }
        | Op::Along { function: Along::Argsort, .. }
        | Op::Searchsorted { .. } => Some(ElementType::I64),
        // Padding may be any number.
        Op::Arrange(Arranging::Pad(Padding::Constant)) => None,
        Op::Copy
        | Op::StopGradient
        | Op::Row
        | Op::Stacked
        | Op::Carried
        | Op::Last
        | Op::Collected { .. }
        | Op::Reshape(_)
        | Op::Transpose(_)
        | Op::Subscript(_)
        | Op::Update(_)
        | Op::BroadcastLike
        | Op::Arrange(_)
        | Op::Take { .. }
        | Op::TakeAlongAxis { .. }
        | Op::Along { function: Along::Sort, .. } => operands.next()?,
        Op::Concat { .. } | Op::Stack { .. } => operands.reduce(|a, b| a.filter(|_| a == b))?,
        _ => None,
    }
}

/// What a kernel must have, for it to store `value` as an `element`.
fn as_written(graph: &mut Primitives, wholes: &mut Wholes, value: Id, element: ElementType) -> Id {
    if element.is_integer() && graph[value].size() > 0 {
        let is_exact = wholes.facts(graph, value).is_some_and(|facts| facts.form == Form::Exact);
        if is_exact && element != ElementType::I64 {
            return value;
        }
        let twin = wholes.twin(graph, value);
        return if element == ElementType::I64 {
            twin
        } else {
            graph.unary(Unary::FromWhole, twin)
        };
    }
    // The store of an f32 rounds it in the same way.
    let is_rounded_twice = element.is_half()
        && graph.float_of(value) == DType::F32
        && rounding(element).is_some_and(|rounding| graph[value].op == flat::Op::unary(rounding));
    if is_rounded_twice { graph[value].operands[0] } else { value }
}
