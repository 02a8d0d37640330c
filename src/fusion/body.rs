//! Writes each step: its reads, its writes, and the expression between them.
//!
//! A value that an earlier sweep computed in place is computed again if that is cheap. Otherwise that
//! sweep is made to store it.

use gradfuse_jit::ir::{self, Instruction, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::order::{Batch, Task};
use super::placement::Placement;
use super::position::Position;
use super::{
    Access, Body, BufferId, Destination, IndexArray, Indexing, Plan, Reason, Step, Work, primitives,
};
use crate::flat::{Flat, Id, Op, Pick, Picks, Shape, shape};
use crate::graph::Fold;

/// A value with this many elements does not stay in cache from one sweep to the next.
pub const OUT_OF_CACHE: usize = 1 << 18;

/// The most work that is repeated rather than stored, and what a full-size load counts as.
struct Budget {
    limit: u32,
    load: u32,
}

const IN_CACHE: Budget = Budget { limit: 3, load: 1 };
const THROUGH_MEMORY: Budget = Budget { limit: 45, load: 15 };
const OVERSIZED: Budget = Budget { limit: 2000, load: 1 };

/// `groups` gives the group of each step, where an earlier attempt has found them.
pub fn write_steps(
    flat: &Flat,
    placement: &Placement,
    batches: &[Batch],
    groups: Option<&[usize]>,
) -> Plan {
    let mut writer = Writer {
        flat,
        placement,
        groups,
        plan: placement.plan.clone(),
        computed: FxHashMap::default(),
        constants: FxHashMap::default(),
        sweep: Sweep::default(),
    };
    for batch in batches {
        let step = match batch.tasks[0] {
            task if !task.is_copy && flat[task.node].op == Op::Matmul => writer.matmul(task),
            _ => writer.sweep(batch),
        };
        writer.plan.steps.push(step);
    }
    writer.plan
}

/// The latest sweep that computed a value in place, at its own position.
#[derive(Clone, Copy)]
struct Computed {
    step: usize,
    value: Value,
    buffer: Option<BufferId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PositionId(usize);

/// A value at a position.
type Need = (Id, PositionId);

/// The sweep that is being written.
#[derive(Default)]
struct Sweep {
    domain: Shape,
    /// The values that it writes to their own buffers, and so cannot read from there.
    own: FxHashSet<Id>,
    body: Body,
    reads: Vec<Access>,
    read_numbers: FxHashMap<Access, u32>,
    instructions: FxHashMap<Instruction, Value>,
    positions: Vec<Position>,
    position_ids: FxHashMap<Position, PositionId>,
    values: FxHashMap<Need, Value>,
    needs: Vec<Need>,
}

struct Writer<'a> {
    flat: &'a Flat,
    placement: &'a Placement,
    groups: Option<&'a [usize]>,
    plan: Plan,
    computed: FxHashMap<Id, Computed>,
    /// The buffers of constants that are read from memory; `None` is the 1 inside a window.
    constants: FxHashMap<Option<Id>, BufferId>,
    sweep: Sweep,
}

impl Body {
    fn push(&mut self, instruction: Instruction, node: Id) -> Value {
        self.instructions.push(instruction);
        self.nodes.push(node);
        Value(self.instructions.len() as u32 - 1)
    }

    pub fn is_mask(&self, value: Value) -> bool {
        use Instruction::{And, Compare, Not, Or};
        matches!(self.instructions[value.index()], Compare(..) | And(..) | Or(..) | Not(_))
    }
}

impl Sweep {
    fn emit(&mut self, instruction: Instruction, node: Id) -> Value {
        *self.instructions.entry(instruction).or_insert_with(|| self.body.push(instruction, node))
    }

    fn constant(&mut self, number: f64, node: Id) -> Value {
        self.emit(Instruction::Constant(number.to_bits()), node)
    }

    fn number(&mut self, value: Value) -> Value {
        if !self.body.is_mask(value) {
            return value;
        }
        let node = self.body.nodes[value.index()];
        let [one, zero] = [1.0, 0.0].map(|number| self.constant(number, node));
        self.emit(Instruction::Select(value, one, zero), node)
    }

    fn mask(&mut self, value: Value) -> Value {
        if self.body.is_mask(value) {
            return value;
        }
        let node = self.body.nodes[value.index()];
        let zero = self.constant(0.0, node);
        self.emit(Instruction::Compare(ir::Comparison::NotEqual, value, zero), node)
    }

    fn read(&mut self, access: Access, node: Id) -> Value {
        let number = *self.read_numbers.entry(access).or_insert_with_key(|access| {
            self.reads.push(access.clone());
            self.reads.len() as u32 - 1
        });
        self.emit(Instruction::Read(number), node)
    }

    fn intern(&mut self, position: Position) -> PositionId {
        *self.position_ids.entry(position).or_insert_with_key(|position| {
            self.positions.push(position.clone());
            PositionId(self.positions.len() - 1)
        })
    }

    /// A value that is known, or else a request for it.
    fn get(&mut self, need: Need) -> Option<Value> {
        let known = self.values.get(&need).copied();
        self.needs.extend(known.is_none().then_some(need));
        known
    }

    /// Asks for all before it gives up on any, and has the first computed first.
    fn get_all(&mut self, needs: &[Need]) -> Option<SmallVec<[Value; 3]>> {
        let reversed: SmallVec<[Option<Value>; 3]> =
            needs.iter().rev().map(|&need| self.get(need)).collect();
        reversed.into_iter().rev().collect()
    }
}

impl Writer<'_> {
    fn matmul(&mut self, task: Task) -> Step {
        let node = &self.flat[task.node];
        let (rank, whole) = (node.shape.len(), shape::aligned(&node.shape, node.shape.len()));
        let mut domain = node.shape.clone();
        domain.push(self.flat[node.operands[0]].shape[rank - 1]);
        let reads = [0, 1].map(|side| {
            let mut picks = whole.clone();
            picks[rank - 1 - side] = Pick::whole(rank);
            self.address(node.operands[side], &Position { picks, windows: SmallVec::new() })
        });
        let writes =
            vec![Destination { access: plain_access(task.buffer, whole), fold: Some(Fold::Sum) }];
        Step { domain, reads: reads.into(), writes, work: Work::Matmul }
    }

    fn sweep(&mut self, batch: &Batch) -> Step {
        let own = batch.tasks.iter().filter(|task| !task.is_copy).map(|task| task.node).collect();
        self.sweep = Sweep { domain: batch.domain.clone(), own, ..Sweep::default() };
        let mut writes = Vec::new();
        for &task in &batch.tasks {
            let (swept, destination) = self.destination(task);
            let value = self.evaluate(swept);
            let number = self.sweep.number(value);
            self.sweep.body.results.push(number);
            writes.push(destination);
        }
        let Sweep { domain, reads, body, .. } = std::mem::take(&mut self.sweep);
        Step { domain, reads, writes, work: Work::Sweep(body) }
    }

    /// The value that a task sweeps over, and where it goes.
    fn destination(&mut self, Task { node: id, buffer, is_copy }: Task) -> (Id, Destination) {
        let node = &self.flat[id];
        let swept = match node.op {
            Op::Reduce(_) | Op::Scatter { .. } if !is_copy => node.operands[0],
            _ => id,
        };
        let position = Position::identity(&self.flat[swept].shape);
        let destination = match node.op {
            Op::Reduce(fold) if !is_copy => {
                let kept = position.viewed(&shape::aligned(&node.shape, node.shape.len()));
                Destination { access: plain_access(buffer, kept.picks), fold: Some(fold) }
            }
            Op::Scatter { axis } if !is_copy => {
                let (table, index) = self.indexing(id, axis, node.shape[axis], &position);
                Destination {
                    access: Access { index: Some(index), ..plain_access(buffer, table.picks) },
                    fold: Some(Fold::Sum),
                }
            }
            _ => Destination { access: plain_access(buffer, position.picks), fold: None },
        };
        (swept, destination)
    }

    /// Splits a position in what `user` picks into one in its table and one in its index array.
    fn indexing(
        &mut self,
        user: Id,
        axis: usize,
        extent: usize,
        position: &Position,
    ) -> (Position, Indexing) {
        let node = self.flat[user].operands[1];
        let indices = &mut self.plan.indices;
        let array = indices
            .iter()
            .position(|known| (known.node, known.extent) == (node, extent))
            .unwrap_or_else(|| {
                indices.push(IndexArray { user, node, extent });
                indices.len() - 1
            });
        let mut table = position.clone();
        let indexed = Pick::whole(self.sweep.domain.len());
        let picks =
            table.picks.splice(axis..axis + self.flat[node].shape.len(), [indexed]).collect();
        (table, Indexing { array, picks })
    }

    /// The access to a value that is in memory, is a view of one that is, or is a constant.
    fn address(&mut self, id: Id, position: &Position) -> Access {
        let node = &self.flat[id];
        let (id, position) = match &node.op {
            Op::View(picks) => (node.operands[0], position.viewed(picks)),
            _ => (id, position.clone()),
        };
        match self.placement.buffer_of[id.index()] {
            Some(buffer) => {
                Access { buffer, picks: position.picks, windows: position.windows, index: None }
            }
            None => plain_access(self.constant_buffer(Some(id)), Picks::new()),
        }
    }

    fn constant_buffer(&mut self, node: Option<Id>) -> BufferId {
        let value = match node.map(|id| &self.flat[id].op) {
            Some(Op::Constant(number) | Op::Parameter(number)) => number.get(),
            _ => 1.0,
        };
        *self.constants.entry(node).or_insert_with(|| self.plan.add_constant(node, value))
    }

    fn evaluate(&mut self, id: Id) -> Value {
        let root = (id, self.sweep.intern(Position::identity(&self.flat[id].shape)));
        self.sweep.needs.push(root);
        while let Some(&need) = self.sweep.needs.last() {
            if self.sweep.values.contains_key(&need) {
                self.sweep.needs.pop();
            } else if let Some(value) = self.attempt(need) {
                self.sweep.values.insert(need, value);
            }
        }
        self.sweep.values[&root]
    }

    /// The value, or `None` once it has asked for the operands that it lacks.
    fn attempt(&mut self, (id, at): Need) -> Option<Value> {
        let (node, position) = (&self.flat[id], &self.sweep.positions[at.0]);
        let is_aligned = position.windows.is_empty()
            && is_identity(&position.picks, &node.shape, &self.sweep.domain);
        let stored = match self.placement.buffer_of[id.index()] {
            Some(buffer) if !self.sweep.own.contains(&id) => Some(buffer),
            None if is_aligned => self.reuse(id),
            _ => None,
        };
        if let Some(buffer) = stored {
            let Position { picks, windows } = self.sweep.positions[at.0].clone();
            return Some(self.sweep.read(Access { buffer, picks, windows, index: None }, id));
        }
        let value = self.compute(id, at)?;
        if is_aligned && !node.op.is_leaf() && !matches!(node.op, Op::View(_)) {
            self.computed.insert(id, Computed { step: self.plan.steps.len(), value, buffer: None });
        }
        Some(value)
    }

    fn compute(&mut self, id: Id, at: PositionId) -> Option<Value> {
        let node = &self.flat[id];
        let position = || self.sweep.positions[at.0].clone();
        match node.op {
            Op::Constant(number) => Some(self.sweep.constant(number.get(), id)),
            Op::Parameter(_) => {
                let access = self.address(id, &position());
                Some(self.sweep.read(access, id))
            }
            Op::View(ref picks) => {
                let at = self.sweep.intern(position().viewed(picks));
                self.sweep.get((node.operands[0], at))
            }
            Op::Take { axis } => {
                let (table, index) =
                    self.indexing(id, axis, self.flat[node.operands[0]].shape[axis], &position());
                let access = Access {
                    index: Some(index),
                    windows: table.windows.clone(),
                    ..self.address(node.operands[0], &table)
                };
                Some(self.sweep.read(access, id))
            }
            Op::Embed(ref picks) => {
                self.patchwork(id, at, vec![(node.operands[0], picks.clone())], true)
            }
            Op::Concat { axis } => {
                let mut start = 0;
                let parts = node.operands.iter().map(|&part| {
                    let mut picks = shape::aligned(&self.flat[part].shape, node.shape.len());
                    picks[axis].start = start;
                    start += self.flat[part].shape[axis] as isize;
                    (part, picks)
                });
                self.patchwork(id, at, parts.collect(), false)
            }
            _ => self.pointwise(id, at),
        }
    }

    fn pointwise(&mut self, id: Id, at: PositionId) -> Option<Value> {
        let (flat, sweep) = (self.flat, &mut self.sweep);
        let node = &flat[id];
        let needs = node.operands.iter().map(|&operand| match &flat[operand].shape {
            own if *own == node.shape => (operand, at),
            own => (
                operand,
                sweep.intern(sweep.positions[at.0].viewed(&shape::aligned(own, node.shape.len()))),
            ),
        });
        let needs: SmallVec<[Need; 3]> = needs.collect();
        let mut x = sweep.get_all(&needs)?;
        for (side, value) in x.iter_mut().enumerate() {
            let wants_mask = matches!(node.op, Op::And | Op::Or | Op::Not)
                || (node.op == Op::Select && side == 0);
            *value = if wants_mask { sweep.mask(*value) } else { sweep.number(*value) };
        }
        let instruction = match node.op {
            Op::Unary(function) => Instruction::Unary(primitives::unary(function), x[0]),
            Op::Polygamma(order) => Instruction::Unary(ir::Unary::Polygamma(order), x[0]),
            Op::Binary(function) => Instruction::Binary(primitives::binary(function), x[0], x[1]),
            Op::MulAdd => Instruction::MulAdd(x[0], x[1], x[2]),
            Op::Compare(comparison) => {
                Instruction::Compare(primitives::comparison(comparison), x[0], x[1])
            }
            Op::And => Instruction::And(x[0], x[1]),
            Op::Or => Instruction::Or(x[0], x[1]),
            Op::Not => Instruction::Not(x[0]),
            Op::Select => Instruction::Select(x[0], x[1], x[2]),
            ref op => unreachable!("{op:?} is always in memory, or is not pointwise"),
        };
        Some(sweep.emit(instruction, id))
    }

    /// Each part where its picks place it, and 0 in any gaps.
    fn patchwork(
        &mut self,
        id: Id,
        at: PositionId,
        parts: Vec<(Id, Picks)>,
        has_gaps: bool,
    ) -> Option<Value> {
        let outer = self.sweep.positions[at.0].clone();
        let mut needs = Vec::new();
        for (part, picks) in parts {
            let inner = outer.embedded(&picks, &self.flat[part].shape, &self.sweep.domain);
            needs.extend(inner.map(|inner| (part, self.sweep.intern(inner))));
        }
        let values = self.sweep.get_all(&needs)?;
        let zero = self.sweep.constant(0.0, id);
        let mut result = zero;
        for (count, (&(_, inner), value)) in needs.iter().zip(values).enumerate() {
            let (windows, value) =
                (self.sweep.positions[inner.0].windows.clone(), self.sweep.number(value));
            let is_zero_outside = matches!(self.sweep.body.instructions[value.index()],
                Instruction::Read(read) if self.sweep.reads[read as usize].windows == windows);
            result = if windows == outer.windows || (count == 0 && (is_zero_outside || !has_gaps)) {
                value
            } else {
                let one =
                    Access { windows, ..plain_access(self.constant_buffer(None), Picks::new()) };
                let inside = self.sweep.read(one, id);
                let inside = self.sweep.mask(inside);
                self.sweep.emit(Instruction::Select(inside, value, result), id)
            };
        }
        Some(result)
    }

    /// How much work it is worth to avoid storing what `step` computed for the current sweep.
    fn budget(&self, step: usize) -> &'static Budget {
        let size: usize = self.sweep.domain.iter().product();
        match self.groups {
            Some(groups)
                if groups[step] != groups[self.plan.steps.len()] && size >= OUT_OF_CACHE =>
            {
                if size > self.placement.oversized { &OVERSIZED } else { &THROUGH_MEMORY }
            }
            _ => &IN_CACHE,
        }
    }

    /// The buffer to read `id` from, if an earlier sweep computed it and it is too costly to repeat.
    fn reuse(&mut self, id: Id) -> Option<BufferId> {
        let earlier =
            *self.computed.get(&id).filter(|earlier| earlier.step != self.plan.steps.len())?;
        if let Some(buffer) = self.kept(id) {
            return Some(buffer);
        }
        if self.is_within(id, self.budget(earlier.step)) {
            return None;
        }
        let buffer = earlier.buffer.unwrap_or_else(|| self.store_in_earlier_sweep(id, earlier));
        self.computed.insert(id, Computed { buffer: Some(buffer), ..earlier });
        Some(buffer)
    }

    /// The buffer that `id` is already stored in for reuse, if reading that costs nothing more.
    fn kept(&self, id: Id) -> Option<BufferId> {
        let earlier = self.computed.get(&id)?;
        earlier.buffer.filter(|_| self.budget(earlier.step).limit == IN_CACHE.limit)
    }

    /// Whether computing `id` from what the sweep has, or can read, fits the budget.
    fn is_within(&self, id: Id, budget: &Budget) -> bool {
        let (mut open, mut seen, mut spent) = (vec![id], FxHashSet::default(), 0);
        while let Some(next) = open.pop() {
            let is_at_hand =
                self.computed.get(&next).is_some_and(|known| known.step == self.plan.steps.len());
            if is_at_hand || !seen.insert(next) {
                continue;
            }
            let node = &self.flat[next];
            if self.placement.buffer_of[next.index()].is_some() || self.kept(next).is_some() {
                spent += if node.size() < self.flat[id].size() { 0 } else { budget.load };
            } else {
                spent += primitives::cost(&node.op);
                open.extend(node.operands.iter().filter(|_| !matches!(node.op, Op::Take { .. })));
            }
            if spent > budget.limit {
                return false;
            }
        }
        true
    }

    fn store_in_earlier_sweep(&mut self, id: Id, earlier: Computed) -> BufferId {
        let shape = &self.flat[id].shape;
        let buffer = self.plan.add_temporary(id, shape, Reason::Reused);
        let step = &mut self.plan.steps[earlier.step];
        step.writes.push(Destination {
            access: plain_access(buffer, Position::identity(shape).picks),
            fold: None,
        });
        if let Work::Sweep(body) = &mut step.work {
            let mut value = earlier.value;
            if body.is_mask(value) {
                let [one, zero] = [1f64, 0.0]
                    .map(|number| body.push(Instruction::Constant(number.to_bits()), id));
                value = body.push(Instruction::Select(value, one, zero), id);
            }
            body.results.push(value);
        }
        buffer
    }
}

fn plain_access(buffer: BufferId, picks: Picks) -> Access {
    Access { buffer, picks, windows: SmallVec::new(), index: None }
}

/// Whether these picks of a value of this shape are the position in `domain` itself.
fn is_identity(picks: &[Pick], of: &[usize], domain: &[usize]) -> bool {
    shape::long_axes(of).count() == domain.len()
        && shape::long_axes(of)
            .enumerate()
            .all(|(axis, own)| picks[own].whole_axis(of[own], domain) == Some(axis))
}
