//! The written operations that repeat elements: `tile`, `repeat` and `pad`.

use super::arrange::flip;
use super::checks::{broadcast, checked, shape_error};
use super::indexing::Index;
use super::{Primitives, Wholes};
use crate::diagnostic::Result;
use crate::flat::{Id, Number};
use crate::graph::{Padding, too_large};
use crate::limits;
use crate::shape::{Pick, Shape};

/// Whether copies follow the whole line along an axis, or each of its elements.
#[derive(Clone, Copy)]
enum Copies {
    OfLine,
    OfElement,
}

fn copied(graph: &mut Primitives, x: Id, axis: usize, count: usize, copies: Copies) -> Result<Id> {
    let mut to = graph.shape(x);
    let mut split = to.clone();
    to[axis] = to[axis].saturating_mul(count);
    let to = checked(to)?;
    let new_axis = match copies {
        Copies::OfLine => axis,
        Copies::OfElement => axis + 1,
    };
    split.insert(new_axis, 1);
    let single = graph.reshape(x, &split);
    split[new_axis] = count;
    let many = graph.broadcast(single, &split);
    Ok(graph.reshape(many, &to))
}

pub fn tile(graph: &mut Primitives, x: Id, counts: &[usize]) -> Result<Id> {
    let mut shape = graph.shape(x);
    shape.insert_many(0, vec![1; counts.len().saturating_sub(shape.len())]);
    let x = graph.reshape(x, &checked(shape.clone())?);
    let mut axes = (0..shape.len()).rev().zip(counts.iter().rev());
    axes.try_fold(x, |x, (axis, &count)| copied(graph, x, axis, count, Copies::OfLine))
}

/// There is one count, or one for each position along `axis`.
pub fn repeat(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    x: Id,
    counts: &[usize],
    axis: usize,
) -> Result<Id> {
    if let [count] = *counts {
        return copied(graph, x, axis, count, Copies::OfElement);
    }
    let shape = graph.shape(x);
    if counts.len() != shape[axis] {
        return Err(shape_error(format!(
            "{} counts do not fit axis {axis} of shape {shape:?}",
            counts.len()
        )));
    }
    let total = counts.iter().copied().fold(0, usize::saturating_add);
    if total > limits::NODES {
        return Err(too_large("the list of repeated positions"));
    }
    let repeated =
        |(at, &count): (usize, &usize)| std::iter::repeat_n(Number::new(at as f64), count);
    let positions = graph.table(counts.iter().enumerate().flat_map(repeated).collect(), &[total]);
    Index::new(graph, positions, &shape, axis)?.take(graph, wholes, x, axis)
}

/// There is one width, one for before and one for after, or two for each axis.
pub fn pad(
    graph: &mut Primitives,
    mut x: Id,
    padding: Padding,
    values: [Id; 2],
    widths: &[usize],
) -> Result<Id> {
    let from = graph.shape(x);
    if ![1, 2, 2 * from.len()].contains(&widths.len()) {
        let error = shape_error(format!("{} widths do not fit shape {from:?}", widths.len()));
        return Err(error.help("give one, a pair `(before, after)`, or a pair for each axis"));
    }
    for value in values {
        broadcast(graph, value, "the padding", &[], "a number")?;
    }
    for axis in 0..from.len() {
        let widths = [0, 1].map(|side| widths[(2 * axis + side) % widths.len()]);
        let mut to = graph.shape(x);
        to[axis] = widths.into_iter().fold(to[axis], usize::saturating_add);
        let border = Border { axis, widths, to: checked(to)? };
        x = match padding {
            _ if widths == [0, 0] => x,
            Padding::Constant => border.filled(graph, x, values),
            _ if from[axis] == 0 => {
                return Err(shape_error(format!(
                    "axis {axis} of shape {from:?} has nothing to pad with"
                )));
            }
            Padding::Edge => {
                let edges = [0, from[axis] - 1].map(|edge| graph.part(x, axis, edge, 1));
                border.filled(graph, x, edges)
            }
            Padding::Wrap => border.periodic(graph, x, x)?,
            Padding::Reflect | Padding::Symmetric => {
                let left_out = usize::from(padding == Padding::Reflect);
                let inner = graph.part(x, axis, left_out, from[axis].saturating_sub(2 * left_out));
                let mirrored = flip(graph, inner, axis);
                let period = graph.concat(&[x, mirrored], axis);
                border.periodic(graph, x, period)?
            }
        };
    }
    Ok(x)
}

/// The padding before and after one axis.
struct Border {
    axis: usize,
    widths: [usize; 2],
    /// The shape with it.
    to: Shape,
}

impl Border {
    fn filled(&self, graph: &mut Primitives, x: Id, values: [Id; 2]) -> Id {
        let is_zero =
            |&value: &Id| graph.as_constant(value).is_some_and(|number| number.to_bits() == 0);
        if values.iter().all(is_zero) && graph[x].size() > 0 {
            let mut picks: Vec<Pick> = (0..self.to.len()).map(Pick::whole).collect();
            picks[self.axis].start = self.widths[0] as isize;
            return graph.embed(x, picks, &self.to);
        }
        let [before, after] = [0, 1].map(|side| {
            let mut shape = self.to.clone();
            shape[self.axis] = self.widths[side];
            graph.broadcast(values[side], &shape)
        });
        graph.concat(&[before, x, after], self.axis)
    }

    /// `x` is the start of the `period`, which goes on for ever both ways.
    fn periodic(&self, graph: &mut Primitives, x: Id, period: Id) -> Result<Id> {
        let Border { axis, widths, .. } = *self;
        let length = graph[period].shape[axis];
        let starts =
            [length - widths[0] % length, graph[x].shape[axis]].map(|start| start % length);
        let mut piece = |side: usize| -> Result<Id> {
            let count = (starts[side] + widths[side]).div_ceil(length);
            let periods = copied(graph, period, axis, count, Copies::OfLine)?;
            Ok(graph.part(periods, axis, starts[side], widths[side]))
        };
        let parts = [piece(0)?, x, piece(1)?];
        Ok(graph.concat(&parts, axis))
    }
}
