//! The written functions of vectors and matrices that need no factors: diagonals, triangles and products.

use super::arrange::moveaxis;
use super::checks::{axis_of, broadcast_shape, checked, shape_error};
use super::derivatives::trace_of_hessian;
use super::matmul::matmul;
use super::{Primitives, Wholes, einsum, fixed, solving};
use crate::costs::unrolling::SMALL_EXTENTS;
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::graph::{Binary, Comparison, Fold, MatrixOp};
use crate::shape::Pick;

pub fn lower(graph: &mut Primitives, wholes: &mut Wholes, op: &MatrixOp, x: &[Id]) -> Result<Id> {
    let offset = |graph: &Primitives| fixed::whole(graph, x[1], "the offset of a diagonal");
    match *op {
        MatrixOp::Diag => diag(graph, wholes, x[0], offset(graph)?),
        MatrixOp::Diagonal(rows, columns) => {
            diagonal_between(graph, x[0], offset(graph)?, [rows, columns])
        }
        MatrixOp::Trace(rows, columns) => {
            if let Some(laplacian) = trace_of_hessian(graph, [x[0], x[1]], [rows, columns]) {
                return Ok(laplacian);
            }
            let diagonal = diagonal_between(graph, x[0], offset(graph)?, [rows, columns])?;
            let mut to = graph.shape(diagonal);
            to.pop();
            let sum = graph.reduce(Fold::Sum, diagonal, &[&to[..], &[1]].concat());
            Ok(graph.reshape(sum, &to))
        }
        MatrixOp::Tril => triangle(graph, wholes, x[0], offset(graph)?, true),
        MatrixOp::Triu => triangle(graph, wholes, x[0], offset(graph)?, false),
        MatrixOp::Outer => {
            let [rows, columns] = [x[0], x[1]].map(|x| graph[x].size());
            checked([rows, columns][..].into())?;
            let (column, row) = (graph.reshape(x[0], &[rows, 1]), graph.reshape(x[1], &[columns]));
            Ok(graph.binary(Binary::Mul, column, row))
        }
        MatrixOp::Cross { axis } => cross(graph, x[0], x[1], axis),
        MatrixOp::Dot => dot(graph, x[0], x[1]),
        MatrixOp::Einsum(ref subscripts) => einsum::einsum(graph, subscripts, x),
        MatrixOp::Det => solving::det(graph, wholes, x[0]),
        MatrixOp::DetSign => solving::det_sign(graph, x[0]),
        MatrixOp::LogAbsDet => solving::log_abs_det(graph, wholes, x[0]),
        MatrixOp::Inv => solving::inv(graph, wholes, x[0]),
        MatrixOp::Solve => solving::solve(graph, x[0], x[1]),
        MatrixOp::SolveTriangular { is_lower, is_transposed, has_unit_diagonal } => {
            let matrix = solving::triangular(graph, wholes, x[0], is_lower, has_unit_diagonal)?;
            let matrix = if is_transposed { graph.matrix_transpose(matrix) } else { matrix };
            solving::solve_triangular(graph, matrix, is_lower != is_transposed, x[1])
        }
        MatrixOp::Cholesky => solving::cholesky(graph, x[0]),
    }
}

/// For each row of a matrix with these `sides`, the column of a diagonal; and the number of each column.
pub fn beside_diagonal(graph: &mut Primitives, sides: [usize; 2], offset: isize) -> [Id; 2] {
    let bound = sides[0].saturating_add(offset.unsigned_abs()).max(sides[1]);
    let [row, column] = [0, 1].map(|axis| graph.exact_positions(sides[axis], [axis, 2], bound));
    [if offset == 0 { row } else { graph.with_number(Binary::Add, offset as f64, row) }, column]
}

/// The elements on a diagonal and on one side of it, and zeros. A vector stands for each row of a square.
pub fn triangle(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    x: Id,
    offset: isize,
    is_lower: bool,
) -> Result<Id> {
    let sides = match *graph[x].shape {
        [] => return Err(shape_error("a single number has no triangle".to_owned())),
        [side] => checked([side; 2][..].into()).map(|_| [side; 2])?,
        [.., rows, columns] => [rows, columns],
    };
    let [diagonal, column] = beside_diagonal(graph, sides, offset);
    let [lesser, greater] = if is_lower { [column, diagonal] } else { [diagonal, column] };
    let is_kept = wholes.compare(graph, Comparison::LessEqual, lesser, greater);
    let zero = graph.constant(0.0);
    Ok(graph.select(is_kept, x, zero))
}

fn diag(graph: &mut Primitives, wholes: &mut Wholes, x: Id, offset: isize) -> Result<Id> {
    let length = match *graph[x].shape {
        [length] => length,
        [_, _] => return diagonal_between(graph, x, offset, [0, 1]),
        ref other => {
            return Err(shape_error(format!(
                "`diag` takes a vector or a matrix, not shape {other:?}"
            )));
        }
    };
    let side = length.saturating_add(offset.unsigned_abs());
    let shape = checked([side; 2][..].into())?;
    if length == 0 {
        return Ok(graph.full(0.0, &shape));
    }
    let row = graph.embed(x, vec![Pick { start: offset.max(0), ..Pick::whole(0) }], &[side]);
    let [diagonal, column] = beside_diagonal(graph, [side; 2], offset);
    let is_diagonal = wholes.compare(graph, Comparison::Equal, diagonal, column);
    let zero = graph.constant(0.0);
    Ok(graph.select(is_diagonal, row, zero))
}

/// The diagonal is the last axis of the result.
pub fn diagonal_between(
    graph: &mut Primitives,
    x: Id,
    offset: isize,
    axes: [isize; 2],
) -> Result<Id> {
    let matrices = moveaxis(graph, x, &axes, &[-2, -1])?;
    let shape = graph.shape(matrices);
    let rows = shape.len() - 2;
    let starts = [offset.min(0), offset.max(0)].map(isize::unsigned_abs);
    let length =
        shape[rows].saturating_sub(starts[0]).min(shape[rows + 1].saturating_sub(starts[1]));
    let to = [&shape[..rows], &[length]].concat();
    if length > SMALL_EXTENTS[0] {
        let line =
            graph.reshape(matrices, &[&shape[..rows], &[shape[rows] * shape[rows + 1]]].concat());
        let start = starts[0] * shape[rows + 1] + starts[1];
        return Ok(graph.stepped_part(line, rows, start, shape[rows + 1] as isize + 1, length));
    }
    // As single elements, they can be computed apart from the rest of the matrix.
    let mut parts = vec![graph.full(0.0, &[&shape[..rows], &[1, 0]].concat())];
    parts.extend((0..length).map(|at| element(graph, matrices, starts[0] + at, starts[1] + at)));
    let row = graph.concat(&parts, rows + 1);
    Ok(graph.reshape(row, &to))
}

/// One element of each matrix, with two axes of extent 1.
pub fn element(graph: &mut Primitives, matrices: Id, row: usize, column: usize) -> Id {
    let last = graph[matrices].shape.len() - 1;
    let row = graph.part(matrices, last - 1, row, 1);
    graph.part(row, last, column, 1)
}

fn cross(graph: &mut Primitives, a: Id, b: Id, axis: isize) -> Result<Id> {
    let mut coordinates = |x: Id| -> Result<[Id; 3]> {
        let shape = graph.shape(x);
        if shape[axis_of(axis, &shape)?] != 3 {
            return Err(shape_error(format!(
                "`cross` needs 3 coordinates along axis {axis} of shape {shape:?}"
            )));
        }
        let vectors = moveaxis(graph, x, &[axis], &[-1])?;
        Ok([0, 1, 2].map(|at| graph.part(vectors, shape.len() - 1, at, 1)))
    };
    let (a, b) = (coordinates(a)?, coordinates(b)?);
    let last = broadcast_shape(graph, &[a[0], b[0]])?.len() - 1;
    let parts = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| {
        let [plus, minus] = [(i, j), (j, i)].map(|(i, j)| graph.binary(Binary::Mul, a[i], b[j]));
        graph.binary(Binary::Sub, plus, minus)
    });
    let vectors = graph.concat(&parts, last);
    moveaxis(graph, vectors, &[-1], &[axis])
}

/// Unlike `@`, it takes every matrix of `a` with every matrix of `b`.
fn dot(graph: &mut Primitives, a: Id, b: Id) -> Result<Id> {
    let (left, right) = (graph.shape(a), graph.shape(b));
    match (&*left, &*right) {
        ([], _) | (_, []) => Ok(graph.binary(Binary::Mul, a, b)),
        (_, [_] | [_, _]) => matmul(graph, a, b),
        ([rows @ .., _], [batch @ .., depth, columns]) => {
            let to = checked([rows, batch, &[*columns]].concat().into())?;
            let deep = moveaxis(graph, b, &[-2], &[0])?;
            let wide = graph.reshape(deep, &[*depth, batch.iter().product::<usize>() * columns]);
            let product = matmul(graph, a, wide)?;
            Ok(graph.reshape(product, &to))
        }
    }
}
