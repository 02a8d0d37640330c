//! Refuses nested derivatives that are bound to pass the limit on nodes, long before they reach it.
//!
//! The nodes that derivatives add are taken to grow as a power of the order, with the exponent that the
//! last orders have shown. That is too low for exponential growth, so over the next few orders they are
//! also taken to multiply as they have been doing.

use super::tape::Tape;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::Id;
use crate::graph::{NodeId, Op, Source};
use crate::limits;

/// Below this many nodes, going on costs too little to be worth a guess.
const LEAST_NODES: usize = 200_000;
/// Gentler growth reaches the limit soon enough, or may be that of many separate derivatives.
const LEAST_EXPONENT: f64 = 3.0;
/// How far past the limit a forecast must be.
const MARGIN: f64 = 1.25;
/// The exponent is measured over this many orders, twice, since two kinds of derivative may take turns.
const SPAN: usize = 2;
/// Growth is taken to have begun at the last order that had this many times fewer nodes.
const BEGINNING: usize = 4096;

/// The nodes that derivatives had added when one first reached an order.
#[derive(Clone, Copy)]
struct Mark {
    order: usize,
    nodes: usize,
}

struct Growth {
    /// The orders since it began.
    age: usize,
    exponent: f64,
    /// What each of the next orders multiplies the nodes by.
    ratio: f64,
}

impl Growth {
    /// What so many more orders multiply the nodes by.
    fn over(&self, orders: usize) -> f64 {
        let stretch = 1.0 + orders as f64 / self.age as f64;
        stretch.powf(self.exponent).max(self.ratio.powi(orders.min(SPAN) as i32))
    }
}

pub struct Forecast<'a> {
    source: &'a Source,
    /// For each written node, the most orders that are nested in it.
    orders: Vec<usize>,
    nodes: usize,
    marks: Vec<Mark>,
}

impl<'a> Forecast<'a> {
    pub fn new(source: &'a Source) -> Self {
        let mut orders: Vec<usize> = Vec::with_capacity(source.nodes.len());
        for node in &source.nodes {
            let beneath = node.operands.iter().map(|id| orders[id.index()]).max();
            orders.push(beneath.unwrap_or(0) + node.op.order().unwrap_or(0));
        }
        Forecast { source, orders, nodes: 0, marks: vec![Mark { order: 0, nodes: 0 }] }
    }

    /// Notes that the derivative `id` has `added` nodes to give `result`. `on_tape` finds a written node
    /// that stands before it.
    pub fn check(
        &mut self,
        tape: &mut Tape,
        (id, result): (NodeId, Id),
        added: usize,
        on_tape: impl Fn(NodeId) -> Option<Id>,
    ) -> Result<()> {
        self.nodes += added;
        let now = Mark { order: self.orders[id.index()], nodes: self.nodes };
        if self.marks.last().is_some_and(|last| last.order >= now.order) {
            return Ok(());
        }
        self.marks.push(now);
        let Some(growth) = self.growth(now) else { return Ok(()) };
        let to_come = self.orders_to_come(id, |variable| {
            on_tape(variable).is_some_and(|target| tape.may_depend(result, target))
        });
        if now.nodes as f64 * growth.over(to_come) <= MARGIN * limits::NODES as f64 {
            return Ok(());
        }
        let message = format!(
            "the differentiated graph is bound to pass the limit of {} nodes: it has {} at order {}, and {to_come} more orders follow",
            limits::NODES,
            tape.nodes.len(),
            now.order,
        );
        Err(Error::new(ErrorKind::Limit, message)
            .help("lower the order; nested derivatives with different heads or directions grow exponentially"))
    }

    /// The growth so far, if it is steep.
    fn growth(&self, now: Mark) -> Option<Growth> {
        if now.nodes < LEAST_NODES {
            return None;
        }
        let last_before =
            |later: Mark| self.marks.iter().rfind(|mark| mark.order + SPAN <= later.order);
        let middle = *last_before(now)?;
        let first = *last_before(middle)?;
        let small = self.marks.partition_point(|mark| mark.nodes <= now.nodes / BEGINNING);
        let beginning = self.marks[small - 1].order;
        if first.order <= beginning {
            return None;
        }
        let exponent = |from: Mark, to: Mark| {
            let orders = (to.order - beginning) as f64 / (from.order - beginning) as f64;
            (to.nodes as f64 / from.nodes as f64).log(orders)
        };
        let exponent = exponent(first, middle).min(exponent(middle, now));
        let ratio = |from: Mark, to: Mark| {
            (to.nodes as f64 / from.nodes as f64).powf(1.0 / (to.order - from.order) as f64)
        };
        let fading = (ratio(middle, now) / ratio(first, middle)).min(1.0);
        let ratio = ratio(middle, now) * fading;
        (exponent >= LEAST_EXPONENT).then_some(Growth {
            age: now.order - beginning,
            exponent,
            ratio,
        })
    }

    /// The most orders that are taken through the node `id`, to variables that it `depends_on`.
    fn orders_to_come(&self, id: NodeId, mut depends_on: impl FnMut(NodeId) -> bool) -> usize {
        let mut demands: Vec<Option<usize>> = vec![None; self.source.nodes.len()];
        self.source.outputs.iter().for_each(|(_, output)| demands[output.index()] = Some(0));
        for (index, node) in self.source.nodes.iter().enumerate().skip(id.index() + 1).rev() {
            let Some(demand) = demands[index] else { continue };
            let own =
                node.op.order().filter(|_| node.operands[0] < id && depends_on(node.operands[0]));
            for (side, operand) in node.operands.iter().enumerate() {
                // The operands of a derivative are its variable, and then values and heads in turn.
                let own = own.filter(|_| side % 2 == 1).unwrap_or(0);
                let passed = if node.op == Op::StopGradient { 0 } else { demand + own };
                demands[operand.index()] = demands[operand.index()].max(Some(passed));
            }
        }
        demands[id.index()].unwrap_or(0)
    }
}
