//! Times a program fused against unfused, and makes sure that the two agree.

use std::fmt;
use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use ndarray::ArrayD;

use super::data::Inputs;
use crate::{DType, Description, Engine, Error, ErrorKind, Input, Outputs, Program, Result};

const WARM_UP: Duration = Duration::from_millis(100);
const MEASURE: Duration = Duration::from_millis(400);
/// Slow calls go on past `MEASURE` to get this many samples, until `PATIENCE` runs out.
const FEWEST_SAMPLES: usize = 5;
const PATIENCE: Duration = Duration::from_secs(2);
/// Shorter calls are timed in batches, so that reading the clock does not count.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(20);

/// The result of [`Program::bench`]. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// Operations in the differentiated, simplified graph.
    pub operations: usize,
    /// The calls of [`Engine::Fused`].
    pub fused: Timing,
    /// The calls of [`Engine::Unfused`], or `None` where its intermediates do not fit in memory.
    pub unfused: Option<Timing>,
}

/// What one call of an engine costs. It displays as its time and spread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The median time of [`Program::run`], getting and releasing its outputs included.
    pub median: Duration,
    /// The lower and upper quartiles of that time.
    pub quartiles: [Duration; 2],
    /// The kernels that a call runs.
    pub kernels: usize,
    /// The bytes that they read and write.
    pub bytes_moved: u64,
}

impl Benchmark {
    /// How many times as fast fused is as unfused.
    pub fn speedup(&self) -> Option<f64> {
        Some(self.unfused.as_ref()?.median.div_duration_f64(self.fused.median))
    }
}

impl Timing {
    /// The bytes moved over the median time, in units of 10⁹. Fusion saves bytes, so the faster
    /// engine may have the lower rate.
    pub fn gigabytes_per_second(&self) -> f64 {
        self.bytes_moved as f64 / self.median.as_secs_f64() / 1e9
    }

    fn of(mut samples: Vec<Duration>, description: &Description) -> Timing {
        samples.sort_unstable();
        let last = samples.len() - 1;
        let quartile = |k: usize| (samples[last * k / 4] + samples[(last * k).div_ceil(4)]) / 2;
        Timing {
            median: quartile(2),
            quartiles: [quartile(1), quartile(3)],
            kernels: description.kernels,
            bytes_moved: description.bytes_moved,
        }
    }
}

impl Program {
    /// Times [`run`](Program::run) on the fused and the unfused engine, for about half a second
    /// each. The other options are this program's.
    ///
    /// ```
    /// use gradfuse::{Program, inputs};
    ///
    /// let program = Program::parse("-(gx*gx)*ograd")?;
    /// let benchmark = program.bench(inputs! { "gx" => &[0.5f32; 1000], "ograd" => &[1f32; 1000] })?;
    /// assert_eq!((benchmark.operations, benchmark.fused.kernels), (3, 1));
    /// println!("{benchmark}");
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `run`, and [`ErrorKind::Internal`] if the two differ by more than rounding.
    pub fn bench<'a>(&self, inputs: impl AsRef<[(&'a str, Input<'a>)]>) -> Result<Benchmark> {
        let inputs = inputs.as_ref();
        let on = |engine| self.with_options(self.options().clone().engine(engine));
        let fused = on(Engine::Fused)?;
        let unfused = on(Engine::Unfused)?;
        let description = fused.describe(inputs)?;
        // First, while no intermediates of the baseline fill the pool of buffers.
        let timing = Timing::of(sample(&fused, inputs)?, &description);
        let baseline = match baseline(&fused, &unfused, inputs, description.bytes_allocated) {
            Err(error) if error.kind() == ErrorKind::Memory => None,
            baseline => baseline?,
        };
        Ok(Benchmark { operations: description.operations, fused: timing, unfused: baseline })
    }
}

fn baseline(
    fused: &Program,
    unfused: &Program,
    inputs: &Inputs,
    fused_bytes: u64,
) -> Result<Option<Timing>> {
    let description = unfused.describe(inputs)?;
    // A system that overcommits grants what it lacks, and kills the process that then uses it.
    let needed = description.bytes_allocated.saturating_add(fused_bytes);
    if available_memory().is_some_and(|available| needed > available / 4 * 3) {
        return Ok(None);
    }
    agree(fused, unfused, inputs, description.dtype)?;
    Ok(Some(Timing::of(sample(unfused, inputs)?, &description)))
}

/// The bytes that this process can still use, where the system tells.
fn available_memory() -> Option<u64> {
    let number_after = |path: &str, label: &str| -> Option<u64> {
        let text = fs::read_to_string(path).ok()?;
        text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
    };
    let container = |limit: &str, used: &str| {
        let used = number_after("/sys/fs/cgroup/memory.stat", used).unwrap_or(0);
        Some(number_after(limit, "")?.saturating_sub(used))
    };
    let limits = [
        number_after("/proc/meminfo", "MemAvailable:").map(|kibibytes| kibibytes << 10),
        container("/sys/fs/cgroup/memory.max", "anon "),
        number_after("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""),
    ];
    limits.into_iter().flatten().min()
}

/// Times of one warm call; at least one.
fn sample(program: &Program, inputs: &Inputs) -> Result<Vec<Duration>> {
    let time = |calls: u32| -> Result<Duration> {
        let start = Instant::now();
        for _ in 0..calls {
            drop(black_box(program.run(black_box(inputs))?));
        }
        Ok((start.elapsed() / calls).max(Duration::from_nanos(1)))
    };
    // The first call plans and compiles, so it may use up no warm-up but its own.
    let mut quickest = time(1)?;
    let start = Instant::now();
    while quickest < PATIENCE && start.elapsed() < WARM_UP {
        quickest = quickest.min(time(1)?);
    }
    let batch = SHORTEST_SAMPLE.div_duration_f64(quickest).ceil() as u32;
    let mut samples = Vec::new();
    let start = Instant::now();
    loop {
        samples.push(time(batch)?);
        if start.elapsed() >= if samples.len() < FEWEST_SAMPLES { PATIENCE } else { MEASURE } {
            return Ok(samples);
        }
    }
}

/// Fails if an output differs between the engines by more than rounding explains.
fn agree(fused: &Program, unfused: &Program, inputs: &Inputs, dtype: DType) -> Result<()> {
    /// In units of the rounding of an output's largest element.
    const TOLERANCE: f64 = 1024.0;
    /// In units of what rounding the inputs differently does to an output.
    const NOISE_TOLERANCE: f64 = 16.0;
    const NUDGES: u64 = 8;

    let expected = unfused.run(inputs)?;
    let got = fused.run(inputs)?;
    let mut suspects = Vec::new();
    for (position, element) in got.types().iter().enumerate() {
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
    let mut state = seed;
    let mut nudge = |value: f64| {
        // Knuth's linear congruential generator, whose top three bits pick -4 to 3.
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        value * (1.0 + dtype.epsilon() * (state.cast_signed() >> 61) as f64)
    };
    let mut copies: Vec<Option<ArrayD<f64>>> = Vec::new();
    for (_, input) in inputs {
        let copy = (!input.is_integer()).then(|| input.to_f64()).transpose()?;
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

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [lower, upper] = self.quartiles;
        let spread = 50.0 * upper.saturating_sub(lower).div_duration_f64(self.median);
        let places = if self.median < Duration::from_micros(1) { 0 } else { 2 };
        f.pad(&format!("{:.places$?} ±{spread:2.0}%", self.median))
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "operations: {}", self.operations)?;
        writeln!(f, "{:>24}{:>9}{:>13}", "time", "kernels", "MB moved")?;
        for (engine, timing) in [("fused", Some(&self.fused)), ("unfused", self.unfused.as_ref())] {
            let Some(timing) = timing else { continue };
            let moved = timing.bytes_moved as f64 / 1e6;
            writeln!(f, "{engine:8}{timing:>16}{:>9}{moved:>13.3}", timing.kernels)?;
        }
        match self.speedup() {
            Some(speedup) => write!(f, "speed-up: {speedup:.1}x, and the two agree"),
            None => write!(f, "unfused would not fit in memory"),
        }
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
