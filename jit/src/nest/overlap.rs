//! Fills the wait for each result with independent operations from further on in the order.
//!
//! An order that spares registers runs one chain after another, and a CPU looks too few operations
//! ahead to overlap long chains by itself. This is list scheduling. It departs from the given order
//! only to avoid a wait, and only while registers allow.

use super::estimate::latency;
use super::machine::Machine;
use super::order::{Dependences, Order, Progress};
use crate::lanes::VectorId;

/// How many operations that could start are considered for each place, which keeps the time linear.
const CHOICES: usize = 16;
/// How far ahead in the given order they are looked for.
const REACH: usize = 256;
/// The independent chains that keep a CPU busy. They are worth a spill each.
const CHAINS: usize = 8;

struct Reordering<'a> {
    graph: &'a Dependences<'a>,
    given: &'a [VectorId],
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
pub fn overlap(graph: &Dependences<'_>, order: &Order, copies: u8, machine: Machine) -> Order {
    let count = graph.ops.len();
    let mut reordering = Reordering {
        graph,
        given: &order.ids,
        copies: copies.into(),
        positions: vec![0; count],
        startable: vec![0; order.ids.len().div_ceil(64)],
        lacking: vec![0; count],
        ready: vec![0; count],
        now: 0,
        progress: Progress::new(graph),
    };
    for (position, &id) in order.ids.iter().enumerate() {
        reordering.positions[id.index()] = position as u32;
        let computed = graph.operands[id.index()].iter().filter(|&&it| !graph.is_read(it));
        reordering.lacking[id.index()] = computed.count() as u8;
        reordering.offer(id);
    }

    let copies = usize::from(copies);
    let fitting = (machine.registers - 2) / copies;
    let limit = if order.pressure <= fitting { fitting } else { order.pressure + CHAINS / copies };
    for (position, &id) in order.ids.iter().enumerate() {
        while !graph.is_read(id) && !reordering.progress.is_placed(id) {
            let chosen = reordering.choose(position, limit).unwrap_or(id);
            reordering.place(chosen);
        }
    }
    // What is left is reads that are only written.
    order.ids.iter().for_each(|&id| reordering.progress.place(id));
    reordering.progress.order
}

impl Reordering<'_> {
    /// The operation that can start soonest, and among those the first. `first` is not yet placed.
    fn choose(&self, first: usize, limit: usize) -> Option<VectorId> {
        let mut best = None;
        let mut soonest = u32::MAX;
        for position in self.startable_from(first).take(CHOICES) {
            let id = self.given[position];
            let growth = self.progress.growth(id);
            let fits =
                position == first || growth <= 0 || self.progress.live + growth as usize <= limit;
            if fits && self.ready[id.index()] < soonest {
                (best, soonest) = (Some(id), self.ready[id.index()]);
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

    fn place(&mut self, id: VectorId) {
        let position = self.positions[id.index()] as usize;
        self.startable[position / 64] &= !(1 << (position % 64));
        self.progress.place(id);
        let start = self.now.max(self.ready[id.index()]);
        self.now = start + self.copies;
        let done = start + latency(self.graph.ops[id.index()]);
        for &user in &self.graph.users[id.index()] {
            self.ready[user.index()] = self.ready[user.index()].max(done);
            self.lacking[user.index()] -= 1;
            self.offer(user);
        }
    }

    fn offer(&mut self, id: VectorId) {
        if self.lacking[id.index()] == 0 && !self.graph.is_read(id) {
            let position = self.positions[id.index()] as usize;
            self.startable[position / 64] |= 1 << (position % 64);
        }
    }
}
