//! Chooses how many vectors each loop along the row takes at once.
//!
//! Interleaved vectors hide the latency of each other's operations. The price is registers, code
//! and compile time.

use super::estimate::slowness;
use super::machine::Machine;
use super::order::{Dependences, Order};
use super::overlap::overlap;
use crate::ir::{Layout, Sink};
use crate::lanes::{Body, Op};

/// The columns that one turn of a loop covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// The number of vectors.
    pub copies: u8,
    /// Whether the row may end inside the last of them.
    pub partial: bool,
}

impl Turn {
    pub fn whole(copies: u8) -> Turn {
        Turn { copies, partial: false }
    }

    pub fn partial(copies: u8) -> Turn {
        Turn { copies, partial: true }
    }

    /// The columns by which a turn advances.
    pub fn columns(self, lanes: usize) -> usize {
        usize::from(self.copies) * lanes
    }

    /// The columns that must be left for a turn to start.
    pub fn least(self, lanes: usize) -> usize {
        self.columns(lanes) - if self.partial { lanes - 1 } else { 0 }
    }
}

/// With this many operations for each load or store, it hardly matters how memory is reached.
const HEAVY: usize = 24;

/// A loop of fewer operations than this spends too much on counting.
const SHORT: usize = 24;

/// The share of the time that a more elaborate loop must save.
const WORTHWHILE: f32 = 0.04;

/// The best order for 1, 2, 4 and 8 interleaved vectors, for as long as more of them pay.
pub fn interleave(graph: &Dependences<'_>, given: &Order, machine: Machine) -> Vec<Order> {
    let size = given.ids.len();
    let (single, mut best) = best_order(graph, given, 1, machine);
    let mut orders = vec![single];
    for copies in [2, 4, 8] {
        let length = usize::from(copies) * size;
        // Eight copies bring more loops with them, and so count double.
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

fn best_order(
    graph: &Dependences<'_>,
    given: &Order,
    copies: u8,
    machine: Machine,
) -> (Order, f32) {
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

/// The turn of each loop along the row, widest first, each with its order from [`interleave`].
///
/// The loops run one after another, and each takes turns while they fit. With 16 lanes, masks, and a
/// light kernel of 50 operations that is best at 4 vectors, the turns are: 4 whole vectors, then 2 of
/// which the last may be partial, then 1 that may be. A row of 150 takes two turns of 64, and then one
/// of 16 + 6. A row of 130 skips the middle loop, whose turn needs 17 columns, and ends with one of 2.
pub fn choose<'a>(body: &Body, orders: &'a [Order], machine: Machine) -> Vec<(Turn, &'a Order)> {
    if body.reads.contains(&Layout::Held) {
        return vec![(Turn::whole(1), &orders[0])];
    }
    let size = orders[0].ids.len();
    let reads =
        orders[0].ids.iter().filter(|id| matches!(body.ops[id.index()], Op::Read(_))).count();
    let traits = Traits {
        size,
        work: size / (reads + body.writes.len()).max(1),
        streams: body.writes.iter().any(|&(_, sink)| sink == Sink::Stream),
        widest: 1 << (orders.len() - 1),
    };
    let turns = if machine.masks { traits.with_masks() } else { traits.without_masks() };
    turns.into_iter().map(|turn| (turn, &orders[turn.copies.ilog2() as usize])).collect()
}

/// What the choice of turns depends on.
struct Traits {
    /// The operations for one vector.
    size: usize,
    /// The operations for each load or store.
    work: usize,
    /// Whether any write bypasses the cache.
    streams: bool,
    /// The most vectors that are worth interleaving.
    widest: u8,
}

impl Traits {
    fn with_masks(&self) -> Vec<Turn> {
        // There is no masked store that bypasses the cache.
        let starts_whole = self.streams || self.work < HEAVY;
        // A load waits long for a masked store to its address, which a tiny kernel cannot hide.
        let is_tiny = self.size < 2 * SHORT;
        let mut turns = Vec::new();
        for copies in [8, 4, 2, 1].into_iter().filter(|&copies| copies <= self.widest) {
            let is_main_loop = copies == self.widest && starts_whole;
            if is_main_loop || (copies <= 2 && is_tiny) {
                turns.push(Turn::whole(copies));
            }
            if !is_main_loop || copies <= 2 {
                turns.push(Turn::partial(copies));
            }
        }
        turns
    }

    /// Here a partial vector is several times dearer to load and store, so only the last turn has one.
    fn without_masks(&self) -> Vec<Turn> {
        let mut turns = Vec::new();
        if self.widest > 1 || self.streams || self.work < 4 * HEAVY {
            turns.push(Turn::whole(self.widest));
        }
        if self.widest == 8 {
            turns.push(Turn::whole(4));
        }
        if self.widest > 1 && self.work < HEAVY {
            turns.push(Turn::whole(1));
        }
        turns.push(Turn::partial(1));
        turns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_light_kernel_has_the_turns_of_the_example() {
        let turns = Traits { size: 50, work: 10, streams: false, widest: 4 }.with_masks();
        assert_eq!(turns, [Turn::whole(4), Turn::partial(2), Turn::partial(1)]);
        assert_eq!(turns[1].least(16), 17);
    }
}
