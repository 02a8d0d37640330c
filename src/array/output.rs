//! A caller's array that a call writes.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayRef, ArrayViewMut, DataMut, Dimension};

use super::{ByteLayout, per_axis};
use crate::element::{Element, ElementType};
use crate::shape::{Shape, Strides};

/// A mutably borrowed array of any layout, or a number. [`outputs!`](crate::outputs) makes these.
///
/// It must have the output's own shape and element type.
pub struct Output<'a> {
    pub(crate) pointer: *mut u8,
    pub(crate) element: ElementType,
    pub(crate) shape: Shape,
    pub(crate) strides: Strides,
    /// No borrow vouches that it is aligned and overlaps nothing.
    pub(crate) is_raw: bool,
    pub(crate) is_added_to: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: an output is an exclusive borrow of plain numbers.
unsafe impl Send for Output<'_> {}
// SAFETY: nothing is written through a shared reference to it.
unsafe impl Sync for Output<'_> {}

impl Output<'_> {
    #[inline]
    fn new<T: Element>(data: *mut T, shape: &[usize], strides: &[isize]) -> Self {
        let shape = per_axis(shape);
        let strides = per_axis(strides);
        Output {
            pointer: data.cast(),
            element: T::TYPE,
            shape,
            strides,
            is_raw: false,
            is_added_to: false,
            borrow: PhantomData,
        }
    }

    /// An array in foreign memory. `strides` count elements. A call refuses it if it is not aligned for
    /// `T`, or if it overlaps itself, an input or another output. To update it, see [`Input::from_output`](crate::Input::from_output).
    ///
    /// # Safety
    /// There is one stride for each axis. For the borrow, every element is writable, and nothing but the
    /// call that it is given to uses it.
    ///
    /// ```
    /// use gradfuse::{Output, Program, inputs};
    ///
    /// let mut points = [0.0f64; 4];
    /// // SAFETY: elements 0 and 2 of `points` outlive the call, and nothing else uses them.
    /// let out = unsafe { Output::from_raw_parts(points.as_mut_ptr(), &[2], &[2]) };
    /// Program::parse("2 * x")?.run_into(inputs! { "x" => &[1.0, 2.0] }, [("out", out)])?;
    /// assert_eq!(points, [2.0, 0.0, 4.0, 0.0]);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub unsafe fn from_raw_parts<T: Element>(
        data: *mut T,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        Output { is_raw: true, ..Output::new(data, shape, strides) }
    }

    /// The same array, to which the call adds its result. A raw one must be initialised.
    ///
    /// ```
    /// use gradfuse::{Output, Program, inputs};
    ///
    /// let mut total = [10.0, 20.0];
    /// let slope = Program::parse("slope = grad(sum(x * x), x)")?;
    /// slope.run_into(inputs! { "x" => &[1.0, 2.0] }, [("slope", Output::from(&mut total).adding())])?;
    /// assert_eq!(total, [12.0, 24.0]);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[must_use]
    pub fn adding(self) -> Self {
        Output { is_added_to: true, ..self }
    }

    #[inline]
    pub(crate) fn span(&self) -> ByteLayout<'_> {
        ByteLayout {
            address: self.pointer.addr(),
            bytes: self.element.bytes(),
            shape: &self.shape,
            strides: &self.strides,
        }
    }
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Output({}{:?})", self.element, self.shape)
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for Output<'a> {
    #[inline]
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        Output::new(view.as_mut_ptr(), view.shape(), view.strides())
    }
}

impl<'a, T: Element, D: Dimension> From<&'a mut ArrayRef<T, D>> for Output<'a> {
    #[inline]
    fn from(array: &'a mut ArrayRef<T, D>) -> Self {
        array.view_mut().into()
    }
}

impl<'a, T: Element, S: DataMut<Elem = T>, D: Dimension> From<&'a mut ArrayBase<S, D>>
    for Output<'a>
{
    #[inline]
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        array.view_mut().into()
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Output<'a> {
    #[inline]
    fn from(slice: &'a mut [T]) -> Self {
        Output::new(slice.as_mut_ptr(), &[slice.len()], &[1])
    }
}

impl<'a, T: Element, const N: usize> From<&'a mut [T; N]> for Output<'a> {
    #[inline]
    fn from(array: &'a mut [T; N]) -> Self {
        array.as_mut_slice().into()
    }
}

impl<'a, T: Element> From<&'a mut Vec<T>> for Output<'a> {
    #[inline]
    fn from(vector: &'a mut Vec<T>) -> Self {
        vector.as_mut_slice().into()
    }
}

impl<'a, T: Element> From<&'a mut T> for Output<'a> {
    #[inline]
    fn from(number: &'a mut T) -> Self {
        Output::new(std::ptr::from_mut(number), &[], &[])
    }
}

/// Names the arrays that a call writes its outputs into: arrays of any layout, slices and numbers.
///
/// ```
/// use gradfuse::{Program, inputs, outputs};
///
/// let program = Program::parse("energy = sum(x * x); force = -grad(energy, x); return energy, force")?;
/// let (mut energy, mut force) = (0.0, [0.0; 2]);
/// program.run_into(inputs! { "x" => &[1.0, 2.0] }, outputs! { "energy" => &mut energy, "force" => &mut force })?;
/// assert_eq!((energy, force), (5.0, [-2.0, -4.0]));
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[macro_export]
macro_rules! outputs {
    ($($name:expr => $value:expr),+ $(,)?) => { [$(($name, $crate::Output::from($value))),+] };
}
