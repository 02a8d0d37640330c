//! The written operations that go by an array of indices.

use smallvec::smallvec;

use super::Primitives;
use super::checks::{axis_of, broadcast, checked};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{Folding, Id, Leaf, Move, Op};
use crate::graph::Binary;
use crate::limits;
use crate::shape::Shape;

/// Refuses an index that does not hold integers. `inputs` names the program's inputs.
pub fn check_index(graph: &Primitives, index: Id, inputs: &[String]) -> Result<()> {
    if graph[index].dtype.is_integer() || graph[index].size() == 0 {
        return Ok(());
    }
    if let Some(position) = input_beneath(graph, index) {
        let message = format!("the index `{}` must be an array of integers", inputs[position]);
        return Err(Error::new(ErrorKind::Index, message));
    }
    let message = "an index must be an integer input, or a slice or reshape of one";
    Err(Error::new(ErrorKind::Program, message).help("a fixed position is written `x[2]`"))
}

/// The input that `id` looks at, unless `id` is computed.
fn input_beneath(graph: &Primitives, mut id: Id) -> Option<usize> {
    while graph[id].op.keeps_dtype() {
        id = graph[id].operands[0];
    }
    let Op::Leaf(Leaf::Input(position)) = graph[id].op else { return None };
    Some(position)
}

/// The axis that `index` picks along, and the shape of what it picks from `x`.
fn taken_shape(graph: &Primitives, x: Id, index: Id, axis: isize) -> Result<(usize, Shape)> {
    let from = &graph[x].shape;
    let axis = axis_of(axis, from)?;
    if from[axis] == 0 && graph[index].size() > 0 {
        let message = format!("every index is out of range for axis {axis} of shape {from:?}");
        return Err(Error::new(ErrorKind::Index, message));
    }
    if from[axis] > limits::INDEXED_EXTENT {
        let message = format!(
            "an indexed axis is limited to {} elements, not {}",
            limits::INDEXED_EXTENT,
            from[axis]
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let taken = from[..axis].iter().chain(&graph[index].shape).chain(&from[axis + 1..]);
    Ok((axis, checked(taken.copied().collect())?))
}

pub fn take(graph: &mut Primitives, x: Id, index: Id, axis: isize) -> Result<Id> {
    let (axis, taken) = taken_shape(graph, x, index, axis)?;
    Ok(graph.node(Op::Move(Move::Take { axis }), smallvec![x, index], taken))
}

pub fn index_add(graph: &mut Primitives, x: Id, index: Id, values: Id, axis: isize) -> Result<Id> {
    let (axis, taken) = taken_shape(graph, x, index, axis)?;
    let values = broadcast(graph, values, "`values`", &taken, "what `index` picks")?;
    if taken.contains(&0) {
        return Ok(x);
    }
    let to = graph.shape(x);
    let added = graph.node(Op::Fold(Folding::Scatter { axis }), smallvec![values, index], to);
    Ok(graph.binary(Binary::Add, x, added))
}
