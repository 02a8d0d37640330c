//! What program text means, and what is said when it is wrong.

use gradfuse::{Engine, Error, ErrorKind, Input, Options, Program};
use ndarray::{ArrayD, arr0, array};

fn matrix() -> ArrayD<f64> {
    array![[0.5, 1.0, 2.0], [3.0, 4.0, 5.0]].into_dyn()
}

/// The outputs of `text` when every input is `data`. The plain interpreter is enough to tell
/// what the text was read as.
fn outputs(text: &str, data: &ArrayD<f64>) -> Vec<ArrayD<f64>> {
    let options = Options::default().engine(Engine::Reference);
    let program = Program::parse(text).unwrap().with_options(options).unwrap();
    let inputs: Vec<_> = program.inputs().iter().map(|name| (&**name, Input::from(data))).collect();
    let mut outputs = program.run(inputs).unwrap();
    program.outputs().iter().map(|name| outputs.take(name).unwrap()).collect()
}

#[track_caller]
fn assert_at_three(text: &str, expected: f64) {
    let got = outputs(text, &arr0(3.0).into_dyn())[0].sum();
    assert!((got - expected).abs() <= 1e-14 * expected.abs(), "{text:.200}: {got}, not {expected}");
}

#[track_caller]
fn assert_same(text: &str, plain: &str) {
    assert_eq!(outputs(text, &matrix()), outputs(plain, &matrix()), "{text}");
}

#[track_caller]
fn refusal(text: &str) -> Error {
    match Program::parse_file("p.gf", text.as_bytes()) {
        Ok(_) => panic!("accepted: {text:.200}"),
        Err(error) => error,
    }
}

fn on_a_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn operators_bind_as_in_python() {
    for (text, expected) in [
        ("1 + 2 * x", 7.0),
        ("x - 1 - 1", 1.0),
        ("36 / x / 2", 6.0),
        ("-x**2", -9.0),
        ("(-x)**2", 9.0),
        ("2**x**2", 512.0),
        ("2**-x * 4", 0.5),
        ("2**-x**2", 1.0 / 512.0),
        ("-x^2 + 2^x^0", -7.0),
        ("x - -+x", 6.0),
        ("x + 1 > 2 * x - 3", 1.0),
        (
            "(x >= 3) + 2 * (x > 3) + 4 * (x <= 3) + 8 * (x < 3) + 16 * (x == 3) + 32 * (x != 3)",
            21.0,
        ),
        ("(x > 1) | (x > 5) & (x > 6)", 1.0),
        ("~(x > 5) & (x > 6)", 0.0),
        ("y = x; y *= x + 1; y -= 2; y", 10.0),
    ] {
        assert_at_three(text, expected);
    }
}

#[test]
fn numbers_are_written_as_in_python() {
    assert_at_three("1_000 + .5e1 + 2. + 25E-2 + 1e+1 + True + False + x", 1021.25);
    assert_at_three(
        "pi + math.e + (np.inf > x) + isnan(nan)",
        std::f64::consts::PI + 1f64.exp() + 2.0,
    );
    assert_at_three("1 / -0.0 < x", 1.0);
}

#[test]
fn pasted_text_means_the_same() {
    for (text, plain) in [
        (
            "np.exp(x) + jnp.sin(x) + torch.tanh(x) + math.log(x)",
            "exp(x) + sin(x) + tanh(x) + log(x)",
        ),
        (
            "ln(x) + atan(x) + atan2(x, 2) + power(x, 3)",
            "log(x) + arctan(x) + arctan2(x, 2) + x**3",
        ),
        ("asin(x / 9) - acos(x / 7)", "arcsin(x / 9) - arccos(x / 7)"),
        ("asinh(x) + acosh(x + 1) * atanh(x / 9)", "arcsinh(x) + arccosh(x + 1) * arctanh(x / 9)"),
        ("σ₁ = x − 1e−1\nσ₁×x·σ₁", "(x - 0.1) * x * (x - 0.1)"),
        ("\u{feff}y = x\u{a0}* x\r\n\r\ny + 1\r\n", "x * x + 1"),
        ("    y = x * x\n\tz = y + 1  # a note (\n  z", "x * x + 1"),
        ("y = (x  # one\n  + 1)\ny * \\\n 2;", "(x + 1) * 2"),
        ("torch.sum(x, dim=1, keepdim=True)", "sum(x, 1)[:, None]"),
        ("torch.cat((x, x), dim=1) + np.concatenate([x, x,], -1)", "2 * concat([x, x], axis=1)"),
        ("x.T @ x[:, np.newaxis, 0]", "transpose(x) @ x[:, :1]"),
        ("torch.clamp(x, min=1) + np.clip(x, None, 3)", "maximum(x, 1) + minimum(x, 3)"),
    ] {
        assert_same(text, plain);
    }
}

#[test]
fn files_may_be_utf8_or_marked_utf16() {
    let units = || "\u{feff}σ * x\r\n".encode_utf16();
    let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
    for bytes in [&little[..], &big[..], "\u{feff}σ * x".as_bytes()] {
        assert_eq!(Program::parse_file("p.gf", bytes).unwrap().inputs(), ["σ", "x"]);
    }
    for bytes in [&little[..5], b"x\0+\0y\0", b"\x93NUMPY\x01\x00", b"x # caf\xe9"] {
        assert!(Program::parse_file("p.gf", bytes).err().unwrap().message().contains("p.gf"));
    }
}

#[test]
fn every_parameter_can_be_given_by_keyword() {
    for (text, plain) in [
        ("arctan2(x=2, y=x) + pow(y=3, x=x)", "arctan2(x, 2) + x**3"),
        (
            "where(b=1, a=x, mask=x > 2) + clip(hi=3, lo=1, x=x)",
            "where(x > 2, x, 1) + clip(x, 1, 3)",
        ),
        ("polygamma(x=x, n=2) + broadcast_like(like=x, x=2)", "polygamma(2, x) + 2"),
        ("grad(order=2, head=None, x=x, y=x**3)", "grad(x**3, x, None, 2)"),
        ("jvp(v=x, order=2, x=x, y=x**3)", "jvp(x**3, x, x, 2)"),
        ("transpose(axes=(1, 0), x=reshape(shape=(3, -1), x=x))", "reshape(x, [3, 2]).T"),
        ("mean(keepdims=False, axis=None, x=x)", "mean(x, (0, 1))"),
    ] {
        assert_same(text, plain);
    }
}

#[test]
fn subscripts_follow_numpy() {
    let text = "return x[1], x[:, -1], x[0, ::-1], x[..., 1:], x[None, 0, :2:], x[1:, 2,]";
    let expected = [
        array![3.0, 4.0, 5.0].into_dyn(),
        array![2.0, 5.0].into_dyn(),
        array![2.0, 1.0, 0.5].into_dyn(),
        array![[1.0, 2.0], [4.0, 5.0]].into_dyn(),
        array![[0.5, 1.0]].into_dyn(),
        array![5.0].into_dyn(),
    ];
    assert_eq!(outputs(text, &matrix()), expected);
}

#[test]
fn whole_numbers_may_be_named_and_computed() {
    assert_at_three("n = 2; m = n; grad(x**5, x, order=2 * m - 1)", 540.0);
    assert_at_three("def nth(y, x, n): return grad(y, x, order=n)\nnth(x**3, x, 2)", 18.0);
    assert_at_three("grad(x * x, x, head=5, order=0)", 9.0);
    assert_same(
        "n = 3; shape = (n, 6 / n); reshape(x, shape)[n - 2:, -n + 2]",
        "reshape(x, (3, 2))[1:, -1]",
    );
    for (computed, plain) in
        [("-7 // 2", "-4"), ("7 % -2", "-1"), ("-7 % 4", "1"), ("1 // 0.1", "9")]
    {
        assert_same(&format!("arange(20)[:{computed}]"), &format!("arange(20)[:{plain}]"));
    }
    assert_same("repeat(x, tile([1, 2], 3)[:3], axis=1)", "x[:, [0, 1, 1, 2]]");
    for one in ["(2**53 + 1) % 2", "(2**53 + 1) - 2**53", "3**39 % 2", "9007199254740993 % 2"] {
        assert_same(&format!("x[{one}]"), "x[1]");
    }
}

#[test]
fn names_read_before_they_are_assigned_are_inputs() {
    let program = Program::parse("x = b * x; a = x - mean; pi = 3; a > c * pi").unwrap();
    assert_eq!(program.inputs(), ["b", "x", "mean", "c"]);
    assert_same("sum = sum(x); sum(x * sum)", "sum(x * sum(x))");
}

#[test]
fn outputs_are_named_by_return_or_by_the_last_statement() {
    for (text, names) in [
        ("a = x; b = y; return b, a", &["b", "a"][..]),
        ("a = x; return (a, x,)", &["a", "x"]),
        ("a = x; b = a", &["b"]),
        ("a = x; a", &["out"]),
        ("a, b = x, y", &["a", "b"]),
        ("q[0], p[0], q[1] = 1, 2, 3", &["q", "p"]),
        ("return grad(x * x, x), (x +\n 1)", &["grad(x * x, x)", "out1"]),
    ] {
        assert_eq!(Program::parse(text).unwrap().outputs(), names, "{text}");
    }
}

#[test]
fn a_derivative_reaches_only_the_uses_of_its_name() {
    assert_at_three("a = sin(x); b = sin(x); grad(a * b, a)", 3f64.sin());
    assert_at_three("a = x; grad(a * x, a)", 3.0);
    assert_at_three("a = x; grad(a * x, x)", 6.0);
    assert_at_three("a = x * x; b = (+a); grad(a * b, b)", 9.0);
    assert_at_three("c = 1; grad(c * x + grad(x, x), c)", 3.0);
    assert_at_three("y = x; y = y * y; y = y * x; grad(y, x)", 27.0);
    assert_at_three("def same(v): return v\na = same(x); grad(a * x, a)", 3.0);
    assert_at_three("pair = [x * x, x]; a, b = pair; c, d = pair; grad(a * c, a)", 9.0);
}

#[test]
fn a_parameter_is_its_argument_itself() {
    assert_at_three("def slope(y, at): return grad(y, at)\nslope(x * x, x)", 6.0);
    assert_at_three("def slope(v): return grad(v * v, v)\nslope(5) + slope(2 * x)", 22.0);
}

#[test]
fn a_function_sees_the_names_above_it_and_keeps_its_own() {
    assert_at_three("k = 2\ndef f(v): return k * v\nk = 100\nf(x)", 6.0);
    assert_at_three("def f(v): return k * v\nk = 100\nf(x)", 9.0);
    assert_at_three("t = 5\ndef f(v):\n    t = t * v\n    return t\nf(x) + t", 20.0);
    assert_at_three(
        "def f(v): return 2 * v\ndef g(v): return f(v)\ndef f(v): return 0\ng(x) + f(x)",
        6.0,
    );
    assert_at_three("def exp(v): return 2 * np.exp(v)\nexp(x)", 2.0 * 3f64.exp());
}

#[test]
fn functions_take_keywords_and_defaults_and_return_several_values() {
    let text = "k = 2\ndef f(a, b=k, c=10):\n  s = a + b\n\n  return s, s * c\nk = 7\n";
    assert_at_three(&format!("{text}p, q = f(x); q - p"), 45.0);
    assert_at_three(&format!("{text}(p, q) = f(c=x, a=1); q - p"), 6.0);
    assert_at_three(&format!("{text}f(x, 1)[-1] + sum(stack(f(0)))"), 62.0);
}

#[test]
fn a_function_body_survives_stray_indentation() {
    assert_at_three("  def f(v):\n\tw = v + 1\n      return w * w\n    f(x)", 16.0);
    assert_at_three("def f(v):\nw = v + 1\nreturn w * w\nf(x)", 16.0);
    assert_at_three("def f(v): w = v + 1; return w * w; f(x)", 16.0);
}

#[test]
fn a_function_may_have_a_docstring_and_take_functions() {
    let twice = "def twice(f, a):\n    \"\"\"Applies `f`; # twice (it's\n    simple.\"\"\"\n    return f(f(a))\n";
    assert_same(&format!("{twice}twice(tanh, x)"), "tanh(tanh(x))");
    assert_same(
        &format!("{twice}twice(cumsum, x) + twice(a=x, f=np.sum)"),
        "cumsum(cumsum(x)) + sum(x)",
    );
    assert_same(
        &format!("{twice}def f(a): return 2 * a\ndef g(a): return twice(f, a) + 1\ntwice(g, x)"),
        "16 * x + 5",
    );
    assert_same(
        &format!("{twice}def on(h, a): return twice(h, a)\non(square, x)"),
        "square(square(x))",
    );
    assert_same("def slope(f, a=x): return grad(f(a), a)\nact = sin; slope(act)", "cos(x)");
    // A parameter that holds a value leaves the function of its name callable.
    assert_same("def f(sum): return sum(sum)\nf(x)", "sum(x)");
}

#[test]
fn methods_and_prefixes_call_the_same_functions() {
    assert_same("-x.sum(axis=1).max()**2", "-max(sum(x, axis=1))**2");
    assert_same(
        "x.reshape(3, -1) + x.reshape((3, 2)) + x.transpose(1, 0) + x.transpose()",
        "2 * reshape(x, (3, 2)) + 2 * x.T",
    );
    assert_same(
        "np.linalg.norm(x) + scipy.special.expit(x) + special.erf(x)",
        "norm(x) + sigmoid(x) + erf(x)",
    );
    assert_same("x.astype(np.float64) + x.astype('float64') + zeros(3, dtype=float)", "2 * x");
    assert_same("x %= 2; x //= 0.5", "floor_divide(remainder(x, 2), 0.5)");
    assert_same("special.T + linalg.T", "2 * x.T");
}

#[test]
fn partials_come_in_dictionary_order() {
    let got = outputs(
        "a = x; b = x - 1; c = x + 2; partials(a**3 * b**2 * c, [a, b, c], 2)",
        &arr0(3.0).into_dyn(),
    );
    assert_eq!(got, [array![360.0, 540.0, 108.0, 270.0, 108.0, 0.0].into_dyn()]);
}

#[test]
fn showing_finds_the_last_value_of_a_name_outside_functions() {
    let text = "def f(v):\n  step = v * 100\n  return step + 1\nstep = x; step = step * 2; f(step)";
    let program = Program::parse(text).unwrap();
    let shown = program.showing("step").unwrap().showing("f.step").unwrap();
    let outputs = shown.run([("x", Input::from(3.0))]).unwrap();
    assert_eq!(outputs.get::<f64>("step").unwrap(), 6.0);
    assert_eq!(outputs.get::<f64>("f.step").unwrap(), 600.0);
    assert!(program.showing("stpe").err().unwrap().to_string().contains("did you mean `step`?"));
}

#[test]
fn an_error_shows_its_place_and_the_nearest_name() {
    let error = refusal("σ = x\r\ny = σ + sigmod(x)\r\n");
    let expected = "\
error: there is no function `sigmod`
 --> p.gf:2:9
  |
2 | y = σ + sigmod(x)
  |         ^^^^^^
  |
  = help: did you mean `sigmoid`?";
    assert_eq!(error.to_string(), expected);
    assert_eq!(format!("error: {error:?}"), expected);
    assert_eq!((error.kind(), error.line()), (ErrorKind::Program, Some(2)));
    assert_eq!(error.message(), "there is no function `sigmod`");
}

#[test]
fn a_hint_mends_a_slip_and_never_leads_to_another_function() {
    let help = |name: &str| refusal(&format!("{name}(x)")).to_string();
    for (slip, meant) in
        [("arctn", "arctan"), ("tnah", "tanh"), ("Exp", "exp"), ("softmex", "softmax")]
    {
        assert!(help(slip).contains(&format!("did you mean `{meant}`?")), "{}", help(slip));
    }
    let others = "gamma expm logm sqrtm selu elu erfi nansum median softmin softsign logaddexp2 \
                  gammainc tanm cot sec fmax sqr exp1 sig logp pinv cummax i0 erfcinv";
    for other in others.split_whitespace() {
        assert!(!help(other).contains("did you mean"), "{}", help(other));
    }
    assert!(help("swish").contains("`silu(x)`"));
}

#[test]
fn malformed_text_is_refused_with_its_cause() {
    for (text, words) in [
        ("y = x\nz = (y + * 2)", "p.gf:2:10"),
        ("# nothing\n", "empty"),
        ("x +", "expected a value"),
        ("(x + 1", "never closed"),
        ("(x]", "cannot close"),
        ("x)", "closes nothing"),
        ("2x", "product needs its sign"),
        ("1.2.3", "not a number"),
        ("x $ y", "U+0024"),
        ("x²", "x**2"),
        ("x > 0 and x < 1", "with `&`"),
        ("x or y", "with `|`"),
        ("not x", "with `~`"),
        ("x if y else 0", "where(mask, a, b)"),
        ("0 < x < 1", "do not chain"),
        ("x > 0 & x < 1", "do not chain"),
        ("y = a\n  + b", "does not continue"),
        ("y = a\n  - b\nreturn y", "does not continue"),
        ("x[]", "expected a value"),
        ("x[::0]", "cannot be 0"),
        ("x[0][1] = 1", "only a name"),
        ("x.sort()", "sort(...)"),
        ("x.sum", "x.sum(...)"),
        ("x.dtype", "no method or attribute"),
        ("f'(x)", "grad(y, x)"),
        ("pad(x, 1, 'wrap)", "close a string"),
        ("pad(x, 1, 'mean')", "must be one of \"constant\""),
        ("x + 'a'", "found a string"),
        ("astype(x, int16)", "a dtype must be one of"),
        ("astype(x, None)", "a dtype must be one of"),
        ("x.shape * 2", "a shape is a tuple"),
        ("einsum(x, x)", "subscripts in quotes"),
        ("torch.var(x)", "ddof=1"),
        ("torch.norm(x, 1, keepdim=True)", "x.ravel()"),
        ("math.remainder(x, 3)", "round(x / y)"),
        ("scipy.linalg.cholesky(x)", "the lower factor"),
        ("np.linalg.trace(x)", "axis1=-2"),
        ("x.size(0)", "x.shape[0]"),
        ("x.unsqueeze(0)", "expand_dims"),
        ("x.astype(np.int8)", "uint8 int32"),
        ("special.softmax(x)", "give the `axis`"),
        ("def f(g): return g(g)\nf(f)", "cannot call itself"),
        ("def f(g): return g(1, 2)\nf(exp)", "takes 1 argument, not 2"),
        ("def f(g): return g(1)\nf(x)", "a value, not a function"),
        ("grad(sin, x)", "a function, not a value"),
        ("a = 2; a(x + 1)", "a value, not a function"),
        ("sech2(x)", "no function"),
        ("hypot(x)", "takes 2 arguments, not 1"),
        ("sum(x, 0, True, 1)", "takes 1 to 3 arguments, not 4"),
        ("grad(x, x, oder=2)", "did you mean `order`?"),
        ("grad(x, head=1)", "`x` is missing"),
        ("sum(x, 0, axis=1)", "`axis` is given twice"),
        ("sum(axis=1, x)", "without a keyword"),
        ("sum(x, keepdims=k)", "`True` or `False`"),
        ("max(x, y)", "maximum(a, b)"),
        ("grad(x, x, order=-1)", "`order` cannot be negative"),
        ("grad(x, x, order=1.5)", "whole number, not 1.5"),
        ("grad(x, x, order=n)", "fixed in the text"),
        ("concat(x)", "expected a list"),
        ("stack([])", "at least one"),
        ("partials(x, [], 1)", "at least one"),
        ("x + [1, 2]", "found a list of 2"),
        ("x + None", "found `None`"),
        ("a, b = x, y, z", "2 values to unpack, found a list of 3"),
        ("return x, x", "two outputs are named `x`"),
        ("return ()", "no outputs"),
        ("return x\ny = 1", "nothing may follow"),
        ("def f(a): return f(a)\nf(x)", "cannot call itself"),
        ("def f(a): return g(a)\ndef g(a): return a\nf(x)", "no function `g`"),
        ("def f(a):\n    b = a\nreturn f(x)", "does not end in `return`"),
        ("def f(a, a): return a", "two parameters"),
        ("def f(a=1, b): return a", "needs a default"),
        ("def f(a):\n  def g(b): return b\n  return a", "cannot stand inside"),
        ("def f(a): return a", "without an output"),
    ] {
        let error = refusal(text);
        assert!(error.to_string().contains(words), "{text}\n{error}");
        assert_eq!(error.kind(), ErrorKind::Program, "{text}");
    }
}

#[test]
fn text_past_a_limit_is_refused_by_name() {
    let doubling = |first: &str| {
        let levels = (0..80).map(|k| format!("def f{}(v): return f{k}(f{k}(v))\n", k + 1));
        format!("def f0(v): return {first}\n{}f80(x)", levels.collect::<String>())
    };
    let parameters: String = (0..256).map(|k| format!("p{k},")).collect();
    for (text, words) in [
        ("grad(x, x, order=1000000000)".to_owned(), "order is past the limit of 128"),
        ("jvp(x, x, x, order=129)".to_owned(), "order is past the limit of 128"),
        ("polygamma(2**32, x)".to_owned(), "`polygamma` is past the limit"),
        (format!("{}x{}", "(".repeat(1_000_000), ")".repeat(1_000_000)), "nesting limit of 256"),
        (format!("reshape(x, ({}))", "1,".repeat(33)), "rank limit of 32"),
        ("partials(x, [a, b, c, d, e, f, g, h], 64)".to_owned(), "size limit"),
        (doubling("sin(v)"), "size limit"),
        (doubling("v"), "size limit"),
        (
            format!("a = [1, 1]\n{}{}", "a = [a, a]\n".repeat(19), "array(a)\n".repeat(999)),
            "size limit",
        ),
        (
            format!("p = []\nfor t in range(2): p.append(x)\n{}x", "p.append(x)\n".repeat(9999)),
            "size limit",
        ),
        (format!("def f({parameters}): return 1"), "255 parameters"),
    ] {
        let error = refusal(&text);
        assert!(error.message().contains(words), "{error}");
        assert_eq!(error.kind(), ErrorKind::Limit);
    }
}

#[test]
fn a_diagnostic_is_short_and_printable_whatever_the_text() {
    let terms = "x + ".repeat(250_000);
    let name = "変".repeat(500_000);
    let middle = refusal(&format!("{terms}$ + {terms}x"));
    assert!(middle.to_string().contains("p.gf:1:1000001"), "{middle}");
    for error in [
        middle,
        refusal(&format!("{name}(x)")),
        refusal(&format!("def f({name}): return 1\nf({name}z=1)")),
        refusal("x + \u{1b}[2J # \u{7}\u{9b}\u{202e}"),
    ] {
        let text = error.to_string();
        assert!(text.chars().count() < 2000, "{text:.3000}");
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{text:?}"
        );
    }
}

#[test]
fn long_and_deep_text_needs_no_deep_stack() {
    on_a_small_stack(|| {
        const LENGTH: usize = 100_000;
        assert_at_three(&vec!["x"; LENGTH].join(" + "), 3.0 * LENGTH as f64);
        assert_at_three(&format!("{}x", "-".repeat(LENGTH + 1)), -3.0);
        assert_at_three(&format!("x{}", "**1".repeat(LENGTH)), 3.0);
        assert_at_three(&format!("{}x{}", "abs((".repeat(128), "))".repeat(128)), 3.0);
        let calls = (0..LENGTH).map(|k| format!("def f{}(v): return f{k}(v) + 1\n", k + 1));
        let text = format!("def f0(v): return v\n{}f{LENGTH}(x)", calls.collect::<String>());
        assert_at_three(&text, 3.0 + LENGTH as f64);
    });
}

#[test]
fn a_jumble_of_tokens_gives_a_program_or_an_error_with_a_line() {
    let words: Vec<_> =
        "x y f 1 -2 .5 ( ) ( ) [ ] , , : ; \n = += + - * ** < ~ . T ... None def return \
        sum( grad( stack( f( axis= np. é # \\ % // ' 'a' shape .sum( .reshape( einsum( pad( int64 exp"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..100_000 {
        let start = ["", "def f(a, b=1): return a, b\n", "def f(a):\n "][random.usize(..3)];
        let jumble: Vec<_> =
            (0..random.usize(1..9)).map(|_| words[random.usize(..words.len())]).collect();
        let text = format!("{start}{}", jumble.join(" "));
        match Program::parse(&text) {
            Ok(_) => accepted += 1,
            Err(error) => {
                assert!(error.line().is_some() && error.to_string().contains('^'), "{text}")
            }
        }
    }
    assert!(accepted > 1000);
}
