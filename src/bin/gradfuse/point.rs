//! The measurements of `gradfuse bench`, as text and as JSON.

use std::time::Duration;

use gradfuse::{Benchmark, Profile, ProfiledStep, Timing};
use serde_json::json;

use crate::array::Form;

/// One benchmark, and where in the series it lies.
pub struct Point {
    pub size: Option<usize>,
    pub order: Option<u16>,
    pub benchmark: Benchmark,
    pub profile: Option<Profile>,
    pub inputs: Vec<(String, Form)>,
    /// From text to the end of the first call, with empty caches.
    pub compile: Duration,
}

impl Point {
    pub fn report(&self) -> String {
        let inputs: String =
            self.inputs.iter().map(|(name, form)| format!(" {name}={form}")).collect();
        let profile = self.profile.as_ref().map_or(String::new(), |it| format!("\n\n{it}"));
        let order = self.order.map_or(String::new(), |order| format!("order: {order}\n"));
        format!(
            "{order}inputs:{inputs}\n{}\ncompile: {:.1?} from text to the end of the first call{profile}",
            self.benchmark, self.compile
        )
    }

    pub fn json(&self) -> serde_json::Value {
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
            "profile": self.profile.as_ref().map(profile_json),
        })
    }
}

fn profile_json(profile: &Profile) -> serde_json::Value {
    let step = |step: &ProfiledStep| {
        json!({
            "name": step.name,
            "lines": step.lines,
            "time_s": step.time.as_secs_f64(),
            "share": step.share,
            "gb_per_s": step.gigabytes_per_second,
            "gflop_per_s": step.gigaflops_per_second,
        })
    };
    json!({
        "steps": Vec::from_iter(profile.steps.iter().map(step)),
        "rest_s": profile.overhead.as_secs_f64(),
        "limit_gb_per_s": profile.peak_gigabytes_per_second,
        "limit_gflop_per_s": profile.peak_gigaflops_per_second,
    })
}

/// One row for each point. A column that says nothing is left out.
pub fn table(points: &[Point]) -> String {
    type Column = fn(&Point) -> Option<String>;
    let columns: [(&str, Column); 9] = [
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
