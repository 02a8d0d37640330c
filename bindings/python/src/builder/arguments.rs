//! Python's objects as the arguments of a call by name.

use gradfuse::{Argument, ElementType, Graph, Subscript};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList, PySlice, PyString, PyTuple};

use super::Value;

pub struct Reader<'g> {
    pub graph: &'g Graph,
    /// The type of the first value that it has read.
    pub first: Option<ElementType>,
}

impl<'g> Reader<'g> {
    pub fn read(&mut self, given: &Bound<'_, PyAny>) -> PyResult<Argument<'g>> {
        Ok(if let Ok(value) = given.cast::<Value>() {
            self.first.get_or_insert(value.get().element);
            self.graph.value(value.get().handle).into()
        } else if given.is_none() {
            None::<f64>.into()
        } else if given.is(given.py().Ellipsis()) {
            Subscript::Ellipsis.into()
        } else if given.is_instance_of::<PySlice>() {
            slice(given)?.into()
        } else if let Ok(text) = given.cast::<PyString>() {
            text.to_str()?.into()
        } else if let Ok(number) = given.cast::<PyFloat>() {
            number.value().into()
        } else if let Ok(truth) = given.extract::<bool>() {
            truth.into()
        } else if given.is_instance_of::<PyTuple>() || given.is_instance_of::<PyList>() {
            given.try_iter()?.map(|item| self.read(&item?)).collect::<PyResult<Vec<_>>>()?.into()
        } else {
            given.extract::<i64>()?.into()
        })
    }
}

fn slice(given: &Bound<'_, PyAny>) -> PyResult<Subscript> {
    let part = |name| given.getattr(name)?.extract::<Option<isize>>();
    let step = part("step")?.unwrap_or(1);
    Ok(Subscript::Slice { start: part("start")?, stop: part("stop")?, step })
}
