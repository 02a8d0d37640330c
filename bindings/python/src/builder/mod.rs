//! A graph that Python builds call by call, each of whose values has a shape and a dtype of its own.

mod arguments;
mod control;
mod typing;

use gradfuse::{Argument, ElementType, Graph, Handle};
use numpy::PyArrayDescr;
use parking_lot::{Mutex, ReentrantMutex};
use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::diagnostic::exception;
use crate::dtypes;
use crate::program::{self, Program};
use typing::Typing;

/// An array in a `Builder`. It holds only numbers that its dtype can.
#[pyclass(frozen, from_py_object, module = "gradfuse._native")]
#[derive(Clone)]
pub struct Value {
    handle: Handle,
    pub element: ElementType,
    shape: Vec<usize>,
}

#[pymethods]
impl Value {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtypes::dtype(py, self.element)
    }
}

impl Value {
    /// It is an error if the value is faulty, or its shapes do not fit.
    fn new(value: gradfuse::Value<'_>, element: ElementType) -> PyResult<Value> {
        Ok(Value {
            handle: value.handle(),
            element,
            shape: value.known_shape().map_err(exception)?,
        })
    }
}

/// A graph under construction, whose program computes in `dtype` wherever its values allow that.
///
/// Each method raises at once if its shapes do not fit.
#[pyclass(frozen, module = "gradfuse._native")]
pub struct Builder {
    /// The function of a `vmap` or a `scan` builds while the call around it does.
    graph: ReentrantMutex<Graph>,
    typing: Mutex<Typing>,
    place: Mutex<(String, usize)>,
}

#[pymethods]
impl Builder {
    #[new]
    fn new(dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let typing = Typing { call: dtypes::float_dtype(dtype)?, only_float: None };
        Ok(Builder { graph: Graph::new().into(), typing: typing.into(), place: Mutex::default() })
    }

    /// Has errors and dumps point to this line for all that is added from now on.
    fn locate(&self, file: String, line: usize) {
        *self.place.lock() = (file, line);
    }

    /// Gives every later float this dtype, or its own again for None.
    fn fix_floats(&self, dtype: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let only_float = dtype.map(dtypes::float_dtype).transpose()?;
        self.typing.lock().only_float = only_float;
        Ok(())
    }

    fn input(&self, name: &str, dtype: Element, shape: Vec<usize>) -> PyResult<Value> {
        self.build(|graph, typing| typing.given(graph.declare(name, dtype.0, &shape), dtype.0))
    }

    /// A number, or an array of these numbers in row-major order. The dtype must hold them exactly.
    fn constant(&self, numbers: Vec<f64>, dtype: Element, shape: Vec<usize>) -> PyResult<Value> {
        self.build(|graph, typing| {
            let value = match (&*numbers, &*shape) {
                (&[number], []) => graph.constant(number),
                _ => graph.array(&numbers, &shape),
            };
            match dtype.0 {
                ElementType::Bool => typing.rounded(value, dtype.0),
                element => typing.given(value, element),
            }
        })
    }

    /// `value` as another dtype.
    fn convert(&self, value: Value, dtype: Element) -> PyResult<Value> {
        self.build(|graph, typing| typing.converted(graph, value, dtype.0))
    }

    /// A new value that equals `value`, and has this name in dumps. A derivative to it sees only its own uses.
    fn variable(&self, value: Value, name: &str) -> PyResult<Value> {
        self.build(|graph, _| {
            Value::new(graph.value(value.handle).identity().named(name), value.element)
        })
    }

    /// Calls a function of program text, whose result is rounded to `dtype`, or wraps as that does.
    ///
    /// With no dtype, it must only move the elements of the first value that it is given, or of ones like that.
    fn call(
        &self,
        name: &str,
        args: Vec<Bound<'_, PyAny>>,
        kwargs: &Bound<'_, PyDict>,
        dtype: Option<Element>,
    ) -> PyResult<Value> {
        self.build(|graph, typing| {
            let mut reader = arguments::Reader { graph, first: None };
            let mut arguments =
                args.iter().map(|argument| reader.read(argument)).collect::<PyResult<Vec<_>>>()?;
            for (keyword, argument) in kwargs {
                arguments.push(Argument::keyword(&keyword.to_string(), reader.read(&argument)?));
            }
            let result = graph.call(name, arguments);
            match dtype {
                Some(Element(element)) => typing.computed(result, element),
                None => Value::new(result, reader.first.unwrap_or(ElementType::F64)),
            }
        })
    }

    /// The gradient to each variable of several values, each weighted by its head.
    fn gradients(&self, pairs: Vec<(Value, Value)>, variables: Vec<Value>) -> PyResult<Vec<Value>> {
        self.build(|graph, typing| {
            let pairs =
                pairs.iter().map(|(y, head)| (graph.value(y.handle), graph.value(head.handle)));
            let gradients = graph.gradients(pairs, in_graph(graph, &variables));
            gradients
                .into_iter()
                .zip(&variables)
                .map(|(it, x)| typing.computed(it, x.element))
                .collect()
        })
    }

    /// Calls `function` with a row of each array, and stacks the values that it returns.
    fn vmap(&self, arrays: Vec<Value>, function: &Bound<'_, PyAny>) -> PyResult<Vec<Value>> {
        self.build(|graph, _| control::vmap(graph, &arrays, function))
    }

    /// A loop. `step(carries, rows)` returns the next carries, of the same types, and the values to collect.
    fn scan(
        &self,
        carries: Vec<Value>,
        arrays: Vec<Value>,
        step: &Bound<'_, PyAny>,
    ) -> PyResult<(Vec<Value>, Vec<Value>)> {
        self.build(|graph, _| control::scan(graph, &carries, &arrays, step))
    }

    /// `value` as a pointwise function of the arguments. `partials(result)` returns its partial in each.
    fn custom(
        &self,
        arguments: Vec<Value>,
        value: Value,
        partials: &Bound<'_, PyAny>,
    ) -> PyResult<Value> {
        self.build(|graph, _| control::custom(graph, &arguments, &value, partials))
    }

    /// The outputs of a program, which have these dtypes, with these values for its inputs.
    fn inline(
        &self,
        program: &Program,
        inputs: Vec<Value>,
        dtypes: Vec<Element>,
    ) -> PyResult<Vec<Value>> {
        self.build(|graph, typing| {
            let names = program.program.inputs().iter().map(String::as_str);
            let outputs = graph.inline(&program.program, names.zip(in_graph(graph, &inputs)));
            let typed = outputs.map_err(exception)?.into_iter().zip(dtypes);
            typed.map(|((_, output), dtype)| typing.rounded(output, dtype.0)).collect()
        })
    }

    /// The program with these inputs, in this order, and these outputs.
    fn program(
        &self,
        inputs: Vec<String>,
        outputs: Vec<(String, Value)>,
        threads: Option<isize>,
    ) -> PyResult<Program> {
        self.build(|graph, typing| {
            let outputs = outputs.iter().map(|(name, value)| (name, typing.output(graph, value)));
            let options = program::options(Some(typing.call), threads);
            let program =
                graph.program(outputs).and_then(|it| it.taking(inputs)?.with_options(options));
            program.map(Program::from).map_err(exception)
        })
    }
}

impl Builder {
    fn build<T>(&self, add: impl FnOnce(&Graph, Typing) -> PyResult<T>) -> PyResult<T> {
        let busy = || PyRuntimeError::new_err("another thread is building this graph");
        let graph = self.graph.try_lock().ok_or_else(busy)?;
        let (file, line) = self.place.lock().clone();
        let typing = *self.typing.lock();
        graph.with_place(&file, Some(line), || add(&graph, typing))
    }
}

fn in_graph<'g>(graph: &'g Graph, values: &[Value]) -> Vec<gradfuse::Value<'g>> {
    values.iter().map(|value| graph.value(value.handle)).collect()
}

/// A dtype that Python gives.
struct Element(ElementType);

impl FromPyObject<'_, '_> for Element {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let dtype = PyArrayDescr::new(given.py(), given)?;
        let unknown = || PyTypeError::new_err(format!("a traced array cannot be of dtype {dtype}"));
        dtypes::element(&dtype).map(Element).ok_or_else(unknown)
    }
}
