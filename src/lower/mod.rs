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
mod loops;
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
mod wholes;

use std::ops::Range;

use crate::cancel;
use crate::diagnostic::{Result, Warning};
use crate::element::{DType, ElementType};
use crate::flat::{self, Builder, Extension, Id, Node, Origin, Typing};
use crate::graph::{NodeId, Op, Operator, Source};
use crate::shape::Shape;
pub use checks::{check_indexed_extent, checked};
use loops::{Carries, Survey, Windows};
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
    /// `[value, twin]`: equals `value`, and is differentiated as `twin`.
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
    asked: Vec<Option<ElementType>>,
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
        Outline { live, loops, is_variable, asked: casts::asked_types(source), verdict }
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
    let mut lowering = Lowering::new(inputs, float).with_all(source, outline, inputs)?;
    let windows = lowering.windows(source, outline);
    // The attempts that were given up have left nodes behind.
    if lowering.carries.were_lowered_again() || !windows.narrowed().is_empty() {
        let carries = lowering.carries.settled(windows.narrowed());
        let fresh = Lowering { carries, windows, ..Lowering::new(inputs, float) };
        lowering = fresh.with_all(source, outline, inputs)?;
    }
    let Lowering { mut graph, mut wholes, values, warnings, targets, .. } = lowering;
    let asked = &outline.asked;
    let (outputs, elements): (_, Vec<_>) =
        casts::outputs(&mut graph, &mut wholes, source, &values, asked).into_iter().unzip();
    let typing = Typing { outputs: elements.into(), ..graph.typing };
    Ok(Lowered { source, typing, nodes: graph.nodes, values, outputs, warnings, targets })
}

/// The written nodes that have been lowered so far.
struct Lowering {
    graph: Primitives,
    wholes: Wholes,
    carries: Carries,
    windows: Windows,
    values: Vec<Option<Id>>,
    warnings: Vec<Warning>,
    targets: u32,
}

impl Lowering {
    fn new(inputs: &[InputType], float: DType) -> Lowering {
        let elements = inputs.iter().map(|input| input.element).collect();
        Lowering {
            graph: Primitives::new(Typing { float, inputs: elements, outputs: [].into() }),
            wholes: Wholes::default(),
            carries: Carries::default(),
            windows: Windows::default(),
            values: Vec::new(),
            warnings: Vec::new(),
            targets: 0,
        }
    }

    /// Lowers all nodes that are live.
    fn with_all(
        mut self,
        source: &Source,
        outline: &Outline,
        inputs: &[InputType],
    ) -> Result<Self> {
        let Outline { live, is_variable, asked, .. } = outline;
        self.values.resize(source.nodes.len(), None);
        let mut next = 0;
        while let Some(&id) = live.get(next) {
            self.add(source, inputs, id, asked[id.index()], is_variable[id.index()])?;
            next = match self.values[id.index()] {
                Some(_) => next + 1,
                None => live.partition_point(|&earlier| earlier <= source[id].operands[0]),
            };
        }
        Ok(self)
    }

    /// The windows that its loops could carry, once all nodes have been lowered.
    fn windows(&self, source: &Source, outline: &Outline) -> Windows {
        if outline.loops.is_empty() {
            return Windows::default();
        }
        let survey = Survey::new(source, &self.graph, &self.values, &outline.is_variable);
        Windows::new(source, &survey, &outline.loops)
    }

    /// Lowers the node `id`, whose operands have been. It has any type that is `asked` of it. If it is a loop
    /// whose body must be lowered again, then that is forgotten instead.
    fn add(
        &mut self,
        source: &Source,
        inputs: &[InputType],
        id: NodeId,
        asked: Option<ElementType>,
        is_variable: bool,
    ) -> Result<()> {
        cancel::after_nodes(1)?;
        let Lowering { graph, wholes, windows, values, warnings, .. } = self;
        let node = &source[id];
        graph.origin = Origin { node: id, derivative: node.op.is_derivative().then_some(id) };
        let mut x: flat::Operands =
            node.operands.iter().filter_map(|id| values[id.index()]).collect();
        windows.adapt(graph, source, id, &mut x);
        if let (Op::Update(_), Some(element)) = (&node.op, asked) {
            x[1] = casts::cast(graph, wholes, x[1], element);
        }
        if let (Op::Last, Some(element), Some(earlier)) = (&node.op, asked, x.get_mut(2)) {
            *earlier = casts::cast(graph, wholes, *earlier, element);
        }
        warnings.extend(checks::power_of_masks(graph, node, &x));
        warnings.extend(checks::mask_of_bits(source, node));
        let value = self.value(source, inputs, id, &x).map_err(|error| error.at(&node.place))?;
        let Some(mut value) = value else {
            self.forget(node.operands[0].0 + 1..id.0);
            return Ok(());
        };
        if is_variable {
            let target = Marker::Target(self.new_target());
            value = self.graph.label(target, value);
        }
        self.values[id.index()] = Some(value);
        Ok(())
    }

    /// The node `id` on the operands `x`, unless it is a loop whose body must be lowered again.
    fn value(
        &mut self,
        source: &Source,
        inputs: &[InputType],
        id: NodeId,
        x: &[Id],
    ) -> Result<Option<Id>> {
        let Lowering { graph, wholes, carries, windows, values, .. } = self;
        let mut carried =
            |graph: &mut Primitives, first| carries.carried(graph, wholes, id, [first, x[1]]);
        let value = match (&source[id].op, windows.of(id)) {
            (Op::Position, _) => self.position(rows::common_rows(&self.graph, x)?),
            (&Op::Steps { is_strict }, _) => {
                self.position(loops::count(&self.graph, x, is_strict)?)
            }
            (Op::Carried, None) => carried(graph, x[0]),
            (Op::Carried, Some(window)) => window.opened(graph, [x[0], x[1]], carried),
            (Op::Last, Some(window)) => {
                let first =
                    values[window.first(source).index()].expect("a carry needs its first value");
                window.closed(graph, first, [x[0], x[1]])?
            }
            (Op::Loop, _) => return carries.ended(graph, wholes, (source, &source[id]), x),
            _ => nodes::lower(graph, wholes, source, inputs, id, x)?,
        };
        self.carries.check_growth(source, id, &self.graph[value].shape)?;
        Ok(Some(value))
    }

    fn position(&mut self, rows: usize) -> Id {
        let target = self.new_target();
        rows::position(&mut self.graph, rows, target)
    }

    fn new_target(&mut self) -> u32 {
        self.targets += 1;
        self.targets - 1
    }

    fn forget(&mut self, written: Range<u32>) {
        for id in written.map(NodeId) {
            if let Some(value) = self.values[id.index()].take() {
                self.carries.forget(id, &self.graph[value].shape);
            }
        }
    }
}
