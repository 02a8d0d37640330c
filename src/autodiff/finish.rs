//! Turns a differentiated tape into a plain flat graph.
//!
//! Only now can the wrappers go and equal expressions merge, since no derivative is taken after it.

use rustc_hash::FxHashMap;

use super::power;
use super::tape::{Calculus, Partial, Tape, too_large};
use super::terms::Term;
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Folding, Id, Map, Move, Node, Op, Operands};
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
    let Builder { typing, nodes, .. } = finisher.graph;
    Ok(Flat { typing, nodes, outputs, named }.contract())
}

struct Finisher<'a> {
    tape: &'a Tape,
    graph: Builder,
    needed: Vec<bool>,
    /// How many rules divide by each node.
    divisions: FxHashMap<Id, u32>,
    terms: FxHashMap<Id, Term>,
}

impl<'a> Finisher<'a> {
    fn new(tape: &'a Tape, outputs: &[Id]) -> Self {
        let mut needed = vec![false; tape.nodes.len()];
        let mut divisions = FxHashMap::default();
        outputs.iter().for_each(|id| needed[id.index()] = true);
        for (index, node) in tape.nodes.iter().enumerate().rev() {
            if !needed[index] {
                continue;
            }
            let equals_first =
                matches!(node.op, Op::Calculus(Calculus::Alias | Calculus::Custom(_)));
            let evaluated = if equals_first { &node.operands[..1] } else { &node.operands };
            evaluated.iter().for_each(|id| needed[id.index()] = true);
            if node.op == Op::Calculus(Calculus::Over) {
                *divisions.entry(node.operands[1]).or_insert(0) += 1;
            }
        }
        Finisher {
            tape,
            graph: Builder::new(tape.typing.clone()),
            needed,
            divisions,
            terms: FxHashMap::default(),
        }
    }

    fn value(&mut self, id: Id) -> Id {
        self.terms[&id].value(&mut self.graph)
    }

    fn value_in_place(&mut self, id: Id) -> Id {
        self.graph.origin = self.tape[id].origin;
        self.value(id)
    }

    fn term(&mut self, node: &Node<Calculus>) -> Term {
        let graph = &mut self.graph;
        let shape = &node.shape;
        let operand = |side: usize| &self.terms[&node.operands[side]];
        match node.op {
            Op::Leaf(leaf) => self.plain(Op::Leaf(leaf), node),
            Op::Map(Map::Binary(Binary::Pow)) => {
                self.calculus(Calculus::Power(Partial::VALUE), node)
            }
            Op::Map(map) => self.plain(Op::Map(map), node),
            Op::Move(Move::View(ref picks)) => {
                operand(0).moved(graph, |graph, x| graph.view(x, picks.clone(), shape))
            }
            Op::Move(Move::Embed(ref picks)) => {
                operand(0).moved_with_gate(graph, |graph, x| graph.embed(x, picks.clone(), shape))
            }
            Op::Move(Move::Reshape) => operand(0).moved(graph, |graph, x| graph.reshape(x, shape)),
            Op::Move(Move::Concat { axis }) => {
                let parts: Vec<&Term> = (0..node.operands.len()).map(operand).collect();
                Term::concat(graph, &parts, axis)
            }
            Op::Move(Move::Take { axis }) => {
                let index = operand(1).value(graph);
                let take = Op::Move(Move::Take { axis });
                operand(0).moved(graph, |graph, x| graph.apply(take.clone(), &[x, index], shape))
            }
            Op::Fold(Folding::Reduce(Fold::Sum)) => operand(0).summed(graph, shape),
            Op::Fold(extreme @ Folding::Reduce(Fold::Max | Fold::Min)) => {
                self.plain(Op::Fold(extreme), node)
            }
            Op::Fold(scatter @ Folding::Scatter { .. }) => {
                let index = operand(1).value(graph);
                operand(0)
                    .scattered(graph, |graph, x| graph.apply(Op::Fold(scatter), &[x, index], shape))
            }
            Op::Matmul => operand(0).matmul(graph, operand(1)),
            Op::Calculus(op) => self.calculus(op, node),
        }
    }

    /// `op` on the values of the operands of `node`. Their gates and factors stop here.
    fn plain(&mut self, op: Op, node: &Node<Calculus>) -> Term {
        let operands: Operands = node.operands.iter().map(|&id| self.value(id)).collect();
        Term::plain(self.graph.apply(op, &operands, &node.shape))
    }

    fn calculus(&mut self, op: Calculus, node: &Node<Calculus>) -> Term {
        let graph = &mut self.graph;
        let shape = &node.shape;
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
            Calculus::SmoothPower => self.calculus(Calculus::Power(Partial::VALUE), node),
            Calculus::Power(partial) => {
                let [x, y] = [0, 1].map(|side| operand(side).value(graph));
                let (factor, node) = power::partial(graph, x, y, partial.base, partial.exponent);
                let term = Term::scaled(graph, factor, node);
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
