//! Gives matmuls and routines their operands in their own dtype, since only a sweep converts what it reads.

use std::sync::Arc;

use crate::diagnostic::Result;
use crate::element::DType;
use crate::flat::{Flat, Id, Kind, Leaf, Move, Op, Operands, Role};
use crate::fusion::Request;
use crate::graph::Unary;

pub fn convert_operands(flat: Arc<Flat>, request: &Request) -> Result<Arc<Flat>> {
    let is_foreign = |id: Id, side: usize| {
        let node = &flat[id];
        matches!(node.op, Op::Matmul | Op::Routine(_))
            && node.op.role(side) == Role::Number
            && !lies_in(&flat, request, node.operands[side], node.dtype.float)
    };
    let has_foreign = |id: Id| (0..flat[id].operands.len()).any(|side| is_foreign(id, side));
    if !flat.ids().any(has_foreign) {
        return Ok(flat);
    }
    let converted = flat.rebuild(|graph, id, operands| {
        let node = has_foreign(id).then(|| &flat[id])?;
        let conversion = match node.dtype.float {
            DType::F32 => Unary::ToSingle,
            DType::F64 => Unary::ToDouble,
        };
        let convert = |(side, &x): (usize, &Id)| {
            if is_foreign(id, side) { graph.unary(conversion, x) } else { x }
        };
        let operands: Operands = operands.iter().enumerate().map(convert).collect();
        Some(graph.node(node.op.clone(), operands, node.shape.clone()))
    });
    converted.map(Arc::new)
}

/// Whether the buffer that `id` will be read from is sure to be one that `float` carries.
fn lies_in(flat: &Flat, request: &Request, id: Id, float: DType) -> bool {
    let node = &flat[id];
    let is_own = float.carries(node.element());
    match node.op {
        Op::Leaf(Leaf::Input(reading)) => float.carries(request.input(reading).element),
        Op::Leaf(Leaf::Constant(_) | Leaf::Parameter(_) | Leaf::Table(_)) => true,
        Op::Leaf(Leaf::Positions) => false,
        Op::Move(Move::View(_)) => lies_in(flat, request, node.operands[0], float),
        // It may lie where its operand does.
        Op::Move(Move::Reshape) if flat[node.operands[0]].dtype.kind != Kind::Exact => {
            is_own && lies_in(flat, request, node.operands[0], float)
        }
        Op::Map(_)
        | Op::Move(_)
        | Op::Fold(_)
        | Op::Matmul
        | Op::Routine(_)
        | Op::Loop(_)
        | Op::Calculus(_) => is_own,
    }
}
