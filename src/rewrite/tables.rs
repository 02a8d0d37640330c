//! Has each row of a large table gather what a scatter would add to it, as in the gradient of an embedding.
//!
//! A scatter clears its whole table and one of rounding errors, and needs both for each thread. Rows that
//! gather are written once, on any thread, and can go on block by block.

use crate::costs::storing::{
    LEAST_GATHERING_COLUMNS, LEAST_GATHERING_TABLE, MOST_GATHERED_PER_ROW,
};
use crate::diagnostic::Result;
use crate::flat::{Flat, Folding, Id, Op, Routine};
use crate::limits;

pub fn has_any(flat: &Flat) -> bool {
    flat.ids().any(|id| gathers(flat, id))
}

fn gathers(flat: &Flat, id: Id) -> bool {
    let node = &flat[id];
    node.op == Op::Fold(Folding::Scatter { axis: 0 }) && {
        let (extent, count) = (node.shape[0], flat[node.index_operand()].size());
        node.size() >= LEAST_GATHERING_TABLE
            && node.size() / extent >= LEAST_GATHERING_COLUMNS
            && count <= extent.saturating_mul(MOST_GATHERED_PER_ROW).min(limits::INDEXED_EXTENT)
    }
}

pub fn gather(flat: &Flat) -> Result<Flat> {
    flat.rebuild(|graph, id, operands| {
        let node = gathers(flat, id).then(|| &flat[id])?;
        let (extent, count) = (node.shape[0], graph[operands[1]].size());
        let width = node.size() / extent;
        let chains =
            graph.routine(Routine::Chain { axis: 0, extent }, &operands[1..], &[extent + count]);
        let last = graph.part(chains, 0, 0, extent);
        let operands = [
            graph.reshape(last, &[extent, 1]),
            graph.part(chains, 0, extent, count),
            graph.reshape(operands[0], &[count, width]),
        ];
        let sums = graph.routine(Routine::SumChains, &operands, &[extent, width]);
        Some(graph.reshape(sums, &node.shape))
    })
}
