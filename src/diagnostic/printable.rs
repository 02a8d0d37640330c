//! Makes the user's text short and safe for a terminal.

/// The most characters of one word, such as a name, in a message.
const WORD: usize = 120;

/// Replaces what would move a terminal's cursor or turn the direction of its text.
pub(super) fn visible(character: char) -> char {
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
    let head = text.chars().take(most / 2);
    let tail = text.chars().skip(length - most / 2);
    head.chain("...".chars()).chain(tail).collect()
}
