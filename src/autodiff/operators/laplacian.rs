//! The sum of second derivatives over directions, collapsed.
//!
//! A second derivative is linear in those of its operands, so their sum is carried forwards as one
//! tangent is. Each operation that is not linear adds products of first derivatives, summed over the
//! directions. For `a = f(z)` that is `L(a) = f′ L(z) + f″ Σ J(z)²`.

use rustc_hash::FxHashMap;

use super::super::contraction::{Terms, contract, product};
use super::super::linear;
use super::super::tape::Tape;
use super::forward::Forward;
use super::sheaf::{Sheaf, first_directions};
use super::tangent::Tangent;
use crate::diagnostic::Result;
use crate::flat::{Id, Node, Op, Routine};
use crate::graph::Comparison;
use crate::shape::Shape;

/// The sum of the second derivatives of `y` along each of the directions of `forward`.
pub fn collapsed(tape: &mut Tape, forward: &mut Forward, y: Id) -> Result<Option<Id>> {
    let mut sums = FxHashMap::default();
    forward.tangent(tape, y)?;
    for id in tape.cone([y], &forward.targets()) {
        tape.origin.node = tape[id].origin.node;
        let mut given = vec![None; tape[id].operands.len()];
        for side in tape[id].differentiable() {
            given[side] = sums.get(&tape[id].operands[side]).copied();
        }
        sums.extend(Collapse { tape, forward }.through(id, given)?.map(|sum| (id, sum)));
        tape.check_size()?;
    }
    Ok(sums.remove(&y))
}

struct Collapse<'a> {
    tape: &'a mut Tape,
    forward: &'a mut Forward,
}

impl Collapse<'_> {
    /// The sum for `y`, with one `given` for each operand.
    fn through(&mut self, y: Id, mut given: Vec<Option<Id>>) -> Result<Option<Id>> {
        let Node { op, operands: x, .. } = self.tape[y].clone();
        let mut added = None;
        match op {
            Op::Map(_) | Op::Calculus(_) => added = self.curvature(y)?,
            Op::Matmul => added = self.crossed([x[0], x[1]], 2.0)?,
            // These are defined by the matmuls `matrix @ y = b` and `y @ yᵀ = a`.
            Op::Routine(Routine::Solve { .. }) => {
                let crossed = self.crossed([x[2], y], -2.0)?;
                given[1] = self.tape.plus(given[1], crossed);
            }
            Op::Routine(Routine::Cholesky) => {
                let upper = self.tape.matrix_transpose(y);
                let crossed = self.crossed([y, upper], -2.0)?;
                given[0] = self.tape.plus(given[0], crossed);
            }
            Op::Leaf(_) | Op::Move(_) | Op::Fold(_) | Op::Routine(_) | Op::Loop(_) => {}
        }
        let has_any = given.iter().any(Option::is_some);
        let carried = has_any.then(|| linear::push(self.tape, y, &given)).flatten();
        Ok(self.tape.plus(carried, added))
    }

    /// For a pointwise `y`: the tangent of each operand times that of the partial in it.
    fn curvature(&mut self, y: Id) -> Result<Option<Id>> {
        let shape = self.tape.shape(y);
        let mut sum = None;
        for side in self.tape[y].differentiable() {
            let of_operand = self.forward.tangent(self.tape, self.tape[y].operands[side])?;
            if of_operand.is_empty() {
                continue;
            }
            let one = self.tape.constant(1.0);
            let Some(partial) = linear::push_one(self.tape, y, side, one) else { continue };
            let pair = [of_operand, self.forward.tangent(self.tape, partial)?].map(|tangent| {
                Vec::from_iter(tangent.iter().map(|sheaf| sheaf.broadcast(self.tape, &shape)))
            });
            let term = self.dot(pair, &shape);
            sum = self.tape.plus(sum, term);
        }
        Ok(sum)
    }

    /// The matmul of the tangents of two `factors`, summed over the directions, times `weight`.
    fn crossed(&mut self, factors: [Id; 2], weight: f64) -> Result<Option<Id>> {
        let terms = Terms::of(self.tape, factors);
        for factor in factors {
            self.forward.tangent(self.tape, factor)?;
        }
        let pair = [0, 1].map(|side| self.forward.of_terms(self.tape, &terms, side));
        Ok(self.dot(pair, &terms.summed()).map(|sum| {
            let sum = self.tape.reshape(sum, &terms.product());
            self.tape.scaled(weight, sum)
        }))
    }

    /// The product of two tangents, summed over the directions and to the shape `to`.
    fn dot(&mut self, [first, second]: [Tangent; 2], to: &[usize]) -> Option<Id> {
        let mut sum = None;
        for (a, b) in first.iter().flat_map(|a| second.iter().map(move |b| (a, b))) {
            if a.pattern.is_apart_from(&b.pattern, &self.tape[a.scale].shape) {
                continue;
            }
            let pair = self.in_step(a, b);
            let term = self.dot_in_step(pair, to);
            sum = self.tape.plus(sum, Some(term));
        }
        sum
    }

    /// Two sheaves with the same own axes, and the same product as `a` and `b`.
    fn in_step(&mut self, a: &Sheaf, b: &Sheaf) -> [Sheaf; 2] {
        let space = &self.forward.space;
        if a.pattern.is_in_step_with(&b.pattern) {
            [a.clone(), b.clone()]
        } else if let Some(a) = a.restricted(self.tape, &b.pattern, space) {
            [a, b.clone()]
        } else if let Some(b) = b.restricted(self.tape, &a.pattern, space) {
            [a.clone(), b]
        } else {
            [a, b].map(|sheaf| sheaf.dense(self.tape, space))
        }
    }

    fn dot_in_step(&mut self, [a, b]: [Sheaf; 2], to: &[usize]) -> Id {
        let shape = self.tape.shape(a.scale);
        let mut factors = vec![a.base, b.base, a.scale, b.scale];
        if a.pattern != b.pattern {
            let count = self.forward.space.iter().product();
            let [first, second] =
                [&a, &b].map(|sheaf| first_directions(self.tape, &sheaf.pattern, &shape, count));
            let (meet, one) =
                (self.tape.compare(Comparison::Equal, first, second), self.tape.constant(1.0));
            factors.push(self.tape.gate(meet, one));
        }
        let summed: Shape = a.pattern.own.iter().map(|_| 1).chain(to.iter().copied()).collect();
        let factors = contract(self.tape, &factors, &a.pattern.around(&shape), &summed);
        let sum = product(self.tape, factors);
        let sum = self.tape.broadcast(sum, &summed);
        self.tape.reshape(sum, to)
    }
}
