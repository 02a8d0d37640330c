//! A loop that is one kernel, in the stage `ir`.

use std::fmt::Write;

use gradfuse_jit::ir::Layout;

use super::facts::Facts;
use super::kernels::{self, Labels};
use super::names::{Names, counted};
use crate::schedule::stages::{Port, Recurrence};

/// `names` are those of its body.
pub fn labels(names: &Names) -> Labels {
    Labels { reads: names.inputs.clone(), writes: names.outputs.clone() }
}

pub fn ir(names: &Names, recurrence: &Recurrence, facts: &Facts) -> String {
    let Recurrence { lanes, reads, writes, kernel, nodes, block, chunks, vectors, .. } = recurrence;
    let mut text = format!("\n{}; all are {}, over {lanes:?}\n", names.title, facts.name);
    let carries = match recurrence.is_held() {
        true => format!("in registers of {} bits", vectors.width.bytes() * 8),
        false => format!("in cache, {} at a time", counted(*block, "lane")),
    };
    let _ = writeln!(text, "  carries {carries}, {}", kernels::threading(*chunks));
    let passage = |port: &Port| {
        if port.step.is_some() && port.tile.is_some() { "; copied through a tile" } else { "" }
    };
    for (side, port) in reads.iter().enumerate() {
        let passage = if kernel.reads[side] == Layout::Stream {
            "; streamed from memory"
        } else {
            passage(port)
        };
        let _ =
            writeln!(text, "  reads  {}: {}{passage}", names.inputs[side], names.meanings[side]);
    }
    for (label, port) in names.outputs.iter().zip(writes) {
        let _ = writeln!(text, "  writes {label}{}", passage(port));
    }
    kernels::body(names, kernel, nodes, &labels(names))
        .lines()
        .for_each(|line| text += &format!("  {line}\n"));
    text
}
