//! Arrays that a loop fills through its counter.

use gradfuse::{DType, Format, Program, Stage, inputs};

use crate::common::*;

/// Bodies that move along the array `y`, of the shape `[12, 3]`, and whether they need only a window of it.
#[rustfmt::skip]
const FILLINGS: &[(&str, [isize; 3], bool)] = &[
    ("y[t] = sin(s); s = s * x[t]", [0, 12, 1], true),
    ("y[t] = sin(y[t - 1]) * x[t]", [1, 12, 1], true),
    ("y[t] = sin(y[t - 1]) * y[t - 3] + y[t]", [0, 12, 1], true),
    ("y[t + 1] = y[t] + sin(y[t + 2]) / len(y); s = s + y[t + 1] * y.shape[1]", [2, 9, 1], true),
    ("y[t, 0] = y[t - 1, 1] * s[0]; y[t, 1:] *= cos(y[t, 0])", [1, 11, 1], true),
    ("old = y; y[t] = 0; y[t - 1] = old[t] * old[t - 1]", [1, 12, 1], true),
    ("y[t] = sin(y[t + 1]) + y[t]", [10, -1, -1], true),
    ("y[-1 - t] = sin(y[-t]) + x[t]", [1, 12, 1], true),
    ("y[x.shape[0] - 1 - t, [2, 0]] = s[:2]; s = sin(s)", [3, 8, 1], true),
    ("y[t, t % 3] = y[t - 1, argmax(x[t])] * 2", [1, 12, 1], true),
    ("s = s + y[None, t, ...][0]; y[t - 2] = cos(s)", [-8, 0, 1], true),
    ("z = y[t - 1]; y[t] = z - grad(sum(sin(z * z)), z) / 4", [1, 12, 1], true),
    ("for j in range(1, 3): y[t, j] = sin(y[t, j - 1] * y[t - 1, j])", [1, 12, 1], true),
    ("y[t] = y[t - 1] * x[t]", [5, 7, 1], true),
    ("y[t] = sin(x[:3, 0] @ y[t - 3:t]) + x[t - 2:t, 1] @ x[:2]", [3, 12, 1], true),
    ("y[t:t + 2] = sin(y[t + 1:t + 3]) * x[t:t + 2]", [9, -1, -1], true),
    ("y[t] = sin(x[:2, 0] @ y[t - 1 - arange(2)])", [0, 12, 1], true),
    ("for k in range(2): y[t] += x[k] * y[t - 1 - k]", [2, 12, 1], true),
    ("for j in range(2): y[t + j] = y[t + j - 1] * x[t]", [1, 11, 1], true),
    ("for j in range(1, 3): y[t, j - 1:j + 1] *= x[t - 1, j - 1:j + 1]", [1, 12, 1], true),
    ("y[t], y[t - 1] = y[t - 1] * x[t], sin(y[t])", [1, 12, 1], true),
    ("y[t + t % 2] = y[t - 1] * x[t]", [1, 11, 1], true),
    ("y[t] = y[t - 1] * x[t]", [11, -1, -1], false),
    ("y[t - 1] = y[t] * x[t]", [0, 12, 1], false),
    ("y[t] = y[t - 1] * x[t]", [-12 + 1, 12, 1], false),
    ("y[t] = y[11 - t] * x[t]", [0, 12, 1], false),
    ("y[t] = y[t - 7] * x[t]", [0, 12, 1], false),
    ("y[t] = y[t - 2] * x[t]", [2, 12, 2], false),
    ("y[t] = y[0] * x[t]", [0, 12, 1], false),
    ("y[t] = sin(sum(y))", [0, 12, 1], false),
    ("y[t] = s; y = sin(y)", [0, 12, 1], false),
    ("y[t] = grad(sum(sin(y[t - 1])), y)[t - 1]", [1, 12, 1], false),
    ("y[2 * t:2 * t + 2] = sin(y[t:t + 2])", [0, 6, 1], false),
];

#[test]
fn an_array_that_a_loop_fills_is_carried_as_a_window_where_that_is_the_same() {
    each(FILLINGS.iter(), |&(body, [start, stop, step], has_window)| {
        let counters = std::iter::successors(Some(start), |t| Some(t + step));
        let listed = counters.take_while(|t| (stop - t) * step > 0).map(|t| format!("({t},)"));
        let headers = [
            format!("t in range({start}, {stop}, {step})"),
            format!("(t,) in [{}]", Vec::from_iter(listed).join(", ")),
        ];
        let x = uniform(&mut fastrand::Rng::with_seed(1), &[12, 3], 0.2, 1.2);
        let [looped, written] = headers.map(|header| {
            let results = "return y, s, grad(sum(y * y) + sum(s), x), jvp(y, x, x, order=2)";
            Case::new(&format!("y = cos(x); s = x[0]\nfor {header}:\n  {body}\n{results}"))
                .input("x", &x)
        });
        looped.assert_agrees_with(&written);
        let dump =
            looped.program.dump(Stage::Grad, Format::Text, looped.inputs(DType::F64)).unwrap();
        let is_whole = |line: &str| line.contains("[12, 3]") && line.contains("= carried");
        assert_eq!(!dump.lines().any(is_whole), has_window, "{body}\n{dump}");
    });
}

#[test]
fn whole_numbers_in_a_window_stay_exact() {
    let text = "k = ones(60, int64)\nfor t in range(2, len(k)):\n  k[t] = k[t - 1] + k[t - 2]\nreturn k[-1], x[k[-2] % 3]";
    for options in setups() {
        let program = Program::parse(text).unwrap().with_options(options).unwrap();
        let outputs = program.run(inputs! { "x" => &[0f32, 1.0, 2.0] }).unwrap();
        assert_eq!(outputs.get::<i64>("k[-1]").unwrap(), 1_548_008_755_920);
        assert_eq!(outputs.get::<f32>("x[k[-2] % 3]").unwrap(), (956_722_026_041_i64 % 3) as f32);
    }
}

#[test]
fn a_reversed_range_moves_a_window_too() {
    let text =
        "y = empty_like(x)\nfor t in reversed(range(len(x) - 1)):\n  y[t] = 2 * y[t + 1] + x[t]\ny";
    let case = Case::new(text).input("x", [1.0, 2.0, 3.0, 4.0, 5.0]);
    let ir = case.program.dump(Stage::Ir, Format::Text, case.inputs(DType::F64)).unwrap();
    assert!(ir.contains("in registers"), "{ir}");
    case.exactly("out", [49.0, 24.0, 11.0, 4.0, 0.0]).holds();
}

#[test]
fn the_axis_of_a_slice_that_moves_stays_in_its_place() {
    let x = uniform(&mut fastrand::Rng::with_seed(1), &[3, 4, 5], 0.2, 1.2);
    for picked in
        ["x[t, :, t:t + 2]", "x[t:t + 1, :, t]", "x[1, None, :, t + 1:t + 3]", "x[..., t:t]"]
    {
        let [looped, written] = ["range(3)", "[0, 1, 2]"].map(|counters| {
            let text =
                format!("rows = []\nfor t in {counters}: rows.append({picked})\ny = stack(rows)");
            Case::new(&format!("{text}\nreturn y, grad(y * y, x)")).input("x", &x)
        });
        looped.assert_agrees_with(&written);
    }
}
