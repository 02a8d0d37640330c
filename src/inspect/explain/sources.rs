//! The elements that each operation makes an element of.

use super::{Entry, Tracer};
use crate::Result;
use crate::flat::index::{Shown, ravel, unravel};
use crate::flat::{Folding, Id, Map, Move, Op, Routine};
use crate::graph::{Binary, Fold};
use crate::shape::Shape;

impl Tracer<'_> {
    /// The elements that go into this one, without those that a selection leaves out.
    pub(super) fn sources<'s>(
        &'s self,
        of: &Entry,
    ) -> Result<Box<dyn Iterator<Item = Entry> + 's>> {
        let flat = self.names.flat;
        let node = &flat[of.id];
        let at = of.position.clone();
        let value = self.value(of);
        let operand = move |side: usize, position| Entry { id: node.operands[side], position };
        let shape = move |side: usize| &flat[node.operands[side]].shape;
        let one = |element| Box::new(std::iter::once(element));
        let is_chosen = move |source: &Entry| value.is_nan() || self.value(source) == value;
        Ok(match node.op {
            Op::Leaf(_) | Op::Loop(_) => Box::new(std::iter::empty()),
            Op::Map(Map::Select) => {
                let operands = self.aligned(of);
                one(operands[if self.value(&operands[0]) != 0.0 { 1 } else { 2 }].clone())
            }
            Op::Map(Map::Binary(Binary::Maximum | Binary::Minimum | Binary::Logaddexp)) => {
                Box::new(self.aligned(of).into_iter().filter(is_chosen))
            }
            Op::Map(_) => Box::new(self.aligned(of).into_iter()),
            Op::Fold(Folding::Reduce(fold)) => {
                let extents = shape(0).iter().zip(&node.shape);
                let folded: Shape = extents.map(|(from, to)| from / to).collect();
                let terms = (0..folded.iter().product()).map(move |offset| {
                    operand(
                        0,
                        unravel(offset, &folded).iter().zip(&at).map(|(a, b)| a + b).collect(),
                    )
                });
                Box::new(terms.filter(move |term| fold == Fold::Sum || is_chosen(term)))
            }
            Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape | Move::Concat { .. }) => {
                match node.shown_at(&flat.nodes, &at) {
                    Some(Shown::Element(id, position)) => one(Entry { id, position }),
                    Some(Shown::Gap) | None => Box::new(std::iter::empty()),
                }
            }
            Op::Matmul => {
                let last = at.len() - 1;
                Box::new((0..shape(0)[last]).flat_map(move |k| {
                    let with = |axis: usize| splice(&at, axis..axis + 1, &[k]);
                    [operand(0, with(last)), operand(1, with(last - 1))]
                }))
            }
            Op::Move(Move::Take { axis }) => {
                let axes = axis..axis + shape(1).len();
                let places = self.trace.indices(of.id, shape(0)[axis])?;
                let place = places[ravel(&at[axes.clone()], shape(1))];
                one(operand(0, splice(&at, axes, &[place])))
            }
            Op::Fold(Folding::Scatter { axis }) => {
                let places = self.trace.indices(of.id, node.shape[axis])?;
                Box::new(places.into_iter().enumerate().filter_map(move |(offset, place)| {
                    let position = || splice(&at, axis..axis + 1, &unravel(offset, shape(1)));
                    (place == at[axis]).then(|| operand(0, position()))
                }))
            }
            Op::Routine(routine) => Box::new((0..node.operands.len()).flat_map(move |side| {
                let (at, core) = (at.clone(), routine.operand_core(side, shape(side).len()));
                let extents = &shape(side)[core.clone()];
                let in_core = (0..extents.iter().product()).map(|offset| unravel(offset, extents));
                let own = at[core.clone()].first().copied();
                let is_seen = move |inner: &Shape| {
                    let Routine::Cumsum { is_reversed, .. } = routine else { return true };
                    own == Some(inner[0]) || (own < Some(inner[0])) == is_reversed
                };
                in_core
                    .filter(is_seen)
                    .map(move |inner| operand(side, splice(&at, core.clone(), &inner)))
            })),
            Op::Calculus(never) => match never {},
        })
    }

    /// The element of each operand that a pointwise operation broadcasts to this one.
    pub(super) fn aligned(&self, of: &Entry) -> Vec<Entry> {
        let flat = self.names.flat;
        let operand = |&id: &Id| {
            let shape = &flat[id].shape;
            let at = &of.position[of.position.len() - shape.len()..];
            Entry { id, position: at.iter().zip(shape).map(|(at, extent)| at % extent).collect() }
        };
        flat[of.id].operands.iter().map(operand).collect()
    }
}

fn splice(position: &[usize], axes: std::ops::Range<usize>, new: &[usize]) -> Shape {
    position[..axes.start].iter().chain(new).chain(&position[axes.end..]).copied().collect()
}
