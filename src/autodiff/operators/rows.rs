//! Proves that each row of a value sees only the same row of a target, or finds what may mix them.

use rustc_hash::FxHashMap;

use super::super::tape::Tape;
use super::sight::Sight;
use crate::flat::{Id, Move, Op};

/// The sight of a node, unless its rows may have mixed, and the node that last moved or mixed them.
#[derive(Clone)]
struct Finding {
    sight: Option<Sight>,
    cause: Id,
}

/// The node through which `y` may see other rows of `target`, along one of their first `batch` axes.
pub fn mixer(tape: &mut Tape, y: Id, target: Id, batch: usize) -> Option<Id> {
    let cone = tape.cone([y], &[target]);
    let mut axes = (0..batch).filter(|&axis| tape[target].shape[axis] > 1);
    axes.find_map(|axis| {
        let attempt = |rows| {
            Proof { tape, rows, known: FxHashMap::default() }.mixer(&cone, [y, target], axis)
        };
        let suspect = attempt(None)?;
        // The zeros around an embedded row see nothing, so they can be said to see that row or their own.
        attempt(Some(tape[target].shape[axis])).and(Some(suspect))
    })
}

struct Proof<'t> {
    tape: &'t Tape,
    /// The number of rows, if one that is embedded at its own position is taken to be among the others.
    rows: Option<usize>,
    known: FxHashMap<Id, Finding>,
}

impl Proof<'_> {
    fn mixer(mut self, cone: &[Id], [y, target]: [Id; 2], axis: usize) -> Option<Id> {
        let sight = Some(Sight::along(axis, &self.tape[target].shape));
        self.known.insert(target, Finding { sight, cause: target });
        for &id in cone.iter().filter(|&&id| id != target) {
            self.known.extend(self.finding(id).map(|finding| (id, finding)));
        }
        let Finding { sight, cause } = self.known.remove(&y)?;
        let cause = if cause == target { y } else { cause };
        (sight != Some(Sight::along(axis, &self.tape[y].shape))).then_some(cause)
    }

    /// That of `id`, if any of its operands has one.
    fn finding(&self, id: Id) -> Option<Finding> {
        let node = &self.tape[id];
        let known = node
            .differentiated()
            .filter_map(|side| Some((side, self.known.get(&node.operands[side])?)));
        let mut sights = Vec::new();
        for (side, earlier) in known.clone() {
            let Some(sight) = &earlier.sight else { return Some(earlier.clone()) };
            sights.push((side, sight));
        }
        let earlier = known.map(|(_, earlier)| earlier.cause).max()?;
        let sight = Sight::of_result(self.tape, id, &sights, self.rows);
        let (side, before) = sights[0];
        let from = &self.tape[node.operands[side]].shape;
        let has_moved = sight.as_ref().is_none_or(|it| !it.is_like(&node.shape, before, from));
        let can_move = !matches!(node.op, Op::Map(_) | Op::Calculus(_) | Op::Move(Move::Reshape));
        Some(Finding { sight, cause: if has_moved && can_move { id } else { earlier } })
    }
}
