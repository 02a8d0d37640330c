//! Values that do not borrow their graph.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{FaultId, Graph, Value};
use crate::graph::NodeId;

/// A [`Value`] without the borrow of its graph, which can be stored beside that graph, or sent.
///
/// ```
/// use gradfuse::{Graph, Handle, inputs};
///
/// struct Model {
///     graph: Graph,
///     loss: Handle,
/// }
///
/// let graph = Graph::new();
/// let loss = graph.input("x").square().handle();
/// let model = Model { graph, loss };
///
/// let finish = move || model.graph.program([("loss", model.graph.value(model.loss))]);
/// let program = std::thread::spawn(finish).join().unwrap()?;
/// assert_eq!(program.run(inputs! { "x" => 3.0 })?.get::<f64>("loss")?, 9.0);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    graph: GraphId,
    node: Result<NodeId, FaultId>,
}

/// No two graphs of a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct GraphId(u64);

impl Default for GraphId {
    fn default() -> GraphId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        GraphId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Value<'_> {
    /// A handle that [`Graph::value`] turns back into this value.
    pub fn handle(self) -> Handle {
        Handle { graph: self.graph().id, node: self.node }
    }
}

impl Graph {
    /// The value of a handle. That of another graph's is faulty.
    #[track_caller]
    pub fn value(&self, handle: Handle) -> Value<'_> {
        if handle.graph == self.id {
            return Value::new(self, handle.node);
        }
        Value::new(self, Err(self.misuse("this uses a handle of another graph", &self.place())))
    }
}
