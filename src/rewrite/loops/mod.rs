//! Turns loops into recurrences where it can: loops whose bodies are pointwise, and so are one kernel.

mod alarm;
mod elements;
mod lanes;
mod moving;
mod places;
mod sums;
mod totals;

use super::small_matrices;
use crate::costs::recurrences::{MOST_INNER_STEPS, MOST_OPERATIONS};
use crate::diagnostic::Result;
use crate::flat::loops::{Loop, Run};
use crate::flat::{Builder, Flat, Id};
use lanes::Lanes;

pub fn rewrite_loops(flat: &Flat) -> Result<Flat> {
    let flat = sums::over_steps(flat)?.with_bodies(plain_body)?;
    let flat = flat.rebuild_runs(|graph, run, operands| {
        let is_hindered = lanes::is_plain(&run.of.body) && Lanes::choose(run).is_none();
        Ok(is_hindered.then(|| sums::postponed(graph, run, operands)).flatten())
    })?;
    let flat = flat.rebuild_runs(|graph, run, operands| {
        Ok(Lanes::choose(run).map(|lanes| elements::write_out(graph, run, operands, &lanes)))
    })?;
    let flat = alarm::with_joined_totals(&flat)?;
    flat.rebuild_runs(|graph, run, operands| Ok(moving::move_out(graph, run, operands)))?.contract()
}

/// The body with its short loops and its small factorisations written out, if nothing else is in the way.
fn plain_body(body: &Flat) -> Result<Flat> {
    let written = body.clone().with_bodies(plain_body)?;
    let mut written =
        written.rebuild_runs(|graph, run, operands| Ok(unrolled(graph, run, operands)))?;
    if let Some(most_rows) = small_matrices::choose(&written, 1) {
        written = small_matrices::write_out(&written, most_rows, 1)?;
    }
    Ok(if lanes::is_plain(&written) { written } else { body.clone() })
}

/// The results of a short loop, from a copy of its body for each step.
fn unrolled(graph: &mut Builder, run: &Run, operands: &[Id]) -> Option<Vec<Id>> {
    let of: &Loop = &run.of;
    if of.count > MOST_INNER_STEPS || of.count * of.body.nodes.len() > MOST_OPERATIONS {
        return None;
    }
    let mut arguments = operands.to_vec();
    let mut steps = Vec::new();
    for step in 0..of.count {
        for side in of.rows() {
            let row = graph.part(operands[side], 0, step, 1);
            arguments[side] = graph.reshape(row, &graph.shape(row)[1..]);
        }
        let copies = graph.replay(&of.body, &arguments, Clone::clone);
        let outputs = Vec::from_iter(of.body.outputs.iter().map(|id| copies[id.index()]));
        arguments[..of.carried].copy_from_slice(&outputs[..of.carried]);
        steps.push(outputs);
    }
    let result = |result: usize| {
        if result < of.carried {
            return arguments[result];
        }
        let to = [&[1], &of.result_shape(result)[1..]].concat();
        let rows = Vec::from_iter(steps.iter().map(|outputs| graph.reshape(outputs[result], &to)));
        graph.concat(&rows, 0)
    };
    Some(run.positions().map(result).collect())
}
