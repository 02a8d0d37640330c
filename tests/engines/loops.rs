//! What loops mean: against the same program written out, and against known values.

use gradfuse::{DType, Engine, ErrorKind, Format, Graph, Input, Options, Program, Stage, inputs};
use ndarray::{Array1, Array2, array};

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
    ("for j in range(2): y[t + j] = y[t + j - 1] * x[t]", [1, 11, 1], false),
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
fn high_orders_cost_the_square_of_the_order() {
    let case = |order: usize| {
        let text = format!(
            "y = 1\nfor _ in range(40):\n  y = y * exp(x / 40)\nd = grad(y, x, order={order})"
        );
        Case::new(&text).input("x", [0.5, -1.0])
    };
    for order in [8, 16] {
        let expected = array![0.5f64, -1.0].exp();
        case(order).expect("d", expected, Within::Epsilons(2000.0)).holds_compiled(DType::F64);
        assert!(case(order).operations() <= 3 * order * order, "{}", case(order).operations());
    }
}

const SMOOTHING: &str = "level = 0\nfor r in data:\n  level = level + x * (log1p(r) - level)";

fn described(text: &str, x: &[usize], steps: usize) -> gradfuse::Description {
    let shapes =
        [("data", Input::placeholder::<f64>(&[steps])), ("x", Input::placeholder::<f64>(x))];
    Program::parse(text).unwrap().describe(shapes).unwrap()
}

#[test]
fn with_few_parameters_neither_code_nor_memory_grows_with_the_count() {
    let text = format!("{SMOOTHING}\nreturn hessian(sum(level), x), grad(level, x)");
    let [short, long] = [1 << 16, 1 << 30].map(|steps| described(&text, &[3], steps));
    assert_eq!((short.operations, short.kernels), (long.operations, long.kernels));
    assert_eq!(short.bytes_allocated, long.bytes_allocated);

    let counted = "y = x\nfor t in range(len(data)):\n  y = y + sin(t * x)\nreturn grad(y, x)";
    let [short, long] = [1 << 16, 1 << 31].map(|steps| described(counted, &[], steps));
    assert_eq!(short.bytes_allocated, long.bytes_allocated);
}

#[test]
fn a_long_reverse_pass_keeps_checkpoints() {
    let text = "s = x\nfor r in data:\n  s = s + (roll(s, 1) - s) * r\nreturn grad(sum(s * s), x)";
    let (lanes, steps) = (1000, 1_000_003);
    let kept = described(text, &[lanes], steps).bytes_allocated as usize / (8 * lanes);
    assert!(kept <= 3 * steps.isqrt() + 20, "{kept}");
}

#[test]
fn checkpoints_change_no_gradient() {
    // Past 32 MB of carries, with a count that no segment divides. Each lane is a problem of its own.
    let (lanes, steps) = (40_000, 107);
    let text = "s = x; path = []\nfor r in data:\n  s = sin(s + r)\n  path.append(s[0])
        \ny = sum(s * s) + sum(stack(path)**2)\ng = grad(y, data)\nreturn g, grad(sum(g * data), data)";
    let data = Array1::linspace(0.5, 1.5, steps);
    let many =
        Case::new(text).input("x", Array1::from_elem(lanes, 0.25)).input("data", data.clone());
    assert!(many.dump().contains("loop 1.0"));
    let one = many.with_text(&text.replace("sum(s * s)", "40000 * sum(s * s)")).input("x", [0.25]);
    for (name, expected) in one.run(&reference(), DType::F64) {
        let case = many.clone().expect(&name, expected, Within::OfLargest(1e4));
        case.holds_on(&Options::default(), DType::F64);
    }
}

#[test]
fn costly_functions_move_out_of_a_single_recurrence() {
    let text =
        "v = 1; y = 0; path = []\nfor r in data:\n  y = y + log(v) + r\n  path.append(exp(-v))
        \n  v = x * v + sin(r)**2\nreturn y, stack(path), grad(y, x)";
    // The longest is cut into segments, with some steps left over.
    for steps in [7, 1000, 20_011] {
        let case = Case::new(text).input("x", 0.5).input("data", Array1::linspace(0.5, 2.0, steps));
        case.assert_agrees_with(&case);
        let dump = case.program.dump(Stage::Ir, Format::Text, case.inputs(DType::F64)).unwrap();
        let mut recurrences =
            dump.split("\n\n").filter(|part| part.contains("in registers")).peekable();
        assert!(recurrences.peek().is_some(), "{dump}");
        assert!(
            recurrences.all(|part| ["= log", "= sin", "= exp"].iter().all(|it| !part.contains(it))),
            "{dump}"
        );
    }
}

#[test]
fn a_sum_over_many_steps_keeps_its_digits_and_stores_no_row() {
    let text = "s = x; path = []\nfor r in data:\n  s = s * r\n  path.append(s)\ny = sum(stack(path), axis=0)";
    let x = Array1::from_shape_fn(70, |at| if at == 0 { INF } else { f64::from(0.1f32) });
    let case = Case::new(text).input("x", x.clone()).input("data", Array1::ones(100_000));
    let case = case.expect("y", x * 1e5, Within::Epsilons(2.0));
    widths(Engine::Fused).for_each(|options| case.holds_on(&options, DType::F32));
    assert!(described(text, &[70], 100_000).bytes_allocated < 1 << 16);
}

#[test]
fn a_batch_has_the_same_bits_on_any_number_of_threads_and_in_any_layout() {
    let program =
        Program::parse("s = 0\nfor r in data:\n  s = sin(s * x + r)\nreturn grad(s, x)").unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let (x, data) =
        (uniform(&mut rng, &[3, 1], 0.0, 1.0), uniform(&mut rng, &[40, 2999], -1.0, 1.0));
    let turned = data.t().as_standard_layout().into_owned();
    let run = |threads: usize, data: Input| {
        let program = program.with_options(Options::default().threads(threads)).unwrap();
        results(&program, &program.run([("x", Input::from(&x)), ("data", data)]).unwrap())
    };
    assert_eq!(run(1, Input::from(&data)), run(5, Input::from(&data)));
    assert_eq!(run(1, Input::from(&data)), run(2, Input::from(turned.t())));
}

#[test]
fn a_function_of_the_users_keeps_its_partials_in_a_loop() {
    let graph = Graph::new();
    let x = graph.input("x");
    let steps = graph.arange(0, 3, 1);
    let [own, plain] = [true, false].map(|is_own| {
        let ([y], []) = graph.scan([x], [steps], |[y], _| {
            let grown =
                if is_own { graph.custom([y], y.exp().stop_gradient(), |e| [e]) } else { y.exp() };
            ([grown * x / 4], [])
        });
        [y.nth_grad(x, 3), y.sum(..).square().grad(x).square().sum(..).grad(x)]
    });
    let [own, plain] = [own, plain].map(|outputs| {
        let mut case = Case::new("x").input("x", Array1::linspace(0.1, 0.9, 3));
        case.program = graph.program(["forward", "mixed"].into_iter().zip(outputs)).unwrap();
        case
    });
    own.assert_agrees_with(&plain);
}

#[test]
fn the_carries_and_the_results_of_a_scan_are_variables_of_their_own() {
    let graph = Graph::new();
    let (x, data) = (graph.input("x"), graph.input("data"));
    let ([a, b], [slopes]) = graph.scan([x, x], [data], |[a, b], [r]| {
        let next = a * r;
        ([next, next], [(a * b).grad(a)])
    });
    let program = graph.program([("slopes", slopes), ("last", (a * b).grad(a))]).unwrap();
    let outputs = program.run(inputs! { "x" => 2.0, "data" => &[3.0, 5.0] }).unwrap();
    assert_eq!(outputs.get::<&[f64]>("slopes").unwrap(), [2.0, 6.0]);
    assert_eq!(outputs.get::<f64>("last").unwrap(), 30.0);
}

#[test]
fn a_scan_that_is_misused_says_how() {
    let graph = Graph::new();
    let (x, data) = (graph.input("x"), graph.input("data"));
    let mut escaped = x;
    _ = graph.scan([x], [data], |[s], [r]| {
        escaped = s * r;
        ([s], [])
    });
    let fewer = graph.scan(vec![x, x], [data], |carries, _| (carries[..1].to_vec(), [])).0[0];
    let none = graph.scan([x], [], |carries, _| (carries, [])).0[0];
    for (value, words) in [(escaped, "outside"), (fewer, "given 2 carries"), (none, "at least one")]
    {
        let error = graph.program([("y", value)]).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let ([y], []) = graph.scan([x], [data, graph.arange(0, 3, 1)], |[s], [a, b]| ([s * a + b], []));
    let error = graph
        .program([("y", y)])
        .unwrap()
        .run(inputs! { "x" => 1.0, "data" => &[1.0] })
        .unwrap_err();
    assert!(error.to_string().contains("[1] and [3]"), "{error}");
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
        ("y = x\nfor r in x:\n  y = y + grad(sin(y * x), x)\ny", Text, 3, "another step"),
        ("a = x; e = x\nfor r in x:\n  a = a - grad(e, a)\n  e = a * a\na", Text, 3, "another step"),
        ("a = x\nfor r in x:\n  a = a * r\n  e = a * a\ngrad(e, a)", Text, 5, "another step"),
        ("p = [x]\nfor r in x:\n  p.append(p[-1] * r)\nstack(p)", Text, 3, "cannot be read in the loop"),
        ("p = []\nfor r in x:\n  p.append(r)\n  p = []\nstack(p)", Text, 3, "both add to a list and replace"),
        ("p = x\nfor r in x:\n  p.append(r)\np", Text, 3, "expected a list"),
        ("f = sin; y = x\nfor r in x:\n  y = f(y)\n  f = cos\ny", Text, 4, "cannot change a function"),
        ("y = x\nfor r in x:\ny = r", Text, 2, "no body"),
        ("y = x\nfor r in x:\n    y = y * r\n  y = r\ny", Text, 4, "neither in its loop nor after it"),
        ("y = x\nfor r in x:\n  y = y * r", Text, 2, "ends without an output"),
        ("y = x\nfor r in x:\n  break\ny", Text, 3, "cannot hold `break`"),
        ("def f(a):\n  for r in a:\n    return r\nf(x)", Text, 3, "cannot hold `return`"),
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
