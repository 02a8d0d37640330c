//! The whole way from a written graph to something that runs.
//!
//! It has three phases, each of which depends on more: the graph alone, the types of the inputs, and
//! the layouts of all arrays.

use std::sync::Arc;

use gradfuse_jit::Width;

use crate::autodiff::{self, Care, Choice, Expanded};
use crate::diagnostic::{Result, Warning};
use crate::element::{DType, ElementType};
use crate::flat::Flat;
use crate::fusion::{self, Fusing, Plan};
use crate::graph::Source;
use crate::lower::{InputType, Outline, lower};
use crate::rewrite::{rewrite, rewrite_loops};
use crate::runtime::{Compiled, CompiledRecurrence, CompiledStage, Detours, Executable, Sequence};
use crate::schedule::stages::{Located, Piece, Recurrence, Site, Stage, Stages, stages};
use crate::schedule::{InputLayout, Layouts, OutputLayout, schedule, written_too_early};
use crate::shape::Shape;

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

    /// The type and the shape of each output, which need no derivative to be taken.
    pub fn output_forms(
        &self,
        inputs: &[InputType],
        dtype: DType,
    ) -> Result<Vec<(ElementType, Shape)>> {
        let lowered = lower(&self.source, &self.outline, inputs, dtype)?;
        let shapes = lowered.outputs.iter().map(|id| lowered.nodes[id.index()].shape.clone());
        Ok(lowered.typing.outputs.iter().copied().zip(shapes).collect())
    }
}

/// Runs the later passes. `given` is empty, unless the outputs go to the caller's arrays. Kernels become
/// machine code when a call first needs them.
pub fn compile(
    flat: &Arc<Flat>,
    inputs: &[InputLayout],
    given: &[OutputLayout],
    backend: Backend,
) -> Result<(Compiled, Detours)> {
    let fusing = backend.fusing;
    let mut layouts = layouts(flat, inputs, given);
    let mut detours = Detours::default();
    let in_place = |layouts: &Layouts| {
        Vec::from_iter((0..given.len()).filter(|&output| layouts.outputs[output].is_in_place))
    };
    // The alarm starts a call again from its inputs, and a bad index must leave them as they were. A stage
    // does not know what later ones read.
    let has_loops = flat.has_loops();
    let may_stop = flat.has_alarm || flat.nodes.iter().any(|node| node.checked_extent().is_some());
    let kept = if may_stop || has_loops { in_place(&layouts) } else { Vec::new() };
    take_detours(&mut layouts, &kept, &mut detours);
    if has_loops {
        return Ok((Compiled::Staged(sequence(flat, &layouts, backend)?), detours));
    }
    let (mut planned, mut plan) = plan(flat, &layouts, fusing)?;
    let early = written_too_early(&plan, &layouts);
    if take_detours(&mut layouts, &early, &mut detours) {
        // The next plan could have other such outputs.
        let rest = in_place(&layouts);
        take_detours(&mut layouts, &rest, &mut detours);
        (planned, plan) = self::plan(flat, &layouts, fusing)?;
    }
    Ok((Compiled::Straight(executable((planned, plan), &layouts, backend.width)?), detours))
}

fn executable(
    (flat, plan): (Arc<Flat>, Plan),
    layouts: &Layouts,
    width: Width,
) -> Result<Executable> {
    let schedule = schedule(&flat, &plan, layouts, width)?;
    debug_check(|| schedule.verify(&plan, layouts))?;
    Ok(Executable::new(flat, plan, schedule))
}

fn sequence(flat: &Arc<Flat>, layouts: &Layouts, backend: Backend) -> Result<Sequence> {
    let flat = match backend.fusing {
        Fusing::WhereItPays => Arc::new(rewrite_loops(flat)?),
        Fusing::Never => flat.clone(),
    };
    debug_check(|| flat.verify())?;
    let stages = stages(&flat, layouts);
    debug_check(|| stages.verify(layouts))?;

    let Stages { stages, arrays } = stages;
    let compiled = |stage: Stage| match stage {
        Stage::Piece(piece, flat) => {
            let executable = self::piece(&piece, flat.into(), layouts, backend)?;
            Ok(CompiledStage::Piece(piece, executable.into()))
        }
        Stage::Loop(site) => repetition(site, backend),
    };
    Ok(Sequence { stages: stages.into_iter().map(compiled).collect::<Result<_>>()?, flat, arrays })
}

/// The graph `flat` of a piece of one whose arrays are `whole`.
fn piece(piece: &Piece, flat: Arc<Flat>, whole: &Layouts, backend: Backend) -> Result<Executable> {
    debug_check(|| flat.verify())?;
    let own = whole.inputs.iter().map(|input| InputLayout { replaced_by: None, ..input.clone() });
    let inputs = Vec::from_iter(own.chain(piece.inputs.iter().map(|(_, array)| array.as_input())));
    let outputs = Vec::from_iter(piece.outputs.iter().map(|(_, array)| array.as_output()));
    let layouts = layouts(&flat, &inputs, &outputs);
    executable(plan(&flat, &layouts, backend.fusing)?, &layouts, backend.width)
}

fn repetition(site: Site, backend: Backend) -> Result<CompiledStage> {
    if let Some(lanes) = site.run.of.lanes().filter(|_| backend.fusing == Fusing::WhereItPays) {
        let recurrence = Recurrence::new(site, lanes, backend.width);
        debug_check(|| recurrence.verify())?;
        return Ok(CompiledStage::Recurrence(CompiledRecurrence::new(recurrence).into()));
    }
    let inputs = Vec::from_iter(site.body_inputs().iter().map(Located::as_input));
    let outputs = Vec::from_iter(site.body_outputs().iter().map(Located::as_output));
    let (body, _) = compile(&site.run.of.body.clone().into(), &inputs, &outputs, backend)?;
    Ok(CompiledStage::Stepped(site, body.into()))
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
