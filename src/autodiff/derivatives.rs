//! Expands the written `grad` and `jvp` nodes: which share a sweep, which use jets, and their warnings.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calculus::Tape;
use super::jets::{Jets, binomial};
use super::sweep::{self, Seed};
use crate::diagnostic::{Result, Warning};
use crate::flat::Id;
use crate::graph::{NodeId, Op, Source};

/// Jets cost a pass for each target, so more targets than this share one reverse sweep...
const JET_TARGETS: usize = 2;
/// ...unless the order is above 2. Then it takes this many, if gradients are taken directly of gradients.
const NESTED_JET_TARGETS: usize = 8;
/// The longest axis whose positions get jets of their own: the coordinates of space and time.
const MOST_COLUMNS: usize = 4;
/// Up to this order, a pointwise `jvp` is a power of the direction times a jet that every direction
/// shares. Above it, either of those could leave the range where their product does not.
const SHARED_JVP_ORDER: usize = 2;

/// How many orders are taken of a value.
#[derive(Clone, Copy, Default)]
struct Orders {
    /// By derivatives of derivatives of it, with nothing in between.
    direct: usize,
    /// By derivatives of anything that uses it.
    all: usize,
}

impl Orders {
    /// The most targets, or columns of one, for which jets cost less than nested reverse sweeps.
    fn jet_directions(self) -> usize {
        // Leibniz's sums grow as a binomial in the directions, and reverse sweeps as a power of the order.
        let order = self.all.min(64) as u32;
        let pays = |count: &usize| {
            binomial(order + 2 * *count as u32, order) <= 4.0 * 3.5f64.powi(order as i32)
        };
        match self {
            Orders { direct: 3.., .. } => NESTED_JET_TARGETS,
            Orders { all: 3.., .. } => (1..=NESTED_JET_TARGETS).take_while(pays).count(),
            _ => 1,
        }
    }
}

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
    /// For each node of the source, its own order included.
    orders: Vec<Orders>,
    /// The directions that each target has had jets along, so that later orders go on with them.
    jet_directions: FxHashMap<Id, usize>,
    /// The first order of `grad` nodes that a sibling's sweep has already given.
    swept: FxHashMap<NodeId, Option<Id>>,
    pub warnings: Vec<Warning>,
}

impl<'a> Derivatives<'a> {
    /// `live` lists the nodes that will be lowered, in order.
    pub fn new(source: &'a Source, live: &[NodeId], strategy: Strategy) -> Self {
        let mut siblings: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut orders = vec![Orders::default(); source.nodes.len()];
        for &id in live.iter().rev() {
            let (node, mut own) = (&source[id], orders[id.index()]);
            if let Op::Grad { order } | Op::Jvp { order } = node.op {
                own = Orders { direct: own.direct + order, all: own.all + order };
                orders[id.index()] = own;
                let direct = &mut orders[node.operands[1].index()].direct;
                *direct = own.direct.max(*direct);
            }
            if let Op::Grad { .. } = node.op {
                siblings.entry(&node.operands[1..]).or_default().push(id);
            }
            node.operands.iter().for_each(|operand| {
                orders[operand.index()].all = own.all.max(orders[operand.index()].all)
            });
        }
        let (jets, jet_directions, swept, warnings) = Default::default();
        Derivatives { source, strategy, jets, siblings, orders, jet_directions, swept, warnings }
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
            gradient = self.sweep(tape, &[(y, ones)], &[x], 1)?[0];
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
        let is_shared = order <= SHARED_JVP_ORDER && self.strategy == Strategy::Best;
        let dependence = is_shared.then(|| sweep::dependence(tape, y, x)).flatten();
        let pointwise = dependence.and_then(|found| Some((found.unmixed(None)?, found.seen_as)));
        let along = if pointwise.is_some() { tape.full(1.0, &from) } else { seed };
        let direction = self.jets.direction(tape, x, along);
        let mut derivative = self.jets.derive(tape, y, direction, order as u32)?;
        if let Some((picks, seen_as)) = pointwise {
            let seed = tape.reshape(seed, &seen_as);
            let rate = tape.view(seed, picks, &to);
            derivative =
                derivative.map(|jet| (0..order).fold(jet, |product, _| tape.times(product, rate)));
        }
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
            let directions =
                siblings.iter().map(|sibling| self.orders[sibling.index()].jet_directions());
            let gradients = self.sweep(tape, seeds, &targets, directions.max().unwrap_or(1))?;
            for sibling in siblings {
                let found =
                    variable(sibling).and_then(|target| targets.binary_search(&target).ok());
                self.swept.insert(sibling, found.and_then(|position| gradients[position]));
            }
        }
        Ok(self.swept.remove(&id).flatten())
    }

    /// Uses jets if the targets are few, or no more than `directions`.
    fn sweep(
        &mut self,
        tape: &mut Tape,
        seeds: &[Seed],
        targets: &[Id],
        directions: usize,
    ) -> Result<Vec<Option<Id>>> {
        let earlier = targets
            .iter()
            .map(|target| self.jet_directions.get(target).copied().unwrap_or(1))
            .min();
        let directions = directions.max(earlier.unwrap_or(1));
        if targets.len() > directions.max(JET_TARGETS) || self.strategy != Strategy::Best {
            return sweep::reverse(tape, seeds, targets);
        }
        self.jet_directions.extend(targets.iter().map(|&target| (target, directions)));
        let most_columns = directions.min(MOST_COLUMNS) / targets.len().max(1);
        targets
            .iter()
            .map(|&target| sweep::hybrid(tape, &mut self.jets, seeds, target, most_columns))
            .collect()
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
