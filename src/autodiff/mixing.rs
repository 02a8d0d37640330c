//! Finds the nodes that depend on a target element by element, where jets can stand for its gradient.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::table::Table;
use super::tape::Tape;
use crate::flat::{AxisUse, Id, Move, Op};
use crate::shape::{self, Pick, Picks, Shape};

/// Which elements of a target each element of a node may see.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dependence {
    /// The target's shape, or one that it was reshaped to as a whole.
    pub seen_as: Shape,
    /// For each axis of that: the one position along it that an element sees, in terms of the
    /// element's own position, or `None` where it may see several.
    pub picks: SmallVec<[Option<Pick>; 2]>,
    /// The node, or one on the way to it, sees the target in another shape than its own.
    pub was_reshaped: bool,
}

/// How the nodes so far asked about depend on each target. Nested derivatives ask about most of them again.
#[derive(Default)]
pub struct Dependences {
    /// For each target: the position in `distinct` of each node's dependence, or `INDEPENDENT`.
    tables: FxHashMap<Id, Table>,
    entries: usize,
    distinct: Vec<Dependence>,
    positions: FxHashMap<Dependence, u32>,
}

const INDEPENDENT: u32 = u32::MAX - 1;
/// With more entries than this, all are forgotten.
const MOST_ENTRIES: usize = 1 << 24;

impl Dependence {
    /// Each element of the shape `of` sees its counterpart in `seen_as`, which has the same long axes.
    fn identity(seen_as: &[usize], of: &[usize]) -> Dependence {
        Dependence {
            seen_as: seen_as.into(),
            picks: shape::unit_axes(seen_as, of).into_iter().map(Some).collect(),
            was_reshaped: false,
        }
    }

    /// The picks, unless an axis other than the `columns` is mixed. Those are taken to have extent 1.
    pub fn unmixed(&self, columns: &[usize]) -> Option<Picks> {
        let pick =
            |(axis, &pick)| if columns.contains(&axis) { Some(Pick::fixed(0)) } else { pick };
        self.picks.iter().enumerate().map(pick).collect()
    }

    fn agreed(mut self, other: Dependence) -> Dependence {
        if self.seen_as != other.seen_as {
            self.picks.fill(None);
        }
        self.was_reshaped |= other.was_reshaped;
        for (pick, other) in self.picks.iter_mut().zip(other.picks) {
            *pick = pick.filter(|&pick| Some(pick) == other);
        }
        self
    }

    /// The dependence that `id` has through its operand at `side`, given that operand's (`self`).
    fn through(&self, tape: &Tape, id: Id, side: usize, target: &[usize]) -> Dependence {
        let from = &tape[tape[id].operands[side]].shape;
        let to = &tape[id].shape;
        let is_same = |a: &[usize], b: &[usize]| shape::squeeze(a) == shape::squeeze(b);
        if tape[id].op == Op::Move(Move::Reshape)
            && is_same(from, &self.seen_as)
            && self.picks == Dependence::identity(&self.seen_as, from).picks
        {
            let seen_as = if is_same(target, to) { target } else { to };
            let was_reshaped = self.was_reshaped || seen_as != target;
            return Dependence { was_reshaped, ..Dependence::identity(seen_as, to) };
        }
        let picks = self.picks.iter().zip(&self.seen_as);
        let picks = picks.map(|(&pick, &extent)| carry(tape, id, side, pick?, extent)).collect();
        Dependence { seen_as: self.seen_as.clone(), picks, was_reshaped: self.was_reshaped }
    }
}

impl Dependences {
    /// The dependence of a node that [`learn`] has been to, if it has one.
    pub fn of(&self, id: Id, target: Id) -> Option<&Dependence> {
        self.distinct.get(self.tables.get(&target)?.get(id)? as usize)
    }

    fn position(&mut self, dependence: Dependence) -> u32 {
        *self.positions.entry(dependence).or_insert_with_key(|dependence| {
            self.distinct.push(dependence.clone());
            self.distinct.len() as u32 - 1
        })
    }

    /// The entry for `id`, given the `table` with those of its operands.
    fn entry(&mut self, tape: &Tape, table: &Table, id: Id, target: Id) -> u32 {
        let node = &tape[id];
        let whole = &tape[target].shape;
        if id == target {
            return self.position(Dependence::identity(whole, whole));
        }
        let entry = |side: usize| Some((side, table.get(node.operands[side])?));
        let sides = node.differentiated().filter_map(entry).filter(|side| side.1 != INDEPENDENT);
        let Some((_, first)) = sides.clone().next() else { return INDEPENDENT };
        let is_unchanged = |(side, entry)| {
            entry == first && shape::is_same(&tape[node.operands[side]].shape, &node.shape)
        };
        if matches!(node.op, Op::Map(_) | Op::Calculus(_)) && sides.clone().all(is_unchanged) {
            return first;
        }
        let through = |(side, entry)| self.distinct[entry as usize].through(tape, id, side, whole);
        let dependence = sides.map(through).reduce(Dependence::agreed);
        dependence.map_or(INDEPENDENT, |dependence| self.position(dependence))
    }
}

/// Has the tape find how the `results`, and all nodes on the way to them, depend on `target`.
pub fn learn(tape: &mut Tape, results: impl IntoIterator<Item = Id>, target: Id) {
    let mut known = std::mem::take(&mut tape.dependences);
    if known.entries > MOST_ENTRIES {
        known = Dependences::default();
    }
    let mut table = known.tables.remove(&target).unwrap_or_default();
    let new = tape.walk(results, |tape, id| !table.contains(id) && tape.may_depend(id, target));
    known.entries += new.len() + Table::LEAST_ENTRIES;
    for id in new {
        table.set(id, known.entry(tape, &table, id, target));
    }
    known.tables.insert(target, table);
    tape.dependences = known;
}

/// How `y` depends on `target`, if it does.
fn dependence(tape: &mut Tape, y: Id, target: Id) -> Option<Dependence> {
    learn(tape, [y], target);
    tape.dependences.of(y, target).cloned()
}

/// Whether each element of the gradient `y` sees at most its own element of `target`.
pub fn is_diagonal(tape: &mut Tape, y: Id, target: Id) -> bool {
    let is_in_place = |(axis, pick): (usize, &Option<Pick>)| {
        pick.is_some_and(|pick| pick.axis.is_none() || pick == Pick::whole(axis))
    };
    dependence(tape, y, target).is_none_or(|found| {
        found.seen_as == tape[target].shape && found.picks.iter().enumerate().all(is_in_place)
    })
}

/// If each element of `y` sees one element of `target`: the same element of `rates`, which has the shape
/// of `target`.
pub fn seen_by(tape: &mut Tape, y: Id, target: Id, rates: Id) -> Option<Id> {
    let found = dependence(tape, y, target)?;
    let picks = found.unmixed(&[])?;
    let to = tape.shape(y);
    let rates = tape.reshape(rates, &found.seen_as);
    Some(tape.view(rates, picks, &to))
}

/// A pick of the operand of `id` at `side`, along an axis of this `extent`, in terms of `id` itself.
fn carry(tape: &Tape, id: Id, side: usize, pick: Pick, extent: usize) -> Option<Pick> {
    let Some(axis) = pick.axis else { return Some(pick) };
    match tape[id].axis_use(&tape.nodes, side, axis) {
        AxisUse::Kept(kept) => Some(Pick { axis: Some(kept), ..pick }),
        AxisUse::Picked(outer) => Some(pick.then(outer)),
        AxisUse::Placed { axis, start, step } => {
            let place = Pick { axis: Some(axis), start, step };
            spread(pick, place, tape[id].shape[axis], extent)
        }
        AxisUse::Regrouped | AxisUse::Folded | AxisUse::Indexed | AxisUse::Ordered => None,
    }
}

/// `pick`, continued over all `length` positions of the axis that it is embedded in at `place`, if it
/// then stays inside `extent`. The zeros in the gaps see nothing, so any position will do for them.
fn spread(pick: Pick, place: Pick, length: usize, extent: usize) -> Option<Pick> {
    let step = (pick.step % place.step == 0).then(|| pick.step / place.step)?;
    let start = pick.start - step * place.start;
    let ends = [start, start.saturating_add(step.saturating_mul(length as isize - 1))];
    let stays_inside = ends.iter().all(|end| (0..extent as isize).contains(end));
    stays_inside.then_some(Pick { axis: place.axis, start, step })
}
