//! `astype`, and the type that each output is written in.

use super::wholes::Form;
use super::{Primitives, Wholes};
use crate::element::{DType, ElementType};
use crate::flat::{self, Id, Origin};
use crate::graph::{Comparison, NodeId, Source, Unary};

pub fn cast(graph: &mut Primitives, wholes: &mut Wholes, x: Id, element: ElementType) -> Id {
    if let Some(rounding) = rounding(element) {
        let float = if element == ElementType::F64 { DType::F64 } else { graph.typing.float };
        let x = wholes.as_float(graph, x, float);
        let rounded = graph.unary(rounding, x);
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
