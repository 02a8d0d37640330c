//! The written operations of a loop. As in `vmap`, the body is lowered for one step, which an index picks.
//!
//! What a carry holds is known only at the end of the body. If that is more than was assumed, the body is
//! lowered again.

mod tracks;
mod windows;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::checks::{check_indexed_extent, checked, shape_error};
use super::wholes::{Facts, Form};
use super::{Marker, Primitives, Wholes, rows};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::DType;
use crate::flat::{self, Id, Leaf, Operands};
use crate::graph::{Node, NodeId, Op, Source};
use crate::shape::{self, Shape};
pub use tracks::Survey;
pub use windows::Windows;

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
    pub fn settled(mut self, narrowed: &[NodeId]) -> Carries {
        narrowed.iter().for_each(|&id| _ = self.types.entry(id).and_modify(|it| it.shape.clear()));
        Carries { types: self.types, ..Carries::default() }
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

    /// Notes that the written value `id`, which has this shape, will be lowered again.
    pub fn forget(&mut self, id: NodeId, shape: &[usize]) {
        self.first_shapes.entry(id).or_insert_with(|| shape.into());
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
        .help("what a loop carries may only grow by broadcasting; collect values with `append`")
}

/// As many steps as the shortest of the `arrays` has rows. If it `is_strict`, all have as many.
pub fn count(graph: &Primitives, arrays: &[Id], is_strict: bool) -> Result<usize> {
    let first = &graph[arrays[0]].shape;
    let mut count = usize::MAX;
    for shape in arrays.iter().map(|&array| &graph[array].shape) {
        let Some(&rows) = shape.first() else {
            return Err(shape_error("a loop cannot run over a value with no axes".to_owned())
                .help("for a number of steps, loop over `range(n)`"));
        };
        if is_strict && rows != first[0] {
            return Err(shape_error(format!(
                "`scan` runs along first axes of one extent, but has shapes {first:?} and {shape:?}"
            )));
        }
        count = count.min(rows);
    }
    check_indexed_extent(count).map(|()| count).map_err(|_| {
        let message = format!("a loop is limited to {} steps, not {count}", u32::MAX);
        Error::new(ErrorKind::Limit, message)
    })
}

/// The row of `x` for a step. That of a range is computed, and so takes no memory.
pub fn row(graph: &mut Primitives, x: Id, position: Id) -> Id {
    let count = rows::count(graph, position);
    let computed = (count > 0).then(|| of_range(graph, x, position, 2)).flatten();
    computed.unwrap_or_else(|| {
        let x = graph.part(x, 0, 0, count);
        rows::row(graph, x, position)
    })
}

/// `x` at `position`, if at most `depth` operations make it of the positions and of numbers.
fn of_range(graph: &mut Primitives, x: Id, position: Id, depth: usize) -> Option<Id> {
    let node = graph[x].clone();
    if node.op == flat::Op::Leaf(Leaf::Positions) {
        return Some(position);
    }
    let (flat::Op::Map(map), 1..) = (node.op, depth) else { return None };
    let operand = |x: Id| match graph[x].shape.is_empty() {
        true => graph[x].op.filling().map(|_| x),
        false => of_range(graph, x, position, depth - 1),
    };
    let operands: Operands = node.operands.into_iter().map(operand).collect::<Option<_>>()?;
    Some(graph.map(map, &operands))
}

/// `x` are a value, its loop, and any earlier value.
pub fn last(graph: &mut Primitives, x: &[Id]) -> Result<Id> {
    if steps(graph, x[1]) > 0 {
        return Ok(graph.node(flat::Op::Calculus(Marker::Last), x[..2].into(), graph.shape(x[0])));
    }
    x.get(2).copied().ok_or_else(|| {
        shape_error("this is given a value only in a loop that has no steps".to_owned())
            .help("give it one before the loop")
    })
}

pub fn collected(graph: &mut Primitives, [value, of]: [Id; 2], is_joined: bool) -> Result<Id> {
    let shape = checked([&[steps(graph, of)], &graph[value].shape[..]].concat().into())?;
    let rows =
        graph.node(flat::Op::Calculus(Marker::Collected), smallvec![value, of], shape.clone());
    match (is_joined, &shape[..]) {
        (false, _) => Ok(rows),
        (true, [count, each, rest @ ..]) => {
            Ok(graph.reshape(rows, &[&[count * each], rest].concat()))
        }
        (true, _) => Err(shape_error("values with no axes cannot be joined".to_owned())),
    }
}

fn steps(graph: &Primitives, of: Id) -> usize {
    rows::count(graph, graph[of].operands[0])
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
