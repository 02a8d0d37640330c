//! Fills the wait for each result with independent operations from further on in the order.
//!
//! An order that spares registers runs one chain after another, and a CPU looks too few operations
//! ahead to overlap long chains by itself. This is list scheduling. It departs from the given order
//! only to avoid a wait, and only while registers allow.

use super::Machine;
use super::estimate::latency;
use super::order::{Graph, Order, Progress};
use crate::lanes::Lane;

/// How many operations that could start are considered for each place, which keeps the time linear.
const CHOICES: usize = 16;
/// How far ahead in the given order they are looked for.
const REACH: usize = 256;
/// The independent chains that keep a CPU busy. They are worth a spill each.
const CHAINS: usize = 8;

struct Schedule<'a> {
    graph: &'a Graph<'a>,
    given: &'a [Lane],
    copies: u32,
    /// For each value, its position in the given order.
    positions: Vec<u32>,
    /// A bit for each position whose operation is not placed, though its operands are.
    startable: Vec<u64>,
    /// For each operation, its operands that are not placed, reads aside.
    lacking: Vec<u8>,
    /// For each operation, the time at which those operands are ready.
    ready: Vec<u32>,
    now: u32,
    progress: Progress<'a>,
}

/// Reorders for a loop that interleaves this many copies.
pub fn overlap(graph: &Graph<'_>, order: &Order, copies: u8, machine: Machine) -> Order {
    let count = graph.ops.len();
    let mut schedule = Schedule {
        graph,
        given: &order.lanes,
        copies: copies.into(),
        positions: vec![0; count],
        startable: vec![0; order.lanes.len().div_ceil(64)],
        lacking: vec![0; count],
        ready: vec![0; count],
        now: 0,
        progress: Progress::new(graph),
    };
    for (position, &lane) in order.lanes.iter().enumerate() {
        schedule.positions[lane.index()] = position as u32;
        let computed = graph.operands[lane.index()].iter().filter(|&&it| !graph.is_read(it));
        schedule.lacking[lane.index()] = computed.count() as u8;
        schedule.offer(lane);
    }

    let copies = usize::from(copies);
    let fitting = (machine.registers - 2) / copies;
    let limit = if order.pressure <= fitting { fitting } else { order.pressure + CHAINS / copies };
    for (position, &lane) in order.lanes.iter().enumerate() {
        while !graph.is_read(lane) && !schedule.progress.is_placed(lane) {
            let chosen = schedule.choose(position, limit).unwrap_or(lane);
            schedule.place(chosen);
        }
    }
    // What is left is reads that are only written.
    order.lanes.iter().for_each(|&lane| schedule.progress.place(lane));
    schedule.progress.order
}

impl Schedule<'_> {
    /// The operation that can start soonest, and among those the first. `first` is not yet placed.
    fn choose(&self, first: usize, limit: usize) -> Option<Lane> {
        let mut best = None;
        let mut soonest = u32::MAX;
        for position in self.startable_from(first).take(CHOICES) {
            let lane = self.given[position];
            let growth = self.progress.growth(lane);
            let fits =
                position == first || growth <= 0 || self.progress.live + growth as usize <= limit;
            if fits && self.ready[lane.index()] < soonest {
                (best, soonest) = (Some(lane), self.ready[lane.index()]);
                if soonest <= self.now {
                    break;
                }
            }
        }
        best
    }

    fn startable_from(&self, first: usize) -> impl Iterator<Item = usize> {
        self.startable.iter().enumerate().skip(first / 64).take(REACH / 64).flat_map(
            |(word, &bits)| {
                let rest =
                    std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
                rest.take_while(|&bits| bits != 0)
                    .map(move |bits| 64 * word + bits.trailing_zeros() as usize)
            },
        )
    }

    fn place(&mut self, lane: Lane) {
        let position = self.positions[lane.index()] as usize;
        self.startable[position / 64] &= !(1 << (position % 64));
        self.progress.place(lane);
        let start = self.now.max(self.ready[lane.index()]);
        self.now = start + self.copies;
        let done = start + latency(self.graph.ops[lane.index()]);
        for &user in &self.graph.users[lane.index()] {
            self.ready[user.index()] = self.ready[user.index()].max(done);
            self.lacking[user.index()] -= 1;
            self.offer(user);
        }
    }

    fn offer(&mut self, lane: Lane) {
        if self.lacking[lane.index()] == 0 && !self.graph.is_read(lane) {
            let position = self.positions[lane.index()] as usize;
            self.startable[position / 64] |= 1 << (position % 64);
        }
    }
}
