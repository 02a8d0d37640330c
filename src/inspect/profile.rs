//! Where the time of a call goes, beside what this machine can do.

use std::fmt;
use std::time::{Duration, Instant};

use ndarray::{ArrayD, IxDyn};

use super::data::Inputs;
use crate::dump::facts::{self, Counts, Facts};
use crate::dump::names::counted;
use crate::runtime::{Clock, Compiled, Unit};
use crate::{DType, Engine, Error, ErrorKind, Float, Input, Output, Program, Result};

const MEASURE: Duration = Duration::from_millis(400);
const MEASURE_LIMIT: Duration = Duration::from_millis(150);
/// The side of the square product whose rate is the limit of arithmetic.
const LARGE_SIDE: usize = 768;
/// The limit of memory is measured on as many bytes as the call moves, within these bounds.
const LEAST_BYTES: u64 = 24 << 10;
const MOST_BYTES: u64 = 192 << 20;
/// The most steps that the table lists one by one.
const MOST_ROWS: usize = 24;

/// The result of [`Program::profile`]. It displays as a table, with the costliest steps first.
///
/// Times and rates are those of one thread: the time of a step is the sum over all threads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// In the order that they run.
    pub steps: Vec<ProfiledStep>,
    /// The time spent on copying inputs, checking indices and combining the partial sums of threads.
    pub overhead: Duration,
    /// The GB/s of `a + b` on about as many bytes as the call moves.
    pub peak_gigabytes_per_second: f64,
    /// The GFLOP/s of a large matmul.
    pub peak_gigaflops_per_second: f64,
}

/// One kernel, matmul or routine of a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfiledStep {
    /// What [`Stage::Ir`](crate::Stage::Ir) calls it, such as `kernel 2` or `matmul 0`. `careful`
    /// comes first if it belongs to a second run with care.
    pub name: String,
    /// The lines that it came from, of the program's text or of the code that built it.
    pub lines: Vec<usize>,
    /// Its mean time in one call.
    pub time: Duration,
    /// Its share of the time of all steps and the overhead, from 0 to 1.
    pub share: f64,
    /// The rate at which it reads and writes. What stays in a block's scratch does not count.
    pub gigabytes_per_second: f64,
    /// The rate at which it computes. A kernel counts one for each lane of each instruction.
    pub gigaflops_per_second: f64,
    domain: Vec<usize>,
    origin: String,
}

impl Program {
    /// Times each kernel and matmul of [`run`](Program::run), and measures what this machine can do.
    /// That takes about a second.
    ///
    /// ```
    /// use gradfuse::{Program, inputs, ndarray::Array2};
    ///
    /// let program = Program::parse("h = x @ x\ntanh(h)")?;
    /// let profile = program.profile(inputs! { "x" => &Array2::<f32>::ones((64, 64)) })?;
    /// assert_eq!((&*profile.steps[0].name, &*profile.steps[0].lines), ("matmul 0", &[1][..]));
    /// println!("{profile}");
    /// # Ok::<(), gradfuse::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `run`. The reference engine has no kernels to time.
    pub fn profile<'a>(&self, inputs: impl AsRef<[(&'a str, Input<'a>)]>) -> Result<Profile> {
        let inputs = inputs.as_ref();
        if self.options().engine == Engine::Reference {
            let error =
                Error::new(ErrorKind::Argument, "the reference engine has no kernels to time");
            return Err(error.help("profile the fused or the unfused engine"));
        }
        let description = self.describe(inputs)?;
        let (steps, overhead) = time_steps(self, inputs)?;
        let (peak_gigabytes_per_second, peak_gigaflops_per_second) = match description.dtype {
            DType::F32 => limits::<f32>(self, description.bytes_moved)?,
            DType::F64 => limits::<f64>(self, description.bytes_moved)?,
        };
        Ok(Profile { steps, overhead, peak_gigabytes_per_second, peak_gigaflops_per_second })
    }
}

fn time_steps(program: &Program, inputs: &Inputs) -> Result<(Vec<ProfiledStep>, Duration)> {
    // A copy has plans of its own, so no other caller runs with the clocks on.
    let program = program.with_options(program.options().clone())?;
    program.run(inputs)?;
    let instance = program.instance(inputs)?;
    let (mut steps, mut rests) = (Vec::new(), Vec::new());
    for (instance, prefix) in instance.with_careful().zip(["", "careful "]) {
        let mut counts = Counts::default();
        for (unit, runs) in instance.compiled.iter().flat_map(Compiled::units) {
            let facts =
                facts::of_unit(unit, runs, program.source(), &mut counts).into_iter().flatten();
            let facts =
                facts.map(|facts| Facts { name: format!("{prefix}{}", facts.name), ..facts });
            match unit {
                Unit::Plan(executable) => {
                    let clocks = executable.start_clocks();
                    steps.extend(facts.zip(clocks.steps.iter().flatten()));
                    rests.push(&clocks.rest);
                }
                Unit::Recurrence(compiled) => steps.extend(facts.zip([compiled.start_clock()])),
            }
        }
    }
    let calls = repeat(MEASURE, || program.run(inputs).map(drop))?.len() as u32;
    let mean = |clock: &Clock| clock.total() / calls;
    let timed = Vec::from_iter(steps.into_iter().map(|(facts, clock)| (facts, mean(clock))));
    let rest = rests.into_iter().map(mean).sum();
    let whole = timed.iter().map(|(_, time)| *time).sum::<Duration>() + rest;
    let steps = timed.into_iter().map(|(facts, time)| ProfiledStep::new(facts, time, whole));
    Ok((steps.collect(), rest))
}

/// The time of each of as many calls as fit in `duration`; at least one.
fn repeat(duration: Duration, mut call: impl FnMut() -> Result<()>) -> Result<Vec<Duration>> {
    let start = Instant::now();
    let mut times = Vec::new();
    while times.is_empty() || start.elapsed() < duration {
        let before = Instant::now();
        call()?;
        times.push(before.elapsed());
    }
    Ok(times)
}

/// The GB/s and the GFLOP/s of one thread, with the other options of `program`.
fn limits<T: Float>(program: &Program, bytes_moved: u64) -> Result<(f64, f64)> {
    let options = program.options().clone().engine(Engine::Fused).threads(1);
    let nanoseconds = |text: &str, shape: &[usize]| -> Result<f64> {
        let mut prepared = Program::parse(text)?.with_options(options.clone())?.prepare();
        let [a, b, mut out] = [(); 3].map(|()| ArrayD::from_elem(IxDyn(shape), T::narrow(0.5)));
        let inputs = [("a", Input::from(&a)), ("b", Input::from(&b))];
        let mut call = || prepared.run(&inputs, [("out", Output::from(&mut out))]);
        call()?;
        let quickest = repeat(MEASURE_LIMIT, call)?.into_iter().min().unwrap_or_default();
        Ok(quickest.as_nanos().max(1) as f64)
    };
    let bytes = bytes_moved.clamp(LEAST_BYTES, MOST_BYTES) as usize;
    let memory = bytes as f64 / nanoseconds("a + b", &[bytes / 3 / size_of::<T>()])?;
    let arithmetic = 2.0 * LARGE_SIDE.pow(3) as f64 / nanoseconds("a @ b", &[LARGE_SIDE; 2])?;
    Ok((memory, arithmetic))
}

impl ProfiledStep {
    fn new(facts: Facts, time: Duration, whole: Duration) -> ProfiledStep {
        let nanoseconds = time.as_nanos().max(1) as f64;
        ProfiledStep {
            name: facts.name,
            lines: facts.lines,
            time,
            share: time.as_nanos() as f64 / whole.as_nanos().max(1) as f64,
            gigabytes_per_second: facts.bytes / nanoseconds,
            gigaflops_per_second: facts.flops / nanoseconds,
            domain: facts.domain,
            origin: facts.origin,
        }
    }
}

impl Profile {
    /// The limit that a step comes nearer to, and how near.
    fn nearest_limit(&self, step: &ProfiledStep) -> String {
        let memory = step.gigabytes_per_second / self.peak_gigabytes_per_second;
        let arithmetic = step.gigaflops_per_second / self.peak_gigaflops_per_second;
        let name = if memory > arithmetic { "memory" } else { "arithmetic" };
        format!("{:3.0}% of {name:10}", 100.0 * memory.max(arithmetic))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [memory, arithmetic] = [self.peak_gigabytes_per_second, self.peak_gigaflops_per_second];
        writeln!(f, "limits of one thread: {memory:.1} GB/s, {arithmetic:.1} GFLOP/s")?;
        writeln!(f, " share      time    GB/s  GFLOP/s  {:18}  step", "reaches")?;
        let mut steps = Vec::from_iter(&self.steps);
        steps.sort_by_key(|step| std::cmp::Reverse(step.time));
        let (listed, others) = steps.split_at(steps.len().min(MOST_ROWS));
        let start = |share: f64, time: Duration| format!("{:5.1}%{time:>10.1?}", 100.0 * share);
        for step in listed {
            writeln!(
                f,
                "{}{:8.1}{:9.1}  {}  {} over {:?}, from {}",
                start(step.share, step.time),
                step.gigabytes_per_second,
                step.gigaflops_per_second,
                self.nearest_limit(step),
                step.name,
                step.domain,
                step.origin,
            )?;
        }
        let share = |steps: &[&ProfiledStep]| steps.iter().map(|step| step.share).sum::<f64>();
        if !others.is_empty() {
            let start = start(share(others), others.iter().map(|step| step.time).sum());
            writeln!(f, "{start:55}{}", counted(others.len(), "smaller step"))?;
        }
        let start = start((1.0 - share(&steps)).max(0.0), self.overhead);
        write!(f, "{start:55}copying inputs and combining partial sums")
    }
}
