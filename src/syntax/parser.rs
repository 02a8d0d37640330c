//! Tokens to code: statements and function definitions.

use rustc_hash::FxHashSet;

use super::code::{Action, Callee, Command, Definition, FunctionId, Infix, Script, Sequence};
use super::lexer::{Bracket, Token, TokenKind};
use super::loops::Enclosing;
use super::number::Number;
use super::scope::Scope;
use super::{File, Span};
use crate::cancel;
use crate::diagnostic::{Error, Result, Warning};
use crate::limits;

pub struct Parser<'t> {
    pub file: File<'t>,
    pub scope: Scope<'t>,
    pub functions: Vec<Definition<'t>>,
    pub warnings: Vec<Warning>,
    /// The locals that the function which is being defined calls.
    pub called: Vec<usize>,
    /// How many parameters it has.
    pub parameters: usize,
    pub loops: Vec<Enclosing>,
    tokens: Vec<Token>,
    pub position: usize,
    /// The code of the program, or of the function that is being defined.
    pub body: Sequence,
}

/// What a statement turned out to be.
pub enum Statement {
    Definition,
    /// A loop, or an `append`.
    Block,
    /// To the names at these places.
    Assignment(Vec<Span>),
    /// Its value is on the stack.
    Expression,
    /// Its value is on the stack.
    Return,
}

/// Parses a program whose first slots hold the `bound` names.
pub fn parse<'t>(
    file: File<'t>,
    tokens: Vec<Token>,
    bound: impl Iterator<Item = &'t str>,
) -> Result<Script<'t>> {
    let mut scope = Scope::default();
    for name in bound {
        scope.declare(Some(name));
    }
    let functions = Vec::new();
    let warnings = Vec::new();
    Parser {
        file,
        scope,
        functions,
        warnings,
        called: Vec::new(),
        parameters: 0,
        loops: Vec::new(),
        tokens,
        position: 0,
        body: Sequence::default(),
    }
    .program()
}

impl<'t> Parser<'t> {
    /// The token this far past the next one.
    pub fn peek(&self, ahead: usize) -> Token {
        self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    pub fn advance(&mut self) -> Token {
        let token = self.peek(0);
        self.position += 1;
        token
    }

    pub fn eat(&mut self, kind: TokenKind) -> bool {
        let found = self.peek(0).kind == kind;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, kind: TokenKind, what: &str) -> Result<Span> {
        let token = self.peek(0);
        if self.eat(kind) { Ok(token.span) } else { Err(self.expected(what)) }
    }

    /// Says that the next token is not `what` it should be.
    pub fn expected(&self, what: &str) -> Error {
        let Token { kind, span } = self.peek(0);
        let found = match kind {
            TokenKind::Separator | TokenKind::End => "the end of the statement".to_owned(),
            _ => format!("`{}`", self.file.text(span)),
        };
        self.file.error(span, format!("expected {what}, found {found}"))
    }

    pub fn emit(&mut self, action: Action, span: Span) -> Result<()> {
        cancel::after_nodes(1)?;
        self.body.instruction_count += 1;
        if let Action::Call(Callee::Defined(id), _) = action {
            let function = &self.functions[id.0];
            self.body.instruction_count +=
                function.parameters.len() + function.body.instruction_count;
            if self.body.instruction_count > limits::INSTRUCTIONS {
                let cause = format!("inlining `{}`", function.name);
                return Err(self.file.too_long(span, &cause));
            }
        }
        self.body.instructions.push(Command { action, span });
        Ok(())
    }

    /// Reads the value of the name at `span`.
    pub fn load(&mut self, span: Span) -> Result<()> {
        self.emit(self.scope.value(self.file.text(span)), span)?;
        self.carry(span)
    }

    /// Whether the last two values are a difference and the number 0.
    pub fn ends_in_difference_and_zero(&self) -> bool {
        let last = self.body.instructions.last_chunk().map(|[a, b]| (&a.action, &b.action));
        matches!(last, Some((Action::Infix(Infix::Sub), Action::Number(Number::Plain(0.0)))))
    }

    /// Moves to the next statement, and says whether there is one.
    pub fn more(&mut self) -> bool {
        while self.eat(TokenKind::Separator) {}
        self.peek(0).kind != TokenKind::End
    }

    fn program(mut self) -> Result<Script<'t>> {
        if !self.more() {
            let error = self.file.error(self.peek(0).span, "the program is empty");
            return Err(error.help("write an expression, such as `grad(tanh(x), x)`"));
        }
        let (start, last) = loop {
            let start = self.peek(0);
            let statement = self.statement()?;
            if !self.more() {
                break (start, statement);
            }
            if let Statement::Return = statement {
                return Err(self.file.error(self.peek(0).span, "nothing may follow `return`"));
            }
            self.pass_over(&statement, start)?;
        };
        match &last {
            Statement::Definition => {
                let error = self.file.error(start.span, "the program ends without an output");
                return Err(error.help("call the function below its definition"));
            }
            Statement::Block => {
                let error = self.file.error(start.span, "the program ends without an output");
                return Err(error.help("end it with a line such as `return y`"));
            }
            Statement::Assignment(targets) => {
                targets.iter().try_for_each(|&target| self.load(target))?;
                if targets.len() > 1 {
                    self.emit(Action::List(targets.len()), start.span)?;
                }
            }
            Statement::Expression | Statement::Return => {}
        }
        let bare = matches!(last, Statement::Expression);
        Ok(Script { functions: self.functions, main: self.body, bare, warnings: self.warnings })
    }

    /// Drops the value of a statement that is not the last.
    pub fn pass_over(&mut self, statement: &Statement, start: Token) -> Result<()> {
        match (statement, start.kind) {
            // Dropping a term that was meant to continue a sum would give a wrong number.
            (Statement::Expression, TokenKind::Infix(_)) => Err(self.broken_line(start.span)),
            (Statement::Expression, _) => self.emit(Action::Discard, start.span),
            _ => Ok(()),
        }
    }

    fn broken_line(&self, sign: Span) -> Error {
        let error = self.file.error(sign, "this does not continue the statement above it");
        error.help("to break a long line, put the whole expression in brackets")
    }

    pub fn statement(&mut self) -> Result<Statement> {
        let first = self.peek(0);
        let statement = match (first.kind, self.peek(1).kind) {
            (TokenKind::Def, _) => self.definition().map(|()| Statement::Definition)?,
            (TokenKind::For, _) => self.repetition().map(|()| Statement::Block)?,
            (TokenKind::Name, TokenKind::Dot) if self.is_at_append() => self.append()?,
            (TokenKind::Return, _) => {
                self.advance();
                self.expression_list().map(|_| Statement::Return)?
            }
            (TokenKind::Infix(infix), _)
                if infix != Infix::Sub && !self.body.instructions.is_empty() =>
            {
                return Err(self.broken_line(first.span));
            }
            _ => match self.assignment()? {
                Some(statement) => statement,
                None => self.expression_list().map(|_| Statement::Expression)?,
            },
        };
        match self.peek(0).kind {
            TokenKind::Separator | TokenKind::End => Ok(statement),
            TokenKind::Equals | TokenKind::Update(_) => {
                let error = self.file.error(
                    self.peek(0).span,
                    "only a name, or one subscript of it, can be assigned to",
                );
                Err(error.help("write `a[i, j]` for `a[i][j]`, compare with `==`, or define a function with `def f(x): return x`"))
            }
            _ => Err(self.expected("an operator or the end of the statement")),
        }
    }

    fn definition(&mut self) -> Result<()> {
        let keyword = self.advance().span;
        if let Some(outer) = self.scope.function() {
            let error = self.file.error(keyword, format!("a `def` cannot stand inside `{outer}`"));
            return Err(error.help(format!("move it above `{outer}`, which must end in `return`")));
        }
        let name = self.expect(TokenKind::Name, "the function's name")?;
        let mut function = self.signature(self.file.text(name), keyword.start)?;
        self.scope.enter(function.name);
        self.parameters = function.parameters.len();
        for &parameter in &function.parameters {
            self.scope.declare(Some(parameter));
        }
        let main = std::mem::take(&mut self.body);
        self.function_body(keyword, name)?;
        function.body = std::mem::replace(&mut self.body, main);
        function.called = std::mem::take(&mut self.called);
        self.scope.leave(FunctionId(self.functions.len()));
        self.functions.push(function);
        Ok(())
    }

    /// Reads `(a, b=1):`.
    fn signature(&mut self, name: &'t str, start: usize) -> Result<Definition<'t>> {
        let mut parameters = Vec::new();
        let mut defaults = Vec::new();
        let mut seen = FxHashSet::default();
        self.expect(TokenKind::Open(Bracket::Round), "`(`")?;
        while !self.eat(TokenKind::Close(Bracket::Round)) {
            let span = self.expect(TokenKind::Name, "the name of a parameter")?;
            let parameter = self.file.text(span);
            if !seen.insert(parameter) {
                return Err(self
                    .file
                    .error(span, format!("two parameters are named `{parameter}`")));
            }
            if parameters.len() == limits::PARAMETERS {
                let message =
                    format!("`{name}` is past the limit of {} parameters", parameters.len());
                return Err(self.file.past_limit(span, message));
            }
            parameters.push(parameter);
            if self.eat(TokenKind::Equals) {
                let default = self.expression()?;
                defaults.push(self.keep(default)?);
            } else if !defaults.is_empty() {
                let message =
                    format!("`{parameter}` needs a default, like the parameter before it");
                return Err(self.file.error(span, message));
            }
            if self.peek(0).kind != TokenKind::Close(Bracket::Round) {
                self.expect(TokenKind::Comma, "`,` or `)`")?;
            }
        }
        self.expect(TokenKind::Colon, "`:`")?;
        Ok(Definition {
            name,
            start,
            parameters,
            called: Vec::new(),
            defaults,
            body: Sequence::default(),
        })
    }

    /// Reads statements up to a `return`. Indentation may be stray, so it only serves to notice
    /// that an indented body has ended without one.
    fn function_body(&mut self, keyword: Span, name: Span) -> Result<()> {
        let mut margin = None;
        let mut indented = false;
        while self.more() {
            let start = self.peek(0);
            if self.has_line_end_since(self.position - 1) {
                let margin = *margin.get_or_insert_with(|| self.indentation(keyword));
                let inside = self.indentation(start.span) > margin;
                if indented && !inside {
                    break;
                }
                indented = inside;
            }
            match self.statement()? {
                Statement::Return => return Ok(()),
                statement => self.pass_over(&statement, start)?,
            }
        }
        let message = format!("the body of `{}` does not end in `return`", self.file.text(name));
        Err(self.file.error(name, message))
    }

    /// Whether a line ends between the token at this `position` and the next one to be read.
    pub fn has_line_end_since(&self, position: usize) -> bool {
        let mut passed = self.tokens[position..self.position].iter();
        passed.any(|token| matches!(self.file.text(token.span), "\n" | "\r"))
    }

    pub fn indentation(&self, span: Span) -> usize {
        let blanks = self.file.text.before(span.start).chars().take_while(|c| c.is_whitespace());
        blanks.fold(0, |width, blank| if blank == '\t' { width / 8 * 8 + 8 } else { width + 1 })
    }
}
