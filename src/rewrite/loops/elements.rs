//! Writes the body of a loop as pointwise operations on separate values, each of which has only lanes.

use super::super::unroll::without_gaps;
use super::lanes::Lanes;
use crate::flat::index::{picked, ravel, unravel};
use crate::flat::loops::{Binding, Loop, OpenLoop, Run, Wanted};
use crate::flat::{Builder, Folding, Id, Leaf, Map, Move, Node, Op, Operands};
use crate::graph::Binary;
use crate::shape::{self, Pick, Picks, Shape};

/// The most nodes that are visited to find that an element of an operand is a constant.
const MOST_VISITS: usize = 32;

/// The results of `run` that have nodes.
pub fn write_out(graph: &mut Builder, run: &Run, operands: &[Id], lanes: &Lanes) -> Vec<Id> {
    let of: &Loop = &run.of;
    let (origin, open) = (graph.origin, graph.begin_like(of));
    let mut writer = Writer { graph, of, operands, lanes, open, parts: Vec::new() };
    for id in of.body.ids() {
        writer.graph.origin = of.body[id].origin;
        let parts = writer.positions(id).map(|position| writer.compute(id, &position)).collect();
        writer.parts.push(parts);
    }
    writer.graph.origin = origin;
    let carries = Vec::from_iter((0..of.carried).map(|carry| writer.bind_carry(carry)));
    let of_result = |result: usize| match carries.get(result) {
        Some((_, slots)) => slots.iter().map(|&slot| Wanted::Last(slot)).collect(),
        None => writer.collected(result),
    };
    let wanted: Vec<Vec<Wanted>> = run.positions().map(of_result).collect();
    let mut parts = writer.graph.close(open, &wanted.concat()).into_iter();
    let whole = |(result, wanted): (usize, Vec<Wanted>)| {
        let like = carries.get(result).map_or(of.body.outputs[result], |&(like, _)| like);
        writer.joined(like, result >= of.carried, parts.by_ref().take(wanted.len()).collect())
    };
    run.positions().zip(wanted).map(whole).collect()
}

struct Writer<'a> {
    graph: &'a mut Builder,
    of: &'a Loop,
    operands: &'a [Id],
    lanes: &'a Lanes,
    open: OpenLoop,
    /// The separate values of each node of the body so far, in row-major order.
    parts: Vec<Vec<Id>>,
}

impl Writer<'_> {
    /// The position of each part of a node. It is 0 along the lanes.
    fn positions(&self, id: Id) -> impl Iterator<Item = Shape> + use<> {
        let counts = self.lanes.counts(&self.of.body, id);
        (0..counts.iter().product()).map(move |number| unravel(number, &counts))
    }

    /// The part of `id` that is broadcast to `position`.
    fn part(&self, id: Id, position: &[usize]) -> Id {
        let counts = self.lanes.counts(&self.of.body, id);
        let own = position[position.len() - counts.len()..].iter().zip(&counts);
        let own = Shape::from_iter(own.map(|(&at, &count)| if count == 1 { 0 } else { at }));
        self.parts[id.index()][ravel(&own, &counts)]
    }

    /// The shape of a part of `id`: that of the lanes, with extent 1 along those that it lacks.
    fn part_shape(&self, id: Id) -> Shape {
        let mut shape = Shape::from_elem(1, self.lanes.shape.len());
        self.lanes.axes[id.index()]
            .iter()
            .flatten()
            .for_each(|&lane| shape[lane] = self.lanes.shape[lane]);
        shape
    }

    /// The part at `position` of `array`, which has the axes of the node `like`, after any for the `steps`.
    fn view(&mut self, array: Id, like: Id, position: &[usize], steps: Option<usize>) -> Id {
        let shift = usize::from(steps.is_some());
        let pick = |(lane, &at): (&Option<usize>, &usize)| {
            lane.map_or(Pick::fixed(at as isize), |lane| Pick::whole(lane + shift))
        };
        let own = self.lanes.axes[like.index()].iter().zip(position).map(pick);
        let picks = steps.map(|_| Pick::whole(0)).into_iter().chain(own).collect();
        let to = Shape::from_iter(steps.into_iter().chain(self.part_shape(like)));
        self.graph.view(array, picks, &to)
    }

    fn compute(&mut self, id: Id, position: &Shape) -> Id {
        let body = &self.of.body;
        let node @ Node { operands: x, .. } = &body[id];
        match node.op {
            Op::Leaf(Leaf::Input(reading)) => self.input(id, reading.input, position),
            Op::Leaf(_) => self.graph.apply(node.op.clone(), &[], &[]),
            Op::Map(map) => {
                let parts: Operands =
                    x.iter().map(|&operand| self.part(operand, position)).collect();
                // A 0 that the body has itself is there to make NaN of an infinity.
                let has_zero = x.iter().any(|&operand| body[operand].op.filling() == Some(0.0));
                self.map(node, map, &parts, !has_zero)
            }
            Op::Move(Move::View(ref picks)) => self.part(x[0], &picked(picks, position)),
            Op::Move(Move::Embed(ref picks)) => {
                let found = self.positions(x[0]).find(|inner| picked(picks, inner) == *position);
                found
                    .map(|inner| self.part(x[0], &inner))
                    .unwrap_or_else(|| self.graph.constant(0.0))
            }
            Op::Move(Move::Reshape) => {
                self.parts[x[0].index()][ravel(position, &self.lanes.counts(body, id))]
            }
            Op::Move(Move::Concat { axis }) => {
                let (mut inner, mut side) = (position.clone(), 0);
                while let Some(further) = inner[axis].checked_sub(body[x[side]].shape[axis]) {
                    (inner[axis], side) = (further, side + 1);
                }
                self.part(x[side], &inner)
            }
            Op::Fold(Folding::Reduce(fold)) => self.reduce(node, fold.into(), position),
            Op::Matmul => self.matmul(node, position),
            Op::Move(Move::Take { .. })
            | Op::Fold(Folding::Scatter { .. })
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => {
                unreachable!("the body is plain")
            }
        }
    }

    fn input(&mut self, id: Id, side: usize, position: &[usize]) -> Id {
        let (of, operand) = (self.of, self.operands[side]);
        let part = if side < of.carried {
            self.graph.slot(self.open, of.result_type(side), &self.part_shape(id), &[])
        } else if of.rows().contains(&side) {
            let rows = self.view(operand, id, position, Some(of.count));
            self.graph.row(self.open, rows)
        } else {
            let part = self.view(operand, id, position, None);
            let part = self.graph.unbroadcast(part);
            let first = Shape::from_elem(0, self.graph[part].shape.len());
            let is_single = self.graph[part].size() == 1 && !self.graph[part].dtype.is_whole();
            let number =
                is_single.then(|| self.graph.chosen_element(part, &first, &mut { MOST_VISITS }));
            number.flatten().map_or(part, |number| self.graph.constant(number))
        };
        self.graph.in_float_or_wider(part, of.body[id].dtype.float)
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

    fn reduce(&mut self, node: &Node, combine: Binary, position: &[usize]) -> Id {
        let operand = node.operands[0];
        let is_term = |inner: &Shape| {
            (0..inner.len()).all(|axis| node.shape[axis] == 1 || inner[axis] == position[axis])
        };
        let terms = self.positions(operand).filter(is_term);
        let terms = Vec::from_iter(terms.map(|inner| self.part(operand, &inner)));
        terms[1..].iter().fold(terms[0], |total, &term| {
            self.map(node, Map::Binary(combine), &[total, term], true)
        })
    }

    fn matmul(&mut self, node: &Node, position: &Shape) -> Id {
        let last = position.len() - 1;
        let mut total = None;
        for depth in 0..self.of.body[node.operands[0]].shape[last] {
            let [a, b] = [0, 1].map(|side| {
                let mut inner = position.clone();
                inner[last - side] = depth;
                self.part(node.operands[side], &inner)
            });
            total = Some(match total {
                Some(total) => self.map(node, Map::MulAdd, &[a, b, total], true),
                None => self.map(node, Map::Binary(Binary::Mul), &[a, b], true),
            });
        }
        total.expect("a matmul has a depth")
    }

    /// Binds the parts of a carry. It gives a node that has its axes, and their slots.
    fn bind_carry(&mut self, carry: usize) -> (Id, Vec<Id>) {
        let (body, of) = (&self.of.body, self.of);
        let input =
            body.ids().find(|&id| body[id].op.reading().is_some_and(|it| it.input == carry));
        let like = input.unwrap_or(body.outputs[carry]);
        let positions = self.positions(like);
        let bind = |position: Shape| {
            let slot = match input {
                Some(input) => self.part(input, &position),
                None => {
                    self.graph.slot(self.open, of.result_type(carry), &self.part_shape(like), &[])
                }
            };
            let first = self.view(self.operands[carry], like, &position, None);
            let next = self.part(body.outputs[carry], &position);
            self.graph.bind(self.open, slot, Binding::Carry { first, next });
            slot
        };
        (like, positions.map(bind).collect())
    }

    fn collected(&mut self, result: usize) -> Vec<Wanted> {
        let parts = self.parts[self.of.body.outputs[result].index()].clone();
        parts
            .into_iter()
            .map(|part| Wanted::Collected(self.graph.narrowed(part, &self.lanes.shape)))
            .collect()
    }

    /// The array with the axes of `like` that has these `parts`. If it `has_steps`, an axis for those is first.
    fn joined(&mut self, like: Id, has_steps: bool, mut parts: Vec<Id>) -> Id {
        let (shift, counts) = (usize::from(has_steps), self.lanes.counts(&self.of.body, like));
        let mut to = Shape::from_iter(has_steps.then_some(self.of.count));
        to.extend(
            self.of.body[like].shape.iter().zip(&counts).map(|(extent, count)| extent / count),
        );
        for part in &mut parts {
            let from = &self.graph[*part].shape;
            let mut picks: Picks = shape::aligned(&from[..shift], shift);
            for lane in 0..self.lanes.shape.len() {
                let own = self.lanes.axes[like.index()].iter().position(|&it| it == Some(lane));
                let own = own.filter(|_| from[lane + shift] > 1);
                picks.push(own.map_or(Pick::fixed(0), |axis| Pick::whole(axis + shift)));
            }
            *part = self.graph.view(*part, picks, &to);
        }
        for axis in shape::long_axes(&counts).collect::<Shape>().into_iter().rev() {
            parts = parts
                .chunks(counts[axis])
                .map(|line| self.graph.concat(line, axis + shift))
                .collect();
        }
        parts[0]
    }
}
