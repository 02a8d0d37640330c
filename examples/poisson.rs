//! A physics-informed network learns the solution of -Δu = f on the unit square, with u = 0 on its edge.
//!
//! `cargo run --release --example poisson [PLOT.svg]`

use std::error::Error;
use std::f32::consts::PI;
use std::path::{Path, PathBuf};

use gradfuse::{Graph, Input, Program, subscripts};
use indicatif::{ProgressBar, ProgressStyle};
use ndarray::{Array2, ArrayD, ArrayViewD, Zip};
use plotters::prelude::*;

const WIDTH: usize = 24;
const WEIGHTS: [(&str, [usize; 2]); 5] = [
    ("w1", [2, WIDTH]),
    ("b1", [1, WIDTH]),
    ("w2", [WIDTH, WIDTH]),
    ("b2", [1, WIDTH]),
    ("w3", [WIDTH, 1]),
];
const STEPS: i32 = 1500;
const BATCH: usize = 256;
/// The cells along each side of the grid that the answer is checked and drawn on.
const GRID: usize = 50;

fn exact(x: f32, y: f32) -> f32 {
    (PI * x).sin() * (2.0 * PI * y).sin()
}

/// One program for the network's `u`, and one for the loss and its gradient to each weight.
fn programs() -> gradfuse::Result<(Program, Program)> {
    let graph = Graph::new();
    let points = graph.input("points");
    let [x, y] = [0, 1].map(|axis| points.slice(subscripts![.., axis..axis + 1]));
    let weights @ [w1, b1, w2, b2, w3] = WEIGHTS.map(|(name, _)| graph.input(name));
    let hidden = ((2 * points - 1).matmul(w1) + b1).tanh();
    let network = (hidden.matmul(w2) + b2).tanh().matmul(w3);
    // This factor meets the boundary condition whatever the weights are.
    let u = 16 * x * (1 - x) * y * (1 - y) * network;

    let pi = std::f64::consts::PI;
    let f = 5.0 * pi * pi * (pi * x).sin() * (2.0 * pi * y).sin();
    // The first axis counts the points, and each has its own Laplacian.
    let loss = (u.laplacian(points, 1) + f).square().mean(..);
    let gradients = WEIGHTS.iter().zip(weights).map(|((name, _), w)| (*name, loss.grad(w)));
    Ok((graph.program([("u", u)])?, graph.program(gradients.chain([("loss", loss)]))?))
}

/// A weight array, with Adam's running means of its gradient and of the square of that.
struct Weight {
    name: &'static str,
    values: ArrayD<f32>,
    moments: ArrayD<(f32, f32)>,
}

impl Weight {
    fn update(&mut self, gradient: ArrayViewD<f32>, step: i32) {
        let rate = 0.01 * (1.0 + (PI * step as f32 / STEPS as f32).cos());
        let rate = rate * (1.0 - 0.99f32.powi(step)).sqrt() / (1.0 - 0.9f32.powi(step));
        Zip::from(&mut self.values).and(&mut self.moments).and(gradient).for_each(|w, m, g| {
            *m = (0.9 * m.0 + 0.1 * g, 0.99 * m.1 + 0.01 * g * g);
            *w -= rate * m.0 / (m.1.sqrt() + 1e-8);
        });
    }
}

fn arguments<'a>(weights: &'a [Weight], points: &'a Array2<f32>) -> Vec<(&'a str, Input<'a>)> {
    let weights = weights.iter().map(|weight| (weight.name, Input::from(&weight.values)));
    weights.chain(gradfuse::inputs! { "points" => points }).collect()
}

fn train(training: &Program, progress: &ProgressBar) -> gradfuse::Result<Vec<Weight>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut weights = WEIGHTS.map(|(name, shape)| {
        let draw = || (2.0 * random.f32() - 1.0) / (shape[0] as f32).sqrt();
        let values = ArrayD::from_shape_simple_fn(&shape[..], draw);
        Weight { name, values, moments: ArrayD::default(&shape[..]) }
    });
    for step in 1..=STEPS {
        let points = Array2::from_shape_simple_fn((BATCH, 2), || random.f32());
        let outputs = training.run(arguments(&weights, &points))?;
        for weight in &mut weights {
            weight.update(outputs.get(weight.name)?, step);
        }
        progress.set_message(format!("loss {:.1e}", outputs.get::<f32>("loss")?));
        progress.inc(1);
    }
    progress.finish();
    Ok(weights.into())
}

/// Draws each field over the grid, from blue at its most negative to red at its most positive.
fn plot(path: &Path, fields: [(&str, &Array2<f32>); 2]) -> Result<(), Box<dyn Error>> {
    let page = SVGBackend::new(path, (900, 460)).into_drawing_area();
    page.fill(&WHITE)?;
    for (panel, (title, field)) in page.split_evenly((1, 2)).iter().zip(fields) {
        let peak = field.fold(0.0, |peak, value| value.abs().max(peak));
        let caption = format!("{title}, from -{peak:.5} (blue) to {peak:.5} (red)");
        let mut chart = ChartBuilder::on(panel);
        chart
            .caption(caption, ("sans-serif", 18))
            .margin(15)
            .set_left_and_bottom_label_area_size(40);
        let mut chart = chart.build_cartesian_2d(0f32..1.0, 0f32..1.0)?;
        chart.configure_mesh().disable_mesh().x_desc("x").y_desc("y").draw()?;
        chart.draw_series(field.iter().enumerate().map(|(cell, value)| {
            let hue = if *value < 0.0 { 0.6 } else { 0.0 };
            let colour = HSLColor(hue, 0.7, 1.0 - 0.6 * f64::from(value.abs() / peak));
            let corner = |by| [cell / GRID, cell % GRID].map(|at| (at + by) as f32 / GRID as f32);
            Rectangle::new([corner(0).into(), corner(1).into()], colour.filled())
        }))?;
    }
    Ok(page.present()?)
}

fn solve(path: &Path, progress: &ProgressBar) -> Result<(), Box<dyn Error>> {
    let (solution, training) = programs()?;
    let weights = train(&training, progress)?;

    let centre = |(cell, axis): (usize, usize)| [cell / GRID, cell % GRID][axis] as f32 + 0.5;
    let centres = Array2::from_shape_fn((GRID * GRID, 2), centre) / GRID as f32;
    let u: Array2<f32> = solution.run(arguments(&weights, &centres))?.take("u")?;
    let known =
        Array2::from_shape_fn(u.dim(), |(cell, _)| exact(centres[[cell, 0]], centres[[cell, 1]]));
    let error = &u - &known;
    let relative = (error.pow2().sum() / known.pow2().sum()).sqrt();
    println!("relative L2 error {:.3}% after {:.1?}", 100.0 * relative, progress.elapsed());
    plot(path, [("u", &u), ("Error", &error)])?;
    println!("the plot is {}", path.display());
    assert!(relative < 0.01);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let given = std::env::args_os().nth(1).map(PathBuf::from);
    let path = given.unwrap_or_else(|| std::env::temp_dir().join("gradfuse-poisson.svg"));
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?;
    solve(&path, &ProgressBar::new(STEPS as u64).with_style(style))
}

#[test]
fn learns_the_solution_to_one_percent() -> Result<(), Box<dyn Error>> {
    solve(&tempfile::tempdir()?.path().join("plot.svg"), &ProgressBar::hidden())
}
