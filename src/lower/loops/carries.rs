//! What the carries of a loop hold. That is known only at the end of its body.
//!
//! If it is more than was assumed, the body is lowered again. So the n-th attempt has the shapes of the n-th step.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::super::checks::shape_error;
use super::super::wholes::{Facts, Form};
use super::super::{Marker, Primitives, Wholes, rows};
use crate::diagnostic::{Error, Result};
use crate::element::DType;
use crate::flat::{self, Id, Operands};
use crate::graph::{NodeId, Op, Source};
use crate::shape::{self, Pick, Shape};

/// What all the values of a carry have in common.
#[derive(Clone, PartialEq)]
struct CarryType {
    float: DType,
    facts: Option<Facts>,
    /// The bounds have been widened once. The next time they are given up.
    is_widened: bool,
}

/// The shapes of a carry.
struct Growth {
    /// That at the start of the step which is being lowered.
    now: Shape,
    /// What all so far broadcast to.
    widest: Shape,
}

#[derive(Default)]
pub struct Carries {
    types: FxHashMap<NodeId, CarryType>,
    growths: FxHashMap<NodeId, Growth>,
    /// Those whose values are needed. Another only stands by for an inner loop that turns out to have no steps.
    read: FxHashSet<NodeId>,
    /// The marker of each carry, and that of its twin if that is carried too.
    markers: FxHashMap<NodeId, (Id, Option<Id>)>,
    /// The shape that each value had when it was first lowered, if it has been lowered again.
    first_shapes: FxHashMap<NodeId, Shape>,
    /// The values that have grown since.
    grown: FxHashSet<NodeId>,
    /// How often the body of each loop has been given up.
    attempts: FxHashMap<NodeId, usize>,
    /// For each loop that ends before its carries have settled, the shape of each value in its last step.
    last_shapes: FxHashMap<NodeId, FxHashMap<NodeId, Shape>>,
    count: u32,
}

impl CarryType {
    fn of(graph: &Primitives, wholes: &mut Wholes, x: Id) -> CarryType {
        CarryType { float: graph.float_of(x), facts: wholes.facts(graph, x), is_widened: false }
    }

    /// One that has room for the `other` too.
    fn joined(&self, other: &CarryType) -> CarryType {
        let both = self.facts.zip(other.facts);
        let is_wider = both.is_some_and(|(held, new)| !new.lies_in(held));
        let facts = both.map(|(held, new)| held.either(new));
        CarryType {
            float: if other.float == DType::F64 { other.float } else { self.float },
            facts: if is_wider && self.is_widened { facts.map(Facts::unbounded) } else { facts },
            is_widened: self.is_widened || is_wider,
        }
    }
}

impl Carries {
    /// What they have turned out to hold, for a lowering that starts afresh. There the `narrowed` ones take the
    /// shape that they are given.
    pub fn settled(mut self, narrowed: impl Iterator<Item = NodeId>) -> Carries {
        narrowed.for_each(|id| _ = self.growths.remove(&id));
        for shapes in self.last_shapes.values_mut() {
            shapes.retain(|id, _| self.grown.contains(id));
        }
        let Carries { types, growths, last_shapes, .. } = self;
        Carries { types, growths, last_shapes, ..Carries::default() }
    }

    /// Notes that the written value `id` is needed, and so are the carries that it starts from.
    pub fn note_read(&mut self, source: &Source, mut id: NodeId) {
        while source[id].op == Op::Carried && self.read.insert(id) {
            id = source[id].operands[0];
        }
    }

    /// Notes the carries that are needed after their loop has ended, as one that is only collected is. The loop
    /// must know of those by its end.
    pub fn note_late_reads(&mut self, source: &Source, live: &[NodeId]) {
        let mut ended = FxHashSet::default();
        for node in live.iter().map(|&id| &source[id]) {
            for &operand in node.operands.iter().filter(|&operand| ended.contains(operand)) {
                self.note_read(source, operand);
            }
            ended.extend(node.carries().iter().map(|&[carry, _]| carry));
        }
    }

    pub fn were_lowered_again(&self) -> bool {
        !self.first_shapes.is_empty()
    }

    /// The written carry `id`.
    pub fn carried(
        &mut self,
        graph: &mut Primitives,
        wholes: &mut Wholes,
        id: NodeId,
        [first, position]: [Id; 2],
    ) -> Id {
        if rows::count(graph, position) == 0 {
            return first;
        }
        let own = CarryType::of(graph, wholes, first);
        let held = self.types.get(&id).map_or(own.clone(), |known| known.joined(&own));
        let start = Growth { now: graph.shape(first), widest: graph.shape(first) };
        let shape = self.growths.entry(id).or_insert(start).now.clone();
        let mut marker = |graph: &mut Primitives, first: Id| {
            self.count += 1;
            let op = flat::Op::Calculus(Marker::Carried(self.count));
            graph.node(op, smallvec![first, position], shape.clone())
        };
        let number = graph.in_float(first, held.float);
        let number = marker(graph, number);
        let is_inexact = held.facts.is_some_and(|facts| facts.form != Form::Exact);
        let twin = is_inexact.then(|| wholes.twin(graph, first)).map(|twin| marker(graph, twin));
        self.markers.insert(id, (number, twin));
        let facts = held.facts;
        self.types.insert(id, held);
        facts.map_or(number, |facts| wholes.carried(graph, number, facts, twin))
    }

    /// The written loop `of`, whose operands are `x`, unless its body must be lowered again.
    pub fn ended(
        &mut self,
        graph: &mut Primitives,
        wholes: &mut Wholes,
        (source, of): (&Source, NodeId),
        x: &[Id],
    ) -> Result<Option<Id>> {
        let pairs = source[of].carries().iter().zip(x[1..].as_chunks().0);
        let is_needed =
            |written: &[NodeId; 2]| rows::count(graph, x[0]) > 0 && self.read.contains(&written[0]);
        let ends = Vec::from_iter(
            pairs.filter(|it| is_needed(it.0)).map(|(&written, &[_, next])| (written, next)),
        );
        let mut is_settled = self.take_shapes(graph, (source, of), &ends)?;
        for &([carried, _], next) in &ends {
            let joined = self.types[&carried].joined(&CarryType::of(graph, wholes, next));
            is_settled &= self.types.insert(carried, joined.clone()) == Some(joined);
        }
        if !is_settled {
            return Ok(None);
        }
        let mut operands: Operands = smallvec![x[0]];
        for ([carried, _], next) in ends {
            let (number, twin) = self.markers[&carried];
            if graph[number].size() > 0 {
                operands.extend([number, graph[number].operands[0], next]);
                if let Some(twin) = twin {
                    operands.extend([twin, graph[twin].operands[0], wholes.twin(graph, next)]);
                }
            }
        }
        Ok(Some(graph.node(flat::Op::Calculus(Marker::Loop), operands, Shape::new())))
    }

    /// Gives the carries the shapes that the `ends` of a step have, and says whether they had those. Each end is
    /// a carry and its next value as written, and that value.
    fn take_shapes(
        &mut self,
        graph: &Primitives,
        (source, of): (&Source, NodeId),
        ends: &[([NodeId; 2], Id)],
    ) -> Result<bool> {
        let (mut has_grown, mut shrunk) = (false, None);
        for &(written, next) in ends {
            let (Growth { now, widest }, next) = (&self.growths[&written[0]], graph.shape(next));
            let refusal = || change_of_shape(source, written, [widest, &next]);
            let joined = shape::broadcast(widest, &next).ok_or_else(refusal)?;
            match joined == next {
                true => has_grown |= *now != next,
                false => _ = shrunk.get_or_insert_with(refusal),
            }
            self.growths.insert(written[0], Growth { now: next, widest: joined });
        }
        // What has shrunk may grow again with another carry, unless they only hand their shapes around.
        let goes_around = self.attempts.get(&of).is_some_and(|&attempts| attempts > 2 * ends.len());
        shrunk.filter(|_| !has_grown || goes_around).map_or(Ok(!has_grown), Err)
    }

    /// Notes that the `body` of the loop `of`, which has `count` steps, will be lowered again. Each of its
    /// written values comes with the shape that it had.
    pub fn forget(
        &mut self,
        source: &Source,
        (of, count): (NodeId, usize),
        body: FxHashMap<NodeId, Shape>,
    ) {
        for (&id, shape) in &body {
            self.first_shapes.entry(id).or_insert_with(|| shape.clone());
            if source[id].op == Op::Loop {
                source[id].carries().iter().for_each(|[carry, _]| _ = self.growths.remove(carry));
                self.attempts.remove(&id);
                self.last_shapes.remove(&id);
            }
        }
        let attempts = self.attempts.entry(of).or_default();
        *attempts += 1;
        if *attempts == count {
            self.last_shapes.insert(of, body);
        }
    }

    /// `x`, which is the written `value`, without the growth that the loop `of` has too few steps for.
    pub fn as_in_last_step(&self, graph: &mut Primitives, [value, of]: [NodeId; 2], x: Id) -> Id {
        let to = self.last_shapes.get(&of).and_then(|shapes| shapes.get(&value));
        let Some(to) = to.filter(|_| graph[x].size() > 0) else { return x };
        let added = graph[x].shape.len() - to.len();
        let pick = |axis: usize| {
            axis.checked_sub(added).filter(|&own| to[own] > 1).map_or(Pick::fixed(0), Pick::whole)
        };
        graph.view(x, (0..added + to.len()).map(pick).collect(), to)
    }

    /// Notes the `shape` of the written value `id`. A carry is given its last shape from the start, so this
    /// refuses an operation whose first step that would change.
    pub fn check_growth(&mut self, source: &Source, id: NodeId, shape: &[usize]) -> Result<()> {
        if self.first_shapes.get(&id).is_some_and(|first| **first != *shape) {
            self.grown.insert(id);
        }
        let node = &source[id];
        let grown = node.operands.iter().find(|operand| self.grown.contains(operand));
        let Some(grown) = grown.filter(|_| !node.op.follows_broadcasting()) else { return Ok(()) };
        let message = format!(
            "`{}` would see {} with the shape {:?} in the first step of the loop, and with another one later",
            node.op.name(),
            called(source, *grown),
            self.first_shapes[grown],
        );
        Err(shape_error(message).help("give each carried value its whole shape before the loop"))
    }
}

fn called(source: &Source, id: NodeId) -> String {
    source[id].name.as_ref().map_or("a value".to_owned(), |name| format!("`{name}`"))
}

fn change_of_shape(source: &Source, pair: [NodeId; 2], [held, next]: [&Shape; 2]) -> Error {
    let message = format!(
        "{} has the shape {:?} at the start of a step, and {:?} at its end",
        called(source, pair[0]),
        held,
        next
    );
    shape_error(message)
        .at(&source[pair[1]].place)
        .help("what a loop carries may only grow by broadcasting; to keep a value of each step, collect it")
}

impl Op {
    /// Whether to broadcast an operand first only broadcasts the result.
    fn follows_broadcasting(&self) -> bool {
        use Op::*;
        matches!(self, Copy | Unary(_) | Derived(_) | Binary(_) | Compare(_) | And | Or | Not)
            || matches!(self, Where | Clip | Cast(_) | FullLike(_) | StopGradient | Custom | Define)
            || matches!(self, Carried | Loop | Last | Collected { .. })
    }
}
