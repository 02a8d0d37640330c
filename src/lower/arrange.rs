//! The written operations that rearrange elements.

use super::Primitives;
use super::checks::{axes_of, axis_of, checked, from_either_end, shape_error};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::Id;
use crate::graph::Subscript;
use crate::shape::{Pick, Picks, Shape};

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

pub fn subscript(graph: &mut Primitives, x: Id, items: &[Subscript]) -> Result<Id> {
    let from = graph.shape(x);
    let used = items
        .iter()
        .filter(|item| !matches!(item, Subscript::NewAxis | Subscript::Ellipsis))
        .count();
    let ellipses = items.iter().filter(|&&item| item == Subscript::Ellipsis).count();
    if used > from.len() {
        return Err(shape_error(format!("{used} subscripts are too many for shape {from:?}")));
    }
    if ellipses > 1 {
        return Err(Error::new(ErrorKind::Program, "a subscript can hold only one `...`"));
    }
    let mut picks = Picks::new();
    let mut to = Shape::new();
    let implied: &[Subscript] = if ellipses == 0 { &[Subscript::Ellipsis] } else { &[] };
    for &item in items.iter().chain(implied) {
        let axis = picks.len();
        match item {
            Subscript::NewAxis => to.push(1),
            Subscript::Ellipsis => {
                for &extent in &from[axis..][..from.len() - used] {
                    picks.push(Pick::whole(to.len()));
                    to.push(extent);
                }
            }
            Subscript::Element(position) => picks.push(element(position, axis, &from)?),
            Subscript::Slice { start, stop, step } => {
                let (start, length) = slice(start, stop, step, from[axis]);
                let step = if length > 1 { step } else { 1 };
                picks.push(Pick { axis: Some(to.len()), start, step });
                to.push(length);
            }
        }
    }
    Ok(graph.view(x, picks, &checked(to)?))
}

fn element(position: isize, axis: usize, shape: &[usize]) -> Result<Pick> {
    let Some(found) = from_either_end(position, shape[axis]) else {
        let message =
            format!("index {position} is out of range for axis {axis} of shape {shape:?}");
        return Err(shape_error(message));
    };
    Ok(Pick::fixed(found as isize))
}

/// The start and length of a slice of an axis, as Python clamps them. `step` is not 0.
fn slice(start: Option<isize>, stop: Option<isize>, step: isize, extent: usize) -> (isize, usize) {
    let extent = extent as isize;
    let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
    let clamp = |bound: isize| (if bound < 0 { bound + extent } else { bound }).clamp(low, high);
    let start = start.map_or(if step > 0 { low } else { high }, clamp);
    let stop = stop.map_or(if step > 0 { high } else { low }, clamp);
    let span = ((stop - start) * step.signum()).max(0) as usize;
    (start, span.div_ceil(step.unsigned_abs()))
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
