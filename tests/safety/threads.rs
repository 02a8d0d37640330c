//! Calls from many threads, from rayon's tasks, and from a thread with little stack.

use gradfuse::{ErrorKind, Options, Program, clear_caches, inputs};
use ndarray::{Array1, Array2, ArrayViewD};
use rayon::prelude::*;

use crate::support::{Numbered, alone, at_each_width, on_small_stack, size};

/// Each round is a new kernel, of which 1,024 are kept, and one of 200 lengths through a shared program.
fn share_programs_among_sixteen_threads(rounds: usize, clearing: bool) {
    let shared = &[0, 1, 2].map(|number| Numbered::new(200_000 + number));
    std::thread::scope(|scope| {
        for thread in 0..16 {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(thread as u64);
                let kept = Numbered::new(100_000 + thread);
                for round in 0..rounds {
                    Numbered::new(round * 16 + thread).check(33);
                    // Its code was evicted long ago, and must still be there.
                    kept.check(100);
                    for program in shared {
                        program.check(random.usize(..200).pow(2));
                    }
                    if clearing && random.usize(..8) == 0 {
                        clear_caches();
                    }
                }
            });
        }
    });
}

#[test]
fn sixteen_threads_share_programs_while_the_caches_evict() {
    alone(|| share_programs_among_sixteen_threads(size(100, 3000), false));
}

#[test]
fn sixteen_threads_share_programs_while_the_caches_are_cleared() {
    alone(|| share_programs_among_sixteen_threads(size(25, 1500), true));
}

#[test]
fn calls_inside_rayon_tasks_finish_with_the_bits_of_one_thread() {
    let program = Program::parse("sum(grad(sin(x * a), x, order=2))").unwrap();
    let serial = program.with_options(Options::default().threads(1)).unwrap();
    let x = Array1::linspace(0.0f32, 3.0, 300_000);
    let total = |program: &Program, a: i32| {
        program
            .run(inputs! { "x" => &x, "a" => a })
            .unwrap()
            .get::<ArrayViewD<f32>>("out")
            .unwrap()
            .sum()
    };
    let tasks = size(24, 1000);
    let expected: Vec<f32> = (0..tasks).map(|a| total(&serial, a)).collect();
    for threads in [1, 2, 5] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        // With no plans, so that the tasks also race to make one.
        let cold = program.with_options(Options::default()).unwrap();
        let totals: Vec<f32> =
            pool.install(|| (0..tasks).into_par_iter().map(|a| total(&cold, a)).collect());
        assert_eq!(totals, expected);
    }
}

#[test]
fn a_high_order_kernel_is_built_run_and_dropped_on_a_small_stack() {
    on_small_stack(|| {
        // The n-th derivative of 1 / (2 - x) is n! / (2 - x)ⁿ⁺¹, however that is written.
        let order = size(32, 64);
        let text = format!("grad(exp(x) / (exp(x) * (2 - x)), x, order={order})");
        let factorial: f64 = (1..=order).map(f64::from).product();
        let x = Array1::linspace(1.0f64, 1.5, 100);
        for program in at_each_width(&text, Options::default().threads(1)) {
            let outputs = program.run(inputs! { "x" => &x }).unwrap();
            for (x, got) in x.iter().zip(outputs.get::<ArrayViewD<f64>>("out").unwrap()) {
                let want = factorial / (2.0 - x).powi(order + 1);
                assert!((got / want - 1.0).abs() < 1e-10, "{got} is not {want}");
            }
        }
    });
}

#[test]
fn a_network_is_built_run_and_dropped_on_a_small_stack() {
    on_small_stack(|| {
        let text = "u = tanh(x @ a) @ b; grad(mean(grad(u, x, order=3)), b)";
        let x = Array2::<f64>::zeros((300, 1));
        let a = Array2::from_elem((1, 40), 0.5);
        let b = Array2::<f64>::ones((40, 40));
        for program in at_each_width(text, Options::default().threads(1)) {
            let outputs = program.run(inputs! { "x" => &x, "a" => &a, "b" => &b }).unwrap();
            // The third derivative of tanh(x / 2) at 0.
            assert!(outputs.get::<&[f64]>("out").unwrap().iter().all(|g| (g + 0.25).abs() < 1e-13));
        }
    });
}

#[test]
fn nested_text_is_read_or_refused_on_a_small_stack() {
    on_small_stack(|| {
        let nested = |depth| format!("{}x{}", "abs(1 + ".repeat(depth), ")".repeat(depth));
        let outputs = Program::parse(&nested(250)).unwrap().run(inputs! { "x" => 1.0 }).unwrap();
        assert_eq!(outputs.get::<ArrayViewD<f64>>("out").unwrap().sum(), 251.0);
        assert_eq!(Program::parse(&nested(100_000)).unwrap_err().kind(), ErrorKind::Limit);
    });
}
