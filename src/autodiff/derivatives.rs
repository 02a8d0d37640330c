//! Expands the written `grad` and `jvp` nodes: which share a sweep, which use jets, and their warnings.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calculus::Tape;
use super::jets::Jets;
use super::sweep::{self, Seed};
use crate::diagnostic::{Result, Warning};
use crate::flat::Id;
use crate::graph::{NodeId, Op, Source};

/// Jets cost a pass for each target, so more targets than this share one reverse sweep...
const JET_TARGETS: usize = 2;
/// ...unless there are at most this many, and the gradients are differentiated twice more.
const NESTED_JET_TARGETS: usize = 8;

/// How gradients are taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Best,
    /// Exponential in the order, but simple: the oracle for jets.
    #[cfg(test)]
    NestedReverse,
}

pub struct Derivatives<'a> {
    source: &'a Source,
    strategy: Strategy,
    jets: Jets,
    /// The `grad` nodes with each list of values and heads.
    siblings: FxHashMap<&'a [NodeId], Vec<NodeId>>,
    /// How many more orders are taken directly of a `grad` node.
    orders_above: FxHashMap<NodeId, usize>,
    /// The first order of `grad` nodes that a sibling's sweep has already given.
    swept: FxHashMap<NodeId, Option<Id>>,
    pub warnings: Vec<Warning>,
}

impl<'a> Derivatives<'a> {
    /// `live` lists the nodes that will be lowered, in order.
    pub fn new(source: &'a Source, live: &[NodeId], strategy: Strategy) -> Self {
        let mut siblings: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut orders_above: FxHashMap<NodeId, usize> = FxHashMap::default();
        for &id in live.iter().rev() {
            if let Op::Grad { order: order @ 1.. } = source[id].op {
                siblings.entry(&source[id].operands[1..]).or_default().push(id);
                let total = order + orders_above.get(&id).unwrap_or(&0);
                let above = orders_above.entry(source[id].operands[1]).or_default();
                *above = total.max(*above);
            }
        }
        let (jets, swept, warnings) = Default::default();
        Derivatives { source, strategy, jets, siblings, orders_above, swept, warnings }
    }

    /// `lowered` gives the tape's node for each earlier node of the source.
    pub fn grad(
        &mut self,
        tape: &mut Tape,
        id: NodeId,
        order: usize,
        lowered: &[Option<Id>],
    ) -> Result<Id> {
        let operands: Vec<Id> =
            self.source[id].operands.iter().filter_map(|id| lowered[id.index()]).collect();
        let x = operands[0];
        let mut seeds: Vec<Seed> = Vec::new();
        for pair in operands[1..].chunks_exact(2) {
            let shape = tape.shape(pair[0]);
            seeds.push((
                pair[0],
                tape.broadcast_checked(pair[1], "the head", &shape, "what is differentiated")?,
            ));
        }
        if order == 0 {
            return Ok(operands[1]);
        }
        let mut gradient = self.first_order(tape, id, &seeds, lowered)?;
        if gradient.is_none() {
            self.warn_if_unused(id);
        }
        if order > 1 && gradient.is_some_and(|first| !sweep::is_diagonal(tape, first, x)) {
            self.warnings.push(Warning::new(
                "the elements of the variable mix, so an order above 1 gives the row sums of a Hessian, not its diagonal",
                &self.source[id].place,
                "give a second `grad` a `head` for a Hessian-vector product, or use `jvp` along one direction",
            ));
        }
        let shape = tape.shape(x);
        let ones = tape.full(1.0, &shape);
        for _ in 1..order {
            let Some(y) = gradient else { break };
            gradient = self.sweep(tape, &[(y, ones)], &[x], true)?[0];
        }
        Ok(gradient.unwrap_or_else(|| tape.full(0.0, &shape)))
    }

    pub fn jvp(
        &mut self,
        tape: &mut Tape,
        id: NodeId,
        order: usize,
        [x, y, seed]: [Id; 3],
    ) -> Result<Id> {
        let (from, to) = (tape.shape(x), tape.shape(y));
        let seed = tape.broadcast_checked(seed, "the direction", &from, "the variable")?;
        if order == 0 {
            return Ok(y);
        }
        let direction = self.jets.direction(tape, x, seed);
        let derivative = self.jets.derive(tape, y, direction, order as u32)?;
        if derivative.is_none() {
            self.warn_if_unused(id);
        }
        Ok(derivative.unwrap_or_else(|| tape.full(0.0, &to)))
    }

    fn first_order(
        &mut self,
        tape: &mut Tape,
        id: NodeId,
        seeds: &[Seed],
        lowered: &[Option<Id>],
    ) -> Result<Option<Id>> {
        let source = self.source;
        if let Some(siblings) = self.siblings.remove(&source[id].operands[1..]) {
            // A variable that is not lowered yet stands after the value, which so cannot depend on it.
            let variable = |sibling: NodeId| lowered[source[sibling].operands[0].index()];
            let mut targets: Vec<Id> =
                siblings.iter().filter_map(|&sibling| variable(sibling)).collect();
            targets.retain(|&target| seeds.iter().any(|&(y, _)| tape.may_depend(y, target)));
            targets.sort_unstable();
            targets.dedup();
            let deepest =
                siblings.iter().map(|&sibling| self.total_order(sibling)).max().unwrap_or(1);
            let by_jets =
                targets.len() <= if deepest > 2 { NESTED_JET_TARGETS } else { JET_TARGETS };
            let gradients = self.sweep(tape, seeds, &targets, by_jets)?;
            for sibling in siblings {
                let found =
                    variable(sibling).and_then(|target| targets.binary_search(&target).ok());
                self.swept.insert(sibling, found.and_then(|position| gradients[position]));
            }
        }
        Ok(self.swept.remove(&id).flatten())
    }

    fn total_order(&self, id: NodeId) -> usize {
        let own = if let Op::Grad { order } = self.source[id].op { order } else { 0 };
        own + self.orders_above.get(&id).unwrap_or(&0)
    }

    fn sweep(
        &mut self,
        tape: &mut Tape,
        seeds: &[Seed],
        targets: &[Id],
        by_jets: bool,
    ) -> Result<Vec<Option<Id>>> {
        if by_jets && self.strategy == Strategy::Best {
            targets
                .iter()
                .map(|&target| sweep::hybrid(tape, &mut self.jets, seeds, target))
                .collect()
        } else {
            sweep::reverse(tape, seeds, targets)
        }
    }

    fn warn_if_unused(&mut self, id: NodeId) {
        let source = self.source;
        let x = source[id].operands[0];
        if matches!(source[x].op, Op::Input(_)) {
            return;
        }
        let mut open: Vec<NodeId> = source[id].operands[1..].iter().step_by(2).copied().collect();
        let mut seen = FxHashSet::default();
        while let Some(next) = open.pop() {
            if next == x {
                return;
            }
            if next > x && seen.insert(next) {
                open.extend_from_slice(&source[next].operands);
            }
        }
        let name =
            source[x].name.as_ref().map_or("the variable".into(), |name| format!("`{name}`"));
        self.warnings.push(Warning::new(
            format!("this derivative is zero: {name} is a computed value that the differentiated one does not use"),
            &source[id].place,
            format!("compute the differentiated value from {name}, or differentiate to what {name} comes from"),
        ));
    }
}
