//! Inputs and outputs as `f64` arrays, whatever the call's dtype is.

use std::sync::Arc;

use ndarray::ArrayD;

use crate::autodiff::Care;
use crate::flat::Flat;
use crate::reference::{self, Given};
use crate::{Input, Program, Result};

pub type Inputs<'a> = [(&'a str, Input<'a>)];

/// The inputs, in the order of [`Program::inputs`].
pub fn widen(program: &Program, inputs: &Inputs) -> Result<Vec<Given>> {
    program.bind(inputs)?.into_iter().map(Given::new).collect()
}

/// The outputs, in the order of [`Program::outputs`] and in standard layout.
pub fn run(program: &Program, inputs: &Inputs) -> Result<Vec<ArrayD<f64>>> {
    let outputs = program.run(inputs)?;
    let widened = |position: usize| {
        let mut array = reference::full(outputs.shape_at(position), 0.0)?;
        array
            .iter_mut()
            .zip(outputs.numbers(position))
            .for_each(|(element, number)| *element = number);
        Ok(array)
    };
    (0..program.outputs().len()).map(widened).collect()
}

/// The flat graph that decides the outputs for these inputs: the fast one, or if that raises its alarm,
/// the one with this `care`.
pub fn deciding_flat(program: &Program, inputs: &Inputs, care: Care) -> Result<Arc<Flat>> {
    let flat = program.flat(inputs)?;
    if !flat.has_alarm {
        return Ok(flat);
    }
    let outputs = reference::run(&flat, program.source(), &widen(program, inputs)?)?;
    let is_raised = outputs.last().is_some_and(|alarm| !alarm.sum().is_finite());
    if is_raised { program.flat_with(inputs, care) } else { Ok(flat) }
}
