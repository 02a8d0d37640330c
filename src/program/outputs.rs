//! The arrays that a call returns.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array1, ArrayD, ArrayViewD, IxDyn, s};
use smallvec::SmallVec;

use super::binding::{argument, list};
use super::instance::Instance;
use crate::array::{DType, Float};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::runtime::Block;

/// The results of a call, by name and in row-major order. Dropping them lets a later call reuse the memory.
///
/// ```
/// use gradfuse::{Program, inputs};
///
/// let mut outputs = Program::parse("y = x * x; dy = grad(y, x); return y, dy")?.run(inputs! { "x" => &[3.0] })?;
/// assert_eq!(outputs.get::<f64>("y")?[0], 9.0);
/// let owned: ndarray::ArrayD<f64> = outputs.take("dy")?;
/// assert_eq!(owned[0], 6.0);
/// # Ok::<(), gradfuse::Error>(())
/// ```
pub struct Outputs {
    pub(super) instance: Arc<Instance>,
    /// Each is filled by the time a caller has it, and is `None` once taken.
    blocks: SmallVec<[Option<Block>; 4]>,
}

impl Outputs {
    /// Room for the outputs, which the caller must fill before anything reads them.
    #[inline]
    pub(super) fn allocate(instance: Arc<Instance>) -> Result<Outputs> {
        let mut blocks = SmallVec::new();
        for (position, name) in instance.output_names.iter().enumerate() {
            let shape = instance.output_shape(position);
            blocks.push(Some(Block::new(instance.dtype, shape.iter().product()).ok_or_else(
                || {
                    let message = format!(
                        "cannot allocate the output `{name}`, of {}{shape:?}",
                        instance.dtype
                    );
                    Error::new(ErrorKind::Memory, message)
                },
            )?));
        }
        Ok(Outputs { instance, blocks })
    }

    #[inline]
    pub(super) fn pointers(&self) -> impl Iterator<Item = *mut u8> {
        self.blocks.iter().flatten().map(Block::pointer)
    }

    /// The dtype of every output.
    pub fn dtype(&self) -> DType {
        self.instance.dtype
    }

    /// The names, in the program's order.
    pub fn names(&self) -> &[String] {
        &self.instance.output_names
    }

    /// Borrows an output. It is an error if there is none of that name, or if `T` is not its dtype.
    pub fn get<T: Float>(&self, name: &str) -> Result<ArrayViewD<'_, T>> {
        let position = self.position::<T>(name)?;
        let block = self.blocks[position].as_ref().ok_or_else(|| taken(name))?;
        let shape = IxDyn(self.instance.output_shape(position));
        // SAFETY: the block holds that many initialised elements of `T`, and lives as long as `self`.
        Ok(unsafe { ArrayViewD::from_shape_ptr(shape, block.pointer().cast()) })
    }

    /// Moves an output out, without copying it.
    pub fn take<T: Float>(&mut self, name: &str) -> Result<ArrayD<T>> {
        let position = self.position::<T>(name)?;
        let block = self.blocks[position].take().ok_or_else(|| taken(name))?;
        let shape = self.instance.output_shape(position);
        // SAFETY: the block holds that many initialised elements of `T`.
        let (elements, lead) = unsafe { block.into_vec::<T>(shape.iter().product()) };
        let shaped = Array1::from_vec(elements).slice_move(s![lead..]).into_shape_with_order(shape);
        shaped.map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))
    }

    fn position<T: Float>(&self, name: &str) -> Result<usize> {
        let names = || self.names().iter().map(String::as_str);
        match names().position(|own| own == name) {
            None => {
                let error = argument(format!("the program has no output `{name}`"));
                Err(error.help(format!("its outputs are {}", list(names()))).suggest(name, names()))
            }
            Some(_) if T::DTYPE != self.dtype() => {
                Err(argument(format!("the output `{name}` is {}, not {}", self.dtype(), T::DTYPE)))
            }
            Some(position) => Ok(position),
        }
    }
}

fn taken(name: &str) -> Error {
    argument(format!("the output `{name}` has already been taken"))
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes = self
            .names()
            .iter()
            .enumerate()
            .map(|(position, name)| (name, self.instance.output_shape(position)));
        write!(f, "Outputs of {} ", self.dtype())?;
        f.debug_map().entries(shapes).finish()
    }
}
