//! Finds the products of rules that plain arithmetic may get wrong, from the tape alone.

use std::ops::{Range, RangeInclusive};

use super::care::{exponent_limit, power_of_two};
use super::tape::{Calculus, Partial, Tape};
use crate::element::DType;
use crate::flat::{Folding, Id, Map, Move, Node, Op, Routine};
use crate::graph::{Fold, Unary};

/// A constant in this range, or its negative, does not count as a factor.
const MODEST: RangeInclusive<f64> = 1.0 / 16.0..=16.0;

/// What rules have multiplied together in a node of the tape.
#[derive(Clone, Copy, Default)]
pub struct Product {
    /// The most factors in any of its terms. A divisor is one, and a partial of a power is two.
    pub factors: u8,
    pub has_divisor: bool,
    /// Some factor can be far above 1.
    pub is_unbounded: bool,
    /// More care could give it another value.
    pub is_risky: bool,
    /// A gate may leave some of it out.
    is_gated: bool,
    /// A rule goes on to multiply or divide it by a factor.
    pub is_multiplied: bool,
    /// Each of its elements goes into one of an output, through the arithmetic of rules and no gate.
    pub reaches_output: bool,
}

/// The product at each node of a tape.
pub struct Risks<'a> {
    tape: &'a Tape,
    /// It is empty where the tape is too large to be run with care.
    products: Vec<Product>,
}

impl<'a> Risks<'a> {
    pub fn new(tape: &'a Tape, needed: &[bool], outputs: Option<&[Id]>) -> Self {
        let mut risks = Risks { tape, products: Vec::new() };
        if let Some(outputs) = outputs {
            for node in &tape.nodes {
                let is_gated = risks.is_gated(node);
                risks.products.push(Product { is_gated, ..risks.product(node) });
            }
            risks.find_uses(needed, outputs);
        }
        risks
    }

    pub fn of(&self, id: Id) -> Product {
        self.products.get(id.index()).copied().unwrap_or_default()
    }

    fn product(&self, node: &Node<Calculus>) -> Product {
        let terms = node.operands[node.terms()].iter().map(|&id| self.of(id));
        let Some(merged) = terms.clone().reduce(Product::merged) else { return self.factor(node) };
        let factors = terms.fold(0, |count: u8, term| count.saturating_add(term.factors));
        // A constant factor waits outside a product, which so can overflow a little early.
        let shrinks = self.has_constant(node, |size| size < 1.0);
        if node.op == Op::Calculus(Calculus::Times) {
            let are_two = node.operands.iter().all(|&id| self.of(id).factors > 0);
            let is_risky = merged.is_risky
                || (are_two && merged.is_unbounded)
                || (factors > 1 && self.has_large_constant(node))
                || (shrinks && merged.is_unbounded && (factors > 1 || merged.has_divisor));
            Product { factors, is_risky, ..merged }
        } else if node.op == Op::Calculus(Calculus::Over) {
            let is_risky = merged.is_risky || factors > 0 || shrinks;
            let factors = factors.saturating_add(1);
            Product { factors, has_divisor: true, is_unbounded: true, is_risky, ..merged }
        } else if node.op == Op::Matmul {
            let is_risky = merged.is_risky || node.origin.derivative.is_some();
            Product { factors: 1, is_unbounded: true, is_risky, ..Product::default() }
        } else {
            merged
        }
    }

    /// The product that is just this node.
    fn factor(&self, node: &Node<Calculus>) -> Product {
        let one = Product { factors: 1, is_unbounded: !is_bounded(node), ..Product::default() };
        if node.op.filling().is_some_and(|number| MODEST.contains(&number.abs())) {
            Product::default()
        } else if matches!(node.op, Op::Routine(Routine::Solve { .. })) {
            Product { is_risky: node.origin.derivative.is_some(), ..one }
        } else if let Some((of, result)) = node.as_result() {
            Product {
                is_risky: of.body[of.body.outputs[result]].origin.derivative.is_some(),
                ..one
            }
        } else if node
            .op
            .reading()
            .zip(self.tape.carried)
            .is_some_and(|(it, carried)| it.input < carried)
        {
            Product { is_risky: node.origin.derivative.is_some(), ..one }
        } else if node.op == Op::Calculus(Calculus::Cosine) {
            Product { is_risky: true, ..one }
        } else if matches!(node.op, Op::Calculus(Calculus::Power(partial)) if partial != Partial::VALUE)
        {
            // The coefficient of a whole exponent is at least 1, and brings nothing back.
            let exponent = self.tape.as_constant(node.operands[1]);
            let is_whole = exponent.is_some_and(|exponent| exponent.fract() == 0.0);
            Product { factors: 2, is_risky: !is_whole || self.may_underflow_early(node), ..one }
        } else {
            one
        }
    }

    fn is_gated(&self, node: &Node<Calculus>) -> bool {
        let mut terms = node.operands[node.terms()].iter().map(|&id| self.of(id).is_gated);
        let makes_gate = matches!(
            node.op,
            Op::Calculus(Calculus::Gate)
                | Op::Move(Move::Embed(_))
                | Op::Fold(Folding::Scatter { .. })
        );
        if node.op == Op::Calculus(Calculus::Plus) {
            terms.all(|is_gated| is_gated)
        } else {
            makes_gate || (node.op != Op::Matmul && terms.any(|is_gated| is_gated))
        }
    }

    fn has_constant(&self, node: &Node<Calculus>, has_size: impl Fn(f64) -> bool) -> bool {
        let mut constants = node.operands.iter().filter_map(|&id| self.tape.as_constant(id));
        constants.any(|number| has_size(number.abs()))
    }

    pub fn has_large_constant(&self, node: &Node<Calculus>) -> bool {
        self.has_constant(node, |size| size >= power_of_two(large_exponent(node.dtype.float)))
    }

    /// Whether the partial of a power can underflow, to be brought back by other slopes: those of its
    /// base, or for a negative exponent those of a function of the power, which is then small too.
    pub fn may_underflow_early(&self, node: &Node<Calculus>) -> bool {
        let Op::Calculus(Calculus::Power(partial)) = node.op else { return false };
        let exponent = self.tape.as_constant(node.operands[1]);
        partial.base > 0
            && (self.tape.as_target(node.operands[0]) == 0
                || exponent.is_some_and(|exponent| exponent < 0.0))
            && exponent.is_none_or(|exponent| exponent < f64::from(partial.base))
    }

    /// Fills in what becomes of each product.
    fn find_uses(&mut self, needed: &[bool], outputs: &[Id]) {
        outputs.iter().for_each(|id| self.products[id.index()].reaches_output = true);
        for (index, node) in self.tape.nodes.iter().enumerate().rev() {
            if !needed[index] || node.op == Op::Matmul {
                continue;
            }
            let whole = &mut self.products[index];
            whole.reaches_output &= !whole.is_gated;
            let whole = *whole;
            let multiplies = matches!(node.op, Op::Calculus(Calculus::Times | Calculus::Over));
            for &operand in &node.operands[node.terms()] {
                let is_one_to_one = self.tape[operand].size() == node.size()
                    || matches!(node.op, Op::Move(Move::Concat { .. }))
                    || (self.tape.carried.is_some() && self.tape[operand].size() < node.size());
                let term = &mut self.products[operand.index()];
                term.is_multiplied |=
                    whole.is_multiplied || (multiplies && whole.factors > term.factors);
                term.reaches_output |= whole.reaches_output && is_one_to_one;
            }
        }
    }
}

impl Product {
    fn merged(self, other: Product) -> Product {
        Product {
            factors: self.factors.max(other.factors),
            has_divisor: self.has_divisor || other.has_divisor,
            is_unbounded: self.is_unbounded || other.is_unbounded,
            is_risky: self.is_risky || other.is_risky,
            ..Product::default()
        }
    }
}

/// A factor is large from 2 to this power: 4e9 in f32.
pub fn large_exponent(float: DType) -> i32 {
    exponent_limit(float) / 4
}

/// Whether the node is never far above 1, unless it is NaN.
fn is_bounded(node: &Node<Calculus>) -> bool {
    use Unary::*;
    let is_small = |number: f64| number != 0.0 && number.abs() <= 1.0;
    node.op.filling().is_some_and(is_small)
        || matches!(
            node.op,
            Op::Map(Map::Unary(Sin | Cos | Tanh | Erf | Erfc | Sigmoid | Arctan))
                | Op::Map(Map::Unary(Sech2 | SigmoidSlope | HalfTanh | Gaussian | Sign))
                | Op::Map(Map::Unary(Ndtr | Sinc(_) | I0e(0..=1) | I1e(0..=1)))
                | Op::Map(Map::Compare(_) | Map::And | Map::Or | Map::Not)
                | Op::Calculus(Calculus::Cosine)
        )
}

impl Node<Calculus> {
    /// The positions of the operands whose gates and factors pass through it.
    fn terms(&self) -> Range<usize> {
        use Calculus::*;
        match self.op {
            Op::Leaf(_)
            | Op::Map(_)
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Fold(Folding::Reduce(Fold::Max | Fold::Min))
            | Op::Calculus(Power(_) | SmoothPower | Cosine | Nonzero) => 0..0,
            Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape | Move::Take { .. })
            | Op::Fold(Folding::Reduce(Fold::Sum) | Folding::Scatter { .. })
            | Op::Calculus(Target(_) | Stop | Jet(_) | Alias | Custom(_) | Over) => 0..1,
            Op::Calculus(Gate) => 1..2,
            Op::Move(Move::Concat { .. }) | Op::Matmul | Op::Calculus(Times | Plus) => {
                0..self.operands.len()
            }
        }
    }
}
