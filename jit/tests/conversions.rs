//! Compiled arithmetic on wholes, and roundings to narrower types, against plain Rust.

use fastrand::Rng;
use gradfuse_jit::ir::{Binary, Float, Instruction, Kernel, Layout, Sink, Unary, Value, Write};
use gradfuse_jit::{Operand, Width, compile};
use half::{bf16, f16};

const READS: [Instruction; 2] = [Instruction::Read(0), Instruction::Read(1)];

fn kernel(float: Float, [a, b]: [Instruction; 2], call: Instruction) -> Kernel {
    let writes = vec![Write { value: Value(2), sink: Sink::Store }];
    Kernel { float, reads: vec![Layout::Contiguous; 2], body: vec![a, b, call], writes }
}

fn unary(float: Float, function: Unary) -> Kernel {
    kernel(float, READS, Instruction::Unary(function, Value(0)))
}

fn binary(float: Float, function: Binary, operands: [Instruction; 2]) -> Kernel {
    kernel(float, operands, Instruction::Binary(function, Value(0), Value(1)))
}

/// Asserts that every width gives `meaning` of each pair. `T` holds the bits of the kernel's type.
fn check<T>(kernel: &Kernel, pairs: &[(T, T)], meaning: impl Fn(T, T) -> T)
where
    T: Copy + PartialEq + std::fmt::Debug,
{
    assert_eq!(size_of::<T>(), kernel.float.bytes());
    let widths = [Width::Bits128, Width::Bits256, Width::Bits512];
    for width in widths.into_iter().filter(|width| width.is_available()) {
        let (a, b): (Vec<T>, Vec<T>) = pairs.iter().copied().unzip();
        let mut arrays = [a.clone(), b, a];
        let operand =
            |array: &mut Vec<T>| Operand { pointer: array.as_mut_ptr().cast(), row_stride: 0 };
        let mut operands = arrays.each_mut().map(operand);
        let code = compile(kernel, width).unwrap();
        // SAFETY: the kernel has two contiguous reads and one store, and each has an array of its
        // own with one element of the right size for each column.
        unsafe { code.call(operands.as_mut_ptr(), 1, pairs.len()) };
        for (&(a, b), &result) in pairs.iter().zip(&arrays[2]) {
            assert_eq!(result, meaning(a, b), "{:?} of {a:?}, {b:?} at {width:?}", kernel.body);
        }
    }
}

fn bits(x: f64) -> i64 {
    x.to_bits().cast_signed()
}

fn number(bits: i64) -> f64 {
    f64::from_bits(bits.cast_unsigned())
}

/// Wholes next to the ends of limbs and of the range, and those that look like special numbers.
fn edges() -> Vec<i64> {
    let powers = [1, 22, 31, 32, 44, 52, 53, 62, 63].map(|power| 1i64 << power);
    let centres = powers.into_iter().chain([0, bits(1.0), bits(f64::INFINITY), bits(f64::NAN)]);
    let near = centres.flat_map(|centre| [-1, 0, 1].map(|step| centre.wrapping_add(step)));
    near.flat_map(|whole| [whole, whole.wrapping_neg()]).collect()
}

fn pairs() -> Vec<(i64, i64)> {
    let mut random = Rng::with_seed(0);
    let mut draw = || random.i64(..) >> random.u32(..64);
    let mut pairs: Vec<_> =
        edges().into_iter().flat_map(|a| edges().into_iter().map(move |b| (a, b))).collect();
    for _ in 0..50_000 {
        let [a, b] = [draw(), draw()];
        let multiple = a.wrapping_sub(a.checked_rem(b).unwrap_or(0));
        pairs.extend([a, multiple, multiple.wrapping_sub(1)].map(|a| (a, b)));
    }
    pairs
}

fn floor_divide(a: i64, b: i64) -> i64 {
    let dividend = i128::from(a) * i128::from(b.signum());
    dividend.checked_div_euclid(i128::from(b).abs()).unwrap_or(0) as i64
}

type Meaning = fn(i64, i64) -> i64;

const ARITHMETIC: [(Binary, Meaning); 5] = [
    (Binary::WholeAdd, i64::wrapping_add),
    (Binary::WholeSub, i64::wrapping_sub),
    (Binary::WholeMul, i64::wrapping_mul),
    (Binary::WholeFloorDiv, floor_divide),
    (Binary::WholeOrder, |a, b| bits((a.cmp(&b) as i8).into())),
];

#[test]
fn arithmetic_on_wholes_is_exact() {
    let pairs = pairs();
    for (function, meaning) in ARITHMETIC {
        check(&binary(Float::F64, function, READS), &pairs, meaning);
    }
}

#[test]
fn constant_wholes_keep_their_bits() {
    let pairs: Vec<_> = edges().into_iter().map(|whole| (whole, whole)).collect();
    for (function, meaning) in ARITHMETIC {
        for whole in edges() {
            let [read, fixed] = [READS[0], Instruction::Constant(whole.cast_unsigned())];
            let with = |operands| binary(Float::F64, function, operands);
            check(&with([read, fixed]), &pairs, |a, _| meaning(a, whole));
            check(&with([fixed, read]), &pairs, |a, _| meaning(whole, a));
            check(&with([fixed, fixed]), &pairs, |_, _| meaning(whole, whole));
        }
    }
}

#[test]
fn wholes_convert_both_ways() {
    let mut pairs = pairs();
    check(&unary(Float::F64, Unary::FromWhole), &pairs, |a, _| bits(a as f64));
    let numbers = pairs.clone().into_iter().flat_map(|(a, _)| [a as f64, a as f64 / 7.0]);
    pairs.extend(numbers.map(|x| (bits(x), 0)));
    let truncate = |x: f64| if x.abs() < 2f64.powi(63) { x as i64 } else { i64::MIN };
    check(&unary(Float::F64, Unary::ToWhole), &pairs, |a, _| truncate(number(a)));
}

#[test]
fn an_f32_kernel_has_no_wholes() {
    for function in [Unary::ToWhole, Unary::FromWhole] {
        assert!(unary(Float::F32, function).verify().is_err());
    }
    for (function, _) in ARITHMETIC {
        assert!(binary(Float::F32, function, READS).verify().is_err());
    }
}

type Narrowing = fn(f32) -> f32;

const NARROWINGS: [(Unary, Narrowing); 2] = [
    (Unary::ToHalf, |x| f16::from_f32(x).to_f32()),
    (Unary::ToBrain, |x| bf16::from_f32(x).to_f32()),
];

/// Every value and every tie of the 16-bit types.
fn coarse_singles() -> impl Iterator<Item = f32> {
    (0..1 << 20).map(|bits| f32::from_bits(bits << 12)).filter(|x| !x.is_nan())
}

#[test]
fn singles_round_to_the_nearest_narrow_value() {
    let near = coarse_singles().flat_map(|x| [x.next_down(), x, x.next_up()]);
    let pairs: Vec<_> = near.map(|x| (x.to_bits(), 0)).collect();
    let identities: [(Unary, Narrowing); 2] = [(Unary::ToSingle, |x| x), (Unary::ToDouble, |x| x)];
    for (function, meaning) in NARROWINGS.into_iter().chain(identities) {
        check(&unary(Float::F32, function), &pairs, |a, _| meaning(f32::from_bits(a)).to_bits());
    }
}

/// `x` rounded to odd, after which rounding to fewer digits is as if done once.
fn sticky_single(x: f64) -> f32 {
    let nearest = x as f32;
    match f64::from(nearest) {
        rounded if rounded == x || nearest.to_bits() & 1 == 1 => nearest,
        rounded if rounded < x => nearest.next_up(),
        _ => nearest.next_down(),
    }
}

#[test]
fn doubles_round_once() {
    let mut random = Rng::with_seed(1);
    let fine = (0..200_000).map(|_| libm::scalbn(random.i32(..).into(), random.i32(-190..110)));
    let centres = coarse_singles().map(f64::from).chain(fine);
    let near = centres.flat_map(|x| [x.next_down(), x, x.next_up()]);
    let pairs: Vec<_> = near.map(|x| (bits(x), 0)).collect();
    for (function, meaning) in NARROWINGS {
        let narrow = |a, _| bits(meaning(sticky_single(number(a))).into());
        check(&unary(Float::F64, function), &pairs, narrow);
    }
    check(&unary(Float::F64, Unary::ToSingle), &pairs, |a, _| bits((number(a) as f32).into()));
    check(&unary(Float::F64, Unary::ToDouble), &pairs, |a, _| a);
}

#[test]
fn every_nan_stays_one() {
    for float in [Float::F32, Float::F64] {
        for function in [Unary::ToSingle, Unary::ToHalf, Unary::ToBrain] {
            let body = gradfuse_jit::math::expand(&unary(float, function), Width::Bits128);
            for nan in [f64::NAN, number(-1), number(i64::MAX), number(bits(f64::INFINITY) + 1)] {
                assert!(gradfuse_jit::lanes::interpret::evaluate(&body, &[nan, 0.0])[0].is_nan());
            }
        }
    }
}
