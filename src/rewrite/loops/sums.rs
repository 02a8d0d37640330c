//! Moves sums into and out of loops, so that no step stores a row for one, or mixes its lanes.

use super::totals::{OpenRun, Total};
use crate::costs::recurrences::{LEAST_SUMMED_ROW, MOST_PLAIN_TERMS};
use crate::diagnostic::Result;
use crate::flat::loops::{Binding, OpenLoop, Run, Wanted};
use crate::flat::{Builder, Flat, Folding, Id, Map, Move, Op, Operands};
use crate::graph::{Binary, Fold, Unary};
use crate::shape::{self, Picks};

/// The graph with each sum over the steps of a loop's long rows as one more carry.
pub fn over_steps(flat: &Flat) -> Result<Flat> {
    let mut has_any = false;
    let summed = flat.rebuild(|graph, id, operands| {
        let is_sum = flat[id].op == Op::Fold(Folding::Reduce(Fold::Sum));
        let sum = is_sum.then(|| carried_sum(graph, operands[0], &flat[id].shape))??;
        has_any = true;
        Some(sum)
    })?;
    if has_any { summed.merged_loops() } else { Ok(summed) }
}

/// The sum of `terms` to the shape `to`, if they are a view of such rows and that adds up all steps.
fn carried_sum(graph: &mut Builder, terms: Id, to: &[usize]) -> Option<Id> {
    let (mut seen, view) = (graph.shape(terms), graph[terms].clone());
    let (rows, mut picks): (Id, Picks) = if let Op::Move(Move::View(picks)) = view.op {
        (view.operands[0], picks)
    } else {
        (terms, shape::aligned(&seen, seen.len()))
    };
    let node = graph[rows].clone();
    let (of, result) = node.as_result().filter(|(of, result)| *result >= of.carried)?;
    let steps = picks[0].axis.filter(|&axis| seen[axis] == of.count && to[axis] == 1)?;
    if node.size() / of.count < LEAST_SUMMED_ROW {
        return None;
    }
    let opened = graph.open(of, &node.operands);
    let sum = long_sum(graph, opened.open, opened.outputs[result]);
    let sum = graph.close(opened.open, &[sum])[0];
    picks.remove(0);
    seen[steps] = 1;
    let sum = graph.view(sum, picks, &seen);
    Some(graph.reduce(Fold::Sum, sum, to))
}

/// A carry that adds up `term`. Over many steps, it also carries what rounding has taken.
fn long_sum(graph: &mut Builder, open: OpenLoop, mut term: Id) -> Wanted {
    let zero = graph.constant(0.0);
    let [sum, excess] = [(); 2].map(|()| graph.slot_like(open, term, &[]));
    if graph.bindings(open).count > MOST_PLAIN_TERMS {
        term = graph.binary(Binary::Sub, term, excess);
    }
    let next = graph.binary(Binary::Add, sum, term);
    let added = graph.binary(Binary::Sub, next, sum);
    let (error, is_finite) = (graph.binary(Binary::Sub, added, term), graph.is_finite(next));
    let error = graph.select(is_finite, error, zero);
    graph.bind(open, excess, Binding::Carry { first: zero, next: error });
    graph.bind(open, sum, Binding::Carry { first: zero, next });
    Wanted::Last(sum)
}

/// The results of `run`, where a carry that adds up a sum in each step adds up its terms instead. The sum is
/// then taken once, after the loop.
pub fn postponed(graph: &mut Builder, run: &Run, operands: &[Id]) -> Option<Vec<Id>> {
    let opened = OpenRun::new(graph, run, operands);
    let inside =
        graph.inside(opened.open, opened.totals.iter().flatten().flat_map(|it| it.terms.clone()));
    let zero = graph.constant(0.0);
    let mut wanted = opened.wanted.clone();
    // For each postponed sum: its result, and the way from its terms to that.
    let mut ways = Vec::new();
    for (result, total) in opened.totals.iter().enumerate() {
        let Some(Total { first, terms }) = total else { continue };
        let mut rest = vec![zero];
        for &term in terms {
            match way_from_sum(graph, term, &inside) {
                Some(way) => ways.push((result, way)),
                None => rest.push(term),
            }
        }
        if rest.len() <= terms.len() {
            rest[0] = graph.in_float_or_wider(zero, graph.float_of(terms[0]));
            wanted[result] = opened.sum(graph, *first, &rest, &graph.shape(wanted[result].value()));
        }
    }
    ways.first()?;
    wanted.extend(
        ways.iter().map(|(_, way)| opened.sum(graph, zero, &way[..1], &graph.shape(way[0]))),
    );
    let mut results = graph.close(opened.open, &wanted);
    for ((result, way), mut total) in ways.iter().zip(results.split_off(opened.wanted.len())) {
        for pair in way.windows(2) {
            let node = graph[pair[1]].clone();
            let x: Operands =
                node.operands.iter().map(|&id| if id == pair[0] { total } else { id }).collect();
            graph.origin = node.origin;
            total = graph.apply(node.op, &x, &node.shape);
        }
        results[*result] = graph.binary(Binary::Add, results[*result], total);
    }
    Some(results)
}

/// The nodes from the terms of a sum up to `term`, if each is linear in the one before it.
fn way_from_sum(graph: &Builder, term: Id, inside: &[Id]) -> Option<Vec<Id>> {
    let is_inside = |id: Id| inside.binary_search(&id).is_ok();
    let beneath = |&id: &Id| match (&graph[id].op, &*graph[id].operands) {
        (Op::Move(Move::View(_) | Move::Reshape | Move::Embed(_)), &[x])
        | (Op::Fold(Folding::Reduce(Fold::Sum)) | Op::Map(Map::Unary(Unary::Negative)), &[x]) => {
            Some(x)
        }
        (Op::Map(Map::Binary(Binary::Mul | Binary::Div)), &[x, by]) if !is_inside(by) => Some(x),
        (Op::Map(Map::Binary(Binary::Mul)), &[by, x]) if !is_inside(by) => Some(x),
        _ => None,
    };
    let mut way =
        Vec::from_iter(std::iter::successors(Some(term), beneath).take_while(|&id| is_inside(id)));
    let sum = way.iter().rposition(|&id| matches!(graph[id].op, Op::Fold(_)))?;
    way.truncate(sum + 2);
    way.reverse();
    (way.len() == sum + 2).then_some(way)
}
