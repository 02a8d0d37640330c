//! Writes the body of a loop as pointwise operations on separate values, each of which has only lanes.

use rustc_hash::FxHashMap;

use super::super::join_parts;
use super::super::unroll::without_gaps;
use super::lanes::Lanes;
use super::places::{self, Along, Part, Place};
use crate::flat::loops::{Binding, Loop, OpenLoop, Run, Wanted};
use crate::flat::{Builder, Folding, Id, Leaf, Map, Node, Op};
use crate::graph::Binary;
use crate::shape::{Pick, Picks, Shape};

/// The most nodes that are visited to find that an element of an operand is a constant.
const MOST_VISITS: usize = 32;

/// The results of `run` that have nodes.
pub fn write_out(graph: &mut Builder, run: &Run, operands: &[Id], lanes: &Lanes) -> Vec<Id> {
    let of: &Loop = &run.of;
    let (origin, open) = (graph.origin, graph.begin_like(of));
    let (parts, carries) = <_>::default();
    let mut writer = Writer { graph, of, operands, lanes: &lanes.shape, open, parts, carries };
    for (id, places) in of.body.ids().zip(&lanes.needed) {
        writer.graph.origin = of.body[id].origin;
        for place in places {
            let part = writer.compute(id, place);
            writer.parts.insert((id, place.clone()), part);
        }
    }
    writer.graph.origin = origin;
    let results = || run.positions().zip(&lanes.results);
    let wanted = Vec::from_iter(results().map(|(result, first)| writer.wanted(result, first)));
    writer.bind_carries();
    let mut parts = writer.graph.close(open, &wanted.concat()).into_iter();
    let whole = |((result, first), wanted): (_, Vec<Wanted>)| {
        writer.joined(result, first, parts.by_ref().take(wanted.len()).collect())
    };
    results().zip(wanted).map(whole).collect()
}

struct Writer<'a> {
    graph: &'a mut Builder,
    of: &'a Loop,
    operands: &'a [Id],
    lanes: &'a [usize],
    open: OpenLoop,
    parts: FxHashMap<Part, Id>,
    /// The slot of each part of each carry.
    carries: FxHashMap<(usize, Place), Id>,
}

impl Writer<'_> {
    /// The shape of the lanes, with extent 1 along those that a part at `place` lacks.
    fn part_shape(&self, place: &Place) -> Shape {
        let extent = |(lane, &extent): (usize, &usize)| {
            if place.contains(&Along::Lanes(lane)) { extent } else { 1 }
        };
        self.lanes.iter().enumerate().map(extent).collect()
    }

    /// The part at `place` of the operand at `side`, or of each of its rows.
    fn view(&mut self, side: usize, place: &Place) -> Id {
        let steps = self.of.rows().contains(&side).then_some(self.of.count);
        let pick = |&along: &Along| match along {
            Along::At(at) => Pick::fixed(at as isize),
            Along::Lanes(lane) => Pick::whole(lane + steps.iter().len()),
        };
        let picks =
            steps.map(|_| Pick::whole(0)).into_iter().chain(place.iter().map(pick)).collect();
        let to = Shape::from_iter(steps.into_iter().chain(self.part_shape(place)));
        self.graph.view(self.operands[side], picks, &to)
    }

    fn compute(&mut self, id: Id, place: &Place) -> Id {
        let (body, node) = (&self.of.body, &self.of.body[id]);
        let x =
            Vec::from_iter(places::sources(body, id, place).iter().map(|part| self.parts[part]));
        match node.op {
            Op::Leaf(Leaf::Input(reading)) => {
                let part = self.input(reading.input, place);
                self.graph.in_float_or_wider(part, node.dtype.float)
            }
            Op::Leaf(_) => self.graph.apply(node.op.clone(), &[], &[]),
            Op::Map(map) => {
                // A 0 that the body has itself is there to make NaN of an infinity.
                let has_zero = node.operands.iter().any(|&it| body[it].op.filling() == Some(0.0));
                self.map(node, map, &x, !has_zero)
            }
            Op::Fold(Folding::Reduce(fold)) => x[1..].iter().fold(x[0], |total, &term| {
                self.map(node, Map::Binary(fold.into()), &[total, term], true)
            }),
            Op::Matmul => {
                let first = self.map(node, Map::Binary(Binary::Mul), &x[..2], true);
                x[2..].chunks(2).fold(first, |sum, pair| {
                    self.map(node, Map::MulAdd, &[pair[0], pair[1], sum], true)
                })
            }
            Op::Move(_)
            | Op::Fold(Folding::Scatter { .. })
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => x.first().copied().unwrap_or_else(|| self.graph.constant(0.0)),
        }
    }

    fn input(&mut self, side: usize, place: &Place) -> Id {
        if side < self.of.carried {
            return self.slot(side, place);
        }
        let part = self.view(side, place);
        if self.of.rows().contains(&side) {
            return self.graph.row(self.open, part);
        }
        let part = self.graph.unbroadcast(part);
        let first = Shape::from_elem(0, self.graph[part].shape.len());
        let is_single = self.graph[part].size() == 1 && !self.graph[part].dtype.is_whole();
        let number =
            is_single.then(|| self.graph.chosen_element(part, &first, &mut { MOST_VISITS }));
        number.flatten().map_or(part, |number| self.graph.constant(number))
    }

    fn slot(&mut self, carry: usize, place: &Place) -> Id {
        let (dtype, shape) = (self.of.result_type(carry), self.part_shape(place));
        let entry = self.carries.entry((carry, place.clone()));
        *entry.or_insert_with(|| self.graph.slot(self.open, dtype, &shape, &[]))
    }

    /// In a derivative, a product with a constant 0 is left out if it `may_vanish`.
    fn map(&mut self, node: &Node, map: Map, x: &[Id], may_vanish: bool) -> Id {
        let is_zero = |&id: &Id| self.graph.as_constant(id) == Some(0.0);
        let vanishes = |factors: &[Id]| {
            may_vanish && node.origin.derivative.is_some() && factors.iter().any(is_zero)
        };
        let part = match (map, x) {
            (Map::Binary(Binary::Mul), _) if vanishes(x) => self.graph.constant(0.0),
            (Map::Binary(Binary::Div), &[zero, _]) if vanishes(&[zero]) => zero,
            (Map::MulAdd, &[a, b, sum]) if vanishes(&[a, b]) => sum,
            _ => without_gaps(self.graph, node, map, x).unwrap_or_else(|| self.graph.map(map, x)),
        };
        self.graph.unbroadcast(part)
    }

    fn bind_carries(&mut self) {
        let mut carries = Vec::from_iter(std::mem::take(&mut self.carries));
        carries.sort_unstable_by_key(|&(_, slot)| slot);
        for ((carry, place), slot) in carries {
            let first = self.view(carry, &place);
            let next = self.parts[&(self.of.body.outputs[carry], place)];
            self.graph.bind(self.open, slot, Binding::Carry { first, next });
        }
    }

    /// What gives each part of a result, of which one has the place `first`.
    fn wanted(&mut self, result: usize, first: &Place) -> Vec<Wanted> {
        let id = self.of.body.outputs[result];
        let counts = places::counts(&self.of.body[id].shape, first);
        let wanted = |place: Place| match result < self.of.carried {
            true => Wanted::Last(self.slot(result, &place)),
            false => Wanted::Collected(self.graph.narrowed(self.parts[&(id, place)], self.lanes)),
        };
        places::places(first, counts).map(wanted).collect()
    }

    /// The result that has these `parts`.
    fn joined(&mut self, result: usize, first: &Place, mut parts: Vec<Id>) -> Id {
        let mut to = self.of.result_shape(result);
        let steps = to.len() - first.len();
        let counts = places::counts(&to[steps..], first);
        to[steps..].iter_mut().zip(&counts).for_each(|(extent, count)| *extent /= count);
        for part in &mut parts {
            let from = &self.graph[*part].shape;
            let pick = |lane: usize| {
                let own = first.iter().position(|&along| along == Along::Lanes(lane));
                own.filter(|_| from[steps + lane] > 1)
                    .map_or(Pick::fixed(0), |axis| Pick::whole(steps + axis))
            };
            let picks: Picks =
                (0..steps).map(Pick::whole).chain((0..self.lanes.len()).map(pick)).collect();
            *part = self.graph.view(*part, picks, &to);
        }
        join_parts(self.graph, parts, &counts, steps)
    }
}
