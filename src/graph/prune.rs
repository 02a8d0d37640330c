//! Cuts one program out of a graph that may hold several.

use rustc_hash::FxHashMap;

use super::{NodeId, Op, Source};

impl Source {
    /// The program with these outputs, and only the nodes and inputs that they need.
    pub fn pruned(&self, outputs: Vec<(String, NodeId)>) -> Source {
        let needed = self.needed_by(outputs.iter().map(|&(_, id)| id).collect());
        let mut kept = Source { outputs, warnings: self.warnings.clone(), ..Source::default() };
        let mut renumbered = Vec::with_capacity(self.nodes.len());
        for (node, needed) in self.nodes.iter().zip(needed) {
            renumbered.push(NodeId(kept.nodes.len() as u32));
            if !needed {
                continue;
            }
            let mut node = node.clone();
            for operand in &mut node.operands {
                *operand = renumbered[operand.index()];
            }
            if let Op::Input(position) = &mut node.op {
                kept.inputs.push(self.inputs[*position].clone());
                *position = kept.inputs.len() - 1;
            }
            kept.nodes.push(node);
        }
        for (_, output) in &mut kept.outputs {
            *output = renumbered[output.index()];
        }
        kept
    }

    /// Whether each node is among `pending`, or is needed to evaluate or differentiate one that is.
    pub fn needed_by(&self, mut pending: Vec<NodeId>) -> Vec<bool> {
        // A user's function cannot be differentiated without the later node that defines it.
        let definitions: FxHashMap<NodeId, NodeId> = (0..)
            .zip(&self.nodes)
            .filter(|(_, node)| node.op == Op::Define)
            .map(|(id, node)| (node.operands[0], NodeId(id)))
            .collect();
        let mut needed = vec![false; self.nodes.len()];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut needed[id.index()], true) {
                pending.extend(self[id].operands.iter().chain(definitions.get(&id)));
            }
        }
        needed
    }
}
