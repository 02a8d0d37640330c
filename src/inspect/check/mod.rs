//! Checks a program's engines against each other, and its derivatives against finite differences.

mod derivatives;
mod differences;
mod digits;
mod engines;
mod variant;

use std::fmt;

use crate::flat::index::unravel;
use crate::{Input, Program, Result};

/// The result of [`Program::check`]. It displays as a report.
#[derive(Clone, Debug)]
pub struct Check {
    sections: Vec<Section>,
}

#[derive(Clone, Debug)]
struct Section {
    title: String,
    findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
struct Finding {
    subject: String,
    verdict: Judgement,
    detail: String,
}

/// In order of weight: one mismatch outweighs any agreement, and one agreement any doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Judgement {
    Skipped,
    /// It agrees wherever it was not skipped.
    AgreesInPart,
    Agrees,
    /// Rounding alone decides its digits.
    Lost,
    Mismatch,
}

impl Program {
    /// Compares the fused and unfused engines with the reference interpreter, and each
    /// derivative with finite differences in `f64`.
    ///
    /// An engine may be off by what rounding can do to that element. Each order of a derivative is
    /// compared with differences of the order below, to six digits. Where differences say nothing
    /// (at kinks and poles, at NaN, and below rounding) the report says what it skipped. A derivative
    /// whose digits cancel fails too, although every engine agrees on it.
    ///
    /// ```
    /// use gradfuse::{Program, inputs};
    ///
    /// let program = Program::parse("grad(tanh(x), x, order=3)")?;
    /// let check = program.check(inputs! { "x" => &[0.5, 1.0, 2.0] })?;
    /// assert!(check.passed(), "{check}");
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`run`](Program::run). A mismatch is no error: see [`Check::passed`].
    pub fn check<'a>(&self, inputs: impl AsRef<[(&'a str, Input<'a>)]>) -> Result<Check> {
        let inputs = inputs.as_ref();
        let (chosen, left_out) = derivatives::chosen(self, inputs);
        let sections = vec![
            engines::check(self, inputs)?,
            derivatives::check(self, inputs, &chosen, left_out)?,
            digits::check(self, inputs, &chosen)?,
        ];
        Ok(Check { sections })
    }
}

fn too_large(engine: &str) -> Finding {
    let detail = "its intermediate arrays do not fit in memory".to_owned();
    Finding { subject: engine.to_owned(), verdict: Judgement::Skipped, detail }
}

impl Check {
    /// Whether nothing was found to be wrong.
    pub fn passed(&self) -> bool {
        self.count(Judgement::Mismatch) + self.count(Judgement::Lost) == 0
    }

    fn count(&self, verdict: Judgement) -> usize {
        let findings = self.sections.iter().flat_map(|section| &section.findings);
        findings.filter(|finding| finding.verdict == verdict).count()
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Section { title, findings } in &self.sections {
            let widths = findings.iter().map(|finding| finding.subject.chars().count());
            let Some(width) = widths.max() else { continue };
            writeln!(f, "{title}")?;
            for Finding { subject, verdict, detail } in findings {
                let verdict = match verdict {
                    Judgement::Skipped => "skipped",
                    Judgement::AgreesInPart => "in part",
                    Judgement::Agrees => "ok",
                    Judgement::Lost => "LOST",
                    Judgement::Mismatch => "MISMATCH",
                };
                writeln!(f, "  {verdict:8}  {subject:width$}  {detail}")?;
            }
        }
        let outcome = if self.passed() { "passed" } else { "FAILED" };
        let [agreed, mismatched] =
            [Judgement::Agrees, Judgement::Mismatch].map(|kind| self.count(kind));
        write!(f, "{outcome}: {agreed} ok, {mismatched} mismatched")?;
        for (kind, label) in [
            (Judgement::Lost, "with digits lost"),
            (Judgement::AgreesInPart, "skipped in part"),
            (Judgement::Skipped, "skipped"),
        ] {
            if self.count(kind) > 0 {
                write!(f, ", {} {label}", self.count(kind))?;
            }
        }
        Ok(())
    }
}

/// What a report calls the element at this `offset` of a value.
fn element_at(offset: usize, shape: &[usize]) -> String {
    if shape.is_empty() { "it".to_owned() } else { format!("element {:?}", unravel(offset, shape)) }
}
