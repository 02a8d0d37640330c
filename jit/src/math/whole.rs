//! Arithmetic on wholes: `i64`s whose bits lie in the lanes of an f64 kernel.
//!
//! Lanes have no integer product or conversion, so those go through pieces that an f64 holds exactly.

use super::number::{Bits, Number};
use crate::lanes::Rounding;

const TWO_TO_32: f64 = (1u64 << 32) as f64;
const TWO_TO_63: f64 = (1u64 << 63) as f64;
/// The number whose last bit is worth 1.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
const SIGN: Bits = Bits(1 << 63);
/// Three products of two limbs add up exactly, and three limbs cover a whole.
const LIMB: u8 = 22;

pub fn to_whole(x: Number) -> Number {
    x.abs().less(TWO_TO_63).select(truncate(x), SIGN)
}

pub fn from_whole(whole: Number) -> Number {
    signed_high(whole).mul_add(TWO_TO_32, low(whole, 32))
}

pub fn order<'c>(a: Number<'c>, b: Number<'c>) -> Number<'c> {
    let difference = (signed_high(a) - signed_high(b)).mul_add(TWO_TO_32, low(a, 32) - low(b, 32));
    difference.at_least(-1.0).at_most(1.0)
}

pub fn multiply<'c>(a: Number<'c>, b: Number<'c>) -> Number<'c> {
    let [a, b] = [a, b].map(limbs);
    let column = |place: usize| {
        let pairs = (0..=place).map(|index| [a[index], b[place - index]]);
        let terms = pairs.filter(|pair| pair.iter().all(|limb| limb.as_constant() != Some(0.0)));
        terms.fold(a[0].lift(TWO_TO_52), |sum, [a, b]| a.mul_add(b, sum))
    };
    // The shifts push the exponents of the upper columns out.
    let upper = column(1).shift_left(LIMB).integer_add(column(2).shift_left(2 * LIMB));
    column(0).integer_sub(TWO_TO_52).integer_add(upper)
}

pub fn floor_divide<'c>(a: Number<'c>, b: Number<'c>) -> Number<'c> {
    let [dividend, divisor] = [a, b].map(magnitude);
    // A negative quotient is the complement of (|a| - 1) / |b|.
    let is_negative = spread_sign((a ^ b) & negative(dividend));
    let quotient = divide_unsigned(dividend.integer_add(is_negative), divisor) ^ is_negative;
    from_unsigned(divisor).equals(0.0).select(Bits(0), quotient)
}

/// The quotient of two magnitudes of at most 2⁶³.
fn divide_unsigned<'c>(dividend: Number<'c>, divisor: Number<'c>) -> Number<'c> {
    // Lowered by more than four roundings add, so that no remainder is negative.
    let reciprocal = (1.0 - 4.0 * f64::EPSILON) / from_unsigned(divisor);
    let first = truncate(from_unsigned(dividend) * reciprocal);
    let rest = dividend.integer_sub(multiply(first, divisor));
    let second = from_small((from_unsigned(rest) * reciprocal).round(Rounding::Down));
    // The first estimate lacks less than 2¹⁵, so the second lacks at most 1.
    let excess = rest.integer_sub(multiply(second, divisor)).integer_sub(divisor);
    first.integer_add(second).integer_add(Bits(1)).integer_sub(excess.shift_right(63))
}

/// The whole part of a number below 2⁶³ in magnitude.
fn truncate(x: Number) -> Number {
    let x = x.round(Rounding::TowardZero);
    let shifted = x.mul_add(1.0 / TWO_TO_32, x.shifter());
    let rest = (shifted - x.shifter()).mul_add(-TWO_TO_32, x);
    shifted.shift_left(32).integer_add(from_small(rest))
}

/// The whole equal to a number that has no fraction and is below 2⁵¹ in magnitude.
fn from_small(x: Number) -> Number {
    (x + x.shifter()).integer_sub(x.shifter())
}

/// The number equal to a whole from 0 up to 2⁵².
fn to_small(whole: Number) -> Number {
    (whole | TWO_TO_52) - TWO_TO_52
}

fn from_unsigned(whole: Number) -> Number {
    to_small(whole.shift_right(32)).mul_add(TWO_TO_32, low(whole, 32))
}

/// The number that the last `count` bits make.
fn low(whole: Number, count: u8) -> Number {
    to_small(whole & Bits((1 << count) - 1))
}

/// The number that the first 32 bits make, with their sign.
fn signed_high(whole: Number) -> Number {
    let offset = TWO_TO_52 + 0.5 * TWO_TO_32;
    (whole.shift_right(32) ^ offset) - offset
}

fn limbs(whole: Number) -> [Number; 3] {
    [low(whole, LIMB), low(whole.shift_right(LIMB), LIMB), to_small(whole.shift_right(2 * LIMB))]
}

fn negative(whole: Number) -> Number {
    whole.lift(Bits(0)).integer_sub(whole)
}

/// -1 for a negative whole, and else 0.
fn spread_sign(whole: Number) -> Number {
    negative(whole.shift_right(63))
}

fn magnitude(whole: Number) -> Number {
    let sign = spread_sign(whole);
    (whole ^ sign).integer_sub(sign)
}
