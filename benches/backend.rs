//! What a framework pays for: steps in place beside plain loops, calls with many arrays, new shapes and
//! saved programs.

mod common;

use std::hint::black_box;
use std::time::{Duration, Instant};

use common::{median, print_row};
use gradfuse::ndarray::Array2;
use gradfuse::{Graph, Input, Options, Output, Program, Result, inputs, outputs};

const ADAM: &str = "
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    w -= rate * m / (sqrt(v) + 1e-8)
    return w, m, v
";
const OF_NEW_SHAPES: [(&str, &str); 3] = [
    ("pointwise, order 3", "grad(tanh(x) * sin(x * w[0]), x, order=3)"),
    ("network", "grad(sum(tanh(tanh(x @ w) @ w)**2), w)"),
    (
        "gradient penalty",
        "g = grad(sum(tanh(tanh(tanh(x @ w) @ w) @ w)), x); grad(mean((sqrt(sum(g*g, axis=1)) - 1)**2), w)",
    ),
];

const ROUNDS: usize = 41;
const ROUND: Duration = Duration::from_millis(10);

/// The median seconds of each of two calls, which take turns. `call` is told which is to run.
fn in_turns(mut call: impl FnMut(bool) -> Result<()>) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..2 * ROUNDS {
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed() < ROUND {
            (0..1 + count / 8).try_for_each(|_| call(round % 2 == 1))?;
            count += 1 + count / 8;
        }
        times[round % 2].push(start.elapsed().as_secs_f64() / f64::from(count));
    }
    Ok(times.map(median))
}

fn steps_in_place((millions, threads): (usize, usize)) -> Result<()> {
    let prepared = |text| {
        Program::parse(text)?
            .with_options(Options::default().threads(threads))
            .map(|it| it.prepare())
    };
    let report = |name: &str, [plain, fused]: [f64; 2]| {
        print_row(
            &format!("{name} | {millions}M | {threads}"),
            &[1e3 * plain, 1e3 * fused, fused / plain],
        )
    };
    let [mut w, mut m, mut v, g] =
        [1.0f32, 0.0, 0.0, 0.5].map(|number| vec![number; millions << 20]);
    let (rate, held) = (black_box(1e-3f32), Input::from_output);

    let mut step = prepared("w -= rate * g")?;
    let descent = in_turns(|is_fused| {
        if is_fused {
            return step.run(
                inputs! { "w" => held("w"), "rate" => rate, "g" => &g },
                outputs! { "w" => &mut w },
            );
        }
        black_box(&mut w).iter_mut().zip(&g).for_each(|(w, g)| *w -= rate * g);
        Ok(())
    });
    report("`w -= rate * g`", descent?);

    let mut step = prepared(ADAM)?;
    let adam = in_turns(|is_fused| {
        if is_fused {
            let inputs = inputs! { "w" => held("w"), "m" => held("m"), "v" => held("v"), "rate" => rate, "g" => &g };
            return step.run(inputs, outputs! { "w" => &mut w, "m" => &mut m, "v" => &mut v });
        }
        for (((w, m), v), g) in black_box(&mut w).iter_mut().zip(&mut m).zip(&mut v).zip(&g) {
            *m = 0.9 * *m + 0.1 * g;
            *v = 0.999 * *v + 0.001 * g * g;
            *w -= rate * *m / (v.sqrt() + 1e-8);
        }
        Ok(())
    });
    report("Adam", adam?);
    Ok(())
}

/// A program that doubles each of so many arrays of four numbers, with the memory for a call.
struct Doubling {
    program: Program,
    given: Vec<Vec<f32>>,
    results: Vec<Vec<f32>>,
}

impl Doubling {
    fn new(count: usize) -> Result<Doubling> {
        let graph = Graph::new();
        let outputs = (0..count).map(|at| (format!("y{at}"), 2 * graph.input(&format!("x{at}"))));
        let arrays = || vec![vec![1.0; 4]; count];
        Ok(Doubling { program: graph.program(outputs)?, given: arrays(), results: arrays() })
    }

    fn raw_arrays(&mut self) -> (Vec<Input<'_>>, Vec<Output<'_>>) {
        // SAFETY: each array has four numbers, and is borrowed for as long as it is used.
        unsafe {
            let inputs = self.given.iter().map(|it| Input::from_raw_parts(it.as_ptr(), &[4], &[1]));
            let outputs = self
                .results
                .iter_mut()
                .map(|it| Output::from_raw_parts(it.as_mut_ptr(), &[4], &[1]));
            (inputs.collect(), outputs.collect())
        }
    }
}

fn many_arrays() -> Result<()> {
    let mut both = [Doubling::new(10)?, Doubling::new(1000)?];
    let programs = both.each_ref().map(|it| it.program.clone());
    let mut prepared = programs.each_ref().map(Program::prepare);
    let mut arrays = both.each_mut().map(Doubling::raw_arrays);
    let report =
        |name: &str, [few, many]: [f64; 2]| print_row(name, &[1e6 * few, 1e6 * many, many / few]);
    let by_position = in_turns(|has_many| {
        let (inputs, outputs) = &mut arrays[usize::from(has_many)];
        prepared[usize::from(has_many)].run_by_position(inputs, outputs)
    });
    report("by position", by_position?);

    let reversed = arrays.into_iter().zip(&programs).map(|((inputs, outputs), program)| {
        let inputs = program.inputs().iter().map(String::as_str).zip(inputs);
        let outputs = program.outputs().iter().map(String::as_str).zip(outputs);
        (Vec::from_iter(inputs.rev()), Vec::from_iter(outputs.rev()))
    });
    let mut named = Vec::from_iter(reversed);
    let by_name = in_turns(|has_many| {
        let (inputs, outputs) = &mut named[usize::from(has_many)];
        prepared[usize::from(has_many)].run(inputs, outputs)
    });
    report("by name, in reverse order", by_name?);
    Ok(())
}

/// Takes 400 batch sizes in turn: first each new, then each with a transposed weight, and then each again.
fn new_shapes(name: &str, text: &str) -> Result<()> {
    let program = Program::parse(text)?;
    let w = Array2::from_elem((16, 16), 0.1f32);
    let batches = Vec::from_iter((20..420).map(|rows| Array2::from_elem((rows, 16), 0.2f32)));
    let mut figures = Vec::new();
    for w in [w.view(), w.t(), w.view()] {
        let time = |x| {
            let start = Instant::now();
            program.run(inputs! { "x" => x, "w" => w }).map(|_| start.elapsed().as_secs_f64())
        };
        figures.push(1e6 * median(batches.iter().map(time).collect::<Result<_>>()?));
    }
    let cache = program.plan_cache();
    figures.push(cache.bytes as f64 / cache.plans as f64 / 1e3);
    print_row(name, &figures);
    Ok(())
}

fn saving(operations: usize) -> Result<()> {
    let graph = Graph::new();
    let end = (0..operations).fold(graph.input("x"), |value, _| value.sin());
    let program = graph.program([("y", end)])?;
    let bytes = program.save();
    let [save, load] = in_turns(|loads| {
        if loads {
            return Program::load("chain", &bytes).map(drop);
        }
        black_box(program.save());
        Ok(())
    })?;
    print_row(&operations.to_string(), &[1e3 * save, 1e3 * load, bytes.len() as f64 / 1e3]);
    Ok(())
}

fn main() -> Result<()> {
    println!("| a step | floats | threads | plain loop, ms | in place, ms | ratio |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    [(8, 1), (8, 2), (80, 2)].into_iter().try_for_each(steps_in_place)?;

    println!("\n| raw inputs and outputs | 10 of each, µs | 1,000 of each, µs | ratio |");
    println!("| --- | ---: | ---: | ---: |");
    many_arrays()?;

    println!("\n| a call | a new shape, µs | a new layout, µs | a known one, µs | each plan, KB |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    OF_NEW_SHAPES.into_iter().try_for_each(|(name, text)| new_shapes(name, text))?;

    println!("\n| operations | save, ms | load, ms | KB |\n| ---: | ---: | ---: | ---: |");
    [1000, 10_000].into_iter().try_for_each(saving)
}
