//! Reads `for` and `append`.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::super::code::{Action, Callee, Variable};
use super::super::lexer::{Bracket, TokenKind};
use super::super::parser::{Parser, Statement};
use super::super::{Span, mistakes, scope};
use super::{Assigned, Header, Iterable, Positions};
use crate::diagnostic::Result;
use crate::graph::too_deep;
use crate::limits;

/// A loop whose body is being read.
#[derive(Default)]
pub struct Enclosing {
    assigned: Vec<Assigned>,
    positions: Positions,
    /// The slots of its own variables.
    items: Range<usize>,
}

/// What stands between `for` and `in`.
enum Pattern {
    Name(Span),
    Tuple(Vec<Pattern>),
}

const OPEN: TokenKind = TokenKind::Open(Bracket::Round);
const CLOSE: TokenKind = TokenKind::Close(Bracket::Round);

impl Enclosing {
    fn find(&mut self, name: &str) -> Option<&mut Assigned> {
        self.positions.get(name).map(|&position| &mut self.assigned[position])
    }
}

impl Parser<'_> {
    pub fn repetition(&mut self) -> Result<()> {
        let keyword = self.advance().span;
        self.check_depth(self.loops.len(), keyword)?;
        let pattern = self.pattern(0)?;
        if self.file.text(self.peek(0).span) != "in" {
            return Err(self.expected("`in`"));
        }
        self.advance();
        let iterable = self.iterable(0)?;
        let colon = self.expect(TokenKind::Colon, "`:`")?;
        let line = Span { end: colon.start, ..keyword };

        let start = self.body.instructions.len();
        let earlier = self.body.instruction_count;
        let slots = self.scope.count();
        self.emit(Action::Discard, line)?;
        self.loops.push(Enclosing::default());
        self.assign_to(&pattern, line)?;
        if let Some(own) = self.loops.last_mut() {
            own.items = slots..self.scope.count();
        }
        self.block(keyword)?;
        let Enclosing { assigned, positions, .. } = self.loops.pop().unwrap_or_default();
        for Assigned { name, span, .. } in &assigned {
            self.emit(self.scope.value(name), *span)?;
        }
        self.emit(Action::EndLoop, line)?;
        self.scope.release(slots);
        let targets = assigned.iter().map(|assigned| assigned.span).collect();
        let header = Header {
            iterable,
            assigned,
            positions,
            instruction_count: self.body.instruction_count - earlier,
        };
        self.body.instructions[start].action = Action::BeginLoop(Rc::new(header));
        self.assign(targets).map(drop)
    }

    fn check_depth(&self, depth: usize, span: Span) -> Result<()> {
        match depth < limits::LOOP_DEPTH {
            true => Ok(()),
            false => Err(too_deep().at(&self.file.place(span))),
        }
    }

    fn pattern(&mut self, depth: usize) -> Result<Pattern> {
        self.check_depth(depth, self.peek(0).span)?;
        let mut parts = Vec::new();
        loop {
            parts.push(match self.eat(OPEN) {
                true => {
                    self.pattern(depth + 1).and_then(|it| self.expect(CLOSE, "`)`").map(|_| it))?
                }
                false => Pattern::Name(self.expect(TokenKind::Name, "a name")?),
            });
            let has_comma = self.eat(TokenKind::Comma);
            if !has_comma && parts.len() == 1 {
                return Ok(parts.remove(0));
            }
            if !has_comma || self.peek(0).kind == CLOSE {
                return Ok(Pattern::Tuple(parts));
            }
        }
    }

    fn assign_to(&mut self, pattern: &Pattern, line: Span) -> Result<()> {
        match pattern {
            Pattern::Name(name) => self.assign(vec![*name]).map(drop),
            Pattern::Tuple(parts) => {
                self.emit(Action::Unpack(parts.len()), line)?;
                parts.iter().try_for_each(|part| self.assign_to(part, line))
            }
        }
    }

    /// These functions exist only here, and only unless the program has its own.
    fn iterable(&mut self, depth: usize) -> Result<Iterable> {
        let name = self.peek(0).span;
        self.check_depth(depth, name)?;
        let word = self.file.text(name);
        let is_free = self.scope.named(word).is_none() && self.peek(1).kind == OPEN;
        if !(is_free && ["range", "zip", "enumerate", "reversed"].contains(&word)) {
            return self.expression().map(|_| Iterable::Given);
        }
        self.advance();
        self.advance();
        let mut parts = Vec::new();
        while self.peek(0).kind != CLOSE {
            parts.push(self.iterable(depth + 1)?);
            if !self.eat(TokenKind::Comma) {
                break;
            }
        }
        let call = Span { end: self.expect(CLOSE, "`,` or `)`")?.end, ..name };
        let are_given = parts.iter().all(|part| matches!(part, Iterable::Given));
        let action = match (word, parts.len()) {
            ("zip", 1..) => return Ok(Iterable::Zip(parts)),
            ("enumerate", 1) => return Ok(Iterable::Enumerate(parts.remove(0).into())),
            ("reversed", 1) if are_given => Action::Reverse,
            ("range", count @ 1..=3) if are_given => {
                Action::Call(Callee::Builtin(scope::range()), (0..count as u8).collect())
            }
            _ => {
                return Err(self.file.error(call, format!("`{word}` cannot take these arguments")).help(
                    "write `range(start, stop, step)`, `zip(a, b)`, `enumerate(a)` or `reversed(a)`",
                ));
            }
        };
        self.emit(action, call).map(|()| Iterable::Given)
    }

    /// Reads the rest of the line, or else the lines that are indented below it.
    fn block(&mut self, keyword: Span) -> Result<()> {
        let outer = self.indentation(keyword);
        let (mut margin, mut has_statement) = (None, false);
        loop {
            let end = self.position;
            let has_more = self.more();
            let start = self.peek(0);
            let indentation = self.indentation(start.span);
            let is_new_line = self.has_line_end_since(end);
            let is_one_line = has_statement && margin.is_none();
            if !has_more || (is_new_line && (is_one_line || indentation <= outer)) {
                self.position = end;
                break;
            }
            if is_new_line && indentation < *margin.get_or_insert(indentation) {
                let error =
                    self.file.error(start.span, "this line is neither in its loop nor after it");
                return Err(error.help("indent it as the line above, or as the `for`"));
            }
            self.inner_statement()?;
            has_statement = true;
        }
        has_statement.then_some(()).ok_or_else(|| {
            self.file
                .error(keyword, "this loop has no body")
                .help("indent the lines that it repeats")
        })
    }

    fn inner_statement(&mut self) -> Result<()> {
        let start = self.peek(0);
        let word = self.file.text(start.span);
        let is_alone = matches!(self.peek(1).kind, TokenKind::Separator | TokenKind::End);
        let help = match word {
            "def" => "move it above the loop",
            "return" => "indent it as the `for`",
            "break" | "continue" if is_alone => {
                "every step runs; to keep a value once it is done, write `where(is_done, y, next)`"
            }
            "pass" if is_alone => {
                self.advance();
                return Ok(());
            }
            _ => {
                let statement = self.statement()?;
                return self.pass_over(&statement, start);
            }
        };
        Err(self.file.error(start.span, format!("a loop cannot hold `{word}`")).help(help))
    }

    pub fn is_at_append(&self) -> bool {
        self.file.text(self.peek(2).span) == "append"
            && self.peek(3).kind == OPEN
            && self.scope.slot(self.file.text(self.peek(0).span)).is_some()
    }

    /// Reads `path.append(v)`, which gives the name a longer list.
    pub fn append(&mut self) -> Result<Statement> {
        let name = self.peek(0).span;
        self.position += 4;
        self.warn_if_borrowed(name, true);
        self.load(name)?;
        self.expression()?;
        self.eat(TokenKind::Comma);
        let end = self.expect(CLOSE, "`)`")?.end;
        self.emit(Action::Append, Span { end, ..name })?;
        self.assign(vec![name])?;
        let text = self.file.text(name);
        self.loops
            .iter_mut()
            .filter_map(|it| it.find(text))
            .for_each(|it| it.is_appended_to = true);
        Ok(Statement::Block)
    }

    /// The array or the list at `name` is about to be changed. In Python, that would change what it came from.
    pub fn warn_if_borrowed(&mut self, name: Span, is_list: bool) {
        let is_inside = self.scope.function().is_some();
        let (is_given, slot) = match self.scope.slot(self.file.text(name)) {
            Some(Variable::Local(slot)) => (slot < self.parameters, Some(slot)),
            Some(Variable::Global(slot)) => (is_inside, Some(slot).filter(|_| !is_inside)),
            None => return,
        };
        if slot.is_some_and(|slot| self.loops.iter().any(|it| it.items.contains(&slot))) {
            self.warnings.push(mistakes::changed_copy(self.file, name, "what the loop runs over"));
        } else if is_given && is_list {
            self.warnings.push(mistakes::changed_copy(
                self.file,
                name,
                "the list outside the `def`",
            ));
        }
    }

    /// The name at `span` has just been read. Each loop that has not assigned it yet may do so later.
    pub fn carry(&mut self, span: Span) -> Result<()> {
        let name = self.file.text(span);
        let unassigned =
            self.loops.iter_mut().rev().take_while(|it| !it.positions.contains_key(name));
        (0..unassigned.count())
            .rev()
            .try_for_each(|outward| self.emit(Action::Carry(outward), span))
    }

    /// The name at `span` is about to be given a value that dumps call by this `label`.
    pub fn note_assignment(&mut self, span: Span, label: &Arc<str>) {
        let name = self.file.text(span);
        let mut carriers = 0;
        for enclosing in &mut self.loops {
            if enclosing.find(name).is_none() {
                let earlier = self.scope.slot(name);
                enclosing.positions.insert(name.into(), enclosing.assigned.len());
                enclosing.assigned.push(Assigned {
                    name: name.into(),
                    label: label.clone(),
                    span,
                    earlier,
                    carriers,
                    is_appended_to: false,
                });
                carriers += 1;
            }
        }
    }
}
