//! Text to tokens. Brackets are matched here, and the line ends inside them are dropped.

use super::code::Infix;
use super::number::Number;
use super::{File, Span};
use crate::cancel;
use crate::diagnostic::{Error, Result};
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bracket {
    Round,
    Square,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenKind {
    Name,
    Number(Number),
    /// A string, with its quotes.
    Text,
    None,
    Def,
    For,
    Return,
    Infix(Infix),
    /// `+=` and the like.
    Update(Infix),
    Tilde,
    Equals,
    Comma,
    Colon,
    Dot,
    Ellipsis,
    Open(Bracket),
    Close(Bracket),
    /// A line end or `;`.
    Separator,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub span: Span,
}

/// Every sign, each before those that it starts with.
const SIGNS: &[(&str, TokenKind)] = &[
    ("(", TokenKind::Open(Bracket::Round)),
    (")", TokenKind::Close(Bracket::Round)),
    ("[", TokenKind::Open(Bracket::Square)),
    ("]", TokenKind::Close(Bracket::Square)),
    (",", TokenKind::Comma),
    ("\n", TokenKind::Separator),
    ("\r", TokenKind::Separator),
    (";", TokenKind::Separator),
    ("+", TokenKind::Infix(Infix::Add)),
    ("-", TokenKind::Infix(Infix::Sub)),
    ("**", TokenKind::Infix(Infix::Pow)),
    ("*", TokenKind::Infix(Infix::Mul)),
    ("//", TokenKind::Infix(Infix::FloorDivide)),
    ("%", TokenKind::Infix(Infix::Remainder)),
    ("/", TokenKind::Infix(Infix::Div)),
    ("^", TokenKind::Infix(Infix::Pow)),
    ("@", TokenKind::Infix(Infix::Matmul)),
    ("&", TokenKind::Infix(Infix::And)),
    ("|", TokenKind::Infix(Infix::Or)),
    ("<=", TokenKind::Infix(Infix::LessEqual)),
    ("<", TokenKind::Infix(Infix::Less)),
    (">=", TokenKind::Infix(Infix::GreaterEqual)),
    (">", TokenKind::Infix(Infix::Greater)),
    ("==", TokenKind::Infix(Infix::Equal)),
    ("!=", TokenKind::Infix(Infix::NotEqual)),
    ("=", TokenKind::Equals),
    ("~", TokenKind::Tilde),
    (":", TokenKind::Colon),
    ("...", TokenKind::Ellipsis),
    (".", TokenKind::Dot),
    ("−", TokenKind::Infix(Infix::Sub)),
    ("×", TokenKind::Infix(Infix::Mul)),
    ("·", TokenKind::Infix(Infix::Mul)),
    ("⋅", TokenKind::Infix(Infix::Mul)),
    ("÷", TokenKind::Infix(Infix::Div)),
    ("≤", TokenKind::Infix(Infix::LessEqual)),
    ("≥", TokenKind::Infix(Infix::GreaterEqual)),
    ("≠", TokenKind::Infix(Infix::NotEqual)),
];

/// What to write instead of a word or sign from another language.
fn instead_of(text: &str) -> Option<&'static str> {
    Some(match text {
        "and" | "&&" => "join masks with `&`, each in brackets: `(x > 0) & (x < 1)`",
        "or" | "||" => "join masks with `|`, each in brackets: `(x < 0) | (x > 1)`",
        "not" | "!" => "invert a mask with `~`: `~(x > 0)`",
        "if" | "elif" | "else" | "?" => "choose between values with `where(mask, a, b)`",
        "while" => "a loop has a fixed count: write `for _ in range(n):`",
        "import" => "every function is there without an import, also as `np.exp` and the like",
        "{" | "}" => "group with round brackets",
        "\"" | "'" => "close a string on its line; for a derivative, write `grad(y, x)`",
        "²" | "³" => "write a power as `x**2`",
        "–" | "—" => "write `-` for a minus",
        _ => return None,
    })
}

/// The tokens of the text. The last one is `End`.
pub fn tokens(file: File<'_>) -> Result<Vec<Token>> {
    let content = file.text.content.as_str();
    let mut tokens = Vec::new();
    let mut open = Vec::<Token>::new();
    let mut rest = skip_blanks(content);
    while !rest.is_empty() {
        cancel::after_nodes(1)?;
        let start = content.len() - rest.len();
        // A prime stands right after a name, where no string can.
        let follows_name = tokens
            .last()
            .is_some_and(|last: &Token| last.kind == TokenKind::Name && last.span.end == start);
        let string = string_length(rest).filter(|_| !follows_name);
        let (kind, length) =
            string.map_or_else(|| first_token(rest), |length| (Some(TokenKind::Text), length));
        let span = Span { start, end: start + length };
        let token = Token { kind: kind.ok_or_else(|| stray(file, span))?, span };
        rest = skip_blanks(&rest[length..]);
        match token.kind {
            TokenKind::Open(_) if open.len() == limits::NESTING => {
                let message = format!("brackets are past the nesting limit of {}", limits::NESTING);
                return Err(file.past_limit(span, message));
            }
            TokenKind::Open(_) => open.push(token),
            TokenKind::Close(bracket) => match open.pop() {
                Some(opener) if opener.kind == TokenKind::Open(bracket) => {}
                Some(opener) => {
                    let closer = file.text(span);
                    let opener = file.text(opener.span);
                    return Err(file.error(span, format!("`{closer}` cannot close `{opener}`")));
                }
                None => return Err(file.error(span, "this bracket closes nothing")),
            },
            TokenKind::Separator if !open.is_empty() && file.text(span) != ";" => continue,
            _ => {}
        }
        tokens.push(token);
    }
    if let Some(opener) = open.pop() {
        return Err(file.error(opener.span, "this bracket is never closed"));
    }
    let end =
        tokens.iter().rfind(|token| token.kind != TokenKind::Separator).map_or(0, |t| t.span.end);
    tokens.push(Token { kind: TokenKind::End, span: Span { start: end, end } });
    Ok(tokens)
}

fn stray(file: File<'_>, span: Span) -> Error {
    let text = file.text(span);
    match (instead_of(text), text.chars().next()) {
        (Some(help), Some('"' | '\'')) => {
            file.error(span, format!("this `{text}` starts no string")).help(help)
        }
        (Some(help), _) => file.error(span, format!("programs have no `{text}`")).help(help),
        (None, Some('0'..='9' | '.')) => file.error(span, format!("`{text}` is not a number")),
        (None, first) => {
            let code = first.map_or(0, u32::from);
            file.error(span, format!("unexpected character `{text}` (U+{code:04X})"))
        }
    }
}

/// Skips spaces, a comment, and line ends that follow a backslash.
fn skip_blanks(mut rest: &str) -> &str {
    let ends_line = |c| c == '\n' || c == '\r';
    let invisible = |c| matches!(c, '\u{200b}' | '\u{feff}');
    loop {
        rest =
            rest.trim_start_matches(|c: char| c.is_whitespace() && !ends_line(c) || invisible(c));
        if rest.starts_with('#') {
            return rest.trim_start_matches(|c| !ends_line(c));
        }
        match ["\\\r\n", "\\\n", "\\\r"].iter().find_map(|joint| rest.strip_prefix(joint)) {
            Some(next_line) => rest = next_line,
            None => return rest,
        }
    }
}

/// The kind of the token that `rest` starts with, if it is a legal one, and its length.
fn first_token(rest: &str) -> (Option<TokenKind>, usize) {
    let first = rest.chars().next().unwrap_or_default();
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        return number(rest);
    }
    if first == '_' || unicode_ident::is_xid_start(first) {
        return word(rest);
    }
    if ["&&", "||"].iter().any(|sign| rest.starts_with(sign)) {
        return (None, 2);
    }
    match SIGNS.iter().find(|(sign, _)| rest.starts_with(sign)) {
        Some(&(sign, TokenKind::Infix(infix)))
            if !infix.compares() && rest[sign.len()..].starts_with('=') =>
        {
            (Some(TokenKind::Update(infix)), sign.len() + 1)
        }
        Some(&(sign, kind)) => (Some(kind), sign.len()),
        None => (None, first.len_utf8()),
    }
}

/// The length of the string that `rest` starts with, if it starts with one that is closed.
fn string_length(rest: &str) -> Option<usize> {
    let (quote, body) = opening_quote(rest)?;
    let mut characters = body.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            _ if body[at..].starts_with(quote) => {
                return Some(rest.len() - body.len() + at + quote.len());
            }
            '\\' => _ = characters.next(),
            '\n' | '\r' if quote.len() == 1 => break,
            _ => {}
        }
    }
    None
}

/// The quote that `rest` opens a string with, and what follows that.
fn opening_quote(rest: &str) -> Option<(&'static str, &str)> {
    let rest = rest.strip_prefix('r').unwrap_or(rest);
    ["\"\"\"", "'''", "\"", "'"]
        .into_iter()
        .find_map(|quote| Some((quote, rest.strip_prefix(quote)?)))
}

/// What stands between the quotes of a string.
pub fn unquoted(string: &str) -> &str {
    opening_quote(string).and_then(|(quote, body)| body.strip_suffix(quote)).unwrap_or(string)
}

pub fn continues_name(character: char) -> bool {
    // Unicode lets a name hold a middle dot, but here that multiplies.
    unicode_ident::is_xid_continue(character) && character != '·' || matches!(character, '₀'..='₉')
}

fn word(rest: &str) -> (Option<TokenKind>, usize) {
    let length = rest.find(|c| !continues_name(c)).unwrap_or(rest.len());
    let kind = match &rest[..length] {
        "def" => Some(TokenKind::Def),
        "for" => Some(TokenKind::For),
        "return" => Some(TokenKind::Return),
        "None" => Some(TokenKind::None),
        "True" => Some(TokenKind::Number(Number::Truth(true))),
        "False" => Some(TokenKind::Number(Number::Truth(false))),
        word => instead_of(word).is_none().then_some(TokenKind::Name),
    };
    (kind, length)
}

fn number(text: &str) -> (Option<TokenKind>, usize) {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut rest = text.trim_start_matches(|c| is_digit(c) || c == '_' || c == '.');
    if let Some(signed) = rest.strip_prefix(['e', 'E']) {
        let exponent = signed.strip_prefix(['+', '-', '−']).unwrap_or(signed);
        if exponent.starts_with(is_digit) {
            rest = exponent.trim_start_matches(is_digit);
        }
    }
    let literal = &text[..text.len() - rest.len()];
    let value = Number::parse(literal)
        .or_else(|| Number::parse(&literal.replace('_', "").replace('−', "-")));
    (value.map(TokenKind::Number), literal.len())
}
