//! Finite differences that know their own error, and so when a disagreement means something.

use super::Judgement;

/// The multiples of the step at which a function is sampled.
pub const STENCIL: [f64; 5] = [-2.0, -1.0, 0.0, 1.0, 2.0];
/// The relative difference up to which a derivative agrees.
const TOLERANCE: f64 = 1e-6;

/// A number at each point of the stencil.
pub type Samples = [f64; 5];

/// A claimed slope beside a measured one, at one step size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub claimed: f64,
    pub measured: f64,
    /// The size of the terms that the two are sums of.
    size: f64,
    /// How far truncation, rounding or a kink can have put them apart.
    doubt: f64,
}

impl Estimate {
    /// Compares the total of `claims` with the slope of the total of `values`.
    pub fn new(
        claims: impl Iterator<Item = Samples>,
        values: impl Iterator<Item = Samples>,
        step: f64,
    ) -> Estimate {
        let mut estimate = Estimate::default();
        for [_, before, claim, after, _] in claims {
            estimate.claimed += claim;
            estimate.size = estimate.size.hypot(claim);
            // A derivative that jumps here follows a convention, which differences cannot see.
            estimate.doubt += (before - 2.0 * claim + after).abs();
        }
        let mut unmoved: f64 = 0.0;
        for samples in values {
            let middle = samples[2];
            if samples.iter().all(|value| value.to_bits() == middle.to_bits()) {
                // It may have changed by less than its rounding, or that of a term which cancelled.
                // A NaN or an infinity can swallow any change.
                unmoved = unmoved.max(middle.abs().min(f64::INFINITY)).max(1.0);
                continue;
            }
            let [a, b, _, d, e] = samples.map(|value| (value - middle) / step);
            let near = (d - b) / 2.0;
            let far = (e - a) / 4.0;
            // The slope from the right less that from the left, each to second order.
            let kink = (4.0 * (b + d) - (a + e)) / 2.0;
            estimate.measured += near + (near - far) / 3.0;
            estimate.doubt +=
                (near - far).abs() + kink.abs() + f64::EPSILON * (middle / step).abs();
        }
        estimate.doubt += f64::EPSILON * unmoved / step.abs();
        estimate
    }

    /// For a claim that is a sum of `terms`, which may cancel.
    pub fn among(mut self, terms: impl Iterator<Item = f64>) -> Estimate {
        self.size = terms.fold(self.size, f64::hypot);
        self
    }

    fn gap(&self) -> f64 {
        (self.claimed - self.measured).abs()
    }

    /// The gap as a share of the claim: 0 if there is none, and NaN if either is not finite.
    pub fn error(&self) -> f64 {
        if self.gap() == 0.0 { 0.0 } else { self.gap() / self.size.max(self.measured.abs()) }
    }
}

/// What the estimates of one slope at several step sizes add up to.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub verdict: Judgement,
    /// The estimate that decided it, or one that is off and awaits confirmation.
    pub estimate: Option<Estimate>,
}

impl Evidence {
    pub const NONE: Evidence = Evidence { verdict: Judgement::Skipped, estimate: None };

    /// One step that agrees settles it. A mismatch takes two that are off in the same way, which
    /// noise and kinks are not.
    pub fn add(&mut self, new: Estimate) {
        if self.verdict == Judgement::Agrees {
            return;
        }
        if new.error() <= TOLERANCE {
            *self = Evidence { verdict: Judgement::Agrees, estimate: Some(new) };
        } else if self.verdict == Judgement::Skipped && new.gap() > 8.0 * new.doubt {
            match self.estimate {
                Some(old) if (old.measured - new.measured).abs() < new.gap() / 8.0 => {
                    self.verdict = Judgement::Mismatch;
                }
                _ => self.estimate = Some(new),
            }
        }
    }

    /// Whether this says more against the derivative than `other` does.
    pub fn is_worse_than(&self, other: &Evidence) -> bool {
        let weight = |evidence: &Evidence| {
            (evidence.verdict, evidence.estimate.map_or(0.0, |estimate| estimate.error()))
        };
        weight(self) > weight(other)
    }
}
