//! The `VALUE` of `NAME=VALUE` when it is typed out: numbers, lists, generators and shapes.

use gradfuse::ElementType;
use std::iter::{self, Peekable};
use std::{f64, io, vec};

use crate::array::{Array, Form};
use crate::console::excerpt;

const DEEPEST_LIST: usize = 32;
/// Positive and near 1, so that `log`, `sqrt` and powers stay finite.
pub const FILLER: Content = Content::Uniform(0.5, 1.5);

type Parsed<T> = Result<T, String>;

#[derive(Debug, PartialEq)]
pub struct Value {
    pub shape: Vec<Extent>,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Fixed(usize),
    /// `n`, the size that `bench` sweeps.
    Swept,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Booleans(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Linspace(f64, f64),
    Uniform(f64, f64),
    RandomIntegers(i64, i64),
    /// A shape alone.
    Placeholder(ElementType),
}

impl Value {
    pub fn parse(text: &str) -> Parsed<Value> {
        let text = text.replace('−', "-");
        let mut tokens = Tokens::of(&text);
        let value = tokens.value()?;
        tokens.0.next().map_or(Ok(value), |extra| Err(unexpected(Some(extra), "the end")))
    }

    /// Its form where floats are of kind `floats`, and `n` is `size`.
    pub fn form(&self, floats: ElementType, size: usize) -> Form {
        let kind = match self.content {
            Content::Booleans(_) => ElementType::Bool,
            Content::Integers(_) | Content::RandomIntegers(..) => ElementType::I64,
            Content::Floats(_) | Content::Linspace(..) | Content::Uniform(..) => floats,
            Content::Placeholder(kind) => kind,
        };
        let resolve = |extent: &Extent| match *extent {
            Extent::Fixed(extent) => extent,
            Extent::Swept => size,
        };
        Form { kind, shape: self.shape.iter().map(resolve).collect() }
    }
}

impl Content {
    /// The data for the input `name`, which alone seeds random numbers.
    pub fn generate(&self, name: &str, form: Form) -> io::Result<Array> {
        let mix = |seed: u64, byte: u8| fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        let mut random = fastrand::Rng::with_seed(name.bytes().fold(0, mix));
        match *self {
            Content::Booleans(ref values) => Array::of_booleans(form.shape, values),
            Content::Integers(ref values) => Array::of_integers(form.shape, values.iter().copied()),
            Content::Floats(ref values) => Array::of_floats(form, values.iter().copied()),
            Content::Linspace(start, stop) => {
                let last = form.length()?.saturating_sub(1).max(1);
                let step = (stop - start) / last as f64;
                let at = |i| if i == last { stop } else { i as f64 * step + start };
                Array::of_floats(form, (0..=last).map(at))
            }
            Content::Uniform(low, high) => {
                Array::of_floats(form, iter::repeat_with(|| low + (high - low) * random.f64()))
            }
            Content::RandomIntegers(low, high) => {
                Array::of_integers(form.shape, iter::repeat_with(|| random.i64(low..high)))
            }
            Content::Placeholder(kind) if kind.is_float() => FILLER.generate(name, form),
            Content::Placeholder(_) => Err(io::Error::other(
                "integers may be indices, so give their range, as in randint(0, 1000, [64])",
            )),
        }
    }
}

/// A count such as `1000`, `1e6`, `64k` or `16M`.
pub fn count(word: &str) -> Option<usize> {
    let units = [("k", 1 << 10), ("M", 1 << 20), ("", 1)];
    let (digits, unit) =
        units.into_iter().find_map(|(suffix, unit)| Some((word.strip_suffix(suffix)?, unit)))?;
    let count = digits.parse::<f64>().ok()? * f64::from(unit);
    let exact = 0.0..=(1u64 << f64::MANTISSA_DIGITS) as f64;
    (exact.contains(&count) && count.fract() == 0.0).then_some(count as usize)
}

/// Brackets, commas, and the words between them.
struct Tokens<'a>(Peekable<vec::IntoIter<&'a str>>);

impl<'a> Tokens<'a> {
    fn of(text: &'a str) -> Tokens<'a> {
        const MARKS: [char; 5] = ['[', ']', '(', ')', ','];
        let pieces = text.split_whitespace().flat_map(|word| word.split_inclusive(MARKS));
        let tokens = pieces.flat_map(|piece| {
            let (word, mark) = piece.split_at(piece.trim_end_matches(MARKS).len());
            [word, mark]
        });
        Tokens(tokens.filter(|token| !token.is_empty()).collect::<Vec<_>>().into_iter().peekable())
    }

    fn take(&mut self, token: &str) -> bool {
        self.0.next_if_eq(&token).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.take(token) {
            Ok(())
        } else {
            Err(unexpected(self.0.next(), &format!("`{token}`")))
        }
    }

    /// Takes an opening bracket, and returns the one that will close it.
    fn open(&mut self) -> Option<&'static str> {
        [("[", "]"), ("(", ")")].into_iter().find(|(open, _)| self.take(open)).map(|pair| pair.1)
    }

    fn value(&mut self) -> Parsed<Value> {
        for (name, kind) in [
            ("f16", ElementType::F16),
            ("bf16", ElementType::BF16),
            ("f32", ElementType::F32),
            ("f64", ElementType::F64),
            ("i32", ElementType::I32),
            ("i64", ElementType::I64),
        ] {
            if self.take(name) {
                return Ok(Value { shape: self.shape()?, content: Content::Placeholder(kind) });
            }
        }
        let is_generator = |word: &&str| ["linspace", "uniform", "randint"].contains(word);
        match self.0.next_if(is_generator) {
            Some(generator) => self.generator(generator),
            None => self.literal(),
        }
    }

    fn generator(&mut self, name: &str) -> Parsed<Value> {
        self.expect("(")?;
        let low = number(self.0.next())?;
        self.expect(",")?;
        let high = number(self.0.next())?;
        self.expect(",")?;
        let shape = if name == "linspace" { vec![self.extent()?] } else { self.shape()? };
        self.expect(")")?;
        let content = match (name, low.integer, high.integer) {
            _ if !(high.float - low.float).is_finite() => {
                return Err(format!("{name} needs a finite range"));
            }
            ("linspace", ..) => Content::Linspace(low.float, high.float),
            ("uniform", ..) => Content::Uniform(low.float, high.float),
            (_, Some(low), Some(high)) if low < high => Content::RandomIntegers(low, high),
            _ => return Err("randint needs two whole numbers, the first below the second".into()),
        };
        Ok(Value { shape, content })
    }

    fn shape(&mut self) -> Parsed<Vec<Extent>> {
        let Some(close) = self.open() else { return Ok(vec![self.extent()?]) };
        let mut shape = Vec::new();
        while !self.take(close) {
            shape.push(self.extent()?);
            if !self.take(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(shape)
    }

    fn extent(&mut self) -> Parsed<Extent> {
        let word = self.0.next();
        if word == Some("n") {
            return Ok(Extent::Swept);
        }
        word.map_or(Ok(()), refuse_leading_zero)?;
        word.and_then(count).map(Extent::Fixed).ok_or_else(|| unexpected(word, "a length"))
    }

    fn literal(&mut self) -> Parsed<Value> {
        let mut numbers = Vec::new();
        let mut shape = self.item(&mut numbers, 0)?;
        if self.0.peek().is_some() {
            self.take(",");
            shape = self.list(Some(shape), None, &mut numbers, 0)?;
        }
        let is_mask = !numbers.is_empty() && numbers.iter().all(|number| number.is_truth);
        let content = match numbers.iter().map(|number| number.integer).collect() {
            Some(_) if is_mask => {
                Content::Booleans(numbers.iter().map(|it| it.float != 0.0).collect())
            }
            Some(integers) => Content::Integers(integers),
            None => Content::Floats(numbers.iter().map(|number| number.float).collect()),
        };
        Ok(Value { shape: shape.into_iter().map(Extent::Fixed).collect(), content })
    }

    /// A number or a bracketed list. Appends to `numbers`, and returns the shape.
    fn item(&mut self, numbers: &mut Vec<Number>, depth: usize) -> Parsed<Vec<usize>> {
        match self.open() {
            Some(_) if depth == DEEPEST_LIST => {
                Err(format!("lists nest at most {DEEPEST_LIST} deep"))
            }
            Some(close) => self.list(None, Some(close), numbers, depth + 1),
            None => {
                numbers.push(number(self.0.next())?);
                Ok(Vec::new())
            }
        }
    }

    /// Items up to `close` or the end, after a first of shape `first` if that was read already.
    /// Commas may be left out, as NumPy leaves them out in print.
    fn list(
        &mut self,
        mut first: Option<Vec<usize>>,
        close: Option<&str>,
        numbers: &mut Vec<Number>,
        depth: usize,
    ) -> Parsed<Vec<usize>> {
        let mut length = usize::from(first.is_some());
        while self.0.peek().is_some_and(|&token| Some(token) != close) {
            let shape = self.item(numbers, depth)?;
            let first = first.get_or_insert_with(|| shape.clone());
            if *first != shape {
                return Err(format!("its rows differ in shape: {first:?} and {shape:?}"));
            }
            length += 1;
            self.take(",");
        }
        close.map_or(Ok(()), |close| self.expect(close))?;
        Ok(iter::once(length).chain(first.unwrap_or_default()).collect())
    }
}

struct Number {
    float: f64,
    /// Set where it was typed as a whole number and nothing is lost, so that it can be an index.
    integer: Option<i64>,
    /// It was typed as `True` or `False`.
    is_truth: bool,
}

fn number(token: Option<&str>) -> Parsed<Number> {
    let word = match token.unwrap_or_default() {
        "true" | "True" => "1",
        "false" | "False" => "0",
        word => word,
    };
    refuse_leading_zero(word)?;
    let float = match word {
        "pi" => f64::consts::PI,
        "-pi" => -f64::consts::PI,
        _ => word.parse().map_err(|_| unexpected(token, "a number"))?,
    };
    let is_negative_zero = float == 0.0 && word.starts_with('-');
    let integer = word.parse().ok().filter(|_| !is_negative_zero);
    Ok(Number { float, integer, is_truth: token != Some(word) })
}

/// `1,000` and `2,05` were hardly meant as two numbers.
fn refuse_leading_zero(word: &str) -> Parsed<()> {
    match word.as_bytes() {
        [b'0', b'0'..=b'9', ..] => Err(format!(
            "`{}` starts with a zero; a comma separates elements, so write 1000 and 2.05 for \
             1,000 and 2,05",
            excerpt(word)
        )),
        _ => Ok(()),
    }
}

fn unexpected(token: Option<&str>, wanted: &str) -> String {
    match token {
        Some(token) if token.contains(';') => format!(
            "expected {wanted}, found `{}`; write decimals as 0.5 and rows as [[1, 2], [3, 4]]",
            excerpt(token)
        ),
        Some(token) => format!("expected {wanted}, found `{}`", excerpt(token)),
        None => format!("expected {wanted}, found the end"),
    }
}

#[cfg(test)]
mod tests {
    use super::Extent::{Fixed, Swept};
    use super::*;

    fn parsed(text: &str) -> (Vec<usize>, Content) {
        let value = Value::parse(text).unwrap();
        (value.form(ElementType::F64, 0).shape, value.content)
    }

    #[test]
    fn lists_have_the_shape_of_their_brackets() {
        assert_eq!(parsed("2"), (vec![], Content::Integers(vec![2])));
        assert_eq!(parsed("2,"), (vec![1], Content::Integers(vec![2])));
        assert_eq!(parsed("1, −2.5,3e0"), (vec![3], Content::Floats(vec![1.0, -2.5, 3.0])));
        assert_eq!(parsed("[[], []]"), (vec![2, 0], Content::Integers(vec![])));
        for text in ["[[1, 2], [3, 4]]", "[1,2],[3,4]", "[[1 2]\n [3 4]]", "((True, 2), (3, 4,))"] {
            assert_eq!(parsed(text), (vec![2, 2], Content::Integers(vec![1, 2, 3, 4])), "{text}");
        }
    }

    #[test]
    fn whole_numbers_that_an_integer_cannot_hold_are_floats() {
        assert_eq!(parsed("10000000000000000000").1, Content::Floats(vec![1e19]));
        let Content::Floats(values) = parsed("1,-0").1 else { panic!("-0 lost its sign") };
        assert!(values[1].is_sign_negative());
    }

    #[test]
    fn shapes_may_name_the_swept_size() {
        let value = Value::parse("uniform(-1, pi, (n, 4k, 1e3))").unwrap();
        assert_eq!(value.shape, [Swept, Fixed(4096), Fixed(1000)]);
        assert_eq!(value.content, Content::Uniform(-1.0, f64::consts::PI));
        assert_eq!(parsed("f32[]"), (vec![], Content::Placeholder(ElementType::F32)));
    }

    #[test]
    fn a_refusal_names_the_cause() {
        for (text, cause) in [
            ("", "found the end"),
            ("1,seven,3", "`seven`"),
            ("1,,2", "found `,`"),
            ("1,000", "comma separates"),
            ("0,5;1,5", "decimals as 0.5"),
            ("[1, 2", "expected `]`"),
            ("[1, 2)", "found `)`"),
            ("[[1, 2], [3]]", "[2] and [1]"),
            ("f32[-1]", "a length"),
            ("linspace(0, 1, 2.5)", "a length"),
            ("linspace(0, inf, 2)", "finite"),
            ("randint(3, 3, 10)", "below"),
            (&"[".repeat(100_000), "nest"),
        ] {
            let message = Value::parse(text).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
