//! Derivatives through loops along several directions at once.
//!
//! One is taken along any one direction, and is then mapped over all. So a carry gains an axis of directions,
//! and nothing is kept from step to step.

use super::super::mixing;
use super::super::reverse::Seed;
use super::super::tape::Tape;
use super::super::vmap;
use crate::costs::recurrences::FEW_DIRECTIONS;
use crate::diagnostic::Result;
use crate::flat::{Id, Move, Op};
use crate::graph::Comparison;
use crate::lower::{check_indexed_extent, checked};
use crate::shape::{self, Shape};

/// How a gradient gets through the loops on its way.
pub enum Passage {
    /// There is none.
    Free,
    /// For each target that a loop depends on, the axes that it mixes. Their positions are few.
    Forward(Vec<Option<Shape>>),
    Reverse,
}

pub fn passage(tape: &mut Tape, seeds: &[Seed], targets: &[Id]) -> Passage {
    let results = tape.loops_between(seeds.iter().map(|seed| seed.y), targets);
    let mut directions = 0;
    let mut columns = Vec::new();
    for &target in targets {
        let mixed = mixed_axes(tape, &results, target);
        let count = |axes: &Shape| axes.iter().map(|&axis| tape[target].shape[axis]).product();
        directions += mixed.as_ref().map_or(0, count);
        if directions > FEW_DIRECTIONS {
            return Passage::Reverse;
        }
        columns.push(mixed);
    }
    if directions == 0 { Passage::Free } else { Passage::Forward(columns) }
}

/// The axes of `target` that any of the `results` mixes, unless none depends on it.
fn mixed_axes(tape: &mut Tape, results: &[Id], target: Id) -> Option<Shape> {
    results.first()?;
    mixing::learn(tape, results.iter().copied(), target);
    let all = Vec::from_iter(results.iter().filter_map(|&id| tape.dependences.of(id, target)));
    all.first()?;
    let axes = shape::long_axes(&tape[target].shape);
    Some(if all.iter().all(|it| it.unmixed(&[]).is_some()) {
        Shape::new()
    } else if all.iter().any(|it| it.was_reshaped) {
        axes.collect()
    } else {
        axes.filter(|&axis| all.iter().any(|it| it.picks[axis].is_none())).collect()
    })
}

/// The `derivative` along each seed of the shape `whole` that is 1 at one position along the `axes`. Those
/// positions are the leading axes of the result.
pub fn each_direction(
    tape: &mut Tape,
    whole: &[usize],
    axes: &[usize],
    derivative: impl FnOnce(&mut Tape, Id) -> Result<Option<Id>>,
) -> Result<Option<Id>> {
    let space = Shape::from_iter(axes.iter().map(|&axis| whole[axis]));
    let count = space.iter().product();
    check_indexed_extent(count)?;
    let (one, position) = (tape.full(1.0, whole), vmap::new_position(tape, count));
    let seed = if count == 1 { one } else { indicator(tape, whole, axes, position) };
    let Some(of_one) = derivative(tape, seed)? else { return Ok(None) };
    let to = checked([&space[..], &tape[of_one].shape].concat().into())?;
    let of_all = vmap::stacked(tape, of_one, position)?;
    Ok(Some(tape.reshape(of_all, &to)))
}

/// An array of the shape `whole` that is 1 at this `position` along the `axes`, and left out elsewhere.
fn indicator(tape: &mut Tape, whole: &[usize], axes: &[usize], position: Id) -> Id {
    let extent = |axis: usize| if axes.contains(&axis) { whole[axis] } else { 1 };
    let own = Shape::from_iter((0..whole.len()).map(extent));
    let count = own.iter().product();
    let [row, column] = [0, 1].map(|axis| tape.exact_positions(count, [axis, 2], count));
    let identity = tape.compare(Comparison::Equal, row, column);
    let line = tape.apply(Op::Move(Move::Take { axis: 0 }), &[identity, position], &[count]);
    let (mask, one) = (tape.reshape(line, &own), tape.constant(1.0));
    let seed = tape.gate(mask, one);
    tape.broadcast(seed, whole)
}
