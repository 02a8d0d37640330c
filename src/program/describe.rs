//! What a call would do, found without data.

use super::Program;
use crate::array::Input;
use crate::diagnostic::{Result, Warning};
use crate::dump::{self, Format, Stage};
use crate::element::{DType, ElementType};
use crate::flat::Flat;
use crate::fusion::Plan;
use crate::runtime::{Compiled, Executable, Unit};

/// The facts about a call with certain shapes, from [`Program::describe`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The dtype of the call. Every output has it, unless the program gives it another type.
    pub dtype: DType,
    /// In the order of [`Program::outputs`].
    pub output_element_types: Vec<ElementType>,
    /// In the order of [`Program::outputs`].
    pub output_shapes: Vec<Vec<usize>>,
    /// The operations in the differentiated, simplified graph. Inputs and constants are none, and the body
    /// of a loop counts once.
    pub operations: usize,
    /// The compiled kernels that run; a matmul, a sort or a solve is none. It is 0 for the reference engine.
    pub kernels: usize,
    /// The bytes read and written, apart from those that stay in a block's scratch.
    pub bytes_moved: u64,
    /// The bytes of the outputs and of the intermediate arrays that exist at once.
    pub bytes_allocated: u64,
    /// What is legal with these shapes, but usually a mistake.
    pub warnings: Vec<Warning>,
}

impl Program {
    /// Checks the shapes and plans a call, without running it. The inputs may be placeholders.
    ///
    /// ```
    /// use gradfuse::{Input, Program};
    ///
    /// let program = Program::parse("grad(sum(exp(x * w)), w)")?;
    /// let shapes = [("x", Input::placeholder::<f32>(&[1000, 64])), ("w", Input::placeholder::<f32>(&[64]))];
    /// let description = program.describe(shapes)?;
    /// assert_eq!(description.output_shapes, [[64]]);
    /// // One computes the gradient, and one looks through it for NaN and infinity.
    /// assert_eq!(description.kernels, 2);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub fn describe<'a>(&self, inputs: impl AsRef<[(&'a str, Input<'a>)]>) -> Result<Description> {
        let instance = self.instance(inputs.as_ref())?;
        let flat = instance.flat();
        let units = Vec::from_iter(instance.compiled.iter().flat_map(Compiled::units));
        let outputs = flat.results().iter().zip(&*flat.typing.outputs);
        let outputs = outputs.map(|(&id, &element)| bytes(flat[id].size(), element.bytes()));
        let workspace = instance.compiled.as_ref().map_or(0, |compiled| compiled.workspace(1));
        Ok(Description {
            dtype: instance.dtype(),
            output_element_types: flat.typing.outputs.to_vec(),
            output_shapes: flat.results().iter().map(|&id| flat[id].shape.to_vec()).collect(),
            operations: flat.operations(),
            kernels: units.iter().map(|(unit, _)| unit.kernels().len()).sum(),
            bytes_moved: units.iter().map(|&(unit, runs)| runs * moved_by(unit)).sum::<f64>()
                as u64,
            bytes_allocated: outputs.fold(workspace as u64, u64::saturating_add),
            warnings: instance.typed.graph.warnings.clone(),
        })
    }

    /// One stage of what [`run`](Program::run) would do with inputs of these shapes and layouts.
    /// They may be placeholders, and [`Stage::Graph`] ignores them. The text may change between releases.
    ///
    /// `GRADFUSE_DUMP=ir,clif` in the environment prints those stages of each new plan to
    /// standard error.
    ///
    /// ```
    /// use gradfuse::{Format, Input, Program, Stage};
    ///
    /// let program = Program::parse("gx = grad(sin(x), x)")?;
    /// let inputs = [("x", Input::placeholder::<f32>(&[1000]))];
    /// assert!(program.dump(Stage::Ir, Format::Text, inputs)?.contains("gx = cos x"));
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`describe`](Program::describe). Code cannot be drawn, and the reference engine has
    /// no stages after [`Stage::Grad`].
    pub fn dump<'a>(
        &self,
        stage: Stage,
        format: Format,
        inputs: impl AsRef<[(&'a str, Input<'a>)]>,
    ) -> Result<String> {
        if stage == Stage::Graph {
            return Ok(dump::written(self.source(), format));
        }
        dump::dump(self.instance(inputs.as_ref())?.subject(self), stage, format)
    }
}

fn bytes(count: usize, each: usize) -> u64 {
    (count as u64).saturating_mul(each as u64)
}

fn moved_by(unit: Unit) -> f64 {
    match unit {
        Unit::Plan(Executable { plan, flat, .. }) => {
            bytes_moved(plan) as f64 + index_bytes(plan, flat) as f64
        }
        Unit::Recurrence(compiled) => compiled.recurrence.bytes(),
    }
}

/// Each group moves each buffer that it uses once, or the largest part of it that one step sweeps.
fn bytes_moved(plan: &Plan) -> u64 {
    let mut total = 0;
    for group in &plan.groups {
        let mut moved = rustc_hash::FxHashMap::default();
        for step in group.steps.iter().map(|&step| &plan[step]) {
            for access in step.accesses() {
                let count = plan[access.buffer].size().min(step.size());
                let known = moved.entry(access.buffer).or_insert(0);
                *known = bytes(count, plan.element_bytes(access.buffer, step)).max(*known);
            }
        }
        for local in &group.locals {
            moved.remove(&local.buffer);
        }
        total = moved.into_values().fold(total, u64::saturating_add);
    }
    total
}

/// Each array of indices counts once, as the 32-bit numbers that the kernels read.
fn index_bytes(plan: &Plan, flat: &Flat) -> u64 {
    let sizes = plan.indices.iter().map(|indices| flat[indices.node].size() as u64);
    sizes.fold(0, u64::saturating_add).saturating_mul(size_of::<u32>() as u64)
}
