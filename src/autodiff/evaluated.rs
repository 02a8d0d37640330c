//! What the value of a node on the tape needs, as against its derivatives, and what that costs.

use super::agenda::Agenda;
use super::tape::{Calculus, Tape};
use crate::flat::{Id, Node, Op, Routine};

impl Tape {
    /// The instructions that `result` needs in the nodes from `first` on.
    pub fn work_since(&self, first: Id, result: Id) -> f64 {
        let mut open = Agenda::default();
        open.add(result);
        let mut work = 0.0;
        while let Some(id) = open.take_latest().filter(|&id| id >= first) {
            work += self[id].work(&self.nodes);
            self[id].evaluated().iter().for_each(|&operand| open.add(operand));
        }
        work
    }
}

impl Node<Calculus> {
    /// The operands that its value comes from. The others serve only its derivatives.
    pub(super) fn evaluated(&self) -> &[Id] {
        if matches!(self.op, Op::Calculus(Calculus::Alias | Calculus::Custom(_))) {
            &self.operands[..1]
        } else if matches!(self.op, Op::Routine(Routine::Solve { .. })) {
            &self.operands[..2]
        } else {
            &self.operands
        }
    }
}
