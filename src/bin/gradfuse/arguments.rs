//! The grammar of the command line, and its help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use gradfuse::{DType, Engine, Format, Options, Simd, Stage};

use crate::value;

const EXAMPLES: &str = "\
Examples:
  gradfuse run -e 'gx = grad(log(x), x); out = -(gx*gx)*ograd' x=0.5,1,2 ograd=1
  gradfuse run model.gf --inputs data.npz --out result.npz
  gradfuse dump -e 'grad(tanh(x), x, order=2)' --stage ir
  gradfuse bench -e 'grad(tanh(x), x, order=4)' 'x=f32[1000000]'
  gradfuse check -e 'grad(x**y, y, order=2)' 'x=uniform(1, 3, [100])' y=2.5

Exit status: 0 on success, 1 for a fault in the program or data, 2 for wrong usage.";

const RUN_EXAMPLES: &str = "\
Examples:
  gradfuse run -e 'grad(sin(x), x, order=3)' 'x=linspace(0, pi, 5)'
  gradfuse run model.gf x=x.npy rate=0.03 --show hidden --out result.npz
  gradfuse run -e 'grad(sqrt(x*x + y*y), x)' x=0 y=0 --explain-nan";

const DUMP_EXAMPLES: &str = "\
An input that is not given is a vector of one shared length.

Examples:
  gradfuse dump -e '-(gx*gx)*ograd' --stage clif --simd 128
  gradfuse dump model.gf 'x=f32[1000,64]' 'w=f32[64,8]' --format dot | dot -Tsvg > model.svg";

const BENCH_EXAMPLES: &str = "\
An input given as a shape is drawn from uniform(0.5, 1.5). So is one that is not given, as a vector.

Examples:
  gradfuse bench model.gf --inputs data.npz --json
  gradfuse bench -e 'grad(softmax(x)**2, x)' 'x=f32[n,64]' --sizes 16,1k,64k --plot sizes.svg
  gradfuse bench -e 'grad(tanh(x), x, order=k)' --orders 1,2,4,8 --dtype f32";

const CHECK_EXAMPLES: &str = "\
Examples:
  gradfuse check -e 'grad(x**y, y, order=2)' 'x=uniform(1, 3, [100])' y=2.5
  gradfuse check model.gf --inputs data.npz";

/// Gradients of any order, fused and JIT-compiled to SIMD loops.
#[derive(Parser)]
#[command(name = "gradfuse", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compute a program's outputs
    #[command(after_help = RUN_EXAMPLES)]
    Run(RunArguments),
    /// Print a stage of compilation; needs no data
    #[command(after_help = DUMP_EXAMPLES)]
    Dump(DumpArguments),
    /// Time fused against unfused
    #[command(after_help = BENCH_EXAMPLES)]
    Bench(BenchArguments),
    /// Compare the engines with each other, and derivatives with finite differences
    #[command(after_help = CHECK_EXAMPLES)]
    Check(Job),
}

/// A program and its inputs.
#[derive(Args)]
pub struct Job {
    /// The program's file, as text or saved (- for standard input), and its inputs.
    /// A VALUE is one of
    ///   2   1,2,3   '[[1, 2], [3, 4]]'   x.npy   'linspace(0, 1, 100)'
    ///   'uniform(1, 3, [1000, 64])'   'randint(0, 10, [1000])'
    ///   'f32[1000,64]' (a shape alone, for dump and bench)
    #[arg(value_name = "FILE | NAME=VALUE", verbatim_doc_comment)]
    words: Vec<String>,
    /// The program itself, in place of a file
    #[arg(short = 'e', value_name = "TEXT", allow_hyphen_values = true)]
    pub text: Option<String>,
    /// Take inputs by name from this archive; NAME=VALUE overrides it
    #[arg(long = "inputs", value_name = "FILE.npz")]
    pub archive: Option<PathBuf>,
}

impl Job {
    /// The words of the form `NAME=VALUE`.
    pub fn assignments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.words.iter().filter_map(|word| assignment(word))
    }

    /// The other words, of which there should be at most one: the program's file.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str).filter(|word| assignment(word).is_none())
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    let name = name.trim();
    let is_name = !name.is_empty()
        && name.chars().all(unicode_ident::is_xid_continue)
        && !value.ends_with(".gf");
    is_name.then_some((name, value))
}

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub job: Job,
    /// Write the outputs by name; FILE.npy holds a single output
    #[arg(long, value_name = "FILE.npz")]
    pub out: Option<PathBuf>,
    /// Add a named value to the outputs
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub show: Vec<String>,
    /// Name the first operation whose NaN or infinity reaches an output
    #[arg(long)]
    pub explain_nan: bool,
}

#[derive(Args)]
pub struct DumpArguments {
    #[command(flatten)]
    pub job: Job,
    /// The stage to print
    #[arg(long, default_value = "ir")]
    pub stage: StageName,
    /// Plain text, or a drawing for Graphviz
    #[arg(long, default_value = "text")]
    pub format: FormatName,
}

#[derive(Args)]
pub struct BenchArguments {
    #[command(flatten)]
    pub job: Job,
    /// Print one JSON object in place of the table
    #[arg(long)]
    pub json: bool,
    /// Time each kernel and matmul too, beside this machine's limits
    #[arg(long)]
    pub profile: bool,
    /// Repeat with each of these for the `n` in the inputs' shapes (k is 1024, M is 1024 k)
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = size)]
    pub sizes: Vec<usize>,
    /// Repeat with each of these for `order=k` in the program
    #[arg(long, value_name = "K,...", value_delimiter = ',')]
    pub orders: Vec<u16>,
    /// Draw the times and speed-ups
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
}

fn size(word: &str) -> Result<usize, &'static str> {
    value::count(word.trim())
        .filter(|&size| size > 0)
        .ok_or("expected a positive whole number, such as 1000, 1e6, 64k or 16M")
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// What computes the outputs
    #[arg(long, global = true, default_value = "fused")]
    engine: EngineName,
    /// Vector width in bits; 128 is Cranelift alone
    #[arg(long, global = true, default_value = "auto")]
    simd: SimdName,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Cast every input [default: that of the float arrays, else f64]
    #[arg(long, global = true)]
    dtype: Option<DTypeName>,
}

impl Settings {
    pub fn options(&self) -> Options {
        let mut options = Options::default().engine(self.engine.into()).simd(self.simd.into());
        options.threads = self.threads.map(NonZeroUsize::get);
        options.dtype = self.dtype.map(Into::into);
        options
    }
}

/// Gives the variants of one of the library's enums their spellings on the command line.
macro_rules! spellings {
    ($name:ident for $target:ident { $($variant:ident = $spelling:literal),+ }) => {
        #[derive(Clone, Copy, ValueEnum)]
        pub enum $name {
            $(#[value(name = $spelling)] $variant),+
        }

        impl From<$name> for $target {
            fn from(name: $name) -> $target {
                match name {
                    $($name::$variant => $target::$variant),+
                }
            }
        }
    };
}

spellings!(EngineName for Engine { Fused = "fused", Unfused = "unfused", Reference = "reference" });
spellings!(SimdName for Simd { Auto = "auto", Bits128 = "128", Bits256 = "256", Bits512 = "512" });
spellings!(DTypeName for DType { F32 = "f32", F64 = "f64" });
spellings!(FormatName for Format { Text = "text", Dot = "dot" });
spellings!(StageName for Stage {
    Graph = "graph", Grad = "grad", Ir = "ir", Clif = "clif", Asm = "asm"
});
