//! The memory of the whole process: it stays flat, code is never writable, and running out is an error.

use std::sync::Barrier;
use std::sync::atomic::Ordering;

use gradfuse::{Engine, ErrorKind, Input, Options, Program, clear_caches, inputs, outputs};
use ndarray::{Array1, Array2, arr0};

use crate::heap::LIVE_BYTES;
use crate::support::{Numbered, alone, at_each_width, size};

const MEGABYTE: usize = 1 << 20;

/// A figure of `/proc/self/status`, in bytes.
fn status(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap() << 10
}

/// The bytes of anonymous executable memory. No page at all may be both writable and executable.
fn code_bytes() -> usize {
    let mut total = 0;
    for line in std::fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let fields: Vec<&str> = line.split_whitespace().collect();
        assert!(!fields[1].contains("wx"), "writable and executable: {line}");
        if fields[1].contains('x') && fields.len() == 5 {
            let (start, end) = fields[0].split_once('-').unwrap();
            let address = |text| usize::from_str_radix(text, 16).unwrap();
            total += address(end) - address(start);
        }
    }
    total
}

/// Checks that the first `warm` steps, which fill the caches, need as much memory as all the rest.
/// The pool of buffers fills only slowly, so the peaks may still rise by the `idle` bytes it keeps.
fn assert_flat(warm: usize, steps: usize, idle: usize, mut step: impl FnMut(usize)) {
    let mut measure = |steps: std::ops::Range<usize>| {
        let mut code = 0;
        let mut resident = 0;
        for number in steps {
            step(number);
            if number % 32 == 0 {
                (code, resident) = (code_bytes().max(code), status("VmRSS").max(resident));
            }
        }
        clear_caches();
        [code, resident, LIVE_BYTES.load(Ordering::Relaxed)]
    };
    let early = measure(0..warm);
    let late = measure(warm..steps);
    // Code comes in whole pages, and a few lengths, such as 1, have a kernel of their own.
    let measures = [("peak code", 16 << 10), ("peak resident", idle), ("heap besides caches", 0)];
    for (((what, room), early), late) in measures.into_iter().zip(early).zip(late) {
        eprintln!("{what}: {} KB in {warm} steps, {} KB in {steps}", early >> 10, late >> 10);
        assert!(late <= early + early / 5 + room, "{what} grew from {early} to {late} bytes");
    }
}

#[test]
fn memory_stays_flat_over_many_programs() {
    alone(|| {
        // An odd factor permutes the programs, so that early and late ones are alike in size.
        let step = |number: usize| Numbered::new(number * 40_503 % (1 << 18)).check(40);
        assert_flat(size(1200, 3000), size(3000, 100_000), 0, step);
        assert_eq!(code_bytes(), 0);
    });
}

#[test]
fn memory_stays_flat_over_many_lengths_through_one_program() {
    alone(|| {
        // Each length up to 100,000 comes once, with long and short ones mixed.
        let mut program = Numbered::new(12_345);
        // The first steps fill a cache of this size.
        program.program =
            program.program.with_options(Options::default().max_plan_bytes(MEGABYTE)).unwrap();
        let step = |number: usize| program.check(number * 61_803 % 100_000);
        assert_flat(size(300, 5000), size(1500, 100_000), 32 * MEGABYTE, step);
    });
}

#[test]
fn the_cache_of_plans_knows_roughly_what_it_holds() {
    alone(|| {
        let table = format!("x * array([{}])[:16]", "0.5, ".repeat(5000));
        let layers = format!("h = x\n{}grad(sum(h), x)", "h = softmax(h @ x[:16]) + h\n".repeat(8));
        for text in [
            "x + 1",
            "grad(tanh(x), x, order=8)",
            "hessian(norm(x, axis=1), x, batch=1)",
            &table,
            &layers,
        ] {
            let program = Program::parse(text).unwrap();
            let before = LIVE_BYTES.load(Ordering::Relaxed);
            for rows in 100..150 {
                program.describe([("x", Input::placeholder::<f32>(&[rows, 16]))]).unwrap();
            }
            let ratio = program.plan_cache().bytes as f64
                / (LIVE_BYTES.load(Ordering::Relaxed) - before) as f64;
            eprintln!("the estimate is {ratio:.2} times the heap");
            assert!((0.7..1.7).contains(&ratio), "{ratio} for {text}");
        }
    });
}

#[test]
fn an_optimiser_step_in_place_takes_no_temporary() {
    alone(|| {
        let text = "g = g / maximum(1, norm(g)); m = 0.9 * m + 0.1 * g; v = 0.99 * v + 0.01 * g * g; t += 1
            w -= 0.1 * m / (1 - 0.9**t) / (sqrt(v) + 1e-8) + 0.01 * w; return w, m, v, t";
        for program in at_each_width(text, Options::default()) {
            let [mut w, mut m, mut v, g] = [1.0; 4].map(|x| Array1::<f32>::from_elem(MEGABYTE, x));
            let (mut t, mut step) = (0f32, program.prepare());
            let held = ["w", "m", "v", "t"].map(|name| (name, Input::from_output(name)));
            let inputs = [&held[..], &inputs! { "g" => &g }].concat();
            let before = LIVE_BYTES.load(Ordering::Relaxed);
            step.run(
                inputs,
                outputs! { "w" => &mut w, "m" => &mut m, "v" => &mut v, "t" => &mut t },
            )
            .unwrap();
            assert!(LIVE_BYTES.load(Ordering::Relaxed) < before + MEGABYTE);
            assert!(t == 1.0 && w.iter().all(|&w| (w - 0.08536).abs() < 1e-4), "{}", w[0]);
        }
    });
}

#[test]
fn no_page_is_writable_and_executable_while_kernels_compile() {
    alone(|| {
        let compiler = std::thread::spawn(|| {
            for order in 1..size(12, 48) {
                let text = format!("grad(exp(2 * x) * exp(-x), x, order={order})");
                for program in at_each_width(&text, Options::default()) {
                    program.run(inputs! { "x" => &[0.0; 40] }).unwrap();
                }
            }
        });
        while !compiler.is_finished() {
            code_bytes();
        }
        compiler.join().unwrap();
        assert!(code_bytes() > 0);
    });
}

/// Runs `work` while the process may map only `spare` more bytes.
fn with_address_space<T>(spare: usize, work: impl FnOnce() -> T) -> T {
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let rlim_cur = (status("VmSize") + spare) as libc::rlim_t;
    // SAFETY: the pointers are to live values.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut usual), 0);
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur, ..usual }), 0);
        let result = work();
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &usual), 0);
        result
    }
}

#[test]
fn an_array_that_cannot_be_allocated_is_an_error() {
    alone(|| {
        let x = Array1::<f64>::ones(20_000);
        let fails = |text, engine| {
            let options = Options::default().engine(engine);
            let program = Program::parse(text).unwrap().with_options(options).unwrap();
            let result = with_address_space(256 * MEGABYTE, || program.run(inputs! { "x" => &x }));
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Memory, "{text} on {engine:?}");
            let outputs = program.run(inputs! { "x" => &[1.0] }).unwrap();
            assert_eq!(outputs.get::<f64>("out").unwrap(), 2.0, "it should still work");
        };
        for engine in [Engine::Fused, Engine::Unfused, Engine::Reference] {
            fails("x[:, None] + x", engine);
            fails("a = x[:, None] + x; sum(a @ a) / 2", engine);
        }
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn an_output_larger_than_the_address_space_is_an_error() {
    let x = arr0(1.0);
    let program = Program::parse("x + 1").unwrap();
    let error = program.run(inputs! { "x" => x.broadcast(1usize << 56).unwrap() }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Memory);
    assert!(error.message().contains("`out`"), "{error}");
}

#[test]
#[cfg(target_env = "gnu")]
fn code_that_cannot_be_allocated_is_an_error() {
    // A thread's heap in glibc is reserved ahead, so under the limit only the code finds no room.
    let body = || {
        for program in at_each_width("x * x + 1", Options::default()) {
            let run = || program.run(inputs! { "x" => &[3.0; 20] });
            assert_eq!(with_address_space(0, run).unwrap_err().kind(), ErrorKind::Memory);
            assert_eq!(run().unwrap().get::<&[f64]>("out").unwrap(), [10.0; 20]);
        }
    };
    alone(|| std::thread::spawn(body).join().unwrap());
}

#[test]
fn calls_inside_a_busy_rayon_pool_leave_no_jobs_piling_up() {
    alone(|| {
        let program = Program::parse("sum(sin(x))").unwrap();
        let x = Array1::<f32>::zeros(100_000);
        let live_after = |calls: usize| {
            (0..calls).for_each(|_| drop(program.run(inputs! { "x" => &x }).unwrap()));
            LIVE_BYTES.load(Ordering::Relaxed)
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let both = Barrier::new(2);
        // One worker makes the calls, and the other is held up until they are over.
        let sizes = pool.broadcast(|worker| {
            both.wait();
            let sizes = (worker.index() == 0).then(|| [live_after(500), live_after(3000)]);
            both.wait();
            sizes
        });
        let [early, late] = sizes[0].unwrap();
        assert!(late < early + 4096, "the heap grew from {early} to {late} bytes");
    });
}

#[test]
fn a_separate_output_does_not_keep_its_siblings() {
    alone(|| {
        let program = Program::parse("loss = sum(x * x); return grad(loss, x), loss").unwrap();
        let x = Array1::<f64>::ones(MEGABYTE / 8);
        let loss = |_| program.run(inputs! { "x" => &x }).unwrap().separate().last().unwrap();
        let losses: Vec<_> = (0..100).map(loss).collect();
        assert!(LIVE_BYTES.load(Ordering::Relaxed) < 10 * MEGABYTE);
        assert_eq!(losses[99].names(), ["loss"]);
        assert_eq!(losses[99].get::<f64>("loss").unwrap(), x.len() as f64);
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_matmul_that_cannot_have_its_working_memory_is_an_error() {
    alone(|| {
        // Large blocks are then always mapped anew, so that the limit sees them.
        // SAFETY: it only sets a parameter of the allocator.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 64 << 10) };
        let options = Options::default().threads(1);
        let mut prepared =
            Program::parse("a @ a").unwrap().with_options(options).unwrap().prepare();
        let a = Array2::<f64>::ones((800, 800));
        let mut product = Array2::<f64>::zeros((800, 800));
        let mut run = || prepared.run(inputs! { "a" => &a }, outputs! { "out" => &mut product });
        run().unwrap();
        // The allocator falls back on the heap that it has reserved, so that is filled first.
        let error = with_address_space(0, || {
            let block = || {
                let mut block = Vec::<u8>::new();
                block.try_reserve_exact(MEGABYTE).ok().map(|()| block)
            };
            let _ballast: Vec<_> = std::iter::from_fn(block).collect();
            run().unwrap_err()
        });
        assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
        run().unwrap();
        assert!(product.iter().all(|&element| element == 800.0));
    });
}

#[test]
fn forbidden_executable_memory_is_named_as_the_cause() {
    alone(|| {
        // SAFETY: it takes no pointer.
        let status =
            unsafe { libc::prctl(libc::PR_SET_MDWE, libc::PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0) };
        if status != 0 {
            return eprintln!("Linux forbids executable memory in this way only from 6.3");
        }
        for program in at_each_width("x * x + 1", Options::default()) {
            let error = program.run(inputs! { "x" => &[3.0; 20] }).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
            assert!(error.to_string().contains("executable"), "{error}");
        }
        for program in at_each_width("x * x + 1", Options::default().engine(Engine::Reference)) {
            assert_eq!(
                program.run(inputs! { "x" => 3.0 }).unwrap().get::<f64>("out").unwrap(),
                10.0
            );
        }
    });
}
