//! Turns a differentiated tape into a plain flat graph.
//!
//! Only now can the wrappers go and equal expressions merge, since no derivative is taken after it.

use super::care::Care;
use super::careful::Careful;
use super::extended::Arithmetic;
use super::fast::Fast;
use super::tape::{Calculus, Tape, too_large};
use super::{loops, watch};
use crate::cancel;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::loops::{Looping, Run};
use crate::flat::{Builder, Flat, Id, Node, Op};
use crate::graph::NodeId;
use crate::limits;

/// Writing out gates and factors multiplies the nodes by less than this. A tape within the limit is not
/// refused for that, since all the work would be done by then. High partials of powers can grow more.
const USUAL_GROWTH: usize = 3;

/// One way to write the arithmetic of rules in plain operations.
pub trait Finisher {
    fn graph(&mut self) -> &mut Builder;

    /// Writes a node of the tape, whose operands have been written.
    fn write(&mut self, id: Id, node: &Node<Calculus>);

    /// The flat node that equals a written node of the tape.
    fn value(&mut self, id: Id) -> Id;

    /// The same for the argument of a function or of a loop, which may hide that it is not finite.
    fn argument(&mut self, id: Id) -> Id {
        self.value(id)
    }

    /// Has a node of the tape be this flat one.
    fn set(&mut self, id: Id, value: Id);

    /// Has the alarm look at a flat node too.
    fn watch(&mut self, _value: Id) {}

    /// What is not finite if the flat `outputs`, or anything that led to them, may need more care.
    fn watched(&mut self, _outputs: &[Id]) -> Vec<Id> {
        Vec::new()
    }
}

#[derive(Clone, Copy)]
pub struct Finishing<'a> {
    pub tape: &'a Tape,
    pub care: Care,
    /// Only then has a fast graph an alarm.
    pub is_watched: bool,
}

/// The flat nodes for some of a tape.
pub struct Finished {
    pub values: Vec<Id>,
    pub watched: Vec<Id>,
    named: Vec<(Id, NodeId)>,
}

impl Finishing<'_> {
    pub fn flat(self, outputs: &[Id], named: &[(Id, NodeId)]) -> Result<Flat> {
        let mut graph = Builder::new(self.tape.typing.clone());
        let Finished { mut values, watched, named } =
            self.write(&mut graph, None, [outputs, outputs], named)?;
        let alarm = watch::alarm(&mut graph, &watched);
        values.extend(alarm);
        let has_loops = graph.has_had_loops();
        let Builder { typing, nodes, .. } = graph;
        let flat = Flat { typing, nodes, outputs: values, has_alarm: alarm.is_some(), named };
        if has_loops {
            flat.rebuild(|_, _, _| None)?.merged_loops()?.contract()
        } else {
            flat.contract()
        }
    }

    /// Adds what the `outputs` need to `graph`. Those that are `leaving` the arithmetic of rules are watched. The
    /// body of a loop has `arguments` for its inputs.
    pub fn write(
        self,
        graph: &mut Builder,
        arguments: Option<&[Id]>,
        [outputs, leaving]: [&[Id]; 2],
        named: &[(Id, NodeId)],
    ) -> Result<Finished> {
        let Finishing { tape, care, is_watched } = self;
        let needed = needed(tape, outputs);
        let lent = std::mem::replace(graph, Builder::new(tape.typing.clone()));
        let finisher: &mut dyn Finisher = match care {
            Care::Fast => &mut Fast::new(tape, &needed, Some(outputs).filter(|_| is_watched), lent),
            Care::Zeros => &mut Careful::new(Arithmetic::plain(lent)),
            Care::Full => &mut Careful::new(Arithmetic::extended(lent)),
        };
        self.write_nodes(finisher, &needed, arguments)?;
        let mut value = |id: Id| {
            finisher.graph().origin = tape[id].origin;
            finisher.value(id)
        };
        let values: Vec<Id> = outputs.iter().map(|&id| value(id)).collect();
        let named = named.iter().filter(|(id, _)| needed[id.index()]);
        let named = named.map(|&(id, written)| (value(id), written)).collect();
        leaving.iter().for_each(|&id| _ = finisher.argument(id));
        let watched = finisher.watched(&values);
        std::mem::swap(graph, finisher.graph());
        Ok(Finished { values, watched, named })
    }

    fn write_nodes(
        self,
        finisher: &mut dyn Finisher,
        needed: &[bool],
        arguments: Option<&[Id]>,
    ) -> Result<()> {
        let nodes = || (0..).map(Id).zip(&self.tape.nodes).filter(|(id, _)| needed[id.index()]);
        let mut runs = Run::all(nodes()).into_iter().peekable();
        let most_nodes = limits::NODES.max(USUAL_GROWTH * needed.len());
        for (id, node) in nodes() {
            finisher.graph().origin = node.origin;
            if let Some(run) = runs.next_if(|run| run.first() == id) {
                loops::finish::write(self, finisher, &run)?;
            } else if let (Some(reading), Some(arguments)) = (node.op.reading(), arguments) {
                let value =
                    finisher.graph().in_float_or_wider(arguments[reading.input], node.dtype.float);
                finisher.set(id, value);
            } else if let Op::Loop(Looping::Slot(_)) = node.op {
                let message = "a value of one step is used outside its loop";
                return Err(Error::new(ErrorKind::Program, message));
            } else if node.as_result().is_none() {
                finisher.write(id, node);
            }
            if finisher.graph().nodes.len() > most_nodes {
                return Err(too_large());
            }
            cancel::after_nodes(1)?;
        }
        Ok(())
    }
}

/// Whether the value of each node goes into an output.
pub fn needed(tape: &Tape, outputs: &[Id]) -> Vec<bool> {
    let mut needed = vec![false; tape.nodes.len()];
    outputs.iter().for_each(|id| needed[id.index()] = true);
    for (index, node) in tape.nodes.iter().enumerate().rev() {
        if needed[index] {
            node.evaluated().iter().for_each(|id| needed[id.index()] = true);
        }
    }
    needed
}
