//! The types that a returned output can be had as.

use ndarray::{Array, Array1, ArrayView, ArrayViewD, Dimension, s};

use crate::element::Float;

/// What [`Outputs::get`](crate::Outputs::get) can give: an `ndarray::ArrayView`, a slice of all the
/// elements in row-major order, or the number in an output that has just one.
pub trait BorrowedOutput<'a>: sealed::Borrowed<'a> {}

/// What [`Outputs::take`](crate::Outputs::take) can give: an `ndarray::Array`, or a `Vec` of all the
/// elements in row-major order.
pub trait OwnedOutput: sealed::Owned {}

mod sealed {
    pub trait Borrowed<'a>: Sized {
        #[doc(hidden)]
        type Float: super::Float;
        #[doc(hidden)]
        fn borrow(elements: &'a [Self::Float], shape: &[usize]) -> Option<Self>;
    }

    pub trait Owned: Sized {
        #[doc(hidden)]
        type Float: super::Float;
        #[doc(hidden)]
        const RANK: Option<usize>;
        /// The output is what follows the first `lead` elements.
        #[doc(hidden)]
        fn from_elements(elements: Vec<Self::Float>, lead: usize, shape: &[usize]) -> Option<Self>;
    }
}

impl<'a, T: Float, D: Dimension> BorrowedOutput<'a> for ArrayView<'a, T, D> {}

impl<'a, T: Float, D: Dimension> sealed::Borrowed<'a> for ArrayView<'a, T, D> {
    type Float = T;

    fn borrow(elements: &'a [T], shape: &[usize]) -> Option<Self> {
        ArrayViewD::from_shape(shape, elements).ok()?.into_dimensionality().ok()
    }
}

impl<'a, T: Float> BorrowedOutput<'a> for &'a [T] {}

impl<'a, T: Float> sealed::Borrowed<'a> for &'a [T] {
    type Float = T;

    fn borrow(elements: &'a [T], _: &[usize]) -> Option<Self> {
        Some(elements)
    }
}

impl<T: Float> BorrowedOutput<'_> for T {}

impl<T: Float> sealed::Borrowed<'_> for T {
    type Float = T;

    fn borrow(elements: &[T], _: &[usize]) -> Option<Self> {
        <[T; 1]>::try_from(elements).ok().map(|[only]| only)
    }
}

impl<T: Float, D: Dimension> OwnedOutput for Array<T, D> {}

impl<T: Float, D: Dimension> sealed::Owned for Array<T, D> {
    type Float = T;
    const RANK: Option<usize> = D::NDIM;

    fn from_elements(elements: Vec<T>, lead: usize, shape: &[usize]) -> Option<Self> {
        let flat = Array1::from_vec(elements).slice_move(s![lead..]);
        flat.into_shape_with_order(shape).ok()?.into_dimensionality().ok()
    }
}

impl<T: Float> OwnedOutput for Vec<T> {}

impl<T: Float> sealed::Owned for Vec<T> {
    type Float = T;
    const RANK: Option<usize> = None;

    fn from_elements(mut elements: Vec<T>, lead: usize, _: &[usize]) -> Option<Self> {
        elements.drain(..lead);
        Some(elements)
    }
}
