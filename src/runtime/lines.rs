//! The routines that work along lines, which are the rows of their grids.

use super::grid::{Grid, GridMut, Size};
use super::indices::wrap;
use super::totals::add_keeping_error;
use super::vectors::vectorised;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::Real;
use crate::flat::indexed::IndexedAxis;
use crate::stored::whole_in;

/// How many lines that lie side by side are summed together.
const STRIP: usize = 16;

/// Floats, or the lanes of whole numbers, as integers that are in the same order.
#[derive(Clone, Copy)]
pub struct Keys<T> {
    pub grid: Grid<T>,
    pub is_whole: bool,
}

impl<T: Real> Keys<T> {
    /// Both zeros are one, and NaN is the greatest.
    #[inline(always)]
    fn get(self, row: usize, column: usize) -> i64 {
        let lane = self.grid.get(row, column).widen();
        match whole_in(lane) {
            whole if self.is_whole => whole,
            _ if lane.is_nan() => i64::MAX,
            bits @ 0.. => bits,
            bits => i64::MIN - bits,
        }
    }
}

/// Each line is summed in order, in f64 and with what rounding took if that is the dtype.
pub fn cumsum<T: Real>(terms: Grid<T>, sums: GridMut<T>) {
    assert_eq!(terms.size(), sums.size());
    let Size { rows, columns } = sums.size();
    let strips = if terms.row_stride == 1 && sums.row_stride == 1 { rows / STRIP } else { 0 };
    for first in (0..strips).map(|strip| strip * STRIP) {
        let size = Size { rows: STRIP, columns };
        vectorised(
            #[inline(always)]
            || sum_strip::<T, STRIP>(terms.part(first, 0, size), sums.part(first, 0, size)),
        );
    }
    for row in strips * STRIP..rows {
        let size = Size { rows: 1, columns };
        sum_strip::<T, 1>(terms.part(row, 0, size), sums.part(row, 0, size));
    }
}

/// Sums `N` lines that lie side by side.
#[inline(always)]
fn sum_strip<T: Real, const N: usize>(terms: Grid<T>, sums: GridMut<T>) {
    let is_together = |grid: &Grid<T>| grid.size().rows == N && (N == 1 || grid.row_stride == 1);
    assert!(is_together(&terms) && is_together(&sums) && terms.size() == sums.size());
    let (mut totals, mut errors) = ([-0.0f64; N], [0.0f64; N]);
    for column in 0..sums.size().columns {
        // SAFETY: a column of either grid is `N` elements side by side.
        let mut values = unsafe { *terms.at(0, column).cast::<[T; N]>() };
        for line in 0..N {
            let (total, error) =
                add_keeping_error(totals[line], errors[line], values[line].widen());
            (totals[line], errors[line]) = (total, error);
            // The error of an infinite sum is NaN, and one of 0 must not change the sign of -0.
            let is_corrected = size_of::<T>() == size_of::<f64>() && error.abs() > 0.0;
            values[line] = T::narrow(if is_corrected { total + error } else { total });
        }
        // SAFETY: as above.
        unsafe { sums.at(0, column).cast::<[T; N]>().write(values) };
    }
}

pub fn argsort<T: Real>(keys: Keys<T>, positions: GridMut<u32>) -> Result<()> {
    let Size { rows, columns } = positions.size();
    let mut line: Vec<(i64, u32)> = Vec::new();
    let no_room = |_| Error::new(ErrorKind::Memory, "cannot allocate the working memory of a sort");
    line.try_reserve_exact(columns).map_err(no_room)?;
    for row in 0..rows {
        line.clear();
        line.extend((0..columns).map(|column| (keys.get(row, column), column as u32)));
        line.sort_unstable();
        line.iter().enumerate().for_each(|(column, &(_, from))| positions.set(row, column, from));
    }
    Ok(())
}

pub fn search<T: Real>(sorted: Keys<T>, sought: Keys<T>, is_right: bool, counts: GridMut<u32>) {
    let Size { rows, columns } = counts.size();
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let key = sought.get(row, column);
        let is_before =
            |at: usize| sorted.get(0, at) < key || (is_right && sorted.get(0, at) == key);
        let (mut first, mut length) = (0, sorted.grid.size().columns);
        while length > 1 {
            first = std::hint::select_unpredictable(
                is_before(first + length / 2),
                first + length / 2,
                first,
            );
            length -= length / 2;
        }
        counts.set(row, column, (first + usize::from(is_before(first))) as u32);
    }
}

/// No group starts after an error, so a place that is out of range is never used.
pub fn check<T: Real>(indices: Keys<T>, indexed: IndexedAxis, places: GridMut<u32>) -> Result<()> {
    let Size { rows, columns } = places.size();
    for row in 0..rows {
        for column in 0..columns {
            let lane = indices.grid.get(row, column).widen();
            let index = match indices.is_whole {
                true => Some(whole_in(lane)),
                false => (lane.abs() < -(i64::MIN as f64)).then_some(lane as i64),
            };
            let place = index.map(|index| wrap(index, indexed.extent));
            let place = place.filter(|&place| place < indexed.extent as u64);
            places.set(
                row,
                column,
                place.ok_or_else(|| indexed.refusal_of_computed(index))? as u32,
            );
        }
    }
    Ok(())
}
