//! Walks the written graph once, finding each node's shape and writing it on the tape.

use smallvec::smallvec;

use super::arrange::checked;
use super::calculus::{Calculus, Tape};
use super::derivatives::{Derivatives, Strategy};
use super::finish::finish;
use super::{Expanded, InputType};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{self, Id, Operands, Origin};
use crate::graph::{NodeId, Op, Source};

pub fn lower(source: &Source, inputs: &[InputType], strategy: Strategy) -> Result<Expanded> {
    let live = live_nodes(source);
    let mut is_target = vec![false; source.nodes.len()];
    for &id in live.iter().filter(|&&id| is_derivative(&source[id].op)) {
        is_target[source[id].operands[0].index()] = true;
    }
    let derivatives = Derivatives::new(source, &live, strategy);
    let lowered = vec![None; source.nodes.len()];
    let mut lowering = Lowering { source, inputs, tape: Tape::new(), derivatives, lowered };
    let (mut named, mut targets) = (Vec::new(), 0);
    for id in live {
        let node = &source[id];
        lowering.tape.origin =
            Origin { node: id, derivative: is_derivative(&node.op).then_some(id) };
        let mut value = lowering.node(id).map_err(|error| error.at(&node.place))?;
        if lowering.tape.lacked_partials {
            let message =
                "a function cannot be differentiated inside the definition of its own partials";
            return Err(Error::new(ErrorKind::Program, message).at(&node.place));
        }
        if is_target[id.index()] {
            value = lowering.tape.wrap(Calculus::Target(targets), value);
            targets += 1;
        }
        lowering.lowered[id.index()] = Some(value);
        named.extend(node.name.as_ref().map(|_| (value, id)));
    }
    let outputs: Vec<Id> =
        source.outputs.iter().filter_map(|(_, id)| lowering.lowered[id.index()]).collect();
    let warnings = lowering.derivatives.warnings;
    Ok(Expanded { flat: finish(&lowering.tape, &outputs, &named)?, warnings })
}

fn is_derivative(op: &Op) -> bool {
    matches!(op, Op::Grad { .. } | Op::Jvp { .. })
}

/// The nodes that the outputs need, in order.
fn live_nodes(source: &Source) -> Vec<NodeId> {
    let is_live = source.needed_by(source.outputs.iter().map(|&(_, id)| id).collect());
    (0..source.nodes.len() as u32).map(NodeId).filter(|id| is_live[id.index()]).collect()
}

struct Lowering<'a> {
    source: &'a Source,
    inputs: &'a [InputType],
    tape: Tape,
    derivatives: Derivatives<'a>,
    lowered: Vec<Option<Id>>,
}

impl Lowering<'_> {
    fn node(&mut self, id: NodeId) -> Result<Id> {
        let node = &self.source[id];
        let x: Operands = node.operands.iter().filter_map(|id| self.lowered[id.index()]).collect();
        if matches!(node.op, Op::Take { .. } | Op::IndexAdd { .. }) {
            self.check_index(x[1])?;
        }
        let tape = &mut self.tape;
        tape.check_size()?;
        if matches!(
            node.op,
            Op::Binary(_) | Op::Compare(_) | Op::And | Op::Or | Op::Where | Op::Clip | Op::Custom
        ) {
            tape.broadcast_shape(&x)?;
        }
        Ok(match node.op {
            Op::Input(position) => {
                let shape = checked(self.inputs[position].shape.clone())?;
                tape.node(flat::Op::Input(position), smallvec![], shape)
            }
            Op::Constant(value) => tape.constant(value),
            Op::Copy => x[0],
            Op::Unary(function) => tape.written_unary(function, x[0]),
            Op::Derived(function) => tape.derived(function, x[0]),
            Op::Polygamma(order) => tape.pointwise(flat::Op::Polygamma(order), &x),
            Op::Binary(function) => tape.written_binary(function, x[0], x[1]),
            Op::Compare(comparison) => tape.compare(comparison, x[0], x[1]),
            Op::And => tape.pointwise(flat::Op::And, &x),
            Op::Or => tape.pointwise(flat::Op::Or, &x),
            Op::Not => tape.not(x[0]),
            Op::Where => tape.select(x[0], x[1], x[2]),
            Op::Clip => tape.clip(x[0], x[1], x[2]),
            Op::Reduce { reduction, ref axes, keepdims } => {
                tape.reduction(reduction, x[0], axes.as_deref(), keepdims)?
            }
            Op::Softmax { axis } => tape.softmax(x[0], axis)?,
            Op::Reshape(ref extents) => tape.reshape_checked(x[0], extents)?,
            Op::Transpose(ref axes) => tape.transpose_checked(x[0], axes.as_deref())?,
            Op::Subscript(ref items) => tape.subscript(x[0], items)?,
            Op::BroadcastLike => {
                let to = tape.shape(x[1]);
                tape.broadcast_checked(x[0], "the first argument", &to, "the second")?
            }
            Op::FullLike(value) => {
                let to = tape.shape(x[0]);
                tape.full(value, &to)
            }
            Op::Concat { axis } => tape.concat_checked(&x, axis)?,
            Op::Stack { axis } => tape.stack(&x, axis)?,
            Op::Matmul => tape.matmul_checked(x[0], x[1])?,
            Op::Take { axis } => tape.take(x[0], x[1], axis)?,
            Op::IndexAdd { axis } => tape.index_add(x[0], x[1], x[2], axis)?,
            Op::Grad { order } => self.derivatives.grad(tape, id, order, &self.lowered)?,
            Op::Jvp { order } => self.derivatives.jvp(tape, id, order, [x[0], x[1], x[2]])?,
            Op::StopGradient => tape.wrap(Calculus::Stop, x[0]),
            Op::Custom => tape.calculus(Calculus::Custom(id), &x),
            Op::Define => {
                let to = tape.shape(x[0]);
                for &partial in &x[1..] {
                    tape.broadcast_checked(partial, "a partial", &to, "its function")?;
                }
                tape.partials.insert(node.operands[0], x[1..].into());
                x[0]
            }
        })
    }

    fn check_index(&self, index: Id) -> Result<()> {
        match self.tape.index_source(index) {
            _ if self.tape[index].size() == 0 => Ok(()),
            Some(position) if self.inputs[position].is_integer => Ok(()),
            Some(position) => {
                let message = format!(
                    "the index `{}` must be an array of integers",
                    self.source.inputs[position]
                );
                Err(Error::new(ErrorKind::Index, message))
            }
            None => Err(Error::new(
                ErrorKind::Program,
                "an index must be an integer input, or a slice or reshape of one",
            )
            .help("a fixed position is written `x[2]`")),
        }
    }
}
