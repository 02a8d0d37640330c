//! The written operations of a loop. As in `vmap`, the body is lowered for one step, which an index picks.

mod carries;
mod idle;
mod tracks;
mod windows;

use smallvec::smallvec;

use super::checks::{check_indexed_extent, checked, shape_error};
use super::{Marker, Primitives, rows};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{self, Id, Leaf, Move, Operands, Routine};
use crate::graph::Binary;
pub use carries::Carries;
pub use idle::{Idle, Standing};
pub use tracks::Survey;
pub use windows::Windows;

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
    if count == 0 && graph[x].shape.len() == 1 {
        // A constant would be held to the extent of whatever it indexes.
        let zero = graph.constant(0.0);
        return graph.routine(Routine::Check { axis: 0, extent: 1, aligned: 0 }, &[zero], &[]);
    }
    let computed = (count > 0).then(|| of_range(graph, x, position, 4)).flatten();
    computed.unwrap_or_else(|| {
        let x = graph.part(x, 0, 0, count);
        rows::row(graph, x, position)
    })
}

/// The vector `x` at `position`, if at most `depth` operations make it of the positions and of numbers.
fn of_range(graph: &mut Primitives, x: Id, position: Id, depth: usize) -> Option<Id> {
    let node = Some(graph[x].clone()).filter(|node| node.shape.len() == 1)?;
    if node.op == flat::Op::Leaf(Leaf::Positions) {
        return Some(position);
    }
    let depth = depth.checked_sub(1)?;
    if let flat::Op::Move(Move::View(picks)) = &node.op {
        let [pick] = **picks else { return None };
        let offset = graph.with_number(Binary::Mul, pick.axis.map(|_| pick.step as f64)?, position);
        let place = graph.with_number(Binary::Add, pick.start as f64, offset);
        return of_range(graph, node.operands[0], place, depth);
    }
    let flat::Op::Map(map) = node.op else { return None };
    let operand = |x: Id| match graph[x].shape.is_empty() {
        true => graph[x].op.filling().map(|_| x),
        false => of_range(graph, x, position, depth),
    };
    let operands: Operands = node.operands.into_iter().map(operand).collect::<Option<_>>()?;
    Some(graph.map(map, &operands))
}

/// `x` are a value, its loop, and any earlier value. [`Idle`] knows where there is none at all.
pub fn last(graph: &mut Primitives, x: &[Id]) -> Id {
    if steps(graph, x[1]) > 0 {
        return graph.node(flat::Op::Calculus(Marker::Last), x[..2].into(), graph.shape(x[0]));
    }
    x.get(2).copied().unwrap_or_else(|| graph.constant(0.0))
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

/// How many the loop `of` has.
pub fn steps(graph: &Primitives, of: Id) -> usize {
    rows::count(graph, graph[of].operands[0])
}
