//! The vector maths, run by the lane interpreter, against independent values.

mod math_oracle;

use std::f64::consts::FRAC_PI_2;

use gradfuse_jit::Width;
use gradfuse_jit::ir::{Binary, Comparison, Float, Instruction, Kernel, Unary, Value};
use gradfuse_jit::lanes::interpret::evaluate;
use gradfuse_jit::lanes::{Body, Op};
use gradfuse_jit::math::{cost, expand};
use math_oracle::{FLOATS, Function, functions, kernel, random_arguments, tabulated};

const BOUND: f64 = 4.0;
const INFINITY: f64 = f64::INFINITY;

/// A kernel in its portable form and in its form for AVX-512.
struct Expanded([Body; 2]);

impl Expanded {
    fn new(kernel: &Kernel) -> Self {
        Expanded([Width::Bits128, Width::Bits512].map(|width| expand(kernel, width)))
    }

    /// The first result, on which the two forms must agree.
    #[track_caller]
    fn at(&self, a: f64, b: f64) -> f64 {
        let [portable, wide] = self.0.each_ref().map(|body| evaluate(body, &[a, b])[0]);
        assert!(same(portable, wide), "{portable:e} and {wide:e} at {a:e}, {b:e}");
        portable
    }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn round(float: Float, x: f64) -> f64 {
    if float == Float::F32 { f64::from(x as f32) } else { x }
}

fn unary(float: Float, function: Unary) -> impl Fn(f64) -> f64 {
    let expanded = Expanded::new(&Function::Unary(function).kernel(float));
    move |x| expanded.at(x, 0.0)
}

fn special_values(float: Float) -> Vec<f64> {
    let ends = match float {
        Float::F32 => [f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX].map(f64::from),
        Float::F64 => [f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX],
    };
    let others = [0.0, 0.5, 1.0, 1.5, 2.0, 2.25, 3.0, 5.0, 1201.0, 8388609.0, 1e30, INFINITY];
    let positive = ends.into_iter().chain(others).chain([3.0 * ends[0], f64::NAN]);
    positive.flat_map(|x| [round(float, x), round(float, -x)]).collect()
}

/// Checks against the C library's f64 result, which may itself be an eps off.
#[track_caller]
fn check_special(float: Float, function: Function, a: f64, b: f64, result: f64) {
    let Some(sample) = function.sample(a, b) else { return };
    // Half of the smallest number is a tie, which may round either way.
    let tie = a.abs() == f64::from_bits(1) && result == a;
    let right = if (sample.value == 0.0 && !tie) || !sample.value.is_finite() {
        same(result, sample.value)
    } else {
        sample.error(float, result) <= BOUND
    };
    assert!(right, "{float:?} {} gave {result:e} for {sample:?}", function.name());
}

#[test]
fn every_function_is_within_four_eps_of_mpmath() {
    for (function, float) in functions().into_iter().flat_map(|f| FLOATS.map(|float| (f, float))) {
        let expanded = Expanded::new(&function.kernel(float));
        let samples = tabulated(include_str!("math_oracle/values.txt"), float, function);
        assert!(!samples.is_empty());
        for sample in samples {
            let error = sample.error(float, expanded.at(sample.a, sample.b));
            assert!(error <= BOUND, "{float:?} {}: {error} eps at {sample:?}", function.name());
        }
    }
}

#[test]
fn f32_is_within_four_eps_of_the_c_library_in_f64() {
    let mut random = fastrand::Rng::with_seed(1);
    for function in functions() {
        let expanded = Expanded::new(&function.kernel(Float::F32));
        for _ in 0..4000 {
            let (a, b) = random_arguments(&mut random, function);
            let Some(sample) = function.sample(a, b) else { break };
            let error = sample.error(Float::F32, expanded.at(a, b));
            assert!(error <= BOUND, "{}: {error} eps at {sample:?}", function.name());
        }
    }
}

#[test]
fn special_values_follow_c99() {
    use Unary::*;
    let exact = [Negative, Abs, Sign, Floor, Ceil, Round, Trunc, Sqrt].map(Function::Unary);
    for function in functions().into_iter().chain(exact) {
        for float in FLOATS {
            let expanded = Expanded::new(&function.kernel(float));
            let values = special_values(float);
            let seconds =
                if matches!(function, Function::Binary(_)) { &values[..] } else { &[0.0] };
            for (&a, &b) in values.iter().flat_map(|a| seconds.iter().map(move |b| (a, b))) {
                check_special(float, function, a, b, expanded.at(a, b));
            }
        }
    }
}

#[test]
fn a_constant_base_or_exponent_keeps_the_special_cases() {
    for float in FLOATS {
        for constant in special_values(float) {
            let with_operands = |a, b| {
                let pow = Instruction::Binary(Binary::Pow, Value(a), Value(b));
                let body =
                    vec![Instruction::Read(0), Instruction::Constant(constant.to_bits()), pow];
                Expanded::new(&kernel(float, body, 2..3))
            };
            let fixed_exponent = with_operands(0, 1);
            let fixed_base = with_operands(1, 0);
            for x in special_values(float) {
                let pow = Function::Binary(Binary::Pow);
                check_special(float, pow, x, constant, fixed_exponent.at(x, 0.0));
                check_special(float, pow, constant, x, fixed_base.at(x, 0.0));
            }
        }
    }
}

#[test]
fn avx512_changes_no_bit_in_any_binade() {
    let mut random = fastrand::Rng::with_seed(2);
    for function in functions() {
        let expanded = Expanded::new(&function.kernel(Float::F64));
        for exponent in -1074..1024 {
            let a = libm::scalbn(random.f64() * 2.0 - 1.0, exponent);
            let b = (random.f64() - 0.5) * 1520.0;
            for [a, b] in [[a, b / a.abs().ln()], [b, a]] {
                let [portable, wide] = expanded.0.each_ref().map(|body| evaluate(body, &[a, b])[0]);
                assert!(same(portable, wide), "{} at {a:e}, {b:e}", function.name());
            }
        }
    }
}

#[test]
fn sine_and_cosine_keep_their_digits_near_their_zeros() {
    for function in [Unary::Sin, Unary::Cos, Unary::Tan] {
        let single = unary(Float::F32, function);
        for quarters in (1..700_000).step_by(37) {
            let x = round(Float::F32, f64::from(quarters) * FRAC_PI_2);
            check_special(Float::F32, Function::Unary(function), x, 0.0, single(x));
        }
    }
}

#[test]
fn whole_powers_of_whole_numbers_are_exact() {
    for (float, limit) in [(Float::F32, 1u64 << 21), (Float::F64, 1 << 50)] {
        let pow = Expanded::new(&Function::Binary(Binary::Pow).kernel(float));
        for (base, exponent) in (-60i64..60).flat_map(|base| (1..30).map(move |n| (base, n))) {
            if let Some(power) =
                base.checked_pow(exponent).filter(|power| power.unsigned_abs() <= limit)
            {
                assert_eq!(
                    pow.at(base as f64, exponent.into()),
                    power as f64,
                    "{base}**{exponent}"
                );
            }
        }
    }
}

#[test]
fn fmod_is_exact() {
    let mut random = fastrand::Rng::with_seed(4);
    for float in FLOATS {
        let fmod = Expanded::new(&Function::Binary(Binary::Fmod).kernel(float));
        let values = special_values(float);
        let special = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
        let near_multiples = (0..20_000).map(|_| {
            let b = round(float, random.f64() - 0.5);
            (round(float, b * (60.0 * random.f64()).exp2().round()), b)
        });
        for (a, b) in special.chain(near_multiples) {
            assert!(same(fmod.at(a, b), a % b), "{float:?} at {a:e}, {b:e}");
        }
    }
}

#[test]
fn whole_results_are_exact() {
    for float in FLOATS {
        let [log2, log10, exp2, cbrt] =
            [Unary::Log2, Unary::Log10, Unary::Exp2, Unary::Cbrt].map(|f| unary(float, f));
        for k in 0..=10 {
            let whole = f64::from(k);
            assert_eq!(log2(2f64.powi(k)), whole);
            assert_eq!(log10(10f64.powi(k)), whole);
            assert_eq!(exp2(whole), 2f64.powi(k));
            assert_eq!(cbrt(whole.powi(3)), whole);
        }
        for function in [Unary::Exp, Unary::Cos, Unary::Cosh, Unary::Erfc, Unary::Sech2] {
            assert_eq!(unary(float, function)(0.0), 1.0);
        }
        for function in [Unary::Tanh, Unary::HalfTanh, Unary::Sigmoid, Unary::Erf] {
            assert_eq!(unary(float, function)(50.0), 1.0);
        }
    }
}

#[test]
fn gamma_functions_follow_scipy_at_zeros_poles_and_infinity() {
    let arguments = [-2.0, -0.0, 0.0, INFINITY, f64::NAN];
    assert_eq!(unary(Float::F64, Unary::Lgamma)(-INFINITY), -INFINITY);
    let odd = [INFINITY, INFINITY, INFINITY, 0.0, f64::NAN];
    let expected = [
        (Unary::Lgamma, [INFINITY, INFINITY, INFINITY, INFINITY, f64::NAN]),
        (Unary::Polygamma(0), [f64::NAN, INFINITY, -INFINITY, INFINITY, f64::NAN]),
        (Unary::Polygamma(1), odd),
        (Unary::Polygamma(2), odd.map(|value| -value)),
        (Unary::Polygamma(7), odd),
        (Unary::Polygamma(130), odd.map(|value| -value)),
        (Unary::Polygamma(u32::MAX), odd),
    ];
    for float in FLOATS {
        for (function, values) in expected {
            let results = arguments.map(unary(float, function));
            assert!(
                results.iter().zip(values).all(|(&a, b)| same(a, b)),
                "{function:?} {results:?}"
            );
        }
        assert_eq!([1.0, 2.0].map(unary(float, Unary::Lgamma)).map(f64::to_bits), [0, 0]);
    }
}

#[test]
fn padding_and_nan_need_no_rescue() {
    for function in functions() {
        let mut body = expand(&function.kernel(Float::F32), Width::Bits128);
        for op in &mut body.ops {
            if let Op::Rescue { rescuer, .. } = op {
                rescuer.function = |x, _, _| panic!("{x} was rescued");
            }
        }
        evaluate(&body, &[0.0, 0.0]);
        assert!(evaluate(&body, &[f64::NAN; 2])[0].is_nan());
    }
}

#[test]
fn nan_comes_through_maximum_and_minimum() {
    for (function, ordinary) in [(Binary::Maximum, 2.0), (Binary::Minimum, 1.0)] {
        let expanded = Expanded::new(&Function::Binary(function).kernel(Float::F32));
        assert_eq!([expanded.at(1.0, 2.0), expanded.at(2.0, 1.0)], [ordinary; 2]);
        assert!(expanded.at(f64::NAN, 1.0).is_nan() && expanded.at(1.0, f64::NAN).is_nan());
    }
}

#[test]
fn simplification_changes_no_bit() {
    type Meaning = fn(f64, f64) -> f64;
    let arithmetic: [(Binary, Meaning); 4] = [
        (Binary::Add, |a, b| a + b),
        (Binary::Sub, |a, b| a - b),
        (Binary::Mul, |a, b| a * b),
        (Binary::Div, |a, b| a / b),
    ];
    let constants = [0.0, -0.0, 1.0, -1.0, 4.0, 47.0, 2f64.powi(1023), INFINITY, f64::NAN];
    let negative = |index| Instruction::Unary(Unary::Negative, Value(index));
    let mut body = vec![Instruction::Read(0), Instruction::Read(1), negative(0), negative(1)];
    body.extend(constants.map(|constant| Instruction::Constant(constant.to_bits())));
    let mut random = fastrand::Rng::with_seed(3);
    let values = special_values(Float::F64);
    for _ in 0..20_000 {
        let [x, y] = [(); 2].map(|()| values[random.usize(..values.len())]);
        let operands = [&[x, y, -x, -y], &constants[..]].concat();
        let picks = [(); 3].map(|()| Value(random.u32(..13).min(random.u32(..13))));
        let [i, j, k] = picks;
        let [a, b, c] = picks.map(|pick| operands[pick.index()]);
        let (function, meaning) = arithmetic[random.usize(..4)];
        let calls = [
            Instruction::Compare(Comparison::Less, i, j),
            Instruction::Not(Value(13)),
            Instruction::Select(Value(14), j, k),
            Instruction::Binary(function, i, j),
            Instruction::MulAdd(i, j, k),
        ];
        let expanded =
            expand(&kernel(Float::F64, [&body, &calls[..]].concat(), 15..18), Width::Bits128);
        let expected = [if a < b { c } else { b }, meaning(a, b), a.mul_add(b, c)];
        let results = evaluate(&expanded, &[x, y]);
        assert!(results.iter().zip(expected).all(|(&a, b)| same(a, b)), "{calls:?} at {x}, {y}");
    }
}

/// How many operations other than reads and constants a kernel takes, with `slow` for each
/// division or root.
fn operations(kernel: &Kernel, slow: usize) -> usize {
    let weight = |op: &Op| match op {
        Op::Read(_) | Op::Constant(_) => 0,
        Op::Div(..) | Op::Sqrt(_) => slow,
        _ => 1,
    };
    expand(kernel, Width::Bits512).ops.iter().map(weight).sum()
}

#[test]
fn related_functions_share_their_work() {
    use Unary::*;
    // Each pair is applied to x and -x; the number is what the second may add to the first.
    let pairs = [
        (Tanh, Sech2, 4),
        (Sigmoid, Sigmoid, 2),
        (Sigmoid, SigmoidSlope, 1),
        (Softplus, Softplus, 3),
        (LogSigmoid, Softplus, 3),
        (Erfc, Gaussian, 0),
        (Erfc, Erfc, 2),
    ];
    let same_argument = [(Sin, Cos, 4), (Exp, Expm1, 5), (Cbrt, Rcbrt, 8)];
    for (argument, pairs) in [(1, &pairs[..]), (0, &same_argument)] {
        for &(first, second, extra) in pairs {
            let calls = [(Negative, 0), (first, 0), (second, argument)];
            let calls = calls.map(|(function, index)| Instruction::Unary(function, Value(index)));
            let body = [&[Instruction::Read(0)], &calls[..]].concat();
            let count = |results| operations(&kernel(Float::F32, body.clone(), results), 1);
            assert!(count(2..4) <= count(2..3) + extra, "{first:?} and {second:?}");
        }
    }
}

#[test]
fn powers_of_one_base_share_its_logarithm() {
    // A derivative adds 0 to the base, to clear a -0.
    let body = vec![
        Instruction::Read(0),
        Instruction::Read(1),
        Instruction::Constant(0),
        Instruction::Binary(Binary::Add, Value(2), Value(0)),
        Instruction::Binary(Binary::Sub, Value(1), Value(0)),
        Instruction::Binary(Binary::Pow, Value(3), Value(4)),
        Instruction::Binary(Binary::Pow, Value(0), Value(1)),
    ];
    let both = Expanded::new(&kernel(Float::F64, body, 5..7));
    for body in &both.0 {
        assert_eq!(body.ops.iter().filter(|op| matches!(op, Op::Div(..))).count(), 1);
        assert_eq!(evaluate(body, &[-0.0, -1.0]), [INFINITY, -INFINITY]);
        assert_eq!(evaluate(body, &[-2.0, 3.0]), [-32.0, -8.0]);
    }
}

#[test]
fn costs_are_within_a_third_of_the_counts() {
    let families = [Unary::Erfcx, Unary::Sinc, Unary::I0e, Unary::I1e];
    let derivatives = [1, 2, 4, 8, 33, 128, 400].map(|order| families.map(|it| it(order)));
    let derivatives = derivatives.into_iter().flatten().map(Function::Unary);
    let functions = functions().into_iter().chain(derivatives);
    for (function, float) in functions.flat_map(|f| FLOATS.map(|float| (f, float))) {
        let kernel = function.kernel(float);
        let estimate = cost(&kernel.body[2], float) as usize;
        let count = operations(&kernel, 6);
        assert!(3 * estimate.abs_diff(count) <= count, "{}: {estimate}, {count}", function.name());
    }
}
