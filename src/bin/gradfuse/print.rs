//! Prints an array as NumPy does with its default settings.

use std::fmt::{Display, LowerExp};

use crate::array::Form;

const LINE_WIDTH: usize = 75;
/// The most digits after the point.
const PRECISION: usize = 8;
/// An array of more elements shows only the `EDGE` items at each end of each axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
/// Many short axes defeat that shortening. Past this, the array is shown flattened.
const MOST_SHOWN: usize = 10_000;

pub trait Printable: Copy + Display + LowerExp + Into<f64> {
    /// From here on an array takes an exponent.
    const LARGE_IN_ARRAY: f64;
    /// The same for a lone number.
    const LARGE_ALONE: f64;
}

impl Printable for f32 {
    const LARGE_IN_ARRAY: f64 = 1e6;
    const LARGE_ALONE: f64 = 1e6;
}

impl Printable for f64 {
    const LARGE_IN_ARRAY: f64 = 1e8;
    const LARGE_ALONE: f64 = 1e16;
}

/// `name = [...]` for row-major `elements`, followed by the form where the text does not show it.
pub fn assignment<T: Printable>(name: &str, form: &Form, elements: &[T]) -> String {
    match elements {
        [] => return format!("{name} = []  # {form}"),
        [number] if form.shape.is_empty() => return format!("{name} = {}", lone(*number)),
        _ => {}
    }
    let shortened = elements.len() > THRESHOLD;
    let axes_of = |shape: &[usize]| -> Vec<Axis> {
        shape.iter().map(|&extent| Axis { extent, cut: shortened && extent > 2 * EDGE }).collect()
    };
    let mut axes = axes_of(&form.shape);
    if axes.iter().map(Axis::shown).product::<usize>() > MOST_SHOWN {
        axes = axes_of(&[elements.len()]);
    }
    let offsets = axes.iter().fold(vec![0], |outer, axis| {
        outer.iter().flat_map(|row| axis.indices().map(move |i| row * axis.extent + i)).collect()
    });
    let words = aligned(&offsets.iter().map(|&offset| elements[offset]).collect::<Vec<T>>());
    let mut text = format!("{name} = ");
    let indent = text.chars().count() + 1;
    nest(&mut text, &axes, &words, indent, LINE_WIDTH - axes.len());
    if shortened { format!("{text}  # {form}") } else { text }
}

struct Axis {
    extent: usize,
    cut: bool,
}

impl Axis {
    fn shown(&self) -> usize {
        if self.cut { 2 * EDGE } else { self.extent }
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        let skipped = self.extent - self.shown();
        (0..self.shown()).map(move |i| if i < EDGE { i } else { i + skipped })
    }
}

/// Appends `words` in brackets. Continued lines start at `indent`, and words end by `width`.
fn nest(text: &mut String, axes: &[Axis], words: &[String], indent: usize, width: usize) {
    let axis = &axes[0];
    let inner = &axes[1..];
    let mut items: Vec<_> = words.chunks(words.len() / axis.shown()).map(Some).collect();
    if axis.cut {
        items.insert(EDGE, None);
    }
    text.push('[');
    let mut column = indent;
    for (position, item) in items.into_iter().enumerate() {
        let word = item.map_or("...", |words| &words[0]);
        if position > 0 && inner.is_empty() && column + 1 + word.len() <= width {
            text.push(' ');
            column += 1;
        } else if position > 0 {
            text.truncate(text.trim_end().len());
            *text += &("\n".repeat(inner.len().max(1)) + &" ".repeat(indent));
            column = indent;
        }
        match item {
            Some(words) if !inner.is_empty() => nest(text, inner, words, indent + 1, width),
            _ => *text += word,
        }
        column += word.len();
    }
    text.push(']');
}

/// The digits of a finite number: the fewest that identify it, rounded to `PRECISION`.
struct Digits {
    whole: String,
    fraction: String,
    exponent: i32,
}

impl Digits {
    // Each prints the number again even at the same length, because only then does a tie go to even.
    fn plain<T: Printable>(number: T) -> Digits {
        let places = Digits::split(&number.to_string()).fraction.len().min(PRECISION);
        Digits::split(&format!("{number:.places$}"))
    }

    fn scientific<T: Printable>(number: T) -> Digits {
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

/// The numbers in one notation and one width, with their points in line.
fn aligned<T: Printable>(numbers: &[T]) -> Vec<String> {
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
    let words: Vec<String> = numbers.iter().map(word).collect();
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// A number on its own, with all its digits.
fn lone<T: Printable>(number: T) -> String {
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
