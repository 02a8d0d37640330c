//! Turns a differentiated tape into a plain flat graph.
//!
//! Only now can the wrappers go and equal expressions merge, since no derivative is taken after it.

use std::convert::Infallible;

use rustc_hash::FxHashMap;

use super::calculus::{Calculus, Tape, too_large};
use super::power;
use super::terms::Term;
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Id, Node, Op, Operands};
use crate::graph::{Binary, Fold, NodeId};
use crate::limits;

pub fn finish(tape: &Tape, outputs: &[Id], named: &[(Id, NodeId)]) -> Result<Flat> {
    let mut finisher = Finisher::new(tape, outputs);
    for (index, node) in tape.nodes.iter().enumerate() {
        if finisher.needed[index] {
            finisher.graph.origin = node.origin;
            let term = finisher.term(node);
            finisher.terms.insert(Id(index as u32), term);
        }
        if finisher.graph.nodes.len() > limits::NODES {
            return Err(too_large());
        }
    }
    let outputs = outputs.iter().map(|&id| finisher.value_in_place(id)).collect();
    let named: Vec<_> = named.iter().filter(|(id, _)| finisher.needed[id.index()]).collect();
    let named =
        named.into_iter().map(|&(id, value)| (finisher.value_in_place(id), value)).collect();
    Ok(Flat { nodes: finisher.graph.nodes, outputs, named }.contract())
}

struct Finisher<'a> {
    tape: &'a Tape,
    graph: Builder<Infallible>,
    needed: Vec<bool>,
    /// How many rules divide by each node.
    divisions: FxHashMap<Id, u32>,
    terms: FxHashMap<Id, Term>,
}

impl<'a> Finisher<'a> {
    fn new(tape: &'a Tape, outputs: &[Id]) -> Self {
        let (mut needed, mut divisions) = (vec![false; tape.nodes.len()], FxHashMap::default());
        outputs.iter().for_each(|id| needed[id.index()] = true);
        for (index, node) in tape.nodes.iter().enumerate().rev() {
            if !needed[index] {
                continue;
            }
            let evaluated = match node.op {
                Op::Calculus(Calculus::Alias | Calculus::Custom(_)) => &node.operands[..1],
                _ => &node.operands,
            };
            evaluated.iter().for_each(|id| needed[id.index()] = true);
            if node.op == Op::Calculus(Calculus::Over) {
                *divisions.entry(node.operands[1]).or_insert(0) += 1;
            }
        }
        Finisher { tape, graph: Builder::new(), needed, divisions, terms: FxHashMap::default() }
    }

    fn value(&mut self, id: Id) -> Id {
        self.terms[&id].value(&mut self.graph)
    }

    fn value_in_place(&mut self, id: Id) -> Id {
        self.graph.origin = self.tape[id].origin;
        self.value(id)
    }

    fn term(&mut self, node: &Node<Calculus>) -> Term {
        let (graph, shape) = (&mut self.graph, &node.shape);
        let operand = |side: usize| &self.terms[&node.operands[side]];
        let op = match node.op {
            Op::Calculus(op) => return self.calculus(op, node),
            Op::Binary(Binary::Pow) => return self.calculus(Calculus::Power(0, 0), node),
            Op::Reduce(Fold::Sum) => return operand(0).summed(graph, shape),
            Op::View(ref picks) => {
                return operand(0)
                    .arranged(graph, false, |graph, x| graph.view(x, picks.clone(), shape));
            }
            Op::Embed(ref picks) => {
                return operand(0)
                    .arranged(graph, true, |graph, x| graph.embed(x, picks.clone(), shape));
            }
            Op::Reshape => {
                return operand(0).arranged(graph, false, |graph, x| graph.reshape(x, shape));
            }
            Op::Concat { axis } => {
                return Term::concat(
                    graph,
                    &(0..node.operands.len()).map(operand).collect::<Vec<_>>(),
                    axis,
                );
            }
            Op::Matmul => return operand(0).matmul(graph, operand(1)),
            Op::Take { axis } => {
                let index = operand(1).value(graph);
                let take =
                    |graph: &mut Builder<_>, x| graph.apply(Op::Take { axis }, &[x, index], shape);
                return operand(0).arranged(graph, false, take);
            }
            Op::Scatter { axis } => {
                let index = operand(1).value(graph);
                return operand(0).scattered(graph, |graph, x| {
                    graph.apply(Op::Scatter { axis }, &[x, index], shape)
                });
            }
            Op::Input(position) => Op::Input(position),
            Op::Constant(number) => Op::Constant(number),
            Op::Parameter(number) => Op::Parameter(number),
            Op::Unary(function) => Op::Unary(function),
            Op::Polygamma(order) => Op::Polygamma(order),
            Op::Binary(function) => Op::Binary(function),
            Op::MulAdd => Op::MulAdd,
            Op::Compare(comparison) => Op::Compare(comparison),
            Op::And => Op::And,
            Op::Or => Op::Or,
            Op::Not => Op::Not,
            Op::Select => Op::Select,
            Op::Reduce(fold) => Op::Reduce(fold),
        };
        let operands: Operands = node.operands.iter().map(|&id| self.value(id)).collect();
        Term::plain(self.graph.apply(op, &operands, shape))
    }

    fn calculus(&mut self, op: Calculus, node: &Node<Calculus>) -> Term {
        let (graph, shape) = (&mut self.graph, &node.shape);
        let operand = |side: usize| &self.terms[&node.operands[side]];
        let spread = |graph: &mut Builder<_>, term: &Term| term.broadcast(graph, shape);
        match op {
            Calculus::Target(_) | Calculus::Stop | Calculus::Jet(_) => operand(0).clone(),
            Calculus::Alias | Calculus::Custom(_) => spread(graph, operand(0)),
            Calculus::Gate => {
                let mask = operand(0).value(graph);
                operand(1).gated(graph, mask, shape)
            }
            Calculus::Times => operand(0).times(graph, operand(1)),
            Calculus::Plus => operand(0).plus(graph, operand(1)),
            Calculus::Over => {
                let divisor = operand(1).value(graph);
                let is_shared =
                    self.divisions[&node.operands[1]] > 1 || graph[divisor].size() < node.size();
                if !is_shared {
                    return operand(0).over(graph, divisor);
                }
                let reciprocal = Term::plain(graph.with_number(Binary::Div, 1.0, divisor));
                operand(0).times(graph, &reciprocal)
            }
            Calculus::SmoothPower => self.calculus(Calculus::Power(0, 0), node),
            Calculus::Power(m, n) => {
                let [x, y] = [0, 1].map(|side| operand(side).value(graph));
                let (factor, partial) = power::partial(graph, x, y, m, n);
                let term = Term::scaled(graph, factor, partial);
                spread(graph, &term)
            }
            Calculus::Cosine => {
                let [x, y] = [0, 1].map(|side| operand(side).value(graph));
                let length = graph.binary(Binary::Hypot, x, y);
                Term::plain(graph.binary(Binary::Div, x, length))
            }
        }
    }
}
