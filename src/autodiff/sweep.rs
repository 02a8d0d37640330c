//! Gradients: the reverse sweep, which hands over to jets where elements have not yet mixed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calculus::{Tape, Targets};
use super::jets::{Direction, Jets};
use super::mixing::{Dependence, dependences};
use crate::diagnostic::Result;
use crate::flat::{Id, Pick, Picks, Shape};

/// A value, and a head gradient of its shape.
pub type Seed = (Id, Id);

/// The gradient to each target, from one plain reverse sweep.
pub fn reverse(tape: &mut Tape, seeds: &[Seed], targets: &[Id]) -> Result<Vec<Option<Id>>> {
    let cone = cone(tape, seeds, targets);
    let mut reached: FxHashSet<Id> = targets.iter().copied().collect();
    for &id in &cone {
        if tape.differentiable_operands(id).iter().any(|operand| reached.contains(operand)) {
            reached.insert(id);
        }
    }
    let adjoints = propagate(tape, seeds, &cone, |id| reached.contains(&id), |_| true)?;
    Ok(targets.iter().map(|target| adjoints.get(target).copied()).collect())
}

/// The gradient to one target: in reverse as far as elements mix, and by jets from there.
///
/// An axis up to `most_columns` long may mix too, as the coordinates of a point do. Each position
/// along it then takes jets of its own.
pub fn hybrid(
    tape: &mut Tape,
    jets: &mut Jets,
    seeds: &[Seed],
    target: Id,
    most_columns: usize,
) -> Result<Option<Id>> {
    let (cone, whole) = (cone(tape, seeds, &[target]), tape.shape(target));
    let found = dependences(tape, &cone, target);
    let is_reshaped = found.values().any(|dependence| dependence.seen_as != whole);
    let mixes = |axis: usize| {
        seeds.iter().any(|(y, _)| found.get(y).is_some_and(|found| found.picks[axis].is_none()))
    };
    let columns =
        (0..whole.len()).rfind(|&axis| !is_reshaped && whole[axis] <= most_columns && mixes(axis));
    let mixed = |id| found.get(&id).is_some_and(|dependence| dependence.unmixed(columns).is_none());
    let adjoints = propagate(tape, seeds, &cone, |id| found.contains_key(&id), mixed)?;
    let stop = |&id: &Id| {
        let (&adjoint, dependence) = (adjoints.get(&id)?, found.get(&id)?);
        let mut seen_as = dependence.seen_as.clone();
        columns.into_iter().for_each(|axis| seen_as[axis] = 1);
        Some(Stop { id, adjoint, picks: dependence.unmixed(columns)?, seen_as })
    };
    let stops: Vec<Stop> = cone.iter().filter_map(stop).collect();
    let Some(axis) = columns else {
        let ones = tape.full(1.0, &whole);
        let direction = jets.direction(tape, target, ones);
        return by_jets(tape, jets, &stops, direction, &whole);
    };
    let mut slab = whole.clone();
    slab[axis] = 1;
    let mut parts = Vec::new();
    for column in 0..whole[axis] {
        let seed = tape.indicator(&whole, axis, column);
        let direction = jets.direction(tape, target, seed);
        parts.push(by_jets(tape, jets, &stops, direction, &slab)?);
    }
    Ok(tape.concat_derivatives(&parts, &vec![slab; parts.len()], axis))
}

/// A node where the reverse sweep hands over to jets.
struct Stop {
    id: Id,
    adjoint: Id,
    /// The element of the target that each of its elements sees, with the target in that shape.
    picks: Picks,
    seen_as: Shape,
}

/// The part of a gradient, of shape `to`, that moving along `direction` reveals.
fn by_jets(
    tape: &mut Tape,
    jets: &mut Jets,
    stops: &[Stop],
    direction: Direction,
    to: &[usize],
) -> Result<Option<Id>> {
    let mut gradient = None;
    for stop in stops {
        if let Some(slope) = jets.derive(tape, stop.id, direction, 1)? {
            tape.origin.node = tape[stop.id].origin.node;
            let product = tape.times(stop.adjoint, slope);
            let term = tape.unview(product, stop.picks.clone(), &stop.seen_as);
            let term = tape.reshape(term, to);
            gradient = tape.plus(gradient, Some(term));
        }
    }
    Ok(gradient)
}

/// How `y` depends on `target`, if it does.
pub fn dependence(tape: &mut Tape, y: Id, target: Id) -> Option<Dependence> {
    let cone = cone(tape, &[(y, y)], &[target]);
    dependences(tape, &cone, target).remove(&y)
}

/// Whether each element of the gradient `y` sees at most its own element of `target`.
pub fn is_diagonal(tape: &mut Tape, y: Id, target: Id) -> bool {
    let is_own = |(axis, pick): (usize, &Option<Pick>)| {
        pick.is_some_and(|pick| pick.axis.is_none() || pick == Pick::whole(axis))
    };
    dependence(tape, y, target).is_none_or(|found| {
        found.seen_as == tape[target].shape && found.picks.iter().enumerate().all(is_own)
    })
}

/// The nodes that may lie between the targets and the seeds, sorted.
fn cone(tape: &mut Tape, seeds: &[Seed], targets: &[Id]) -> Vec<Id> {
    let wanted: Targets = targets.iter().fold(0, |all, &target| all | tape.as_target(target));
    let first = targets.iter().min().copied().unwrap_or(Id(0));
    let mut open: Vec<Id> = seeds.iter().map(|&(y, _)| y).collect();
    let mut seen = FxHashSet::default();
    while let Some(id) = open.pop() {
        if id >= first && tape.targets_of(id) & wanted != 0 && seen.insert(id) {
            open.extend_from_slice(tape.differentiable_operands(id));
        }
    }
    let mut cone: Vec<Id> = seen.into_iter().collect();
    cone.sort_unstable();
    cone
}

/// The adjoints of the nodes that `needs` one, carried back through those that `passes` them on.
fn propagate(
    tape: &mut Tape,
    seeds: &[Seed],
    cone: &[Id],
    needs: impl Fn(Id) -> bool,
    passes: impl Fn(Id) -> bool,
) -> Result<FxHashMap<Id, Id>> {
    let mut adjoints = FxHashMap::default();
    let add = |tape: &mut Tape, adjoints: &mut FxHashMap<Id, Id>, id: Id, term: Option<Id>| {
        if let Some(sum) = tape.plus(adjoints.get(&id).copied(), term) {
            adjoints.insert(id, sum);
        }
    };
    for &(y, head) in seeds {
        add(tape, &mut adjoints, y, Some(head));
    }
    for &id in cone.iter().rev().filter(|&&id| passes(id)) {
        let Some(&adjoint) = adjoints.get(&id) else { continue };
        tape.origin.node = tape[id].origin.node;
        for side in tape[id].op.differentiable(tape[id].operands.len()) {
            let operand = tape[id].operands[side];
            if needs(operand) {
                let term = tape.pull(id, side, adjoint);
                add(tape, &mut adjoints, operand, term);
            }
        }
        tape.check_size()?;
    }
    Ok(adjoints)
}
