//! The bodies of loops that have no steps.
//!
//! One is lowered only for the shapes of what it collects. Python never runs it, so what does not fit in it is no
//! error.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{NodeId, Op, Source};

#[derive(Default)]
pub struct Idle {
    /// For each written node that depends on such steps, the outermost of those.
    steps: FxHashMap<NodeId, NodeId>,
    /// The nodes among those that have no true value.
    failed: FxHashSet<NodeId>,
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

    pub fn fail(&mut self, id: NodeId) {
        self.failed.insert(id);
    }
}
