//! The written operations that go by arrays of indices.

use smallvec::smallvec;

use super::checks::{
    axis_of, broadcast, broadcast_shape, check_indexed_extent, checked, shape_error,
};
use super::wholes::Facts;
use super::{Primitives, Wholes};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::{Folding, Id, Leaf, Move, Op, Reading, Routine};
use crate::graph::{Binary, Comparison};
use crate::shape::Shape;

/// Refuses an index that does not hold whole numbers. `inputs` names the program's inputs.
pub fn check_index(
    graph: &Primitives,
    wholes: &mut Wholes,
    index: Id,
    inputs: &[String],
) -> Result<()> {
    let facts = wholes.facts(graph, index);
    if facts.is_some_and(|facts| !facts.is_mask) || graph[index].size() == 0 {
        return Ok(());
    }
    let help = match facts {
        Some(_) => "a mask cannot decide a shape; choose by it with `where(mask, a, b)`",
        None => "`astype(x, int64)` drops the fraction of a float",
    };
    let error = match input_beneath(graph, index) {
        Some(reading) => Error::new(
            ErrorKind::Index,
            format!("the index `{}` must be an array of integers", inputs[reading.input]),
        ),
        None => Error::new(ErrorKind::Program, "an index must be made of integers"),
    };
    Err(error.help(help))
}

/// The input that `id` looks at, unless `id` is computed.
pub fn input_beneath(graph: &Primitives, mut id: Id) -> Option<Reading> {
    while graph[id].op.keeps_dtype() {
        id = graph[id].operands[0];
    }
    graph[id].op.reading()
}

/// An array of whole numbers that name positions along an axis of an array.
#[derive(Clone, Copy)]
pub struct Index {
    pub numbers: Id,
    /// The axis as the user counts it, for an error to name.
    pub axis: usize,
    pub extent: usize,
    /// As in [`Routine::Check`].
    aligned: usize,
}

impl Index {
    pub fn new(graph: &Primitives, numbers: Id, shape: &[usize], axis: usize) -> Result<Index> {
        if shape[axis] == 0 && graph[numbers].size() > 0 {
            let message = format!("every index is out of range for axis {axis} of shape {shape:?}");
            return Err(Error::new(ErrorKind::Index, message));
        }
        check_indexed_extent(shape[axis])?;
        Ok(Index { numbers, axis, extent: shape[axis], aligned: 0 })
    }

    /// The one index that stands for several along neighbouring axes, once those are merged.
    pub fn merged(graph: &mut Primitives, wholes: &mut Wholes, indices: &[Index]) -> Result<Index> {
        let [first, rest @ ..] = indices else { unreachable!("there is an index to merge") };
        let shape =
            broadcast_shape(graph, &Vec::from_iter(indices.iter().map(|index| index.numbers)))?;
        let is_aligned = |&(axis, index): &(usize, &Index)| index.counts_along(graph, axis, &shape);
        let aligned = indices.iter().enumerate().take_while(is_aligned).count();
        if rest.is_empty() {
            return Ok(Index { aligned, ..*first });
        }
        let mut merged = Index { numbers: first.in_range(graph, wholes), aligned, ..*first };
        for index in rest {
            let extent = graph.parameter(index.extent as f64);
            let start = graph.binary(Binary::Mul, merged.numbers, extent);
            let place = index.in_range(graph, wholes);
            merged.numbers = graph.binary(Binary::Add, start, place);
            merged.extent *= index.extent;
        }
        check_indexed_extent(merged.extent).map(|()| merged)
    }

    /// Whether it names every place in turn along `axis` of the `shape` that it broadcasts to.
    fn counts_along(self, graph: &Primitives, axis: usize, shape: &[usize]) -> bool {
        if shape.get(axis) != Some(&self.extent) {
            return false;
        }
        let node = &graph[self.numbers];
        let line = if node.is_unit_view(&graph.nodes) { &graph[node.operands[0]] } else { node };
        let along = node.shape.iter().nth_back(shape.len() - 1 - axis);
        self.extent == 1 || (line.op == Op::Leaf(Leaf::Positions) && along == Some(&self.extent))
    }

    /// The places that it names, none of them negative.
    fn in_range(self, graph: &mut Primitives, wholes: &mut Wholes) -> Id {
        let range = Facts::between(0.0, self.extent as f64 - 1.0);
        let is_sure =
            wholes.facts(graph, self.numbers).is_some_and(|it| it.lies_in(range) && !it.may_be_nan);
        if is_sure { self.numbers } else { self.checked(graph, wholes) }
    }

    fn checked(self, graph: &mut Primitives, wholes: &mut Wholes) -> Id {
        let exact = wholes.for_index(graph, self.numbers);
        let Index { numbers, axis, extent, aligned } = self;
        graph.routine(Routine::Check { axis, extent, aligned }, &[exact], &graph.shape(numbers))
    }

    /// The operand of a `Take`, a `Scatter` or a `Chain`. An input is checked before anything runs.
    fn operand(self, graph: &mut Primitives, wholes: &mut Wholes) -> Id {
        if graph[self.numbers].size() > 0 && input_beneath(graph, self.numbers).is_some() {
            let twin = wholes.twin(graph, self.numbers);
            if input_beneath(graph, twin).is_some() {
                return twin;
            }
        }
        self.checked(graph, wholes)
    }

    /// The shape of what it picks along `axis` of an array of this `shape`.
    pub fn taken_shape(self, graph: &Primitives, shape: &[usize], axis: usize) -> Result<Shape> {
        checked([&shape[..axis], &graph[self.numbers].shape, &shape[axis + 1..]].concat().into())
    }

    pub fn take(
        self,
        graph: &mut Primitives,
        wholes: &mut Wholes,
        x: Id,
        axis: usize,
    ) -> Result<Id> {
        let taken = self.taken_shape(graph, &graph[x].shape, axis)?;
        let index = self.operand(graph, wholes);
        Ok(graph.node(Op::Move(Move::Take { axis }), smallvec![x, index], taken))
    }

    /// `x` with `values`, which have the shape of what it picks, at its places. The last of equals wins.
    pub fn put(
        self,
        graph: &mut Primitives,
        wholes: &mut Wholes,
        x: Id,
        values: Id,
        axis: usize,
    ) -> Result<Id> {
        let count = graph[self.numbers].size();
        check_indexed_extent(count)?;
        let (places, chain) =
            (self.operand(graph, wholes), Routine::Chain { axis: self.axis, extent: self.extent });
        let chains = graph.routine(chain, &[places], &[self.extent + count]);
        let winners = graph.part(chains, 0, 0, self.extent);

        let mut listed = graph.shape(x);
        listed[axis] = count;
        let values = graph.reshape(values, &listed);
        // A place that none names takes the last value, and then does not use it.
        let numbers = graph.with_number(Binary::Add, -1.0, winners);
        let mut runs = Shape::from_slice(&graph[self.numbers].shape[..self.aligned]);
        runs.push(self.extent / runs.iter().product::<usize>().max(1));
        let numbers = graph.reshape(numbers, &runs);
        let chosen =
            Index { numbers, axis, extent: count, ..self }.take(graph, wholes, values, axis)?;
        let chosen = graph.reshape(chosen, &graph.shape(x));

        let mut column = Shape::from_elem(1, listed.len());
        column[axis] = self.extent;
        let (winners, zero) = (graph.reshape(winners, &column), graph.constant(0.0));
        let is_named = graph.compare(Comparison::NotEqual, winners, zero);
        Ok(graph.select(is_named, chosen, x))
    }
}

pub fn take(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    x: Id,
    index: Id,
    axis: isize,
) -> Result<Id> {
    let axis = axis_of(axis, &graph[x].shape)?;
    Index::new(graph, index, &graph[x].shape, axis)?.take(graph, wholes, x, axis)
}

pub fn take_along_axis(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    x: Id,
    index: Id,
    axis: isize,
) -> Result<Id> {
    let (from, given) = (graph.shape(x), graph.shape(index));
    let axis = axis_of(axis, &from)?;
    let fits = |other: usize| {
        other == axis || given[other] == from[other] || given[other].min(from[other]) == 1
    };
    if given.len() != from.len() || !(0..from.len()).all(fits) {
        let message =
            format!("an index of shape {given:?} does not fit shape {from:?} along axis {axis}");
        return Err(shape_error(message));
    }
    let mut indices = Vec::new();
    for (other, &extent) in from.iter().enumerate() {
        let numbers =
            if other == axis { index } else { graph.positions(extent, other, from.len()) };
        indices.push(Index::new(graph, numbers, &from, other)?);
    }
    let line = graph.reshape(x, &[graph[x].size()]);
    Index::merged(graph, wholes, &indices)?.take(graph, wholes, line, 0)
}

pub fn index_add(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    [x, index, values]: [Id; 3],
    axis: isize,
) -> Result<Id> {
    let to = graph.shape(x);
    let axis = axis_of(axis, &to)?;
    let index = Index::new(graph, index, &to, axis)?;
    let taken = index.taken_shape(graph, &to, axis)?;
    let values = broadcast(graph, values, "`values`", &taken, "what `index` picks")?;
    if taken.contains(&0) {
        return Ok(x);
    }
    let (values, index) = (graph.promoted(values, &[x]), index.operand(graph, wholes));
    let added = graph.node(Op::Fold(Folding::Scatter { axis }), smallvec![values, index], to);
    Ok(graph.binary(Binary::Add, x, added))
}
