//! Factors and solves one matrix at a time: in blocks where `faer` is there and runs, or else by the
//! interpreter's loops.

use super::grid::{Grid, GridMut, Size};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::Real;
use crate::flat::Factors;
use crate::reference::matrices;

/// The working memory that the matrices of one block share.
#[derive(Default)]
pub struct Matrices {
    #[cfg(feature = "faer")]
    blocked: super::blocked::Blocked,
    /// Row-major copies of the operands and of the result.
    copies: [Vec<f64>; 2],
}

pub fn no_room<E>(_: E) -> Error {
    Error::new(ErrorKind::Memory, "cannot allocate the working memory for a matrix")
}

impl Matrices {
    pub fn lu<T: Real>(&mut self, matrix: Grid<T>, factors: GridMut<T>) -> Result<()> {
        #[cfg(feature = "faer")]
        if crate::cpu::runs_gemm() {
            return self.blocked.lu(matrix, factors);
        }
        self.plainly(matrix, None, factors, matrices::lu)
    }

    pub fn cholesky<T: Real>(&mut self, matrix: Grid<T>, lower: GridMut<T>) -> Result<()> {
        #[cfg(feature = "faer")]
        // `faer` takes an infinite pivot for a failure, where NumPy gives its root.
        if crate::cpu::runs_gemm()
            && (0..matrix.size().rows).all(|at| matrix.get(at, at).widen() != f64::INFINITY)
        {
            return self.blocked.cholesky(matrix, lower);
        }
        self.plainly(matrix, None, lower, matrices::cholesky)
    }

    pub fn solve<T: Real>(
        &mut self,
        factors: Factors,
        is_transposed: bool,
        [held, right_sides]: [Grid<T>; 2],
        solutions: GridMut<T>,
    ) -> Result<()> {
        #[cfg(feature = "faer")]
        if crate::cpu::runs_gemm() {
            super::transfer::copy(right_sides, solutions);
            super::blocked::solve(factors, is_transposed, held, solutions);
            return Ok(());
        }
        self.plainly(held, Some(right_sides), solutions, |side, held, x| {
            matrices::solve(side, factors, is_transposed, held, x)
        })
    }

    /// Has `fill` make the `result`, which starts as `initial`, from the side and the elements of `matrix`.
    fn plainly<T: Real>(
        &mut self,
        matrix: Grid<T>,
        initial: Option<Grid<T>>,
        result: GridMut<T>,
        fill: impl FnOnce(usize, &[f64], &mut [f64]),
    ) -> Result<()> {
        let [from, to] = &mut self.copies;
        copy_row_major(Some(matrix), matrix.size(), from)?;
        copy_row_major(initial, result.size(), to)?;
        fill(matrix.size().columns, from, to);
        let columns = result.size().columns;
        to.iter()
            .enumerate()
            .for_each(|(at, &value)| result.set(at / columns, at % columns, T::narrow(value)));
        Ok(())
    }
}

/// With no grid, the copy is zeros.
fn copy_row_major<T: Real>(grid: Option<Grid<T>>, size: Size, copy: &mut Vec<f64>) -> Result<()> {
    let count = size.rows * size.columns;
    copy.clear();
    copy.try_reserve_exact(count).map_err(no_room)?;
    let element =
        |at: usize| grid.map_or(0.0, |grid| grid.get(at / size.columns, at % size.columns).widen());
    copy.extend((0..count).map(element));
    Ok(())
}
