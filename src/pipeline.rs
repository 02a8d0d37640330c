//! The whole way from a written graph to something that runs.
//!
//! It has three stages, each of which depends on more: the graph alone, the types of the inputs, and
//! the layouts of all arrays.

use std::sync::Arc;

use gradfuse_jit::Width;

use crate::autodiff::{self, Care, Choice, Expanded};
use crate::diagnostic::{Error, ErrorKind, Result, Warning};
use crate::element::{DType, ElementType};
use crate::flat::Flat;
use crate::fusion::{self, Fusing, Plan};
use crate::graph::Source;
use crate::lower::{InputType, Outline, lower};
use crate::rewrite::rewrite;
use crate::runtime::{Detours, Executable};
use crate::schedule::{InputLayout, Layouts, OutputLayout, schedule, written_too_early};

/// A written graph, with all that follows from it alone.
pub struct Written {
    pub source: Source,
    outline: Outline,
}

/// A graph with its derivatives expanded, for inputs of certain types.
pub struct Differentiated {
    pub flat: Arc<Flat>,
    pub warnings: Vec<Warning>,
    pub choices: Vec<Choice>,
}

#[derive(Clone, Copy)]
pub struct Backend {
    pub width: Width,
    pub fusing: Fusing,
}

impl Written {
    pub fn new(source: Source) -> Written {
        Written { outline: Outline::new(&source), source }
    }

    pub fn differentiate(
        &self,
        inputs: &[InputType],
        dtype: DType,
        care: Care,
    ) -> Result<Differentiated> {
        let lowered = lower(&self.source, &self.outline, inputs, dtype)?;
        debug_check(|| lowered.verify())?;

        let Expanded { flat, warnings, choices } = autodiff::expand(&lowered, care)?;
        debug_check(|| flat.verify())?;

        let warnings = [&self.source.warnings[..], &lowered.warnings, &warnings].concat();
        Ok(Differentiated { flat: Arc::new(flat), warnings, choices })
    }

    /// Refuses the caller's arrays unless they fit the results.
    pub fn check_outputs(
        &self,
        inputs: &[InputType],
        dtype: DType,
        given: &[OutputLayout],
    ) -> Result<()> {
        let lowered = lower(&self.source, &self.outline, inputs, dtype)?;
        given.iter().enumerate().try_for_each(|(position, given)| {
            let (name, _) = &self.source.outputs[position];
            let shape = &lowered.nodes[lowered.outputs[position].index()].shape;
            check_output(name, lowered.typing.outputs[position], shape, given)
        })
    }
}

/// Runs the later passes. `given` is empty, unless the outputs go to the caller's arrays. Kernels become
/// machine code when a call first needs them.
pub fn compile(
    flat: &Arc<Flat>,
    inputs: &[InputLayout],
    given: &[OutputLayout],
    Backend { width, fusing }: Backend,
) -> Result<(Executable, Detours)> {
    let mut layouts = layouts(flat, inputs, given);
    let mut detours = Detours::default();
    let in_place = |layouts: &Layouts| {
        Vec::from_iter((0..given.len()).filter(|&output| layouts.outputs[output].is_in_place))
    };
    // The alarm starts a call again from its inputs, and a bad index must leave them as they were.
    let may_stop = flat.has_alarm || flat.nodes.iter().any(|node| node.checked_extent().is_some());
    let kept = if may_stop { in_place(&layouts) } else { Vec::new() };
    take_detours(&mut layouts, &kept, &mut detours);
    let (mut planned, mut plan) = plan(flat, &layouts, fusing)?;
    let early = written_too_early(&plan, &layouts);
    if take_detours(&mut layouts, &early, &mut detours) {
        // The next plan could have other such outputs.
        let rest = in_place(&layouts);
        take_detours(&mut layouts, &rest, &mut detours);
        (planned, plan) = self::plan(flat, &layouts, fusing)?;
    }

    let schedule = schedule(&planned, &plan, &layouts, width)?;
    debug_check(|| schedule.verify(&plan, &layouts))?;
    Ok((Executable::new(planned, plan, schedule), detours))
}

fn plan(flat: &Arc<Flat>, layouts: &Layouts, fusing: Fusing) -> Result<(Arc<Flat>, Plan)> {
    let request = layouts.request(fusing);
    let planned = rewrite(flat.clone(), &request)?;
    debug_check(|| planned.verify())?;

    let plan = fusion::plan(&planned, &request)?;
    debug_check(|| plan.verify(&planned))?;
    Ok((planned, plan))
}

fn debug_check(verify: impl FnOnce() -> Result<()>) -> Result<()> {
    if cfg!(debug_assertions) { verify() } else { Ok(()) }
}

fn layouts<'a>(flat: &Flat, inputs: &'a [InputLayout], given: &[OutputLayout]) -> Layouts<'a> {
    let mut outputs = given.to_vec();
    for (position, &id) in flat.outputs.iter().enumerate().skip(given.len()) {
        let fresh = OutputLayout::fresh(flat.output_element(position), &flat[id].shape);
        outputs.push(OutputLayout { is_aligned: position < flat.results().len(), ..fresh });
    }
    Layouts { typing: flat.typing.clone(), inputs, outputs }
}

/// Sends these outputs through the workspace, and says whether that gives any of them other strides.
fn take_detours(layouts: &mut Layouts, outputs: &[usize], detours: &mut Detours) -> bool {
    let mut has_new_strides = false;
    for &position in outputs {
        let given = &layouts.outputs[position];
        detours.add(position, given);
        let fresh = OutputLayout::fresh(given.element, &given.shape);
        has_new_strides |= fresh.strides != given.strides;
        // It is read again at once, so it should not bypass the cache.
        layouts.outputs[position] = OutputLayout { is_aligned: false, ..fresh };
    }
    has_new_strides
}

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
