//! The written `@`.

use super::Primitives;
use super::checks::{checked, shape_error};
use crate::cpu;
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::graph::{Binary, Fold};
use crate::shape::{self, Shape};

/// `a @ b` with NumPy's rules for vectors and leading axes.
pub fn matmul(graph: &mut Primitives, a: Id, b: Id) -> Result<Id> {
    let left = graph.shape(a);
    let right = graph.shape(b);
    let misfit = || shape_error(format!("cannot multiply shapes {left:?} and {right:?} with `@`"));
    let (left_batch, m, depth) = match *left {
        [] => return Err(misfit()),
        [depth] => (&[][..], None, depth),
        [ref batch @ .., m, depth] => (batch, Some(m), depth),
    };
    let (right_batch, n) = match *right {
        [k] if k == depth => (&[][..], None),
        [ref batch @ .., k, n] if k == depth => (batch, Some(n)),
        _ => return Err(misfit()),
    };
    let batch = shape::broadcast(left_batch, right_batch).ok_or_else(misfit)?;
    let join =
        |batch: &[usize], rest: &[usize]| -> Shape { batch.iter().chain(rest).copied().collect() };
    let rows = m.unwrap_or(1);
    let columns = n.unwrap_or(1);
    checked(join(&batch, &[rows * depth.max(1), columns]))?;
    let product = if rows.min(depth).min(columns) <= 1 || !cpu::runs_gemm() {
        // With a vector on either side this is a sum of products, which fuses with its neighbours.
        // It also serves the few CPUs that have no matmul.
        let a = graph.reshape(a, &join(left_batch, &[rows, depth, 1]));
        let b = graph.reshape(b, &join(right_batch, &[1, depth, columns]));
        let terms = graph.binary(Binary::Mul, a, b);
        graph.reduce(Fold::Sum, terms, &join(&batch, &[rows, 1, columns]))
    } else {
        let a = graph.broadcast(a, &join(&batch, &[rows, depth]));
        let b = graph.broadcast(b, &join(&batch, &[depth, columns]));
        graph.matmul(a, b)
    };
    let to: Shape = batch.iter().copied().chain(m).chain(n).collect();
    Ok(graph.reshape(product, &to))
}
