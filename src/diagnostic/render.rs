//! Lays a diagnostic out as plain text, short and safe for a terminal whatever the program holds.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Diagnostic, Place, Text};

/// The most characters that are quoted from a line.
const EXCERPT: usize = 100;
/// The most characters of one word, such as a name, in a message.
const WORD: usize = 120;

impl Diagnostic {
    pub(super) fn render(&self, level: Level<'_>) -> String {
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(place) = &self.place {
            // The origin stands apart from the snippet, whose columns shift when a line is cut.
            let origin = Origin::path(place.file()).line(place.line());
            group = group.element(origin.char_column(place.column()));
            if let Place::Text(text, bytes) = place {
                let (line, marked) = excerpt(text, bytes);
                let snippet = Snippet::source(line).line_start(place.line());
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
    let (leading, trailing) = (before.chars().count(), rest.chars().count());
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

/// Replaces what would move a terminal's cursor or turn the direction of its text.
fn visible(character: char) -> char {
    match character {
        '\t' | '\n' => ' ',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

/// `text` as one line of about `most` characters or fewer, without control characters.
pub(crate) fn printable(text: &str, most: usize) -> String {
    let words: Vec<_> = text.split(' ').map(|word| without_middle(word, WORD)).collect();
    without_middle(&words.join(" "), most).chars().map(visible).collect()
}

fn without_middle(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let (head, tail) = (text.chars().take(most / 2), text.chars().skip(length - most / 2));
    head.chain("...".chars()).chain(tail).collect()
}
