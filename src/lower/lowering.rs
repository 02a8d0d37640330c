//! Lowers the written nodes in order, and goes back where a loop needs that.

use super::kinds::Kinds;
use super::loops::{self, Carries, Idle, Standing, Survey, Windows};
use super::{InputType, Marker, Outline, Primitives, Wholes, casts, nodes, rows, warnings};
use crate::cancel;
use crate::diagnostic::{Error, ErrorKind, Result, Warning};
use crate::element::{DType, ElementType};
use crate::flat::{Id, Operands, Origin, Typing};
use crate::graph::{NodeId, Op, Source};

/// The written nodes that have been lowered so far.
pub struct Lowering {
    pub graph: Primitives,
    pub wholes: Wholes,
    carries: Carries,
    windows: Windows,
    idle: Idle,
    pub values: Vec<Option<Id>>,
    pub warnings: Vec<Warning>,
    pub targets: u32,
}

/// A written graph with the types of its inputs.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub source: &'a Source,
    pub inputs: &'a [InputType],
    /// What is known of it once it is complete: its outline, and its masks.
    pub whole: Option<(&'a Outline, &'a Kinds)>,
}

impl Lowering {
    pub fn new(inputs: &[InputType], float: DType) -> Lowering {
        let elements = inputs.iter().map(|input| input.element).collect();
        Lowering {
            graph: Primitives::new(Typing { float, inputs: elements, outputs: [].into() }),
            wholes: Wholes::default(),
            carries: Carries::default(),
            windows: Windows::default(),
            idle: Idle::default(),
            values: Vec::new(),
            warnings: Vec::new(),
            targets: 0,
        }
    }

    /// That of all nodes that are live.
    pub fn of_all(
        source: &Source,
        outline: &Outline,
        inputs: &[InputType],
        float: DType,
    ) -> Result<Lowering> {
        let masks = Kinds::masks(source, inputs);
        let given = Given { source, inputs, whole: Some((outline, &masks)) };
        let mut first = Lowering::new(inputs, float).with_all(given, &outline.live)?;
        if outline.loops.is_empty() {
            return Ok(first);
        }
        let Lowering { graph, wholes, values, .. } = &mut first;
        let survey = Survey::new(source, graph, wholes, values, &outline.is_variable);
        let windows = Windows::new(source, &survey, &outline.loops);
        // Any attempts that were given up have left nodes behind.
        if !first.carries.were_lowered_again() && windows.is_empty() {
            return Ok(first);
        }
        let carries = first.carries.settled(windows.narrowed());
        Lowering { carries, windows, ..Lowering::new(inputs, float) }.with_all(given, &outline.live)
    }

    fn with_all(mut self, given: Given, live: &[NodeId]) -> Result<Self> {
        self.values.resize(given.source.nodes.len(), None);
        self.carries.note_late_reads(given.source, live);
        let mut next = 0;
        while let Some(&id) = live.get(next) {
            self.add(given, id)?;
            next = match self.values[id.index()] {
                Some(_) => next + 1,
                None => live.partition_point(|&earlier| earlier <= given.source[id].operands[0]),
            };
        }
        let Given { source, .. } = given;
        source.outputs.iter().try_for_each(|&(_, id)| self.idle.check_assigned(source, id))?;
        Ok(self)
    }

    /// Lowers the node `id`, whose operands have been. If it is a loop whose body must be lowered again, then
    /// that is forgotten instead.
    pub fn add(&mut self, given: Given, id: NodeId) -> Result<()> {
        cancel::after_nodes(1)?;
        let node = &given.source[id];
        self.graph.origin = Origin { node: id, derivative: node.op.is_derivative().then_some(id) };
        let standing = self.idle.enter(given.source, id);
        let attempt = (standing != Standing::Lost).then(|| self.value(given, id));
        let mut value = match attempt {
            Some(Ok(Some(value))) => value,
            Some(Ok(None)) => {
                self.forget(given.source, id);
                return Ok(());
            }
            Some(Err(error)) if standing == Standing::Outside || !is_misfit(error.kind()) => {
                return Err(error.at(&node.place));
            }
            Some(Err(_)) | None => {
                self.idle.fail(id);
                self.graph.constant(0.0)
            }
        };
        if given.whole.is_some_and(|(outline, _)| outline.is_variable[id.index()]) {
            let target = Marker::Target(self.new_target());
            value = self.graph.label(target, value);
        }
        self.values[id.index()] = Some(value);
        Ok(())
    }

    /// That of the node `id`, unless it is a loop whose body must be lowered again.
    fn value(&mut self, given: Given, id: NodeId) -> Result<Option<Id>> {
        let (source, x) = (given.source, &self.operands(given, id)?);
        let Lowering { graph, wholes, carries, windows, values, .. } = self;
        let mut carried =
            |graph: &mut Primitives, first| carries.carried(graph, wholes, id, [first, x[1]]);
        let value = match (&source[id].op, windows.of(id)) {
            (Op::Position, _) => self.position(rows::common_rows(&self.graph, x)?),
            (&Op::Steps { is_strict }, _) => {
                let count = loops::count(graph, x, is_strict)?;
                if count == 0 {
                    self.idle.begin(id);
                }
                self.position(count)
            }
            (Op::Carried, None) => carried(graph, x[0]),
            (Op::Carried, Some(window)) => window.opened(graph, [x[0], x[1]], carried),
            (Op::Last, Some(window)) => {
                let first = values[window.first(source).index()];
                window.closed(graph, first.expect("a carry needs its first value"), [x[0], x[1]])?
            }
            (Op::Loop, _) => return carries.ended(graph, wholes, (source, id), x),
            _ => nodes::lower(graph, wholes, source, given.inputs, id, x)?,
        };
        self.carries.check_growth(source, id, &self.graph[value].shape)?;
        Ok(Some(value))
    }

    /// The operands of the node `id`, as it is to see them.
    fn operands(&mut self, given: Given, id: NodeId) -> Result<Operands> {
        let (source, node) = (given.source, &given.source[id]);
        let mut x: Operands =
            node.operands.iter().filter_map(|id| self.values[id.index()]).collect();
        let has_steps = node.op == Op::Last && loops::steps(&self.graph, x[1]) > 0;
        self.idle.follow_names(source, id, has_steps)?;
        self.note_reads(source, id, has_steps);
        self.windows.adapt(&mut self.graph, (source, &self.values), id, &mut x);
        if let (Op::Last | Op::Collected { .. }, &[value, of, ..]) = (&node.op, &*node.operands) {
            x[0] = self.carries.as_in_last_step(&mut self.graph, [value, of], x[0]);
        }
        if let Some((outline, masks)) = given.whole {
            self.cast_operands(source, &outline.asked, id, &mut x)?;
            self.mark_masks(source, masks, id, &mut x)?;
        }
        self.warnings.extend(warnings::power_of_masks(&self.graph, node, &x));
        self.warnings.extend(warnings::mask_of_bits(source, node));
        Ok(x)
    }

    /// Notes the carries that the node `id` needs. `has_steps` is as for [`Idle::follow_names`].
    #[expect(clippy::wildcard_enum_match_arm, reason = "all others need every operand")]
    fn note_reads(&mut self, source: &Source, id: NodeId, has_steps: bool) {
        let is_read = |side: usize| match source[id].op {
            Op::Carried => false,
            Op::Loop => side.is_multiple_of(2),
            Op::Last => side < 2 || !has_steps,
            _ => true,
        };
        for (_, &operand) in source[id].operands.iter().enumerate().filter(|it| is_read(it.0)) {
            self.carries.note_read(source, operand);
        }
    }

    /// Gives the type that is `asked` of the node `id` to the operand that takes the place of its elements.
    fn cast_operands(
        &mut self,
        source: &Source,
        asked: &Kinds,
        id: NodeId,
        x: &mut [Id],
    ) -> Result<()> {
        let Lowering { graph, wholes, .. } = self;
        let side = match (&source[id].op, x.len()) {
            (Op::Update(_), _) => 1,
            (Op::Last, 3) => 2,
            _ => return Ok(()),
        };
        if let Some(element) = asked.always[id.index()] {
            x[side] = casts::cast(graph, wholes, x[side], element);
        }
        let changing = asked.changing(id).filter(|element| side == 1 && !element.is_float());
        match changing.filter(|_| wholes.facts(graph, x[side]).is_none()) {
            Some(element) => {
                Err(changing_kind(&format!("the array that this assigns to is {element}")))
            }
            None => Ok(()),
        }
    }

    /// Has each of the `masks` be known as one, where the node `id` would treat numbers otherwise.
    #[expect(clippy::wildcard_enum_match_arm, reason = "to all others, a mask is 0 or 1")]
    fn mark_masks(
        &mut self,
        source: &Source,
        masks: &Kinds,
        id: NodeId,
        x: &mut [Id],
    ) -> Result<()> {
        let node = &source[id];
        let sides = match node.op {
            Op::Subscript(_) | Op::Update(_) => node.placing_operands(),
            Op::Diff { .. } => 0..1,
            _ => 0..0,
        };
        for side in sides {
            if masks.changing(node.operands[side]).is_some() {
                return Err(changing_kind("this is given a mask"));
            }
            if masks.always[node.operands[side].index()] == Some(ElementType::Bool) {
                x[side] = self.wholes.as_mask(&mut self.graph, x[side]);
            }
        }
        Ok(())
    }

    fn position(&mut self, rows: usize) -> Id {
        let target = self.new_target();
        rows::position(&mut self.graph, rows, target)
    }

    fn new_target(&mut self) -> u32 {
        self.targets += 1;
        self.targets - 1
    }

    /// Forgets the body of the loop `of`.
    fn forget(&mut self, source: &Source, of: NodeId) {
        let steps = source[of].operands[0];
        let count = self.values[steps.index()].map_or(0, |it| rows::count(&self.graph, it));
        let taken = |id: NodeId| Some((id, self.graph.shape(self.values[id.index()].take()?)));
        let body = (steps.0 + 1..of.0).map(NodeId).filter_map(taken).collect();
        self.carries.forget(source, (of, count), body);
    }
}

/// Whether an error of this `kind` says that the operands of a node do not fit it.
fn is_misfit(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Shape | ErrorKind::Index | ErrorKind::Program)
}

fn changing_kind(what: &str) -> Error {
    Error::new(ErrorKind::Program, format!("{what} in some steps of its loop, but not in all"))
        .help("give a carried value one type, with `astype` before the loop and at the end of each step")
}
