//! Writes each value as separate parts, one for each position along its unrolled axes.
//!
//! A part keeps the rank of its value, with extent 1 along those axes.

use super::join_parts;
use super::products::product;
use super::small_axes::{Unrolled, can_unroll};
use crate::cancel;
use crate::diagnostic::Result;
use crate::flat::index::{ravel, unravel};
use crate::flat::{Builder, Flat, Folding, Id, Kind, Map, Move, Node, Op, Operands};
use crate::graph::{Binary, Fold};
use crate::shape::{self, Pick, Picks, Shape};

pub fn unroll(flat: &Flat, unrolled: &Unrolled) -> Result<Flat> {
    let graph = Builder::new(flat.typing.clone());
    let mut unroller = Unroller { flat, unrolled, graph, forms: Vec::new() };
    for id in flat.ids() {
        unroller.graph.origin = flat[id].origin;
        let form = unroller.form(id);
        cancel::after_nodes(form.parts.len())?;
        unroller.forms.push(form);
    }
    let outputs = flat.outputs.iter().map(|&id| unroller.whole(id)).collect();
    let Unroller { graph, forms, .. } = unroller;
    Ok(flat.rebuilt(graph, outputs, |id| &forms[id.index()].parts))
}

/// A value in the new graph.
struct Form {
    /// The number of parts along each axis.
    counts: Shape,
    /// In row-major order.
    parts: Vec<Id>,
}

/// One part of a value: along each axis, its position, or `None` if it has all positions.
type Place = Vec<Option<usize>>;

struct Unroller<'a> {
    flat: &'a Flat,
    unrolled: &'a Unrolled,
    graph: Builder,
    forms: Vec<Form>,
}

/// The number of parts along each axis of a shape, if these `axes` are unrolled.
fn counts(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { shape[axis] } else { 1 }).collect()
}

fn places(counts: &[usize]) -> impl Iterator<Item = Place> {
    (0..counts.iter().product()).map(move |number| {
        let position = unravel(number, counts);
        position.into_iter().zip(counts).map(|(at, &count)| (count > 1).then_some(at)).collect()
    })
}

fn part_shape(whole: &[usize], place: &[Option<usize>]) -> Shape {
    whole.iter().zip(place).map(|(&extent, at)| if at.is_some() { 1 } else { extent }).collect()
}

/// The picks of the view that shows a part.
fn part_picks(place: &[Option<usize>]) -> Picks {
    let pick = |(axis, at): (usize, &Option<usize>)| {
        at.map_or(Pick::whole(axis), |at| Pick::fixed(at as isize))
    };
    place.iter().enumerate().map(pick).collect()
}

impl Unroller<'_> {
    fn form(&mut self, id: Id) -> Form {
        let node = &self.flat[id];
        let is_whole = |operand: &Id| self.forms[operand.index()].parts.len() == 1;
        let is_plain_view =
            matches!(node.op, Op::Move(Move::View(_))) && is_whole(&node.operands[0]);
        if !can_unroll(&node.op) || is_plain_view {
            let operands: Operands = node.operands.iter().map(|&id| self.whole(id)).collect();
            let whole = self.graph.apply(node.op.clone(), &operands, &node.shape);
            return Form { counts: counts(&node.shape, &[]), parts: vec![whole] };
        }
        let counts = counts(&node.shape, &self.unrolled[id.index()]);
        let parts = places(&counts).map(|place| self.compute(node, &place)).collect();
        Form { counts, parts }
    }

    /// The value of `id` with its parts joined.
    fn whole(&mut self, id: Id) -> Id {
        let Form { counts, parts } = &self.forms[id.index()];
        let origin = std::mem::replace(&mut self.graph.origin, self.flat[id].origin);
        let whole = join_parts(&mut self.graph, parts.clone(), counts, 0);
        self.graph.origin = origin;
        whole
    }

    /// A view of `id`. It looks at just one part if it can.
    fn view(&mut self, id: Id, picks: Picks, to: &[usize]) -> Id {
        let spans_parts = |axis: usize| picks[axis].axis.is_some_and(|along| to[along] > 1);
        if shape::long_axes(&self.forms[id.index()].counts).any(spans_parts) {
            let whole = self.whole(id);
            return self.graph.view(whole, picks, to);
        }
        let Form { counts, parts } = &self.forms[id.index()];
        let mut position = Shape::from_elem(0, counts.len());
        let mut inside = picks.clone();
        for axis in shape::long_axes(counts) {
            position[axis] = picks[axis].start as usize;
            inside[axis] = Pick::fixed(0);
        }
        self.graph.view(parts[ravel(&position, counts)], inside, to)
    }

    fn part(&mut self, id: Id, place: &[Option<usize>]) -> Id {
        self.view(id, part_picks(place), &part_shape(&self.flat[id].shape, place))
    }

    /// The part of `node` at `place`.
    fn compute(&mut self, node: &Node, place: &Place) -> Id {
        let to = part_shape(&node.shape, place);
        let part = match node.op {
            Op::Map(map) => self.map(node, map, place),
            Op::Move(Move::View(ref picks)) => {
                let outer = part_picks(place);
                let picks = picks.iter().map(|pick| pick.through(&outer)).collect();
                self.view(node.operands[0], picks, &to)
            }
            Op::Move(Move::Embed(ref picks)) => self.embed(node.operands[0], picks, place, &to),
            Op::Move(Move::Concat { axis }) => self.concat(&node.operands, axis, place),
            Op::Fold(Folding::Reduce(fold)) => self.reduce(node, fold, place, &to),
            Op::Matmul => self.matmul(node.operands[0], node.operands[1], place),
            Op::Leaf(_)
            | Op::Move(Move::Reshape | Move::Take { .. })
            | Op::Fold(Folding::Scatter { .. })
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => unreachable!("{:?} is never unrolled", node.op),
        };
        // A part that is a constant, or a part of a narrower operand, must not narrow what follows.
        let part = match node.dtype.kind {
            Kind::Float => self.graph.in_float(part, node.dtype.float),
            Kind::Mask | Kind::Exact | Kind::Whole => part,
        };
        self.graph.broadcast(part, &to)
    }

    fn map(&mut self, node: &Node, map: Map, place: &Place) -> Id {
        let flat = self.flat;
        let part = |&operand: &Id| {
            let shape = &flat[operand].shape;
            let own = shape.iter().zip(&place[place.len() - shape.len()..]);
            let own: Place = own.map(|(&extent, at)| at.filter(|_| extent > 1)).collect();
            self.part(operand, &own)
        };
        let x: Operands = node.operands.iter().map(part).collect();
        without_gaps(&mut self.graph, node, map, &x).unwrap_or_else(|| self.graph.map(map, &x))
    }

    fn embed(&mut self, operand: Id, picks: &[Pick], place: &Place, to: &[usize]) -> Id {
        let from = &self.flat[operand].shape;
        let mut inner: Place = vec![None; from.len()];
        let mut rest = picks.to_vec();
        for (pick, at) in rest.iter_mut().zip(place) {
            let Some(at) = *at else { continue };
            let count = pick.axis.map_or(1, |axis| from[axis]);
            let Some(number) = pick.landing_at(at, count) else { return self.graph.constant(0.0) };
            if let Some(axis) = pick.axis {
                inner[axis] = Some(number);
            }
            *pick = Pick::fixed(0);
        }
        let part = self.part(operand, &inner);
        self.graph.embed(part, rest, to)
    }

    fn concat(&mut self, operands: &[Id], axis: usize, place: &Place) -> Id {
        let flat = self.flat;
        let Some(at) = place[axis] else {
            let parts: Operands = operands.iter().map(|&id| self.part(id, place)).collect();
            return self.graph.concat(&parts, axis);
        };
        let (side, at) = shape::part_at(operands.iter().map(|&id| flat[id].shape[axis]), at);
        let mut inner = place.clone();
        inner[axis] = Some(at);
        self.part(operands[side], &inner)
    }

    fn reduce(&mut self, node: &Node, fold: Fold, place: &Place, to: &[usize]) -> Id {
        let operand = node.operands[0];
        let mut folded = self.unrolled[operand.index()].clone();
        folded.retain(|&mut axis| node.shape[axis] == 1);
        let counts = counts(&self.flat[operand].shape, &folded);
        let term = |along: Place| {
            let inner: Place = along.iter().zip(place).map(|(a, b)| a.or(*b)).collect();
            self.part(operand, &inner)
        };
        let mut terms: Vec<Id> = places(&counts).map(term).collect();
        if fold == Fold::Sum {
            self.pair_off(&mut terms);
        }
        let total = terms[1..]
            .iter()
            .fold(terms[0], |total, &term| self.graph.binary(fold.into(), total, term));
        self.graph.reduce(fold, total, to)
    }

    /// Terms that come twice, as those of a symmetric matrix do, are added up once and doubled.
    fn pair_off(&mut self, terms: &mut Vec<Id>) {
        let (mut single, mut double) = (Vec::new(), Vec::new());
        for term in std::mem::take(terms) {
            match single.iter().position(|&earlier| earlier == term) {
                Some(earlier) => double.push(single.remove(earlier)),
                None => single.push(term),
            }
        }
        let half = double.into_iter().reduce(|a, b| self.graph.binary(Binary::Add, a, b));
        single.extend(half.map(|half| self.graph.binary(Binary::Add, half, half)));
        *terms = single;
    }

    fn matmul(&mut self, left: Id, right: Id, place: &Place) -> Id {
        let (rows, columns) = (place.len() - 2, place.len() - 1);
        let factors = |unroller: &mut Self, depth: Option<usize>| {
            [(left, columns), (right, rows)].map(|(operand, inner)| {
                let mut place = place.clone();
                place[inner] = depth;
                unroller.part(operand, &place)
            })
        };
        if self.unrolled[left.index()].contains(&columns) {
            let [a, b] = factors(self, Some(0));
            let first = self.graph.binary(Binary::Mul, a, b);
            return (1..self.flat[left].shape[columns]).fold(first, |sum, depth| {
                let [a, b] = factors(self, Some(depth));
                self.graph.map(Map::MulAdd, &[a, b, sum])
            });
        }
        let [a, b] = factors(self, None);
        product(&mut self.graph, a, b)
    }
}

/// The gaps of embeddings, and the masks of those, have become constants. This is `map` in fewer
/// operations, if one of its operands `x` is such.
pub fn without_gaps(graph: &mut Builder, node: &Node, map: Map, x: &[Id]) -> Option<Id> {
    let (side, number) =
        (0..x.len()).rev().find_map(|side| Some((side, graph.as_constant(x[side])?)))?;
    // In a derivative a gap stands for no term at all, so it need not turn -0 into 0.
    let is_gap = number == 0.0 && node.origin.derivative.is_some();
    match (map, side) {
        (Map::Binary(Binary::Add), _) | (Map::Binary(Binary::Sub), 1) if is_gap => {
            Some(x[1 - side])
        }
        (Map::MulAdd, 2) if is_gap => Some(graph.binary(Binary::Mul, x[0], x[1])),
        (Map::And, _) if number == 0.0 => Some(graph.constant(0.0)),
        (Map::Or, _) if number != 0.0 => Some(graph.constant(1.0)),
        (Map::And | Map::Or, _) => {
            Some(x[1 - side]).filter(|&other| graph[other].dtype.kind == Kind::Mask)
        }
        _ => None,
    }
}
