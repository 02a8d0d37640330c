//! Programs built by calls from Rust.

mod arranging;
mod axes;
mod by_name;
mod handle;
mod indexing;
mod inlining;
mod lines;
mod making;
mod matrices;
mod operators;
mod pointwise;
mod scan;
mod shapes;
mod value;
mod vmap;

use std::cell::RefCell;
use std::fmt;

use rustc_hash::FxHashSet;

use crate::diagnostic::{Error, ErrorKind, Place, Result};
use crate::graph::{Draft, NodeId, Op};
use crate::lower::Shapes;
use crate::program::Program;
pub use axes::Axes;
pub use by_name::Argument;
use handle::GraphId;
pub use handle::Handle;
pub use indexing::Index;
pub use matrices::Triangle;
pub use value::{Operand, Value};

/// A computation under construction, from which [`Program`]s are made.
///
/// Each operation on a [`Value`] adds a node; nothing is computed until a program runs. Building
/// never panics. A faulty call gives a faulty value, as does whatever is computed from that, and
/// [`program`](Graph::program) returns the error with the file and line of the call.
///
/// ```
/// use gradfuse::{Graph, inputs};
///
/// let graph = Graph::new();
/// let (x, ograd) = (graph.input("x"), graph.input("ograd"));
/// let gx = x.log().grad(x);
/// let program = graph.program([("ggx", -(gx * gx) * ograd)])?;
///
/// let outputs = program.run(inputs! { "x" => &[0.5f32, 1.0, 2.0], "ograd" => 1.0 })?;
/// assert_eq!(outputs.get::<&[f32]>("ggx")?, [-4.0, -1.0, -0.25]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Default)]
pub struct Graph {
    id: GraphId,
    draft: RefCell<Draft>,
    faults: RefCell<Vec<Error>>,
    /// The values of single rows and steps, in calls of [`vmap`](Graph::vmap) and [`scan`](Graph::scan) that have ended.
    rows: RefCell<FxHashSet<NodeId>>,
    shapes: RefCell<Shapes>,
    /// That of the innermost call of [`with_place`](Graph::with_place) that has not ended.
    named_place: RefCell<Option<Place>>,
}

/// A position among a graph's faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct FaultId(usize);

impl Graph {
    /// An empty graph.
    pub fn new() -> Graph {
        Graph::default()
    }

    /// The input of this name: the same value each time. Its shape and dtype come from the data.
    #[track_caller]
    pub fn input(&self, name: &str) -> Value<'_> {
        self.build(&[], |draft, _, place| draft.input(name, place))
    }

    /// A number, which takes the dtype of the call. Operators and methods also take plain numbers.
    #[track_caller]
    pub fn constant(&self, value: f64) -> Value<'_> {
        self.apply(Op::Constant(value), &[])
    }

    /// Joins arrays end to end along an axis that they have.
    #[track_caller]
    pub fn concat<'g>(
        &'g self,
        arrays: impl IntoIterator<Item = Value<'g>>,
        axis: isize,
    ) -> Value<'g> {
        self.apply(Op::Concat { axis }, &Vec::from_iter(arrays))
    }

    /// Joins arrays of one shape along a new axis.
    #[track_caller]
    pub fn stack<'g>(
        &'g self,
        arrays: impl IntoIterator<Item = Value<'g>>,
        axis: isize,
    ) -> Value<'g> {
        self.apply(Op::Stack { axis }, &Vec::from_iter(arrays))
    }

    /// The gradient to each of `variables` of several values, each weighted by its head gradient:
    /// that of `sum(y₁ * head₁) + sum(y₂ * head₂) + …`, with the heads held fixed.
    ///
    /// ```
    /// use gradfuse::{Graph, inputs};
    ///
    /// let graph = Graph::new();
    /// let (a, b) = (graph.input("a"), graph.input("b"));
    /// let gradients = graph.gradients([(a * b, 1.0), (a + b, 10.0)], [a, b]);
    /// let program = graph.program(["da", "db"].into_iter().zip(gradients))?;
    ///
    /// let outputs = program.run(inputs! { "a" => 2.0, "b" => 3.0 })?;
    /// assert_eq!(outputs.get::<f64>("da")?, 13.0);
    /// assert_eq!(outputs.get::<f64>("db")?, 12.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn gradients<'g>(
        &'g self,
        values_and_heads: impl IntoIterator<Item = (Value<'g>, impl Operand<'g>)>,
        variables: impl IntoIterator<Item = Value<'g>>,
    ) -> Vec<Value<'g>> {
        // These are loops because a closure would lose the caller's location.
        let mut pairs = Vec::new();
        for (y, head) in values_and_heads {
            pairs.extend([y, head.into_value(self)]);
        }
        let mut gradients = Vec::new();
        for x in variables {
            gradients.push(self.apply(Op::Grad { order: 1 }, &[&[x], &pairs[..]].concat()));
        }
        gradients
    }

    /// A pointwise function of your own, which differentiates to any order.
    ///
    /// The result equals `value`, but `value` is never differentiated. Instead `partials` is given
    /// the result, and returns its first partial in each of `arguments`. Higher derivatives are
    /// those of the partials. The function counts as constant in anything that is not an argument.
    ///
    /// ```
    /// use gradfuse::{Graph, Value, inputs};
    ///
    /// /// Lambert's W, which solves w exp(w) = x. Newton's steps are not differentiated.
    /// fn lambert(x: Value<'_>) -> Value<'_> {
    ///     let solved = (0..8).fold(x.log1p(), |w, _| w - (w - x * (-w).exp()) / (1 + w));
    ///     x.graph().custom([x], solved, |w| [(-w).exp() / (1 + w)])
    /// }
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x");
    /// let program = graph.program([("fourth", lambert(x).nth_grad(x, 4))])?;
    ///
    /// let outputs = program.run(inputs! { "x" => 0.0 })?;
    /// assert!((outputs.get::<f64>("fourth")? + 64.0).abs() < 1e-12);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn custom<'g, const N: usize>(
        &'g self,
        arguments: [Value<'g>; N],
        value: Value<'g>,
        partials: impl FnOnce(Value<'g>) -> [Value<'g>; N],
    ) -> Value<'g> {
        let result = self.apply(Op::Custom, &[&[value], &arguments[..]].concat());
        self.apply(Op::Define, &[&[result], &partials(result)[..]].concat())
    }

    /// Calls `build`, and has errors and dumps point to `name` and any `line` for all that it adds, in place of
    /// the lines of Rust. That suits a node of your own graph, or a line of your user's code. Only text that
    /// is [parsed](Graph::parse) keeps its own lines.
    ///
    /// ```
    /// use gradfuse::{Graph, inputs};
    ///
    /// let graph = Graph::new();
    /// let sum = graph.with_place("layer 3", None, || graph.input("a") + graph.input("b"));
    ///
    /// let program = graph.program([("sum", sum)])?;
    /// let error = program.run(inputs! { "a" => &[1.0, 2.0], "b" => &[1.0, 2.0, 3.0] }).unwrap_err();
    /// assert_eq!(error.place(), Some("layer 3"));
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub fn with_place<T>(&self, name: &str, line: Option<usize>, build: impl FnOnce() -> T) -> T {
        /// Puts back the place of an enclosing call, even after a panic.
        struct Restore<'g>(&'g Graph, Option<Place>);

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.named_place.replace(self.1.take());
            }
        }

        let _restore =
            Restore(self, self.named_place.replace(Some(Place::named(name, line, None))));
        build()
    }

    /// The program that computes these named outputs.
    ///
    /// It holds only the values and inputs that they need, so one graph can give several programs.
    /// It does not borrow the graph.
    ///
    /// # Errors
    ///
    /// If there are no outputs, two share a name, or one comes from a faulty call, such as one
    /// that mixed two graphs or went past a limit. Shapes are checked when the program has inputs.
    #[track_caller]
    pub fn program<'g>(
        &'g self,
        outputs: impl IntoIterator<Item = (impl Into<String>, Value<'g>)>,
    ) -> Result<Program> {
        let place = self.place();
        let outputs = outputs.into_iter().map(|(name, value)| (name.into(), value));
        let outputs: Vec<(String, _)> = self.named_nodes(outputs, &place)?;
        if outputs.is_empty() {
            return Err(Error::new(ErrorKind::Program, "the program has no outputs").at(&place));
        }
        Draft::check_outputs(outputs.iter().map(|(name, _)| (name.as_str(), place.clone())))?;
        Program::new(self.draft.borrow().pruned(outputs))
    }

    #[track_caller]
    fn apply(&self, op: Op, operands: &[Value<'_>]) -> Value<'_> {
        self.build(operands, |draft, operands, place| draft.push(op, operands, place))
    }

    /// Applies `op` to the `first` operands, and then to a list of numbers and values.
    #[track_caller]
    fn apply_to_numbers<'g>(
        &'g self,
        op: Op,
        first: &[Value<'g>],
        run: impl IntoIterator<Item = impl Operand<'g>>,
    ) -> Value<'g> {
        let mut operands = first.to_vec();
        for operand in run {
            operands.push(operand.into_value(self));
        }
        self.apply(op, &operands)
    }

    /// Adds to the draft, unless an operand is faulty: then so is the result.
    #[track_caller]
    fn build(
        &self,
        operands: &[Value<'_>],
        add: impl FnOnce(&mut Draft, &[NodeId], &Place) -> Result<NodeId>,
    ) -> Value<'_> {
        let place = self.place();
        let operands: Result<Vec<_>, _> = operands.iter().map(|&x| self.node(x, &place)).collect();
        let node = operands.and_then(|operands| {
            add(&mut self.draft.borrow_mut(), &operands, &place).map_err(|error| self.record(error))
        });
        Value::new(self, node)
    }

    fn node(&self, value: Value<'_>, place: &Place) -> Result<NodeId, FaultId> {
        let message = if !std::ptr::eq(self, value.graph()) {
            "this uses a value of another graph"
        } else if value.node.is_ok_and(|id| self.rows.borrow().contains(&id)) {
            "this uses a value of one row outside its `vmap` or `scan`; return the value from the function"
        } else {
            return value.node;
        };
        Err(self.misuse(message, place))
    }

    /// Where the caller is building.
    #[track_caller]
    fn place(&self) -> Place {
        self.named_place.borrow().clone().unwrap_or(Place::caller())
    }

    fn misuse(&self, message: &str, place: &Place) -> FaultId {
        self.record(Error::new(ErrorKind::Program, message).at(place))
    }

    fn error(&self, fault: FaultId) -> Error {
        self.faults.borrow()[fault.0].clone()
    }

    fn named_nodes<'g, N>(
        &self,
        values: impl IntoIterator<Item = (N, Value<'g>)>,
        place: &Place,
    ) -> Result<Vec<(N, NodeId)>> {
        let nodes = values.into_iter().map(|(name, value)| Ok((name, self.node(value, place)?)));
        nodes.collect::<Result<_, FaultId>>().map_err(|fault| self.error(fault))
    }

    fn record(&self, error: Error) -> FaultId {
        let mut faults = self.faults.borrow_mut();
        faults.push(error);
        FaultId(faults.len() - 1)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let draft = self.draft.borrow();
        let mut graph = f.debug_struct("Graph");
        graph.field("inputs", &draft.inputs).field("nodes", &draft.nodes.len());
        graph.finish_non_exhaustive()
    }
}
