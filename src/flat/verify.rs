//! The rules that a flat graph must keep. Debug builds check them after each pass that makes one.

use super::loops::{Loop, Looping};
use super::{AxisUse, Extension, Flat, Folding, Leaf, Move, Node, Op, Role, Routine, Typing};
use crate::diagnostic::{Error, Verdict, require};
use crate::shape::{self, Pick, Shape};

impl Flat {
    /// Checks each node, and that the outputs need them all.
    pub fn verify(&self) -> Result<(), Error> {
        verify_nodes(&self.nodes, &self.typing)?;
        self.check_uses().map_err(|fault| Error::malformed("flat graph", fault))?;
        self.runs().iter().try_for_each(|run| run.of.body.verify())
    }

    fn check_uses(&self) -> Verdict {
        for id in self.outputs.iter().chain(self.named.iter().map(|(id, _)| id)) {
            require!(id.index() < self.nodes.len(), "there is no node {}", id.0);
        }
        let unused = self.use_counts().iter().position(|&uses| uses == 0);
        unused.map_or(Ok(()), |index| Err(format!("no output needs node {index}")))
    }
}

/// Checks the operands, the dtype and the shape of each node.
pub fn verify_nodes<X: Extension>(nodes: &[Node<X>], typing: &Typing) -> Result<(), Error> {
    for (index, node) in nodes.iter().enumerate() {
        let check = NodeCheck { node, earlier: &nodes[..index], typing };
        check.all().map_err(|fault| {
            Error::malformed("flat graph", format!("node {index}, {:?}, {fault}", node.op))
        })?;
    }
    Ok(())
}

struct NodeCheck<'a, X> {
    node: &'a Node<X>,
    earlier: &'a [Node<X>],
    typing: &'a Typing,
}

impl<X: Extension> NodeCheck<'_, X> {
    fn all(&self) -> Verdict {
        self.operands()?;
        self.dtypes()?;
        let Node { op, shape, .. } = self.node;
        require!(op.is_leaf() || !shape.contains(&0), "is empty, and so should be a constant");
        require!(self.shape_fits(), "cannot make the shape {shape:?} from {:?}", self.shapes());
        self.axes()
    }

    fn operand(&self, side: usize) -> &Node<X> {
        &self.earlier[self.node.operands[side].index()]
    }

    fn shapes(&self) -> Vec<&[usize]> {
        (0..self.node.operands.len()).map(|side| &*self.operand(side).shape).collect()
    }

    fn operands(&self) -> Verdict {
        let count = self.node.operands.len();
        let has_enough = match self.node.op {
            Op::Leaf(_) => count == 0,
            Op::Map(map) => count == map.arity(),
            Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape)
            | Op::Fold(Folding::Reduce(_)) => count == 1,
            Op::Move(Move::Take { .. }) | Op::Fold(Folding::Scatter { .. }) => count == 2,
            Op::Matmul => count >= 2 && count.is_multiple_of(2),
            Op::Move(Move::Concat { .. }) => count >= 2,
            Op::Loop(Looping::Result(ref of, _)) => count == of.fixed().end,
            Op::Routine(_) | Op::Loop(Looping::Slot(_)) | Op::Calculus(_) => true,
        };
        require!(has_enough, "has {count} operands");
        for id in &self.node.operands {
            require!(id.index() < self.earlier.len(), "uses node {}, which stands after it", id.0);
        }
        let is_view = |node: &Node<X>| matches!(node.op, Op::Move(Move::View(_)));
        require!(!(is_view(self.node) && is_view(self.operand(0))), "is a view of a view");
        Ok(())
    }

    fn dtypes(&self) -> Verdict {
        let Node { op, operands, dtype, .. } = self.node;
        if let Some(reading) = op.reading() {
            require!(reading.input < self.typing.inputs.len(), "is no input of the program");
        }
        let types = (0..operands.len()).map(|side| self.operand(side).dtype);
        let expected = self.typing.dtype(op, types);
        require!(*dtype == expected, "has the dtype {dtype:?}, but gives {expected:?}");
        for side in (0..operands.len()).filter(|&side| op.role(side) == Role::Index) {
            let Node { op, dtype: found, .. } = self.operand(side);
            let is_checked = matches!(op, Op::Routine(Routine::Check { .. }))
                || self.node.op == Op::Routine(Routine::SumChains);
            require!(found.is_whole() || is_checked, "has an index of the dtype {found:?}");
        }
        Ok(())
    }

    fn shape_fits(&self) -> bool {
        let from = self.shapes();
        let to = &*self.node.shape;
        match self.node.op {
            Op::Leaf(Leaf::Table(ref numbers)) => numbers.len() == self.node.size(),
            // The pass that has an extension gives it its shape.
            Op::Leaf(_) | Op::Calculus(_) => true,
            Op::Routine(routine) => routine.fits(&from, to),
            Op::Loop(Looping::Result(ref of, result)) => {
                is_run(of, &from) && *of.result_shape(result) == *to
            }
            // Every loop has been closed.
            Op::Loop(Looping::Slot(_)) => false,
            Op::Map(_) => {
                let widen = |common: Shape, next: &&[usize]| shape::broadcast(&common, next);
                from.iter().try_fold(Shape::new(), widen).as_deref() == Some(to)
            }
            Op::Move(Move::View(ref picks)) => is_view(picks, from[0], to),
            Op::Move(Move::Embed(ref picks)) => {
                is_view(picks, to, from[0]) && *shape::picked(picks, from[0]) == *from[0]
            }
            Op::Move(Move::Reshape) => self.operand(0).size() == self.node.size(),
            Op::Move(Move::Concat { axis }) => is_concatenation(&from, axis, to),
            Op::Move(Move::Take { axis }) => is_taken(from[0], axis, from[1], to),
            Op::Fold(Folding::Reduce(_)) => is_folded(from[0], to),
            Op::Fold(Folding::Scatter { axis }) => is_taken(to, axis, from[1], from[0]),
            Op::Matmul => {
                is_product(from[0], from[1], to) && from.chunks(2).all(|pair| pair == &from[..2])
            }
        }
    }

    /// Checks the account of the axes against the shapes.
    fn axes(&self) -> Verdict {
        if let Op::Calculus(_) = self.node.op {
            return Ok(());
        }
        for (side, from) in self.shapes().into_iter().enumerate() {
            for axis in shape::long_axes(from) {
                if let AxisUse::Kept(kept) = self.node.axis_use(self.earlier, side, axis) {
                    let is_same = self.node.shape.get(kept) == Some(&from[axis]);
                    require!(is_same, "does not keep axis {axis} of operand {side} as it claims");
                }
            }
        }
        Ok(())
    }
}

/// Whether a loop can run on operands of these `shapes`.
fn is_run<X>(of: &Loop<X>, shapes: &[&[usize]]) -> bool {
    let fits = |node: &Node<X>| match node.op.reading().map(|reading| reading.input) {
        Some(side) if of.rows().contains(&side) => {
            shapes[side].split_first() == Some((&of.count, &node.shape))
        }
        Some(side) => *shapes[side] == *node.shape,
        None => true,
    };
    of.body.nodes.iter().all(fits)
        && (0..of.carried).all(|carry| *of.result_shape(carry) == *shapes[carry])
}

/// Whether these picks make a view of shape `view` that lies inside an array of shape `whole`.
fn is_view(picks: &[Pick], whole: &[usize], view: &[usize]) -> bool {
    let mut named: Shape = picks.iter().filter_map(|pick| pick.axis).collect();
    named.sort_unstable();
    shape::picks_fit(picks, whole, view)
        && named.iter().all(|&axis| view[axis] != 1)
        && named.windows(2).all(|pair| pair[0] != pair[1])
}

fn is_concatenation(parts: &[&[usize]], axis: usize, joined: &[usize]) -> bool {
    let agrees = |part: &&[usize]| {
        part.len() == joined.len()
            && (0..part.len()).all(|other| other == axis || part[other] == joined[other])
    };
    axis < joined.len()
        && parts.iter().all(agrees)
        && parts.iter().all(|part| part[axis] > 0)
        && parts.iter().map(|part| part[axis]).sum::<usize>() == joined[axis]
}

fn is_taken(table: &[usize], axis: usize, index: &[usize], taken: &[usize]) -> bool {
    axis < table.len() && [&table[..axis], index, &table[axis + 1..]].concat() == taken
}

fn is_product(left: &[usize], right: &[usize], product: &[usize]) -> bool {
    let ([left_batch @ .., m, depth], [right_batch @ .., k, n]) = (left, right) else {
        return false;
    };
    left_batch == right_batch
        && depth == k
        && product.strip_suffix(&[*m, *n]).is_some_and(|batch| is_folded(left_batch, batch))
}

fn is_folded(from: &[usize], to: &[usize]) -> bool {
    from.len() == to.len()
        && from.iter().zip(to).all(|(&before, &after)| after == before || after == 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::{DType, ElementType};
    use crate::flat::{Builder, Id, Kind, Map, Reading};
    use crate::graph::{Fold, Unary};

    const VIEW: usize = 2;
    const TAKE: usize = 3;
    const EXP: usize = 4;
    const SUM: usize = 5;

    fn input(input: usize, is_wide: bool) -> Leaf {
        Leaf::Input(Reading { input, is_wide })
    }

    /// `sum(exp(take(x[1:], i)), axis=1)`, where `x` is `[5, 3]` and `i` is `[7]`.
    fn graph() -> Flat {
        let inputs = [ElementType::F32, ElementType::I64].into();
        let mut graph = Builder::new(Typing { float: DType::F32, inputs, outputs: [].into() });
        let x = graph.apply(Op::Leaf(input(0, false)), &[], &[5, 3]);
        let index = graph.apply(Op::Leaf(input(1, true)), &[], &[7]);
        let rest = graph.part(x, 0, 1, 4);
        let taken = graph.apply(Op::Move(Move::Take { axis: 0 }), &[rest, index], &[7, 3]);
        let exponential = graph.unary(Unary::Exp, taken);
        let sum = graph.reduce(Fold::Sum, exponential, &[7, 1]);
        Flat {
            typing: graph.typing,
            nodes: graph.nodes,
            outputs: vec![sum],
            has_alarm: false,
            named: Vec::new(),
        }
    }

    fn assert_caught(plant: impl Fn(&mut Flat), words: &str) {
        let mut flat = graph();
        flat.verify().unwrap();
        plant(&mut flat);
        let message = flat.verify().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }

    #[test]
    fn faulty_operands_are_caught() {
        assert_caught(|flat| flat.nodes[EXP].operands[0] = Id(5), "stands after it");
        assert_caught(|flat| flat.nodes[EXP].op = Op::Map(Map::MulAdd), "has 1 operands");
        assert_caught(|flat| flat.nodes[0].op = Op::Leaf(input(2, false)), "is no input");
    }

    #[test]
    fn faulty_dtypes_are_caught() {
        assert_caught(|flat| flat.nodes[EXP].dtype.kind = Kind::Mask, "but gives");
        assert_caught(|flat| flat.nodes[TAKE].operands[1] = Id(0), "an index of the dtype");
    }

    #[test]
    fn faulty_shapes_are_caught() {
        for node in [VIEW, TAKE, EXP, SUM] {
            assert_caught(|flat| flat.nodes[node].shape[0] += 1, &format!("node {node},"));
        }
        assert_caught(|flat| flat.nodes[EXP].shape[0] = 0, "is empty");
    }

    #[test]
    fn faulty_outputs_are_caught() {
        assert_caught(|flat| flat.outputs[0] = Id(6), "there is no node 6");
        assert_caught(|flat| flat.outputs[0] = Id(4), "no output needs node 5");
    }
}
