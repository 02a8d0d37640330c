//! `gradfuse bench`: times fused against unfused, at one point or over sizes and orders.

use std::io::Write;
use std::time::{Duration, Instant};

use gradfuse::{Benchmark, Engine, Options, Timing};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::arguments::{BenchArguments, Job};
use crate::array::Form;
use crate::console::{self, Result, excerpt};
use crate::destination::Destination;
use crate::inputs::{Inputs, Need};
use crate::plot;
use crate::source::Source;

/// One benchmark, and where in the sweep it lies.
pub struct Point {
    pub size: Option<usize>,
    pub order: Option<u16>,
    pub benchmark: Benchmark,
    inputs: Vec<(String, Form)>,
    /// From text to the end of the first call, with empty caches.
    compile: Duration,
}

pub fn bench(arguments: &BenchArguments, options: &Options) -> Result<()> {
    let job = &arguments.job;
    let source = Source::read(job)?;
    let svg = arguments.plot.as_deref().map(|path| Destination::new(path, &["svg"], job));
    let svg = svg.transpose()?;
    let points = sweep(arguments, &source, &options.clone().engine(Engine::Fused))?;
    console::print(match (points.as_slice(), arguments.json) {
        ([point], true) => point.json().to_string(),
        ([point], false) => point.report(),
        (_, true) => json!({ "sweep": Vec::from_iter(points.iter().map(Point::json)) }).to_string(),
        (_, false) => table(&points),
    })?;
    let Some(svg) = svg else { return Ok(()) };
    let title = excerpt(job.text.as_ref().unwrap_or(&source.name));
    svg.write(|file| file.write_all(plot::draw(&title, &points)?.as_bytes()))
}

fn sweep(arguments: &BenchArguments, source: &Source, options: &Options) -> Result<Vec<Point>> {
    let (sizes, orders) = (steps(&arguments.sizes), steps(&arguments.orders));
    let style = ProgressStyle::with_template("{spinner} timing {bar:30} {pos}/{len} {elapsed}");
    let progress = ProgressBar::new((sizes.len() * orders.len()) as u64)
        .with_style(style.expect("the template is well formed"))
        .with_finish(ProgressFinish::AndClear);
    if !progress.is_hidden() {
        progress.enable_steady_tick(Duration::from_millis(250));
    }
    let mut points = Vec::new();
    for &order in &orders {
        let edited = order.map(|order| source.at_order(order)).transpose()?;
        let source = edited.as_ref().unwrap_or(source);
        for &size in &sizes {
            // Warnings depend on the order, and hardly on the size.
            let warn_over = (size == sizes[0]).then_some(&progress);
            points.push(Point {
                order,
                ..measure(&arguments.job, source, options, size, warn_over)?
            });
            progress.inc(1);
        }
    }
    Ok(points)
}

/// The distinct `values` in rising order, or one step that sets nothing.
fn steps<T: Copy + Ord>(values: &[T]) -> Vec<Option<T>> {
    let mut steps: Vec<_> = values.iter().copied().map(Some).collect();
    steps.sort();
    steps.dedup();
    if steps.is_empty() { vec![None] } else { steps }
}

fn measure(
    job: &Job,
    source: &Source,
    options: &Options,
    size: Option<usize>,
    warn_over: Option<&ProgressBar>,
) -> Result<Point> {
    // The program names the inputs to load, so the clock stops for loading them.
    gradfuse::clear_caches();
    let start = Instant::now();
    let program = source.program(options)?;
    let parsing = start.elapsed();
    let inputs = Inputs::gather(job, &program, Need::Samples(size))?;
    let views = inputs.views();
    let start = Instant::now();
    let outputs = program.run(&views)?;
    let compile = parsing + start.elapsed();
    drop(outputs);

    if let Some(progress) = warn_over {
        progress.suspend(|| console::warn(&program, &inputs));
    }
    let benchmark = program.bench(&views)?;
    let inputs = inputs.forms().map(|(name, form)| (name.to_owned(), form.clone())).collect();
    Ok(Point { size, order: None, benchmark, inputs, compile })
}

impl Point {
    fn report(&self) -> String {
        let inputs: String =
            self.inputs.iter().map(|(name, form)| format!(" {name}={form}")).collect();
        format!(
            "inputs:{inputs}\n{}\ncompile: {:.1?} from text to the end of the first call",
            self.benchmark, self.compile
        )
    }

    fn json(&self) -> serde_json::Value {
        let Benchmark { fused, unfused, operations, .. } = &self.benchmark;
        let unfused = unfused.as_ref();
        let quartiles = |timing: &Timing| timing.quartiles.map(|time| time.as_secs_f64());
        let inputs = self.inputs.iter().map(|(name, form)| (name.clone(), json!(form.to_string())));
        json!({
            "compile_s": self.compile.as_secs_f64(),
            "fused_s": fused.median.as_secs_f64(),
            "unfused_s": unfused.map(|timing| timing.median.as_secs_f64()),
            "ops": operations,
            "kernels": fused.kernels,
            "speedup": self.benchmark.speedup(),
            "fused_quartiles_s": quartiles(fused),
            "unfused_quartiles_s": unfused.map(quartiles),
            "unfused_kernels": unfused.map(|timing| timing.kernels),
            "fused_bytes": fused.bytes_moved,
            "unfused_bytes": unfused.map(|timing| timing.bytes_moved),
            "fused_gb_per_s": fused.gigabytes_per_second(),
            "unfused_gb_per_s": unfused.map(Timing::gigabytes_per_second),
            "inputs": serde_json::Map::from_iter(inputs),
            "n": self.size,
            "order": self.order,
        })
    }
}

/// One row for each point. A column that says nothing is left out.
fn table(points: &[Point]) -> String {
    type Cell = fn(&Point) -> Option<String>;
    let columns: [(&str, Cell); 10] = [
        ("order", |point| point.order.map(|order| order.to_string())),
        ("n", |point| point.size.map(|size| size.to_string())),
        ("operations", |point| Some(point.benchmark.operations.to_string())),
        ("kernels", |point| Some(point.benchmark.fused.kernels.to_string())),
        ("fused", |point| Some(point.benchmark.fused.to_string())),
        ("unfused", |point| point.benchmark.unfused.as_ref().map(Timing::to_string)),
        ("speed-up", |point| point.benchmark.speedup().map(|ratio| format!("{ratio:.1}x"))),
        ("MB moved", |point| {
            Some(format!("{:.3}", point.benchmark.fused.bytes_moved as f64 / 1e6))
        }),
        ("GB/s", |point| Some(format!("{:.1}", point.benchmark.fused.gigabytes_per_second()))),
        ("compile", |point| Some(format!("{:.1?}", point.compile))),
    ];
    let mut lines = vec![String::new(); points.len() + 1];
    for (heading, cell) in columns {
        let cells: Vec<_> = points.iter().map(cell).collect();
        let Some(width) = cells.iter().flatten().map(|cell| cell.chars().count()).max() else {
            continue;
        };
        let width = width.max(heading.len());
        let cells = cells.iter().map(|cell| cell.as_deref().unwrap_or("-"));
        for (line, cell) in lines.iter_mut().zip([heading].into_iter().chain(cells)) {
            *line += &format!("{}{cell:>width$}", if line.is_empty() { "" } else { "  " });
        }
    }
    lines.join("\n")
}
