//! Each derivative operator beside the best way to type the same thing by hand, and the time to compile
//! large Hessians.

mod common;

use std::time::{Duration, Instant};

use common::{median, print_row};
use gradfuse::ndarray::ArrayD;
use gradfuse::{Float, Input, Program, Result};

const REGRESSION: &str = "z = x @ beta; hessian(sum(softplus(z) - y * z), beta)";
const REGRESSION_BY_HAND: &str = "p = sigmoid(x @ beta); x.T @ ((p * (1 - p))[:, None] * x)";
const TYPED_LAPLACIAN: &str = include_str!("applications/laplacian8.gf");

/// A compressible Mooney-Rivlin solid, from the invariants of its deformation.
const ENERGY: &str = "
    i2 = (i1 * i1 - squares) / 2
    squeeze = 1 + j * j
    energy = 0.3 * (i1 * squeeze**(-1 / 3) - 3) + 0.1 * (i2 * squeeze**(-2 / 3) - 3) + 5 * log(squeeze)**2
";
const OF_MATRICES: &str = "
    c = f.mT @ f
    i1 = trace(c, axis1=1, axis2=2)
    squares = sum(c * c, axis=(1, 2))
    j = (f[:, 0, 0] * (f[:, 1, 1] * f[:, 2, 2] - f[:, 1, 2] * f[:, 2, 1])
         - f[:, 0, 1] * (f[:, 1, 0] * f[:, 2, 2] - f[:, 1, 2] * f[:, 2, 0])
         + f[:, 0, 2] * (f[:, 1, 0] * f[:, 2, 1] - f[:, 1, 1] * f[:, 2, 0]))
";
const OF_SCALARS: &str = "
    c00 = f0 * f0 + f3 * f3 + f6 * f6; c01 = f0 * f1 + f3 * f4 + f6 * f7; c02 = f0 * f2 + f3 * f5 + f6 * f8
    c11 = f1 * f1 + f4 * f4 + f7 * f7; c12 = f1 * f2 + f4 * f5 + f7 * f8; c22 = f2 * f2 + f5 * f5 + f8 * f8
    i1 = c00 + c11 + c22
    squares = c00 * c00 + c11 * c11 + c22 * c22 + 2 * (c01 * c01 + c02 * c02 + c12 * c12)
    j = f0 * (f4 * f8 - f5 * f7) - f1 * (f3 * f8 - f5 * f6) + f2 * (f3 * f7 - f4 * f6)
";
const SCALARS: [&str; 9] = ["f0", "f1", "f2", "f3", "f4", "f5", "f6", "f7", "f8"];

const CHAIN: &str = "hessian(sum(100 * (x[1:] - x[:-1]**2)**2 + (1 - x[:-1])**2), x)";
const NETWORK: &str = "
    hidden = tanh(x @ theta[:900].reshape(18, 50) + theta[900:950])
    hessian(mean((hidden @ theta[950:] - y)**2), theta)
";

const ROUNDS: usize = 41;
const ROUND: Duration = Duration::from_millis(20);

type Shapes<'a> = &'a [(&'a str, &'a [usize])];

/// A program with random inputs of these shapes, of which it takes those that it names.
struct Contender<T> {
    program: Program,
    arrays: Vec<(String, ArrayD<T>)>,
}

impl<T: Float + From<f32>> Contender<T> {
    fn new(text: &str, shapes: Shapes) -> Result<Self> {
        let program = Program::parse(text)?;
        let mut random = fastrand::Rng::with_seed(0);
        let mut draw =
            |shape| ArrayD::from_shape_simple_fn(shape, || T::from(0.6 * random.f32() - 0.3));
        let named = shapes.iter().filter(|(name, _)| program.inputs().iter().any(|it| it == name));
        let arrays = named.map(|&(name, shape)| (name.to_owned(), draw(shape))).collect();
        Ok(Contender { program, arrays })
    }

    fn inputs(&self) -> Vec<(&str, Input<'_>)> {
        self.arrays.iter().map(|(name, array)| (name.as_str(), Input::from(array))).collect()
    }

    /// The seconds of a call, over one round.
    fn time(&self) -> Result<f64> {
        let (inputs, start) = (self.inputs(), Instant::now());
        let mut calls = 0.0;
        while calls == 0.0 || start.elapsed() < ROUND {
            self.program.run(&inputs)?;
            calls += 1.0;
        }
        Ok(start.elapsed().as_secs_f64() / calls)
    }
}

/// The two take turns, so that noise meets both alike.
fn compare<T: Float + From<f32>>(name: &str, texts: [&str; 2], shapes: Shapes) -> Result<()> {
    let [operator, by_hand] = texts.map(|text| Contender::<T>::new(text, shapes));
    let (operator, by_hand) = (operator?, by_hand?);
    let rounds = (0..ROUNDS).map(|_| Ok([operator.time()?, by_hand.time()?]));
    let rounds: Vec<[f64; 2]> = rounds.collect::<Result<_>>()?;
    let [first, second] = [0, 1].map(|at| 1e3 * median(rounds.iter().map(|it| it[at]).collect()));
    let ratio = median(rounds.iter().map(|[first, second]| first / second).collect());
    print_row(name, &[first, second, ratio]);
    Ok(())
}

fn laplacian(rows: usize) -> Result<()> {
    let (start, end) = (TYPED_LAPLACIAN.find("du = "), TYPED_LAPLACIAN.find("loss = "));
    let typed_part = &TYPED_LAPLACIAN[start.unwrap_or(0)..end.unwrap_or(0)];
    let text = TYPED_LAPLACIAN.replace(typed_part, "lap = laplacian(u, x, batch=1)[:, 0]\n");
    let shapes: Shapes = &[
        ("x", &[rows, 8]),
        ("w1", &[8, 64]),
        ("b1", &[64]),
        ("w2", &[64, 64]),
        ("w3", &[64, 64]),
        ("w4", &[64, 1]),
    ];
    compare::<f32>(&format!("`laplacian8`, {rows} rows"), [&text, TYPED_LAPLACIAN], shapes)
}

fn material(points: usize) -> Result<()> {
    let operator = format!("{OF_MATRICES}{ENERGY}hessian(energy, f, batch=1)");
    let by_hand = format!("{OF_SCALARS}{ENERGY}partials(energy, [{}], 2)", SCALARS.join(", "));
    let (line, matrices) = ([points], [points, 3, 3]);
    let mut shapes = Vec::from(SCALARS.map(|name| (name, &line[..])));
    shapes.push(("f", &matrices));
    compare::<f64>(&format!("a 3×3 material law, {points} points"), [&operator, &by_hand], &shapes)
}

/// The first call with no kernel in the cache, which is mostly compiling, and a later one.
fn compile(name: &str, text: &str, shapes: Shapes) -> Result<()> {
    let time = |_| {
        gradfuse::clear_caches();
        let contender = Contender::<f64>::new(text, shapes)?;
        let start = Instant::now();
        contender.program.run(contender.inputs())?;
        Ok([start.elapsed().as_secs_f64(), contender.time()?])
    };
    let rounds: Vec<[f64; 2]> = (0..9).map(time).collect::<Result<_>>()?;
    print_row(name, &[0, 1].map(|at| 1e3 * median(rounds.iter().map(|it| it[at]).collect())));
    Ok(())
}

fn main() -> Result<()> {
    println!("| case | operator, ms | by hand, ms | ratio |\n| --- | ---: | ---: | ---: |");
    let regression: Shapes = &[("x", &[20_000, 50]), ("beta", &[50]), ("y", &[20_000])];
    compare::<f64>("a regression, 20000 rows of 50", [REGRESSION, REGRESSION_BY_HAND], regression)?;
    [1024, 16_384, 262_144].into_iter().try_for_each(material)?;
    [128, 4096].into_iter().try_for_each(laplacian)?;

    println!("\n| a Hessian of 1,000 parameters | first call, ms | later calls, ms |");
    println!("| --- | ---: | ---: |");
    compile("a regression", REGRESSION, &[("x", &[200, 1000]), ("beta", &[1000]), ("y", &[200])])?;
    compile("Rosenbrock's chain", CHAIN, &[("x", &[1000])])?;
    compile("a network", NETWORK, &[("x", &[200, 18]), ("theta", &[1000]), ("y", &[200])])
}
