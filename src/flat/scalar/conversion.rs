//! Wholes, which are `i64`s carried in the bits of an `f64`, and rounding to narrower types.

pub fn truncate(x: f64) -> i64 {
    if x.abs() < -(i64::MIN as f64) { x as i64 } else { i64::MIN }
}

pub fn floor_divide(a: i64, b: i64) -> i64 {
    if b == 0 {
        return 0;
    }
    let was_rounded_up = a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    a.wrapping_div(b) - i64::from(was_rounded_up)
}

/// The nearest number with this many bits of fraction, in a format whose exponents go up to `top`.
pub fn narrow(x: f64, fraction_bits: i32, top: i32) -> f64 {
    if !x.is_finite() {
        return x;
    }
    let spacing = libm::scalbn(1.0, libm::ilogb(x).max(1 - top) - fraction_bits);
    let rounded = (x / spacing).round_ties_even() * spacing;
    if libm::ilogb(rounded) > top { f64::INFINITY.copysign(x) } else { rounded }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrowing_agrees_with_a_cast() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..100_000 {
            let x = libm::scalbn(random.i32(-1 << 26..1 << 26).into(), random.i32(-190..120));
            assert_eq!(narrow(x, 23, 127).to_bits(), f64::from(x as f32).to_bits(), "{x:e}");
        }
    }

    #[test]
    fn division_rounds_down_and_never_fails() {
        let cases = [(7, 2, 3), (-7, 2, -4), (7, -2, -4), (-7, -2, 3), (-6, 2, -3), (5, 0, 0)];
        for (a, b, quotient) in cases.into_iter().chain([(i64::MIN, -1, i64::MIN)]) {
            assert_eq!(floor_divide(a, b), quotient);
        }
    }
}
