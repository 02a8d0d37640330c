//! Gradients: the reverse pass, which hands over to jets where elements have not yet mixed.

use std::collections::BTreeMap;

use super::jets::Jets;
use super::loops::directions::each_direction;
use super::loops::reverse::Pull;
use super::mixing::{self, Dependence};
use super::modes::Mode;
use super::orders::Direction;
use super::table::Table;
use super::tape::{Tape, Targets};
use super::{linear, patches};
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::shape::{self, Pick, Picks, Shape};

/// A value to differentiate, and a head gradient of its shape.
#[derive(Clone, Copy)]
pub struct Seed {
    pub y: Id,
    pub head: Id,
}

/// The gradient to each target, from one plain reverse pass.
pub fn plain(tape: &mut Tape, seeds: &[Seed], targets: &[Id]) -> Result<Vec<Option<Id>>> {
    between(tape, seeds, targets, tape.as_targets(targets))
}

/// The same for `targets` that may only be boundaries, in a pass that is on its way to the `moving` ones.
pub fn between(
    tape: &mut Tape,
    seeds: &[Seed],
    targets: &[Id],
    moving: Targets,
) -> Result<Vec<Option<Id>>> {
    let mut cone = tape.cone(seeds.iter().map(|seed| seed.y), targets);
    let mut reached = Table::default();
    targets.iter().for_each(|&target| reached.set(target, 0));
    for &id in &cone {
        if tape.differentiable_operands(id).iter().any(|&operand| reached.contains(operand)) {
            reached.set(id, 0);
        }
    }
    cone.retain(|&id| reached.contains(id));
    let adjoints = propagate(tape, seeds, moving, &cone, |_, id| reached.contains(id))?;
    Ok(targets.iter().map(|&target| adjoints.get(target).map(Id)).collect())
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
) -> Result<(Option<Id>, Mode)> {
    let results = || seeds.iter().map(|seed| seed.y);
    mixing::learn(tape, results(), target);
    let whole = tape.shape(target);
    let of_results: Vec<_> = results().filter_map(|y| tape.dependences.of(y, target)).collect();
    let columns = column_axis(&of_results, &whole, most_columns);
    let (handovers, has_mixed) = hand_over(tape, seeds, target, columns.as_slice())?;
    let mode = if columns.is_none() && handovers.iter().all(|(handover, _)| handover.id == target) {
        Mode::Reverse
    } else if !has_mixed {
        Mode::Jets
    } else {
        Mode::ReverseThenJets
    };
    let Some(axis) = columns else {
        let ones = tape.full(1.0, &whole);
        let direction = jets.direction(tape, target, ones);
        return Ok((by_jets(tape, jets, &handovers, direction, &whole)?, mode));
    };
    let mut slab = whole.clone();
    slab[axis] = 1;
    let mut parts = Vec::new();
    for column in 0..whole[axis] {
        let seed = linear::indicator(tape, &whole, axis, column);
        let direction = jets.direction(tape, target, seed);
        parts.push(by_jets(tape, jets, &handovers, direction, &slab)?);
    }
    Ok((linear::concat_derivatives(tape, &parts, &vec![slab; parts.len()], axis), mode))
}

/// The same where loops mix the axes `columns` of the target. One jet has a direction for each position
/// along those, so that no reverse pass goes through a loop.
pub fn through_loops(
    tape: &mut Tape,
    jets: &mut Jets,
    seeds: &[Seed],
    target: Id,
    columns: &[usize],
) -> Result<Option<Id>> {
    mixing::learn(tape, seeds.iter().map(|seed| seed.y), target);
    let (handovers, _) = hand_over(tape, seeds, target, columns)?;
    let whole = tape.shape(target);
    let (mut slab, mut rest) = (whole.clone(), whole.clone());
    for &axis in columns.iter().rev() {
        slab[axis] = 1;
        rest.remove(axis);
    }
    let parts = each_direction(tape, &whole, columns, |tape, seed| {
        let direction = jets.direction(tape, target, seed);
        let part = by_jets(tape, jets, &handovers, direction, &slab)?;
        Ok(part.map(|part| tape.reshape(part, &rest)))
    })?;
    let placed = |parts, (from, &to): (usize, &usize)| tape.move_axis(parts, from, to);
    Ok(parts.map(|parts| columns.iter().enumerate().rfold(parts, placed)))
}

/// Goes in reverse as far as axes other than the `columns` mix. It gives the nodes where that ends, each
/// with its adjoint, and whether there was any way to go.
fn hand_over(
    tape: &mut Tape,
    seeds: &[Seed],
    target: Id,
    columns: &[usize],
) -> Result<(Vec<(Handover, Id)>, bool)> {
    let mut unmixed = Vec::new();
    let mixed = tape.walk(seeds.iter().map(|seed| seed.y), |tape, id| {
        let Some(dependence) = tape.dependences.of(id, target) else { return false };
        let handover = Handover::new(id, dependence, columns, &tape[target].shape);
        let is_mixed = handover.is_none();
        unmixed.extend(handover);
        is_mixed
    });
    let depends = |tape: &Tape, id| tape.dependences.of(id, target).is_some();
    let adjoints = propagate(tape, seeds, tape.as_target(target), &mixed, depends)?;
    unmixed.sort_by_key(|handover| handover.id);
    let with_adjoint = |handover: Handover| adjoints.get(handover.id).map(|it| (handover, Id(it)));
    Ok((unmixed.into_iter().filter_map(with_adjoint).collect(), !mixed.is_empty()))
}

/// The last axis of a target of shape `whole` that the seeds mix, and that is short enough for jets.
fn column_axis(of_seeds: &[&Dependence], whole: &[usize], most_columns: usize) -> Option<usize> {
    if of_seeds.iter().any(|dependence| dependence.was_reshaped) {
        return None;
    }
    let mixes = |axis: usize| of_seeds.iter().any(|dependence| dependence.picks[axis].is_none());
    (0..whole.len()).rfind(|&axis| whole[axis] <= most_columns && mixes(axis))
}

/// A node where the reverse pass hands over to jets.
struct Handover {
    id: Id,
    /// The element of the target that each of its elements sees, with the target in that shape.
    picks: Picks,
    seen_as: Shape,
}

impl Handover {
    /// `None` if the node mixes an axis other than the `columns` of a target of shape `whole`.
    fn new(id: Id, dependence: &Dependence, columns: &[usize], whole: &[usize]) -> Option<Self> {
        if dependence.was_reshaped && !columns.is_empty() {
            let (picks, seen_as) = (vec![Pick::fixed(0)], Shape::from_elem(1, 1));
            let are_all = shape::long_axes(whole).eq(columns.iter().copied());
            return are_all.then_some(Handover { id, picks, seen_as });
        }
        let mut seen_as = dependence.seen_as.clone();
        columns.iter().for_each(|&axis| seen_as[axis] = 1);
        Some(Handover { id, picks: dependence.unmixed(columns)?, seen_as })
    }
}

/// The part of a gradient, of shape `to`, that moving along `direction` reveals. Each handover comes
/// with its adjoint.
fn by_jets(
    tape: &mut Tape,
    jets: &mut Jets,
    handovers: &[(Handover, Id)],
    direction: Direction,
    to: &[usize],
) -> Result<Option<Id>> {
    let mut terms = Vec::new();
    for (handover, adjoint) in handovers {
        if let Some(slope) = jets.derive(tape, handover.id, direction, 1)? {
            tape.origin.node = tape[handover.id].origin.node;
            let product = tape.times(*adjoint, slope);
            let term = linear::unview(tape, product, handover.picks.clone(), &handover.seen_as);
            terms.push((tape.shape(term), term));
        }
    }
    // Slices of a reshaped target are joined in the shape that they were cut from.
    terms.sort_by(|a, b| a.0.cmp(&b.0));
    let mut gradient = None;
    for alike in terms.chunk_by(|a, b| a.0 == b.0) {
        let sum = patches::sum(tape, &Vec::from_iter(alike.iter().map(|&(_, term)| term)));
        let sum = sum.map(|sum| tape.reshape(sum, to));
        gradient = tape.plus(gradient, sum);
    }
    Ok(gradient)
}

/// The adjoints of the nodes that `needs` one, carried back through the sorted nodes of `cone`.
fn propagate(
    tape: &mut Tape,
    seeds: &[Seed],
    wanted: Targets,
    cone: &[Id],
    needs: impl Fn(&Tape, Id) -> bool,
) -> Result<Table> {
    let mut adjoints = Adjoints::default();
    for &Seed { y, head } in seeds {
        adjoints.add(tape, y, head);
    }
    let mut rest = cone;
    while let Some(&id) = rest.last() {
        let siblings = rest.iter().rev().take_while(|&&other| tape[other].is_sibling_of(&tape[id]));
        let (earlier, nodes) = rest.split_at(rest.len() - siblings.count().max(1));
        rest = earlier;
        if tape[id].as_result().is_some() {
            adjoints.pull_loop(tape, nodes, wanted, &needs)?;
            continue;
        }
        let Some(adjoint) = adjoints.complete(tape, id) else { continue };
        tape.origin.node = tape[id].origin.node;
        for side in tape[id].differentiable() {
            let operand = tape[id].operands[side];
            if needs(tape, operand) {
                let reached = tape.targets_of(operand) & wanted;
                tape.set_moving(reached, wanted);
                if let Some(term) = linear::pull(tape, id, side, adjoint) {
                    adjoints.add(tape, operand, term);
                }
            }
        }
        tape.check_size()?;
    }
    while let Some((&id, _)) = adjoints.embeddings.last_key_value() {
        adjoints.complete(tape, id);
    }
    Ok(adjoints.sums)
}

#[derive(Default)]
struct Adjoints {
    sums: Table,
    /// The terms from slices wait until all are known, so that they can be joined.
    embeddings: BTreeMap<Id, Vec<Id>>,
}

impl Adjoints {
    /// Carries those of some `results` of one loop back to the operands that it `needs`.
    fn pull_loop(
        &mut self,
        tape: &mut Tape,
        results: &[Id],
        moving: Targets,
        needs: impl Fn(&Tape, Id) -> bool,
    ) -> Result<()> {
        let node = tape[results[0]].clone();
        let Some((of, _)) = node.as_result() else { return Ok(()) };
        let mut adjoints = vec![None; of.results().len()];
        for &id in results {
            let position = tape[id].as_result().map_or(0, |(_, position)| position);
            adjoints[position] = self.complete(tape, id);
        }
        if adjoints.iter().all(Option::is_none) {
            return Ok(());
        }
        tape.origin.node = node.origin.node;
        let is_wanted = node.operands.iter().map(|&operand| needs(tape, operand)).collect();
        let pull = Pull { of, operands: &node.operands, adjoints, is_wanted, moving };
        for (&operand, term) in node.operands.iter().zip(pull.terms(tape)?) {
            term.into_iter().for_each(|term| self.add(tape, operand, term));
        }
        tape.check_size()
    }

    fn add(&mut self, tape: &mut Tape, id: Id, term: Id) {
        if patches::covered(tape, term).is_some() {
            self.embeddings.entry(id).or_default().push(term);
        } else {
            self.add_now(tape, id, term);
        }
    }

    fn add_now(&mut self, tape: &mut Tape, id: Id, term: Id) {
        let sum = self.sums.get(id).map_or(term, |earlier| tape.sum(Id(earlier), term));
        self.sums.set(id, sum.0);
    }

    /// The adjoint of `id`, which has all its terms.
    fn complete(&mut self, tape: &mut Tape, id: Id) -> Option<Id> {
        if let Some(sum) = self.embeddings.remove(&id).and_then(|terms| patches::sum(tape, &terms))
        {
            self.add_now(tape, id, sum);
        }
        self.sums.get(id).map(Id)
    }
}
