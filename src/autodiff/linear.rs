//! The rules of the operations that move or combine elements, forwards and in reverse.

use smallvec::smallvec;

use super::calculus::Tape;
use crate::flat::{Id, Op, Operands, Pick, Picks, Shape, shape};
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
            Op::View(picks) => self.unview(g, picks, &to),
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
                let shapes: Vec<Shape> = operands.iter().map(|&part| self.shape(part)).collect();
                self.concat_derivatives(tangents, &shapes, axis)?
            }
            Op::View(picks) => {
                let view = self.view(tangents[0]?, picks, &to);
                return self.read_indicator(view);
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

    /// The reverse of a view with these picks of an array of shape `to`.
    pub fn unview(&mut self, g: Id, picks: Picks, to: &[usize]) -> Id {
        let distinct = shape::picked(&picks, &self[g].shape);
        let sum = self.reduce(Fold::Sum, g, &distinct);
        self.embed(sum, picks, to)
    }

    /// Joins parts of these shapes. No later product can turn the zeros of a missing one into NaN.
    pub fn concat_derivatives(
        &mut self,
        parts: &[Option<Id>],
        shapes: &[Shape],
        axis: usize,
    ) -> Option<Id> {
        parts.iter().flatten().next()?;
        let or_zeros = |(part, shape): (&Option<Id>, &Shape)| {
            part.unwrap_or_else(|| {
                let zeros = self.full(0.0, shape);
                self.gate(zeros, zeros)
            })
        };
        let parts: Operands = parts.iter().zip(shapes).map(or_zeros).collect();
        Some(self.concat(&parts, axis))
    }

    /// An array of shape `to` that is 1 at this `position` along `axis`, and left out elsewhere.
    pub fn indicator(&mut self, to: &[usize], axis: usize, position: usize) -> Id {
        let mut picks = vec![Pick::fixed(0); to.len()];
        let mut line = Shape::from_elem(1, to.len());
        (picks[axis].start, line[axis]) = (position as isize, to[axis]);
        let one = self.constant(1.0);
        let line = self.embed(one, picks, &line);
        self.broadcast(line, to)
    }

    /// A view, unless it looks at one position of an indicator: that is 1, or a structural zero.
    fn read_indicator(&mut self, view: Id) -> Option<Id> {
        let Op::View(picks) = &self[view].op else { return Some(view) };
        let line = &self[self[view].operands[0]];
        let Op::Embed(places) = &line.op else { return Some(view) };
        let is_fixed = picks.iter().chain(places).all(|pick| pick.axis.is_none());
        let Some(value) = self.as_constant(line.operands[0]).filter(|_| is_fixed) else {
            return Some(view);
        };
        let (hits, to) = (picks == places, self.shape(view));
        hits.then(|| self.full(value, &to))
    }
}
