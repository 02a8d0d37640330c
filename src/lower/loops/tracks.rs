//! Finds the carried arrays that a loop moves along, as in `y[t] = f(y[t - 1])`.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::{Primitives, Wholes, fixed, rows};
use crate::flat::Id;
use crate::graph::{NodeId, Op, Selector, Source, Subscript};

/// A carried array, of which each step uses only a few places near its counter.
pub struct Track {
    pub carried: NodeId,
    pub axis: usize,
    /// Every subscript of it.
    pub accesses: Vec<Access>,
    /// The array in all its states within the loop.
    pub states: FxHashSet<NodeId>,
    /// The nodes that only measure one of those.
    pub measures: Vec<NodeId>,
    /// The nodes that are the array after the loop.
    pub results: Vec<NodeId>,
}

pub struct Access {
    pub node: NodeId,
    /// The positions among its operands of its index, or of both ends of its slice.
    pub sides: Range<usize>,
    /// The steps go down the axis.
    pub is_reversed: bool,
    /// The least and the greatest place that it may use in the first step.
    pub places: [isize; 2],
    /// What its index lacks of those, if it counts from the end.
    pub lack: isize,
}

/// A written graph that has been lowered.
pub struct Survey<'a> {
    source: &'a Source,
    graph: &'a Primitives,
    wholes: &'a Wholes,
    values: &'a [Option<Id>],
    is_variable: &'a [bool],
    /// The users of each node that is carried or made of one by updates.
    users: FxHashMap<NodeId, Vec<NodeId>>,
}

impl<'a> Survey<'a> {
    pub fn new(
        source: &'a Source,
        graph: &'a Primitives,
        wholes: &'a mut Wholes,
        values: &'a [Option<Id>],
        is_variable: &'a [bool],
    ) -> Self {
        let mut users: FxHashMap<NodeId, Vec<NodeId>> = FxHashMap::default();
        for id in source.ids().filter(|id| values[id.index()].is_some()) {
            let node = &source[id];
            for operand in &node.operands {
                users.entry(*operand).and_modify(|users| users.push(id));
            }
            if node.op == Op::Carried || is_state(&node.op) && users.contains_key(&node.operands[0])
            {
                users.insert(id, Vec::new());
            }
        }
        wholes.learn_all(graph);
        Survey { source, graph, wholes, values, is_variable, users }
    }

    /// The tracks of the written loop `of`.
    pub fn tracks(&self, of: NodeId) -> impl Iterator<Item = Track> {
        let pairs = self.source[of].carries();
        pairs.iter().filter_map(move |&[carried, next]| self.track(of, carried, next))
    }

    pub fn shape(&self, id: NodeId) -> &[usize] {
        self.values[id.index()].map_or(&[], |id| &self.graph[id].shape)
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "any other use needs the whole array")]
    fn track(&self, of: NodeId, carried: NodeId, next: NodeId) -> Option<Track> {
        let states = self.states(of, carried).filter(|states| states.contains(&next))?;
        let mut users = Vec::from_iter(states.iter().flat_map(|state| &self.users[state]).copied());
        users.sort_unstable();
        users.dedup();
        let (mut subscripts, mut measures, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for id in users {
            let node = &self.source[id];
            let has = |side: usize| node.operands.get(side).is_some_and(|it| states.contains(it));
            let is_only_first = (1..node.operands.len()).all(|side| !has(side));
            match node.op {
                Op::Subscript(_) | Op::Update(_) if is_only_first => subscripts.push(id),
                Op::Measure(_) => measures.push(id),
                Op::Last if node.operands[..2] == [next, of] && is_only_first => results.push(id),
                Op::Loop
                    if (1..node.operands.len())
                        .step_by(2)
                        .all(|side| has(side) == has(side + 1)) => {}
                Op::Copy | Op::Carried if states.contains(&id) => {}
                Op::Last if states.contains(&id) && node.operands.len() == 3 && has(2) => {}
                _ => return None,
            }
        }
        let position = self.values[self.source[of].operands[0].index()]?;
        let along = |axis: usize| {
            let accesses = subscripts.iter().map(|&node| self.access(node, axis, position));
            let accesses: Vec<Access> = accesses.collect::<Option<_>>()?;
            let is_reversed = accesses.first()?.is_reversed;
            accesses.iter().all(|it| it.is_reversed == is_reversed).then_some((axis, accesses))
        };
        let (axis, accesses) = (0..self.shape(carried).len()).find_map(along)?;
        Some(Track { carried, axis, accesses, states, measures, results })
    }

    /// What `carried` becomes in the loop `of`, unless that is an output or the variable of a derivative, or grows.
    fn states(&self, of: NodeId, carried: NodeId) -> Option<FxHashSet<NodeId>> {
        let (mut states, mut pending) = (FxHashSet::default(), vec![carried]);
        while let Some(state) = pending.pop() {
            let is_output = self.source.outputs.iter().any(|&(_, output)| output == state);
            if is_output
                || self.is_variable[state.index()]
                || self.shape(state) != self.shape(carried)
            {
                return None;
            }
            let follows = |&&user: &&NodeId| {
                user < of
                    && is_state(&self.source[user].op)
                    && self.source[user].operands[0] == state
            };
            if states.insert(state) {
                pending.extend(self.users.get(&state)?.iter().filter(follows));
            }
        }
        Some(states)
    }

    /// That of the subscript `node`, if each step moves it by one place along `axis`, and it stays inside.
    fn access(&self, node: NodeId, axis: usize, position: Id) -> Option<Access> {
        let written = &self.source[node];
        let shape = self.shape(written.operands[0]);
        let sides = sides_along(&written.op, axis, shape.len())?;
        let (step, [low, _]) = self.motion(written.operands[sides.start], position)?;
        let (_, [_, high]) = self.motion(written.operands[sides.end - 1], position)?;
        let high = high - (sides.len() - 1) as f64;
        let travel = step * rows::count(self.graph, position).checked_sub(1)? as f64;
        let (least, greatest) = (low + travel.min(0.0), high + travel.max(0.0));
        let extent = shape[axis] as f64;
        let lack = if greatest < 0.0 { extent } else { 0.0 };
        // The first steps may read the end of the array, which nothing has changed by then.
        let may_wrap = step > 0.0 && lack == 0.0 && matches!(written.op, Op::Subscript(_));
        let is_inside = least + lack >= if may_wrap { -extent } else { 0.0 } && greatest < extent;
        let (places, lack) = ([low, high].map(|it| (it + lack) as isize), lack as isize);
        (step.abs() == 1.0 && is_inside).then_some(Access {
            node,
            sides,
            is_reversed: step < 0.0,
            places,
            lack,
        })
    }

    /// How far each step moves an `index`, and the bounds of what is left of it without that.
    fn motion(&self, index: NodeId, position: Id) -> Option<(f64, [f64; 2])> {
        let mut rest = fixed::linear(self.graph, self.values[index.index()]?);
        let (step, mut bounds) = (rest.remove(position), [rest.constant; 2]);
        for (&value, factor) in &rest.factors {
            let facts = self.wholes.known_facts(value).filter(|facts| !facts.may_be_nan)?;
            let [a, b] = [facts.low * factor, facts.high * factor];
            bounds = [bounds[0] + a.min(b), bounds[1] + a.max(b)];
        }
        Some((step, bounds))
    }
}

/// Whether it gives its first operand in the same or another state.
fn is_state(op: &Op) -> bool {
    matches!(op, Op::Copy | Op::Update(_) | Op::Carried | Op::Last)
}

/// The positions of the operands of `op` that place it along `axis` of an array of this `rank`: an index, or
/// both ends of a slice.
fn sides_along(op: &Op, axis: usize, rank: usize) -> Option<Range<usize>> {
    let (Op::Subscript(selectors) | Op::Update(selectors)) = op else { return None };
    let takes_axis = |selector: &&Selector| {
        !matches!(selector, Selector::Constant(Subscript::NewAxis | Subscript::Ellipsis))
    };
    let left_over = rank.checked_sub(selectors.iter().filter(takes_axis).count())?;
    let (mut reached, mut side) = (0, if matches!(op, Op::Update(_)) { 2 } else { 1 });
    for selector in selectors.iter() {
        if [Selector::Operand, Selector::BETWEEN].contains(selector) && reached == axis {
            return Some(side..side + selector.arity());
        }
        let is_ellipsis = *selector == Selector::Constant(Subscript::Ellipsis);
        reached += if is_ellipsis { left_over } else { usize::from(takes_axis(&selector)) };
        side += selector.arity();
    }
    None
}
