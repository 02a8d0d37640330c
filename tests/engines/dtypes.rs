//! Half precision, casts to f64, and whole numbers that floats cannot hold.

use gradfuse::half::{bf16, f16};
use gradfuse::{DType, ElementType, ErrorKind, Format, Input, Program, Stage, inputs, outputs};
use ndarray::{Array1, Array2, s};

use crate::common::*;

fn everywhere(text: &str) -> impl Iterator<Item = Program> {
    let program = Program::parse(text).unwrap();
    setups().map(move |options| program.with_options(options).unwrap())
}

/// Checks that a half type is computed on in f32 and rounded once, for every number that it has.
macro_rules! halves {
    ($test:ident, $half:ty, $name:literal) => {
        #[test]
        fn $test() {
            let x = Array2::from_shape_fn((256, 256), |(high, low)| <$half>::from_bits((high << 8 | low) as u16));
            let scaled = |x: $half| <$half>::from_f32(x.to_f32() * 1.1);
            let is_same = |a: &$half, b: &$half| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
            for program in everywhere(concat!("astype(x * 1.1, ", $name, ")")) {
                let parts = [s![..;-1, 1..;3], s![60..62, ..3], s![..;-1, 3..], s![.., 250..]];
                for x in [x.view(), x.t()].into_iter().chain(parts.map(|part| x.slice(part))) {
                    let outputs = program.run(inputs! { "x" => x }).unwrap();
                    assert_eq!(outputs.dtype(), DType::F32);
                    let got: ndarray::ArrayView2<$half> = outputs.get("out").unwrap();
                    assert!(ndarray::Zip::from(got).and(&x.mapv(scaled)).all(is_same));
                    let mut turned = Array2::from_elem((x.ncols(), x.nrows()), <$half>::ZERO).reversed_axes();
                    program.run_into(inputs! { "x" => x }, outputs! { "out" => &mut turned }).unwrap();
                    assert!(ndarray::Zip::from(got).and(&turned).all(is_same));
                }
            }
        }
    };
}

halves!(every_f16_is_read_and_written, f16, "float16");
halves!(every_bf16_is_read_and_written, bf16, "bfloat16");

#[test]
fn a_half_array_serves_every_kind_of_step_as_its_f32_copy_does() {
    let text = "a = x @ x.T; b = cumsum(x, axis=0); c = x[argmax(x, axis=1)]; d = grad(sum(x[1:, ::2]**2), x)
        e = solve(x[:, :48] + 99 * eye(48), x); f = sort(reshape(x, (-1,))); return a, b, c, d, e, f";
    let x = uniform(&mut fastrand::Rng::with_seed(0), &[48, 50], -8.0, 8.0)
        .mapv(|x| bf16::from_f64(x.round()));
    for program in everywhere(text) {
        let run = |x: Input| results(&program, &program.run([("x", x)]).unwrap());
        assert_eq!(run((&x).into()), run((&x.mapv(bf16::to_f32)).into()));
    }
}

#[test]
fn a_half_array_is_not_copied() {
    let program = Program::parse("astype(2 * x, bfloat16)").unwrap();
    let description = program.describe([("x", Input::placeholder::<bf16>(&[1 << 22]))]).unwrap();
    assert_eq!(
        (description.dtype, &description.output_element_types[..]),
        (DType::F32, &[ElementType::BF16][..])
    );
    assert_eq!(description.bytes_moved, 4 << 22);
    assert!(description.bytes_allocated < (2 << 22) + (1 << 16), "{description:?}");
}

#[test]
fn a_rounding_has_slope_one_and_a_cast_to_an_integer_none() {
    let text = "y = astype(x, bfloat16)**2 + astype(x, int64); g = grad(y, x); return y, g";
    Case::new(text)
        .input("x", [257.0, -1.5])
        .exactly("y", [65793.0, 1.25])
        .exactly("g", [512.0, -3.0])
        .holds();
}

#[test]
fn a_whole_number_that_is_cast_to_f64_keeps_its_digits_in_an_f32_call() {
    for program in everywhere("y = astype(k * 3 + 1, float64); return x, y") {
        let outputs = program.run(inputs! { "x" => &[1.0f32], "k" => &[(1 << 24) + 1] }).unwrap();
        assert_eq!(outputs.get::<&[f64]>("y").unwrap(), [50_331_652.0]);
        let outputs = program.run(inputs! { "x" => &[1.0f32], "k" => &[(1 << 24) + 2] }).unwrap();
        assert_eq!(outputs.get::<&[f64]>("y").unwrap(), [50_331_655.0]);
    }
}

#[test]
fn what_follows_from_a_cast_to_f64_is_computed_in_it() {
    let text = "d = astype(x, float64); y = (d + 1e-12) - d; z = astype(y, float32) * x
        g = grad(sum(d * d / 3 + d / 7), d); h = grad(sum(y * d), x); m = d > 1; return y, z, g, h, m";
    for program in everywhere(text) {
        let outputs = program.run(inputs! { "x" => &[1.0f32; 2000] }).unwrap();
        use ElementType::{F32, F64};
        assert_eq!(
            (outputs.dtype(), outputs.element_types()),
            (DType::F32, &[F64, F32, F64, F32, F32][..])
        );
        let (got, gap) = (results(&program, &outputs), (1.0 + 1e-12) - 1.0);
        assert_eq!([got["y"][1999], got["z"][0], got["m"][0]], [gap, f64::from(gap as f32), 0.0]);
        assert!((got["g"][7] - (2.0 / 3.0 + 1.0 / 7.0)).abs() < 4e-16, "{}", got["g"][7]);
    }
}

#[test]
fn positions_past_the_digits_of_f32_are_exact() {
    let count = (1 << 24) + 3;
    let mut x = Array1::<f32>::zeros(count);
    x[count - 2] = 1.0;
    let program = Program::parse(
        "at = argmax(x); y = x[at - 1] + 2 * x[at] + sum(arange(len(x)) == at); return at, y",
    );
    let outputs = program.unwrap().run(inputs! { "x" => &x }).unwrap();
    assert_eq!(
        (outputs.get::<i64>("at").unwrap(), outputs.get::<f32>("y").unwrap()),
        (count as i64 - 2, 3.0)
    );
}

#[test]
fn whole_numbers_past_64_bits_are_compared_as_floats() {
    for program in everywhere("k**3 > 0") {
        let outputs = program.run(inputs! { "k" => &[3_000_000i64, -3_000_000, 2] }).unwrap();
        assert_eq!(outputs.get::<&[f64]>("out").unwrap(), [1.0, 0.0, 1.0]);
    }
}

#[test]
fn comparing_labels_with_small_numbers_stays_in_the_dtype_of_the_call() {
    let program = Program::parse("x * (k[:, None] == arange(10))").unwrap();
    let inputs =
        [("x", Input::placeholder::<f32>(&[500, 10])), ("k", Input::placeholder::<i64>(&[500]))];
    assert!(!program.dump(Stage::Ir, Format::Text, inputs).unwrap().contains("f64"));
}

#[test]
fn a_float_stops_at_the_ends_of_a_narrow_integer() {
    let text =
        "a = astype(x, uint8); b = astype(x, int32); c = astype(x, uint8) + 0; return a, b, c";
    let ends = [f64::from(i32::MIN), 0.0, 300.0, f64::from(i32::MAX)];
    let bytes = [0.0, 0.0, 255.0, 255.0];
    Case::new(text)
        .input("x", [-INF, -0.5, 300.75, 1e20])
        .exactly("a", bytes)
        .exactly("b", ends)
        .exactly("c", bytes)
        .holds();
}

#[test]
fn an_output_is_had_only_in_its_own_type() {
    let program = Program::parse("argmax(x)").unwrap();
    let error = program.run(inputs! { "x" => &[1.0, 2.0] }).unwrap().get::<f64>("out").unwrap_err();
    assert!(error.to_string().contains("is i64, not f64"), "{error}");
    let error = program
        .run_into(inputs! { "x" => &[1.0, 2.0] }, outputs! { "out" => &mut 0i32 })
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert!(error.to_string().contains("is i64, but its array is i32"), "{error}");
}

#[test]
fn an_update_keeps_the_type_of_its_array() {
    let text = "a = zeros(2, dtype=int); a[0] = x[0]; b = astype(k, int64); b[0] = 5
        h = zeros(2, dtype=float16); h[x > 1] = 0.1; m = x > 9; m = astype(m, bool); m[1] = 3
        twice = 2 * a; return a, b, h, m, twice";
    for program in everywhere(text) {
        let outputs =
            program.run(inputs! { "x" => &[1.7_f32, 0.0], "k" => &[0, 16777219_i64] }).unwrap();
        assert_eq!(outputs.get::<&[i64]>("a").unwrap(), [1, 0]);
        assert_eq!(outputs.get::<&[i64]>("b").unwrap(), [5, 16777219]);
        assert_eq!(outputs.get::<&[f16]>("h").unwrap(), [0.1, 0.0].map(f16::from_f32));
        assert_eq!(outputs.get::<&[bool]>("m").unwrap(), [false, true]);
        assert_eq!(outputs.get::<&[f32]>("twice").unwrap(), [2.0, 0.0]);
    }
}

#[test]
fn arithmetic_on_a_cast_starts_from_its_exact_value() {
    let text = "a = x * astype(k - j, int64); b = x * astype(1152921504606846977 - 2**60, int32); return a, b";
    for program in everywhere(text) {
        let inputs = inputs! { "x" => &[1.5_f32], "k" => &[16777217_i32], "j" => &[16777216_i32] };
        let outputs = program.run(inputs).unwrap();
        assert_eq!(["a", "b"].map(|name| outputs.get::<f32>(name).unwrap()), [1.5; 2]);
    }
}

#[test]
fn a_long_integer_keeps_its_digits_however_it_comes() {
    for (text, want) in [
        ("def f(a=BIG): return a\nastype(k + f(), int64)", 9007199254740993),
        ("def f(): return BIG\nastype(k + f(), int64)", 9007199254740993),
        ("astype(k + [BIG, 1][0], int64)", 9007199254740993),
        ("astype(k + −BIG, int64)", -9007199254740993),
        ("astype(k + -9223372036854775808 + 1, int64)", i64::MIN + 1),
        ("astype(3**clip(k + j, 0, 63), int64)", 3i64.pow(39)),
        ("astype(3**clip(j, 0, 63), int64)", 3i64.pow(39)),
        ("astype(arange(50)[clip(j, 0, None)], int64)", 39),
    ] {
        for program in everywhere(&text.replace("BIG", "9007199254740993")) {
            let program = program.taking(["k", "j"]).unwrap();
            let outputs = program.run(inputs! { "k" => &[0i64], "j" => &[39i64] }).unwrap();
            assert_eq!(outputs.get::<&[i64]>("out").unwrap(), [want], "{text}");
        }
    }
}

#[test]
fn positions_past_the_exact_range_of_f32_stay_apart() {
    let count = (1 << 24) + 4;
    let x = Array1::from_shape_fn(count, |at| (at % 7) as f32);
    let at = |back: usize| x[count - back];
    for (text, want) in [
        ("s = 0\nfor t in range(len(x)): s = 0 * s + x[t // 2 * 2 + 1]\ns", at(1)),
        ("s = 0\nfor t in range(len(x) - 1): s = 0 * s + x[t // 2 * 2 + 1]\ns", at(1)),
        ("sum(triu(x[None], 2**24 + 1))", at(1) + at(2) + at(3)),
        ("sum(x * eye(1, len(x), 2**24 + 1))", at(3)),
    ] {
        let outputs = Program::parse(text).unwrap().run(inputs! { "x" => &x }).unwrap();
        assert_eq!(outputs.get::<f32>("out").unwrap(), want, "{text}");
    }
}
