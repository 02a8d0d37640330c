//! The choice among forward passes, reverse passes and jets, and Laplacians that are typed as sums.

use ndarray::Array1;

use crate::common::*;

fn network(lines: &str) -> Case {
    let mut rng = fastrand::Rng::with_seed(0);
    let shapes: [(_, &[_]); 6] = [
        ("x", &[20, 4]),
        ("a", &[20, 1]),
        ("b", &[20, 1]),
        ("v", &[3, 20, 4]),
        ("w", &[4, 16]),
        ("m", &[16, 16]),
    ];
    let start = "def net(z): return tanh(tanh(z @ w) @ m) @ m[:, :1]";
    let case =
        Case::new(&format!("{start}\n{lines}\nthrough = grad(lap * lap, m)\nreturn lap, through"));
    shapes
        .into_iter()
        .fold(case, |case, (name, shape)| case.input(name, uniform(&mut rng, shape, -0.5, 0.5)))
}

fn is_collapsed(case: &Case) -> bool {
    case.dump().contains("it stands for a sum")
}

/// Each `<...>` is a term of a sum. Inside `maximum` it keeps its value, and cannot be collapsed.
fn assert_collapses(lines: &str, collapses: bool) {
    let typed = network(&lines.replace(['<', '>'], ""));
    let hidden = network(&lines.replace('<', "maximum(-inf, ").replace('>', ")"));
    assert_eq!([is_collapsed(&typed), is_collapsed(&hidden)], [collapses, false], "{lines}");
    typed.assert_agrees_with(&hidden);
}

fn joined(form: &str, columns: impl IntoIterator<Item = usize>, joint: &str) -> String {
    let terms = columns.into_iter().map(|k| form.replace('#', &k.to_string()));
    terms.collect::<Vec<_>>().join(joint)
}

#[test]
fn a_laplacian_is_collapsed_however_it_is_typed() {
    let start = "u = net(x); du = grad(u, x)\nlap = ";
    let summed = "u = net(x); du = grad(u.sum(), x, head=1)\nlap = 0\n";
    let apart = "u = net(concat([a, b, a * b, x[:, :1]], 1))\nlap = ";
    let forms = [
        start.to_owned() + &joined("<grad(du[:, #], x)[:, #]>", 0..4, " + "),
        start.to_owned() + &joined("<grad(du[:, #:# + 1], x)[:, #:# + 1]>", [3, 1, 2], " + "),
        start.to_owned()
            + "du[:, 0] - "
            + &joined("x[:, 0] * <grad(du[:, #], x)[:, #]> / 3", 0..4, " - "),
        start.to_owned()
            + &format!("sum(stack([{}]), axis=0)", joined("<grad(du[:, #], x)[:, #]>", 0..4, ", ")),
        start.to_owned() + &joined("<jvp(u, x, v[#], order=2)>", 0..3, " + "),
        summed.to_owned() + &joined("lap += <grad(du[..., #].sum(), x)[..., #]>", 0..4, "\n"),
        apart.to_owned() + "<grad(grad(u, a), a)> + u + <grad(u, b, order=2)>",
    ];
    each(forms.iter(), |lines| assert_collapses(lines, true));
}

#[test]
fn what_only_looks_like_a_laplacian_keeps_its_meaning() {
    let second = "<grad(du[:, #], x)[:, #]>";
    let forms = [
        format!("du = grad(net(x - mean(x, axis=0)), x); lap = {}", joined(second, 0..4, " + ")),
        format!("du = grad(net(x), x, head=a); lap = {}", joined(second, 0..4, " + ")),
        format!(
            "du = grad(net(x), x); lap = {}",
            joined("# * <grad(du[:, #], x)[:, #]>", 0..4, " + ")
        ),
        format!("du = grad(net(x), x); lap = {}", joined(second, 0..2, " - ")),
        format!("du = grad(net(x), x); lap = {}", joined("<grad(du[:, 0], x)[:, #]>", 1..4, " + ")),
        format!(
            "du = grad(net(x), x); lap = {}",
            joined("<grad(du[:, #], x)[::-1, #]>", 0..4, " + ")
        ),
        format!("u = net(x); lap = {}", joined("<grad(u, x, order=2)[:, #]>", 0..4, " + ")),
        format!("du = grad(net(x), x); p, q = {}; lap = (p + q) * p", joined(second, 0..2, ", ")),
    ];
    each(forms.iter(), |lines| assert_collapses(lines, false));
}

#[test]
fn every_spelling_of_a_whole_laplacian_costs_the_same() {
    let typed = joined("grad(du[:, #], x)[:, #]", 0..4, " + ");
    let spellings = ["laplacian(u, x, 1)", "trace(hessian(u, x, 1), 0, 1, 2)", &typed];
    let matmuls = spellings.map(|lap| {
        let case = network(&format!("u = net(x)[:, 0]; du = grad(u, x); lap = {lap}"));
        case.dump().matches("= matmul").count()
    });
    assert_eq!(matmuls, [matmuls[0]; 3]);
}

fn mode_of(text: &str, subject: &str) -> String {
    let dump = Case::new(text).input("x", Array1::zeros(300)).input("p", Array1::zeros(300)).dump();
    let line = dump.lines().rev().find_map(|line| line.trim().strip_prefix(subject)).unwrap();
    line.split_once(": ").unwrap().1.split_once(';').unwrap().0.to_owned()
}

#[test]
fn a_jacobian_goes_from_its_narrow_end() {
    let wide = "z = tanh(cumsum(sin(cumsum(#))))";
    let few_outputs = wide.replace('#', "x") + "; j = jacobian(z[-2:], x)";
    let few_inputs =
        "a = x[:2]; ".to_owned() + &wide.replace('#', "p * a[0] + a[1]") + "; j = jacobian(z, a)";
    assert_eq!(mode_of(&few_outputs, "`j`"), "reverse");
    assert_eq!(mode_of(&few_inputs, "`j`"), "forward");
}

#[test]
fn jets_are_kept_only_where_they_cost_less_than_reverse_passes() {
    let step =
        "e = 1 / hypot(a, b); u = u - grad(e, a); v = v - grad(e, b); a = a + u; b = b + v\n";
    let steps = step.repeat(10);
    let leapfrog = format!("a = x; b = p; u = 0; v = 0\n{steps}return grad(a, x), grad(a, p)");
    assert_eq!(mode_of(&leapfrog, "the program"), "reverse");
    assert_eq!(mode_of("grad(exp(sin(x)) / (1 + x * x), x, order=4)", "the program"), "jets");
}
