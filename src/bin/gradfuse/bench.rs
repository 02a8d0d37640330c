//! `gradfuse bench`: times fused against unfused, at one point or over sizes and orders.

use std::io::Write;
use std::time::{Duration, Instant};

use gradfuse::{Engine, Options};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::arguments::BenchArguments;
use crate::console::{self, Result, excerpt};
use crate::destination::Destination;
use crate::inputs::{Inputs, Need};
use crate::plot;
use crate::point::{Point, table};
use crate::source::Source;

pub fn bench(arguments: &BenchArguments, options: &Options) -> Result<()> {
    let job = &arguments.job;
    let source = Source::read(job)?;
    let svg = arguments.plot.as_deref().map(|path| Destination::new(path, &["svg"], job));
    let svg = svg.transpose()?;
    let points = series(arguments, &source, &options.clone().engine(Engine::Fused))?;
    console::print(match (points.as_slice(), arguments.json) {
        ([point], true) => point.json().to_string(),
        ([point], false) => point.report(),
        (_, true) => json!({ "sweep": Vec::from_iter(points.iter().map(Point::json)) }).to_string(),
        (_, false) if arguments.profile => {
            Vec::from_iter(points.iter().map(Point::report)).join("\n\n")
        }
        (_, false) => table(&points),
    })?;
    let Some(svg) = svg else { return Ok(()) };
    let title = excerpt(job.text.as_ref().unwrap_or(&source.name));
    svg.write(|file| file.write_all(plot::draw(&title, &points)?.as_bytes()))
}

fn series(arguments: &BenchArguments, source: &Source, options: &Options) -> Result<Vec<Point>> {
    let sizes = settings(&arguments.sizes);
    let orders = settings(&arguments.orders);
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
            points.push(Point { order, ..measure(arguments, source, options, size, warn_over)? });
            progress.inc(1);
        }
    }
    Ok(points)
}

/// The distinct `values` in rising order, or one setting that sets nothing.
fn settings<T: Copy + Ord>(values: &[T]) -> Vec<Option<T>> {
    let mut settings: Vec<_> = values.iter().copied().map(Some).collect();
    settings.sort();
    settings.dedup();
    if settings.is_empty() { vec![None] } else { settings }
}

fn measure(
    arguments: &BenchArguments,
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
    let inputs = Inputs::gather(&arguments.job, &program, Need::Samples(size))?;
    let views = inputs.views();
    let start = Instant::now();
    let outputs = program.run(&views).map_err(|error| inputs.explain(error))?;
    let compile = parsing + start.elapsed();
    drop(outputs);

    if let Some(progress) = warn_over {
        progress.suspend(|| inputs.warn(&program))?;
    }
    let benchmark = program.bench(&views)?;
    let profile = arguments.profile.then(|| program.profile(&views)).transpose()?;
    let inputs = inputs.forms().map(|(name, form)| (name.to_owned(), form.clone())).collect();
    Ok(Point { size, order: None, benchmark, profile, inputs, compile })
}
