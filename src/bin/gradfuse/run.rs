//! `gradfuse run`: computes the outputs, and writes and prints them.

use gradfuse::{DType, Options, Outputs};
use ndarray::ArrayViewD;

use crate::arguments::RunArguments;
use crate::array::Form;
use crate::console::{self, Failure, Result};
use crate::destination::Destination;
use crate::inputs::{Inputs, Need};
use crate::print::{self, Printable};
use crate::source::Source;
use crate::{npy, npz};

pub fn run(arguments: &RunArguments, options: &Options) -> Result<()> {
    let job = &arguments.job;
    let mut program = Source::read(job)?.program(options)?;
    for name in &arguments.show {
        program = program.showing(name)?;
    }
    let names = program.outputs();
    let out = arguments.out.as_deref().map(|path| Destination::new(path, &["npz", "npy"], job));
    let out = out.transpose()?;
    if names.len() != 1 && out.as_ref().is_some_and(|out| out.has_extension("npy")) {
        let count = names.len();
        return Err(Failure::usage(format!("a .npy file holds one output, and there are {count}"))
            .help("write to a .npz file"));
    }
    let inputs = Inputs::gather(job, &program, Need::Data)?;
    inputs.warn(&program)?;
    let outputs = program.run(inputs.views())?;
    if outputs.dtype() == DType::F32 {
        deliver::<f32>(names, &outputs, out)?;
    } else {
        deliver::<f64>(names, &outputs, out)?;
    }
    drop(outputs);
    if arguments.explain_nan {
        let explanation = program.explain_nan(inputs.views())?;
        console::print(explanation.as_deref().unwrap_or("every output is finite"))?;
    }
    Ok(())
}

fn deliver<T>(names: &[String], outputs: &Outputs, out: Option<Destination>) -> Result<()>
where
    T: gradfuse::Float + Printable + bytemuck::Pod,
{
    let mut arrays = Vec::new();
    for name in names {
        let view = outputs.get::<ArrayViewD<T>>(name)?;
        let form = Form { kind: T::DTYPE.into(), shape: view.shape().to_vec() };
        let elements = view.to_slice().expect("outputs are in standard layout");
        arrays.push((name.as_str(), form, bytemuck::cast_slice::<T, u8>(elements)));
    }
    if let Some(out) = out {
        out.write(|file| match arrays.as_slice() {
            [(_, form, bytes)] if out.has_extension("npy") => npy::write(file, form, bytes),
            _ => npz::write(file, &arrays),
        })?;
    }
    arrays.iter().try_for_each(|(name, form, bytes)| {
        console::print(print::assignment::<T>(name, form, bytemuck::cast_slice(bytes)))
    })
}
