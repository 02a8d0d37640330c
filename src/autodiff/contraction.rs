//! Sums of products, with a matmul wherever each of two factors has an axis that the other lacks.

use super::tape::{Calculus, Tape};
use crate::costs::derivatives::{LEAST_DEPTH, MOST_FACTORS};
use crate::costs::products::WIDE;
use crate::cpu;
use crate::flat::{Id, Move, Node, Op};
use crate::graph::Fold;
use crate::shape::{self, Pick, Picks, Shape};

pub type Multiply = fn(&mut Tape, Id, Id) -> Id;

/// The product of `factors`, which broadcast to `whole`, summed to the shape `to` of the same rank. It is
/// given as factors again, since those that are the same in every term stay outside the sum.
pub fn contract(tape: &mut Tape, factors: &[Id], whole: &[usize], to: &[usize]) -> Vec<Id> {
    let factors = Vec::from_iter(factors.iter().map(|&factor| tape.narrowed(factor, whole)));
    let folded = Vec::from_iter((0..to.len()).filter(|&axis| to[axis] != whole[axis]));
    let has = |factor: Id, axis: usize| tape[factor].shape[axis] > 1;
    let (mut inside, mut outside): (Vec<Id>, Vec<Id>) =
        factors.iter().partition(|&&factor| folded.iter().any(|&axis| has(factor, axis)));
    let repeated = folded.iter().filter(|&&axis| !inside.iter().any(|&factor| has(factor, axis)));
    let repeats: usize = repeated.map(|&axis| whole[axis]).product();
    if repeats > 1 {
        outside.push(tape.parameter(repeats as f64));
    }
    while inside.len() > 2 {
        multiply_cheapest_pair(tape, &mut inside);
    }
    outside.extend(match *inside {
        [a, b] => Some(sum_of_products(tape, [a, b], to)),
        _ => inside.pop().map(|only| summed(tape, only, to)),
    });
    outside
}

/// The product of `factors`, the smallest first.
pub fn product(tape: &mut Tape, mut factors: Vec<Id>) -> Id {
    factors.iter_mut().for_each(|factor| *factor = tape.unbroadcast(*factor));
    factors.sort_by_key(|&factor| tape[factor].size());
    factors.into_iter().reduce(|a, b| tape.times(a, b)).unwrap_or_else(|| tape.constant(1.0))
}

/// The two factors of `x` in its shape, if it is a product inside a rule, or a view of one.
pub fn factors_of(tape: &mut Tape, x: Id) -> Option<[Id; 2]> {
    let product = tape[tape.beneath_view(x)].clone();
    let (Op::Calculus(Calculus::Times), &[a, b]) = (product.op, &*product.operands) else {
        return None;
    };
    let factors = [a, b].map(|factor| tape.broadcast(factor, &product.shape));
    let Node { op: Op::Move(Move::View(picks)), shape, .. } = tape[x].clone() else {
        return Some(factors);
    };
    Some(factors.map(|factor| tape.view(factor, picks.clone(), &shape)))
}

/// `x` as a few factors, as far as it is a product of arrays that repeat along some of its axes.
pub fn taken_apart(tape: &mut Tape, x: Id) -> Vec<Id> {
    let size = |tape: &mut Tape, id: Id| {
        let narrow = tape.unbroadcast(id);
        tape[narrow].size()
    };
    let (mut open, mut factors) = (vec![x], Vec::new());
    while let Some(next) = open.pop() {
        let narrower = 2..size(tape, next);
        let has_room = open.len() + factors.len() + 2 <= MOST_FACTORS;
        match has_room.then(|| factors_of(tape, next)).flatten() {
            Some(pair) if pair.iter().any(|&it| narrower.contains(&size(tape, it))) => {
                open.extend(pair)
            }
            _ => factors.push(next),
        }
    }
    factors
}

/// What `choose` makes of the extents of two shapes of one rank.
fn each_extent(a: &[usize], b: &[usize], choose: fn(usize, usize) -> usize) -> Shape {
    a.iter().zip(b).map(|(&a, &b)| choose(a, b)).collect()
}

fn common_shape(tape: &Tape, [a, b]: [Id; 2]) -> Shape {
    each_extent(&tape[a].shape, &tape[b].shape, usize::max)
}

/// A product that is no larger than one of its factors is best, and then the smallest.
fn multiply_cheapest_pair(tape: &mut Tape, factors: &mut Vec<Id>) {
    let cost = |&(first, second): &(usize, usize)| {
        let pair = [factors[first], factors[second]];
        let size: usize = common_shape(tape, pair).iter().product();
        (pair.iter().all(|&factor| tape[factor].size() < size), size)
    };
    let pairs = (0..factors.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    let Some((first, second)) = pairs.min_by_key(cost) else { return };
    let other = factors.remove(second);
    factors[first] = tape.times(factors[first], other);
}

/// `x` summed along the axes where `to` has extent 1.
fn summed(tape: &mut Tape, x: Id, to: &[usize]) -> Id {
    let kept = each_extent(&tape[x].shape, to, usize::min);
    tape.reduce(Fold::Sum, x, &kept)
}

fn sum_of_products(tape: &mut Tape, [a, b]: [Id; 2], to: &[usize]) -> Id {
    let [a, b] = [(a, b), (b, a)].map(|(factor, other)| {
        let needed = each_extent(&tape[other].shape, to, usize::max);
        summed(tape, factor, &needed)
    });
    as_matmul(tape, [a, b], to, Tape::matrix_product).unwrap_or_else(|| {
        let terms = tape.times(a, b);
        summed(tape, terms, to)
    })
}

/// The sum of `a * b` along the axes where `to` has extent 1, if that is worth a matmul. All have one rank.
pub fn as_matmul(tape: &mut Tape, pair: [Id; 2], to: &[usize], multiply: Multiply) -> Option<Id> {
    let whole = common_shape(tape, pair);
    let has = |side: usize, axis: usize| tape[pair[side]].shape[axis] > 1;
    let (kept, depth): (Shape, Shape) =
        shape::long_axes(&whole).partition(|&axis| to[axis] == whole[axis]);
    let own = |side: usize| {
        side_of_matrix(kept.iter().copied().filter(|&axis| !has(1 - side, axis)), &whole)
    };
    let mut sides = [(pair[0], own(0)?), (pair[1], own(1)?)];
    sides.sort_by_key(|&(_, axis)| axis);
    let [(a, rows), (b, columns)] = sides;
    let terms: usize = depth.iter().map(|&axis| whole[axis]).product();
    let is_shared = depth.iter().all(|&axis| has(0, axis) && has(1, axis));
    if terms < LEAST_DEPTH || !is_shared || !cpu::runs_gemm() {
        return None;
    }
    let batch: Shape = kept.into_iter().filter(|&axis| axis != rows && axis != columns).collect();
    let a = matrices(tape, a, &batch, [&[rows], &depth], &whole);
    let b = matrices(tape, b, &batch, [&depth, &[columns]], &whole);
    let product = multiply(tape, a, b);
    let picks = batch.into_iter().chain([rows, columns]).map(Pick::whole).collect();
    let to = each_extent(&whole, to, usize::min);
    Some(tape.view(product, picks, &to))
}

/// Of the axes that only one factor has: the last that fills a vector, or else the longest.
fn side_of_matrix(axes: impl Iterator<Item = usize>, whole: &[usize]) -> Option<usize> {
    axes.max_by_key(|&axis| whole[axis].min(WIDE))
}

/// `x` with its `batch` axes first, broadcast as in `whole`, and then each of the `sides` merged into one.
fn matrices(tape: &mut Tape, x: Id, batch: &[usize], sides: [&[usize]; 2], whole: &[usize]) -> Id {
    let mut order: Shape = [batch, sides[0], sides[1]].concat().into();
    let others = Shape::from_iter((0..whole.len()).filter(|axis| !order.contains(axis)));
    order.extend(others);
    let ordered = tape.transpose(x, &order);
    let sides = sides.map(|axes| axes.iter().map(|&axis| whole[axis]).product::<usize>());
    let merged = [&tape[ordered].shape[..batch.len()], &sides].concat();
    let merged = tape.reshape(ordered, &merged);
    let to: Shape = batch.iter().map(|&axis| whole[axis]).chain(sides).collect();
    tape.broadcast(merged, &to)
}

/// A matmul as a sum of terms, with the axes `[.., rows, depth, columns]`.
pub struct Terms {
    pub factors: [Id; 2],
    pub shape: Shape,
}

impl Terms {
    pub fn of(tape: &Tape, factors @ [a, b]: [Id; 2]) -> Terms {
        let shape = tape[a].shape.iter().chain(tape[b].shape.last()).copied().collect();
        Terms { factors, shape }
    }

    pub fn depth_axis(&self) -> usize {
        self.shape.len() - 2
    }

    /// The view that gives each term its factor from this `side`.
    pub fn picks(&self, side: usize) -> Picks {
        let rows = self.depth_axis() - 1;
        (0..rows).chain([rows + side, rows + side + 1]).map(Pick::whole).collect()
    }

    pub fn factor(&self, tape: &mut Tape, side: usize) -> Id {
        tape.view(self.factors[side], self.picks(side), &self.shape)
    }

    /// The shape of their sum, which keeps the axis of the depth.
    pub fn summed(&self) -> Shape {
        let mut shape = self.shape.clone();
        shape[self.depth_axis()] = 1;
        shape
    }

    /// The shape of the matmul.
    pub fn product(&self) -> Shape {
        let mut shape = self.shape.clone();
        shape.remove(self.depth_axis());
        shape
    }
}
