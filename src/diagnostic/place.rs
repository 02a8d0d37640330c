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
    pub fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// What stands before this byte on its line.
    pub fn before(&self, offset: usize) -> &str {
        &self.content[self.line_starts[self.line(offset) - 1]..offset]
    }
}

/// Where a node was written. It displays as `file:line`, or as a name alone.
#[derive(Clone)]
pub(crate) enum Place {
    /// These bytes of program text.
    Text(Arc<Text>, Range<usize>),
    /// A call in the embedding Rust program.
    Rust(&'static Location<'static>),
    /// What the embedding program calls it, or a call in Rust that has been saved.
    Named(Arc<Label>),
}

pub(crate) struct Label {
    pub name: String,
    pub line: Option<usize>,
    pub column: Option<usize>,
}

impl Place {
    /// The call in the user's code that led here.
    #[track_caller]
    pub fn caller() -> Place {
        Place::Rust(Location::caller())
    }

    pub fn named(name: &str, line: Option<usize>, column: Option<usize>) -> Place {
        Place::Named(Arc::new(Label { name: printable(name, 200), line, column }))
    }

    pub fn file(&self) -> &str {
        match self {
            Place::Text(text, _) => &text.name,
            Place::Rust(location) => location.file(),
            Place::Named(label) => &label.name,
        }
    }

    /// The line that it starts on, counting from 1.
    pub fn line(&self) -> Option<usize> {
        match self {
            Place::Text(text, bytes) => Some(text.line(bytes.start)),
            Place::Rust(location) => Some(location.line() as usize),
            Place::Named(label) => label.line,
        }
    }

    /// The character that it starts at, counting from 1. This scans the line.
    pub fn column(&self) -> Option<usize> {
        match self {
            Place::Text(text, bytes) => Some(text.before(bytes.start).chars().count() + 1),
            Place::Rust(location) => Some(location.column() as usize),
            Place::Named(label) => label.column,
        }
    }

    /// How a sentence points to it: `on line 3` in program text, and else `at` itself.
    pub fn in_words(&self) -> String {
        match self {
            Place::Text(text, bytes) => format!("on line {}", text.line(bytes.start)),
            Place::Rust(_) | Place::Named(_) => format!("at {self}"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file())?;
        self.line().map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
