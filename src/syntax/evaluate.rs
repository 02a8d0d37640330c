//! Runs code on a stack machine whose values are nodes, which inlines every call.

use std::slice;
use std::sync::Arc;

use super::builtin::Builtin;
use super::code::{Action, Callee, Command, Definition, Infix, Script, Variable, VariableCall};
use super::item::{Item, Meaning, Writer};
use super::loops::Running;
use super::mistakes::Mistakes;
use super::{File, Span, arguments, scope};
use crate::cancel;
use crate::diagnostic::Result;
use crate::graph::{Arranging, Draft, Measure, NodeId, Op, Unary};
use crate::limits;

/// A returned expression longer than this is named by its position, not by its text.
const LONGEST_NAME: usize = 64;

/// The program, or a call that is being inlined.
pub struct Activation<'c> {
    pub rest: slice::Iter<'c, Command>,
    /// The position of its first slot.
    base: usize,
    call: Span,
}

pub struct Evaluator<'a, 'c> {
    pub writer: Writer<'a>,
    mistakes: Mistakes<'a>,
    functions: &'c [Definition<'c>],
    pub stack: Vec<Item>,
    pub slots: Vec<Item>,
    pub loops: Vec<Running<'c>>,
    pub frame: Activation<'c>,
    callers: Vec<Activation<'c>>,
    /// The instructions that the parser could not count: those of the functions that variables have held, and
    /// of loops over lists.
    spent: usize,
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
        loops: Vec::new(),
        callers: Vec::new(),
        spent: 0,
    };
    loop {
        if let Some(instruction) = machine.frame.rest.next() {
            cancel::after_nodes(1)?;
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

    pub fn pop_many(&mut self, count: usize) -> Vec<Item> {
        self.stack.split_off(self.stack.len() - count)
    }

    /// Looks at an instruction that is about to run.
    fn watch_for_mistakes(&mut self, &Command { ref action, span }: &Command) {
        let is_inside = !self.callers.is_empty();
        match *action {
            Action::Assign(ref name) if !is_inside => {
                self.mistakes.assigned_outside(name, self.slots.len())
            }
            Action::BeginLoop(_) if !is_inside && self.loops.is_empty() => {
                self.mistakes.began_outermost_loop()
            }
            Action::EndLoop if !is_inside => self.mistakes.ended_step(),
            Action::Input if is_inside => self.mistakes.read_inside(span, None),
            Action::Load(Variable::Global(slot)) if is_inside => {
                self.mistakes.read_inside(span, Some(slot))
            }
            Action::Call(Callee::Defined(id), _) if is_inside => {
                let outermost = self.callers.get(1).unwrap_or(&self.frame).call;
                self.mistakes.called_inside(span, id, self.functions[id.0].name, outermost)
            }
            Action::Call(Callee::Builtin(Builtin::Other(function)), ref positions)
                if function.is_derivative() && !is_inside =>
            {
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
        self.watch_for_mistakes(instruction);
        let span = instruction.span;
        let file = self.writer.file;
        let fresh = |meaning| Some(Item::new(meaning, span));
        let result = match &instruction.action {
            Action::Number(value) => fresh(Meaning::Number(*value)),
            Action::None => fresh(Meaning::None),
            Action::Ellipsis => fresh(Meaning::Ellipsis),
            Action::Text(text) => fresh(Meaning::Text(text.clone())),
            Action::Function(callee) => fresh(Meaning::Function(*callee)),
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
                Item { meaning: Meaning::Number(number), .. } => {
                    fresh(Meaning::Number(number.negative()))
                }
                x => fresh(self.apply(Op::Unary(Unary::Negative), &[x], span)?),
            },
            Action::Invert => fresh(self.apply_to_top(Op::Not, span)?),
            Action::Attribute(op) => fresh(match self.apply_to_top(op.clone(), span)? {
                Meaning::Node(id) if *op == Op::Measure(Measure::Shape) => Meaning::Shape(id),
                other => other,
            }),
            Action::Infix(infix) => {
                let [right, left] = [self.pop(), self.pop()];
                fresh(self.infix(*infix, [left, right], span)?)
            }
            Action::Slice => {
                let [step, stop, start] = [self.pop(), self.pop(), self.pop()];
                fresh(Meaning::Slice([start, stop, step].into()))
            }
            Action::Subscript(count) => {
                let (items, x) = (self.pop_many(*count), self.pop());
                Some(self.writer.subscript(&x, &items, span)?)
            }
            Action::Update(count, infix) => fresh(self.update(*count, *infix, span)?),
            Action::List(count) | Action::Tuple(count) => {
                let (items, is_tuple) =
                    (self.pop_many(*count), matches!(instruction.action, Action::Tuple(_)));
                fresh(self.writer.new_list(items, is_tuple, span)?)
            }
            Action::CallVariable(call) => {
                let action = self.resolve(call, span)?;
                return self.step(&Command { action, span });
            }
            Action::Append => {
                let [item, list] = [self.pop(), self.pop()];
                let copied = match &list.meaning {
                    Meaning::Series(series) => series.piece_count(),
                    _ => list.parts().len(),
                };
                self.spend(copied, "copying this list", span)?;
                fresh(self.writer.append(&list, item, span)?)
            }
            Action::Reverse => {
                let item = self.pop();
                fresh(self.writer.reversed(&item, span)?)
            }
            Action::BeginLoop(header) => Some(self.begin_loop(header, span)?),
            Action::Carry(outward) => {
                let outside = self.pop();
                Some(self.carry(*outward, outside, span)?)
            }
            Action::EndLoop => self.end_loop(span).map(|()| None)?,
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

    pub fn load(&self, slot: Variable, span: Span) -> Item {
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

    fn infix(&mut self, infix: Infix, mut operands: [Item; 2], span: Span) -> Result<Meaning> {
        if operands.iter().any(|item| matches!(item.meaning, Meaning::Shape(_))) {
            return self.writer.join_shapes(infix, &operands, span);
        }
        if infix.swaps() {
            operands.reverse();
        }
        self.apply(infix.op(), &operands, span)
    }

    fn update(&mut self, count: usize, infix: Option<Infix>, span: Span) -> Result<Meaning> {
        let (mut values, items, x) = (self.pop(), self.pop_many(count), self.pop());
        if let Some(infix) = infix {
            let old = self.writer.subscript(&x, &items, span)?;
            values.meaning = Meaning::Node(self.writer.array(&values)?);
            values = Item::new(self.infix(infix, [old, values], span)?, span);
        }
        self.writer.update(&x, &items, &values, span).map(Meaning::Node)
    }

    fn unpack(&mut self, count: usize) -> Result<()> {
        let whole = self.pop();
        match &whole.meaning {
            Meaning::List(list) if list.items.len() == count => {
                let part = |item: &Item| Item { fresh: item.fresh && whole.fresh, ..item.clone() };
                self.stack.extend(list.items.iter().rev().map(part));
            }
            &(Meaning::Node(id) | Meaning::Shape(id)) => {
                for position in (0..count).rev() {
                    let part = self.writer.push(
                        Op::Arrange(Arranging::Unpack { position, count }),
                        &[id],
                        whole.span,
                    )?;
                    self.stack.push(Item::new(Meaning::Node(part), whole.span));
                }
            }
            _ => return Err(self.writer.mismatch(&whole, &format!("{count} values to unpack"))),
        }
        Ok(())
    }

    /// Counts so many more `instructions`, for which `cause` is to blame.
    pub fn spend(&mut self, instructions: usize, cause: &str, span: Span) -> Result<()> {
        self.spent += instructions;
        if self.spent > limits::INSTRUCTIONS {
            return Err(self.writer.file.too_long(span, cause));
        }
        Ok(())
    }

    /// The plain call that the call of a variable has turned out to be.
    fn resolve(&mut self, call: &VariableCall, span: Span) -> Result<Action> {
        let file = self.writer.file;
        let callee = match self.load(call.variable, span).meaning {
            Meaning::Function(callee) => callee,
            _ => call.namesake.ok_or_else(|| scope::not_a_function(file, call.name))?,
        };
        if let Callee::Defined(id) = callee {
            let function = &self.functions[id.0];
            if self.callers.len() > self.functions.len() + limits::NESTING {
                return Err(file.error(span, format!("`{}` cannot call itself", function.name)));
            }
            let count = function.parameters.len() + function.body.instruction_count;
            self.spend(count, &format!("inlining `{}`", function.name), span)?;
        }
        Ok(Action::Call(
            callee,
            arguments::positions(file, self.functions, callee, call.name, &call.keywords)?,
        ))
    }

    /// Gives a built-in function's result, or enters a defined function.
    fn call(&mut self, callee: Callee, positions: &[u8], span: Span) -> Result<Option<Item>> {
        let count = callee.signature(self.functions).0.len();
        let mut arguments = vec![None; count];
        for &position in positions.iter().rev() {
            arguments[usize::from(position)] = Some(self.pop());
        }
        let function = match callee {
            Callee::Builtin(builtin) => {
                return Ok(Some(Item::new(self.writer.call(builtin, &arguments, span)?, span)));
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
        // The two results of `slogdet(a)` do.
        let share_text = items.iter().all(|item| item.span.start == items[0].span.start);
        let name = |(position, item): (usize, &Item)| match items.len() {
            1 if bare => "out".to_owned(),
            1 => name_of(file.text(item.span)).unwrap_or_else(|| "out".to_owned()),
            _ if share_text => format!("out{position}"),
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
