//! Whether a value that an earlier sweep computed in place is computed again, or stored by that sweep.

use gradfuse_jit::ir::{Instruction, Value};
use rustc_hash::FxHashSet;

use super::body::Writer;
use super::position::Position;
use super::{Access, BufferId, Destination, Reason, Work, primitives};
use crate::flat::{Id, Op};

/// A value with this many elements does not stay in cache from one sweep to the next.
pub const OUT_OF_CACHE: usize = 1 << 18;

/// The most work that is repeated rather than stored, and what a full-size load counts as.
struct Budget {
    limit: u32,
    load: u32,
}

const IN_CACHE: Budget = Budget { limit: 3, load: 1 };
const THROUGH_MEMORY: Budget = Budget { limit: 45, load: 15 };
const OVERSIZED: Budget = Budget { limit: 2000, load: 1 };

/// The latest sweep that computed a value in place, at its own position.
#[derive(Clone, Copy)]
pub struct Computed {
    pub step: usize,
    pub value: Value,
    pub buffer: Option<BufferId>,
}

impl Writer<'_> {
    /// How much work it is worth to avoid storing what `step` computed for the current sweep.
    fn budget(&self, step: usize) -> &'static Budget {
        let size: usize = self.sweep.domain.iter().product();
        match self.groups {
            Some(groups)
                if groups[step] != groups[self.plan.steps.len()] && size >= OUT_OF_CACHE =>
            {
                if size > self.placement.oversized { &OVERSIZED } else { &THROUGH_MEMORY }
            }
            _ => &IN_CACHE,
        }
    }

    /// The buffer to read `id` from, if an earlier sweep computed it and it is too costly to repeat.
    pub fn reuse(&mut self, id: Id) -> Option<BufferId> {
        let earlier =
            *self.computed.get(&id).filter(|earlier| earlier.step != self.plan.steps.len())?;
        if let Some(buffer) = self.kept(id) {
            return Some(buffer);
        }
        if self.is_within(id, self.budget(earlier.step)) {
            return None;
        }
        let buffer = earlier.buffer.unwrap_or_else(|| self.store_in_earlier_sweep(id, earlier));
        self.computed.insert(id, Computed { buffer: Some(buffer), ..earlier });
        Some(buffer)
    }

    /// The buffer that `id` is already stored in for reuse, if reading that costs nothing more.
    fn kept(&self, id: Id) -> Option<BufferId> {
        let earlier = self.computed.get(&id)?;
        earlier.buffer.filter(|_| self.budget(earlier.step).limit == IN_CACHE.limit)
    }

    /// Whether computing `id` from what the sweep has, or can read, fits the budget.
    fn is_within(&self, id: Id, budget: &Budget) -> bool {
        let (mut open, mut seen, mut spent) = (vec![id], FxHashSet::default(), 0);
        while let Some(next) = open.pop() {
            let is_at_hand =
                self.computed.get(&next).is_some_and(|known| known.step == self.plan.steps.len());
            if is_at_hand || !seen.insert(next) {
                continue;
            }
            let node = &self.flat[next];
            if self.placement.buffer_of[next.index()].is_some() || self.kept(next).is_some() {
                spent += if node.size() < self.flat[id].size() { 0 } else { budget.load };
            } else {
                spent += primitives::cost(&node.op);
                open.extend(node.operands.iter().filter(|_| !matches!(node.op, Op::Take { .. })));
            }
            if spent > budget.limit {
                return false;
            }
        }
        true
    }

    fn store_in_earlier_sweep(&mut self, id: Id, earlier: Computed) -> BufferId {
        let shape = &self.flat[id].shape;
        let buffer = self.plan.add_temporary(id, shape, Reason::Reused);
        let step = &mut self.plan.steps[earlier.step];
        step.writes.push(Destination {
            access: Access::plain(buffer, Position::identity(shape).picks),
            fold: None,
        });
        if let Work::Sweep(body) = &mut step.work {
            let mut value = earlier.value;
            if body.is_mask(value) {
                let [one, zero] = [1f64, 0.0]
                    .map(|number| body.push(Instruction::Constant(number.to_bits()), id));
                value = body.push(Instruction::Select(value, one, zero), id);
            }
            body.results.push(value);
        }
        buffer
    }
}
