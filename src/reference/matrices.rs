//! Factors and solves one square matrix of `side` rows, by the textbook's loops. All are row-major.

use crate::flat::Factors;

/// Fills `out` as [`Routine::Lu`](crate::flat::Routine::Lu) says.
pub fn lu(side: usize, matrix: &[f64], out: &mut [f64]) {
    let (columns, swaps) = out.split_at_mut(side * side);
    for (at, element) in columns.iter_mut().enumerate() {
        *element = matrix[at % side * side + at / side];
    }
    for k in 0..side {
        let size = |row: usize| columns[k * side + row].abs();
        let pivot = (k..side).fold(k, |best, row| if size(row) > size(best) { row } else { best });
        swaps[k] = pivot as f64;
        columns.chunks_mut(side).for_each(|column| column.swap(k, pivot));
        let (multipliers, later) = columns[k * side..].split_at_mut(side);
        for row in k + 1..side {
            multipliers[row] /= multipliers[k];
        }
        for column in later.chunks_mut(side) {
            for row in k + 1..side {
                column[row] -= multipliers[row] * column[k];
            }
        }
    }
}

/// Fills `out` with the lower factor. It reads only the lower triangle of `matrix`.
pub fn cholesky(side: usize, matrix: &[f64], out: &mut [f64]) {
    out.fill(0.0);
    let lower = || (0..side).flat_map(|row| (0..=row).map(move |column| (row, column)));
    for (row, column) in lower() {
        let known: f64 = (0..column).map(|k| out[row * side + k] * out[column * side + k]).sum();
        let rest = matrix[row * side + column] - known;
        out[row * side + column] = match row == column {
            false => rest / out[column * side + column],
            true if rest > 0.0 => rest.sqrt(),
            true => return lower().for_each(|(row, column)| out[row * side + column] = f64::NAN),
        };
    }
}

/// Turns the right-hand sides in the columns of `x` into the solutions.
pub fn solve(side: usize, factors: Factors, is_transposed: bool, held: &[f64], x: &mut [f64]) {
    let as_stored = |row: usize, column: usize| held[row * side + column];
    let turned = |row: usize, column: usize| held[column * side + row];
    let swap = |x: &mut [f64], row: usize| {
        let width = x.len() / side;
        let other = held[side * side + row] as usize;
        (0..width).for_each(|column| x.swap(row * width + column, other * width + column));
    };
    let (down, up) = (0..side, (0..side).rev());
    match (factors, is_transposed) {
        (Factors::Lower, false) => substitute(down, as_stored, x),
        (Factors::Lower, true) => substitute(up, turned, x),
        (Factors::Lu, false) => {
            down.clone().for_each(|row| swap(x, row));
            substitute(down, with_unit_diagonal(turned), x);
            substitute(up, turned, x);
        }
        (Factors::Lu, true) => {
            substitute(down, as_stored, x);
            substitute(up.clone(), with_unit_diagonal(as_stored), x);
            up.for_each(|row| swap(x, row));
        }
    }
}

fn with_unit_diagonal(element: impl Fn(usize, usize) -> f64) -> impl Fn(usize, usize) -> f64 {
    move |row, column| if row == column { 1.0 } else { element(row, column) }
}

/// Solves a triangular system, whose `rows` each need only those that come before them.
fn substitute(
    rows: impl ExactSizeIterator<Item = usize> + Clone,
    element: impl Fn(usize, usize) -> f64,
    x: &mut [f64],
) {
    let width = x.len() / rows.len();
    for (count, row) in rows.clone().enumerate() {
        for known in rows.clone().take(count) {
            let factor = element(row, known);
            for column in 0..width {
                x[row * width + column] -= factor * x[known * width + column];
            }
        }
        x[row * width..][..width].iter_mut().for_each(|x| *x /= element(row, row));
    }
}
