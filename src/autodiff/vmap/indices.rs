//! The rules of `vmap` for operations with indices.
//!
//! Where each row has its own array and its own indices, the arrays are laid end to end, and each index
//! is moved into the part of its row.

use super::Mapper;
use crate::diagnostic::Result;
use crate::flat::{Folding, Id, Map, Move, Op, Routine};
use crate::graph::{Binary, Comparison};
use crate::lower::check_indexed_extent;
use crate::shape::Shape;

impl Mapper<'_> {
    pub(super) fn take(&mut self, [x, index]: [Id; 2], axis: usize, to: &[usize]) -> Result<Id> {
        if !self.is_mapped(index) {
            let x = self.in_full(x);
            return Ok(self.tape.apply(Op::Move(Move::Take { axis: axis + 1 }), &[x, index], to));
        }
        let taken = if self.is_mapped(x) {
            let (places, table) = (self.end_to_end(index)?, self.in_full(x));
            self.take_from_own_row(table, places, axis)
        } else if index == self.position {
            x
        } else {
            let take = Op::Move(Move::Take { axis });
            self.tape.apply(take, &[x, self.mapped[&index]], &with_rows_at(to, axis))
        };
        Ok(self.tape.move_axis(taken, axis, 0))
    }

    /// What the `places` name along `axis` of each row of `table`. The rows come at that axis.
    fn take_from_own_row(&mut self, table: Id, places: Id, axis: usize) -> Id {
        let table = self.tape.move_axis(table, 0, axis);
        let merged = merged_at(&self.tape[table].shape, axis);
        let table = self.tape.reshape(table, &merged);
        let to = [&merged[..axis], &self.tape[places].shape, &merged[axis + 1..]].concat();
        self.tape.apply(Op::Move(Move::Take { axis }), &[table, places], &to)
    }

    pub(super) fn scatter(&mut self, [x, index]: [Id; 2], axis: usize, to: &[usize]) -> Result<Id> {
        let values = self.in_full(x);
        if !self.is_mapped(index) {
            let scatter = Op::Fold(Folding::Scatter { axis: axis + 1 });
            return Ok(self.tape.apply(scatter, &[values, index], to));
        }
        let operands = [self.tape.move_axis(values, 0, axis), self.end_to_end(index)?];
        let apart = with_rows_at(to, axis);
        let scatter = Op::Fold(Folding::Scatter { axis });
        let sums = self.tape.apply(scatter, &operands, &merged_at(&apart, axis));
        let sums = self.tape.reshape(sums, &apart);
        Ok(self.tape.move_axis(sums, axis, 0))
    }

    /// The places that a mapped `index` names, once the axes that it picks from are laid end to end.
    fn end_to_end(&mut self, index: Id) -> Result<Id> {
        let Op::Routine(Routine::Check { axis, extent, aligned }) = self.tape[index].op else {
            unreachable!("an index that is computed has been checked");
        };
        self.placed_in_rows(self.mapped[&index], axis, extent, aligned)
    }

    /// The same for `places` below `extent`, which are already along the new axis.
    fn placed_in_rows(
        &mut self,
        places: Id,
        axis: usize,
        extent: usize,
        aligned: usize,
    ) -> Result<Id> {
        let all = extent.saturating_mul(self.extent);
        check_indexed_extent(all)?;
        let shape = self.tape.shape(places);
        let starts = self.row_starts(extent, shape.len());
        let places = self.tape.binary(Binary::Add, starts, places);
        let check = Routine::Check { axis, extent: all, aligned: aligned + 1 };
        Ok(self.tape.routine(check, &[places], &shape))
    }

    /// Where each row starts if all have this `length`, along the first of `rank` axes.
    fn row_starts(&mut self, length: usize, rank: usize) -> Id {
        let rows = self.tape.exact_positions(self.extent, [0, rank], length * self.extent);
        let length = self.tape.parameter(length as f64);
        self.tape.binary(Binary::Mul, rows, length)
    }

    /// The rows share no place, so their chains are those of all indices, with the positions counted anew.
    pub(super) fn chain(&mut self, index: Id) -> Result<Id> {
        let places = self.end_to_end(index)?;
        let (extent, count) =
            (self.tape[places].checked_extent().unwrap_or(0), self.tape[places].size());
        check_indexed_extent(count)?;
        let chains =
            self.tape.routine(Routine::Chain { axis: 0, extent }, &[places], &[extent + count]);
        let parts = [(0, extent), (extent, count)].map(|(start, length)| {
            let part = self.tape.part(chains, 0, start, length);
            let part = self.tape.exact_up_to(part, count);
            self.tape.reshape(part, &[self.extent, length / self.extent])
        });
        let links = self.tape.concat(&parts, 1);
        let starts = self.row_starts(count / self.extent, 2);
        let links = self.tape.binary(Binary::Sub, links, starts);
        let links = self.tape.with_number(Binary::Maximum, 0.0, links);
        Ok(self.as_positions(links, count / self.extent + 1))
    }

    /// Whole numbers below `extent`, as a routine gives them: each reader has them in its own dtype.
    fn as_positions(&mut self, numbers: Id, extent: usize) -> Id {
        let shape = self.tape.shape(numbers);
        self.tape.routine(Routine::Check { axis: 0, extent, aligned: 0 }, &[numbers], &shape)
    }

    /// Where each row has its own sorted vector, all rows take the steps of a binary search together.
    pub(super) fn search(
        &mut self,
        [sorted, x]: [Id; 2],
        is_right: bool,
        to: &[usize],
    ) -> Result<Id> {
        let sought = self.in_full(x);
        if !self.is_mapped(sorted) {
            return Ok(self.tape.routine(Routine::Search { is_right }, &[sorted, sought], to));
        }
        let (extent, table) = (self.tape[sorted].size(), self.in_full(sorted));
        let zeros = self.tape.full(0.0, to);
        let mut counts = self.tape.exact_up_to(zeros, extent);
        let mut left = extent + 1;
        while left > 1 {
            let step = left / 2;
            let last = self.tape.with_number(Binary::Add, (step - 1) as f64, counts);
            let places = self.placed_in_rows(last, 0, extent, 0)?;
            let known = self.take_from_own_row(table, places, 0);
            let further = self.tape.with_number(Binary::Add, step as f64, counts);
            let next = match is_right {
                true => [self.precedes(sought, known), counts, further],
                false => [self.precedes(known, sought), further, counts],
            };
            counts = self.tape.map(Map::Select, &next);
            left -= step;
        }
        Ok(self.as_positions(counts, extent + 1))
    }

    /// Where `a` is sorted before `b`. NaN goes last.
    fn precedes(&mut self, a: Id, b: Id) -> Id {
        let tape = &mut *self.tape;
        if tape[a].dtype.is_whole() {
            let (order, zero) = (tape.binary(Binary::WholeOrder, a, b), tape.constant(0.0));
            return tape.compare(Comparison::Less, order, zero);
        }
        let is_after = tape.compare(Comparison::LessEqual, b, a);
        let masks = [tape.not(is_after), tape.compare(Comparison::Equal, a, a)];
        tape.map(Map::And, &masks)
    }
}

/// `shape` with its first axis moved to `axis`.
fn with_rows_at(shape: &[usize], axis: usize) -> Shape {
    let mut moved = Shape::from_slice(&shape[1..]);
    moved.insert(axis, shape[0]);
    moved
}

/// `shape` with `axis` and the next as one.
fn merged_at(shape: &[usize], axis: usize) -> Shape {
    let mut merged = Shape::from_slice(shape);
    let next = merged.remove(axis + 1);
    merged[axis] *= next;
    merged
}
