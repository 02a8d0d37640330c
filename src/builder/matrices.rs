//! The functions of vectors and matrices.

use super::{Graph, Operand, Value};
use crate::graph::{MatrixOp, Op};

/// The part of a square matrix that [`Value::solve_triangular`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what lies below it.
    Lower,
    /// The diagonal and what lies above it.
    Upper,
    /// What lies below the diagonal, which is taken as ones.
    UnitLower,
    /// What lies above the diagonal, which is taken as ones.
    UnitUpper,
}

impl Graph {
    /// A sum of products in NumPy's notation, such as `"ij,jk->ik"`, taken in a cheap order.
    #[track_caller]
    pub fn einsum<'g>(
        &'g self,
        subscripts: &str,
        arrays: impl IntoIterator<Item = Value<'g>>,
    ) -> Value<'g> {
        self.apply(Op::Matrix(MatrixOp::Einsum(subscripts.into())), &Vec::from_iter(arrays))
    }
}

/// Products, diagonals and triangles. An `offset` counts diagonals upwards from the main one.
impl<'g> Value<'g> {
    /// The matrix product, broadcast over leading axes: `a @ b` in text.
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.combine(Op::Matmul, other)
    }

    /// NumPy's `dot`: the sum over the last axis of this, and the last but one of `other`.
    #[track_caller]
    pub fn dot(self, other: Self) -> Self {
        self.combine(Op::Matrix(MatrixOp::Dot), other)
    }

    /// The matrix of the products of each element of this with each of `other`.
    #[track_caller]
    pub fn outer(self, other: Self) -> Self {
        self.combine(Op::Matrix(MatrixOp::Outer), other)
    }

    /// The cross product of vectors with three coordinates along `axis`.
    #[track_caller]
    pub fn cross(self, other: Self, axis: isize) -> Self {
        self.combine(Op::Matrix(MatrixOp::Cross { axis }), other)
    }

    /// A diagonal of a matrix, or the matrix with this vector on that diagonal.
    #[track_caller]
    pub fn diag(self, offset: impl Operand<'g>) -> Self {
        self.combine(Op::Matrix(MatrixOp::Diag), offset)
    }

    /// A diagonal between two axes, as the last axis of the result.
    #[track_caller]
    pub fn diagonal(self, offset: impl Operand<'g>, [rows, columns]: [isize; 2]) -> Self {
        self.combine(Op::Matrix(MatrixOp::Diagonal(rows, columns)), offset)
    }

    /// The sum of that [`diagonal`](Self::diagonal).
    #[track_caller]
    pub fn trace(self, offset: impl Operand<'g>, [rows, columns]: [isize; 2]) -> Self {
        self.combine(Op::Matrix(MatrixOp::Trace(rows, columns)), offset)
    }

    /// Each matrix with zeros above a diagonal.
    #[track_caller]
    pub fn tril(self, offset: impl Operand<'g>) -> Self {
        self.combine(Op::Matrix(MatrixOp::Tril), offset)
    }

    /// Each matrix with zeros below a diagonal.
    #[track_caller]
    pub fn triu(self, offset: impl Operand<'g>) -> Self {
        self.combine(Op::Matrix(MatrixOp::Triu), offset)
    }
}

/// Square matrices in the last two axes. One that is singular, or has no Cholesky factor, gives NaN or
/// infinity in its own place.
///
/// ```
/// use gradfuse::{Graph, inputs};
///
/// let graph = Graph::new();
/// let (a, b) = (graph.input("a"), graph.input("b"));
/// let program = graph.program([("x", a.solve(b)), ("slope", a.det().grad(a))])?;
///
/// let matrix = ndarray::array![[0.0, 2.0], [4.0, 0.0]];
/// let outputs = program.run(inputs! { "a" => &matrix, "b" => &[2.0, 8.0] })?;
/// assert_eq!(outputs.get::<&[f64]>("x")?, [2.0, 1.0]);
/// assert_eq!(outputs.get::<&[f64]>("slope")?, [0.0, -4.0, -2.0, 0.0]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
impl Value<'_> {
    /// The determinant. Up to 4×4, its derivatives are right at singular matrices too.
    #[track_caller]
    pub fn det(self) -> Self {
        self.apply(Op::Matrix(MatrixOp::Det))
    }

    /// The sign of the determinant, and the logarithm of its size.
    #[track_caller]
    pub fn slogdet(self) -> (Self, Self) {
        (self.apply(Op::Matrix(MatrixOp::DetSign)), self.apply(Op::Matrix(MatrixOp::LogAbsDet)))
    }

    /// The inverse.
    #[track_caller]
    pub fn inv(self) -> Self {
        self.apply(Op::Matrix(MatrixOp::Inv))
    }

    /// The `x` for which `self @ x` is `b`, with pivoting. `b` is one vector, or else matrices.
    #[track_caller]
    pub fn solve(self, b: Self) -> Self {
        self.combine(Op::Matrix(MatrixOp::Solve), b)
    }

    /// As [`solve`](Self::solve), with only one triangle of each matrix.
    #[track_caller]
    pub fn solve_triangular(self, b: Self, triangle: Triangle) -> Self {
        let is_lower = matches!(triangle, Triangle::Lower | Triangle::UnitLower);
        let has_unit_diagonal = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
        self.combine(
            Op::Matrix(MatrixOp::SolveTriangular {
                is_lower,
                is_transposed: false,
                has_unit_diagonal,
            }),
            b,
        )
    }

    /// The lower Cholesky factor. It reads only the lower triangle.
    #[track_caller]
    pub fn cholesky(self) -> Self {
        self.apply(Op::Matrix(MatrixOp::Cholesky))
    }
}
