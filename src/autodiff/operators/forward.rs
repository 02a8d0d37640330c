//! Carries the tangents of all directions forwards at once, each value's as a few sheaves.

use rustc_hash::FxHashMap;

use super::super::contraction::Terms;
use super::super::linear;
use super::super::tape::{Tape, Targets};
use super::mapped;
use super::pattern::Pattern;
use super::sheaf::Sheaf;
use super::tangent::{self, Tangent};
use crate::diagnostic::Result;
use crate::flat::{Folding, Id, Move, Node, Op};
use crate::graph::Fold;
use crate::lower::checked;
use crate::shape::{self, Shape};

pub struct Forward {
    /// The shape that the directions are numbered in.
    pub space: Shape,
    /// Each target, with what moves it.
    seeds: Vec<(Id, Sheaf)>,
    /// The targets of the derivative that the tangents are for.
    moving: Targets,
    known: FxHashMap<Id, Tangent>,
}

impl Forward {
    pub fn new(space: &[usize], seeds: Vec<(Id, Sheaf)>, moving: Targets) -> Forward {
        Forward { space: space.into(), seeds, moving, known: FxHashMap::default() }
    }

    /// With a direction for each element of one row of `target`.
    pub fn of_elements(tape: &mut Tape, target: Id, batch: usize, moving: Targets) -> Forward {
        let shape = tape.shape(target);
        let seed = Sheaf::of(tape, Pattern::identity(0, &shape, batch), &[], &shape);
        Forward::new(&shape[batch..], vec![(target, seed)], moving)
    }

    pub fn targets(&self) -> Vec<Id> {
        self.seeds.iter().map(|&(target, _)| target).collect()
    }

    pub fn tangent(&mut self, tape: &mut Tape, y: Id) -> Result<Tangent> {
        tape.set_moving(self.moving, self.moving);
        let origin = tape.origin;
        let is_new = |tape: &mut Tape, id| {
            !self.known.contains_key(&id)
                && self.seeds.iter().any(|seed| tape.may_depend(id, seed.0))
        };
        for id in tape.walk([y], is_new) {
            tape.origin.node = tape[id].origin.node;
            self.check_shape(tape, id)?;
            self.settle_operands(tape, id);
            let mut tangent = self.through(tape, id)?;
            let seeds = self.seeds.iter().filter(|(target, _)| *target == id);
            tangent.extend(seeds.map(|(_, seed)| seed.clone()));
            self.known.insert(id, tangent::tidied(tape, tangent, &self.space));
            tape.check_size()?;
        }
        tape.origin = origin;
        Ok(self.known_tangent(y))
    }

    /// The partials of `y` along every direction, which are the leading axes.
    pub fn all_partials(&mut self, tape: &mut Tape, y: Id) -> Result<Option<Id>> {
        let tangent = self.tangent(tape, y)?;
        let to = [&self.space[..], &tape[y].shape].concat();
        Ok(tangent::dense(tape, tangent, &self.space).map(|sheaf| {
            let partials = sheaf.partials(tape);
            tape.reshape(partials, &to)
        }))
    }

    /// Refuses a node whose dense tangent, or the terms of that, would be past the limits.
    fn check_shape(&self, tape: &Tape, y: Id) -> Result<()> {
        let Node { op, operands: x, shape, .. } = &tape[y];
        let shape = if *op == Op::Matmul { &Terms::of(tape, [x[0], x[1]]).shape } else { shape };
        checked([&shape::squeeze(&self.space)[..], shape].concat().into()).map(drop)
    }

    fn known_tangent(&self, id: Id) -> Tangent {
        self.known.get(&id).cloned().unwrap_or_default()
    }

    /// Where a chain of pointwise operations ends, its full bases are added up once for all users.
    fn settle_operands(&mut self, tape: &mut Tape, y: Id) {
        if matches!(tape[y].op, Op::Map(_) | Op::Calculus(_)) {
            return;
        }
        for operand in tape[y].operands.clone() {
            if let Some(tangent) = self.known.get_mut(&operand) {
                tangent::settle(tape, tangent, &self.space);
            }
        }
    }

    /// The tangent of `y`, from those of its operands.
    fn through(&self, tape: &mut Tape, y: Id) -> Result<Tangent> {
        let Node { op, operands: x, shape, .. } = tape[y].clone();
        let sides = tape[y].differentiable();
        let sheaves = x.first().map(|&operand| self.known_tangent(operand)).unwrap_or_default();
        Ok(match op {
            Op::Leaf(_) => Vec::new(),
            Op::Loop(_) => unreachable!("only jets go forwards through a loop"),
            Op::Map(_) | Op::Calculus(_) => {
                sides.flat_map(|side| self.pointwise(tape, y, side)).collect()
            }
            Op::Move(Move::View(picks)) => {
                sheaves.iter().map(|sheaf| sheaf.viewed(tape, &picks, &shape)).collect()
            }
            Op::Fold(Folding::Reduce(fold)) => {
                let one = tape.full(1.0, &shape);
                let shares = match fold {
                    Fold::Sum => one,
                    Fold::Max | Fold::Min => linear::pull(tape, y, 0, one).unwrap_or(one),
                };
                sheaves.iter().map(|sheaf| sheaf.summed(tape, shares, &shape)).collect()
            }
            Op::Matmul => {
                let terms = Terms::of(tape, [x[0], x[1]]);
                sides.flat_map(|side| self.matmul(tape, &terms, side)).collect()
            }
            Op::Move(_) | Op::Fold(Folding::Scatter { .. }) | Op::Routine(_) => {
                let of_side = |side| {
                    if sides.contains(&side) { self.known_tangent(x[side]) } else { Vec::new() }
                };
                mapped::through(tape, y, (0..x.len()).map(of_side).collect(), &self.space)?
            }
        })
    }

    fn pointwise(&self, tape: &mut Tape, y: Id, side: usize) -> Tangent {
        let (shape, tangent) = (tape.shape(y), self.known_tangent(tape[y].operands[side]));
        let through = |sheaf: Sheaf| {
            let scale = linear::push_one(tape, y, side, sheaf.scale)?;
            Some(Sheaf { scale, ..sheaf.broadcast(tape, &shape) })
        };
        tangent.into_iter().filter_map(through).collect()
    }

    /// What the factor at `side` gives to the tangent of a matmul.
    fn matmul(&self, tape: &mut Tape, terms: &Terms, side: usize) -> Tangent {
        let tangent = self.of_terms(tape, terms, side);
        let other = terms.factor(tape, 1 - side);
        let (summed, to) = (terms.summed(), terms.product());
        let through = |sheaf: Sheaf| {
            sheaf.summed(tape, other, &summed).viewed(tape, &shape::unit_axes(&summed, &to), &to)
        };
        tangent.into_iter().map(through).collect()
    }

    /// The known tangent of the factor at `side`, for each term. A base with no depth stays out of the sum.
    pub fn of_terms(&self, tape: &mut Tape, terms: &Terms, side: usize) -> Tangent {
        let mut tangent = self.known_tangent(terms.factors[side]);
        let depth = [terms.depth_axis() - side];
        let mut sheaves =
            Vec::from_iter(tangent.extract_if(.., |it| it.has_one_base_along(tape, &depth)));
        sheaves.extend(tangent::compact(tape, tangent, &self.space));
        sheaves.iter().map(|sheaf| sheaf.viewed(tape, &terms.picks(side), &terms.shape)).collect()
    }
}
