//! A program that can be called: the whole pipeline behind one type.

mod binding;
mod call;
mod describe;
mod instance;
mod options;
mod outputs;
mod raw;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use crate::array::Input;
use crate::autodiff::Care;
use crate::diagnostic::Result;
use crate::element::DType;
use crate::flat::Flat;
use crate::float_mode::StandardFloatMode;
use crate::graph::Source;
use crate::syntax;
use binding::{Bound, NameOrder};
pub use call::Prepared;
pub use describe::Description;
use instance::{Call, Instance, Instances};
pub use options::{Engine, Options, Simd};
pub use outputs::Outputs;

/// A computation with named inputs and outputs, which takes arrays of any shapes that fit it.
///
/// It is `Send + Sync`, and its clones share its plans.
///
/// ```
/// use gradfuse::{Program, inputs};
///
/// let program = Program::parse("gx = grad(log(x), x); out = -(gx*gx)*ograd")?;
/// let outputs = program.run(inputs! { "x" => &[0.5, 1.0, 2.0], "ograd" => 1.0 })?;
/// assert_eq!(outputs.get::<&[f64]>("out")?, [-4.0, -1.0, -0.25]);
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    shared: Arc<Shared>,
}

struct Shared {
    source: Arc<Source>,
    output_names: Arc<[String]>,
    options: Options,
    instances: Instances,
}

impl Program {
    /// Reads program text.
    pub fn parse(text: &str) -> Result<Program> {
        Program::new(syntax::parse("<text>", text)?)
    }

    /// Reads the `content` of a `.gf` file, in UTF-8 or UTF-16. Diagnostics call it `name`.
    ///
    /// ```
    /// use gradfuse::Program;
    ///
    /// let error = Program::parse_file("model.gf", b"y = exp(x").unwrap_err();
    /// assert!(error.to_string().contains("model.gf"));
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub fn parse_file(name: &str, content: &[u8]) -> Result<Program> {
        Program::new(syntax::parse(name, &syntax::decode(name, content)?)?)
    }

    pub(crate) fn new(source: Source) -> Result<Program> {
        Program::assemble(Arc::new(source), Options::default())
    }

    fn assemble(source: Arc<Source>, options: Options) -> Result<Program> {
        options.check()?;
        let output_names = source.outputs.iter().map(|(name, _)| name.clone()).collect();
        Ok(Program {
            shared: Arc::new(Shared {
                source,
                output_names,
                options,
                instances: Instances::default(),
            }),
        })
    }

    /// The same computation, run in another way. It starts with no plans.
    pub fn with_options(&self, options: Options) -> Result<Program> {
        Program::assemble(self.shared.source.clone(), options)
    }

    /// How it is run.
    pub fn options(&self) -> &Options {
        &self.shared.options
    }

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
        Program::assemble(Arc::new(source), self.options().clone())
    }

    /// The names of the inputs, in order of first use.
    pub fn inputs(&self) -> &[String] {
        &self.shared.source.inputs
    }

    /// The names of the outputs.
    pub fn outputs(&self) -> &[String] {
        &self.shared.output_names
    }

    pub(crate) fn source(&self) -> &Source {
        &self.shared.source
    }

    /// The inputs in the program's order.
    pub(crate) fn bind<'a>(&self, inputs: &'a [(&str, Input<'a>)]) -> Result<Vec<&'a Input<'a>>> {
        let mut order = NameOrder::new();
        Bound::new("input", self.inputs(), inputs, &mut order)?;
        Ok(order.iter().map(|&at| &inputs[at as usize].1).collect())
    }

    /// What `run` would run for inputs of these shapes and layouts.
    pub(crate) fn instance(&self, inputs: &[(&str, Input)]) -> Result<Arc<Instance>> {
        let _mode = StandardFloatMode::enter();
        let mut order = NameOrder::new();
        let inputs = Bound::new("input", self.inputs(), inputs, &mut order)?;
        self.shared.instances.get(self, Call { inputs, outputs: Bound::NONE })
    }

    /// The flat graph for these inputs with this much care. It is made anew, and not planned.
    pub(crate) fn flat_with(&self, inputs: &[(&str, Input)], care: Care) -> Result<Arc<Flat>> {
        let _mode = StandardFloatMode::enter();
        let mut order = NameOrder::new();
        let inputs = Bound::new("input", self.inputs(), inputs, &mut order)?;
        let program = self.with_options(self.options().clone().engine(Engine::Reference))?;
        Ok(Instance::new(&program, Call { inputs, outputs: Bound::NONE }, care)?.flat)
    }

    pub(crate) fn flat(&self, inputs: &[(&str, Input)]) -> Result<(Arc<Flat>, DType)> {
        self.instance(inputs).map(|instance| (instance.flat.clone(), instance.dtype))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Program");
        fields
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .field("options", self.options())
            .finish()
    }
}
