//! The arguments of a call of a built-in function, read by the names of its parameters.

use super::super::Span;
use super::super::dtypes::{DTYPES, dtype_named};
use super::super::item::{Item, Meaning, Writer};
use crate::diagnostic::{Error, Result};
use crate::graph::{NodeId, Op};

pub struct Call<'c, 'w> {
    pub(super) writer: &'c mut Writer<'w>,
    parameters: &'static [&'static str],
    given: &'c [Option<Item>],
    pub(super) span: Span,
}

impl<'c, 'w> Call<'c, 'w> {
    pub fn new(
        writer: &'c mut Writer<'w>,
        parameters: &'static [&'static str],
        given: &'c [Option<Item>],
        span: Span,
    ) -> Self {
        Call { writer, parameters, given, span }
    }

    /// The argument for a parameter, which may be `None` itself.
    pub(super) fn argument(&self, parameter: &str) -> Option<&'c Item> {
        let position = self.parameters.iter().position(|&name| name == parameter)?;
        self.given[position].as_ref()
    }

    /// The same, unless it is left out or `None`.
    pub(super) fn optional(&self, parameter: &str) -> Option<&'c Item> {
        self.argument(parameter)?.given()
    }

    pub(super) fn required(&self, parameter: &str) -> &'c Item {
        self.argument(parameter).expect("the parser checks for required arguments")
    }

    /// The argument, which is one value and no list.
    pub(super) fn value(&mut self, parameter: &str) -> Result<NodeId> {
        self.writer.node(self.required(parameter))
    }

    /// The same, where a list stands for the array of its items.
    pub(super) fn array(&mut self, parameter: &str) -> Result<NodeId> {
        self.writer.array(self.required(parameter))
    }

    pub(super) fn constant(&mut self, number: f64) -> Result<NodeId> {
        self.push(Op::Constant(number), &[])
    }

    pub(super) fn array_or(&mut self, parameter: &str, default: f64) -> Result<NodeId> {
        match self.optional(parameter) {
            Some(item) => self.writer.array(item),
            None => self.constant(default),
        }
    }

    /// `first`, and then the nodes of an argument that is a number, a vector or a list of those.
    pub(super) fn with_numbers(&mut self, first: NodeId, parameter: &str) -> Result<Vec<NodeId>> {
        let numbers = self.writer.nodes(self.required(parameter).parts())?;
        Ok([&[first], &numbers[..]].concat())
    }

    pub(super) fn whole(&self, parameter: &str) -> Result<Option<isize>> {
        self.optional(parameter)
            .map(|item| self.writer.whole(item, &format!("`{parameter}`")))
            .transpose()
    }

    pub(super) fn whole_or(&self, parameter: &str, default: isize) -> Result<isize> {
        self.argument(parameter)
            .map_or(Ok(default), |item| self.writer.whole(item, &format!("`{parameter}`")))
    }

    /// One axis, or a list of them.
    pub(super) fn axes(&self, parameter: &str) -> Result<Vec<isize>> {
        self.writer.wholes(self.required(parameter), &format!("`{parameter}`"))
    }

    pub(super) fn optional_axes(&self) -> Result<Option<Vec<isize>>> {
        self.optional("axis").map(|_| self.axes("axis")).transpose()
    }

    pub(super) fn truth(&self, parameter: &str, default: bool) -> Result<bool> {
        let Some(item) = self.argument(parameter) else { return Ok(default) };
        match self.writer.constant(item) {
            Some(0.0) => Ok(false),
            Some(1.0) => Ok(true),
            _ => Err(self.fault(item, format!("`{parameter}` must be `True` or `False`"))),
        }
    }

    /// A whole number that is not negative. Messages call it `what`.
    pub(super) fn order(&self, item: &Item, what: &str) -> Result<usize> {
        let order = self.writer.whole(item, what)?;
        order
            .try_into()
            .map_err(|_| self.fault(item, format!("{what} cannot be negative: {order}")))
    }

    pub(super) fn order_or(&self, parameter: &str, default: usize) -> Result<usize> {
        self.argument(parameter)
            .map_or(Ok(default), |item| self.order(item, &format!("`{parameter}`")))
    }

    /// What a string argument stands for among the `choices`, the first of which is the default.
    pub(super) fn choice<T: Copy>(&self, parameter: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(item) = self.argument(parameter) else { return Ok(choices[0].1) };
        let is_named = |(name, _): &&(&str, T)| matches!(&item.meaning, Meaning::Text(text) if **text == **name);
        choices.iter().find(is_named).map(|&(_, chosen)| chosen).ok_or_else(|| {
            let names: Vec<String> =
                choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.fault(item, format!("`{parameter}` must be one of {}", names.join(", ")))
        })
    }

    pub(super) fn fault(&self, item: &Item, message: String) -> Error {
        self.writer.file.error(item.span, message)
    }

    pub(super) fn push(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId> {
        self.writer.push(op, operands, self.span)
    }

    /// The result of `op`, cast to any `dtype` that is given.
    pub(super) fn give(&mut self, op: Op, operands: &[NodeId]) -> Result<Meaning> {
        let result = self.push(op, operands)?;
        self.optional("dtype").map_or(Ok(Meaning::Node(result)), |dtype| self.cast(result, dtype))
    }

    pub(super) fn cast(&mut self, result: NodeId, item: &Item) -> Result<Meaning> {
        let element =
            if let Meaning::Text(name) = &item.meaning { dtype_named(name) } else { None };
        let element = element
            .ok_or_else(|| self.fault(item, format!("a dtype must be one of `{DTYPES}`")))?;
        self.push(Op::Cast(element), &[result]).map(Meaning::Node)
    }

    /// The result of `op` on these arguments, none of which is a list.
    pub(super) fn of_values(&mut self, op: Op, parameters: &[&str]) -> Result<Meaning> {
        let operands =
            parameters.iter().map(|name| self.value(name)).collect::<Result<Vec<_>>>()?;
        self.give(op, &operands)
    }

    pub fn of_all_values(&mut self, op: Op) -> Result<Meaning> {
        self.of_values(op, self.parameters)
    }

    /// The result of `op` on the first `count` arguments, as arrays.
    pub(super) fn apply(&mut self, op: Op, count: usize) -> Result<Meaning> {
        let parameters = &self.parameters[..count];
        let operands =
            parameters.iter().map(|name| self.array(name)).collect::<Result<Vec<_>>>()?;
        self.give(op, &operands)
    }
}
