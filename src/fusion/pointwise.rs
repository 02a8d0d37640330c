//! The expression of a graph that is pointwise as a whole.

use gradfuse_jit::ir::{Instruction, Value};
use smallvec::SmallVec;

use super::Expression;
use super::sweep::OpenSweep;
use crate::flat::{Flat, Op};

/// Its reads are the graph's inputs, and its results the outputs. Its views only broadcast.
pub fn pointwise_expression(flat: &Flat) -> Expression {
    let mut sweep = OpenSweep::default();
    let mut values: Vec<Value> = Vec::with_capacity(flat.nodes.len());
    for (id, node) in flat.ids().zip(&flat.nodes) {
        let x: SmallVec<[Value; 3]> = node.operands.iter().map(|id| values[id.index()]).collect();
        values.push(if let Op::Map(map) = node.op {
            sweep.map(map, x, id)
        } else if let Some(reading) = node.op.reading() {
            sweep.emit(Instruction::Read(reading.input as u32), id)
        } else {
            node.op.filling().map_or_else(|| x[0], |number| sweep.constant(number, id))
        });
    }
    let results = flat.outputs.iter().map(|id| sweep.number(values[id.index()])).collect();
    Expression { results, ..sweep.expression }
}
