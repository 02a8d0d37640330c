//! Derivatives that are zero but for a patch, as those of slices are, at the cost of the patches alone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::linear::concat_derivatives;
use super::tape::Tape;
use crate::costs::derivatives::{FEW_STRIDED, SPARSE};
use crate::flat::{Id, Move, Op};
use crate::shape::{Pick, Picks, Shape};

/// The most parts of one `concat`, since finding one of them takes a search.
const MOST_PARTS: usize = 64;

/// The positions `start + step * k` along an axis, for `k` below `count`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    start: usize,
    step: usize,
    count: usize,
}

/// A value that lies at these spans of a larger one with the same rank.
struct Patch {
    value: Id,
    spans: Vec<Span>,
}

impl Span {
    fn whole(count: usize) -> Span {
        Span { start: 0, step: 1, count }
    }
}

fn counts(spans: &[Span]) -> Shape {
    spans.iter().map(|span| span.count).collect()
}

fn picks(spans: &[Span]) -> Picks {
    let pick = |(axis, span): (usize, &Span)| match span.count {
        1 => Pick::fixed(span.start as isize),
        _ => Pick { axis: Some(axis), start: span.start as isize, step: span.step as isize },
    };
    spans.iter().enumerate().map(pick).collect()
}

/// The elements of `id` that may be other than 0, if it is an embedding.
pub fn covered(tape: &Tape, id: Id) -> Option<usize> {
    matches!(tape[id].op, Op::Move(Move::Embed(_))).then(|| tape[tape[id].operands[0]].size())
}

impl Patch {
    /// All of `id`, unless it is an embedding.
    fn of(tape: &mut Tape, id: Id) -> Patch {
        let Op::Move(Move::Embed(places)) = &tape[id].op else {
            return Patch {
                value: id,
                spans: tape[id].shape.iter().copied().map(Span::whole).collect(),
            };
        };
        let operand = tape[id].operands[0];
        let from = &tape[operand].shape;
        let mut inverse = vec![Pick::fixed(0); from.len()];
        let span = |(axis, place): (usize, &Pick)| {
            let Some(own) = place.axis else {
                return Span { start: place.start as usize, step: 1, count: 1 };
            };
            let first = if place.step < 0 { from[own] as isize - 1 } else { 0 };
            inverse[own] = Pick { axis: Some(axis), start: first, step: place.step.signum() };
            let start = (place.start + place.step * first) as usize;
            Span { start, step: place.step.unsigned_abs(), count: from[own] }
        };
        let spans: Vec<Span> = places.iter().enumerate().map(span).collect();
        Patch { value: tape.view(operand, inverse, &counts(&spans)), spans }
    }

    fn embed(&self, tape: &mut Tape, to: &[usize]) -> Id {
        tape.embed(self.value, picks(&self.spans), to)
    }
}

/// `a @ b` by `multiply`, which is given only what meets the patch, if a factor is mostly zeros.
pub fn product(tape: &mut Tape, factors: [Id; 2], multiply: fn(&mut Tape, [Id; 2]) -> Id) -> Id {
    let is_sparse = |id: Id| covered(tape, id).is_some_and(|size| SPARSE * size <= tape[id].size());
    let Some(side) = factors.into_iter().position(is_sparse) else {
        return multiply(tape, factors);
    };
    let Patch { value, mut spans } = Patch::of(tape, factors[side]);
    let other = factors[1 - side];
    let rank = spans.len();
    // Where the patch has the depth, the other factor and the product have an axis that it lacks.
    let (inner, outer) = (rank - 1 - side, rank - 2 + side);
    let depth = std::mem::replace(&mut spans[inner], Span::whole(tape[other].shape[inner]));
    let mut met = spans.clone();
    met[outer] = depth;
    let mut narrowed = [tape.view(other, picks(&met), &counts(&met)); 2];
    narrowed[side] = value;
    let mut to = tape.shape(factors[side]);
    to[inner] = spans[inner].count;
    Patch { value: multiply(tape, narrowed), spans }.embed(tape, &to)
}

/// The sum of terms of one shape. Small embeddings among them are joined, not added as wholes.
pub fn sum(tape: &mut Tape, terms: &[Id]) -> Option<Id> {
    let (embeddings, others): (Vec<Id>, Vec<Id>) =
        terms.iter().partition(|&&term| covered(tape, term).is_some());
    let whole = tape.shape(*terms.first()?);
    let covered: f64 =
        embeddings.iter().filter_map(|&id| covered(tape, id)).map(|size| size as f64).sum();
    let swept = embeddings.len() as f64 * tape[terms[0]].size() as f64;
    if embeddings.len() < 2 || SPARSE as f64 * covered > swept {
        return add(tape, terms.to_vec());
    }
    let patches = embeddings.into_iter().map(|id| Patch::of(tape, id)).collect();
    let joined = gather(tape, patches, &whole, 0);
    add(tape, others.into_iter().chain(joined).collect())
}

fn add(tape: &mut Tape, terms: Vec<Id>) -> Option<Id> {
    terms.into_iter().reduce(|a, b| tape.sum(a, b))
}

/// The sum of patches that each cover all of the shape `to` along the axes before `axis`.
fn gather(tape: &mut Tape, patches: Vec<Patch>, to: &[usize], axis: usize) -> Option<Id> {
    if patches.len() == 1 || axis == to.len() {
        let terms = patches.iter().map(|patch| patch.embed(tape, to)).collect();
        return add(tape, terms);
    }
    let step = patches[0].spans[axis].step;
    if step > 1
        && patches.len() > FEW_STRIDED
        && patches.iter().all(|it| it.spans[axis].step == step)
    {
        return gather_strided(tape, patches, to, axis, step);
    }
    let mut alike: BTreeMap<Span, Vec<Patch>> = BTreeMap::new();
    for mut patch in patches {
        let span = patch.spans[axis];
        patch.spans[axis] = Span::whole(span.count);
        alike.entry(span).or_default().push(patch);
    }
    let mut slabs = Vec::new();
    for (span, patches) in alike {
        let mut shape = Shape::from_slice(to);
        shape[axis] = span.count;
        slabs.push((span, gather(tape, patches, &shape, axis + 1)?));
    }
    let terms = layers(slabs).iter().filter_map(|layer| join(tape, layer, to, axis)).collect();
    add(tape, terms)
}

/// As `gather`, for patches with one `step` along `axis`. With that axis folded into rows of `step`
/// positions, each lies in one column.
fn gather_strided(
    tape: &mut Tape,
    mut patches: Vec<Patch>,
    to: &[usize],
    axis: usize,
    step: usize,
) -> Option<Id> {
    for Patch { value, spans } in &mut patches {
        let Span { start, count, .. } = spans[axis];
        spans[axis] = Span { start: start / step, step: 1, count };
        spans.insert(axis + 1, Span { start: start % step, step: 1, count: 1 });
        *value = tape.reshape(*value, &counts(spans));
    }
    let rows = to[axis].div_ceil(step);
    let with = |extents: &[usize]| [&to[..axis], extents, &to[axis + 1..]].concat();
    let folded = gather(tape, patches, &with(&[rows, step]), axis)?;
    let padded = tape.reshape(folded, &with(&[rows * step]));
    Some(tape.part(padded, axis, 0, to[axis]))
}

/// Deals sorted slabs into the fewest layers in which none overlap. One with gaps has its own.
fn layers(slabs: Vec<(Span, Id)>) -> Vec<Vec<(Span, Id)>> {
    let mut layers: Vec<Vec<(Span, Id)>> = Vec::new();
    let mut ends: BinaryHeap<Reverse<(usize, usize)>> = BinaryHeap::new();
    for (span, slab) in slabs {
        let has_room = span.step == 1 && ends.peek().is_some_and(|end| end.0.0 <= span.start);
        let layer = has_room.then(|| ends.pop()).flatten().map_or(layers.len(), |end| end.0.1);
        layers.resize_with(layers.len().max(layer + 1), Vec::new);
        layers[layer].push((span, slab));
        if span.step == 1 {
            ends.push(Reverse((span.start + span.count, layer)));
        }
    }
    layers
}

/// The slabs of one layer in their places along `axis`, with nothing between them.
fn join(tape: &mut Tape, layer: &[(Span, Id)], to: &[usize], axis: usize) -> Option<Id> {
    if let &[(span, value)] = layer {
        let mut spans: Vec<Span> = to.iter().copied().map(Span::whole).collect();
        spans[axis] = span;
        return Some(Patch { value, spans }.embed(tape, to));
    }
    let mut parts: Vec<(Option<Id>, usize)> = Vec::new();
    let mut end = 0;
    for &(span, slab) in layer {
        parts.extend([(None, span.start - end), (Some(slab), span.count)]);
        end = span.start + span.count;
    }
    parts.push((None, to[axis] - end));
    parts.retain(|&(_, length)| length > 0);
    while parts.len() > 1 {
        let concat = |run: &[(Option<Id>, usize)]| {
            let shape = |&(_, length): &(_, usize)| {
                [&to[..axis], &[length], &to[axis + 1..]].concat().into()
            };
            let (values, lengths): (Vec<_>, Vec<usize>) = run.iter().copied().unzip();
            let shapes: Vec<Shape> = run.iter().map(shape).collect();
            (concat_derivatives(tape, &values, &shapes, axis), lengths.iter().sum())
        };
        parts = parts.chunks(MOST_PARTS).map(concat).collect();
    }
    parts[0].0
}
