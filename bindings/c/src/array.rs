//! The caller's arrays, checked and handed to the library.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::fmt;

use gradfuse::half::{bf16, f16};
use gradfuse::{Element, ElementType, Input, Output};
use smallvec::SmallVec;

use crate::error::{Failure, Result, Status};
use crate::pointer;

/// The most axes of one array.
pub const GRADFUSE_MAX_RANK: usize = 32;

/// For `gradfuse_set_dtype` and `gradfuse_set_threads`: the default.
pub const GRADFUSE_AUTO: c_int = 0;
/// The dtype of `float`.
pub const GRADFUSE_F32: c_int = 1;
/// The dtype of `double`.
pub const GRADFUSE_F64: c_int = 2;
/// The dtype of `int32_t`.
pub const GRADFUSE_I32: c_int = 3;
/// The dtype of `int64_t`.
pub const GRADFUSE_I64: c_int = 4;
/// The dtype of `uint8_t`.
pub const GRADFUSE_U8: c_int = 5;
/// The dtype of `bool`, in one byte.
pub const GRADFUSE_BOOL: c_int = 6;
/// The dtype of IEEE half precision, in two bytes.
pub const GRADFUSE_F16: c_int = 7;
/// The dtype of bfloat16, which is the upper half of a `float`.
pub const GRADFUSE_BF16: c_int = 8;

/// Evaluates `$body` with `$name` as the Rust type of the dtype `$code`, which belongs to `$label`.
macro_rules! with_dtype {
    ($code:expr, $label:expr, $name:ident => $body:expr) => {
        with_dtype!($code, $label, $name, $body, GRADFUSE_F32 f32, GRADFUSE_F64 f64, GRADFUSE_I32 i32,
            GRADFUSE_I64 i64, GRADFUSE_U8 u8, GRADFUSE_BOOL bool, GRADFUSE_F16 f16, GRADFUSE_BF16 bf16)
    };
    ($code:expr, $label:expr, $name:ident, $body:expr, $($constant:ident $rust:ty),*) => {
        match $code {
            $($constant => {
                type $name = $rust;
                $body
            })*
            code => Err(Failure::argument(format_args!("{} has no dtype {code}", $label))),
        }
    };
}

/// An array that a call reads. One of rank 0 is a number, which never decides the call's dtype.
#[repr(C)]
pub struct GradfuseInput {
    /// Its name in the program.
    pub name: *const c_char,
    /// The element at index 0 of every axis. It may be null if there is none.
    pub data: *const c_void,
    /// Any dtype, such as `GRADFUSE_F32`.
    pub dtype: c_int,
    /// The number of axes.
    pub rank: usize,
    /// The extent of each axis. It may be null for rank 0.
    pub shape: *const isize,
    /// The step along each axis, in elements, which may be 0 or negative. Null means row-major.
    pub strides: *const isize,
}

/// An array that a call writes. It may not overlap itself, another output or, in `gradfuse_run`, an input array.
#[repr(C)]
pub struct GradfuseOutput {
    /// Its name in the program.
    pub name: *const c_char,
    /// The element at index 0 of every axis, aligned for its dtype. It may be null if there is none.
    pub data: *mut c_void,
    /// As `gradfuse_output_shape` gives it: the call's dtype, unless the program gives it another.
    pub dtype: c_int,
    /// The number of axes.
    pub rank: usize,
    /// The extent of each axis, as `gradfuse_output_shape` gives them. It may be null for rank 0.
    pub shape: *const isize,
    /// The step along each axis, in elements, which may be negative. Null means row-major.
    pub strides: *const isize,
}

/// What a function does with the elements of its inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Data {
    Read,
    Ignored,
}

pub type Named<'a, T> = SmallVec<[(&'a str, T); 4]>;

pub fn dtype_code(element: ElementType) -> Result<c_int> {
    match element {
        ElementType::F32 => Ok(GRADFUSE_F32),
        ElementType::F64 => Ok(GRADFUSE_F64),
        ElementType::I32 => Ok(GRADFUSE_I32),
        ElementType::I64 => Ok(GRADFUSE_I64),
        ElementType::U8 => Ok(GRADFUSE_U8),
        ElementType::Bool => Ok(GRADFUSE_BOOL),
        ElementType::F16 => Ok(GRADFUSE_F16),
        ElementType::BF16 => Ok(GRADFUSE_BF16),
        _ => Err(Failure::new(Status::Internal, format_args!("C has no dtype for {element}"))),
    }
}

/// Converts each of the caller's inputs or outputs, of which the program has these `names`.
///
/// # Safety
/// Unless it is null, `arrays` points to `count` values that last for `'a`.
pub unsafe fn convert_all<'a, A: 'a, T>(
    (role, names): (&str, &[String]),
    (arrays, count): (*const A, usize),
    convert: impl Fn(&'a A) -> Result<(&'a str, T)>,
) -> Result<Named<'a, T>> {
    // The library would say so too, but only after a wild count had been trusted.
    if count > names.len() {
        let message = format_args!("{count} {role} are given, but the program's are {names:?}");
        return Err(Failure::argument(message));
    }
    // SAFETY: as the caller promises.
    unsafe { pointer::slice(arrays, count, format_args!("`{role}`")) }?
        .iter()
        .map(convert)
        .collect()
}

/// The position of each input that is the very array of an output, with the position of that. A number is none.
///
/// # Safety
/// All of them have been converted without an error.
pub unsafe fn same_arrays(
    inputs: &[GradfuseInput],
    outputs: &[GradfuseOutput],
) -> Result<Vec<(usize, usize)>> {
    let by_data: HashMap<_, _> =
        outputs.iter().map(|output| output.data.cast_const()).zip(0..).collect();
    // SAFETY: as the caller promises.
    let layout = |rank, shape, strides| unsafe {
        Layout::new::<u8>(Label("array", ""), rank, shape, strides)
    };
    let mut pairs = Vec::new();
    for (position, input) in inputs.iter().enumerate().filter(|(_, input)| input.rank > 0) {
        let Some(&found) = by_data.get(&input.data) else { continue };
        let output: &GradfuseOutput = &outputs[found];
        if input.dtype == output.dtype
            && layout(input.rank, input.shape, input.strides)?
                == layout(output.rank, output.shape, output.strides)?
        {
            pairs.push((position, found));
        }
    }
    Ok(pairs)
}

impl GradfuseInput {
    /// # Safety
    /// Each pointer that is not null points to what the field's documentation says.
    pub unsafe fn convert(&self, data: Data) -> Result<(&str, Input<'_>)> {
        // SAFETY: as the caller promises.
        unsafe {
            let label = Label("input", pointer::text(self.name, "the name of an input")?);
            let input = with_dtype!(self.dtype, label, T => self.of::<T>(label, data));
            Ok((label.1, input?))
        }
    }

    unsafe fn of<T: Element + Default>(&self, label: Label, data: Data) -> Result<Input<'_>> {
        // SAFETY: as the caller of `convert` promises.
        let layout = unsafe { Layout::new::<T>(label, self.rank, self.shape, self.strides) }?;
        if data == Data::Ignored && self.rank == 0 {
            return Ok(T::default().into());
        }
        if data == Data::Ignored && self.data.is_null() {
            return Ok(Input::placeholder::<T>(&layout.shape));
        }
        let start = layout.start(label, self.data.cast_mut().cast::<T>())?;
        // SAFETY: as the caller of `convert` promises, and there is a stride for each axis.
        Ok(unsafe {
            match self.rank {
                // Any byte may stand for a truth value, which a Rust `bool` must not hold.
                0 if self.dtype == GRADFUSE_BOOL => (start.cast::<u8>().read() != 0).into(),
                0 => start.read_unaligned().into(),
                _ => Input::from_raw_parts(start, &layout.shape, &layout.strides),
            }
        })
    }
}

impl GradfuseOutput {
    /// # Safety
    /// Each pointer that is not null points to what the field's documentation says.
    pub unsafe fn convert(&self) -> Result<(&str, Output<'_>)> {
        // SAFETY: as the caller promises.
        unsafe {
            let label = Label("output", pointer::text(self.name, "the name of an output")?);
            let output = with_dtype!(self.dtype, label, T => self.of::<T>(label));
            Ok((label.1, output?))
        }
    }

    unsafe fn of<T: Element>(&self, label: Label) -> Result<Output<'_>> {
        // SAFETY: as the caller of `convert` promises, and there is a stride for each axis.
        unsafe {
            let layout = Layout::new::<T>(label, self.rank, self.shape, self.strides)?;
            let start = layout.start(label, self.data.cast::<T>())?;
            Ok(Output::from_raw_parts(start, &layout.shape, &layout.strides))
        }
    }
}

/// The role and the name of an array, for messages.
#[derive(Clone, Copy)]
struct Label<'a>(&'a str, &'a str);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} `{}`", self.0, self.1.escape_debug())
    }
}

/// A shape whose size in bytes fits an `isize`, and a stride for each axis.
#[derive(PartialEq)]
struct Layout {
    shape: SmallVec<[usize; 4]>,
    strides: SmallVec<[isize; 4]>,
}

impl Layout {
    /// # Safety
    /// `shape` and `strides` are each null, or point to `rank` values.
    unsafe fn new<T>(
        label: Label,
        rank: usize,
        shape: *const isize,
        strides: *const isize,
    ) -> Result<Layout> {
        if rank > GRADFUSE_MAX_RANK {
            let message = format!("{label} has rank {rank}, past the limit of {GRADFUSE_MAX_RANK}");
            return Err(Failure::new(Status::Limit, message));
        }
        let given = if strides.is_null() { 0 } else { rank };
        // SAFETY: as the caller promises.
        let (extents, given) = unsafe {
            let extents = pointer::slice(shape, rank, format_args!("the shape of {label}"))?;
            (extents, pointer::slice(strides, given, format_args!("`strides` of {label}"))?)
        };
        if extents.iter().any(|&extent| extent < 0) {
            return Err(Failure::argument(format!("{label} has a negative extent: {extents:?}")));
        }
        let bytes = |bytes: isize, &extent: &isize| bytes.checked_mul(extent.max(1));
        if extents.iter().try_fold(size_of::<T>() as isize, bytes).is_none() {
            return Err(Failure::new(Status::Limit, format!("{label} is too large: {extents:?}")));
        }
        let is_empty = extents.contains(&0);
        let stride = |axis: usize| match given.get(axis) {
            // A stride that is never taken may be anything, so it must not reach any arithmetic.
            Some(&stride) if extents[axis] > 1 && !is_empty => stride,
            _ => extents[axis + 1..].iter().product(),
        };
        let shape = extents.iter().map(|&extent| extent as usize).collect();
        Ok(Layout { shape, strides: (0..rank).map(stride).collect() })
    }

    /// The first element, if every element from there has an address.
    fn start<T>(&self, label: Label, data: *mut T) -> Result<*mut T> {
        if self.shape.contains(&0) {
            return Ok(std::ptr::dangling_mut());
        }
        pointer::check(data.cast::<u8>(), format_args!("the data of {label}"))?;
        // The size in bytes fits 63 bits and so does a stride, so none of this overflows.
        let bytes = size_of::<T>() as i128;
        let mut low = data.addr() as i128;
        let mut high = data.addr() as i128 + bytes;
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let end = if stride < 0 { &mut low } else { &mut high };
            *end += (extent as i128 - 1) * stride as i128 * bytes;
        }
        if low <= 0 || high > usize::MAX as i128 || high - low > isize::MAX as i128 {
            let strides = &self.strides;
            let message = format!("{label} reaches outside memory, with strides {strides:?}");
            return Err(Failure::argument(message));
        }
        Ok(data)
    }
}
