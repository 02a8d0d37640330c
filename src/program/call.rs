//! Calling a program: into new arrays, into the caller's, and over and over at the least cost.

use std::fmt;
use std::sync::Arc;

use super::binding::{Bound, NameOrder};
use super::execution::Memory;
use super::instance::Instance;
use super::layouts::Call;
use super::raw::RawCheck;
use super::{Outputs, Program};
use crate::array::{Input, Output};
use crate::diagnostic::Result;
use crate::float_mode::StandardFloatMode;

/// A program that keeps its last plan and its workspace, for an inner loop.
///
/// While the shapes and layouts stay the same, a call that is serial and has no loop, matmul, solve or sort allocates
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
    /// Those of the inputs and of the outputs in the last call by name.
    orders: [NameOrder; 2],
    kept: Kept,
}

/// What a call can hand on to the next, so that the next allocates nothing.
#[derive(Default)]
struct Kept {
    instance: Option<Arc<Instance>>,
    raw: RawCheck,
    memory: Memory,
}

impl Prepared {
    /// As [`Program::run_into`].
    #[inline]
    pub fn run<'a>(
        &mut self,
        inputs: impl AsRef<[(&'a str, Input<'a>)]>,
        mut outputs: impl AsMut<[(&'a str, Output<'a>)]>,
    ) -> Result<()> {
        self.program.write_named(
            inputs.as_ref(),
            outputs.as_mut(),
            &mut self.orders,
            &mut self.kept,
        )
    }

    /// The same with the arrays in the order of [`Program::inputs`] and [`Program::outputs`].
    #[inline]
    pub fn run_by_position(&mut self, inputs: &[Input], outputs: &mut [Output]) -> Result<()> {
        let shared = &self.program.shared;
        let call = self
            .program
            .call(shared.inputs.bind_in_order(inputs)?, shared.outputs.bind_in_order(outputs)?);
        self.program.write_into(call, &mut self.kept)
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

    /// As [`run`](Program::run), with the inputs in the order of [`inputs`](Program::inputs).
    pub fn run_by_position(&self, inputs: &[Input]) -> Result<Outputs> {
        self.run_bound(self.shared.inputs.bind_in_order(inputs)?)
    }

    /// Computes every output into an array of the caller's, which may have any layout.
    /// See [`outputs!`](crate::outputs). After an error none has been written to, unless the call was
    /// cancelled, ran out of memory, or found an index out of range on the way: one that it computes, or
    /// uses after a loop.
    #[inline]
    pub fn run_into<'a>(
        &self,
        inputs: impl AsRef<[(&'a str, Input<'a>)]>,
        mut outputs: impl AsMut<[(&'a str, Output<'a>)]>,
    ) -> Result<()> {
        self.write_named(
            inputs.as_ref(),
            outputs.as_mut(),
            &mut Default::default(),
            &mut Kept::default(),
        )
    }

    /// A handle for calling this program over and over from one thread.
    pub fn prepare(&self) -> Prepared {
        Prepared { program: self.clone(), orders: Default::default(), kept: Kept::default() }
    }

    fn run_named(&self, inputs: &[(&str, Input)]) -> Result<Outputs> {
        self.run_bound(self.shared.inputs.bind(inputs, &mut NameOrder::new())?)
    }

    #[inline]
    fn run_bound<'a>(&'a self, inputs: Bound<'a, Input<'a>>) -> Result<Outputs> {
        let _mode = StandardFloatMode::enter();
        let mut memory = Memory::default();
        let call = self.call(inputs, Bound::NONE);
        let outputs = Outputs::allocate(self.shared.plans.get(self, call)?)?;
        memory.set_outputs(outputs.pointers());
        // SAFETY: the instance fits the inputs, and the outputs are new and have its shapes.
        unsafe { self.execute(&outputs.instance, call, &mut memory)? };
        Ok(outputs)
    }

    fn write_named(
        &self,
        inputs: &[(&str, Input)],
        outputs: &[(&str, Output)],
        [input_order, output_order]: &mut [NameOrder; 2],
        kept: &mut Kept,
    ) -> Result<()> {
        let inputs = self.shared.inputs.bind(inputs, input_order)?;
        let outputs = self.shared.outputs.bind(outputs, output_order)?;
        self.write_into(self.call(inputs, outputs), kept)
    }

    fn write_into(&self, call: Call, kept: &mut Kept) -> Result<()> {
        let _mode = StandardFloatMode::enter();
        let instance = match &kept.instance {
            Some(instance) if call.fits(&instance.key) => instance,
            _ => {
                kept.memory.free_workspace();
                kept.raw.forget_layouts();
                kept.instance.insert(self.shared.plans.get(self, call)?)
            }
        };
        if call.inputs.iter().any(Input::is_raw) || call.outputs.iter().any(|output| output.is_raw)
        {
            kept.raw.run(self, call)?;
        }
        kept.memory.set_outputs(call.outputs.iter().map(|output| output.pointer));
        // SAFETY: the instance fits the arrays, and the outputs are borrowed mutably or have been checked.
        unsafe { self.execute(instance, call, &mut kept.memory) }
    }
}
