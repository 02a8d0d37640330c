//! Cuts a long loop into a loop over segments, each of which is a short loop.

use super::{Binding, Cut, Loop, Numbering, SharedLoop, Wanted};
use crate::flat::{Builder, Extension, Id};

/// Gives all results of a run of a loop on some operands.
type Runner<'a, X> = &'a mut dyn FnMut(&mut Builder<X>, &SharedLoop<X>, &[Id]) -> Vec<Id>;

impl<X: Extension> Builder<X> {
    /// All results of a loop, from segments of at most `most` steps, each of which is given to `run`.
    pub fn cut(
        &mut self,
        whole: &Loop<X>,
        operands: &[Id],
        most: usize,
        run: Runner<X>,
    ) -> Vec<Id> {
        let divides = |length: &usize| whole.count.is_multiple_of(*length);
        let length = (most.div_ceil(2)..=most).rfind(divides).unwrap_or(most);
        let mut results = self.segments(whole, operands, length, run);
        let rest = whole.count % length;
        if rest > 0 {
            let mut operands = self.operands_for(whole, operands, whole.count - rest, rest);
            operands[..whole.carried].copy_from_slice(&results[..whole.carried]);
            let numbering =
                Numbering { first: whole.numbering.of_step(whole.count - rest), ..whole.numbering };
            let later =
                run(self, &Loop { count: rest, numbering, ..whole.clone() }.shared(), &operands);
            for (result, (all, later)) in results.iter_mut().zip(later).enumerate() {
                *all = if result < whole.carried { later } else { self.concat(&[*all, later], 0) };
            }
        }
        results
    }

    /// The results of as many whole segments of this `length` as there are.
    fn segments(
        &mut self,
        whole: &Loop<X>,
        operands: &[Id],
        length: usize,
        run: Runner<X>,
    ) -> Vec<Id> {
        let count = whole.count / length;
        let mut operands = self.operands_for(whole, operands, 0, count * length);
        for array in &mut operands[whole.rows()] {
            let to = [&[count, length], &self[*array].shape[1..]].concat();
            *array = self.reshape(*array, &to);
        }
        let open = self.begin_loop(count);
        let Numbering { first, stride, .. } = whole.numbering;
        self.bindings_mut(open).numbering =
            Numbering { first, stride: stride * length as isize, cut: Cut::Segments };
        let slots = self.slots(open, whole, &operands, |_| <_>::default());
        let segment = Loop {
            count: length,
            numbering: Numbering { first: 0, stride, cut: Cut::Segment },
            ..whole.clone()
        };
        let outputs = run(self, &segment.shared(), &slots);
        let mut wanted = Vec::from_iter(outputs.iter().map(|&rows| Wanted::Collected(rows)));
        for carry in 0..whole.carried {
            let binding = Binding::Carry { first: operands[carry], next: outputs[carry] };
            self.bind(open, slots[carry], binding);
            wanted[carry] = Wanted::Last(slots[carry]);
        }
        let mut results = self.close(open, &wanted);
        for rows in &mut results[whole.carried..] {
            let to = [&[count * length], &self[*rows].shape[2..]].concat();
            *rows = self.reshape(*rows, &to);
        }
        results
    }

    /// The `operands` with only the rows for `count` steps from `start` on.
    fn operands_for(
        &mut self,
        of: &Loop<X>,
        operands: &[Id],
        start: usize,
        count: usize,
    ) -> Vec<Id> {
        let mut operands = operands.to_vec();
        for array in &mut operands[of.rows()] {
            *array = self.part(*array, 0, start, count);
        }
        operands
    }
}
