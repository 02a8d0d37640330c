//! Lists and tuples, and the arrays and shapes that are made of them.

use std::rc::Rc;

use super::Span;
use super::code::Infix;
use super::item::{Item, Meaning, Writer};
use super::number::Number;
use crate::diagnostic::Result;
use crate::graph::{Making, NodeId, Op, too_large};
use crate::limits;

#[derive(Clone)]
pub struct List {
    pub items: Rc<[Item]>,
    /// It has no square brackets. That matters only in a subscript.
    pub is_tuple: bool,
    /// How deep it nests and how many items it has in all, which are limited so that it can be walked.
    depth: usize,
    size: usize,
}

impl Writer<'_> {
    pub fn new_list(&self, items: Vec<Item>, is_tuple: bool, span: Span) -> Result<Meaning> {
        let (mut depth, mut size) = (1, items.len());
        for item in &items {
            if let Meaning::List(inner) = &item.meaning {
                (depth, size) = (depth.max(inner.depth + 1), size + inner.size);
            }
        }
        if depth > limits::RANK {
            return Err(self
                .file
                .past_limit(span, format!("lists are past the rank limit of {}", limits::RANK)));
        }
        if size > limits::NODES {
            return Err(too_large("this list").at(&self.file.place(span)));
        }
        Ok(Meaning::List(List { items: items.into(), is_tuple, depth, size }))
    }

    /// The node of an item, where a list stands for the array of its items.
    pub fn array(&mut self, item: &Item) -> Result<NodeId> {
        let list = match &item.meaning {
            Meaning::List(list) => list,
            Meaning::Series(series) => return self.series_array(series, item.span),
            _ => return self.node(item),
        };
        let mut literals = Vec::new();
        let Some(shape) = self.literals(item, &mut literals) else {
            let parts =
                list.items.iter().map(|item| self.array(item)).collect::<Result<Vec<_>>>()?;
            return self.push(Op::Stack { axis: 0 }, &parts, item.span);
        };
        let is_mask =
            !literals.is_empty() && literals.iter().all(|it| matches!(it, Number::Truth(_)));
        let numbers = literals.into_iter().map(Number::value).collect();
        let table = self.push(Op::Make(Making::Table { numbers, shape }), &[], item.span)?;
        if is_mask { self.mask(table, item.span) } else { Ok(table) }
    }

    /// The shape of an item that is an array of literals, which are added to `found`.
    fn literals(&self, item: &Item, found: &mut Vec<Number>) -> Option<Vec<usize>> {
        match &item.meaning {
            &Meaning::Number(number) if number.as_long().is_none() => {
                found.push(number);
                Some(Vec::new())
            }
            Meaning::List(list) => {
                let mut shapes = list.items.iter().map(|item| self.literals(item, found));
                let mut shape = shapes.next().unwrap_or(Some(Vec::new()))?;
                shapes.all(|other| other.as_ref() == Some(&shape)).then_some(())?;
                shape.insert(0, list.items.len());
                Some(shape)
            }
            _ => None,
        }
    }

    /// The result of an operator, one of whose operands is a shape.
    pub fn join_shapes(
        &mut self,
        infix: Infix,
        operands: &[Item; 2],
        span: Span,
    ) -> Result<Meaning> {
        let is_tuple = |item: &Item| matches!(item.meaning, Meaning::Shape(_) | Meaning::List(_));
        if infix != Infix::Add || !operands.iter().all(is_tuple) {
            let error =
                self.file.error(span, "a shape is a tuple, which can only be added to another");
            return Err(
                error.help("take one extent, as in `x.shape[0]`, or write `array(x.shape)`")
            );
        }
        self.apply(Op::Make(Making::Extents), operands.iter().flat_map(Item::parts), span)
            .map(Meaning::Shape)
    }
}
