//! Inputs and outputs as `f64` arrays, whatever the call's dtype is.

use ndarray::{ArrayD, ArrayViewD};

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
