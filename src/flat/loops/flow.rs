//! What reaches the results of a loop from its operands, over any number of steps.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::Loop;
use crate::flat::{AxisUse, Id, Node};

/// For each axis of an operand that has been asked about, where it ends up in each result.
#[derive(Debug, Default)]
pub struct Axes(Mutex<FxHashMap<(usize, usize), Vec<Trail>>>);

impl Clone for Axes {
    fn clone(&self) -> Axes {
        Axes::default()
    }
}

/// What a value has of one axis of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trail {
    Unseen,
    Along(usize),
    Mixed,
}

impl Trail {
    fn joined(self, other: Trail) -> Trail {
        match (self, other) {
            (Trail::Unseen, only) | (only, Trail::Unseen) => only,
            _ if self == other => self,
            _ => Trail::Mixed,
        }
    }
}

impl<X> Loop<X> {
    /// Whether these `results` need each operand, through the operands of each node that are `followed`.
    pub fn sources(
        &self,
        results: impl IntoIterator<Item = usize>,
        followed: impl Fn(&Node<X>) -> Range<usize>,
    ) -> Vec<bool> {
        let body = &self.body;
        let mut is_source = vec![false; body.typing.inputs.len()];
        let mut is_seen = vec![false; body.nodes.len()];
        let mut pending = Vec::new();
        for result in results {
            pending.push(body.outputs[result]);
            if result < self.carried {
                is_source[result] = true;
            }
        }
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut is_seen[id.index()], true) {
                continue;
            }
            pending.extend(&body[id].operands[followed(&body[id])]);
            if let Some(reading) = body[id].op.reading() {
                is_source[reading.input] = true;
                pending.extend(body.outputs[..self.carried].get(reading.input));
            }
        }
        is_source
    }

    /// Whether each result depends on one of the operands that are `marked`, in the same way.
    pub fn reached(
        &self,
        marked: &[bool],
        followed: impl Fn(&Node<X>) -> Range<usize>,
    ) -> Vec<bool> {
        let through = |node: &Node<X>, known: &[bool]| {
            node.operands[followed(node)].iter().any(|id| known[id.index()])
        };
        self.settled(marked.to_vec(), through, |a, b| a || b)
    }

    /// What the result at `result` does to `axis` of the operand at `side`.
    pub(crate) fn axis_use(&self, result: usize, side: usize, axis: usize) -> AxisUse {
        let mut known = self.axes.0.lock().unwrap_or_else(PoisonError::into_inner);
        match known.entry((side, axis)).or_insert_with(|| self.trails(side, axis))[result] {
            Trail::Along(axis) => AxisUse::Kept(axis + usize::from(result >= self.carried)),
            Trail::Unseen | Trail::Mixed => AxisUse::Ordered,
        }
    }

    fn trails(&self, side: usize, axis: usize) -> Vec<Trail> {
        let mut inputs = vec![Trail::Unseen; self.body.typing.inputs.len()];
        let in_row = axis.checked_sub(usize::from(self.rows().contains(&side)));
        inputs[side] = in_row.map_or(Trail::Mixed, Trail::Along);
        let through = |node: &Node<X>, known: &[Trail]| {
            let of_side = |(side, id): (usize, &Id)| match known[id.index()] {
                Trail::Along(axis) => {
                    node.kept_axis(&self.body.nodes, side, axis).map_or(Trail::Mixed, Trail::Along)
                }
                other @ (Trail::Unseen | Trail::Mixed) => other,
            };
            node.operands.iter().enumerate().map(of_side).fold(Trail::Unseen, Trail::joined)
        };
        self.settled(inputs, through, Trail::joined)
    }

    /// Takes a fact about each input `through` the body, until the carries learn nothing new. It gives
    /// the fact for each result.
    fn settled<T: Copy + PartialEq>(
        &self,
        mut inputs: Vec<T>,
        through: impl Fn(&Node<X>, &[T]) -> T,
        joined: impl Fn(T, T) -> T,
    ) -> Vec<T> {
        loop {
            let mut known = Vec::with_capacity(self.body.nodes.len());
            for node in &self.body.nodes {
                let given = node.op.reading().map(|reading| inputs[reading.input]);
                known.push(given.unwrap_or_else(|| through(node, &known)));
            }
            let mut results = Vec::from_iter(self.body.outputs.iter().map(|id| known[id.index()]));
            let carries = &mut results[..self.carried];
            carries.iter_mut().zip(&inputs).for_each(|(next, &now)| *next = joined(now, *next));
            if *carries == inputs[..self.carried] {
                return results;
            }
            inputs[..self.carried].copy_from_slice(carries);
        }
    }
}
