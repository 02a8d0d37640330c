//! Text that is legal but probably a mistake gets a warning that says what to write.

use gradfuse::{Input, Program};

use crate::faults::assert_mentions;

fn warnings(text: &str) -> Vec<String> {
    let program = Program::parse_file("p.gf", text.as_bytes()).unwrap();
    let inputs = [("X", Input::placeholder::<f64>(&[5, 2]))];
    program.describe(inputs).unwrap().warnings.iter().map(ToString::to_string).collect()
}

#[test]
fn a_gradient_to_a_computed_value_that_is_not_used_gets_a_warning() {
    let warnings = warnings("u = sin(X)\nx = X[:, 0]\nd = grad(u, x)");
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_mentions(&warnings[0], &["warning", "`x`", "p.gf:3:"]);
}

#[test]
fn a_higher_order_where_elements_mix_gets_a_warning() {
    let warnings = warnings("y = sum(X)**3\nd = grad(y, X, order=2)");
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_mentions(&warnings[0], &["warning", "Hessian", "p.gf:2:"]);
}

#[test]
fn ordinary_derivatives_get_no_warning() {
    for text in [
        "grad(sin(X), X, order=3)",
        "grad(sum(sin(X)), X, order=2)",
        "grad(sum(X)**3, X)",
        "x = X[:, 0]; grad(x * X[:, 1], x, order=2)",
        "jvp(sum(X)**3, X, X, order=2)",
        "x = X[:, :1]; grad(tanh(x @ X[:1]) @ transpose(X[:1]), x, order=4)",
    ] {
        assert_eq!(warnings(text), [""; 0], "{text}");
    }
}

#[test]
fn each_likely_mistake_gets_one_warning_that_says_what_to_write() {
    for (text, line, advice) in [
        ("y = sum(X)**3\ngrad(grad(y, X), X)", 2, "`head`"),
        ("g = grad(sum(X)**3, X)\nh = g\ngrad(h, X)", 3, "`head`"),
        ("force = -grad(sum(X)**3, X)\ngrad(force, X)", 2, "`head`"),
        ("grad(-0.5 * grad(sum(X)**3, X) / 3, X)", 1, "`head`"),
        ("partials(sum(X)**3, [X], order=3)", 1, "`head`"),
        ("dt = 0.1\ndef step(v): return v * dt\ndt = 0.5\nstep(step(X))", 2, "a parameter"),
        (
            "k = 1\ndef f(v): return v * k\ns = 0\nfor r in X:\n  s += f(r); k += 1\ns",
            2,
            "a parameter",
        ),
        ("def f(p, v):\n  p.append(v)\n  return v\np = [X]\nstack(p) * f(p, X)", 2, "return it"),
        ("p = [X]\ndef f(v):\n  p.append(v)\n  return v\nstack(p) * f(X)", 3, "return it"),
        ("for row in X:\n  row[0] = 0\nX", 2, "runs over"),
        ("def step(v): return v * X\nX = 0.5\nstep(2)", 1, "a parameter"),
        ("def f(v): return v\ndef g(v): return f(v)\ndef f(v): return -v\ng(X)", 2, "the new `f`"),
        ("X = 2 * X\ngrad(X * X, X)", 2, "another name"),
        ("X *= 2\njvp(X * X, X, 1)", 2, "another name"),
        ("max(X - 1, 0)", 1, "`maximum(a, b)`"),
        ("min(X, 1)", 1, "`minimum(a, b)`"),
        ("(X > 0) ^ (X > 2)", 1, "`a != b`"),
        ("a = isnan(X)\nb = ~a\na ^ b", 3, "`a != b`"),
    ] {
        let warnings = warnings(text);
        assert_eq!(warnings.len(), 1, "{text}\n{warnings:?}");
        assert_mentions(&warnings[0], &[&format!("p.gf:{line}:"), advice]);
    }
}

#[test]
fn what_those_warnings_advise_gets_none() {
    for text in [
        "y = sum(X)**3; grad(grad(y, X), X, head=X)",
        "g = grad(sum(X)**3, X); grad(g[1, 0], X)[1, 0]",
        "grad(grad(sin(X), X), X)",
        "dt = 0.1\ndef f(v): return v * dt\ny = f(X)\nfor r in X:\n  dt = r; y[0] = dt\ny",
        "def f(v):\n  p = []\n  v[0] = 0\n  for r in v: p.append(r)\n  return stack(p)\nf(X)",
        "dt = 0.1\ndef step(v, dt): return v * dt\ndt = 0.5\nstep(X, dt)",
        "dt = 0.1\ndef step(v): return v * dt\ny = step(X)\ndt = 0.5\ny * dt",
        "X1 = 2 * X; grad(X1 * X1, X)",
        "X = X - X * X / grad(X * X, X); X - X * X / grad(X * X, X)",
        "maximum(X - 1, 0) + max(X, axis=0) + np.min(X, 0)",
        "((X > 0) != (X > 2)) + (X > 0)^2",
    ] {
        assert_eq!(warnings(text), [""; 0], "{text}");
    }
}

#[test]
fn what_means_something_else_in_torch_or_on_integers_gets_a_warning() {
    assert_mentions(&warnings("torch.max(X, dim=1)[0]")[0], &["values alone", "argmax"]);
    assert_mentions(&warnings("(X & 1) == 0")[0], &["bits", "% 2"]);
    assert_eq!(warnings("on = 1; torch.amax(X, 1) + torch.max((X > 0) & on)"), [""; 0]);
}
