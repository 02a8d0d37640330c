//! The types that a returned output can be had as.

use ndarray::{Array, Array1, ArrayView, ArrayViewD, Dimension, s};

use crate::element::Element;

/// What [`Outputs::get`](crate::Outputs::get) can give: an `ndarray::ArrayView`, a slice of all the
/// elements in row-major order, or the number in an output that has just one.
pub trait BorrowedOutput<'a>: sealed::Borrowed<'a> {}

/// What [`Outputs::take`](crate::Outputs::take) can give: an `ndarray::Array`, or a `Vec` of all the
/// elements in row-major order.
pub trait OwnedOutput: sealed::Owned {}

mod sealed {
    pub trait Borrowed<'a>: Sized {
        #[doc(hidden)]
        type Element: super::Element;
        #[doc(hidden)]
        fn borrow(elements: &'a [Self::Element], shape: &[usize]) -> Option<Self>;
    }

    pub trait Owned: Sized {
        #[doc(hidden)]
        type Element: super::Element;
        #[doc(hidden)]
        const RANK: Option<usize>;
        /// The output is what follows the first `lead` elements.
        #[doc(hidden)]
        fn from_elements(
            elements: Vec<Self::Element>,
            lead: usize,
            shape: &[usize],
        ) -> Option<Self>;
    }
}

impl<'a, T: Element, D: Dimension> BorrowedOutput<'a> for ArrayView<'a, T, D> {}

impl<'a, T: Element, D: Dimension> sealed::Borrowed<'a> for ArrayView<'a, T, D> {
    type Element = T;

    fn borrow(elements: &'a [T], shape: &[usize]) -> Option<Self> {
        ArrayViewD::from_shape(shape, elements).ok()?.into_dimensionality().ok()
    }
}

impl<'a, T: Element> BorrowedOutput<'a> for &'a [T] {}

impl<'a, T: Element> sealed::Borrowed<'a> for &'a [T] {
    type Element = T;

    fn borrow(elements: &'a [T], _: &[usize]) -> Option<Self> {
        Some(elements)
    }
}

impl<T: Element> BorrowedOutput<'_> for T {}

impl<T: Element> sealed::Borrowed<'_> for T {
    type Element = T;

    fn borrow(elements: &[T], _: &[usize]) -> Option<Self> {
        <[T; 1]>::try_from(elements).ok().map(|[only]| only)
    }
}

impl<T: Element, D: Dimension> OwnedOutput for Array<T, D> {}

impl<T: Element, D: Dimension> sealed::Owned for Array<T, D> {
    type Element = T;
    const RANK: Option<usize> = D::NDIM;

    fn from_elements(elements: Vec<T>, lead: usize, shape: &[usize]) -> Option<Self> {
        let flat = Array1::from_vec(elements).slice_move(s![lead..]);
        flat.into_shape_with_order(shape).ok()?.into_dimensionality().ok()
    }
}

impl<T: Element> OwnedOutput for Vec<T> {}

impl<T: Element> sealed::Owned for Vec<T> {
    type Element = T;
    const RANK: Option<usize> = None;

    fn from_elements(mut elements: Vec<T>, lead: usize, _: &[usize]) -> Option<Self> {
        elements.drain(..lead);
        Some(elements)
    }
}
