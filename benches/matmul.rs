//! The products that gradient graphs have, on one thread, after a large one to compare them with.

mod common;

use std::time::Instant;

use common::{median, print_row};
use gradfuse::ndarray::ArrayD;
use gradfuse::{Float, Input, Options, Output, Program, Result, Simd};

const PLAIN: &str = "a @ b";
const LEFT_TURNED: &str = "transpose(a) @ b";
const RIGHT_TURNED: &str = "a @ transpose(b)";

/// A name, the program, the shapes of `a` and `b`, and the depth of the product.
type Case = (&'static str, &'static str, &'static [usize], &'static [usize], usize);

const CASES: [Case; 16] = [
    ("large", PLAIN, &[1024, 1024], &[1024, 1024], 1024),
    ("large, transposed", RIGHT_TURNED, &[256, 1024], &[1024, 1024], 1024),
    ("large, transposed", LEFT_TURNED, &[256, 1024], &[256, 1024], 256),
    ("small", PLAIN, &[64, 32], &[32, 32], 32),
    ("tall", PLAIN, &[4096, 64], &[64, 64], 64),
    ("tall", PLAIN, &[4096, 256], &[256, 256], 256),
    ("tall, transposed", RIGHT_TURNED, &[4096, 64], &[64, 64], 64),
    ("deep, transposed", LEFT_TURNED, &[4096, 64], &[4096, 64], 4096),
    ("narrow", PLAIN, &[4096, 16], &[16, 16], 16),
    ("narrow", PLAIN, &[4096, 64], &[64, 16], 64),
    ("narrow, transposed", LEFT_TURNED, &[4096, 16], &[4096, 16], 4096),
    ("narrower than a vector", PLAIN, &[4096, 64], &[64, 10], 64),
    ("repeated", PLAIN, &[64, 32, 32], &[64, 32, 32], 32),
    ("repeated, narrow", PLAIN, &[512, 16, 16], &[512, 16, 16], 16),
    ("repeated, narrower than a vector", PLAIN, &[1024, 12, 12], &[1024, 12, 12], 12),
    ("repeated, one weight", PLAIN, &[64, 50, 32], &[32, 48], 32),
];

/// The median rate of several rounds, in billions of operations a second.
fn rate<T: Float + From<f32>>(
    text: &str,
    shapes: [&[usize]; 2],
    depth: usize,
    simd: Simd,
) -> Result<f64> {
    let program = Program::parse(text)?.with_options(Options::default().threads(1).simd(simd))?;
    let [a, b] = shapes.map(|shape| ArrayD::from_elem(shape, T::from(0.5)));
    let inputs = [("a", Input::from(&a)), ("b", Input::from(&b))];
    let mut product =
        ArrayD::from_elem(&*program.describe(&inputs)?.output_shapes[0], T::from(0.0));
    let operations = 2 * product.len() * depth;
    let repeats = 500_000_000 / operations + 1;
    let mut prepared = program.prepare();
    let mut rates = Vec::new();
    for _ in 0..15 {
        let start = Instant::now();
        for _ in 0..repeats {
            prepared.run(&inputs, [("out", Output::from(&mut product))])?;
        }
        rates.push((operations * repeats) as f64 / start.elapsed().as_secs_f64() / 1e9);
    }
    Ok(median(rates))
}

fn main() -> Result<()> {
    let asks_for_avx2 = std::env::args().any(|argument| argument == "256");
    let simd = if asks_for_avx2 { Simd::Bits256 } else { Simd::Auto };
    println!(
        "| product | `a` | `b` | f32 GFLOP/s | f64 GFLOP/s |\n| --- | --- | --- | ---: | ---: |"
    );
    for (name, text, a, b, depth) in CASES {
        let rates =
            [rate::<f32>(text, [a, b], depth, simd)?, rate::<f64>(text, [a, b], depth, simd)?];
        print_row(&format!("{name}: `{text}` | {a:?} | {b:?}"), &rates);
    }
    Ok(())
}
