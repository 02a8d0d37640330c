//! Solves, inverses, determinants and Cholesky factors, over leading axes.

use super::checks::{checked, shape_error};
use super::compose::alias;
use super::making::eye;
use super::matrices::{beside_diagonal, diagonal_between, element, triangle};
use super::reductions::product;
use super::softmax::with_slopes;
use super::{Marker, Primitives, Wholes};
use crate::diagnostic::Result;
use crate::flat::{Factors, Id, Routine};
use crate::graph::{Binary, Comparison, Fold, Unary};
use crate::shape::{self, Shape};

/// Up to this many rows, a determinant is differentiated as a polynomial, which holds where it is 0.
const MOST_EXPANDED: usize = 4;

/// The leading axes of square matrices, and their side.
fn squares(graph: &Primitives, a: Id) -> Result<(Shape, usize)> {
    match *graph[a].shape {
        [ref batch @ .., rows, columns] if rows == columns => Ok((batch.into(), rows)),
        ref other => Err(shape_error(format!(
            "expected square matrices in the last two axes, found shape {other:?}"
        ))),
    }
}

fn with_sides(batch: &[usize], sides: [usize; 2]) -> Shape {
    batch.iter().copied().chain(sides).collect()
}

fn lu(graph: &mut Primitives, a: Id) -> Result<Id> {
    let (batch, side) = squares(graph, a)?;
    Ok(graph.routine(Routine::Lu, &[a], &with_sides(&batch, [side + 1, side])))
}

pub fn solve(graph: &mut Primitives, a: Id, b: Id) -> Result<Id> {
    let a = graph.promoted(a, &[b]);
    let held = lu(graph, a)?;
    solve_with(graph, Routine::Solve { factors: Factors::Lu, is_transposed: false }, [held, b, a])
}

/// One triangle of `a`, with zeros beside it.
pub fn triangular(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    a: Id,
    is_lower: bool,
    has_unit_diagonal: bool,
) -> Result<Id> {
    let (_, side) = squares(graph, a)?;
    let kept = triangle(graph, wholes, a, 0, is_lower)?;
    let (identity, one) = (eye(graph, wholes, [side; 2], 0), graph.constant(1.0));
    Ok(if has_unit_diagonal { graph.select(identity, one, kept) } else { kept })
}

pub fn solve_triangular(graph: &mut Primitives, matrix: Id, is_lower: bool, b: Id) -> Result<Id> {
    let held = if is_lower { matrix } else { graph.matrix_transpose(matrix) };
    solve_with(
        graph,
        Routine::Solve { factors: Factors::Lower, is_transposed: !is_lower },
        [held, b, matrix],
    )
}

/// As in NumPy, `b` is a vector only if it has one axis.
fn solve_with(graph: &mut Primitives, routine: Routine, [held, b, matrix]: [Id; 3]) -> Result<Id> {
    let (batch, side) = squares(graph, matrix)?;
    let given = graph.shape(b);
    let misfit = || {
        shape_error(format!(
            "cannot solve matrices of shape {:?} for shape {given:?}",
            graph[matrix].shape
        ))
    };
    let (right_batch, columns) = match *given {
        [rows] if rows == side => (&[][..], None),
        [ref batch @ .., rows, columns] if rows == side => (batch, Some(columns)),
        [.., last] if last == side => {
            return Err(
                misfit().help("a batch of vectors needs a last axis of extent 1: `b[..., None]`")
            );
        }
        _ => return Err(misfit().help(format!("the right side needs {side} rows"))),
    };
    let batch = shape::broadcast(&batch, right_batch).ok_or_else(misfit)?;
    let sides = [side, columns.unwrap_or(1)];
    let to = checked(with_sides(&batch, sides))?;
    let b = graph.reshape(b, &with_sides(right_batch, sides));
    let operands = [held, b, matrix].map(|x| {
        let shape = graph.shape(x);
        graph.broadcast(x, &[&batch[..], &shape[shape.len() - 2..]].concat())
    });
    let solution = graph.routine(routine, &operands, &to);
    Ok(graph.reshape(solution, &to[..to.len() - usize::from(columns.is_none())]))
}

pub fn inv(graph: &mut Primitives, wholes: &mut Wholes, a: Id) -> Result<Id> {
    let (_, side) = squares(graph, a)?;
    let identity = eye(graph, wholes, [side; 2], 0);
    solve(graph, a, identity)
}

/// It reads only the lower triangle, so the gradient to the rest is 0.
pub fn cholesky(graph: &mut Primitives, a: Id) -> Result<Id> {
    let (_, side) = squares(graph, a)?;
    let [row, column] = beside_diagonal(graph, [side; 2], 0);
    let is_lower = graph.compare(Comparison::LessEqual, column, row);
    let mirrored = graph.matrix_transpose(a);
    let symmetric = graph.select(is_lower, a, mirrored);
    Ok(graph.routine(Routine::Cholesky, &[symmetric], &graph.shape(a)))
}

/// The diagonal of the upper factor of each matrix.
struct Pivots {
    /// One row, negated where rows were swapped, so that its product is the determinant.
    signed: Id,
    /// A pivot is 0. Those after it are then of no use.
    is_singular: Id,
    batch: Shape,
}

impl Pivots {
    fn new(graph: &mut Primitives, a: Id) -> Result<Pivots> {
        let (batch, side) = squares(graph, a)?;
        let factors = lu(graph, a)?;
        let diagonal = diagonal_between(graph, factors, 0, [-2, -1])?;
        let pivots = graph.reshape(diagonal, &with_sides(&batch, [1, side]));
        let (swaps, rows) =
            (graph.part(factors, batch.len(), side, 1), graph.positions(side, 0, 1));
        let is_swapped = graph.compare(Comparison::NotEqual, swaps, rows);
        let negated = graph.unary(Unary::Negative, pivots);
        let zero = graph.constant(0.0);
        let is_zero = graph.compare(Comparison::Equal, pivots, zero);
        let zeros = graph.reduce(Fold::Sum, is_zero, &with_sides(&batch, [1, 1]));
        let is_singular = graph.compare(Comparison::Less, zero, zeros);
        Ok(Pivots { signed: graph.select(is_swapped, negated, pivots), is_singular, batch })
    }

    /// The product of a row of `factors`, or 0 for a singular matrix.
    fn product(&self, graph: &mut Primitives, factors: Id) -> Id {
        let (all, zero) = (product(graph, factors, self.batch.len() + 1), graph.constant(0.0));
        graph.select(self.is_singular, zero, all)
    }

    /// The logarithm of the size of the determinant of `a`, whose pivots these are.
    fn logarithm(&self, graph: &mut Primitives, wholes: &mut Wholes, a: Id) -> Result<Id> {
        let sizes = graph.unary(Unary::Abs, self.signed);
        let terms = graph.unary(Unary::Log, sizes);
        let sum = graph.reduce(Fold::Sum, terms, &with_sides(&self.batch, [1, 1]));
        let least = graph.constant(f64::NEG_INFINITY);
        let value = graph.select(self.is_singular, least, sum);
        let inverse = inv(graph, wholes, a)?;
        let slopes = graph.matrix_transpose(inverse);
        Ok(with_slopes(graph, value, a, slopes))
    }
}

pub fn det(graph: &mut Primitives, wholes: &mut Wholes, a: Id) -> Result<Id> {
    let pivots = Pivots::new(graph, a)?;
    let value = pivots.product(graph, pivots.signed);
    let side = squares(graph, a)?.1;
    let proxy = if side <= MOST_EXPANDED {
        minor(graph, a, &Vec::from_iter(0..side))
    } else {
        // The determinant times `exp(0)`, where the 0 moves as its logarithm does.
        let (logarithm, zero) = (pivots.logarithm(graph, wholes, a)?, graph.constant(0.0));
        let change = alias(graph, zero, logarithm);
        let growth = graph.unary(Unary::Exp, change);
        // A factor of 0 would win over the infinite slopes of that logarithm, and hide the cofactors.
        let unknown = graph.constant(f64::NAN);
        let factor = graph.select(pivots.is_singular, unknown, value);
        let fixed = graph.label(Marker::Stop, factor);
        graph.binary(Binary::Mul, fixed, growth)
    };
    let determinant = alias(graph, value, proxy);
    Ok(graph.reshape(determinant, &pivots.batch))
}

/// The determinant of these `columns` of as many first rows, by expansion along the last of those.
fn minor(graph: &mut Primitives, a: Id, columns: &[usize]) -> Id {
    let mut total = None;
    for (position, &column) in columns.iter().enumerate().rev() {
        let row = columns.len() - 1;
        let others: Vec<usize> = columns.iter().copied().filter(|&other| other != column).collect();
        let (factor, rest) = (element(graph, a, row, column), minor(graph, a, &others));
        let term = graph.binary(Binary::Mul, factor, rest);
        let sign = if (row + position).is_multiple_of(2) { Binary::Add } else { Binary::Sub };
        total = Some(total.map_or(term, |total| graph.binary(sign, total, term)));
    }
    total.unwrap_or_else(|| graph.constant(1.0))
}

pub fn det_sign(graph: &mut Primitives, a: Id) -> Result<Id> {
    let pivots = Pivots::new(graph, a)?;
    let signs = graph.unary(Unary::Sign, pivots.signed);
    let sign = pivots.product(graph, signs);
    Ok(graph.reshape(sign, &pivots.batch))
}

pub fn log_abs_det(graph: &mut Primitives, wholes: &mut Wholes, a: Id) -> Result<Id> {
    let pivots = Pivots::new(graph, a)?;
    let logarithm = pivots.logarithm(graph, wholes, a)?;
    Ok(graph.reshape(logarithm, &pivots.batch))
}
