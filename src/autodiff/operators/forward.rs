//! Carries the tangents of all directions forwards at once, each value's as a few sheaves.

use rustc_hash::FxHashMap;

use super::super::tape::{Tape, Targets};
use super::super::{linear, vmap};
use super::pattern::Pattern;
use super::sheaf::Sheaf;
use crate::costs::derivatives::{MOST_BASES, MOST_DIAGONALS, MOST_PATTERNS};
use crate::diagnostic::Result;
use crate::flat::{AxisUse, Folding, Id, Move, Node, Op};
use crate::graph::Fold;
use crate::lower::checked;
use crate::shape::{self, Pick, Picks, Shape, Strides};

/// Sheaves that add up. With none, it is a structural zero.
pub type Tangent = Vec<Sheaf>;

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
            let mut tangent = self.through(tape, id)?;
            tangent
                .extend(self.seeds.iter().filter(|seed| seed.0 == id).map(|seed| seed.1.clone()));
            let tangent = self.tidied(tape, tangent);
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
        Ok(self.dense(tape, tangent).pop().map(|sheaf| {
            let partials = sheaf.partials(tape);
            tape.reshape(partials, &to)
        }))
    }

    fn known_tangent(&self, id: Id) -> Tangent {
        self.known.get(&id).cloned().unwrap_or_default()
    }

    /// The known tangent of `id` with one sheaf for each pattern, for a user that must take each apart.
    pub fn merged_tangent(&self, tape: &mut Tape, id: Id) -> Tangent {
        merged(tape, self.known_tangent(id), 1)
    }

    /// The tangent of `y`, from those of its operands.
    fn through(&mut self, tape: &mut Tape, y: Id) -> Result<Tangent> {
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
                self.direction_by_direction(tape, y)?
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
    fn matmul(&mut self, tape: &mut Tape, factors: [Id; 2], side: usize) -> Tangent {
        let (terms, tangent) = (Terms::of(tape, factors), self.merged_tangent(tape, factors[side]));
        let other = tape.view(factors[1 - side], terms.picks(1 - side), &terms.shape);
        let through = |sheaf: Sheaf| {
            let of_terms = sheaf.viewed(tape, &terms.picks(side), &terms.shape);
            let sum = of_terms.summed(tape, other, &terms.summed());
            sum.viewed(tape, &shape::unit_axes(&terms.summed(), &terms.product()), &terms.product())
        };
        tangent.into_iter().map(through).collect()
    }

    /// Maps the rule of `y` over the own axes. Strides stay only along the axes that it leaves as they are.
    fn direction_by_direction(&mut self, tape: &mut Tape, y: Id) -> Result<Tangent> {
        let Node { operands, shape, .. } = tape[y].clone();
        let mut arrivals = Vec::new();
        for side in tape[y].differentiable() {
            for sheaf in self.merged_tangent(tape, operands[side]) {
                let (sheaf, pattern) = arrival(tape, y, side, sheaf);
                arrivals.push((side, sheaf, pattern));
            }
        }
        if self.are_too_many(distinct(arrivals.iter().map(|arrival| &arrival.2))) {
            for (_, sheaf, pattern) in &mut arrivals {
                *sheaf = sheaf.dense(tape, &self.space);
                *pattern = Pattern::dense(&self.space, shape.len());
            }
        }
        let mut tangent = Vec::new();
        for pattern in distinct(arrivals.iter().map(|arrival| &arrival.2)) {
            let mut given = vec![None; operands.len()];
            for (side, sheaf, _) in arrivals.iter().filter(|arrival| arrival.2 == *pattern) {
                let partials = sheaf.partials(tape);
                given[*side] = tape.plus(given[*side], Some(partials));
            }
            let rule = |tape: &mut Tape, rows: &[Option<Id>]| linear::push(tape, y, rows);
            let partials = vmap::each_row(tape, &given, pattern.own.len(), &rule)?;
            tangent.extend(partials.map(|it| Sheaf::of(tape, pattern.clone(), &[it], &shape)));
        }
        Ok(tangent)
    }

    /// The same sum in few sheaves.
    fn tidied(&self, tape: &mut Tape, tangent: Tangent) -> Tangent {
        let mut sheaves: Tangent = Vec::new();
        for sheaf in tangent {
            let is_alike = |it: &&mut Sheaf| it.base == sheaf.base && it.pattern == sheaf.pattern;
            match sheaves.iter_mut().find(is_alike) {
                Some(alike) => alike.scale = tape.sum(alike.scale, sheaf.scale),
                None => sheaves.push(sheaf),
            }
        }
        match self.are_too_many(distinct(sheaves.iter().map(|sheaf| &sheaf.pattern))) {
            true => self.dense(tape, sheaves),
            false => merged(tape, sheaves, MOST_BASES),
        }
    }

    /// Whether one dense sheaf is better than sheaves with these patterns.
    fn are_too_many(&self, patterns: Vec<&Pattern>) -> bool {
        let directions: usize = self.space.iter().product();
        let width: usize = patterns.iter().map(|pattern| pattern.width()).sum();
        patterns.len() > MOST_PATTERNS
            || patterns.iter().filter(|pattern| pattern.own.is_empty()).count() > MOST_DIAGONALS
            || width > directions + directions.div_ceil(2)
    }

    /// The same sum in at most one sheaf, which is dense.
    pub fn dense(&self, tape: &mut Tape, tangent: Tangent) -> Tangent {
        let tangent = merged(tape, tangent, 1);
        let sheaves = tangent.iter().map(|sheaf| sheaf.dense(tape, &self.space)).collect();
        merged(tape, sheaves, 1)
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
    pub fn picks(&self, side: usize) -> Picks {
        let rows = self.shape.len() - 3;
        (0..rows).chain([rows + side, rows + side + 1]).map(Pick::whole).collect()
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

/// A sheaf of the operand of `y` at `side`, spread along the axes that `y` disturbs, and its pattern in `y`.
fn arrival(tape: &mut Tape, y: Id, side: usize, sheaf: Sheaf) -> (Sheaf, Pattern) {
    let (node, from) = (&tape[y], &tape[sheaf.scale].shape);
    if node.op == Op::Move(Move::Reshape)
        && let Some(strides) = shape::reshape_strides(from, &sheaf.pattern.strides, &node.shape)
    {
        let pattern = Pattern { strides, ..sheaf.pattern.clone() };
        return (sheaf, pattern);
    }
    let mut strides = Strides::from_elem(0, node.shape.len());
    let mut disturbed = Shape::new();
    for axis in sheaf.pattern.strided_axes() {
        match node.axis_use(&tape.nodes, side, axis) {
            AxisUse::Kept(kept) | AxisUse::Placed { axis: kept, start: 0, step: 1 }
                if node.shape[kept] == from[axis] =>
            {
                strides[kept] = sheaf.pattern.strides[axis];
            }
            AxisUse::Kept(_) | AxisUse::Placed { .. } | AxisUse::Picked(_) => disturbed.push(axis),
            AxisUse::Regrouped | AxisUse::Folded | AxisUse::Indexed | AxisUse::Ordered => {
                disturbed.push(axis);
            }
        }
    }
    let sheaf = sheaf.spread(tape, &disturbed);
    let pattern = Pattern { strides, ..sheaf.pattern.clone() };
    (sheaf, pattern)
}

/// The different patterns in their order, up to one more than a tangent may have.
fn distinct<'p>(patterns: impl Iterator<Item = &'p Pattern>) -> Vec<&'p Pattern> {
    let mut found = Vec::new();
    for pattern in patterns {
        if found.len() <= MOST_PATTERNS && !found.contains(&pattern) {
            found.push(pattern);
        }
    }
    found
}

/// The same sum, in which more than `most` sheaves of one pattern have become one.
fn merged(tape: &mut Tape, mut tangent: Tangent, most: usize) -> Tangent {
    let mut sheaves = Vec::new();
    while let Some(first) = tangent.first().cloned() {
        let alike = Vec::from_iter(tangent.extract_if(.., |sheaf| sheaf.pattern == first.pattern));
        if alike.len() <= most {
            sheaves.extend(alike);
            continue;
        }
        let sum = alike.iter().fold(None, |sum, sheaf| {
            let partials = sheaf.partials(tape);
            tape.plus(sum, Some(partials))
        });
        let shape = tape.shape(first.scale);
        sheaves.push(Sheaf::of(tape, first.pattern, sum.as_slice(), &shape));
    }
    sheaves
}
