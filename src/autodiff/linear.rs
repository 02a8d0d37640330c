//! Carries a derivative through one node, forwards or in reverse. It has the rules of the operations
//! that move or combine elements, and leaves pointwise ones to `rules`.

use smallvec::smallvec;

use super::tape::Tape;
use super::{routines, rules};
use crate::flat::{Folding, Id, Map, Move, Node, Op, Operands};
use crate::graph::{Comparison, Fold};
use crate::shape::{self, Pick, Picks, Shape};

/// What the adjoint `g` of `y` adds to the adjoint of its operand at `side`.
pub fn pull(tape: &mut Tape, y: Id, side: usize, g: Id) -> Option<Id> {
    let Node { op, operands, shape, .. } = tape[y].clone();
    let to = tape.shape(operands[side]);
    let summed_back = |tape: &mut Tape, term: Id| {
        let term = tape.broadcast(term, &shape);
        tape.sum_to(term, &to)
    };
    Some(match op {
        Op::Leaf(_) => return None,
        Op::Loop(_) => unreachable!("a loop is pulled for all its results at once"),
        Op::Map(map) => {
            let term = rules::of_map(tape, map, y, side, g)?;
            let term = if map.is_typed() { in_float_of(tape, term, operands[side]) } else { term };
            summed_back(tape, term)
        }
        Op::Calculus(op) => {
            let term = rules::of_calculus(tape, op, y, side, g)?;
            summed_back(tape, term)
        }
        Op::Move(Move::View(picks)) => unview(tape, g, picks, &to),
        Op::Move(Move::Embed(picks)) => tape.view(g, picks, &to),
        Op::Move(Move::Reshape) => tape.reshape(g, &to),
        Op::Move(Move::Concat { axis }) => {
            let start = operands[..side].iter().map(|&part| tape[part].shape[axis]).sum();
            tape.part(g, axis, start, to[axis])
        }
        Op::Move(Move::Take { axis }) => {
            tape.node(Op::Fold(Folding::Scatter { axis }), smallvec![g, operands[1]], to)
        }
        Op::Fold(Folding::Scatter { axis }) => {
            tape.node(Op::Move(Move::Take { axis }), smallvec![g, operands[1]], to)
        }
        Op::Fold(Folding::Reduce(Fold::Sum)) => tape.broadcast(g, &to),
        Op::Fold(Folding::Reduce(Fold::Max | Fold::Min)) => {
            let (winners, count) = winners(tape, y);
            let share = tape.over(g, count);
            tape.gate(winners, share)
        }
        Op::Routine(routine) => routines::pull(tape, routine, y, side, g)?,
        Op::Matmul => {
            let other = tape.matrix_transpose(operands[1 - side]);
            if side == 0 { tape.matrix_product(g, other) } else { tape.matrix_product(other, g) }
        }
    })
}

/// The tangent of `y`, given one for each operand.
pub fn push(tape: &mut Tape, y: Id, tangents: &[Option<Id>]) -> Option<Id> {
    let Node { op, operands, shape, .. } = tape[y].clone();
    // For an operation that is linear in its operand at `side`.
    let of_tangent = |tape: &mut Tape, side: usize, tangent: Id| {
        let mut operands = operands.clone();
        operands[side] = tangent;
        Some(tape.apply(op.clone(), &operands, &shape))
    };
    match op {
        Op::Leaf(_) => None,
        Op::Loop(_) => unreachable!("only jets go forwards through a loop"),
        Op::Map(map) => sum_over_operands(tape, tangents, &shape, |tape, side, tangent| {
            let term = rules::of_map(tape, map, y, side, tangent)?;
            Some(if map.is_typed() { in_float_of(tape, term, y) } else { term })
        }),
        Op::Calculus(op) => sum_over_operands(tape, tangents, &shape, |tape, side, tangent| {
            rules::of_calculus(tape, op, y, side, tangent)
        }),
        Op::Move(Move::View(_)) => {
            let view = of_tangent(tape, 0, tangents[0]?)?;
            read_indicator(tape, view)
        }
        Op::Move(Move::Concat { axis }) => {
            let shapes: Vec<Shape> = operands.iter().map(|&part| tape.shape(part)).collect();
            concat_derivatives(tape, tangents, &shapes, axis)
        }
        Op::Move(Move::Embed(_) | Move::Reshape | Move::Take { .. })
        | Op::Fold(Folding::Reduce(Fold::Sum) | Folding::Scatter { .. }) => {
            of_tangent(tape, 0, tangents[0]?)
        }
        Op::Fold(Folding::Reduce(Fold::Max | Fold::Min)) => {
            let tangent = tangents[0]?;
            let (winners, count) = winners(tape, y);
            let chosen = tape.gate(winners, tangent);
            let sum = tape.reduce(Fold::Sum, chosen, &shape);
            Some(tape.over(sum, count))
        }
        Op::Routine(routine) => routines::push(tape, routine, y, tangents),
        Op::Matmul => sum_over_operands(tape, tangents, &shape, |tape, side, tangent| {
            let [a, b] = if side == 0 { [tangent, operands[1]] } else { [operands[0], tangent] };
            Some(tape.matrix_product(a, b))
        }),
    }
}

/// The same, where only the operand at `side` has a tangent.
pub fn push_one(tape: &mut Tape, y: Id, side: usize, tangent: Id) -> Option<Id> {
    let mut tangents = vec![None; tape[y].operands.len()];
    tangents[side] = Some(tangent);
    push(tape, y, &tangents)
}

/// A derivative that has passed a cast, in the dtype of the value that it belongs to.
fn in_float_of(tape: &mut Tape, derivative: Id, value: Id) -> Id {
    let float = tape.float_of(value);
    tape.in_float(derivative, float)
}

/// Adds up the `term` of each operand that has a tangent, in this `shape`.
fn sum_over_operands(
    tape: &mut Tape,
    tangents: &[Option<Id>],
    shape: &[usize],
    term: impl Fn(&mut Tape, usize, Id) -> Option<Id>,
) -> Option<Id> {
    let mut sum = None;
    for (side, tangent) in tangents.iter().enumerate() {
        let term = tangent.and_then(|tangent| term(tape, side, tangent));
        sum = tape.plus(sum, term);
    }
    Some(tape.broadcast(sum?, shape))
}

/// Where the operand of the extreme `y` reaches it, and in how many places.
fn winners(tape: &mut Tape, y: Id) -> (Id, Id) {
    let x = tape[y].operands[0];
    let reaches = tape.compare(Comparison::Equal, x, y);
    // A NaN is the extreme, though it equals nothing.
    let is_nan = tape.compare(Comparison::NotEqual, x, x);
    let winners = tape.map(Map::Or, &[reaches, is_nan]);
    let to = tape.shape(y);
    (winners, tape.reduce(Fold::Sum, winners, &to))
}

/// The reverse of a view with these picks of an array of shape `to`.
pub fn unview(tape: &mut Tape, g: Id, picks: Picks, to: &[usize]) -> Id {
    let distinct = shape::picked(&picks, &tape[g].shape);
    let sum = tape.reduce(Fold::Sum, g, &distinct);
    tape.embed(sum, picks, to)
}

/// Joins parts of these shapes. No later product can turn the zeros of a missing one into NaN.
pub fn concat_derivatives(
    tape: &mut Tape,
    parts: &[Option<Id>],
    shapes: &[Shape],
    axis: usize,
) -> Option<Id> {
    parts.iter().flatten().next()?;
    let or_zeros = |(part, shape): (&Option<Id>, &Shape)| {
        part.unwrap_or_else(|| {
            let zeros = tape.full(0.0, shape);
            tape.gate(zeros, zeros)
        })
    };
    let parts: Operands = parts.iter().zip(shapes).map(or_zeros).collect();
    Some(tape.concat(&parts, axis))
}

/// An array of shape `to` that is 1 at this `position` along `axis`, and left out elsewhere.
pub fn indicator(tape: &mut Tape, to: &[usize], axis: usize, position: usize) -> Id {
    let mut picks = vec![Pick::fixed(0); to.len()];
    let mut line = Shape::from_elem(1, to.len());
    picks[axis].start = position as isize;
    line[axis] = to[axis];
    let one = tape.constant(1.0);
    let line = tape.embed(one, picks, &line);
    tape.broadcast(line, to)
}

/// A view, unless it looks at one position of an indicator: that is 1, or a structural zero.
fn read_indicator(tape: &mut Tape, view: Id) -> Option<Id> {
    let Op::Move(Move::View(picks)) = &tape[view].op else { return Some(view) };
    let line = &tape[tape[view].operands[0]];
    let Op::Move(Move::Embed(places)) = &line.op else { return Some(view) };
    let is_fixed = picks.iter().chain(places).all(|pick| pick.axis.is_none());
    let Some(value) = tape.as_constant(line.operands[0]).filter(|_| is_fixed) else {
        return Some(view);
    };
    let hits = picks == places;
    let to = tape.shape(view);
    hits.then(|| tape.full(value, &to))
}
