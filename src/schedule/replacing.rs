//! Finds the outputs that cannot be written straight over the inputs that they replace.
//!
//! One can if each element of those inputs is read for the last time before it is written, whatever the
//! order of chunks and tiles is.

use super::arrays::Layouts;
use crate::fusion::{Access, Plan, Step, Storage, Work};
use crate::shape::{self, Strides};

/// An access to an array that is both an input and an output.
struct Use<'a> {
    /// The position of its group, and then that of its step in the group.
    time: (usize, usize),
    row_axis: Option<usize>,
    step: &'a Step,
    access: &'a Access,
    is_fold: bool,
}

/// The outputs that are to be in place, but which `plan` writes while it still needs what they hold.
pub fn written_too_early(plan: &Plan, layouts: &Layouts) -> Vec<usize> {
    let mut uses: Vec<[Vec<Use>; 2]> = layouts.outputs.iter().map(|_| Default::default()).collect();
    for (number, group) in plan.groups.iter().enumerate() {
        for (position, &id) in group.steps.iter().enumerate() {
            let (step, row_axis) = (&plan[id], group.row_axes.get(position).copied());
            let used =
                |access, is_fold| Use { time: (number, position), row_axis, step, access, is_fold };
            for read in &step.reads {
                if let Some(output) = replacing(plan, layouts, read) {
                    uses[output][0].push(used(read, false));
                }
            }
            for write in &step.writes {
                if let Storage::Output(output) = plan.storages[plan[write.access.buffer].storage.0]
                {
                    uses[output][1].push(used(&write.access, write.fold.is_some()));
                }
            }
        }
    }
    let is_early = |&output: &usize| {
        let [reads, writes] = &uses[output];
        reads.iter().any(|read| writes.iter().any(|write| !is_done_before(plan, read, write)))
    };
    (0..uses.len()).filter(is_early).collect()
}

/// The output that is written over the memory which `read` goes to. The copy of an input is made first of all.
fn replacing(plan: &Plan, layouts: &Layouts, read: &Access) -> Option<usize> {
    let Storage::Input(reading) = plan.storages[plan[read.buffer].storage.0] else { return None };
    let output = layouts.inputs[reading.input].replaced_by?;
    (layouts.outputs[output].is_in_place && layouts.copied(reading).is_none()).then_some(output)
}

/// Within a group, each block and each tile must read just the elements that it goes on to write.
fn is_done_before(plan: &Plan, read: &Use, write: &Use) -> bool {
    read.time.0 < write.time.0
        || (read.time <= write.time
            && (read.row_axis, &read.step.domain) == (write.row_axis, &write.step.domain)
            && read.elements(plan).is_some_and(|elements| Some(elements) == write.elements(plan)))
}

impl Use<'_> {
    /// Its offset and its strides, if those say where a sweep meets each element.
    fn elements(&self, plan: &Plan) -> Option<(isize, Strides)> {
        let Access { buffer, picks, windows, index } = self.access;
        let is_plain = windows.is_empty() && index.is_none() && !self.is_fold;
        (is_plain && matches!(self.step.work, Work::Sweep(_))).then(|| {
            let rank = self.step.domain.len();
            let (offset, strides) = shape::view_strides(&plan[*buffer].strides, picks, rank);
            (plan[*buffer].offset + offset, strides)
        })
    }
}
