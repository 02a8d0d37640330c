//! Jets: forward derivatives of any order, at a cost that grows with the square of the order.
//!
//! A direction moves one target by `t` times a seed. The jet of a node is its partial in several such
//! `t`, which is defined on any graph. Each expansion is wrapped in a node that remembers whose jet it
//! is, so that differentiating it again raises an order instead of walking the expansion.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::calculus::{Calculus, Tape, too_large};
use crate::diagnostic::Result;
use crate::flat::{Id, Op};
use crate::graph::{Binary, Unary};
use crate::limits;

/// A power has two expansions. The chain rule through its partials is right at a base of 0 and for
/// whole exponents, but its cost is cubic in the order and its terms otherwise cancel. That of
/// `exp(y log x)` is the reverse. Up to this order the chain serves everywhere.
const CHAIN_ONLY_ORDER: u32 = 3;
/// Up to these orders, where one operand moves and where both do, it is kept for a base of 0.
const CHAIN_AT_ZERO_ORDERS: [u32; 2] = [8, 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Direction(u32);

#[derive(Clone, Copy)]
struct Motion {
    target: Id,
    seed: Id,
}

/// How often to differentiate along each direction: sorted, and with no count of 0.
type Orders = SmallVec<[(Direction, u32); 2]>;

/// An expansion has to wait for the jets that it has asked for.
struct Waiting;

/// A jet, or a structural zero.
type Expansion = std::result::Result<Option<Id>, Waiting>;

#[derive(Default)]
pub struct Jets {
    motions: Vec<Motion>,
    directions: FxHashMap<(Id, Id), Direction>,
    known: FxHashMap<(Id, Orders), Option<Id>>,
    /// Whose jet each `Calculus::Jet` is.
    wrapped: Vec<(Id, Orders)>,
    wanted: Vec<(Id, Orders)>,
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
        let orders: Orders = smallvec![(direction, order)];
        loop {
            if let Ok(jet) = self.get(tape, y, &orders) {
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
            tape.origin.node = tape[key.0].origin.node;
            if let Ok(jet) = self.expand(tape, key.0, &key.1) {
                self.known.insert(key, jet);
            }
            tape.check_size()?;
            if self.effort > 16 * limits::NODES || self.wanted.len() > limits::NODES {
                return Err(too_large());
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
        let key = (y, orders.clone());
        self.known.get(&key).copied().ok_or_else(|| {
            self.wanted.push(key);
            Waiting
        })
    }

    fn moves(&self, tape: &mut Tape, y: Id, direction: Direction) -> bool {
        tape.may_depend(y, self.motions[direction.0 as usize].target)
    }

    fn moves_with_all(&self, tape: &mut Tape, y: Id, orders: &Orders) -> bool {
        orders.iter().all(|&(direction, _)| self.moves(tape, y, direction))
    }

    fn expand(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        let operands = tape[y].operands.clone();
        let expansion = match tape[y].op.clone() {
            Op::Calculus(Calculus::Jet(number)) => {
                let (inner, earlier) = self.wrapped[number as usize].clone();
                let merged = merge(&earlier, orders);
                if self.commute(tape, &merged) {
                    return self.get(tape, inner, &merged);
                }
                self.get(tape, operands[0], orders)?
            }
            Op::Calculus(Calculus::Target(_)) => match **orders {
                [(direction, 1)] if self.motions[direction.0 as usize].target == y => {
                    Some(self.motions[direction.0 as usize].seed)
                }
                _ => self.get(tape, operands[0], orders)?,
            },
            Op::Binary(Binary::Mul) | Op::Calculus(Calculus::Times) => {
                self.leibniz(tape, [operands[0], operands[1]], orders, true, Tape::times)?
            }
            Op::Matmul => {
                self.leibniz(tape, [operands[0], operands[1]], orders, true, |tape, a, b| {
                    tape.matmul(a, b)
                })?
            }
            Op::Binary(Binary::Div) | Op::Calculus(Calculus::Over) => {
                self.quotient(tape, y, orders)?
            }
            Op::Binary(Binary::Pow) => self.power(tape, y, orders)?,
            ref op if is_piecewise_linear(op) => {
                let tangents = self.operand_jets(tape, y, orders)?;
                tape.push(y, &tangents)
            }
            _ => self.chain(tape, y, orders)?,
        };
        Ok(expansion.map(|expansion| self.wrap(tape, y, orders, expansion)))
    }

    fn wrap(&mut self, tape: &mut Tape, y: Id, orders: &Orders, expansion: Id) -> Id {
        let shape = tape.shape(y);
        let expansion = tape.broadcast(expansion, &shape);
        if tape.targets_of(expansion) == 0 {
            return expansion;
        }
        self.wrapped.push((y, orders.clone()));
        tape.wrap(Calculus::Jet(self.wrapped.len() as u32 - 1), expansion)
    }

    /// Whether derivatives along these directions may be taken in any order: no seed sees another move.
    fn commute(&self, tape: &mut Tape, orders: &Orders) -> bool {
        orders.iter().all(|&(own, _)| {
            let seed = self.motions[own.0 as usize].seed;
            orders.iter().all(|&(other, _)| other == own || !self.moves(tape, seed, other))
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
        for side in tape[y].op.differentiable(operands.len()) {
            jets[side] = self.get(tape, operands[side], orders);
        }
        jets.into_iter().collect()
    }

    /// Takes one order by the operation's rule, and the rest of what that gives.
    fn chain(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        let first: Orders = smallvec![(orders[0].0, 1)];
        let tangents = self.operand_jets(tape, y, &first)?;
        match tape.push(y, &tangents) {
            Some(slope) => self.get(tape, slope, &subtract(orders, &first)),
            None => Ok(None),
        }
    }

    /// Leibniz's sum for the product of `a` and `b`, with or without the term where `a` takes all orders.
    fn leibniz(
        &mut self,
        tape: &mut Tape,
        [a, b]: [Id; 2],
        orders: &Orders,
        whole: bool,
        product: fn(&mut Tape, Id, Id) -> Id,
    ) -> Expansion {
        let ranges: SmallVec<[(u32, u32); 2]> = orders
            .iter()
            .map(|&(direction, count)| {
                let least = if self.moves(tape, b, direction) { 0 } else { count };
                (least, if self.moves(tape, a, direction) { count } else { 0 })
            })
            .collect();
        let (mut terms, mut waiting) = (Vec::new(), false);
        for (left, weight) in shares(orders, ranges).take(limits::NODES) {
            if !whole && left == *orders {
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
        let (a, b) = (tape[y].operands[0], tape[y].operands[1]);
        let numerator = self.get(tape, a, orders);
        let rest = self.leibniz(tape, [y, b], orders, false, Tape::times)?;
        let rest = rest.map(|rest| tape.scaled(-1.0, rest));
        Ok(tape.plus(numerator?, rest).map(|difference| tape.over(difference, b)))
    }

    /// Expands a power in whichever way suits each element.
    fn power(&mut self, tape: &mut Tape, y: Id, orders: &Orders) -> Expansion {
        let operands = [tape[y].operands[0], tape[y].operands[1]];
        let (exponent, order) =
            (tape.as_constant(operands[1]), orders.iter().map(|&(_, count)| count).sum::<u32>());
        let is_polynomial = exponent.is_some_and(|n| n >= 0.0 && n.fract() == 0.0);
        if is_polynomial || order <= CHAIN_ONLY_ORDER || self.is_linear(tape, operands, orders)? {
            return self.chain(tape, y, orders);
        }
        let moving = operands.map(|operand| {
            orders.iter().any(|&(direction, _)| self.moves(tape, operand, direction))
        });
        let may_be_polynomial = exponent.is_none() && !moving[1];
        let smooth = tape.calculus(Calculus::SmoothPower, &operands);
        let smooth = self.get(tape, smooth, orders);
        if !may_be_polynomial && order > CHAIN_AT_ZERO_ORDERS[usize::from(moving == [true, true])] {
            return smooth;
        }
        let (chain, smooth) = (self.chain(tape, y, orders)?, smooth?);
        let by_chain = tape.suits_power_chain(y, may_be_polynomial);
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
        for &(direction, _) in orders {
            if operands.iter().all(|&operand| self.moves(tape, operand, direction)) {
                return Ok(false);
            }
            for operand in operands {
                let rate = self.get(tape, operand, &smallvec![(direction, 1)])?;
                if rate.is_some_and(|rate| {
                    orders.iter().any(|&(other, _)| self.moves(tape, rate, other))
                }) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Whether the operation's rule has no derivative of its own, so that it carries every order at once.
fn is_piecewise_linear(op: &Op<Calculus>) -> bool {
    match op {
        Op::Unary(function) => matches!(function, Unary::Negative | Unary::Abs),
        Op::Binary(function) => {
            matches!(function, Binary::Add | Binary::Sub | Binary::Maximum | Binary::Minimum)
        }
        Op::Calculus(op) => matches!(op, Calculus::Alias | Calculus::Gate | Calculus::Plus),
        Op::Polygamma(_) | Op::MulAdd | Op::Matmul => false,
        Op::Select | Op::Reduce(_) | Op::View(_) | Op::Embed(_) | Op::Reshape => true,
        Op::Concat { .. } | Op::Take { .. } | Op::Scatter { .. } => true,
        Op::Input(_) | Op::Constant(_) | Op::Parameter(_) => true,
        Op::Compare(_) | Op::And | Op::Or | Op::Not => true,
    }
}

fn merge(a: &Orders, b: &Orders) -> Orders {
    let mut merged = a.clone();
    for &(direction, count) in b {
        match merged.binary_search_by_key(&direction, |&(direction, _)| direction) {
            Ok(found) => merged[found].1 += count,
            Err(gap) => merged.insert(gap, (direction, count)),
        }
    }
    merged
}

fn subtract(whole: &Orders, part: &Orders) -> Orders {
    let taken =
        |direction| part.iter().find(|&&(own, _)| own == direction).map_or(0, |&(_, count)| count);
    let left = whole.iter().map(|&(direction, count)| (direction, count - taken(direction)));
    left.filter(|&(_, count)| count > 0).collect()
}

/// Each part of `orders` whose counts lie in the inclusive `ranges`, with its binomial weight.
fn shares(
    orders: &Orders,
    ranges: SmallVec<[(u32, u32); 2]>,
) -> impl Iterator<Item = (Orders, f64)> {
    let first: SmallVec<[u32; 4]> = ranges.iter().map(|&(least, _)| least).collect();
    let first = ranges.iter().all(|(least, most)| least <= most).then_some(first);
    let counts = std::iter::successors(first, move |counts| {
        let mut next = counts.clone();
        let raised = (0..next.len()).find(|&place| next[place] < ranges[place].1)?;
        next[raised] += 1;
        (0..raised).for_each(|place| next[place] = ranges[place].0);
        Some(next)
    });
    counts.map(|counts| {
        let pairs = || orders.iter().zip(counts.iter().copied());
        let part = pairs()
            .filter(|&(_, count)| count > 0)
            .map(|(&(direction, _), count)| (direction, count));
        (part.collect(), pairs().map(|(&(_, total), count)| binomial(total, count)).product())
    })
}

pub fn binomial(n: u32, k: u32) -> f64 {
    (0..k.min(n - k))
        .fold(1.0, |ways, taken| (ways * f64::from(n - taken) / f64::from(taken + 1)).round())
}
