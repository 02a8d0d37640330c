//! Turns a differentiated tape into a plain flat graph.
//!
//! Only now can the wrappers go and equal expressions merge, since no derivative is taken after it.

use super::agenda::Agenda;
use super::care::Care;
use super::careful::Careful;
use super::extended::Arithmetic;
use super::fast::Fast;
use super::tape::{Calculus, Tape, too_large};
use crate::cancel;
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Id, Node, Op, Routine};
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

    /// The output that tells whether the nodes `outputs` of the tape, with these flat `values`, or
    /// anything that led to them, may need more care.
    fn alarm(&mut self, _outputs: &[Id], _values: &[Id]) -> Option<Id> {
        None
    }
}

/// A fast graph has an alarm only if it `is_watched`.
pub fn finish(
    tape: &Tape,
    care: Care,
    is_watched: bool,
    outputs: &[Id],
    named: &[(Id, NodeId)],
) -> Result<Flat> {
    let needed = needed(tape, outputs);
    let graph = Builder::new(tape.typing.clone());
    let finisher: &mut dyn Finisher = match care {
        Care::Fast => &mut Fast::new(tape, &needed, Some(outputs).filter(|_| is_watched), graph),
        Care::Zeros => &mut Careful::new(Arithmetic::plain(graph)),
        Care::Full => &mut Careful::new(Arithmetic::extended(graph)),
    };
    let most_nodes = limits::NODES.max(USUAL_GROWTH * tape.nodes.len());
    for (index, node) in tape.nodes.iter().enumerate().filter(|&(index, _)| needed[index]) {
        finisher.graph().origin = node.origin;
        finisher.write(Id(index as u32), node);
        if finisher.graph().nodes.len() > most_nodes {
            return Err(too_large());
        }
        cancel::after_nodes(1)?;
    }
    let mut value = |id: Id| {
        finisher.graph().origin = tape[id].origin;
        finisher.value(id)
    };
    let mut values: Vec<Id> = outputs.iter().map(|&id| value(id)).collect();
    let named = named.iter().filter(|(id, _)| needed[id.index()]);
    let named = named.map(|&(id, written)| (value(id), written)).collect();
    let alarm = finisher.alarm(outputs, &values);
    values.extend(alarm);
    let nodes = std::mem::take(&mut finisher.graph().nodes);
    let typing = tape.typing.clone();
    Flat { typing, nodes, outputs: values, has_alarm: alarm.is_some(), named }.contract()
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

impl Tape {
    /// The instructions that `result` needs in the nodes from `first` on.
    pub fn work_since(&self, first: Id, result: Id) -> f64 {
        let mut open = Agenda::default();
        open.add(result);
        let mut work = 0.0;
        while let Some(id) = open.take_latest().filter(|&id| id >= first) {
            work += self[id].work(&self.nodes);
            self[id].evaluated().iter().for_each(|&operand| open.add(operand));
        }
        work
    }
}

impl Node<Calculus> {
    /// The operands that its value comes from. The others serve only its derivatives.
    pub(super) fn evaluated(&self) -> &[Id] {
        if matches!(self.op, Op::Calculus(Calculus::Alias | Calculus::Custom(_))) {
            &self.operands[..1]
        } else if matches!(self.op, Op::Routine(Routine::Solve { .. })) {
            &self.operands[..2]
        } else {
            &self.operands
        }
    }
}
