//! Runs a program on PyTorch's tensors where they lie, and on PyTorch's threads.

use std::ffi::{c_uint, c_void};

use gradfuse::{ElementType, Executor, Format, Input, Output, Stage};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::builder::Value;
use crate::diagnostic::exception;
use crate::dtypes::with_element;
use crate::program::Program;
use crate::signals::interruptible;

/// A program whose inputs and outputs are CPU tensors, each of the dtype of its `Value`.
#[pyclass(frozen, module = "gradfuse._native")]
pub struct Launcher {
    program: gradfuse::Program,
    inputs: Vec<ElementType>,
    outputs: Vec<ElementType>,
}

#[pymethods]
impl Launcher {
    /// `parallel` is the address of `GOMP_parallel`. Without one, the threads are gradfuse's own.
    #[new]
    fn new(
        program: &Program,
        inputs: Vec<Value>,
        outputs: Vec<Value>,
        threads: usize,
        parallel: Option<usize>,
    ) -> PyResult<Self> {
        let mut options = program.program.options().clone().threads(threads);
        if let Some(address) = parallel {
            // SAFETY: the caller found it under that name, in a library that is never unloaded.
            let parallel = unsafe { std::mem::transmute::<usize, Parallel>(address) };
            options = options.executor(team(parallel, threads));
        }
        let elements = |values: Vec<Value>| values.iter().map(|value| value.element).collect();
        let program = program.program.with_options(options).map_err(exception)?;
        Ok(Launcher { program, inputs: elements(inputs), outputs: elements(outputs) })
    }

    /// Fills the outputs, which must be new tensors.
    fn run(
        &self,
        py: Python<'_>,
        inputs: Vec<Bound<'_, PyAny>>,
        outputs: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let inputs = named(self.program.inputs(), &self.inputs, &inputs, Memory::input)?;
        let outputs = named(self.program.outputs(), &self.outputs, &outputs, Memory::output)?;
        interruptible(py, || self.program.run_into(inputs, outputs))
    }

    /// The fused steps of a call with these inputs.
    fn dump(&self, py: Python<'_>, inputs: Vec<Bound<'_, PyAny>>) -> PyResult<String> {
        let inputs = named(self.program.inputs(), &self.inputs, &inputs, Memory::input)?;
        interruptible(py, || self.program.dump(Stage::Ir, Format::Text, inputs))
    }
}

fn named<'a, T>(
    names: &'a [String],
    elements: &[ElementType],
    tensors: &'a [Bound<'_, PyAny>],
    array: impl Fn(Memory<'a>) -> T,
) -> PyResult<Vec<(&'a str, T)>> {
    let named = names.iter().zip(elements).zip(tensors);
    named
        .map(|((name, &element), tensor)| Ok((name.as_str(), array(Memory::of(tensor, element)?))))
        .collect()
}

/// Where the elements of a tensor are, for as long as that is borrowed.
struct Memory<'a> {
    address: usize,
    element: ElementType,
    shape: SmallVec<[usize; 4]>,
    strides: SmallVec<[isize; 4]>,
    _tensor: std::marker::PhantomData<&'a ()>,
}

impl<'a> Memory<'a> {
    fn of(tensor: &'a Bound<'_, PyAny>, element: ElementType) -> PyResult<Self> {
        let py = tensor.py();
        let address: usize = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        let bytes: usize = tensor.getattr(intern!(py, "itemsize"))?.extract()?;
        let shape: SmallVec<_> = numbers(tensor.getattr(intern!(py, "shape"))?)?;
        let strides = numbers(tensor.call_method0(intern!(py, "stride"))?)?;
        let is_empty = shape.contains(&0);
        if bytes != element.bytes() || (address == 0 && !is_empty) {
            return Err(PyValueError::new_err("a tensor has lost its data, or changed its dtype"));
        }
        // An empty tensor has no address, but an array needs an aligned one.
        let address = if is_empty { bytes } else { address };
        Ok(Memory { address, element, shape, strides, _tensor: std::marker::PhantomData })
    }

    fn input(self) -> Input<'a> {
        // SAFETY: this is the tensor's own layout. As with PyTorch's own operations, it is for the
        // user not to write to it from another thread during a call.
        with_element!(self.element, T => unsafe {
            Input::from_raw_parts(self.address as *const T, &self.shape, &self.strides)
        })
    }

    fn output(self) -> Output<'a> {
        // SAFETY: this is the tensor's own layout, and nothing else has seen the tensor yet.
        with_element!(self.element, T => unsafe {
            Output::from_raw_parts(self.address as *mut T, &self.shape, &self.strides)
        })
    }
}

fn numbers<'py, T>(tuple: Bound<'py, PyAny>) -> PyResult<SmallVec<[T; 4]>>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr>,
{
    tuple.cast_into::<PyTuple>()?.iter_borrowed().map(|number| number.extract()).collect()
}

/// `GOMP_parallel(function, data, threads, flags)`, which the OpenMP of LLVM and Intel have too.
type Parallel = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

/// Always the whole team, however few chunks there are: libgomp ends the threads that a team leaves out.
fn team(parallel: Parallel, threads: usize) -> Executor {
    extern "C" fn take_part(task: *mut c_void) {
        // SAFETY: it is the pointer below, and `parallel` has not returned yet.
        unsafe { (*task.cast::<&(dyn Fn() + Sync)>())() }
    }
    Executor::new(
        move || threads,
        // SAFETY: `task` outlives the call, may be shared, and catches its own panics.
        move |_, mut task| unsafe {
            parallel(take_part, (&raw mut task).cast(), threads as c_uint, 0)
        },
    )
}
