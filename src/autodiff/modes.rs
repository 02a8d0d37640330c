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
    let best = record(lowered, care, Strategy::default())?;
    if care != Care::Fast {
        return Ok(best.expanded);
    }
    let sums = sums::find(lowered);
    let strategy = Strategy { nodes_as_typed: Some(best.nodes), ..Strategy::default() };
    let mut contest = Contest { lowered, best, strategy, verdicts: Vec::new() };
    if !sums.is_empty() {
        let collapsed = Strategy { sums: &sums, ..strategy };
        contest.challenge(collapsed, Mode::Collapsed, ["as typed", "with sums collapsed"])?;
    }
    if contest.best.has_smooth_powers {
        contest
            .note(Mode::Jets, "high orders of a power would lose digits in plain reverse".into());
    } else if contest.best.has_jets {
        let reverse = Strategy { is_plain_reverse: true, ..contest.strategy };
        contest.challenge(reverse, Mode::Reverse, ["with jets", "in plain reverse"])?;
    }
    let Contest { best: Expansion { mut expanded, .. }, verdicts, .. } = contest;
    expanded.choices.extend(verdicts);
    Ok(expanded)
}

struct Contest<'a> {
    lowered: &'a Lowered<'a>,
    best: Expansion,
    /// That which gave the best.
    strategy: Strategy<'a>,
    verdicts: Vec<Choice>,
}

impl<'a> Contest<'a> {
    fn note(&mut self, mode: Mode, reason: String) {
        self.verdicts.push(Choice { derivative: None, mode, reason });
    }

    /// Keeps the `rival` strategy, which has this `mode`, if it costs less. The reason calls the best so far
    /// `held`, and the rival `other`.
    fn challenge(
        &mut self,
        rival: Strategy<'a>,
        mode: Mode,
        [held, other]: [&str; 2],
    ) -> Result<()> {
        let work = self.best.expanded.flat.work();
        let counted = format!("{work:.2e} instructions {held}");
        let most_nodes = Some(RIVAL_NODES * self.best.nodes.max(LEAST_RIVAL_NODES));
        let expansion = match record(self.lowered, Care::Fast, Strategy { most_nodes, ..rival }) {
            Err(error) if error.kind() == ErrorKind::Limit => {
                self.note(Mode::Jets, format!("{counted}, and a far larger graph {other}"));
                return Ok(());
            }
            expansion => expansion?,
        };
        let rival_work = expansion.expanded.flat.work();
        let reason = format!("{counted}, and {rival_work:.2e} {other}");
        if rival_work < RIVAL_SHARE * work {
            (self.best, self.strategy) = (expansion, rival);
            self.note(mode, reason);
        } else if rival_work < work {
            self.note(Mode::Jets, reason + ", which is no clear gain");
        } else {
            self.note(Mode::Jets, reason);
        }
        Ok(())
    }
}
