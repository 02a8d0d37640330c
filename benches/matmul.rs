//! The two candidate matmul crates on one thread, at the shapes and layouts that gradient graphs have.

use std::hint::black_box;
use std::time::Instant;

/// `m`, `k`, `n`, and whether the left and the right operand are transposed.
const CASES: [(usize, usize, usize, bool, bool); 7] = [
    (64, 32, 32, false, false),
    (64, 32, 32, false, true),
    (32, 64, 32, true, false),
    (128, 128, 128, false, false),
    (256, 1024, 1024, false, false),
    (256, 1024, 1024, false, true),
    (1024, 256, 1024, true, false),
];

/// The best rate of several rounds, in billions of operations a second.
fn rate(operations: usize, mut call: impl FnMut()) -> f64 {
    let repeats = 500_000_000 / operations + 1;
    let round = |_| {
        let start = Instant::now();
        (0..repeats).for_each(|_| call());
        (operations * repeats) as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..9).map(round).fold(0.0, f64::max)
}

fn main() {
    println!("f32 GFLOP/s{:>32}{:>16}", "gemm", "matrixmultiply");
    for (m, k, n, left_turned, right_turned) in CASES {
        let a = vec![0.5f32; m * k];
        let b = vec![0.25f32; k * n];
        let mut c = vec![0.0f32; m * n];
        let strides = |rows: usize, columns: usize, turned| {
            if turned { (1, rows as isize) } else { (columns as isize, 1) }
        };
        let (a_row, a_column) = strides(m, k, left_turned);
        let (b_row, b_column) = strides(k, n, right_turned);
        let a = a.as_ptr();
        let b = b.as_ptr();
        let c = black_box(c.as_mut_ptr());
        let c_row = n as isize;
        // SAFETY: the strides stay inside the three vectors.
        let by_gemm = rate(2 * m * k * n, || unsafe {
            let serial = gemm::Parallelism::None;
            gemm::gemm(
                m, n, k, c, 1, c_row, false, a, a_column, a_row, b, b_column, b_row, 1.0, 1.0,
                false, false, false, serial,
            );
        });
        // SAFETY: as above.
        let by_matrixmultiply = rate(2 * m * k * n, || unsafe {
            matrixmultiply::sgemm(
                m, k, n, 1.0, a, a_row, a_column, b, b_row, b_column, 0.0, c, c_row, 1,
            );
        });
        let mark = |turned| if turned { "ᵀ" } else { "" };
        let name = format!("[{m}, {k}]{} @ [{k}, {n}]{}", mark(left_turned), mark(right_turned));
        println!("{name:<35}{by_gemm:>8.0}{by_matrixmultiply:>16.0}");
    }
}
