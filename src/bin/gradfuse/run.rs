//! `gradfuse run`: computes the outputs, and writes and prints them.

use std::borrow::Cow;

use bytemuck::NoUninit;
use gradfuse::{Element, ElementType, Options, Outputs};
use half::{bf16, f16};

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
    deliver(&outputs, out)?;
    drop(outputs);
    if arguments.explain_nan {
        let explanation = program.explain_nan(inputs.views())?;
        console::print(explanation.as_deref().unwrap_or("every output is finite"))?;
    }
    Ok(())
}

fn deliver(outputs: &Outputs, out: Option<Destination>) -> Result<()> {
    let named = outputs.names().iter().zip(outputs.element_types());
    let results = named
        .map(|(name, &element)| Output::new(outputs, name, element))
        .collect::<Result<Vec<_>>>()?;
    let arrays: Vec<_> = results.iter().map(|it| (it.name, it.form.clone(), &*it.bytes)).collect();
    if let Some(out) = out {
        out.write(|file| match arrays.as_slice() {
            [(_, form, bytes)] if out.has_extension("npy") => npy::write(file, form, bytes),
            _ => npz::write(file, &arrays),
        })?;
    }
    results.iter().try_for_each(|result| console::print(&result.text))
}

/// An output as it is saved and as it is printed.
struct Output<'a> {
    name: &'a str,
    form: Form,
    bytes: Cow<'a, [u8]>,
    text: String,
}

impl<'a> Output<'a> {
    #[expect(clippy::wildcard_enum_match_arm, reason = "no output has any other type")]
    fn new(outputs: &'a Outputs, name: &'a str, element: ElementType) -> Result<Self> {
        match element {
            ElementType::F16 => Output::of::<f16>(outputs, name, element),
            ElementType::BF16 => Output::of::<bf16>(outputs, name, element).map(Output::widened),
            ElementType::F32 => Output::of::<f32>(outputs, name, element),
            ElementType::I32 => Output::of::<i32>(outputs, name, element),
            ElementType::I64 => Output::of::<i64>(outputs, name, element),
            ElementType::U8 => Output::of::<u8>(outputs, name, element),
            ElementType::Bool => Output::of::<bool>(outputs, name, element),
            _ => Output::of::<f64>(outputs, name, element),
        }
    }

    fn of<T: Element + Printable + NoUninit>(
        outputs: &'a Outputs,
        name: &'a str,
        kind: ElementType,
    ) -> Result<Self> {
        let form = Form { kind, shape: outputs.shape(name)?.to_vec() };
        let elements: &[T] = outputs.get(name)?;
        let text = print::assignment(name, &form, elements);
        Ok(Output { name, form, bytes: Cow::Borrowed(bytemuck::cast_slice(elements)), text })
    }

    /// NumPy's files have no bf16, and f32 holds each exactly.
    fn widened(self) -> Self {
        let halves = self.bytes.as_chunks().0.iter().map(|&bytes| bf16::from_ne_bytes(bytes));
        let bytes = halves.flat_map(|half| half.to_f32().to_ne_bytes()).collect();
        Output { form: Form { kind: ElementType::F32, ..self.form }, bytes, ..self }
    }
}
