//! Interprets a loop, one step after another.

use ndarray::{ArrayD, Axis};

use super::{Given, Jitter, Trace, arrays, round_to_f32};
use crate::diagnostic::Result;
use crate::element::ElementType;
use crate::flat::Id;
use crate::flat::loops::Loop;
use crate::stored::whole_in;

/// A run of a loop, between two of its steps.
pub struct Steps<'a> {
    pub of: &'a Loop,
    operands: Vec<&'a ArrayD<f64>>,
    /// Those of the body, with the rows of the last step that was prepared.
    pub inputs: Vec<Given>,
}

/// `lanes` as an array of this type would hold them.
fn stored(mut lanes: ArrayD<f64>, element: ElementType) -> ArrayD<f64> {
    if element == ElementType::F32 {
        lanes.mapv_inplace(round_to_f32);
    }
    lanes
}

impl<'a> Steps<'a> {
    fn given(&self, side: usize, lanes: ArrayD<f64>) -> Given {
        let element = self.of.body.typing.inputs[side];
        let wholes = (element == ElementType::I64).then(|| lanes.mapv(whole_in));
        Given { numbers: stored(lanes, element), wholes }
    }

    /// Those that the body has been given.
    pub fn carries(&self) -> Vec<ArrayD<f64>> {
        self.inputs[..self.of.carried].iter().map(|input| input.numbers.clone()).collect()
    }

    /// Gives the body the rows of this `step`, and any `carries` for it.
    pub fn prepare(&mut self, step: usize, carries: Vec<ArrayD<f64>>) {
        for (carry, lanes) in carries.into_iter().enumerate() {
            self.inputs[carry] = self.given(carry, lanes);
        }
        for side in self.of.rows() {
            let row = self.operands[side].index_axis(Axis(0), step).to_owned();
            self.inputs[side] = self.given(side, row);
        }
    }
}

impl Trace<'_> {
    /// The run that gives the result `id`, before its first step.
    pub fn steps<'s>(&'s self, of: &'s Loop, id: Id) -> Result<Steps<'s>> {
        let operands = Vec::from_iter(self.flat[id].operands.iter().map(|&id| self.value(id)));
        let mut steps = Steps { of, operands, inputs: Vec::new() };
        for (side, operand) in steps.operands.iter().enumerate() {
            let shape = if of.rows().contains(&side) { &[0] } else { operand.shape() };
            let lanes = if shape.contains(&0) {
                arrays::full(shape, 0.0)
            } else {
                arrays::reshape(&operand.view(), shape)
            };
            steps.inputs.push(steps.given(side, lanes?));
        }
        Ok(steps)
    }

    /// Computes the result `id`, and keeps those of the same run for their own nodes.
    pub(super) fn compute_result(&mut self, id: Id) -> Result<()> {
        let flat = self.flat;
        if let (Some((of, _)), false) = (flat[id].as_result(), self.results.contains_key(&id)) {
            let mut jitter = self.jitter.take();
            let mut results =
                Vec::from_iter(self.run_loop(of, id, &mut jitter)?.into_iter().map(Some));
            self.jitter = jitter;
            let siblings =
                flat.ids().skip(id.index()).filter(|&other| flat[other].is_sibling_of(&flat[id]));
            self.results
                .extend(siblings.filter_map(|other| {
                    Some((other, results[flat[other].as_result()?.1].take()?))
                }));
        }
        self.values.push(self.results.remove(&id));
        Ok(())
    }

    /// All results of the run that gives the result `id`.
    fn run_loop(&self, of: &Loop, id: Id, jitter: &mut Option<Jitter>) -> Result<Vec<ArrayD<f64>>> {
        let mut steps = self.steps(of, id)?;
        let collected = (of.carried..of.results().end)
            .map(|result| arrays::full(&of.result_shape(result), 0.0));
        let mut collected = collected.collect::<Result<Vec<_>>>()?;
        let mut carries = Vec::new();
        for step in 0..of.count {
            steps.prepare(step, carries);
            let mut trace =
                Trace { jitter: jitter.take(), ..Trace::new(&of.body, self.source, &steps.inputs) };
            carries = trace.outputs()?;
            *jitter = trace.jitter;
            for (rows, row) in collected.iter_mut().zip(carries.drain(of.carried..)) {
                rows.index_axis_mut(Axis(0), step).assign(&row);
            }
        }
        let results = carries.into_iter().chain(collected).zip(&*of.body.typing.outputs);
        Ok(results.map(|(lanes, &element)| stored(lanes, element)).collect())
    }
}
