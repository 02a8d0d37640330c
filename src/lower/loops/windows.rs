//! Carries a window of an array that a loop moves along, and not all of it.
//!
//! One place enters the window at the start of each step, and one leaves it at the end and is collected. So each
//! subscript stands still in it, and a step costs what it touches.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::{Primitives, fixed, rows};
use super::tracks::{Survey, Track};
use crate::diagnostic::Result;
use crate::flat::{Id, Operands};
use crate::graph::{NodeId, Op, Source};
use crate::shape::Shape;

/// Its places are counted in the direction of the steps, which subscripts do not see.
#[derive(Clone, Copy)]
pub struct Window {
    /// The written carry.
    carried: NodeId,
    axis: usize,
    is_reversed: bool,
    /// Its first place in the first step. A negative one counts from the end.
    start: isize,
    width: usize,
}

/// How some indices of a subscript become places in a window.
struct Shift {
    /// Their positions among its operands.
    sides: Range<usize>,
    /// The written steps that they no longer move with.
    steps: NodeId,
    by: isize,
}

/// What is lowered otherwise, by written node.
#[derive(Default)]
pub struct Windows {
    /// By the carry, and by each node that is the array after the loop.
    windows: FxHashMap<NodeId, Window>,
    shifts: FxHashMap<NodeId, Vec<Shift>>,
    /// The shape of the whole array, for each node that measures it.
    shapes: FxHashMap<NodeId, Shape>,
    /// The carries that hold a window, or a part of one, each with its axis.
    narrowed: FxHashSet<(NodeId, usize)>,
}

impl Windows {
    pub fn new(source: &Source, survey: &Survey, loops: &[NodeId]) -> Windows {
        let mut windows = Windows::default();
        // A loop chooses before those inside it.
        for track in loops.iter().rev().flat_map(|&of| survey.tracks(of)) {
            if !windows.narrowed.contains(&(track.carried, track.axis)) {
                windows.add(source, survey.shape(track.carried), &track);
            }
        }
        windows
    }

    fn add(&mut self, source: &Source, whole: &[usize], track: &Track) {
        let Track { carried, axis, ref accesses, .. } = *track;
        let places = || accesses.iter().flat_map(|access| access.places);
        let (Some(low), Some(high)) = (places().min(), places().max()) else { return };
        let width = low.abs_diff(high) + 1;
        // So what the first steps read of the end lies past all that they write.
        if 2 * width > whole[axis] {
            return;
        }
        let is_reversed = accesses[0].is_reversed;
        let start = if is_reversed { whole[axis] as isize - 1 - high } else { low };
        let window = Window { carried, axis, is_reversed, start, width };
        self.windows.extend(track.results.iter().chain([&carried]).map(|&id| (id, window)));
        for access in accesses {
            let (sides, steps) = (access.sides.clone(), source[carried].operands[1]);
            self.shifts.entry(access.node).or_default().push(Shift {
                sides,
                steps,
                by: access.lack - low,
            });
        }
        self.shapes.extend(track.measures.iter().map(|&id| (id, whole.into())));
        let carries = track.states.iter().filter(|&&id| source[id].op == Op::Carried);
        self.narrowed.extend(carries.map(|&id| (id, axis)));
    }

    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    pub fn narrowed(&self) -> impl Iterator<Item = NodeId> {
        self.narrowed.iter().map(|&(carried, _)| carried)
    }

    /// That of a carry, or the one that a result is put together from.
    pub fn of(&self, id: NodeId) -> Option<Window> {
        self.windows.get(&id).copied()
    }

    /// Changes the operands `x` of the written node `id` to what it needs with the windows. `values` are those of
    /// the nodes before it.
    pub fn adapt(
        &self,
        graph: &mut Primitives,
        (source, values): (&Source, &[Option<Id>]),
        id: NodeId,
        x: &mut Operands,
    ) {
        for Shift { sides, steps, by } in self.shifts.get(&id).into_iter().flatten() {
            let position = values[steps.index()].expect("a loop begins before its body");
            for index in &mut x[sides.clone()] {
                let mut place = fixed::linear(graph, *index);
                place.remove(position);
                place.constant += *by as f64;
                let place = graph.of_linear(&place);
                *index = graph.broadcast(place, &graph.shape(*index));
            }
        }
        if let Some(whole) = self.shapes.get(&id) {
            x[0] = graph.full(0.0, whole);
        }
        if source[id].op == Op::Loop {
            for side in (1..x.len()).step_by(2) {
                if let Some(window) = self.of(source[id].operands[side]) {
                    x[side + 1] = window.staying(graph, x[side + 1]);
                }
            }
        }
    }
}

impl Window {
    /// The written array before the loop.
    pub fn first(self, source: &Source) -> NodeId {
        source[self.carried].operands[0]
    }

    /// The window at the start of a step. `carried` makes a carry with the first value that it is given.
    pub fn opened(
        self,
        graph: &mut Primitives,
        [first, position]: [Id; 2],
        carried: impl FnOnce(&mut Primitives, Id) -> Id,
    ) -> Id {
        let (places, start) = self.places(graph, first);
        let held = graph.part(places, self.axis, start, self.width - 1);
        let held = carried(graph, held);
        let later =
            graph.part(places, self.axis, start + self.width - 1, rows::count(graph, position));
        let later = graph.move_axis(later, self.axis, 0);
        let entering = rows::row(graph, later, position);
        let mut to = graph.shape(first);
        to[self.axis] = 1;
        let entering = graph.reshape(entering, &to);
        let window = graph.concat(&[held, entering], self.axis);
        self.oriented(graph, window)
    }

    /// The array after the loop `of`, from what it was `first` and the `window` at the end of a step.
    pub fn closed(self, graph: &mut Primitives, first: Id, [window, of]: [Id; 2]) -> Result<Id> {
        let Window { axis, width, .. } = self;
        let (places, start) = self.places(graph, first);
        let mut row = graph.shape(first);
        let extent = row.remove(axis);
        let (in_order, staying) = (self.oriented(graph, window), self.staying(graph, window));
        let leaving = graph.part(in_order, axis, 0, 1);
        let leaving = graph.reshape(leaving, &row);
        let left = super::collected(graph, [leaving, of], false)?;
        let (count, length) = (graph[left].shape[0], graph[places].shape[axis]);
        let end = start + count + width - 1;
        let mut parts = vec![graph.part(places, axis, 0, start), graph.move_axis(left, 0, axis)];
        if width > 1 {
            parts.push(super::last(graph, &[staying, of]));
        }
        parts.push(graph.part(places, axis, end, length - end));
        let all = graph.concat(&parts, axis);
        let all = graph.part(all, axis, length - extent, extent);
        Ok(self.oriented(graph, all))
    }

    /// What the next step keeps of the `window`.
    fn staying(self, graph: &mut Primitives, window: Id) -> Id {
        let in_order = self.oriented(graph, window);
        graph.part(in_order, self.axis, 1, self.width - 1)
    }

    /// The `array` in the direction of the steps, after any places of its end that the first steps read. The
    /// window starts at the second result.
    fn places(self, graph: &mut Primitives, array: Id) -> (Id, usize) {
        let array = self.oriented(graph, array);
        let wrapped = self.start.min(0).unsigned_abs();
        let end = graph.part(array, self.axis, graph[array].shape[self.axis] - wrapped, wrapped);
        (graph.concat(&[end, array], self.axis), self.start.max(0) as usize)
    }

    fn oriented(self, graph: &mut Primitives, array: Id) -> Id {
        let extent = graph[array].shape[self.axis];
        match self.is_reversed {
            true => graph.stepped_part(array, self.axis, extent - 1, -1, extent),
            false => array,
        }
    }
}
