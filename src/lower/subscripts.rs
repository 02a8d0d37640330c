//! `x[...]` and `x[...] = values`, with NumPy's rules for slices and for arrays among them.

use super::checks::{broadcast, checked, from_either_end, shape_error};
use super::indexing::{Index, check_index};
use super::wholes::{Facts, Form};
use super::{Primitives, Wholes, fixed};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::Id;
use crate::graph::{Binary, Selector, Subscript};
use crate::shape::{Pick, Picks, Shape};

/// A selector whose fixed operands have been read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Item {
    Plain(Subscript),
    Array(Id),
    /// The places of a slice that has a fixed length, but moves.
    Moving(Id),
}

/// The part of an array that some items name: a view, from which any arrays of indices then pick.
struct Selection {
    picks: Picks,
    viewed: Shape,
    /// Each with its axis of the view.
    indices: Vec<(usize, Index)>,
    /// The axis of the result at which those of the indices start.
    place: usize,
}

/// `operands` are the array, and those of the selectors. `inputs` names the program's inputs.
pub fn read(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    selectors: &[Selector],
    operands: &[Id],
    inputs: &[String],
) -> Result<Id> {
    let x = operands[0];
    let items = items(graph, wholes, selectors, &operands[1..])?;
    let selection = Selection::new(graph, wholes, x, &items, inputs)?;
    let view = graph.view(x, selection.picks.clone(), &selection.viewed);
    let Some(index) = selection.index(graph, wholes)? else { return Ok(view) };
    let table = selection.merge(graph, view);
    index.take(graph, wholes, table, selection.place)
}

/// `operands` are the array, the values, and those of the selectors.
pub fn update(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    selectors: &[Selector],
    operands: &[Id],
    inputs: &[String],
) -> Result<Id> {
    let (x, values) = (operands[0], operands[1]);
    let items = items(graph, wholes, selectors, &operands[2..])?;
    if let [Item::Array(mask)] = *items
        && wholes.facts(graph, mask).is_some_and(|facts| facts.is_mask)
    {
        return update_by_mask(graph, x, mask, values);
    }
    let selection = Selection::new(graph, wholes, x, &items, inputs)?;
    let view = graph.view(x, selection.picks.clone(), &selection.viewed);
    let part = match selection.index(graph, wholes)? {
        None => assigned(graph, values, &selection.viewed)?,
        Some(index) => {
            let table = selection.merge(graph, view);
            let taken = index.taken_shape(graph, &graph[table].shape, selection.place)?;
            let values = assigned(graph, values, &taken)?;
            if taken.contains(&0) {
                return Ok(x);
            }
            let updated = index.put(graph, wholes, table, values, selection.place)?;
            selection.unmerge(graph, updated)
        }
    };
    if graph[part].size() == 0 {
        return Ok(x);
    }
    let (whole, ones) = (graph.shape(x), graph.full(1.0, &selection.viewed));
    let [is_inside, placed] =
        [ones, part].map(|it| graph.embed(it, selection.picks.clone(), &whole));
    Ok(graph.select(is_inside, placed, x))
}

/// `values` in the shape `to`. As in NumPy, they may have more leading axes, of extent 1.
fn assigned(graph: &mut Primitives, mut values: Id, to: &[usize]) -> Result<Id> {
    let shape = graph.shape(values);
    let (leading, rest) = shape.split_at(shape.len().saturating_sub(to.len()));
    if leading.iter().all(|&extent| extent == 1) {
        values = graph.reshape(values, rest);
    }
    broadcast(graph, values, "the value", to, "what it is assigned to")
}

/// The mask covers the first axes of `x`, and the values the others.
fn update_by_mask(graph: &mut Primitives, x: Id, mask: Id, values: Id) -> Result<Id> {
    let (whole, mut covered) = (graph.shape(x), graph.shape(mask));
    let Some(rest) = whole.strip_prefix(&covered[..]) else {
        return Err(shape_error(format!(
            "a mask of shape {covered:?} does not fit shape {whole:?}"
        )));
    };
    let values = assigned(graph, values, rest)
        .map_err(|error| error.help("write `where(mask, values, x)`"))?;
    covered.resize(whole.len(), 1);
    let mask = graph.reshape(mask, &covered);
    Ok(graph.select(mask, values, x))
}

fn items(
    graph: &mut Primitives,
    wholes: &mut Wholes,
    selectors: &[Selector],
    mut operands: &[Id],
) -> Result<Vec<Item>> {
    let is_plain = |facts: Facts| !facts.is_mask && facts.form != Form::Inexact;
    let mut items = Vec::new();
    for &selector in selectors {
        let (own, later) = operands.split_at(selector.arity());
        operands = later;
        items.push(match selector {
            Selector::Constant(subscript) => Item::Plain(subscript),
            Selector::BETWEEN if let Some(places) = moving_slice(graph, own[0], own[1]) => {
                Item::Moving(places)
            }
            Selector::Slice { is_given } => Item::Plain(fixed_slice(graph, is_given, own)?),
            Selector::Operand => match fixed::scalar(graph, own[0]) {
                Some(number) if wholes.facts(graph, own[0]).is_none_or(is_plain) => {
                    Item::Plain(Subscript::Element(fixed::as_whole(number, "a subscript")?))
                }
                _ => Item::Array(own[0]),
            },
        });
    }
    Ok(items)
}

/// The places from `start` to `stop`, if those are not fixed but their distance is.
fn moving_slice(graph: &mut Primitives, start: Id, stop: Id) -> Option<Id> {
    let moves = graph[start].shape.is_empty() && fixed::scalar(graph, start).is_none();
    let distance = fixed::linear(graph, stop).plus(-1.0, fixed::linear(graph, start));
    let length = distance.as_constant().filter(|_| moves && graph[stop].shape.is_empty())?;
    let offsets = graph.positions(length.max(0.0) as usize, 0, 1);
    Some(graph.binary(Binary::Add, start, offsets))
}

/// Refuses a moving slice that Python would cut short at an end of an axis of this `extent`, or that stands beside arrays.
fn check_moving_slice(
    graph: &Primitives,
    wholes: &mut Wholes,
    (places, extent): (Id, usize),
    items: &[Item],
) -> Result<()> {
    let inside = Facts::between(0.0, extent as f64 - 1.0);
    let has_axes = |item: &&Item| match **item {
        Item::Array(numbers) | Item::Moving(numbers) => !graph[numbers].shape.is_empty(),
        Item::Plain(_) => false,
    };
    let message = if items.iter().filter(has_axes).count() > 1 {
        "a slice that moves cannot stand beside another, or beside an array of indices".to_owned()
    } else if graph[places].size() > 0
        && !wholes.facts(graph, places).is_some_and(|it| it.lies_in(inside))
    {
        format!(
            "a slice that moves must be sure to stay inside its axis, which has {extent} places"
        )
    } else {
        return Ok(());
    };
    Err(shape_error(message).help("`x[start + arange(length)]` has each index checked as it runs"))
}

fn fixed_slice(graph: &Primitives, is_given: [bool; 3], operands: &[Id]) -> Result<Subscript> {
    let mut parts = operands.iter().map(|&x| fixed::whole(graph, x, "each part of a slice"));
    let [start, stop, step] =
        is_given.map(|is_given| is_given.then(|| parts.next()).flatten().transpose());
    match step?.unwrap_or(1) {
        0 => Err(Error::new(ErrorKind::Program, "the step of a slice cannot be 0")),
        step => Ok(Subscript::Slice { start: start?, stop: stop?, step }),
    }
}

impl Selection {
    fn new(
        graph: &Primitives,
        wholes: &mut Wholes,
        x: Id,
        items: &[Item],
        inputs: &[String],
    ) -> Result<Selection> {
        let from = &graph[x].shape;
        let left_over = left_over(items, from)?;
        let mut selection =
            Selection { picks: Picks::new(), viewed: Shape::new(), indices: Vec::new(), place: 0 };
        let ellipsis = Item::Plain(Subscript::Ellipsis);
        for &item in items.iter().chain((!items.contains(&ellipsis)).then_some(&ellipsis)) {
            let axis = selection.picks.len();
            match item {
                Item::Plain(Subscript::NewAxis) => selection.viewed.push(1),
                Item::Plain(Subscript::Ellipsis) => from[axis..][..left_over]
                    .iter()
                    .for_each(|&extent| selection.keep(0, 1, extent)),
                Item::Plain(Subscript::Element(position)) => {
                    selection.picks.push(element(position, axis, from)?)
                }
                Item::Plain(Subscript::Slice { start, stop, step }) => {
                    let (start, length) = slice(start, stop, step, from[axis]);
                    selection.keep(start, if length > 1 { step } else { 1 }, length);
                }
                Item::Array(numbers) | Item::Moving(numbers) => {
                    check_index(graph, wholes, numbers, inputs)?;
                    if item == Item::Moving(numbers) {
                        check_moving_slice(graph, wholes, (numbers, from[axis]), items)?;
                        // Its axis stays where that of a slice would.
                        selection.place = selection.viewed.len() - selection.indices.len();
                    }
                    selection
                        .indices
                        .push((selection.viewed.len(), Index::new(graph, numbers, from, axis)?));
                    selection.keep(0, 1, from[axis]);
                }
            }
        }
        if let Some(&(first, _)) = selection.indices.first().filter(|_| are_together(items)) {
            selection.place = first;
        }
        checked(selection.viewed.clone()).map(|_| selection)
    }

    fn keep(&mut self, start: isize, step: isize, length: usize) {
        self.picks.push(Pick { axis: Some(self.viewed.len()), start, step });
        self.viewed.push(length);
    }

    /// The index along the merged axis, if there are any arrays.
    fn index(&self, graph: &mut Primitives, wholes: &mut Wholes) -> Result<Option<Index>> {
        let indices: Vec<Index> = self.indices.iter().map(|&(_, index)| index).collect();
        (!indices.is_empty()).then(|| Index::merged(graph, wholes, &indices)).transpose()
    }

    /// The axes of the view, with those that have indices side by side at their place.
    fn order(&self) -> Vec<usize> {
        let indexed: Vec<usize> = self.indices.iter().map(|&(axis, _)| axis).collect();
        let mut order: Vec<usize> =
            (0..self.viewed.len()).filter(|axis| !indexed.contains(axis)).collect();
        order.splice(self.place..self.place, indexed);
        order
    }

    /// The view, with one axis for all that have indices.
    fn merge(&self, graph: &mut Primitives, view: Id) -> Id {
        let ordered = graph.transpose(view, &self.order());
        let mut shape = graph[ordered].shape.to_vec();
        let merged = self.indices.iter().map(|(_, index)| index.extent).product();
        shape.splice(self.place..self.place + self.indices.len(), [merged]);
        graph.reshape(ordered, &shape)
    }

    fn unmerge(&self, graph: &mut Primitives, table: Id) -> Id {
        let order = self.order();
        let ordered =
            graph.reshape(table, &Shape::from_iter(order.iter().map(|&axis| self.viewed[axis])));
        let mut inverse: Vec<usize> = (0..order.len()).collect();
        inverse.sort_unstable_by_key(|&position| order[position]);
        graph.transpose(ordered, &inverse)
    }
}

/// How many axes of this shape no item names.
fn left_over(items: &[Item], shape: &[usize]) -> Result<usize> {
    let count = |subscript| items.iter().filter(|&&item| item == Item::Plain(subscript)).count();
    let used = items.len() - count(Subscript::NewAxis) - count(Subscript::Ellipsis);
    let too_many = || shape_error(format!("{used} subscripts are too many for shape {shape:?}"));
    let left_over = shape.len().checked_sub(used).ok_or_else(too_many)?;
    if count(Subscript::Ellipsis) > 1 {
        return Err(Error::new(ErrorKind::Program, "a subscript can hold only one `...`"));
    }
    Ok(left_over)
}

/// Whether nothing stands between the arrays and the single positions. Their axes go first if anything does.
fn are_together(items: &[Item]) -> bool {
    let picks = |item: &Item| matches!(item, Item::Array(_) | Item::Plain(Subscript::Element(_)));
    let groups = items.chunk_by(|a, b| picks(a) == picks(b)).filter(|group| picks(&group[0]));
    groups.count() == 1 && !items.iter().any(|item| matches!(item, Item::Moving(_)))
}

fn element(position: isize, axis: usize, shape: &[usize]) -> Result<Pick> {
    let Some(found) = from_either_end(position, shape[axis]) else {
        let message =
            format!("index {position} is out of range for axis {axis} of shape {shape:?}");
        return Err(shape_error(message));
    };
    Ok(Pick::fixed(found as isize))
}

/// The start and length of a slice of an axis, as Python clamps them. `step` is not 0.
fn slice(start: Option<isize>, stop: Option<isize>, step: isize, extent: usize) -> (isize, usize) {
    let extent = extent as isize;
    let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
    let clamp = |bound: isize| (if bound < 0 { bound + extent } else { bound }).clamp(low, high);
    let start = start.map_or(if step > 0 { low } else { high }, clamp);
    let stop = stop.map_or(if step > 0 { high } else { low }, clamp);
    let span = ((stop - start) * step.signum()).max(0) as usize;
    (start, span.div_ceil(step.unsigned_abs()))
}
