//! Molecular dynamics over a neighbour list, with a pair potential in `r` that is given as text.
//!
//! `cargo run --release --example dynamics ['(1 - exp(6 * (1.12 - r)))**2 - 1']`

use gradfuse::{Graph, Program, inputs, outputs};
use ndarray::{Array2, Axis};

const LENNARD_JONES: &str = "4 * (r**-12 - r**-6)";
/// The atoms along each edge of the periodic box, and the length of that edge.
const ROW: usize = 6;
const EDGE: f64 = 1.1 * ROW as f64;
const CUTOFF: f64 = 2.5;
/// The list reaches this far past the cutoff, so it holds until an atom has moved half as far.
const SKIN: f64 = 0.5;
const TIME_STEP: f64 = 0.002;

fn forces(potential: &str) -> gradfuse::Result<Program> {
    let graph = Graph::new();
    let [position, first, second] = ["position", "first", "second"].map(|name| graph.input(name));
    let apart = position.take(first, 0) - position.take(second, 0);
    let r = (apart - EDGE * (apart / EDGE).round()).square().sum(1).sqrt();

    // Taking away the tangent at the cutoff brings both energy and force smoothly to zero there.
    let cutoff = graph.constant(CUTOFF);
    let at = |r| graph.parse(potential, [("r", r)]).map(|outputs| outputs[0].1);
    let pair = at(r)?;
    let last = at(cutoff)?;
    let shifted = pair - last - (r - cutoff) * last.grad(cutoff);
    let energy = r.less(cutoff).select(shifted, 0).sum(..);
    graph.program([("energy", energy), ("force", -energy.grad(position))])
}

/// Each pair within reach, once.
fn neighbours(position: &Array2<f64>) -> (Vec<u32>, Vec<u32>) {
    let is_near = |&(i, j): &(usize, usize)| {
        let apart = (0..3).map(|axis| position[[i, axis]] - position[[j, axis]]);
        let squared: f64 = apart.map(|d| (d - EDGE * (d / EDGE).round()).powi(2)).sum();
        squared < (CUTOFF + SKIN).powi(2)
    };
    let pairs = (0..position.nrows()).flat_map(|i| (0..i).map(move |j| (i, j)));
    pairs.filter(is_near).map(|(i, j)| (i as u32, j as u32)).unzip()
}

fn simulate(potential: &str) -> gradfuse::Result<()> {
    let mut forces = forces(potential)?.prepare();
    let shape = (ROW.pow(3), 3);
    let mut random = fastrand::Rng::with_seed(1);
    let site = |(atom, axis)| (atom / ROW.pow(axis as u32) % ROW) as f64 * EDGE / ROW as f64;
    let mut position = Array2::from_shape_fn(shape, site);
    let mut velocity = Array2::from_shape_simple_fn(shape, || 4.0 * random.f64() - 2.0);
    let mut listed_at = position.clone();
    let mut pairs = neighbours(&position);
    let mut energy = 0.0;
    let mut force = Array2::zeros(shape);
    let mut first_total = None;

    // Velocity Verlet, with unit masses.
    for step in 0..=1000 {
        let moved = (&position - &listed_at).pow2().sum_axis(Axis(1)).sqrt();
        if moved.iter().any(|&distance| distance > SKIN / 2.0) {
            (listed_at, pairs) = (position.clone(), neighbours(&position));
        }
        forces.run(
            inputs! { "position" => &position, "first" => &pairs.0, "second" => &pairs.1 },
            outputs! { "energy" => &mut energy, "force" => &mut force },
        )?;
        velocity.scaled_add(TIME_STEP / 2.0, &force);
        if step % 100 == 0 {
            let kinetic = velocity.pow2().sum() / 2.0;
            let total = kinetic + energy;
            println!(
                "step {step:4}: kinetic {kinetic:8.3}, potential {energy:9.3}, total {total:9.3}"
            );
            let drift = total - *first_total.get_or_insert(total);
            assert!(drift.abs() < 1e-3 * kinetic, "the energy is not conserved");
        }
        velocity.scaled_add(TIME_STEP / 2.0, &force);
        position.scaled_add(TIME_STEP, &velocity);
    }
    Ok(())
}

fn main() {
    if let Err(error) = simulate(std::env::args().nth(1).as_deref().unwrap_or(LENNARD_JONES)) {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

#[test]
fn conserves_energy_in_two_potentials() -> gradfuse::Result<()> {
    simulate(LENNARD_JONES)?;
    simulate("(1 - exp(6 * (1.12 - r)))**2 - 1")
}
