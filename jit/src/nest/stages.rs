//! Chooses how many vectors each loop along the row takes at once.
//!
//! Interleaved vectors hide the latency of each other's operations. The price is registers, code
//! and compile time.

use super::order::Order;
use crate::ir::Sink;
use crate::lanes::{Body, Op};

/// What the shared passes need to know of a back end.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The size of a vector.
    pub bytes: usize,
    /// The number of vector registers.
    pub registers: usize,
    /// Whether masks have registers of their own, which also make a partial vector cheap.
    pub masks: bool,
    /// The most operations that interleaving may put into one loop.
    pub budget: usize,
}

/// The columns that one turn of a stage covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of vectors.
    pub copies: u8,
    /// Whether the row may end inside the last of them.
    pub partial: bool,
}

impl Shape {
    /// The columns by which a turn advances.
    pub fn step(self, lanes: usize) -> usize {
        usize::from(self.copies) * lanes
    }

    /// The columns that must be left for a turn to start.
    pub fn least(self, lanes: usize) -> usize {
        self.step(lanes) - if self.partial { lanes - 1 } else { 0 }
    }
}

/// With this many operations for each load or store, it hardly matters how memory is reached.
const HEAVY: usize = 24;

pub fn choose(body: &Body, order: &Order, machine: Machine) -> Vec<Shape> {
    let is_read = |op: &&Op| matches!(op, Op::Read(_));
    let reads = order.lanes.iter().map(|lane| &body.ops[lane.index()]).filter(is_read).count();
    let size = order.lanes.len() + body.writes.len();
    let heavy = size >= HEAVY * (reads + body.writes.len());
    let streams = body.writes.iter().any(|write| write.1 == Sink::Stream);

    let whole = |copies| Shape { copies, partial: false };
    let partial = |copies| Shape { copies, partial: true };
    let copies = interleave(size, order.pressure, machine);
    let mut shapes = Vec::new();
    if machine.masks {
        // There is no masked store that bypasses the cache.
        if copies > 2 || streams || !heavy {
            shapes.push(whole(copies));
        }
        if copies > 1 {
            shapes.push(partial(2));
        }
    } else {
        shapes.push(whole(copies));
        if copies > 1 && !heavy {
            shapes.push(whole(1));
        }
    }
    shapes.push(partial(1));
    shapes
}

fn interleave(size: usize, pressure: usize, machine: Machine) -> u8 {
    if 4 * size <= machine.budget && 4 * pressure <= machine.registers * 3 / 2 {
        4
    } else if 2 * size <= machine.budget && pressure <= 4 * machine.registers {
        2
    } else {
        1
    }
}
