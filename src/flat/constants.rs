//! Finds the elements of arrays that are constants.

use super::{Builder, Id, Leaf, Map, Move, Op, index};
use crate::shape::{self, Shape};

impl Builder {
    /// The element of `x` at `position`, if moves and selections alone make it of constants. Nothing rounds such
    /// a number. At most so many `visits` are made to find it.
    pub fn chosen_element(&self, x: Id, position: &[usize], visits: &mut usize) -> Option<f64> {
        *visits = visits.checked_sub(1)?;
        let node = &self[x];
        let first = node.operands.first().copied();
        match node.op {
            Op::Leaf(Leaf::Constant(number)) => Some(number.get()),
            Op::Leaf(Leaf::Table(ref numbers)) => {
                Some(numbers[index::ravel(position, &node.shape)].get())
            }
            Op::Leaf(Leaf::Positions) => Some(position[0] as f64),
            Op::Map(map @ (Map::Compare(_) | Map::And | Map::Or | Map::Not | Map::Select)) => {
                let mut numbers = [0.0; 3];
                for (number, &operand) in numbers.iter_mut().zip(&node.operands) {
                    let picks = shape::aligned(&self[operand].shape, position.len());
                    *number =
                        self.chosen_element(operand, &index::picked(&picks, position), visits)?;
                }
                // Others could be rounded to equals.
                map.of_numbers(numbers)
                    .filter(|_| numbers.iter().all(|&it| f64::from(it as f32) == it))
            }
            Op::Move(Move::View(ref picks)) => {
                self.chosen_element(first?, &index::picked(picks, position), visits)
            }
            Op::Move(Move::Embed(ref picks)) => {
                let patch = &self[first?].shape;
                let inner = index::unpicked(picks, position, patch.len());
                let is_inside = inner.iter().zip(patch).all(|(at, extent)| at < extent)
                    && *index::picked(picks, &inner) == *position;
                if is_inside { self.chosen_element(first?, &inner, visits) } else { Some(0.0) }
            }
            Op::Move(Move::Reshape) => {
                let inner: Shape =
                    index::unravel(index::ravel(position, &node.shape), &self[first?].shape);
                self.chosen_element(first?, &inner, visits)
            }
            Op::Leaf(_) | Op::Map(_) | Op::Move(_) | Op::Fold(_) | Op::Matmul => None,
            Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => None,
        }
    }
}
