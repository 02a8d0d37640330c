//! Converts between what arrays hold and what kernels compute on: floats, and the bits of an `i64`.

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

    /// Converts as many of the first elements of a run as instructions of its own can, and says how many.
    ///
    /// # Safety
    /// `from` points to `count` elements that are initialised, and `to` has room for as many apart.
    #[inline(always)]
    unsafe fn load_vectors<T: Real>(_from: *const Self, _to: *mut T, _count: usize) -> usize {
        0
    }

    /// # Safety
    /// As for `load_vectors`, which this is the reverse of.
    #[inline(always)]
    unsafe fn store_vectors<T: Real>(_from: *const T, _to: *mut Self, _count: usize) -> usize {
        0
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
    bf16: |half: bf16| f32::from_bits(u32::from(half.to_bits()) << 16).into(), |number| nearest_bf16(number as f32);
    Flag: |flag: Flag| (flag.0 != 0).into(), |number| Flag((number != 0.0).into());
}

/// As `bf16::from_f32`, which has branches that keep a loop of it at a third of the speed.
#[inline(always)]
fn nearest_bf16(number: f32) -> bf16 {
    const QUIET: u32 = 1 << 22;
    let bits = number.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    bf16::from_bits(((if number.is_nan() { bits | QUIET } else { rounded }) >> 16) as u16)
}

impl Stored for f16 {
    #[inline(always)]
    fn to_number(self) -> f64 {
        self.to_f32().into()
    }

    #[inline(always)]
    fn from_number(number: f64) -> Self {
        f16::from_f32(number as f32)
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn load_vectors<T: Real>(from: *const Self, to: *mut T, count: usize) -> usize {
        // SAFETY: as the caller promises, and the CPU has the instructions.
        if f16c::serves::<T>() { unsafe { f16c::load(from, to.cast(), count) } } else { 0 }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn store_vectors<T: Real>(from: *const T, to: *mut Self, count: usize) -> usize {
        // SAFETY: as for `load_vectors`.
        if f16c::serves::<T>() { unsafe { f16c::store(from.cast(), to, count) } } else { 0 }
    }
}

/// `half` asks for these instructions anew for each vector, which takes several times as long as they do.
#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::*;

    use super::f16;

    const LANES: usize = 8;

    #[inline(always)]
    pub fn serves<T>() -> bool {
        size_of::<T>() == size_of::<f32>() && is_x86_feature_detected!("f16c")
    }

    #[target_feature(enable = "f16c")]
    pub unsafe fn load(from: *const f16, to: *mut f32, count: usize) -> usize {
        for at in (0..count / LANES).map(|vector| vector * LANES) {
            // SAFETY: the vector lies inside both runs.
            unsafe {
                _mm256_storeu_ps(to.add(at), _mm256_cvtph_ps(_mm_loadu_si128(from.add(at).cast())))
            };
        }
        count / LANES * LANES
    }

    #[target_feature(enable = "f16c")]
    pub unsafe fn store(from: *const f32, to: *mut f16, count: usize) -> usize {
        for at in (0..count / LANES).map(|vector| vector * LANES) {
            // SAFETY: the vector lies inside both runs.
            unsafe {
                let halves =
                    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.add(at)));
                _mm_storeu_si128(to.add(at).cast(), halves);
            }
        }
        count / LANES * LANES
    }
}
