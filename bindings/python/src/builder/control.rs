//! The operations that call back into Python for their body.
//!
//! The graph's own callbacks cannot fail. So each keeps an exception aside, and lets the operation end as a dead one.

use gradfuse::Graph;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Value, in_graph};

/// The `values`, each with the type of its counterpart among `likes`.
fn typed_as(values: &[gradfuse::Value<'_>], likes: &[Value]) -> PyResult<Vec<Value>> {
    values.iter().zip(likes).map(|(&value, like)| Value::new(value, like.element)).collect()
}

pub fn vmap(graph: &Graph, arrays: &[Value], function: &Bound<'_, PyAny>) -> PyResult<Vec<Value>> {
    let mut results: PyResult<Vec<Value>> = Ok(Vec::new());
    let stacked = graph.vmap(in_graph(graph, arrays), |rows| {
        results = typed_as(&rows, arrays).and_then(|rows| function.call1((rows,))?.extract());
        in_graph(graph, results.as_deref().unwrap_or_default())
    });
    typed_as(&stacked, &results?)
}

pub fn scan(
    graph: &Graph,
    carries: &[Value],
    arrays: &[Value],
    step: &Bound<'_, PyAny>,
) -> PyResult<(Vec<Value>, Vec<Value>)> {
    let mut results: PyResult<(Vec<Value>, Vec<Value>)> = Ok(Default::default());
    let (last, stacked) =
        graph.scan(in_graph(graph, carries), in_graph(graph, arrays), |held, rows| {
            results = typed_as(&held, carries)
                .and_then(|held| step.call1((held, typed_as(&rows, arrays)?))?.extract());
            match &results {
                Ok((next, collected)) => (in_graph(graph, next), in_graph(graph, collected)),
                Err(_) => (held, Vec::new()),
            }
        });
    let (_, collected) = results?;
    Ok((typed_as(&last, carries)?, typed_as(&stacked, &collected)?))
}

pub fn custom(
    graph: &Graph,
    arguments: &[Value],
    value: &Value,
    partials: &Bound<'_, PyAny>,
) -> PyResult<Value> {
    let with_count = [
        custom_of::<1>,
        custom_of::<2>,
        custom_of::<3>,
        custom_of::<4>,
        custom_of::<5>,
        custom_of::<6>,
        custom_of::<7>,
        custom_of::<8>,
    ];
    let build = with_count.get(arguments.len().wrapping_sub(1)).ok_or_else(|| {
        let (most, count) = (with_count.len(), arguments.len());
        PyValueError::new_err(format!("a custom function takes 1 to {most} arguments, not {count}"))
    })?;
    build(graph, arguments, value, partials)
}

fn custom_of<const COUNT: usize>(
    graph: &Graph,
    arguments: &[Value],
    value: &Value,
    partials: &Bound<'_, PyAny>,
) -> PyResult<Value> {
    let arguments: [_; COUNT] = std::array::from_fn(|at| graph.value(arguments[at].handle));
    let mut outcome = Ok(());
    let result = graph.custom(arguments, graph.value(value.handle), |result| {
        let call = || partials.call1((Value::new(result, value.element)?,))?.extract();
        let slopes = call().map(|slopes: [Value; COUNT]| slopes.map(|it| graph.value(it.handle)));
        slopes.unwrap_or_else(|error| {
            outcome = Err(error);
            arguments
        })
    });
    outcome.and_then(|()| Value::new(result, value.element))
}
