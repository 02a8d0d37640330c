//! Copies a graph with some nodes replaced, and drops the nodes that no output needs.

use rustc_hash::FxHashSet;

use super::{Builder, Flat, Id, Node, Operands};
use crate::cancel;
use crate::diagnostic::Result;

impl<X> Flat<X> {
    /// How often each node is used by an output, or by a node that an output needs.
    pub fn use_counts(&self) -> Vec<u32> {
        self.uses_by(&self.outputs)
    }

    /// The same for only these `outputs`.
    pub fn uses_by(&self, outputs: &[Id]) -> Vec<u32> {
        let mut uses = vec![0; self.nodes.len()];
        for output in outputs {
            uses[output.index()] += 1;
        }
        for id in self.ids().rev() {
            if uses[id.index()] > 0 {
                self[id].operands.iter().for_each(|operand| uses[operand.index()] += 1);
            }
        }
        uses
    }

    /// Only the nodes that the outputs need, and those that are `held`, which get their new numbers.
    pub(super) fn without_unused(mut self, held: Vec<&mut Id>) -> Self {
        let needed = self.outputs.iter().copied().chain(held.iter().map(|id| **id));
        let uses = self.uses_by(&Vec::from_iter(needed));
        let mut moved = Vec::with_capacity(uses.len());
        let mut kept = 0;
        self.nodes.retain_mut(|node| {
            let used = uses[moved.len()] > 0;
            moved.push(Id(kept));
            kept += u32::from(used);
            node.operands.iter_mut().for_each(|operand| *operand = moved[operand.index()]);
            used
        });
        // A plan keeps its graphs for as long as it is cached.
        self.nodes.shrink_to_fit();
        let mut seen = FxHashSet::default();
        self.named.retain(|&(id, _)| uses[id.index()] > 0 && seen.insert(id));
        let ids = self.outputs.iter_mut().chain(self.named.iter_mut().map(|(id, _)| id));
        ids.chain(held).for_each(|id| *id = moved[id.index()]);
        self
    }
}

impl Flat {
    /// A copy in which `replace` may give another node for each that an output needs. It gets the node's
    /// operands in the copy.
    pub fn rebuild(
        &self,
        mut replace: impl FnMut(&mut Builder, Id, &[Id]) -> Option<Id>,
    ) -> Result<Flat> {
        self.try_rebuild(|builder, id, operands| Ok(replace(builder, id, operands)))
    }

    pub fn try_rebuild(
        &self,
        mut replace: impl FnMut(&mut Builder, Id, &[Id]) -> Result<Option<Id>>,
    ) -> Result<Flat> {
        let uses = self.use_counts();
        let mut builder = Builder::new(self.typing.clone());
        let mut moved = vec![None; self.nodes.len()];
        for id in self.ids().filter(|id| uses[id.index()] > 0) {
            cancel::after_nodes(1)?;
            let Node { op, operands, shape, origin, .. } = &self[id];
            builder.origin = *origin;
            let operands: Operands = operands.iter().flat_map(|old| moved[old.index()]).collect();
            let new =
                replace(&mut builder, id, &operands)?.unwrap_or_else(|| match op.keeps_dtype() {
                    // Its operand may have become a view.
                    true => builder.apply(op.clone(), &operands, shape),
                    false => builder.node(op.clone(), operands, shape.clone()),
                });
            moved[id.index()] = Some(new);
        }
        let outputs = self.outputs.iter().flat_map(|old| moved[old.index()]).collect();
        Ok(self.rebuilt(builder, outputs, |old| moved[old.index()].as_slice()))
    }

    /// The graph that `builder` has made of this one. A node's name goes to its `successors`.
    pub fn rebuilt<'a>(
        &self,
        builder: Builder,
        outputs: Vec<Id>,
        successors: impl Fn(Id) -> &'a [Id],
    ) -> Flat {
        let named = self.named.iter();
        let named =
            named.flat_map(|&(old, value)| successors(old).iter().map(move |&new| (new, value)));
        let Builder { typing, nodes, .. } = builder;
        Flat { typing, nodes, outputs, has_alarm: self.has_alarm, named: named.collect() }
            .without_unused(Vec::new())
    }
}
