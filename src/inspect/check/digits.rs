//! Finds the derivatives whose digits are lost to rounding, which every engine would lose alike.
//!
//! It disturbs each rounding and sees how far the result moves. That alone would also blame two kinds
//! of result that no method could do better on: one next to a zero crossing, which the rounding of the
//! inputs moves as far, and one that is 0 for every input.

use ndarray::ArrayD;

use super::{Finding, Judgement, Section, variant};
use crate::autodiff::Care;
use crate::dump::names::{self, number};
use crate::element::ElementType;
use crate::flat::index::unravel;
use crate::graph::{Node, NodeId, Op, Source};
use crate::inspect::data::{self, Inputs};
use crate::reference::{self, Given, Jitter, Random};
use crate::{DType, ErrorKind, Program, Result};

/// How many times the roundings, or the inputs, are disturbed.
const TRIALS: u64 = 4;
/// The relative change of the inputs that shows how sensitive a result is to them.
const NUDGE: f64 = 1e-3;
/// How many times further than the rounding of the inputs the other roundings may move a result.
const AMPLIFICATION: f64 = 64.0;
/// The inputs are scaled by each of these, in search of a place where a result is clearly not 0.
const ELSEWHERE: [f64; 6] = [1.9, 0.3, 17.0, 0.013, 290.0, 1.1e5];
/// A result is clearly not 0 where it is this many times further from 0 than rounding moves it.
const CLEARLY: f64 = 100.0;

type Array = ArrayD<f64>;

/// Looks at these `derivatives` of the program. Only those that lose digits get a finding.
pub fn check(program: &Program, inputs: &Inputs, derivatives: &[NodeId]) -> Result<Section> {
    let dtype = program.flat(inputs)?.typing.float;
    let title = format!("derivatives against other roundings, in {dtype}");
    if derivatives.is_empty() {
        return Ok(Section { title, findings: Vec::new() });
    }
    let shown = Program::new(variant::showing(program.source(), derivatives))?;
    let shown = shown.with_options(program.options().clone().dtype(dtype))?;
    let findings = match losses(&shown, inputs, derivatives, dtype) {
        Err(error) if error.kind() == ErrorKind::Memory => vec![super::too_large("reference")],
        Err(error) if error.kind() == ErrorKind::Index => {
            let detail = "disturbing the numbers takes a computed index out of range".to_owned();
            vec![Finding { subject: "reference".to_owned(), verdict: Judgement::Skipped, detail }]
        }
        findings => findings?,
    };
    Ok(Section { title, findings })
}

fn losses(
    program: &Program,
    inputs: &Inputs,
    derivatives: &[NodeId],
    dtype: DType,
) -> Result<Vec<Finding>> {
    let arrays = data::widen(program, inputs)?;
    let flat = data::deciding_flat(program, inputs, Care::Full)?;
    let run = |arrays: &[Given], jitter: Option<Jitter>| {
        reference::run_jittered(&flat, program.source(), arrays, jitter)
    };
    let continuous = continuous_inputs(program.source(), &flat.typing.inputs);
    let moved = |change: &mut dyn FnMut(f64) -> f64| -> Vec<Given> {
        let mut moved = arrays.clone();
        let given = moved.iter_mut().zip(&continuous).filter(|&(_, &moves)| moves);
        given.for_each(|(x, _)| x.numbers.mapv_inplace(&mut *change));
        moved
    };
    let spreads = |arrays: &[Given], jitter: fn(u64) -> Jitter| -> Result<Vec<Spread>> {
        let mut spreads: Vec<Spread> = run(arrays, None)?.into_iter().map(Spread::new).collect();
        for seed in 0..TRIALS {
            Spread::admit_all(&mut spreads, &run(arrays, Some(jitter(seed)))?);
        }
        Ok(spreads)
    };

    let by_rounding = spreads(&arrays, Jitter::of_every_rule)?;
    let mut suspects: Vec<Vec<usize>> =
        by_rounding.iter().map(|spread| spread.blurred(dtype)).collect();
    if suspects.iter().all(Vec::is_empty) {
        return Ok(Vec::new());
    }

    let mut by_inputs: Vec<Spread> =
        by_rounding.iter().map(|spread| Spread::new(spread.value.clone())).collect();
    for seed in 0..TRIALS {
        let mut random = Random::new(seed);
        let nudged = moved(&mut |x| x * (1.0 + NUDGE * random.signed()));
        Spread::admit_all(&mut by_inputs, &run(&nudged, None)?);
    }
    let allowed = AMPLIFICATION * dtype.epsilon() / NUDGE;
    for ((suspects, rounding), input) in suspects.iter_mut().zip(&by_rounding).zip(&by_inputs) {
        suspects.retain(|&at| rounding.distances[at] > allowed * input.distances[at]);
    }

    let mut lost = vec![Vec::new(); suspects.len()];
    for factor in [1.0].into_iter().chain(ELSEWHERE) {
        if suspects.iter().all(Vec::is_empty) {
            break;
        }
        let elsewhere = spreads(&moved(&mut |x| x * factor), Jitter::of_every_value)?;
        for ((suspects, lost), spread) in suspects.iter_mut().zip(&mut lost).zip(&elsewhere) {
            lost.extend(suspects.extract_if(.., |&mut at| spread.is_clearly_nonzero(at)));
        }
    }
    let all = derivatives.iter().zip(&by_rounding).zip(&lost);
    let finding = |((&id, spread), lost): ((&NodeId, &Spread), &Vec<usize>)| {
        spread.finding(names::derivative(program.source(), id), lost, dtype)
    };
    Ok(all.filter_map(finding).collect())
}

/// Which inputs can be moved: the floats, and integers such as `x=8` that a variable is computed from.
fn continuous_inputs(source: &Source, elements: &[ElementType]) -> Vec<bool> {
    let feeds_variable =
        feeding(source, |node| &node.operands[..usize::from(node.op.is_derivative())]);
    let feeds_index = feeding(source, |node| &node.operands[node.placing_operands()]);
    let mut continuous: Vec<bool> = elements.iter().map(|element| element.is_float()).collect();
    for (id, node) in source.nodes.iter().enumerate() {
        if let Op::Input(input) = node.op {
            continuous[input] |=
                elements[input].is_integer() && feeds_variable[id] && !feeds_index[id];
        }
    }
    continuous
}

/// Which nodes go into the `wanted` operands of any operation.
fn feeding(source: &Source, wanted: fn(&Node) -> &[NodeId]) -> Vec<bool> {
    let operands: Vec<NodeId> = source.nodes.iter().flat_map(wanted).copied().collect();
    source.needed_by(operands)
}

/// A result, and the furthest that each element has moved from it.
struct Spread {
    value: Array,
    distances: Vec<f64>,
}

impl Spread {
    fn new(value: Array) -> Spread {
        Spread { distances: vec![0.0; value.len()], value }
    }

    /// A result that turns into NaN or an infinity is at the edge of a domain, and says nothing.
    fn admit_all(spreads: &mut [Spread], others: &[Array]) {
        for (spread, other) in spreads.iter_mut().zip(others) {
            let moves = spread.value.iter().zip(other).map(|(a, b)| (a - b).abs());
            for (distance, moved) in spread.distances.iter_mut().zip(moves) {
                *distance = distance.max(if moved.is_finite() { moved } else { 0.0 });
            }
        }
    }

    fn element(&self, at: usize) -> f64 {
        self.value[&unravel(at, self.value.shape())[..]]
    }

    /// The elements that keep fewer than six digits in f64 or two in f32, and that are not negligible
    /// beside a typical one.
    fn blurred(&self, dtype: DType) -> Vec<usize> {
        let share = if dtype == DType::F32 { 1e-2 } else { 1e-6 };
        let mut sizes: Vec<f64> =
            self.value.iter().map(|x| x.abs()).filter(|x| x.is_finite()).collect();
        sizes.sort_by(f64::total_cmp);
        let typical = sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
        let least = typical.max(dtype.least_normal() / dtype.epsilon());
        let elements = self.value.iter().zip(&self.distances).enumerate();
        let blurred = elements.filter(|(_, (x, distance))| **distance > share * x.abs().max(least));
        blurred.map(|(at, _)| at).collect()
    }

    fn is_clearly_nonzero(&self, at: usize) -> bool {
        let size = self.element(at).abs();
        size.is_finite() && size > CLEARLY * self.distances[at] && self.distances[at] > 0.0
    }

    fn finding(&self, subject: String, lost: &[usize], dtype: DType) -> Option<Finding> {
        let share = |at: usize| self.distances[at] / self.element(at).abs();
        let &worst = lost.iter().max_by(|&&a, &&b| share(a).total_cmp(&share(b)))?;
        let what = super::element_at(worst, self.value.shape());
        let detail = format!(
            "digits cancel in {} of {}; worst: {what} is {}, and rounding alone moves it by {:.1e}",
            lost.len(),
            self.value.len(),
            number(self.element(worst), dtype),
            self.distances[worst],
        );
        Some(Finding { subject, verdict: Judgement::Lost, detail })
    }
}
