//! Program text and whole programs, as parts of a graph.

use rustc_hash::FxHashSet;

use super::{Graph, Value};
use crate::diagnostic::{Error, ErrorKind, Place, Result};
use crate::graph::NodeId;
use crate::program::Program;

impl Graph {
    /// Adds program text to the graph, and returns its outputs in order, with their names.
    ///
    /// Each name in `bound` stands for that value itself. Any other free name is the graph's
    /// [`input`](Graph::input) of that name.
    ///
    /// ```
    /// use gradfuse::{Graph, inputs};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x");
    /// let (_, energy) = graph.parse("k * r**2 / 2", [("r", x - 1.0)])?[0];
    /// let program = graph.program([("force", -energy.grad(x))])?;
    ///
    /// let outputs = program.run(inputs! { "x" => 3.0, "k" => 5.0 })?;
    /// assert_eq!(outputs.get::<f64>("force")?, -10.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text is malformed, a name is bound twice, or a bound value is faulty.
    #[track_caller]
    pub fn parse<'g, 'n>(
        &'g self,
        text: &str,
        bound: impl IntoIterator<Item = (&'n str, Value<'g>)>,
    ) -> Result<Vec<(String, Value<'g>)>> {
        let bound = self.bound_nodes(bound, &self.place())?;
        let outputs =
            crate::syntax::parse_into(&mut self.draft.borrow_mut(), "<text>", text, &bound)?;
        Ok(outputs.into_iter().map(|(name, id)| (name, Value::new(self, Ok(id)))).collect())
    }

    /// Adds a program to the graph, and returns its outputs in order, with their names. They fuse with what is
    /// around them, and can be differentiated.
    ///
    /// Each input in `bound` is that value, and any other is the graph's [`input`](Graph::input) of its name.
    /// A derivative inside the program sees its inputs as independent, whatever they are made of here.
    /// The program's options play no part.
    ///
    /// ```
    /// use gradfuse::{Graph, Program, inputs};
    ///
    /// let spring = Program::parse("energy = k * r**2 / 2")?;
    /// let graph = Graph::new();
    /// let x = graph.input("x");
    /// let (_, energy) = graph.inline(&spring, [("r", x - 1.0)])?[0];
    /// let program = graph.program([("force", -energy.grad(x))])?;
    ///
    /// assert_eq!(program.run(inputs! { "x" => 3.0, "k" => 5.0 })?.get::<f64>("force")?, -10.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a name is bound twice or is no input of the program, or a bound value is faulty.
    #[track_caller]
    pub fn inline<'g, 'n>(
        &'g self,
        program: &Program,
        bound: impl IntoIterator<Item = (&'n str, Value<'g>)>,
    ) -> Result<Vec<(String, Value<'g>)>> {
        let (source, place) = (program.source(), self.place());
        let mut given = vec![None; source.inputs.len()];
        for (name, id) in self.bound_nodes(bound, &place)? {
            given[program.input_position(name).map_err(|error| error.at(&place))?] = Some(id);
        }
        let mut draft = self.draft.borrow_mut();
        let input = |(given, name): (Option<NodeId>, &String)| {
            given.map_or_else(|| draft.input(name, &place), Ok)
        };
        let inputs =
            given.into_iter().zip(&source.inputs).map(input).collect::<Result<Vec<_>>>()?;
        let inputs = draft.set_apart(source, &inputs, &place)?;
        let copies = draft.inline(source, &inputs, self.named_place.borrow().as_ref())?;
        let output = |(name, id): &(String, NodeId)| {
            (name.clone(), Value::new(self, Ok(copies[id.index()])))
        };
        Ok(source.outputs.iter().map(output).collect())
    }

    fn bound_nodes<'g, 'n>(
        &self,
        bound: impl IntoIterator<Item = (&'n str, Value<'g>)>,
        place: &Place,
    ) -> Result<Vec<(&'n str, NodeId)>> {
        let bound = self.named_nodes(bound, place)?;
        let mut seen = FxHashSet::default();
        if let Some((name, _)) = bound.iter().find(|(name, _)| !seen.insert(name)) {
            let message = format!("the name `{name}` is bound twice");
            return Err(Error::new(ErrorKind::Program, message).at(place));
        }
        Ok(bound)
    }
}
