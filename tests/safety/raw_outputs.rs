//! Outputs in foreign memory are refused, before anything is written, if they overlap or are misaligned.

use gradfuse::{ErrorKind, Input, Output, Program, Result};

/// A start in bytes, and a stride in elements.
type Place = (usize, isize);

/// Runs `a = x + 1; b = x * 2` on three vectors of four, placed in one buffer of 0, 1, 2, …
fn call(x: Place, a: Place, b: Place) -> (Result<()>, Vec<f64>) {
    let mut prepared = Program::parse("a = x + 1; b = x * 2; return a, b").unwrap().prepare();
    let mut run = |x: Place, a: Place, b: Place| {
        let mut buffer: Vec<f64> = (0..24).map(f64::from).collect();
        let start = buffer.as_mut_ptr();
        // SAFETY: every place lies in the buffer, which nothing but the call uses.
        let result = unsafe {
            let output = |(at, stride)| Output::from_raw_parts(start.byte_add(at), &[4], &[stride]);
            let input = Input::from_raw_parts(start.byte_add(x.0), &[4], &[x.1]);
            prepared.run([("x", input)], [("a", output(a)), ("b", output(b))])
        };
        (result, buffer)
    };
    // Having a plan for these shapes must not let a later call skip the checks.
    run((0, 1), (32, 1), (64, 1)).0.unwrap();
    run(x, a, b)
}

#[test]
fn overlapping_and_misaligned_outputs_are_refused() {
    let faults = [
        ((0, 1), (0, 1), (64, 1), "`a` overlaps the input `x`"),
        ((0, 1), (32, 1), (24, 4), "`b` overlaps the input `x`"),
        ((4, 1), (32, 1), (64, 1), "`a` overlaps the input `x`"),
        ((0, 1), (48, -1), (64, 1), "`a` overlaps the input `x`"),
        ((0, 1), (32, 1), (56, 1), "`b` overlaps the output `a`"),
        ((0, 1), (32, 0), (64, 1), "`a` overlaps itself"),
        ((0, 1), (32, 1), (68, 1), "`b` is not aligned"),
    ];
    for (x, a, b, message) in faults {
        let (result, buffer) = call(x, a, b);
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Argument);
        assert!(error.message().contains(message), "{error}");
        assert!(buffer.into_iter().eq((0..24).map(f64::from)), "wrote although {message}");
    }
}

#[test]
fn interleaved_arrays_that_share_no_byte_are_accepted() {
    let (result, buffer) = call((0, 3), (8, 3), (16, 3));
    result.unwrap();
    assert_eq!(buffer[..13], [0.0, 1.0, 0.0, 3.0, 4.0, 6.0, 6.0, 7.0, 12.0, 9.0, 10.0, 18.0, 12.0]);
}

#[test]
fn one_overlap_is_found_among_a_thousand_arrays() {
    const COUNT: usize = 1000;
    let names = |letter: char| Vec::from_iter((0..COUNT).map(|k| format!("{letter}{k}")));
    let [xs, ys] = ['x', 'y'].map(names);
    let lines: String = (0..COUNT).map(|k| format!("y{k} = x{k} + 1\n")).collect();
    let program = Program::parse(&format!("{lines}return {}", ys.join(", "))).unwrap();
    let mut buffer = vec![1.0f64; 2 * COUNT];
    let start = buffer.as_mut_ptr();
    // SAFETY: every place lies in the buffer, which nothing but the call uses.
    let run = |place_of_output: fn(usize) -> usize| unsafe {
        let input = |k: usize| (&*xs[k], Input::from_raw_parts(start.add(2 * k), &[1], &[1]));
        let output =
            |k: usize| (&*ys[k], Output::from_raw_parts(start.add(place_of_output(k)), &[1], &[1]));
        program
            .run_into(Vec::from_iter((0..COUNT).map(input)), Vec::from_iter((0..COUNT).map(output)))
    };
    let error = run(|k| if k == 700 { 6 } else { 2 * k + 1 }).unwrap_err();
    assert!(error.message().contains("`y700` overlaps the input `x3`"), "{error}");
    run(|k| 2 * k + 1).unwrap();
    assert_eq!(buffer, [1.0, 2.0].repeat(COUNT));
}

#[test]
fn a_prepared_call_checks_each_new_placing_of_its_arrays() {
    let mut prepared = Program::parse("a = x + 1; b = 2 * x; return a, b").unwrap().prepare();
    let mut memory = [0f64; 12];
    let start = memory.as_mut_ptr();
    // SAFETY: each array lies inside `memory`, which nothing else uses.
    let mut call = |x: Option<usize>, starts: [usize; 2]| unsafe {
        let x = x.map_or(Input::placeholder::<f64>(&[3]), |x| {
            Input::from_raw_parts(start.add(x), &[3], &[1])
        });
        prepared
            .run_by_position(
                &[x],
                &mut starts.map(|at| Output::from_raw_parts(start.add(at), &[3], &[1])),
            )
            .is_ok()
    };
    assert!(!call(None, [0, 3]));
    for (x, a, b) in ndarray::indices((10, 10, 10)) {
        let are_apart =
            [(x, a), (x, b), (a, b)].iter().all(|(one, other)| one.abs_diff(*other) >= 3);
        assert_eq!(call(Some(x), [a, b]), are_apart, "{x}, {a}, {b}");
    }
}
