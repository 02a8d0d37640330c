//! Writes the nodes of a loop. One over a list in the text has as many steps as that, and is written out.

use std::rc::Rc;
use std::slice;

use super::super::Span;
use super::super::code::Command;
use super::super::evaluate::Evaluator;
use super::super::item::{Item, Meaning, Writer};
use super::series::{Piece, Series};
use super::{Assigned, Header, Iterable};
use crate::diagnostic::Result;
use crate::graph::{Making, Measure, NodeId, Op};

/// A list of more numbers than this is taken as an array.
const MOST_WRITTEN_NUMBERS: usize = 16;

/// A loop whose body is being evaluated.
pub struct Running<'c> {
    header: Rc<Header>,
    /// How many slots stand before its own.
    slots: usize,
    /// For each name that it assigns, the value at the start of this step, once that is known.
    current: Vec<Option<Item>>,
    form: Form<'c>,
}

enum Form<'c> {
    Once {
        steps: NodeId,
        /// What each name that is carried was before the loop.
        earlier: Vec<Option<Item>>,
    },
    WrittenOut {
        lists: Vec<Item>,
        done: usize,
        body: slice::Iter<'c, Command>,
    },
}

impl<'c> Evaluator<'_, 'c> {
    /// Takes the lists or arrays of a loop, and gives the items of its first step.
    pub fn begin_loop(&mut self, header: &Rc<Header>, span: Span) -> Result<Item> {
        let given = self.pop_many(header.iterable.count());
        let is_written = |item: &Item| {
            let is_number = |item: &Item| matches!(item.meaning, Meaning::Number(_));
            matches!(item.meaning, Meaning::List(_))
                && !item.parts().is_empty()
                && !(item.parts().len() > MOST_WRITTEN_NUMBERS
                    && item.parts().iter().all(is_number))
        };
        let (form, first) = if given.iter().all(is_written) {
            let first = self.writer.written_step(&header.iterable, &given, 0, span)?;
            (Form::WrittenOut { lists: given, done: 0, body: self.frame.rest.clone() }, first)
        } else {
            let (steps, first) = self.writer.any_step(&header.iterable, &given, span)?;
            (Form::Once { steps, earlier: vec![None; header.assigned.len()] }, first)
        };
        let current = vec![None; header.assigned.len()];
        self.loops.push(Running { header: header.clone(), slots: self.slots.len(), current, form });
        Ok(first)
    }

    /// What the name at `span` is in the loop so far `outward`, given what it is `outside` that.
    pub fn carry(&mut self, outward: usize, outside: Item, span: Span) -> Result<Item> {
        let (name, depth) = (self.writer.file.text(span), self.loops.len() - 1 - outward);
        let Running { header, current, form, .. } = &mut self.loops[depth];
        let Some(&position) = header.positions.get(name) else {
            return Ok(outside);
        };
        if let (None, Form::Once { steps, earlier }) = (&current[position], form) {
            let assigned = &header.assigned[position];
            current[position] = Some(self.writer.carried(assigned, &outside, *steps)?);
            earlier[position] = Some(outside.clone());
        }
        Ok(Item { span, fresh: false, ..current[position].clone().unwrap_or(outside) })
    }

    /// What a name is before the loop that has just ended, given what it was `before` those around that.
    fn carried_outside(&mut self, assigned: &Assigned, before: Item) -> Result<Item> {
        (0..assigned.carriers)
            .rev()
            .try_fold(before, |item, outward| self.carry(outward, item, assigned.span))
    }

    /// Takes the value of each name that the loop assigns. It leaves those that they have after the loop,
    /// the first on top, or else the items of one more step.
    pub fn end_loop(&mut self, span: Span) -> Result<()> {
        let mut running = self.loops.pop().expect("the parser ends only a loop that it began");
        let header = running.header.clone();
        let mut values = self.pop_many(header.assigned.len());
        self.slots.truncate(running.slots);
        let before = |it: &Assigned| it.earlier.map(|variable| self.load(variable, it.span));
        let before = Vec::from_iter(header.assigned.iter().map(before));
        if let Some(item) =
            before.iter().flatten().find(|it| matches!(it.meaning, Meaning::Function(_)))
        {
            return Err(self.writer.file.error(item.span, "a loop cannot change a function"));
        }
        match &mut running.form {
            Form::WrittenOut { lists, done, body } => {
                *done += 1;
                if lists.iter().all(|list| list.parts().len() > *done) {
                    self.spend(header.instruction_count, "writing out this loop", span)?;
                    self.stack.push(self.writer.written_step(
                        &header.iterable,
                        lists,
                        *done,
                        span,
                    )?);
                    self.frame.rest = body.clone();
                    running.current = values.into_iter().map(Some).collect();
                    self.loops.push(running);
                    return Ok(());
                }
            }
            Form::Once { steps, earlier } => {
                let of = self.writer.ended(*steps, &running.current, &values, span)?;
                for (position, (value, before)) in values.iter_mut().zip(before).enumerate() {
                    let assigned = &header.assigned[position];
                    *value = match earlier[position].take() {
                        Some(list) if assigned.is_appended_to => {
                            self.writer.collected(&list, value, of)?
                        }
                        Some(read) => self.writer.last(value, Some(&read), of)?,
                        None => {
                            let before = before.filter(|before| are_alike(before, value));
                            let before =
                                before.map(|it| self.carried_outside(assigned, it)).transpose()?;
                            self.writer.last(value, before.as_ref(), of)?
                        }
                    };
                }
            }
        }
        self.stack.extend(values.into_iter().rev().map(|value| Item { fresh: true, ..value }));
        Ok(())
    }
}

/// Whether both are single values, or lists of as many that are alike.
fn are_alike(a: &Item, b: &Item) -> bool {
    match (&a.meaning, &b.meaning) {
        (Meaning::List(a), Meaning::List(b)) => {
            a.items.len() == b.items.len()
                && a.items.iter().zip(&*b.items).all(|(a, b)| are_alike(a, b))
        }
        (Meaning::Node(_) | Meaning::Number(_), Meaning::Node(_) | Meaning::Number(_)) => true,
        _ => false,
    }
}

impl Writer<'_> {
    /// The items of the step at this `position` of a loop over `lists`.
    fn written_step(
        &mut self,
        iterable: &Iterable,
        lists: &[Item],
        position: usize,
        span: Span,
    ) -> Result<Item> {
        let mut items =
            lists.iter().map(|list| Item { fresh: false, ..list.parts()[position].clone() });
        let counter = Item::new(Meaning::number(position as f64), span);
        self.arranged(iterable, &mut items, &counter)
    }

    /// The steps of a loop over the arrays that are `given`, and the items of any one.
    fn any_step(
        &mut self,
        iterable: &Iterable,
        given: &[Item],
        span: Span,
    ) -> Result<(NodeId, Item)> {
        let mut arrays = given.iter().map(|item| self.array(item)).collect::<Result<Vec<_>>>()?;
        if iterable.has_counter() {
            let count = self.push(Op::Measure(Measure::Len), &arrays[..1], span)?;
            let [zero, one] = [0.0, 1.0].map(|number| self.push(Op::Constant(number), &[], span));
            arrays.push(self.push(Op::Make(Making::Arange), &[zero?, count, one?], span)?);
        }
        let steps = self.push(Op::Steps { is_strict: false }, &arrays, span)?;
        let row = |array: NodeId| {
            Ok(Item::new(Meaning::Node(self.push(Op::Row, &[array, steps], span)?), span))
        };
        let rows = arrays.into_iter().map(row).collect::<Result<Vec<_>>>()?;
        let counter = Item { fresh: false, ..rows[rows.len() - 1].clone() };
        Ok((steps, self.arranged(iterable, &mut rows.into_iter(), &counter)?))
    }

    /// The `items`, one for each list or array, in the tuples that `iterable` makes of them.
    fn arranged(
        &mut self,
        iterable: &Iterable,
        items: &mut dyn Iterator<Item = Item>,
        counter: &Item,
    ) -> Result<Item> {
        let parts = match iterable {
            Iterable::Given => return Ok(items.next().expect("there is an item for each")),
            Iterable::Zip(parts) => parts
                .iter()
                .map(|part| self.arranged(part, items, counter))
                .collect::<Result<_>>()?,
            Iterable::Enumerate(part) => {
                vec![counter.clone(), self.arranged(part, items, counter)?]
            }
        };
        Ok(Item::new(self.new_list(parts, true, counter.span)?, counter.span))
    }

    /// What stands for a name at the start of any step, if it is `first` before the loop.
    fn carried(&mut self, assigned: &Assigned, first: &Item, steps: NodeId) -> Result<Item> {
        let meaning = match &first.meaning {
            _ if assigned.is_appended_to => {
                Meaning::Series(Series { pieces: [].into(), is_growing: true })
            }
            Meaning::List(list) => {
                let items = list.items.iter().map(|item| self.carried(assigned, item, steps));
                let items = items.collect::<Result<_>>()?;
                self.new_list(items, list.is_tuple, first.span)?
            }
            _ => {
                let operands = [self.node(first)?, steps];
                let carried = self.push(Op::Carried, &operands, first.span)?;
                self.draft.name(carried, assigned.label.clone());
                Meaning::Node(carried)
            }
        };
        Ok(Item::new(meaning, first.span))
    }

    /// The node that ends a loop, whose names are `carried` at the start of a step, and `next` at its end.
    fn ended(
        &mut self,
        steps: NodeId,
        carried: &[Option<Item>],
        next: &[Item],
        span: Span,
    ) -> Result<NodeId> {
        let mut operands = vec![steps];
        let pairs =
            carried.iter().zip(next).filter_map(|(carried, next)| Some((carried.as_ref()?, next)));
        let mut pairs = Vec::from_iter(pairs.rev());
        while let Some((carried, next)) = pairs.pop() {
            match (&carried.meaning, &next.meaning) {
                (Meaning::Series(_), _) => {}
                (Meaning::List(a), Meaning::List(b)) if a.items.len() == b.items.len() => {
                    pairs.extend(a.items.iter().zip(b.items.iter()).rev());
                }
                (Meaning::List(list), _) => {
                    let expected = format!("a list of {}, as before the loop", list.items.len());
                    return Err(self.mismatch(next, &expected));
                }
                _ => operands.extend([self.node(carried)?, self.node(next)?]),
            }
        }
        self.push(Op::Loop, &operands, span)
    }

    /// The list that was `earlier`, with what each step of the loop `of` has `added`.
    fn collected(&mut self, earlier: &Item, added: &Item, of: NodeId) -> Result<Item> {
        let Meaning::Series(Series { pieces, is_growing: true }) = &added.meaning else {
            let error =
                self.file.error(added.span, "a loop cannot both add to a list and replace it");
            return Err(error.help("give the new list another name"));
        };
        let (value, is_joined) = match **pieces {
            [Piece::One(item)] => (item, false),
            _ => (self.stacked(pieces, added.span)?, true),
        };
        let rows = self.push(Op::Collected { is_joined }, &[value, of], added.span)?;
        Ok(Item::new(Meaning::Series(self.as_series(earlier)?.with(Piece::Rows(rows))), added.span))
    }

    /// `value` as it is after the loop `of`. Where that has no step, it is what it was `earlier`.
    fn last(&mut self, value: &Item, earlier: Option<&Item>, of: NodeId) -> Result<Item> {
        let span = value.span;
        let meaning = match &value.meaning {
            Meaning::Node(_) | Meaning::Number(_) | Meaning::Shape(_) => {
                let mut operands = vec![self.node(value)?, of];
                operands.extend(self.nodes(earlier)?);
                Meaning::Node(self.push(Op::Last, &operands, span)?)
            }
            Meaning::List(list) => {
                let earlier =
                    earlier.map(Item::parts).filter(|parts| parts.len() == list.items.len());
                let last =
                    |(position, item)| self.last(item, earlier.map(|parts| &parts[position]), of);
                let items = list.items.iter().enumerate().map(last).collect::<Result<_>>()?;
                self.new_list(items, list.is_tuple, span)?
            }
            Meaning::Series(series) => {
                let rows = [self.series_array(series, span)?, of];
                let rows = Piece::Rows(self.push(Op::Last, &rows, span)?);
                Meaning::Series(Series { pieces: [rows].into(), is_growing: false })
            }
            other => other.clone(),
        };
        Ok(Item::new(meaning, span))
    }
}
