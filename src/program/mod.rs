//! A program that can be called: the whole pipeline behind one type.

mod binding;
mod call;
mod derived;
mod describe;
mod execution;
mod footprint;
mod instance;
mod layouts;
mod options;
mod outputs;
mod plans;
mod raw;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use crate::array::{Input, Output};
use crate::autodiff::Care;
use crate::diagnostic::Result;
use crate::flat::Flat;
use crate::float_mode::StandardFloatMode;
use crate::graph::Source;
use crate::pipeline::Written;
use crate::saved;
use crate::syntax;
use binding::{Bound, NameOrder, Names};
pub use call::Prepared;
pub use describe::Description;
use instance::Instance;
use layouts::Call;
pub use options::{Engine, Options, Simd};
pub use outputs::Outputs;
pub use plans::PlanCache;
use plans::Plans;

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
    written: Arc<Written>,
    inputs: Arc<Names>,
    outputs: Arc<Names>,
    options: Options,
    plans: Plans,
}

impl Program {
    /// Reads program text.
    pub fn parse(text: &str) -> Result<Program> {
        Program::new(syntax::parse("<text>", text)?)
    }

    /// Reads the `content` of a `.gf` file, in UTF-8 or UTF-16, or else [loads](Program::load) a saved
    /// program. Diagnostics call it `name`.
    ///
    /// ```
    /// use gradfuse::Program;
    ///
    /// let error = Program::parse_file("model.gf", b"y = exp(x").unwrap_err();
    /// assert!(error.to_string().contains("model.gf"));
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub fn parse_file(name: &str, content: &[u8]) -> Result<Program> {
        if content.starts_with(saved::MAGIC) {
            return Program::load(name, content);
        }
        Program::new(syntax::parse(name, &syntax::decode(name, content)?)?)
    }

    /// The program as bytes that [`load`](Program::load) reads, in this release and in every later one.
    ///
    /// They hold its graph, with names and places, and of its options the dtype.
    ///
    /// ```
    /// use gradfuse::{Program, inputs};
    ///
    /// let bytes = Program::parse("grad(x**3, x)")?.save();
    /// let loaded = Program::load("cube.gfg", &bytes)?;
    /// assert_eq!(loaded.run(inputs! { "x" => 2.0 })?.get::<f64>("out")?, 12.0);
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    pub fn save(&self) -> Vec<u8> {
        saved::write(self.source(), self.options().dtype)
    }

    /// Reads the `content` that [`save`](Program::save) gave. An error calls it `name`.
    ///
    /// # Errors
    ///
    /// If it is no saved program, is damaged, or has the format of a later release.
    pub fn load(name: &str, content: &[u8]) -> Result<Program> {
        let (source, dtype) = saved::read(name, content)?;
        Program::assemble(Arc::new(Written::new(source)), Options { dtype, ..Options::default() })
    }

    pub(crate) fn new(source: Source) -> Result<Program> {
        Program::assemble(Arc::new(Written::new(source)), Options::default())
    }

    fn assemble(written: Arc<Written>, options: Options) -> Result<Program> {
        options.check()?;
        let Source { inputs, outputs, .. } = &written.source;
        let inputs = Names::new("input", inputs.clone());
        let outputs = Names::new("output", outputs.iter().map(|(name, _)| name.clone()).collect());
        let plans = Plans::new(options.plan_limit());
        Ok(Program { shared: Arc::new(Shared { written, inputs, outputs, options, plans }) })
    }

    /// The same computation, run in another way. It starts with no plans.
    pub fn with_options(&self, options: Options) -> Result<Program> {
        Program::assemble(self.shared.written.clone(), options)
    }

    /// How it is run.
    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    /// The counters of its cache of plans, which its clones share.
    pub fn plan_cache(&self) -> PlanCache {
        self.shared.plans.counters()
    }

    /// The names of the inputs, in the order that the text first uses them or the graph first made them, unless
    /// [`taking`](Program::taking) gave another.
    pub fn inputs(&self) -> &[String] {
        &self.shared.inputs
    }

    /// The names of the outputs.
    pub fn outputs(&self) -> &[String] {
        &self.shared.outputs
    }

    pub(crate) fn input_position(&self, name: &str) -> Result<usize> {
        self.shared.inputs.position(name)
    }

    pub(crate) fn source(&self) -> &Source {
        &self.shared.written.source
    }

    #[inline]
    fn call<'a>(
        &'a self,
        inputs: Bound<'a, Input<'a>>,
        outputs: Bound<'a, Output<'a>>,
    ) -> Call<'a> {
        Call { inputs, outputs, output_names: &self.shared.outputs }
    }

    /// The inputs in the program's order.
    pub(crate) fn bind<'a>(&self, inputs: &'a [(&str, Input<'a>)]) -> Result<Vec<&'a Input<'a>>> {
        let mut order = NameOrder::new();
        self.shared.inputs.bind(inputs, &mut order)?;
        Ok(order.iter().map(|&at| &inputs[at as usize].1).collect())
    }

    /// What `run` would run for inputs of these shapes and layouts.
    pub(crate) fn instance(&self, inputs: &[(&str, Input)]) -> Result<Arc<Instance>> {
        let _mode = StandardFloatMode::enter();
        let mut order = NameOrder::new();
        let inputs = self.shared.inputs.bind(inputs, &mut order)?;
        self.shared.plans.get(self, self.call(inputs, Bound::NONE))
    }

    /// The flat graph for these inputs with this much care. It is made anew, and not planned.
    pub(crate) fn flat_with(&self, inputs: &[(&str, Input)], care: Care) -> Result<Arc<Flat>> {
        let _mode = StandardFloatMode::enter();
        let mut order = NameOrder::new();
        let inputs = self.shared.inputs.bind(inputs, &mut order)?;
        let program = self.with_options(self.options().clone().engine(Engine::Reference))?;
        Ok(Instance::new(&program, self.call(inputs, Bound::NONE), care)?.flat().clone())
    }

    pub(crate) fn flat(&self, inputs: &[(&str, Input)]) -> Result<Arc<Flat>> {
        self.instance(inputs).map(|instance| instance.flat().clone())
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
