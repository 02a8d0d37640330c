//! Builds the nodes that move or combine elements, with only those simplifications that are exact.
//!
//! Callers have checked that the shapes fit.

use smallvec::smallvec;

use super::{Builder, Extension, Folding, Id, Leaf, Move, Op, Operands, index};
use crate::graph::Fold;
use crate::shape::{self, Pick, Picks, Shape};

impl<X: Extension> Builder<X> {
    pub fn broadcast(&mut self, x: Id, to: &[usize]) -> Id {
        if shape::is_same(&self[x].shape, to) {
            return x;
        }
        self.view(x, shape::aligned(&self[x].shape, to.len()), to)
    }

    pub fn view(&mut self, mut x: Id, mut picks: Picks, to: &[usize]) -> Id {
        if to.contains(&0) {
            return self.full(0.0, to);
        }
        drop_unit_picks(&mut picks, to);
        while let Some(inner) = self.look_through(x, &mut picks, to) {
            x = inner;
        }
        if let Some(filled) = self.refill(x, to) {
            return filled;
        }
        if let Some(number) = self.fixed_element(x, &picks) {
            return self.full(number, to);
        }
        if shape::is_same(&self[x].shape, to) && picks == shape::aligned(to, to.len()) {
            return x;
        }
        self.node(Op::Move(Move::View(picks)), smallvec![x], to.into())
    }

    /// The one number that these picks show, if `x` is a constant array.
    fn fixed_element(&self, x: Id, picks: &[Pick]) -> Option<f64> {
        let Op::Leaf(leaf) = &self[x].op else { return None };
        if picks.iter().any(|pick| pick.axis.is_some()) {
            return None;
        }
        let offset = index::ravel(&index::picked(picks, &[]), &self[x].shape);
        match leaf {
            Leaf::Table(numbers) => Some(numbers[offset].get()),
            Leaf::Positions => Some(offset as f64),
            Leaf::Input(_) | Leaf::Constant(_) | Leaf::Parameter(_) => None,
        }
    }

    /// The operand of `x` that a view of shape `to` really looks at, if one is. Rewrites its `picks`.
    fn look_through(&self, x: Id, picks: &mut Picks, to: &[usize]) -> Option<Id> {
        if let Op::Move(Move::View(inner)) = &self[x].op {
            *picks = inner.iter().map(|pick| pick.through(picks)).collect();
            return Some(self[x].operands[0]);
        }
        let Op::Move(Move::Concat { axis }) = self[x].op else { return None };
        let pick = &mut picks[axis];
        let reach = pick.axis.map_or(0, |along| pick.step * (to[along] as isize - 1));
        let mut start = pick.start;
        for &part in &self[x].operands {
            let inside = 0..self[part].shape[axis] as isize;
            if inside.contains(&start) && inside.contains(&(start + reach)) {
                pick.start = start;
                return Some(part);
            }
            start -= inside.end;
        }
        None
    }

    /// The part of `x` from `start`, `length` long, along `axis`.
    pub fn part(&mut self, x: Id, axis: usize, start: usize, length: usize) -> Id {
        self.stepped_part(x, axis, start, 1, length)
    }

    /// The same, with its positions `step` apart.
    pub fn stepped_part(
        &mut self,
        x: Id,
        axis: usize,
        start: usize,
        step: isize,
        length: usize,
    ) -> Id {
        let mut to = self.shape(x);
        let mut picks: Picks = (0..to.len()).map(Pick::whole).collect();
        to[axis] = length;
        picks[axis] = Pick { axis: Some(axis), start: start as isize, step };
        self.view(x, picks, &to)
    }

    /// `x` with the axes in this order.
    pub fn transpose(&mut self, x: Id, axes: &[usize]) -> Id {
        let mut picks: Picks = axes.iter().map(|_| Pick::fixed(0)).collect();
        for (position, &axis) in axes.iter().enumerate() {
            picks[axis] = Pick::whole(position);
        }
        let to: Shape = axes.iter().map(|&axis| self[x].shape[axis]).collect();
        self.view(x, picks, &to)
    }

    /// `x` with its axis `from` at the place `to`, and the others in their order.
    pub fn move_axis(&mut self, x: Id, from: usize, to: usize) -> Id {
        let mut axes: Shape = (0..self[x].shape.len()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.transpose(x, &axes)
    }

    /// The smallest value of the rank of `whole` that `x` broadcasts to `whole` from.
    pub fn narrowed(&mut self, x: Id, whole: &[usize]) -> Id {
        let x = self.unbroadcast(x);
        let mut to = Shape::from_elem(1, whole.len() - self[x].shape.len());
        to.extend_from_slice(&self[x].shape);
        self.broadcast(x, &to)
    }

    /// `x` with its last two axes swapped.
    pub fn matrix_transpose(&mut self, x: Id) -> Id {
        let rank = self[x].shape.len();
        let mut axes: Shape = (0..rank).collect();
        axes.swap(rank - 2, rank - 1);
        self.transpose(x, &axes)
    }

    pub fn embed(&mut self, x: Id, mut picks: Picks, to: &[usize]) -> Id {
        drop_unit_picks(&mut picks, &self[x].shape);
        if self[x].size() != to.iter().product::<usize>() {
            return self.node(Op::Move(Move::Embed(picks)), smallvec![x], to.into());
        }
        // Nothing is left out, so this only reorders.
        let mut inverse: Picks = self[x].shape.iter().map(|_| Pick::fixed(0)).collect();
        for (position, pick) in picks.iter().enumerate() {
            if let Some(axis) = pick.axis {
                inverse[axis] = Pick { axis: Some(position), ..*pick };
            }
        }
        self.view(x, inverse, to)
    }

    pub fn reshape(&mut self, mut x: Id, to: &[usize]) -> Id {
        if self[x].op == Op::Move(Move::Reshape) {
            x = self[x].operands[0];
        }
        if shape::squeeze(&self[x].shape) == shape::squeeze(to) {
            return self.view(x, shape::unit_axes(&self[x].shape, to), to);
        }
        if let Op::Leaf(Leaf::Table(numbers)) = &self[x].op {
            return self.table(numbers.clone(), to);
        }
        self.refill(x, to)
            .unwrap_or_else(|| self.node(Op::Move(Move::Reshape), smallvec![x], to.into()))
    }

    /// Folds the axes where `to`, which has the rank of `x`, has extent 1.
    pub fn reduce(&mut self, fold: Fold, x: Id, to: &[usize]) -> Id {
        if shape::is_same(&self[x].shape, to) {
            x
        } else if self[x].shape.contains(&0) {
            self.full(fold.identity(), to)
        } else {
            self.node(Op::Fold(Folding::Reduce(fold)), smallvec![x], to.into())
        }
    }

    /// Undoes a broadcast from the shape `to`.
    pub fn sum_to(&mut self, x: Id, to: &[usize]) -> Id {
        if shape::is_same(&self[x].shape, to) {
            return x;
        }
        let mut padded: Shape = smallvec![1; self[x].shape.len() - to.len()];
        padded.extend_from_slice(to);
        let sum = self.reduce(Fold::Sum, x, &padded);
        self.reshape(sum, to)
    }

    pub fn concat(&mut self, parts: &[Id], axis: usize) -> Id {
        let mut shape = self.shape(parts[0]);
        shape[axis] = parts.iter().map(|&part| self[part].shape[axis]).sum();
        // A view may come to look at one part alone, which must then have the dtype of the whole.
        let widest = parts.iter().copied().find(|&part| self[part].dtype.is_wide());
        let mut parts: Operands =
            parts.iter().copied().filter(|&part| self[part].shape[axis] > 0).collect();
        parts.iter_mut().for_each(|part| *part = self.promoted(*part, widest.as_slice()));
        match *parts {
            [only] => only,
            _ => self.node(Op::Move(Move::Concat { axis }), parts, shape),
        }
    }

    /// If one side of `a @ b` is 1: the factors of its terms, and the shape that those are summed to.
    pub fn as_vector_product(&mut self, a: Id, b: Id) -> Option<([Id; 2], Shape)> {
        let mut to = self.shape(a);
        let last = to.len() - 1;
        let depth = std::mem::replace(&mut to[last], self[b].shape[last]);
        // A vector is turned to lie along the depth of the other factor.
        let factors = match (to[last - 1], depth, to[last]) {
            (_, 1, _) => [a, b],
            (_, _, 1) => [a, self.matrix_transpose(b)],
            (1, _, _) => [self.matrix_transpose(a), b],
            _ => return None,
        };
        Some((factors, to))
    }

    /// `a @ b`, where both have the same leading axes.
    pub fn matmul(&mut self, a: Id, b: Id) -> Id {
        let mut shape = self.shape(a);
        let last = shape.len() - 1;
        let depth = std::mem::replace(&mut shape[last], self[b].shape[last]);
        if depth == 0 || shape.contains(&0) {
            return self.full(0.0, &shape);
        }
        let narrow = self.unbroadcast(a);
        if shape[last - 1] > 1
            && self[narrow].shape.iter().nth_back(1).is_none_or(|&rows| rows == 1)
        {
            // Every row is the same, as in the gradient of a sum.
            let row = self.part(a, last - 1, 0, 1);
            let product = self.matmul(row, b);
            return self.broadcast(product, &shape);
        }
        self.node(Op::Matmul, smallvec![a, b], shape)
    }
}

fn drop_unit_picks(picks: &mut Picks, shape: &[usize]) {
    for pick in picks {
        if pick.axis.is_none_or(|axis| shape[axis] == 1) {
            *pick = Pick::fixed(pick.start);
        }
    }
}
