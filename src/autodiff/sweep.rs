//! Gradients: the reverse sweep, which hands over to jets where elements have not yet mixed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calculus::{Tape, Targets};
use super::jets::Jets;
use super::mixing::{Dependence, dependences};
use crate::diagnostic::Result;
use crate::flat::{Id, Pick, Picks, shape};
use crate::graph::Fold;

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
pub fn hybrid(tape: &mut Tape, jets: &mut Jets, seeds: &[Seed], target: Id) -> Result<Option<Id>> {
    let cone = cone(tape, seeds, &[target]);
    let found = dependences(tape, &cone, target);
    let mixed = |id| found.get(&id) == Some(&Dependence::Mixed);
    let adjoints = propagate(tape, seeds, &cone, |id| found.contains_key(&id), mixed)?;
    let shape = tape.shape(target);
    let ones = tape.full(1.0, &shape);
    let direction = jets.direction(tape, target, ones);
    let mut gradient = None;
    for id in cone {
        let (Some(Dependence::Carried(axes)), Some(&adjoint)) = (found.get(&id), adjoints.get(&id))
        else {
            continue;
        };
        if let Some(slope) = jets.derive(tape, id, direction, 1)? {
            tape.origin.node = tape[id].origin.node;
            let product = tape.times(adjoint, slope);
            let term = collect(tape, product, axes, &shape);
            gradient = tape.plus(gradient, Some(term));
        }
    }
    Ok(gradient)
}

/// Whether each element of `y`, which has the shape of `target`, sees at most its own element of it.
pub fn is_diagonal(tape: &mut Tape, y: Id, target: Id) -> bool {
    let cone = cone(tape, &[(y, y)], &[target]);
    let found = dependences(tape, &cone, target);
    found.get(&y).is_none_or(|dependence| Some(dependence) == found.get(&target))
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

/// Sums `x` over all but `axes`, and lays those out as the long axes of the shape `to`.
fn collect(tape: &mut Tape, x: Id, axes: &[usize], to: &[usize]) -> Id {
    let mut kept = tape.shape(x);
    let mut picks: Picks = kept.iter().map(|_| Pick::fixed(0)).collect();
    kept.fill(1);
    for (&axis, long) in axes.iter().zip(shape::long_axes(to)) {
        (kept[axis], picks[axis]) = (to[long], Pick::whole(long));
    }
    let sum = tape.reduce(Fold::Sum, x, &kept);
    tape.view(sum, picks, to)
}
