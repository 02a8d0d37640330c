//! The interface on whole kernels: the verifier, the printer, the dumps and the limits.

use gradfuse_jit::ir::Instruction::{self, *};
use gradfuse_jit::ir::{self, Comparison, Float, Fold, Kernel, Layout, Sink, Value, Write};
use gradfuse_jit::{Error, Width, clif, compile, compile_baseline, math};

use crate::oracle::check;
use crate::widths;

fn kernel(reads: usize, body: Vec<Instruction>, writes: &[(u32, Sink)]) -> Kernel {
    let writes = writes.iter().map(|&(value, sink)| Write { value: Value(value), sink }).collect();
    Kernel { float: Float::F32, reads: vec![Layout::Contiguous; reads], body, writes }
}

fn example() -> Kernel {
    let body = vec![
        Read(0),
        Read(1),
        Binary(ir::Binary::Mul, Value(0), Value(0)),
        Unary(ir::Unary::Negative, Value(2)),
        Binary(ir::Binary::Mul, Value(3), Value(1)),
        Constant(0.1_f64.to_bits()),
        Binary(ir::Binary::Div, Value(4), Value(5)),
    ];
    let along = Sink::FoldRow(Fold::Sum);
    let down = Sink::Accumulate(Fold::Max);
    kernel(2, body, &[(4, Sink::Store), (6, along), (2, down), (0, Sink::Store)])
}

#[test]
fn a_listing_uses_the_users_names() {
    let names = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
    let square = |value| (value == Value(2)).then(|| "square".to_string());
    assert_eq!(
        example().listing(&names("gx ograd"), &names("out total peak copy"), &square),
        "  square = mul gx, gx
  %0 = neg square
  out = mul %0, ograd
  %1 = div out, 0.1
  total = sum %1 along the row
  peak = max peak, square
  copy = gx
"
    );
}

#[test]
fn a_malformed_kernel_is_refused_with_its_fault() {
    let less = Compare(Comparison::Less, Value(0), Value(0));
    for (body, write, fault) in [
        (vec![Read(1)], 0, "instruction 0 uses read 1 of 1"),
        (vec![Not(Value(0))], 0, "instruction 0 uses value 0, which does not stand before it"),
        (vec![Read(0), Not(Value(0))], 0, "instruction 1 needs a mask, but value 0 is a number"),
        (vec![Read(0), less], 1, "write 0 needs a number, but value 1 is a mask"),
        (vec![Read(0)], 1, "write 0 uses value 1, which does not stand before it"),
    ] {
        let result = compile(&kernel(1, body, &[(write, Sink::Store)]), Width::best());
        assert_eq!(result.unwrap_err(), Error::Malformed(fault.into()));
    }
}

#[test]
fn dead_code_is_left_out() {
    let quotient = Binary(ir::Binary::Div, Value(0), Value(1));
    let body = vec![Read(0), Read(1), quotient, Unary(ir::Unary::Sqrt, Value(2))];
    let text = clif(&kernel(2, body, &[(2, Sink::Store)])).unwrap();
    assert!(text.contains("fdiv") && !text.contains("sqrt"), "{text}");
}

#[test]
fn dumps_show_vector_code_and_no_addresses() {
    assert!(clif(&example()).unwrap().contains("f32x4"));
    for width in widths() {
        let [first, second] = [(); 2].map(|()| compile(&example(), width).unwrap());
        let text = first.disassemble();
        assert_eq!(text, second.disassemble());
        if cfg!(target_arch = "x86_64") {
            let register = ["xmm", "ymm", "zmm"][width as usize];
            assert!(text.contains(&format!("divps {register}")), "{text}");
            assert!(text.contains("ret\n") && !text.contains("(bad)"), "{text}");
        }
    }
}

/// A chain, and then the chain unwound: each link is live until the way back.
fn there_and_back(links: u32) -> Kernel {
    let mut body = vec![Read(0)];
    body.extend((0..links).map(|link| Binary(ir::Binary::Add, Value(link), Value(0))));
    body.extend(
        (0..links).map(|i| Binary(ir::Binary::Sub, Value(links - 1 - i), Value(links + i))),
    );
    kernel(1, body, &[(2 * links, Sink::Store)])
}

#[test]
fn a_frame_that_could_overflow_a_small_stack_is_refused() {
    let result = compile(&there_and_back(8500), Width::best());
    assert!(matches!(result, Err(Error::Frame(_))), "{result:?}");
}

#[test]
fn thousands_of_live_values_still_fit_a_small_stack() {
    let kernel = there_and_back(3000);
    for width in widths() {
        let body = math::expand(&kernel, Width::Bits128);
        let code = compile(&kernel, width).unwrap();
        let thread = std::thread::Builder::new().stack_size(192 << 10);
        thread.spawn(move || check(&body, &code, 1, 19, "chain")).unwrap().join().unwrap();
    }
}

/// A step that takes each of twenty carries through a long chain of functions. The carries outnumber the
/// registers, and a function has many temporaries for each value of the kernel.
fn long_step(float: Float, links: u32, link: impl Fn(u32) -> Instruction) -> Kernel {
    let carries = 20;
    let body = (0..carries).map(Read).chain((0..links).map(link)).collect();
    let held = |carry| (links + (carry + 1) % carries, Sink::Hold(carry));
    let writes: Vec<_> = (0..carries).map(held).collect();
    Kernel { float, reads: vec![Layout::Held; carries as usize], ..kernel(0, body, &writes) }
}

#[test]
fn a_frame_does_not_grow_with_the_length_of_a_step() {
    let power = |link| Binary(ir::Binary::Pow, Value(link), Value(link + 1));
    let kernel = long_step(Float::F64, 1500, power);
    let code = compile(&kernel, Width::Bits128).unwrap();
    check(&math::expand(&kernel, Width::Bits128), &code, 3, 2, "powers");
}

#[test]
fn a_frame_does_not_grow_with_the_calls_that_stand_in_for_fma() {
    for (float, lanes) in [(Float::F32, 4), (Float::F64, 2)] {
        let kernel = long_step(float, 600, |link| Unary(ir::Unary::Sin, Value(link)));
        let body = math::expand(&kernel, Width::Bits128);
        check(&body, &compile_baseline(&body).unwrap(), 3, lanes, &format!("{float:?}"));
    }
}

#[test]
fn a_kernel_too_large_for_the_usual_register_allocator_is_right() {
    let mut body = vec![Read(0), Read(1)];
    for link in 1..6000 {
        let function = [ir::Binary::Add, ir::Binary::Maximum, ir::Binary::Sub][link as usize % 3];
        body.push(Binary(function, Value(link), Value(link / 2)));
    }
    let kernel = kernel(2, body, &[(6000, Sink::Store), (3000, Sink::FoldRow(Fold::Min))]);
    let code = compile(&kernel, Width::Bits128).unwrap();
    check(&math::expand(&kernel, Width::Bits128), &code, 2, 7, "recurrence");
}

#[test]
fn functions_have_the_same_bits_at_every_width() {
    use ir::Unary::*;
    let mut body = vec![Read(0), Read(1), Constant(1e30_f64.to_bits())];
    // The sine of a huge argument takes the slow path.
    body.extend([Binary(ir::Binary::Mul, Value(0), Value(2)), Unary(Sin, Value(3))]);
    body.push(Binary(ir::Binary::Pow, Value(0), Value(1)));
    body.extend([Exp, Log, Tan, Tanh, Erfc, Cbrt, Lgamma].map(|it| Unary(it, Value(1))));
    let writes: Vec<_> = (4..body.len() as u32).map(|value| (value, Sink::Store)).collect();
    for float in crate::FLOATS {
        let kernel = Kernel { float, ..kernel(2, body.clone(), &writes) };
        for width in widths() {
            let code = compile(&kernel, width).unwrap();
            check(&math::expand(&kernel, Width::Bits128), &code, 3, 101, &format!("{width:?}"));
        }
    }
}
