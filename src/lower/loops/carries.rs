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
use crate::graph::{Node, NodeId, Op, Source};
use crate::shape::{self, Pick, Shape};

/// What all the values of a carry have in common.
#[derive(Clone, PartialEq)]
struct CarryType {
    shape: Shape,
    float: DType,
    facts: Option<Facts>,
    /// The bounds have been widened once. The next time they are given up.
    is_widened: bool,
}

#[derive(Default)]
pub struct Carries {
    types: FxHashMap<NodeId, CarryType>,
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
        let (shape, float) = (graph.shape(x), graph.float_of(x));
        CarryType { shape, float, facts: wholes.facts(graph, x), is_widened: false }
    }

    /// One that has room for the `other` too, unless their shapes do not broadcast.
    fn joined(&self, other: &CarryType) -> Option<CarryType> {
        let both = self.facts.zip(other.facts);
        let is_wider = both.is_some_and(|(held, new)| !new.lies_in(held));
        let facts = both.map(|(held, new)| held.either(new));
        Some(CarryType {
            shape: shape::broadcast(&self.shape, &other.shape)?,
            float: if other.float == DType::F64 { other.float } else { self.float },
            facts: if is_wider && self.is_widened { facts.map(Facts::unbounded) } else { facts },
            is_widened: self.is_widened || is_wider,
        })
    }
}

impl Carries {
    /// What they have turned out to hold, for a lowering that starts afresh. There the `narrowed` ones take the
    /// shape that they are given.
    pub fn settled(mut self, narrowed: impl Iterator<Item = NodeId>) -> Carries {
        narrowed.for_each(|id| self.forget_shape(id));
        for shapes in self.last_shapes.values_mut() {
            shapes.retain(|id, _| self.grown.contains(id));
        }
        Carries { types: self.types, last_shapes: self.last_shapes, ..Carries::default() }
    }

    fn forget_shape(&mut self, carried: NodeId) {
        self.types.entry(carried).and_modify(|held| held.shape.clear());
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
        let held = self.types.get(&id).and_then(|known| known.joined(&own)).unwrap_or(own);
        let mut marker = |graph: &mut Primitives, first: Id| {
            self.count += 1;
            let op = flat::Op::Calculus(Marker::Carried(self.count));
            graph.node(op, smallvec![first, position], held.shape.clone())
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

    /// The written loop `node`, whose operands are `x`, unless its body must be lowered again.
    pub fn ended(
        &mut self,
        graph: &mut Primitives,
        wholes: &mut Wholes,
        (source, node): (&Source, &Node),
        x: &[Id],
    ) -> Result<Option<Id>> {
        let mut operands: Operands = smallvec![x[0]];
        let (mut is_settled, mut shrunk) = (true, None);
        let pairs = node.operands[1..].chunks(2).zip(x[1..].chunks(2));
        for (written, lowered) in pairs.filter(|_| rows::count(graph, x[0]) > 0).collect::<Vec<_>>()
        {
            let (held, next) = (&self.types[&written[0]], CarryType::of(graph, wholes, lowered[1]));
            let refusal = || change_of_shape(source, written, [held, &next]);
            let joined = held.joined(&next).ok_or_else(refusal)?;
            if joined.shape != next.shape {
                shrunk.get_or_insert_with(refusal);
            }
            is_settled &= joined == *held;
            self.types.insert(written[0], joined);
            let (number, twin) = self.markers[&written[0]];
            if is_settled && graph[number].size() > 0 {
                operands.extend([number, graph[number].operands[0], lowered[1]]);
                if let Some(twin) = twin {
                    operands.extend([
                        twin,
                        graph[twin].operands[0],
                        wholes.twin(graph, lowered[1]),
                    ]);
                }
            }
        }
        // Until then, what it shrinks to may yet grow.
        shrunk.filter(|_| is_settled).map_or(Ok(()), Err)?;
        Ok(is_settled.then(|| graph.node(flat::Op::Calculus(Marker::Loop), operands, Shape::new())))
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
                source[id].operands[1..].iter().step_by(2).for_each(|&it| self.forget_shape(it));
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
            "`{}` would see {} with the shape {:?} in the first step of the loop, and with a larger one later",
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

fn change_of_shape(source: &Source, pair: &[NodeId], [held, next]: [&CarryType; 2]) -> Error {
    let message = format!(
        "{} has the shape {:?} at the start of a step, and {:?} at its end",
        called(source, pair[0]),
        held.shape,
        next.shape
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
