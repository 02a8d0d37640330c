//! The products, quotients and solves of rules, in which on a careful tape a fixed zero wins over any factor.

use super::patches;
use super::tape::Tape;
use crate::flat::{Id, Routine};
use crate::graph::Fold;

impl Tape {
    /// Where neither factor is a fixed zero, unless that is everywhere or the tape is not careful.
    pub(super) fn product_mask(&mut self, a: Id, b: Id) -> Option<Id> {
        let is_ordinary = |id: Id| self.as_constant(id).is_some_and(f64::is_normal);
        if self.variation.is_none() || is_ordinary(a) || is_ordinary(b) {
            return None;
        }
        let [a, b] = [a, b].map(|factor| self.may_be_nonzero(factor));
        Some(self.both(a, b)).filter(|&mask| !self.holds_everywhere(mask))
    }

    /// The same for a quotient, which a fixed infinite divisor makes 0 too.
    pub(super) fn quotient_mask(&mut self, numerator: Id, divisor: Id) -> Option<Id> {
        self.variation.as_ref()?;
        let numerator = self.may_be_nonzero(numerator);
        let divisor = self.may_be_finite(divisor);
        Some(self.both(numerator, divisor)).filter(|&mask| !self.holds_everywhere(mask))
    }

    /// `a @ b` inside a rule. On a careful tape, a term with a fixed zero adds nothing to it.
    pub fn matrix_product(&mut self, a: Id, b: Id) -> Id {
        patches::product(self, [a, b], Tape::dense_product)
    }

    fn dense_product(&mut self, [a, b]: [Id; 2]) -> Id {
        if let Some(([a, b], to)) = self.as_vector_product(a, b) {
            let terms = self.times(a, b);
            return self.reduce(Fold::Sum, terms, &to);
        }
        let product = self.matmul(a, b);
        if self.variation.is_none() {
            return product;
        }
        let [in_a, in_b] = [a, b].map(|factor| self.in_full(factor, Tape::may_be_nonzero));
        if self.holds_everywhere(in_a) && self.holds_everywhere(in_b) {
            return product;
        }
        let [(finite_a, wild_a), (finite_b, wild_b)] =
            [a, b].map(|factor| self.finite_part(factor));
        let has_wild_term = self.any_term([wild_a, in_b], [in_a, wild_b]);
        let finite_product = self.matmul(finite_a, finite_b);
        let value = self.select(has_wild_term, product, finite_product);
        self.alias(value, product)
    }

    /// A solve inside a rule. On a careful tape a column of fixed zeros gives zeros, whatever the matrix.
    pub fn solution(&mut self, solve: Routine, [held, right_side, matrix]: [Id; 3]) -> Id {
        let shape = self.shape(right_side);
        let solution = self.routine(solve, &[held, right_side, matrix], &shape);
        if self.variation.is_none() {
            return solution;
        }
        let counts = self.nonzero_columns(right_side);
        if self.holds_everywhere(counts) {
            return solution;
        }
        let zero = self.constant(0.0);
        let value = self.select(counts, solution, zero);
        self.alias(value, solution)
    }

    /// `x` with zeros where it is not finite, and the mask of those places.
    fn finite_part(&mut self, x: Id) -> (Id, Id) {
        let zero = self.constant(0.0);
        let is_finite = self.is_finite(x);
        (self.select(is_finite, x, zero), self.not(is_finite))
    }
}
