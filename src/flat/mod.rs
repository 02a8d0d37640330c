//! A program with concrete types and few kinds of operation, in which equal expressions are one node.
//!
//! Lowering and differentiation work on graphs with some operations of their own (the parameter `X`),
//! and leave a plain [`Flat`] for fusion and for the reference interpreter.

mod axis;
mod builder;
mod constants;
mod contract;
mod cost;
pub mod index;
pub mod indexed;
mod linear;
pub mod loops;
mod op;
mod rearrange;
mod rebuild;
mod routine;
pub mod scalar;
mod typing;
mod verify;
mod widen;

use std::convert::Infallible;

use smallvec::SmallVec;

use crate::graph::NodeId;
use crate::shape::Shape;
pub use axis::AxisUse;
pub use builder::Builder;
pub use linear::Linear;
pub use op::{Extension, Folding, Leaf, Map, Move, Number, Op, Reading, Role};
pub use routine::{Factors, Routine};
pub use typing::{Kind, Type, Typing};
pub use verify::verify_nodes;

pub type Operands = SmallVec<[Id; 3]>;

/// A node of a flat graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The part of the written program that a node first came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The operation that it evaluates, or whose derivative it is part of.
    pub node: NodeId,
    /// The `grad` or `jvp` whose expansion made it, if one did.
    pub derivative: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub struct Node<X = Infallible> {
    pub op: Op<X>,
    pub operands: Operands,
    pub dtype: Type,
    pub shape: Shape,
    pub origin: Origin,
}

impl<X> Node<X> {
    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

/// A differentiated and simplified program.
///
/// An output needs every node. A node with no elements is an `Input` or a `Constant`.
#[derive(Clone, Debug)]
pub struct Flat<X = Infallible> {
    pub typing: Typing,
    /// Operands stand before their users.
    pub nodes: Vec<Node<X>>,
    /// The node of each of the program's outputs. Two may be the same.
    pub outputs: Vec<Id>,
    /// The program's outputs are followed by one number, which is NaN if the call needs more care.
    pub has_alarm: bool,
    /// The nodes that equal a value which the user named, each once, with that value.
    pub named: Vec<(Id, NodeId)>,
}

impl Flat {
    /// The number of nodes that are neither inputs nor constants. The body of a loop counts once.
    pub fn operations(&self) -> usize {
        let in_loops: usize = self.runs().iter().map(|run| run.of.body.operations()).sum();
        in_loops + self.nodes.iter().filter(|node| !node.op.is_leaf()).count()
    }
}

impl<X> Flat<X> {
    /// The outputs that the user asked for.
    pub fn results(&self) -> &[Id] {
        &self.outputs[..self.outputs.len() - usize::from(self.has_alarm)]
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + use<X> {
        (0..self.nodes.len() as u32).map(Id)
    }
}

impl<X> std::ops::Index<Id> for Flat<X> {
    type Output = Node<X>;

    fn index(&self, id: Id) -> &Node<X> {
        &self.nodes[id.index()]
    }
}
