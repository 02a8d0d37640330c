//! Variances and norms.

use super::Primitives;
use super::checks::{broadcast, shape_error};
use super::reductions::{Reduced, with_unit_axes};
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::graph::{Binary, Comparison, Fold, Statistic, Unary};

pub fn statistic(
    graph: &mut Primitives,
    statistic: Statistic,
    x: &[Id],
    axes: Option<&[isize]>,
    keepdims: bool,
) -> Result<Id> {
    let reduced = Reduced::new(&graph[x[0]].shape, axes)?;
    let result = match statistic {
        Statistic::Var => variance(graph, x[0], x[1], &reduced)?,
        Statistic::Std => {
            let variance = variance(graph, x[0], x[1], &reduced)?;
            root(graph, variance, 2.0)
        }
        Statistic::Norm(None) => vector_norm(graph, x[0], 2.0, &reduced.kept),
        Statistic::Norm(Some(order)) => match *reduced.axes {
            [_] => vector_norm(graph, x[0], order, &reduced.kept),
            [rows, columns] => matrix_norm(graph, x[0], order, [rows, columns])?,
            _ => {
                return Err(shape_error(format!(
                    "a norm of order {order} needs one axis or two, not {}",
                    reduced.axes.len()
                )));
            }
        },
    };
    Ok(reduced.finish(graph, result, keepdims))
}

fn variance(graph: &mut Primitives, x: Id, ddof: Id, reduced: &Reduced) -> Result<Id> {
    let ddof = broadcast(graph, ddof, "`ddof`", &[], "a number")?;
    let mean = reduced.mean(graph, x);
    let deviations = graph.binary(Binary::Sub, x, mean);
    let squares = graph.binary(Binary::Mul, deviations, deviations);
    let total = graph.reduce(Fold::Sum, squares, &reduced.kept);
    let count = graph.parameter(reduced.count as f64);
    let freedom = graph.binary(Binary::Sub, count, ddof);
    let freedom = graph.with_number(Binary::Maximum, 0.0, freedom);
    Ok(graph.binary(Binary::Div, total, freedom))
}

/// Its derivatives are 0 where `x` is.
pub fn root(graph: &mut Primitives, x: Id, degree: f64) -> Id {
    let [zero, exponent] = [0.0, 1.0 / degree].map(|number| graph.constant(number));
    let root = if degree == 2.0 {
        graph.unary(Unary::Sqrt, x)
    } else {
        graph.binary(Binary::Pow, x, exponent)
    };
    if degree > 0.0 { graph.zero_where_equal(x, zero, root) } else { root }
}

fn vector_norm(graph: &mut Primitives, x: Id, order: f64, kept: &[usize]) -> Id {
    let sizes = graph.unary(Unary::Abs, x);
    let number = graph.constant(order);
    let terms = match order {
        f64::INFINITY if graph[x].size() == 0 => return graph.full(0.0, kept),
        f64::INFINITY => return graph.reduce(Fold::Max, sizes, kept),
        f64::NEG_INFINITY => return graph.reduce(Fold::Min, sizes, kept),
        0.0 => graph.compare(Comparison::NotEqual, x, number),
        1.0 => sizes,
        2.0 => graph.binary(Binary::Mul, x, x),
        _ => graph.binary(Binary::Pow, sizes, number),
    };
    let total = graph.reduce(Fold::Sum, terms, kept);
    if order == 0.0 || order == 1.0 { total } else { root(graph, total, order) }
}

/// The greatest or least sum along a column, or along a row.
fn matrix_norm(
    graph: &mut Primitives,
    x: Id,
    order: f64,
    axes @ [rows, columns]: [usize; 2],
) -> Result<Id> {
    let summed = match order.abs() {
        1.0 => rows,
        f64::INFINITY => columns,
        _ => {
            let error = shape_error(format!("gradfuse has no norm of order {order} for matrices"));
            return Err(error.help(
                "leave the order out for the root of the sum of squares, or give an `axis`",
            ));
        }
    };
    let from = graph.shape(x);
    let sums = vector_norm(graph, x, 1.0, &with_unit_axes(&from, &[summed]));
    Ok(vector_norm(graph, sums, f64::INFINITY.copysign(order), &with_unit_axes(&from, &axes)))
}
