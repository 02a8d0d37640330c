//! A rough model of any recent CPU, by which orders and interleavings are compared.
//!
//! Time is counted in the intervals at which operations can start: about two to a cycle.

use super::machine::Machine;
use super::order::{Dependences, Order};
use crate::lanes::Op;

/// How many operations the CPU looks ahead of one that waits.
const WINDOW: usize = 96;

/// The time until the result is ready.
pub fn latency(op: Op) -> u32 {
    match op {
        Op::Read(_) => 0,
        Op::Div(..) | Op::Sqrt(_) => 32,
        Op::Mul(..) | Op::MulAdd { .. } | Op::Compare(..) | Op::Round(..) | Op::Scale(..) => 10,
        _ => 6,
    }
}

/// The time for each operation of a loop that interleaves this many copies. The best is 1.
pub fn slowness(graph: &Dependences<'_>, order: &Order, copies: u8, machine: Machine) -> f32 {
    let size = order.ids.len().max(1);
    let demand = (usize::from(copies) * order.area) as f32 / (size * machine.registers) as f32;
    let spills = 1.0 + machine.spill_cost * (demand - 0.5).max(0.0);
    spills * waits(graph, order, copies)
}

/// The same, if registers never ran out.
fn waits(graph: &Dependences<'_>, order: &Order, copies: u8) -> f32 {
    if order.ids.is_empty() {
        return 1.0;
    }
    let window = WINDOW / usize::from(copies);
    // Enough turns to fill the window, and then as many again to measure.
    let measured = (2 * window).next_multiple_of(order.ids.len());
    let mut done = vec![0; graph.ops.len()];
    let mut starts = vec![0; window];
    let mut now = 0_u32;
    let mut warm = 0;
    let operations = order.ids.iter().cycle().zip((0..window).cycle());
    for (count, (id, oldest)) in operations.take(2 * measured).enumerate() {
        if count == measured {
            warm = now;
        }
        now = starts[oldest].max(now + u32::from(copies));
        let operands = graph.operands[id.index()].iter();
        starts[oldest] = operands.map(|operand| done[operand.index()]).fold(now, u32::max);
        done[id.index()] = starts[oldest] + latency(graph.ops[id.index()]);
    }
    (now - warm) as f32 / (measured * usize::from(copies)) as f32
}
