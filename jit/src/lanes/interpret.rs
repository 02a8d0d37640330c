//! What each lane operation means, to the bit, on one element.

use super::{Body, Op, Rounding, VectorId};
use crate::ir::{Comparison, Float};

/// The bit of [`Op::Mantissa`]'s control that clears the sign.
pub const CLEAR_SIGN: u8 = 0b0100;
/// The bit of that control that makes a negative argument NaN.
pub const NEGATIVE_IS_NAN: u8 = 0b1000;

/// The value of each write of `body` at one element, given the value of each read.
pub fn evaluate(body: &Body, reads: &[f64]) -> Vec<f64> {
    let float = body.float;
    let mut bits: Vec<u64> = Vec::with_capacity(body.ops.len());
    for &op in &body.ops {
        bits.push(apply(float, op, |id| bits[id.index()], reads));
    }
    body.writes.iter().map(|(id, _)| decode(float, bits[id.index()])).collect()
}

/// The bits of `value` once it is rounded to `float`.
pub fn encode(float: Float, value: f64) -> u64 {
    match float {
        Float::F32 => u64::from((value as f32).to_bits()),
        Float::F64 => value.to_bits(),
    }
}

/// The number that has these bits.
pub fn decode(float: Float, bits: u64) -> f64 {
    match float {
        Float::F32 => f64::from(f32::from_bits(bits as u32)),
        Float::F64 => f64::from_bits(bits),
    }
}

/// The bits of the result of `op`, given those of its operands. A mask is 0 or 1.
pub(super) fn apply(float: Float, op: Op, bits: impl Fn(VectorId) -> u64, reads: &[f64]) -> u64 {
    let number = |id| decode(float, bits(id));
    let all = u64::MAX >> (64 - 8 * float.bytes());
    // An f64 has more than twice the digits of an f32, so rounding + - * / √ twice is harmless.
    let round = |value| encode(float, value);
    let pick = |condition, yes, no| bits(if condition { yes } else { no });
    match op {
        Op::Read(index) => round(reads[index as usize]),
        Op::Constant(constant) => constant & all,
        Op::Add(a, b) => round(number(a) + number(b)),
        Op::Sub(a, b) => round(number(a) - number(b)),
        Op::Mul(a, b) => round(number(a) * number(b)),
        Op::Div(a, b) => round(number(a) / number(b)),
        Op::Sqrt(a) => round(number(a).sqrt()),
        Op::MulAdd { a, b, c, negate_product, negate_addend } => {
            let a = if negate_product { -number(a) } else { number(a) };
            let c = if negate_addend { -number(c) } else { number(c) };
            round(match float {
                Float::F32 => f64::from((a as f32).mul_add(number(b) as f32, c as f32)),
                Float::F64 => a.mul_add(number(b), c),
            })
        }
        Op::Min(a, b) => pick(number(a) < number(b), a, b),
        Op::Max(a, b) => pick(number(a) > number(b), a, b),
        Op::Round(Rounding::NearestEven, a) => round(number(a).round_ties_even()),
        Op::Round(Rounding::Down, a) => round(number(a).floor()),
        Op::Round(Rounding::Up, a) => round(number(a).ceil()),
        Op::Round(Rounding::TowardZero, a) => round(number(a).trunc()),
        Op::BitAnd(a, b) | Op::MaskAnd(a, b) => bits(a) & bits(b),
        Op::BitOr(a, b) | Op::MaskOr(a, b) => bits(a) | bits(b),
        Op::BitXor(a, b) => bits(a) ^ bits(b),
        Op::BitSelect(ones, a, b) => bits(ones) & bits(a) | !bits(ones) & bits(b),
        Op::IntegerAdd(a, b) => bits(a).wrapping_add(bits(b)) & all,
        Op::IntegerSub(a, b) => bits(a).wrapping_sub(bits(b)) & all,
        Op::ShiftLeft(a, count) => bits(a).unbounded_shl(count.into()) & all,
        Op::ShiftRight(a, count) => bits(a).unbounded_shr(count.into()),
        Op::Scale(a, b) => round(scale(number(a), number(b))),
        Op::Exponent(a) => round(exponent(number(a))),
        Op::Mantissa(a, control) => round(mantissa(number(a), control)),
        Op::Compare(comparison, a, b) => u64::from(match comparison {
            Comparison::Less => number(a) < number(b),
            Comparison::LessEqual => number(a) <= number(b),
            Comparison::Equal => number(a) == number(b),
            Comparison::NotEqual => number(a) != number(b),
        }),
        Op::MaskNot(mask) => bits(mask) ^ 1,
        Op::Select(mask, a, b) => pick(bits(mask) == 1, a, b),
        Op::Rescue { mask, usual, argument, rescuer, parameter } => match bits(mask) {
            0 => bits(usual),
            _ => round((rescuer.function)(number(argument), number(usual), parameter)),
        },
    }
}

/// `vscalef`, under which an infinite power wins over a quiet NaN.
fn scale(a: f64, power: f64) -> f64 {
    if power.is_finite() {
        libm::scalbn(a, power.floor().clamp(-4096.0, 4096.0) as i32)
    } else if a.is_nan() {
        power.exp2()
    } else {
        a * power.exp2()
    }
}

/// `vgetexp`.
fn exponent(a: f64) -> f64 {
    if a == 0.0 || !a.is_finite() { a.abs().log2() } else { f64::from(libm::frexp(a).1 - 1) }
}

/// `vgetmant`. Bits 0 and 1 of `control` pick [1, 2), [1/2, 2), [1/2, 1) or [3/4, 3/2).
fn mantissa(a: f64, control: u8) -> f64 {
    if a.is_nan() || (a < 0.0 && control & NEGATIVE_IS_NAN != 0) {
        return f64::NAN;
    }
    let sign = if control & CLEAR_SIGN == 0 { a.signum() } else { 1.0 };
    if a == 0.0 || a.is_infinite() {
        return sign;
    }
    let (half, power) = libm::frexp(a.abs());
    let halved = match control & 3 {
        0 => false,
        1 => power % 2 == 0,
        2 => true,
        _ => half >= 0.75,
    };
    sign * if halved { half } else { 2.0 * half }
}
