//! The state of the pass that writes steps, and how it finds a value in memory.

use gradfuse_jit::ir::Value;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::placement::Placement;
use super::position::Position;
use super::sweep::OpenSweep;
use super::{Access, Buffer, BufferId, IndexArray, Indexing, Plan, Reason, Standing};
use crate::element::ElementType;
use crate::flat::{Flat, Id, Move, Op};
use crate::shape::{Pick, Picks};

pub struct StepWriter<'a> {
    pub flat: &'a Flat,
    pub placement: &'a Placement,
    /// Those of the steps in an earlier attempt, if there was one.
    pub standings: Option<&'a [Standing]>,
    pub plan: Plan,
    pub computed: FxHashMap<Id, Computed>,
    /// The buffers of constants that are read from memory; `None` is the 1 inside a window.
    constants: FxHashMap<Option<Id>, BufferId>,
    pub sweep: OpenSweep,
}

/// The latest sweep that computed a value in place, at its own position.
#[derive(Clone, Copy)]
pub struct Computed {
    pub step: usize,
    pub value: Value,
    pub buffer: Option<BufferId>,
}

impl<'a> StepWriter<'a> {
    pub fn new(
        flat: &'a Flat,
        placement: &'a Placement,
        standings: Option<&'a [Standing]>,
    ) -> Self {
        StepWriter {
            flat,
            placement,
            standings,
            plan: placement.plan.clone(),
            computed: FxHashMap::default(),
            constants: FxHashMap::default(),
            sweep: OpenSweep::default(),
        }
    }

    /// The position that the step being written will have.
    pub fn current_step(&self) -> usize {
        self.plan.steps.len()
    }

    /// Splits a position in what `user` picks into one in its table and one in its index array.
    pub fn indexing(
        &mut self,
        user: Id,
        axis: usize,
        extent: usize,
        position: &Position,
    ) -> (Position, Indexing) {
        let mut node = self.flat[user].operands[1];
        let mut table = position.clone();
        let indexed = Pick::whole(self.sweep.domain.len());
        let mut picks: Picks =
            table.picks.splice(axis..axis + self.flat[node].shape.len(), [indexed]).collect();
        if let Op::Move(Move::View(viewed)) = &self.flat[node].op
            && !self.flat[node].dtype.is_whole()
        {
            picks = viewed.iter().map(|pick| pick.through(&picks)).collect();
            node = self.flat[node].operands[0];
        }
        (table, Indexing { array: self.index_array(user, node, extent), picks })
    }

    /// The position among the plan's index arrays of the indices `node`, which `user` has along this `extent`.
    fn index_array(&mut self, user: Id, node: Id, extent: usize) -> usize {
        let known = self.plan.indices.iter().position(|it| it.node == node && it.extent == extent);
        known.unwrap_or_else(|| {
            let is_given = self.flat[node].dtype.is_whole();
            let buffer = match self.placement.buffer_of[node.index()].filter(|_| !is_given) {
                Some(checked) => checked,
                None => self.plan.add_temporary(self.flat, node, Reason::Given),
            };
            self.plan.buffers[buffer.0].element = ElementType::U32;
            self.plan.indices.push(IndexArray { user, node, extent, buffer, is_given });
            self.plan.indices.len() - 1
        })
    }

    /// The places that the index of `user` names along this `extent`, in one line.
    pub fn listed_places(&mut self, user: Id, extent: usize) -> BufferId {
        let array = self.index_array(user, self.flat[user].index_operand(), extent);
        let places = self.plan[self.plan.indices[array].buffer].clone();
        self.plan.add_buffer(Buffer {
            shape: smallvec![places.size()],
            strides: smallvec![1],
            ..places
        })
    }

    /// The access to a value that is in memory, is a view of one that is, or is a constant.
    pub fn access(&mut self, id: Id, position: &Position) -> Access {
        let node = &self.flat[id];
        if let Op::Move(Move::View(picks)) = &node.op {
            return self.access(node.operands[0], &position.viewed(picks));
        }
        let Position { picks, windows } = position.clone();
        match self.placement.buffer_of[id.index()] {
            Some(buffer) => Access { buffer, picks, windows, index: None },
            None => Access::plain(self.constant_buffer(Some(id)), Picks::new()),
        }
    }

    pub fn constant_buffer(&mut self, node: Option<Id>) -> BufferId {
        let value = node.and_then(|id| self.flat[id].op.filling()).unwrap_or(1.0);
        *self.constants.entry(node).or_insert_with(|| self.plan.add_constant(node, value))
    }
}
