//! Chooses among the ways to expand a program, by counting the instructions of each.
//!
//! What one derivative costs depends on those that are taken of it, and on what it shares with others.
//! So whole programs are compared.

use std::fmt;

use super::operators::sums;
use super::recorder::{Expansion, Strategy, record};
use super::{Care, Expanded};
use crate::costs::derivatives::{LEAST_RIVAL_NODES, RIVAL_NODES, RIVAL_SHARE};
use crate::diagnostic::{ErrorKind, Result};
use crate::graph::NodeId;
use crate::lower::Lowered;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Forward,
    Reverse,
    Jets,
    ReverseThenJets,
    Collapsed,
}

/// How a derivative was taken, and why.
#[derive(Clone, Debug)]
pub struct Choice {
    /// `None` for a choice about the whole program.
    pub derivative: Option<NodeId>,
    pub mode: Mode,
    pub reason: String,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Mode::Forward => "forward",
            Mode::Reverse => "reverse",
            Mode::Jets => "jets",
            Mode::ReverseThenJets => "reverse, then jets",
            Mode::Collapsed => "collapsed jets",
        })
    }
}

/// Expands the derivatives and simplifies. Care is rarely needed, and is always taken of jets as typed.
pub fn expand(lowered: &Lowered, care: Care) -> Result<Expanded> {
    let mut strategy = Strategy::default();
    let mut best = record(lowered, care, strategy)?;
    if care != Care::Fast {
        return Ok(best.expanded);
    }
    let mut verdicts = Vec::new();
    strategy.nodes_as_typed = Some(best.nodes);
    let sums = sums::find(lowered);
    if !sums.is_empty() {
        let collapsed = Strategy { sums: &sums, ..strategy };
        let (has_won, reason) =
            challenge(lowered, &mut best, collapsed, ["as typed", "with sums collapsed"])?;
        verdicts.push((if has_won { Mode::Collapsed } else { Mode::Jets }, reason));
        strategy = if has_won { collapsed } else { strategy };
    }
    if best.has_jets {
        let reverse = Strategy { is_plain_reverse: true, ..strategy };
        let (has_won, reason) =
            challenge(lowered, &mut best, reverse, ["with jets", "in plain reverse"])?;
        verdicts.push((if has_won { Mode::Reverse } else { Mode::Jets }, reason));
    }
    let verdicts =
        verdicts.into_iter().map(|(mode, reason)| Choice { derivative: None, mode, reason });
    best.expanded.choices.extend(verdicts);
    Ok(best.expanded)
}

/// Replaces `best` if the `rival` strategy costs less. Tells whether it did and why, with these `names`.
fn challenge(
    lowered: &Lowered,
    best: &mut Expansion,
    rival: Strategy,
    names: [&str; 2],
) -> Result<(bool, String)> {
    let [held, other] = names;
    let work = best.expanded.flat.work();
    let most_nodes = Some(RIVAL_NODES * best.nodes.max(LEAST_RIVAL_NODES));
    let rival = match record(lowered, Care::Fast, Strategy { most_nodes, ..rival }) {
        Err(error) if error.kind() == ErrorKind::Limit => {
            return Ok((
                false,
                format!("{work:.2e} instructions {held}; the graph is far larger {other}"),
            ));
        }
        rival => rival?,
    };
    let rival_work = rival.expanded.flat.work();
    let has_won = rival_work < RIVAL_SHARE * work;
    if has_won {
        *best = rival;
    }
    let doubt = if !has_won && rival_work < work { ", which is no clear gain" } else { "" };
    Ok((has_won, format!("{work:.2e} instructions {held}, and {rival_work:.2e} {other}{doubt}")))
}
