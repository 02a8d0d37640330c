//! Orders the operations of the column loop so that few values are live at once.
//!
//! No one order suits all kernels: depth first suits trees, and the order as written suits
//! recurrences. So both are tried. In each, an operation that ends a value's life goes as soon as it
//! can, and a load as late as it can. The time taken is linear.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::machine::Machine;
use crate::lanes::{Body, Op, VectorId};

/// The operations that vary along a row, operands first.
#[derive(Clone)]
pub struct Order {
    pub ids: Vec<VectorId>,
    /// The most vector registers that they need at once.
    pub pressure: usize,
    /// The registers in use, summed over the operations.
    pub area: usize,
}

/// The varying operations, and the edges between them.
pub struct Dependences<'a> {
    pub ops: &'a [Op],
    /// Without repeats.
    pub operands: Vec<SmallVec<[VectorId; 3]>>,
    pub users: Vec<SmallVec<[VectorId; 4]>>,
    mask_registers: bool,
}

pub fn order(body: &Body, varies: &[bool], graph: &Dependences<'_>) -> Order {
    let varying = |id: &VectorId| varies[id.index()];
    let mut roots: Vec<VectorId> =
        body.writes.iter().map(|write| write.0).filter(varying).collect();
    roots.sort_unstable();

    let all = (0..body.ops.len() as u32).map(VectorId);
    let computed = all.filter(|&id| varying(&id) && !graph.is_read(id));
    let as_written = Progress::new(graph).walk(computed.chain(roots.iter().copied()));
    let depth_first = Progress::new(graph).walk(roots.into_iter());
    if depth_first.area <= as_written.area { depth_first } else { as_written }
}

impl<'a> Dependences<'a> {
    pub fn new(body: &'a Body, varies: &[bool], machine: Machine) -> Self {
        let mut users = vec![SmallVec::new(); body.ops.len()];
        let mut operands = Vec::with_capacity(body.ops.len());
        // Sethi and Ullman's count of the registers that each value would need, were it a tree.
        let mut need: Vec<usize> = Vec::with_capacity(body.ops.len());
        for (position, op) in body.ops.iter().enumerate() {
            let mut list = op.operands();
            list.retain(|operand| varies[operand.index()]);
            list.sort_unstable_by_key(|&operand| (Reverse(need[operand.index()]), operand));
            list.dedup();
            let needs = list.iter().enumerate().map(|(held, id)| held + need[id.index()]);
            need.push(needs.max().unwrap_or(1));
            list.iter().for_each(|operand| users[operand.index()].push(VectorId(position as u32)));
            operands.push(list);
        }
        Dependences { ops: &body.ops, operands, users, mask_registers: machine.masks }
    }

    pub fn is_read(&self, id: VectorId) -> bool {
        matches!(self.ops[id.index()], Op::Read(_))
    }

    fn registers(&self, id: VectorId) -> usize {
        usize::from(!(self.mask_registers && self.ops[id.index()].is_mask()))
    }
}

/// An order under construction, and the values that it leaves live.
pub struct Progress<'a> {
    graph: &'a Dependences<'a>,
    placed: Vec<bool>,
    /// For each value, its users that are not yet placed.
    waiting: Vec<u32>,
    pub live: usize,
    pub order: Order,
}

impl<'a> Progress<'a> {
    pub fn new(graph: &'a Dependences<'a>) -> Self {
        Progress {
            graph,
            placed: vec![false; graph.ops.len()],
            waiting: graph.users.iter().map(|users| users.len() as u32).collect(),
            live: 0,
            order: Order { ids: Vec::with_capacity(graph.ops.len()), pressure: 0, area: 0 },
        }
    }

    pub fn is_placed(&self, id: VectorId) -> bool {
        self.placed[id.index()]
    }

    /// How many more values would be live if this operation came next.
    pub fn growth(&self, id: VectorId) -> isize {
        let mut growth = isize::from(self.waiting[id.index()] > 0);
        for &operand in &self.graph.operands[id.index()] {
            growth += isize::from(!self.is_placed(operand));
            growth -= isize::from(self.waiting[operand.index()] == 1);
        }
        growth
    }

    /// Appends an operation, unless it has its place, after the reads that it is first to need.
    pub fn place(&mut self, id: VectorId) {
        if self.is_placed(id) {
            return;
        }
        let operands = &self.graph.operands[id.index()];
        for &operand in operands {
            if !self.is_placed(operand) {
                self.append(operand);
            }
        }
        for &operand in operands {
            self.waiting[operand.index()] -= 1;
            if self.waiting[operand.index()] == 0 {
                self.live -= self.graph.registers(operand);
            }
        }
        self.append(id);
    }

    fn append(&mut self, id: VectorId) {
        self.placed[id.index()] = true;
        self.order.ids.push(id);
        let live = self.live + self.graph.registers(id);
        self.order.pressure = self.order.pressure.max(live);
        self.order.area += live;
        if self.waiting[id.index()] > 0 {
            self.live = live;
        }
    }

    /// Places each goal in turn, after whatever it still needs.
    fn walk(mut self, goals: impl Iterator<Item = VectorId>) -> Order {
        let mut path = Vec::new();
        let mut candidates = Vec::new();
        for goal in goals {
            path.push(goal);
            while let Some(&id) = path.last() {
                if let Some(operand) = self.missing(id) {
                    path.push(operand);
                    continue;
                }
                path.pop();
                self.place_and_note(id, &mut candidates);
                while let Some(next) = candidates.pop() {
                    if !self.is_placed(next)
                        && self.missing(next).is_none()
                        && self.growth(next) <= 0
                    {
                        self.place_and_note(next, &mut candidates);
                    }
                }
            }
        }
        self.order
    }

    /// Places an operation, and notes those that may thereby have become worth placing at once.
    fn place_and_note(&mut self, id: VectorId, candidates: &mut Vec<VectorId>) {
        if self.is_placed(id) {
            return;
        }
        let start = self.order.ids.len();
        self.place(id);
        let operands = self.graph.operands[id.index()].iter();
        let nearly_dead = operands.filter(|operand| self.waiting[operand.index()] == 1);
        for value in nearly_dead.chain(&self.order.ids[start..]) {
            candidates.extend(self.graph.users[value.index()].iter().rev());
        }
    }

    /// An operand that has yet to be computed. Reads can be had at any time.
    fn missing(&self, id: VectorId) -> Option<VectorId> {
        let mut operands = self.graph.operands[id.index()].iter().copied();
        operands.find(|&operand| !self.is_placed(operand) && !self.graph.is_read(operand))
    }
}
