//! The rules that a plan must keep. Debug builds check them.

use rustc_hash::FxHashSet;

use super::{Access, BufferId, Plan, Step, Storage, Work};
use crate::diagnostic::{Error, Verdict, require};
use crate::flat::Flat;
use crate::shape::{self, Shape};

impl Plan {
    /// Checks that each step runs once, stays inside its buffers, and reads only what has been written.
    pub fn verify(&self, flat: &Flat) -> Result<(), Error> {
        self.check_steps(flat).map_err(|fault| Error::malformed("plan", fault))
    }

    fn check_steps(&self, flat: &Flat) -> Verdict {
        let is_given =
            |storage: &Storage| matches!(storage, Storage::Input(_) | Storage::Constants);
        let mut is_filled: Vec<bool> = self.storages.iter().map(is_given).collect();
        let mut runs = vec![0; self.steps.len()];
        for &id in self.groups.iter().flat_map(|group| &group.steps) {
            runs[id.0] += 1;
            self.check_step(flat, &self[id], &is_filled)
                .map_err(|fault| format!("step {} {fault}", id.0))?;
            for write in &self[id].writes {
                is_filled[self[write.access.buffer].storage.0] = true;
            }
        }
        require!(runs.iter().all(|&count| count == 1), "a step is not in exactly one group");
        Ok(())
    }

    fn check_step(&self, flat: &Flat, step: &Step, is_filled: &[bool]) -> Verdict {
        let (reads, writes) = match &step.work {
            Work::Sweep(expression) => (step.reads.len(), expression.results.len()),
            Work::Matmul => (2, 1),
        };
        require!(step.reads.len() == reads && step.writes.len() == writes, "lacks an operand");
        let read: FxHashSet<BufferId> = step.reads.iter().map(|read| read.buffer).collect();
        for &buffer in &read {
            require!(is_filled[self[buffer].storage.0], "reads {buffer:?} before it is written");
        }
        for buffer in step.writes.iter().map(|write| write.access.buffer) {
            require!(!read.contains(&buffer), "both reads and writes {buffer:?}");
        }
        for access in step.accesses() {
            require!(self.stays_inside(flat, step, access), "strays from {:?}", access.buffer);
        }
        Ok(())
    }

    fn stays_inside(&self, flat: &Flat, step: &Step, access: &Access) -> bool {
        let mut counts = Shape::from_slice(&step.domain);
        for window in &access.windows {
            if window.end() > step.domain[window.axis] {
                return false;
            }
            counts[window.axis] = window.count;
        }
        if let Some(index) = &access.index {
            let array = &self.indices[index.array];
            if !shape::picks_fit(&index.picks, &flat[array.node].shape, &counts) {
                return false;
            }
            if array.extent == 0 {
                // No index can pass its check, so the step never runs.
                return true;
            }
            counts.push(array.extent);
        }
        shape::picks_fit(&access.picks, &self[access.buffer].shape, &counts)
    }
}
