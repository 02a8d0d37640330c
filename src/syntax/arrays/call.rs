//! The arguments of a call of an array function, read by the names of its parameters.

use super::super::Span;
use super::super::item::{Item, Meaning, Writer};
use super::{ArrayFunction, DTYPES, dtype_named};
use crate::diagnostic::{Error, Result};
use crate::graph::{NodeId, Op};

pub struct Call<'c, 'w> {
    pub(super) writer: &'c mut Writer<'w>,
    function: &'static ArrayFunction,
    given: &'c [Option<Item>],
    pub(super) span: Span,
}

impl<'c, 'w> Call<'c, 'w> {
    pub fn new(
        writer: &'c mut Writer<'w>,
        function: &'static ArrayFunction,
        given: &'c [Option<Item>],
        span: Span,
    ) -> Self {
        Call { writer, function, given, span }
    }

    /// The argument for a parameter, which may be `None` itself.
    pub(super) fn argument(&self, parameter: &str) -> Option<&'c Item> {
        let position = self.function.parameters.iter().position(|&name| name == parameter)?;
        self.given[position].as_ref()
    }

    /// The same, unless it is left out or `None`.
    pub(super) fn optional(&self, parameter: &str) -> Option<&'c Item> {
        self.argument(parameter)?.given()
    }

    pub(super) fn required(&self, parameter: &str) -> &'c Item {
        self.argument(parameter).expect("the parser checks for required arguments")
    }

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
    pub(super) fn with_run(&mut self, first: NodeId, parameter: &str) -> Result<Vec<NodeId>> {
        let run = self.writer.nodes(self.required(parameter).parts())?;
        Ok([&[first], &run[..]].concat())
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
        self.argument(parameter).map_or(Ok(default), |item| self.writer.truth(item, parameter))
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
        let given = if self.function.name == "astype" {
            self.argument("dtype")
        } else {
            self.optional("dtype")
        };
        let Some(item) = given else { return Ok(Meaning::Node(result)) };
        let element =
            if let Meaning::Text(name) = &item.meaning { dtype_named(name) } else { None };
        let element = element
            .ok_or_else(|| self.fault(item, format!("a dtype must be one of `{DTYPES}`")))?;
        self.push(Op::Cast(element), &[result]).map(Meaning::Node)
    }

    /// The result of `op` on the first `count` arguments.
    pub(super) fn apply(&mut self, op: Op, count: usize) -> Result<Meaning> {
        let parameters = &self.function.parameters[..count];
        let operands =
            parameters.iter().map(|name| self.array(name)).collect::<Result<Vec<_>>>()?;
        self.give(op, &operands)
    }
}
