//! What fusion and threads gain, how a kernel compares with a hand-written loop, and what a call costs.
//!
//! `cargo bench --bench fusion [FILTER]`

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use gradfuse::{DType, Engine, Input, Options, Program, inputs, outputs};
use ndarray::{Array1, ArrayD, ArrayView1, ArrayViewD, ArrayViewMut1, Axis, Zip};
use rayon::prelude::*;

/// An input's name, its shape, and the range that it is drawn from.
type Draw = (&'static str, &'static [usize], f64, f64);

/// A program of `workloads/`, at the larger size in `workloads.toml`.
struct Workload {
    name: &'static str,
    dtype: DType,
    inputs: &'static [Draw],
}

const SEED_CHAIN: Workload = Workload {
    name: "seed_chain",
    dtype: DType::F32,
    inputs: &[("gx", &[1 << 24], -2.0, 2.0), ("ograd", &[1 << 24], -2.0, 2.0)],
};
const TANH4: Workload =
    Workload { name: "tanh4", dtype: DType::F32, inputs: &[("x", &[1 << 22], -4.0, 4.0)] };
const PBE3: Workload = Workload {
    name: "pbe3",
    dtype: DType::F64,
    inputs: &[("rho", &[1 << 20], 0.05, 5.0), ("sigma", &[1 << 20], 0.01, 10.0)],
};
const NEGATIVE_BINOMIAL: Workload = Workload {
    name: "negative_binomial",
    dtype: DType::F64,
    inputs: &[
        ("eta", &[1 << 20], -1.0, 4.0),
        ("s", &[1 << 20], -1.0, 3.0),
        ("count", &[1 << 20], 0.0, 60.0),
    ],
};
const LAYERNORM_PENALTY: Workload = Workload {
    name: "layernorm_penalty",
    dtype: DType::F32,
    inputs: &[
        ("x", &[8192, 512], -2.0, 2.0),
        ("g", &[8192, 512], -1.0, 1.0),
        ("scale", &[512], 0.5, 1.5),
        ("shift", &[512], -0.5, 0.5),
    ],
};

impl Workload {
    fn program(&self) -> Program {
        let path = format!("{}/benches/workloads/{}.gf", env!("CARGO_MANIFEST_DIR"), self.name);
        Program::parse_file(&path, &std::fs::read(&path).unwrap()).unwrap()
    }

    fn draw<T>(&self, narrow: fn(f64) -> T) -> Vec<ArrayD<T>> {
        let mut random = fastrand::Rng::with_seed(1);
        let array = |&(_, shape, low, high): &Draw| {
            ArrayD::from_shape_simple_fn(shape, || narrow(low + (high - low) * random.f64()))
        };
        self.inputs.iter().map(array).collect()
    }

    /// Times `run` under each of the named options, with getting and releasing its outputs.
    fn compare(&self, criterion: &mut Criterion, group: &str, variants: &[(&str, Options)]) {
        let (narrow, wide);
        let arrays: Vec<Input> = if self.dtype == DType::F32 {
            narrow = self.draw(|x| x as f32);
            narrow.iter().map(Input::from).collect()
        } else {
            wide = self.draw(|x| x);
            wide.iter().map(Input::from).collect()
        };
        let inputs: Vec<_> = self.inputs.iter().map(|draw| draw.0).zip(arrays).collect();
        let mut group = criterion.benchmark_group(format!("{group}/{}", self.name));
        group.sampling_mode(criterion::SamplingMode::Flat);
        for (name, options) in variants {
            let program = self.program().with_options(options.clone()).unwrap();
            group.bench_function(*name, |timer| timer.iter(|| program.run(&inputs).unwrap()));
        }
    }
}

fn fused_against_unfused(criterion: &mut Criterion) {
    let engines = [("fused", Engine::Fused), ("unfused", Engine::Unfused)];
    let variants = engines.map(|(name, engine)| (name, Options::default().engine(engine)));
    for workload in [SEED_CHAIN, TANH4, PBE3, NEGATIVE_BINOMIAL, LAYERNORM_PENALTY] {
        workload.compare(criterion, "engine", &variants);
    }
}

fn one_thread_against_two(criterion: &mut Criterion) {
    let variants =
        [("1", 1), ("2", 2)].map(|(name, count)| (name, Options::default().threads(count)));
    PBE3.compare(criterion, "threads", &variants);
}

/// `seed_chain` as one would write it for speed: one pass, in chunks on rayon, vectorised by rustc.
fn by_hand<T: Send>(
    [gx, ograd]: [ArrayView1<f32>; 2],
    mut out: ArrayViewMut1<T>,
    wrap: impl Fn(f32) -> T + Sync,
) {
    const CHUNK: usize = 1 << 16;
    let chunks = gx.axis_chunks_iter(Axis(0), CHUNK).zip(ograd.axis_chunks_iter(Axis(0), CHUNK));
    let chunks: Vec<_> = out.axis_chunks_iter_mut(Axis(0), CHUNK).zip(chunks).collect();
    chunks.into_par_iter().for_each(|(out, (gx, ograd))| {
        Zip::from(out)
            .and(gx)
            .and(ograd)
            .for_each(|out, gx, ograd| *out = wrap(-(gx * gx) * ograd));
    });
}

/// The pair that write into an existing array compare the loops alone. The other pair return a new
/// array: gradfuse reuses a pooled one, while the hand-written loop pays for fresh pages each time.
fn against_a_hand_written_loop(criterion: &mut Criterion) {
    let program = SEED_CHAIN.program();
    let arrays = SEED_CHAIN.draw(|x| x as f32);
    let views: [ArrayView1<f32>; 2] =
        [0, 1].map(|input| arrays[input].view().into_dimensionality().unwrap());
    let inputs = inputs! { "gx" => views[0], "ograd" => views[1] };
    let mut out = Array1::<f32>::zeros(views[0].len());
    by_hand(views, out.view_mut(), |y| y);
    assert_eq!(
        program.run(&inputs).unwrap().get::<ArrayViewD<f32>>("out").unwrap(),
        out.view().into_dyn()
    );

    let mut group = criterion.benchmark_group("seed_chain");
    group.throughput(Throughput::Bytes(3 * (out.len() * size_of::<f32>()) as u64));
    group.sampling_mode(criterion::SamplingMode::Flat);
    group.bench_function("new array/run", |timer| timer.iter(|| program.run(&inputs).unwrap()));
    group.bench_function("new array/by hand", |timer| {
        timer.iter(|| {
            let mut fresh = Array1::uninit(out.len());
            by_hand(views, fresh.view_mut(), std::mem::MaybeUninit::new);
            fresh
        })
    });
    group.bench_function("existing array/run_into", |timer| {
        timer.iter(|| program.run_into(&inputs, outputs! { "out" => &mut out }).unwrap())
    });
    group.bench_function("existing array/by hand", |timer| {
        timer.iter(|| by_hand(views, black_box(out.view_mut()), |y| y))
    });
}

/// Each call names its arrays anew, as a caller's would.
fn overhead_on_sixteen_elements(criterion: &mut Criterion) {
    let program = SEED_CHAIN.program();
    let x = [0.5f32; 16];
    let mut out = [0.0f32; 16];
    let inputs = || inputs! { "gx" => black_box(&x), "ograd" => black_box(&x) };
    let mut prepared = program.prepare();
    let mut group = criterion.benchmark_group("overhead");
    group.bench_function("run", |timer| timer.iter(|| program.run(inputs()).unwrap()));
    group.bench_function("prepared", |timer| {
        timer.iter(|| prepared.run(inputs(), outputs! { "out" => &mut out }).unwrap())
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = fused_against_unfused, against_a_hand_written_loop, one_thread_against_two,
        overhead_on_sixteen_elements
}
criterion_main!(benches);
