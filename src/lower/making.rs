//! Arrays that are made from nothing, and numbers that come from shapes.

use super::checks::{broadcast, broadcast_shape, checked, shape_error};
use super::matrices::beside_diagonal;
use super::{Primitives, Wholes, fixed};
use crate::diagnostic::Result;
use crate::flat::{Id, Number};
use crate::graph::{Binary, Comparison, Making, Measure};

pub fn make(graph: &mut Primitives, wholes: &mut Wholes, making: &Making, x: &[Id]) -> Result<Id> {
    match *making {
        Making::Table { ref numbers, ref shape } => {
            let numbers = numbers.iter().map(|&number| Number::new(number)).collect();
            Ok(graph.table(numbers, &checked(shape[..].into())?))
        }
        Making::Full => {
            broadcast(graph, x[0], "the value", &fixed::shape(graph, &x[1..])?, "the array")
        }
        Making::Arange => arange(graph, [x[0], x[1], x[2]]),
        Making::Linspace { has_endpoint } => {
            linspace(graph, wholes, [x[0], x[1]], fixed::count(graph, x[2], "`num`")?, has_endpoint)
        }
        Making::Eye => {
            let sides = [fixed::count(graph, x[0], "`N`")?, fixed::count(graph, x[1], "`M`")?];
            let offset = fixed::whole(graph, x[2], "`k`")?;
            checked(sides[..].into())?;
            Ok(eye(graph, wholes, sides, offset))
        }
        Making::Extents => {
            let extents = fixed::wholes(graph, x, "an extent")?;
            checked(vec![1; extents.len()].into())?;
            Ok(vector(graph, extents.into_iter().map(|extent| extent as f64)))
        }
    }
}

pub fn measure(graph: &mut Primitives, measure: Measure, x: Id) -> Result<Id> {
    let shape = graph.shape(x);
    let number = match measure {
        Measure::Shape => return Ok(vector(graph, shape.iter().map(|&extent| extent as f64))),
        Measure::Size => graph[x].size(),
        Measure::Ndim => shape.len(),
        Measure::Len => {
            *shape.first().ok_or_else(|| shape_error("a single number has no `len`".to_owned()))?
        }
    };
    Ok(graph.parameter(number as f64))
}

/// A vector of parameters.
fn vector(graph: &mut Primitives, numbers: impl Iterator<Item = f64>) -> Id {
    let mut parts = vec![graph.full(0.0, &[0])];
    for number in numbers {
        let parameter = graph.parameter(number);
        parts.push(graph.reshape(parameter, &[1]));
    }
    graph.concat(&parts, 0)
}

pub fn eye(graph: &mut Primitives, wholes: &mut Wholes, sides: [usize; 2], offset: isize) -> Id {
    let [diagonal, column] = beside_diagonal(graph, sides, offset);
    let is_diagonal = wholes.compare(graph, Comparison::Equal, diagonal, column);
    let [one, zero] = [1.0, 0.0].map(|number| graph.constant(number));
    graph.select(is_diagonal, one, zero)
}

fn arange(graph: &mut Primitives, operands @ [start, _, step]: [Id; 3]) -> Result<Id> {
    let [first, stop, distance] =
        operands.map(|x| fixed::number(graph, x, "each argument of `arange` or `range`"));
    let (first, stop, distance) = (first?, stop?, distance?);
    let count = ((stop - first) / distance).ceil();
    if !count.is_finite() {
        return Err(shape_error(format!(
            "a range from {first} to {stop} in steps of {distance} has no length"
        )));
    }
    let count = checked([count as usize][..].into())?[0];
    let positions = graph.positions(count, 0, 1);
    let offsets = graph.binary(Binary::Mul, positions, step);
    Ok(if graph.as_constant(start) == Some(0.0) && distance > 0.0 {
        offsets
    } else {
        graph.binary(Binary::Add, start, offsets)
    })
}

/// The new axis comes before those of the `ends`.
fn linspace(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    ends @ [start, stop]: [Id; 2],
    count: usize,
    has_endpoint: bool,
) -> Result<Id> {
    let mut shape = broadcast_shape(graph, &ends)?;
    shape.insert(0, count);
    let positions = graph.positions(count, 0, checked(shape)?.len());
    let steps = graph.parameter(count.saturating_sub(usize::from(has_endpoint)).max(1) as f64);
    let span = graph.binary(Binary::Sub, stop, start);
    let step = graph.binary(Binary::Div, span, steps);
    let offsets = graph.binary(Binary::Mul, positions, step);
    let points = graph.binary(Binary::Add, start, offsets);
    let is_end = wholes.compare(graph, Comparison::Equal, positions, steps);
    Ok(graph.select(is_end, stop, points))
}
