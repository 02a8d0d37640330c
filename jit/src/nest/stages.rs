//! Chooses how many vectors each loop along the row takes at once.
//!
//! Interleaved vectors hide the latency of each other's operations. The price is registers, code
//! and compile time.

use super::estimate::slowness;
use super::order::{Graph, Order};
use super::overlap::overlap;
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
    /// The slowdown for each further time that the live values would fill the registers.
    pub spill_cost: f32,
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

/// A loop of fewer operations than this spends too much on counting.
const SHORT: usize = 24;

/// The share of the time that a more elaborate loop must save.
const WORTHWHILE: f32 = 0.04;

/// The best order for 1, 2, 4 and 8 interleaved vectors, for as long as more of them pay.
pub fn interleave(graph: &Graph<'_>, given: &Order, machine: Machine) -> Vec<Order> {
    let size = given.lanes.len();
    let (single, mut best) = best_order(graph, given, 1, machine);
    let mut orders = vec![single];
    for copies in [2, 4, 8] {
        let length = usize::from(copies) * size;
        // Eight copies bring more stages with them, and so count double.
        let affordable = length * if copies == 8 { 2 } else { 1 } <= machine.budget;
        let short = copies <= 4 && length / 2 < SHORT;
        if !affordable || !short && best < 1.0 + WORTHWHILE {
            break;
        }
        let (order, time) = best_order(graph, given, copies, machine);
        // The longer the code, the more it must save to make up for its compile time.
        let saving = WORTHWHILE * (1.0 + 4.0 * length as f32 / machine.budget as f32);
        if !short && time > best * (1.0 - saving) {
            break;
        }
        best = time;
        orders.push(order);
    }
    orders
}

fn best_order(graph: &Graph<'_>, given: &Order, copies: u8, machine: Machine) -> (Order, f32) {
    let plain = slowness(graph, given, copies, machine);
    if plain > 1.0 + WORTHWHILE {
        let overlapped = overlap(graph, given, copies, machine);
        let time = slowness(graph, &overlapped, copies, machine);
        if time < plain * (1.0 - WORTHWHILE) {
            return (overlapped, time);
        }
    }
    (given.clone(), plain)
}

/// The stages, widest first, each with its order from [`interleave`].
pub fn choose<'a>(body: &Body, orders: &'a [Order], machine: Machine) -> Vec<(Shape, &'a Order)> {
    let ops = orders[0].lanes.iter().map(|lane| body.ops[lane.index()]);
    let reads = ops.filter(|op| matches!(op, Op::Read(_))).count();
    let work = orders[0].lanes.len() / (reads + body.writes.len()).max(1);
    let heavy = work >= HEAVY;
    let streams = body.writes.iter().any(|write| write.1 == Sink::Stream);

    let stage = |level: usize, partial| (Shape { copies: 1 << level, partial }, &orders[level]);
    let widest = orders.len() - 1;
    let mut stages = Vec::new();
    if machine.masks {
        // There is no masked store that bypasses the cache.
        let whole = streams || !heavy;
        for level in (0..=widest).rev() {
            // A load waits long for a masked store to its address, which a tiny kernel cannot hide.
            if level == widest && whole || level < 2 && orders[0].lanes.len() < 2 * SHORT {
                stages.push(stage(level, false));
            }
            if level < widest || level < 2 || !whole {
                stages.push(stage(level, true));
            }
        }
    } else {
        // Without masks a partial vector is several times dearer to load and store.
        if widest > 0 || streams || work < 4 * HEAVY {
            stages.push(stage(widest, false));
        }
        if widest == 3 {
            stages.push(stage(2, false));
        }
        if widest > 0 && !heavy {
            stages.push(stage(0, false));
        }
        stages.push(stage(0, true));
    }
    stages
}
