//! The blocked factorisations and triangular solves of `faer`, on grids and on the calling thread.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::triangular_solve as triangular;
use faer::traits::RealField;
use faer::{MatMut, MatRef, Par};

use super::grid::{Grid, GridMut, Size, fill};
use super::matrices::no_room;
use super::transfer;
use crate::diagnostic::Result;
use crate::element::{ElementType, Real};
use crate::flat::Factors;

/// Evaluates `$body` with `$name` as the float that `$real` is, which has the traits of `faer`.
macro_rules! with_field {
    ($real:ty, $name:ident => $body:expr) => {
        if <$real>::TYPE == ElementType::F32 {
            type $name = f32;
            $body
        } else {
            type $name = f64;
            $body
        }
    };
}

/// Working memory, which is kept from one matrix of a batch to the next.
#[derive(Default)]
pub struct Blocked {
    stack: Option<MemBuffer>,
    /// The row that each place gets, and the place that each row goes to.
    permutation: [Vec<usize>; 2],
}

/// A triangle of a square grid, and what its diagonal is taken as.
#[derive(Clone, Copy)]
enum Triangle {
    Lower,
    Upper,
    UnitLower,
    UnitUpper,
}

impl Blocked {
    pub fn lu<T: Real>(&mut self, matrix: Grid<T>, factors: GridMut<T>) -> Result<()> {
        let side = matrix.size().rows;
        let columns = factors.part(0, 0, matrix.size()).transposed();
        transfer::copy(matrix, columns);
        let [rows, places] = &mut self.permutation;
        rows.resize(side, 0);
        places.resize(side, 0);
        with_field!(T, F => {
            let needed = lu::lu_in_place_scratch::<usize, F>(side, side, Par::Seq, Default::default());
            let stack = stack(&mut self.stack, needed)?;
            lu::lu_in_place(as_mut::<T, F>(&columns), rows, places, Par::Seq, stack, Default::default());
        });
        // The swaps that give this permutation: each brings the next row from where the earlier ones left it.
        let mut standing: Vec<usize> = (0..side).collect();
        places.copy_from_slice(&standing);
        for (k, &row) in rows.iter().enumerate() {
            let other = places[row];
            places[standing[k]] = other;
            standing[other] = standing[k];
            factors.set(side, k, T::narrow(other as f64));
        }
        Ok(())
    }

    pub fn cholesky<T: Real>(&mut self, matrix: Grid<T>, lower: GridMut<T>) -> Result<()> {
        let side = matrix.size().rows;
        transfer::copy(matrix, lower);
        let is_definite = with_field!(T, F => {
            let needed = llt::cholesky_in_place_scratch::<F>(side, Par::Seq, Default::default());
            let stack = stack(&mut self.stack, needed)?;
            let unchanged = Default::default();
            llt::cholesky_in_place(as_mut::<T, F>(&lower), unchanged, Par::Seq, stack, Default::default()).is_ok()
        });
        for row in 0..side {
            let run = |first, columns| lower.part(row, first, Size { rows: 1, columns });
            fill(run(row + 1, side - row - 1), T::narrow(0.0));
            if !is_definite {
                fill(run(0, row + 1), T::narrow(f64::NAN));
            }
        }
        Ok(())
    }
}

/// Turns the right-hand sides in the columns of `x` into the solutions.
pub fn solve<T: Real>(factors: Factors, is_transposed: bool, held: Grid<T>, x: GridMut<T>) {
    let Size { rows: side, columns } = x.size();
    let square = held.part(0, 0, Size { rows: side, columns: side });
    let swap = |row: usize| {
        let other = held.get(side, row).widen() as usize;
        for column in 0..columns {
            let moved = x.get(row, column);
            x.set(row, column, x.get(other, column));
            x.set(other, column, moved);
        }
    };
    match (factors, is_transposed) {
        (Factors::Lower, false) => substitute(Triangle::Lower, square, x),
        (Factors::Lower, true) => substitute(Triangle::Upper, square.transposed(), x),
        (Factors::Lu, false) => {
            (0..side).for_each(swap);
            substitute(Triangle::UnitLower, square.transposed(), x);
            substitute(Triangle::Upper, square.transposed(), x);
        }
        (Factors::Lu, true) => {
            substitute(Triangle::Lower, square, x);
            substitute(Triangle::UnitUpper, square, x);
            (0..side).rev().for_each(swap);
        }
    }
}

fn substitute<T: Real>(triangle: Triangle, square: Grid<T>, x: GridMut<T>) {
    with_field!(T, F => {
        let (square, x) = (as_ref::<T, F>(&square), as_mut::<T, F>(&x));
        match triangle {
            Triangle::Lower => triangular::solve_lower_triangular_in_place(square, x, Par::Seq),
            Triangle::Upper => triangular::solve_upper_triangular_in_place(square, x, Par::Seq),
            Triangle::UnitLower => triangular::solve_unit_lower_triangular_in_place(square, x, Par::Seq),
            Triangle::UnitUpper => triangular::solve_unit_upper_triangular_in_place(square, x, Par::Seq),
        }
    })
}

/// The matrices of a batch have one size, so the first one's stack serves them all.
fn stack(kept: &mut Option<MemBuffer>, needed: StackReq) -> Result<&mut MemStack> {
    let buffer = kept.take().map_or_else(|| MemBuffer::try_new(needed).map_err(no_room), Ok)?;
    Ok(MemStack::new(kept.insert(buffer)))
}

fn as_ref<'a, T: Real, F: RealField>(grid: &'a Grid<T>) -> MatRef<'a, F> {
    assert_eq!(size_of::<T>(), size_of::<F>());
    let Size { rows, columns } = grid.size();
    // SAFETY: `F` is `T`, and an operand is initialised and lies apart from the result.
    unsafe {
        MatRef::from_raw_parts(
            grid.start.cast(),
            rows,
            columns,
            grid.row_stride,
            grid.column_stride,
        )
    }
}

fn as_mut<'a, T: Real, F: RealField>(grid: &'a GridMut<T>) -> MatMut<'a, F> {
    assert_eq!(size_of::<T>(), size_of::<F>());
    let Size { rows, columns } = grid.size();
    // SAFETY: `F` is `T`. Each caller has filled the result, and does not use it while the view lives.
    unsafe {
        MatMut::from_raw_parts_mut(
            grid.start.cast(),
            rows,
            columns,
            grid.row_stride,
            grid.column_stride,
        )
    }
}
