//! Rounding to the values of a narrower floating-point type.

use super::number::{Bits, Number};

/// A binary format in the manner of IEEE 754.
#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    fraction_bits: u8,
    largest_exponent: i32,
}

pub const SINGLE: Format = Format { fraction_bits: 23, largest_exponent: 127 };
pub const HALF: Format = Format { fraction_bits: 10, largest_exponent: 15 };
pub const BRAIN: Format = Format { fraction_bits: 7, largest_exponent: 127 };

/// The nearest value of `format`, with ties going to even.
pub fn round(x: Number, format: Format) -> Number {
    let dropped = x.fraction_bits() - format.fraction_bits;
    if dropped == 0 {
        return x;
    }
    let kept = Bits(u64::MAX << dropped);
    if format == BRAIN && x.by_type(true, false) {
        return upper_half(x) & kept;
    }
    let a = x.abs();
    let normal = carry(a, dropped) & kept;
    // The last bit of this shifter is worth the least subnormal. A NaN takes this way too.
    let smallest_normal = 2f64.powi(1 - format.largest_exponent);
    let shifter = smallest_normal * 2f64.powi(dropped.into());
    let rounded = a.greater(smallest_normal).select(normal, (a + shifter) - shifter);
    let largest_mantissa = 2.0 - 0.5f64.powi(format.fraction_bits.into());
    let overflows = rounded.greater(largest_mantissa * 2f64.powi(format.largest_exponent));
    overflows.select(f64::INFINITY, rounded).with_sign_of(x)
}

/// An f32 that has the nearest bf16 in its upper half, and anything in its lower.
pub fn upper_half(x: Number) -> Number {
    // Subnormals and overflow come out right by themselves. A NaN might lose all its fraction.
    x.equals(x).select(carry(x, 16), f64::NAN)
}

/// Bits that are the nearest, with ties going to even, once the last `dropped` are cut off.
fn carry(x: Number, dropped: u8) -> Number {
    let last_kept = x.shift_right(dropped) & Bits(1);
    x.integer_add(Bits((1 << (dropped - 1)) - 1)).integer_add(last_kept)
}
