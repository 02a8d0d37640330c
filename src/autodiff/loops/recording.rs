//! Closes the loops of a lowered graph, once their bodies are on the tape.
//!
//! There a step reads its rows through an index, as `vmap` does. What an index takes becomes an operand that
//! the loop runs along, so that its gradient is collected too, and is no scatter in each step.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::tape::Tape;
use super::super::vmap;
use crate::costs::recurrences::MOST_TAKEN_AHEAD;
use crate::diagnostic::Result;
use crate::flat::loops::{Binding, OpenLoop, Wanted};
use crate::flat::{Id, Move, Node, Op};
use crate::graph::Binary;
use crate::lower::Marker;

pub struct Recording<'a> {
    nodes: &'a [Node<Marker>],
    /// The lowered results of each lowered loop that have not been closed.
    waiting: FxHashMap<Id, Vec<Id>>,
    /// The tape's node for those that have.
    closed: FxHashMap<Id, Id>,
    /// The loop of each position on the tape.
    open: FxHashMap<Id, OpenLoop>,
}

impl<'a> Recording<'a> {
    pub fn new(nodes: &'a [Node<Marker>]) -> Self {
        let mut waiting: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
        for (id, node) in (0..).map(Id).zip(nodes) {
            if matches!(node.op, Op::Calculus(Marker::Last | Marker::Collected)) {
                waiting.entry(node.operands[1]).or_default().push(id);
            }
        }
        Recording { nodes, waiting, closed: FxHashMap::default(), open: FxHashMap::default() }
    }

    fn open(&mut self, tape: &mut Tape, position: Id) -> OpenLoop {
        let count = tape[position].checked_extent().unwrap_or(0);
        *self.open.entry(position).or_insert_with(|| tape.begin_loop(count))
    }

    /// A carry of this `shape`. It is a target, so that no rule takes it for a constant.
    pub fn carried(&mut self, tape: &mut Tape, [first, position]: [Id; 2], shape: &[usize]) -> Id {
        let (open, dtype) = (self.open(tape, position), tape.stored_type(first));
        let slot = tape.slot(open, dtype, shape, &[]);
        tape.new_boundary(slot)
    }

    /// Binds the position and the carries, which are the operands `x` of a loop.
    pub fn end(&mut self, tape: &mut Tape, x: &[Id]) {
        let (position, open) = (x[0], self.open(tape, x[0]));
        let (zero, count) = (tape.constant(0.0), tape.bindings(open).count);
        let first = tape.exact_up_to(zero, count);
        let next = tape.with_number(Binary::Add, 1.0, position);
        tape.bind(open, position, Binding::Carry { first, next });
        for &[slot, first, next] in x[1..].as_chunks().0 {
            tape.bind(open, slot, Binding::Carry { first, next });
        }
    }

    /// The next lowered node, which is a result. All results of its loop that can be are closed with it, so
    /// that they share their reverse passes. `recorded` gives the tape's node for each earlier one.
    pub fn result(&mut self, tape: &mut Tape, recorded: &[Id]) -> Result<Id> {
        let (nodes, id) = (self.nodes, Id(recorded.len() as u32));
        if let Some(result) = self.closed.remove(&id) {
            return Ok(result);
        }
        let of = nodes[id.index()].operands[1];
        let is_ready = |result: &mut Id| nodes[result.index()].operands[0] < id;
        let ready = Vec::from_iter(self.waiting.entry(of).or_default().extract_if(.., is_ready));
        let x = Vec::from_iter(nodes[of.index()].operands.iter().map(|id| recorded[id.index()]));
        let (position, open) = (x[0], self.open(tape, x[0]));
        let wanted = Vec::from_iter(ready.iter().map(|result| {
            let node = &nodes[result.index()];
            let value = recorded[node.operands[0].index()];
            match node.op == Op::Calculus(Marker::Last) {
                true => Wanted::Last(carry_of(tape, open, x[1..].as_chunks().0, value)),
                false => Wanted::Collected(value),
            }
        }));
        bind_rows(tape, open, position, &wanted)?;
        tape.origin = nodes[of.index()].origin;
        self.closed.extend(ready.into_iter().zip(tape.close_loop(open, &wanted)));
        Ok(self.closed[&id])
    }
}

/// A carry whose next value is `value`: one of the loop's own, or a new one.
fn carry_of(tape: &mut Tape, open: OpenLoop, carries: &[[Id; 3]], value: Id) -> Id {
    let fits = |&&[slot, _, next]: &&[Id; 3]| {
        next == value && tape.stored_type(slot) == tape.stored_type(value)
    };
    carries.iter().find(fits).map(|carry| carry[0]).unwrap_or_else(|| {
        let (slot, first) = (tape.slot_like(open, value, &[]), tape.constant(0.0));
        tape.bind(open, slot, Binding::Carry { first, next: value });
        slot
    })
}

/// Binds what is taken from an array outside the loop, by an index that only the position decides.
fn bind_rows(tape: &mut Tape, open: OpenLoop, position: Id, wanted: &[Wanted]) -> Result<()> {
    let inside = tape.inside(open, wanted.iter().map(|it| it.value()));
    let mut carried = FxHashSet::default();
    for &id in &inside {
        let Node { op, operands: x, .. } = tape[id].clone();
        let binding = tape.binding(open, id).filter(|_| id != position);
        if matches!(binding, Some(Binding::Carry { .. })) || x.iter().any(|it| carried.contains(it))
        {
            carried.insert(id);
        } else if let (Op::Move(Move::Take { axis }), None) = (op, binding)
            && inside.binary_search(&x[0]).is_err()
            && let Some(rows) = taken_ahead(tape, id, axis, position)?
        {
            tape.bind(open, id, Binding::Row(rows));
        }
    }
    Ok(())
}

/// What `take` gives in all steps, unless that would be far larger than its array.
fn taken_ahead(tape: &mut Tape, take: Id, axis: usize, position: Id) -> Result<Option<Id>> {
    let [array, index] = [0, 1].map(|side| tape[take].operands[side]);
    let count = tape[position].checked_extent().unwrap_or(0);
    if let Some((start, step)) = line(tape, index, position, tape[array].shape[axis]) {
        tape.origin = tape[take].origin;
        let part = tape.stepped_part(array, axis, start, step, count);
        return Ok(Some(tape.move_axis(part, axis, 0)));
    }
    let is_small =
        tape[take].size().saturating_mul(count) <= MOST_TAKEN_AHEAD.max(2 * tape[array].size());
    is_small.then(|| vmap::stacked(tape, take, position)).transpose()
}

/// The start and the step of a single `index`, if it moves evenly with the `position` and stays below `extent`.
/// A negative one counts from the end, and so may jump.
fn line(tape: &Tape, index: Id, position: Id, extent: usize) -> Option<(usize, isize)> {
    let is_checked = index != position && tape[index].checked_extent().is_some();
    let number = if is_checked { tape[index].operands[0] } else { index };
    let mut linear = tape.linear(number, &|id| tape[id].op.filling());
    let (step, start) = (linear.remove(position), linear.as_constant()?);
    let last = start + step * (tape[position].checked_extent()? - 1) as f64;
    let is_inside = [start, last].iter().all(|end| (0.0..extent as f64).contains(end));
    (is_inside && tape[index].shape.is_empty()).then_some((start as usize, step as isize))
}
