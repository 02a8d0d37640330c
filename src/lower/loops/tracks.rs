//! Finds the carried arrays that a loop moves along, as in `y[t] = f(y[t - 1])`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::{Primitives, fixed, rows};
use crate::flat::Id;
use crate::flat::loops::Line;
use crate::graph::{NodeId, Op, Selector, Source, Subscript};

/// A carried array, of which each step uses only a few places near its counter.
pub struct Track {
    pub carried: NodeId,
    pub axis: usize,
    /// The steps go down the axis.
    pub is_reversed: bool,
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
    /// The position of its index among its operands.
    pub side: usize,
    /// The place in the first step, counted in the direction of the steps.
    pub place: isize,
}

/// A written graph that has been lowered.
pub struct Survey<'a> {
    source: &'a Source,
    graph: &'a Primitives,
    values: &'a [Option<Id>],
    is_variable: &'a [bool],
    /// The users of each node that is carried or made of one by updates.
    users: FxHashMap<NodeId, Vec<NodeId>>,
}

impl<'a> Survey<'a> {
    pub fn new(
        source: &'a Source,
        graph: &'a Primitives,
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
        Survey { source, graph, values, is_variable, users }
    }

    /// The tracks of the written loop `of`.
    pub fn tracks(&self, of: NodeId) -> impl Iterator<Item = Track> {
        let pairs = self.source[of].operands[1..].as_chunks().0;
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
        let (axis, is_reversed, accesses) = (0..self.shape(carried).len())
            .find_map(|axis| self.along(axis, carried, &subscripts, position))?;
        Some(Track { carried, axis, is_reversed, accesses, states, measures, results })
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

    /// The accesses of the `subscripts`, if each moves by one place along `axis`, and all the same way.
    fn along(
        &self,
        axis: usize,
        carried: NodeId,
        subscripts: &[NodeId],
        position: Id,
    ) -> Option<(usize, bool, Vec<Access>)> {
        let (shape, count) = (self.shape(carried), rows::count(self.graph, position));
        let extent = shape[axis] as isize;
        let (mut direction, mut accesses) = (None, Vec::new());
        for &node in subscripts {
            let side = index_along(&self.source[node].op, axis, shape.len())?;
            let index = self.values[self.source[node].operands[side].index()]?;
            let mut line = self.graph.line(index, position, &|id| fixed::scalar(self.graph, id))?;
            let from_the_end = Line { start: line.start.checked_add(extent)?, ..line };
            if from_the_end.stays_in(count, shape[axis]) {
                line = from_the_end;
            }
            if line.step.abs() != 1 || *direction.get_or_insert(line.step) != line.step {
                return None;
            }
            // The first steps may read the end of the array, which nothing has changed by then.
            let may_wrap = line.step == 1 && matches!(self.source[node].op, Op::Subscript(_));
            let wraps = may_wrap && (-extent..0).contains(&line.start) && count <= shape[axis];
            if !line.stays_in(count, shape[axis]) && !wraps {
                return None;
            }
            let place = if line.step == 1 { line.start } else { extent - 1 - line.start };
            accesses.push(Access { node, side, place });
        }
        Some((axis, direction? < 0, accesses))
    }
}

/// Whether it gives its first operand in the same or another state.
fn is_state(op: &Op) -> bool {
    matches!(op, Op::Copy | Op::Update(_) | Op::Carried | Op::Last)
}

/// The position among the operands of `op` of the one that indexes `axis` of an array of this `rank`.
fn index_along(op: &Op, axis: usize, rank: usize) -> Option<usize> {
    let (Op::Subscript(selectors) | Op::Update(selectors)) = op else { return None };
    let takes_axis = |selector: &&Selector| {
        !matches!(selector, Selector::Constant(Subscript::NewAxis | Subscript::Ellipsis))
    };
    let left_over = rank.checked_sub(selectors.iter().filter(takes_axis).count())?;
    let (mut reached, mut side) = (0, if matches!(op, Op::Update(_)) { 2 } else { 1 });
    for selector in selectors.iter() {
        if *selector == Selector::Operand && reached == axis {
            return Some(side);
        }
        let is_ellipsis = *selector == Selector::Constant(Subscript::Ellipsis);
        reached += if is_ellipsis { left_over } else { usize::from(takes_axis(&selector)) };
        side += selector.arity();
    }
    None
}
