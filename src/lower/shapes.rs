//! The shapes of values in a graph that is still growing. Each node is lowered once, when it is first needed.

use super::InputType;
use super::lowering::{Given, Lowering};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::{DType, ElementType};
use crate::graph::{NodeId, Op, Source};
use crate::shape::Shape;

#[derive(Default)]
pub struct Shapes {
    /// Each input that is not declared stands as a number, and is never lowered.
    inputs: Vec<InputType>,
    is_declared: Vec<bool>,
    lowering: Option<Lowering>,
}

impl Shapes {
    /// Gives the input at `position` a type, in place of any that it had.
    pub fn declare(&mut self, position: usize, input: InputType) {
        if self.inputs.len() <= position {
            let number = InputType { element: ElementType::F64, shape: Shape::new() };
            self.inputs.resize(position + 1, number);
            self.is_declared.resize(position + 1, false);
        }
        if self.is_declared[position] && self.inputs[position] != input {
            self.lowering = None;
        }
        (self.inputs[position], self.is_declared[position]) = (input, true);
        if let Some(lowering) = &mut self.lowering {
            lowering.graph.typing.inputs = self.inputs.iter().map(|input| input.element).collect();
        }
    }

    pub fn of(&mut self, source: &Source, id: NodeId) -> Result<Shape> {
        let lowering = self.lowering.get_or_insert_with(|| Lowering::new(&self.inputs, DType::F64));
        lowering.values.resize(source.nodes.len(), None);
        let mut open = vec![id];
        loop {
            if let Some(value) = lowering.values[id.index()] {
                return Ok(lowering.graph.shape(value));
            }
            let next = open[open.len() - 1];
            let (node, count) = (&source[next], open.len());
            open.extend(
                node.operands.iter().rev().filter(|id| lowering.values[id.index()].is_none()),
            );
            if open.len() > count {
                continue;
            }
            if let Op::Input(position) = node.op
                && self.is_declared.get(position) != Some(&true)
            {
                let message = format!("the input `{}` has no shape yet", source.inputs[position]);
                let error = Error::new(ErrorKind::Argument, message).at(&node.place);
                return Err(error.help("give it one with `Graph::declare`"));
            }
            if lowering.values[next.index()].is_none() {
                lowering.add(Given { source, inputs: &self.inputs, whole: None }, next)?;
            }
            open.pop();
        }
    }
}
