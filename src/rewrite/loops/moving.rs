//! Moves the costly functions that no carry needs out of a recurrence with few lanes. They are then computed
//! for many steps at once, before it or after it.
//!
//! Plain arithmetic stays, since it runs while the carries wait for each other.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::totals::{OpenRun, Total};
use crate::costs::recurrences::{COSTLY, MOST_MOVED_LANES, MOST_MOVED_STEPS};
use crate::flat::loops::{Binding, Run, Wanted};
use crate::flat::{Builder, Id, Node, Op, Operands};
use crate::graph::Binary;

/// The results of `run` that have nodes, if anything moves.
pub fn move_out(graph: &mut Builder, run: &Run, operands: &[Id]) -> Option<Vec<Id>> {
    let rank = run.of.lanes().filter(|_| run.of.body.nodes.iter().any(is_costly))?.len();
    let mover = Mover::new(graph, run, operands, rank)?;
    if run.of.count <= MOST_MOVED_STEPS {
        return Some(mover.results());
    }
    // The arrays that it takes must not grow with the count.
    let results = graph.cut(&run.of, operands, MOST_MOVED_STEPS, &mut |graph, of, operands| {
        let all = graph.results(of, operands);
        let run = Run {
            of: of.clone(),
            operands: operands.into(),
            results: all.iter().copied().enumerate().collect(),
        };
        move_out(graph, &run, operands).unwrap_or(all)
    });
    Some(run.positions().map(|result| results[result]).collect())
}

fn is_costly(node: &Node) -> bool {
    matches!(node.op, Op::Map(_)) && node.op.cost() >= COSTLY && node.size() <= MOST_MOVED_LANES
}

struct Mover<'a> {
    graph: &'a mut Builder,
    run: OpenRun,
    count: usize,
    /// That of the lanes.
    rank: usize,
    inside: Vec<Id>,
    /// The nodes that depend on a carry.
    carried: FxHashSet<Id>,
    moved: FxHashSet<Id>,
    /// The value of some nodes in all steps.
    arrays: FxHashMap<Id, Id>,
}

impl<'a> Mover<'a> {
    /// `None` if nothing moves.
    fn new(graph: &'a mut Builder, run: &Run, operands: &[Id], rank: usize) -> Option<Self> {
        let (count, run) = (run.of.count, OpenRun::new(graph, run, operands));
        let ends = run.wanted.iter().zip(&run.totals).flat_map(|(wanted, total)| {
            total.as_ref().map_or(vec![wanted.value()], |total| total.terms.clone())
        });
        let inside = graph.inside(run.open, ends);
        let is_carry =
            |&id: &Id| matches!(graph.binding(run.open, id), Some(Binding::Carry { .. }));
        let sequential = graph.inside(run.open, inside.iter().copied().filter(is_carry));
        let (mut carried, mut moved) = (FxHashSet::default(), FxHashSet::default());
        for &id in &inside {
            let node = &graph[id];
            let follows = |set: &FxHashSet<Id>| node.operands.iter().any(|it| set.contains(it));
            if is_carry(&id) || follows(&carried) {
                carried.insert(id);
            }
            let is_free = !carried.contains(&id) || sequential.binary_search(&id).is_err();
            let follows_moved =
                |it: &Id| moved.contains(it) && carried.contains(it) == carried.contains(&id);
            if is_free && (is_costly(node) || node.operands.iter().any(follows_moved)) {
                moved.insert(id);
            }
        }
        let arrays = FxHashMap::default();
        (!moved.is_empty()).then_some(Mover {
            graph,
            run,
            count,
            rank,
            inside,
            carried,
            moved,
            arrays,
        })
    }

    fn results(mut self) -> Vec<Id> {
        let (behind, ahead): (Vec<Id>, Vec<Id>) =
            self.inside.iter().partition(|id| self.carried.contains(id));
        ahead.into_iter().for_each(|id| self.compute_ahead(id));
        let behind = Vec::from_iter(behind.into_iter().filter(|id| self.moved.contains(id)));
        let crossing = self.crossing(&behind);
        let staying = Vec::from_iter((0..self.run.wanted.len()).map(|result| self.staying(result)));
        let mut wanted = Vec::from_iter(staying.iter().flatten().copied());
        wanted.extend(crossing.iter().map(|&id| Wanted::Collected(id)));
        let mut closed = self.graph.close(self.run.open, &wanted).into_iter();
        let stayed =
            Vec::from_iter(staying.iter().map(|wanted| wanted.and_then(|_| closed.next())));
        for (id, rows) in crossing.into_iter().zip(closed) {
            self.note(id, rows);
        }
        behind.into_iter().for_each(|id| _ = self.in_all_steps(id));
        stayed.into_iter().enumerate().map(|(result, stayed)| self.result(result, stayed)).collect()
    }

    /// Computes `id`, which needs no carry, for all steps. If it moves, the loop then runs along that.
    fn compute_ahead(&mut self, id: Id) {
        let array = self.in_all_steps(id);
        if self.moved.contains(&id) {
            let to = [&[self.count], &self.graph[id].shape[..]].concat();
            let rows = self.graph.reshape(array, &to);
            self.graph.bind(self.run.open, id, Binding::Row(rows));
        }
    }

    /// What the loop must collect for the nodes that move `behind` it.
    fn crossing(&self, behind: &[Id]) -> BTreeSet<Id> {
        let operands = behind.iter().flat_map(|&id| self.graph[id].operands.iter().copied());
        operands.filter(|id| self.carried.contains(id) && !self.moved.contains(id)).collect()
    }

    /// What the loop itself still gives of the result at this position.
    fn staying(&mut self, result: usize) -> Option<Wanted> {
        let wanted = self.run.wanted[result];
        let Some(Total { first, terms }) = &self.run.totals[result] else {
            return Some(wanted).filter(|it| !self.moved.contains(&it.value()));
        };
        let rest = Vec::from_iter(terms.iter().copied().filter(|term| !self.moved.contains(term)));
        let shape = self.graph.shape(wanted.value());
        (!rest.is_empty()).then(|| self.run.sum(self.graph, *first, &rest, &shape))
    }

    /// The result at this position, of which the loop has given what has `stayed`.
    fn result(&mut self, result: usize, stayed: Option<Id>) -> Id {
        let value = self.run.wanted[result].value();
        let shape = self.graph.shape(value);
        let Some(Total { first, terms }) = &self.run.totals[result] else {
            let to = [&[self.count], &shape[..]].concat();
            return stayed.unwrap_or_else(|| self.graph.reshape(self.arrays[&value], &to));
        };
        let mut total = stayed.unwrap_or(*first);
        for term in terms.iter().filter(|term| self.moved.contains(term)) {
            self.graph.origin = self.graph[*term].origin;
            let to = self.graph.shape(self.arrays[term]);
            let sum = self.graph.sum_to(self.arrays[term], &to[1..]);
            let sum = self.graph.reshape(sum, &self.graph.shape(*term));
            total = self.graph.binary(Binary::Add, total, sum);
        }
        self.graph.broadcast(total, &shape)
    }

    /// Notes the `rows` of `id`, with an axis for each of the lanes.
    fn note(&mut self, id: Id, rows: Id) -> Id {
        let shape = &self.graph[id].shape;
        let to = [&[self.count], &vec![1; self.rank - shape.len()][..], shape].concat();
        let array = self.graph.reshape(rows, &to);
        self.arrays.insert(id, array);
        array
    }

    /// `id` in all steps, once that is known of its operands.
    fn in_all_steps(&mut self, id: Id) -> Id {
        if let Some(Binding::Row(rows)) = self.graph.binding(self.run.open, id) {
            return self.note(id, rows);
        }
        let node = self.graph[id].clone();
        self.graph.origin = node.origin;
        let x: Operands =
            node.operands.iter().map(|id| *self.arrays.get(id).unwrap_or(id)).collect();
        let rows = match node.op {
            Op::Map(map) => self.graph.map(map, &x),
            // A recurrence has no other view than a broadcast.
            Op::Leaf(_)
            | Op::Move(_)
            | Op::Fold(_)
            | Op::Matmul
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => x[0],
        };
        let to = [&[self.count], &vec![1; self.rank - node.shape.len()][..], &node.shape].concat();
        let rows = self.graph.broadcast(rows, &to);
        self.note(id, rows)
    }
}
