//! The fused engine agrees with the reference engine wherever a program is well conditioned.
//!
//! No fixed tolerance suits a random program: one rounding can flip a `floor`, or be all that a
//! subtraction leaves. So the reference runs again with errors far larger than those of f64: once in
//! f32, and several times with noise added to every statement. Only the elements that none of
//! those runs moves are judged.
#![no_main]

use gradfuse::{DType, Engine, ErrorKind, Options, Program, Result, Simd};
use gradfuse_fuzz::Case;
use ndarray::ArrayD;

const NOISES: [f64; 4] = [1e-6, -1e-6, 3e-7, -3e-7];
/// An element that errors of 1e-7 move by less than this is moved about 1e-12 by those of f64.
const STEADY: f64 = 1e-3;
const TOLERANCE: f64 = 1e-8;

fn run(case: &Case, noise: f64, options: Options, dtype: DType) -> Result<Vec<ArrayD<f64>>> {
    let program = Program::parse(&case.text(noise))?.with_options(options.dtype(dtype))?;
    let mut outputs = program.run(case.inputs(&program))?;
    let widened = |name: &String| match dtype {
        DType::F32 => Ok(outputs.take::<ArrayD<f32>>(name)?.mapv(f64::from)),
        _ => outputs.take(name),
    };
    program.outputs().iter().map(widened).collect()
}

fn close(got: f64, expected: f64, tolerance: f64) -> bool {
    got == expected
        || got.is_nan() && expected.is_nan()
        || expected.is_finite() && (got - expected).abs() <= tolerance * (1.0 + expected.abs())
}

/// Where the engines differ: at the first steady element, and whether at any other.
#[derive(Default)]
struct Differences {
    steady: Option<String>,
    unsteady: bool,
}

fn compare(case: &Case, simd: Simd) -> Differences {
    let mut differences = Differences::default();
    let interpreter = || Options::default().engine(Engine::Reference);
    let text = case.text(0.0);
    let fused = run(case, 0.0, Options::default().simd(simd), DType::F64);
    let (fused, reference) = match (fused, run(case, 0.0, interpreter(), DType::F64)) {
        (Ok(fused), Ok(reference)) => (fused, reference),
        (Err(a), Err(b)) if a.kind() == b.kind() && a.kind() != ErrorKind::Internal => {
            return differences;
        }
        // Rounding can decide whether a computed index is in range.
        (Err(error), Ok(_)) | (Ok(_), Err(error))
            if error.kind() == ErrorKind::Index && text.contains("astype") =>
        {
            return Differences { steady: None, unsteady: true };
        }
        (a, b) => panic!("{text}\nfused: {:?}\nreference: {:?}", a.err(), b.err()),
    };
    let disturbed = NOISES.map(|noise| (noise, DType::F64)).into_iter().chain([(0.0, DType::F32)]);
    let witnesses: Vec<_> =
        disturbed.map(|(noise, dtype)| run(case, noise, interpreter(), dtype)).collect();
    let is_refused = |run: &Result<_>| run.as_ref().is_err_and(|it| it.kind() == ErrorKind::Index);
    if witnesses.iter().any(is_refused) {
        return Differences { steady: None, unsteady: true };
    }
    let witnesses: Vec<_> = witnesses.into_iter().map(|run| run.expect(&text)).collect();
    for (output, (fused, reference)) in fused.iter().zip(&reference).enumerate() {
        assert_eq!(fused.shape(), reference.shape(), "{text}");
        for (at, &expected) in reference.indexed_iter() {
            let steady = witnesses.iter().all(|other| close(other[output][&at], expected, STEADY));
            let got = fused[&at];
            match (close(got, expected, TOLERANCE), steady) {
                (true, _) => {}
                (false, false) => differences.unsteady = true,
                (false, true) => {
                    let report =
                        || format!("{text}\noutput {output} at {at:?} is {got}, not {expected}");
                    differences.steady.get_or_insert_with(report);
                }
            }
        }
    }
    differences
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let simd = [Simd::Auto, Simd::Auto, Simd::Bits256, Simd::Bits128][bytes.len() % 4];
    let case = Case::new(bytes);
    let simd = if simd.is_available() { simd } else { Simd::Auto };
    if let Some(report) = compare(&case, simd).steady {
        // A saturating function can make what follows a chaotic value look steady by chance.
        assert!(case.prefixes().any(|prefix| compare(&prefix, simd).unsteady), "{report}");
    }
});
