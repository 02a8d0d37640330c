//! Picks the values that must be in memory, and gives each a buffer. The rest are computed in place.

use super::{Buffer, BufferId, Fusing, Given, Plan, Reason, Request, Storage, StorageId, cost};
use crate::cancel;
use crate::costs::storing::{
    CHEAP, CHEAP_WHEN_OVERSIZED, LEAST_OVERSIZED, MOST_PARTS_IN_PLACE, TRIVIAL,
};
use crate::diagnostic::Result;
use crate::element::ElementType;
use crate::flat::{Flat, Id, Kind, Leaf, Move, Op, Role};
use crate::shape;

pub struct Placement {
    /// The storages and buffers so far.
    pub plan: Plan,
    pub buffer_of: Vec<Option<BufferId>>,
    pub duplicates: Vec<Duplicate>,
    /// Storing a value with more elements than this would dwarf the inputs and outputs.
    pub oversized: usize,
}

/// A value that is wanted in a buffer besides its own.
pub struct Duplicate {
    pub node: Id,
    pub buffer: BufferId,
    /// The reshape or `concat` that waits for it.
    pub owner: Option<Id>,
}

/// The positions at which a value is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    Unread,
    /// At the position of each sweep that reads it.
    Aligned,
    /// Only through this view, embedding or `concat`.
    Through(Id),
    Several,
}

pub fn place(flat: &Flat, request: &Request) -> Result<Placement> {
    let inputs = flat.nodes.iter().filter(|node| matches!(node.op, Op::Leaf(Leaf::Input(_))));
    let given = inputs.chain(flat.outputs.iter().map(|&id| &flat[id])).map(|node| node.size());
    let oversized = given.fold(0, usize::saturating_add).saturating_mul(2).max(LEAST_OVERSIZED);
    let plan = Plan { storages: vec![Storage::Constants], ..Plan::default() };
    let mut placer = Placer {
        flat,
        placement: Placement {
            plan,
            buffer_of: vec![None; flat.nodes.len()],
            duplicates: Vec::new(),
            oversized,
        },
        costs: cost::of_nodes(flat),
        contexts: vec![Context::Unread; flat.nodes.len()],
        wanted: vec![None; flat.nodes.len()],
        uses: flat.use_counts(),
    };
    flat.ids().for_each(|id| placer.place_given(id, request));
    for (position, &id) in flat.outputs.iter().enumerate().filter(|&(_, &id)| flat[id].size() > 0) {
        let storage = placer.placement.plan.add_storage(Storage::Output(position));
        let buffer = Buffer {
            storage,
            element: flat.output_element(position),
            shape: flat[id].shape.clone(),
            offset: 0,
            strides: request.output_strides[position].clone(),
            node: None,
            reason: Reason::Output,
        };
        placer.claim(id, buffer, None);
    }
    for id in flat.ids().rev() {
        cancel::after_nodes(1)?;
        placer.visit(id, request.fusing);
    }
    Ok(placer.placement)
}

impl Plan {
    fn add_storage(&mut self, storage: Storage) -> StorageId {
        self.storages.push(storage);
        StorageId(self.storages.len() - 1)
    }

    pub(super) fn add_buffer(&mut self, buffer: Buffer) -> BufferId {
        self.buffers.push(buffer);
        BufferId(self.buffers.len() - 1)
    }

    pub(super) fn add_temporary(&mut self, flat: &Flat, id: Id, reason: Reason) -> BufferId {
        let storage = self.add_storage(Storage::Temporary(flat[id].size()));
        let buffer = Buffer::row_major(storage, flat[id].element(), &flat[id].shape);
        self.add_buffer(Buffer { node: Some(id), reason, ..buffer })
    }

    /// A buffer with no axes that holds `value`.
    pub(super) fn add_constant(&mut self, node: Option<Id>, value: f64) -> BufferId {
        let buffer = self.hold_constants([value], &[]);
        self.add_buffer(Buffer { node, ..buffer })
    }

    fn hold_constants(&mut self, values: impl IntoIterator<Item = f64>, shape: &[usize]) -> Buffer {
        let offset = self.constants.len() as isize;
        self.constants.extend(values);
        Buffer { offset, ..Buffer::row_major(StorageId(0), ElementType::F64, shape) }
    }
}

impl Buffer {
    fn row_major(storage: StorageId, element: ElementType, shape: &[usize]) -> Buffer {
        let strides = shape::standard_strides(shape);
        let shape = shape.into();
        Buffer { storage, element, shape, offset: 0, strides, node: None, reason: Reason::Given }
    }
}

struct Placer<'a> {
    flat: &'a Flat,
    placement: Placement,
    costs: Vec<u32>,
    contexts: Vec<Context>,
    /// Why a user wants the node in memory, if one does.
    wanted: Vec<Option<Reason>>,
    uses: Vec<u32>,
}

impl Placer<'_> {
    /// Gives a buffer to an input or a constant array, and to a reshape of an input that its strides can
    /// express.
    fn place_given(&mut self, id: Id, request: &Request) {
        let node = &self.flat[id];
        let buffer = if let Op::Leaf(leaf) = &node.op {
            self.leaf_buffer(leaf, &node.shape, request)
        } else if node.op == Op::Move(Move::Reshape) {
            self.reshaped_in_place(id)
        } else {
            None
        };
        self.placement.buffer_of[id.index()] = buffer
            .map(|buffer| self.placement.plan.add_buffer(Buffer { node: Some(id), ..buffer }));
    }

    fn leaf_buffer(&mut self, leaf: &Leaf, shape: &[usize], request: &Request) -> Option<Buffer> {
        let plan = &mut self.placement.plan;
        match *leaf {
            Leaf::Input(reading) => {
                let Given { element, strides } = request.input(reading).clone();
                let storage = plan.add_storage(Storage::Input(reading));
                Some(Buffer { strides, ..Buffer::row_major(storage, element, shape) })
            }
            Leaf::Table(ref numbers) => {
                Some(plan.hold_constants(numbers.iter().map(|number| number.get()), shape))
            }
            Leaf::Positions => {
                let storage = plan.add_storage(Storage::Positions(shape[0]));
                Some(Buffer::row_major(storage, ElementType::U8, shape))
            }
            Leaf::Constant(_) | Leaf::Parameter(_) => None,
        }
    }

    /// The reshape `id` as a buffer in the storage of its operand, if that is given and strides allow.
    fn reshaped_in_place(&self, id: Id) -> Option<Buffer> {
        let shape = self.flat[id].shape.clone();
        let operand = self.flat[id].operands[0];
        // The reshape of exact numbers is rounded, in every engine.
        let from = self.given(operand).filter(|_| self.flat[operand].dtype.kind != Kind::Exact)?;
        let strides = shape::reshape_strides(&from.shape, &from.strides, &shape)?;
        Some(Buffer { shape, strides, ..from })
    }

    /// Where `id` lies, if it has a buffer already or is a view of a value that has.
    fn given(&self, id: Id) -> Option<Buffer> {
        let node = &self.flat[id];
        let buffer_of = |id: Id| Some(&self.placement.plan[self.placement.buffer_of[id.index()]?]);
        let Op::Move(Move::View(picks)) = &node.op else { return buffer_of(id).cloned() };
        let whole = buffer_of(node.operands[0])?;
        let (offset, strides) = shape::view_strides(&whole.strides, picks, node.shape.len());
        Some(Buffer { shape: node.shape.clone(), offset: whole.offset + offset, strides, ..*whole })
    }

    /// Has `id` computed straight into `buffer`, or else copied there.
    fn claim(&mut self, mut id: Id, mut buffer: Buffer, owner: Option<Id>) {
        if self.flat[id].is_unit_view(&self.flat.nodes) {
            id = self.flat[id].operands[0];
            let picks = shape::unit_axes(&buffer.shape, &self.flat[id].shape);
            buffer.shape = self.flat[id].shape.clone();
            buffer.strides = shape::view_strides(&buffer.strides, &picks, buffer.shape.len()).1;
        }
        let fits = match self.flat[id].op {
            Op::Leaf(_) | Op::Move(Move::View(_)) | Op::Loop(_) | Op::Calculus(_) => false,
            _ if buffer.element != self.flat[id].element() => false,
            // Partial results are combined as dense arrays.
            Op::Fold(_) | Op::Matmul | Op::Routine(_) | Op::Move(Move::Reshape) => {
                shape::is_standard(&buffer.shape, &buffer.strides)
            }
            Op::Map(_) | Op::Move(Move::Embed(_) | Move::Concat { .. } | Move::Take { .. }) => true,
        };
        buffer.node = Some(id);
        let buffer = self.placement.plan.add_buffer(buffer);
        if fits && self.placement.buffer_of[id.index()].is_none() {
            self.placement.buffer_of[id.index()] = Some(buffer);
        } else {
            self.read(id, Context::Aligned);
            self.placement.duplicates.push(Duplicate { node: id, buffer, owner });
        }
    }

    fn read(&mut self, id: Id, context: Context) {
        let known = &mut self.contexts[id.index()];
        *known =
            if *known == Context::Unread || *known == context { context } else { Context::Several };
    }

    /// Asks for the value under any view to be in memory.
    fn want(&mut self, id: Id, reason: Reason) {
        let id = self.flat[id].viewed().unwrap_or(id);
        self.wanted[id.index()].get_or_insert(reason);
        self.read(id, Context::Aligned);
    }

    fn is_cheap(&self, id: Id) -> bool {
        let is_oversized = self.flat[id].size() > self.placement.oversized;
        self.costs[id.index()] <= if is_oversized { CHEAP_WHEN_OVERSIZED } else { CHEAP }
    }

    fn reason_to_store(&self, id: Id, fusing: Fusing) -> Option<Reason> {
        let node = &self.flat[id];
        match node.op {
            Op::Leaf(_) | Op::Move(Move::View(_)) | Op::Loop(_) | Op::Calculus(_) => None,
            Op::Fold(_) => Some(Reason::Reduced),
            Op::Matmul => Some(Reason::Matmul),
            Op::Routine(_) => Some(Reason::Routine),
            Op::Move(Move::Reshape) => Some(Reason::Reshaped),
            _ if fusing == Fusing::Never => Some(Reason::Unfused),
            Op::Move(Move::Concat { .. })
                if node.operands.len() > MOST_PARTS_IN_PLACE || !self.is_cheap(id) =>
            {
                Some(Reason::Joined)
            }
            Op::Map(_) | Op::Move(Move::Embed(_) | Move::Concat { .. } | Move::Take { .. }) => {
                let is_shifted =
                    self.contexts[id.index()] == Context::Several && !self.is_cheap(id);
                self.wanted[id.index()].or(is_shifted.then_some(Reason::Shifted))
            }
        }
    }

    /// Decides on `id`, whose users have all been visited, and tells its operands how it reads them.
    fn visit(&mut self, id: Id, fusing: Fusing) {
        let node = &self.flat[id];
        let mut buffer = self.placement.buffer_of[id.index()];
        // The views of an index array are never read as numbers.
        if buffer.is_none() && self.contexts[id.index()] == Context::Unread {
            return;
        }
        if let (None, Some(reason)) = (buffer, self.reason_to_store(id, fusing)) {
            buffer = Some(self.placement.plan.add_temporary(self.flat, id, reason));
            self.placement.buffer_of[id.index()] = buffer;
        }
        let buffer = buffer.map(|buffer| self.placement.plan[buffer].clone());
        self.want_for_other_kernels(id);
        match (&node.op, buffer) {
            (Op::Leaf(_) | Op::Loop(_) | Op::Calculus(_), _)
            | (_, Some(Buffer { reason: Reason::Given, .. })) => {}
            (Op::Move(Move::Reshape), Some(whole)) => {
                let shape = self.flat[node.operands[0]].shape.clone();
                let strides = shape::standard_strides(&shape);
                self.claim(node.operands[0], Buffer { shape, strides, ..whole }, Some(id));
            }
            (&Op::Move(Move::Concat { axis }), Some(mut rest)) => {
                for &part in &node.operands {
                    rest.shape = self.flat[part].shape.clone();
                    self.claim(part, rest.clone(), Some(id));
                    rest.offset += rest.strides[axis] * rest.shape[axis] as isize;
                }
            }
            (Op::Matmul, _) => {
                node.operands.iter().for_each(|&operand| self.want(operand, Reason::Matmul))
            }
            (Op::Routine(_), _) => {
                let numbers =
                    (0..node.operands.len()).filter(|&side| node.op.role(side) == Role::Number);
                numbers.for_each(|side| self.want(node.operands[side], Reason::Routine))
            }
            (Op::Move(Move::Take { .. }), _) => self.want(node.operands[0], Reason::Indexed),
            (Op::Fold(_), _) => self.read(node.operands[0], Context::Aligned),
            (Op::Map(_) | Op::Move(_), Some(_)) => self.read_operands(id, Context::Aligned),
            (Op::Map(_) | Op::Move(_), None) => self.read_operands(id, self.contexts[id.index()]),
        }
    }

    /// Asks for the operands of `id` that its own kernel cannot compute: checked indices, and values of
    /// another dtype.
    fn want_for_other_kernels(&mut self, id: Id) {
        let node = &self.flat[id];
        for (side, &operand) in node.operands.iter().enumerate() {
            let dtype = self.flat[operand].dtype;
            if node.op.role(side) == Role::Index {
                if dtype.kind == Kind::Exact {
                    self.want(operand, Reason::Routine);
                }
            } else if dtype.float != node.dtype.float {
                self.want(operand, Reason::Converted);
            }
        }
    }

    /// Tells the operands of `id`, which is computed in the context `outer`, where they are read.
    fn read_operands(&mut self, id: Id, outer: Context) {
        let node = &self.flat[id];
        let context =
            if matches!(node.op, Op::Map(_)) || self.flat[id].is_unit_view(&self.flat.nodes) {
                outer
            } else if outer == Context::Several || self.uses[id.index()] > 1 {
                // Its users may be in different kernels, and each would compute the operand again.
                Context::Several
            } else {
                Context::Through(id)
            };
        for &operand in &node.operands {
            if self.is_worth_hoisting(id, operand) {
                self.want(operand, Reason::Hoisted);
            }
            self.read(operand, context);
        }
    }

    /// Whether `user` would compute `operand` at more positions than it has, at too high a cost.
    fn is_worth_hoisting(&self, user: Id, operand: Id) -> bool {
        let node = &self.flat[user];
        let size = self.flat[operand].size();
        let cost = self.costs[operand.index()];
        match &node.op {
            Op::Map(_) => size < node.size() && cost > TRIVIAL,
            Op::Move(Move::View(picks)) => {
                shape::picked(picks, &node.shape) != node.shape && cost > TRIVIAL
            }
            Op::Move(Move::Embed(_) | Move::Concat { .. }) => {
                size * 2 <= node.size() && cost > CHEAP
            }
            Op::Leaf(_)
            | Op::Move(Move::Reshape | Move::Take { .. })
            | Op::Fold(_)
            | Op::Matmul
            | Op::Routine(_)
            | Op::Loop(_)
            | Op::Calculus(_) => false,
        }
    }
}
