//! Whether the fused and the unfused engine give the same results, but for rounding.

use ndarray::ArrayD;

use super::super::data::Inputs;
use crate::reference::Random;
use crate::{DType, Error, ErrorKind, Input, Outputs, Program, Result};

/// Fails if an output differs between the engines by more than rounding explains.
pub fn agree(fused: &Program, unfused: &Program, inputs: &Inputs, dtype: DType) -> Result<()> {
    /// In units of the rounding of an output's largest element.
    const TOLERANCE: f64 = 1024.0;
    /// In units of what rounding the inputs differently does to an output.
    const NOISE_TOLERANCE: f64 = 16.0;
    const NUDGES: u64 = 8;

    let expected = unfused.run(inputs)?;
    let got = fused.run(inputs)?;
    let mut suspects = Vec::new();
    for (position, element) in got.element_types().iter().enumerate() {
        let gap = Gap::between(&got, &expected, position);
        let share = (TOLERANCE * dtype.epsilon()).max(element.epsilon_in(dtype));
        if gap.unlike || gap.widest > share * gap.magnitude {
            suspects.push((position, gap));
        }
    }
    // A sum that cancels is all rounding, and its magnitude says nothing. It then moves as much
    // when the inputs change in their last bits, which a wrong result does not.
    for seed in 0..NUDGES {
        if suspects.is_empty() {
            break;
        }
        let nudged = run_nudged(unfused, inputs, dtype, seed)?;
        for (position, gap) in std::mem::take(&mut suspects) {
            let noise = Gap::between(&nudged, &expected, position);
            if gap.unlike || gap.widest > NOISE_TOLERANCE * noise.widest {
                suspects.push((position, gap));
            }
        }
    }
    let Some((position, gap)) = suspects.first() else { return Ok(()) };
    let name = &fused.outputs()[*position];
    let how = if gap.unlike {
        "one has a NaN or an infinity where the other does not".to_owned()
    } else {
        format!("by {:.1e} where the largest element is {:.1e}", gap.widest, gap.magnitude)
    };
    Err(Error::new(ErrorKind::Internal, format!("fused and unfused differ in `{name}`: {how}"))
        .help("`check` shows the worst element, and which engine is off"))
}

/// Runs with each float element moved by a few units in the last place.
fn run_nudged(program: &Program, inputs: &Inputs, dtype: DType, seed: u64) -> Result<Outputs> {
    let mut random = Random::new(seed);
    let mut nudge = |value: f64| value * (1.0 + 4.0 * dtype.epsilon() * random.signed());
    let mut copies: Vec<Option<ArrayD<f64>>> = Vec::new();
    for (_, input) in inputs {
        let copy = input.element.is_float().then(|| input.to_f64()).transpose()?;
        copies.push(copy.map(|copy| copy.mapv_into(&mut nudge)));
    }
    let nudged = inputs.iter().zip(&copies).map(|((name, input), copy)| {
        (*name, copy.as_ref().map_or_else(|| input.clone(), Input::from))
    });
    program.with_options(program.options().clone().dtype(dtype))?.run(nudged.collect::<Vec<_>>())
}

/// How far apart two versions of an output are.
#[derive(Debug, Default, PartialEq)]
struct Gap {
    /// The largest difference between finite elements.
    widest: f64,
    /// The largest finite element expected.
    magnitude: f64,
    /// Whether a NaN or an infinity stands against anything but its like.
    unlike: bool,
}

impl Gap {
    fn between(got: &Outputs, expected: &Outputs, position: usize) -> Gap {
        Gap::over(got.numbers(position).zip(expected.numbers(position)))
    }

    fn over(pairs: impl Iterator<Item = (f64, f64)>) -> Gap {
        let mut gap = Gap::default();
        for (got, expected) in pairs {
            if got.is_finite() && expected.is_finite() {
                gap.widest = gap.widest.max((got - expected).abs());
                gap.magnitude = gap.magnitude.max(expected.abs());
            } else {
                gap.unlike |= got != expected && !(got.is_nan() && expected.is_nan());
            }
        }
        gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `got` would pass as the fused form of `expected`.
    fn passes(got: &str, expected: &str) -> bool {
        let x: Vec<f32> = (0..1000).map(|i| 0.1 + i as f32 / 777.0).collect();
        let got = Program::parse(got).unwrap();
        let expected = Program::parse(expected).unwrap();
        match agree(&got, &expected, &[("x", Input::from(&x))], DType::F32) {
            Ok(()) => true,
            Err(error) if error.to_string().contains("differ in `out`") => false,
            Err(error) => panic!("{error}"),
        }
    }

    #[test]
    fn a_small_error_is_a_disagreement_at_any_scale() {
        assert!(passes("x / 3 * 1e-20", "x * 1e-20 / 3"));
        assert!(!passes("x * 1.001e-20", "x * 1e-20"));
        assert!(!passes("sum(x) * 1.001", "sum(x)"));
    }

    #[test]
    fn a_mask_stays_one_while_floats_are_nudged() {
        let program = Program::parse("y = x; y[m] = 0; y").unwrap();
        let inputs = [("x", Input::from(&[1f32, 2.0])), ("m", Input::from(&[false, true]))];
        let outputs = run_nudged(&program, &inputs, DType::F32, 0).unwrap();
        assert!(matches!(outputs.get::<&[f32]>("out").unwrap(), [0.99..1.01, 0.0]));
    }

    #[test]
    fn nans_and_infinities_agree_only_with_their_like() {
        assert!(passes("log(x - 1)", "log(x - 1)"));
        assert!(passes("x * inf", "x * inf"));
        assert!(!passes("x * inf", "x * -inf"));
        assert!(!passes("log(x - 1)", "log(abs(x - 1))"));
        assert!(!passes("where(x > 1, inf, 2 * x)", "where(x > 1, inf, x)"));
    }

    #[test]
    fn a_sum_that_is_all_rounding_agrees_with_another_rounding() {
        assert!(passes("sum(x) - 1000 * mean(x)", "sum(x - mean(x))"));
        assert!(!passes("sum(x) - 999 * mean(x)", "sum(x - mean(x))"));
    }
}
