//! Who uses which part of the workspace and of scratch, and when. No two may meet.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;

use crate::diagnostic::{Verdict, require};
use crate::fusion::{BufferId, StepId, StorageId};
use crate::schedule::SweepOperand;

/// Offsets. They are wide, so that no fault can wrap around into a valid range.
pub type Offsets = Range<i128>;

/// Something that needs memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Storage(StorageId),
    /// The copies of a fold for all chunks but the first.
    Partials(BufferId),
    /// The rounding errors of a sum, and those of its partials.
    Errors(BufferId),
    PartialErrors(BufferId),
    Staging(StepId, SweepOperand),
    SweepTable(StepId),
    KernelTable(StepId),
    /// An array that stages share.
    Shared(usize),
    /// The tile of an operand of a recurrence, or of what it collects.
    Tile(usize),
}

struct Claim {
    offsets: Offsets,
    times: RangeInclusive<usize>,
}

/// The claims on one piece of memory.
#[derive(Default)]
pub struct Claims(FxHashMap<Owner, Claim>);

impl Claims {
    /// An owner keeps all between its offsets, from its first time to its last. Times come in order.
    pub fn add(&mut self, owner: Owner, offsets: Offsets, time: usize) {
        let first = Claim { offsets: offsets.clone(), times: time..=time };
        let claim = self.0.entry(owner).or_insert(first);
        claim.offsets = claim.offsets.start.min(offsets.start)..claim.offsets.end.max(offsets.end);
        claim.times = *claim.times.start()..=time;
    }

    /// What an owner has claimed so far.
    pub fn held_by(&self, owner: Owner) -> Option<&Offsets> {
        Some(&self.0.get(&owner)?.offsets)
    }

    pub fn check_apart(&self) -> Verdict {
        let mut claims: Vec<_> =
            self.0.iter().filter(|(_, claim)| !claim.offsets.is_empty()).collect();
        claims.sort_by_key(|(_, claim)| (*claim.times.start(), claim.offsets.start));
        // The latest claims on each part, by their first offsets. They are apart.
        let mut latest: BTreeMap<i128, (&Owner, &Claim)> = BTreeMap::new();
        for (owner, claim) in claims {
            while let Some((&start, &(other, earlier))) =
                latest.range(..claim.offsets.end).next_back()
                && earlier.offsets.end > claim.offsets.start
            {
                require!(earlier.times.end() < claim.times.start(), "{owner:?} overlaps {other:?}");
                latest.remove(&start);
            }
            latest.insert(claim.offsets.start, (owner, claim));
        }
        Ok(())
    }
}
