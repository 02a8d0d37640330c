//! Converts between what arrays hold and what kernels compute on: floats, and the bits of an `i64`.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::element::Real;

/// A type that an array may hold.
pub trait Stored: Copy {
    /// Whether kernels carry its bits, and not its number.
    const IS_CARRIED: bool = false;

    fn to_number(self) -> f64;

    /// It saturates, so that a huge unsigned index does not pass for a negative one.
    fn to_whole(self) -> i64 {
        self.to_number() as i64
    }

    fn from_number(number: f64) -> Self;

    /// An integer type keeps the low bits.
    fn from_whole(whole: i64) -> Self {
        Self::from_number(whole as f64)
    }

    /// From what an f64 kernel has of it: the number, or for an `i64` its bits.
    #[inline(always)]
    fn from_lane(lane: f64) -> Self {
        if Self::IS_CARRIED { Self::from_whole(whole_in(lane)) } else { Self::from_number(lane) }
    }

    /// An integer type takes another integer without rounding it on the way.
    #[inline(always)]
    fn from_other(other: impl Stored) -> Self {
        Self::from_number(other.to_number())
    }

    /// # Safety
    /// `from` points to `count` elements that are initialised, and `to` has room for as many apart.
    #[inline(always)]
    unsafe fn load_run<T: Real>(from: *const Self, to: *mut T, count: usize) {
        for at in 0..count {
            // SAFETY: as the caller promises.
            unsafe { to.add(at).write(T::narrow((*from.add(at)).to_number())) };
        }
    }

    /// # Safety
    /// As for `load_run`.
    #[inline(always)]
    unsafe fn store_run<T: Real>(from: *const T, to: *mut Self, count: usize) {
        for at in 0..count {
            // SAFETY: as the caller promises.
            unsafe { to.add(at).write(Self::from_number((*from.add(at)).widen())) };
        }
    }
}

/// A boolean in memory. A foreign one may hold any byte.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flag(u8);

/// The whole number that a lane of an f64 kernel carries.
#[inline(always)]
pub fn whole_in(lane: f64) -> i64 {
    lane.to_bits() as i64
}

/// The lane that carries a whole number. It is no number itself, and may look like NaN.
#[inline(always)]
pub fn lane_of(whole: i64) -> f64 {
    f64::from_bits(whole as u64)
}

macro_rules! integers {
    ($($rust:ty),*) => {$(
        impl Stored for $rust {
            const IS_CARRIED: bool = <$rust>::MIN as i128 == i64::MIN as i128;

            #[inline(always)]
            fn to_number(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn to_whole(self) -> i64 {
                i64::try_from(i128::from(self)).unwrap_or(i64::MAX)
            }

            #[inline(always)]
            fn from_number(number: f64) -> Self {
                number as $rust
            }

            #[inline(always)]
            fn from_whole(whole: i64) -> Self {
                whole as $rust
            }

            #[inline(always)]
            fn from_other(other: impl Stored) -> Self {
                Self::from_whole(other.to_whole())
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! others {
    ($($rust:ty: $to_number:expr, $from_number:expr;)*) => {$(
        impl Stored for $rust {
            #[inline(always)]
            fn to_number(self) -> f64 {
                $to_number(self)
            }

            #[inline(always)]
            fn from_number(number: f64) -> Self {
                $from_number(number)
            }
        }
    )*};
}

// A number that is stored in half precision is an f32 already, so going through that rounds once.
others! {
    f64: std::convert::identity, std::convert::identity;
    f32: f64::from, |number| number as f32;
    bf16: |half: bf16| half.to_f32().into(), |number| bf16::from_f32(number as f32);
    Flag: |flag: Flag| (flag.0 != 0).into(), |number| Flag((number != 0.0).into());
}

/// The CPU converts f16 only by instructions of its own, which `half` uses on slices of this length.
const PIECE: usize = 256;

impl Stored for f16 {
    #[inline(always)]
    fn to_number(self) -> f64 {
        self.to_f32().into()
    }

    #[inline(always)]
    fn from_number(number: f64) -> Self {
        f16::from_f32(number as f32)
    }

    #[inline(always)]
    unsafe fn load_run<T: Real>(from: *const Self, to: *mut T, count: usize) {
        let mut singles = [0.0; PIECE];
        for start in (0..count).step_by(PIECE) {
            let singles = &mut singles[..PIECE.min(count - start)];
            // SAFETY: the piece lies inside the run.
            unsafe {
                std::slice::from_raw_parts(from.add(start), singles.len())
                    .convert_to_f32_slice(singles);
                f32::load_run(singles.as_ptr(), to.add(start), singles.len());
            }
        }
    }

    #[inline(always)]
    unsafe fn store_run<T: Real>(from: *const T, to: *mut Self, count: usize) {
        let (mut singles, mut halves) = ([0.0; PIECE], [f16::ZERO; PIECE]);
        for start in (0..count).step_by(PIECE) {
            let length = PIECE.min(count - start);
            // SAFETY: the piece lies inside the run.
            unsafe {
                f32::store_run(from.add(start), singles.as_mut_ptr(), length);
                halves[..length].convert_from_f32_slice(&singles[..length]);
                to.add(start).copy_from_nonoverlapping(halves.as_ptr(), length);
            }
        }
    }
}
