//! A program made specific to the shapes and layouts of one call, and the bounded cache of those.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use smallvec::SmallVec;

use super::binding::Bound;
use super::{Engine, Program};
use crate::array::{Input, Output};
use crate::autodiff::{Care, Choice};
use crate::diagnostic::{Result, Warning};
use crate::dump::{Subject, dump_if_asked};
use crate::element::{DType, ElementType};
use crate::flat::Flat;
use crate::fusion::Fusing;
use crate::pipeline::{self, Backend, Compiled, Signature};
use crate::runtime::Executable;
use crate::schedule::{ALIGNMENT, InputLayout, OutputLayout};

const MOST_INSTANCES: usize = 64;
/// The instances of one program hold at most this many nodes, besides the newest.
const MOST_NODES: usize = 500_000;

pub struct Instance {
    key: Vec<isize>,
    pub dtype: DType,
    pub flat: Arc<Flat>,
    pub warnings: Vec<Warning>,
    choices: Vec<Choice>,
    pub output_names: Arc<[String]>,
    /// The reference engine has none.
    pub executable: Option<Executable>,
    /// The same call with full care, once the alarm has been raised.
    careful: OnceLock<Box<Instance>>,
}

/// The arrays of a call, in the program's order. `outputs` is empty unless they are the caller's.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub inputs: Bound<'a, Input<'a>>,
    pub outputs: Bound<'a, Output<'a>>,
}

impl Call<'_> {
    /// For each array: its type and flags in one word, its shape, and its strides.
    #[inline]
    fn all_layouts(&self, mut holds: impl FnMut(isize, &[usize], &[isize]) -> bool) -> bool {
        let word =
            |element: ElementType, rank: usize| (rank as isize) << 8 | (element as isize) << 2;
        self.inputs.iter().all(|input| {
            let flags = isize::from(input.is_number()) << 1 | isize::from(input.is_misaligned());
            holds(word(input.element, input.shape.len()) | flags, &input.shape, &input.strides)
        }) && self.outputs.iter().all(|output| {
            let flags = isize::from(is_worth_aligning(output));
            let word = word(output.element, output.shape.len());
            holds(word | flags, &output.shape, &output.strides)
        })
    }

    fn key(&self) -> Vec<isize> {
        let mut key = Vec::new();
        self.all_layouts(|word, shape, strides| {
            key.push(word);
            key.extend(
                shape.iter().zip(strides).flat_map(|(&extent, &stride)| [extent as isize, stride]),
            );
            true
        });
        key
    }

    fn dtype(&self) -> DType {
        let arrays = self.inputs.iter().filter(|input| !input.is_number());
        let floats = arrays.map(|input| input.element).filter(|element| element.is_float());
        let mut outputs = self.outputs.iter().map(|output| output.element);
        let is_dtype =
            |element: &ElementType| matches!(element, ElementType::F32 | ElementType::F64);
        match floats.max_by_key(|element| element.bytes()).or_else(|| outputs.find(is_dtype)) {
            Some(ElementType::F64) | None => DType::F64,
            Some(_) => DType::F32,
        }
    }
}

/// Whether an output starts on a cache line. That is no part of the key where it is too small to matter.
#[inline]
fn is_worth_aligning(output: &Output) -> bool {
    output.pointer.addr().is_multiple_of(ALIGNMENT)
        && output.shape.iter().fold(1usize, |size, &extent| size.wrapping_mul(extent)) > 1 << 16
}

impl Instance {
    #[inline]
    pub fn fits(&self, call: Call) -> bool {
        let mut key = self.key.iter().copied();
        let is_same = call.all_layouts(|word, shape, strides| {
            key.next() == Some(word)
                && shape.iter().zip(strides).all(|(&extent, &stride)| {
                    key.next() == Some(extent as isize) && key.next() == Some(stride)
                })
        });
        is_same && key.next().is_none()
    }

    pub fn output_shape(&self, position: usize) -> &[usize] {
        &self.flat[self.flat.outputs[position]].shape
    }

    pub fn subject<'a>(&'a self, program: &'a Program) -> Subject<'a> {
        let source = program.source();
        let threads = program.options().threads;
        Subject {
            source,
            flat: &self.flat,
            choices: &self.choices,
            dtype: self.dtype,
            executable: self.executable.as_ref(),
            threads,
        }
    }

    /// The instance that a `call` which fits this one runs next, if it raises the alarm.
    #[cold]
    pub fn careful(&self, program: &Program, call: Call) -> Result<&Instance> {
        if let Some(careful) = self.careful.get() {
            return Ok(careful);
        }
        let careful = Instance::new(program, call, Care::Full)?;
        dump_if_asked(careful.subject(program));
        Ok(self.careful.get_or_init(|| Box::new(careful)))
    }

    /// What a call runs: the fast executable, and the careful one if any call has needed it.
    pub fn executables(&self) -> impl Iterator<Item = &Executable> {
        let careful = self.careful.get().and_then(|careful| careful.executable.as_ref());
        self.executable.iter().chain(careful)
    }

    fn nodes(&self) -> usize {
        self.flat.nodes.len() + self.careful.get().map_or(0, |careful| careful.flat.nodes.len())
    }

    pub fn new(program: &Program, call: Call, care: Care) -> Result<Instance> {
        let options = program.options();
        let dtype = options.dtype.unwrap_or_else(|| call.dtype());
        let inputs: SmallVec<[InputLayout; 4]> = call.inputs.iter().map(input_layout).collect();
        let outputs: Vec<OutputLayout> = call.outputs.iter().map(output_layout).collect();
        let fusing = match options.engine {
            Engine::Fused => Some(Fusing::WhereItPays),
            Engine::Unfused => Some(Fusing::Never),
            Engine::Reference => None,
        };
        let backend = fusing.map(|fusing| Backend { width: options.simd.width(), fusing });
        let signature = Signature { dtype, care, inputs: &inputs, outputs: &outputs, backend };
        let Compiled { flat, warnings, choices, executable } =
            pipeline::compile(program.source(), &signature)?;
        let output_names = program.shared.output_names.clone();
        let careful = OnceLock::new();
        Ok(Instance {
            key: call.key(),
            dtype,
            flat,
            warnings,
            choices,
            output_names,
            executable,
            careful,
        })
    }
}

fn input_layout(input: &Input) -> InputLayout {
    InputLayout {
        element: input.element,
        shape: input.shape.clone(),
        strides: input.strides.clone(),
        is_misaligned: input.is_misaligned(),
    }
}

fn output_layout(output: &Output) -> OutputLayout {
    OutputLayout {
        element: output.element,
        shape: output.shape.clone(),
        strides: output.strides.clone(),
        is_aligned: is_worth_aligning(output),
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Instances(RwLock<Vec<Arc<Instance>>>);

impl Instances {
    #[inline]
    pub fn get(&self, program: &Program, call: Call) -> Result<Arc<Instance>> {
        let known = self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .rfind(|known| known.fits(call))
            .cloned();
        known.map_or_else(|| self.add(program, call), Ok)
    }

    /// Builds outside the lock, and frees outside it, so that warm calls do not wait for either.
    #[cold]
    fn add(&self, program: &Program, call: Call) -> Result<Arc<Instance>> {
        let instance = Arc::new(Instance::new(program, call, Care::Fast)?);
        dump_if_asked(instance.subject(program));
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let mut nodes = 0;
        let kept = known.iter().rev().take(MOST_INSTANCES - 1).take_while(|known| {
            nodes += known.nodes();
            nodes <= MOST_NODES
        });
        let stale = known.len() - kept.count();
        let evicted: Vec<_> = known.drain(..stale).collect();
        known.push(instance.clone());
        drop((known, evicted));
        Ok(instance)
    }
}
