//! Errors and warnings, and the places in a program that they point to.

mod place;
mod printable;
mod render;

use std::fmt;

use annotate_snippets::Level;

pub(crate) use place::{Place, Text};
pub(crate) use printable::printable;

/// The result of anything that can fail in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a verifier finds: nothing, or the first fault in words.
pub(crate) type Verdict = Result<(), String>;

/// Returns a [`Verdict`] with this fault unless the condition holds.
macro_rules! require {
    ($condition:expr, $($fault:tt)+) => {
        if !$condition {
            return Err(format!($($fault)+));
        }
    };
}

pub(crate) use require;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program is malformed, whatever its inputs are.
    Program,
    /// The shapes of the inputs do not fit the program.
    Shape,
    /// An input, output or option is missing, unknown or unusable.
    Argument,
    /// An index array does not hold integers, or one of them is out of range.
    Index,
    /// The program is past one of the documented limits.
    Limit,
    /// Memory for an array or for code could not be had.
    Memory,
    /// A fault in gradfuse itself.
    Internal,
    /// The condition given to [`cancellable`](crate::cancellable) has held.
    Cancelled,
    /// This CPU or system cannot run compiled code.
    Unsupported,
}

/// Why a program could not be built or run. It displays as a full diagnostic.
///
/// ```text
/// error: there is no function `sigmod`
///  --> p.gf:2:5
///   |
/// 2 | y = sigmod(x)
///   |     ^^^^^^
///   |
///   = help: did you mean `sigmoid`?
/// ```
#[derive(Clone)]
pub struct Error(Box<Failure>);

#[derive(Clone)]
struct Failure {
    kind: ErrorKind,
    diagnostic: Diagnostic,
}

/// Something legal that is usually a mistake. It displays as a full diagnostic.
///
/// ```
/// use gradfuse::{Input, Program};
///
/// // `u` is made from `points`, not from `x`, so this gradient is 0.
/// let program = Program::parse("u = sin(points); x = points[:, 0]; slope = grad(u, x)")?;
/// let described = program.describe([("points", Input::placeholder::<f64>(&[5, 2]))])?;
/// assert_eq!(described.warnings.len(), 1);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Warning(Diagnostic);

#[derive(Clone)]
struct Diagnostic {
    message: String,
    place: Option<Place>,
    help: Option<String>,
}

impl Diagnostic {
    fn new(message: String) -> Diagnostic {
        Diagnostic { message: printable(&message, 600), place: None, help: None }
    }

    fn line(&self) -> Option<usize> {
        self.place.as_ref().and_then(Place::line)
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Failure { kind, diagnostic: Diagnostic::new(message.into()) }))
    }

    /// A verifier has found this `fault` in the `product` of a pass.
    pub(crate) fn malformed(product: &str, fault: String) -> Error {
        Error::new(ErrorKind::Internal, format!("the {product} is malformed: {fault}"))
    }

    /// Points to `place`, unless the error already points somewhere.
    pub(crate) fn at(mut self, place: &Place) -> Error {
        self.0.diagnostic.place.get_or_insert_with(|| place.clone());
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Error {
        self.0.diagnostic.help = Some(help.into());
        self
    }

    /// Suggests the candidate that `wrong` is most likely a slip for, if any is close.
    pub(crate) fn suggest<'a>(
        self,
        wrong: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Error {
        match nearest(wrong, candidates) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, in one line, without the place or the help.
    pub fn message(&self) -> &str {
        &self.0.diagnostic.message
    }

    /// The name of the text, of the Rust file or given to [`Graph::with_place`](crate::Graph::with_place) that is at fault.
    pub fn place(&self) -> Option<&str> {
        self.0.diagnostic.place.as_ref().map(Place::file)
    }

    /// The line of program text or of Rust that is at fault, counting from 1, if there is one.
    pub fn line(&self) -> Option<usize> {
        self.0.diagnostic.line()
    }
}

fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes quadratic time, and nobody types a name this long.
    const LONGEST: usize = 100;
    if wrong.len() > LONGEST {
        return None;
    }
    let length = wrong.chars().count();
    let allowed = (1 + length / 4).min(length.saturating_sub(1));
    let wrong = wrong.to_lowercase();
    candidates
        .into_iter()
        .filter(|name| name.chars().count().abs_diff(length) <= allowed)
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name))
        .min()
        .and_then(|(distance, name)| (distance <= allowed).then_some(name))
}

/// A remark on a place in the program, laid out as errors are.
pub(crate) fn note(message: &str, place: &Place) -> String {
    Diagnostic { place: Some(place.clone()), ..Diagnostic::new(message.into()) }.render(Level::NOTE)
}

impl Warning {
    pub(crate) fn new(
        message: impl Into<String>,
        place: &Place,
        help: impl Into<String>,
    ) -> Warning {
        let place = Some(place.clone());
        let help = Some(help.into());
        Warning(Diagnostic { place, help, ..Diagnostic::new(message.into()) })
    }

    /// Its message, its place and its help.
    pub(crate) fn parts(&self) -> Option<(&str, &Place, &str)> {
        Some((&self.0.message, self.0.place.as_ref()?, self.0.help.as_ref()?))
    }

    /// What it is about, as in [`Error::place`].
    pub fn place(&self) -> Option<&str> {
        self.0.place.as_ref().map(Place::file)
    }

    /// What looks wrong, in one line, without the place or the help.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line of program text or of Rust that it is about, counting from 1, if there is one.
    pub fn line(&self) -> Option<usize> {
        self.0.line()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.diagnostic.render(Level::ERROR))
    }
}

/// Readable too, because `unwrap` and a `main` that returns an error print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.diagnostic.render(Level::ERROR.no_name()))
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.render(Level::WARNING))
    }
}

impl fmt::Debug for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
