//! An array or a number that a call reads.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayD, ArrayRef, ArrayView, Dimension, IxDyn};

use super::{ByteLayout, Output, Walk, per_axis};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::{Element, ElementType};
use crate::shape::{self, Shape, Strides};
use crate::stored::Stored;

/// A borrowed array of any layout, or a number. [`inputs!`](crate::inputs) makes these with `into`.
///
/// An array of the call's dtype is read in place, as is a large one in half precision. Any other is
/// converted first. A number takes the call's dtype, and never decides it.
///
/// ```
/// use gradfuse::Input;
///
/// let matrix = ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// assert_eq!(Input::from(matrix.t()).shape(), [3, 2]);
/// assert_eq!(Input::from(&[1, 2, 3]).shape(), [3]);
/// assert!(Input::from(0.5).shape().is_empty());
/// ```
#[derive(Clone)]
pub struct Input<'a> {
    data: Data<'a>,
    pub(crate) element: ElementType,
    pub(crate) shape: Shape,
    pub(crate) strides: Strides,
    borrow: PhantomData<&'a [u8]>,
}

#[derive(Clone, Copy)]
enum Data<'a> {
    Borrowed(*const u8),
    /// No borrow vouches that it stays clear of the outputs.
    Raw(*const u8),
    /// Its leading bytes are the element.
    Number(u64),
    Absent,
    /// It is the array of the output of this name, and has no layout of its own.
    InOutput(&'a str),
}

// SAFETY: an input is a shared borrow of plain numbers.
unsafe impl Send for Input<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Input<'_> {}

impl<'a> Input<'a> {
    #[inline]
    fn new<T: Element>(data: Data<'a>, shape: &[usize], strides: &[isize]) -> Self {
        let shape = per_axis(shape);
        let strides = per_axis(strides);
        Input { data, element: T::TYPE, shape, strides, borrow: PhantomData }
    }

    /// A row-major array with no data, for the methods that need only shapes, such as
    /// [`Program::describe`](crate::Program::describe).
    pub fn placeholder<T: Element>(shape: &[usize]) -> Input<'static> {
        Input::new::<T>(Data::Absent, shape, &shape::standard_strides(shape))
    }

    /// An array in foreign memory. `strides` count elements, and `data` need not be aligned.
    ///
    /// # Safety
    /// There is one stride for each axis. For `'a`, every element is readable and nothing writes to it.
    ///
    /// ```
    /// use gradfuse::{Input, Program};
    ///
    /// let points = [1.0f64, 10.0, 2.0, 20.0];
    /// // SAFETY: elements 0 and 2 of `points` outlive the call, and nothing writes to them.
    /// let x = unsafe { Input::from_raw_parts(points.as_ptr(), &[2], &[2]) };
    /// assert_eq!(Program::parse("sum(x)")?.run([("x", x)])?.get::<f64>("out")?, 3.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub unsafe fn from_raw_parts<T: Element>(
        data: *const T,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        Input::new::<T>(Data::Raw(data.cast()), shape, strides)
    }

    /// What the array of the output of this `name` holds before the call, which so updates it in place.
    ///
    /// The results are those of a call with a copy of that array, whatever the program is.
    ///
    /// ```
    /// use gradfuse::{Input, Program, inputs, outputs};
    ///
    /// let step = Program::parse("next = w - rate * g")?;
    /// let mut w = [1.0f32, 2.0];
    /// let given = inputs! { "w" => Input::from_output("next"), "rate" => 0.5, "g" => &[2.0f32, 2.0] };
    /// step.run_into(given, outputs! { "next" => &mut w })?;
    /// assert_eq!(w, [0.0, 1.0]);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[inline]
    pub fn from_output(name: &'a str) -> Self {
        Input::new::<f64>(Data::InOutput(name), &[], &[])
    }

    /// The name that it was given by [`Input::from_output`].
    #[inline]
    pub(crate) fn output_name(&self) -> Option<&'a str> {
        if let Data::InOutput(name) = self.data { Some(name) } else { None }
    }

    /// What `output` holds now. It must be read before that is written.
    pub(crate) fn held_by(output: &'a Output) -> Self {
        let (element, shape, strides) =
            (output.element, output.shape.clone(), output.strides.clone());
        Input { data: Data::Borrowed(output.pointer), element, shape, strides, borrow: PhantomData }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The first element, unless this is a placeholder. It may point into `self`.
    #[inline]
    pub(crate) fn pointer(&self) -> Option<*const u8> {
        match &self.data {
            Data::Borrowed(pointer) | Data::Raw(pointer) => Some(*pointer),
            Data::Number(bytes) => Some(std::ptr::from_ref(bytes).cast()),
            Data::Absent | Data::InOutput(_) => None,
        }
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(self.data, Data::Number(_))
    }

    pub(crate) fn is_raw(&self) -> bool {
        matches!(self.data, Data::Raw(_))
    }

    pub(crate) fn is_misaligned(&self) -> bool {
        matches!(self.data, Data::Raw(pointer) if !pointer.addr().is_multiple_of(self.element.bytes()))
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.element.is_integer()
    }

    /// One that lies in an output has no elements of its own.
    #[inline]
    pub(crate) fn span(&self) -> ByteLayout<'_> {
        let (address, bytes) = (self.pointer().map_or(0, <*const u8>::addr), self.element.bytes());
        match self.output_name() {
            Some(_) => ByteLayout { address, bytes, shape: &[0], strides: &[1] },
            None => ByteLayout { address, bytes, shape: &self.shape, strides: &self.strides },
        }
    }

    /// A row-major copy.
    pub(crate) fn to_f64(&self) -> Result<ArrayD<f64>> {
        self.converted()
    }

    /// A row-major copy in f64 or i64.
    pub(crate) fn converted<T: Stored>(&self) -> Result<ArrayD<T>> {
        let data = self
            .pointer()
            .ok_or_else(|| Error::new(ErrorKind::Argument, "a placeholder has no data"))?;
        let too_large = || {
            Error::new(
                ErrorKind::Memory,
                format!("cannot allocate an array of shape {:?}", self.shape),
            )
        };
        let walk = Walk::new(&self.shape, &self.strides);
        let mut values = Vec::new();
        values.try_reserve_exact(walk.size()).map_err(|_| too_large())?;
        // SAFETY: the layout is this input's own, and `convert` fills all that was reserved.
        unsafe {
            walk.convert(data, self.element, 0..walk.size(), values.as_mut_ptr());
            values.set_len(walk.size());
        }
        ArrayD::from_shape_vec(IxDyn(&self.shape), values).map_err(|_| too_large())
    }
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input({:?}{:?})", self.element, self.shape)
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Input<'a> {
    #[inline]
    fn from(view: ArrayView<'a, T, D>) -> Self {
        Input::new::<T>(Data::Borrowed(view.as_ptr().cast()), view.shape(), view.strides())
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for Input<'a> {
    #[inline]
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        Input::new::<T>(Data::Borrowed(array.as_ptr().cast()), array.shape(), array.strides())
    }
}

impl<'a, T: Element, S: ndarray::Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>>
    for Input<'a>
{
    #[inline]
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        Input::from(&**array)
    }
}

impl<'a, T: Element> From<&'a [T]> for Input<'a> {
    #[inline]
    fn from(slice: &'a [T]) -> Self {
        Input::new::<T>(Data::Borrowed(slice.as_ptr().cast()), &[slice.len()], &[1])
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Input<'a> {
    #[inline]
    fn from(array: &'a [T; N]) -> Self {
        array.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Input<'a> {
    #[inline]
    fn from(vector: &'a Vec<T>) -> Self {
        vector.as_slice().into()
    }
}

impl<T: Element> From<T> for Input<'_> {
    #[inline]
    fn from(number: T) -> Self {
        let mut bytes = 0u64;
        // SAFETY: no element is larger, or more strictly aligned, than a `u64`.
        unsafe { std::ptr::from_mut(&mut bytes).cast::<T>().write(number) };
        Input::new::<T>(Data::Number(bytes), &[], &[])
    }
}

/// Names the inputs of a call: arrays of any rank and layout, slices and numbers, in any order.
///
/// ```
/// use gradfuse::{Program, inputs};
///
/// let outputs = Program::parse("a * x")?.run(inputs! { "x" => &[1.0f32, 2.0], "a" => 3 })?;
/// assert_eq!(outputs.get::<&[f32]>("out")?, [3.0, 6.0]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[macro_export]
macro_rules! inputs {
    () => { [] as [(&str, $crate::Input); 0] };
    ($($name:expr => $value:expr),+ $(,)?) => { [$(($name, $crate::Input::from($value))),+] };
}
