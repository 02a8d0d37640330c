//! Fits a network to distances, with a penalty that holds the length of its gradient to 1. It trains
//! once in plain candle and once through gradfuse, from the same weights.
//!
//! `cargo run --release --manifest-path bindings/candle/Cargo.toml --example penalty`

use std::time::{Duration, Instant};

use candle_core::{Device, Result, Tensor, Var};
use gradfuse::Program;
use gradfuse_candle::Operation;

const LOSS: &str = "
    distance = tanh(tanh(x @ w1 + b1) @ w2 + b2) @ w3
    slope = grad(distance, x)
    mean((distance - y)**2) + 0.1 * mean((sqrt(sum(slope**2, axis=1)) - 1)**2)
";
const POINTS: usize = 1024;
const WIDTH: usize = 64;
const STEPS: usize = 100;
const RATE: f64 = 0.03;

fn plain_loss(x: &Tensor, y: &Tensor, [w1, b1, w2, b2, w3]: &[Var; 5]) -> Result<Tensor> {
    let x = Var::from_tensor(x)?;
    let hidden = x.matmul(w1)?.broadcast_add(b1)?.tanh()?;
    let distance = hidden.matmul(w2)?.broadcast_add(b2)?.tanh()?.matmul(w3)?;
    let gradients = distance.sum_all()?.backward()?;
    let slope = gradients.get(&x).expect("the distance depends on the points");
    let penalty = (slope.sqr()?.sum(1)?.sqrt()? - 1.0)?.sqr()?.mean_all()?;
    (distance - y)?.sqr()?.mean_all()? + (penalty * 0.1)?
}

struct Training {
    weights: [Var; 5],
    losses: Vec<f32>,
    times: Vec<Duration>,
}

impl Training {
    fn new() -> Result<Training> {
        let weight = |shape: &[usize], scale| Var::from_tensor(&(scattered(shape)? * scale)?);
        let weights = [
            weight(&[3, WIDTH], 1.0)?,
            weight(&[WIDTH], 1.0)?,
            weight(&[WIDTH, WIDTH], 0.2)?,
            weight(&[WIDTH], 0.2)?,
            weight(&[WIDTH, 1], 0.1)?,
        ];
        Ok(Training { weights, losses: Vec::new(), times: Vec::new() })
    }

    fn step(&mut self, loss: impl Fn(&[Var; 5]) -> Result<Tensor>) -> Result<()> {
        let start = Instant::now();
        let loss = loss(&self.weights)?;
        let gradients = loss.backward()?;
        for weight in &self.weights {
            let gradient = gradients.get(weight).expect("the loss depends on each weight");
            weight.set(&(weight.detach() - (gradient.detach() * RATE)?)?)?;
        }
        self.times.push(start.elapsed());
        self.losses.push(loss.to_scalar()?);
        Ok(())
    }

    fn median_time(&mut self) -> Duration {
        self.times.sort();
        self.times[STEPS / 2]
    }
}

/// Numbers between -1 and 1 that look random, and are the same on every run.
fn scattered(shape: &[usize]) -> Result<Tensor> {
    let count = shape.iter().product::<usize>();
    let numbers = (0..count).map(|at| (((at + count) as f64).sin() * 1e4).fract() as f32);
    Tensor::from_vec(numbers.collect(), shape, &Device::Cpu)
}

fn main() -> Result<()> {
    // Plain candle needs this to differentiate a gradient. The program does not, since its `grad` is inside.
    // SAFETY: no other thread uses the environment yet.
    unsafe { std::env::set_var("CANDLE_GRAD_DO_NOT_DETACH", "1") };

    let program =
        Program::parse(LOSS).and_then(|it| it.taking(["x", "y", "w1", "b1", "w2", "b2", "w3"]));
    let fused_loss = Operation::new(program.map_err(candle_core::Error::wrap)?);
    let x = scattered(&[POINTS, 3])?;
    let y = (x.sqr()?.sum_keepdim(1)?.sqrt()? - 0.5)?;

    let (mut plain, mut fused) = (Training::new()?, Training::new()?);
    for _ in 0..STEPS {
        plain.step(|weights| plain_loss(&x, &y, weights))?;
    }
    for _ in 0..STEPS {
        fused.step(|[w1, b1, w2, b2, w3]| {
            Ok(fused_loss.apply(&[&x, &y, w1, b1, w2, b2, w3])?.remove(0))
        })?;
    }

    let (first, last) = (fused.losses[0], fused.losses[STEPS - 1]);
    let (plain_time, fused_time) = (plain.median_time(), fused.median_time());
    println!("the loss falls from {first:.4} to {last:.4} in {STEPS} steps");
    println!(
        "a step takes {plain_time:.2?} in plain candle, and {fused_time:.2?} through gradfuse"
    );
    println!("{:.1} times as fast", plain_time.div_duration_f64(fused_time));
    assert!(last < first / 2.0);
    assert!(plain.losses.iter().zip(&fused.losses).all(|(a, b)| (a - b).abs() < 1e-3 * a));
    Ok(())
}

#[test]
fn both_ways_train_alike() -> Result<()> {
    main()
}
