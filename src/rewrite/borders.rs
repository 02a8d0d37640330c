//! Writes an output that is mostly one embedded value as that value and borders of zeros.
//!
//! The sweep that computes the value then stores it in its place. Left as an embedding, it would be
//! computed, or copied, in a sweep over the whole output.

use crate::costs::storing::LEAST_BORDERED;
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Id, Move, Op};
use crate::shape::{self, Pick};

pub fn has_any(flat: &Flat) -> bool {
    flat.outputs.iter().any(|&id| bordered(flat, id).is_some())
}

/// The picks of `id`, if it is a large embedding that only adds borders to something computed.
fn bordered(flat: &Flat, id: Id) -> Option<&[Pick]> {
    let Op::Move(Move::Embed(picks)) = &flat[id].op else { return None };
    let inner = &flat[flat[id].operands[0]];
    let is_in_order = |(pick, aligned): (&Pick, Pick)| Pick { start: 0, ..*pick } == aligned;
    let is_bordered = matches!(inner.op, Op::Map(_))
        && inner.size() >= LEAST_BORDERED
        && inner.shape.len() == picks.len()
        && picks.iter().zip(shape::aligned(&inner.shape, picks.len())).all(is_in_order);
    is_bordered.then_some(picks)
}

pub fn add(flat: &Flat) -> Result<Flat> {
    flat.rebuild(|graph, id, operands| {
        let picks = bordered(flat, id).filter(|_| flat.outputs.contains(&id))?;
        let axes = picks.iter().zip(&flat[id].shape).enumerate().rev();
        Some(axes.fold(operands[0], |inner, (axis, (pick, &extent))| {
            pad(graph, inner, axis, pick.start as usize, extent)
        }))
    })
}

/// `inner` from `start` on along `axis`, among zeros that make that axis `extent` long.
fn pad(graph: &mut Builder, inner: Id, axis: usize, start: usize, extent: usize) -> Id {
    let mut shape = graph.shape(inner);
    let [before, after] = [start, extent - start - shape[axis]].map(|length| {
        shape[axis] = length;
        graph.full(0.0, &shape)
    });
    graph.concat(&[before, inner, after], axis)
}
