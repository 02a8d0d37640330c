//! The jets of loops. The jet of a carry is another carry, whose next value is the jet of the first one's.
//!
//! A loop is opened once for all its jets, so inside it they cost what they would in any graph.

use rustc_hash::FxHashMap;

use super::{Expansion, Jets, Key, Waiting};
use crate::autodiff::orders::Orders;
use crate::autodiff::tape::{Calculus, Tape};
use crate::flat::loops::{Binding, OpenLoop, Opened, SharedLoop, Wanted};
use crate::flat::{Id, Operands};

#[derive(Default)]
pub struct Loops {
    opened: FxHashMap<(SharedLoop<Calculus>, Operands), Opened>,
    /// The slot of each jet of a carry.
    carries: FxHashMap<Key, Id>,
    /// Those of each loop that have no first and next value yet.
    unbound: FxHashMap<OpenLoop, Vec<Key>>,
}

impl Jets {
    /// The jet of `y`, which is the result at this position of the loop `of`.
    pub(super) fn of_result(
        &mut self,
        tape: &mut Tape,
        y: Id,
        (of, result): (SharedLoop<Calculus>, usize),
        orders: &Orders,
    ) -> Expansion {
        let entry = self.loops.opened.entry((of, tape[y].operands.clone()));
        let opened = entry.or_insert_with_key(|(of, operands)| tape.open_loop(of, operands));
        let (open, wanted) = (opened.open, opened.result(result));
        let Some(jet) = self.get(tape, wanted.value(), orders)? else { return Ok(None) };
        self.bind_carries(tape, open)?;
        let wanted = match wanted {
            Wanted::Last(of) => {
                Wanted::Last(self.loops.carries[&Key { of, orders: orders.clone() }])
            }
            Wanted::Collected(_) => Wanted::Collected(jet),
        };
        Ok(tape.close_loop(open, &[wanted]).pop())
    }

    /// The jet of the slot `y` of the loop `open`.
    pub(super) fn of_slot(
        &mut self,
        tape: &mut Tape,
        y: Id,
        open: OpenLoop,
        orders: &Orders,
    ) -> Expansion {
        if let Some(Binding::Row(array)) = tape.binding(open, y) {
            return Ok(self.get(tape, array, orders)?.map(|jet| tape.row(open, jet)));
        }
        let seeds = orders.iter().map(|along| self.motion(along.direction).seed);
        let slot = tape.slot_like(open, y, &Vec::from_iter(seeds.chain([y])));
        let key = Key { of: y, orders: orders.clone() };
        self.loops.carries.insert(key.clone(), slot);
        self.loops.unbound.entry(open).or_default().push(key);
        Ok(Some(slot))
    }

    /// Gives each jet of a carry its first and its next value, which may take the jets of further carries.
    fn bind_carries(&mut self, tape: &mut Tape, open: OpenLoop) -> Result<(), Waiting> {
        let mut unbound = self.loops.unbound.remove(&open).unwrap_or_default();
        unbound.retain(|key| {
            let Some(Binding::Carry { first, next }) = tape.binding(open, key.of) else {
                return true;
            };
            let [Ok(first), Ok(next)] = [first, next].map(|id| self.get(tape, id, &key.orders))
            else {
                return true;
            };
            let [first, next] = [first, next].map(|jet| jet.unwrap_or_else(|| tape.constant(0.0)));
            tape.bind(open, self.loops.carries[key], Binding::Carry { first, next });
            false
        });
        if unbound.is_empty() {
            return Ok(());
        }
        self.loops.unbound.insert(open, unbound);
        Err(Waiting)
    }
}
