//! The types of elements.

use std::fmt;

pub(crate) use sealed::{ElementType, Real};

/// The floating-point type that a call computes in, and that all its outputs have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

impl DType {
    pub(crate) fn bytes(self) -> usize {
        self.element().bytes()
    }

    pub(crate) fn epsilon(self) -> f64 {
        match self {
            DType::F32 => f32::EPSILON.into(),
            DType::F64 => f64::EPSILON,
        }
    }

    pub(crate) fn least_normal(self) -> f64 {
        match self {
            DType::F32 => f32::MIN_POSITIVE.into(),
            DType::F64 => f64::MIN_POSITIVE,
        }
    }

    pub(crate) fn element(self) -> ElementType {
        match self {
            DType::F32 => ElementType::F32,
            DType::F64 => ElementType::F64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            DType::F32 => "f32",
            DType::F64 => "f64",
        })
    }
}

/// What an input may hold: `f32`, `f64`, an integer of up to 64 bits, or `bool`.
pub trait Element: sealed::Element {}

/// What an output may hold: `f32` or `f64`.
pub trait Float: Element + sealed::Real {
    /// This type as a value.
    const DTYPE: DType;
}

mod sealed {
    use std::ops::{Add, Sub};

    /// What the elements of an input, or of a node of a flat graph, are.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum ElementType {
        F32,
        F64,
        I8,
        I16,
        I32,
        I64,
        U8,
        U16,
        U32,
        U64,
        Bool,
    }

    pub trait Element: Copy + Send + Sync + 'static {
        #[doc(hidden)]
        const TYPE: ElementType;
    }

    /// The arithmetic that the runtime does outside kernels.
    pub trait Real: Element + PartialOrd + Add<Output = Self> + Sub<Output = Self> {
        #[doc(hidden)]
        fn narrow(value: f64) -> Self;
        #[doc(hidden)]
        fn widen(self) -> f64;
    }
}

macro_rules! elements {
    ($($rust:ty => $element:expr,)*) => {$(
        impl sealed::Element for $rust {
            const TYPE: ElementType = $element;
        }

        impl Element for $rust {}
    )*};
}

elements! {
    f32 => ElementType::F32,
    f64 => ElementType::F64,
    i8 => ElementType::I8,
    i16 => ElementType::I16,
    i32 => ElementType::I32,
    i64 => ElementType::I64,
    isize => if isize::BITS == 64 { ElementType::I64 } else { ElementType::I32 },
    u8 => ElementType::U8,
    u16 => ElementType::U16,
    u32 => ElementType::U32,
    u64 => ElementType::U64,
    usize => if usize::BITS == 64 { ElementType::U64 } else { ElementType::U32 },
    bool => ElementType::Bool,
}

macro_rules! floats {
    ($($rust:ty => $dtype:expr,)*) => {$(
        impl Float for $rust {
            const DTYPE: DType = $dtype;
        }

        impl Real for $rust {
            #[inline]
            fn narrow(value: f64) -> Self {
                value as $rust
            }

            #[inline]
            fn widen(self) -> f64 {
                self.into()
            }
        }
    )*};
}

floats! {
    f32 => DType::F32,
    f64 => DType::F64,
}

/// Evaluates `$body` with `$name` as the Rust type of an [`ElementType`]. A boolean is a `u8`, because
/// a foreign one may hold any byte.
macro_rules! with_element {
    ($element:expr, $name:ident => $body:expr) => {
        with_element!($element, $name, $body, F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 u8, U16 u16, U32 u32, U64 u64, Bool u8)
    };
    ($element:expr, $name:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $element {$(
            $crate::element::ElementType::$variant => {
                type $name = $rust;
                $body
            }
        )*}
    };
}

pub(crate) use with_element;

impl ElementType {
    pub(crate) fn bytes(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, ElementType::F32 | ElementType::F64)
    }

    pub(crate) fn is_integer(self) -> bool {
        !matches!(self, ElementType::F32 | ElementType::F64 | ElementType::Bool)
    }
}
