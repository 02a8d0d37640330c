//! Writes a careful tape in plain operations, with extended numbers in the arithmetic of rules.

use rustc_hash::FxHashMap;

use super::extended::{Arithmetic, Extended};
use super::finish::Finisher;
use super::power;
use super::tape::{Calculus, Partial};
use crate::flat::{Builder, Folding, Id, Map, Move, Node, Op, Operands};
use crate::graph::{Binary, Comparison, Fold, Unary};

pub struct Careful {
    arithmetic: Arithmetic,
    numbers: FxHashMap<Id, Extended>,
}

impl Finisher for Careful {
    fn graph(&mut self) -> &mut Builder {
        &mut self.arithmetic.graph
    }

    fn write(&mut self, id: Id, node: &Node<Calculus>) {
        let number = self.number(node);
        let mantissa = self.graph().broadcast(number.mantissa, &node.shape);
        self.numbers.insert(id, Extended { mantissa, ..number });
    }

    fn value(&mut self, id: Id) -> Id {
        self.arithmetic.value(self.numbers[&id])
    }

    fn set(&mut self, id: Id, value: Id) {
        self.numbers.insert(id, Extended::plain(value));
    }
}

impl Careful {
    pub fn new(arithmetic: Arithmetic) -> Careful {
        Careful { arithmetic, numbers: FxHashMap::default() }
    }

    fn number(&mut self, node: &Node<Calculus>) -> Extended {
        let x = &node.operands;
        let shape = &node.shape;
        match node.op {
            Op::Leaf(ref leaf) => self.plain(Op::Leaf(leaf.clone()), node),
            Op::Routine(routine) => self.plain(Op::Routine(routine), node),
            Op::Map(Map::Binary(Binary::Pow)) => self.power(Partial::VALUE, node),
            Op::Loop(_) => unreachable!("a loop is written as a whole"),
            Op::Map(map) => self.plain(Op::Map(map), node),
            Op::Move(Move::Take { axis }) => {
                let index = self.value(x[1]);
                self.arithmetic.moved(&[self.numbers[&x[0]]], |graph, table| {
                    graph.apply(Op::Move(Move::Take { axis }), &[table[0], index], shape)
                })
            }
            Op::Move(ref movement) => {
                let parts: Vec<Extended> = x.iter().map(|part| self.numbers[part]).collect();
                self.arithmetic.moved(&parts, |graph, parts| {
                    graph.apply(Op::Move(movement.clone()), parts, shape)
                })
            }
            Op::Fold(Folding::Reduce(Fold::Sum)) => {
                self.arithmetic.summed(self.numbers[&x[0]], shape)
            }
            Op::Fold(
                folding @ (Folding::Reduce(Fold::Max | Fold::Min) | Folding::Scatter { .. }),
            ) => self.plain(Op::Fold(folding), node),
            Op::Matmul => self.plain(Op::Matmul, node),
            Op::Calculus(op) => self.calculus(op, node),
        }
    }

    /// `op` on the values of the operands of `node`, which are rounded into the range here.
    fn plain(&mut self, op: Op, node: &Node<Calculus>) -> Extended {
        let operands: Operands = node.evaluated().iter().map(|&id| self.value(id)).collect();
        Extended::plain(self.graph().apply(op, &operands, &node.shape))
    }

    fn calculus(&mut self, op: Calculus, node: &Node<Calculus>) -> Extended {
        use Calculus::*;
        let x = &node.operands;
        let number = |side: usize| self.numbers[&x[side]];
        match op {
            Target(_) | Stop | Jet(_) | Alias | Custom(_) => number(0),
            Gate => self.only_where(x.first(), number(1)),
            Times => {
                let product = self.arithmetic.times(number(0), number(1));
                self.only_where(x.get(2), product)
            }
            Over => {
                let quotient = self.arithmetic.over(number(0), number(1));
                self.only_where(x.get(2), quotient)
            }
            Plus => self.arithmetic.plus(number(0), number(1)),
            Nonzero => {
                let mantissa = number(0).mantissa;
                let zero = self.graph().constant(0.0);
                Extended::plain(self.graph().compare(Comparison::NotEqual, mantissa, zero))
            }
            Power(partial) => self.power(partial, node),
            SmoothPower => self.power(Partial::VALUE, node),
            Cosine => {
                let [a, b] = [x[0], x[1]].map(|side| self.value(side));
                Extended::plain(cosine(self.graph(), a, b))
            }
        }
    }

    fn only_where(&mut self, mask: Option<&Id>, x: Extended) -> Extended {
        let Some(&mask) = mask else { return x };
        let mask = self.value(mask);
        self.arithmetic.only_where(mask, x)
    }

    /// A partial of a power. Where it can be, the power in it is the fourth power of one that is in range.
    fn power(&mut self, partial: Partial, node: &Node<Calculus>) -> Extended {
        let [base, exponent] = [0, 1].map(|side| self.value(node.operands[side]));
        let graph = &mut self.arithmetic.graph;
        let (factor, plain) = power::partial(graph, [base, exponent], partial, |_, power| power);
        let plain = Extended::plain(graph.with_number(Binary::Mul, factor, plain));
        if partial == Partial::VALUE || !self.arithmetic.is_extended() {
            return plain;
        }
        let graph = self.graph();
        let power::Quartered { coefficient, root, holds } =
            power::quartered(graph, [base, exponent], partial);
        let square = self.arithmetic.times(Extended::plain(root), Extended::plain(root));
        let fourth = self.arithmetic.times(square, square);
        let extended = self.arithmetic.times(Extended::plain(coefficient), fourth);
        self.arithmetic
            .moved(&[extended, plain], |graph, cases| graph.select(holds, cases[0], cases[1]))
    }
}

/// `a / hypot(a, b)`, from operands scaled so that the larger is 1. At the origin it is 0, as the slope
/// of `abs` is.
fn cosine(graph: &mut Builder, a: Id, b: Id) -> Id {
    let sizes = [a, b].map(|side| graph.unary(Unary::Abs, side));
    let larger = graph.binary(Binary::Maximum, sizes[0], sizes[1]);
    let [a, b] = [(a, sizes[0]), (b, sizes[1])].map(|(side, size)| {
        let is_larger = graph.compare(Comparison::Equal, size, larger);
        let sign = graph.unary(Unary::Sign, side);
        let ratio = graph.binary(Binary::Div, side, larger);
        graph.select(is_larger, sign, ratio)
    });
    let length = graph.binary(Binary::Hypot, a, b);
    let length = graph.with_number(Binary::Maximum, 1.0, length);
    graph.binary(Binary::Div, a, length)
}
