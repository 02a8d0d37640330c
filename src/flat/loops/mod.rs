//! Loops: a body that is a graph of its own, and a node for each result.
//!
//! A pass that changes a loop *opens* it: the body is copied into the graph around it, on *slots* that
//! stand for the values of any one step. It adds what it likes, and *closes* what depends on the slots into a
//! new loop. So what no step changes moves out, and what no result needs is dropped.

mod close;
mod cut;
mod flow;
mod merge;
mod open;
mod recurrence;
mod runs;

use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{Flat, Id, Node, Op, Operands, Type};
use crate::shape::Shape;
pub use open::{Binding, Bindings, OpenLoop, Opened, Wanted};
pub use runs::Run;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Looping<X = Infallible> {
    /// The result at this position. Each result has all the operands of its loop.
    Result(SharedLoop<X>, usize),
    /// A value of any one step of an open loop. Its operands only say what it may depend on.
    Slot(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub owner: OpenLoop,
    number: u32,
    pub dtype: Type,
}

/// Its operands are the first value of each carry, then the arrays of which each step has a row, and then
/// those that are the same in all steps. Its results are the last value of each carry, and then the arrays
/// that collect a row from each step.
#[derive(Clone, Debug)]
pub struct Loop<X = Infallible> {
    /// At least 1.
    pub count: usize,
    pub carried: usize,
    pub scanned: usize,
    /// It has an input for each operand and an output for each result.
    pub body: Flat<X>,
    /// Nodes of the body, each with further ones that only its derivatives need.
    pub attached: Vec<(Id, Operands)>,
    pub numbering: Numbering,
    axes: flow::Axes,
    /// The first node of the body that reads each operand.
    readers: OnceLock<FxHashMap<usize, usize>>,
    /// That of its body, which each result asks for.
    pub(super) step_work: OnceLock<f64>,
}

/// Which steps of the program's loop those of a loop stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Numbering {
    first: isize,
    stride: isize,
    pub cut: Cut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    Whole,
    /// Each of its steps is a segment.
    Segments,
    /// It is one, and counts on from the step that it is in.
    Segment,
}

impl Numbering {
    const PLAIN: Numbering = Numbering { first: 0, stride: 1, cut: Cut::Whole };

    pub fn of_step(self, step: usize) -> isize {
        self.first + self.stride * step as isize
    }

    /// That of so many steps in the other order.
    pub fn reversed(self, count: usize) -> Numbering {
        Numbering { first: self.of_step(count - 1), stride: -self.stride, ..self }
    }

    pub fn is_reversed(self) -> bool {
        self.stride < 0
    }
}

/// Two are equal only if they are the same one.
pub struct SharedLoop<X = Infallible>(Arc<Loop<X>>);

impl<X> Loop<X> {
    pub fn shared(self) -> SharedLoop<X> {
        SharedLoop(Arc::new(self))
    }

    /// The positions of the operands that each step has a row of.
    pub fn rows(&self) -> Range<usize> {
        self.carried..self.carried + self.scanned
    }

    /// The positions of the operands that are the same in all steps.
    pub fn fixed(&self) -> Range<usize> {
        self.carried + self.scanned..self.body.typing.inputs.len()
    }

    pub fn results(&self) -> Range<usize> {
        0..self.body.outputs.len()
    }

    /// The node of the body that reads the operand at `side`, if any does.
    pub fn input(&self, side: usize) -> Option<&Node<X>> {
        let readers = self.readers.get_or_init(|| {
            let nodes = self.body.nodes.iter().enumerate().rev();
            nodes
                .filter_map(|(position, node)| Some((node.op.reading()?.input, position)))
                .collect()
        });
        readers.get(&side).map(|&position| &self.body.nodes[position])
    }

    pub fn result_shape(&self, result: usize) -> Shape {
        let mut shape = self.body[self.body.outputs[result]].shape.clone();
        if result >= self.carried {
            shape.insert(0, self.count);
        }
        shape
    }

    pub fn result_type(&self, result: usize) -> Type {
        Type::holding(self.body.typing.outputs[result])
    }

    /// The same loop with a `body` that has the same inputs and outputs.
    pub fn with_body<Y>(&self, body: Flat<Y>) -> Loop<Y> {
        let Loop { count, carried, scanned, numbering, .. } = *self;
        Loop {
            count,
            carried,
            scanned,
            body,
            attached: Vec::new(),
            numbering,
            axes: <_>::default(),
            readers: <_>::default(),
            step_work: <_>::default(),
        }
    }
}

impl<X> Node<X> {
    /// Its loop, and its position among the results of that.
    pub fn as_result(&self) -> Option<(&SharedLoop<X>, usize)> {
        let Op::Loop(Looping::Result(of, result)) = &self.op else { return None };
        Some((of, *result))
    }

    /// Whether both are results of one run of one loop.
    pub fn is_sibling_of(&self, other: &Node<X>) -> bool {
        let both = self.as_result().zip(other.as_result());
        both.is_some_and(|(a, b)| a.0 == b.0) && self.operands == other.operands
    }
}

impl<X> Deref for SharedLoop<X> {
    type Target = Loop<X>;

    fn deref(&self) -> &Loop<X> {
        &self.0
    }
}

impl<X> Clone for SharedLoop<X> {
    fn clone(&self) -> Self {
        SharedLoop(self.0.clone())
    }
}

impl<X> PartialEq for SharedLoop<X> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<X> Eq for SharedLoop<X> {}

impl<X> Hash for SharedLoop<X> {
    /// An address would make the order of a table differ from run to run.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.count, self.body.nodes.len()).hash(state);
    }
}

impl<X> std::fmt::Debug for SharedLoop<X> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a loop of {} steps", self.count)
    }
}
