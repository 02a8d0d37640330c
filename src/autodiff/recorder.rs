//! Copies a lowered graph to a tape in order, so that a derivative finds all that it is taken of there.

use rustc_hash::{FxHashMap, FxHashSet};

use super::derivatives::Derivatives;
use super::finish::Finishing;
use super::forecast::Forecast;
use super::loops::recording::Recording;
use super::modes::{Choice, Mode};
use super::operators::Operation;
use super::operators::sums::{self, Sum};
use super::tape::{Calculus, Tape};
use super::{Care, Expanded, finish, vmap};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::DType;
use crate::flat::{Id, Map, Node, Op, Operands, Typing};
use crate::graph::{Binary, NodeId, Unary};
use crate::limits;
use crate::lower::{Lowered, Marker};

/// How derivatives are expanded. By default gradients use jets where they can, and sums stay as typed.
#[derive(Clone, Copy, Default)]
pub struct Strategy<'a> {
    pub is_plain_reverse: bool,
    /// The sums to collapse.
    pub sums: &'a [Sum],
    /// It gives up at this size of the tape, before the limit.
    pub most_nodes: Option<usize>,
    /// The size of the default strategy's tape, which tells whether a call can run again with care.
    pub nodes_as_typed: Option<usize>,
}

pub struct Expansion {
    pub expanded: Expanded,
    /// The size of its tape.
    pub nodes: usize,
    /// Some gradient is not in plain reverse.
    pub has_jets: bool,
    /// Jets have taken a power in the form that keeps its digits.
    pub has_smooth_powers: bool,
}

pub fn record(lowered: &Lowered, care: Care, strategy: Strategy) -> Result<Expansion> {
    let source = lowered.source;
    let mut recorder = Recorder {
        lowered,
        forecast: Forecast::new(source),
        tape: Tape::new(typing(lowered, care), care, lowered.targets),
        derivatives: Derivatives::new(lowered, strategy.is_plain_reverse),
        recorded: Vec::with_capacity(lowered.nodes.len()),
        sums: strategy.sums.iter().filter_map(|sum| Some((sum.terms().next()?, sum))).collect(),
        stand_ins: FxHashMap::default(),
        dropped: FxHashSet::default(),
        loops: Recording::new(&lowered.nodes),
    };
    recorder.tape.most_nodes = limits::NODES.min(strategy.most_nodes.unwrap_or(usize::MAX));
    for node in &lowered.nodes {
        recorder.record(node).map_err(|error| error.at(&source[node.origin.node].place))?;
    }
    let nodes = recorder.tape.nodes.len();
    let has_jets = recorder.derivatives.has_jets();
    let has_smooth_powers =
        recorder.tape.nodes.iter().any(|node| node.op == Op::Calculus(Calculus::SmoothPower));
    let is_watched = strategy.nodes_as_typed.unwrap_or(nodes) <= limits::CAREFUL_NODES;
    Ok(Expansion {
        expanded: recorder.finish(care, is_watched)?,
        nodes,
        has_jets,
        has_smooth_powers,
    })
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
    lowered: &'a Lowered<'a>,
    forecast: Forecast<'a>,
    tape: Tape,
    derivatives: Derivatives<'a>,
    /// The tape's node for each lowered node so far.
    recorded: Vec<Id>,
    /// The sums to collapse, each by its first term.
    sums: FxHashMap<Id, &'a Sum>,
    /// The last term of each collapsed sum, which stands for the whole.
    stand_ins: FxHashMap<Id, &'a Sum>,
    /// Its other terms, and their multiples. Zeros stand for them.
    dropped: FxHashSet<Id>,
    loops: Recording<'a>,
}

impl Recorder<'_> {
    fn finish(self, care: Care, is_watched: bool) -> Result<Expanded> {
        let Lowered { source, values, outputs, .. } = self.lowered;
        let is_itself = |id: &Id| !self.dropped.contains(id) && !self.stand_ins.contains_key(id);
        let on_tape =
            |id: NodeId| Some(self.recorded[values[id.index()].filter(is_itself)?.index()]);
        let outputs: Vec<Id> = outputs.iter().map(|id| self.recorded[id.index()]).collect();
        let named = source.ids().filter(|&id| source[id].name.is_some());
        let named: Vec<(Id, NodeId)> = named.filter_map(|id| Some((on_tape(id)?, id))).collect();
        let mut flat = Finishing { tape: &self.tape, care, is_watched }.flat(&outputs, &named)?;
        if flat.is_mixed() {
            flat = flat.widened()?;
        }
        let needed = finish::needed(&self.tape, &outputs);
        let Derivatives { warnings, choices, .. } = self.derivatives;
        // A view of a view looks past the first.
        let choices = choices
            .into_iter()
            .filter(|&(result, _)| needed[self.tape.beneath_view(result).index()]);
        Ok(Expanded {
            flat,
            warnings: warnings.found,
            choices: choices.map(|(_, choice)| choice).collect(),
        })
    }

    fn record(&mut self, node: &Node<Marker>) -> Result<()> {
        self.tape.check_size()?;
        self.tape.origin = node.origin;
        let x: Operands = node.operands.iter().map(|id| self.recorded[id.index()]).collect();
        let before = self.tape.nodes.len();
        let id = match node.op.carried_over() {
            Ok(op) => self.tape.apply(op, &x, &node.shape),
            Err(&marker) => self.act_on(marker, &x, &node.shape)?,
        };
        if self.tape.lacked_partials {
            let message =
                "a function cannot be differentiated inside the definition of its own partials";
            return Err(Error::new(ErrorKind::Program, message));
        }
        if let Op::Calculus(Marker::Grad { written, .. } | Marker::Jvp { written, .. }) = node.op {
            let added = self.tape.nodes.len() - before;
            let values = &self.lowered.values;
            let on_tape = |id: NodeId| self.recorded.get(values[id.index()]?.index()).copied();
            self.forecast.check(&mut self.tape, (written, id), added, on_tape)?;
        }
        let id = if self.sums.is_empty() { id } else { self.in_sum(node)?.unwrap_or(id) };
        self.recorded.push(id);
        Ok(())
    }

    /// What stands for the next `node`, if it is part of a collapsed sum.
    fn in_sum(&mut self, node: &Node<Marker>) -> Result<Option<Id>> {
        let id = Id(self.recorded.len() as u32);
        if let Some(&sum) =
            self.sums.get(&id).filter(|sum| sum.holds(&mut self.tape, &self.recorded))
        {
            let mut terms = sum.terms();
            self.stand_ins.extend(terms.next_back().map(|last| (last, sum)));
            self.dropped.extend(terms);
        }
        let mut are_dropped = node.operands.iter().map(|id| self.dropped.contains(id));
        let is_nothing = match node.op {
            Op::Map(Map::Binary(Binary::Add | Binary::Sub)) => are_dropped.all(|it| it),
            Op::Map(_) => are_dropped.any(|it| it),
            Op::Leaf(_) | Op::Move(_) | Op::Fold(_) | Op::Matmul => false,
            Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => false,
        };
        if is_nothing || self.dropped.contains(&id) {
            self.dropped.insert(id);
            return Ok(Some(self.tape.full(0.0, &node.shape)));
        }
        let Some(sum) = self.stand_ins.get(&id) else { return Ok(None) };
        let viewed = node.operands[0].index();
        let derivative = node.origin.derivative.or(self.lowered.nodes[viewed].origin.derivative);
        self.tape.origin.derivative = derivative;
        let total = sum.collapsed(&mut self.tape, &self.recorded, &node.shape)?;
        let count = sum.terms().len();
        let reason = format!("it stands for a sum, so {}", sums::reason(count));
        self.derivatives
            .choices
            .push((total, Choice { derivative, mode: Mode::Collapsed, reason }));
        Ok(Some(self.tape.in_float(total, node.dtype.float)))
    }

    fn act_on(&mut self, marker: Marker, x: &[Id], shape: &[usize]) -> Result<Id> {
        let tape = &mut self.tape;
        Ok(match marker {
            Marker::Target(number) => tape.label(Calculus::Target(number), x[0]),
            Marker::Stop => tape.label(Calculus::Stop, x[0]),
            Marker::Whole(_) => x[0],
            Marker::Alias => tape.alias(x[0], x[1]),
            // Its partials need not repeat where its arguments do.
            Marker::Custom(call) => tape.pointwise_in_full(Calculus::Custom(call.into()), x),
            Marker::Define(call) => {
                tape.partials.insert(call.into(), x.into());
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
            Marker::Operator { written, operator, batch } => {
                let (derivatives, source) = (&mut self.derivatives, self.lowered.source);
                let mut operation =
                    Operation { tape, derivatives, source, written, x: x[0], batch };
                let result = operation.expand(operator, x[1])?;
                let result = self.derivatives.or_zeros(tape, written, result, shape);
                tape.promoted(result, x)
            }
            Marker::Stacked => vmap::stacked(tape, x[0], x[1])?,
            Marker::Carried(_) => self.loops.carried(tape, [x[0], x[1]], shape),
            Marker::Loop => {
                self.loops.end(tape, x);
                x[0]
            }
            Marker::Last | Marker::Collected => self.loops.result(tape, &self.recorded)?,
        })
    }
}
