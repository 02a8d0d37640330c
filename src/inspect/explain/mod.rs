//! Follows a NaN or an infinity from an output back to the operation that made it.

mod loops;

use ndarray::ArrayD;

use super::data::{self, Inputs};
use crate::autodiff::Care;
use crate::diagnostic::note;
use crate::dump::names::{self, Names, element, plain};
use crate::flat::index::{picked, ravel, unpicked, unravel};
use crate::flat::{Folding, Id, Leaf, Map, Move, Op, Origin, Routine};
use crate::graph::{Binary, Fold};
use crate::reference::{self, Trace};
use crate::shape::Shape;
use crate::stored::whole_in;
use crate::{Input, Program, Result};
use loops::Step;

/// The most causes that are told in full.
const MOST_CAUSES: usize = 4;

impl Program {
    /// Says where the first NaN of each output comes from, or else its first infinity: the
    /// operation, its line, the derivative that it is part of, the step of any loop, the element and the
    /// operands. Branches that a selection discards are passed over.
    ///
    /// It gives `None` when every output is finite. Otherwise it interprets the program again
    /// and keeps every intermediate array, so it needs much more memory than a run.
    ///
    /// ```
    /// use gradfuse::{Program, inputs};
    ///
    /// let program = Program::parse("y = log(x - 1)")?;
    /// assert_eq!(program.explain_nan(inputs! { "x" => 2.0 })?, None);
    /// let explanation = program.explain_nan(inputs! { "x" => &[2.0, 0.5] })?.unwrap();
    /// assert!(explanation.contains("`y[1]` is nan"));
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`run`](Program::run).
    pub fn explain_nan<'a>(
        &self,
        inputs: impl AsRef<[(&'a str, Input<'a>)]>,
    ) -> Result<Option<String>> {
        let inputs: &Inputs = inputs.as_ref();
        let outputs = data::run(self, inputs)?;
        if outputs.iter().flatten().all(|value| value.is_finite()) {
            return Ok(None);
        }
        // Extended numbers would only obscure the story.
        let flat = data::deciding_flat(self, inputs, Care::Zeros)?;
        let dtype = flat.typing.float;
        let arrays = data::widen(self, inputs)?;
        let tracer = Tracer {
            trace: reference::trace(&flat, self.source(), &arrays)?,
            names: &Names::new(&flat, self.source(), dtype),
            steps: Vec::new(),
        };
        tracer.explain(&outputs).map(Some)
    }
}

/// One element of one node.
#[derive(Clone)]
struct Entry {
    id: Id,
    position: Shape,
}

struct Tracer<'a> {
    trace: Trace<'a>,
    names: &'a Names<'a>,
    /// That of each loop around the graph, outermost first.
    steps: Vec<Step>,
}

/// Where the way back through one graph ends.
enum End {
    Inside,
    /// At this element of this input of a loop's body.
    Input(usize, Shape),
}

/// What there is to tell of the way back from an output.
#[derive(Default)]
struct Story {
    /// The first operation, in a graph so many loops deep.
    cause: Option<(usize, Id, Origin)>,
    start: String,
    /// Where an infinity turns into NaN.
    turn: Option<String>,
}

impl Tracer<'_> {
    fn explain(&self, outputs: &[ArrayD<f64>]) -> Result<String> {
        let Names { flat, source, dtype, .. } = *self.names;
        let mut paragraphs = Vec::new();
        // Each first operation that has been told of, with the output that it was told for.
        let mut told: Vec<(_, String)> = Vec::new();
        for ((output, &id), (name, _)) in outputs.iter().zip(&flat.outputs).zip(&source.outputs) {
            let Some((offset, value)) = worst(output.iter().copied().enumerate()) else { continue };
            let start = Entry { id, position: unravel(offset, output.shape()) };
            let name = element(&plain(name), &start.position);
            let mut text = format!("`{name}` is {}", names::number(value, dtype));
            if output.len() > 1 {
                let count = output.iter().filter(|value| !value.is_finite()).count();
                text += &format!(" (not finite: {count} of {} elements)", output.len());
            }
            if self.value(&start).is_finite() {
                paragraphs.push(text + BORDERLINE);
                continue;
            }
            let mut story = Story::default();
            self.follow(start, &mut story)?;
            if let Some((_, earlier)) = told.iter().find(|(cause, _)| *cause == story.cause) {
                text += &format!(", from the same source as `{earlier}`");
            } else if told.len() < MOST_CAUSES {
                text.extend(
                    [story.start].into_iter().chain(story.turn).map(|event| format!("\n{event}")),
                );
                told.push((story.cause, name));
            }
            paragraphs.push(text);
        }
        Ok(paragraphs.join("\n\n"))
    }

    fn value(&self, element: &Entry) -> f64 {
        let lane = self.trace.value(element.id)[&element.position[..]];
        if self.names.flat[element.id].dtype.is_whole() { whole_in(lane) as f64 } else { lane }
    }

    /// Follows the elements that are not finite, from `entry` back to the first.
    fn follow(&self, mut entry: Entry, story: &mut Story) -> Result<End> {
        loop {
            let node = &self.names.flat[entry.id];
            if let Some(run) = node.as_result().and_then(|_| self.names.run_of(entry.id)) {
                let Some(operand) = self.through_loop(&self.names.runs[run], &entry, story)? else {
                    return Ok(End::Inside);
                };
                entry = operand;
                continue;
            }
            if let Some(reading) = node.op.reading().filter(|_| !self.steps.is_empty()) {
                return Ok(End::Input(reading.input, entry.position));
            }
            let sources = self.sources(&entry)?.map(|source| (source.clone(), self.value(&source)));
            // An equal constant may stand on many lines, so its user says more.
            let Some((source, value)) = worst(sources).filter(|(it, _)| !self.is_constant(it.id))
            else {
                story.cause = Some((self.steps.len(), entry.id, node.origin));
                story.start = self.event(&entry, "it starts as");
                story.turn.take_if(|_| self.value(&entry).is_nan());
                return Ok(End::Inside);
            };
            if self.value(&entry).is_nan() && !value.is_nan() {
                story.turn = Some(self.event(&entry, "that turns into"));
            }
            entry = source;
        }
    }

    fn is_constant(&self, id: Id) -> bool {
        self.names.flat[id].op.filling().is_some()
    }

    /// The elements that go into this one, without those that a selection leaves out.
    fn sources<'s>(&'s self, of: &Entry) -> Result<Box<dyn Iterator<Item = Entry> + 's>> {
        let flat = self.names.flat;
        let node = &flat[of.id];
        let at = of.position.clone();
        let value = self.value(of);
        let operand = move |side: usize, position| Entry { id: node.operands[side], position };
        let shape = move |side: usize| &flat[node.operands[side]].shape;
        let one = |element| Box::new(std::iter::once(element));
        let is_chosen = move |source: &Entry| value.is_nan() || self.value(source) == value;
        Ok(match node.op {
            Op::Leaf(_) | Op::Loop(_) => Box::new(std::iter::empty()),
            Op::Map(Map::Select) => {
                let operands = self.aligned(of);
                one(operands[if self.value(&operands[0]) != 0.0 { 1 } else { 2 }].clone())
            }
            Op::Map(Map::Binary(Binary::Maximum | Binary::Minimum | Binary::Logaddexp)) => {
                Box::new(self.aligned(of).into_iter().filter(is_chosen))
            }
            Op::Map(_) => Box::new(self.aligned(of).into_iter()),
            Op::Fold(Folding::Reduce(fold)) => {
                let extents = shape(0).iter().zip(&node.shape);
                let folded: Shape = extents.map(|(from, to)| from / to).collect();
                let terms = (0..folded.iter().product()).map(move |offset| {
                    operand(
                        0,
                        unravel(offset, &folded).iter().zip(&at).map(|(a, b)| a + b).collect(),
                    )
                });
                Box::new(terms.filter(move |term| fold == Fold::Sum || is_chosen(term)))
            }
            Op::Move(Move::View(ref picks)) => one(operand(0, picked(picks, &at))),
            Op::Move(Move::Embed(ref picks)) => {
                one(operand(0, unpicked(picks, &at, shape(0).len())))
            }
            Op::Move(Move::Reshape) => one(operand(0, unravel(ravel(&at, &node.shape), shape(0)))),
            Op::Move(Move::Concat { axis }) => {
                let mut side = 0;
                let mut at = at;
                while at[axis] >= shape(side)[axis] {
                    at[axis] -= shape(side)[axis];
                    side += 1;
                }
                one(operand(side, at))
            }
            Op::Matmul => {
                let last = at.len() - 1;
                Box::new((0..shape(0)[last]).flat_map(move |k| {
                    let with = |axis: usize| splice(&at, axis..axis + 1, &[k]);
                    [operand(0, with(last)), operand(1, with(last - 1))]
                }))
            }
            Op::Move(Move::Take { axis }) => {
                let axes = axis..axis + shape(1).len();
                let places = self.trace.indices(of.id, shape(0)[axis])?;
                let place = places[ravel(&at[axes.clone()], shape(1))];
                one(operand(0, splice(&at, axes, &[place])))
            }
            Op::Fold(Folding::Scatter { axis }) => {
                let places = self.trace.indices(of.id, node.shape[axis])?;
                Box::new(places.into_iter().enumerate().filter_map(move |(offset, place)| {
                    let position = || splice(&at, axis..axis + 1, &unravel(offset, shape(1)));
                    (place == at[axis]).then(|| operand(0, position()))
                }))
            }
            Op::Routine(routine) => Box::new((0..node.operands.len()).flat_map(move |side| {
                let (at, core) = (at.clone(), routine.operand_core(side, shape(side).len()));
                let extents = &shape(side)[core.clone()];
                let in_core = (0..extents.iter().product()).map(|offset| unravel(offset, extents));
                let own = at[core.clone()].first().copied();
                let is_seen = move |inner: &Shape| {
                    let Routine::Cumsum { is_reversed, .. } = routine else { return true };
                    own == Some(inner[0]) || (own < Some(inner[0])) == is_reversed
                };
                in_core
                    .filter(is_seen)
                    .map(move |inner| operand(side, splice(&at, core.clone(), &inner)))
            })),
            Op::Calculus(never) => match never {},
        })
    }

    /// The element of each operand that a pointwise operation broadcasts to this one.
    fn aligned(&self, of: &Entry) -> Vec<Entry> {
        let flat = self.names.flat;
        let operand = |&id: &Id| {
            let shape = &flat[id].shape;
            let at = &of.position[of.position.len() - shape.len()..];
            Entry { id, position: at.iter().zip(shape).map(|(at, extent)| at % extent).collect() }
        };
        flat[of.id].operands.iter().map(operand).collect()
    }

    fn event(&self, of: &Entry, verb: &str) -> String {
        let Names { flat, source, dtype, .. } = *self.names;
        let node = &flat[of.id];
        let name = self.name(of);
        let value = names::number(self.value(of), dtype);
        if matches!(node.op, Op::Leaf(Leaf::Input(_))) {
            return format!("note: {verb} {value} in the input `{name}`");
        }
        let mut message = match node.origin.derivative {
            Some(taken) => {
                let taken = names::derivative(source, taken);
                format!("{verb} {value} in the derivative of this, for {taken}")
            }
            None => format!("{verb} {value} in the value of this"),
        };
        for Step { of, number } in self.steps.iter().rev() {
            message +=
                &format!(", in step {number} of the loop {}", plain(&source[*of].place.in_words()));
        }
        let mut details = Vec::new();
        if !node.op.is_leaf() {
            details.push(format!("{name} = {}", self.names.expression(of.id)));
        }
        if let Op::Map(_) = node.op {
            for operand in self.aligned(of).iter().filter(|operand| !self.is_constant(operand.id)) {
                let value = names::number(self.value(operand), dtype);
                let detail = format!("{} is {value}", self.name(operand));
                if !details.contains(&detail) {
                    details.push(detail);
                }
            }
        } else if matches!(node.op, Op::Fold(_) | Op::Matmul) {
            details.extend(self.extremes(of));
        }
        let note = note(&message, &source[node.origin.node].place);
        details.iter().fold(note, |text, detail| text + "\n    " + detail)
    }

    /// The range of the numbers that go into a sum.
    fn extremes(&self, of: &Entry) -> Option<String> {
        let values: Vec<f64> = self.sources(of).ok()?.map(|source| self.value(&source)).collect();
        let low = values.iter().copied().reduce(f64::min)?;
        let high = values.iter().copied().reduce(f64::max)?;
        let [low, high] = [low, high].map(|value| names::number(value, self.names.dtype));
        Some(format!("the numbers that go into it run from {low} to {high}"))
    }

    fn name(&self, of: &Entry) -> String {
        element(&self.names[of.id], &of.position)
    }
}

const BORDERLINE: &str = "\nnote: the reference interpreter gets a finite number, so rounding or \
                          the order of a sum decides it: look for values at the edge of a domain, \
                          or close to overflow";

/// The first item that is NaN, or else the first that is infinite.
fn worst<T>(items: impl Iterator<Item = (T, f64)>) -> Option<(T, f64)> {
    items.filter(|(_, value)| !value.is_finite()).min_by_key(|(_, value)| !value.is_nan())
}

fn splice(position: &[usize], axes: std::ops::Range<usize>, new: &[usize]) -> Shape {
    position[..axes.start].iter().chain(new).chain(&position[axes.end..]).copied().collect()
}
