//! `jacobian`, `hessian` and `laplacian`, with the directions as axes.
//!
//! There is one pass for all directions, and it goes forwards. A Jacobian in reverse is that pass over a
//! gradient, which is linear in its head.

mod forward;
mod laplacian;
mod mapped;
mod pattern;
mod rows;
mod sheaf;
pub mod sums;
mod tangent;

use super::derivatives::Derivatives;
use super::modes::Mode;
use super::reverse::Seed;
use super::tape::{Calculus, Tape};
use crate::costs::unrolling::{LEAST_BATCH, MOST_PARTS, SMALL_EXTENTS};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{Id, Op};
use crate::graph::{self, Comparison, NodeId, Operator, Source};
use crate::shape::Shape;
use forward::Forward;
use pattern::Pattern;
use sheaf::first_directions;

/// One use of an operator.
pub struct Operation<'a, 'd> {
    pub tape: &'a mut Tape,
    pub derivatives: &'a mut Derivatives<'d>,
    pub source: &'d Source,
    pub written: NodeId,
    pub x: Id,
    pub batch: usize,
}

impl Operation<'_, '_> {
    /// `operator` of `y`, or a structural zero.
    pub fn expand(&mut self, operator: Operator, y: Id) -> Result<Option<Id>> {
        if self.tape[y].size() == 0 || self.tape[self.x].size() == 0 {
            return Ok(None);
        }
        self.check_rows(y)?;
        match operator {
            Operator::Jacobian => self.jacobian(y),
            Operator::Hessian => self.hessian(y),
            Operator::Laplacian => self.laplacian(y),
        }
    }

    fn check_rows(&mut self, y: Id) -> Result<()> {
        let Some(mixer) = rows::mixer(self.tape, y, self.x, self.batch) else { return Ok(()) };
        let (mixer, own) = (&self.source[self.tape[mixer].origin.node], &self.source[self.written]);
        let message = format!(
            "`{}` mixes rows that the `{}` on line {} takes to be independent, with `batch={}`",
            mixer.op.name(),
            own.op.name(),
            own.place.line(),
            self.batch,
        );
        Err(Error::new(ErrorKind::Program, message).at(&mixer.place).help(
            "keep each row to itself, or hold what the rows share fixed with `stop_gradient`; without `batch`, the result has the partials between rows too",
        ))
    }

    /// The shape of one row of `id`.
    fn row(&self, id: Id) -> Shape {
        self.tape[id].shape[self.batch..].into()
    }

    fn forward(&mut self, target: Id) -> Forward {
        let moving = self.tape.as_target(self.x);
        Forward::of_elements(self.tape, target, self.batch, moving)
    }

    /// Writes it both ways, and keeps the cheaper.
    fn jacobian(&mut self, y: Id) -> Result<Option<Id>> {
        let [outputs, inputs] = [y, self.x].map(|id| self.row(id).iter().product::<usize>());
        let first = Id(self.tape.nodes.len() as u32);
        let ways = [
            (Mode::Reverse, outputs, self.in_reverse(y)?),
            (Mode::Forward, inputs, self.forwards(y)?),
        ];
        let mut ways = ways.map(|(mode, directions, result)| {
            let work = result.map_or(0.0, |result| self.tape.work_since(first, result));
            (work, mode, directions, result)
        });
        ways.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [(work, mode, directions, result), (more, other, others, _)] = ways;
        let reason = format!(
            "{work:.2e} instructions for {directions}, against {more:.2e} for {others} in {other}"
        );
        self.derivatives.note(self.written, result, mode, reason);
        Ok(result)
    }

    fn forwards(&mut self, y: Id) -> Result<Option<Id>> {
        let partials = self.forward(self.x).all_partials(self.tape, y)?;
        Ok(partials.map(|partials| {
            self.with_directions_at(partials, self.row(self.x).len(), self.tape[y].shape.len())
        }))
    }

    fn in_reverse(&mut self, y: Id) -> Result<Option<Id>> {
        let shape = self.tape.shape(y);
        let ones = self.tape.full(1.0, &shape);
        let is_scalar = self.row(y).iter().all(|&extent| extent == 1);
        let head = if is_scalar { ones } else { self.tape.new_target(ones) };
        let Some(gradient) = self.derivatives.gradient(self.tape, Seed { y, head }, self.x)? else {
            return Ok(None);
        };
        if is_scalar {
            let to = [&shape[..], &self.row(self.x)].concat();
            return Ok(Some(self.tape.reshape(gradient, &to)));
        }
        let partials = self.forward(head).all_partials(self.tape, gradient)?;
        Ok(partials.map(|partials| {
            self.with_directions_at(partials, shape.len() - self.batch, self.batch)
        }))
    }

    /// `partials`, with its first `count` axes moved behind so many `others`.
    fn with_directions_at(&mut self, partials: Id, count: usize, others: usize) -> Id {
        let mut axes: Shape = (0..self.tape[partials].shape.len()).collect();
        axes[..count + others].rotate_left(count);
        self.tape.transpose(partials, &axes)
    }

    fn hessian(&mut self, y: Id) -> Result<Option<Id>> {
        let Some(jacobian) = self.jacobian(y)? else { return Ok(None) };
        let Some(hessian) = self.jacobian(jacobian)? else { return Ok(None) };
        let (space, parts) = (self.row(self.x), self.row(hessian).iter().product::<usize>());
        let is_unrolled =
            space.iter().max().is_some_and(|most| (2..=SMALL_EXTENTS[0]).contains(most))
                && parts <= MOST_PARTS
                && self.tape[hessian].size() / parts >= LEAST_BATCH;
        Ok(Some(if is_unrolled && self.is_symmetric(y) { self.mirrored(hessian) } else { hessian }))
    }

    /// The partials that a user gives for several arguments need not be those of any one function.
    fn is_symmetric(&mut self, y: Id) -> bool {
        self.tape.cone([y], &[self.x]).into_iter().all(|id| {
            let Op::Calculus(Calculus::Custom(function)) = self.tape[id].op else { return true };
            self.source[function.written].op != graph::Op::Custom
        })
    }

    /// The upper triangle of `hessian` on both sides. Once its axes are unrolled, the rest is not computed.
    fn mirrored(&mut self, hessian: Id) -> Id {
        let (space, rank) = (self.row(self.x), self.tape[hessian].shape.len());
        let rows = rank - 2 * space.len();
        let mut axes: Shape = (0..rank).collect();
        axes[rows..].rotate_left(space.len());
        let transposed = self.tape.transpose(hessian, &axes);
        let (pattern, count) = (Pattern::identity(0, &space, 0), space.iter().product());
        let columns = first_directions(self.tape, &pattern, &space, count);
        let rows = self.tape.reshape(columns, &[&space[..], &vec![1; space.len()]].concat());
        let is_upper = self.tape.compare(Comparison::LessEqual, rows, columns);
        let is_lower = self.tape.not(is_upper);
        let [upper, lower] = [(is_upper, hessian), (is_lower, transposed)]
            .map(|(mask, part)| self.tape.gate(mask, part));
        self.tape.sum(upper, lower)
    }

    fn laplacian(&mut self, y: Id) -> Result<Option<Id>> {
        let directions: usize = self.row(self.x).iter().product();
        if directions == 1 {
            let result = self.derivatives.second_along_ones(self.tape, y, self.x)?;
            self.derivatives.note(self.written, result, Mode::Jets, "it has one direction");
            return Ok(result);
        }
        let mut forward = self.forward(self.x);
        let result = laplacian::collapsed(self.tape, &mut forward, y)?;
        self.derivatives.note(self.written, result, Mode::Collapsed, sums::reason(directions));
        Ok(result)
    }
}
