//! Writes a tape in the fewest plain operations, under a watch for what they may get wrong.

use rustc_hash::FxHashMap;

use super::finish::Finisher;
use super::power;
use super::tape::{Calculus, Partial, Tape};
use super::terms::Term;
use super::watch::Watch;
use crate::flat::{Builder, Folding, Id, Map, Move, Node, Op, Operands};
use crate::graph::{Binary, Comparison, Fold};

pub struct Fast<'a> {
    graph: Builder,
    watch: Watch<'a>,
    /// How many rules divide by each node.
    divisions: FxHashMap<Id, u32>,
    terms: FxHashMap<Id, Term>,
}

impl Finisher for Fast<'_> {
    fn graph(&mut self) -> &mut Builder {
        &mut self.graph
    }

    fn write(&mut self, id: Id, node: &Node<Calculus>) {
        let term = self.term(id, node);
        self.terms.insert(id, term);
    }

    fn value(&mut self, id: Id) -> Id {
        self.terms[&id].value(&mut self.graph)
    }

    fn argument(&mut self, id: Id) -> Id {
        let value = self.value(id);
        self.watch.leaves(id, value);
        value
    }

    fn set(&mut self, id: Id, value: Id) {
        self.terms.insert(id, Term::plain(value));
    }

    fn watch(&mut self, value: Id) {
        self.watch.watched.push(value);
    }

    fn watched(&mut self, outputs: &[Id]) -> Vec<Id> {
        self.watch.sums(&mut self.graph, outputs)
    }
}

impl<'a> Fast<'a> {
    pub fn new(tape: &'a Tape, needed: &[bool], watched: Option<&[Id]>, graph: Builder) -> Self {
        let mut divisions = FxHashMap::default();
        for (node, &is_needed) in tape.nodes.iter().zip(needed) {
            if is_needed && node.op == Op::Calculus(Calculus::Over) {
                *divisions.entry(node.operands[1]).or_insert(0) += 1;
            }
        }
        let watch = Watch::new(tape, needed, watched);
        Fast { graph, watch, divisions, terms: FxHashMap::default() }
    }

    /// The operand at `side` of the product or quotient `id`.
    fn factor(&mut self, id: Id, node: &Node<Calculus>, side: usize) -> Term {
        let term = &self.terms[&node.operands[side]];
        term.with_node(|value| self.watch.guard_factor(&mut self.graph, id, side, value))
    }

    fn term(&mut self, id: Id, node: &Node<Calculus>) -> Term {
        let graph = &mut self.graph;
        let shape = &node.shape;
        let operand = |side: usize| &self.terms[&node.operands[side]];
        match node.op {
            Op::Leaf(ref leaf) => self.plain(Op::Leaf(leaf.clone()), node),
            Op::Routine(routine) => self.plain(Op::Routine(routine), node),
            Op::Map(Map::Binary(Binary::Pow)) => {
                self.calculus(Calculus::Power(Partial::VALUE), id, node)
            }
            Op::Loop(_) => unreachable!("a loop is written as a whole"),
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
            Op::Calculus(op) => self.calculus(op, id, node),
        }
    }

    /// `op` on the values of the operands of `node`. Their gates and factors stop here.
    fn plain(&mut self, op: Op, node: &Node<Calculus>) -> Term {
        let operands: Operands = node.evaluated().iter().map(|&id| self.argument(id)).collect();
        Term::plain(self.graph.apply(op, &operands, &node.shape))
    }

    fn calculus(&mut self, op: Calculus, id: Id, node: &Node<Calculus>) -> Term {
        let graph = &mut self.graph;
        let shape = &node.shape;
        let operand = |side: usize| &self.terms[&node.operands[side]];
        let spread = |graph: &mut Builder<_>, term: &Term| term.broadcast(graph, shape);
        match op {
            Calculus::Target(_) | Calculus::Stop | Calculus::Jet(_) => operand(0).clone(),
            Calculus::Alias | Calculus::Custom(_) => spread(graph, operand(0)),
            Calculus::Gate => {
                let mask = self.argument(node.operands[0]);
                self.terms[&node.operands[1]].gated(&mut self.graph, mask, shape)
            }
            Calculus::Times => {
                let [a, b] = [0, 1].map(|side| self.factor(id, node, side));
                a.times(&mut self.graph, &b)
            }
            Calculus::Plus => operand(0).plus(graph, operand(1)),
            Calculus::Over => self.quotient(id, node),
            Calculus::SmoothPower => self.calculus(Calculus::Power(Partial::VALUE), id, node),
            Calculus::Power(partial) => {
                let operands = [0, 1].map(|side| self.argument(node.operands[side]));
                let graph = &mut self.graph;
                let guard =
                    |graph: &mut _, power| self.watch.guard_power(graph, id, operands[0], power);
                let (factor, node) = power::partial(graph, operands, partial, guard);
                let term = Term::scaled(graph, factor, node);
                spread(graph, &term)
            }
            Calculus::Cosine => {
                let [x, y] = [0, 1].map(|side| self.argument(node.operands[side]));
                let length = self.graph.binary(Binary::Hypot, x, y);
                let length = self.watch.guard_length(&mut self.graph, id, length);
                Term::plain(self.graph.binary(Binary::Div, x, length))
            }
            Calculus::Nonzero => {
                let value = operand(0).value(graph);
                let zero = graph.constant(0.0);
                Term::plain(graph.compare(Comparison::NotEqual, value, zero))
            }
        }
    }

    /// Quotients by one divisor share its reciprocal. Where that overflows, the alarm is raised.
    fn quotient(&mut self, id: Id, node: &Node<Calculus>) -> Term {
        let numerator = self.factor(id, node, 0);
        let divisor = self.argument(node.operands[1]);
        let graph = &mut self.graph;
        let is_shared =
            self.divisions[&node.operands[1]] > 1 || graph[divisor].size() < node.size();
        if !is_shared {
            return numerator.over(graph, divisor);
        }
        let reciprocal = Term::plain(graph.with_number(Binary::Div, 1.0, divisor));
        numerator.times(graph, &reciprocal)
    }
}
