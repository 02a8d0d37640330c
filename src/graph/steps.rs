//! Refuses a derivative that would have to reach from one step of a loop into another.
//!
//! Written out step by step, such a program differentiates through all the steps before. That can raise the
//! order with each step, so no loop computes it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{NodeId, Op, Source};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::limits;

/// How derivatives pass between the nodes of a graph with loops.
struct Flow<'a> {
    source: &'a Source,
    /// The nodes that each passes a derivative to. They include the carry that it is the next value of.
    users: FxHashMap<NodeId, Vec<NodeId>>,
    loops: Vec<NodeId>,
    /// The `Last` and `Collected` nodes.
    results: Vec<NodeId>,
}

pub fn too_deep() -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("loops are past the nesting limit of {}", limits::LOOP_DEPTH),
    )
}

impl Source {
    /// Checks the loops and the derivatives among the nodes that are `live`.
    pub fn check_steps(&self, live: &[NodeId]) -> Result<()> {
        if live.iter().all(|&id| self[id].op != Op::Loop) {
            return Ok(());
        }
        let flow = Flow::new(self, live);
        flow.check_depth()?;
        let mut known = FxHashMap::default();
        for &id in live.iter().filter(|&&id| self[id].op.is_derivative()) {
            let x = self[id].operands[0];
            let around = flow.loops_around(id);
            let hidden = known.entry((x, around)).or_insert_with_key(|key| flow.hidden(x, &key.1));
            if self[id].operands[1..].iter().step_by(2).any(|y| hidden.contains(y)) {
                return Err(self.across_steps(x).at(&self[id].place));
            }
        }
        Ok(())
    }

    fn across_steps(&self, x: NodeId) -> Error {
        let name = self[x].name.as_ref().map_or("its variable".to_owned(), |it| format!("`{it}`"));
        let message = format!(
            "this derivative is of a value that depends on {name} inside a loop, in another step than its own"
        );
        Error::new(ErrorKind::Program, message).help(
            "to differentiate through the steps, do it after the loop and to a value from before it; to differentiate within one, copy the variable there, as in `z = x`, and compute from `z`",
        )
    }
}

impl<'a> Flow<'a> {
    fn new(source: &'a Source, live: &[NodeId]) -> Self {
        let mut flow = Flow { source, users: FxHashMap::default(), loops: vec![], results: vec![] };
        for &id in live {
            let node = &source[id];
            if node.op == Op::Loop {
                flow.loops.push(id);
                for (carry, next) in flow.carries(id) {
                    flow.users.entry(next).or_default().push(carry);
                }
            } else if !matches!(node.op, Op::StopGradient | Op::Measure(_) | Op::FullLike(_)) {
                let placing = node.placing_operands();
                let passing =
                    node.operands.iter().enumerate().filter(|it| !placing.contains(&it.0));
                passing.for_each(|(_, &operand)| flow.users.entry(operand).or_default().push(id));
            }
            flow.results.extend(matches!(node.op, Op::Last | Op::Collected { .. }).then_some(id));
        }
        flow
    }

    /// Each carry of a loop, with its next value.
    fn carries(&self, of: NodeId) -> impl Iterator<Item = (NodeId, NodeId)> + use<'a> {
        self.source[of].carries().iter().map(|&[carry, next]| (carry, next))
    }

    fn start(&self, of: NodeId) -> NodeId {
        self.source[of].operands[0]
    }

    fn check_depth(&self) -> Result<()> {
        // The start and the depth of each loop so far that no other is around.
        let mut outermost: Vec<(NodeId, usize)> = Vec::new();
        for &of in &self.loops {
            let earlier = outermost.partition_point(|&(start, _)| start < self.start(of));
            let depth = 1 + outermost.drain(earlier..).map(|(_, depth)| depth).max().unwrap_or(0);
            if depth > limits::LOOP_DEPTH {
                return Err(too_deep().at(&self.source[of].place));
            }
            outermost.push((self.start(of), depth));
        }
        Ok(())
    }

    fn loops_around(&self, id: NodeId) -> Vec<NodeId> {
        self.loops.iter().copied().filter(|&of| self.start(of) < id && id < of).collect()
    }

    /// The `seeds` and what depends on them, through nodes that are not `barred`.
    fn dependents(
        &self,
        mut seeds: Vec<NodeId>,
        barred: impl Fn(NodeId) -> bool,
    ) -> FxHashSet<NodeId> {
        let mut found = FxHashSet::default();
        while let Some(id) = seeds.pop() {
            if found.insert(id) {
                seeds.extend(self.users.get(&id).into_iter().flatten().filter(|&&it| !barred(it)));
            }
        }
        found
    }

    /// What depends on `x` in a way that a derivative inside the loops `around` would not see.
    fn hidden(&self, x: NodeId, around: &[NodeId]) -> FxHashSet<NodeId> {
        let node = &self.source[x];
        let made_at = if node.op == Op::Carried { node.operands[1] } else { x };
        let is_input = matches!(node.op, Op::Input(_));
        let inside =
            Vec::from_iter(around.iter().filter(|&&of| is_input || made_at < self.start(of)));
        let mut seeds = self.beside(x, around);
        if !inside.is_empty() {
            let reached = self.dependents(vec![x], |id| self.is_carry_of(id, made_at));
            let carries = inside.into_iter().flat_map(|&of| self.carries(of));
            seeds.extend(carries.map(|(carry, _)| carry).filter(|carry| reached.contains(carry)));
        }
        let is_outer = |id: NodeId| around.iter().any(|&of| self.is_carry_of(id, self.start(of)));
        self.dependents(seeds, |id| id == x || is_outer(id))
    }

    fn is_carry_of(&self, id: NodeId, start: NodeId) -> bool {
        self.source[id].op == Op::Carried && self.source[id].operands[1] == start
    }

    /// If `x` stands for a value of another step: what was computed from that value.
    fn beside(&self, x: NodeId, around: &[NodeId]) -> Vec<NodeId> {
        let node = &self.source[x];
        let within = |value: NodeId, of: NodeId| {
            self.dependents(vec![value], |id| self.is_carry_of(id, self.start(of)) || id > of)
        };
        if node.op == Op::Last {
            let (value, of) = (node.operands[0], node.operands[1]);
            let later = within(value, of);
            let follows = |id: &&NodeId| {
                let operands = &self.source[**id].operands;
                **id != x && operands[1] == of && later.contains(&operands[0])
            };
            return self.results.iter().filter(follows).copied().collect();
        }
        let is_own = |&(carry, _): &(NodeId, NodeId)| carry == x;
        let own = around.iter().find_map(|&of| Some((of, self.carries(of).find(is_own)?.1)));
        let Some((of, next)) = own else { return Vec::new() };
        let (mut earlier, later) = (within(node.operands[0], of), within(next, of));
        let follows = |&(carry, next): &(NodeId, NodeId)| {
            carry != x
                && (earlier.contains(&self.source[carry].operands[0]) || later.contains(&next))
        };
        let carries = Vec::from_iter(self.carries(of).filter(follows).map(|(carry, _)| carry));
        earlier.extend(carries);
        earlier.into_iter().collect()
    }
}
