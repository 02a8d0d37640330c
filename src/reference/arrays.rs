//! The interpreter's operations on whole arrays in standard layout. Each is given its result's shape.

use std::ops::Range;

use ndarray::{ArrayD, ArrayViewD, Axis, Slice, Zip};

use crate::cancel;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::scalar;
use crate::graph::Fold;
use crate::shape::Pick;

type Array = ArrayD<f64>;

fn too_large(shape: &[usize]) -> Error {
    Error::new(ErrorKind::Memory, format!("cannot allocate an array of shape {shape:?}"))
}

/// An empty vector with room for an array of this shape.
pub fn reserve<T>(shape: &[usize]) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(size(shape)).map_err(|_| too_large(shape))?;
    Ok(vector)
}

pub fn full(shape: &[usize], value: f64) -> Result<Array> {
    let mut vector = reserve(shape)?;
    vector.resize(size(shape), value);
    Array::from_shape_vec(shape, vector).map_err(|_| too_large(shape))
}

pub fn size(shape: &[usize]) -> usize {
    shape.iter().fold(1, |size, &extent| size.saturating_mul(extent))
}

pub fn elements(array: &Array) -> &[f64] {
    array.as_slice().expect("values are in standard layout")
}

pub fn elements_mut(array: &mut Array) -> &mut [f64] {
    array.as_slice_mut().expect("values are in standard layout")
}

/// Zeros, filled in by `fill` unless there are none.
fn build(shape: &[usize], fill: impl FnOnce(&mut [f64])) -> Result<Array> {
    let mut out = full(shape, 0.0)?;
    if !out.is_empty() {
        fill(elements_mut(&mut out));
    }
    Ok(out)
}

/// An array with what `element` gives for each row-major position.
pub fn from_fn(shape: &[usize], element: impl Fn(usize) -> f64) -> Result<Array> {
    build(shape, |out| out.iter_mut().enumerate().for_each(|(at, out)| *out = element(at)))
}

pub fn map1(shape: &[usize], x: &[&Array], f: impl Fn(f64) -> f64) -> Result<Array> {
    let mut out = full(shape, 0.0)?;
    Zip::from(&mut out).and_broadcast(x[0]).for_each(|out, &a| *out = f(a));
    Ok(out)
}

pub fn map2(shape: &[usize], x: &[&Array], f: impl Fn(f64, f64) -> f64) -> Result<Array> {
    let mut out = full(shape, 0.0)?;
    let zip = Zip::from(&mut out).and_broadcast(x[0]).and_broadcast(x[1]);
    zip.for_each(|out, &a, &b| *out = f(a, b));
    Ok(out)
}

pub fn map3(shape: &[usize], x: &[&Array], f: impl Fn(f64, f64, f64) -> f64) -> Result<Array> {
    let mut out = full(shape, 0.0)?;
    let zip = Zip::from(&mut out).and_broadcast(x[0]).and_broadcast(x[1]).and_broadcast(x[2]);
    zip.for_each(|out, &a, &b, &c| *out = f(a, b, c));
    Ok(out)
}

/// A copy of `x`, which may have any layout.
pub fn reshape(x: &ArrayViewD<f64>, shape: &[usize]) -> Result<Array> {
    let mut out = full(x.shape(), 0.0)?;
    out.assign(x);
    out.into_shape_with_order(shape).map_err(|_| too_large(shape))
}

pub fn view(picks: &[Pick], x: &Array, shape: &[usize]) -> Result<Array> {
    let from = elements(x);
    build(shape, |out| for_each_picked(picks, shape, x.shape(), |i, j| out[i] = from[j]))
}

pub fn embed(picks: &[Pick], x: &Array, shape: &[usize]) -> Result<Array> {
    let from = elements(x);
    build(shape, |out| for_each_picked(picks, x.shape(), shape, |i, j| out[j] = from[i]))
}

/// Gives `visit` the row-major offset of each element of a view, in the view and in the whole.
fn for_each_picked(
    picks: &[Pick],
    view: &[usize],
    whole: &[usize],
    mut visit: impl FnMut(usize, usize),
) {
    let mut offset = 0;
    let mut stride = 1;
    let mut steps = vec![0; view.len()];
    for (pick, &extent) in picks.iter().zip(whole).rev() {
        offset += pick.start * stride;
        if let Some(axis) = pick.axis {
            steps[axis] = pick.step * stride;
        }
        stride *= extent as isize;
    }
    let mut position = vec![0; view.len()];
    for count in 0..size(view) {
        visit(count, offset as usize);
        for axis in (0..view.len()).rev() {
            if position[axis] + 1 < view[axis] {
                position[axis] += 1;
                offset += steps[axis];
                break;
            }
            offset -= steps[axis] * position[axis] as isize;
            position[axis] = 0;
        }
    }
}

pub fn concat(axis: usize, parts: &[&Array], shape: &[usize]) -> Result<Array> {
    let mut out = full(shape, 0.0)?;
    let mut start = 0;
    for part in parts {
        let end = start + part.shape()[axis];
        out.slice_axis_mut(Axis(axis), Slice::from(start..end)).assign(part);
        start = end;
    }
    Ok(out)
}

/// Sets `out` to the fold of some rows, by halves. `include(k, out)` folds row `k` into `out`.
fn pairwise(fold: Fold, rows: Range<usize>, out: &mut [f64], include: &impl Fn(usize, &mut [f64])) {
    if rows.len() <= 16 {
        out.fill(fold.identity());
        return rows.for_each(|row| include(row, out));
    }
    let middle = rows.start + rows.len() / 2;
    let mut second = smallvec::SmallVec::<[f64; 8]>::from_elem(0.0, out.len());
    pairwise(fold, rows.start..middle, out, include);
    pairwise(fold, middle..rows.end, &mut second, include);
    fold_into(fold, out, &second);
}

/// Folds the first elements of `row` into `out`.
fn fold_into(fold: Fold, out: &mut [f64], row: &[f64]) {
    out.iter_mut().zip(row).for_each(|(out, &x)| *out = scalar::fold(fold, *out, x));
}

pub fn reduce(fold: Fold, x: &Array, shape: &[usize]) -> Result<Array> {
    if x.is_empty() {
        return full(shape, fold.identity());
    }
    let mut partial = None;
    for axis in (0..shape.len()).filter(|&axis| shape[axis] != x.shape()[axis]) {
        partial = Some(reduce_axis(fold, partial.as_ref().unwrap_or(x), axis)?);
    }
    partial.map_or_else(|| reshape(&x.view(), shape), Ok)
}

fn reduce_axis(fold: Fold, x: &Array, axis: usize) -> Result<Array> {
    let mut shape = x.shape().to_vec();
    let extent = std::mem::replace(&mut shape[axis], 1);
    let inner = size(&shape[axis + 1..]);
    build(&shape, |out| {
        for (out, slab) in out.chunks_mut(inner).zip(elements(x).chunks(extent * inner)) {
            pairwise(fold, 0..extent, out, &|k, out| fold_into(fold, out, &slab[k * inner..]));
        }
    })
}

pub fn matmul(a: &Array, b: &Array, shape: &[usize]) -> Result<Array> {
    let last = shape.len() - 1;
    let rows = shape[last - 1];
    let depth = a.shape()[last];
    let columns = shape[last];
    let a = elements(a);
    let b = elements(b);
    let mut product = full(shape, 0.0)?;
    for (row, out) in elements_mut(&mut product).chunks_mut(columns.max(1)).enumerate() {
        // Only a matmul can take far longer than reading and writing its arrays.
        cancel::after_work(depth * columns)?;
        let a = &a[row * depth..];
        let b = &b[row / rows * depth * columns..];
        pairwise(Fold::Sum, 0..depth, out, &|k, out| {
            out.iter_mut().zip(&b[k * columns..]).for_each(|(out, b)| *out += a[k] * b);
        });
    }
    Ok(product)
}

pub fn take(axis: usize, x: &Array, places: &[usize], shape: &[usize]) -> Result<Array> {
    let extent = x.shape()[axis];
    let inner = size(&x.shape()[axis + 1..]);
    let from = elements(x);
    build(shape, |out| {
        for (row, out) in out.chunks_mut(inner).enumerate() {
            let picked = row / places.len() * extent + places[row % places.len()];
            out.copy_from_slice(&from[picked * inner..][..inner]);
        }
    })
}

pub fn scatter(axis: usize, values: &Array, places: &[usize], shape: &[usize]) -> Result<Array> {
    let extent = shape[axis];
    let inner = size(&shape[axis + 1..]);
    let mut order: Vec<usize> = reserve(&[places.len()])?;
    order.extend(0..places.len());
    order.sort_unstable_by_key(|&k| (places[k], k));
    build(shape, |out| {
        for (outer, out) in out.chunks_mut(extent * inner).enumerate() {
            let slab = &elements(values)[outer * places.len() * inner..];
            for group in order.chunk_by(|&j, &k| places[j] == places[k]) {
                let out = &mut out[places[group[0]] * inner..][..inner];
                pairwise(Fold::Sum, 0..group.len(), out, &|k, out| {
                    fold_into(Fold::Sum, out, &slab[group[k] * inner..]);
                });
            }
        }
    })
}
