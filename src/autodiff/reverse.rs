//! Gradients: the reverse pass, which hands over to jets where elements have not yet mixed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::jets::Jets;
use super::linear;
use super::mixing::{Dependence, dependences};
use super::orders::Direction;
use super::tape::Tape;
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::shape::{Picks, Shape};

/// A value to differentiate, and a head gradient of its shape.
#[derive(Clone, Copy)]
pub struct Seed {
    pub y: Id,
    pub head: Id,
}

/// The gradient to each target, from one plain reverse pass.
pub fn plain(tape: &mut Tape, seeds: &[Seed], targets: &[Id]) -> Result<Vec<Option<Id>>> {
    let cone = tape.cone(seeds.iter().map(|seed| seed.y), targets);
    let mut reached: FxHashSet<Id> = targets.iter().copied().collect();
    for &id in &cone {
        if tape.differentiable_operands(id).iter().any(|operand| reached.contains(operand)) {
            reached.insert(id);
        }
    }
    let adjoints = propagate(tape, seeds, targets, &cone, |id| reached.contains(&id), |_| true)?;
    Ok(targets.iter().map(|target| adjoints.get(target).copied()).collect())
}

/// The gradient to one target: in reverse as far as elements mix, and by jets from there.
///
/// Take `grad(sum(tanh(x))**2, x)`, and call the sum `s`. Each element of `tanh(x)` sees one element of
/// `x`, but `s` sees them all. So the reverse pass goes through the square and the sum, and hands over
/// at `tanh(x)` with the adjoint `2 s`. The gradient is that adjoint times the jet of `tanh(x)`, and a
/// further derivative raises the order of that jet instead of walking back through `sech2`.
///
/// An axis up to `most_columns` long may mix too, as the coordinates of a point do. For `x` of shape
/// `[n, 2]` and `u = sin(x[:, 0] * x[:, 1])`, the rows stay apart and the columns mix. Each column then
/// takes a jet of `u`, along the direction that is 1 in that column, and the two are joined.
pub fn hybrid(
    tape: &mut Tape,
    jets: &mut Jets,
    seeds: &[Seed],
    target: Id,
    most_columns: usize,
) -> Result<Option<Id>> {
    let cone = tape.cone(seeds.iter().map(|seed| seed.y), &[target]);
    let whole = tape.shape(target);
    let found = dependences(tape, &cone, target);
    let columns = column_axis(&found, seeds, &whole, most_columns);
    let mixed = |id| found.get(&id).is_some_and(|dependence| dependence.unmixed(columns).is_none());
    let adjoints = propagate(tape, seeds, &[target], &cone, |id| found.contains_key(&id), mixed)?;
    let handover = |&id: &Id| Handover::new(id, *adjoints.get(&id)?, found.get(&id)?, columns);
    let handovers: Vec<Handover> = cone.iter().filter_map(handover).collect();
    let Some(axis) = columns else {
        let ones = tape.full(1.0, &whole);
        let direction = jets.direction(tape, target, ones);
        return by_jets(tape, jets, &handovers, direction, &whole);
    };
    let mut slab = whole.clone();
    slab[axis] = 1;
    let mut parts = Vec::new();
    for column in 0..whole[axis] {
        let seed = linear::indicator(tape, &whole, axis, column);
        let direction = jets.direction(tape, target, seed);
        parts.push(by_jets(tape, jets, &handovers, direction, &slab)?);
    }
    Ok(linear::concat_derivatives(tape, &parts, &vec![slab; parts.len()], axis))
}

/// The last axis of a target of shape `whole` that the seeds mix, and that is short enough for jets.
fn column_axis(
    found: &FxHashMap<Id, Dependence>,
    seeds: &[Seed],
    whole: &[usize],
    most_columns: usize,
) -> Option<usize> {
    if found.values().any(|dependence| *dependence.seen_as != *whole) {
        return None;
    }
    let mixes = |axis: usize| {
        let mut dependences = seeds.iter().filter_map(|seed| found.get(&seed.y));
        dependences.any(|dependence| dependence.picks[axis].is_none())
    };
    (0..whole.len()).rfind(|&axis| whole[axis] <= most_columns && mixes(axis))
}

/// A node where the reverse pass hands over to jets.
struct Handover {
    id: Id,
    adjoint: Id,
    /// The element of the target that each of its elements sees, with the target in that shape.
    picks: Picks,
    seen_as: Shape,
}

impl Handover {
    /// `None` if the node mixes an axis other than `columns`.
    fn new(id: Id, adjoint: Id, dependence: &Dependence, columns: Option<usize>) -> Option<Self> {
        let mut seen_as = dependence.seen_as.clone();
        if let Some(axis) = columns {
            seen_as[axis] = 1;
        }
        Some(Handover { id, adjoint, picks: dependence.unmixed(columns)?, seen_as })
    }
}

/// The part of a gradient, of shape `to`, that moving along `direction` reveals.
fn by_jets(
    tape: &mut Tape,
    jets: &mut Jets,
    handovers: &[Handover],
    direction: Direction,
    to: &[usize],
) -> Result<Option<Id>> {
    let mut gradient = None;
    for handover in handovers {
        if let Some(slope) = jets.derive(tape, handover.id, direction, 1)? {
            tape.origin.node = tape[handover.id].origin.node;
            let product = tape.times(handover.adjoint, slope);
            let term = linear::unview(tape, product, handover.picks.clone(), &handover.seen_as);
            let term = tape.reshape(term, to);
            gradient = tape.plus(gradient, Some(term));
        }
    }
    Ok(gradient)
}

/// The adjoints of the nodes that `needs` one, carried back through those that `passes` them on.
fn propagate(
    tape: &mut Tape,
    seeds: &[Seed],
    targets: &[Id],
    cone: &[Id],
    needs: impl Fn(Id) -> bool,
    passes: impl Fn(Id) -> bool,
) -> Result<FxHashMap<Id, Id>> {
    let wanted = tape.as_targets(targets);
    let mut adjoints = FxHashMap::default();
    let add = |tape: &mut Tape, adjoints: &mut FxHashMap<Id, Id>, id: Id, term: Option<Id>| {
        if let Some(sum) = tape.plus(adjoints.get(&id).copied(), term) {
            adjoints.insert(id, sum);
        }
    };
    for &Seed { y, head } in seeds {
        add(tape, &mut adjoints, y, Some(head));
    }
    for &id in cone.iter().rev().filter(|&&id| passes(id)) {
        let Some(&adjoint) = adjoints.get(&id) else { continue };
        tape.origin.node = tape[id].origin.node;
        for side in tape[id].differentiable() {
            let operand = tape[id].operands[side];
            if needs(operand) {
                let reached = tape.targets_of(operand) & wanted;
                tape.set_moving(reached, wanted);
                let term = linear::pull(tape, id, side, adjoint);
                add(tape, &mut adjoints, operand, term);
            }
        }
        tape.check_size()?;
    }
    Ok(adjoints)
}
