//! Orders the operations of the column loop so that few values are live at once.
//!
//! No one order suits all kernels: depth first suits trees, and the order as written suits
//! recurrences. So both are tried. In each, an operation that ends a value's life goes as soon as it
//! can, and a load as late as it can. The time taken is linear.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::Machine;
use crate::lanes::{Body, Lane, Op};

/// The operations that vary along a row, operands first.
pub struct Order {
    pub lanes: Vec<Lane>,
    /// The most vector registers that they need at once.
    pub pressure: usize,
    /// The registers in use, summed over the operations.
    area: usize,
}

/// The varying operations, and the edges between them.
struct Graph<'a> {
    ops: &'a [Op],
    /// Without repeats.
    operands: Vec<SmallVec<[Lane; 3]>>,
    users: Vec<SmallVec<[Lane; 4]>>,
    mask_registers: bool,
}

pub fn order(body: &Body, varies: &[bool], machine: Machine) -> Order {
    let graph = Graph::new(body, varies, machine);
    let varying = |lane: &Lane| varies[lane.index()];
    let mut roots: Vec<Lane> = body.writes.iter().map(|write| write.0).filter(varying).collect();
    roots.sort_unstable();

    let all = (0..body.ops.len() as u32).map(Lane);
    let computed = all.filter(|&lane| varying(&lane) && !graph.is_read(lane));
    let as_written = Walk::new(&graph).run(computed.chain(roots.iter().copied()));
    let depth_first = Walk::new(&graph).run(roots.into_iter());
    if depth_first.area <= as_written.area { depth_first } else { as_written }
}

impl<'a> Graph<'a> {
    fn new(body: &'a Body, varies: &[bool], machine: Machine) -> Self {
        let mut users = vec![SmallVec::new(); body.ops.len()];
        let mut operands = Vec::with_capacity(body.ops.len());
        // Sethi and Ullman's count of the registers that each value would need, were it a tree.
        let mut need: Vec<usize> = Vec::with_capacity(body.ops.len());
        for (position, op) in body.ops.iter().enumerate() {
            let mut list = op.operands();
            list.retain(|operand| varies[operand.index()]);
            list.sort_unstable_by_key(|&operand| (Reverse(need[operand.index()]), operand));
            list.dedup();
            let needs = list.iter().enumerate().map(|(held, lane)| held + need[lane.index()]);
            need.push(needs.max().unwrap_or(1));
            list.iter().for_each(|operand| users[operand.index()].push(Lane(position as u32)));
            operands.push(list);
        }
        Graph { ops: &body.ops, operands, users, mask_registers: machine.masks }
    }

    fn is_read(&self, lane: Lane) -> bool {
        matches!(self.ops[lane.index()], Op::Read(_))
    }

    fn registers(&self, lane: Lane) -> usize {
        usize::from(!(self.mask_registers && self.ops[lane.index()].is_mask()))
    }
}

/// One attempt at an order.
struct Walk<'a> {
    graph: &'a Graph<'a>,
    placed: Vec<bool>,
    /// For each value, its users that are not yet placed.
    waiting: Vec<u32>,
    /// Operations that may have become worth placing at once.
    candidates: Vec<Lane>,
    live: usize,
    order: Order,
}

impl<'a> Walk<'a> {
    fn new(graph: &'a Graph<'a>) -> Self {
        Walk {
            graph,
            placed: vec![false; graph.ops.len()],
            waiting: graph.users.iter().map(|users| users.len() as u32).collect(),
            candidates: Vec::new(),
            live: 0,
            order: Order { lanes: Vec::with_capacity(graph.ops.len()), pressure: 0, area: 0 },
        }
    }

    /// Places each goal in turn, after whatever it still needs.
    fn run(mut self, goals: impl Iterator<Item = Lane>) -> Order {
        let mut path = Vec::new();
        for goal in goals {
            path.push(goal);
            while let Some(&lane) = path.last() {
                if let Some(operand) = self.missing(lane) {
                    path.push(operand);
                    continue;
                }
                path.pop();
                self.place(lane);
                while let Some(candidate) = self.candidates.pop() {
                    if self.missing(candidate).is_none() && self.frees_a_register(candidate) {
                        self.place(candidate);
                    }
                }
            }
        }
        self.order
    }

    /// An operand that has yet to be computed. Reads can be had at any time.
    fn missing(&self, lane: Lane) -> Option<Lane> {
        let mut operands = self.graph.operands[lane.index()].iter().copied();
        operands.find(|&operand| !self.placed[operand.index()] && !self.graph.is_read(operand))
    }

    /// Whether placing it now leaves no more values live than before.
    fn frees_a_register(&self, lane: Lane) -> bool {
        let mut growth = i32::from(self.waiting[lane.index()] > 0);
        for operand in &self.graph.operands[lane.index()] {
            growth += i32::from(!self.placed[operand.index()]);
            growth -= i32::from(self.waiting[operand.index()] == 1);
        }
        growth <= 0
    }

    fn place(&mut self, lane: Lane) {
        if self.placed[lane.index()] {
            return;
        }
        let graph = self.graph;
        let operands = &graph.operands[lane.index()];
        for &operand in operands {
            if !self.placed[operand.index()] {
                self.append(operand);
            }
        }
        for &operand in operands {
            self.waiting[operand.index()] -= 1;
            match self.waiting[operand.index()] {
                0 => self.live -= graph.registers(operand),
                1 => self.candidates.extend(graph.users[operand.index()].iter().rev()),
                _ => {}
            }
        }
        self.append(lane);
    }

    fn append(&mut self, lane: Lane) {
        self.placed[lane.index()] = true;
        self.order.lanes.push(lane);
        let live = self.live + self.graph.registers(lane);
        self.order.pressure = self.order.pressure.max(live);
        self.order.area += live;
        if self.waiting[lane.index()] > 0 {
            self.live = live;
        }
        self.candidates.extend(self.graph.users[lane.index()].iter().rev());
    }
}
