//! From a written graph and the types of its inputs to primitive operations with concrete types.
//!
//! Every error of shape is found here, and all sugar ends here. Derivatives stay unexpanded.

mod along;
mod arrange;
mod casts;
mod checks;
mod compose;
mod derivatives;
mod einsum;
mod fixed;
mod indexing;
mod kinds;
mod loops;
mod lowering;
mod making;
mod matmul;
mod matrices;
mod nodes;
mod reductions;
mod repeating;
mod rows;
mod shapes;
mod softmax;
mod solving;
mod special;
mod statistics;
mod subscripts;
mod warnings;
mod wholes;

use crate::diagnostic::{Result, Warning};
use crate::element::{DType, ElementType};
use crate::flat::{self, Builder, Extension, Id, Node, Typing};
use crate::graph::{NodeId, Op, Operator, Source};
use crate::shape::Shape;
pub use checks::{check_indexed_extent, checked};
use kinds::Kinds;
use lowering::Lowering;
pub use shapes::Shapes;
use wholes::Wholes;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InputType {
    pub element: ElementType,
    pub shape: Shape,
}

/// What a program says about its derivatives. It is left in the graph for `autodiff` to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    /// Equals its operand, the variable of some derivative or the position of a `vmap`. It has the number
    /// of that variable, so that merging equal nodes cannot change a result.
    Target(u32),
    /// Equals its operand, and passes no derivative.
    Stop,
    /// Equals its operand, but is numbered, so that lowering can know more of it than of equal numbers.
    Whole(u32),
    /// `[value, proxy]`: equals `value`, and is differentiated as `proxy`.
    Alias,
    /// `[value, arguments...]`: the user's function that this written node calls.
    Custom(NodeId),
    /// `[partials...]`: from here on, the function of this written node has these. Nothing uses the node.
    Define(NodeId),
    /// `[x, y, head]` and any further pairs, as in the `written` node. Each head has the shape of its `y`.
    Grad { written: NodeId, order: usize },
    /// `[x, y, direction]`, as in the `written` node. The direction has the shape of `x`.
    Jvp { written: NodeId, order: usize },
    /// `[x, y]`, as in the `written` node, or in the `hessian` that it is the trace of.
    Operator { written: NodeId, operator: Operator, batch: usize },
    /// `[value, position]`: the value for each place that `position`, a checked index, could name.
    Stacked,
    /// `[first, position]`: a carry of the loop with that position. It is numbered to tell it from others.
    Carried(u32),
    /// `[position]`, and then each carry with its first and its next value.
    Loop,
    /// `[value, loop]`: the value in the last step.
    Last,
    /// `[value, loop]`: the value in every step.
    Collected,
}

impl Extension for Marker {
    fn is_label(&self) -> bool {
        matches!(self, Marker::Target(_) | Marker::Stop | Marker::Whole(_))
    }

    fn is_void(&self) -> bool {
        *self == Marker::Loop
    }
}

/// The graph that lowering builds.
type Primitives = Builder<Marker>;

/// A program in primitive operations, with its derivatives still to be taken.
pub struct Lowered<'a> {
    pub source: &'a Source,
    pub typing: Typing,
    /// Operands stand before their users.
    pub nodes: Vec<Node<Marker>>,
    /// For each written node that an output needs, the node that equals it.
    pub values: Vec<Option<Id>>,
    /// What is written to each of the program's outputs.
    pub outputs: Vec<Id>,
    pub warnings: Vec<Warning>,
    /// How many numbers its targets have taken.
    pub targets: u32,
}

impl Lowered<'_> {
    pub fn verify(&self) -> Result<()> {
        flat::verify_nodes(&self.nodes, &self.typing)
    }
}

/// What lowering needs to know of a written graph, whatever its inputs are.
pub struct Outline {
    /// The nodes that the outputs need, in order.
    live: Vec<NodeId>,
    /// The loops among those.
    loops: Vec<NodeId>,
    /// For each node, whether one of the live derivatives is taken to it.
    is_variable: Vec<bool>,
    asked: Kinds,
    /// Whether its derivatives can be taken in its loops.
    verdict: Result<()>,
}

impl Outline {
    pub fn new(source: &Source) -> Outline {
        let is_live = source.needed_by(source.outputs.iter().map(|&(_, id)| id).collect());
        let live = Vec::from_iter(source.ids().filter(|id| is_live[id.index()]));
        let mut is_variable = vec![false; source.nodes.len()];
        for &id in live.iter().filter(|&&id| source[id].op.is_derivative()) {
            is_variable[source[id].operands[0].index()] = true;
        }
        let verdict = source.check_steps(&live);
        let loops = live.iter().copied().filter(|&id| source[id].op == Op::Loop).collect();
        Outline { live, loops, is_variable, asked: Kinds::asked(source), verdict }
    }
}

/// Lowers the nodes that the outputs need, for a call that computes in `float`.
pub fn lower<'a>(
    source: &'a Source,
    outline: &Outline,
    inputs: &[InputType],
    float: DType,
) -> Result<Lowered<'a>> {
    outline.verdict.clone()?;
    let lowering = Lowering::of_all(source, outline, inputs, float)?;
    let Lowering { mut graph, mut wholes, values, warnings, targets, .. } = lowering;
    let asked = &outline.asked.always;
    let (outputs, elements): (_, Vec<_>) =
        casts::outputs(&mut graph, &mut wholes, source, &values, asked).into_iter().unzip();
    let typing = Typing { outputs: elements.into(), ..graph.typing };
    Ok(Lowered { source, typing, nodes: graph.nodes, values, outputs, warnings, targets })
}
