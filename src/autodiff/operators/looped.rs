//! The operators where a loop lies on the way. A carry has no structure that lasts, so no sheaves are used.

use super::super::loops::directions::each_direction;
use super::super::modes::Mode;
use super::super::reverse::Seed;
use super::{Operation, Outcome};
use crate::costs::recurrences::FEW_DIRECTIONS;
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::shape::Shape;

impl Operation<'_, '_> {
    /// The axes of one row of `id`.
    fn row_axes(&self, id: Id) -> Shape {
        (self.batch..self.tape[id].shape.len()).collect()
    }

    /// The derivative of `y` of this `order` along each direction. Those are its leading axes.
    fn along_each(&mut self, y: Id, order: u32) -> Result<Option<Id>> {
        let (x, whole, axes) = (self.x, self.tape.shape(self.x), self.row_axes(self.x));
        each_direction(self.tape, &whole, &axes, |tape, seed| {
            self.derivatives.along(tape, [x, y, seed], order)
        })
    }

    pub(super) fn jacobian_through_loops(&mut self, y: Id) -> Result<Option<Outcome>> {
        let [forwards, back] = [self.x, y].map(|id| self.row(id).iter().product::<usize>());
        let (x, whole, axes) = (self.x, self.tape.shape(y), self.row_axes(y));
        let (mode, directions, result) = if forwards <= back.max(FEW_DIRECTIONS) {
            let partials = self.along_each(y, 1)?;
            let count = self.row(x).len();
            (
                Mode::Forward,
                forwards,
                partials.map(|it| self.with_directions_at(it, count, whole.len())),
            )
        } else {
            let partials = each_direction(self.tape, &whole, &axes, |tape, head| {
                self.derivatives.gradient(tape, Seed { y, head }, x)
            })?;
            (
                Mode::Reverse,
                back,
                partials.map(|it| self.with_directions_at(it, axes.len(), self.batch)),
            )
        };
        let plural = if directions == 1 { " goes" } else { "s go" };
        let reason = format!("{directions} direction{plural} through its loops");
        Ok(result.map(|result| Outcome { result, mode, reason }))
    }

    pub(super) fn laplacian_through_loops(&mut self, y: Id) -> Result<Option<Id>> {
        let to = self.tape.shape(y);
        Ok(self.along_each(y, 2)?.map(|seconds| self.tape.sum_to(seconds, &to)))
    }
}
