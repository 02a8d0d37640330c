//! The operations that need their elements in an order, and so are no sweep.

use std::ops::Range;

/// An operation on the *core* axes of its operands, for each position along the others, its *batch*.
/// The batch is that of the result in each operand that has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// The running sum, from the end if it is reversed.
    Cumsum { axis: usize, is_reversed: bool },
    /// The positions in ascending order. Equal elements keep theirs, and NaN goes last.
    Argsort { axis: usize },
    /// `[sorted, x]`: how many of the vector `sorted` stand before `x`, which is right or left of equals.
    Search { is_right: bool },
    /// The place along `axis`, of this `extent`, that each index names. A negative one counts from the end,
    /// a fraction is dropped, and one that is out of range or NaN is an error.
    ///
    /// Its first `aligned` axes cut the places into equal runs, and each index that counts lies in its own,
    /// as those of `x[arange(n), k]` do. That only tells derivatives that rows stay apart.
    Check { axis: usize, extent: usize, aligned: usize },
    /// Chains the positions of an array of indices, along `axis` of this `extent`, that name one place. It
    /// gives the last position for each place, and then the one before for each position. Positions count
    /// from 1 in row-major order, and 0 ends a chain.
    Chain { axis: usize, extent: usize },
    /// `[last, before, rows]`: for each chain, the sum of the `rows` on it. `last` is a column. Only
    /// `rewrite` makes one, from a scatter.
    SumChains,
    /// The LU factors of `[n, n]`, with partial pivoting, in `[n + 1, n]`. Row `j` is column `j` of both
    /// factors. The last row tells which row was swapped with row `k`, for each `k` in turn. What follows a
    /// pivot of 0 is not finite.
    Lu,
    /// The lower factor of a symmetric matrix. Its triangle is NaN unless that is positive definite.
    Cholesky,
    /// `[factors, b]`: the `x` for which a matrix, or its transpose, times `x` is `b`. Until derivatives
    /// are expanded, a third operand is what `x` is multiplied by.
    Solve { factors: Factors, is_transposed: bool },
}

/// The form in which a solve has its matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factors {
    /// As [`Routine::Lu`] gives it.
    Lu,
    /// It is lower triangular, and the rest is not read.
    Lower,
}

impl Routine {
    pub fn name(self) -> &'static str {
        match self {
            Routine::Cumsum { .. } => "cumsum",
            Routine::Argsort { .. } => "argsort",
            Routine::Search { .. } => "searchsorted",
            Routine::Check { .. } => "check_index",
            Routine::Chain { .. } => "chain",
            Routine::SumChains => "sum_chains",
            Routine::Lu => "lu",
            Routine::Cholesky => "cholesky",
            Routine::Solve { .. } => "solve",
        }
    }

    /// Whether its results are positions, which lie in memory as `u32`.
    pub fn gives_positions(self) -> bool {
        match self {
            Routine::Argsort { .. }
            | Routine::Search { .. }
            | Routine::Check { .. }
            | Routine::Chain { .. } => true,
            Routine::Cumsum { .. }
            | Routine::SumChains
            | Routine::Lu
            | Routine::Cholesky
            | Routine::Solve { .. } => false,
        }
    }

    pub fn is_on_matrices(self) -> bool {
        matches!(self, Routine::Lu | Routine::Cholesky | Routine::Solve { .. })
    }

    /// The core of a result of this rank.
    pub fn core(self, rank: usize) -> Range<usize> {
        match self {
            Routine::Cumsum { axis, .. } | Routine::Argsort { axis } => axis..axis + 1,
            Routine::Search { .. } | Routine::Check { .. } => 0..0,
            Routine::Chain { .. } => 0..1,
            Routine::SumChains => 1..2,
            Routine::Lu | Routine::Cholesky | Routine::Solve { .. } => rank - 2..rank,
        }
    }

    /// The core of its operand at `side`, which has this rank.
    pub fn operand_core(self, side: usize, rank: usize) -> Range<usize> {
        let is_whole = matches!(
            (self, side),
            (Routine::Search { .. } | Routine::Chain { .. }, 0) | (Routine::SumChains, 1..)
        );
        if is_whole { 0..rank } else { self.core(rank) }
    }

    /// Whether it makes the shape `to` from operands of the shapes `from`.
    pub(super) fn fits(self, from: &[&[usize]], to: &[usize]) -> bool {
        let has_matrices = |shape: &[usize], sides: [usize; 2]| {
            shape.len() == to.len() && shape.strip_suffix(&sides) == Some(&to[..to.len() - 2])
        };
        match (self, from, to) {
            (Routine::Cumsum { axis, .. } | Routine::Argsort { axis }, &[x], _) => {
                x == to && axis < to.len()
            }
            (Routine::Search { .. }, &[&[_], x], _) | (Routine::Check { .. }, &[x], _) => x == to,
            (Routine::Chain { extent, .. }, &[index], _) => {
                to == [extent + index.iter().product::<usize>()]
            }
            (Routine::SumChains, &[&[extent, 1], &[count], rows], &[_, width]) => {
                to[0] == extent && rows == [count, width]
            }
            (Routine::Lu, &[a], &[.., rows, n]) => rows == n + 1 && has_matrices(a, [n, n]),
            (Routine::Cholesky, &[a], &[.., rows, n]) => rows == n && a == to,
            (Routine::Solve { factors, .. }, &[held, b, ..], &[.., n, _]) => {
                b == to && has_matrices(held, [n + usize::from(factors == Factors::Lu), n])
            }
            _ => false,
        }
    }
}
