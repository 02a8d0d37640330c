//! Follows a NaN or an infinity back through the steps of a loop.

use ndarray::ArrayD;

use super::{End, Entry, Story, Tracer};
use crate::Result;
use crate::flat::loops::{Cut, Run};
use crate::graph::NodeId;
use crate::reference;

/// The step that a loop is at.
#[derive(Clone, Copy)]
pub struct Step {
    /// The written node that the loop came from.
    pub of: NodeId,
    pub number: usize,
}

impl Tracer<'_> {
    /// Follows an element of a result of `run` to one of an operand, unless it starts inside.
    pub(super) fn through_loop(
        &self,
        run: &Run,
        entry: &Entry,
        story: &mut Story,
    ) -> Result<Option<Entry>> {
        let of = &*run.of;
        let mut output = self.names.flat[entry.id].as_result().map_or(0, |(_, result)| result);
        let mut position = entry.position.clone();
        let mut step = if output < of.carried { of.count - 1 } else { position.remove(0) };
        let mut steps = self.trace.steps(of, entry.id)?;
        let mut carries: Vec<Vec<ArrayD<f64>>> = vec![steps.carries()];
        for earlier in 0..step {
            steps.prepare(earlier, carries[earlier].clone());
            let mut outputs = reference::run_to_lanes(&of.body, self.names.source, &steps.inputs)?;
            outputs.truncate(of.carried);
            carries.push(outputs);
        }
        let names = self.names.of_body(run, &of.body);
        loop {
            steps.prepare(step, carries.pop().unwrap_or_default());
            let trace = reference::trace(&of.body, self.names.source, &steps.inputs)?;
            let tracer = Tracer { trace, names: &names, steps: self.steps_with(run, step) };
            let End::Input(side, mut at) =
                tracer.follow(Entry { id: of.body.outputs[output], position }, story)?
            else {
                return Ok(None);
            };
            if side >= of.carried || step == 0 {
                at.insert_many(0, of.rows().contains(&side).then_some(step));
                return Ok(Some(Entry { id: run.operands[side], position: at }));
            }
            (output, position, step) = (side, at, step - 1);
        }
    }

    /// The steps around this one of `run`, and that one, as the program counts them.
    fn steps_with(&self, run: &Run, step: usize) -> Vec<Step> {
        let (mut steps, numbering) = (self.steps.clone(), run.of.numbering);
        let start = steps.pop_if(|_| numbering.cut == Cut::Segment).map_or(0, |outer| outer.number);
        let number = start.wrapping_add_signed(numbering.of_step(step));
        steps.push(Step { of: self.names.flat[run.first()].origin.node, number });
        steps
    }
}
