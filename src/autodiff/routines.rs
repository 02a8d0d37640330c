//! The first-order rules of running sums, solves and Cholesky factors.
//!
//! Each is written with the same routines, on the same factors, so no order factors a matrix again.

use super::tape::Tape;
use crate::flat::{Factors, Id, Routine};
use crate::graph::Comparison;

/// What the adjoint `g` of the routine `y` adds to the adjoint of its operand at `side`.
pub fn pull(tape: &mut Tape, routine: Routine, y: Id, side: usize, g: Id) -> Option<Id> {
    let shape = tape.shape(y);
    match routine {
        Routine::Cumsum { axis, is_reversed } => {
            Some(tape.routine(Routine::Cumsum { axis, is_reversed: !is_reversed }, &[g], &shape))
        }
        Routine::Solve { factors, is_transposed } => {
            let [held, matrix] = [0, 2].map(|side| tape[y].operands[side]);
            let matrix = tape.matrix_transpose(matrix);
            let transposed = Routine::Solve { factors, is_transposed: !is_transposed };
            let of_right_side = tape.solution(transposed, [held, g, matrix]);
            if side == 1 {
                return Some(of_right_side);
            }
            let solution = tape.matrix_transpose(y);
            let outer = tape.matrix_product(of_right_side, solution);
            Some(tape.scaled(-1.0, outer))
        }
        Routine::Cholesky => {
            let upper = tape.matrix_transpose(y);
            let product = tape.matrix_product(upper, g);
            let half = lower_half(tape, product);
            Some(on_both_sides(tape, y, half, true))
        }
        Routine::Argsort { .. }
        | Routine::Search { .. }
        | Routine::Check { .. }
        | Routine::Chain { .. }
        | Routine::SumChains
        | Routine::Lu => None,
    }
}

/// The tangent of the routine `y`, given one for each operand.
pub fn push(tape: &mut Tape, routine: Routine, y: Id, tangents: &[Option<Id>]) -> Option<Id> {
    let shape = tape.shape(y);
    match routine {
        Routine::Cumsum { .. } => Some(tape.routine(routine, &[tangents[0]?], &shape)),
        Routine::Solve { .. } => {
            let [held, matrix] = [0, 2].map(|side| tape[y].operands[side]);
            let of_matrix = tangents[2].map(|tangent| tape.matrix_product(tangent, y));
            let of_matrix = of_matrix.map(|product| tape.scaled(-1.0, product));
            let right_side = tape.plus(tangents[1], of_matrix)?;
            Some(tape.solution(routine, [held, right_side, matrix]))
        }
        Routine::Cholesky => {
            let whitened = on_both_sides(tape, y, tangents[0]?, false);
            let half = lower_half(tape, whitened);
            Some(tape.matrix_product(y, half))
        }
        Routine::Argsort { .. }
        | Routine::Search { .. }
        | Routine::Check { .. }
        | Routine::Chain { .. }
        | Routine::SumChains
        | Routine::Lu => None,
    }
}

/// `L⁻¹ x L⁻ᵀ` for the `lower` factor `L`, or `L⁻ᵀ x L⁻¹` if it is transposed.
fn on_both_sides(tape: &mut Tape, lower: Id, x: Id, is_transposed: bool) -> Id {
    let matrix = if is_transposed { tape.matrix_transpose(lower) } else { lower };
    let solve = Routine::Solve { factors: Factors::Lower, is_transposed };
    (0..2).fold(x, |x, _| {
        let solved = tape.solution(solve, [lower, x, matrix]);
        tape.matrix_transpose(solved)
    })
}

/// What lies below the diagonal of `x`, and half of the diagonal.
fn lower_half(tape: &mut Tape, x: Id) -> Id {
    let side = tape[x].shape[tape[x].shape.len() - 1];
    let [row, column] = [0, 1].map(|axis| tape.positions(side, axis, 2));
    let is_diagonal = tape.compare(Comparison::Equal, row, column);
    let is_lower = tape.compare(Comparison::LessEqual, column, row);
    let [half, one] = [0.5, 1.0].map(|number| tape.constant(number));
    let weight = tape.select(is_diagonal, half, one);
    let weighted = tape.times(x, weight);
    tape.gate(is_lower, weighted)
}
