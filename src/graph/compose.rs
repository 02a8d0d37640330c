//! Written graphs that are made from others.

use rustc_hash::FxHashMap;

use super::{Binary, Draft, Node, NodeId, Op, Source};
use crate::diagnostic::{Place, Result, Warning};
use crate::element::ElementType;

impl Draft {
    /// Adds the nodes of `source`, with these values for its inputs, and gives the new number of each. They keep
    /// their places, unless there is one `place` for all.
    pub fn inline(
        &mut self,
        source: &Source,
        inputs: &[NodeId],
        place: Option<&Place>,
    ) -> Result<Vec<NodeId>> {
        let mut copies: Vec<NodeId> = Vec::with_capacity(source.nodes.len());
        for node in &source.nodes {
            if let Op::Input(position) = node.op {
                copies.push(inputs[position]);
                continue;
            }
            let operands = Vec::from_iter(node.operands.iter().map(|id| copies[id.index()]));
            let copy = self.push(node.op.clone(), &operands, place.unwrap_or(&node.place))?;
            node.name.iter().for_each(|name| self.name(copy, name.clone()));
            copies.push(copy);
        }
        let is_new =
            |new: &&Warning| self.warnings.iter().all(|old| old.to_string() != new.to_string());
        let warnings = Vec::from_iter(source.warnings.iter().filter(is_new).cloned());
        self.warn(warnings);
        Ok(copies)
    }

    /// The `inputs` for `source`, such that a derivative in it to one does not reach any other.
    pub fn set_apart(
        &mut self,
        source: &Source,
        inputs: &[NodeId],
        place: &Place,
    ) -> Result<Vec<NodeId>> {
        let mut apart = inputs.to_vec();
        for node in source.nodes.iter().filter(|node| node.op.is_derivative()) {
            let Op::Input(position) = source[node.operands[0]].op else { continue };
            let x = apart[position];
            let may_depend = |(other, &y): (usize, &NodeId)| {
                other != position && (y == x || (y > x && !self[y].operands.is_empty()))
            };
            if x == inputs[position] && inputs.iter().enumerate().any(may_depend) {
                apart[position] = self.push(Op::Copy, &[x], place)?;
            }
        }
        Ok(apart)
    }
}

/// A copy of a graph, to which more can be added.
struct Reopened {
    draft: Draft,
    inputs: Vec<NodeId>,
    outputs: Vec<(String, NodeId)>,
}

impl Source {
    /// A copy whose inputs have these `names`. They include all that its nodes use.
    fn reopened<'a>(&'a self, names: &[String]) -> Result<Reopened> {
        let place = &Place::named("an unused input", None, None);
        let mut draft = Draft::default();
        let place_of_input = |node: &'a Node| {
            let Op::Input(position) = node.op else { return None };
            Some((&self.inputs[position], &node.place))
        };
        let own: FxHashMap<_, _> = self.nodes.iter().filter_map(place_of_input).collect();
        for name in names {
            draft.input(name, own.get(name).unwrap_or(&place))?;
        }
        let inputs = self.inputs.iter().map(|name| draft.input(name, place));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let copies = draft.inline(self, &inputs, None)?;
        let outputs = self.outputs.iter().map(|(name, id)| (name.clone(), copies[id.index()]));
        Ok(Reopened { draft, inputs, outputs: outputs.collect() })
    }

    /// The same outputs from inputs of these `names`, which include all that they need.
    pub fn taking(&self, names: &[String]) -> Result<Source> {
        let Reopened { draft, outputs, .. } = self.pruned(self.outputs.clone()).reopened(names)?;
        Ok(draft.finish(outputs))
    }

    /// The gradients to the `inputs` at these positions, from a further input for each of the `outputs`.
    pub fn vjp(&self, outputs: &[usize], inputs: &[usize]) -> Result<Source> {
        let place = &Place::named("the vjp", None, None);
        let Reopened { mut draft, inputs: variables, outputs: values } =
            self.reopened(&self.inputs)?;
        let mut operands = vec![NodeId(0)];
        for (name, value) in outputs.iter().map(|&position| &values[position]) {
            operands.extend([*value, draft.fresh_input(format!("head_{name}"), place)?]);
        }
        let gradient = |&position: &usize| {
            operands[0] = variables[position];
            let name = format!("grad_{}", self.inputs[position]);
            let gradient = draft.push(Op::Grad { order: 1 }, &operands, place)?;
            draft.name(gradient, name.as_str().into());
            Ok((name, gradient))
        };
        let gradients = inputs.iter().map(gradient).collect::<Result<_>>()?;
        Ok(draft.finish(gradients))
    }

    /// The same graph with a further input added to each of these outputs, which have these types.
    pub fn adding_to_inputs(&self, sums: &[(usize, ElementType)]) -> Result<Source> {
        let Reopened { mut draft, mut outputs, .. } = self.reopened(&self.inputs)?;
        for &(position, element) in sums {
            let (name, value) = &mut outputs[position];
            let place = &draft[*value].place.clone();
            let earlier = draft.fresh_input(name.clone(), place)?;
            let earlier = draft.push(Op::Cast(element), &[earlier], place)?;
            let sum = draft.push(Op::Binary(Binary::Add), &[earlier, *value], place)?;
            *value = draft.push(Op::Cast(element), &[sum], place)?;
        }
        Ok(draft.finish(outputs))
    }
}
