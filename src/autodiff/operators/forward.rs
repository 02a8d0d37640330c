//! Carries the tangents of all directions forwards at once, each value's as a few sheaves.

use rustc_hash::FxHashMap;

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
use crate::shape::{self, Pick, Picks, Shape};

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
            self.settle_operands(tape, id);
            let mut tangent = self.through(tape, id)?;
            tangent
                .extend(self.seeds.iter().filter(|seed| seed.0 == id).map(|seed| seed.1.clone()));
            let tangent = tangent::tidied(tape, tangent, &self.space);
            for sheaf in &tangent {
                checked(tape.shape(sheaf.base))?;
            }
            self.known.insert(id, tangent);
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
        let each = |tangent: Tangent, rule: &mut dyn FnMut(&Sheaf) -> Sheaf| {
            tangent.iter().map(rule).collect()
        };
        Ok(match op {
            Op::Leaf(_) => Vec::new(),
            Op::Map(_) | Op::Calculus(_) => {
                sides.flat_map(|side| self.pointwise(tape, y, side)).collect()
            }
            Op::Move(Move::View(picks)) => {
                each(self.known_tangent(x[0]), &mut |sheaf| sheaf.viewed(tape, &picks, &shape))
            }
            Op::Fold(Folding::Reduce(fold)) => {
                let one = tape.full(1.0, &shape);
                let shares = match fold {
                    Fold::Sum => one,
                    Fold::Max | Fold::Min => linear::pull(tape, y, 0, one).unwrap_or(one),
                };
                each(self.known_tangent(x[0]), &mut |sheaf| sheaf.summed(tape, shares, &shape))
            }
            Op::Matmul => sides.flat_map(|side| self.matmul(tape, [x[0], x[1]], side)).collect(),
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
    fn matmul(&self, tape: &mut Tape, factors: [Id; 2], side: usize) -> Tangent {
        let terms = Terms::of(tape, factors);
        let tangent = terms.tangent(tape, self.known_tangent(factors[side]), side, &self.space);
        let other = tape.view(factors[1 - side], terms.picks(1 - side), &terms.shape);
        let through = |sheaf: Sheaf| {
            let sum = sheaf.summed(tape, other, &terms.summed());
            sum.viewed(tape, &shape::unit_axes(&terms.summed(), &terms.product()), &terms.product())
        };
        tangent.into_iter().map(through).collect()
    }
}

/// The terms of a matmul, with the axes `[.., rows, depth, columns]`.
pub struct Terms {
    pub shape: Shape,
}

impl Terms {
    pub fn of(tape: &Tape, [a, b]: [Id; 2]) -> Terms {
        Terms { shape: tape[a].shape.iter().chain(tape[b].shape.last()).copied().collect() }
    }

    /// The view that gives each term its factor from this `side`.
    fn picks(&self, side: usize) -> Picks {
        let rows = self.shape.len() - 3;
        (0..rows).chain([rows + side, rows + side + 1]).map(Pick::whole).collect()
    }

    /// The `tangent` of the factor at `side`, for each term. A base with no depth stays out of the sum.
    pub fn tangent(
        &self,
        tape: &mut Tape,
        mut tangent: Tangent,
        side: usize,
        space: &[usize],
    ) -> Tangent {
        let depth = self.shape.len() - 2 - side;
        let stays_out = |sheaf: &mut Sheaf| sheaf.has_one_base_along(tape, &[depth]);
        let mut sheaves = Vec::from_iter(tangent.extract_if(.., stays_out));
        sheaves.extend(tangent::compact(tape, tangent, space));
        sheaves.iter().map(|sheaf| sheaf.viewed(tape, &self.picks(side), &self.shape)).collect()
    }

    pub fn summed(&self) -> Shape {
        let mut shape = self.shape.clone();
        shape[self.shape.len() - 2] = 1;
        shape
    }

    pub fn product(&self) -> Shape {
        let mut shape = self.shape.clone();
        shape.remove(shape.len() - 2);
        shape
    }
}
