//! How a program is run.

use gradfuse_jit::Width;

use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::DType;
use crate::runtime::{Executor, Threading};

const DEFAULT_PLAN_BYTES: usize = 256 << 20;

/// What evaluates a program. All three start from the same differentiated, simplified graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// Compiled kernels, each covering as many operations as it can.
    #[default]
    Fused,
    /// The same code generator, threads and buffers, with one kernel for each operation: a baseline.
    Unfused,
    /// A plain, slow interpreter that shares no code with the kernels.
    Reference,
}

/// The width of the vectors in compiled loops. Pointwise results have the same bits at each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Simd {
    /// The widest that this CPU and build have.
    #[default]
    Auto,
    /// Cranelift alone, on any CPU that it supports.
    Bits128,
    /// AVX2 with FMA. It needs the `wide` feature.
    Bits256,
    /// AVX-512. It needs the `wide` feature.
    Bits512,
}

impl Simd {
    /// Whether this CPU and build can run it.
    pub fn is_available(self) -> bool {
        self.width().is_available()
    }

    pub(crate) fn width(self) -> Width {
        match self {
            Simd::Auto => Width::best(),
            Simd::Bits128 => Width::Bits128,
            Simd::Bits256 => Width::Bits256,
            Simd::Bits512 => Width::Bits512,
        }
    }
}

/// Settings for [`Program::with_options`](crate::Program::with_options).
///
/// ```
/// use gradfuse::{Engine, Options, Program};
///
/// let baseline = Program::parse("x * x")?.with_options(Options::default().engine(Engine::Unfused).threads(1))?;
/// assert_eq!(baseline.options().threads, Some(1));
/// # Ok::<(), gradfuse::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// What evaluates the program.
    pub engine: Engine,
    /// The width of its vectors.
    pub simd: Simd,
    /// The most threads in one call, the caller among them. It changes no bit of a result.
    /// The default is the size of the executor, else `RAYON_NUM_THREADS`, else the number of cores.
    pub threads: Option<usize>,
    /// The dtype of every call. The default is f32 where there are float arrays and none is f64, else f64.
    /// Without float inputs, the caller's output arrays decide.
    pub dtype: Option<DType>,
    /// The threads that help with a call.
    pub executor: Executor,
    /// The most memory that the program's plans may take, by default 256 MB. The newest is kept in any case.
    pub max_plan_bytes: Option<usize>,
}

impl Options {
    /// Sets [`engine`](Options#structfield.engine).
    #[must_use]
    pub fn engine(self, engine: Engine) -> Self {
        Options { engine, ..self }
    }

    /// Sets [`simd`](Options#structfield.simd).
    #[must_use]
    pub fn simd(self, simd: Simd) -> Self {
        Options { simd, ..self }
    }

    /// Sets [`threads`](Options#structfield.threads).
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Options { threads: Some(threads), ..self }
    }

    /// Sets [`dtype`](Options#structfield.dtype).
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Options { dtype: Some(dtype), ..self }
    }

    /// Sets [`executor`](Options#structfield.executor).
    #[must_use]
    pub fn executor(self, executor: Executor) -> Self {
        Options { executor, ..self }
    }

    /// Sets [`max_plan_bytes`](Options#structfield.max_plan_bytes).
    #[must_use]
    pub fn max_plan_bytes(self, bytes: usize) -> Self {
        Options { max_plan_bytes: Some(bytes), ..self }
    }

    pub(crate) fn plan_limit(&self) -> usize {
        self.max_plan_bytes.unwrap_or(DEFAULT_PLAN_BYTES)
    }

    #[inline]
    pub(crate) fn threading(&self) -> Threading<'_> {
        Threading { executor: &self.executor, wanted: self.threads }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.threads == Some(0) {
            return Err(Error::new(ErrorKind::Argument, "a call needs at least one thread"));
        }
        if !self.simd.is_available() {
            let bits = self.simd.width().bytes() * 8;
            let error = Error::new(
                ErrorKind::Argument,
                format!("this CPU or build has no {bits}-bit vectors"),
            );
            return Err(error.help(
                "256 bits need AVX2 and FMA, 512 need AVX-512, and both need the `wide` feature",
            ));
        }
        Ok(())
    }
}
