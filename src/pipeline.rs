//! The whole way from a written graph to something that runs.

use std::sync::Arc;

use gradfuse_jit::Width;

use crate::autodiff::{self, Care, Choice, Expanded};
use crate::diagnostic::{Error, ErrorKind, Result, Warning};
use crate::element::{DType, ElementType};
use crate::flat::Flat;
use crate::fusion::{self, Fusing};
use crate::graph::Source;
use crate::lower::{InputType, lower};
use crate::rewrite::rewrite;
use crate::runtime::Executable;
use crate::schedule::{InputLayout, Layouts, OutputLayout, schedule};

/// All that the result depends on besides the graph.
pub struct Signature<'a> {
    pub dtype: DType,
    pub care: Care,
    pub inputs: &'a [InputLayout],
    /// Empty, unless the outputs go to the caller's arrays.
    pub outputs: &'a [OutputLayout],
    /// The reference engine has none.
    pub backend: Option<Backend>,
}

#[derive(Clone, Copy)]
pub struct Backend {
    pub width: Width,
    pub fusing: Fusing,
}

pub struct Compiled {
    pub flat: Arc<Flat>,
    pub warnings: Vec<Warning>,
    pub choices: Vec<Choice>,
    /// The reference engine has none.
    pub executable: Option<Executable>,
}

/// Runs every pass. Kernels become machine code later, when a call first needs them.
pub fn compile(source: &Source, signature: &Signature) -> Result<Compiled> {
    let lowered = lower(source, &signature.input_types(), signature.dtype)?;
    debug_check(|| lowered.verify())?;

    let Expanded { flat, warnings: of_derivatives, choices } =
        autodiff::expand(&lowered, signature.care)?;
    debug_check(|| flat.verify())?;

    let warnings = [&source.warnings[..], &lowered.warnings, &of_derivatives].concat();
    let flat = Arc::new(flat);
    let layouts = signature.layouts(source, &flat)?;
    let Some(Backend { width, fusing }) = signature.backend else {
        return Ok(Compiled { flat, warnings, choices, executable: None });
    };

    let request = layouts.request(fusing);
    let planned = rewrite(flat.clone(), &request)?;
    debug_check(|| planned.verify())?;

    let plan = fusion::plan(&planned, &request)?;
    debug_check(|| plan.verify(&planned))?;

    let schedule = schedule(&planned, &plan, &layouts, width)?;
    debug_check(|| schedule.verify(&plan, &layouts))?;

    let executable = Executable::new(planned, plan, schedule);
    Ok(Compiled { flat, warnings, choices, executable: Some(executable) })
}

fn debug_check(verify: impl FnOnce() -> Result<()>) -> Result<()> {
    if cfg!(debug_assertions) { verify() } else { Ok(()) }
}

impl Signature<'_> {
    fn input_types(&self) -> Vec<InputType> {
        let of =
            |input: &InputLayout| InputType { element: input.element, shape: input.shape.clone() };
        self.inputs.iter().map(of).collect()
    }

    /// The layouts of all arrays, once the caller's outputs are known to fit the results.
    fn layouts(&self, source: &Source, flat: &Flat) -> Result<Layouts<'_>> {
        let mut outputs = Vec::new();
        for (position, ((name, _), &id)) in source.outputs.iter().zip(&flat.outputs).enumerate() {
            let own = OutputLayout::fresh(flat.output_element(position), &flat[id].shape);
            outputs.push(match self.outputs.get(position) {
                Some(given) => self.check_output(name, &own, given).map(|()| given.clone())?,
                None => own,
            });
        }
        if flat.has_alarm {
            let alarm = OutputLayout::fresh(flat.output_element(outputs.len()), &[]);
            outputs.push(OutputLayout { is_aligned: false, ..alarm });
        }
        Ok(Layouts { typing: flat.typing.clone(), inputs: self.inputs, outputs })
    }

    fn check_output(&self, name: &str, own: &OutputLayout, given: &OutputLayout) -> Result<()> {
        let OutputLayout { element, shape, .. } = own;
        if given.element != *element {
            let message =
                format!("the output `{name}` is {element}, but its array is {}", given.element);
            let are_dtypes = [*element, given.element]
                .iter()
                .all(|it| matches!(it, ElementType::F32 | ElementType::F64));
            return Err(Error::new(ErrorKind::Argument, message).help(match are_dtypes {
                true => "a call is f32 where it has float arrays and none is f64, or where the options say so",
                false => "`astype` gives an output another type",
            }));
        }
        if given.shape != *shape {
            let message = format!(
                "the output `{name}` has shape {shape:?}, but its array has shape {:?}",
                given.shape
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(())
    }
}
