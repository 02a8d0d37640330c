//! Prints an array as NumPy does with its default settings.

use half::{bf16, f16};

use crate::array::Form;
use crate::digits;

const LINE_WIDTH: usize = 75;
/// An array of more elements shows only the `EDGE` items at each end of each axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
/// Many short axes defeat that shortening. Past this, the array is shown flattened.
const MOST_SHOWN: usize = 10_000;

pub trait Printable: Copy {
    /// A number on its own, with all its digits.
    fn lone(self) -> String;

    /// The numbers in one notation. They are then set flush right.
    fn words(numbers: &[Self]) -> Vec<String> {
        numbers.iter().map(|number| number.lone()).collect()
    }
}

macro_rules! floats {
    ($($rust:ty as $shown:ty),*) => {$(
        impl Printable for $rust {
            fn lone(self) -> String {
                digits::lone(<$shown>::from(self))
            }

            fn words(numbers: &[Self]) -> Vec<String> {
                digits::aligned(&Vec::from_iter(numbers.iter().map(|&number| <$shown>::from(number))))
            }
        }
    )*};
}

macro_rules! integers {
    ($($rust:ty),*) => {$(
        impl Printable for $rust {
            fn lone(self) -> String {
                self.to_string()
            }
        }
    )*};
}

floats!(f16 as f32, bf16 as f32, f32 as f32, f64 as f64);
integers!(u8, i32, i64);

impl Printable for bool {
    fn lone(self) -> String {
        if self { "True" } else { "False" }.to_owned()
    }
}

/// `name = [...]` for row-major `elements`, followed by the form where the text does not show it.
pub fn assignment<T: Printable>(name: &str, form: &Form, elements: &[T]) -> String {
    match elements {
        [] => return format!("{name} = []  # {form}"),
        [number] if form.shape.is_empty() => return format!("{name} = {}", number.lone()),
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
    let words = T::words(&offsets.iter().map(|&offset| elements[offset]).collect::<Vec<T>>());
    let width = words.iter().map(String::len).max().unwrap_or(0);
    let words: Vec<String> = words.iter().map(|word| format!("{word:>width$}")).collect();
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
