//! Whether a value that an earlier sweep computed in place is computed again, or stored by that sweep.

use rustc_hash::FxHashSet;

use super::position::Position;
use super::writer::{Computed, StepWriter};
use super::{Access, BufferId, Destination, Reason, Standing, Work, cost};
use crate::costs::storing::{
    Budget, FROM_SMALLER, IN_CACHE, OUT_OF_CACHE, OVERSIZED, THROUGH_MEMORY,
};
use crate::flat::Id;

impl StepWriter<'_> {
    /// How much work it is worth to avoid storing what `step` computed for the current sweep.
    fn budget(&self, step: usize) -> &'static Budget {
        let size: usize = self.sweep.domain.iter().product();
        let goes_through_memory = self.standings.is_some_and(|standings| {
            let Standing { group, fills_cache } = standings[step];
            group != standings[self.current_step()].group && (fills_cache || size >= OUT_OF_CACHE)
        });
        if !goes_through_memory {
            &IN_CACHE
        } else if size > self.placement.oversized {
            &OVERSIZED
        } else {
            &THROUGH_MEMORY
        }
    }

    /// The buffer to read `id` from, if an earlier sweep computed it and it is too costly to repeat.
    pub fn reuse(&mut self, id: Id) -> Option<BufferId> {
        let earlier =
            *self.computed.get(&id).filter(|earlier| earlier.step != self.current_step())?;
        if let Some(buffer) = self.kept(id) {
            return Some(buffer);
        }
        if self.is_within(id, self.budget(earlier.step)) || self.is_within(id, &FROM_SMALLER) {
            return None;
        }
        let buffer = earlier.buffer.unwrap_or_else(|| self.store_in_earlier_sweep(id, earlier));
        self.computed.insert(id, Computed { buffer: Some(buffer), ..earlier });
        Some(buffer)
    }

    /// The buffer that `id` is already stored in for reuse, if reading that costs nothing more.
    fn kept(&self, id: Id) -> Option<BufferId> {
        let earlier = self.computed.get(&id)?;
        earlier.buffer.filter(|_| *self.budget(earlier.step) == IN_CACHE)
    }

    /// Whether computing `id` from what the sweep has, or can read, fits the budget.
    fn is_within(&self, id: Id, budget: &Budget) -> bool {
        let mut open = vec![id];
        let mut seen = FxHashSet::default();
        let mut spent = 0;
        while let Some(next) = open.pop() {
            let is_at_hand =
                self.computed.get(&next).is_some_and(|known| known.step == self.current_step());
            if is_at_hand || !seen.insert(next) {
                continue;
            }
            let node = &self.flat[next];
            if self.placement.buffer_of[next.index()].is_some() || self.kept(next).is_some() {
                spent += if node.size() < self.flat[id].size() { 0 } else { budget.load };
            } else {
                spent += node.op.cost();
                open.extend(cost::operands_in_place(node));
            }
            if spent > budget.limit {
                return false;
            }
        }
        true
    }

    fn store_in_earlier_sweep(&mut self, id: Id, earlier: Computed) -> BufferId {
        let shape = &self.flat[id].shape;
        let buffer = self.plan.add_temporary(self.flat, id, Reason::Reused);
        let step = &mut self.plan.steps[earlier.step];
        step.writes.push(Destination {
            access: Access::plain(buffer, Position::identity(shape).picks),
            fold: None,
        });
        if let Work::Sweep(expression) = &mut step.work {
            let mut value = earlier.value;
            if expression.is_mask(value) {
                value = value.to_number(|instruction| expression.push(instruction, id));
            }
            expression.results.push(value);
        }
        buffer
    }
}
