//! How much care derivatives are computed with, and the range of numbers that the care is about.

use crate::element::DType;

/// A call runs with [`Care::Fast`], and again with [`Care::Full`] only if that raises its alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Care {
    /// Plain arithmetic, with an alarm for results that full care might mend. See `watch`.
    Fast,
    /// A zero that cannot vary wins over any other factor. See `variation`.
    Zeros,
    /// The same, and no product or sum of a rule leaves the range of numbers. See `extended`.
    Full,
}

/// The power of two just past the largest number of a dtype.
pub fn exponent_limit(dtype: DType) -> i32 {
    match dtype {
        DType::F32 => f32::MAX_EXP,
        DType::F64 => f64::MAX_EXP,
    }
}

pub fn power_of_two(exponent: i32) -> f64 {
    libm::ldexp(1.0, exponent)
}
