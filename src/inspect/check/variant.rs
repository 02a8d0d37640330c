//! Rewrites a program so that the variable of one derivative can be shifted.

use crate::graph::{Binary, Derived, Node, NodeId, Op, Operator, Source, Unary};

/// The added input, in the variable's shape. No program can type this name.
pub const SHIFT: &str = "the shift";

/// The program with other outputs.
pub fn showing(source: &Source, values: &[NodeId]) -> Source {
    let outputs = values.iter().enumerate().map(|(k, &id)| (k.to_string(), id)).collect();
    Source { outputs, ..source.clone() }
}

/// Which nodes the outputs need.
pub fn needed(source: &Source) -> Vec<bool> {
    let mut needed = vec![false; source.nodes.len()];
    source.outputs.iter().for_each(|(_, id)| needed[id.index()] = true);
    for (index, node) in source.nodes.iter().enumerate().rev() {
        if needed[index] {
            node.operands.iter().for_each(|id| needed[id.index()] = true);
        }
    }
    needed
}

/// The program for one order of the node `derivative`, with its variable shifted.
///
/// Its first output is that order. The others are what it is the slope of: for a `jvp` or an operator
/// the order below, and for a `grad` values whose total it is the gradient of.
pub fn shifted(source: &Source, derivative: NodeId, order: usize) -> Source {
    let node = &source[derivative];
    let mut variant = Variant { source: source.clone(), at: node };
    let moved = variant.shift(node.operands[0], derivative);
    let mut operands: Vec<_> = node.operands.iter().map(|id| moved[id.index()]).collect();
    let mut outputs = Vec::new();
    if let Op::Operator { operator, batch } = node.op {
        outputs.push(variant.push(node.op.clone(), &operands));
        outputs.push(match operator {
            Operator::Jacobian => operands[1],
            Operator::Hessian | Operator::Laplacian => {
                variant.push(Op::Operator { operator: Operator::Jacobian, batch }, &operands)
            }
        });
    } else if let Op::Jvp { .. } = node.op {
        // A direction is held fixed through every order.
        operands[2] = node.operands[2];
        outputs.push(variant.push(Op::Jvp { order }, &operands));
        outputs.push(match order - 1 {
            0 => operands[1],
            order => variant.push(Op::Jvp { order }, &operands),
        });
    } else {
        outputs.push(variant.push(Op::Grad { order }, &operands));
        if order > 1 {
            outputs.push(variant.push(Op::Grad { order: order - 1 }, &operands));
        } else {
            // A head is held fixed for the first order only.
            for (pair, fixed) in operands[1..].chunks(2).zip(node.operands[1..].chunks(2)) {
                outputs.push(variant.push(Op::Binary(Binary::Mul), &[pair[0], fixed[1]]));
            }
        }
    }
    showing(&variant.source, &outputs)
}

struct Variant<'a> {
    source: Source,
    /// The node whose place new ones take.
    at: &'a Node,
}

impl Variant<'_> {
    fn push(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        let place = self.at.place.clone();
        self.source.nodes.push(Node { op, operands: operands.into(), name: None, place });
        NodeId(self.source.nodes.len() as u32 - 1)
    }

    /// Copies what a change in `x` reaches, up to `end`, and gives the new version of each node.
    fn shift(&mut self, x: NodeId, end: NodeId) -> Vec<NodeId> {
        let mut moved: Vec<_> = (0..end.0).map(NodeId).collect();
        let shift = self.push(Op::Input(self.source.inputs.len()), &[]);
        self.source.inputs.push(SHIFT.to_owned());
        moved[x.index()] = self.push(Op::Binary(Binary::Add), &[x, shift]);
        for index in x.index() + 1..end.index() {
            let placing = self.source.nodes[index].placing_operands();
            let Node { op, operands: old, .. } = self.source.nodes[index].clone();
            let mut operands: Vec<_> = old.iter().map(|id| moved[id.index()]).collect();
            use Unary::{Ceil, Floor, Round, Trunc};
            if matches!(
                op,
                Op::StopGradient
                    | Op::Unary(Floor | Ceil | Round | Trunc)
                    | Op::Derived(Derived::FloorDivide)
            ) || matches!(op, Op::Cast(element) if element.is_integer())
            {
                // Every derivative takes it for a constant, so the differences must too. Across many
                // stairs, `floor` would look like a slope of 1.
                continue;
            }
            operands[placing.clone()].copy_from_slice(&old[placing]);
            // A derivative takes no notice of rounding, so the differences must not either.
            let op =
                if matches!(op, Op::Cast(element) if element.is_float()) { Op::Copy } else { op };
            if operands[..] != old[..] {
                moved[index] = self.push(op, &operands);
            }
        }
        moved
    }
}
