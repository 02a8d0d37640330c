//! `jacobian`, `hessian` and `laplacian`, with the directions as axes.
//!
//! There is one pass for all directions, and it goes forwards. A Jacobian in reverse is that pass over a
//! gradient, which is linear in its head.

mod forward;
mod laplacian;
mod looped;
mod mapped;
mod pattern;
mod rows;
mod sheaf;
mod sight;
pub mod sums;
mod symmetry;
mod tangent;

use std::fmt;

use super::derivatives::Derivatives;
use super::modes::Mode;
use super::reverse::Seed;
use super::tape::{Calculus, Tape};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{Id, Op};
use crate::graph::{self, NodeId, Operator, Source};
use crate::shape::Shape;
use forward::Forward;
use symmetry::Symmetric;

/// One use of an operator.
pub struct Operation<'a, 'd> {
    pub tape: &'a mut Tape,
    pub derivatives: &'a mut Derivatives<'d>,
    pub source: &'d Source,
    pub written: NodeId,
    pub x: Id,
    pub batch: usize,
}

/// A result, and how it was taken.
struct Outcome {
    result: Id,
    mode: Mode,
    reason: String,
}

/// One way to take a Jacobian.
#[derive(Clone, Copy)]
struct Way {
    result: Id,
    mode: Mode,
    work: f64,
    directions: usize,
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Way { mode, work, directions, .. } = *self;
        let plural = if directions == 1 { "" } else { "s" };
        write!(f, "{work:.2e} instructions for {directions} {mode} direction{plural}")
    }
}

impl Operation<'_, '_> {
    /// `operator` of `y`, or a structural zero.
    pub fn expand(&mut self, operator: Operator, y: Id) -> Result<Option<Id>> {
        if self.tape[y].size() == 0 || self.tape[self.x].size() == 0 {
            return Ok(None);
        }
        self.check_rows(y)?;
        let outcome = match operator {
            Operator::Jacobian => self.jacobian(y)?,
            Operator::Hessian => self.hessian(y)?,
            Operator::Laplacian => self.laplacian(y)?,
        };
        let Some(Outcome { result, mode, reason }) = outcome else { return Ok(None) };
        self.derivatives.note(self.written, Some(result), mode, reason);
        Ok(Some(result))
    }

    fn check_rows(&mut self, y: Id) -> Result<()> {
        let Some(mixer) = rows::mixer(self.tape, y, self.x, self.batch) else { return Ok(()) };
        let (mixer, own) = (&self.source[self.tape[mixer].origin.node], &self.source[self.written]);
        let message = format!(
            "`{}` may mix rows that the `{}` {} takes to be independent, with `batch={}`",
            mixer.op.name(),
            own.op.name(),
            own.place.in_words(),
            self.batch,
        );
        Err(Error::new(ErrorKind::Program, message).at(&mixer.place).help(
            "if one row does see another, leave out `batch` to get the partials between them too; if not, keep the rows along one axis, and index them only as `x[arange(n), k]` outside loops",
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
    fn jacobian(&mut self, y: Id) -> Result<Option<Outcome>> {
        if [y, self.x].iter().all(|&id| self.row(id).iter().all(|&extent| extent == 1)) {
            let reason = "it is a gradient with one direction".to_owned();
            return Ok(self.in_reverse(y)?.map(|result| Outcome {
                result,
                mode: Mode::Jets,
                reason,
            }));
        }
        if self.tape.meets_loop(y, self.x) {
            return self.jacobian_through_loops(y);
        }
        let first = Id(self.tape.nodes.len() as u32);
        let only = |result: Option<Id>, mode| {
            let reason = "the other way is past a limit".to_owned();
            Ok(result.map(|result| Outcome { result, mode, reason }))
        };
        let (reverse, forward) = match (self.in_reverse(y), self.forwards(y)) {
            (Ok(result), Err(error)) if error.kind() == ErrorKind::Limit => {
                return only(result, Mode::Reverse);
            }
            (Err(error), Ok(result)) if error.kind() == ErrorKind::Limit => {
                return only(result, Mode::Forward);
            }
            (reverse, forward) => (reverse?, forward?),
        };
        let (Some(reverse), Some(forward)) = (reverse, forward) else { return Ok(None) };
        let ways = [(Mode::Forward, forward, self.x), (Mode::Reverse, reverse, y)];
        let mut ways = ways.map(|(mode, result, seeded)| Way {
            result,
            mode,
            work: self.tape.work_since(first, result),
            directions: self.row(seeded).iter().product(),
        });
        ways.sort_by(|a, b| a.work.total_cmp(&b.work).then(a.directions.cmp(&b.directions)));
        let [best @ Way { result, mode, .. }, other] = ways;
        Ok(Some(Outcome { result, mode, reason: format!("{best}, against {other}") }))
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

    fn hessian(&mut self, y: Id) -> Result<Option<Outcome>> {
        let Some(inner) = self.jacobian(y)? else { return Ok(None) };
        let first = Id(self.tape.nodes.len() as u32);
        let Some(Outcome { result, mode, reason }) = self.jacobian(inner.result)? else {
            return Ok(None);
        };
        let symmetric =
            Symmetric { value: result, space: &self.row(self.x), batch: self.batch, first };
        let halved = self.is_symmetric(y).then(|| symmetric.halved(self.tape)).flatten();
        let triangle = if halved.is_some() { ", and only one triangle is computed" } else { "" };
        let reason = format!("{reason}; the first order is {}{triangle}", inner.mode);
        Ok(Some(Outcome { result: halved.unwrap_or(result), mode, reason }))
    }

    /// The partials that a user gives for several arguments need not be those of any one function.
    fn is_symmetric(&mut self, y: Id) -> bool {
        self.tape.cone([y], &[self.x]).into_iter().all(|id| {
            let Op::Calculus(Calculus::Custom(function)) = self.tape[id].op else { return true };
            self.source[function.written].op != graph::Op::Custom
        })
    }

    fn laplacian(&mut self, y: Id) -> Result<Option<Outcome>> {
        let (result, mode, reason) = match self.row(self.x).iter().product() {
            1 => {
                let shape = self.tape.shape(self.x);
                let ones = self.tape.full(1.0, &shape);
                let jet = self.derivatives.along(self.tape, [self.x, y, ones], 2)?;
                (jet, Mode::Jets, "it has one direction".to_owned())
            }
            directions if self.tape.meets_loop(y, self.x) => {
                let reason = format!("{directions} directions go through its loops");
                (self.laplacian_through_loops(y)?, Mode::Jets, reason)
            }
            directions => {
                let mut forward = self.forward(self.x);
                let sum = laplacian::collapsed(self.tape, &mut forward, y)?;
                (sum, Mode::Collapsed, sums::reason(directions))
            }
        };
        Ok(result.map(|result| Outcome { result, mode, reason }))
    }
}
