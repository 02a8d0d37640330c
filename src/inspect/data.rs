//! Inputs and outputs as `f64` arrays, whatever the call's dtype is.

use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewD};

use crate::autodiff::Care;
use crate::flat::Flat;
use crate::reference;
use crate::{DType, Input, Program, Result};

pub type Inputs<'a> = [(&'a str, Input<'a>)];

/// The inputs, in the order of [`Program::inputs`].
pub fn widen(program: &Program, inputs: &Inputs) -> Result<Vec<ArrayD<f64>>> {
    program.bind(inputs)?.into_iter().map(Input::to_f64).collect()
}

/// The outputs, in the order of [`Program::outputs`] and in standard layout.
pub fn run(program: &Program, inputs: &Inputs) -> Result<Vec<ArrayD<f64>>> {
    let mut outputs = program.run(inputs)?;
    let widened = |name: &String| match outputs.dtype() {
        DType::F32 => Input::from(outputs.get::<ArrayViewD<f32>>(name)?).to_f64(),
        DType::F64 => outputs.take(name),
    };
    program.outputs().iter().map(widened).collect()
}

/// The flat graph that decides the outputs for these inputs: the fast one, or if that raises its alarm,
/// the one with this `care`.
pub fn deciding_flat(program: &Program, inputs: &Inputs, care: Care) -> Result<Arc<Flat>> {
    let (flat, _) = program.flat(inputs)?;
    if !flat.has_alarm {
        return Ok(flat);
    }
    let arrays = widen(program, inputs)?;
    let views: Vec<_> = arrays.iter().map(|array| array.view()).collect();
    let outputs = reference::run(&flat, program.source(), &views)?;
    let is_raised = outputs.last().is_some_and(|alarm| !alarm.sum().is_finite());
    if is_raised { program.flat_with(inputs, care) } else { Ok(flat) }
}
