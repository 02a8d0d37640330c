//! Proves that each row of a value sees only the same row of a target, or finds what mixes them.

use rustc_hash::FxHashMap;

use super::super::tape::{Calculus, Tape};
use crate::flat::{AxisUse, Folding, Id, Move, Op, Routine};
use crate::shape::{Pick, Shape};

/// Which row of the target each element of a value sees. The element at the offset `k`, in row-major
/// order, sees `start + step * (k / run % count)`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Sight {
    start: isize,
    step: isize,
    run: usize,
    count: usize,
}

/// The sight of a node, unless its rows have mixed, and the node that last moved or mixed them.
#[derive(Clone, Copy)]
struct Finding {
    sight: Option<Sight>,
    cause: Id,
}

/// The node through which `y` may see other rows of `target`, along one of their first `batch` axes.
pub fn mixer(tape: &mut Tape, y: Id, target: Id, batch: usize) -> Option<Id> {
    let cone = tape.cone([y], &[target]);
    let mut axes = (0..batch).filter(|&axis| tape[target].shape[axis] > 1);
    axes.find_map(|axis| {
        let sight = Some(Sight::along(axis, &tape[target].shape));
        let mut known = FxHashMap::from_iter([(target, Finding { sight, cause: target })]);
        for &id in cone.iter().filter(|&&id| id != target) {
            let found = match finding(tape, id, &known, Sight::through) {
                Some(Finding { sight: None, .. }) => {
                    finding(tape, id, &known, Sight::through_as_row)
                }
                found => found,
            };
            known.extend(found.map(|finding| (id, finding)));
        }
        let Finding { sight, cause } = *known.get(&y)?;
        let cause = if cause == target { y } else { cause };
        (sight != Some(Sight::along(axis, &tape[y].shape))).then_some(cause)
    })
}

/// That of `id`, if any of its operands has one.
fn finding(
    tape: &Tape,
    id: Id,
    known: &FxHashMap<Id, Finding>,
    rule: fn(Sight, &Tape, Id, usize) -> Option<Sight>,
) -> Option<Finding> {
    let through = |side: usize| {
        let operand = tape[id].operands[side];
        let earlier = *known.get(&operand)?;
        let Some(sight) = earlier.sight else { return Some(earlier) };
        let later = rule(sight, tape, id, side);
        let place = |sight: Sight, id: Id| {
            (sight.start, sight.step, sight.count, sight.outer(&tape[id].shape))
        };
        let has_moved = later.map(|later| place(later, id)) != Some(place(sight, operand));
        Some(Finding { sight: later, cause: if has_moved { id } else { earlier.cause } })
    };
    tape[id].differentiable().filter_map(through).reduce(|a, b| match (a.sight, b.sight) {
        (None, _) => a,
        (_, None) => b,
        _ if a.sight == b.sight => a,
        _ if is_pointwise(&tape[id].op) => Finding { sight: None, cause: a.cause.max(b.cause) },
        _ => Finding { sight: None, cause: id },
    })
}

fn is_pointwise(op: &Op<Calculus>) -> bool {
    matches!(op, Op::Map(_) | Op::Calculus(_))
}

/// A sight in terms of the position along one axis, where its `run` counts only such positions.
struct Along {
    axis: usize,
    sight: Sight,
}

impl Sight {
    /// Each position along `axis` sees the same row.
    fn along(axis: usize, shape: &[usize]) -> Sight {
        Along { axis, sight: Sight { start: 0, step: 1, run: 1, count: shape[axis] } }
            .in_shape(shape)
    }

    /// How often it goes through its rows in a value of this `shape`.
    fn outer(self, shape: &[usize]) -> usize {
        if self.count == 1 { 1 } else { shape.iter().product::<usize>() / (self.run * self.count) }
    }

    /// The one axis of this `shape` that the row changes along, if there is one.
    fn axis_in(self, shape: &[usize]) -> Option<Along> {
        (0..shape.len()).find_map(|axis| {
            let stride: usize = shape[axis + 1..].iter().product();
            let fits = self.run.is_multiple_of(stride)
                && (stride * shape[axis]).is_multiple_of(self.run * self.count);
            fits.then(|| Along { axis, sight: Sight { run: self.run / stride, ..self } })
        })
    }

    /// As `through`, but a part of a `concat` that sees one row is taken to be one row among others.
    fn through_as_row(self, tape: &Tape, id: Id, side: usize) -> Option<Sight> {
        let node = &tape[id];
        if let Op::Move(Move::Concat { axis }) = node.op
            && let AxisUse::Placed { start, .. } = node.axis_use(&tape.nodes, side, axis)
            && (self.count, tape[node.operands[side]].shape[axis]) == (1, 1)
        {
            return Some(Sight { start: self.start - start, ..Sight::along(axis, &node.shape) });
        }
        self.through(tape, id, side)
    }

    /// That of `id` through its operand at `side`, which has this one.
    fn through(self, tape: &Tape, id: Id, side: usize) -> Option<Sight> {
        let node = &tape[id];
        let (from, to) = (&tape[node.operands[side]].shape, &node.shape);
        if self.count == 1
            || (is_pointwise(&node.op) && from == to)
            || node.op == Op::Move(Move::Reshape)
        {
            return Some(self);
        }
        let Along { axis, sight } = self.axis_in(from)?;
        let pick = Pick { axis: Some(axis), start: sight.start, step: sight.step };
        let is_plain = sight.count == from[axis];
        let picked = |Pick { axis, start, step }: Pick| match axis {
            Some(axis) => {
                Along { axis, sight: Sight { start, step, run: 1, count: to[axis] } }.in_shape(to)
            }
            None => Sight { start, step: 0, run: 1, count: 1 },
        };
        match node.axis_use(&tape.nodes, side, axis) {
            AxisUse::Kept(kept)
            | AxisUse::Picked(Pick { axis: Some(kept), start: 0, step: 1 })
            | AxisUse::Placed { axis: kept, start: 0, step: 1 }
                if to[kept] == from[axis] =>
            {
                Some(Along { axis: kept, sight }.in_shape(to))
            }
            AxisUse::Picked(outer) if is_plain => Some(picked(pick.then(outer))),
            // The zeros around it see nothing, so any row will do for them.
            AxisUse::Placed { axis, start, step } if is_plain && pick.step % step == 0 => {
                let step = pick.step / step;
                Some(picked(Pick { axis: Some(axis), start: pick.start - step * start, step }))
            }
            AxisUse::Indexed => Along { axis, sight }.through_index(tape, id),
            AxisUse::Kept(_) | AxisUse::Picked(_) | AxisUse::Placed { .. } => None,
            AxisUse::Regrouped | AxisUse::Folded | AxisUse::Ordered => None,
        }
    }
}

impl Along {
    fn in_shape(self, shape: &[usize]) -> Sight {
        let stride: usize = shape[self.axis + 1..].iter().product();
        Sight { run: self.sight.run * stride, ..self.sight }
    }

    /// Through a `Take` or a `Scatter`. The aligned axes of its index are the places, reshaped.
    fn through_index(self, tape: &Tape, id: Id) -> Option<Sight> {
        let (node, index) = (&tape[id], &tape[tape[id].operands[1]]);
        let Op::Routine(Routine::Check { extent, aligned, .. }) = index.op else { return None };
        let mut places = Shape::from_slice(&index.shape[..aligned]);
        places.push(extent / places.iter().product::<usize>());
        if let Op::Fold(Folding::Scatter { axis }) = node.op {
            let of_index = Some(self.axis - axis).filter(|&of_index| of_index < aligned)?;
            let sight = Along { axis: of_index, ..self }.in_shape(&places);
            return Some(Along { axis, sight }.in_shape(&node.shape));
        }
        let found = self.sight.axis_in(&places).filter(|found| found.axis < aligned)?;
        Some(Along { axis: self.axis + found.axis, ..found }.in_shape(&node.shape))
    }
}
