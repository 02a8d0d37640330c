//! Loops against known values, and what they refuse.

use gradfuse::{DType, ErrorKind, Program, inputs};
use ndarray::{Array1, Array2};

use crate::common::*;

#[test]
fn a_loop_with_no_steps_changes_nothing() {
    let text = "y = x**3; path = []\nfor r in data[:0]:\n  y = y * r\n  path.append(y)
        \nreturn y, grad(y, x), stack(path)";
    let case = Case::new(text).input("x", [2.0]).input("data", [1.0, 2.0]);
    case.exactly("y", [8.0])
        .exactly("grad(y, x)", [12.0])
        .exactly("stack(path)", Array2::zeros((0, 1)))
        .holds();
}

#[test]
fn nothing_needs_to_fit_in_a_body_that_never_runs() {
    let bodies = [
        "s += sum(x[t + 1] - x[t - 3])",
        "y[t + 1] = y[t] + x[t]",
        "for k in range(2): s = s + sum(x[t - k:t - k + 2] @ ones(7))",
        "z = x[t + 5]; s = s + sum(grad(z * z, z))",
    ];
    for (body, rows) in bodies.into_iter().flat_map(|body| [(body, 0), (body, 1)]) {
        let text = format!(
            "s = 2; y = x * x\nfor t in range(len(x) - 1):\n  {body}\nreturn s, grad(y, x)"
        );
        let case = Case::new(&text).input("x", Array2::ones((rows, 3)));
        case.exactly("s", 2.0).exactly("grad(y, x)", Array2::from_elem((rows, 3), 2.0)).holds();
    }
    let text = "path = [x[0]]\nfor t in range(len(x) - 1):\n  path.append(x[t + 1])\nstack(path)";
    Case::new(text).input("x", Array2::ones((1, 3))).exactly("out", Array2::ones((1, 3))).holds();
}

#[test]
fn a_value_grows_only_as_far_as_the_steps_take_it() {
    let chain = "a = b = c = 1\nfor _ in STEPS:\n  z = 2 * c; a = b; b = c; c = c * x";
    let dipping = "a = x; b = 1\nfor _ in STEPS:\n  z = 2 * a; a = b; b = b * x";
    let nested = "a = b = z = 1\nfor _ in STEPS:\n  c = 1\n  for _ in STEPS:\n    z = c + a; c = c * x\n  a = b; b = z";
    for (text, listed) in [chain, dipping, nested]
        .into_iter()
        .flat_map(|it| ["0", "0, 1", "0, 1, 2", "0, 1, 2, 3"].map(|listed| (it, listed)))
    {
        let counters = [format!("range({})", listed.split(',').count()), format!("[{listed}]")];
        let [looped, written] = counters.map(|steps| {
            let text = text.replace("STEPS", &steps) + "\nreturn a, b, z, grad(sum(a) + sum(z), x)";
            Case::new(&text).input("x", [1.0, 2.0])
        });
        looped.assert_agrees_with(&written);
    }
}

#[test]
fn a_mask_that_starts_as_a_constant_is_one_in_every_step() {
    for start in ["zeros(4, dtype=bool)", "full(4, False)", "s < 0"] {
        let text = format!(
            "s = full(4, 100); dead = {start}\nfor z in x:\n  s = s + z\n  s[dead] = 0\n  dead = dead | (s < 95)\ns"
        );
        let x = ndarray::array![[1.0, 1.0, 1.0, -9.0], [1.0, 1.0, 1.0, 1.0]];
        Case::new(&text).input("x", x).exactly("out", [102.0, 102.0, 102.0, 0.0]).holds();
    }
}

#[test]
fn what_an_inner_loop_does_not_assign_is_carried_by_the_outer_one() {
    let text = "q = 1; s = 0\nfor t in range(3):\n  for _ in range(2):\n    for r in x: q = r\n  s += q\n  q = a
        \nreturn s, grad(s, a)";
    let case = |x: Array1<f64>| Case::new(text).input("a", 5.0).input("x", x);
    case(Array1::zeros(0)).exactly("s", 11.0).exactly("grad(s, a)", 2.0).holds();
    case(Array1::ones(2)).exactly("s", 3.0).exactly("grad(s, a)", 0.0).holds();

    // Neither loop reads what the other has left in `r`.
    let again = "s = 1\nfor r in x[:0]: s += r\nfor t in range(2):\n  for r in x: s += r\n  for r in x[:0]: s += r\ns";
    Case::new(again).input("x", [1.0, 2.0]).exactly("out", 7.0).holds();

    // A name that is only used again may have any shape.
    let reused =
        "z = x; s = 0\nfor t in range(3):\n  for r in x: z = ones(5) * r\n  s += sum(z)\ns";
    Case::new(reused).input("x", [1.0, 2.0]).exactly("out", 30.0).holds();
}

#[test]
fn a_wide_carry_does_not_widen_the_others() {
    for wide in ["k = 3 * k + 1", "k = astype(k, float64) / 3"] {
        let text = format!(
            "k = 1; s = x; p = []\nfor r in x:\n  {wide}; s = s * r * (k > 0); p.append(s)\nreturn s, stack(p)"
        );
        let outputs = Program::parse(&text).unwrap().run(inputs! { "x" => &[1f32, 2.0] }).unwrap();
        assert_eq!(outputs.get::<&[f32]>("s").unwrap(), [2.0, 4.0]);
        assert_eq!(outputs.get::<&[f32]>("stack(p)").unwrap(), [1.0, 2.0, 2.0, 4.0]);
    }
}

#[test]
fn zip_ends_with_the_shortest_and_range_counts_in_steps() {
    let text = "y = 0\nfor a, b, t in zip(x, x[1:], range(9, 0, -3)):\n  y = 10 * y + (b - a) * t\nreturn y, t";
    Case::new(text)
        .input("x", [0.0, 1.0, 2.0, 4.0, 8.0])
        .exactly("y", 966.0)
        .exactly("t", 3.0)
        .holds();
}

#[test]
fn a_loop_over_a_list_takes_items_of_any_shape() {
    let text = "h = x\nfor w in [ones((2, 3)), 2 * ones((3, 1))]:\n  h = h @ w\nreturn h";
    Case::new(text).input("x", [1.0, 2.0]).exactly("h", [18.0]).holds();
}

#[test]
fn whole_numbers_that_are_carried_stay_exact() {
    // A congruential generator, whose products f32 cannot hold.
    let text =
        "k = 12345; draws = []\nfor _ in range(4):\n  k = (k * 1103515245 + 12345) % 2147483648
        \n  draws.append(astype(k, int64))\nreturn stack(draws), x[k % 3]";
    let next = |k: &i64| Some((k * 1103515245 + 12345) % 2147483648);
    let expected = Vec::from_iter(std::iter::successors(Some(12345), next).skip(1).take(4));
    for options in setups() {
        let program = Program::parse(text).unwrap().with_options(options).unwrap();
        let outputs = program.run(inputs! { "x" => &[0f32, 1.0, 2.0] }).unwrap();
        assert_eq!(outputs.get::<&[i64]>("stack(draws)").unwrap(), expected);
        assert_eq!(outputs.get::<f32>("x[k % 3]").unwrap(), (expected[3] % 3) as f32);
    }
}

#[test]
fn a_carry_that_is_cast_to_f64_keeps_its_digits_in_an_f32_call() {
    let text = "s = astype(0, float64)\nfor r in x:\n  s = s + r * astype(w, float64)\nreturn s, grad(s, w)";
    for options in setups() {
        let program = Program::parse(text).unwrap().with_options(options).unwrap();
        let outputs = program.run(inputs! { "x" => &[1e8f32, 1.0, -1e8], "w" => &[1f32] }).unwrap();
        assert_eq!(outputs.get::<&[f64]>("s").unwrap(), [1.0]);
        assert_eq!(outputs.get::<&[f32]>("grad(s, w)").unwrap(), [1.0]);
    }
}

#[test]
fn a_branch_that_is_left_out_adds_exactly_zero() {
    // The root of the first element is NaN in every step, and that of the second has no slope.
    let around = "s = x\nfor _ in range(3):\n  s = sqrt(s) * w\ny = where(x > 0, s, x * x * w)";
    let across =
        "y = x\nfor _ in range(2):\n  y = sqrt(maximum(y, 0)) * w\n  y = where(x > 0, y, 0)";
    let earlier = "y = maximum(x, 0) * w\nfor _ in range(2):\n  y = sqrt(y)";
    for text in [around, across, earlier] {
        let orders = "return grad(y, x), grad(grad(y, x), x), grad(sum(y), w), grad(sum(grad(sum(y)**2, w)), w)";
        // Many directions take the reverse pass.
        for text in [
            format!("{text}\n{orders}"),
            format!("w = sum(v)\n{text}\n{}", orders.replace(", w)", ", v)")),
        ] {
            let looped = Case::new(&text).input("x", [-1.0, -2.0, 4.0]).input("w", 1.0);
            let looped = looped.input("v", Array1::from_elem(16, 1.0 / 16.0));
            let listed = text.replace("range(3)", "[0, 1, 2]").replace("range(2)", "[0, 1]");
            let expected = looped.with_text(&listed).run(&reference(), DType::F64);
            assert!(expected.values().flatten().all(|it| it.is_finite()), "{text}");
            looped.assert_agrees_with(&looped.with_text(&listed));
        }
    }
}

#[test]
fn a_zero_that_can_vary_does_not_hide_an_infinite_slope() {
    // This is `cos(sqrt(x))`, whose slope at 0 is -0.5. NaN says that it was not found, and 0 would be wrong.
    let text =
        "y = sum(x)\nfor t in range(2):\n  y = where(t == 0, sqrt(y), cos(y))\nreturn grad(y, x)";
    for count in [1, 16] {
        let case = Case::new(text).input("x", Array1::zeros(count));
        case.exactly("grad(y, x)", Array1::from_elem(count, NAN)).holds();
    }
}

#[test]
fn what_a_loop_cannot_do_is_refused_at_its_line() {
    use ErrorKind::{Index, Limit, Program as Text, Shape};
    let deep =
        String::from_iter((0..13).map(|depth| format!("{}for _ in x:\n", " ".repeat(depth))));
    #[rustfmt::skip]
    let refusals = [
        ("y = x\nfor r in x:\n  y = concat([y, y])\ny", Shape, 3, "`y` has the shape [3] at the start of a step, and [6]"),
        ("y = x\nfor r in x:\n  y = sum(y)\ny", Shape, 3, "and [] at its end"),
        ("for r in x[0]:\n  y = r\ny", Shape, 1, "no axes"),
        ("for r in x[:0]:\n  y = r\ny", Shape, 2, "no steps"),
        ("y = 0\nfor t in range(4):\n  y = y + x[t]\ny", Index, 3, "is 3, which is out of range"),
        ("y = x\nfor t in range(2**32):\n  y = y * y\ny", Limit, 2, "4294967295 steps"),
        ("y = x\nfor r in x:\n  y = y + grad(sin(y * x), x)\ny", Text, 3, "in another step"),
        ("a = x; e = x\nfor r in x:\n  a = a - grad(e, a)\n  e = a * a\na", Text, 3, "in another step"),
        ("a = x\nfor r in x:\n  a = a * r\n  e = a * a\ngrad(e, a)", Text, 5, "in another step"),
        ("p = [x]\nfor r in x:\n  p.append(p[-1] * r)\nstack(p)", Text, 3, "cannot be read in the loop"),
        ("p = []\nfor r in x:\n  p.append(r)\n  p = []\nstack(p)", Text, 3, "both add to a list and replace"),
        ("p = x\nfor r in x:\n  p.append(r)\np", Text, 3, "expected a list"),
        ("f = sin; y = x\nfor r in x:\n  y = f(y)\n  f = cos\ny", Text, 4, "cannot change a function"),
        ("y = x\nfor r in x:\ny = r", Text, 2, "no body"),
        ("y = x\nfor r in x:\n    y = y * r\n  y = r\ny", Text, 4, "neither in its loop nor after it"),
        ("y = x\nfor r in x:\n  y = y * r", Text, 2, "ends without an output"),
        ("y = x\nfor r in x:\n  break\ny", Text, 3, "cannot hold `break`"),
        ("def f(a):\n  for r in a:\n    return r\nf(x)", Text, 3, "cannot hold `return`"),
        ("y = x; m = x > 9\nfor r in x:\n  y[m] = r\n  m = argsort(y)\ny", Text, 3, "a mask in some steps"),
        ("k = zeros(2, int)\nfor r in x:\n  k[0] = r\n  k = k * 2\nk", Text, 3, "in some steps"),
        ("y = 0\nfor t in range(3):\n  y = y + sum(x[t - 1:t])\ny", Shape, 3, "stay inside"),
        ("y = eye(3)\nfor t in range(2):\n  y[t:t + 2, t:t + 2] = x[t]\ny", Shape, 3, "beside another"),
        ("y = 0\nfor t in range(3):\n  y = y + sum(x[:t])\ny", Text, 3, "part of a slice"),
        ("p = 1; q = x\nfor r in x:\n  p, q = q, p\np", Shape, 3, "and [] at its end"),
        ("y = x\nwhile y:\n  y = y - 1\ny", Text, 2, "no `while`"),
        ("y = [r for r in x]", Text, 1, "cannot stand in an expression"),
        (&deep, Limit, 13, "nesting limit"),
    ];
    for (text, kind, line, words) in refusals {
        for options in setups() {
            let run = Program::parse(text)
                .and_then(|it| it.with_options(options)?.run(inputs! { "x" => &[1.0, 2.0, 3.0] }));
            let error = run.map(drop).expect_err(text);
            assert_eq!((error.kind(), error.line()), (kind, Some(line)), "{text}\n{error}");
            assert!(error.to_string().contains(words), "{text}\n{error}");
        }
    }
}
