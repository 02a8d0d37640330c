//! An input array that the command owns, of any element type.

use std::{fmt, io};

use bytemuck::checked::cast_slice;
use gradfuse::{ElementType, Input};
use half::{bf16, f16};
use memmap2::MmapMut;
use ndarray::{ArrayViewD, IxDyn, ShapeBuilder};
use npyz::Order;

/// Evaluates `$body` with `$T` naming the Rust type of `$kind`.
macro_rules! with_element {
    ($kind:expr, $T:ident => $body:expr) => {
        with_element!($kind, $T, $body; F16 f16, BF16 bf16, F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 u8, U16 u16, U32 u32, U64 u64, Bool bool)
    };
    ($kind:expr, $T:ident, $body:expr; $($variant:ident $element:ty),+) => {
        match $kind {
            $(ElementType::$variant => {
                type $T = $element;
                $body
            })+
            other => unreachable!("the command makes no array of {other}"),
        }
    };
}

/// An element type and a shape. It displays as it is typed: `f32[1000,64]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    pub kind: ElementType,
    pub shape: Vec<usize>,
}

impl Form {
    pub fn placeholder(&self) -> Input<'static> {
        with_element!(self.kind, T => Input::placeholder::<T>(&self.shape))
    }

    /// The number of elements, unless even the offsets of an empty array would overflow.
    pub fn length(&self) -> io::Result<usize> {
        const WIDEST_ELEMENT: usize = 16;
        let span = |bytes: usize, &extent: &usize| bytes.checked_mul(extent.max(1));
        match self.shape.iter().try_fold(WIDEST_ELEMENT, span).map(isize::try_from) {
            Some(Ok(_)) => Ok(self.shape.iter().product()),
            _ => Err(io::Error::other(format!("{self} has too many elements"))),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.shape.iter().map(usize::to_string).collect();
        write!(f, "{}[{}]", self.kind, extents.join(","))
    }
}

pub struct Array {
    form: Form,
    column_major: bool,
    /// Fresh pages: aligned for any vector, zero without a pass, and refused without an abort.
    bytes: MmapMut,
}

impl Array {
    pub fn zeros(form: Form, order: Order) -> io::Result<Array> {
        let size = form.length()? * form.kind.bytes();
        let bytes = MmapMut::map_anon(size).map_err(|_| {
            io::Error::other(format!("not enough memory for {form}, which takes {size} bytes"))
        })?;
        // Faults on small pages cost more than reading the file. Advice may go unheeded.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::HugePage);
        Ok(Array { form, column_major: order == Order::Fortran, bytes })
    }

    /// A row-major array of `values`, which are as many as `shape` holds.
    pub fn of_integers(shape: Vec<usize>, values: impl Iterator<Item = i64>) -> io::Result<Array> {
        let mut array = Array::zeros(Form { kind: ElementType::I64, shape }, Order::C)?;
        array.store(0, values);
        Ok(array)
    }

    pub fn of_booleans(shape: Vec<usize>, values: &[bool]) -> io::Result<Array> {
        let mut array = Array::zeros(Form { kind: ElementType::Bool, shape }, Order::C)?;
        array.store(0, values.iter().map(|&value| u8::from(value)));
        Ok(array)
    }

    /// The same for floats, rounded to the kind of `form`.
    pub fn of_floats(form: Form, values: impl Iterator<Item = f64>) -> io::Result<Array> {
        let mut array = Array::zeros(form, Order::C)?;
        array.store_floats(0, values);
        Ok(array)
    }

    /// Rounds `values` into the elements from `start` on. The array is of floats.
    pub fn store_floats(&mut self, start: usize, values: impl Iterator<Item = f64>) {
        if self.form.kind == ElementType::F32 {
            self.store(start, values.map(|value| value as f32));
        } else if self.form.kind == ElementType::F16 {
            self.store(start, values.map(f16::from_f64));
        } else if self.form.kind == ElementType::BF16 {
            self.store(start, values.map(bf16::from_f64));
        } else {
            self.store(start, values);
        }
    }

    fn store<T: bytemuck::Pod>(&mut self, start: usize, values: impl Iterator<Item = T>) {
        let elements = &mut bytemuck::cast_slice_mut::<u8, T>(&mut self.bytes)[start..];
        elements.iter_mut().zip(values).for_each(|(element, value)| *element = value);
    }

    pub fn form(&self) -> &Form {
        &self.form
    }

    /// The elements in native byte order. Booleans must be left 0 or 1.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    pub fn view(&self) -> Input<'_> {
        let shape = IxDyn(&self.form.shape).set_f(self.column_major);
        with_element!(self.form.kind, T => {
            let view = ArrayViewD::from_shape(shape, cast_slice::<u8, T>(&self.bytes));
            Input::from(view.expect("`zeros` sized the buffer by this shape"))
        })
    }
}
