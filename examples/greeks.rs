//! Every Black-Scholes Greek in spot and volatility to third order, against its closed form.
//!
//! `cargo run --release --example greeks`

use std::f64::consts::{PI, SQRT_2};

use gradfuse::{Program, inputs};
use ndarray::{Array1, ArrayViewD};

const CALL: &str = "
    def normal(x): return erfc(-x / sqrt(2)) / 2
    d1 = (log(spot / strike) + (rate + vol**2 / 2) * t) / (vol * sqrt(t))
    d2 = d1 - vol * sqrt(t)
    price = spot * normal(d1) - strike * exp(-rate * t) * normal(d2)
    first = partials(price, [spot, vol], 1)
    second = partials(price, [spot, vol], 2)
    third = partials(price, [spot, vol], 3)
    greeks = concat([first, second, third])
";
/// The rows of `greeks`.
const NAMES: [&str; 9] =
    ["delta", "vega", "gamma", "vanna", "vomma", "speed", "zomma", "dvanna/dvol", "ultima"];
const STRIKE: f64 = 100.0;
const RATE: f64 = 0.03;
const OPTIONS: usize = 100_000;

fn closed_forms(spot: f64, vol: f64, t: f64) -> [f64; 9] {
    let spread = vol * t.sqrt();
    let d1 = ((spot / STRIKE).ln() + RATE * t) / spread + spread / 2.0;
    let d2 = d1 - spread;
    let density = (-d1 * d1 / 2.0).exp() / (2.0 * PI).sqrt();
    let vega = spot * density * t.sqrt();
    let gamma = density / (spot * spread);
    [
        libm::erfc(-d1 / SQRT_2) / 2.0,
        vega,
        gamma,
        -density * d2 / vol,
        vega * d1 * d2 / vol,
        -gamma / spot * (d1 / spread + 1.0),
        gamma * (d1 * d2 - 1.0) / vol,
        density * (d1 + d2 - d1 * d2 * d2) / (vol * vol),
        -vega * (d1 * d2 * (1.0 - d1 * d2) + d1 * d1 + d2 * d2) / (vol * vol),
    ]
}

fn main() -> gradfuse::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let [spot, vol, t] = [(50.0, 150.0), (0.1, 0.6), (0.1, 3.0)].map(|(low, high)| {
        Array1::from_shape_simple_fn(OPTIONS, || low + (high - low) * random.f64())
    });
    let outputs = Program::parse(CALL)?.run(inputs! {
        "spot" => &spot, "vol" => &vol, "t" => &t, "strike" => STRIKE, "rate" => RATE,
    })?;

    let known = Vec::from_iter((0..OPTIONS).map(|i| closed_forms(spot[i], vol[i], t[i])));
    println!("{:>12} {:>14} {:>14}", "", "first option", "worst error");
    for (row, greek) in outputs.get::<ArrayViewD<f64>>("greeks")?.outer_iter().enumerate() {
        let known = Array1::from_iter(known.iter().map(|greeks| greeks[row]));
        // Against the Greek's typical size, since most of them cross zero.
        let errors = (&greek - &known).abs() / (known.abs().sum() / OPTIONS as f64);
        let worst = errors.fold(0.0, |worst, error| error.max(worst));
        println!("{:>12} {:14.6} {worst:14.1e}", NAMES[row], greek[0]);
        assert!(errors.iter().all(|&error| error < 1e-11));
    }
    Ok(())
}

#[test]
fn match_their_closed_forms() -> gradfuse::Result<()> {
    main()
}
