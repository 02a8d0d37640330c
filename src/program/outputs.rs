//! The arrays that a call returns.

use std::fmt;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::binding::{argument, unknown};
use super::instance::Instance;
use crate::array::{BorrowedOutput, OwnedOutput};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::{DType, Element, ElementType, with_element};
use crate::runtime::Lease;
use crate::stored::Stored;

/// The results of a call, by name and in row-major order. Dropping them lets a later call reuse the memory.
///
/// ```
/// use gradfuse::{Program, inputs};
///
/// let program = Program::parse("y = sum(x * x); dy = grad(y, x); return y, dy")?;
/// let mut outputs = program.run(inputs! { "x" => &[3.0, 4.0] })?;
/// let y: f64 = outputs.get("y")?;
/// let dy: ndarray::ArrayView1<f64> = outputs.get("dy")?;
/// assert_eq!((y, dy[1]), (25.0, 8.0));
/// let owned: Vec<f64> = outputs.take("dy")?;
/// assert_eq!(owned, [6.0, 8.0]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
pub struct Outputs {
    pub(super) instance: Arc<Instance>,
    /// The position among the program's outputs of the first that it holds.
    first: usize,
    /// Each is filled by the time a caller has it, and is `None` once taken.
    leases: SmallVec<[Option<Lease>; 4]>,
}

impl Outputs {
    /// Room for the outputs, which the caller must fill before anything reads them.
    #[inline]
    pub(super) fn allocate(instance: Arc<Instance>) -> Result<Outputs> {
        let mut leases = SmallVec::new();
        for (position, name) in instance.output_names.iter().enumerate() {
            let shape = instance.output_shape(position);
            let element = instance.flat().output_element(position);
            let lease = Lease::new(element, shape.iter().product()).ok_or_else(|| {
                Error::new(
                    ErrorKind::Memory,
                    format!("cannot allocate the output `{name}`, of {element}{shape:?}"),
                )
            })?;
            leases.push(Some(lease));
        }
        Ok(Outputs { instance, first: 0, leases })
    }

    #[inline]
    pub(super) fn pointers(&self) -> impl Iterator<Item = *mut u8> {
        self.leases.iter().flatten().map(Lease::pointer)
    }

    /// The dtype of the call. Every output has it, unless the program gives it another type.
    pub fn dtype(&self) -> DType {
        self.instance.dtype()
    }

    /// The type of each output, in the order of [`names`](Outputs::names).
    pub fn element_types(&self) -> &[ElementType] {
        &self.instance.flat().typing.outputs[self.first..][..self.leases.len()]
    }

    /// The names, in the program's order.
    pub fn names(&self) -> &[String] {
        &self.instance.output_names[self.first..][..self.leases.len()]
    }

    /// Each output on its own, in order, so that keeping one does not keep the memory of the others.
    /// Unlike with [`take`](Outputs::take), a later call can still reuse that memory. One that was taken
    /// keeps its place, and stays taken.
    pub fn separate(self) -> impl Iterator<Item = Outputs> {
        let Outputs { instance, first, leases } = self;
        let alone = move |(first, lease)| Outputs {
            instance: instance.clone(),
            first,
            leases: smallvec![lease],
        };
        (first..).zip(leases).map(alone)
    }

    /// The shape of an output, even of one that has been taken.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(self.shape_at(self.find(name)?))
    }

    pub(crate) fn shape_at(&self, position: usize) -> &[usize] {
        self.instance.output_shape(self.first + position)
    }

    /// The elements of the output at `position` as numbers, unless it has been taken.
    pub(crate) fn numbers(&self, position: usize) -> impl Iterator<Item = f64> {
        let (element, size) =
            (self.element_types()[position], self.shape_at(position).iter().product());
        self.leases[position].iter().flat_map(move |lease| {
            // SAFETY: the lease holds that many initialised elements of that type.
            (0..size).map(move |at| with_element!(element, S => unsafe { *lease.pointer().cast::<S>().add(at) }.to_number()))
        })
    }

    /// Borrows an output as an ndarray view of any rank or of a fixed one, as a slice, or as a number.
    ///
    /// It is an error if there is no output of that name, or if its type or shape does not fit.
    pub fn get<'a, V: BorrowedOutput<'a>>(&'a self, name: &str) -> Result<V> {
        let position = self.position::<V::Element>(name)?;
        let lease = self.leases[position].as_ref().ok_or_else(|| taken(name))?;
        let shape = self.shape_at(position);
        // SAFETY: the lease holds that many initialised elements of that type, and lives as long as `self`.
        let elements =
            unsafe { std::slice::from_raw_parts(lease.pointer().cast(), shape.iter().product()) };
        V::borrow(elements, shape).ok_or_else(|| misfit::<V>(name, shape))
    }

    /// Moves an output out as an ndarray array, without copying it, or as a `Vec`.
    pub fn take<A: OwnedOutput>(&mut self, name: &str) -> Result<A> {
        let position = self.position::<A::Element>(name)?;
        let shape = self.instance.output_shape(self.first + position);
        if A::RANK.is_some_and(|rank| rank != shape.len()) {
            return Err(misfit::<A>(name, shape));
        }
        let lease = self.leases[position].take().ok_or_else(|| taken(name))?;
        // SAFETY: the lease holds that many initialised elements of that type.
        let (elements, lead) = unsafe { lease.into_vec(shape.iter().product()) };
        A::from_elements(elements, lead, shape).ok_or_else(|| misfit::<A>(name, shape))
    }

    fn find(&self, name: &str) -> Result<usize> {
        let position = self.instance.output_names.find(name);
        let position = position.and_then(|position| position.checked_sub(self.first));
        position
            .filter(|&it| it < self.leases.len())
            .ok_or_else(|| unknown("output", self.names(), name))
    }

    /// The position of an output that holds `T`.
    fn position<T: Element>(&self, name: &str) -> Result<usize> {
        let position = self.find(name)?;
        match self.element_types()[position] {
            element if element == T::TYPE => Ok(position),
            element => Err(argument(format!("the output `{name}` is {element}, not {}", T::TYPE))),
        }
    }
}

fn misfit<T>(name: &str, shape: &[usize]) -> Error {
    let wanted = std::any::type_name::<T>();
    Error::new(
        ErrorKind::Shape,
        format!("the output `{name}` has shape {shape:?}, which does not fit `{wanted}`"),
    )
}

fn taken(name: &str) -> Error {
    argument(format!("the output `{name}` has already been taken"))
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes =
            self.names().iter().enumerate().map(|(position, name)| (name, self.shape_at(position)));
        write!(f, "Outputs of {} ", self.dtype())?;
        f.debug_map().entries(shapes).finish()
    }
}
