//! Finds where the two sides of a difference move alike, so that it is a zero that cannot vary.

use super::tape::Tape;
use crate::flat::{Id, Map, Move, Node, Op, Operands};
use crate::graph::Comparison;

/// How many operations deep the sides are compared.
const DEPTH: usize = 4;

impl Tape {
    /// Where two values, broadcast to `shape`, are the same function of the moving targets. So are
    /// `X[:, None] / l` and `X / l` wherever the elements of `X` are equal.
    pub(super) fn stay_equal(&mut self, pair: [Id; 2], shape: &[usize]) -> Id {
        self.equal_within(pair, shape, DEPTH)
    }

    fn equal_within(&mut self, pair: [Id; 2], shape: &[usize], depth: usize) -> Id {
        let [a, b] = pair.map(|side| self.broadcast(side, shape));
        if a == b {
            return self.constant(1.0);
        }
        if self.moving_in(a) | self.moving_in(b) == 0 {
            return self.compare(Comparison::Equal, a, b);
        }
        let [map_of_a, map_of_b] = [a, b].map(|side| self.map_beneath_view(side));
        if depth == 0 || map_of_a.is_none() || map_of_a != map_of_b {
            return self.constant(0.0);
        }
        let [operands, others] = [a, b].map(|side| self.viewed_operands(side));
        let mut all = self.constant(1.0);
        for (&operand, &other) in operands.iter().zip(&others) {
            let equal = self.equal_within([operand, other], shape, depth - 1);
            all = self.both(all, equal);
        }
        all
    }

    pub(super) fn beneath_view(&self, x: Id) -> Id {
        self[x].viewed().unwrap_or(x)
    }

    fn map_beneath_view(&self, x: Id) -> Option<Map> {
        let Op::Map(map) = self[self.beneath_view(x)].op else { return None };
        Some(map)
    }

    /// The operands of the map that `x` is, or is a view of, each under that view. Those that move come
    /// last where their order is free.
    fn viewed_operands(&mut self, x: Id) -> Operands {
        let Node { op, mut operands, shape, .. } = self[self.beneath_view(x)].clone();
        if matches!(op, Op::Map(map) if map.commutes()) {
            operands.sort_by_key(|&operand| self.moving_in(operand) != 0);
        }
        let Node { op: Op::Move(Move::View(picks)), shape: to, .. } = self[x].clone() else {
            return operands;
        };
        let viewed = |operand: Id| {
            let whole = self.broadcast(operand, &shape);
            self.view(whole, picks.clone(), &to)
        };
        operands.into_iter().map(viewed).collect()
    }
}
