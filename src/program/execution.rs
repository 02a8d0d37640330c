//! Runs an instance on the memory of a call, and again with care if that raises the alarm.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Program;
use super::binding::argument;
use super::instance::Instance;
use super::layouts::Call;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::{DType, ElementType, with_element};
use crate::reference::{self, Given};
use crate::runtime::{self, Arrays, Compiled, Lease, Unit};
use crate::shape;
use crate::stored::Stored;

#[derive(Default)]
pub struct Memory {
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

impl Memory {
    #[inline]
    pub fn set_outputs(&mut self, pointers: impl Iterator<Item = *mut u8>) {
        self.outputs.clear();
        pointers.for_each(|pointer| self.outputs.push(pointer));
    }

    pub fn free_workspace(&mut self) {
        self.workspace = None;
    }

    /// The start of a workspace of at least `size` bytes.
    #[inline]
    fn workspace(&mut self, size: usize) -> Option<*mut u8> {
        let workspace = match &mut self.workspace {
            Some(kept) if kept.size >= size => kept,
            smaller => {
                smaller.insert(Workspace { lease: Lease::new(ElementType::U8, size)?, size })
            }
        };
        Some(workspace.lease.pointer())
    }
}

impl Program {
    /// # Safety
    /// `instance` fits `call`, and the outputs of `memory` point to arrays of its layouts, which overlap
    /// nothing but the inputs that they replace.
    #[inline]
    pub(super) unsafe fn execute(
        &self,
        instance: &Arc<Instance>,
        call: Call,
        memory: &mut Memory,
    ) -> Result<()> {
        self.set_inputs(instance, call, memory)?;
        // SAFETY: as the caller promises. The careful instance fits the same call, and has no alarm.
        unsafe {
            if !self.attempt(instance, call, memory)? {
                self.attempt(instance.careful(self, call)?, call, memory)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn set_inputs(&self, instance: &Instance, call: Call, memory: &mut Memory) -> Result<()> {
        let Memory { inputs, outputs, .. } = memory;
        inputs.clear();
        for (input, name) in call.inputs.iter().zip(self.inputs()) {
            let absent =
                || argument(format!("the input `{name}` is a placeholder, which has no data"));
            let pointer = input.pointer().or(input.output_name().map(|_| std::ptr::null()));
            inputs.push(pointer.ok_or_else(absent)?);
        }
        inputs.resize(instance.flat().typing.inputs.len(), std::ptr::null());
        instance.replaced.iter().for_each(|&(input, output)| inputs[input] = outputs[output]);
        Ok(())
    }

    /// Says whether the outputs are done. If the alarm was raised instead, the inputs are as they were.
    ///
    /// # Safety
    /// As for `execute`, and the inputs of `memory` have been set.
    #[inline]
    unsafe fn attempt(&self, instance: &Instance, call: Call, memory: &mut Memory) -> Result<bool> {
        let Instance { compiled: Some(compiled), detours, .. } = instance else {
            // SAFETY: as the caller promises.
            return unsafe { self.interpret(instance, call, &memory.outputs) };
        };
        let threading = self.options().threading();
        let crew = compiled.crew(threading);
        let size = compiled.workspace(crew.size).saturating_add(detours.bytes);
        let start = memory.workspace(size).ok_or_else(|| no_workspace(instance))?;
        let Memory { inputs, outputs, .. } = memory;
        detours.places(start).for_each(|(output, place)| outputs[output] = place);
        // It has room for either dtype, and is 0 in both.
        let mut alarm = 0.0f64;
        outputs.push((&raw mut alarm).cast());
        let arrays = Arrays { inputs, outputs, workspace: start.wrapping_add(detours.bytes) };
        // SAFETY: as the caller promises. The workspace is large enough and starts on a cache line, and any
        // alarm has its place after the outputs.
        unsafe {
            compiled.run(runtime::Call { source: instance.source(), threading, crew }, arrays)?
        };
        outputs.pop();
        detours
            .places(start)
            .for_each(|(output, _)| outputs[output] = call.outputs.at(output).pointer);
        let is_quiet = match instance.dtype() {
            DType::F32 => f32::from_ne_bytes(alarm.to_ne_bytes().as_chunks().0[0]).is_finite(),
            DType::F64 => alarm.is_finite(),
        };
        if is_quiet {
            // SAFETY: the run has written each detour, and the outputs are the caller's again.
            unsafe { detours.deliver(start, outputs, crew)? };
        }
        Ok(is_quiet)
    }

    /// As `attempt`, for the reference engine.
    #[cold]
    unsafe fn interpret(
        &self,
        instance: &Instance,
        call: Call,
        outputs: &[*mut u8],
    ) -> Result<bool> {
        let inputs =
            call.resolve()?.iter().map(|it| Given::new(&it.input)).collect::<Result<Vec<_>>>()?;
        let results = reference::run_to_lanes(instance.flat(), instance.source(), &inputs)?;
        if results.get(outputs.len()).is_some_and(|alarm| !alarm.sum().is_finite()) {
            return Ok(false);
        }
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
                with_element!(instance.flat().output_element(position), S => unsafe {
                    start.cast::<S>().offset(offset).write(S::from_lane(value))
                });
            }
        }
        Ok(true)
    }
}

#[cold]
fn no_workspace(instance: &Instance) -> Error {
    let flat = instance.flat();
    let results = flat.nodes.iter().filter(|node| node.as_result().is_some());
    let mut arrays = Vec::from_iter(results.map(|node| (node.element(), &node.shape)));
    for (unit, _) in instance.compiled.iter().flat_map(Compiled::units) {
        if let Unit::Plan(executable) = unit {
            arrays.extend(
                executable.plan.buffers.iter().map(|buffer| (buffer.element, &buffer.shape)),
            );
        }
    }
    let largest = arrays.into_iter().max_by_key(|(_, shape)| shape.iter().product::<usize>());
    let largest = largest.map_or(String::new(), |(element, shape)| format!("{element}{shape:?}"));
    let message =
        format!("cannot allocate the intermediate arrays, of which the largest is {largest}");
    Error::new(ErrorKind::Memory, message)
}
