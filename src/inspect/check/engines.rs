//! Compares the compiled engines with the reference interpreter, element by element.
//!
//! No fixed tolerance suits both a plain product and a sum that cancels. So an element that is off
//! by more than a few epsilons is held to how far it moves when the interpreter rounds differently.

use ndarray::ArrayD;

use super::{Finding, Judgement, Section, too_large};
use crate::autodiff::Care;
use crate::dump::names::{element, number, plain};
use crate::flat::index::unravel;
use crate::inspect::data::{self, Inputs};
use crate::reference::Jitter;
use crate::{DType, ElementType, Engine, ErrorKind, Program, Result, reference};

/// What any element may be off by, in epsilons of itself.
const EPSILONS: f64 = 8.0;
/// What it may be off by besides, in units of the furthest that other roundings have moved it.
const SPREADS: f64 = 8.0;
/// The most other roundings that are tried before a difference counts as a mismatch.
const ROUNDINGS: u64 = 16;

pub fn check(program: &Program, inputs: &Inputs) -> Result<Section> {
    let on = |engine| {
        data::run(&program.with_options(program.options().clone().engine(engine))?, inputs)
    };
    let dtype = program.flat(inputs)?.typing.float;
    let title = format!("engines against the reference interpreter, in {dtype}");
    let mut candidates = vec![("fused", on(Engine::Fused)?)];
    let mut findings = Vec::new();
    match on(Engine::Unfused) {
        Err(error) if error.kind() == ErrorKind::Memory => findings.push(too_large("unfused")),
        outputs => candidates.push(("unfused", outputs?)),
    }
    match compare(program, inputs, &candidates) {
        Err(error) if error.kind() == ErrorKind::Memory => findings.push(too_large("reference")),
        compared => findings.extend(compared?),
    }
    Ok(Section { title, findings })
}

/// Judges the outputs of each named engine.
fn compare(
    program: &Program,
    inputs: &Inputs,
    candidates: &[(&str, Vec<ArrayD<f64>>)],
) -> Result<Vec<Finding>> {
    let flat = data::deciding_flat(program, inputs, Care::Full)?;
    let dtype = program.flat(inputs)?.typing.float;
    let source = program.source();
    let arrays = data::widen(program, inputs)?;
    let values = reference::run(&flat, source, &arrays)?;
    let mut expected: Vec<_> = values
        .into_iter()
        .zip(&*flat.typing.outputs)
        .map(|(value, &element)| Expected::new(value, element, dtype))
        .collect();
    let judge = |expected: &[Expected]| {
        let mut findings = Vec::new();
        for (position, (name, expected)) in program.outputs().iter().zip(expected).enumerate() {
            for (engine, outputs) in candidates {
                findings.push(expected.judge(&plain(name), engine, &outputs[position]));
            }
        }
        findings
    };
    for seed in 0..ROUNDINGS {
        let findings = judge(&expected);
        if findings.iter().all(|finding| finding.verdict != Judgement::Mismatch) {
            return Ok(findings);
        }
        let others = match reference::run_jittered(
            &flat,
            source,
            &arrays,
            Some(Jitter::between_engines(seed)),
        ) {
            // This rounding has tipped a computed index out of range.
            Err(error) if error.kind() == ErrorKind::Index => continue,
            others => others?,
        };
        expected.iter_mut().zip(&others).for_each(|(expected, other)| expected.admit(other));
    }
    Ok(judge(&expected))
}

/// An output of the reference interpreter.
struct Expected {
    value: ArrayD<f64>,
    /// For each element, the furthest that another rounding has moved it.
    spread: Vec<f64>,
    epsilon: f64,
    /// Below this size it may be off by any share of itself.
    least: f64,
    /// What its numbers are shown as.
    dtype: DType,
}

impl Expected {
    fn new(value: ArrayD<f64>, element: ElementType, call: DType) -> Expected {
        let dtype =
            if element.is_float() && element != ElementType::F64 { DType::F32 } else { DType::F64 };
        let least = if element == ElementType::F16 {
            half::f16::MIN_POSITIVE_SUBNORMAL.into()
        } else {
            call.least_normal()
        };
        Expected {
            spread: vec![0.0; value.len()],
            value,
            epsilon: element.epsilon_in(call),
            least,
            dtype,
        }
    }

    fn admit(&mut self, other: &ArrayD<f64>) {
        for ((spread, &value), &other) in self.spread.iter_mut().zip(&self.value).zip(other) {
            *spread = spread.max(distance(value, other));
        }
    }

    fn judge(&self, name: &str, engine: &str, got: &ArrayD<f64>) -> Finding {
        let Expected { epsilon, least, .. } = *self;
        let elements = got.iter().zip(&self.value).zip(&self.spread).enumerate();
        let scored = elements.map(|(offset, ((&got, &want), spread))| {
            let size = if want.is_finite() { want.abs() } else { 0.0 };
            let allowed = EPSILONS * epsilon * size + SPREADS * spread + least;
            // Where rounding can tip an element into NaN, both are infinite and anything is allowed.
            let share = distance(got, want) / allowed;
            (if share.is_nan() { 1.0 } else { share }, offset, got, want)
        });
        let subject = format!("{name}, {engine}");
        match scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|worst| worst.0 > 0.0) {
            None => Finding { subject, verdict: Judgement::Agrees, detail: "identical".to_owned() },
            Some((share, offset, got, want)) => {
                let name = element(name, &unravel(offset, self.value.shape()));
                let [got, want] = [got, want].map(|value| number(value, self.dtype));
                let verdict = if share <= 1.0 { Judgement::Agrees } else { Judgement::Mismatch };
                Finding {
                    subject,
                    verdict,
                    detail: format!("worst: {name} is {got} against {want}"),
                }
            }
        }
    }
}

/// 0 between NaNs or equal infinities, and infinite between one of those and anything else.
fn distance(a: f64, b: f64) -> f64 {
    if a == b || (a.is_nan() && b.is_nan()) { 0.0 } else { (a - b).abs().min(f64::INFINITY) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Input;

    /// The verdict on the output of `got`, offered as that of `expected`.
    fn verdict(got: &str, expected: &str) -> Judgement {
        let x: Vec<f32> = (0..1000).map(|i| 0.1 + i as f32 / 777.0).collect();
        let inputs = [("x", Input::from(&x))];
        let got = data::run(&Program::parse(got).unwrap(), &inputs).unwrap();
        compare(&Program::parse(expected).unwrap(), &inputs, &[("fused", got)]).unwrap()[0].verdict
    }

    #[test]
    fn one_slightly_wrong_element_is_a_mismatch_however_small_it_is() {
        let wrong = "exp(-40 * x) * where(x > 1.385, 1.0001, 1)";
        assert_eq!(verdict(wrong, "exp(-40 * x)"), Judgement::Mismatch);
        assert_eq!(verdict("sum(x) * 1.0001", "sum(x)"), Judgement::Mismatch);
    }

    #[test]
    fn nans_and_infinities_agree_only_with_their_like() {
        assert_eq!(verdict("log(x - 1) + x * inf", "log(x - 1) + x * inf"), Judgement::Agrees);
        assert_eq!(verdict("x * inf", "x * -inf"), Judgement::Mismatch);
        assert_eq!(verdict("log(x - 1)", "log(abs(x - 1))"), Judgement::Mismatch);
        assert_eq!(verdict("log(abs(x - 1))", "log(x - 1)"), Judgement::Mismatch);
    }

    #[test]
    fn a_result_that_has_cancelled_may_be_off_by_the_rounding_of_its_terms() {
        assert_eq!(verdict("expm1(x / 1e4)", "exp(x / 1e4) - 1"), Judgement::Agrees);
        assert_eq!(verdict("0 * sum(x)", "sum(x - mean(x))"), Judgement::Agrees);
    }
}
