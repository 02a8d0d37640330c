//! Finds the elements of arrays that are constants.

use super::index::{self, Shown};
use super::{Builder, Id, Leaf, Map, Op};
use crate::shape;

impl Builder {
    /// The element of `x` at `position`, if moves and selections alone make it of constants. Nothing rounds such
    /// a number. At most so many `visits` are made to find it.
    pub fn chosen_element(&self, x: Id, position: &[usize], visits: &mut usize) -> Option<f64> {
        *visits = visits.checked_sub(1)?;
        let node = &self[x];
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
            Op::Move(_) => match node.shown_at(&self.nodes, position)? {
                Shown::Element(operand, inner) => self.chosen_element(operand, &inner, visits),
                Shown::Gap => Some(0.0),
            },
            Op::Leaf(_) | Op::Map(_) | Op::Fold(_) | Op::Matmul => None,
            Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => None,
        }
    }
}
