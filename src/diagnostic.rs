//! Errors and warnings, and the places in a program that they point to.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

/// The result of anything that can fail in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Program text, with the name that diagnostics give it.
#[derive(Debug)]
pub(crate) struct Text {
    pub name: String,
    pub content: String,
}

/// Where a node was written.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    /// These bytes of program text.
    Text(Arc<Text>, Range<usize>),
    /// A call in the embedding Rust program.
    Rust(&'static Location<'static>),
}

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
    /// An element of an index array is out of range.
    Index,
    /// The program is past one of the documented limits.
    Limit,
    /// Memory for an array or for code could not be had.
    Memory,
    /// A fault in gradfuse itself.
    Internal,
}

/// Why a program could not be built or run. It displays as a full diagnostic.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, Diagnostic)>);

/// Something legal that is usually a mistake. It displays as a full diagnostic.
#[derive(Clone, Debug)]
pub struct Warning(Diagnostic);

#[derive(Clone, Debug)]
struct Diagnostic {
    message: String,
    place: Option<Place>,
    help: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new((kind, Diagnostic { message: message.into(), place: None, help: None })))
    }

    /// Points to `place`, unless the error already points somewhere.
    pub(crate) fn at(mut self, place: &Place) -> Error {
        self.0.1.place.get_or_insert_with(|| place.clone());
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Error {
        self.0.1.help = Some(help.into());
        self
    }

    /// Suggests the candidate that `wrong` is most likely a slip for, if any is close.
    pub(crate) fn suggest<'a>(
        self,
        wrong: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Error {
        let distances =
            candidates.into_iter().map(|name| (strsim::damerau_levenshtein(wrong, name), name));
        match distances.min() {
            Some((distance, name)) if distance <= 1 + wrong.chars().count() / 4 => {
                self.help(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl Warning {
    pub(crate) fn new(
        message: impl Into<String>,
        place: &Place,
        help: impl Into<String>,
    ) -> Warning {
        Warning(Diagnostic {
            message: message.into(),
            place: Some(place.clone()),
            help: Some(help.into()),
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error: {}", self.0.1.message)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "warning: {}", self.0.message)
    }
}

impl std::error::Error for Error {}
