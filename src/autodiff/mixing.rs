//! Finds the nodes that depend on a target element by element, where jets can stand for its gradient.

use rustc_hash::FxHashMap;

use super::calculus::Tape;
use crate::flat::{Id, Op, Shape, shape};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dependence {
    /// Each element sees one element of the target: the one whose position along the target's long
    /// axes is its own position along these axes.
    Carried(Shape),
    Mixed,
}

/// How each node of `cone` (sorted) depends on `target`. Those that do not are left out.
pub fn dependences(tape: &Tape, cone: &[Id], target: Id) -> FxHashMap<Id, Dependence> {
    let mut found = FxHashMap::default();
    found.insert(target, Dependence::Carried(shape::long_axes(&tape[target].shape).collect()));
    for &id in cone.iter().filter(|&&id| id > target) {
        let node = &tape[id];
        let through_operands = node.op.differentiable(node.operands.len()).filter_map(|side| {
            Some(match found.get(&node.operands[side])? {
                Dependence::Carried(axes) => {
                    let axes = axes.iter().map(|&axis| carry(tape, id, side, axis));
                    axes.collect::<Option<Shape>>().map_or(Dependence::Mixed, Dependence::Carried)
                }
                Dependence::Mixed => Dependence::Mixed,
            })
        });
        if let Some(dependence) =
            through_operands.reduce(|a, b| if a == b { a } else { Dependence::Mixed })
        {
            found.insert(id, dependence);
        }
    }
    found
}

/// The axis of `id` that keeps the positions along `axis` of its operand at `side`.
fn carry(tape: &Tape, id: Id, side: usize, axis: usize) -> Option<usize> {
    let node = &tape[id];
    let (from, to) = (&tape[node.operands[side]].shape, &node.shape);
    match node.op {
        Op::Reduce(_) => (to[axis] != 1).then_some(axis),
        Op::View(ref picks) => picks[axis].whole_axis(from[axis], to),
        Op::Embed(ref picks) => {
            (0..to.len()).find(|&own| picks[own].whole_axis(to[own], from) == Some(axis))
        }
        Op::Reshape => shape::reshaped_axis(from, axis, to),
        Op::Concat { axis: joined } => (axis != joined).then_some(axis),
        Op::Matmul => (axis != from.len() - 1 - side).then_some(axis),
        Op::Take { axis: indexed } | Op::Scatter { axis: indexed } => {
            let indexed_axes = match node.op {
                Op::Take { .. } => 1,
                _ => tape[node.operands[1]].shape.len(),
            };
            if axis < indexed {
                Some(axis)
            } else {
                (axis >= indexed + indexed_axes).then(|| axis + to.len() - from.len())
            }
        }
        _ => Some(axis + to.len() - from.len()),
    }
}
