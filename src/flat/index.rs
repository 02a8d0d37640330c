//! Positions in arrays, and where moves take them.

use super::{Flat, Id, Move, Node, Op};
use crate::shape::{self, Pick, Shape};

/// The position of the element that stands at `offset` in row-major order.
pub fn unravel(mut offset: usize, shape: &[usize]) -> Shape {
    let mut position = Shape::from_elem(0, shape.len());
    for (place, &extent) in position.iter_mut().zip(shape).rev() {
        *place = offset % extent;
        offset /= extent;
    }
    position
}

/// How many elements stand before `position` in row-major order.
pub fn ravel(position: &[usize], shape: &[usize]) -> usize {
    position.iter().zip(shape).fold(0, |offset, (place, extent)| offset * extent + place)
}

/// Where a view's element at `position` lies in the array that it looks at.
pub fn picked(picks: &[Pick], position: &[usize]) -> Shape {
    let along = |pick: &Pick| pick.axis.map_or(0, |axis| position[axis] as isize);
    picks.iter().map(|pick| (pick.start + pick.step * along(pick)) as usize).collect()
}

/// The position in a view, of this rank, of an element that it shows.
pub fn unpicked(picks: &[Pick], position: &[usize], rank: usize) -> Shape {
    let mut inside = Shape::from_elem(0, rank);
    for (pick, &place) in picks.iter().zip(position) {
        if let Some(axis) = pick.axis {
            inside[axis] = ((place as isize - pick.start) / pick.step) as usize;
        }
    }
    inside
}

/// Follows an element down through views and reshapes, to the node that holds it.
pub fn beneath_views(flat: &Flat, mut id: Id, position: &[usize]) -> (Id, Shape) {
    let mut position = Shape::from_slice(position);
    loop {
        let node = &flat[id];
        position = if let Op::Move(Move::View(picks)) = &node.op {
            picked(picks, &position)
        } else if node.op == Op::Move(Move::Reshape) {
            unravel(ravel(&position, &node.shape), &flat[node.operands[0]].shape)
        } else {
            return (id, position);
        };
        id = node.operands[0];
    }
}

/// What an element of a move is.
pub enum Shown {
    /// This element of this operand.
    Element(Id, Shape),
    /// The zero of an embedding.
    Gap,
}

impl<X> Node<X> {
    /// What it shows at `position`, if it is a move that no index steers. `nodes` is the graph that it is in.
    pub fn shown_at(&self, nodes: &[Node<X>], position: &[usize]) -> Option<Shown> {
        let Op::Move(moving) = &self.op else { return None };
        let shape = |id: Id| &nodes[id.index()].shape;
        let first = self.operands[0];
        Some(match *moving {
            Move::View(ref picks) => Shown::Element(first, picked(picks, position)),
            Move::Reshape => {
                Shown::Element(first, unravel(ravel(position, &self.shape), shape(first)))
            }
            Move::Embed(ref picks) => {
                let inner = unpicked(picks, position, shape(first).len());
                let is_inside = inner.iter().zip(shape(first)).all(|(at, extent)| at < extent)
                    && *picked(picks, &inner) == *position;
                if is_inside { Shown::Element(first, inner) } else { Shown::Gap }
            }
            Move::Concat { axis } => {
                let extents = self.operands.iter().map(|&part| shape(part)[axis]);
                let (side, at) = shape::part_at(extents, position[axis]);
                let mut inner = Shape::from_slice(position);
                inner[axis] = at;
                Shown::Element(self.operands[side], inner)
            }
            Move::Take { .. } => return None,
        })
    }
}
