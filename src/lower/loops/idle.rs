//! Loops that have no steps.
//!
//! The body of one is lowered only for the shapes of what it collects. Python never runs it, so a value of a step that does
//! not fit is no error. What no step changes stands outside the loop, and must fit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::checks::shape_error;
use crate::diagnostic::Result;
use crate::graph::{NodeId, Op, Source};

#[derive(Default)]
pub struct Idle {
    /// For each written node that depends on such steps, the outermost of those.
    steps: FxHashMap<NodeId, NodeId>,
    /// The nodes among those that have no true value.
    failed: FxHashSet<NodeId>,
    /// The names that only such a loop has assigned, each with its result of that. Later loops may pass one on.
    unassigned: FxHashMap<NodeId, NodeId>,
}

/// Where a node stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Outside,
    Inside,
    /// It needs a node that has failed.
    Lost,
}

impl Idle {
    pub fn begin(&mut self, steps: NodeId) {
        self.steps.entry(steps).or_insert(steps);
    }

    /// Notes the node `id`, which is about to be lowered.
    pub fn enter(&mut self, source: &Source, id: NodeId) -> Standing {
        let node = &source[id];
        let Some(&steps) = node.operands.iter().filter_map(|it| self.steps.get(it)).min() else {
            return Standing::Outside;
        };
        let is_end = |id: NodeId| source[id].op == Op::Loop && source[id].operands[0] == steps;
        if matches!(node.op, Op::Last | Op::Collected { .. }) && is_end(node.operands[1]) {
            return Standing::Outside;
        }
        self.steps.insert(id, steps);
        self.failed.remove(&id);
        match node.operands.iter().any(|it| self.failed.contains(it)) {
            _ if is_end(id) => Standing::Outside,
            true => Standing::Lost,
            false => Standing::Inside,
        }
    }

    /// Notes whether the node `id` stands for a name with no value, and refuses it if it reads one. If it is the last
    /// value of a loop, `has_steps` says whether that has any.
    #[expect(clippy::wildcard_enum_match_arm, reason = "all others read every operand")]
    pub fn follow_names(&mut self, source: &Source, id: NodeId, has_steps: bool) -> Result<()> {
        let node = &source[id];
        let passed = match node.op {
            Op::Loop => return Ok(()),
            Op::Last if !has_steps => node.operands.get(2),
            Op::Last | Op::Carried => node.operands.first(),
            _ => return node.operands.iter().try_for_each(|&it| self.check_assigned(source, it)),
        };
        let origin = passed.map_or(Some(id), |passed| self.unassigned.get(passed).copied());
        self.unassigned.extend(origin.map(|origin| (id, origin)));
        Ok(())
    }

    pub fn check_assigned(&self, source: &Source, id: NodeId) -> Result<()> {
        let Some(&origin) = self.unassigned.get(&id) else { return Ok(()) };
        let error =
            shape_error("this is given a value only in a loop that has no steps".to_owned());
        Err(error.at(&source[origin].place).help("give it one before the loop"))
    }

    pub fn fail(&mut self, id: NodeId) {
        self.failed.insert(id);
    }
}
