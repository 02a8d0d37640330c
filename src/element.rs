//! The types of elements.

use std::fmt;

use half::{bf16, f16};
pub(crate) use sealed::Real;

/// The floating-point type that a call computes in. Its outputs have it too, unless the program
/// gives them another [`ElementType`].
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

    /// The size from which not every whole number is one of this type.
    pub(crate) fn exact_below(self) -> f64 {
        2.0 / self.epsilon()
    }

    /// Whether its kernels read and write this type where it lies.
    pub(crate) fn carries(self, element: ElementType) -> bool {
        element == self.element() || (self, element) == (DType::F64, ElementType::I64)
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
        self.element().fmt(f)
    }
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> ElementType {
        dtype.element()
    }
}

/// What an array holds in memory. Whatever that is, a call computes in a [`DType`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the Rust type of its name")]
pub enum ElementType {
    F16,
    BF16,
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

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What an array may hold: `f32`, `f64`, [`f16`](struct@f16), [`bf16`], an integer of up to 64 bits, or `bool`.
pub trait Element: sealed::Element {}

/// What a call may compute in: `f32` or `f64`.
pub trait Float: Element + sealed::Real {
    /// This type as a value.
    const DTYPE: DType;
}

mod sealed {
    use std::ops::{Add, Sub};

    use super::ElementType;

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
    f16 => ElementType::F16,
    bf16 => ElementType::BF16,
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

/// Evaluates `$body` with `$name` as the [`Stored`](crate::stored::Stored) type of an [`ElementType`].
macro_rules! with_element {
    ($element:expr, $name:ident => $body:expr) => {
        with_element!($element, $name, $body, F16 half::f16, BF16 half::bf16, F32 f32, F64 f64,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, Bool $crate::stored::Flag)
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
    /// The size of one element.
    pub fn bytes(self) -> usize {
        use ElementType::*;
        match self {
            I8 | U8 | Bool => 1,
            F16 | BF16 | I16 | U16 => 2,
            F32 | I32 | U32 => 4,
            F64 | I64 | U64 => 8,
        }
    }

    /// How far apart two right versions of an output of this type may be in a call of `dtype`, relatively.
    pub(crate) fn epsilon_in(self, dtype: DType) -> f64 {
        let own = [
            (ElementType::F16, f16::EPSILON.into()),
            (ElementType::BF16, bf16::EPSILON.into()),
            (ElementType::F32, f32::EPSILON.into()),
        ];
        own.into_iter()
            .find(|&(element, _)| element == self)
            .map_or(dtype.epsilon(), |(_, own)| own)
    }

    pub(crate) fn is_half(self) -> bool {
        matches!(self, ElementType::F16 | ElementType::BF16)
    }

    /// Whether it is one of the four types of float.
    pub fn is_float(self) -> bool {
        self.is_half() || matches!(self, ElementType::F32 | ElementType::F64)
    }

    pub(crate) fn is_integer(self) -> bool {
        !self.is_float() && self != ElementType::Bool
    }
}
