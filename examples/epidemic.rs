//! Fits the rates of a differential equation to noisy counts, with standard errors from the Hessian.
//!
//! `cargo run --release --example epidemic`

use gradfuse::{Program, inputs};
use ndarray::{Array1, array};

/// An SIR model of 10,000 people, by Runge-Kutta steps. `theta` holds the logarithms of the rate of
/// infection, of the rate of recovery and of the number who are ill at first.
const MODEL: &str = "
    infection, recovery, first = exp(theta)

    def change(state):
        susceptible, ill = state
        infected = infection * susceptible * ill / 10000
        return stack([-infected, infected - recovery * ill])

    h = 0.25
    state = stack([10000 - first, first]); days = []
    for day in range(len(counts)):
        for _ in range(4):
            a = change(state)
            b = change(state + h / 2 * a)
            c = change(state + h / 2 * b)
            state = state + h / 6 * (a + 2 * b + 2 * c + change(state + h * c))
        days.append(state[1])
    expected = stack(days)

    loss = sum(expected - counts * log(expected))    # Each count has a Poisson distribution.
    slope = grad(loss, theta)
    covariance = inv(hessian(loss, theta))
    newton = covariance @ slope
    errors = exp(theta) * sqrt(diag(covariance))
    return expected, slope, newton, errors
";
const DAYS: usize = 80;

/// The events in one unit of time, when so many are `expected`.
fn poisson(random: &mut fastrand::Rng, expected: f64) -> f64 {
    let mut time = 0.0;
    let mut is_in_time = || {
        time -= (1.0 - random.f64()).ln() / expected;
        time < 1.0
    };
    (0..).take_while(|_| is_in_time()).count() as f64
}

fn main() -> gradfuse::Result<()> {
    let model = Program::parse(MODEL)?;
    let run = |theta: &Array1<f64>, counts: &Array1<f64>| {
        model.run(inputs! { "theta" => theta, "counts" => counts })
    };

    let truth = array![0.4, 0.125, 5.0];
    let expected: Array1<f64> = run(&truth.ln(), &Array1::zeros(DAYS))?.take("expected")?;
    let mut random = fastrand::Rng::with_seed(1);
    let counts = expected.mapv(|expected| poisson(&mut random, expected));

    let mut theta = array![0.45, 0.1, 3.0].ln();
    for step in 0..12 {
        let mut outputs = run(&theta, &counts)?;
        let [slope, newton]: [Array1<f64>; 2] = [outputs.take("slope")?, outputs.take("newton")?];
        println!("step {step}: gradient {:.1e}", slope.dot(&slope).sqrt());
        // Far from the optimum a whole step overshoots, so none is longer than a quarter.
        theta.scaled_add(-(0.25 / newton.dot(&newton).sqrt()).min(1.0), &newton);
    }

    let (fitted, errors) = (theta.exp(), run(&theta, &counts)?.take::<Array1<f64>>("errors")?);
    for (i, name) in ["infection", "recovery", "ill at first"].iter().enumerate() {
        println!("{name:>12} {:.4} ± {:.4}, truly {:.4}", fitted[i], errors[i], truth[i]);
        assert!(errors[i] < 0.1 * truth[i] && (fitted[i] - truth[i]).abs() < 3.0 * errors[i]);
    }
    Ok(())
}

#[test]
fn recovers_the_rates() -> gradfuse::Result<()> {
    main()
}
