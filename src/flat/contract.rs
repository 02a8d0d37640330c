//! The last step of simplification: drops unused nodes and forms fused multiply-adds.
//!
//! Deciding that here, before fusion, rounds a value the same way in every kernel.

use super::{Builder, Flat, Id, Map, Op};
use crate::diagnostic::Result;
use crate::graph::{Binary, Unary};

impl Flat {
    pub fn contract(&self) -> Result<Flat> {
        let uses = self.use_counts();
        let contracted = self.rebuild(|builder, id, operands| {
            let side = self.joining_product(id, &uses)?;
            Some(multiply_add(builder, &self[id].op, operands, side))
        });
        contracted?.with_bodies(Flat::contract)
    }

    /// Which operand of a sum is a product that nothing else uses.
    ///
    /// A sum that the user wrote has none. With one product rounded and the other not, `r*r - x*x` would
    /// not be 0 at `x = r`.
    fn joining_product(&self, id: Id, uses: &[u32]) -> Option<usize> {
        let sum = &self[id];
        let is_sum = matches!(sum.op, Op::Map(Map::Binary(Binary::Add | Binary::Sub)));
        if !is_sum || sum.origin.derivative.is_none() {
            return None;
        }
        (0..2).rev().find(|&side| {
            let product = sum.operands[side];
            self[product].op == Op::binary(Binary::Mul)
                && uses[product.index()] == 1
                && self[product].size() == sum.size()
        })
    }
}

fn multiply_add(builder: &mut Builder, sum: &Op, operands: &[Id], side: usize) -> Id {
    let factors = &builder[operands[side]].operands;
    let mut terms = [factors[0], factors[1], operands[1 - side]];
    if *sum == Op::binary(Binary::Sub) {
        // A constant factor takes the sign for free.
        let factor = usize::from(builder.as_constant(terms[1]).is_some());
        let negated = if side == 0 { 2 } else { factor };
        terms[negated] = builder.unary(Unary::Negative, terms[negated]);
    }
    builder.map(Map::MulAdd, &terms)
}
