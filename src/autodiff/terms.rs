//! The arithmetic of rules, which keeps gates and constant factors on the outside of each value.
//!
//! With its gate outside, what a selection left out stays exactly 0 whatever multiplies it later.

use std::convert::Infallible;

use smallvec::{SmallVec, smallvec};

use crate::flat::{Builder, Id, Op};
use crate::graph::{Binary, Comparison, Fold};

type Plain = Builder<Infallible>;

/// A factor outside this range is applied at once, lest the rest overflow or underflow without it.
const DEFERRED_FACTORS: std::ops::RangeInclusive<f64> = 1.0 / 1024.0..=16_777_216.0;
/// More masks than this become one, so that deep selections cost linear time.
const MOST_MASKS: usize = 8;

/// Masks that must all hold, sorted.
type Gate = SmallVec<[Id; 2]>;

/// `factor * node` where the gate holds, and 0 elsewhere.
#[derive(Clone)]
pub struct Term {
    gate: Gate,
    factor: f64,
    node: Id,
    /// The node is 0 already where the gate does not hold, so the gate matters only to products.
    closed: bool,
}

impl Term {
    pub fn plain(node: Id) -> Term {
        Term::open(smallvec![], 1.0, node)
    }

    fn open(gate: Gate, factor: f64, node: Id) -> Term {
        Term { closed: gate.is_empty(), gate, factor, node }
    }

    pub fn scaled(graph: &mut Plain, factor: f64, node: Id) -> Term {
        Term::open(smallvec![], factor, node).settled(graph)
    }

    /// The term as one node.
    pub fn value(&self, graph: &mut Plain) -> Id {
        let node = match self.factor {
            1.0 => self.node,
            factor => graph.with_number(Binary::Mul, factor, self.node),
        };
        self.close(graph, node)
    }

    /// `node`, which is a multiple of the term's own, with zeros outside the gate.
    fn close(&self, graph: &mut Plain, node: Id) -> Id {
        if self.closed { node } else { apply_gate(graph, &self.gate, node) }
    }

    fn settled(mut self, graph: &mut Plain) -> Term {
        if !DEFERRED_FACTORS.contains(&self.factor.abs()) {
            self.node = graph.with_number(Binary::Mul, self.factor, self.node);
            self.closed &= self.factor.is_finite();
            self.factor = 1.0;
        }
        if self.gate.len() > MOST_MASKS {
            self.gate = conjunction(graph, &self.gate).into_iter().collect();
        }
        self
    }

    /// The same term, with a constant node moved into the factor.
    fn factored(&self, graph: &mut Plain) -> Term {
        match graph.as_constant(self.node) {
            Some(number) if DEFERRED_FACTORS.contains(&number.abs()) => {
                let shape = graph.shape(self.node);
                Term::open(self.gate.clone(), self.factor * number, graph.full(1.0, &shape))
            }
            _ => self.clone(),
        }
    }

    pub fn broadcast(&self, graph: &mut Plain, shape: &[usize]) -> Term {
        Term { node: graph.broadcast(self.node, shape), ..self.clone() }
    }

    pub fn gated(&self, graph: &mut Plain, mask: Id, shape: &[usize]) -> Term {
        let node = graph.broadcast(self.node, shape);
        Term::open(union(&self.gate, &[mask]), self.factor, node).settled(graph)
    }

    pub fn times(&self, graph: &mut Plain, other: &Term) -> Term {
        let (a, b) = (self.factored(graph), other.factored(graph));
        let node = graph.binary(Binary::Mul, a.node, b.node);
        let only_scales =
            |term: &Term| term.gate.is_empty() && graph.as_constant(term.node) == Some(1.0);
        let closed = (a.closed && only_scales(&b)) || (b.closed && only_scales(&a));
        Term { gate: union(&a.gate, &b.gate), factor: a.factor * b.factor, node, closed }
            .settled(graph)
    }

    pub fn over(&self, graph: &mut Plain, divisor: Id) -> Term {
        let term = self.factored(graph);
        Term::open(term.gate, term.factor, graph.binary(Binary::Div, term.node, divisor))
            .settled(graph)
    }

    pub fn plus(&self, graph: &mut Plain, other: &Term) -> Term {
        let mut gate: Gate =
            self.gate.iter().copied().filter(|mask| other.gate.contains(mask)).collect();
        let [a, b] = [self, other].map(|term| Term {
            gate: term.gate.iter().copied().filter(|mask| !gate.contains(mask)).collect(),
            ..*term
        });
        if let ([first], [second]) = (&*a.gate, &*b.gate)
            && (is_opposite(graph, *first, *second) || is_opposite(graph, *second, *first))
        {
            let [yes, no] =
                [&a, &b].map(|term| graph.with_number(Binary::Mul, term.factor, term.node));
            return Term::open(gate, 1.0, graph.select(*first, yes, no));
        }
        let shares_masks = !gate.is_empty();
        if let (Some(first), Some(second)) =
            (conjunction(graph, &a.gate), conjunction(graph, &b.gate))
        {
            gate = union(&gate, &[graph.pointwise(Op::Or, &[first, second])]);
        }
        let closed = !shares_masks || (a.closed && b.closed);
        let [a, b] = [a, b].map(|term| (term.factor, term.close(graph, term.node)));
        let (factor, node) = combine(graph, a, b);
        Term { gate, factor, node, closed }.settled(graph)
    }

    /// Applies a view, reshape, embedding or take, given as `arrange`, to the value and to its gate.
    /// `leaves_gaps` says that it fills some elements with zeros of its own.
    pub fn arranged(
        &self,
        graph: &mut Plain,
        leaves_gaps: bool,
        arrange: impl Fn(&mut Plain, Id) -> Id,
    ) -> Term {
        let mask = (leaves_gaps || !self.gate.is_empty()).then(|| self.mask(graph));
        let gate = mask.map(|mask| arrange(graph, mask)).into_iter().collect();
        let closed = self.closed || self.gate.is_empty();
        Term { gate, factor: self.factor, node: arrange(graph, self.node), closed }
    }

    pub fn summed(&self, graph: &mut Plain, to: &[usize]) -> Term {
        let terms = self.close(graph, self.node);
        let any = conjunction(graph, &self.gate).map(|mask| {
            // At the mask's own size, which is often smaller than the value's.
            let padding = std::iter::repeat_n(1, to.len() - graph[mask].shape.len());
            let own: Vec<usize> = padding.chain(graph.shape(mask)).collect();
            let kept: Vec<usize> = own.iter().zip(to).map(|(own, to)| *own.min(to)).collect();
            let (mask, zero) = (graph.broadcast(mask, &own), graph.constant(0.0));
            let holds = graph.compare(Comparison::NotEqual, mask, zero);
            graph.reduce(Fold::Max, holds, &kept)
        });
        let node = graph.reduce(Fold::Sum, terms, to);
        Term { gate: any.into_iter().collect(), factor: self.factor, node, closed: true }
    }

    /// Applies the scatter `add_up`. An element that nothing was added to is left out.
    pub fn scattered(&self, graph: &mut Plain, add_up: impl Fn(&mut Plain, Id) -> Id) -> Term {
        let shape = graph.shape(self.node);
        let ones = graph.full(1.0, &shape);
        let present = [apply_gate(graph, &self.gate, ones), self.close(graph, self.node)];
        let [count, node] = present.map(|terms| add_up(graph, terms));
        Term { gate: smallvec![count], factor: self.factor, node, closed: true }
    }

    pub fn concat(graph: &mut Plain, parts: &[&Term], axis: usize) -> Term {
        let values: Vec<Id> = parts.iter().map(|part| part.value(graph)).collect();
        let mut joined = Term::plain(graph.concat(&values, axis));
        if parts.iter().any(|part| !part.gate.is_empty()) {
            let masks: Vec<Id> = parts.iter().map(|part| part.mask(graph)).collect();
            joined.gate.push(graph.concat(&masks, axis));
        }
        joined
    }

    /// Gates stop here, and factors pass.
    pub fn matmul(&self, graph: &mut Plain, other: &Term) -> Term {
        let [a, b] = [self, other].map(|term| term.close(graph, term.node));
        let product = graph.matmul(a, b);
        Term::scaled(graph, self.factor * other.factor, product)
    }

    /// The gate as one node in the shape of the value.
    fn mask(&self, graph: &mut Plain) -> Id {
        let (mask, shape) = (conjunction(graph, &self.gate), graph.shape(self.node));
        let mask = mask.unwrap_or_else(|| graph.constant(1.0));
        graph.broadcast(mask, &shape)
    }
}

fn union(a: &[Id], b: &[Id]) -> Gate {
    let mut all: Gate = a.iter().chain(b).copied().collect();
    all.sort_unstable();
    all.dedup();
    all
}

fn conjunction(graph: &mut Plain, masks: &[Id]) -> Option<Id> {
    masks.iter().copied().reduce(|a, b| graph.pointwise(Op::And, &[a, b]))
}

fn is_opposite(graph: &Plain, a: Id, b: Id) -> bool {
    graph[a].op == Op::Not && graph[a].operands[0] == b
}

fn apply_gate(graph: &mut Plain, gate: &[Id], node: Id) -> Id {
    let Some(mask) = conjunction(graph, gate) else { return node };
    let zero = graph.constant(0.0);
    graph.select(mask, node, zero)
}

/// The sum of two scaled nodes, keeping a factor outside where their ratio is exact.
fn combine(graph: &mut Plain, a: (f64, Id), b: (f64, Id)) -> (f64, Id) {
    if a.1 == b.1 && a.0 + b.0 != 0.0 {
        return (a.0 + b.0, a.1);
    }
    let ratio = |outer: f64, inner: f64| {
        let ratio = inner / outer;
        let is_power_of_two = ratio.to_bits() << 12 == 0;
        (is_power_of_two || (ratio.fract() == 0.0 && ratio * outer == inner)).then_some(ratio)
    };
    let (factor, weights) = match (ratio(a.0, b.0), ratio(b.0, a.0)) {
        (Some(ratio), _) => (a.0, [1.0, ratio]),
        (_, Some(ratio)) => (b.0, [ratio, 1.0]),
        _ => (1.0, [a.0, b.0]),
    };
    let first = graph.with_number(Binary::Mul, weights[0], a.1);
    let second = graph.with_number(Binary::Mul, weights[1], b.1);
    (factor, graph.binary(Binary::Add, first, second))
}
