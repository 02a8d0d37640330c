//! The names in the body of a loop, and in a piece of graph between loops. They go on from those of the whole.

use std::collections::BTreeMap;

use super::{Labeller, Names, counted, flag, subscript};
use crate::flat::loops::Run;
use crate::flat::{Flat, Id, Move, Op, Origin};
use crate::graph::NodeId;
use crate::schedule::stages::{Home, Located, Piece};

impl<'a> Names<'a> {
    /// Those of `flat`, which is the graph of a `piece` of this one.
    pub fn of_piece(&self, piece: &Piece, flat: &'a Flat) -> Names<'a> {
        let further = piece.inputs.iter().map(|&(id, _)| self[id].to_owned());
        let inputs = Vec::from_iter(self.inputs.iter().cloned().chain(further));
        let output = |(id, array): &(Id, Located)| match array.home {
            Home::Output(position) => (self.outputs[position].clone(), self.purpose(position)),
            Home::Input(_) | Home::Shared(_) => {
                (self[*id].to_owned(), Some("needed in or after a loop"))
            }
        };
        let (outputs, purposes) = piece.outputs.iter().map(output).unzip();
        let uses = inputs.iter().map(|label| (label.clone(), 1)).collect();
        let labeller = Labeller { uses, temporaries: self.temporaries };
        let program = (self.source, self.dtype);
        Names {
            purposes,
            ..Names::labelled(flat, program, [inputs, outputs], labeller, &flat.named)
        }
    }

    pub fn purpose(&self, output: usize) -> Option<&'static str> {
        self.purposes.get(output).copied().flatten()
    }

    /// Those of `body`, which is that of `run` or has been made of it.
    pub fn of_body<'b>(&self, run: &Run, body: &'b Flat) -> Names<'b>
    where
        'a: 'b,
    {
        let of = &run.of;
        let mut labeller = Labeller { temporaries: self.temporaries, ..Labeller::default() };
        let (inputs, meanings): (Vec<_>, _) =
            (0..run.operands.len()).map(|side| self.body_input(run, side, &mut labeller)).unzip();
        let output = |result: usize| {
            let node = run.results.iter().find(|it| it.0 == result);
            match result < of.carried {
                true => (format!("next.{}", inputs[result]), Some("carried")),
                false => {
                    (format!("row.{}", node.map_or("unused", |it| &self[it.1])), Some("collected"))
                }
            }
        };
        let (outputs, purposes) = of.results().map(output).unzip();
        let number = self.loop_number(run.first());
        let steps = counted(of.count, "step") + &flag(of.numbering.is_reversed(), "backwards");
        let (program, named) = ((self.source, self.dtype), self.named_in(body));
        Names {
            title: format!("loop {number}: {steps}, from {}", self.origin(run.first())),
            meanings,
            purposes,
            loop_prefix: number + ".",
            ..Names::labelled(body, program, [inputs, outputs], labeller, &named)
        }
    }

    /// The label that the operand of `run` at `side` has in its body, and what that stands for.
    fn body_input(&self, run: &Run, side: usize, labeller: &mut Labeller) -> (String, String) {
        let own = run.of.input(side).and_then(|node| self.written_name(node.origin));
        let operand = &self.in_memory(run.operands[side]);
        if side < run.of.carried {
            (labeller.label(own), format!("carried, from {operand}"))
        } else if run.of.rows().contains(&side) {
            (labeller.label(own), format!("each row of {operand}"))
        } else {
            (labeller.label(Some(operand)), "the same in each step".to_owned())
        }
    }

    /// The label of `id`. No kernel writes a view, so that goes by the array beneath.
    fn in_memory(&self, id: Id) -> String {
        let node = &self.flat[id];
        let Op::Move(Move::View(picks)) = &node.op else { return self[id].to_owned() };
        let whole = self[node.operands[0]].to_owned();
        if node.is_unit_view(&self.flat.nodes) { whole } else { whole + &subscript(picks) }
    }

    /// A body keeps no list of names, but a written value ends in the last node that came from it.
    fn named_in(&self, body: &Flat) -> Vec<(Id, NodeId)> {
        let named = body.ids().filter(|&id| self.written_name(body[id].origin).is_some());
        let last = BTreeMap::from_iter(named.map(|id| (body[id].origin.node, id)));
        last.into_iter().map(|(written, id)| (id, written)).collect()
    }

    fn written_name(&self, origin: Origin) -> Option<&'a str> {
        self.source[origin.node].name.as_deref().filter(|_| origin.derivative.is_none())
    }
}
