//! The one account of what an operation does to each axis of each operand.

use super::loops::Looping;
use super::{Folding, Id, Move, Node, Op};
use crate::shape::{self, Pick};

/// Which elements of a node can see position `i` along one axis of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AxisUse {
    /// Those at position `i` along this axis of the node. An operand of extent 1 is broadcast along it.
    Kept(usize),
    /// Those whose position this pick turns into `i`.
    Picked(Pick),
    /// Those at position `start + step * i` along this axis of the node.
    Placed { axis: usize, start: isize, step: isize },
    /// The axis is split, or merged with another.
    Regrouped,
    /// All positions are combined, in any order.
    Folded,
    /// An array of indices decides.
    Indexed,
    /// Any may see it, in a way that depends on the order.
    Ordered,
}

impl<X> Node<X> {
    /// Whether it is a view that only adds or drops axes of extent 1. `nodes` is the graph that it is in.
    pub fn is_unit_view(&self, nodes: &[Node<X>]) -> bool {
        let Op::Move(Move::View(picks)) = &self.op else { return false };
        shape::is_unit_view(picks, &nodes[self.operands[0].index()].shape, &self.shape)
    }

    /// The node that it shows, if it is a view.
    pub fn viewed(&self) -> Option<Id> {
        matches!(self.op, Op::Move(Move::View(_))).then(|| self.operands[0])
    }

    /// The axis of the node that is `axis` of its operand at `side`, whole and in its order.
    pub fn kept_axis(&self, nodes: &[Node<X>], side: usize, axis: usize) -> Option<usize> {
        let kept = match self.axis_use(nodes, side, axis) {
            AxisUse::Kept(kept)
            | AxisUse::Picked(Pick { axis: Some(kept), start: 0, step: 1 })
            | AxisUse::Placed { axis: kept, start: 0, step: 1 } => kept,
            AxisUse::Picked(_) | AxisUse::Placed { .. } | AxisUse::Regrouped => return None,
            AxisUse::Folded | AxisUse::Indexed | AxisUse::Ordered => return None,
        };
        (self.shape[kept] == nodes[self.operands[side].index()].shape[axis]).then_some(kept)
    }

    /// What the node does to `axis` of its operand at `side`. `nodes` is the graph that it is in.
    pub fn axis_use(&self, nodes: &[Node<X>], side: usize, axis: usize) -> AxisUse {
        let shape_at = |side: usize| &nodes[self.operands[side].index()].shape;
        let from = shape_at(side);
        let counted_from_end = || AxisUse::Kept(axis + self.shape.len() - from.len());
        let kept_unless = |is_lost: bool, lost| if is_lost { lost } else { AxisUse::Kept(axis) };
        match self.op {
            Op::Leaf(_) | Op::Map(_) | Op::Calculus(_) => counted_from_end(),
            Op::Move(Move::View(ref picks)) => AxisUse::Picked(picks[axis]),
            Op::Move(Move::Embed(ref picks)) => {
                let found = picks.iter().enumerate().find(|(_, pick)| pick.axis == Some(axis));
                found.map_or(AxisUse::Regrouped, |(axis, &Pick { start, step, .. })| {
                    AxisUse::Placed { axis, start, step }
                })
            }
            Op::Move(Move::Reshape) => shape::reshaped_axis(from, axis, &self.shape)
                .map_or(AxisUse::Regrouped, AxisUse::Kept),
            Op::Move(Move::Concat { axis: joined }) if axis == joined => {
                let start: usize = (0..side).map(|earlier| shape_at(earlier)[axis]).sum();
                AxisUse::Placed { axis, start: start as isize, step: 1 }
            }
            Op::Move(Move::Concat { .. }) => AxisUse::Kept(axis),
            Op::Move(Move::Take { axis: indexed }) => match side {
                0 if axis <= indexed => kept_unless(axis == indexed, AxisUse::Indexed),
                0 => counted_from_end(),
                _ => AxisUse::Kept(indexed + axis),
            },
            Op::Fold(Folding::Reduce(_)) => {
                kept_unless(self.shape[axis] != from[axis], AxisUse::Folded)
            }
            Op::Fold(Folding::Scatter { axis: indexed }) => match side {
                0 if axis < indexed => AxisUse::Kept(axis),
                0 if axis >= indexed + shape_at(1).len() => counted_from_end(),
                _ => AxisUse::Indexed,
            },
            Op::Routine(routine) => {
                let is_core = routine.operand_core(side, from.len()).contains(&axis);
                kept_unless(is_core, AxisUse::Ordered)
            }
            Op::Loop(Looping::Result(ref of, result)) => of.axis_use(result, side, axis),
            Op::Loop(Looping::Slot(_)) => AxisUse::Ordered,
            Op::Matmul => {
                let is_depth = axis == from.len() - 1 - side % 2;
                kept_unless(is_depth || self.shape[axis] != from[axis], AxisUse::Folded)
            }
        }
    }
}
