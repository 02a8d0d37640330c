//! The reverse pass through a loop: one loop keeps the carries, and another goes back over them.

use super::super::reverse::{self, Seed};
use super::super::tape::{Calculus, Tape, Targets};
use crate::costs::recurrences::{LEAST_CUT, MOST_KEPT_BYTES};
use crate::diagnostic::Result;
use crate::flat::loops::{Binding, Cut, Loop, OpenLoop, Wanted};
use crate::flat::{Builder, Id, Node, Operands};

/// A reverse pass that has come to a loop.
pub struct Pull<'a> {
    pub of: &'a Loop<Calculus>,
    pub operands: &'a [Id],
    /// That of each result.
    pub adjoints: Vec<Option<Id>>,
    /// Whether each operand needs one.
    pub is_wanted: Vec<bool>,
    /// The targets of the pass.
    pub moving: Targets,
}

impl Pull<'_> {
    /// What the loop adds to the adjoint of each operand.
    pub fn terms(&self, tape: &mut Tape) -> Result<Vec<Option<Id>>> {
        let of = self.of;
        let bytes =
            |carry: usize| tape[self.operands[carry]].size() * of.result_type(carry).float.bytes();
        let kept = (0..of.carried).map(bytes).sum::<usize>().saturating_mul(of.count);
        match kept > MOST_KEPT_BYTES && of.count >= LEAST_CUT && of.numbering.cut == Cut::Whole {
            true => self.by_checkpoints(tape),
            false => self.step_by_step(tape),
        }
    }

    /// Only the carries between segments are kept, and each segment runs again when the pass comes to it.
    fn by_checkpoints(&self, tape: &mut Tape) -> Result<Vec<Option<Id>>> {
        let mut operands = self.operands.to_vec();
        let ends = bounded(tape, &mut operands, &self.is_wanted);
        let results = tape.cut(self.of, &operands, self.of.count.isqrt(), &mut Builder::results);
        let seed = |(y, head): (Id, &Option<Id>)| Some(Seed { y, head: (*head)? });
        let seeds = Vec::from_iter(results.into_iter().zip(&self.adjoints).filter_map(seed));
        self.gradients(tape, &seeds, &ends)
    }

    fn gradients(
        &self,
        tape: &mut Tape,
        seeds: &[Seed],
        ends: &[Option<Id>],
    ) -> Result<Vec<Option<Id>>> {
        let targets = Vec::from_iter(ends.iter().flatten().copied());
        let mut gradients = reverse::between(tape, seeds, &targets, self.moving)?.into_iter();
        Ok(ends.iter().map(|end| end.and_then(|_| gradients.next()?)).collect())
    }

    /// Whether each operand has an adjoint in the steps.
    fn active(&self) -> Vec<bool> {
        let of = self.of;
        let moves = of.reached(&self.is_wanted, Node::differentiable);
        let seeded = of.results().filter(|&result| self.adjoints[result].is_some());
        let mut is_active = of.sources(seeded, Node::differentiable);
        for (side, is_active) in is_active.iter_mut().enumerate() {
            *is_active &= if side < of.carried { moves[side] } else { self.is_wanted[side] };
        }
        is_active
    }

    fn step_by_step(&self, tape: &mut Tape) -> Result<Vec<Option<Id>>> {
        let (of, origin) = (self.of, tape.origin);
        let back = tape.begin_loop(of.count);
        tape.bindings_mut(back).numbering = of.numbering.reversed(of.count);
        let mut values = self.values_in_reverse(tape, back);
        let ends = bounded(tape, &mut values, &self.active());
        let copies = tape.replay_body(of, &values);
        let sources: Operands =
            self.operands.iter().chain(self.adjoints.iter().flatten()).copied().collect();
        let heads = Vec::from_iter(of.results().map(|result| match result < of.carried {
            true => ends[result].map(|end| tape.slot_like(back, end, &sources)),
            false => self.adjoints[result].map(|rows| row_in_reverse(tape, back, rows)),
        }));
        let seed =
            |(y, head): (&Id, &Option<Id>)| Some(Seed { y: copies[y.index()], head: (*head)? });
        let seeds = Vec::from_iter(of.body.outputs.iter().zip(&heads).filter_map(seed));
        let gradients = self.gradients(tape, &seeds, &ends)?;
        tape.origin = origin;

        let zero = tape.constant(0.0);
        let mut wanted = Vec::new();
        for (side, gradient) in gradients.into_iter().enumerate() {
            if let Some(&Some(head)) = heads[..of.carried].get(side) {
                let [first, next] = [self.adjoints[side], gradient].map(|it| it.unwrap_or(zero));
                tape.bind(back, head, Binding::Carry { first, next });
                wanted.extend(self.is_wanted[side].then_some((side, Wanted::Last(head))));
            } else if let Some(term) = gradient.filter(|_| of.rows().contains(&side)) {
                wanted.push((side, Wanted::Collected(term)));
            } else if let Some(term) = gradient {
                let total = tape.slot_like(back, self.operands[side], &sources);
                let next = tape.sum(total, term);
                tape.bind(back, total, Binding::Carry { first: zero, next });
                wanted.push((side, Wanted::Last(total)));
            }
        }
        let (sides, wanted): (Vec<usize>, Vec<Wanted>) = wanted.into_iter().unzip();
        let mut terms = vec![None; self.operands.len()];
        for (side, term) in sides.into_iter().zip(tape.close_loop(back, &wanted)) {
            terms[side] = Some(if of.rows().contains(&side) { reversed(tape, term) } else { term });
        }
        Ok(terms)
    }

    /// What each operand is to each step, from the last step to the first.
    fn values_in_reverse(&self, tape: &mut Tape, back: OpenLoop) -> Vec<Id> {
        let of = self.of;
        let forth = tape.open_loop(of, self.operands);
        let carries =
            Vec::from_iter(forth.slots[..of.carried].iter().map(|&it| Wanted::Collected(it)));
        let mut values = tape.close_loop(forth.open, &carries);
        values.extend(&self.operands[of.carried..]);
        for rows in &mut values[..of.rows().end] {
            *rows = row_in_reverse(tape, back, *rows);
        }
        values
    }
}

/// Makes a boundary of each of the `values` that `is_end`, and gives those.
fn bounded(tape: &mut Tape, values: &mut [Id], is_end: &[bool]) -> Vec<Option<Id>> {
    let end = |(value, &is_end): (&mut Id, &bool)| {
        is_end.then(|| {
            *value = tape.new_boundary(*value);
            *value
        })
    };
    values.iter_mut().zip(is_end).map(end).collect()
}

fn reversed(tape: &mut Tape, rows: Id) -> Id {
    let count = tape[rows].shape[0];
    tape.stepped_part(rows, 0, count - 1, -1, count)
}

fn row_in_reverse(tape: &mut Tape, open: OpenLoop, rows: Id) -> Id {
    let rows = reversed(tape, rows);
    tape.row(open, rows)
}
