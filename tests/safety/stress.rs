//! Loops, computed indices, halves and updates in place, all at once: between guard pages, on each kind of
//! executor, cancelled at random, from sixteen threads and after a fork.
//!
//! The data are small whole numbers, so every result is exactly that of the reference engine.

use std::cell::Cell;

use fastrand::Rng;
use gradfuse::half::{bf16, f16};
use gradfuse::{
    Engine, ErrorKind, Executor, Input, Options, Program, Result, cancellable, clear_caches,
};
use ndarray::Array2;

use crate::guarded::{Edge, Guarded, Layout, on_fault_print};
use crate::support::{alone, at_each_width, size};

/// Each reads the matrices `x` of f32, `b` of bf16, `h` of f16 and `k` of integers. `y` replaces `x`, and
/// `c` replaces `b`.
const TEXTS: [&str; 7] = [
    "y = x * h - b; c = b + k",
    "y = x[::-1] + h; c = roll(b, 1, axis=1) + x",
    "y = x[(7 * k[:, 0] + arange(len(x))) % len(x)] * h; c = take_along_axis(b, k % 3, 1)",
    "y = x; y[k[:, 0] * k[:, 1] % len(x)] = h; c = index_add(b, argsort(x[:, 0]), h)",
    "y = x\nfor t in range(5): y = y * sign(h) - t * b\nc = grad(y, x) + b",
    "s = x[0]; path = []\nfor r in h: s = maximum(r, -s); path.append(s)\ny = stack(path) + x; c = -b",
    "y = x\nfor t in range(3): y = roll(y, 1, 0) + cumsum(h, 1)[(k[:, 0] + t) % len(x)]\nc = b + x",
];

/// On both sides of the sizes from which halves are read in place, and calls are shared among threads.
const SHAPES: [[usize; 2]; 5] = [[1, 3], [37, 5], [343, 3], [67, 33], [4099, 19]];

fn executors() -> [Executor; 4] {
    let fresh_threads = |threads: usize, task: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            (1..threads).for_each(|_| drop(scope.spawn(task)));
            task();
        });
    };
    let idle = Executor::new(|| 4, |_, _| {});
    [Executor::default(), Executor::new(|| 3, fresh_threads), idle, Executor::global_rayon()]
}

/// A text at each width and on each executor, with the right outputs at each of `SHAPES`.
struct Job {
    text: String,
    programs: Vec<Program>,
    cases: Vec<Case>,
}

struct Case {
    /// `x`, `b`, `h` and `k`.
    arrays: [Array2<i8>; 4],
    outputs: (Vec<f32>, Vec<bf16>),
}

impl Job {
    fn new(statements: &str, executors: &[Executor]) -> Job {
        let text = format!("{statements}\nc = astype(c, bfloat16)\nreturn y, c");
        let whole = |program: Program| program.taking(["x", "b", "h", "k"]).unwrap();
        let options =
            |executor: &Executor| Options::default().threads(3).executor(executor.clone());
        let programs = executors.iter().flat_map(|it| at_each_width(&text, options(it)));
        let reference = Options::default().engine(Engine::Reference);
        let reference = whole(Program::parse(&text).unwrap().with_options(reference).unwrap());
        let cases = SHAPES.iter().map(|&shape| Case::new(shape, &reference)).collect();
        Job { programs: programs.map(whole).collect(), cases, text }
    }

    /// Makes one call, which may be cancelled, and tells whether it was.
    fn call(&self, random: &mut Rng) -> bool {
        let program = random.choice(&self.programs).unwrap();
        let case = random.choice(&self.cases).unwrap();
        let context =
            format!("`{}`, {:?}, {:?}", self.text, case.arrays[0].dim(), program.options());
        on_fault_print(&context);
        let patience = Cell::new(if random.bool() { random.usize(..4) } else { usize::MAX });
        let is_cancelled = move || patience.replace(patience.get().saturating_sub(1)) == 0;
        match cancellable(is_cancelled, || case.update(program, random)) {
            Ok(outputs) => assert!(outputs == case.outputs, "{context}"),
            Err(error) if error.kind() == ErrorKind::Cancelled => return true,
            Err(error) => panic!("{context}: {error}"),
        }
        false
    }
}

impl Case {
    fn new(shape: [usize; 2], reference: &Program) -> Case {
        let mut random = Rng::with_seed(21);
        let arrays = [(); 4].map(|()| Array2::from_shape_simple_fn(shape, || random.i8(-3..4)));
        let [x, b, h, k] = &arrays;
        let x = x.mapv(f32::from);
        let mut outputs =
            reference.run_by_position(&[(&x).into(), b.into(), h.into(), k.into()]).unwrap();
        let outputs = (outputs.take("y").unwrap(), outputs.take("c").unwrap());
        Case { arrays, outputs }
    }

    /// The outputs of a call in place. However it ends, it must write to nothing but their elements.
    fn update(&self, program: &Program, random: &mut Rng) -> Result<(Vec<f32>, Vec<bf16>)> {
        use Layout::*;
        let mut anywhere = || {
            let layout =
                random.choice([RowMajor, RowMajor, ColumnMajor, Reversed, Stepped, Padded, Fenced]);
            (layout.unwrap(), random.choice([Edge::Start(0), Edge::End(0)]).unwrap())
        };
        let shape = self.arrays[0].shape();
        let [x, b, h, k] = self.arrays.each_ref().map(|array| array.iter().copied());
        let mut x = Guarded::new(shape, anywhere()).starting_as(x.map(f32::from));
        let mut b = Guarded::new(shape, anywhere()).starting_as(b.map(bf16::from));
        let h = Guarded::new(shape, anywhere()).holding(h.map(f16::from));
        let k = Guarded::new(shape, anywhere()).holding(k.map(i64::from));
        let inputs = [Input::from_output("y"), Input::from_output("c"), h.input(), k.input()];
        let outcome = program.prepare().run_by_position(&inputs, &mut [x.output(), b.output()]);
        let outputs = x.into_elements().zip(b.into_elements()).expect("a write beside an output");
        outcome.map(|()| outputs)
    }
}

fn jobs(executors: &[Executor]) -> Vec<Job> {
    TEXTS.iter().map(|text| Job::new(text, executors)).collect()
}

fn call_from_sixteen_threads(jobs: &[Job], rounds: usize) {
    let work = |thread: u64| {
        let mut random = Rng::with_seed(thread);
        let calls = jobs.iter().cycle().take(rounds * jobs.len());
        let cancelled = calls.filter(|job| job.call(&mut random)).count();
        clear_caches();
        cancelled
    };
    let cancelled: usize = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..16).map(|thread| scope.spawn(move || work(thread))));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    let calls = 16 * rounds * jobs.len();
    eprintln!("{cancelled} of {calls} calls were cancelled");
    assert!(0 < cancelled && cancelled < calls);
}

#[test]
fn sixteen_threads_update_guarded_arrays_on_each_executor_and_are_cancelled() {
    alone(|| call_from_sixteen_threads(&jobs(&executors()), size(10, 1000)));
}

#[cfg(unix)]
#[test]
fn a_forked_child_goes_on_with_its_parents_programs() {
    alone(|| {
        // The workers of rayon's global pool are gone in a child.
        let jobs = jobs(&executors()[..3]);
        let work = || call_from_sixteen_threads(&jobs, size(2, 100));
        work();
        // SAFETY: no other thread is in a call, and the child ends without returning.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(outcome.is_err().into()) };
        }
        work();
        let mut status = -1;
        // SAFETY: `status` is valid for a write.
        assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
        assert_eq!(status, 0);
    });
}
