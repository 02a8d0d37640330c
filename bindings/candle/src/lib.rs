//! Programs of gradfuse as operations of candle, whose backward is the program's vjp.
//!
//! ```
//! use candle_core::{Device, Var};
//! use gradfuse::Program;
//! use gradfuse_candle::Operation;
//!
//! let cube = Operation::new(Program::parse("sum(x**3)")?);
//! let x = Var::new(&[1f32, 2.0], &Device::Cpu)?;
//! let gradients = cube.apply(&[&x])?[0].backward()?;
//! assert_eq!(gradients.get(&x).unwrap().to_vec1::<f32>()?, [3.0, 12.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod autograd;
mod halves;
mod storage;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{DType, Error, Result, Tensor};
use gradfuse::Program;

/// A program that takes and gives tensors on the CPU. Its clones share their plans and their backward programs.
#[derive(Clone, Debug)]
pub struct Operation(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    program: Program,
    /// By the dtypes of the inputs, where those ask for outputs in half precision.
    narrowed: Mutex<HashMap<Vec<DType>, Program>>,
    /// By the positions of the outputs that have a head, and those of the inputs that need a gradient.
    backwards: Mutex<HashMap<[Vec<usize>; 2], Operation>>,
}

impl Operation {
    /// The operation of a program, which runs with the program's options.
    pub fn new(program: Program) -> Operation {
        Operation(Arc::new(Shared {
            program,
            narrowed: Mutex::default(),
            backwards: Mutex::default(),
        }))
    }

    /// The outputs in the order of [`Program::outputs`], for inputs in the order of [`Program::inputs`].
    ///
    /// The inputs are read where they lie, with any strides. If all the floats among them have one type of half
    /// precision, the call computes in f32 and its outputs have that type, unless the program gives them another.
    pub fn apply(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let names = self.0.program.inputs();
        if inputs.len() != names.len() {
            candle_core::bail!(
                "the program takes {names:?}, but is given {} tensors",
                inputs.len()
            );
        }
        let outputs = storage::with_inputs(names, inputs, |given| {
            let dtypes = Vec::from_iter(inputs.iter().map(|input| input.dtype()));
            let program = match halves::common(&dtypes) {
                Some(half) => cached(&self.0.narrowed, dtypes, || {
                    halves::narrowed(&self.0.program, given, half)
                })?,
                None => self.0.program.clone(),
            };
            program.run_by_position(given)
        })?;
        autograd::record(self, inputs, storage::of_outputs(outputs)?)
    }

    /// The operation from its inputs, and heads on these `outputs`, to the gradients of these `inputs`.
    fn backward(&self, outputs: &[usize], inputs: &[usize]) -> Result<Operation> {
        let program = &self.0.program;
        let vjp = || {
            let outputs = outputs.iter().map(|&position| &program.outputs()[position]);
            let inputs = inputs.iter().map(|&position| &program.inputs()[position]);
            program.vjp(outputs, inputs).map(Operation::new)
        };
        cached(&self.0.backwards, [outputs.to_vec(), inputs.to_vec()], vjp).map_err(Error::wrap)
    }
}

fn cached<K: Eq + Hash, V: Clone>(
    cache: &Mutex<HashMap<K, V>>,
    key: K,
    make: impl FnOnce() -> gradfuse::Result<V>,
) -> gradfuse::Result<V> {
    let lock = || cache.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = lock().get(&key) {
        return Ok(known.clone());
    }
    let made = make()?;
    Ok(lock().entry(key).or_insert(made).clone())
}
