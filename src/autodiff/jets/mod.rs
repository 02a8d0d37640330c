//! Jets: forward derivatives of any order, at a cost that grows with the square of the order.
//!
//! A direction moves one target by `t` times a seed. The jet of a node is its partial in several such
//! `t`, which is defined on any graph. Each expansion is wrapped in a node that remembers whose jet it
//! is, so that differentiating it again raises an order instead of walking the expansion.

mod loops;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::orders::{Along, Direction, Orders, merge, shares, subtract};
use super::tape::{Calculus, Tape, too_large};
use super::{linear, mixing};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::loops::Looping;
use crate::flat::{Folding, Id, Map, Op, Routine};
use crate::graph::{Binary, Comparison, Fold, Unary};
use crate::limits;

/// A power has two expansions. The chain rule through its partials is right at a base of 0 and for
/// whole exponents, but its cost is cubic in the order and its terms otherwise cancel. That of
/// `exp(y log x)` is the reverse. Up to this order the chain serves everywhere.
const CHAIN_ONLY_ORDER: u32 = 3;
/// Up to this order the chain is kept for a base of 0, where one of the base and the exponent moves.
const CHAIN_AT_ZERO_ORDER: u32 = 8;
/// The same where both move.
const JOINT_CHAIN_AT_ZERO_ORDER: u32 = 4;

#[derive(Clone, Copy)]
struct Motion {
    target: Id,
    seed: Id,
}

/// Names one jet.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    of: Id,
    orders: Orders,
}

/// Which terms of Leibniz's sum are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Terms {
    All,
    /// All but the one in which the first factor takes every order.
    WithoutLast,
}

/// An expansion has to wait for the jets that it has asked for.
struct Waiting;

/// A jet, or a structural zero.
type Expansion = std::result::Result<Option<Id>, Waiting>;

#[derive(Default)]
pub struct Jets {
    motions: Vec<Motion>,
    directions: FxHashMap<(Id, Id), Direction>,
    known: FxHashMap<Key, Option<Id>>,
    /// Whose jet each `Calculus::Jet` is.
    wrapped: Vec<Key>,
    wanted: Vec<Key>,
    loops: loops::Loops,
    /// Terms looked at, most of which may be zeros that add no node.
    effort: usize,
}

impl Jets {
    /// The direction that moves `target` by `seed`, which has its shape and is held fixed.
    pub fn direction(&mut self, tape: &mut Tape, target: Id, seed: Id) -> Direction {
        let fresh = Direction(self.motions.len() as u32);
        // A later derivative along a seed that moves with the target must see the seed move.
        let direction = match tape.may_depend(seed, target) {
            true => fresh,
            false => *self.directions.entry((target, seed)).or_insert(fresh),
        };
        if direction == fresh {
            self.motions.push(Motion { target, seed });
        }
        direction
    }

    /// The derivative of `y` of this order, in the shape of `y`.
    pub fn derive(
        &mut self,
        tape: &mut Tape,
        y: Id,
        direction: Direction,
        order: u32,
    ) -> Result<Option<Id>> {
        let orders: Orders = smallvec![Along { direction, count: order }];
        loop {
            if let Ok(jet) = self.get(tape, y, &orders) {
                // The caller goes on to multiply the jet.
                let moving = tape.as_target(self.motion(direction).target);
                tape.set_moving(moving, moving);
                return Ok(jet);
            }
            self.expand_wanted(tape)?;
        }
    }

    fn expand_wanted(&mut self, tape: &mut Tape) -> Result<()> {
        while let Some(key) = self.wanted.last().cloned() {
            if self.known.contains_key(&key) {
                self.wanted.pop();
                continue;
            }
            tape.origin.node = tape[key.of].origin.node;
            let targets = key.orders.iter().map(|along| self.motion(along.direction).target);
            let moving = targets.fold(0, |all, target| all | tape.as_target(target));
            tape.set_moving(moving, moving);
            if let Ok(jet) = self.expand(tape, key.of, &key.orders) {
                self.known.insert(key, jet);
            }
            tape.check_size()?;
            if self.wanted.len() > limits::NODES {
                return Err(too_large());
            }
            if self.effort > limits::JET_TERMS {
                let message =
                    format!("the derivatives are past the limit of {} terms", limits::JET_TERMS);
                return Err(Error::new(ErrorKind::Limit, message)
                    .help("lower the order, or split the program"));
            }
        }
        Ok(())
    }

    /// A jet that is known, or else a request for it.
    fn get(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        self.effort += 1;
        if orders.is_empty() {
            return Ok(Some(y));
        }
        if !self.moves_with_all(tape, y, orders) {
            return Ok(None);
        }
        let key = Key { of: y, orders: orders.clone() };
        self.known.get(&key).copied().ok_or_else(|| {
            self.wanted.push(key);
            Waiting
        })
    }

    fn moves(&self, tape: &mut Tape, y: Id, direction: Direction) -> bool {
        tape.may_depend(y, self.motion(direction).target)
    }

    fn motion(&self, direction: Direction) -> Motion {
        self.motions[direction.0 as usize]
    }

    fn moves_with_any(&self, tape: &mut Tape, y: Id, orders: &Orders) -> bool {
        orders.iter().any(|along| self.moves(tape, y, along.direction))
    }

    fn moves_with_all(&self, tape: &mut Tape, y: Id, orders: &Orders) -> bool {
        orders.iter().all(|along| self.moves(tape, y, along.direction))
    }

    fn expand(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        use Calculus::*;
        let operands = tape[y].operands.clone();
        let factors = || [operands[0], operands[1]];
        let expansion = match tape[y].op {
            Op::Calculus(Jet(number)) => {
                let earlier = self.wrapped[number as usize].clone();
                let merged = merge(&earlier.orders, orders);
                if !self.commute(tape, &merged) {
                    self.get(tape, operands[0], orders)?
                } else if let Some(inner) = self.inner_direction(tape, &earlier, orders) {
                    self.through_inner(tape, &earlier, inner, orders)?
                } else {
                    return self.get(tape, earlier.of, &merged);
                }
            }
            Op::Calculus(Target(_)) => match **orders {
                [Along { direction, count: 1 }] if self.motion(direction).target == y => {
                    Some(self.motion(direction).seed)
                }
                _ => self.get(tape, operands[0], orders)?,
            },
            Op::Map(Map::Binary(Binary::Mul)) | Op::Calculus(Times) => {
                self.leibniz(tape, factors(), orders, Terms::All, Tape::times)?
            }
            Op::Matmul => {
                self.leibniz(tape, factors(), orders, Terms::All, Tape::matrix_product)?
            }
            Op::Map(Map::Binary(Binary::Div)) | Op::Calculus(Over) => {
                self.quotient(tape, y, orders)?
            }
            Op::Map(Map::Binary(Binary::Pow)) => self.power(tape, y, orders)?,
            Op::Loop(Looping::Result(ref of, result)) => {
                let result = (of.clone(), result);
                self.of_result(tape, y, result, orders)?
            }
            Op::Loop(Looping::Slot(slot)) => self.of_slot(tape, y, slot.owner, orders)?,
            // These are linear piece by piece, so one use of the rule carries every order.
            Op::Leaf(_)
            | Op::Map(Map::Unary(Unary::Negative | Unary::Abs))
            | Op::Map(Map::Binary(Binary::Add | Binary::Sub | Binary::Maximum | Binary::Minimum))
            | Op::Map(Map::Compare(_) | Map::And | Map::Or | Map::Not | Map::Select)
            | Op::Move(_)
            | Op::Fold(
                Folding::Reduce(Fold::Sum | Fold::Max | Fold::Min) | Folding::Scatter { .. },
            )
            | Op::Routine(Routine::Cumsum { .. })
            | Op::Calculus(Alias | Gate | Plus) => {
                let tangents = self.operand_jets(tape, y, orders)?;
                linear::push(tape, y, &tangents)
            }
            Op::Map(Map::Unary(_) | Map::Binary(_) | Map::MulAdd)
            | Op::Routine(_)
            | Op::Calculus(Stop | Custom(_) | Power(_) | SmoothPower | Cosine | Nonzero) => {
                self.chain(tape, y, orders)?
            }
        };
        Ok(expansion.map(|expansion| self.wrap(tape, y, orders, expansion)))
    }

    /// A direction of the jet `earlier` through whose target alone the first of `orders` reaches it.
    fn inner_direction(
        &self,
        tape: &mut Tape,
        earlier: &Key,
        orders: &Orders,
    ) -> Option<Direction> {
        let outer = self.motion(orders[0].direction).target;
        earlier.orders.iter().map(|along| along.direction).find(|&direction| {
            let inner = self.motion(direction).target;
            inner != outer
                && earlier.orders.iter().all(|along| self.motion(along.direction).target == inner)
                && tape.may_depend(inner, outer)
                && tape.depends_only_through(earlier.of, inner, outer)
        })
    }

    /// Takes one order by the chain rule through the target of `inner`, and the rest of what that gives.
    ///
    /// After `t = 2 * x`, the derivative to `x` of `grad(f(t), t)` is twice the second derivative to `t`.
    /// As a jet along two directions it would cost twice as much with each level of such nesting.
    fn through_inner(
        &mut self,
        tape: &mut Tape,
        earlier: &Key,
        inner: Direction,
        orders: &Orders,
    ) -> Expansion {
        let first: Orders = smallvec![Along { count: 1, ..orders[0] }];
        let Motion { target, seed } = self.motion(inner);
        let Some(tangent) = self.get(tape, target, &first)? else { return Ok(None) };
        let (direction, rate) = if tangent == seed {
            (inner, tape.constant(1.0))
        } else if let Some(rate) = mixing::seen_by(tape, earlier.of, target, tangent) {
            let shape = tape.shape(target);
            let ones = tape.full(1.0, &shape);
            (self.direction(tape, target, ones), rate)
        } else {
            return self.get(tape, earlier.of, &merge(&earlier.orders, orders));
        };
        let raised = merge(&earlier.orders, &smallvec![Along { direction, count: 1 }]);
        let Some(jet) = self.get(tape, earlier.of, &raised)? else { return Ok(None) };
        let slope = tape.times(jet, rate);
        self.get(tape, slope, &subtract(orders, &first))
    }

    fn wrap(&mut self, tape: &mut Tape, y: Id, orders: &Orders, expansion: Id) -> Id {
        let shape = tape.shape(y);
        let expansion = tape.broadcast(expansion, &shape);
        if tape.targets_of(expansion) == 0 {
            return expansion;
        }
        self.wrapped.push(Key { of: y, orders: orders.clone() });
        let jet = tape.label(Calculus::Jet(self.wrapped.len() as u32 - 1), expansion);
        tape.note_jet(jet, y);
        jet
    }

    /// Whether derivatives along these directions may be taken in any order: no seed sees another move.
    fn commute(&self, tape: &mut Tape, orders: &Orders) -> bool {
        orders.iter().all(|along| {
            let seed = self.motion(along.direction).seed;
            orders.iter().all(|other| other == along || !self.moves(tape, seed, other.direction))
        })
    }

    fn operand_jets(
        &mut self,
        tape: &mut Tape,
        y: Id,
        orders: &Orders,
    ) -> std::result::Result<SmallVec<[Option<Id>; 3]>, Waiting> {
        let operands = tape[y].operands.clone();
        let mut jets: SmallVec<[Expansion; 3]> = operands.iter().map(|_| Ok(None)).collect();
        for side in tape[y].differentiable() {
            jets[side] = self.get(tape, operands[side], orders);
        }
        jets.into_iter().collect()
    }

    /// Takes one order by the operation's rule, and the rest of what that gives.
    fn chain(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        let first: Orders = smallvec![Along { count: 1, ..orders[0] }];
        let tangents = self.operand_jets(tape, y, &first)?;
        match linear::push(tape, y, &tangents) {
            Some(slope) => self.get(tape, slope, &subtract(orders, &first)),
            None => Ok(None),
        }
    }

    /// Leibniz's sum for the product of `a` and `b`.
    fn leibniz(
        &mut self,
        tape: &mut Tape,
        [a, b]: [Id; 2],
        orders: &Orders,
        wanted: Terms,
        product: fn(&mut Tape, Id, Id) -> Id,
    ) -> Expansion {
        let ranges = orders.iter().map(|&Along { direction, count }| {
            let least = if self.moves(tape, b, direction) { 0 } else { count };
            let most = if self.moves(tape, a, direction) { count } else { 0 };
            least..=most
        });
        let mut terms = Vec::new();
        let mut waiting = false;
        for (left, weight) in shares(orders, ranges.collect()).take(limits::NODES) {
            if wanted == Terms::WithoutLast && left == *orders {
                continue;
            }
            // `b` first: where its jet is zero, that of `a` is not needed.
            let pair = self.get(tape, b, &subtract(orders, &left)).and_then(|b| match b {
                Some(b) => Ok(self.get(tape, a, &left)?.map(|a| (a, b))),
                None => Ok(None),
            });
            match pair {
                Ok(pair) => terms.extend(pair.map(|(a, b)| (weight, a, b))),
                Err(Waiting) => waiting = true,
            }
        }
        if waiting {
            return Err(Waiting);
        }
        // The term that is ready last goes last, so that the additions before it need not wait.
        terms.sort_by_key(|&(_, a, b)| a.max(b));
        Ok(terms.into_iter().fold(None, |sum, (weight, a, b)| {
            let term = product(tape, a, b);
            let term = tape.scaled(weight, term);
            tape.plus(sum, Some(term))
        }))
    }

    /// Solves Leibniz's sum for `y * b = a`.
    fn quotient(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        let a = tape[y].operands[0];
        let b = tape[y].operands[1];
        let numerator = self.get(tape, a, orders);
        let rest = self.leibniz(tape, [y, b], orders, Terms::WithoutLast, Tape::times)?;
        let rest = rest.map(|rest| tape.scaled(-1.0, rest));
        Ok(tape.plus(numerator?, rest).map(|difference| tape.over(difference, b)))
    }

    /// Expands a power in whichever way suits each element.
    fn power(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        let operands = [tape[y].operands[0], tape[y].operands[1]];
        let exponent = tape.as_constant(operands[1]);
        let order = orders.iter().map(|along| along.count).sum::<u32>();
        let is_polynomial = exponent.is_some_and(|n| n >= 0.0 && n.fract() == 0.0);
        if is_polynomial || order <= CHAIN_ONLY_ORDER || self.is_linear(tape, operands, orders)? {
            return self.chain(tape, y, orders);
        }
        let [base_moves, exponent_moves] =
            operands.map(|operand| self.moves_with_any(tape, operand, orders));
        let may_be_polynomial = exponent.is_none() && !exponent_moves;
        let smooth = tape.calculus(Calculus::SmoothPower, &operands);
        let smooth = self.get(tape, smooth, orders);
        let most_at_zero = if base_moves && exponent_moves {
            JOINT_CHAIN_AT_ZERO_ORDER
        } else {
            CHAIN_AT_ZERO_ORDER
        };
        if !may_be_polynomial && order > most_at_zero {
            return smooth;
        }
        let chain = self.chain(tape, y, orders)?;
        let smooth = smooth?;
        let by_chain = suits_chain(tape, y, may_be_polynomial);
        let otherwise = tape.not(by_chain);
        let [chain, smooth] = [(by_chain, chain), (otherwise, smooth)]
            .map(|(mask, jet)| jet.map(|jet| tape.gate(mask, jet)));
        Ok(tape.plus(chain, smooth))
    }

    /// Whether each direction moves one of the operands, at a constant rate. The chain then has one term.
    fn is_linear(
        &mut self,
        tape: &mut Tape,
        operands: [Id; 2],
        orders: &Orders,
    ) -> std::result::Result<bool, Waiting> {
        for &Along { direction, .. } in orders {
            if operands.iter().all(|&operand| self.moves(tape, operand, direction)) {
                return Ok(false);
            }
            for operand in operands {
                let rate = self.get(tape, operand, &smallvec![Along { direction, count: 1 }])?;
                if rate.is_some_and(|rate| self.moves_with_any(tape, rate, orders)) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Where the power `y` has left the range of numbers, or is a polynomial in its base.
fn suits_chain(tape: &mut Tape, y: Id, may_be_polynomial: bool) -> Id {
    let reciprocal = tape.with_number(Binary::Div, 1.0, y);
    let one = tape.binary(Binary::Mul, y, reciprocal);
    let is_in_range = tape.is_finite(one);
    let is_out_of_range = tape.not(is_in_range);
    if !may_be_polynomial {
        return is_out_of_range;
    }
    let exponent = tape[y].operands[1];
    let magnitude = tape.unary(Unary::Abs, exponent);
    let natural = tape.unary(Unary::Floor, magnitude);
    let is_natural = tape.compare(Comparison::Equal, natural, exponent);
    tape.map(Map::Or, &[is_out_of_range, is_natural])
}
