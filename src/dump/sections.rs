//! The stages `ir`, `clif` and `asm` of a whole program: each piece and each loop, in the order that they run.

use std::fmt::Write;

use gradfuse_jit::ir::Kernel;
use gradfuse_jit::{Code, Width};

use super::facts::{self, Counts, Facts};
use super::kernels::{Labels, Listing};
use super::names::{Names, counted, flag};
use super::table::Dot;
use super::{clusters, graphs, recurrences};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::fusion::Work;
use crate::runtime::{Compiled, CompiledStage, Threading, Unit};

pub struct Sections<'a> {
    sections: Vec<Section<'a>>,
    counts: Counts,
}

struct Section<'a> {
    /// How many loops are around it.
    depth: usize,
    /// The lines that begin the loops which it is the first of.
    headings: Vec<String>,
    names: Names<'a>,
    unit: Unit<'a>,
    facts: Vec<Vec<Facts>>,
}

impl<'a> Sections<'a> {
    /// `names` are those of the graph that `compiled` was made from.
    pub fn new(names: Names<'a>, compiled: &'a Compiled) -> Self {
        let mut sections = Sections { sections: Vec::new(), counts: Counts::default() };
        sections.add(names, compiled, 0, 1.0);
        sections
    }

    /// A call runs `compiled` so many times.
    fn add(&mut self, names: Names<'a>, compiled: &'a Compiled, depth: usize, runs: f64) {
        let sequence = match compiled {
            Compiled::Straight(executable) => {
                return self.push(names, Unit::Plan(executable), depth, runs);
            }
            Compiled::Staged(sequence) => sequence,
        };
        for part in &sequence.stages {
            match part {
                CompiledStage::Piece(piece, executable) => {
                    let own = names.of_piece(piece, &executable.flat);
                    self.push(own, Unit::Plan(executable), depth, runs);
                }
                CompiledStage::Recurrence(compiled) => {
                    let run = &compiled.recurrence.site.run;
                    let own = names.of_body(run, &run.of.body);
                    self.push(own, Unit::Recurrence(compiled), depth, runs);
                }
                CompiledStage::Stepped(site, body) => {
                    let (first, inner) =
                        (self.sections.len(), names.of_body(&site.run, body.flat()));
                    let heading = format!("{}; each runs", inner.title);
                    self.add(inner, body, depth + 1, runs * site.run.of.count as f64);
                    self.sections[first].headings.insert(0, heading);
                }
            }
        }
    }

    fn push(&mut self, names: Names<'a>, unit: Unit<'a>, depth: usize, runs: f64) {
        let facts = facts::of_unit(unit, runs, names.source, &mut self.counts);
        self.sections.push(Section { depth, headings: Vec::new(), names, unit, facts });
    }

    fn width(&self) -> Width {
        let widths = self.sections.iter().map(|section| match section.unit {
            Unit::Plan(executable) => executable.schedule().width,
            Unit::Recurrence(compiled) => compiled.recurrence.vectors.width,
        });
        widths.max_by_key(|width| width.bytes()).unwrap_or(Width::Bits128)
    }

    fn title(&self, stage: &str) -> String {
        let (mut matmuls, mut routines, mut loops) = (0, 0, 0);
        for section in &self.sections {
            loops += section.headings.len();
            let Unit::Plan(executable) = section.unit else {
                loops += 1;
                continue;
            };
            for step in &executable.plan.steps {
                matmuls += usize::from(matches!(step.work, Work::Matmul));
                routines += usize::from(matches!(step.work, Work::Routine { .. }));
            }
        }
        let others = [(matmuls, "matmul"), (routines, "routine"), (loops, "loop")];
        let others =
            String::from_iter(others.map(|(count, noun)| flag(count > 0, &counted(count, noun))));
        let (dtype, bits) = (self.sections[0].names.flat.typing.float, self.width().bytes() * 8);
        format!(
            "{stage}: {dtype}, {bits}-bit vectors, {}{others}",
            counted(self.counts.kernels, "kernel")
        )
    }

    pub fn ir(&self) -> String {
        let facts = Vec::from_iter(self.sections.iter().flat_map(|it| it.facts.iter().flatten()));
        let mut text = self.title("ir") + "\n" + &summary(&facts);
        for Section { depth, headings, names, unit, facts } in &self.sections {
            for (depth, heading) in (depth - headings.len()..).zip(headings) {
                let _ = writeln!(text, "\n{}{heading}", "  ".repeat(depth));
            }
            let own = match *unit {
                Unit::Plan(executable) => Listing::new(names, executable).ir(facts),
                Unit::Recurrence(compiled) => {
                    recurrences::ir(names, &compiled.recurrence, &facts[0][0])
                }
            };
            for line in own.lines() {
                let indent = "  ".repeat(if line.is_empty() { 0 } else { *depth });
                let _ = writeln!(text, "{indent}{line}");
            }
        }
        text
    }

    pub fn drawing(&self) -> String {
        let mut dot = Dot::new(&self.title("ir"));
        for (number, Section { headings, names, unit, facts, .. }) in
            self.sections.iter().enumerate()
        {
            let draw = |dot: &mut Dot| match *unit {
                Unit::Plan(executable) => clusters::draw(dot, names, executable, facts),
                Unit::Recurrence(_) => graphs::differentiated(names).draw(dot),
            };
            if self.sections.len() == 1 && names.title.is_empty() {
                draw(&mut dot);
            } else {
                let title = headings.first().unwrap_or(&names.title);
                dot.frame(&format!("part{number}"), title, draw);
            }
        }
        dot.finish()
    }

    /// Each kernel, with a line that names its operands in the order that its code takes them.
    fn kernels(&self) -> Vec<(String, &'a Kernel)> {
        let kernels = self.sections.iter().flat_map(|section| match section.unit {
            Unit::Plan(executable) => Listing::new(&section.names, executable).kernels(),
            Unit::Recurrence(compiled) => {
                vec![(recurrences::labels(&section.names), &compiled.recurrence.kernel)]
            }
        });
        let with_heading = |(number, (labels, kernel)): (usize, (Labels, _))| {
            let reads = if labels.reads.is_empty() {
                "nothing".to_owned()
            } else {
                labels.reads.join(", ")
            };
            (format!("kernel {number}: reads {reads}; writes {}", labels.writes.join(", ")), kernel)
        };
        kernels.enumerate().map(with_heading).collect()
    }

    pub fn clif(&self) -> Result<String> {
        let mut text = self.title("clif") + "\n";
        if self.width() != Width::Bits128 {
            text += "Wide loops, encoded from the same expressions, run in place of these functions.\n\
                     To run exactly this, use `--simd 128` (`Simd::Bits128`).\n";
        }
        for (heading, kernel) in self.kernels() {
            let clif = gradfuse_jit::clif(kernel);
            let clif = clif.map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
            let _ = writeln!(text, "\n{heading}");
            clif.lines().for_each(|line| text.extend([without_location(line), "\n"]));
        }
        Ok(text)
    }

    pub fn asm(&self, threading: Threading) -> Result<String> {
        let mut all: Vec<&Code> = Vec::new();
        for section in &self.sections {
            match section.unit {
                Unit::Plan(executable) => {
                    all.extend(executable.code(threading)?.iter().map(AsRef::as_ref))
                }
                Unit::Recurrence(compiled) => all.push(compiled.code()?),
            }
        }
        let mut text = self.title("asm") + "\n";
        for ((heading, _), code) in self.kernels().into_iter().zip(all) {
            let _ = write!(text, "\n{heading}; {} bytes\n{}", code.size(), code.disassemble());
        }
        Ok(text)
    }
}

/// How much a call does, and which steps do the most of it.
fn summary(facts: &[&Facts]) -> String {
    let steps = || facts.iter().copied();
    let line = |what: &str, unit: &str, amount: fn(&Facts) -> f64| {
        let total: f64 = steps().map(amount).sum();
        let mut line = format!("  {what:11}{}{unit}", with_prefix(total));
        let most = steps().min_by(|a, b| amount(b).total_cmp(&amount(a)));
        if let Some(most) = most.filter(|&most| amount(most) < total) {
            let share = 100.0 * amount(most) / total;
            line += &format!(", of which {share:.0}% in {}, from {}", most.name, most.origin);
        }
        line + "\n"
    };
    line("arithmetic", "FLOP", |facts| facts.flops) + &line("memory", "B", |facts| facts.bytes)
}

/// A number as it stands before a unit: `12.3 k`.
fn with_prefix(number: f64) -> String {
    let mut prefixes = [("G", 1e9), ("M", 1e6), ("k", 1e3)].into_iter();
    let fitting = prefixes.find(|&(_, scale)| number >= scale);
    fitting
        .map_or(format!("{number} "), |(prefix, scale)| format!("{:.1} {prefix}", number / scale))
}

/// A line of Cranelift's IR without its wide column of source locations, which mean nothing here.
fn without_location(line: &str) -> &str {
    match line.split_at_checked(32) {
        Some((column, rest)) if column.starts_with('@') || column.trim().is_empty() => rest,
        _ => line,
    }
}
