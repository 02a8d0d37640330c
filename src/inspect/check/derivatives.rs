//! Compares each order of each written derivative with finite differences of the order below.
//!
//! One shift of the whole variable checks every element of a `jvp`, and of a gradient whose
//! elements do not mix. Any other gradient is checked along a random direction and at some elements.
//! An operator is checked along single elements of the variable.

use ndarray::ArrayD;

use super::differences::{Estimate, Evidence, STENCIL, Samples};
use super::{Finding, Judgement, Section, variant};
use crate::dump::names::{self, counted};
use crate::graph::{NodeId, Op, Operator, Source};
use crate::inspect::data::{self, Inputs};
use crate::reference::Random;
use crate::{DType, Engine, ErrorKind, Input, Program, Result};

/// Relative to the size of each element. A later step is tried only if no earlier one agrees.
const STEPS: [f64; 4] = [1e-4, 1e-6, 1e-2, 1e-8];
/// The most elements that are shifted one at a time.
const SINGLES: usize = 8;
/// A Laplacian takes a shift for each of its directions, and is skipped if it has more than this.
const MOST_SUMMED: usize = 32;
/// Each derivative costs a pass over the whole program, so only the last this many are checked.
const MOST_DERIVATIVES: usize = 256;
/// Programs whose values have fewer elements than this are interpreted sooner than compiled.
const INTERPRETED: usize = 100_000;

type Array = ArrayD<f64>;

/// The derivatives that are checked, and how many are left out before them. One in a loop with no steps is never taken.
pub fn chosen(program: &Program, inputs: &Inputs) -> (Vec<NodeId>, usize) {
    let source = program.source();
    let needed = source.needed_by(source.outputs.iter().map(|&(_, id)| id).collect());
    let mut all: Vec<_> =
        source.ids().filter(|&id| needed[id.index()] && source[id].op.is_derivative()).collect();
    let left_out = all.len().saturating_sub(MOST_DERIVATIVES);
    let is_taken = |&id: &NodeId| {
        let shown = variant::showing(source, &[id]);
        let is_outside = shown.outputs[0].1 == id;
        is_outside || !in_f64(program, shown, inputs).is_err_and(|it| it.kind() == ErrorKind::Shape)
    };
    (all.drain(left_out..).filter(is_taken).collect(), left_out)
}

/// `left_out` derivatives stand before those that are `checked`.
pub fn check(
    program: &Program,
    inputs: &Inputs,
    checked: &[NodeId],
    left_out: usize,
) -> Result<Section> {
    let mut findings = Vec::new();
    if left_out > 0 {
        findings.push(Finding {
            subject: format!("the first {}", counted(left_out, "derivative")),
            verdict: Judgement::Skipped,
            detail: format!("at most {MOST_DERIVATIVES} are checked"),
        });
    }
    for &id in checked {
        findings.push(derivative(program, inputs, id)?);
    }
    Ok(Section { title: "derivatives against finite differences, in f64".to_owned(), findings })
}

fn derivative(program: &Program, inputs: &Inputs, id: NodeId) -> Result<Finding> {
    let source = program.source();
    let node = &program.source()[id];
    // An operator has one step down, whatever its order.
    let orders = if let Op::Operator { .. } = node.op { 1 } else { node.op.order().unwrap_or(0) };
    let is_jvp = matches!(node.op, Op::Jvp { .. });
    let shown =
        if is_jvp { vec![node.operands[0], node.operands[2]] } else { vec![node.operands[0]] };
    let given = data::run(&in_f64(program, variant::showing(source, &shown), inputs)?, inputs)?;
    let sizes = sizes(&given[0]);
    let mut random = Random::new(id.0.into());
    let mut tally = Tally::default();
    for order in 1..=orders {
        let shifted = variant::shifted(source, id, order);
        let shifted = in_f64(program, shifted, &with_shift(inputs, &sizes))?;
        let probe = Probe {
            centre: data::run(&shifted, &with_shift(inputs, &(&sizes * 0.0)))?,
            shifted,
            inputs,
        };
        tally.order = (orders > 1).then_some(order);
        if let Op::Operator { operator, batch } = node.op {
            probe.operator(operator, batch, &sizes, &mut tally)?;
        } else if let Some(direction) = given.get(1) {
            probe.jvp(direction, &sizes, &mut tally)?;
        } else {
            probe.grad(&sizes, &mut random, &mut tally)?;
        }
    }
    Ok(tally.finding(names::derivative(source, id)))
}

fn in_f64(program: &Program, variant: Source, inputs: &Inputs) -> Result<Program> {
    let options = program.options().clone().dtype(DType::F64);
    let variant = Program::new(variant)?.with_options(options.clone().engine(Engine::Reference))?;
    let flat = variant.flat(inputs)?;
    let elements = flat.nodes.iter().fold(0, |sum: usize, node| sum.saturating_add(node.size()));
    if elements < INTERPRETED { Ok(variant) } else { variant.with_options(options) }
}

fn with_shift<'a>(inputs: &Inputs<'a>, shift: &'a Array) -> Vec<(&'a str, Input<'a>)> {
    inputs.iter().cloned().chain([(variant::SHIFT, Input::from(shift))]).collect()
}

/// The scale on which each element of a variable is shifted; 0 for one that is not finite.
fn sizes(x: &Array) -> Array {
    let finite = x.iter().filter(|value| value.is_finite());
    let typical = finite.map(|value| value.abs() / x.len() as f64).sum::<f64>();
    let least = if typical > 0.0 { typical / 64.0 } else { 1.0 };
    x.mapv(|value| if value.is_finite() { value.abs() + least } else { 0.0 })
}

/// One order of one derivative, ready to be sampled around the given point.
struct Probe<'a> {
    shifted: Program,
    inputs: &'a Inputs<'a>,
    /// The outputs with no shift.
    centre: Vec<Array>,
}

/// The outputs of a probe at each point of the stencil, flattened.
struct Sampled {
    points: Vec<Vec<Vec<f64>>>,
}

impl Sampled {
    fn at(&self, output: usize, offset: usize) -> Samples {
        std::array::from_fn(|point| self.points[point][output][offset])
    }

    /// Every element of what is differentiated.
    fn values(&self) -> impl Iterator<Item = Samples> {
        let outputs = self.points[0].iter().enumerate().skip(1);
        outputs.flat_map(move |(output, all)| (0..all.len()).map(move |k| self.at(output, k)))
    }
}

impl Probe<'_> {
    /// Evidence on `count` slopes. `estimate` is given the samples along each of the `directions`, a
    /// slope's number and the step.
    fn weigh(
        &self,
        directions: &[Array],
        count: usize,
        estimate: impl Fn(&[Sampled], usize, f64) -> Estimate,
    ) -> Result<Vec<Evidence>> {
        let mut all = vec![Evidence::NONE; count];
        for step in STEPS {
            if all.iter().all(|evidence| evidence.verdict == Judgement::Agrees) {
                break;
            }
            let sampled = directions.iter().map(|direction| self.sample(direction, step));
            let sampled = sampled.collect::<Result<Vec<_>>>()?;
            for (slope, evidence) in all.iter_mut().enumerate() {
                evidence.add(estimate(&sampled, slope, step));
            }
        }
        Ok(all)
    }

    fn sample(&self, direction: &Array, step: f64) -> Result<Sampled> {
        let at = |multiple: f64| {
            let shift = direction * (multiple * step);
            let outputs = match multiple {
                0.0 => self.centre.clone(),
                _ => data::run(&self.shifted, &with_shift(self.inputs, &shift))?,
            };
            Ok(outputs.into_iter().map(Vec::from_iter).collect())
        };
        Ok(Sampled { points: STENCIL.into_iter().map(at).collect::<Result<_>>()? })
    }

    /// Some columns of a Jacobian or a Hessian, or all the terms of a Laplacian.
    fn operator(
        &self,
        operator: Operator,
        batch: usize,
        sizes: &Array,
        tally: &mut Tally,
    ) -> Result<()> {
        let columns: usize = sizes.shape()[batch..].iter().product();
        let pace = sizes.iter().copied().filter(|&size| size > 0.0).reduce(f64::min).unwrap_or(1.0);
        let along = |column: usize| {
            let mut shifts =
                (0..).map(|offset| if offset % columns == column { pace } else { 0.0 });
            Array::from_shape_simple_fn(sizes.shape(), || shifts.next().unwrap_or(0.0))
        };
        if operator == Operator::Laplacian {
            return self.laplacian((0..columns).map(along), pace, tally);
        }
        for column in (0..columns).step_by(columns.div_ceil(SINGLES).max(1)) {
            let all = self.weigh(&[along(column)], self.centre[1].len(), |sampled, k, step| {
                let claim = sampled[0].at(0, k * columns + column);
                Estimate::new([claim].into_iter(), [sampled[0].at(1, k)].into_iter(), step * pace)
            })?;
            let offsets = (column..).step_by(columns);
            offsets
                .zip(all)
                .for_each(|(offset, evidence)| self.record(Some(offset), evidence, tally));
        }
        Ok(())
    }

    /// Against the sum of the slopes of each column of the Jacobian along its own direction.
    fn laplacian(
        &self,
        directions: impl ExactSizeIterator<Item = Array>,
        pace: f64,
        tally: &mut Tally,
    ) -> Result<()> {
        let columns = directions.len();
        if !(1..=MOST_SUMMED).contains(&columns) {
            tally.obstacle =
                (columns > 0).then(|| format!("it has more than {MOST_SUMMED} directions"));
            return Ok(());
        }
        let all =
            self.weigh(&Vec::from_iter(directions), self.centre[0].len(), |sampled, k, step| {
                let values = (0..columns).map(|column| sampled[column].at(1, k * columns + column));
                let term = |value| {
                    Estimate::new([].into_iter(), [value].into_iter(), step * pace).measured
                };
                Estimate::new([sampled[0].at(0, k)].into_iter(), values.clone(), step * pace)
                    .among(values.map(term))
            })?;
        all.into_iter().enumerate().for_each(|(k, evidence)| self.record(Some(k), evidence, tally));
        Ok(())
    }

    /// Each element of the derivative against that of the value, whose step is `pace` times as long.
    fn elementwise(&self, direction: &Array, pace: impl Fn(usize) -> f64) -> Result<Vec<Evidence>> {
        self.weigh(std::slice::from_ref(direction), self.centre[0].len(), |sampled, k, step| {
            Estimate::new(
                [sampled[0].at(0, k)].into_iter(),
                [sampled[0].at(1, k)].into_iter(),
                step * pace(k),
            )
        })
    }

    fn jvp(&self, direction: &Array, sizes: &Array, tally: &mut Tally) -> Result<()> {
        let mut direction = direction + &(sizes * 0.0);
        direction.mapv_inplace(|value| if value.is_finite() { value } else { 0.0 });
        let paces = sizes.iter().zip(&direction).map(|(size, speed)| size / speed.abs());
        let pace = paces.filter(|pace| pace.is_normal()).reduce(f64::min).unwrap_or(1.0);
        let all = self.elementwise(&(direction * pace), |_| pace)?;
        all.into_iter().enumerate().for_each(|(k, evidence)| self.record(Some(k), evidence, tally));
        Ok(())
    }

    fn grad(&self, sizes: &Array, random: &mut Random, tally: &mut Tally) -> Result<()> {
        let mut weights: Vec<f64> = (sizes.iter().zip(&self.centre[0]))
            .map(|(size, claim)| {
                let draw = random.signed();
                if claim.is_finite() { size * (draw + draw.signum()) / 2.0 } else { 0.0 }
            })
            .collect();
        let mut singles = Vec::new();
        if self.centre.len() == 2 && self.centre[1].len() == weights.len() {
            let all = self.elementwise(&self.shaped(&weights), |k| weights[k])?;
            let worst =
                (0..all.len()).reduce(|a, b| if all[b].is_worse_than(&all[a]) { b } else { a });
            if worst.is_none_or(|worst| all[worst].verdict == Judgement::Agrees) {
                all.into_iter()
                    .enumerate()
                    .for_each(|(k, evidence)| self.record(Some(k), evidence, tally));
                return Ok(());
            }
            // Either the elements mix, or this one is wrong.
            singles.extend(worst);
        }
        let count = weights.len();
        if count > SINGLES {
            self.record(None, self.projected(&weights, 1.0)?, tally);
            singles.extend(
                (0..SINGLES / 2).map(|_| (random.signed().abs() * (count - 1) as f64) as usize),
            );
        } else {
            singles = (0..count).collect();
        }
        let all = std::mem::replace(&mut weights, vec![0.0; count]);
        for k in singles {
            weights[k] = all[k];
            let evidence =
                if all[k] == 0.0 { Evidence::NONE } else { self.projected(&weights, all[k])? };
            self.record(Some(k), evidence, tally);
            weights[k] = 0.0;
        }
        Ok(())
    }

    /// The gradient along `weights / pace` against the slope of the total of the values.
    fn projected(&self, weights: &[f64], pace: f64) -> Result<Evidence> {
        let all = self.weigh(&[self.shaped(weights)], 1, |sampled, _, step| {
            let sampled = &sampled[0];
            let used = weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0);
            let claims =
                used.map(|(k, weight)| sampled.at(0, k).map(|claim| claim * (weight / pace)));
            Estimate::new(claims, sampled.values(), step * pace)
        })?;
        Ok(all[0])
    }

    /// An array in the shape of the gradient.
    fn shaped(&self, elements: &[f64]) -> Array {
        let mut array = self.centre[0].clone();
        array.iter_mut().zip(elements).for_each(|(place, &element)| *place = element);
        array
    }

    /// Records evidence on the element at `offset`, or on a direction.
    fn record(&self, offset: Option<usize>, evidence: Evidence, tally: &mut Tally) {
        tally.count += 1;
        if evidence.verdict == Judgement::Skipped {
            tally.skipped += 1;
        } else if tally.worst.as_ref().is_none_or(|(worst, _)| evidence.is_worse_than(worst)) {
            let what = match offset {
                Some(offset) => super::element_at(offset, self.centre[0].shape()),
                None => "the slope along a random direction".to_owned(),
            };
            let order = tally.order.map_or(String::new(), |order| format!("at order {order}, "));
            tally.worst = Some((evidence, order + &what));
        }
    }
}

/// All the comparisons of one derivative.
#[derive(Default)]
struct Tally {
    /// The order under way, if there are several.
    order: Option<usize>,
    count: usize,
    skipped: usize,
    /// The worst that was not skipped, and what it was about.
    worst: Option<(Evidence, String)>,
    /// Why nothing was compared, if it has elements.
    obstacle: Option<String>,
}

impl Tally {
    fn finding(self, subject: String) -> Finding {
        let mut details = Vec::new();
        let mut verdict = Judgement::Skipped;
        if let Some((Evidence { verdict: worst, estimate: Some(estimate) }, what)) = self.worst {
            let Estimate { claimed, measured, .. } = estimate;
            details.push(format!("worst: {what} is {claimed:.8e} against {measured:.8e}"));
            verdict = worst;
        }
        if self.skipped > 0 {
            if verdict == Judgement::Agrees {
                verdict = Judgement::AgreesInPart;
            }
            let Tally { skipped, count, .. } = self;
            details.push(format!(
                "skipped {skipped} of {count}: at a kink, not finite, or lost in rounding"
            ));
        }
        if self.count == 0 {
            details.push(self.obstacle.unwrap_or("it has no elements".to_owned()));
        }
        Finding { subject, verdict, detail: details.join("; ") }
    }
}
