//! A value of a graph, with its casts and its derivatives.

use std::fmt;

use super::{FaultId, Graph};
use crate::element::ElementType;
use crate::graph::{NodeId, Op, Operator};

/// An array in a [`Graph`], whose shape and elements are known when a program runs.
///
/// Values take `+ - * / %` and, as masks, `& | !`, with an `f64` or `i32` on either side. They
/// broadcast as in NumPy, and `%` has the sign of the divisor, as there. Each function of program text is a method, with the same meaning.
/// A negative axis counts from the last.
///
/// ```
/// use gradfuse::{Graph, inputs};
///
/// let graph = Graph::new();
/// let x = graph.input("x");
/// let huber = x.abs().less(1.0).select(0.5 * x * x, x.abs() - 0.5);
/// let program = graph.program([("slope", huber.sum(..).grad(x))])?;
///
/// let outputs = program.run(inputs! { "x" => &[-3.0, 0.25, 2.0] })?;
/// assert_eq!(outputs.get::<&[f64]>("slope")?, [-1.0, 0.25, 1.0]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Value<'g> {
    graph: &'g Graph,
    pub(super) node: Result<NodeId, FaultId>,
}

impl<'g> Value<'g> {
    pub(super) fn new(graph: &'g Graph, node: Result<NodeId, FaultId>) -> Self {
        Value { graph, node }
    }

    /// The graph that it belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// Gives this value a name for dumps and for [`Program::showing`](crate::Program::showing),
    /// and returns it. An input keeps its own name.
    pub fn named(self, name: &str) -> Self {
        let mut draft = self.graph.draft.borrow_mut();
        if let Ok(id) = self.node
            && !matches!(draft[id].op, Op::Input(_))
        {
            draft.name(id, name.into());
        }
        self
    }

    /// A new value that happens to equal this one: `a = x` in text. A derivative to the new value
    /// sees only the uses of the new value.
    #[track_caller]
    pub fn identity(self) -> Self {
        self.apply(Op::Copy)
    }

    /// This value rounded to a type, which an output that is this value then has.
    ///
    /// The type is one of `Bool`, `U8`, `I32`, `I64`, `F16`, `BF16`, `F32` and `F64`. What follows from a
    /// cast to `F64` is computed in f64. A float that is cast to an integer loses its fraction and its slope.
    ///
    /// ```
    /// use gradfuse::half::bf16;
    /// use gradfuse::{ElementType, Graph, inputs};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x");
    /// let program = graph.program([("twice", (2 * x).astype(ElementType::BF16)), ("best", x.argmax(0))])?;
    ///
    /// let outputs = program.run(inputs! { "x" => &[1.5, 4.0].map(bf16::from_f32) })?;
    /// assert_eq!(outputs.get::<&[bf16]>("twice")?, [3.0, 8.0].map(bf16::from_f32));
    /// assert_eq!(outputs.get::<i64>("best")?, 1);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn astype(self, element: impl Into<ElementType>) -> Self {
        self.apply(Op::Cast(element.into()))
    }

    #[track_caller]
    pub(super) fn apply(self, op: Op) -> Self {
        self.graph.apply(op, &[self])
    }

    #[track_caller]
    pub(super) fn combine(self, op: Op, other: impl Operand<'g>) -> Self {
        self.graph.apply(op, &[self, other.into_value(self.graph)])
    }

    #[track_caller]
    pub(super) fn combine_two(self, op: Op, a: impl Operand<'g>, b: impl Operand<'g>) -> Self {
        self.graph.apply(op, &[self, a.into_value(self.graph), b.into_value(self.graph)])
    }
}

/// Derivatives. Each is an ordinary value, which can be differentiated again.
impl<'g> Value<'g> {
    /// The gradient to `x` of the sum of this value's elements. It has `x`'s shape.
    ///
    /// `x` is an input or any computed value. Where nothing depends on it, the gradient is zeros.
    #[track_caller]
    pub fn grad(self, x: Self) -> Self {
        self.nth_grad(x, 1)
    }

    /// The gradient to `x` of `sum(self * head)`, with `head` held fixed for this one step.
    ///
    /// `head` broadcasts to this value's shape. A later derivative can be taken to it or through it.
    #[track_caller]
    pub fn grad_with_head(self, x: Self, head: impl Operand<'g>) -> Self {
        x.combine_two(Op::Grad { order: 1 }, self, head)
    }

    /// [`grad`](Self::grad) applied `order` times, which may be 0 to 128.
    ///
    /// ```
    /// use gradfuse::{Graph, inputs};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x");
    /// let program = graph.program([("third", x.pow(4).nth_grad(x, 3))])?;
    ///
    /// assert_eq!(program.run(inputs! { "x" => 2.0 })?.get::<f64>("third")?, 48.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn nth_grad(self, x: Self, order: usize) -> Self {
        self.graph.build(&[x, self], |draft, nodes, place| {
            let ones = draft.ones(place)?;
            draft.push(Op::Grad { order }, &[nodes[0], nodes[1], ones], place)
        })
    }

    /// The derivative as `x` moves along `direction`. It has this value's shape.
    #[track_caller]
    pub fn jvp(self, x: Self, direction: impl Operand<'g>) -> Self {
        self.nth_jvp(x, direction, 1)
    }

    /// The derivative of this order as `x` moves along `direction`, which is held fixed throughout.
    #[track_caller]
    pub fn nth_jvp(self, x: Self, direction: impl Operand<'g>, order: usize) -> Self {
        x.combine_two(Op::Jvp { order }, self, direction)
    }

    /// Every distinct nested [`grad`](Self::grad) of this order, stacked along a new first axis in
    /// dictionary order: aa, ab, bb. The variables have one shape.
    #[track_caller]
    pub fn partials(self, variables: impl IntoIterator<Item = Self>, order: usize) -> Self {
        let operands: Vec<_> = [self].into_iter().chain(variables).collect();
        self.graph.build(&operands, |draft, nodes, place| {
            draft.partials(nodes[0], &nodes[1..], order, place)
        })
    }

    /// Every partial of this value in `x`, in the shape of this value followed by that of `x`.
    ///
    /// The first `batch` axes of both hold independent problems, and appear once. It is an error if a row
    /// of this value can see another row of `x`.
    ///
    /// ```
    /// use gradfuse::{Graph, inputs};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x");
    /// let program = graph.program([("j", (x * x.sum(..)).jacobian(x, 0))])?;
    ///
    /// let outputs = program.run(inputs! { "x" => &[1.0, 2.0] })?;
    /// assert_eq!(outputs.get::<&[f64]>("j")?, [4.0, 1.0, 2.0, 5.0]);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn jacobian(self, x: Self, batch: usize) -> Self {
        x.combine(Op::Operator { operator: Operator::Jacobian, batch }, self)
    }

    /// The [`jacobian`](Self::jacobian) of the Jacobian.
    #[track_caller]
    pub fn hessian(self, x: Self, batch: usize) -> Self {
        x.combine(Op::Operator { operator: Operator::Hessian, batch }, self)
    }

    /// The trace of the [`hessian`](Self::hessian), in this value's shape. The Hessian is never formed.
    #[track_caller]
    pub fn laplacian(self, x: Self, batch: usize) -> Self {
        x.combine(Op::Operator { operator: Operator::Laplacian, batch }, self)
    }

    /// The same numbers, which every derivative treats as constant.
    #[track_caller]
    pub fn stop_gradient(self) -> Self {
        self.apply(Op::StopGradient)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node {
            Ok(id) => {
                let node = &self.graph.draft.borrow()[id];
                match &node.name {
                    Some(name) => write!(f, "Value({name:?} at {})", node.place),
                    None => write!(f, "Value({:?} at {})", node.op, node.place),
                }
            }
            Err(fault) => {
                write!(f, "Value(faulty: {})", self.graph.faults.borrow()[fault.0].message())
            }
        }
    }
}

/// A [`Value`] or a plain number (`f64` or `i32`). It cannot be implemented outside this crate.
// One float type and one integer type, so that `(2.0 * x).sin()` needs no annotation.
pub trait Operand<'g>: sealed::IntoValue<'g> {}

mod sealed {
    use super::{Graph, Value};

    pub trait IntoValue<'g> {
        #[track_caller]
        fn into_value(self, graph: &'g Graph) -> Value<'g>;
    }
}

impl<'g> Operand<'g> for Value<'g> {}
impl Operand<'_> for f64 {}
impl Operand<'_> for i32 {}

impl<'g> sealed::IntoValue<'g> for Value<'g> {
    fn into_value(self, _: &'g Graph) -> Value<'g> {
        self
    }
}

impl<'g> sealed::IntoValue<'g> for f64 {
    fn into_value(self, graph: &'g Graph) -> Value<'g> {
        graph.constant(self)
    }
}

impl<'g> sealed::IntoValue<'g> for i32 {
    fn into_value(self, graph: &'g Graph) -> Value<'g> {
        graph.constant(self.into())
    }
}
