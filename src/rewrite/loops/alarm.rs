//! Adds up in one carry all that a loop watches for the alarm, since each carry takes a register.

use rustc_hash::FxHashSet;

use super::totals::{OpenRun, Total};
use crate::diagnostic::Result;
use crate::flat::loops::Run;
use crate::flat::{Builder, Flat, Id};

/// The graph with one such carry of each shape in each loop.
pub fn with_joined_totals(flat: &Flat) -> Result<Flat> {
    let uses = flat.uses_by(flat.results());
    let results = flat.nodes.iter().filter(|node| node.as_result().is_some());
    let loop_operands =
        FxHashSet::from_iter(results.flat_map(|node| node.operands.iter().copied()));
    flat.rebuild_runs(|graph, run, operands| {
        let only_serves_alarm = |&(result, id): &(usize, Id)| {
            result < run.of.carried && uses[id.index()] == 0 && !loop_operands.contains(&id)
        };
        let is_watched = Vec::from_iter(run.results.iter().map(only_serves_alarm));
        Ok(is_watched.contains(&true).then(|| joined(graph, run, operands, &is_watched)))
    })
}

/// The results of `run`. Of the totals that are watched and alike, the first has all the terms and the others are 0.
fn joined(graph: &mut Builder, run: &Run, operands: &[Id], is_watched: &[bool]) -> Vec<Id> {
    let mut opened = OpenRun::new(graph, run, operands);
    let shapes = Vec::from_iter(run.positions().map(|result| run.of.result_shape(result)));
    let mut wanted = Vec::from_iter(opened.wanted.iter().copied().map(Some));
    let mut sums: Vec<(usize, Total)> = Vec::new();
    for result in (0..wanted.len()).filter(|&result| is_watched[result]) {
        let Some(total) = opened.totals[result].take() else { continue };
        wanted[result] = None;
        let is_alike = |(other, sum): &&mut (usize, Total)| {
            shapes[*other] == shapes[result] && sum.first == total.first
        };
        match sums.iter_mut().find(is_alike) {
            Some((_, sum)) => sum.terms.extend(total.terms),
            None => sums.push((result, total)),
        }
    }
    for (result, Total { first, terms }) in sums {
        wanted[result] = Some(opened.sum(graph, first, &terms, &shapes[result]));
    }
    let kept = Vec::from_iter(wanted.iter().flatten().copied());
    let mut closed = graph.close(opened.open, &kept).into_iter();
    let results = wanted.iter().map(|wanted| wanted.and_then(|_| closed.next()));
    results.zip(&shapes).map(|(id, shape)| id.unwrap_or_else(|| graph.full(0.0, shape))).collect()
}
