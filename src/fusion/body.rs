//! Writes each step: its reads, its writes, and the expression between them.

use gradfuse_jit::ir::{self, Instruction, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::order::{Batch, Task};
use super::placement::Placement;
use super::position::Position;
use super::reuse::Computed;
use super::sweep::{Need, PositionId, Sweep};
use super::{Access, BufferId, Destination, IndexArray, Indexing, Plan, Step, Work, primitives};
use crate::flat::{Flat, Id, Op, Pick, Picks, shape};
use crate::graph::Fold;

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

pub struct Writer<'a> {
    pub flat: &'a Flat,
    pub placement: &'a Placement,
    pub groups: Option<&'a [usize]>,
    pub plan: Plan,
    pub computed: FxHashMap<Id, Computed>,
    /// The buffers of constants that are read from memory; `None` is the 1 inside a window.
    constants: FxHashMap<Option<Id>, BufferId>,
    pub sweep: Sweep,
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
            vec![Destination { access: Access::plain(task.buffer, whole), fold: Some(Fold::Sum) }];
        Step { domain, reads: reads.into(), writes, work: Work::Matmul }
    }

    fn sweep(&mut self, batch: &Batch) -> Step {
        let own = batch.tasks.iter().filter(|task| !task.is_copy).map(|task| task.node).collect();
        self.sweep = Sweep::new(batch.domain.clone(), own);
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
                Destination { access: Access::plain(buffer, kept.picks), fold: Some(fold) }
            }
            Op::Scatter { axis } if !is_copy => {
                let (table, index) = self.indexing(id, axis, node.shape[axis], &position);
                Destination {
                    access: Access { index: Some(index), ..Access::plain(buffer, table.picks) },
                    fold: Some(Fold::Sum),
                }
            }
            _ => Destination { access: Access::plain(buffer, position.picks), fold: None },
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
            None => Access::plain(self.constant_buffer(Some(id)), Picks::new()),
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
                    Access { windows, ..Access::plain(self.constant_buffer(None), Picks::new()) };
                let inside = self.sweep.read(one, id);
                let inside = self.sweep.mask(inside);
                self.sweep.emit(Instruction::Select(inside, value, result), id)
            };
        }
        Some(result)
    }
}

/// Whether these picks of a value of this shape are the position in `domain` itself.
fn is_identity(picks: &[Pick], of: &[usize], domain: &[usize]) -> bool {
    shape::long_axes(of).count() == domain.len()
        && shape::long_axes(of)
            .enumerate()
            .all(|(axis, own)| picks[own].whole_axis(of[own], domain) == Some(axis))
}
