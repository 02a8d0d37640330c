//! The shapes of values while a graph is being built.

use super::{Graph, Value};
use crate::diagnostic::Result;
use crate::element::ElementType;
use crate::float_mode::StandardFloatMode;
use crate::graph::Op;
use crate::lower::InputType;

impl Graph {
    /// The [`input`](Graph::input) of this name, with a type and a shape for [`Value::known_shape`] to start from.
    ///
    /// They replace any that it had. Programs of this graph still take every shape that fits.
    #[track_caller]
    pub fn declare(
        &self,
        name: &str,
        element: impl Into<ElementType>,
        shape: &[usize],
    ) -> Value<'_> {
        let element = element.into();
        let input = self.input(name);
        if let Ok(id) = input.node
            && let Op::Input(position) = self.draft.borrow()[id].op
        {
            self.shapes.borrow_mut().declare(position, InputType { element, shape: shape.into() });
        }
        input
    }
}

impl Value<'_> {
    /// The shape that it has with the inputs as they are [declared](Graph::declare).
    ///
    /// Only the operations that no earlier call has seen are looked at, so it can follow each one.
    ///
    /// ```
    /// use gradfuse::{ElementType, Graph};
    ///
    /// let graph = Graph::new();
    /// let x = graph.declare("x", ElementType::F32, &[100, 3]);
    /// assert_eq!(x.sum(0).known_shape()?, [3]);
    /// assert!(x.matmul(x).known_shape().is_err());
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the value is faulty, the shapes do not fit, or it needs an input that is not declared.
    pub fn known_shape(self) -> Result<Vec<usize>> {
        let _mode = StandardFloatMode::enter();
        let graph = self.graph();
        let id = self.node.map_err(|fault| graph.error(fault))?;
        Ok(graph.shapes.borrow_mut().of(&graph.draft.borrow(), id)?.to_vec())
    }
}
