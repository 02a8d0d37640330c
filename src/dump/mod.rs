//! Prints each stage of compilation, on request or for every new plan.

mod clusters;
pub mod facts;
mod graphs;
mod kernels;
pub mod names;
mod recurrences;
mod sections;
mod table;
mod written;

use std::fmt;
use std::io::Write;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::autodiff::Choice;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::DType;
use crate::flat::Flat;
use crate::graph::Source;
use crate::runtime::{Compiled, Threading};
use names::Names;
use sections::Sections;

/// A stage of compilation, for [`Program::dump`](crate::Program::dump). It parses from, and displays as, its lower-case name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// The program as written, with its derivatives unexpanded.
    Graph,
    /// Differentiated and simplified: each value with its shape and the line that it came from, and the
    /// mode that each derivative was taken in.
    Grad,
    /// Each kernel with its loops, reads and writes, and why fusion stopped there.
    Ir,
    /// Each kernel in Cranelift's IR.
    Clif,
    /// A disassembly of the bytes that run.
    Asm,
}

/// The form of a dump. It parses from, and displays as, its lower-case name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Plain text.
    #[default]
    Text,
    /// A drawing for Graphviz, of [`Stage::Graph`], [`Stage::Grad`] or [`Stage::Ir`].
    Dot,
}

impl Stage {
    const ALL: [Stage; 5] = [Stage::Graph, Stage::Grad, Stage::Ir, Stage::Clif, Stage::Asm];
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Stage {
    type Err = Error;

    fn from_str(text: &str) -> Result<Stage> {
        by_name("stage", text, &Stage::ALL)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Format> {
        by_name("format", text, &[Format::Text, Format::Dot])
    }
}

fn by_name<T: Copy + fmt::Display>(kind: &str, text: &str, all: &[T]) -> Result<T> {
    all.iter().copied().find(|known| known.to_string() == text).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(T::to_string).collect();
        Error::new(ErrorKind::Argument, format!("there is no {kind} `{text}`"))
            .help(format!("the {kind}s are {}", names.join(", ")))
    })
}

/// A program made specific to the shapes of one call.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub source: &'a Source,
    pub flat: &'a Flat,
    pub choices: &'a [Choice],
    pub dtype: DType,
    /// The reference engine has none.
    pub compiled: Option<&'a Compiled>,
    pub threading: Threading<'a>,
}

/// The stage [`Stage::Graph`], which needs no shapes.
pub fn written(source: &Source, format: Format) -> String {
    graphs::written(source).print(format)
}

pub fn dump(subject: Subject, stage: Stage, format: Format) -> Result<String> {
    let names = |flat| Names::new(flat, subject.source, subject.dtype);
    let sections = || {
        let compiled = subject.compiled.ok_or_else(|| {
            Error::new(ErrorKind::Argument, format!("the reference engine has no stage `{stage}`"))
                .help("it interprets the stage `grad`")
        });
        compiled.map(|compiled| Sections::new(names(compiled.flat()), compiled))
    };
    let differentiated = || graphs::differentiated(&names(subject.flat)).print(format);
    match (stage, format) {
        (Stage::Graph, _) => Ok(written(subject.source, format)),
        (Stage::Grad, Format::Text) => {
            Ok(differentiated() + &graphs::modes(subject.source, subject.choices))
        }
        (Stage::Grad, Format::Dot) => Ok(differentiated()),
        (Stage::Ir, Format::Text) => Ok(sections()?.ir()),
        (Stage::Ir, Format::Dot) => Ok(sections()?.drawing()),
        (Stage::Clif, Format::Text) => sections()?.clif(),
        (Stage::Asm, Format::Text) => sections()?.asm(subject.threading),
        (Stage::Clif | Stage::Asm, Format::Dot) => {
            Err(Error::new(ErrorKind::Argument, format!("the stage `{stage}` cannot be drawn"))
                .help("the stages `graph`, `grad` and `ir` can"))
        }
    }
}

/// Prints the stages that `GRADFUSE_DUMP` lists. Nothing that goes wrong here fails the call.
pub fn dump_if_asked(subject: Subject) {
    fn print(text: impl fmt::Display) {
        let _ = writeln!(std::io::stderr().lock(), "{text}");
    }
    static STAGES: LazyLock<Vec<Stage>> = LazyLock::new(|| {
        let list = std::env::var("GRADFUSE_DUMP").unwrap_or_default();
        let words = list.split(',').map(str::trim).filter(|word| !word.is_empty());
        let complain = |error| print(format_args!("GRADFUSE_DUMP: {error}"));
        words.filter_map(|word| word.parse().map_err(complain).ok()).collect()
    });
    for &stage in STAGES.iter() {
        dump(subject, stage, Format::Text).map_or_else(print, print);
    }
}
