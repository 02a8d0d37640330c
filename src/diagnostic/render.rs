//! Lays a diagnostic out as plain text, short and safe for a terminal whatever the program holds.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::printable::{printable, visible};
use super::{Diagnostic, Place, Text};

/// The most characters that are quoted from a line.
const EXCERPT: usize = 100;

impl Diagnostic {
    pub(super) fn render(&self, level: Level<'_>) -> String {
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(place) = &self.place {
            // The origin stands apart from the snippet, whose columns shift when a line is cut.
            let origin = Origin::path(place.file());
            let origin = place.line().into_iter().fold(origin, Origin::line);
            group = group.element(place.column().into_iter().fold(origin, Origin::char_column));
            if let Place::Text(text, bytes) = place {
                let (line, marked) = excerpt(text, bytes);
                let snippet = Snippet::source(line).line_start(text.line(bytes.start));
                group = group.element(snippet.annotation(AnnotationKind::Primary.span(marked)));
            }
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(printable(help, 400)));
        }
        // Wide enough never to cut an excerpt again, even one of double-width characters.
        let text = Renderer::plain().term_width(3 * EXCERPT).render(&[group]);
        // A snippet after an origin gets a header of its own, which is empty.
        text.lines().filter(|line| line.trim() != ":::").collect::<Vec<_>>().join("\n")
    }
}

/// The part of a line around the start of `bytes`, and where those bytes are in it.
fn excerpt(text: &Text, bytes: &Range<usize>) -> (String, Range<usize>) {
    let before = text.before(bytes.start);
    let rest = text.content[bytes.start..].split(['\n', '\r']).next().unwrap_or_default();
    let leading = before.chars().count();
    let trailing = rest.chars().count();
    let kept = leading.min(EXCERPT - trailing.min(EXCERPT * 2 / 3));

    let mut line = String::from(if kept < leading { "..." } else { "" });
    line.extend(before.chars().skip(leading - kept).map(visible));
    let mut marked = line.len()..line.len();
    for (offset, character) in rest.char_indices().take(EXCERPT - kept) {
        line.push(visible(character));
        if offset < bytes.len() {
            marked.end = line.len();
        }
    }
    if kept + trailing > EXCERPT {
        line.push_str("...");
    }
    (line, marked)
}
