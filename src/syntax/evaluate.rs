//! Runs code on a stack machine whose values are nodes, which inlines every call.

use std::slice;
use std::sync::Arc;

use super::builtin::Builtin;
use super::code::{Action, Callee, Command, Definition, Script, Variable};
use super::item::{Item, Meaning, Writer};
use super::mistakes::Mistakes;
use super::{File, Span};
use crate::cancel;
use crate::diagnostic::Result;
use crate::graph::{Draft, NodeId, Op, Subscript, Unary};

/// A returned expression longer than this is named by its position, not by its text.
const LONGEST_NAME: usize = 64;

/// The program, or a call that is being inlined.
struct Activation<'c> {
    rest: slice::Iter<'c, Command>,
    /// The position of its first slot.
    base: usize,
    call: Span,
}

struct Evaluator<'a, 'c> {
    writer: Writer<'a>,
    mistakes: Mistakes<'a>,
    functions: &'c [Definition<'c>],
    stack: Vec<Item>,
    slots: Vec<Item>,
    frame: Activation<'c>,
    callers: Vec<Activation<'c>>,
}

/// Adds the nodes of `code` to `draft`, and returns its outputs. `bound` fills the first slots.
pub fn run(
    file: File<'_>,
    code: &Script<'_>,
    draft: &mut Draft,
    bound: impl Iterator<Item = NodeId>,
) -> Result<Vec<(String, NodeId)>> {
    let mut machine = Evaluator {
        writer: Writer::new(file, draft),
        mistakes: Mistakes::new(file, &code.functions),
        functions: &code.functions,
        stack: Vec::new(),
        slots: bound.map(|id| Item::new(Meaning::Node(id), Span::default())).collect(),
        frame: Activation { rest: code.main.instructions.iter(), base: 0, call: Span::default() },
        callers: Vec::new(),
    };
    loop {
        if let Some(instruction) = machine.frame.rest.next() {
            cancel::after_nodes(1)?;
            machine.watch_for_mistakes(instruction);
            machine.step(instruction)?;
        } else if let Some(caller) = machine.callers.pop() {
            let Activation { base, call, .. } = std::mem::replace(&mut machine.frame, caller);
            machine.slots.truncate(base);
            let result = machine.pop();
            machine.stack.push(Item { span: call, ..result });
        } else {
            let warnings = std::mem::take(&mut machine.mistakes.warnings);
            machine.writer.draft.warn(code.warnings.iter().cloned().chain(warnings));
            return machine.outputs(code.bare);
        }
    }
}

impl Evaluator<'_, '_> {
    fn pop(&mut self) -> Item {
        self.stack.pop().expect("the parser emits operands before their users")
    }

    fn pop_many(&mut self, count: usize) -> Vec<Item> {
        self.stack.split_off(self.stack.len() - count)
    }

    /// Looks at an instruction that is about to run.
    fn watch_for_mistakes(&mut self, &Command { ref action, span }: &Command) {
        let is_inside = !self.callers.is_empty();
        match *action {
            Action::Assign(ref name) if !is_inside => {
                self.mistakes.assigned_outside(name, self.slots.len())
            }
            Action::Input if is_inside => self.mistakes.read_inside(span, None),
            Action::Load(Variable::Global(slot)) if is_inside => {
                self.mistakes.read_inside(span, Some(slot))
            }
            Action::Call(Callee::Defined(id), _) if is_inside => {
                let outermost = self.callers.get(1).unwrap_or(&self.frame).call;
                self.mistakes.called_inside(span, id, self.functions[id.0].name, outermost)
            }
            Action::Call(
                Callee::Builtin(Builtin::Grad | Builtin::Jvp | Builtin::Partials),
                ref positions,
            ) if !is_inside => {
                let arguments = &self.stack[self.stack.len() - positions.len()..];
                // The variables are the second parameter of each.
                let variables =
                    arguments.iter().zip(positions).filter(|&(_, &position)| position == 1);
                for variable in variables.flat_map(|(argument, _)| argument.parts()) {
                    if let Meaning::Node(id) = variable.meaning {
                        self.mistakes.differentiated_to(self.writer.draft, id, variable.span);
                    }
                }
            }
            _ => {}
        }
    }

    fn step(&mut self, instruction: &Command) -> Result<()> {
        let span = instruction.span;
        let file = self.writer.file;
        let fresh = |meaning| Some(Item::new(meaning, span));
        let result = match &instruction.action {
            Action::Number(value) => fresh(Meaning::Number(*value)),
            Action::None => fresh(Meaning::None),
            Action::Ellipsis => fresh(Meaning::Subscript(Subscript::Ellipsis)),
            Action::Input => {
                let id = self.writer.draft.input(file.text(span), &file.place(span))?;
                Some(Item { meaning: Meaning::Node(id), span, fresh: false })
            }
            Action::Load(slot) => Some(self.load(*slot, span)),
            Action::Assign(name) => self.assign(name, span).map(|()| None)?,
            Action::Keep => {
                let default = self.pop();
                self.slots.push(default);
                None
            }
            Action::Discard => {
                self.pop();
                None
            }
            Action::Negate => match self.pop() {
                Item { meaning: Meaning::Number(value), .. } => fresh(Meaning::Number(-value)),
                x => fresh(self.apply(Op::Unary(Unary::Negative), &[x], span)?),
            },
            Action::Invert => fresh(self.apply_to_top(Op::Not, span)?),
            Action::Transpose => fresh(self.apply_to_top(Op::Transpose(None), span)?),
            Action::Infix(infix) => {
                let right = self.pop();
                let left = self.pop();
                let operands = if infix.swaps() { [right, left] } else { [left, right] };
                fresh(self.apply(infix.op(), &operands, span)?)
            }
            Action::Slice => fresh(Meaning::Subscript(self.slice()?)),
            Action::Subscript(count) => Some(self.subscript(*count, span)?),
            Action::List(count) => fresh(self.list(*count)?),
            Action::Unpack(count) => self.unpack(*count).map(|()| None)?,
            Action::Call(callee, positions) => self.call(*callee, positions, span)?,
        };
        self.stack.extend(result);
        Ok(())
    }

    fn apply(&mut self, op: Op, operands: &[Item], span: Span) -> Result<Meaning> {
        self.writer.apply(op, operands, span).map(Meaning::Node)
    }

    fn apply_to_top(&mut self, op: Op, span: Span) -> Result<Meaning> {
        let x = self.pop();
        self.apply(op, &[x], span)
    }

    fn load(&self, slot: Variable, span: Span) -> Item {
        let position = match slot {
            Variable::Global(position) => position,
            Variable::Local(offset) => self.frame.base + offset,
        };
        Item { meaning: self.slots[position].meaning.clone(), span, fresh: false }
    }

    fn assign(&mut self, name: &Arc<str>, span: Span) -> Result<()> {
        let mut item = self.pop();
        if let Meaning::Node(_) | Meaning::Number(_) = item.meaning {
            let mut id = self.writer.node(&item)?;
            if !item.fresh {
                id = self.writer.push(Op::Copy, &[id], span)?;
            }
            self.writer.draft.name(id, name.clone());
            item.meaning = Meaning::Node(id);
        }
        self.slots.push(item);
        Ok(())
    }

    fn list(&mut self, count: usize) -> Result<Meaning> {
        let items = self.pop_many(count);
        match items.iter().find(|item| matches!(item.meaning, Meaning::List(_))) {
            Some(inner) => Err(self
                .writer
                .file
                .error(inner.span, "a list cannot hold another list")
                .help("pass an array as an input, or build one with `stack`")),
            None => Ok(Meaning::List(items.into())),
        }
    }

    fn unpack(&mut self, count: usize) -> Result<()> {
        let list = self.pop();
        match &list.meaning {
            Meaning::List(items) if items.len() == count => {
                let part = |item: &Item| Item { fresh: item.fresh && list.fresh, ..item.clone() };
                self.stack.extend(items.iter().rev().map(part));
                Ok(())
            }
            _ => Err(self.writer.mismatch(&list, &format!("{count} values to unpack"))),
        }
    }

    fn slice(&mut self) -> Result<Subscript> {
        let step = self.pop();
        let stop = self.pop();
        let start = self.pop();
        let part = |item: Item| {
            item.given().map(|item| self.writer.whole(item, "each part of a slice")).transpose()
        };
        let start = part(start)?;
        let stop = part(stop)?;
        let step = part(step)?.unwrap_or(1);
        Ok(Subscript::Slice { start, stop, step })
    }

    fn subscript(&mut self, count: usize, span: Span) -> Result<Item> {
        let items = self.pop_many(count);
        let x = self.pop();
        let subscript = |item: &Item| match item.meaning {
            Meaning::Subscript(subscript) => Ok(subscript),
            Meaning::None => Ok(Subscript::NewAxis),
            Meaning::Node(_) | Meaning::Number(_) | Meaning::List(_) => {
                self.writer.whole(item, "a subscript").map(Subscript::Element).map_err(|error| {
                    error
                        .help("index by an array with `take(x, index)`, and by a mask with `where`")
                })
            }
        };
        let subscripts = items.iter().map(subscript).collect::<Result<Vec<_>>>()?;
        if let (Meaning::List(parts), &[Subscript::Element(index)]) = (&x.meaning, &subscripts[..])
        {
            let position = if index < 0 { index + parts.len() as isize } else { index };
            let part = usize::try_from(position).ok().and_then(|position| parts.get(position));
            return part.map(|part| Item { span, fresh: false, ..part.clone() }).ok_or_else(|| {
                let message = format!("{index} is out of range for a list of {}", parts.len());
                self.writer.file.error(span, message)
            });
        }
        Ok(Item::new(self.apply(Op::Subscript(subscripts), &[x], span)?, span))
    }

    /// Gives a built-in function's result, or enters a defined function.
    fn call(&mut self, callee: Callee, positions: &[u8], span: Span) -> Result<Option<Item>> {
        let count = match callee {
            Callee::Builtin(builtin) => builtin.signature().0.len(),
            Callee::Defined(id) => self.functions[id.0].parameters.len(),
        };
        let mut arguments = vec![None; count];
        for &position in positions.iter().rev() {
            arguments[usize::from(position)] = Some(self.pop());
        }
        let function = match callee {
            Callee::Builtin(builtin) => {
                let id = self.writer.call(builtin, &arguments, span)?;
                return Ok(Some(Item::new(Meaning::Node(id), span)));
            }
            Callee::Defined(id) => &self.functions[id.0],
        };
        let base = self.slots.len();
        let required = count - function.defaults.len();
        for (position, argument) in arguments.into_iter().enumerate() {
            let default = || self.load(function.defaults[position - required], span);
            let mut item = argument.unwrap_or_else(default);
            // Every use of the parameter must be one node, for a derivative to it to reach them all.
            if let Meaning::Number(_) = item.meaning {
                item.meaning = Meaning::Node(self.writer.node(&item)?);
            }
            self.slots.push(item);
        }
        let frame = Activation { rest: function.body.instructions.iter(), base, call: span };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        Ok(None)
    }

    fn outputs(&mut self, bare: bool) -> Result<Vec<(String, NodeId)>> {
        let result = self.pop();
        let file = self.writer.file;
        let items = result.parts();
        if items.is_empty() {
            return Err(file.error(result.span, "the program has no outputs"));
        }
        let name = |(position, item): (usize, &Item)| match items.len() {
            1 if bare => "out".to_owned(),
            1 => name_of(file.text(item.span)).unwrap_or_else(|| "out".to_owned()),
            _ => name_of(file.text(item.span)).unwrap_or_else(|| format!("out{position}")),
        };
        let names: Vec<String> = items.iter().enumerate().map(name).collect();
        let places = items.iter().map(|item| file.place(item.span));
        Draft::check_outputs(names.iter().map(String::as_str).zip(places))?;
        Ok(names.into_iter().zip(self.writer.nodes(items)?).collect())
    }
}

/// The name of a returned expression: its text, if that is a name or a short line.
fn name_of(text: &str) -> Option<String> {
    let is_name = text.chars().all(super::lexer::continues_name);
    let is_short = text.chars().count() <= LONGEST_NAME && !text.contains(char::is_control);
    (is_name || is_short).then(|| text.to_owned())
}
