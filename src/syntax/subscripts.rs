//! `x[...]`, for arrays, shapes and lists.

use super::Span;
use super::item::{Item, Meaning, Writer};
use crate::diagnostic::Result;
use crate::graph::{NodeId, Op, Selector, Subscript};

/// The items between the brackets, as an operation takes them.
#[derive(Default)]
pub struct Selectors {
    pub selectors: Vec<Selector>,
    pub operands: Vec<NodeId>,
}

impl Writer<'_> {
    pub fn subscript(&mut self, x: &Item, items: &[Item], span: Span) -> Result<Item> {
        let Selectors { selectors, operands } = self.selectors(items)?;
        if let (Meaning::List(list), &[Selector::Constant(Subscript::Element(index))]) =
            (&x.meaning, &selectors[..])
        {
            let position = if index < 0 { index + list.items.len() as isize } else { index };
            let part = usize::try_from(position).ok().and_then(|position| list.items.get(position));
            let taken = |part: &Item| Item { span, fresh: false, ..part.clone() };
            return part.map(taken).ok_or_else(|| {
                self.file.error(
                    span,
                    format!("{index} is out of range for a list of {}", list.items.len()),
                )
            });
        }
        let array = if let Meaning::Series(_) = x.meaning { self.array(x)? } else { self.node(x)? };
        let id = self.push(Op::Subscript(selectors), &[&[array], &operands[..]].concat(), span)?;
        let is_shape = matches!(
            (&x.meaning, items),
            (Meaning::Shape(_), [Item { meaning: Meaning::Slice(_), .. }])
        );
        Ok(Item::new(if is_shape { Meaning::Shape(id) } else { Meaning::Node(id) }, span))
    }

    /// `x` with `values` in the place of `x[items]`.
    pub fn update(
        &mut self,
        x: &Item,
        items: &[Item],
        values: &Item,
        span: Span,
    ) -> Result<NodeId> {
        let Selectors { selectors, operands } = self.selectors(items)?;
        let both = [self.node(x)?, self.array(values)?];
        self.push(Op::Update(selectors), &[&both, &operands[..]].concat(), span)
    }

    fn selectors(&mut self, items: &[Item]) -> Result<Selectors> {
        let items = match items {
            [only @ Item { meaning: Meaning::List(list), .. }] if list.is_tuple => only.parts(),
            _ => items,
        };
        let mut found = Selectors::default();
        for item in items {
            let selector = match &item.meaning {
                Meaning::None => Selector::Constant(Subscript::NewAxis),
                Meaning::Ellipsis => Selector::Constant(Subscript::Ellipsis),
                Meaning::Slice(parts) => self.slice(parts, &mut found.operands)?,
                _ if self.constant(item).is_some() => {
                    Selector::Constant(Subscript::Element(self.whole(item, "a subscript")?))
                }
                _ => {
                    found.operands.push(self.array(item)?);
                    Selector::Operand
                }
            };
            found.selectors.push(selector);
        }
        Ok(found)
    }

    fn slice(&mut self, parts: &[Item; 3], operands: &mut Vec<NodeId>) -> Result<Selector> {
        let given = parts.each_ref().map(Item::given);
        if given.iter().flatten().any(|part| self.constant(part).is_none()) {
            operands.extend(self.nodes(given.into_iter().flatten())?);
            return Ok(Selector::Slice { is_given: given.map(|part| part.is_some()) });
        }
        let [start, stop, step] =
            given.map(|part| part.map(|part| self.whole(part, "each part of a slice")).transpose());
        Ok(Selector::Constant(Subscript::Slice {
            start: start?,
            stop: stop?,
            step: step?.unwrap_or(1),
        }))
    }
}
