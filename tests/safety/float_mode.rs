//! A call computes in IEEE's default mode, and leaves the caller's mode as it was.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use gradfuse::{Options, Program, inputs};

use crate::support::at_each_width;

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    /// Flush-to-zero, subnormals read as zero, and rounding towards zero.
    pub const CARELESS: u32 = 0x8000 | 0x0040 | 0x6000;

    /// The mode, without the flags that record past exceptions.
    pub fn read() -> u32 {
        let mut word = 0u32;
        // SAFETY: it stores four bytes to `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word) };
        word & !0x3f
    }

    pub fn write(word: u32) {
        // SAFETY: these tests do no arithmetic of their own until they restore the mode.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    /// Flush-to-zero, and rounding towards zero.
    pub const CARELESS: u64 = 1 << 24 | 3 << 22;

    pub fn read() -> u64 {
        let word;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word) };
        word
    }

    pub fn write(word: u64) {
        // SAFETY: these tests do no arithmetic of their own until they restore the mode.
        unsafe { asm!("msr fpcr, {}", in(reg) word) };
    }
}

/// Runs `work` in a mode that would change results, and checks that it leaves that mode on.
fn carelessly<T>(work: impl FnOnce() -> T) -> T {
    let usual = control::read();
    control::write(usual | control::CARELESS);
    let result = work();
    let after = control::read();
    control::write(usual);
    assert_eq!(after, usual | control::CARELESS);
    result
}

#[test]
fn the_callers_mode_changes_no_result_on_any_thread() {
    let x: Vec<f32> = (0..400_000).map(|i| f32::from_bits(1 + 41 * i)).collect();
    let expected: Vec<f32> = x.iter().map(|x| x / 3.0).collect();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    pool.broadcast(|_| control::write(control::read() | control::CARELESS));
    for program in at_each_width("x / 3", Options::default().threads(3)) {
        let run = || program.run(inputs! { "x" => &x }).unwrap();
        for outputs in [carelessly(run), pool.install(run), run()] {
            assert!(outputs.get::<&[f32]>("out").unwrap().iter().eq(&expected));
        }
    }
    let modes = pool.broadcast(|_| control::read() & control::CARELESS);
    assert_eq!(modes, [control::CARELESS; 3]);
}

#[test]
fn the_callers_mode_changes_no_constant() {
    let text = "a = x * (1e-310 * 2); b = x * (1 / 10); c = x * 0.1; return a, b, c";
    let outputs = carelessly(|| Program::parse(text)?.run(inputs! { "x" => 1.0 })).unwrap();
    let values = ["a", "b", "c"].map(|name| outputs.get::<f64>(name).unwrap());
    assert_eq!(values, [1e-310 * 2.0, 0.1, 0.1]);
}

#[test]
fn a_failed_call_leaves_the_mode_as_it_was() {
    let program = Program::parse("take(x, index)").unwrap();
    assert!(carelessly(|| program.run(inputs! { "x" => &[1.0], "index" => &[5] })).is_err());
}
