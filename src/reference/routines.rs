//! The interpreter's routines, on whole arrays in standard layout.

use std::cmp::Ordering;

use ndarray::{ArrayD, Axis};

use super::arrays::{self, elements, elements_mut};
use super::matrices;
use crate::cancel;
use crate::diagnostic::Result;
use crate::flat::Routine;
use crate::flat::indexed::IndexedAxis;
use crate::stored::whole_in;

type Array = ArrayD<f64>;

/// If `is_whole`, the operands `x` are lanes that carry whole numbers.
pub fn run(routine: Routine, x: &[&Array], is_whole: bool, shape: &[usize]) -> Result<Array> {
    let order = |a: f64, b: f64| match is_whole {
        true => whole_in(a).cmp(&whole_in(b)),
        false => a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
    };
    match routine {
        Routine::Cumsum { axis, is_reversed } => along(axis, x[0], |line| match is_reversed {
            true => accumulate(line.iter_mut().rev()),
            false => accumulate(line.iter_mut()),
        }),
        Routine::Argsort { axis } => along(axis, x[0], |line| {
            let mut sorted: Vec<(usize, f64)> = line.iter().copied().enumerate().collect();
            sorted.sort_by(|a, b| order(a.1, b.1));
            line.iter_mut().zip(sorted).for_each(|(out, (at, _))| *out = at as f64);
        }),
        Routine::Search { is_right } => arrays::map1(shape, &x[1..], |value| {
            let last_before = if is_right { Ordering::Equal } else { Ordering::Less };
            elements(x[0]).partition_point(|&known| order(known, value) <= last_before) as f64
        }),
        Routine::Check { axis, extent, .. } => check(x[0], is_whole, IndexedAxis { axis, extent }),
        Routine::Chain { .. } => unreachable!("it takes places, as `chain` does"),
        Routine::SumChains => unreachable!("the interpreter never runs a rewritten graph"),
        Routine::Lu => each_matrix(x, shape, |side, x, out| matrices::lu(side, x[0], out)),
        Routine::Cholesky => {
            each_matrix(x, shape, |side, x, out| matrices::cholesky(side, x[0], out))
        }
        Routine::Solve { factors, is_transposed } => each_matrix(x, shape, |side, x, out| {
            out.copy_from_slice(x[1]);
            matrices::solve(side, factors, is_transposed, x[0], out);
        }),
    }
}

pub fn chain(places: &[usize], extent: usize) -> Result<Array> {
    let mut out = arrays::full(&[extent + places.len()], 0.0)?;
    let (last, before) = elements_mut(&mut out).split_at_mut(extent);
    for (at, &place) in places.iter().enumerate() {
        before[at] = std::mem::replace(&mut last[place], (at + 1) as f64);
    }
    Ok(out)
}

/// The place along an axis of this `extent` that an index names, if there is one.
pub fn place(index: i64, extent: usize) -> Option<usize> {
    let place = if index < 0 { index + extent as i64 } else { index };
    usize::try_from(place).ok().filter(|&place| place < extent)
}

fn check(indices: &Array, is_whole: bool, indexed: IndexedAxis) -> Result<Array> {
    let mut out = arrays::reshape(&indices.view(), indices.shape())?;
    for lane in elements_mut(&mut out) {
        let index = match is_whole {
            true => Some(whole_in(*lane)),
            false => (lane.abs() < -(i64::MIN as f64)).then_some(*lane as i64),
        };
        let found = index.and_then(|index| place(index, indexed.extent));
        *lane = found.ok_or_else(|| indexed.refusal_of_computed(index))? as f64;
    }
    Ok(out)
}

/// `x`, with each of its lines along `axis` changed by `change`.
fn along(axis: usize, x: &Array, change: impl Fn(&mut [f64])) -> Result<Array> {
    let mut out = arrays::reshape(&x.view(), x.shape())?;
    let mut line = arrays::reserve(&[x.shape()[axis]])?;
    for mut lane in out.lanes_mut(Axis(axis)) {
        line.clear();
        line.extend(lane.iter());
        change(&mut line);
        lane.iter_mut().zip(&line).for_each(|(out, &value)| *out = value);
    }
    Ok(out)
}

/// Replaces the terms by their running sums, with what rounding took added back.
fn accumulate<'a>(terms: impl Iterator<Item = &'a mut f64>) {
    let (mut sum, mut error) = (-0.0f64, 0.0);
    for term in terms {
        let total = sum + *term;
        error +=
            if sum.abs() >= term.abs() { (sum - total) + *term } else { (*term - total) + sum };
        sum = total;
        *term = if error.is_finite() && error != 0.0 { sum + error } else { sum };
    }
}

/// Calls `fill` with the side of the first operand's matrices, one matrix of each operand, and its result.
fn each_matrix(
    x: &[&Array],
    shape: &[usize],
    fill: impl Fn(usize, &[&[f64]], &mut [f64]),
) -> Result<Array> {
    let area = |shape: &[usize]| arrays::size(&shape[shape.len() - 2..]);
    let side = x[0].shape()[shape.len() - 1];
    let mut out = arrays::full(shape, 0.0)?;
    for (number, out) in elements_mut(&mut out).chunks_mut(area(shape)).enumerate() {
        cancel::after_work(side * out.len())?;
        let matrix = |x: &&'_ Array| number * area(x.shape())..(number + 1) * area(x.shape());
        let operands: Vec<&[f64]> = x.iter().map(|x| &elements(x)[matrix(x)]).collect();
        fill(side, &operands, out);
    }
    Ok(out)
}
