//! Expands `grad` and `jvp`: which share a reverse pass, and which use jets.

use rustc_hash::FxHashMap;

use super::jets::Jets;
use super::loops::directions::{self, Passage};
use super::mixing;
use super::modes::{Choice, Mode};
use super::orders::binomial;
use super::reverse::{self, Seed};
use super::tape::Tape;
use super::warnings::Warnings;
use crate::costs::derivatives::{
    JET_TARGETS, MOST_COLUMNS, NESTED_JET_TARGETS, REVERSE_GROWTH, REVERSE_SCALE,
};
use crate::diagnostic::Result;
use crate::flat::Id;
use crate::graph::{NodeId, Op, Source};
use crate::lower::Lowered;
use crate::shape::Shape;

/// Up to this order, a pointwise `jvp` is a power of the direction times a jet that every direction
/// shares. Above it, either of those would often leave the range where their product does not.
const SHARED_JVP_ORDER: usize = 2;

/// How many orders are taken of a value.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// By derivatives of derivatives of it, with nothing in between.
    direct: usize,
    /// By derivatives of anything that uses it.
    all: usize,
}

impl Demand {
    /// The most targets, or columns of one, for which jets cost less than nested reverse passes.
    fn jet_directions(self) -> usize {
        // Leibniz's sums grow as a binomial in the directions, and reverse passes as a power of the order.
        let order = self.all.min(64) as u32;
        let in_reverse = REVERSE_SCALE * REVERSE_GROWTH.powi(order as i32);
        let pays = |&count: &usize| binomial(order + 2 * count as u32, order) <= in_reverse;
        match self {
            Demand { direct: 3.., .. } => NESTED_JET_TARGETS,
            Demand { all: 3.., .. } => (1..=NESTED_JET_TARGETS).take_while(pays).count(),
            _ => 1,
        }
    }
}

pub struct Derivatives<'a> {
    source: &'a Source,
    /// The lowered node for each written one.
    values: &'a [Option<Id>],
    /// Gradients use no jets. That is exponential in the order.
    is_plain_reverse: bool,
    jets: Jets,
    /// The `grad` nodes with each list of values and heads.
    siblings: FxHashMap<&'a [NodeId], Vec<NodeId>>,
    /// For each written node. That of a derivative includes its own order.
    demands: Vec<Demand>,
    /// The directions that each target has had jets along, so that later orders go on with them.
    jet_directions: FxHashMap<Id, usize>,
    /// The first order of `grad` nodes that a sibling's reverse pass has already given.
    found_by_siblings: FxHashMap<NodeId, Option<Id>>,
    /// For a gradient and its target, the one seed that it came from.
    seeds_of_gradients: FxHashMap<(Id, Id), Seed>,
    pub warnings: Warnings<'a>,
    /// The gradients that are not in plain reverse.
    modes: FxHashMap<Id, Mode>,
    /// Each with the node that it gave.
    pub choices: Vec<(Id, Choice)>,
}

impl<'a> Derivatives<'a> {
    pub fn new(lowered: &'a Lowered, is_plain_reverse: bool) -> Self {
        let source = lowered.source;
        let mut siblings: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut demands = vec![Demand::default(); source.nodes.len()];
        let ids = (0..source.nodes.len() as u32).map(NodeId);
        for id in ids.rev().filter(|id| lowered.values[id.index()].is_some()) {
            let node = &source[id];
            let mut demand = demands[id.index()];
            if let Op::Grad { order } | Op::Jvp { order } = node.op {
                demand = Demand { direct: demand.direct + order, all: demand.all + order };
                demands[id.index()] = demand;
                let differentiated = &mut demands[node.operands[1].index()];
                differentiated.direct = differentiated.direct.max(demand.direct);
            }
            if let Op::Grad { .. } = node.op {
                siblings.entry(&node.operands[1..]).or_default().push(id);
            }
            for operand in &node.operands {
                let all = &mut demands[operand.index()].all;
                *all = demand.all.max(*all);
            }
        }
        Derivatives {
            source,
            values: &lowered.values,
            is_plain_reverse,
            jets: Jets::default(),
            siblings,
            demands,
            jet_directions: FxHashMap::default(),
            found_by_siblings: FxHashMap::default(),
            seeds_of_gradients: FxHashMap::default(),
            warnings: Warnings::new(source),
            modes: FxHashMap::default(),
            choices: Vec::new(),
        }
    }

    pub fn has_jets(&self) -> bool {
        self.modes.values().any(|&mode| mode != Mode::Forward)
    }

    /// The `result` of the written derivative `id`, with zeros of this `shape` for a structural zero.
    pub fn or_zeros(
        &mut self,
        tape: &mut Tape,
        id: NodeId,
        result: Option<Id>,
        shape: &[usize],
    ) -> Id {
        result.unwrap_or_else(|| {
            self.warnings.if_unused(id);
            tape.full(0.0, shape)
        })
    }

    pub fn note(&mut self, id: NodeId, result: Option<Id>, mode: Mode, reason: impl Into<String>) {
        let choice = Choice { derivative: Some(id), mode, reason: reason.into() };
        self.choices.extend(result.map(|result| (result, choice)));
    }

    fn note_gradient(&mut self, id: NodeId, gradient: Option<Id>) {
        let mode = gradient.and_then(|gradient| self.modes.get(&gradient)).copied();
        let reason = match mode {
            Some(Mode::Jets) => "no elements mix",
            Some(Mode::Forward) => "few directions go through its loops, which then keep nothing",
            Some(_) => "elements mix only part of the way",
            None if self.is_plain_reverse => "it is cheaper for the whole program",
            None => "elements mix at once, or many variables share the pass",
        };
        self.note(id, gradient, mode.unwrap_or(Mode::Reverse), reason);
    }

    /// One gradient that is not written.
    pub fn gradient(&mut self, tape: &mut Tape, seed: Seed, x: Id) -> Result<Option<Id>> {
        Ok(self.gradients(tape, &[seed], &[x], 1)?[0])
    }

    /// The derivative of `y` of this order as `x` moves by `seed`.
    pub fn along(
        &mut self,
        tape: &mut Tape,
        [x, y, seed]: [Id; 3],
        order: u32,
    ) -> Result<Option<Id>> {
        let direction = self.jets.direction(tape, x, seed);
        self.jets.derive(tape, y, direction, order)
    }

    /// Expands the written node `id`. `recorded` gives the tape's node for each earlier lowered node.
    pub fn grad(
        &mut self,
        tape: &mut Tape,
        id: NodeId,
        order: usize,
        operands: &[Id],
        recorded: &[Id],
    ) -> Result<Id> {
        let x = operands[0];
        let (pairs, _) = operands[1..].as_chunks();
        let seeds: Vec<Seed> = pairs.iter().map(|&[y, head]| Seed { y, head }).collect();
        let mut gradient = self.first_order(tape, id, &seeds, recorded)?;
        if gradient.is_none() {
            self.warnings.if_unused(id);
        }
        let is_mixed = |tape: &mut Tape, y: Id| !mixing::is_diagonal(tape, y, x);
        if self.warnings.repeats_with_no_head(id) && is_mixed(tape, seeds[0].y) {
            self.warnings.of_row_sums(id);
        }
        let shape = tape.shape(x);
        let ones = tape.full(1.0, &shape);
        let mut left = order - 1;
        if let Some(first) = gradient.filter(|&first| left > 0 && is_mixed(tape, first)) {
            self.warnings.of_row_sums(id);
            // The sum of a gradient is the derivative along ones, so only the last order goes in reverse.
            let direction = self.jets.direction(tape, x, ones);
            if left > 1 {
                gradient = self.jets.derive(tape, first, direction, left as u32 - 1)?;
            }
            left = 1;
        }
        for _ in 0..left {
            let Some(y) = gradient else { break };
            gradient = self.gradient(tape, Seed { y, head: ones }, x)?;
        }
        self.note_gradient(id, gradient);
        Ok(gradient.unwrap_or_else(|| tape.full(0.0, &shape)))
    }

    pub fn jvp(
        &mut self,
        tape: &mut Tape,
        id: NodeId,
        order: usize,
        [x, y, seed]: [Id; 3],
    ) -> Result<Id> {
        let from = tape.shape(x);
        let to = tape.shape(y);
        let is_shared = order <= SHARED_JVP_ORDER && !self.is_plain_reverse;
        let rate = is_shared.then(|| mixing::seen_by(tape, y, x, seed)).flatten();
        let along = if rate.is_some() { tape.full(1.0, &from) } else { seed };
        let mut derivative = self.along(tape, [x, y, along], order as u32)?;
        if let Some(rate) = rate {
            derivative =
                derivative.map(|jet| (0..order).fold(jet, |product, _| tape.times(product, rate)));
        }
        self.note(id, derivative, Mode::Forward, "it has one direction");
        Ok(self.or_zeros(tape, id, derivative, &to))
    }

    fn first_order(
        &mut self,
        tape: &mut Tape,
        id: NodeId,
        seeds: &[Seed],
        recorded: &[Id],
    ) -> Result<Option<Id>> {
        let source = self.source;
        if let Some(siblings) = self.siblings.remove(&source[id].operands[1..]) {
            // A variable that is not on the tape yet stands after the value, which so cannot depend on it.
            let values = self.values;
            let variable = |sibling: NodeId| {
                recorded.get(values[source[sibling].operands[0].index()]?.index()).copied()
            };
            let mut targets: Vec<Id> =
                siblings.iter().filter_map(|&sibling| variable(sibling)).collect();
            targets.retain(|&target| seeds.iter().any(|seed| tape.may_depend(seed.y, target)));
            targets.sort_unstable();
            targets.dedup();
            let directions =
                siblings.iter().map(|sibling| self.demands[sibling.index()].jet_directions());
            let gradients = self.gradients(tape, seeds, &targets, directions.max().unwrap_or(1))?;
            for sibling in siblings {
                let found =
                    variable(sibling).and_then(|target| targets.binary_search(&target).ok());
                self.found_by_siblings
                    .insert(sibling, found.and_then(|position| gradients[position]));
            }
        }
        Ok(self.found_by_siblings.remove(&id).flatten())
    }

    /// The gradient to each target.
    ///
    /// With `g = grad(y, x, head=v)`, `grad(g, x, head=v)` equals `grad(jvp(y, x, v), x, head=v)`. Taken
    /// in that form, each repetition raises the order of a jet, and there is only ever one reverse pass.
    fn gradients(
        &mut self,
        tape: &mut Tape,
        seeds: &[Seed],
        targets: &[Id],
        directions: usize,
    ) -> Result<Vec<Option<Id>>> {
        let (&[mut seed], &[target], false) = (seeds, targets, self.is_plain_reverse) else {
            return self.by_any_mode(tape, seeds, targets, directions);
        };
        if let Some(&earlier) = self.seeds_of_gradients.get(&(seed.y, target))
            && earlier.head == seed.head
            && !tape.may_depend(seed.head, target)
            && !mixing::is_diagonal(tape, seed.y, target)
        {
            let direction = self.jets.direction(tape, target, seed.head);
            let Some(y) = self.jets.derive(tape, earlier.y, direction, 1)? else {
                return Ok(vec![None]);
            };
            seed.y = y;
        }
        let gradients = self.by_any_mode(tape, &[seed], targets, directions)?;
        if let Some(gradient) = gradients[0] {
            self.seeds_of_gradients.insert((gradient, target), seed);
            if seed.y != seeds[0].y {
                self.modes.entry(gradient).or_insert(Mode::ReverseThenJets);
            }
        }
        Ok(gradients)
    }

    /// Uses jets if the targets are few, or no more than `directions`.
    fn by_any_mode(
        &mut self,
        tape: &mut Tape,
        seeds: &[Seed],
        targets: &[Id],
        directions: usize,
    ) -> Result<Vec<Option<Id>>> {
        match directions::passage(tape, seeds, targets) {
            Passage::Free => {}
            Passage::Forward(columns) => return self.through_loops(tape, seeds, targets, &columns),
            Passage::Reverse => return reverse::plain(tape, seeds, targets),
        }
        let earlier = targets
            .iter()
            .map(|target| self.jet_directions.get(target).copied().unwrap_or(1))
            .min();
        let directions = directions.max(earlier.unwrap_or(1));
        if targets.len() > directions.max(JET_TARGETS) || self.is_plain_reverse {
            return reverse::plain(tape, seeds, targets);
        }
        self.jet_directions.extend(targets.iter().map(|&target| (target, directions)));
        let most_columns = directions.min(MOST_COLUMNS) / targets.len().max(1);
        let by_jets = |&target: &Id| {
            let (gradient, mode) =
                reverse::hybrid(tape, &mut self.jets, seeds, target, most_columns)?;
            self.modes.extend(gradient.filter(|_| mode != Mode::Reverse).map(|it| (it, mode)));
            Ok(gradient)
        };
        targets.iter().map(by_jets).collect()
    }

    /// Uses jets for the targets that have `columns`. The others meet no loop, and share a reverse pass.
    fn through_loops(
        &mut self,
        tape: &mut Tape,
        seeds: &[Seed],
        targets: &[Id],
        columns: &[Option<Shape>],
    ) -> Result<Vec<Option<Id>>> {
        let pairs = || targets.iter().zip(columns);
        let free = Vec::from_iter(pairs().filter(|it| it.1.is_none()).map(|it| *it.0));
        let mut of_free = reverse::plain(tape, seeds, &free)?.into_iter();
        let gradient = |(&target, columns): (&Id, &Option<Shape>)| {
            let Some(columns) = columns else { return Ok(of_free.next().flatten()) };
            let gradient = reverse::through_loops(tape, &mut self.jets, seeds, target, columns)?;
            self.modes.extend(gradient.map(|gradient| (gradient, Mode::Forward)));
            Ok(gradient)
        };
        pairs().map(gradient).collect()
    }
}
