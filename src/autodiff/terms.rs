//! The arithmetic of rules, which keeps gates and constant factors on the outside of each value.
//!
//! With its gate outside, what a selection left out stays exactly 0 whatever multiplies it later.

use smallvec::{SmallVec, smallvec};

use crate::flat::{Builder, Id, Map, Move, Node, Op};
use crate::graph::{Binary, Comparison, Fold};
use crate::shape;

/// A factor outside this range is applied at once, lest the rest overflow or underflow without it.
const DEFERRED_FACTORS: std::ops::RangeInclusive<f64> = 1.0 / 1024.0..=1024.0;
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

    pub fn scaled(graph: &mut Builder, factor: f64, node: Id) -> Term {
        Term::open(smallvec![], factor, node).settled(graph)
    }

    /// The term as one node.
    pub fn value(&self, graph: &mut Builder) -> Id {
        let node = match (self.factor, &graph[self.node].op) {
            (1.0, _) => self.node,
            // The factor goes inside, where there are fewer elements.
            (factor, Op::Move(Move::Embed(_))) => {
                let Node { op, operands, shape, .. } = graph[self.node].clone();
                let scaled = graph.with_number(Binary::Mul, factor, operands[0]);
                graph.apply(op, &[scaled], &shape)
            }
            (factor, _) => graph.with_number(Binary::Mul, factor, self.node),
        };
        self.close(graph, node)
    }

    /// `node`, which is a multiple of the term's own, with zeros outside the gate.
    fn close(&self, graph: &mut Builder, node: Id) -> Id {
        if self.closed { node } else { apply_gate(graph, &self.gate, node) }
    }

    fn settled(mut self, graph: &mut Builder) -> Term {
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
    fn factored(&self, graph: &mut Builder) -> Term {
        match graph.as_constant(self.node) {
            Some(number) if DEFERRED_FACTORS.contains(&number.abs()) => {
                let shape = graph.shape(self.node);
                Term::open(self.gate.clone(), self.factor * number, graph.full(1.0, &shape))
            }
            _ => self.clone(),
        }
    }

    /// The term with another node, which must be 0 wherever its own is left out.
    pub fn with_node(&self, replace: impl FnOnce(Id) -> Id) -> Term {
        Term { node: replace(self.node), ..self.clone() }
    }

    pub fn broadcast(&self, graph: &mut Builder, shape: &[usize]) -> Term {
        self.with_node(|node| graph.broadcast(node, shape))
    }

    pub fn gated(&self, graph: &mut Builder, mask: Id, shape: &[usize]) -> Term {
        let node = graph.broadcast(self.node, shape);
        Term::open(union(&self.gate, &[mask]), self.factor, node).settled(graph)
    }

    pub fn times(&self, graph: &mut Builder, other: &Term) -> Term {
        let [a, b] = Term::before_product(graph, [self, other]);
        let node = graph.binary(Binary::Mul, a.node, b.node);
        let only_scales =
            |term: &Term| term.gate.is_empty() && graph.as_constant(term.node) == Some(1.0);
        let closed = (a.closed && only_scales(&b)) || (b.closed && only_scales(&a));
        Term { gate: union(&a.gate, &b.gate), factor: a.factor * b.factor, node, closed }
            .settled(graph)
    }

    /// In an outer product the factors go into the smaller side, where they cost the least.
    fn before_product(graph: &mut Builder, terms: [&Term; 2]) -> [Term; 2] {
        let mut terms = terms.map(|term| term.factored(graph));
        let nodes = [0, 1].map(|side| graph.unbroadcast(terms[side].node));
        let [a, b] = nodes.map(|node| &graph[node]);
        let whole = shape::broadcast(&a.shape, &b.shape).map_or(0, |it| it.iter().product());
        let factor = terms[0].factor * terms[1].factor;
        if whole > a.size().max(b.size()) && DEFERRED_FACTORS.contains(&factor.abs()) {
            let smaller = usize::from(b.size() < a.size());
            terms[smaller].node = graph.with_number(Binary::Mul, factor, terms[smaller].node);
            terms.iter_mut().for_each(|term| term.factor = 1.0);
        }
        terms
    }

    pub fn over(&self, graph: &mut Builder, divisor: Id) -> Term {
        let term = self.factored(graph);
        Term::open(term.gate, term.factor, graph.binary(Binary::Div, term.node, divisor))
            .settled(graph)
    }

    /// The sum, left out only where both terms are. Write `[m] 2a` for `2 * a` gated by the mask `m`:
    ///
    /// | sum | result | |
    /// | --- | --- | --- |
    /// | `[m] 2a + [m] 6b` | `[m] 2(a + 3b)` | a shared mask, and a shared factor, stay outside |
    /// | `[m] a + [not m] b` | `select(m, a, b)` | the two sides of a `where` leave nothing out |
    /// | `[m] a + [n] b` | `[m or n] (select(m, a, 0) + select(n, b, 0))` | each takes its own mask in |
    /// | `[m] a + b` | `select(m, a, 0) + b` | `b` is never left out, so neither is the sum |
    pub fn plus(&self, graph: &mut Builder, other: &Term) -> Term {
        let shared: Gate =
            self.gate.iter().copied().filter(|mask| other.gate.contains(mask)).collect();
        let [a, b] = [self, other].map(|term| Term {
            gate: term.gate.iter().copied().filter(|mask| !shared.contains(mask)).collect(),
            ..*term
        });
        if let ([first], [second]) = (&*a.gate, &*b.gate)
            && (is_opposite(graph, *first, *second) || is_opposite(graph, *second, *first))
        {
            let [yes, no] =
                [&a, &b].map(|term| graph.with_number(Binary::Mul, term.factor, term.node));
            return Term::open(shared, 1.0, graph.select(*first, yes, no));
        }
        let closed = shared.is_empty() || (a.closed && b.closed);
        let gate = match [&a, &b].map(|term| conjunction(graph, &term.gate)) {
            [Some(first), Some(second)] => union(&shared, &[graph.map(Map::Or, &[first, second])]),
            _ => shared,
        };
        let [a, b] =
            [a, b].map(|term| Scaled { factor: term.factor, node: term.close(graph, term.node) });
        let Scaled { factor, node } = combine(graph, a, b);
        Term { gate, factor, node, closed }.settled(graph)
    }

    /// Applies a view, reshape or take, given as `movement`, to the value and to any gate.
    pub fn moved(&self, graph: &mut Builder, movement: impl Fn(&mut Builder, Id) -> Id) -> Term {
        if !self.gate.is_empty() {
            return self.moved_with_gate(graph, movement);
        }
        Term::open(smallvec![], self.factor, movement(graph, self.node))
    }

    /// As `moved`, with a gate even if the term has none. The gaps of an embedding are then left out.
    pub fn moved_with_gate(
        &self,
        graph: &mut Builder,
        movement: impl Fn(&mut Builder, Id) -> Id,
    ) -> Term {
        let mask = self.mask(graph);
        let gate = smallvec![movement(graph, mask)];
        let closed = self.closed || self.gate.is_empty();
        Term { gate, factor: self.factor, node: movement(graph, self.node), closed }
    }

    pub fn summed(&self, graph: &mut Builder, to: &[usize]) -> Term {
        let terms = self.close(graph, self.node);
        let any = conjunction(graph, &self.gate).map(|mask| {
            // At the mask's own size, which is often smaller than the value's.
            let padding = std::iter::repeat_n(1, to.len() - graph[mask].shape.len());
            let from: Vec<usize> = padding.chain(graph.shape(mask)).collect();
            let kept: Vec<usize> = from.iter().zip(to).map(|(from, to)| *from.min(to)).collect();
            let mask = graph.broadcast(mask, &from);
            let zero = graph.constant(0.0);
            let holds = graph.compare(Comparison::NotEqual, mask, zero);
            graph.reduce(Fold::Max, holds, &kept)
        });
        let node = graph.reduce(Fold::Sum, terms, to);
        Term { gate: any.into_iter().collect(), factor: self.factor, node, closed: true }
    }

    /// Applies the scatter `add_up`. An element that nothing was added to is left out.
    pub fn scattered(&self, graph: &mut Builder, add_up: impl Fn(&mut Builder, Id) -> Id) -> Term {
        let shape = graph.shape(self.node);
        let ones = graph.full(1.0, &shape);
        let present = [apply_gate(graph, &self.gate, ones), self.close(graph, self.node)];
        let [count, node] = present.map(|terms| add_up(graph, terms));
        Term { gate: smallvec![count], factor: self.factor, node, closed: true }
    }

    pub fn concat(graph: &mut Builder, parts: &[&Term], axis: usize) -> Term {
        let values: Vec<Id> = parts.iter().map(|part| part.value(graph)).collect();
        let mut joined = Term::plain(graph.concat(&values, axis));
        if parts.iter().any(|part| !part.gate.is_empty()) {
            let masks: Vec<Id> = parts.iter().map(|part| part.mask(graph)).collect();
            joined.gate.push(graph.concat(&masks, axis));
        }
        joined
    }

    /// Gates stop here, and factors pass.
    pub fn matmul(&self, graph: &mut Builder, other: &Term) -> Term {
        let [a, b] = [self, other].map(|term| term.close(graph, term.node));
        let product = graph.matmul(a, b);
        Term::scaled(graph, self.factor * other.factor, product)
    }

    /// The gate as one node in the shape of the value.
    fn mask(&self, graph: &mut Builder) -> Id {
        let mask = conjunction(graph, &self.gate);
        let shape = graph.shape(self.node);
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

fn conjunction(graph: &mut Builder, masks: &[Id]) -> Option<Id> {
    masks.iter().copied().reduce(|a, b| graph.map(Map::And, &[a, b]))
}

fn is_opposite(graph: &Builder, a: Id, b: Id) -> bool {
    graph[a].op == Op::Map(Map::Not) && graph[a].operands[0] == b
}

fn apply_gate(graph: &mut Builder, gate: &[Id], node: Id) -> Id {
    let Some(mask) = conjunction(graph, gate) else { return node };
    let zero = graph.constant(0.0);
    graph.select(mask, node, zero)
}

/// `factor * node`.
#[derive(Clone, Copy)]
struct Scaled {
    factor: f64,
    node: Id,
}

/// The sum of two scaled nodes, keeping a factor outside where their ratio is exact.
fn combine(graph: &mut Builder, a: Scaled, b: Scaled) -> Scaled {
    if a.node == b.node && a.factor + b.factor != 0.0 {
        return Scaled { factor: a.factor + b.factor, node: a.node };
    }
    let ratio = |outer: f64, inner: f64| {
        let ratio = inner / outer;
        let is_power_of_two = ratio.to_bits() << 12 == 0;
        let is_exact = is_power_of_two || (ratio.fract() == 0.0 && ratio * outer == inner);
        // A term with no factor is given none, since a product could then not join the sum.
        (is_exact && (inner.abs() != 1.0 || outer.abs() == 1.0)).then_some(ratio)
    };
    let (factor, weight_of_a, weight_of_b) =
        match (ratio(a.factor, b.factor), ratio(b.factor, a.factor)) {
            (Some(ratio), _) => (a.factor, 1.0, ratio),
            (_, Some(ratio)) => (b.factor, ratio, 1.0),
            _ => (1.0, a.factor, b.factor),
        };
    let first = graph.with_number(Binary::Mul, weight_of_a, a.node);
    let second = graph.with_number(Binary::Mul, weight_of_b, b.node);
    Scaled { factor, node: graph.binary(Binary::Add, first, second) }
}
