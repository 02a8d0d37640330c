//! Expressions to postfix code, by operator precedence with explicit stacks.

use smallvec::SmallVec;

use super::Span;
use super::builtin::{self, Builtin};
use super::code::{Action, Callee, Infix, Precedence};
use super::lexer::{Bracket, TokenKind};
use super::mistakes;
use super::parser::Parser;
use super::scope::{self, MODULES};
use crate::diagnostic::{Error, Result};

/// What a run of items between commas belongs to.
#[derive(Clone, Copy)]
enum Enclosure {
    /// No brackets, and a comma ends it.
    Single,
    /// No brackets, and commas make a list.
    Statement,
    Round,
    Square,
    Subscript,
    /// With the place of the function's name.
    Call(Callee, Span),
}

/// An operator whose right operand is still being read.
struct OpenOperator {
    action: Action,
    precedence: Precedence,
    start: usize,
}

/// An open bracket, or the whole expression.
struct OpenBracket {
    context: Enclosure,
    start: usize,
    operators: Vec<OpenOperator>,
    /// The keyword of each finished item, if it has one.
    items: Vec<Option<Span>>,
    has_comma: bool,
    /// The keyword of the item that is being read.
    keyword: Option<Span>,
    /// The colons of the item that is being read.
    colons: usize,
}

impl OpenBracket {
    fn new(context: Enclosure, start: usize) -> OpenBracket {
        let operators = Vec::new();
        let items = Vec::new();
        OpenBracket { context, start, operators, items, has_comma: false, keyword: None, colons: 0 }
    }
}

/// What the next token should be.
enum Expecting {
    Operand,
    Operator,
    Done,
}

struct Reader<'p, 't> {
    parser: &'p mut Parser<'t>,
    bracket: OpenBracket,
    outer: Vec<OpenBracket>,
    /// The operand that was completed last.
    last: Span,
}

impl Parser<'_> {
    /// Reads one expression, which a comma ends.
    pub fn expression(&mut self) -> Result<Span> {
        self.read(Enclosure::Single)
    }

    /// Reads one expression, or several with commas between them as a list.
    pub fn expression_list(&mut self) -> Result<Span> {
        self.read(Enclosure::Statement)
    }

    fn read(&mut self, context: Enclosure) -> Result<Span> {
        let last = self.peek(0).span;
        let bracket = OpenBracket::new(context, last.start);
        let mut reader = Reader { parser: self, bracket, outer: Vec::new(), last };
        let mut state = Expecting::Operand;
        loop {
            state = match state {
                Expecting::Operand => reader.operand()?,
                Expecting::Operator => reader.operator()?,
                Expecting::Done => return Ok(reader.last),
            };
        }
    }
}

impl Reader<'_, '_> {
    fn complete(&mut self, action: Action, span: Span) -> Result<Expecting> {
        self.parser.emit(action, span)?;
        self.last = span;
        Ok(Expecting::Operator)
    }

    fn atom(&mut self, action: Action) -> Result<Expecting> {
        let span = self.parser.advance().span;
        self.complete(action, span)
    }

    /// Passes an operator's sign.
    fn wait(&mut self, action: Action, precedence: Precedence, start: usize) -> Expecting {
        self.parser.advance();
        self.bracket.operators.push(OpenOperator { action, precedence, start });
        Expecting::Operand
    }

    /// Passes an opening bracket.
    fn open(&mut self, context: Enclosure, start: usize) -> Expecting {
        self.parser.advance();
        self.outer.push(std::mem::replace(&mut self.bracket, OpenBracket::new(context, start)));
        Expecting::Operand
    }

    fn operand(&mut self) -> Result<Expecting> {
        let token = self.parser.peek(0);
        let start = token.span.start;
        let starts_item = self.bracket.operators.is_empty() && self.bracket.keyword.is_none();
        match (token.kind, self.bracket.context) {
            (TokenKind::Number(value), _) => self.atom(Action::Number(value)),
            (TokenKind::None, _) => self.atom(Action::None),
            (TokenKind::Ellipsis, _) => self.atom(Action::Ellipsis),
            (TokenKind::Name, Enclosure::Call(..))
                if starts_item && self.parser.peek(1).kind == TokenKind::Equals =>
            {
                self.bracket.keyword = Some(self.parser.advance().span);
                self.parser.advance();
                Ok(Expecting::Operand)
            }
            (TokenKind::Name, _) => self.name(),
            (TokenKind::Infix(Infix::Sub), _) => {
                Ok(self.wait(Action::Negate, Precedence::Prefix, start))
            }
            (TokenKind::Tilde, _) => Ok(self.wait(Action::Invert, Precedence::Prefix, start)),
            (TokenKind::Infix(Infix::Add), _) => {
                self.parser.advance();
                match self.parser.peek(0).kind {
                    TokenKind::Close(_)
                    | TokenKind::Comma
                    | TokenKind::Colon
                    | TokenKind::Separator
                    | TokenKind::End => Err(self.parser.expected("a value")),
                    _ => Ok(Expecting::Operand),
                }
            }
            (TokenKind::Open(Bracket::Round), _) => Ok(self.open(Enclosure::Round, start)),
            (TokenKind::Open(Bracket::Square), _) => Ok(self.open(Enclosure::Square, start)),
            // A part of a slice that is left out.
            (TokenKind::Colon | TokenKind::Comma | TokenKind::Close(_), Enclosure::Subscript)
                if starts_item && (token.kind == TokenKind::Colon || self.bracket.colons > 0) =>
            {
                self.complete(Action::None, token.span)
            }
            (TokenKind::Close(_), Enclosure::Round | Enclosure::Square | Enclosure::Call(..))
                if starts_item =>
            {
                self.close()
            }
            (TokenKind::Close(_), Enclosure::Subscript)
            | (TokenKind::Separator | TokenKind::End, Enclosure::Statement)
                if starts_item && self.bracket.has_comma =>
            {
                self.close()
            }
            _ => Err(self.parser.expected("a value")),
        }
    }

    fn name(&mut self) -> Result<Expecting> {
        let file = self.parser.file;
        let mut name = self.parser.advance().span;
        let start = name.start;
        let prefixed = MODULES.contains(&file.text(name))
            && self.parser.scope.slot(file.text(name)).is_none()
            && self.parser.eat(TokenKind::Dot);
        if prefixed {
            name = self.parser.expect(TokenKind::Name, "the name of a function")?;
        }
        let scope = &self.parser.scope;
        if self.parser.peek(0).kind == TokenKind::Open(Bracket::Round) {
            let callee =
                if prefixed { scope::module_callee(file, name) } else { scope.callee(file, name) };
            return Ok(self.open(Enclosure::Call(callee?, name), start));
        }
        let action =
            if prefixed { scope::module_value(file, name) } else { scope.value(file, name) };
        self.complete(action?, Span { start, ..name })
    }

    fn operator(&mut self) -> Result<Expecting> {
        match (self.parser.peek(0).kind, self.bracket.context) {
            (TokenKind::Infix(infix), _) => self.infix(infix),
            (TokenKind::Open(Bracket::Square), _) => {
                Ok(self.open(Enclosure::Subscript, self.last.start))
            }
            (TokenKind::Dot, _) => self.attribute(),
            (TokenKind::Name | TokenKind::Number(_) | TokenKind::Open(Bracket::Round), _) => {
                Err(self.parser.expected("an operator").help("a product needs its sign: `2 * x`"))
            }
            (TokenKind::Colon, Enclosure::Subscript) if self.bracket.colons < 2 => {
                self.reduce(Precedence::Comparison)?;
                self.parser.advance();
                self.bracket.colons += 1;
                Ok(Expecting::Operand)
            }
            (TokenKind::Comma, context) if !matches!(context, Enclosure::Single) => {
                self.end_item()?;
                self.parser.advance();
                self.bracket.has_comma = true;
                Ok(Expecting::Operand)
            }
            (TokenKind::Close(_), _) | (_, Enclosure::Single | Enclosure::Statement) => {
                self.end_item()?;
                self.close()
            }
            _ => Err(self.parser.expected("an operator, a comma or a closing bracket")),
        }
    }

    fn infix(&mut self, infix: Infix) -> Result<Expecting> {
        let precedence = infix.precedence();
        let compared = |first: &OpenOperator| first.precedence == Precedence::Comparison;
        // Read as a chain, `x > 0 & x < 1` would quietly mean `x > (0 & x) < 1`.
        if infix.compares() && self.bracket.operators.first().is_some_and(compared) {
            let error =
                self.parser.file.error(self.parser.peek(0).span, "comparisons do not chain");
            return Err(error.help("put each in brackets and join them: `(0 < x) & (x < 1)`"));
        }
        // A power groups to the right, and nothing binds tighter.
        if precedence != Precedence::Power {
            self.reduce(precedence)?;
        }
        Ok(self.wait(Action::Infix(infix), precedence, self.last.start))
    }

    fn attribute(&mut self) -> Result<Expecting> {
        self.parser.advance();
        let span = self.parser.expect(TokenKind::Name, "a name after `.`")?;
        let name = self.parser.file.text(span);
        if name == "T" {
            return self.complete(Action::Transpose, Span { end: span.end, ..self.last });
        }
        let help = match Builtin::named(name) {
            Some(_) => format!("call it as a function: `{name}(x, ...)`"),
            None => "`.T` is the only one; the prefixes are np, jnp, torch and math".to_owned(),
        };
        let message = format!("a value has no method or attribute `{name}`");
        Err(self.parser.file.error(span, message).help(help))
    }

    /// Applies the waiting operators that bind at least this tightly.
    fn reduce(&mut self, precedence: Precedence) -> Result<()> {
        while let Some(top) = self.bracket.operators.pop_if(|top| top.precedence >= precedence) {
            self.complete(top.action, Span { start: top.start, ..self.last })?;
        }
        Ok(())
    }

    fn end_item(&mut self) -> Result<()> {
        self.reduce(Precedence::Comparison)?;
        let colons = std::mem::take(&mut self.bracket.colons);
        if colons == 1 {
            self.parser.emit(Action::None, self.last)?;
        }
        if colons > 0 {
            self.parser.emit(Action::Slice, self.last)?;
        }
        self.bracket.items.push(self.bracket.keyword.take());
        Ok(())
    }

    fn close(&mut self) -> Result<Expecting> {
        let count = self.bracket.items.len();
        let outer = self.outer.pop();
        let end = if outer.is_some() { self.parser.advance().span.end } else { self.last.end };
        let span = Span { start: self.bracket.start, end };
        let action = match self.bracket.context {
            Enclosure::Call(callee, name) => {
                self.warn_of_axis(callee, name, span);
                Some(Action::Call(callee, self.positions(callee, name)?))
            }
            Enclosure::Subscript => Some(Action::Subscript(count)),
            Enclosure::Square => Some(Action::List(count)),
            Enclosure::Round | Enclosure::Statement | Enclosure::Single => {
                (count != 1 || self.bracket.has_comma).then_some(Action::List(count))
            }
        };
        if let Some(action) = action {
            self.parser.emit(action, span)?;
        }
        self.last = span;
        let Some(outer) = outer else { return Ok(Expecting::Done) };
        self.bracket = outer;
        Ok(Expecting::Operator)
    }

    /// Python's own `max` compares its arguments. NumPy's takes an axis, so `np.max(x, 1)` is meant as it
    /// is, unless it has the form of a payoff: `np.max(s - k, 0)`.
    fn warn_of_axis(&mut self, callee: Callee, name: Span, call: Span) {
        let has_prefix = call.start != name.start;
        if matches!((callee, &self.bracket.items[..]), (Callee::Builtin(_), [None, None]))
            && (!has_prefix || self.parser.ends_in_difference_and_zero())
        {
            let file = self.parser.file;
            self.parser.warnings.extend(mistakes::axis_by_position(file, file.text(name), call));
        }
    }

    /// Matches the arguments of the call that is ending with the callee's parameters.
    fn positions(&self, callee: Callee, name: Span) -> Result<SmallVec<[u8; 8]>> {
        let file = self.parser.file;
        let (parameters, required) = match callee {
            Callee::Builtin(builtin) => builtin.signature(),
            Callee::Defined(id) => {
                let function = &self.parser.functions[id.0];
                (&function.parameters[..], function.parameters.len() - function.defaults.len())
            }
        };
        let function = file.text(name);
        let fault = |span, message: String| -> Error {
            let help = format!("the parameters are `{function}({})`", parameters.join(", "));
            file.error(span, message).help(help)
        };
        let miscount =
            || fault(name, miscount(function, required, parameters, &self.bracket.items));
        let mut positions = SmallVec::new();
        for (count, &keyword) in self.bracket.items.iter().enumerate() {
            let position = match keyword {
                None if count > 0 && self.bracket.items[count - 1].is_some() => {
                    let message = "an argument without a keyword follows one that has a keyword";
                    return Err(fault(name, message.to_owned()));
                }
                None if count >= parameters.len() => return Err(miscount()),
                None => count,
                Some(span) => {
                    let word = file.text(span);
                    let meant = match callee {
                        Callee::Builtin(_) => builtin::keyword(word),
                        Callee::Defined(_) => word,
                    };
                    parameters.iter().position(|&parameter| parameter == meant).ok_or_else(
                        || {
                            fault(span, format!("`{function}` has no parameter `{word}`"))
                                .suggest(word, parameters.iter().copied())
                        },
                    )?
                }
            };
            if positions.contains(&(position as u8)) {
                let message = format!("`{}` is given twice", parameters[position]);
                return Err(fault(keyword.unwrap_or(name), message));
            }
            positions.push(position as u8);
        }
        match (0..required).find(|&position| !positions.contains(&(position as u8))) {
            Some(_) if positions.len() < required => Err(miscount()),
            Some(missing) => Err(fault(name, format!("`{}` is missing", parameters[missing]))),
            None => Ok(positions),
        }
    }
}

const _: () = assert!(crate::limits::PARAMETERS <= u8::MAX as usize);

fn miscount(function: &str, least: usize, parameters: &[&str], given: &[Option<Span>]) -> String {
    let expected = match parameters.len() {
        1 if least == 1 => "1 argument".to_owned(),
        most if most == least => format!("{most} arguments"),
        most => format!("{least} to {most} arguments"),
    };
    format!("`{function}` takes {expected}, not {}", given.len())
}
