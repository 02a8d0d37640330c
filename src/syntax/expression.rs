//! Expressions to postfix code, by operator precedence with explicit stacks.

use super::builtin::Builtin;
use super::code::{Action, Callee, Infix, Precedence, Variable, VariableCall};
use super::lexer::{self, Bracket, TokenKind};
use super::parser::Parser;
use super::scope::{self, MODULES, PACKAGES};
use super::{Span, arguments, dtypes, methods, mistakes};
use crate::diagnostic::Result;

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
    Call(Target, Span),
}

/// What a call calls.
#[derive(Clone, Copy)]
enum Target {
    Function(Callee),
    /// Its first argument stands before the dot.
    Method(Builtin),
    /// What the variable holds if that is a function, or else the function of the same name.
    Variable(Variable, Option<Callee>),
}

impl Target {
    fn callee(self) -> Option<Callee> {
        match self {
            Target::Function(callee) => Some(callee),
            Target::Method(builtin) => Some(Callee::Builtin(builtin)),
            Target::Variable(_, namesake) => namesake,
        }
    }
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
    /// The items from this one on go into one argument, as the extents of `x.reshape(2, 3)` do.
    gathered_from: Option<usize>,
}

impl OpenBracket {
    fn new(context: Enclosure, start: usize) -> OpenBracket {
        let operators = Vec::new();
        let items = Vec::new();
        OpenBracket {
            context,
            start,
            operators,
            items,
            has_comma: false,
            keyword: None,
            colons: 0,
            gathered_from: None,
        }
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
            (TokenKind::Text, _) => {
                self.atom(Action::Text(lexer::unquoted(self.parser.file.text(token.span)).into()))
            }
            (TokenKind::Ellipsis, _) => self.atom(Action::Ellipsis),
            (TokenKind::Name, Enclosure::Call(..))
                if starts_item && self.parser.peek(1).kind == TokenKind::Equals =>
            {
                self.gather()?;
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
        let start = self.parser.peek(0).span.start;
        let has_prefix = self.pass_prefixes();
        let name = self.parser.expect(TokenKind::Name, "the name of a function")?;
        if self.parser.peek(0).kind == TokenKind::Open(Bracket::Round) {
            let target = self.target(name, has_prefix)?;
            let expecting = self.open(Enclosure::Call(target, name), start);
            self.bracket.gathered_from = target.callee().and_then(methods::gathered_from);
            return Ok(expecting);
        }
        let text = self.parser.file.text(name);
        let action = match has_prefix {
            true => scope::module_value(self.parser.file, name)?,
            false => self.special_argument(text).unwrap_or_else(|| self.parser.scope.value(text)),
        };
        let expecting = self.complete(action, Span { start, ..name })?;
        if !has_prefix {
            self.parser.carry(name)?;
        }
        Ok(expecting)
    }

    /// Passes prefixes such as `np.` and `scipy.special.`, and says whether there were any.
    fn pass_prefixes(&mut self) -> bool {
        let mut has_prefix = false;
        loop {
            let [first, dot, next] = [0, 1, 2].map(|ahead| self.parser.peek(ahead));
            let [word, next] = [first, next].map(|token| self.parser.file.text(token.span));
            let is_free = self.parser.scope.slot(word).is_none();
            let is_prefix = match has_prefix {
                true => PACKAGES.contains(&word),
                false => {
                    is_free
                        && (MODULES.contains(&word)
                            || (PACKAGES.contains(&word) && methods::attribute(next).is_none()))
                }
            };
            if !is_prefix || dot.kind != TokenKind::Dot {
                return has_prefix;
            }
            self.parser.advance();
            self.parser.advance();
            has_prefix = true;
        }
    }

    fn target(&mut self, name: Span, has_prefix: bool) -> Result<Target> {
        let Parser { file, ref scope, ref mut called, .. } = *self.parser;
        if has_prefix {
            return scope::module_callee(file, name).map(Target::Function);
        }
        let Some(variable) = scope.slot(file.text(name)) else {
            return scope.callee(file, name).map(Target::Function);
        };
        let namesake = scope.callee(file, name).ok();
        if let (Variable::Local(local), None) = (variable, namesake) {
            called.push(local);
        }
        Ok(Target::Variable(variable, namesake))
    }

    /// What a bare `name` means as the whole argument for a dtype, or for a parameter that is called.
    /// Anywhere else, it could be an input.
    fn special_argument(&mut self, name: &str) -> Option<Action> {
        let Enclosure::Call(target, _) = self.bracket.context else { return None };
        let is_whole = self.bracket.operators.is_empty()
            && matches!(self.parser.peek(0).kind, TokenKind::Comma | TokenKind::Close(_));
        let callee = target.callee().filter(|_| is_whole)?;
        let (parameters, _) = callee.signature(&self.parser.functions);
        let position = match self.bracket.keyword {
            Some(keyword) => {
                parameters.iter().position(|&it| it == self.parser.file.text(keyword))?
            }
            None => self.bracket.items.len(),
        };
        match (callee, self.parser.scope.slot(name)) {
            (Callee::Builtin(_), None) if parameters.get(position) == Some(&"dtype") => {
                dtypes::dtype_named(name).map(|_| Action::Text(name.into()))
            }
            (Callee::Defined(id), slot)
                if self.parser.functions[id.0].called.contains(&position) =>
            {
                if let Some(Variable::Local(local)) = slot {
                    self.parser.called.push(local);
                }
                self.parser.scope.named(name).filter(|_| slot.is_none()).map(Action::Function)
            }
            _ => None,
        }
    }

    fn operator(&mut self) -> Result<Expecting> {
        match (self.parser.peek(0).kind, self.bracket.context) {
            (TokenKind::Infix(infix), _) => self.infix(infix),
            (TokenKind::Open(Bracket::Square), _) => {
                Ok(self.open(Enclosure::Subscript, self.last.start))
            }
            (TokenKind::Dot, _) => self.attribute(),
            (TokenKind::For, _) => {
                let error = self
                    .parser
                    .file
                    .error(self.parser.peek(0).span, "a loop cannot stand in an expression");
                Err(error
                    .help("write `for` on a line of its own, and collect values with `append`"))
            }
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
        if self.parser.peek(0).kind != TokenKind::Open(Bracket::Round)
            && let Some(op) = methods::attribute(name)
        {
            return self.complete(Action::Attribute(op), Span { end: span.end, ..self.last });
        }
        let method = methods::method(name)
            .filter(|_| self.parser.peek(0).kind == TokenKind::Open(Bracket::Round));
        let builtin = method.ok_or_else(|| methods::no_method(self.parser.file, span))?;
        let expecting = self.open(Enclosure::Call(Target::Method(builtin), span), self.last.start);
        self.bracket.items.push(None);
        self.bracket.gathered_from =
            matches!(builtin, Builtin::Other(it) if ["reshape", "transpose"].contains(&it.name))
                .then_some(1);
        Ok(expecting)
    }

    /// Makes one argument of the items that go into one, if there are several.
    fn gather(&mut self) -> Result<()> {
        let Some(first) = self.bracket.gathered_from.take() else { return Ok(()) };
        let is_method = matches!(self.bracket.context, Enclosure::Call(Target::Method(_), _));
        let count = self.bracket.items.len().saturating_sub(first);
        // The one argument of a method may be the list itself.
        if count > usize::from(is_method) {
            self.bracket.items.truncate(first + 1);
            self.parser.emit(Action::Tuple(count), self.last)?;
        }
        Ok(())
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
        self.gather()?;
        let count = self.bracket.items.len();
        let outer = self.outer.pop();
        let end = if outer.is_some() { self.parser.advance().span.end } else { self.last.end };
        let span = Span { start: self.bracket.start, end };
        let action = match self.bracket.context {
            Enclosure::Call(target, name) => Some(self.call(target, name, span)?),
            Enclosure::Subscript => Some(Action::Subscript(count)),
            Enclosure::Square => Some(Action::List(count)),
            Enclosure::Round | Enclosure::Statement | Enclosure::Single => {
                (count != 1 || self.bracket.has_comma).then_some(Action::Tuple(count))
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

    /// The action for the call at `span`, which is ending.
    fn call(&mut self, target: Target, name: Span, span: Span) -> Result<Action> {
        let file = self.parser.file;
        if let Some(callee) = target.callee().filter(|_| !matches!(target, Target::Method(_))) {
            let prefix = file.text(Span { end: name.start, ..span });
            methods::check_meaning(file, prefix, name, &self.bracket.items)?;
            self.warn_of_axis(callee, name, span);
        }
        let keywords = &self.bracket.items;
        let callee = match target {
            Target::Function(callee) => callee,
            Target::Method(builtin) => Callee::Builtin(builtin),
            Target::Variable(variable, namesake) => {
                let call = VariableCall { variable, namesake, name, keywords: keywords.clone() };
                return Ok(Action::CallVariable(Box::new(call)));
            }
        };
        Ok(Action::Call(
            callee,
            arguments::positions(file, &self.parser.functions, callee, name, keywords)?,
        ))
    }

    /// Python's own `max` compares its arguments. NumPy's takes an axis, so `np.max(x, 1)` is meant as it
    /// is, unless it has the form of a payoff: `np.max(s - k, 0)`.
    fn warn_of_axis(&mut self, callee: Callee, name: Span, call: Span) {
        let file = self.parser.file;
        let prefix = file.text(Span { end: name.start, ..call });
        if matches!((callee, &self.bracket.items[..]), (Callee::Builtin(_), [None, None]))
            && (prefix.is_empty() || self.parser.ends_in_difference_and_zero())
        {
            self.parser.warnings.extend(mistakes::axis_by_position(file, file.text(name), call));
        } else if prefix.contains("torch") && self.bracket.items.len() > 1 {
            self.parser.warnings.extend(mistakes::torch_extreme(file, file.text(name), call));
        }
    }
}
