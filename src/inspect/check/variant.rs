//! Rewrites a program so that the variable of one derivative can be shifted.

use rustc_hash::FxHashSet;

use crate::graph::{Binary, Derived, Node, NodeId, Op, Operator, Source, Unary};

/// The added input, in the variable's shape. No program can type this name.
pub const SHIFT: &str = "the shift";

/// The program with other outputs. One that differs from step to step is taken in the last.
pub fn showing(source: &Source, values: &[NodeId]) -> Source {
    let mut shown = source.clone();
    let loops = Vec::from_iter(source.ids().filter(|&id| source[id].op == Op::Loop));
    let in_last_step = |value: NodeId| {
        let mut around = loops.clone();
        around.retain(|&of| source[of].operands[0] < value && value < of);
        if around.is_empty() {
            return value;
        }
        let is_needed = source.needed_by(vec![value]);
        let changing = around.iter().skip_while(|&&of| !is_needed[source[of].operands[0].index()]);
        changing.fold(value, |last, &of| push(&mut shown, Op::Last, &[last, of], &source[value]))
    };
    let values = Vec::from_iter(values.iter().copied().map(in_last_step));
    Source {
        outputs: values.into_iter().enumerate().map(|(k, id)| (k.to_string(), id)).collect(),
        ..shown
    }
}

/// Adds a node, which takes the place of another.
fn push(source: &mut Source, op: Op, operands: &[NodeId], at: &Node) -> NodeId {
    source.nodes.push(Node { op, operands: operands.into(), name: None, place: at.place.clone() });
    NodeId(source.nodes.len() as u32 - 1)
}

/// The program for one order of the node `derivative`, with its variable shifted.
///
/// Its first output is that order. The others are what it is the slope of: for a `jvp` or an operator
/// the order below, and for a `grad` values whose total it is the gradient of.
pub fn shifted(source: &Source, derivative: NodeId, order: usize) -> Source {
    let node = &source[derivative];
    let mut variant = Variant::new(source, derivative);
    (0..derivative.0).for_each(|id| variant.copy_twice(NodeId(id)));
    let [fixed, mut operands] = [&variant.kept, &variant.moved].map(|new| renamed(node, new));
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
        operands[2] = fixed[2];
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
            for (pair, fixed) in operands[1..].chunks(2).zip(fixed[1..].chunks(2)) {
                outputs.push(variant.push(Op::Binary(Binary::Mul), &[pair[0], fixed[1]]));
            }
        }
    }
    // The loops around it have yet to end.
    source.ids().skip(derivative.index()).for_each(|id| _ = variant.copy(id));
    showing(&variant.source, &outputs)
}

fn renamed(node: &Node, new: &[NodeId]) -> Vec<NodeId> {
    node.operands.iter().map(|id| new[id.index()]).collect()
}

/// A copy of a program. What a change in a variable reaches stands there twice, and within the same loops.
struct Variant<'a> {
    old: &'a Source,
    derivative: NodeId,
    source: Source,
    /// The copy of each node as it is, and the one that sees the shift.
    kept: Vec<NodeId>,
    moved: Vec<NodeId>,
    /// The carries of the loops that end between the variable and the derivative.
    moving_carries: FxHashSet<NodeId>,
}

impl<'a> Variant<'a> {
    fn new(old: &'a Source, derivative: NodeId) -> Self {
        let between = &old.nodes[old[derivative].operands[0].index()..derivative.index()];
        let carries = between.iter().flat_map(|node| node.carries()).map(|&[carry, _]| carry);
        let source = Source { nodes: Vec::new(), ..old.clone() };
        let (kept, moved) = (Vec::new(), Vec::new());
        Variant { old, derivative, source, kept, moved, moving_carries: carries.collect() }
    }

    fn push(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        push(&mut self.source, op, operands, &self.old[self.derivative])
    }

    fn copy(&mut self, id: NodeId) -> NodeId {
        let node = &self.old[id];
        let mut operands = renamed(node, &self.kept);
        if node.op == Op::Loop
            && node.operands.get(1).is_some_and(|it| self.moving_carries.contains(it))
        {
            operands.extend(&renamed(node, &self.moved)[1..]);
        }
        self.kept.push(NodeId(self.source.nodes.len() as u32));
        self.source.nodes.push(Node { operands: operands.into(), ..node.clone() });
        self.kept[id.index()]
    }

    fn copy_twice(&mut self, id: NodeId) {
        let kept = self.copy(id);
        let moved = if id == self.old[self.derivative].operands[0] {
            let shift = self.push(Op::Input(self.source.inputs.len()), &[]);
            self.source.inputs.push(SHIFT.to_owned());
            Some(self.push(Op::Binary(Binary::Add), &[kept, shift]))
        } else {
            self.moved_copy(id)
        };
        self.moved.push(moved.unwrap_or(kept));
    }

    /// The node `id` on moved operands, unless the shift does not reach it.
    fn moved_copy(&mut self, id: NodeId) -> Option<NodeId> {
        let node = &self.old[id];
        let (kept, mut operands) = (renamed(node, &self.kept), renamed(node, &self.moved));
        let placing = node.placing_operands();
        operands[placing.clone()].copy_from_slice(&kept[placing]);
        let moves = operands != kept || self.moving_carries.contains(&id);
        // A derivative takes no notice of rounding, so the differences must not either.
        let is_rounding = matches!(node.op, Op::Cast(element) if element.is_float());
        let op = if is_rounding { Op::Copy } else { node.op.clone() };
        (moves && op != Op::Loop && !is_flat(&op)).then(|| self.push(op, &operands))
    }
}

/// Whether every derivative takes it for a constant, so that the differences must too. Across many stairs, `floor`
/// would look like a slope of 1.
fn is_flat(op: &Op) -> bool {
    use Unary::{Ceil, Floor, Round, Trunc};
    matches!(
        op,
        Op::StopGradient
            | Op::Unary(Floor | Ceil | Round | Trunc)
            | Op::Derived(Derived::FloorDivide)
    ) || matches!(op, Op::Cast(element) if element.is_integer())
}
