//! The rules that a plan must keep. Debug builds check them.

use gradfuse_jit::ir::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Access, BufferId, Group, Plan, Step, Storage, StorageId, Work};
use crate::diagnostic::{Error, Verdict, require};
use crate::flat::Flat;
use crate::shape::{self, Shape};

impl Plan {
    /// Checks that each step runs once, stays inside its buffers and reads only what has been written,
    /// and that the outputs are written whole.
    pub fn verify(&self, flat: &Flat) -> Result<(), Error> {
        let verdict = self.check_steps(flat).and_then(|()| self.check_outputs(flat));
        let verdict =
            verdict.and_then(|()| self.groups.iter().try_for_each(|group| self.check_rows(group)));
        verdict.map_err(|fault| Error::malformed("plan", fault))
    }

    fn check_steps(&self, flat: &Flat) -> Verdict {
        let is_given = |storage: &Storage| {
            matches!(storage, Storage::Input(_) | Storage::Constants | Storage::Positions(_))
        };
        let mut is_written: Vec<bool> = self.storages.iter().map(is_given).collect();
        for array in self.indices.iter().filter(|array| array.is_given) {
            is_written[self[array.buffer].storage.0] = true;
        }
        let mut runs = vec![0; self.steps.len()];
        for &id in self.groups.iter().flat_map(|group| &group.steps) {
            runs[id.0] += 1;
            self.check_step(flat, &self[id], &is_written)
                .map_err(|fault| format!("step {} {fault}", id.0))?;
            for write in &self[id].writes {
                is_written[self[write.access.buffer].storage.0] = true;
            }
        }
        require!(runs.iter().all(|&count| count == 1), "a step is not in exactly one group");
        Ok(())
    }

    fn check_step(&self, flat: &Flat, step: &Step, is_written: &[bool]) -> Verdict {
        let has_operands = match &step.work {
            Work::Sweep(expression) => {
                let is_missing = |it: &Instruction| matches!(*it, Instruction::Read(read) if read as usize >= step.reads.len());
                step.writes.len() == expression.results.len()
                    && !expression.instructions.iter().any(is_missing)
            }
            Work::Matmul => step.reads.len().is_multiple_of(2) && step.writes.len() == 1,
            Work::Routine { cores, .. } => {
                cores.len() == step.reads.len() + 1 && step.writes.len() == 1
            }
        };
        require!(has_operands, "lacks an operand");
        let read: FxHashSet<BufferId> = step.reads.iter().map(|read| read.buffer).collect();
        for buffer in read.iter().copied().chain(self.index_buffers(step)) {
            require!(is_written[self[buffer].storage.0], "reads {buffer:?} before it is written");
        }
        for buffer in step.writes.iter().map(|write| write.access.buffer) {
            require!(!read.contains(&buffer), "both reads and writes {buffer:?}");
        }
        for access in step.accesses() {
            require!(self.stays_inside(flat, step, access), "strays from {:?}", access.buffer);
        }
        Ok(())
    }

    /// An output starts uninitialised, so the buffers written in it must add up to all of it.
    fn check_outputs(&self, flat: &Flat) -> Verdict {
        let mut written = vec![0; flat.outputs.len()];
        for write in self.steps.iter().flat_map(|step| &step.writes) {
            let buffer = &self[write.access.buffer];
            if let Storage::Output(position) = self.storages[buffer.storage.0] {
                written[position] += buffer.size();
            }
        }
        for (position, &id) in flat.outputs.iter().enumerate() {
            require!(
                written[position] == flat[id].size(),
                "output {position} is not written whole"
            );
        }
        Ok(())
    }

    /// Other rows of what a group writes may be another thread's, or not exist yet.
    fn check_rows(&self, group: &Group) -> Verdict {
        let mut written: FxHashMap<StorageId, Vec<_>> = FxHashMap::default();
        for (&id, &axis) in group.steps.iter().zip(&group.row_axes) {
            let step = &self[id];
            require!(step.float == self[group.steps[0]].float, "step {} has another dtype", id.0);
            let is_checked = |buffer: BufferId| !written.contains_key(&self[buffer].storage);
            require!(
                self.index_buffers(step).all(is_checked),
                "step {} is early for its indices",
                id.0
            );
            for read in &step.reads {
                let read_rows = self.rows_of(step, read, axis);
                let is_same = |&(buffer, rows): &(BufferId, Option<usize>)| {
                    let reshaped = |rows| {
                        shape::reshaped_axis(&self[buffer].shape, rows, &self[read.buffer].shape)
                    };
                    read_rows.is_some() && rows.and_then(reshaped) == read_rows
                };
                let mut writes = written.get(&self[read.buffer].storage).into_iter().flatten();
                require!(
                    writes.all(is_same),
                    "step {} reads other rows of {:?}",
                    id.0,
                    read.buffer
                );
            }
            for access in step.writes.iter().map(|write| &write.access) {
                let rows = self.rows_of(step, access, axis);
                written.entry(self[access.buffer].storage).or_default().push((access.buffer, rows));
            }
        }
        Ok(())
    }

    /// The axis of an access's buffer that is exactly `axis` of the step's domain.
    fn rows_of(&self, step: &Step, access: &Access, axis: usize) -> Option<usize> {
        if access.windows.iter().any(|window| window.axis == axis) {
            return None;
        }
        let mut picks = access.picks.iter().zip(&self[access.buffer].shape);
        picks.position(|(pick, &extent)| pick.whole_axis(extent, &step.domain) == Some(axis))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::{DType, ElementType};
    use crate::fusion::{Fusing, Request};
    use crate::lower::{InputType, Outline, lower};
    use crate::shape::Pick;
    use crate::{autodiff, fusion, syntax};

    /// Plants a fault in a group of two steps, whose second reads the sums of the first.
    fn assert_caught(plant: impl Fn(&mut Plan), words: &str) {
        let source = syntax::parse("test", "x / sum(x, axis=1, keepdims=True)").unwrap();
        let shape = Shape::from_slice(&[100, 8]);
        let strides = vec![shape::standard_strides(&shape)];
        let inputs = [InputType { element: ElementType::F32, shape }];
        let lowered = lower(&source, &Outline::new(&source), &inputs, DType::F32);
        let flat = autodiff::expand(&lowered.unwrap(), autodiff::Care::Fast).unwrap().flat;
        let given = fusion::Given { element: ElementType::F32, strides: strides[0].clone() };
        let request = Request {
            inputs: vec![[given.clone(), given]],
            output_strides: strides,
            fusing: Fusing::WhereItPays,
        };
        let mut plan = fusion::plan(&flat, &request).unwrap();
        plan.verify(&flat).unwrap();
        plant(&mut plan);
        let message = plan.verify(&flat).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }

    #[test]
    fn a_read_of_another_row_of_the_group_is_caught() {
        assert_caught(|plan| plan.steps[1].reads[1].picks[0] = Pick::fixed(3), "reads other rows");
    }

    #[test]
    fn steps_out_of_order_are_caught() {
        assert_caught(|plan| plan.groups[0].steps.reverse(), "before it is written");
    }

    #[test]
    fn a_read_past_its_buffer_is_caught() {
        assert_caught(|plan| plan.steps[0].reads[0].picks[1].start = 1, "strays from");
    }

    #[test]
    fn an_output_that_no_step_writes_is_caught() {
        let plant = |plan: &mut Plan| {
            plan.steps.pop();
            plan.groups[0].steps.pop();
        };
        assert_caught(plant, "output 0 is not written whole");
    }
}
