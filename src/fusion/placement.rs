//! Picks the values that must be in memory, and gives each a buffer. The rest are computed in place.

use super::{Buffer, BufferId, Plan, Reason, Request, Storage, StorageId, primitives};
use crate::flat::{Flat, Id, Op, Shape, Strides, shape};

/// A value up to this cost is computed again at each position that it is read at.
const CHEAP: u32 = 16;
/// The same for a value far larger than the call's own arrays.
const CHEAP_WHEN_OVERSIZED: u32 = 400;
/// A broadcast value up to this cost is not worth a kernel of its own.
const TRIVIAL: u32 = 3;
/// A `concat` computed in place evaluates every part at every position.
const MOST_PARTS_IN_PLACE: usize = 4;

pub struct Placement {
    /// The storages and buffers so far.
    pub plan: Plan,
    pub buffer_of: Vec<Option<BufferId>>,
    pub copies: Vec<Copy>,
    /// Storing a value with more elements than this would dwarf the inputs and outputs.
    pub oversized: usize,
}

/// A value that is wanted in a buffer besides its own.
pub struct Copy {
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

pub fn place(flat: &Flat, request: &Request) -> Placement {
    let inputs = flat.nodes.iter().filter(|node| matches!(node.op, Op::Input(_)));
    let given = inputs.chain(flat.outputs.iter().map(|&id| &flat[id])).map(|node| node.size());
    let oversized = given.fold(0, usize::saturating_add).saturating_mul(2).max(1 << 20);
    let plan = Plan { storages: vec![Storage::Constants], ..Plan::default() };
    let mut placer = Placer {
        flat,
        placement: Placement {
            plan,
            buffer_of: vec![None; flat.nodes.len()],
            copies: Vec::new(),
            oversized,
        },
        costs: costs(flat),
        contexts: vec![Context::Unread; flat.nodes.len()],
        wanted: vec![None; flat.nodes.len()],
        uses: flat.use_counts(),
    };
    flat.ids().for_each(|id| placer.place_given(id, request));
    for (position, &id) in flat.outputs.iter().enumerate().filter(|&(_, &id)| flat[id].size() > 0) {
        let storage = placer.placement.plan.add_storage(Storage::Output(position));
        let (shape, strides) = (flat[id].shape.clone(), request.output_strides[position].clone());
        placer.claim(
            id,
            Buffer { storage, shape, offset: 0, strides, node: None, reason: Reason::Output },
            None,
        );
    }
    flat.ids().rev().for_each(|id| placer.visit(id, request.fuse));
    placer.placement
}

/// The cost of computing each node from values that are in memory in any case.
fn costs(flat: &Flat) -> Vec<u32> {
    let mut costs: Vec<u32> = Vec::with_capacity(flat.nodes.len());
    for node in &flat.nodes {
        let operands = match node.op {
            Op::Reduce(_) | Op::Scatter { .. } | Op::Matmul | Op::Reshape | Op::Take { .. } => {
                &[][..]
            }
            _ => &node.operands,
        };
        costs.push(
            operands
                .iter()
                .fold(primitives::cost(&node.op), |sum, id| sum.saturating_add(costs[id.index()])),
        );
    }
    costs
}

/// Whether the view `id` only adds or drops axes of extent 1.
pub fn is_unit_view(flat: &Flat, id: Id) -> bool {
    let Op::View(picks) = &flat[id].op else { return false };
    let (from, to) = (&flat[flat[id].operands[0]].shape, &flat[id].shape);
    shape::squeeze(from) == shape::squeeze(to) && *picks == shape::unit_axes(from, to)
}

impl Plan {
    fn add_storage(&mut self, storage: Storage) -> StorageId {
        self.storages.push(storage);
        StorageId(self.storages.len() - 1)
    }

    fn add_buffer(&mut self, buffer: Buffer) -> BufferId {
        self.buffers.push(buffer);
        BufferId(self.buffers.len() - 1)
    }

    pub(super) fn add_temporary(&mut self, node: Id, shape: &Shape, reason: Reason) -> BufferId {
        let storage = self.add_storage(Storage::Temporary(shape.iter().product()));
        let (shape, strides) = (shape.clone(), shape::standard_strides(shape));
        self.add_buffer(Buffer { storage, shape, offset: 0, strides, node: Some(node), reason })
    }

    /// A buffer with no axes that holds `value`.
    pub(super) fn add_constant(&mut self, node: Option<Id>, value: f64) -> BufferId {
        let (shape, strides, offset) =
            (Shape::new(), Strides::new(), self.constants.len() as isize);
        self.constants.push(value);
        self.add_buffer(Buffer {
            storage: StorageId(0),
            shape,
            offset,
            strides,
            node,
            reason: Reason::Given,
        })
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
    /// Gives a buffer to an input, and to a reshape of one that its strides can express.
    fn place_given(&mut self, id: Id, request: &Request) {
        let node = &self.flat[id];
        let found = match node.op {
            Op::Input(position) => {
                let storage = self.placement.plan.add_storage(Storage::Input(position));
                Some((storage, 0, request.input_strides[position].clone()))
            }
            Op::Reshape => {
                self.given_layout(node.operands[0]).and_then(|(storage, offset, strides)| {
                    Some((
                        storage,
                        offset,
                        shape::reshape_strides(
                            &self.flat[node.operands[0]].shape,
                            &strides,
                            &node.shape,
                        )?,
                    ))
                })
            }
            _ => None,
        };
        if let Some((storage, offset, strides)) = found {
            let buffer = Buffer {
                storage,
                shape: node.shape.clone(),
                offset,
                strides,
                node: Some(id),
                reason: Reason::Given,
            };
            self.placement.buffer_of[id.index()] = Some(self.placement.plan.add_buffer(buffer));
        }
    }

    fn given_layout(&self, id: Id) -> Option<(StorageId, isize, Strides)> {
        let node = &self.flat[id];
        let own = |id: Id| {
            self.placement.buffer_of[id.index()].map(|buffer| &self.placement.plan[buffer])
        };
        let Op::View(picks) = &node.op else {
            return own(id).map(|buffer| (buffer.storage, buffer.offset, buffer.strides.clone()));
        };
        let buffer = own(node.operands[0])?;
        let (offset, strides) = shape::view_strides(&buffer.strides, picks, node.shape.len());
        Some((buffer.storage, buffer.offset + offset, strides))
    }

    /// Has `id` computed straight into `buffer`, or else copied there.
    fn claim(&mut self, mut id: Id, mut buffer: Buffer, owner: Option<Id>) {
        if is_unit_view(self.flat, id) {
            id = self.flat[id].operands[0];
            let picks = shape::unit_axes(&buffer.shape, &self.flat[id].shape);
            buffer.shape = self.flat[id].shape.clone();
            buffer.strides = shape::view_strides(&buffer.strides, &picks, buffer.shape.len()).1;
        }
        let fits = match self.flat[id].op {
            Op::Input(_) | Op::Constant(_) | Op::Parameter(_) | Op::View(_) => false,
            // Partial results are combined as dense arrays.
            Op::Reduce(_) | Op::Scatter { .. } | Op::Matmul | Op::Reshape => {
                shape::is_standard(&buffer.shape, &buffer.strides)
            }
            _ => true,
        };
        buffer.node = Some(id);
        let buffer = self.placement.plan.add_buffer(buffer);
        if fits && self.placement.buffer_of[id.index()].is_none() {
            self.placement.buffer_of[id.index()] = Some(buffer);
        } else {
            self.read(id, Context::Aligned);
            self.placement.copies.push(Copy { node: id, buffer, owner });
        }
    }

    fn read(&mut self, id: Id, context: Context) {
        let known = &mut self.contexts[id.index()];
        *known =
            if *known == Context::Unread || *known == context { context } else { Context::Several };
    }

    /// Asks for the value under any view to be in memory.
    fn want(&mut self, mut id: Id, reason: Reason) {
        if let Op::View(_) = self.flat[id].op {
            id = self.flat[id].operands[0];
        }
        self.wanted[id.index()].get_or_insert(reason);
        self.read(id, Context::Aligned);
    }

    fn is_cheap(&self, id: Id) -> bool {
        let is_oversized = self.flat[id].size() > self.placement.oversized;
        self.costs[id.index()] <= if is_oversized { CHEAP_WHEN_OVERSIZED } else { CHEAP }
    }

    fn reason_to_store(&self, id: Id, fuse: bool) -> Option<Reason> {
        let node = &self.flat[id];
        let in_place = || node.operands.len() <= MOST_PARTS_IN_PLACE && self.is_cheap(id);
        match node.op {
            Op::Input(_) | Op::Constant(_) | Op::Parameter(_) | Op::View(_) => None,
            Op::Reduce(_) | Op::Scatter { .. } => Some(Reason::Reduced),
            Op::Matmul => Some(Reason::Matmul),
            Op::Reshape => Some(Reason::Reshaped),
            _ if !fuse => Some(Reason::Unfused),
            Op::Concat { .. } if !in_place() => Some(Reason::Joined),
            _ => self.wanted[id.index()]
                .or((self.contexts[id.index()] == Context::Several && !self.is_cheap(id))
                    .then_some(Reason::Shifted)),
        }
    }

    /// Decides on `id`, whose users have all been visited, and tells its operands how it reads them.
    fn visit(&mut self, id: Id, fuse: bool) {
        let node = &self.flat[id];
        let mut buffer = self.placement.buffer_of[id.index()];
        // The views of an index array are never read as numbers.
        if buffer.is_none() && self.contexts[id.index()] == Context::Unread {
            return;
        }
        if let (None, Some(reason)) = (buffer, self.reason_to_store(id, fuse)) {
            buffer = Some(self.placement.plan.add_temporary(id, &node.shape, reason));
            self.placement.buffer_of[id.index()] = buffer;
        }
        let buffer = buffer.map(|buffer| self.placement.plan[buffer].clone());
        match (&node.op, buffer) {
            (_, Some(Buffer { reason: Reason::Given, .. })) => {}
            (Op::Reshape, Some(whole)) => {
                let shape = self.flat[node.operands[0]].shape.clone();
                let strides = shape::standard_strides(&shape);
                self.claim(node.operands[0], Buffer { shape, strides, ..whole }, Some(id));
            }
            (&Op::Concat { axis }, Some(mut rest)) => {
                for &part in &node.operands {
                    rest.shape = self.flat[part].shape.clone();
                    self.claim(part, rest.clone(), Some(id));
                    rest.offset += rest.strides[axis] * rest.shape[axis] as isize;
                }
            }
            (Op::Matmul, _) => {
                node.operands.iter().for_each(|&operand| self.want(operand, Reason::Matmul))
            }
            (Op::Take { .. }, _) => self.want(node.operands[0], Reason::Indexed),
            (Op::Reduce(_) | Op::Scatter { .. }, _) => {
                self.read(node.operands[0], Context::Aligned)
            }
            (_, Some(_)) => self.read_operands(id, Context::Aligned),
            (_, None) => self.read_operands(id, self.contexts[id.index()]),
        }
    }

    fn read_operands(&mut self, id: Id, own: Context) {
        let node = &self.flat[id];
        let context = match own {
            _ if node.op.is_pointwise() || is_unit_view(self.flat, id) => own,
            // Its users may be in different kernels, and each would compute the operand again.
            _ if self.uses[id.index()] > 1 => Context::Several,
            Context::Several => Context::Several,
            _ => Context::Through(id),
        };
        for &operand in &node.operands {
            let (is_repeated, worth_storing) = match &node.op {
                Op::View(picks) => (shape::picked(picks, &node.shape) != node.shape, TRIVIAL),
                Op::Embed(_) | Op::Concat { .. } => {
                    (self.flat[operand].size() * 2 <= node.size(), CHEAP)
                }
                _ => (self.flat[operand].size() < node.size(), TRIVIAL),
            };
            if is_repeated && self.costs[operand.index()] > worth_storing {
                self.want(operand, Reason::Hoisted);
            }
            self.read(operand, context);
        }
    }
}
