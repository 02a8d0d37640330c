//! Times a program fused against unfused, and makes sure that the two agree.

mod agreement;

use std::fmt;
use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use super::data::Inputs;
use crate::{Description, Engine, ErrorKind, Input, Program, Result};
use agreement::agree;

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
