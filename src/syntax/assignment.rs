//! Reads the statements that assign: to names and subscripts, one or several, in tuples and in chains.

use rustc_hash::FxHashSet;

use super::Span;
use super::code::{Action, Infix, Variable};
use super::lexer::{Bracket, TokenKind};
use super::parser::{Parser, Statement};
use crate::diagnostic::Result;

/// A name, perhaps with a subscript.
#[derive(Clone, Copy)]
struct Target {
    name: Span,
    /// The position of its first token, if it has a subscript.
    subscripted: Option<usize>,
}

/// What stands before one `=`.
struct Targets {
    all: Vec<Target>,
    unpacks: bool,
}

impl Parser<'_> {
    /// Reads an assignment, if one comes next.
    pub fn assignment(&mut self) -> Result<Option<Statement>> {
        let start = self.position;
        if let Some(target) = self.target() {
            let sign = self.advance().kind;
            if let TokenKind::Update(infix) = sign {
                return self.in_place(target, Some(infix)).map(Some);
            }
            if sign == TokenKind::Equals && target.subscripted.is_some() && !self.is_at_targets() {
                return self.in_place(target, None).map(Some);
            }
        }
        self.position = start;
        let chain = Vec::from_iter(std::iter::from_fn(|| self.targets()));
        let Some(first) = chain.first() else { return Ok(None) };
        let right = self.expression_list()?;
        let kept = (chain.len() > 1).then(|| self.keep(right)).transpose()?;
        for targets in &chain {
            kept.map(|value| self.emit(Action::Load(value), right)).transpose()?;
            self.assign_all(targets, right)?;
        }
        let mut names = Vec::from_iter(first.all.iter().map(|target| target.name));
        let mut seen = FxHashSet::default();
        names.retain(|&name| seen.insert(self.file.text(name)));
        Ok(Some(Statement::Assignment(names)))
    }

    /// Reads the right side of `y += v`, `y[i] += v` or `y[i] = v`.
    fn in_place(&mut self, target: Target, infix: Option<Infix>) -> Result<Statement> {
        let action = match (target.subscripted, infix) {
            (None, Some(infix)) => self.load(target.name).map(|()| Action::Infix(infix))?,
            _ => Action::Update(self.subscripts(target)?, infix),
        };
        let right = self.expression_list()?;
        self.emit(action, Span { end: right.end, ..target.name })?;
        self.assign(vec![target.name])
    }

    /// Goes back to read the array and the subscripts of a `target`, and counts those.
    fn subscripts(&mut self, target: Target) -> Result<usize> {
        self.warn_if_borrowed(target.name, false);
        let resumed = self.position;
        self.position = target.subscripted.unwrap_or(resumed);
        self.expression()?;
        self.position = resumed;
        match self.body.instructions.pop().map(|last| last.action) {
            Some(Action::Subscript(count)) => Ok(count),
            _ => unreachable!("the expression is a name and its subscript"),
        }
    }

    /// Gives the `targets` the value on the stack, which was written at `right`.
    fn assign_all(&mut self, targets: &Targets, right: Span) -> Result<()> {
        if targets.unpacks {
            self.emit(Action::Unpack(targets.all.len()), right)?;
        }
        for &target in &targets.all {
            if target.subscripted.is_some() {
                let value = self.keep(right)?;
                let count = self.subscripts(target)?;
                self.emit(Action::Load(value), right)?;
                self.emit(Action::Update(count, None), Span { end: right.end, ..target.name })?;
            }
            self.assign(vec![target.name])?;
        }
        Ok(())
    }

    fn target(&mut self) -> Option<Target> {
        let start = self.position;
        let name = Some(self.peek(0)).filter(|token| token.kind == TokenKind::Name)?.span;
        self.position += 1;
        let mut depth = usize::from(self.eat(TokenKind::Open(Bracket::Square)));
        let subscripted = (depth > 0).then_some(start);
        while depth > 0 && self.peek(0).kind != TokenKind::End {
            let kind = self.advance().kind;
            depth += usize::from(matches!(kind, TokenKind::Open(_)));
            depth -= usize::from(matches!(kind, TokenKind::Close(_)));
        }
        Some(Target { name, subscripted })
    }

    /// Reads `a =`, `a, b[i] =` or `(a, b) =` if one comes next.
    fn targets(&mut self) -> Option<Targets> {
        let start = self.position;
        let bracketed = self.eat(TokenKind::Open(Bracket::Round));
        let (mut all, mut unpacks) = (Vec::new(), false);
        while let Some(target) = self.target() {
            all.push(target);
            if !self.eat(TokenKind::Comma) {
                break;
            }
            unpacks = true;
        }
        let closed = !bracketed || self.eat(TokenKind::Close(Bracket::Round));
        if closed && !all.is_empty() && self.eat(TokenKind::Equals) {
            return Some(Targets { all, unpacks });
        }
        self.position = start;
        None
    }

    fn is_at_targets(&mut self) -> bool {
        let start = self.position;
        let is_there = self.targets().is_some();
        self.position = start;
        is_there
    }

    /// Puts the value on the stack in a slot that has no name.
    pub fn keep(&mut self, span: Span) -> Result<Variable> {
        self.emit(Action::Keep, span).map(|()| self.scope.declare(None))
    }

    pub fn assign(&mut self, targets: Vec<Span>) -> Result<Statement> {
        for &target in &targets {
            let name = self.file.text(target);
            let full_name = match self.scope.function() {
                // Cut short, or one huge name could be stored once for each assignment.
                Some(function) => format!("{function:.100}.{name}").into(),
                None => name.into(),
            };
            self.note_assignment(target, &full_name);
            self.emit(Action::Assign(full_name), target)?;
            self.scope.declare(Some(name));
        }
        Ok(Statement::Assignment(targets))
    }
}
