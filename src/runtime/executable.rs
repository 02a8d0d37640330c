//! A plan bound to a dtype, a vector width and the layouts of its arrays, and how a call runs it.

use std::sync::{Arc, OnceLock};

use gradfuse_jit::{Code, Width, ir};

use super::chunks::Vectors;
use super::indices::{self, IndexCopy};
use super::layout::{Address, Arena, Base, Frame};
use super::parts::Part;
use super::schedule::Scheduler;
use super::stage::{Runner, Stage};
use super::{cache, threads};
use crate::array::{DType, ElementType, Real, Walk};
use crate::diagnostic::Result;
use crate::flat::{Flat, Shape, Strides, shape};
use crate::fusion::{self, Plan, Request, Storage};
use crate::graph::Source;

/// Outputs of this many bytes would only push the inputs out of the cache.
const BYPASS_BYTES: usize = 12 << 20;
/// Kernels with this many instructions in all are compiled on several threads.
const PARALLEL_COMPILATION: usize = 4000;

pub struct InputLayout {
    pub element: ElementType,
    pub shape: Shape,
    pub strides: Strides,
    pub is_misaligned: bool,
}

pub struct OutputLayout {
    pub strides: Strides,
    /// It starts on a cache line.
    pub is_aligned: bool,
}

/// All that an executable depends on besides its graph.
pub struct Signature<'a> {
    pub dtype: DType,
    pub width: Width,
    pub fuse: bool,
    pub inputs: &'a [InputLayout],
    pub outputs: &'a [OutputLayout],
}

/// An input that is copied to the workspace in the call's dtype. Its broadcast axes stay broadcast.
struct Conversion {
    input: usize,
    element: ElementType,
    walk: Walk,
    offset: usize,
}

pub struct Executable {
    pub flat: Arc<Flat>,
    pub plan: Plan,
    /// One for each of the plan's groups.
    pub stages: Vec<Stage>,
    pub dtype: DType,
    pub width: Width,
    /// The elements that threads share, and those that each has to itself.
    workspace: usize,
    scratch: usize,
    is_parallel: bool,
    narrow_constants: Vec<f32>,
    conversions: Vec<Conversion>,
    indices: Vec<IndexCopy>,
    /// For each of `parts`, once a call has needed it.
    code: OnceLock<Vec<Arc<Code>>>,
}

impl InputLayout {
    /// The shape of the copy, if it needs one.
    fn converted(&self, dtype: DType) -> Option<Shape> {
        let distinct = self
            .shape
            .iter()
            .zip(&self.strides)
            .map(|(&extent, &stride)| if stride == 0 { 1 } else { extent });
        (self.element != dtype.element() || self.is_misaligned).then(|| distinct.collect())
    }

    /// The strides that kernels see.
    fn strides_in(&self, dtype: DType) -> Strides {
        let Some(distinct) = self.converted(dtype) else { return self.strides.clone() };
        let strides = shape::standard_strides(&distinct).into_iter().zip(&distinct);
        strides.map(|(stride, &extent)| if extent == 1 { 0 } else { stride }).collect()
    }
}

impl Executable {
    pub fn new(flat: Arc<Flat>, signature: &Signature) -> Result<Executable> {
        let &Signature { dtype, width, fuse, inputs, outputs } = signature;
        let input_strides: Vec<Strides> =
            inputs.iter().map(|input| input.strides_in(dtype)).collect();
        let output_strides: Vec<Strides> =
            outputs.iter().map(|output| output.strides.clone()).collect();
        let plan = fusion::plan(
            &flat,
            &Request { input_strides: &input_strides, output_strides: &output_strides, fuse },
        );
        let mut is_read = vec![false; plan.storages.len()];
        plan.steps
            .iter()
            .flat_map(|step| &step.reads)
            .for_each(|read| is_read[plan[read.buffer].storage.0] = true);

        let (mut workspace, mut conversions) = (Arena::default(), Vec::new());
        let place = |(&storage, &is_read): (&Storage, &bool)| match storage {
            Storage::Input(input) => {
                let Some(distinct) = inputs[input].converted(dtype).filter(|_| is_read) else {
                    return Some(Address::new(Base::Input(input), 0));
                };
                let walk = Walk::new(&distinct, &inputs[input].strides);
                let offset = workspace.allocate(walk.size());
                conversions.push(Conversion {
                    input,
                    element: inputs[input].element,
                    walk,
                    offset,
                });
                Some(Address::new(Base::Workspace, offset))
            }
            Storage::Output(position) => Some(Address::new(Base::Output(position), 0)),
            Storage::Constants => Some(Address::new(Base::Constants, 0)),
            Storage::Temporary(_) => None,
        };
        let storages = plan.storages.iter().zip(&is_read).map(place).collect();
        let (mut indices, mut index_layouts) = (Vec::new(), Vec::new());
        for array in &plan.indices {
            let offset = workspace
                .allocate(flat[array.node].size().div_ceil(dtype.bytes() / size_of::<u32>()));
            indices.push(IndexCopy::new(&flat, array, inputs, offset)?);
            index_layouts.push((offset, shape::standard_strides(&flat[array.node].shape)));
        }

        let written = flat.outputs.iter().map(|&id| flat[id].size()).fold(0, usize::saturating_add);
        let may_bypass = |(storage, &is_read): (&Storage, &bool)| {
            matches!(*storage, Storage::Output(position) if outputs[position].is_aligned)
                && !is_read
                && written >= BYPASS_BYTES / dtype.bytes()
        };
        let bypass = plan.storages.iter().zip(&is_read).map(may_bypass).collect();
        let float = if dtype == DType::F32 { ir::Float::F32 } else { ir::Float::F64 };
        let vectors = Vectors { float, lanes: width.bytes() / dtype.bytes() };
        let mut scheduler = Scheduler {
            plan: &plan,
            vectors,
            storages,
            indices: index_layouts,
            bypass,
            workspace,
            scratch: 0,
        };
        let stages = scheduler.stages();
        Ok(Executable {
            workspace: scheduler.workspace.size,
            scratch: Arena::pitch(scheduler.scratch),
            is_parallel: stages.iter().any(|stage| stage.cuts.chunks() > 1)
                || indices.iter().any(|copy| copy.size > indices::CHUNK),
            narrow_constants: plan.constants.iter().map(|&constant| constant as f32).collect(),
            code: OnceLock::new(),
            flat,
            plan,
            stages,
            dtype,
            width,
            conversions,
            indices,
        })
    }

    /// Every kernel, in the order that they run.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.stages.iter().flat_map(|stage| &stage.runners).flat_map(Runner::parts)
    }

    /// How many threads a call would use.
    #[inline]
    pub fn threads(&self, wanted: Option<usize>) -> usize {
        if self.is_parallel { threads::count(wanted) } else { 1 }
    }

    /// The elements of workspace that a call on so many threads needs.
    #[inline]
    pub fn workspace(&self, threads: usize) -> usize {
        self.workspace.saturating_add(self.scratch.saturating_mul(threads))
    }

    /// The code of each of `parts`, which is compiled at the first call.
    #[inline]
    pub fn code(&self, threads: Option<usize>) -> Result<&[Arc<Code>]> {
        match self.code.get() {
            Some(code) => Ok(code),
            None => self.compile(threads).map(|code| &**self.code.get_or_init(|| code)),
        }
    }

    fn compile(&self, threads: Option<usize>) -> Result<Vec<Arc<Code>>> {
        let parts: Vec<(&Part, OnceLock<Result<Arc<Code>>>)> =
            self.parts().map(|part| (part, OnceLock::new())).collect();
        let is_large = parts.iter().map(|(part, _)| part.kernel.body.len()).sum::<usize>()
            >= PARALLEL_COMPILATION;
        let batches: Vec<_> = parts.chunks(parts.len().div_ceil(1024).max(1)).collect();
        threads::for_each(
            batches.len(),
            if is_large { threads::count(threads) } else { 1 },
            &|batch, _| {
                for (part, code) in batches[batch] {
                    code.get_or_init(|| cache::code(&part.kernel, self.width));
                }
            },
        );
        parts.into_iter().filter_map(|(_, code)| code.into_inner()).collect()
    }

    /// # Safety
    /// The arrays have the signature's layouts, and no output overlaps another array. `workspace` starts
    /// on a cache line and has room for `self.workspace(threads)` elements. `code` is this one's own.
    #[inline]
    pub unsafe fn run(
        &self,
        source: &Source,
        code: &[Arc<Code>],
        arrays: (&[*const u8], &[*mut u8]),
        workspace: *mut u8,
        threads: usize,
    ) -> Result<()> {
        let (inputs, outputs) = arrays;
        // SAFETY: as the caller promises.
        unsafe {
            match self.dtype {
                DType::F32 => {
                    let frame = Frame {
                        inputs,
                        outputs,
                        constants: self.narrow_constants.as_ptr(),
                        workspace: workspace.cast(),
                    };
                    self.run_in(source, code, &frame, threads)
                }
                DType::F64 => {
                    let frame = Frame {
                        inputs,
                        outputs,
                        constants: self.plan.constants.as_ptr(),
                        workspace: workspace.cast(),
                    };
                    self.run_in(source, code, &frame, threads)
                }
            }
        }
    }

    unsafe fn run_in<T: Real>(
        &self,
        source: &Source,
        mut code: &[Arc<Code>],
        frame: &Frame<T>,
        threads: usize,
    ) -> Result<()> {
        // SAFETY: as the caller of `run` promises. Each thread has scratch of its own.
        unsafe {
            for copy in &self.indices {
                copy.run(&self.flat, source, frame, threads)?;
            }
            for Conversion { input, element, walk, offset } in &self.conversions {
                walk.convert(frame.inputs[*input], *element, frame.workspace.add(*offset));
            }
            for stage in &self.stages {
                stage.run(code, frame, (self.workspace, self.scratch), threads);
                code = &code[stage.runners.iter().map(|runner| runner.parts().len()).sum()..];
            }
        }
        Ok(())
    }
}
