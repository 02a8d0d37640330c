//! Writes floats as NumPy does with its default settings.

use std::fmt::{Display, LowerExp};

/// The most digits after the point.
const PRECISION: usize = 8;

pub trait Real: Copy + Display + LowerExp + Into<f64> {
    /// From here on an array takes an exponent.
    const LARGE_IN_ARRAY: f64;
    /// The same for a lone number.
    const LARGE_ALONE: f64;
}

impl Real for f32 {
    const LARGE_IN_ARRAY: f64 = 1e6;
    const LARGE_ALONE: f64 = 1e6;
}

impl Real for f64 {
    const LARGE_IN_ARRAY: f64 = 1e8;
    const LARGE_ALONE: f64 = 1e16;
}

/// The digits of a finite number: the fewest that identify it, rounded to `PRECISION`.
struct Digits {
    whole: String,
    fraction: String,
    exponent: i32,
}

impl Digits {
    // Each prints the number again even at the same length, because only then does a tie go to even.
    fn plain<T: Real>(number: T) -> Digits {
        let places = Digits::split(&number.to_string()).fraction.len().min(PRECISION);
        Digits::split(&format!("{number:.places$}"))
    }

    fn scientific<T: Real>(number: T) -> Digits {
        let places = Digits::split(&format!("{number:e}")).fraction.len().min(PRECISION);
        Digits::split(&format!("{number:.places$e}"))
    }

    fn split(text: &str) -> Digits {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let fraction = fraction.trim_end_matches('0').into();
        Digits { whole: whole.into(), fraction, exponent: exponent.parse().unwrap_or(0) }
    }
}

/// The numbers in one notation, with their points in line if they are set flush right.
pub fn aligned<T: Real>(numbers: &[T]) -> Vec<String> {
    let finite = || numbers.iter().copied().filter(|&number| number.into().is_finite());
    let magnitudes = || finite().map(|number| number.into().abs()).filter(|&size| size > 0.0);
    let least = magnitudes().fold(f64::MAX, f64::min);
    let most = magnitudes().fold(0.0, f64::max);
    let scientific = most >= T::LARGE_IN_ARRAY || least < 1e-4 || most / least > 1e3;
    let digits: Vec<Digits> =
        finite().map(if scientific { Digits::scientific } else { Digits::plain }).collect();
    let widest = |width: fn(&Digits) -> usize| digits.iter().map(width).max().unwrap_or(0);
    let right = widest(|digits| digits.fraction.len());
    let exponent_width = widest(|digits| format!("{:+03}", digits.exponent).len());
    let word = |&number: &T| {
        if !number.into().is_finite() {
            return lone(number);
        }
        if scientific {
            let Digits { whole, fraction, exponent } = Digits::split(&format!("{number:.right$e}"));
            return format!("{whole}.{fraction:0<right$}e{exponent:+0exponent_width$}");
        }
        let Digits { whole, fraction, .. } = Digits::plain(number);
        format!("{whole}.{fraction:right$}")
    };
    numbers.iter().map(word).collect()
}

/// A number on its own, with all its digits.
pub fn lone<T: Real>(number: T) -> String {
    let size = number.into().abs();
    if !size.is_finite() {
        number.to_string().to_lowercase()
    } else if size == 0.0 || (1e-4..T::LARGE_ALONE).contains(&size) {
        let Digits { whole, fraction, .. } = Digits::split(&number.to_string());
        format!("{whole}.{fraction:0<1}")
    } else {
        let Digits { whole, fraction, exponent } = Digits::split(&format!("{number:e}"));
        let point = if fraction.is_empty() { "" } else { "." };
        format!("{whole}{point}{fraction}e{exponent:+03}")
    }
}
