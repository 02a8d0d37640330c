//! A program made specific to the shapes and layouts of one call.

use std::sync::{Arc, OnceLock};

use super::binding::Names;
use super::layouts::{Call, Key, Resolved};
use super::{Engine, Program};
use crate::autodiff::Care;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::dump::{Subject, dump_if_asked};
use crate::element::{DType, ElementType};
use crate::flat::Flat;
use crate::fusion::Fusing;
use crate::graph::Source;
use crate::lower::InputType;
use crate::pipeline::{self, Backend, Differentiated, Written};
use crate::runtime::{Compiled, Detours};
use crate::schedule::{InputLayout, OutputLayout};

pub struct Instance {
    pub key: Key,
    pub typed: Arc<Typed>,
    pub output_names: Arc<Names>,
    /// The reference engine has none.
    pub compiled: Option<Compiled>,
    pub detours: Detours,
    /// Each input of the graph that lies in an output, with that output.
    pub replaced: Vec<(usize, usize)>,
    /// The same call with full care, once the alarm has been raised.
    careful: OnceLock<Box<Instance>>,
}

/// All that a differentiated graph depends on besides the program.
#[derive(PartialEq, Eq, Hash)]
pub struct Types {
    pub dtype: DType,
    inputs: Vec<InputType>,
    /// The position and the type of each output that is added to.
    sums: Vec<(usize, ElementType)>,
}

/// What the calls with inputs of the same types share, whatever their layouts are.
pub struct Typed {
    pub types: Types,
    /// The program's own graph, unless outputs are added to.
    written: Arc<Written>,
    pub graph: Differentiated,
}

impl Typed {
    fn new(program: &Program, types: Types, care: Care) -> Result<Arc<Typed>> {
        let written = match &*types.sums {
            [] => program.shared.written.clone(),
            sums => Arc::new(Written::new(program.source().adding_to_inputs(sums)?)),
        };
        let graph = written.differentiate(&types.inputs, types.dtype, care)?;
        Ok(Arc::new(Typed { types, written, graph }))
    }
}

impl Instance {
    pub fn new(program: &Program, call: Call, care: Care) -> Result<Instance> {
        let (shared, options) = (&program.shared, program.options());
        let resolved = call.resolve()?;
        let inputs = Vec::from_iter(resolved.iter().map(Resolved::layout));
        let outputs = call.output_layouts(&resolved);
        let types = Types {
            dtype: options.dtype.unwrap_or_else(|| call.dtype(&resolved)),
            inputs: inputs.iter().map(InputLayout::input_type).collect(),
            sums: call.sums().map(|(position, output)| (position, output.element)).collect(),
        };
        if !outputs.is_empty() {
            let wanted =
                shared.written.output_forms(&types.inputs[..call.inputs.len()], types.dtype)?;
            for ((name, (element, shape)), given) in
                program.outputs().iter().zip(wanted).zip(&outputs)
            {
                check_output(name, element, &shape, given)?;
            }
        }
        let typed = match shared.plans.typed(&types).filter(|_| care == Care::Fast) {
            Some(known) => known,
            None => Typed::new(program, types, care)?,
        };
        let compile = |fusing| {
            let backend = Backend { width: options.simd.width(), fusing };
            pipeline::compile(&typed.graph.flat, &inputs, &outputs, backend)
        };
        let compiled = match options.engine {
            Engine::Fused => Some(compile(Fusing::WhereItPays)?),
            Engine::Unfused => Some(compile(Fusing::Never)?),
            Engine::Reference => None,
        };
        let (compiled, detours) = compiled.unzip();
        let replaced = inputs.iter().enumerate();
        Ok(Instance {
            key: call.key(),
            typed,
            output_names: shared.outputs.clone(),
            compiled,
            detours: detours.unwrap_or_default(),
            replaced: replaced.filter_map(|(input, it)| Some((input, it.replaced_by?))).collect(),
            careful: OnceLock::new(),
        })
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.typed.types.dtype
    }

    #[inline]
    pub fn flat(&self) -> &Arc<Flat> {
        &self.typed.graph.flat
    }

    /// The written graph that the nodes of the flat one come from.
    #[inline]
    pub fn source(&self) -> &Source {
        &self.typed.written.source
    }

    pub fn output_shape(&self, position: usize) -> &[usize] {
        let flat = self.flat();
        &flat[flat.outputs[position]].shape
    }

    pub fn subject<'a>(&'a self, program: &'a Program) -> Subject<'a> {
        Subject {
            source: self.source(),
            flat: self.flat(),
            choices: &self.typed.graph.choices,
            dtype: self.dtype(),
            compiled: self.compiled.as_ref(),
            threading: program.options().threading(),
        }
    }

    /// The instance that a `call` which fits this one runs next, if it raises the alarm.
    #[cold]
    pub fn careful(self: &Arc<Self>, program: &Program, call: Call) -> Result<&Instance> {
        if let Some(careful) = self.careful.get() {
            return Ok(careful);
        }
        let careful = Instance::new(program, call, Care::Full)?;
        dump_if_asked(careful.subject(program));
        let careful = self.careful.get_or_init(|| Box::new(careful));
        // It now takes more memory.
        program.shared.plans.keep(call, self);
        Ok(careful)
    }

    /// Itself, and the careful one if any call has needed it.
    pub fn with_careful(&self) -> impl Iterator<Item = &Instance> {
        [self].into_iter().chain(self.careful.get().map(Box::as_ref))
    }
}

/// Refuses an array of the caller's unless it fits the output `name`.
fn check_output(
    name: &str,
    element: ElementType,
    shape: &[usize],
    given: &OutputLayout,
) -> Result<()> {
    if given.element != element {
        let message =
            format!("the output `{name}` is {element}, but its array is {}", given.element);
        let are_dtypes = [element, given.element]
            .iter()
            .all(|it| matches!(it, ElementType::F32 | ElementType::F64));
        let help = match are_dtypes {
            true => {
                "a call is f32 where it has float arrays and none is f64, or where the options say so"
            }
            false => "`astype` gives an output another type",
        };
        return Err(Error::new(ErrorKind::Argument, message).help(help));
    }
    if *given.shape != *shape {
        let message = format!(
            "the output `{name}` has shape {shape:?}, but its array has shape {:?}",
            given.shape
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok(())
}
