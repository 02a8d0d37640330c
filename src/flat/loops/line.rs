//! Indices that move evenly from step to step.

use crate::flat::{Builder, Extension, Id, Map, Op};
use crate::graph::{Binary, Unary};

/// How many operations deep an index is followed.
const DEPTH: usize = 10;

/// The number `start + step * position`.
#[derive(Clone, Copy)]
pub struct Line {
    pub start: isize,
    pub step: isize,
}

impl Line {
    /// Whether it names a place along an axis of this `extent` in each of `count` steps, counting from the front.
    pub fn stays_in(self, count: usize, extent: usize) -> bool {
        let last = self.start as i128 + self.step as i128 * (count as i128 - 1);
        [self.start as i128, last].iter().all(|end| (0..extent as i128).contains(end))
    }

    fn fixed(number: f64) -> Option<Line> {
        let is_whole = number.fract() == 0.0 && number.abs() <= f64::from(u32::MAX);
        is_whole.then_some(Line { start: number as isize, step: 0 })
    }

    fn plus(self, other: Line) -> Option<Line> {
        let (start, step) =
            (self.start.checked_add(other.start)?, self.step.checked_add(other.step)?);
        Some(Line { start, step })
    }

    fn times(self, factor: isize) -> Option<Line> {
        Some(Line { start: self.start.checked_mul(factor)?, step: self.step.checked_mul(factor)? })
    }
}

/// The value of a node, if it is known to be the same in every call.
type Known<'a> = &'a dyn Fn(Id) -> Option<f64>;

impl<X: Extension> Builder<X> {
    /// How the single number `x` moves with the `position` of a loop, if it does so evenly.
    pub fn line(&self, x: Id, position: Id, known: Known) -> Option<Line> {
        self.line_within(DEPTH, x, position, known)
    }

    fn line_within(&self, depth: usize, x: Id, position: Id, known: Known) -> Option<Line> {
        let node = Some(&self[x]).filter(|node| node.shape.is_empty() && depth > 0)?;
        let operand =
            |side: usize| self.line_within(depth - 1, node.operands[side], position, known);
        if x == position {
            Some(Line { start: 0, step: 1 })
        } else if let Some(number) = known(x) {
            Line::fixed(number)
        } else if let Some(extent) = node.checked_extent() {
            // A negative index counts from the end, and so may jump. The position of another loop has no line.
            let count = self[position].checked_extent()?;
            operand(0).filter(|line| line.step != 0 && line.stays_in(count, extent))
        } else if node.op == Op::unary(Unary::Negative) {
            operand(0)?.times(-1)
        } else if node.op == Op::Map(Map::Binary(Binary::Add)) {
            operand(0)?.plus(operand(1)?)
        } else if node.op == Op::Map(Map::Binary(Binary::Sub)) {
            operand(0)?.plus(operand(1)?.times(-1)?)
        } else if node.op == Op::Map(Map::Binary(Binary::Mul)) {
            match [operand(0)?, operand(1)?] {
                [Line { start, step: 0 }, other] | [other, Line { start, step: 0 }] => {
                    other.times(start)
                }
                _ => None,
            }
        } else if matches!(&node.op, Op::Calculus(extension) if extension.is_label()) {
            operand(0)
        } else {
            None
        }
    }
}
