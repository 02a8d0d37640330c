//! Finds the nodes that depend on a target element by element, where jets can stand for its gradient.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tape::Tape;
use crate::flat::{AxisUse, Id, Move, Op};
use crate::shape::{self, Pick, Picks, Shape};

/// Which elements of a target each element of a node may see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// The target's shape, or one that it was reshaped to as a whole.
    pub seen_as: Shape,
    /// For each axis of that: the one position along it that an element sees, in terms of the
    /// element's own position, or `None` where it may see several.
    pub picks: SmallVec<[Option<Pick>; 2]>,
}

impl Dependence {
    /// Each element of the shape `of` sees its counterpart in `seen_as`, which has the same long axes.
    fn identity(seen_as: &[usize], of: &[usize]) -> Dependence {
        Dependence {
            seen_as: seen_as.into(),
            picks: shape::unit_axes(seen_as, of).into_iter().map(Some).collect(),
        }
    }

    /// The picks, unless an axis other than `columns` is mixed. That one is taken to have extent 1.
    pub fn unmixed(&self, columns: Option<usize>) -> Option<Picks> {
        let pick = |(axis, &pick)| if Some(axis) == columns { Some(Pick::fixed(0)) } else { pick };
        self.picks.iter().enumerate().map(pick).collect()
    }

    fn agreed(mut self, other: Dependence) -> Dependence {
        if self.seen_as != other.seen_as {
            self.picks.fill(None);
        }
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
            && *self == Dependence::identity(&self.seen_as, from)
        {
            return Dependence::identity(if is_same(target, to) { target } else { to }, to);
        }
        let picks = self.picks.iter().zip(&self.seen_as);
        let picks = picks.map(|(&pick, &extent)| carry(tape, id, side, pick?, extent)).collect();
        Dependence { seen_as: self.seen_as.clone(), picks }
    }
}

/// How `y` depends on `target`, if it does.
fn dependence(tape: &mut Tape, y: Id, target: Id) -> Option<Dependence> {
    let cone = tape.cone([y], &[target]);
    dependences(tape, &cone, target).remove(&y)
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
    let picks = found.unmixed(None)?;
    let to = tape.shape(y);
    let rates = tape.reshape(rates, &found.seen_as);
    Some(tape.view(rates, picks, &to))
}

/// How each node of `cone` (sorted) depends on `target`. Those that do not are left out.
pub fn dependences(tape: &Tape, cone: &[Id], target: Id) -> FxHashMap<Id, Dependence> {
    let mut found = FxHashMap::default();
    let whole = &tape[target].shape;
    found.insert(target, Dependence::identity(whole, whole));
    for &id in cone.iter().filter(|&&id| id > target) {
        let node = &tape[id];
        let sides = node.differentiable();
        let through = sides.filter_map(|side| {
            Some(found.get(&node.operands[side])?.through(tape, id, side, whole))
        });
        if let Some(dependence) = through.reduce(Dependence::agreed) {
            found.insert(id, dependence);
        }
    }
    found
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
        AxisUse::Regrouped | AxisUse::Folded | AxisUse::Indexed => None,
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
