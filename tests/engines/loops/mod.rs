//! Loops against the same programs written out.

mod meaning;
mod plans;
mod scan;
mod windows;

use gradfuse::DType;
use ndarray::array;

use crate::common::*;
use crate::generator::{Generator, LOOPS, seeds};

/// Each has `y`, from `x` of shape `[.., 4]`. `{data}` and `{n}` stand for what a loop runs over.
#[rustfmt::skip]
const PROGRAMS: &[&str] = &[
    "v = 1; y = 0\nfor r in {data}:\n  e = r - x[..., 3]\n  y = y + log(v) + e * e / v\n  v = x[..., 0] + x[..., 1] * e * e + x[..., 2] * v",
    "s = x[..., 0]; path = []\nfor a, b in zip({data}, {n}):\n  s = tanh(s * x[..., 1] + a) * b\n  path.append(s * s)\ny = stack(path, axis=-1)",
    "y = x\nfor t in {n}:\n  y = sin(y + data[t] - data[t - 1]) + y / (t + 1)",
    "y = x\nfor t, r in enumerate(reversed({data})):\n  y = y * cos(r * x) + data[t % 2] * data[4 - t]",
    "a = x; b = x * x\nfor _ in {n}:\n  a, b = b, sin(a) + b / 2\ny = a * b",
    "a = x; b = x * x\nfor r in {data}:\n  a = a * b + r * a\n  b = a\ny = a + sin(b)",
    "state = x, 1\nfor r in {data}:\n  state = state[1] * sin(state[0]), r + state[0]\ny = state[0] * state[1]",
    "y = x\nfor r in {data}:\n  for t in {n}:\n    y = y - 0.1 * (y**3 - r * x) + data[t] / 9\n  y = y * cos(r)",
    "y = x; rows = []\nfor r in {data}:\n  for t in {n}:\n    y = sin(y + r)\n    rows.append(y)\n  rows.append(y * x)\ny = concat(rows)",
    "y = x\nfor r in {data}:\n  y = softmax(y + r * x, axis=-1) + roll(y, 1, axis=-1) / 2",
    "w = outer(data[:4], data[1:]) + eye(4); y = x\nfor r in {data}:\n  y = tanh(y @ w + r * x)",
    "y = x\nfor r in {data}:\n  y = sin(cumsum(y, axis=-1) + sort(y * r, axis=-1))",
    "y = x\nfor r in {data}:\n  y = solve(eye(4) * 3 + y[..., None] * y[..., None, :], (r + x)[..., None])[..., 0]",
    "y = x\nfor r in {data}:\n  y = where(r > 0, y + sqrt(abs(r) * x), y * 0.9)",
    "def root(a):\n  z = a\n  for _ in {n}: z = (z + a / z) / 2\n  return z\ny = root(x) * root(1 + x * x)",
    "y = x; p = x * x\nfor _ in {n}:\n  p = p - 0.1 * grad(cosh(y * x), y)\n  y = y + 0.1 * p",
    "y = x\nfor r in {data}:\n  z = y\n  y = y + 0.1 * laplacian(sin(mean(z * z, axis=-1)), z, batch=BATCH)[..., None] * r",
    "y = 0\nfor r in {data}:\n  y = y + mean(grad(sin(r * x), x)**2)",
    "s = x; y = 0\nfor r in {data}:\n  s = sin(s + r * x[..., :1])\n  y = y - sum(s * s) / 3 + r",
    "y = zeros((5,) + x.shape); s = x\nfor t in {n}:\n  s = s * cos(s)\n  y[t] = s",
    "k = 0; y = x\nfor r in {data}:\n  k = (3 * k + 1 + (r > 0)) % 5\n  y = y * sin(data[k] + x)",
    "s = x; path = []\nfor r in {data}:\n  path.append(s)\n  s = sin(r * x)\ny = stack(path, axis=-1)",
    "state = x, x * x; path = []\nfor r in {data}:\n  path.append(state[0])\n  path.append(state[1])\n  state = sin(r * x), cos(r + x)\ny = stack(path, axis=-1)",
    "for r in {data}:\n  last = exp(r * x)\ny = last * r",
    "y = x\nfor r in {data}:\n  y = y + sin(y)**data[0] * exp(r) / 9",
    "z = x[..., None] * linspace(1, 2, 7)\nfor t in {n}:\n  z[..., t + 1] += sin(z[..., t] * z[..., t - 1]) * data[t]\ny = z",
];

const DERIVATIVES: &str = "
along = cos(3 * stop_gradient(x)); head = cos(2 * stop_gradient(y))
reverse = grad(y, x, head)
twice = jvp(reverse, x, along)
thrice = grad(jvp(y, x, along, order=2), x, head)
of_data = grad(sum(y * y) + sum(reverse**2), data)
return y, reverse, twice, thrice, of_data";

/// `text` with loops, and with those written out.
fn both_forms(text: &str, rows: &[usize]) -> [Case; 2] {
    let mut rng = fastrand::Rng::with_seed(rows.len() as u64);
    let x = uniform(&mut rng, &[rows, &[4]].concat(), 0.1, 0.6);
    let data = array![0.75, -0.5, 1.25, -0.25, 0.5];
    let listed = ["[data[0], data[1], data[2], data[3], data[4]]", "[0, 1, 2, 3, 4]"];
    [["data", "range(5)"], listed].map(|[over_data, over_count]| {
        let text = text.replace("{data}", over_data).replace("{n}", over_count);
        let text = text.replace("BATCH", &rows.len().to_string());
        Case::new(&text).input("x", &x).input("data", data.clone())
    })
}

/// Whether `text` has rows that are known to stay apart, and a `y` with such rows.
fn keeps_rows(text: &str) -> bool {
    !["mean(grad", "sum(s * s)", "concat", "zeros", "sort"].iter().any(|word| text.contains(word))
}

#[test]
fn loops_and_their_derivatives_equal_their_written_out_form() {
    each(PROGRAMS.iter(), |text| {
        // Few directions go forwards, many in reverse, and the last needs several blocks.
        for rows in [&[][..], &[3], &[131]] {
            let [looped, written] = both_forms(&format!("{text}{DERIVATIVES}"), rows);
            looped.assert_agrees_with(&written);
        }
    });
}

#[test]
fn loops_are_right_in_f32() {
    each(PROGRAMS.iter(), |text| {
        let [looped, _] = both_forms(&format!("{text}\nreturn y, grad(y, x), grad(y, data)"), &[9]);
        looped.as_reference(DType::F32).holds_compiled(DType::F32);
    });
}

#[test]
fn operators_go_through_loops() {
    each(PROGRAMS.iter(), |text| {
        let all = "return jacobian(y, x), hessian(sum(y), x), laplacian(y, x), jacobian(y, data)";
        let [looped, written] = both_forms(&format!("{text}\n{all}"), &[]);
        looped.assert_agrees_with(&written);
        let wide = "return jacobian(sum(y), x), jacobian(stack([sum(y), sum(y * y)]), x)";
        let [looped, written] = both_forms(&format!("{text}\n{wide}"), &[3]);
        looped.assert_agrees_with(&written);
        if keeps_rows(text) {
            let of_rows = "return hessian(y, x, batch=1), laplacian(y, x, batch=1)";
            let [looped, written] = both_forms(&format!("{text}\n{of_rows}"), &[9]);
            looped.assert_agrees_with(&written);
        }
    });
}

fn random(seed: u64) -> (Generator, Case) {
    let extents =
        [[3, 5, 2], [4, 4, 1], [2, 17, 3], [1, 3, 3], [70, 2, 2], [5, 33, 4]][seed as usize % 6];
    let generator = Generator::over(seed + 11_000_000, extents).grow(LOOPS, &[2, 1]);
    let case = generator.case();
    (generator, case)
}

#[test]
fn random_loops_equal_their_written_out_form() {
    each(seeds(120), |seed| {
        let (generator, case) = random(seed);
        case.assert_agrees_with(&case.with_text(&generator.written_out(&case.text)));
    });
}

#[test]
fn vmap_goes_through_loops() {
    each(PROGRAMS.iter(), |text| {
        let [case, _] = both_forms(&format!("{text}\nreturn y, grad(y, x), grad(y, data)"), &[]);
        crate::vmap::assert_maps(&case, |_| true, |results, _, _| results);
        crate::vmap::assert_maps(&case, |position| position == 0, |y, x, _| y.square().grad(x));
    });
    each(seeds(24), |seed| {
        crate::vmap::assert_maps(&random(seed).1, |at| at % 2 == 0, |y, _, _| y)
    });
}
