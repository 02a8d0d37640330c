//! From a lowered graph to a flat graph with every derivative expanded.
//!
//! Each operation has one first-order rule (`rules`, `linear`). A gradient goes in `reverse` until it
//! meets values that see the variable element by element (`mixing`), and uses `jets` for those.
//! The tape then becomes a flat graph that is `fast` and under `watch`, or else `careful`.

mod agenda;
mod care;
mod careful;
mod derivatives;
mod equal;
mod extended;
mod fast;
mod finish;
mod fixed;
mod forecast;
mod formula;
mod jets;
mod linear;
mod mixing;
mod orders;
mod patches;
mod power;
mod reverse;
mod risk;
mod routines;
mod rules;
mod table;
mod tape;
mod terms;
#[cfg(test)]
mod tests;
mod watch;

use crate::diagnostic::{Error, ErrorKind, Result, Warning};
use crate::element::DType;
use crate::flat::{Flat, Id, Node, Op, Operands, Typing};
use crate::graph::{NodeId, Unary};
use crate::lower::{Lowered, Marker};
pub use care::Care;
use derivatives::{Derivatives, Strategy};
use forecast::Forecast;
use tape::{Calculus, Tape};

pub struct Expanded {
    pub flat: Flat,
    pub warnings: Vec<Warning>,
}

/// Expands the derivatives and simplifies.
pub fn expand(lowered: &Lowered, care: Care) -> Result<Expanded> {
    expand_by(lowered, care, Strategy::Best)
}

/// Copies the nodes to a tape in order, so that a derivative finds all that it is taken of there.
fn expand_by(lowered: &Lowered, care: Care, strategy: Strategy) -> Result<Expanded> {
    let source = lowered.source;
    let mut recorder = Recorder {
        values: &lowered.values,
        forecast: Forecast::new(source),
        tape: Tape::new(typing(lowered, care), care),
        derivatives: Derivatives::new(lowered, strategy),
        recorded: Vec::with_capacity(lowered.nodes.len()),
    };
    for node in &lowered.nodes {
        recorder.record(node).map_err(|error| error.at(&source[node.origin.node].place))?;
    }
    let on_tape = |id: NodeId| Some(recorder.recorded[lowered.values[id.index()]?.index()]);
    let outputs: Vec<Id> = lowered.outputs.iter().map(|id| recorder.recorded[id.index()]).collect();
    let named = (0..source.nodes.len() as u32).map(NodeId).filter(|&id| source[id].name.is_some());
    let named: Vec<(Id, NodeId)> = named.filter_map(|id| Some((on_tape(id)?, id))).collect();
    let mut flat = finish::finish(&recorder.tape, care, &outputs, &named)?;
    if flat.is_mixed() {
        flat = flat.widened()?;
    }
    Ok(Expanded { flat, warnings: recorder.derivatives.warnings })
}

/// Care is taken of one range of exponents, so a call that computes anything in f64 then computes all in it.
fn typing(lowered: &Lowered, care: Care) -> Typing {
    let is_double = |node: &Node<Marker>| node.op == Op::unary(Unary::ToDouble);
    let float = match care != Care::Fast && lowered.nodes.iter().any(is_double) {
        true => DType::F64,
        false => lowered.typing.float,
    };
    Typing { float, ..lowered.typing.clone() }
}

struct Recorder<'a> {
    /// The lowered node for each written one.
    values: &'a [Option<Id>],
    forecast: Forecast<'a>,
    tape: Tape,
    derivatives: Derivatives<'a>,
    /// The tape's node for each lowered node so far.
    recorded: Vec<Id>,
}

impl Recorder<'_> {
    fn record(&mut self, node: &Node<Marker>) -> Result<()> {
        self.tape.check_size()?;
        self.tape.origin = node.origin;
        let x: Operands = node.operands.iter().map(|id| self.recorded[id.index()]).collect();
        let before = self.tape.nodes.len();
        let id = match node.op.carried_over() {
            Ok(op) => self.tape.apply(op, &x, &node.shape),
            Err(&marker) => self.act_on(marker, &x)?,
        };
        if self.tape.lacked_partials {
            let message =
                "a function cannot be differentiated inside the definition of its own partials";
            return Err(Error::new(ErrorKind::Program, message));
        }
        if let Op::Calculus(Marker::Grad { written, .. } | Marker::Jvp { written, .. }) = node.op {
            let added = self.tape.nodes.len() - before;
            let on_tape = |id: NodeId| self.recorded.get(self.values[id.index()]?.index()).copied();
            self.forecast.check(&mut self.tape, (written, id), added, on_tape)?;
        }
        self.recorded.push(id);
        Ok(())
    }

    fn act_on(&mut self, marker: Marker, x: &[Id]) -> Result<Id> {
        let tape = &mut self.tape;
        Ok(match marker {
            Marker::Target(number) => tape.label(Calculus::Target(number), x[0]),
            Marker::Stop => tape.label(Calculus::Stop, x[0]),
            Marker::Whole(_) => x[0],
            Marker::Alias => tape.alias(x[0], x[1]),
            // Its partials need not repeat where its arguments do.
            Marker::Custom(call) => tape.pointwise_in_full(Calculus::Custom(call), x),
            Marker::Define(call) => {
                tape.partials.insert(call, x.into());
                // Nothing uses a definition, so any node can stand for it.
                Id(0)
            }
            Marker::Grad { written, order } => {
                let gradient = self.derivatives.grad(tape, written, order, x, &self.recorded)?;
                let float = tape.float_of(x[0]);
                tape.in_float(gradient, float)
            }
            Marker::Jvp { written, order } => {
                let slope = self.derivatives.jvp(tape, written, order, [x[0], x[1], x[2]])?;
                let float = tape.float_of(x[1]);
                tape.in_float(slope, float)
            }
        })
    }
}
