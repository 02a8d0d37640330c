//! Running a program: into new arrays, into the caller's, and over and over at the least cost.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::binding::{Bound, NameOrder, argument};
use super::instance::{Call, Instance};
use super::raw::{Reaches, check_raw};
use super::{Outputs, Program};
use crate::array::{Input, Output};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::{DType, ElementType, with_element};
use crate::float_mode::StandardFloatMode;
use crate::reference::{self, Given};
use crate::runtime::{Arrays, Lease};
use crate::shape;
use crate::stored::Stored;

/// A program that keeps its last plan and its workspace, for an inner loop.
///
/// While the shapes and layouts stay the same, a call that is serial and has no matmul, solve or sort allocates
/// nothing. When they change, it plans again.
///
/// ```
/// use gradfuse::{Program, inputs, outputs};
///
/// let mut step = Program::parse("f = x * x - 2; next = x - f / grad(f, x)")?.prepare();
/// let mut root = 1.0;
/// for _ in 0..6 {
///     step.run(inputs! { "x" => root }, outputs! { "next" => &mut root })?;
/// }
/// assert!((root - 2f64.sqrt()).abs() < 1e-15);
/// # Ok::<(), gradfuse::Error>(())
/// ```
pub struct Prepared {
    program: Program,
    kept: Kept,
}

/// What a call can hand on to the next, so that the next allocates nothing.
#[derive(Default)]
struct Kept {
    instance: Option<Arc<Instance>>,
    input_order: NameOrder,
    output_order: NameOrder,
    reaches: Reaches,
    memory: Memory,
}

#[derive(Default)]
struct Memory {
    /// The first element of each array, during a call.
    inputs: SmallVec<[*const u8; 12]>,
    outputs: SmallVec<[*mut u8; 12]>,
    workspace: Option<Workspace>,
}

struct Workspace {
    lease: Lease,
    /// The bytes that it has room for.
    size: usize,
}

// SAFETY: each call sets the pointers anew before it uses them, and has the `Memory` to itself.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Prepared {
    /// As [`Program::run_into`].
    #[inline]
    pub fn run<'a>(
        &mut self,
        inputs: impl AsRef<[(&'a str, Input<'a>)]>,
        mut outputs: impl AsMut<[(&'a str, Output<'a>)]>,
    ) -> Result<()> {
        self.program.write_into(inputs.as_ref(), outputs.as_mut(), &mut self.kept)
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prepared").field(&self.program).finish()
    }
}

impl Program {
    /// Computes the outputs. The first call with new shapes or layouts plans, and compiles what is new.
    #[inline]
    pub fn run<'a>(&self, inputs: impl AsRef<[(&'a str, Input<'a>)]>) -> Result<Outputs> {
        self.run_named(inputs.as_ref())
    }

    /// Computes every output into an array of the caller's, which may have any layout.
    /// See [`outputs!`](crate::outputs). After an error none has been written to, unless the call was
    /// cancelled, ran out of memory or computed an index that is out of range on the way.
    #[inline]
    pub fn run_into<'a>(
        &self,
        inputs: impl AsRef<[(&'a str, Input<'a>)]>,
        mut outputs: impl AsMut<[(&'a str, Output<'a>)]>,
    ) -> Result<()> {
        self.write_into(inputs.as_ref(), outputs.as_mut(), &mut Kept::default())
    }

    /// A handle for calling this program over and over from one thread.
    pub fn prepare(&self) -> Prepared {
        Prepared { program: self.clone(), kept: Kept::default() }
    }

    fn run_named(&self, inputs: &[(&str, Input)]) -> Result<Outputs> {
        let _mode = StandardFloatMode::enter();
        let mut order = NameOrder::new();
        let mut memory = Memory::default();
        let inputs = Bound::new("input", self.inputs(), inputs, &mut order)?;
        let call = Call { inputs, outputs: Bound::NONE };
        let outputs = Outputs::allocate(self.shared.instances.get(self, call)?)?;
        outputs.pointers().for_each(|pointer| memory.outputs.push(pointer));
        // SAFETY: the instance fits the inputs, and the outputs are new and have its shapes.
        unsafe { self.execute(&outputs.instance, call, &mut memory)? };
        Ok(outputs)
    }

    fn write_into(
        &self,
        inputs: &[(&str, Input)],
        outputs: &[(&str, Output)],
        kept: &mut Kept,
    ) -> Result<()> {
        let _mode = StandardFloatMode::enter();
        let inputs = Bound::new("input", self.inputs(), inputs, &mut kept.input_order)?;
        let outputs = Bound::new("output", self.outputs(), outputs, &mut kept.output_order)?;
        let call = Call { inputs, outputs };
        let instance = match &kept.instance {
            Some(instance) if instance.fits(call) => instance,
            _ => {
                kept.memory.workspace = None;
                kept.instance.insert(self.shared.instances.get(self, call)?)
            }
        };
        if inputs.iter().any(Input::is_raw) || outputs.iter().any(|output| output.is_raw) {
            check_raw(self, call, &mut kept.reaches)?;
        }
        kept.memory.outputs.clear();
        outputs.iter().for_each(|output| kept.memory.outputs.push(output.pointer));
        // SAFETY: the instance fits the arrays, and the outputs are borrowed mutably or have been checked.
        unsafe { self.execute(instance, call, &mut kept.memory) }
    }

    /// # Safety
    /// `instance` fits `call`, and `memory.outputs` point to arrays of its layouts that overlap nothing.
    /// Any workspace in `memory` comes from an earlier call with this instance.
    #[inline]
    unsafe fn execute(&self, instance: &Instance, call: Call, memory: &mut Memory) -> Result<()> {
        // It has room for either dtype, and is 0 in both.
        let mut alarm = [0.0f64];
        if instance.flat.has_alarm {
            memory.outputs.push(alarm.as_mut_ptr().cast());
        }
        // SAFETY: as the caller promises, and any alarm has its place after the outputs.
        unsafe { self.execute_once(instance, call, memory)? };
        let is_quiet = match instance.dtype {
            DType::F32 => f32::from_ne_bytes(alarm[0].to_ne_bytes().as_chunks().0[0]).is_finite(),
            DType::F64 => alarm[0].is_finite(),
        };
        if is_quiet {
            return Ok(());
        }
        // SAFETY: the careful instance fits the same call, in the same dtype, and has no alarm.
        unsafe { self.execute_once(instance.careful(self, call)?, call, memory) }
    }

    /// # Safety
    /// As for `execute`, and `memory.outputs` end in a place for any alarm.
    #[inline]
    unsafe fn execute_once(
        &self,
        instance: &Instance,
        call: Call,
        memory: &mut Memory,
    ) -> Result<()> {
        let Memory { inputs, outputs, workspace } = memory;
        inputs.clear();
        for (input, name) in call.inputs.iter().zip(self.inputs()) {
            let absent =
                || argument(format!("the input `{name}` is a placeholder, which has no data"));
            inputs.push(input.pointer().ok_or_else(absent)?);
        }
        let Some(executable) = &instance.executable else {
            // SAFETY: as the caller promises.
            return unsafe { self.interpret(instance, call, outputs) };
        };
        let threads = executable.threads(self.options().threads);
        let size = executable.workspace(threads);
        let Workspace { lease, .. } = match workspace {
            Some(kept) if kept.size >= size => kept,
            Some(_) | None => {
                let lease =
                    Lease::new(ElementType::U8, size).ok_or_else(|| no_workspace(instance))?;
                workspace.insert(Workspace { lease, size })
            }
        };
        let arrays = Arrays { inputs, outputs, workspace: lease.pointer() };
        let code = executable.code(self.options().threads)?;
        // SAFETY: as the caller promises, and the lease is large enough and starts on a cache line.
        unsafe { executable.run(self.source(), code, arrays, threads) }
    }

    #[cold]
    unsafe fn interpret(&self, instance: &Instance, call: Call, outputs: &[*mut u8]) -> Result<()> {
        let inputs = call.inputs.iter().map(Given::new).collect::<Result<Vec<_>>>()?;
        let results = reference::run_to_lanes(&instance.flat, self.source(), &inputs)?;
        for (position, (result, &start)) in results.iter().zip(outputs).enumerate() {
            let given = call.outputs.get(position).map(|output| output.strides.clone());
            let strides = given.unwrap_or_else(|| shape::standard_strides(result.shape()));
            for (index, &value) in result.indexed_iter() {
                let offset: isize = strides
                    .iter()
                    .enumerate()
                    .map(|(axis, stride)| index[axis] as isize * stride)
                    .sum();
                // SAFETY: the output has the result's shape, these strides and this type.
                with_element!(instance.flat.output_element(position), S => unsafe {
                    start.cast::<S>().offset(offset).write(S::from_lane(value))
                });
            }
        }
        Ok(())
    }
}

#[cold]
fn no_workspace(instance: &Instance) -> Error {
    let buffers = instance.executable.iter().flat_map(|executable| &executable.plan.buffers);
    let largest = buffers.max_by_key(|buffer| buffer.size());
    let largest = largest.map_or(String::new(), |it| format!("{}{:?}", it.element, it.shape));
    let message =
        format!("cannot allocate the intermediate arrays, of which the largest is {largest}");
    Error::new(ErrorKind::Memory, message)
}
