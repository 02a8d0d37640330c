//! Writes the factors and solves of a batch of small matrices as arithmetic on their elements.
//!
//! The lanes then run across the batch. Each lane has pivots of its own, so rows are swapped by selection.

use crate::costs::unrolling::{MOST_NODES, SMALL_MATRIX_ROWS};
use crate::diagnostic::Result;
use crate::flat::{Builder, Factors, Flat, Id, Map, Node, Op, Routine};
use crate::graph::{Binary, Comparison, Unary};

/// The elements of a matrix, row by row. Each has the axes of the batch, and two of extent 1.
type Matrix = Vec<Vec<Id>>;

/// The most rows of the matrices that are worth writing out in a batch of `least_batch`, if any are.
pub fn choose(flat: &Flat, least_batch: usize) -> Option<usize> {
    SMALL_MATRIX_ROWS.into_iter().find(|&most_rows| {
        let operations = |node: &Node| {
            let rows = small_rows(node, most_rows, least_batch)?;
            Some(rows * rows * node.shape[node.shape.len() - 1].min(most_rows))
        };
        (1..=MOST_NODES).contains(&flat.nodes.iter().filter_map(operations).sum())
    })
}

/// The rows of the matrices that `node` factors or solves with, if they are few and the batch is long.
fn small_rows(node: &Node, most_rows: usize, least_batch: usize) -> Option<usize> {
    let Op::Routine(routine) = node.op else { return None };
    let (batch, &[rows, _]) = node.shape.split_last_chunk().filter(|_| routine.is_on_matrices())?;
    let rows = rows - usize::from(routine == Routine::Lu);
    (rows <= most_rows && batch.iter().product::<usize>() >= least_batch).then_some(rows)
}

pub fn write_out(flat: &Flat, most_rows: usize, least_batch: usize) -> Result<Flat> {
    flat.rebuild(|graph, id, operands| {
        small_rows(&flat[id], most_rows, least_batch)?;
        let mut writer = Writer { graph, most_columns: most_rows };
        // The type of a solve may come from either operand, and must be that of each element.
        let operands: Vec<Id> =
            operands.iter().map(|&x| writer.graph.promoted(x, operands)).collect();
        let first = writer.elements(operands[0]);
        let result = if let Op::Routine(Routine::Solve { factors, is_transposed }) = flat[id].op {
            let right_sides = writer.elements(operands[1]);
            writer.solve(&first, factors, is_transposed, right_sides)
        } else if flat[id].op == Op::Routine(Routine::Lu) {
            writer.lu(first)
        } else {
            writer.cholesky(&first)
        };
        Some(writer.join(result, &flat[id].shape))
    })
}

struct Writer<'a> {
    graph: &'a mut Builder,
    /// A row with more columns stays in one piece.
    most_columns: usize,
}

impl Writer<'_> {
    fn elements(&mut self, x: Id) -> Matrix {
        let last = self.graph[x].shape.len() - 1;
        let [rows, columns] = [last - 1, last].map(|axis| self.graph[x].shape[axis]);
        let row = |row: usize| {
            let row = self.graph.part(x, last - 1, row, 1);
            match columns <= self.most_columns {
                true => (0..columns).map(|column| self.graph.part(row, last, column, 1)).collect(),
                false => vec![row],
            }
        };
        (0..rows).map(row).collect()
    }

    fn join(&mut self, matrix: Matrix, shape: &[usize]) -> Id {
        let last = shape.len() - 1;
        let piece = [&shape[..last - 1], &[1, shape[last] / matrix[0].len()]].concat();
        let join_row = |row: Vec<Id>| {
            let pieces: Vec<Id> =
                row.into_iter().map(|x| self.graph.broadcast(x, &piece)).collect();
            self.graph.concat(&pieces, last)
        };
        let rows: Vec<Id> = matrix.into_iter().map(join_row).collect();
        self.graph.concat(&rows, last - 1)
    }

    /// `from - a * b`
    fn less_product(&mut self, from: Id, a: Id, b: Id) -> Id {
        let negated = self.graph.unary(Unary::Negative, a);
        self.graph.map(Map::MulAdd, &[negated, b, from])
    }

    fn lu(&mut self, mut matrix: Matrix) -> Matrix {
        let side = matrix.len();
        let mut swaps = Vec::new();
        for k in 0..side {
            let pivot_row = self.pivot_row(&matrix, k);
            self.swap(&mut matrix, k, pivot_row);
            swaps.push(pivot_row);
            let (done, later) = matrix.split_at_mut(k + 1);
            for row in later {
                let multiplier = self.graph.binary(Binary::Div, row[k], done[k][k]);
                row[k] = multiplier;
                for (element, &above) in row.iter_mut().zip(&done[k]).skip(k + 1) {
                    *element = self.less_product(*element, multiplier, above);
                }
            }
        }
        let columns = (0..side).map(|column| matrix.iter().map(|row| row[column]).collect());
        columns.chain([swaps]).collect()
    }

    /// The number of the row, from `k` on, with the largest element in column `k`.
    fn pivot_row(&mut self, matrix: &Matrix, k: usize) -> Id {
        let mut best = self.graph.constant(k as f64);
        let mut largest = self.graph.unary(Unary::Abs, matrix[k][k]);
        for (number, row) in matrix.iter().enumerate().skip(k + 1) {
            let size = self.graph.unary(Unary::Abs, row[k]);
            let is_larger = self.graph.compare(Comparison::Less, largest, size);
            let number = self.graph.constant(number as f64);
            let number = self.graph.promoted(number, &[size]);
            best = self.graph.select(is_larger, number, best);
            largest = self.graph.select(is_larger, size, largest);
        }
        best
    }

    /// Swaps row `k` with the one whose number is `other`, which is `k` or more.
    fn swap(&mut self, matrix: &mut Matrix, k: usize, other: Id) {
        let original = matrix[k].clone();
        for row in k + 1..matrix.len() {
            let number = self.graph.constant(row as f64);
            let is_other = self.graph.compare(Comparison::Equal, other, number);
            for (column, &moved) in original.iter().enumerate() {
                matrix[k][column] =
                    self.graph.select(is_other, matrix[row][column], matrix[k][column]);
                matrix[row][column] = self.graph.select(is_other, moved, matrix[row][column]);
            }
        }
    }

    fn cholesky(&mut self, matrix: &Matrix) -> Matrix {
        let side = matrix.len();
        let [zero, nan] = [0.0, f64::NAN].map(|number| self.graph.constant(number));
        let mut lower = vec![vec![zero; side]; side];
        let triangle = || (0..side).flat_map(|row| (0..=row).map(move |column| (row, column)));
        let mut rest = zero;
        for (row, column) in triangle() {
            rest = (0..column).fold(matrix[row][column], |rest, k| {
                self.less_product(rest, lower[row][k], lower[column][k])
            });
            lower[row][column] = match row == column {
                true => self.graph.unary(Unary::Sqrt, rest),
                false => self.graph.binary(Binary::Div, rest, lower[column][column]),
            };
        }
        // A pivot that is not positive makes all later ones NaN or negative.
        let is_definite = self.graph.compare(Comparison::Less, zero, rest);
        for (row, column) in triangle() {
            lower[row][column] = self.graph.select(is_definite, lower[row][column], nan);
        }
        lower
    }

    fn solve(
        &mut self,
        held: &Matrix,
        factors: Factors,
        is_transposed: bool,
        mut x: Matrix,
    ) -> Matrix {
        let side = x.len();
        let as_stored = |row: usize, column: usize| Some(held[row][column]);
        let turned = |row: usize, column: usize| Some(held[column][row]);
        let down: Vec<usize> = (0..side).collect();
        let up: Vec<usize> = (0..side).rev().collect();
        match (factors, is_transposed) {
            (Factors::Lower, false) => self.substitute(&down, as_stored, &mut x),
            (Factors::Lower, true) => self.substitute(&up, turned, &mut x),
            (Factors::Lu, false) => {
                down.iter().for_each(|&k| self.swap(&mut x, k, held[side][k]));
                self.substitute(&down, |row, k| turned(row, k).filter(|_| row != k), &mut x);
                self.substitute(&up, turned, &mut x);
            }
            (Factors::Lu, true) => {
                self.substitute(&down, as_stored, &mut x);
                self.substitute(&up, |row, k| as_stored(row, k).filter(|_| row != k), &mut x);
                up.iter().for_each(|&k| self.swap(&mut x, k, held[side][k]));
            }
        }
        x
    }

    /// Solves a triangular system, whose `rows` each need only those that come before them. An
    /// `element` that is `None` is 1.
    fn substitute(
        &mut self,
        rows: &[usize],
        element: impl Fn(usize, usize) -> Option<Id>,
        x: &mut Matrix,
    ) {
        for (count, &row) in rows.iter().enumerate() {
            for column in 0..x[row].len() {
                let terms =
                    rows[..count].iter().filter_map(|&k| Some((element(row, k)?, x[k][column])));
                let rest = terms.fold(x[row][column], |rest, (a, b)| self.less_product(rest, a, b));
                x[row][column] =
                    element(row, row).map_or(rest, |it| self.graph.binary(Binary::Div, rest, it));
            }
        }
    }
}
