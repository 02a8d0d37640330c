//! The last step of simplification: drops unused nodes and forms fused multiply-adds.
//!
//! Deciding that here, once, rounds a value the same way in every kernel and engine.

use rustc_hash::FxHashSet;

use super::{Builder, Flat, Id, Map, Op, Operands};
use crate::cancel;
use crate::diagnostic::Result;
use crate::graph::{Binary, Unary};

impl Flat {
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

    pub fn contract(&self) -> Result<Flat> {
        let uses = self.use_counts();
        let mut builder = Builder::new(self.typing.clone());
        let mut moved = vec![None; self.nodes.len()];
        for id in self.ids().filter(|id| uses[id.index()] > 0) {
            cancel::after_nodes(1)?;
            let node = &self[id];
            builder.origin = node.origin;
            let operands: Operands =
                node.operands.iter().flat_map(|old| moved[old.index()]).collect();
            moved[id.index()] = Some(match self.joining_product(id, &uses) {
                Some(side) => multiply_add(&mut builder, &node.op, &operands, side),
                None => builder.node(node.op.clone(), operands, node.shape.clone()),
            });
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
            .without_unused()
    }

    /// Which operand of a sum is a product that nothing else uses.
    ///
    /// A sum that the user wrote has none. With one product rounded and the other not, `r*r - x*x` would
    /// not be 0 at `x = r`.
    fn joining_product(&self, id: Id, uses: &[u32]) -> Option<usize> {
        let sum = &self[id];
        let is_sum = matches!(sum.op, Op::Map(Map::Binary(Binary::Add | Binary::Sub)));
        if !is_sum || sum.origin.derivative.is_none() {
            return None;
        }
        (0..2).rev().find(|&side| {
            let product = sum.operands[side];
            self[product].op == Op::binary(Binary::Mul)
                && uses[product.index()] == 1
                && self[product].size() == sum.size()
        })
    }

    fn without_unused(mut self) -> Flat {
        let uses = self.use_counts();
        let mut moved = Vec::with_capacity(uses.len());
        let mut kept = 0;
        self.nodes.retain_mut(|node| {
            let used = uses[moved.len()] > 0;
            moved.push(Id(kept));
            kept += u32::from(used);
            node.operands.iter_mut().for_each(|operand| *operand = moved[operand.index()]);
            used
        });
        let mut seen = FxHashSet::default();
        self.named.retain(|&(id, _)| uses[id.index()] > 0 && seen.insert(id));
        let ids = self.outputs.iter_mut().chain(self.named.iter_mut().map(|(id, _)| id));
        ids.for_each(|id| *id = moved[id.index()]);
        self
    }
}

fn multiply_add(builder: &mut Builder, sum: &Op, operands: &[Id], side: usize) -> Id {
    let factors = &builder[operands[side]].operands;
    let mut terms = [factors[0], factors[1], operands[1 - side]];
    if *sum == Op::binary(Binary::Sub) {
        // A constant factor takes the sign for free.
        let factor = usize::from(builder.as_constant(terms[1]).is_some());
        let negated = if side == 0 { 2 } else { factor };
        terms[negated] = builder.unary(Unary::Negative, terms[negated]);
    }
    builder.map(Map::MulAdd, &terms)
}
