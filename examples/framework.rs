//! A tiny framework does its own differentiation, and hands gradfuse the chains of operations to fuse.
//!
//! `cargo run --release --example framework`

use std::time::{Duration, Instant};

use gradfuse::{Graph, Program, Value, inputs};
use ndarray::{ArcArray1, Array1, ArrayViewD};

/// An operation on earlier entries of a tape. The first entry is the input.
#[derive(Clone, Copy)]
enum Op {
    Input,
    Constant(f32),
    Add(usize, usize),
    Multiply(usize, usize),
    Negate(usize),
    Reciprocal(usize),
    Exp(usize),
}
use Op::*;

impl Op {
    fn reads(self, entry: usize) -> bool {
        match self {
            Input | Constant(_) => false,
            Add(a, b) | Multiply(a, b) => a == entry || b == entry,
            Negate(a) | Reciprocal(a) | Exp(a) => a == entry,
        }
    }
}

struct Tape(Vec<Op>);

impl Tape {
    fn push(&mut self, op: Op) -> usize {
        self.0.push(op);
        self.0.len() - 1
    }

    /// Reverse mode. It records what it does, so its result can be differentiated in turn.
    fn backward(&mut self, y: usize) -> usize {
        let mut heads = vec![None; y + 1];
        heads[y] = Some(self.push(Constant(1.0)));
        for entry in (1..=y).rev() {
            let Some(head) = heads[entry] else { continue };
            let slopes = match self.0[entry] {
                Input | Constant(_) => vec![],
                Add(a, b) => vec![(a, None), (b, None)],
                Multiply(a, b) => vec![(a, Some(b)), (b, Some(a))],
                Negate(a) => vec![(a, Some(self.push(Constant(-1.0))))],
                Reciprocal(a) => {
                    let square = self.push(Multiply(entry, entry));
                    vec![(a, Some(self.push(Negate(square))))]
                }
                Exp(a) => vec![(a, Some(entry))],
            };
            for (operand, slope) in slopes {
                if !matches!(self.0[operand], Constant(_)) {
                    let term = slope.map_or(head, |slope| self.push(Multiply(head, slope)));
                    let sum = heads[operand].map_or(term, |sum| self.push(Add(sum, term)));
                    heads[operand] = Some(sum);
                }
            }
        }
        heads[0].unwrap_or_else(|| self.push(Constant(0.0)))
    }

    /// The framework's own back end: one pass over memory for each operation. Each array is freed
    /// after its last use.
    fn evaluate(&self, x: &ArcArray1<f32>, y: usize) -> ArcArray1<f32> {
        let mut values: Vec<ArcArray1<f32>> = Vec::new();
        for (entry, &op) in self.0[..=y].iter().enumerate() {
            values.push(match op {
                Input => x.clone(),
                Constant(number) => ArcArray1::from_elem(1, number),
                Add(a, b) => (&values[a] + &values[b]).into(),
                Multiply(a, b) => (&values[a] * &values[b]).into(),
                Negate(a) => (-&values[a]).into(),
                Reciprocal(a) => values[a].recip().into(),
                Exp(a) => values[a].exp().into(),
            });
            let is_needed = |a| self.0[entry + 1..=y].iter().any(|later| later.reads(a));
            for dead in (0..entry).filter(|&a| op.reads(a) && !is_needed(a)) {
                values[dead] = ArcArray1::zeros(0);
            }
        }
        values.swap_remove(y)
    }

    /// The whole of the gradfuse back end.
    fn compile(&self, y: usize) -> gradfuse::Result<Program> {
        let graph = Graph::new();
        let mut values: Vec<Value> = Vec::new();
        for &op in &self.0[..=y] {
            values.push(match op {
                Input => graph.input("x"),
                Constant(number) => graph.constant(number.into()),
                Add(a, b) => values[a] + values[b],
                Multiply(a, b) => values[a] * values[b],
                Negate(a) => -values[a],
                Reciprocal(a) => values[a].reciprocal(),
                Exp(a) => values[a].exp(),
            });
        }
        graph.program([("y", values[y])])
    }
}

/// The last result of a few calls, and the time of the quickest.
fn timed<T>(call: impl Fn() -> T) -> (T, Duration) {
    let mut best = Duration::MAX;
    for _ in 0..4 {
        let start = Instant::now();
        std::hint::black_box(call());
        best = best.min(start.elapsed());
    }
    (call(), best)
}

fn main() -> gradfuse::Result<()> {
    // The third derivative of the sigmoid, 1 / (1 + exp(-x)).
    let mut tape = Tape(vec![Input, Negate(0), Exp(1), Constant(1.0), Add(2, 3), Reciprocal(4)]);
    let third = (0..3).fold(5, |y, _| tape.backward(y));

    let x = Array1::linspace(-4.0f32, 4.0, 200_000).into_shared();
    let program = tape.compile(third)?;
    let (eager, eager_time) = timed(|| tape.evaluate(&x, third));
    let (fused, fused_time) = timed(|| program.run(inputs! { "x" => &x }));
    let kernels = program.describe(inputs! { "x" => &x })?.kernels;
    println!("{} operations, one by one on one thread: {eager_time:.2?}", tape.0.len());
    println!("{kernels} fused kernel on all threads: {fused_time:.2?}");
    println!("{:.0} times as fast", eager_time.div_duration_f64(fused_time));

    let sigmoid = x.mapv(|x| 1.0 / (1.0 + (-x).exp()));
    let known = sigmoid.mapv(|s| s * (1.0 - s) * (1.0 - 6.0 * s * (1.0 - s)));
    for result in [eager.view().into_dyn(), fused?.get::<ArrayViewD<f32>>("y")?] {
        assert!((&result - &known).iter().all(|error| error.abs() < 1e-5));
    }
    assert_eq!(kernels, 1);
    Ok(())
}

#[test]
fn both_back_ends_give_the_third_derivative() -> gradfuse::Result<()> {
    main()
}
