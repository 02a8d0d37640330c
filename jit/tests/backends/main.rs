//! Each back end against the scalar interpreter.

mod guarded;
mod kernels;
mod oracle;
mod random;

use gradfuse_jit::ir::{Comparison, Float, Fold, Layout, Sink};
use gradfuse_jit::lanes::{Body, Op, VectorId};
use gradfuse_jit::{Registers, Width, compile_baseline, compile_body};
use oracle::check;
use random::{RESCUERS, Recipe};

const FLOATS: [Float; 2] = [Float::F32, Float::F64];

fn widths() -> impl Iterator<Item = Width> {
    [Width::Bits128, Width::Bits256, Width::Bits512].into_iter().filter(|it| it.is_available())
}

/// Checks random bodies in both types at every width, with all registers and with few.
fn check_random(recipe: Recipe, seeds: u64, columns: &[usize]) {
    for (seed, width) in (0..seeds).flat_map(|seed| widths().map(move |width| (seed, width))) {
        let float = FLOATS[seed as usize % 2];
        let body = recipe.body(seed, float, width == Width::Bits512);
        let some = Registers { vectors: 9, masks: 3, pointers: 2 };
        let limits = [Registers::ALL, some, Registers::FEWEST];
        for &registers in &limits[..if width == Width::Bits128 { 2 } else { 3 }] {
            let code = compile_body(&body, width, registers).unwrap();
            for &columns in columns {
                let rows = 1 + (columns + seed as usize) % 3;
                let case = format!("seed {seed}, {width:?}, {registers:?}");
                check(&body, &code, rows, columns, &case);
            }
        }
    }
}

#[test]
fn every_row_length_gives_the_interpreters_bits() {
    let columns: Vec<usize> = (1..=275).collect();
    check_random(Recipe { reads: 3, ops: 14, writes: 4, reach: 6 }, 8, &columns);
}

#[test]
fn small_bodies_give_the_interpreters_bits() {
    check_random(Recipe { reads: 3, ops: 12, writes: 5, reach: 4 }, 400, &[3, 119]);
}

#[test]
fn long_chains_give_the_interpreters_bits() {
    check_random(Recipe { reads: 4, ops: 150, writes: 12, reach: 8 }, 40, &[1, 30, 87]);
}

#[test]
fn spilled_values_and_masks_come_back() {
    check_random(Recipe { reads: 6, ops: 500, writes: 60, reach: 200 }, 10, &[7, 55]);
}

#[test]
fn a_thousand_operands_work() {
    check_random(Recipe { reads: 500, ops: 1000, writes: 500, reach: 1000 }, 2, &[21]);
}

#[test]
fn a_body_may_have_no_reads_or_no_operations() {
    check_random(Recipe { reads: 0, ops: 4, writes: 3, reach: 4 }, 12, &[1, 70]);
    check_random(Recipe { reads: 2, ops: 0, writes: 4, reach: 4 }, 24, &[1, 70]);
    check_random(Recipe { reads: 2, ops: 4, writes: 0, reach: 4 }, 2, &[1, 70]);
}

/// A random body in which all reads but the first two are held, and most of those are carried.
fn recurrence(seed: u64, reads: usize, has_wide_operations: bool) -> Body {
    let recipe = Recipe { reads, ops: 6 * reads, writes: reads, reach: 3 * reads };
    let mut body = recipe.body(seed, FLOATS[seed as usize % 2], has_wide_operations);
    body.reads.fill(Layout::Held);
    body.reads[..2].copy_from_slice(&[Layout::Uniform, Layout::Contiguous]);
    for (write, (_, sink)) in body.writes.iter_mut().enumerate() {
        *sink = [Sink::First, Sink::Store, Sink::Store]
            .get(write)
            .copied()
            .unwrap_or(Sink::Hold(write as u32));
    }
    body
}

#[test]
fn held_vectors_pass_from_row_to_row() {
    for (seed, width) in (0..300).flat_map(|seed| widths().map(move |width| (seed, width))) {
        let body = recurrence(seed, [4, 7, 45][seed as usize % 3], width == Width::Bits512);
        for registers in [Registers::ALL, Registers::FEWEST] {
            let code = compile_body(&body, width, registers).unwrap();
            let (lanes, case) =
                (width.bytes() / body.float.bytes(), format!("seed {seed}, {width:?}"));
            [1, 2, 5].into_iter().for_each(|rows| check(&body, &code, rows, lanes, &case));
        }
    }
}

#[test]
fn a_huge_body_runs_on_a_small_stack() {
    let recipe = Recipe { reads: 8, ops: 6000, writes: 400, reach: 1500 };
    for width in widths() {
        let body = recipe.body(1, Float::F64, false);
        let code = compile_body(&body, width, Registers::ALL).unwrap();
        let thread = std::thread::Builder::new().stack_size(256 << 10);
        let run = move || check(&body, &code, 2, 11, &format!("{width:?}"));
        thread.spawn(run).unwrap().join().unwrap();
    }
}

#[test]
fn a_cpu_without_optional_features_gives_the_same_bits() {
    for seed in 0..24 {
        let recipe = Recipe { reads: 3, ops: 60, writes: 10, reach: 8 };
        let body = recipe.body(seed, FLOATS[seed as usize % 2], false);
        check(&body, &compile_baseline(&body).unwrap(), 2, 23, &format!("seed {seed}"));
    }
}

#[test]
fn without_avx_no_instruction_needs_its_operands_aligned() {
    use Comparison::{Equal, Less, LessEqual, NotEqual};
    let a = VectorId(0);
    let b = VectorId(1);
    let arithmetic = [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min, Op::Max].map(|op| op(a, b));
    let comparisons = [Equal, NotEqual, Less, LessEqual].map(|test| Op::Compare(test, a, b));
    for (op, float) in
        arithmetic.into_iter().chain(comparisons).flat_map(|op| FLOATS.map(|float| (op, float)))
    {
        // Each read has one use, so that it can be folded into it.
        let mut ops = vec![Op::Read(0), Op::Read(1), op];
        if op.is_mask() {
            ops.extend([
                Op::Read(2),
                Op::Constant(0),
                Op::Select(VectorId(2), VectorId(3), VectorId(4)),
            ]);
        }
        let writes = vec![(VectorId(ops.len() as u32 - 1), Sink::Store)];
        let body = Body { float, reads: vec![Layout::Contiguous; 3], ops, writes };
        check(&body, &compile_baseline(&body).unwrap(), 3, 67, &format!("{op:?}"));
    }
}

#[test]
fn folds_leave_out_the_lanes_past_the_row() {
    // Whatever those lanes held, 0 or a repeat, would change one of these results.
    for (float, width) in FLOATS.into_iter().flat_map(|it| widths().map(move |width| (it, width))) {
        let constant = |value| Op::Constant(gradfuse_jit::lanes::interpret::encode(float, value));
        let body = Body {
            float,
            reads: vec![Layout::Contiguous],
            ops: vec![
                Op::Read(0),
                constant(1.0),
                Op::Mul(VectorId(0), VectorId(0)),
                Op::Div(VectorId(1), VectorId(2)),
                constant(-1.0),
                Op::Sub(VectorId(4), VectorId(2)),
            ],
            writes: vec![
                (VectorId(1), Sink::FoldRow(Fold::Sum)),
                (VectorId(3), Sink::FoldRow(Fold::Max)),
                (VectorId(5), Sink::FoldRow(Fold::Max)),
                (VectorId(2), Sink::FoldRow(Fold::Min)),
            ],
        };
        let code = compile_body(&body, width, Registers::ALL).unwrap();
        (1..100).for_each(|columns| check(&body, &code, 3, columns, &format!("{width:?}")));
    }
}

#[test]
fn a_rescue_mends_its_lanes_and_disturbs_nothing_else() {
    for (float, width) in FLOATS.into_iter().flat_map(|it| widths().map(move |width| (it, width))) {
        let x = VectorId(0);
        let y = VectorId(1);
        let mask = VectorId(2);
        let mut ops = vec![Op::Read(0), Op::Read(1), Op::Compare(Comparison::Less, x, y)];
        // Forty values and the mask are live across the rescue.
        ops.extend((0..40).map(|term| Op::Add(VectorId(if term == 0 { 1 } else { term + 2 }), x)));
        let rescuer = RESCUERS[0];
        ops.push(Op::Rescue {
            mask,
            usual: VectorId(42),
            argument: y,
            rescuer,
            parameter: u32::MAX,
        });
        for term in 0..40 {
            ops.push(Op::Sub(VectorId(term + 3), VectorId(ops.len() as u32 - 1)));
        }
        ops.push(Op::Select(mask, VectorId(ops.len() as u32 - 1), VectorId(43)));
        let writes = vec![(VectorId(ops.len() as u32 - 1), Sink::Store)];
        let body = Body { float, reads: vec![Layout::Contiguous; 2], ops, writes };
        let code = compile_body(&body, width, Registers::ALL).unwrap();
        (1..40).for_each(|columns| check(&body, &code, 2, columns, &format!("{width:?}")));
    }
}

#[cfg(feature = "cross")]
#[test]
fn every_operation_and_sink_compiles_for_aarch64() {
    let mut kinds = std::collections::HashSet::new();
    let mut sinks = std::collections::HashSet::new();
    for seed in 0..12 {
        let mut body = Recipe { reads: 4, ops: 80, writes: 8, reach: 8 }.body(
            seed,
            FLOATS[seed as usize % 2],
            false,
        );
        // Store every number, so that no operation is dead.
        let numbers = (0..body.ops.len()).filter(|&lane| !body.ops[lane].is_mask());
        body.writes.extend(numbers.map(|lane| (VectorId(lane as u32), Sink::Store)));
        kinds.extend(body.ops.iter().map(std::mem::discriminant));
        sinks.extend(body.writes.iter().map(|write| write.1));
        for triple in ["aarch64-unknown-linux-gnu", "aarch64-apple-darwin"] {
            let code = gradfuse_jit::cross_compile(&body, triple).unwrap();
            let returns = 0xd65f_03c0_u32.to_le_bytes();
            assert!(code.chunks(4).any(|instruction| instruction == returns));
        }
    }
    assert_eq!((kinds.len(), sinks.len()), (25, 10));
    gradfuse_jit::cross_compile(&recurrence(0, 7, false), "aarch64-unknown-linux-gnu").unwrap();
}

#[cfg(feature = "cross")]
#[test]
fn nothing_compiles_for_risc_v_without_vectors() {
    let body = Recipe { reads: 2, ops: 8, writes: 1, reach: 4 }.body(0, FLOATS[0], false);
    let error = gradfuse_jit::cross_compile(&body, "riscv64gc-unknown-linux-gnu").unwrap_err();
    assert!(
        matches!(&error, gradfuse_jit::Error::Host(cause) if cause.contains("vector")),
        "{error}"
    );
}
