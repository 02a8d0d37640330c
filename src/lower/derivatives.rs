//! The markers of derivatives, with their shapes.

use super::checks::{axes_of, broadcast, checked, shape_error};
use super::{Marker, Primitives, fixed};
use crate::diagnostic::Result;
use crate::flat::{self, Id, Operands};
use crate::graph::{NodeId, Operator, Source};

/// `x` are the operands of the `written` node.
pub fn grad(
    graph: &mut Primitives,
    source: &Source,
    written: NodeId,
    order: usize,
    x: &[Id],
) -> Result<Id> {
    let mut operands = Operands::from_slice(x);
    let names = source[written].operands[2..].iter().step_by(2).map(|&head| &source[head].name);
    for ([y, head], name) in operands[1..].as_chunks_mut().0.iter_mut().zip(names) {
        let what = name.as_ref().map_or("the head".to_owned(), |name| format!("the head `{name}`"));
        *head = broadcast(graph, *head, &what, &graph.shape(*y), "what is differentiated")?;
    }
    let marker = Marker::Grad { written, order };
    let gradient = graph.node(flat::Op::Calculus(marker), operands, graph.shape(x[0]));
    Ok(graph.in_float(gradient, graph.float_of(x[0])))
}

pub fn jvp(graph: &mut Primitives, marker: Marker, [x, y, direction]: [Id; 3]) -> Result<Id> {
    let direction = broadcast(graph, direction, "the direction", &graph.shape(x), "the variable")?;
    let slope = graph.node(flat::Op::Calculus(marker), [x, y, direction].into(), graph.shape(y));
    Ok(graph.in_float(slope, graph.float_of(y)))
}

pub fn define(graph: &mut Primitives, marker: Marker, function: Id, partials: &[Id]) -> Result<Id> {
    let shape = graph.shape(function);
    for &partial in partials {
        broadcast(graph, partial, "a partial", &shape, "its function")?;
    }
    graph.node(flat::Op::Calculus(marker), partials.into(), shape);
    Ok(function)
}

pub fn operator(
    graph: &mut Primitives,
    operator: Operator,
    batch: usize,
    [x, y]: [Id; 2],
) -> Result<Id> {
    let (from, to) = (graph.shape(x), graph.shape(y));
    if from.len() < batch {
        let message =
            format!("`batch={batch}` is more than the axes of the variable, of shape {from:?}");
        return Err(shape_error(message));
    }
    if to.get(..batch) != from.get(..batch) {
        let message = format!(
            "with `batch={batch}`, the shape {to:?} of what is differentiated and the shape {from:?} of the variable must start with the same {batch} {}",
            if batch == 1 { "extent" } else { "extents" }
        );
        return Err(shape_error(message).help(
            "`batch` counts the leading axes that hold independent problems; do not sum over them",
        ));
    }
    let repeats = match operator {
        Operator::Laplacian => 0,
        Operator::Jacobian => 1,
        Operator::Hessian => 2,
    };
    // A Laplacian passes through the partials too.
    checked([&to[..], &from[batch..]].concat().into())?;
    let shape = checked([&to[..], &from[batch..].repeat(repeats)].concat().into())?;
    let marker = Marker::Operator { written: graph.origin.node, operator, batch };
    let result = graph.node(flat::Op::Calculus(marker), [x, y][..].into(), shape);
    Ok(graph.promoted(result, &[x, y]))
}

/// The Laplacian, if the trace of `matrices` between these `axes` is one.
pub fn trace_of_hessian(
    graph: &mut Primitives,
    [matrices, offset]: [Id; 2],
    axes: [isize; 2],
) -> Option<Id> {
    let node = &graph[matrices];
    let flat::Op::Calculus(Marker::Operator { written, operator: Operator::Hessian, batch }) =
        node.op
    else {
        return None;
    };
    let rank = graph[node.operands[1]].shape.len();
    let is_along_directions = node.shape.len() == rank + 2
        && axes_of(&axes, &node.shape).ok()?.iter().all(|&axis| axis >= rank);
    if !is_along_directions || fixed::scalar(graph, offset) != Some(0.0) {
        return None;
    }
    let marker = Marker::Operator { written, operator: Operator::Laplacian, batch };
    let (operands, shape) = (node.operands.clone(), node.shape[..rank].into());
    graph.origin.derivative = Some(written);
    Some(graph.node(flat::Op::Calculus(marker), operands, shape))
}
