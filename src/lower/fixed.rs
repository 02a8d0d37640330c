//! The operands that must be known before anything runs, since shapes depend on them.

use super::checks::{checked, shape_error};
use super::{Marker, Primitives};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::index::{self, Shown};
use crate::flat::{Id, Leaf, Linear, Op};
use crate::limits;
use crate::shape::{self, Shape};

/// The most nodes that are visited for one number. Arithmetic on single numbers has been folded already,
/// so only that on whole shapes needs any.
const MOST_VISITS: usize = 200;

/// The value of `x`, if it is one number that follows from constants and shapes.
pub fn scalar(graph: &Primitives, x: Id) -> Option<f64> {
    graph[x].shape.is_empty().then(|| element(graph, x, &[], &mut { MOST_VISITS }))?
}

/// `x` as a sum of multiples of the values that are not fixed.
pub fn linear(graph: &Primitives, x: Id) -> Linear {
    graph.linear(x, &|id| scalar(graph, id))
}

/// Messages call `x` by `what`.
pub fn number(graph: &Primitives, x: Id, what: &str) -> Result<f64> {
    scalar(graph, x).ok_or_else(|| not_fixed(what))
}

pub fn whole(graph: &Primitives, x: Id, what: &str) -> Result<isize> {
    as_whole(number(graph, x, what)?, what)
}

pub fn count(graph: &Primitives, x: Id, what: &str) -> Result<usize> {
    as_count(whole(graph, x, what)?, what)
}

/// All that a list of numbers and vectors holds.
pub fn wholes(graph: &Primitives, list: &[Id], what: &str) -> Result<Vec<isize>> {
    let mut found = Vec::new();
    for &x in list {
        let shape = &graph[x].shape;
        if found.len() + graph[x].size() > limits::NODES {
            let message =
                format!("{what} is given more numbers than the limit of {}", limits::NODES);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        if shape.len() > 1 {
            return Err(shape_error(format!(
                "{what} cannot come from an array of shape {shape:?}"
            )));
        }
        for at in 0..graph[x].size() {
            let number = element(graph, x, &index::unravel(at, shape), &mut { MOST_VISITS });
            found.push(as_whole(number.ok_or_else(|| not_fixed(what))?, what)?);
        }
    }
    Ok(found)
}

pub fn counts(graph: &Primitives, list: &[Id], what: &str) -> Result<Vec<usize>> {
    wholes(graph, list, what)?.into_iter().map(|whole| as_count(whole, what)).collect()
}

pub fn shape(graph: &Primitives, list: &[Id]) -> Result<Shape> {
    checked(counts(graph, list, "an extent")?.into())
}

pub fn as_whole(number: f64, what: &str) -> Result<isize> {
    if number.fract() != 0.0 {
        return Err(shape_error(format!("{what} must be a whole number, not {number:?}")));
    }
    if number.abs() >= isize::MAX as f64 {
        return Err(Error::new(ErrorKind::Limit, format!("{what} is too large: {number:e}")));
    }
    Ok(number as isize)
}

fn as_count(whole: isize, what: &str) -> Result<usize> {
    whole.try_into().map_err(|_| shape_error(format!("{what} cannot be negative: {whole}")))
}

fn not_fixed(what: &str) -> Error {
    let message =
        format!("{what} must be a number that is fixed in the text or follows from a shape");
    Error::new(ErrorKind::Program, message)
        .help("the values of inputs and counters cannot decide a shape, but `x.shape[0]` can")
}

fn element(graph: &Primitives, x: Id, position: &[usize], visits: &mut usize) -> Option<f64> {
    *visits = visits.checked_sub(1)?;
    let node = &graph[x];
    let mut broadcast = |operand: Id| {
        let picks = shape::aligned(&graph[operand].shape, position.len());
        element(graph, operand, &index::picked(&picks, position), visits)
    };
    match node.op {
        Op::Leaf(Leaf::Constant(number) | Leaf::Parameter(number)) => Some(number.get()),
        Op::Leaf(Leaf::Table(ref numbers)) => {
            Some(numbers[index::ravel(position, &node.shape)].get())
        }
        Op::Leaf(Leaf::Positions) => Some(position[0] as f64),
        Op::Map(map) => {
            let mut numbers = [0.0; 3];
            for (number, &operand) in numbers.iter_mut().zip(&node.operands) {
                *number = broadcast(operand)?;
            }
            map.of_numbers(numbers)
        }
        Op::Calculus(Marker::Target(_) | Marker::Stop | Marker::Whole(_) | Marker::Alias) => {
            broadcast(node.operands[0])
        }
        Op::Move(_) => match node.shown_at(&graph.nodes, position)? {
            Shown::Element(operand, inner) => element(graph, operand, &inner, visits),
            Shown::Gap => Some(0.0),
        },
        Op::Leaf(Leaf::Input(_))
        | Op::Fold(_)
        | Op::Matmul
        | Op::Routine(_)
        | Op::Loop(_)
        | Op::Calculus(_) => None,
    }
}
