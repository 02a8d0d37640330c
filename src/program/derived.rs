//! Programs that are made from another, and have its options.

use std::sync::Arc;

use super::Program;
use super::binding::{Names, argument};
use crate::diagnostic::Result;
use crate::graph::Source;
use crate::pipeline::Written;

impl Program {
    /// The same computation with one more output: the last value that was given this name.
    ///
    /// ```
    /// use gradfuse::{Program, inputs};
    ///
    /// let program = Program::parse("gx = grad(log(x), x); out = -(gx*gx)")?.showing("gx")?;
    /// assert_eq!(program.outputs(), ["out", "gx"]);
    /// assert_eq!(program.run(inputs! { "x" => 2.0 })?.get::<f64>("gx")?, 0.5);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub fn showing(&self, name: &str) -> Result<Program> {
        if self.outputs().iter().any(|output| output == name) {
            return Ok(self.clone());
        }
        let mut source = self.source().clone();
        source.outputs.push((name.to_owned(), source.named(name)?));
        self.with_source(source)
    }

    /// The same computation, with just these inputs in this order. Any that it does not use are accepted,
    /// and count only towards the dtype of a call.
    ///
    /// ```
    /// use gradfuse::Program;
    ///
    /// let program = Program::parse("b - a")?.taking(["a", "unused", "b"])?;
    /// assert_eq!(program.run_by_position(&[1.into(), 0.into(), 5.into()])?.get::<f64>("out")?, 4.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an input that the outputs need is left out, or a name is repeated.
    pub fn taking(&self, inputs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Program> {
        let names =
            Names::new("input", inputs.into_iter().map(|it| it.as_ref().to_owned()).collect());
        positions(&names, names.iter())?;
        let needed = self.source().pruned(self.source().outputs.clone());
        let missing = needed.inputs.iter().filter(|name| names.find(name).is_none());
        match &*Vec::from_iter(missing.map(String::as_str)) {
            [] => self.with_source(self.source().taking(&names)?),
            missing => Err(names
                .missing(missing)
                .help("the list must have every input that the outputs need")),
        }
    }

    /// The program that takes head gradients on some `outputs` back to some `inputs`: the vector-Jacobian
    /// product. Its own can be taken in turn, to any order.
    ///
    /// It takes all of this program's inputs, and then a head for each of `outputs`, which broadcasts to the
    /// shape of that. It gives a gradient for each of `inputs`. The head of `y` is called `head_y`, with a `_`
    /// more for as long as an input has that name, and the gradient to `x` is called `grad_x`.
    ///
    /// ```
    /// use gradfuse::{Program, inputs};
    ///
    /// let backward = Program::parse("y = a * x**2")?.vjp(["y"], ["x"])?;
    /// assert_eq!(backward.inputs(), ["a", "x", "head_y"]);
    /// let outputs = backward.run(inputs! { "a" => 3.0, "x" => &[1.0, 2.0], "head_y" => 0.5 })?;
    /// assert_eq!(outputs.get::<&[f64]>("grad_x")?, [3.0, 6.0]);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a name is unknown or repeated, or either list is empty.
    pub fn vjp(
        &self,
        outputs: impl IntoIterator<Item = impl AsRef<str>>,
        inputs: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Program> {
        let outputs = positions(&self.shared.outputs, outputs)?;
        let inputs = positions(&self.shared.inputs, inputs)?;
        if outputs.is_empty() || inputs.is_empty() {
            return Err(argument("a vjp needs at least one output and one input".to_owned()));
        }
        self.with_source(self.source().vjp(&outputs, &inputs)?)
    }

    fn with_source(&self, source: Source) -> Result<Program> {
        Program::assemble(Arc::new(Written::new(source)), self.options().clone())
    }
}

/// The position among `names` of each of the `chosen`, which must all differ.
fn positions(
    names: &Names,
    chosen: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Vec<usize>> {
    let mut is_chosen = vec![false; names.len()];
    let mut choose = |name: &str| {
        let position = names.position(name)?;
        match std::mem::replace(&mut is_chosen[position], true) {
            true => Err(names.repeated(name)),
            false => Ok(position),
        }
    };
    chosen.into_iter().map(|name| choose(name.as_ref())).collect()
}
