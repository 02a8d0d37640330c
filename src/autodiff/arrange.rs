//! The written operations that rearrange or combine elements: checks their shapes, and lowers them.

use smallvec::smallvec;

use super::calculus::{Calculus, Tape};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{Id, Op, Pick, Picks, Shape, shape};
use crate::graph::{Binary, Fold, Subscript};
use crate::limits;

pub fn shape_error(message: String) -> Error {
    Error::new(ErrorKind::Shape, message)
}

/// Refuses a shape that is past the limits.
pub fn checked(shape: Shape) -> Result<Shape> {
    if shape.len() > limits::RANK {
        let message =
            format!("a rank of {} is past the limit of {} axes", shape.len(), limits::RANK);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    match shape.iter().try_fold(1usize, |size, &extent| size.checked_mul(extent.max(1))) {
        Some(size) if size <= limits::ELEMENTS => Ok(shape),
        _ => {
            Err(Error::new(ErrorKind::Limit, format!("the shape {shape:?} has too many elements")))
        }
    }
}

/// A position among `count`, where a negative one counts from the end.
fn wrap(position: isize, count: usize) -> Option<usize> {
    let wrapped = if position < 0 { position.checked_add_unsigned(count)? } else { position };
    usize::try_from(wrapped).ok().filter(|&wrapped| wrapped < count)
}

pub fn axis_of(axis: isize, shape: &[usize]) -> Result<usize> {
    wrap(axis, shape.len())
        .ok_or_else(|| shape_error(format!("axis {axis} is out of range for shape {shape:?}")))
}

/// Several axes, none of them twice.
pub fn axes_of(axes: &[isize], shape: &[usize]) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &given in axes {
        let axis = axis_of(given, shape)?;
        if found.contains(&axis) {
            return Err(shape_error(format!("axis {given} of shape {shape:?} is named twice")));
        }
        found.push(axis);
    }
    Ok(found)
}

/// The start and length of a slice of an axis, as Python clamps them.
fn slice(start: Option<isize>, stop: Option<isize>, step: isize, extent: usize) -> (isize, usize) {
    let extent = extent as isize;
    let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
    let clamp = |bound: isize| (if bound < 0 { bound + extent } else { bound }).clamp(low, high);
    let start = start.map_or(if step > 0 { low } else { high }, clamp);
    let stop = stop.map_or(if step > 0 { high } else { low }, clamp);
    let span = ((stop - start) * step.signum()).max(0) as usize;
    (start, span.div_ceil(step.unsigned_abs()))
}

impl Tape {
    /// The shape that the operands broadcast to.
    pub fn broadcast_shape(&self, operands: &[Id]) -> Result<Shape> {
        let mut common = Shape::new();
        for &id in operands {
            let own = &self[id].shape;
            common = shape::broadcast(&common, own).ok_or_else(|| {
                shape_error(format!("shapes {common:?} and {own:?} do not broadcast together"))
            })?;
        }
        checked(common)
    }

    /// Broadcasts `x`, which messages call `role`, to the shape of `owner`.
    pub fn broadcast_checked(
        &mut self,
        x: Id,
        role: &str,
        to: &[usize],
        owner: &str,
    ) -> Result<Id> {
        let own = &self[x].shape;
        if shape::broadcast(own, to).as_deref() != Some(to) {
            let message = format!(
                "{role} has shape {own:?}, which does not broadcast to the shape {to:?} of {owner}"
            );
            return Err(shape_error(message));
        }
        Ok(self.broadcast(x, to))
    }

    pub fn reshape_checked(&mut self, x: Id, extents: &[isize]) -> Result<Id> {
        let (from, size) = (self.shape(x), self[x].size());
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
        Ok(self.reshape(x, &to))
    }

    pub fn transpose_checked(&mut self, x: Id, axes: Option<&[isize]>) -> Result<Id> {
        let from = self.shape(x);
        let order = match axes {
            None => (0..from.len()).rev().collect(),
            Some(axes) if axes.len() == from.len() => axes_of(axes, &from)?,
            Some(axes) => {
                return Err(shape_error(format!(
                    "axes {axes:?} do not name each axis of shape {from:?}"
                )));
            }
        };
        Ok(self.transpose(x, &order))
    }

    pub fn subscript(&mut self, x: Id, items: &[Subscript]) -> Result<Id> {
        let from = self.shape(x);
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
        let (mut picks, mut to) = (Picks::new(), Shape::new());
        for &item in items.iter().chain((ellipses == 0).then_some(&Subscript::Ellipsis)) {
            let axis = picks.len();
            match item {
                Subscript::NewAxis => to.push(1),
                Subscript::Ellipsis => {
                    for &extent in &from[axis..][..from.len() - used] {
                        picks.push(Pick::whole(to.len()));
                        to.push(extent);
                    }
                }
                Subscript::Element(position) => {
                    let outside = || {
                        shape_error(format!(
                            "index {position} is out of range for axis {axis} of shape {from:?}"
                        ))
                    };
                    picks.push(Pick::fixed(
                        wrap(position, from[axis]).ok_or_else(outside)? as isize
                    ));
                }
                Subscript::Slice { step: 0, .. } => {
                    return Err(Error::new(ErrorKind::Program, "the step of a slice cannot be 0"));
                }
                Subscript::Slice { start, stop, step } => {
                    let (start, length) = slice(start, stop, step, from[axis]);
                    picks.push(Pick {
                        axis: Some(to.len()),
                        start,
                        step: if length > 1 { step } else { 1 },
                    });
                    to.push(length);
                }
            }
        }
        Ok(self.view(x, picks, &checked(to)?))
    }

    pub fn concat_checked(&mut self, parts: &[Id], axis: isize) -> Result<Id> {
        let mut joined = self.shape(parts[0]);
        let axis = axis_of(axis, &joined)?;
        for &part in &parts[1..] {
            let own = &self[part].shape;
            if own.len() != joined.len()
                || (0..own.len()).any(|other| other != axis && own[other] != joined[other])
            {
                let first = &self[parts[0]].shape;
                return Err(shape_error(format!(
                    "cannot concatenate shapes {first:?} and {own:?} along axis {axis}"
                )));
            }
            joined[axis] = joined[axis].saturating_add(own[axis]);
        }
        checked(joined)?;
        Ok(self.concat(parts, axis))
    }

    pub fn stack(&mut self, parts: &[Id], axis: isize) -> Result<Id> {
        let mut slab = self.shape(parts[0]);
        if let Some(&odd) = parts.iter().find(|&&part| self[part].shape != slab) {
            return Err(shape_error(format!(
                "cannot stack shapes {slab:?} and {:?}",
                self[odd].shape
            )));
        }
        let outside =
            || shape_error(format!("axis {axis} is out of range for a stack of shape {slab:?}"));
        let axis = wrap(axis, slab.len() + 1).ok_or_else(outside)?;
        slab.insert(axis, 1);
        let slabs: Vec<Id> = parts.iter().map(|&part| self.reshape(part, &slab)).collect();
        self.concat_checked(&slabs, axis as isize)
    }

    /// `a @ b` with NumPy's rules for vectors and leading axes.
    pub fn matmul_checked(&mut self, a: Id, b: Id) -> Result<Id> {
        let (left, right) = (self.shape(a), self.shape(b));
        let misfit =
            || shape_error(format!("cannot multiply shapes {left:?} and {right:?} with `@`"));
        let (left_batch, m, depth) = match *left {
            [] => return Err(misfit()),
            [depth] => (&[][..], None, depth),
            [ref batch @ .., m, depth] => (batch, Some(m), depth),
        };
        let (right_batch, n) = match *right {
            [own] if own == depth => (&[][..], None),
            [ref batch @ .., own, n] if own == depth => (batch, Some(n)),
            _ => return Err(misfit()),
        };
        let batch = shape::broadcast(left_batch, right_batch).ok_or_else(misfit)?;
        let join = |batch: &[usize], rest: &[usize]| -> Shape {
            batch.iter().chain(rest).copied().collect()
        };
        let (rows, columns) = (m.unwrap_or(1), n.unwrap_or(1));
        checked(join(&batch, &[rows * depth.max(1), columns]))?;
        let product = if rows.min(depth).min(columns) <= 1 {
            // With a vector on either side this is a sum of products, which fuses with its neighbours.
            let a = self.reshape(a, &join(left_batch, &[rows, depth, 1]));
            let b = self.reshape(b, &join(right_batch, &[1, depth, columns]));
            let terms = self.binary(Binary::Mul, a, b);
            self.reduce(Fold::Sum, terms, &join(&batch, &[rows, 1, columns]))
        } else {
            let a = self.broadcast(a, &join(&batch, &[rows, depth]));
            let b = self.broadcast(b, &join(&batch, &[depth, columns]));
            self.matmul(a, b)
        };
        let to: Shape = batch.iter().copied().chain(m).chain(n).collect();
        Ok(self.reshape(product, &to))
    }

    /// The input that `index` looks at, unless it is computed.
    pub fn index_source(&self, mut index: Id) -> Option<usize> {
        loop {
            match self[index].op {
                Op::Input(position) => return Some(position),
                Op::View(_) | Op::Reshape | Op::Calculus(Calculus::Target(_) | Calculus::Stop) => {
                    index = self[index].operands[0];
                }
                _ => return None,
            }
        }
    }

    /// The axis that `index` picks along, and the shape of what it picks from `x`.
    fn taken_shape(&self, x: Id, index: Id, axis: isize) -> Result<(usize, Shape)> {
        let from = &self[x].shape;
        let axis = axis_of(axis, from)?;
        if from[axis] == 0 && self[index].size() > 0 {
            let message = format!("every index is out of range for axis {axis} of shape {from:?}");
            return Err(Error::new(ErrorKind::Index, message));
        }
        if from[axis] > limits::INDEXED_EXTENT {
            let message = format!(
                "an indexed axis is limited to {} elements, not {}",
                limits::INDEXED_EXTENT,
                from[axis]
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let taken = from[..axis].iter().chain(&self[index].shape).chain(&from[axis + 1..]);
        Ok((axis, checked(taken.copied().collect())?))
    }

    pub fn take(&mut self, x: Id, index: Id, axis: isize) -> Result<Id> {
        let (axis, taken) = self.taken_shape(x, index, axis)?;
        Ok(self.node(Op::Take { axis }, smallvec![x, index], taken))
    }

    pub fn index_add(&mut self, x: Id, index: Id, values: Id, axis: isize) -> Result<Id> {
        let (axis, taken) = self.taken_shape(x, index, axis)?;
        let values = self.broadcast_checked(values, "`values`", &taken, "what `index` picks")?;
        if taken.contains(&0) {
            return Ok(x);
        }
        let to = self.shape(x);
        let added = self.node(Op::Scatter { axis }, smallvec![values, index], to);
        Ok(self.binary(Binary::Add, x, added))
    }
}
