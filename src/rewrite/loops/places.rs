//! The parts that the values of a loop's body are taken apart into, and what each is made of.

use smallvec::{SmallVec, smallvec};

use crate::flat::index::{ravel, unravel};
use crate::flat::{Flat, Folding, Id, Move, Op};
use crate::shape::{self, Pick, Shape};

/// Where a part lies along one axis of its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Along {
    At(usize),
    /// It has all positions, along this axis of the lanes.
    Lanes(usize),
}

pub type Place = SmallVec<[Along; 4]>;

/// A node of the body, and the place of one part of it.
pub type Part = (Id, Place);

/// The extent of each axis that is not along the lanes, and 1 for the others.
pub fn counts(shape: &[usize], place: &[Along]) -> Shape {
    let count =
        |(&extent, along): (&usize, &Along)| if let Along::At(_) = along { extent } else { 1 };
    shape.iter().zip(place).map(count).collect()
}

/// The places that are as `like`, but for any position below the `counts` that are above 1.
pub fn places(like: &Place, counts: Shape) -> impl Iterator<Item = Place> {
    (0..counts.iter().product()).map(move |number| {
        let moved = |((at, &count), &along)| if count > 1 { Along::At(at) } else { along };
        unravel(number, &counts).into_iter().zip(&counts).zip(like).map(moved).collect()
    })
}

/// What the part of `id` at `place` is made of: the operands of a map, the terms of a fold, the factors of a
/// matmul in pairs, or the one part that a move shows. The lanes are along axes that nothing has mixed.
pub fn sources(body: &Flat, id: Id, place: &Place) -> Vec<Part> {
    let (node, x) = (&body[id], &body[id].operands);
    let viewed = |operand: Id, picks: &[Pick]| {
        let along = |pick: &Pick| match pick.axis.map_or(Along::At(0), |axis| place[axis]) {
            Along::At(at) => Along::At((pick.start + pick.step * at as isize) as usize),
            lanes @ Along::Lanes(_) => lanes,
        };
        (operand, picks.iter().map(along).collect())
    };
    match node.op {
        Op::Leaf(_) => Vec::new(),
        Op::Map(_) => {
            x.iter().map(|&x| viewed(x, &shape::aligned(&body[x].shape, place.len()))).collect()
        }
        Op::Move(Move::View(ref picks)) => vec![viewed(x[0], picks)],
        Op::Move(Move::Embed(ref picks)) => {
            Vec::from_iter(embedded(&body[x[0]].shape, picks, place).map(|inner| (x[0], inner)))
        }
        Op::Move(Move::Reshape) => vec![(x[0], reshaped(&node.shape, place, &body[x[0]].shape))],
        Op::Move(Move::Concat { axis }) => {
            let (mut inner, mut side) = (place.clone(), 0);
            if let Along::At(at) = &mut inner[axis] {
                (side, *at) = shape::part_at(x.iter().map(|&part| body[part].shape[axis]), *at);
            }
            vec![(x[side], inner)]
        }
        Op::Fold(Folding::Reduce(_)) => {
            let folded =
                body[x[0]].shape.iter().zip(&node.shape).map(|(from, to)| from / to).collect();
            places(place, folded).map(|inner| (x[0], inner)).collect()
        }
        Op::Matmul => {
            let last = place.len() - 1;
            let factor = |side: usize, depth: usize| {
                let mut inner = place.clone();
                inner[last - side] = Along::At(depth);
                (x[side], inner)
            };
            (0..body[x[0]].shape[last])
                .flat_map(|depth| [factor(0, depth), factor(1, depth)])
                .collect()
        }
        Op::Move(Move::Take { .. }) | Op::Fold(Folding::Scatter { .. }) => {
            unreachable!("the body is plain")
        }
        Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => unreachable!("the body is plain"),
    }
}

/// The place in an operand of the shape `from` that these `picks` put at `place`, unless that is a gap.
fn embedded(from: &[usize], picks: &[Pick], place: &Place) -> Option<Place> {
    let mut inner: Place = smallvec![Along::At(0); from.len()];
    for (pick, &along) in picks.iter().zip(place) {
        match (pick.axis, along) {
            (Some(axis), Along::Lanes(_)) => inner[axis] = along,
            (Some(axis), Along::At(at)) => {
                inner[axis] = Along::At(pick.landing_at(at, from[axis])?)
            }
            (None, _) => (along == Along::At(pick.start as usize)).then_some(())?,
        }
    }
    Some(inner)
}

/// The same elements as at `place` in the shape `to`, in the shape `from`.
fn reshaped(to: &[usize], place: &Place, from: &[usize]) -> Place {
    let mut inner: Place = smallvec![Along::At(0); from.len()];
    let mut position = Shape::from_elem(0, to.len());
    for (axis, &along) in place.iter().enumerate() {
        match along {
            Along::At(at) => position[axis] = at,
            Along::Lanes(_) => shape::reshaped_axis(to, axis, from)
                .into_iter()
                .for_each(|kept| inner[kept] = along),
        }
    }
    let number = ravel(&position, &counts(to, place));
    for (axis, at) in
        unravel(number, &counts(from, &inner)).into_iter().enumerate().filter(|&(_, at)| at > 0)
    {
        inner[axis] = Along::At(at);
    }
    inner
}
