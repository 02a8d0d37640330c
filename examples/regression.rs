//! Newton's method fits a negative binomial regression, and recovers the parameters that made the data.
//!
//! `cargo run --release --example regression`

use gradfuse::{Program, inputs, outputs};
use ndarray::{Array1, Array2, array, s};

/// `theta` holds three coefficients of the logarithm of the mean, then the logarithm of the size.
const LIKELIHOOD: &str = "
    eta = features @ theta[:3]
    size = exp(theta[3])
    total = logaddexp(theta[3], eta)
    ways = lgamma(count + size) - lgamma(size) - lgamma(count + 1)
    loss = sum(size * (total - theta[3]) + count * (total - eta) - ways)
    g = grad(loss, theta)
    h = hessian(loss, theta)
    newton = solve(h, g)
    errors = sqrt(diag(inv(h)))
    return loss, g, newton, errors
";
const SAMPLES: usize = 50_000;
const SIZE: usize = 3;

/// Features, with a column of ones, and the counts that they lead to.
fn simulate(truth: &Array1<f64>) -> (Array2<f64>, Array1<u32>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut features = Array2::from_shape_simple_fn((SAMPLES, 3), || 2.0 * random.f64() - 1.0);
    features.column_mut(0).fill(1.0);
    let counts = features.dot(&truth.slice(s![..3])).exp().mapv(|mean| {
        // With a whole size, a negative binomial count is a sum of geometric ones.
        let failure = mean / (mean + SIZE as f64);
        (0..SIZE).map(|_| (1.0 - random.f64()).log(failure) as u32).sum()
    });
    (features, counts)
}

fn main() -> gradfuse::Result<()> {
    let truth = array![1.0, 0.8, -0.5, (SIZE as f64).ln()];
    let (features, counts) = simulate(&truth);

    let mut likelihood = Program::parse(LIKELIHOOD)?.prepare();
    let average = f64::from(counts.sum()) / SAMPLES as f64;
    let mut theta = array![average.ln(), 0.0, 0.0, 0.0];
    let mut loss = 0.0;
    let [mut g, mut newton, mut errors] = [(); 3].map(|()| Array1::<f64>::zeros(4));
    for step in 0..9 {
        likelihood.run(
            inputs! { "features" => &features, "count" => &counts, "theta" => &theta },
            outputs! { "loss" => &mut loss, "g" => &mut g, "newton" => &mut newton, "errors" => &mut errors },
        )?;
        println!("step {step}: loss {loss:.4}, gradient {:.1e}", g.dot(&g).sqrt());
        // Far from the optimum a whole step overshoots, so none is longer than a half.
        theta.scaled_add(-(0.5 / newton.dot(&newton).sqrt()).min(1.0), &newton);
    }
    // Only the exact Hessian gets this far in so few steps.
    assert!(g.dot(&g).sqrt() < 1e-7);

    for (i, name) in ["intercept", "first slope", "second slope", "log size"].iter().enumerate() {
        println!("{name:>12} {:7.4} ± {:.4}, truly {:7.4}", theta[i], errors[i], truth[i]);
        assert!(errors[i] < 0.02 && (theta[i] - truth[i]).abs() < 3.0 * errors[i]);
    }
    Ok(())
}

#[test]
fn recovers_the_parameters() -> gradfuse::Result<()> {
    main()
}
