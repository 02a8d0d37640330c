//! What an expression can stand for, and how it becomes a node or a whole number.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::code::Callee;
use super::lists::List;
use super::loops::Series;
use super::number::Number;
use super::{File, Span, scope};
use crate::diagnostic::{Error, Result};
use crate::element::DType;
use crate::graph::{Binary, Comparison, Derived, Draft, NodeId, Op, Unary};

#[derive(Clone)]
pub enum Meaning {
    Node(NodeId),
    /// A literal. It has no node yet, since it may turn out to be an axis or an order.
    Number(Number),
    None,
    Ellipsis,
    /// A start, a stop and a step.
    Slice(Rc<[Item; 3]>),
    List(List),
    Series(Series),
    /// A vector of extents, which `+` joins as it does tuples.
    Shape(NodeId),
    /// A string, or the name of a dtype.
    Text(Rc<str>),
    Function(Callee),
}

impl Meaning {
    pub fn number(value: f64) -> Meaning {
        Meaning::Number(Number::Plain(value))
    }
}

#[derive(Clone)]
pub struct Item {
    pub meaning: Meaning,
    pub span: Span,
    /// Whether it has just been computed, so that nothing else refers to it.
    pub fresh: bool,
}

impl Item {
    pub fn new(meaning: Meaning, span: Span) -> Item {
        Item { meaning, span, fresh: true }
    }

    /// The items of a list, or else the item itself.
    pub fn parts(&self) -> &[Item] {
        match &self.meaning {
            Meaning::List(list) => &list.items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The item, unless it is `None`.
    pub fn given(&self) -> Option<&Item> {
        (!matches!(self.meaning, Meaning::None)).then_some(self)
    }
}

/// Adds nodes to a graph, and follows which of them the text alone decides.
pub struct Writer<'a> {
    pub file: File<'a>,
    pub draft: &'a mut Draft,
    known: FxHashMap<NodeId, f64>,
}

impl<'a> Writer<'a> {
    pub fn new(file: File<'a>, draft: &'a mut Draft) -> Writer<'a> {
        Writer { file, draft, known: FxHashMap::default() }
    }

    pub fn push(&mut self, op: Op, operands: &[NodeId], span: Span) -> Result<NodeId> {
        let value = self.fold(&op, operands);
        let id = self.draft.push(op, operands, &self.file.place(span))?;
        self.known.extend(value.map(|value| (id, value)));
        Ok(id)
    }

    pub fn apply<'i>(
        &mut self,
        op: Op,
        operands: impl IntoIterator<Item = &'i Item>,
        span: Span,
    ) -> Result<NodeId> {
        let operands = self.nodes(operands)?;
        self.push(op, &operands, span)
    }

    pub fn node(&mut self, item: &Item) -> Result<NodeId> {
        match item.meaning {
            Meaning::Node(id) | Meaning::Shape(id) => Ok(id),
            Meaning::Number(truth @ Number::Truth(_)) => {
                let number = self.literal(truth, item.span)?;
                let mask = self.mask(number, item.span)?;
                self.known.insert(mask, truth.value());
                Ok(mask)
            }
            Meaning::Number(number) => self.literal(number, item.span),
            Meaning::Function(_) => Err(scope::not_a_value(self.file, item.span)),
            Meaning::List(_) | Meaning::Series(_) => Err(self
                .mismatch(item, "an array or a number")
                .help("make one array of it with `array` or `stack`, or unpack it: `a, b = ...`")),
            Meaning::None | Meaning::Ellipsis | Meaning::Slice(_) | Meaning::Text(_) => {
                Err(self.mismatch(item, "an array or a number"))
            }
        }
    }

    /// The `numbers`, which are 0 or 1, as truth values.
    pub fn mask(&mut self, numbers: NodeId, span: Span) -> Result<NodeId> {
        let zero = self.push(Op::Constant(0.0), &[], span)?;
        self.push(Op::Compare(Comparison::NotEqual), &[numbers, zero], span)
    }

    /// A long integer is written as arithmetic on short ones, which keeps its digits.
    fn literal(&mut self, number: Number, span: Span) -> Result<NodeId> {
        const BASE: i64 = 1 << 32;
        let mut constant = |number: f64| self.push(Op::Constant(number), &[], span);
        let Some(whole) = number.as_long() else { return constant(number.value()) };
        let factors = [constant((whole / BASE) as f64)?, constant(BASE as f64)?];
        let terms =
            [constant((whole % BASE) as f64)?, self.push(Op::Binary(Binary::Mul), &factors, span)?];
        self.push(Op::Binary(Binary::Add), &terms, span)
    }

    pub fn nodes<'i>(&mut self, items: impl IntoIterator<Item = &'i Item>) -> Result<Vec<NodeId>> {
        items.into_iter().map(|item| self.node(item)).collect()
    }

    /// The nodes of an item that must be a list.
    pub fn list(&mut self, item: &Item) -> Result<Vec<NodeId>> {
        match &item.meaning {
            Meaning::List(list) => list.items.iter().map(|item| self.array(item)).collect(),
            _ => Err(self.mismatch(item, "a list such as `[a, b]`")),
        }
    }

    pub fn mismatch(&self, item: &Item, expected: &str) -> Error {
        let found = match item.meaning {
            Meaning::Node(_) | Meaning::Number(_) => "a single value".to_owned(),
            Meaning::None => "`None`".to_owned(),
            Meaning::Ellipsis | Meaning::Slice(_) => "a subscript".to_owned(),
            Meaning::List(ref list) => format!("a list of {}", list.items.len()),
            Meaning::Series(_) => "a list".to_owned(),
            Meaning::Shape(_) => "a shape".to_owned(),
            Meaning::Text(_) => "a string".to_owned(),
            Meaning::Function(_) => "a function".to_owned(),
        };
        self.file.error(item.span, format!("expected {expected}, found {found}"))
    }

    /// The item's value, if the text alone decides it.
    pub fn constant(&self, item: &Item) -> Option<f64> {
        match item.meaning {
            Meaning::Number(number) => Some(number.value()),
            Meaning::Node(id) => self.value(id),
            _ => None,
        }
    }

    /// The item as a whole number. Messages call it `what`.
    pub fn whole(&self, item: &Item, what: &str) -> Result<isize> {
        let fault = |problem: String| Err(self.file.error(item.span, format!("{what} {problem}")));
        match self.constant(item) {
            Some(value) if value.fract() != 0.0 => {
                fault(format!("must be a whole number, not {value:?}"))
            }
            Some(value) if value.abs() >= isize::MAX as f64 => fault("is too large".to_owned()),
            Some(value) => Ok(value as isize),
            None => fault("must be a whole number that is fixed in the text".to_owned()),
        }
    }

    /// One whole number, or a list of them.
    pub fn wholes(&self, item: &Item, what: &str) -> Result<Vec<isize>> {
        item.parts().iter().map(|part| self.whole(part, what)).collect()
    }

    fn value(&self, id: NodeId) -> Option<f64> {
        match self.draft[id].op {
            Op::Constant(value) => Some(value),
            _ => self.known.get(&id).copied(),
        }
    }

    /// The arithmetic that an axis or an order may be written in. The graph keeps it unfolded.
    fn fold(&self, op: &Op, operands: &[NodeId]) -> Option<f64> {
        let a = self.value(*operands.first()?)?;
        let b = || self.value(operands[1]);
        // Past the exact range, only lowering keeps the last digits.
        let short = |x: f64| (x.abs() < DType::F64.exact_below()).then_some(x);
        let whole = |x: f64| short(x).filter(|x| x.fract() == 0.0);
        let remainder = || {
            let rest = whole(a)? % whole(b()?)?;
            Some(if rest * b()? < 0.0 { rest + b()? } else { rest })
        };
        Some(match op {
            Op::Copy => a,
            Op::Unary(Unary::Negative) => -a,
            Op::Unary(Unary::Floor) => a.floor(),
            Op::Unary(Unary::Ceil) => a.ceil(),
            Op::Binary(Binary::Add) => short(a)? + short(b()?)?,
            Op::Binary(Binary::Sub) => short(a)? - short(b()?)?,
            Op::Binary(Binary::Mul) => a * b()?,
            Op::Binary(Binary::Div) => a / b()?,
            Op::Derived(Derived::FloorDivide) => short(a - remainder()?)? / b()?,
            Op::Derived(Derived::Remainder) => remainder()?,
            Op::Binary(Binary::Pow) => a.powf(b()?),
            _ => return None,
        })
    }
}
