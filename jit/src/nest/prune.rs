//! Finds what need not be computed at all, and what need not be computed for each column.

use crate::ir::Layout;
use crate::lanes::{Body, Op, VectorId};

/// The body without dead code, and without negations that a selection can absorb.
pub fn prune(body: &Body) -> Body {
    let mut ops = body.ops.clone();
    for op in &mut ops {
        while let Op::Select(mask, then, otherwise) = *op
            && let Op::MaskNot(opposite) = body.ops[mask.index()]
        {
            *op = Op::Select(opposite, otherwise, then);
        }
    }

    let mut live = vec![false; ops.len()];
    for (id, _) in &body.writes {
        live[id.index()] = true;
    }
    for (position, op) in ops.iter().enumerate().rev() {
        if live[position] {
            op.operands().iter().for_each(|operand| live[operand.index()] = true);
        }
    }

    let mut moved = Vec::with_capacity(ops.len());
    let mut kept = Vec::with_capacity(ops.len());
    for (op, live) in ops.into_iter().zip(live) {
        moved.push(VectorId(kept.len() as u32));
        if live {
            kept.push(op.map_operands(|operand| moved[operand.index()]));
        }
    }
    let writes = body.writes.iter().map(|&(id, sink)| (moved[id.index()], sink)).collect();
    Body { float: body.float, reads: body.reads.clone(), ops: kept, writes }
}

/// For each operation, whether it changes along a row.
pub fn varying(body: &Body) -> Vec<bool> {
    let mut varies: Vec<bool> = Vec::with_capacity(body.ops.len());
    for op in &body.ops {
        varies.push(match *op {
            Op::Read(read) => body.reads[read as usize] != Layout::Uniform,
            op => op.operands().iter().any(|operand| varies[operand.index()]),
        });
    }
    varies
}
