//! Writes the instructions that give a value at a position, from what is in memory.

use gradfuse_jit::ir::{Instruction, Value};
use smallvec::SmallVec;

use super::Access;
use super::position::Position;
use super::sweep::{Need, PositionId};
use super::writer::{Computed, StepWriter};
use crate::cancel;
use crate::diagnostic::Result;
use crate::flat::{Id, Leaf, Map, Move, Op};
use crate::shape::{self, Pick, Picks};

/// Whether the parts of a patchwork cover it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gaps {
    None,
    Zero,
}

impl StepWriter<'_> {
    /// The value of `id` at the sweep's own position.
    pub fn evaluate(&mut self, id: Id) -> Result<Value> {
        let root = (id, self.sweep.intern(Position::identity(&self.flat[id].shape)));
        self.sweep.needs.push(root);
        while let Some(&need) = self.sweep.needs.last() {
            cancel::after_nodes(1)?;
            if self.sweep.values.contains_key(&need) {
                self.sweep.needs.pop();
            } else if let Some(value) = self.attempt(need) {
                self.sweep.values.insert(need, value);
            }
        }
        Ok(self.sweep.values[&root])
    }

    /// The value, or `None` once it has asked for the operands that it lacks.
    fn attempt(&mut self, (id, at): Need) -> Option<Value> {
        let node = &self.flat[id];
        let position = &self.sweep.positions[at.0];
        let is_aligned = position.windows.is_empty()
            && is_identity(&position.picks, &node.shape, &self.sweep.domain);
        let stored = match self.placement.buffer_of[id.index()] {
            Some(buffer) if !self.sweep.unwritten.contains(&id) => Some(buffer),
            None if is_aligned => self.reuse(id),
            Some(_) | None => None,
        };
        if let Some(buffer) = stored {
            let Position { picks, windows } = self.sweep.positions[at.0].clone();
            return Some(self.sweep.read(Access { buffer, picks, windows, index: None }, id));
        }
        let value = self.compute(id, at)?;
        if is_aligned && !matches!(node.op, Op::Leaf(_) | Op::Move(Move::View(_))) {
            self.computed.insert(id, Computed { step: self.current_step(), value, buffer: None });
        }
        Some(value)
    }

    fn compute(&mut self, id: Id, at: PositionId) -> Option<Value> {
        let node = &self.flat[id];
        let position = || self.sweep.positions[at.0].clone();
        match node.op {
            Op::Leaf(Leaf::Constant(number)) => Some(self.sweep.constant(number.get(), id)),
            Op::Leaf(Leaf::Parameter(_)) => {
                let access = self.access(id, &position());
                Some(self.sweep.read(access, id))
            }
            Op::Map(map) => self.map(id, map, at),
            Op::Move(Move::View(ref picks)) => {
                let at = self.sweep.intern(position().viewed(picks));
                self.sweep.get((node.operands[0], at))
            }
            Op::Move(Move::Take { axis }) => Some(self.take(id, axis, &position())),
            Op::Move(Move::Embed(ref picks)) => {
                self.patchwork(id, at, vec![(node.operands[0], picks.clone())], Gaps::Zero)
            }
            Op::Move(Move::Concat { axis }) => {
                self.patchwork(id, at, self.joined_parts(id, axis), Gaps::None)
            }
            Op::Leaf(Leaf::Input(_) | Leaf::Table(_) | Leaf::Positions)
            | Op::Move(Move::Reshape)
            | Op::Fold(_)
            | Op::Matmul
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => unreachable!("{:?} is always in memory", node.op),
        }
    }

    fn take(&mut self, id: Id, axis: usize, position: &Position) -> Value {
        let table = self.flat[id].operands[0];
        let (in_table, index) = self.indexing(id, axis, self.flat[table].shape[axis], position);
        let access = self.access(table, &in_table);
        self.sweep.read(Access { index: Some(index), windows: in_table.windows, ..access }, id)
    }

    fn map(&mut self, id: Id, map: Map, at: PositionId) -> Option<Value> {
        let flat = self.flat;
        let sweep = &mut self.sweep;
        let node = &flat[id];
        let need = |&operand: &Id| {
            if flat[operand].shape == node.shape {
                return (operand, at);
            }
            let broadcast = shape::aligned(&flat[operand].shape, node.shape.len());
            (operand, sweep.intern(sweep.positions[at.0].viewed(&broadcast)))
        };
        let needs: SmallVec<[Need; 3]> = node.operands.iter().map(need).collect();
        let x = sweep.get_all(&needs)?;
        Some(sweep.map(map, x, id))
    }

    /// Each part of the `concat` `id`, with the picks that place it.
    fn joined_parts(&self, id: Id, axis: usize) -> Vec<(Id, Picks)> {
        let node = &self.flat[id];
        let mut start = 0;
        let place = |&part: &Id| {
            let mut picks = shape::aligned(&self.flat[part].shape, node.shape.len());
            picks[axis].start = start;
            start += self.flat[part].shape[axis] as isize;
            (part, picks)
        };
        node.operands.iter().map(place).collect()
    }

    /// Each part where its picks place it.
    fn patchwork(
        &mut self,
        id: Id,
        at: PositionId,
        parts: Vec<(Id, Picks)>,
        gaps: Gaps,
    ) -> Option<Value> {
        let outer = self.sweep.positions[at.0].clone();
        let mut needs = Vec::new();
        for (part, picks) in parts {
            if let Some(inner) = outer.embedded(&picks, &self.flat[part].shape, &self.sweep.domain)
            {
                needs.push((part, self.sweep.intern(inner)));
            }
        }
        let values = self.sweep.get_all(&needs)?;
        let mut result = self.sweep.constant(0.0, id);
        for (count, (&(_, inner), value)) in needs.iter().zip(values).enumerate() {
            let windows = self.sweep.positions[inner.0].windows.clone();
            let value = self.sweep.number(value);
            let is_zero_outside = matches!(self.sweep.expression.instructions[value.index()],
                Instruction::Read(read) if self.sweep.reads[read as usize].windows == windows);
            // The first part needs no mask if later parts, or its own zeros, cover the rest.
            let is_background = count == 0 && (is_zero_outside || gaps == Gaps::None);
            result = if windows == outer.windows || is_background {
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
fn is_identity(picks: &[Pick], shape: &[usize], domain: &[usize]) -> bool {
    let follows =
        |(swept, axis): (usize, usize)| picks[axis].whole_axis(shape[axis], domain) == Some(swept);
    shape::long_axes(shape).count() == domain.len()
        && shape::long_axes(shape).enumerate().all(follows)
}
