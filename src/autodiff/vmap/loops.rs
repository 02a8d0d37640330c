//! The rule of `vmap` for a loop: one loop, in which the carries that differ from row to row have the new axis.

use super::Mapper;
use crate::autodiff::tape::Calculus;
use crate::diagnostic::Result;
use crate::flat::loops::{Binding, Loop, OpenLoop, Opened, SharedLoop, Wanted};
use crate::flat::{Id, Operands};

impl Mapper<'_> {
    /// The result at this position of a run of a loop, for all positions.
    pub(super) fn result(
        &mut self,
        of: &SharedLoop<Calculus>,
        x: &Operands,
        result: usize,
    ) -> Result<Id> {
        let key = (of.clone(), x.clone());
        if !self.runs.contains_key(&key) {
            self.loop_depth += 1;
            let results = self.run(of, x)?;
            self.loop_depth -= 1;
            self.runs.insert(key.clone(), results);
        }
        Ok(self.runs[&key][result])
    }

    fn run(&mut self, of: &Loop<Calculus>, x: &[Id]) -> Result<Vec<Id>> {
        let origin = self.tape.origin;
        let is_mapped = Vec::from_iter(x.iter().map(|&id| self.is_mapped(id)));
        let differs = of.reached(&is_mapped, |node| 0..node.operands.len());
        let opened = self.tape.open_loop(of, x);
        self.map_carries(of, &opened, &differs);
        let earlier = std::mem::take(&mut self.functions);
        self.map_beneath(&opened.outputs)?;
        self.define_functions();
        self.functions = earlier;
        self.tape.origin = origin;

        for carry in (0..of.carried).filter(|&carry| differs[carry]) {
            let [first, next] = [x[carry], opened.outputs[carry]].map(|id| self.in_full(id));
            self.tape.bind(
                opened.open,
                self.mapped[&opened.slots[carry]],
                Binding::Carry { first, next },
            );
        }
        let of_all = |wanted: Wanted| {
            wanted.of(*self.mapped.get(&wanted.value()).unwrap_or(&wanted.value()))
        };
        let wanted = Vec::from_iter(of.results().map(|result| of_all(opened.result(result))));
        let mut results = self.tape.close_loop(opened.open, &wanted);
        for (rows, &row) in results.iter_mut().zip(&opened.outputs).skip(of.carried) {
            if self.is_mapped(row) {
                *rows = self.tape.move_axis(*rows, 1, 0);
            }
        }
        Ok(results)
    }

    /// Gives the new axis to each carry that `differs`.
    fn map_carries(&mut self, of: &Loop<Calculus>, opened: &Opened, differs: &[bool]) {
        for carry in (0..of.carried).filter(|&carry| differs[carry]) {
            let slot = opened.slots[carry];
            self.tape.origin = self.tape[slot].origin;
            let to = self.with_rows(&self.tape[slot].shape);
            let of_all = self.tape.slot(opened.open, of.result_type(carry), &to, &[]);
            self.mapped.insert(slot, of_all);
        }
    }

    /// The slot `id` of the loop `open`, for all positions, if it is a row of an array that differs.
    pub(super) fn row(&mut self, open: OpenLoop, id: Id) -> Option<Id> {
        let Some(Binding::Row(array)) = self.tape.binding(open, id) else { return None };
        let rows = self.tape.move_axis(*self.mapped.get(&array)?, 0, 1);
        Some(self.tape.row(open, rows))
    }
}
