//! Places in program text and in the embedding Rust program.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::printable::printable;

/// Program text, with the name that diagnostics give it.
pub(crate) struct Text {
    pub name: String,
    pub content: String,
    /// The offset of each line's first byte.
    line_starts: Vec<usize>,
}

impl Text {
    pub fn new(name: &str, content: &str) -> Arc<Text> {
        let ends_line =
            |&(at, end): &(usize, &str)| end == "\n" || !content[at..].starts_with("\r\n");
        let later = content.match_indices(['\n', '\r']).filter(ends_line).map(|(at, _)| at + 1);
        Arc::new(Text {
            name: printable(name, 200),
            content: content.to_owned(),
            line_starts: [0].into_iter().chain(later).collect(),
        })
    }

    /// The number of the line that holds this byte, counting from 1.
    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// What stands before this byte on its line.
    pub fn before(&self, offset: usize) -> &str {
        &self.content[self.line_starts[self.line(offset) - 1]..offset]
    }
}

/// Where a node was written. It displays as `file:line`.
#[derive(Clone)]
pub(crate) enum Place {
    /// These bytes of program text.
    Text(Arc<Text>, Range<usize>),
    /// A call in the embedding Rust program.
    Rust(&'static Location<'static>),
}

impl Place {
    /// The call in the user's code that led here.
    #[track_caller]
    pub fn caller() -> Place {
        Place::Rust(Location::caller())
    }

    pub fn file(&self) -> &str {
        match self {
            Place::Text(text, _) => &text.name,
            Place::Rust(location) => location.file(),
        }
    }

    /// The line that it starts on, counting from 1.
    pub fn line(&self) -> usize {
        match self {
            Place::Text(text, bytes) => text.line(bytes.start),
            Place::Rust(location) => location.line() as usize,
        }
    }

    /// The character that it starts at, counting from 1. This scans the line.
    pub fn column(&self) -> usize {
        match self {
            Place::Text(text, bytes) => text.before(bytes.start).chars().count() + 1,
            Place::Rust(location) => location.column() as usize,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line())
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
