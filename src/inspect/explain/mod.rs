//! Follows a NaN or an infinity from an output back to the operation that made it.

mod loops;
mod sources;

use ndarray::ArrayD;

use super::data::{self, Inputs};
use crate::autodiff::Care;
use crate::diagnostic::note;
use crate::dump::names::{self, Names, element, plain};
use crate::flat::index::unravel;
use crate::flat::{Id, Leaf, Op, Origin};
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

    fn event(&self, of: &Entry, verb: &str) -> String {
        let Names { flat, source, .. } = *self.names;
        let node = &flat[of.id];
        let name = self.name(of);
        let value = self.printed(of);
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
                let value = self.printed(operand);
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
        let [low, high] =
            [low, high].map(|value| names::number(value, self.names.flat[of.id].dtype.float));
        Some(format!("the numbers that go into it run from {low} to {high}"))
    }

    /// Its value, with the digits of its own dtype.
    fn printed(&self, of: &Entry) -> String {
        names::number(self.value(of), self.names.flat[of.id].dtype.float)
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
