//! Loops on a tape. Each derivative of a loop is another loop, so every order follows.
//!
//! `jets/loops.rs` has the rule forwards, and `vmap/loops.rs` that of `vmap`.

pub mod directions;
pub mod finish;
pub mod recording;
pub mod reverse;

use rustc_hash::FxHashMap;

use super::tape::{Calculus, Tape};
use crate::flat::loops::{Loop, OpenLoop, Opened, Wanted};
use crate::flat::{Id, Node, Op, Operands};

impl Tape {
    /// Opens a loop, with slots that depend on what the loop's values depend on.
    pub fn open_loop(&mut self, of: &Loop<Calculus>, operands: &[Id]) -> Opened {
        let open = self.begin_like(of);
        let sources = |carry: usize| {
            let is_source = of.sources([carry], Node::differentiable);
            operands.iter().zip(is_source).filter_map(|(&id, is)| is.then_some(id)).collect()
        };
        let slots = self.slots(open, of, operands, sources);
        let copies = self.replay_body(of, &slots);
        self.opened(open, (of, operands), slots, &copies)
    }

    /// Copies the body of a loop. Each function of the user's in it becomes a new one, with its own partials.
    pub fn replay_body(&mut self, of: &Loop<Calculus>, arguments: &[Id]) -> Vec<Id> {
        let mut functions = FxHashMap::default();
        for node in &of.body.nodes {
            if let Op::Calculus(Calculus::Custom(function)) = node.op {
                functions.insert(function, self.new_function(function));
            }
        }
        let renamed = |&op: &Calculus| {
            let Calculus::Custom(function) = op else { return op };
            Calculus::Custom(functions[&function])
        };
        let copies = self.replay(&of.body, arguments, renamed);
        for (id, partials) in &of.attached {
            if let Op::Calculus(Calculus::Custom(function)) = of.body[*id].op {
                let partials = partials.iter().map(|id| copies[id.index()]).collect();
                self.partials.insert(functions[&function], partials);
            }
        }
        copies
    }

    pub fn close_loop(&mut self, open: OpenLoop, wanted: &[Wanted]) -> Vec<Id> {
        self.bind_masks(open);
        let partials = std::mem::take(&mut self.partials);
        let results = self.close_with(open, wanted, &|node| {
            let Op::Calculus(Calculus::Custom(function)) = node.op else { return Operands::new() };
            partials.get(&function).cloned().unwrap_or_default()
        });
        self.partials = partials;
        results
    }

    /// The results of loops that may lie between the `targets` and the `results`.
    pub fn loops_between(
        &mut self,
        results: impl IntoIterator<Item = Id>,
        targets: &[Id],
    ) -> Vec<Id> {
        let mut cone = if self.has_had_loops() { self.cone(results, targets) } else { Vec::new() };
        cone.retain(|&id| self[id].as_result().is_some());
        cone
    }

    /// Whether a loop may lie in the way of two derivatives of `y`. The second also goes through the partials
    /// of the user's functions.
    pub fn meets_loop(&mut self, y: Id, target: Id) -> bool {
        if !self.has_had_loops() {
            return false;
        }
        let mut results = vec![y];
        for id in self.cone([y], &[target]) {
            if let Op::Calculus(Calculus::Custom(function)) = self[id].op {
                results.extend(self.partials.get(&function).into_iter().flatten());
            }
        }
        !self.loops_between(results, &[target]).is_empty()
    }
}
