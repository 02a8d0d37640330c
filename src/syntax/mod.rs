//! Program text to graph: tokens, then postfix code with its names resolved, then nodes.
//!
//! Only loops and lists recurse, and they nest within small limits. So neither long nor deep text can exhaust a small stack.

mod arguments;
mod assignment;
mod builtin;
mod by_name;
mod code;
mod dtypes;
mod encoding;
mod evaluate;
#[cfg(test)]
mod every_function;
mod expression;
mod functions;
mod hints;
mod item;
mod lexer;
mod lists;
mod loops;
mod methods;
mod mistakes;
mod number;
mod parser;
mod scope;
mod subscripts;

use std::sync::Arc;

use crate::diagnostic::{Error, ErrorKind, Place, Result, Text};
use crate::float_mode::StandardFloatMode;
use crate::graph::{Draft, NodeId, Source};
pub use by_name::{Literal, call};
pub use dtypes::dtype_name;
pub use encoding::decode;
pub use number::Number;

/// The graph of a whole program. Diagnostics call the text `name`.
pub fn parse(name: &str, text: &str) -> Result<Source> {
    let mut draft = Draft::default();
    let outputs = parse_into(&mut draft, name, text, &[])?;
    Ok(draft.finish(outputs))
}

/// Adds a program to `draft`, with some of its free names bound, and returns its outputs.
pub fn parse_into(
    draft: &mut Draft,
    name: &str,
    text: &str,
    bound: &[(&str, NodeId)],
) -> Result<Vec<(String, NodeId)>> {
    // Reading a decimal literal rounds.
    let _mode = StandardFloatMode::enter();
    let text = Text::new(name, text.strip_prefix('\u{feff}').unwrap_or(text));
    let file = File { text: &text, place: None };
    let tokens = lexer::tokens(file)?;
    let code = parser::parse(file, tokens, bound.iter().map(|&(name, _)| name))?;
    evaluate::run(file, &code, draft, bound.iter().map(|&(_, node)| node))
}

/// A range of bytes of the text.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    start: usize,
    end: usize,
}

/// The text that is being read.
#[derive(Clone, Copy)]
struct File<'t> {
    text: &'t Arc<Text>,
    /// What stands for every span, if the text is none of the user's.
    place: Option<&'t Place>,
}

impl<'t> File<'t> {
    fn text(self, span: Span) -> &'t str {
        &self.text.content[span.start..span.end]
    }

    fn place(self, span: Span) -> Place {
        self.place.cloned().unwrap_or_else(|| Place::Text(self.text.clone(), span.start..span.end))
    }

    fn error(self, span: Span, message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Program, message).at(&self.place(span))
    }

    /// The refusal of text that would run too many instructions, for which `cause` is to blame.
    fn too_long(self, span: Span, cause: &str) -> Error {
        let limit = crate::limits::INSTRUCTIONS;
        self.past_limit(
            span,
            format!("{cause} takes the text past the size limit of {limit} instructions"),
        )
    }

    fn past_limit(self, span: Span, message: String) -> Error {
        Error::new(ErrorKind::Limit, message).at(&self.place(span))
    }
}
