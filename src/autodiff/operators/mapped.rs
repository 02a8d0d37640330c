//! Carries a tangent through an operation that has no rule for sheaves, by mapping its rule for one direction.

use super::super::tape::Tape;
use super::super::{linear, vmap};
use super::pattern::Pattern;
use super::sheaf::Sheaf;
use super::tangent::{self, Tangent};
use crate::costs::derivatives::MOST_PATTERNS;
use crate::diagnostic::Result;
use crate::flat::{Id, Move, Op};
use crate::shape::{self, Pick, Picks, Shape, Strides};

/// A sheaf of the operand at `side`, ready for the rule.
struct Arrival {
    side: usize,
    sheaf: Sheaf,
    destination: Destination,
}

/// The sheaf of the result that arrivals add to.
#[derive(Clone, PartialEq)]
struct Destination {
    pattern: Pattern,
    /// A base that the operation leaves as it is. The rule then needs only the scale.
    base: Option<Id>,
}

/// The tangent of `y`, with one `given` for each operand and a variable of the shape `space`.
pub fn through(tape: &mut Tape, y: Id, given: Vec<Tangent>, space: &[usize]) -> Result<Tangent> {
    let mut arrivals = Vec::new();
    for (side, mut tangent) in given.into_iter().enumerate() {
        let passage = Passage::new(tape, y, side);
        let mut sheaves = Vec::from_iter(tangent.extract_if(.., |it| passage.spares(tape, it)));
        let spread = tangent.iter().map(|sheaf| passage.spread(tape, sheaf)).collect();
        sheaves.extend(tangent::compact(tape, spread, space));
        arrivals.extend(sheaves.into_iter().map(|sheaf| passage.arrival(tape, sheaf)));
    }
    gather(tape, &mut arrivals, space, tape[y].shape.len());
    let mut tangent = Vec::new();
    for destination in destinations(&arrivals) {
        tangent.extend(sheaf_at(tape, y, destination, &arrivals)?);
    }
    Ok(tangent)
}

/// Sends the arrivals to few destinations, in a result of this `rank`.
fn gather(tape: &mut Tape, arrivals: &mut [Arrival], space: &[usize], rank: usize) {
    // Where the rule runs for each direction in any case, nothing is saved by going round it.
    let is_worked = |it: &&Destination| it.base.is_none() && it.pattern.is_wide();
    let worked = destinations(arrivals).into_iter().filter(is_worked);
    let worked = Vec::from_iter(worked.map(|it| it.pattern.clone()));
    for Arrival { destination, .. } in &mut *arrivals {
        destination.base.take_if(|_| worked.contains(&destination.pattern));
    }
    if destinations(arrivals).len() > MOST_PATTERNS {
        for Arrival { sheaf, destination, .. } in arrivals {
            *sheaf = sheaf.dense(tape, space);
            *destination = Destination { pattern: Pattern::dense(space, rank), base: None };
        }
    }
}

/// What the rule of `y` makes of the arrivals with one `destination`.
fn sheaf_at(
    tape: &mut Tape,
    y: Id,
    destination: &Destination,
    arrivals: &[Arrival],
) -> Result<Option<Sheaf>> {
    let Destination { pattern, base } = destination.clone();
    let mut given = vec![None; tape[y].operands.len()];
    for arrival in arrivals.iter().filter(|it| it.destination == *destination) {
        let term = if base.is_some() { arrival.sheaf.scale } else { arrival.sheaf.partials(tape) };
        given[arrival.side] = tape.plus(given[arrival.side], Some(term));
    }
    let axes = if base.is_some() { 0 } else { pattern.own.len() };
    let result = vmap::each_row(tape, &given, axes, &|tape, rows| linear::push(tape, y, rows))?;
    Ok(result.map(|result| {
        let shape = tape.shape(y);
        Sheaf::of(tape, pattern, &[base.as_slice(), &[result]].concat(), &shape)
    }))
}

fn destinations(arrivals: &[Arrival]) -> Vec<&Destination> {
    tangent::distinct(arrivals.iter().map(|arrival| &arrival.destination))
}

/// The way from the operand of `y` at `side` to `y`.
struct Passage {
    y: Id,
    side: usize,
    /// For each axis of the operand: the one of `y` that it is, unless `y` disturbs it.
    kept: Vec<Option<usize>>,
}

impl Passage {
    fn new(tape: &Tape, y: Id, side: usize) -> Passage {
        let node = &tape[y];
        let from = &tape[node.operands[side]].shape;
        let kept = |axis: usize| node.kept_axis(&tape.nodes, side, axis);
        Passage { y, side, kept: (0..from.len()).map(kept).collect() }
    }

    /// Whether the operation leaves the sheaf's base as it is.
    fn spares(&self, tape: &mut Tape, sheaf: &Sheaf) -> bool {
        let disturbed = (0..self.kept.len()).filter(|&axis| self.kept[axis].is_none());
        sheaf.has_one_base_along(tape, &Shape::from_iter(disturbed))
    }

    /// The picks that show, in the shape of `y`, what is the same along all that is disturbed.
    fn picks(&self) -> Picks {
        self.kept.iter().map(|kept| kept.map_or(Pick::fixed(0), Pick::whole)).collect()
    }

    /// The sheaf with only such strides as can pass.
    fn spread(&self, tape: &mut Tape, sheaf: &Sheaf) -> Sheaf {
        let can_pass =
            |axis: usize| self.kept[axis].is_some() || self.reshaped(tape, sheaf).is_some();
        let disturbed =
            Shape::from_iter(sheaf.pattern.strided_axes().filter(|&axis| !can_pass(axis)));
        sheaf.spread(tape, &disturbed)
    }

    fn arrival(&self, tape: &mut Tape, sheaf: Sheaf) -> Arrival {
        let to = tape.shape(self.y);
        let mut pattern = sheaf.pattern.viewed(&self.picks(), &to);
        pattern.strides = self.reshaped(tape, &sheaf).unwrap_or(pattern.strides);
        let base = self.spares(tape, &sheaf).then(|| sheaf.viewed(tape, &self.picks(), &to).base);
        Arrival { side: self.side, sheaf, destination: Destination { pattern, base } }
    }

    /// The strides of the sheaf in `y`, if that is a reshape which they can follow.
    fn reshaped(&self, tape: &Tape, sheaf: &Sheaf) -> Option<Strides> {
        let node = Some(&tape[self.y]).filter(|node| node.op == Op::Move(Move::Reshape))?;
        shape::reshape_strides(&tape[sheaf.scale].shape, &sheaf.pattern.strides, &node.shape)
    }
}
