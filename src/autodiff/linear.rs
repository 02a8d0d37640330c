//! The rules of the operations that move or combine elements, forwards and in reverse.

use smallvec::smallvec;

use super::calculus::Tape;
use crate::flat::{Id, Op, Operands, shape};
use crate::graph::{Comparison, Fold};

impl Tape {
    /// What the adjoint `g` of `y` adds to the adjoint of its operand at `side`.
    pub fn pull(&mut self, y: Id, side: usize, g: Id) -> Option<Id> {
        let (op, operands) = (self[y].op.clone(), self[y].operands.clone());
        let to = self.shape(operands[side]);
        Some(match op {
            Op::Reduce(Fold::Sum) => self.broadcast(g, &to),
            Op::Reduce(Fold::Max | Fold::Min) => {
                let (winners, count) = self.winners(y);
                let share = self.over(g, count);
                self.gate(winners, share)
            }
            Op::View(picks) => {
                let distinct = shape::picked(&picks, &self[y].shape);
                let sum = self.reduce(Fold::Sum, g, &distinct);
                self.embed(sum, picks, &to)
            }
            Op::Embed(picks) => self.view(g, picks, &to),
            Op::Reshape => self.reshape(g, &to),
            Op::Concat { axis } => {
                let start = operands[..side].iter().map(|&part| self[part].shape[axis]).sum();
                self.part(g, axis, start, to[axis])
            }
            Op::Matmul => {
                let mut axes: Vec<usize> = (0..to.len()).collect();
                axes.swap(to.len() - 2, to.len() - 1);
                let other = self.transpose(operands[1 - side], &axes);
                if side == 0 { self.matmul(g, other) } else { self.matmul(other, g) }
            }
            Op::Take { axis } => self.node(Op::Scatter { axis }, smallvec![g, operands[1]], to),
            Op::Scatter { axis } => self.node(Op::Take { axis }, smallvec![g, operands[1]], to),
            _ => {
                let term = self.rule(y, side, g)?;
                let whole = self.shape(y);
                let term = self.broadcast(term, &whole);
                self.sum_to(term, &to)
            }
        })
    }

    /// The tangent of `y`, given one for each operand. `y` is not a matmul.
    pub fn push(&mut self, y: Id, tangents: &[Option<Id>]) -> Option<Id> {
        let (op, mut operands, to) = (self[y].op.clone(), self[y].operands.clone(), self.shape(y));
        if tangents.iter().all(Option::is_none) {
            return None;
        }
        Some(match op {
            _ if op.is_pointwise() => {
                let mut sum = None;
                for (side, tangent) in tangents.iter().enumerate() {
                    let term = tangent.and_then(|tangent| self.rule(y, side, tangent));
                    sum = self.plus(sum, term);
                }
                self.broadcast(sum?, &to)
            }
            Op::Reduce(Fold::Max | Fold::Min) => {
                let (winners, count) = self.winners(y);
                let chosen = self.gate(winners, tangents[0]?);
                let sum = self.reduce(Fold::Sum, chosen, &to);
                self.over(sum, count)
            }
            Op::Concat { axis } => {
                let parts = operands.iter().zip(tangents);
                let parts: Operands = parts
                    .map(|(&part, tangent)| tangent.unwrap_or_else(|| self.left_out(part)))
                    .collect();
                self.concat(&parts, axis)
            }
            _ => {
                operands[0] = tangents[0]?;
                self.apply(op, &operands, &to)
            }
        })
    }

    /// Where the operand of the extreme `y` reaches it, and in how many places.
    fn winners(&mut self, y: Id) -> (Id, Id) {
        let x = self[y].operands[0];
        let reaches = self.compare(Comparison::Equal, x, y);
        // A NaN is the extreme, though it equals nothing.
        let is_nan = self.compare(Comparison::NotEqual, x, x);
        let winners = self.pointwise(Op::Or, &[reaches, is_nan]);
        let to = self.shape(y);
        (winners, self.reduce(Fold::Sum, winners, &to))
    }

    /// Zeros in the shape of `like` that no later product can turn into NaN.
    fn left_out(&mut self, like: Id) -> Id {
        let to = self.shape(like);
        let zeros = self.full(0.0, &to);
        self.gate(zeros, zeros)
    }
}
