//! The written operations that rearrange elements.

use super::checks::{
    axes_of, axis_of, broadcast, checked, from_either_end, line_axis, shape_error,
};
use super::{Primitives, Wholes, fixed, repeating};
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::graph::Arranging;
use crate::shape::{self, Shape};

pub fn arrange(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    arranging: &Arranging,
    operands: &[Id],
) -> Result<Id> {
    let (x, rest) = (operands[0], &operands[1..]);
    let from = graph.shape(x);
    match *arranging {
        Arranging::Reshape => reshape(graph, x, &fixed::wholes(graph, rest, "an extent")?),
        Arranging::BroadcastTo => {
            broadcast(graph, x, "the array", &fixed::shape(graph, rest)?, "the result")
        }
        Arranging::Flip(ref axes) => {
            let axes =
                axes.as_ref().map_or(Ok((0..from.len()).collect()), |axes| axes_of(axes, &from))?;
            Ok(axes.into_iter().fold(x, |x, axis| flip(graph, x, axis)))
        }
        Arranging::Roll(ref axes) => {
            roll(graph, x, &fixed::wholes(graph, rest, "a shift")?, axes.as_deref())
        }
        Arranging::Pad(padding) => {
            let widths = fixed::counts(graph, &rest[2..], "the width of padding")?;
            repeating::pad(graph, x, padding, [rest[0], rest[1]], &widths)
        }
        Arranging::Tile => {
            repeating::tile(graph, x, &fixed::counts(graph, rest, "a count of tiles")?)
        }
        Arranging::Repeat(axis) => {
            let (x, axis) = line_axis(graph, x, axis)?;
            repeating::repeat(
                graph,
                wholes,
                x,
                &fixed::counts(graph, rest, "a count of repeats")?,
                axis,
            )
        }
        Arranging::Squeeze(None) => Ok(graph.reshape(x, &shape::squeeze(&from))),
        Arranging::Squeeze(Some(ref axes)) => squeeze(graph, x, axes),
        Arranging::ExpandDims(ref axes) => expand_dims(graph, x, axes),
        Arranging::Swapaxes(a, b) => {
            let mut order: Shape = (0..from.len()).collect();
            order.swap(axis_of(a, &from)?, axis_of(b, &from)?);
            Ok(graph.transpose(x, &order))
        }
        Arranging::Moveaxis { ref from, ref to } => moveaxis(graph, x, from, to),
        Arranging::JoinRows(axis) => {
            let mut to = Shape::from_slice(from.get(1..).unwrap_or_default());
            let axis = axis_of(axis, &to)?;
            to[axis] *= from[0];
            let rows = graph.move_axis(x, 0, axis);
            Ok(graph.reshape(rows, &to))
        }
        Arranging::Unpack { count, .. } if from.first() != Some(&count) => Err(shape_error(
            format!("cannot unpack an array of shape {from:?} into {count} values"),
        )),
        Arranging::Unpack { position, .. } => {
            let part = graph.part(x, 0, position, 1);
            Ok(graph.reshape(part, &from[1..]))
        }
    }
}

pub fn flip(graph: &mut Primitives, x: Id, axis: usize) -> Id {
    let extent = graph[x].shape[axis];
    graph.stepped_part(x, axis, extent.saturating_sub(1), -1, extent)
}

fn roll(graph: &mut Primitives, mut x: Id, shifts: &[isize], axes: Option<&[isize]>) -> Result<Id> {
    let Some(axes) = axes else {
        let (line, _) = line_axis(graph, x, None)?;
        let rolled = roll(graph, line, shifts, Some(&[0]))?;
        return Ok(graph.reshape(rolled, &graph.shape(x)));
    };
    let misfit = || shape_error(format!("{} shifts do not fit {} axes", shifts.len(), axes.len()));
    let count = shape::broadcast(&[shifts.len()], &[axes.len()]).ok_or_else(misfit)?[0];
    let from = graph.shape(x);
    let mut totals = vec![0; from.len()];
    for (&shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(count) {
        let axis = axis_of(axis, &from)?;
        let extent = from[axis].max(1);
        totals[axis] = (totals[axis] + shift.rem_euclid(extent as isize) as usize) % extent;
    }
    for (axis, moved) in totals.into_iter().enumerate().filter(|&(_, moved)| moved > 0) {
        let extent = from[axis];
        let parts =
            [graph.part(x, axis, extent - moved, moved), graph.part(x, axis, 0, extent - moved)];
        x = graph.concat(&parts, axis);
    }
    Ok(x)
}

fn squeeze(graph: &mut Primitives, x: Id, axes: &[isize]) -> Result<Id> {
    let from = graph.shape(x);
    let axes = axes_of(axes, &from)?;
    if let Some(long) = axes.iter().find(|&&axis| from[axis] != 1) {
        return Err(shape_error(format!(
            "axis {long} of shape {from:?} cannot be squeezed, as its extent is not 1"
        )));
    }
    let kept: Shape =
        (0..from.len()).filter(|axis| !axes.contains(axis)).map(|axis| from[axis]).collect();
    Ok(graph.reshape(x, &kept))
}

fn expand_dims(graph: &mut Primitives, x: Id, axes: &[isize]) -> Result<Id> {
    let mut to = graph.shape(x);
    let widened = checked([&to[..], &vec![1; axes.len()]].concat().into())?;
    let mut axes = axes_of(axes, &widened)?;
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| to.insert(axis, 1));
    Ok(graph.reshape(x, &to))
}

pub fn moveaxis(graph: &mut Primitives, x: Id, from: &[isize], to: &[isize]) -> Result<Id> {
    let shape = graph.shape(x);
    let (from, to) = (axes_of(from, &shape)?, axes_of(to, &shape)?);
    if from.len() != to.len() {
        return Err(shape_error(format!("cannot move {} axes to {} places", from.len(), to.len())));
    }
    let mut order: Vec<usize> = (0..shape.len()).filter(|axis| !from.contains(axis)).collect();
    let mut moves: Vec<(usize, usize)> = to.into_iter().zip(from).collect();
    moves.sort_unstable();
    moves.into_iter().for_each(|(place, axis)| order.insert(place, axis));
    Ok(graph.transpose(x, &order))
}

pub fn reshape(graph: &mut Primitives, x: Id, extents: &[isize]) -> Result<Id> {
    let from = graph.shape(x);
    let size = graph[x].size();
    let misfit = || shape_error(format!("cannot reshape {from:?} into {extents:?}"));
    if extents.iter().any(|&extent| extent < -1)
        || extents.iter().filter(|&&extent| extent == -1).count() > 1
    {
        return Err(misfit().help("one extent may be -1, and the others cannot be negative"));
    }
    let mut to = checked(extents.iter().map(|extent| extent.unsigned_abs()).collect())?;
    if let Some(free) = extents.iter().position(|&extent| extent == -1) {
        to[free] = size.checked_div(to.iter().product()).ok_or_else(misfit)?;
    }
    if to.iter().product::<usize>() != size {
        return Err(misfit());
    }
    Ok(graph.reshape(x, &to))
}

pub fn transpose(graph: &mut Primitives, x: Id, axes: Option<&[isize]>) -> Result<Id> {
    let from = graph.shape(x);
    let order = match axes {
        None => (0..from.len()).rev().collect(),
        Some(axes) if axes.len() == from.len() => axes_of(axes, &from)?,
        Some(axes) => {
            return Err(shape_error(format!(
                "axes {axes:?} do not name each axis of shape {from:?}"
            )));
        }
    };
    Ok(graph.transpose(x, &order))
}

pub fn concat(graph: &mut Primitives, parts: &[Id], axis: isize) -> Result<Id> {
    let mut joined = graph.shape(parts[0]);
    let axis = axis_of(axis, &joined)?;
    for &part in &parts[1..] {
        let next = &graph[part].shape;
        if next.len() != joined.len()
            || (0..next.len()).any(|other| other != axis && next[other] != joined[other])
        {
            let first = &graph[parts[0]].shape;
            return Err(shape_error(format!(
                "cannot concatenate shapes {first:?} and {next:?} along axis {axis}"
            )));
        }
        joined[axis] = joined[axis].saturating_add(next[axis]);
    }
    checked(joined)?;
    Ok(graph.concat(parts, axis))
}

pub fn stack(graph: &mut Primitives, parts: &[Id], axis: isize) -> Result<Id> {
    let mut slab = graph.shape(parts[0]);
    if let Some(&odd) = parts.iter().find(|&&part| graph[part].shape != slab) {
        return Err(shape_error(format!(
            "cannot stack shapes {slab:?} and {:?}",
            graph[odd].shape
        )));
    }
    let outside =
        || shape_error(format!("axis {axis} is out of range for a stack of shape {slab:?}"));
    let axis = from_either_end(axis, slab.len() + 1).ok_or_else(outside)?;
    slab.insert(axis, 1);
    let slabs: Vec<Id> = parts.iter().map(|&part| graph.reshape(part, &slab)).collect();
    concat(graph, &slabs, axis as isize)
}
