//! A small program and its inputs, drawn from the fuzzer's bytes.

use gradfuse::{Input, Program};
use ndarray::ArrayD;

const UNARY: &str = "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt cbrt rcbrt reciprocal square \
    sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees radians erf erfc \
    sigmoid log_sigmoid softplus silu gelu lgamma digamma abs sign negative relu floor ceil round \
    trunc isnan isfinite stop_gradient transpose ones_like";

/// `A`, `B` and `C` stand for earlier values, `X` for an axis, `K` for a flag, `N` for an order and `F` for
/// a function.
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "A + B", "A - B", "A * B", "A / B", "A * B + C", "A**B", "A**N", "A**2.5", "0.5 - A",
    "hypot(A, B)", "arctan2(A, B)", "logaddexp(A, B)", "maximum(A, B)", "minimum(A, B)",
    "polygamma(N, A)", "clip(A, B, C)", "where(A > B, A, C)", "(A <= B) & ~(A == C)",
    "sum(A)", "sum(A, X, K)", "mean(A, X, K)", "max(A, X, K)", "min(A, X, K)", "logsumexp(A, X, K)",
    "softmax(A, X)", "A @ B", "A.T @ A", "reshape(A, -1)", "broadcast_like(A, B)", "A[..., np.newaxis]",
    "A[X]", "A[..., ::-1]", "A[N::2]", "concat([A[1:], A[:1]])", "concat([A, B], X)",
    "stack([A, B], X)", "take(A, index, X)", "index_add(A, index, take(B, index, X), X)",
    "grad(A, B)", "grad(A, B, order=N)", "grad(A, B, head=C)", "jvp(A, B, C, order=N)",
    "partials(A, [B, C], 2)", "jacobian(A, B)", "jacobian(A, B, batch=1)", "hessian(sum(A), B)",
    "laplacian(A, B)", "laplacian(A, B, batch=1)",
    "cumsum(A, X)", "cumprod(A, X)", "logcumsumexp(A, X)", "prod(A, X, K)", "std(A, X)", "sort(A, X)",
    "roll(A, N, X)", "pad(A, N, 'reflect')", "repeat(A, N, X)", "tril(A, X)", "diagonal(A, X)",
    "A + arange(A.shape[-1])", "einsum('...i,...j->...ij', A, B)", "A % B", "solve(A, B)", "det(A)",
    "cholesky(A @ A.mT + eye(A.shape[-2]))", "A[..., argmax(B)]", "A[astype(B, int64)]",
    "A[index * index - N]", "A[astype(1e9 * B, int64) % len(A)]", "A[index, astype(B, int32)]",
    "updated(A, index + X, B)", "updated(A, astype(B, int64), C)", "updated(A, B > C, 0)",
    "repeated(F, A, B, N)", "repeated(F, A, B, 19)", "scanned(F, A, B)", "scanned(F, B, A)",
    "totalled(F, A, B)", "mixed(F, A, B)", "descended(F, A, B)", "nested(F, A, B)", "filled(F, A, B)",
];

/// What the forms call.
const DEFINITIONS: &str = "
def updated(x, at, values): x[at] = values; return x
def repeated(f, x, by, count):
    for step in range(count): x = f(x) * by / (1 + step)
    return x
def scanned(f, x, rows):
    path = []
    for row in rows: x = f(x) + row; path.append(x)
    return stack(path)
def totalled(f, x, rows):
    total = 0
    for row in reversed(rows): total += sum(f(x) * row); x = where(row > 0, x * row, x - 1)
    return total
def mixed(f, x, rows):
    for row in rows: x = f(roll(x, 1, -1)) + mean(x) * mean(row)
    return x
def descended(f, x, by):
    for _ in range(2): x = x - grad(f(x) * by, x) / 4
    return x
def filled(f, x, by):
    for t in range(2, len(x)): x[t] = f(x[t - 1]) * mean(by) + sum(x[t - 2:t], 0) / 4
    return x
def nested(f, x, rows):
    for row in rows: x = repeated(f, x, row, 2) + x / 2
    return x
";

/// On both sides of the vector widths.
const EXTENTS: &[usize] = &[1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 67, 0];
const SPECIAL: &[f64] = &[0.0, -0.0, 1.0, -1.0, 1e-20, 90.0, -90.0, 1e9, f64::INFINITY, f64::NAN];
const LARGEST: usize = 20_000;

/// Gives zeros once the bytes run out.
struct Choices<'a>(std::slice::Iter<'a, u8>);

impl Choices<'_> {
    fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.next().copied().unwrap_or(0)) % bound
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Numbers that f32 holds exactly, so that both dtypes start from the same ones.
    fn array(&mut self, shape: &[usize]) -> ArrayD<f64> {
        let mut phase = self.below(256) as f64;
        let special = self.below(4) == 3;
        let rare = self.pick(SPECIAL);
        let mut array = ArrayD::from_shape_simple_fn(shape, || {
            phase += 2.399;
            let value = if special && phase.cos() > 0.7 { rare } else { 0.5 + 2.0 * phase.sin() };
            f64::from(value as f32)
        });
        if !shape.is_empty() && self.below(4) == 3 {
            array.invert_axis(ndarray::Axis(self.below(shape.len())));
        }
        array
    }

    /// An expression in the first `count` values, with the latest as `A`.
    fn expression(&mut self, count: usize) -> String {
        let functions: Vec<_> = UNARY.split(' ').collect();
        if self.below(3) == 0 {
            return format!("{}(v{})", self.pick(&functions), count - 1);
        }
        let form = self.pick(FORMS);
        form.replace('A', &format!("v{}", count - 1))
            .replace('B', &format!("v{}", self.below(count)))
            .replace('C', &format!("v{}", self.below(count)))
            .replace('X', self.pick(&["0", "-1", "1"]))
            .replace('K', self.pick(&["0", "1"]))
            .replace('N', self.pick(&["1", "2", "3", "0"]))
            .replace('F', self.pick(&functions))
    }
}

#[derive(Clone)]
pub struct Case {
    /// The inputs `v0`, `v1` and so on.
    arrays: Vec<(String, ArrayD<f64>)>,
    index: Vec<i64>,
    /// What the values after the inputs are assigned.
    expressions: Vec<String>,
}

impl Case {
    pub fn new(bytes: &[u8]) -> Case {
        let mut choices = Choices(bytes.iter());
        let p = choices.pick(EXTENTS);
        let q = choices.pick(EXTENTS);
        let shapes: [&[usize]; 6] = [&[], &[q], &[p, 1], &[q, q], &[2, p, q], &[p, q]];
        let arrays = shapes.iter().enumerate().map(|(k, s)| (format!("v{k}"), choices.array(s)));
        let arrays = arrays.collect();
        let index = (0..choices.below(20)).map(|_| choices.below(4) as i64 - 2).collect();
        let mut case = Case { arrays, index, expressions: Vec::new() };
        let mut derivatives = 0;
        for _ in 0..16 {
            if choices.0.as_slice().is_empty() {
                break;
            }
            let expression = choices.expression(case.arrays.len() + case.expressions.len());
            let derivers =
                ["grad(", "jvp(", "partials(", "jacobian(", "hessian(", "laplacian(", "descended("];
            let derives = derivers.iter().any(|f| expression.starts_with(f));
            case.expressions.push(expression);
            if derives && derivatives == 2 || !case.is_small_and_valid() {
                case.expressions.pop();
            } else {
                derivatives += usize::from(derives);
            }
        }
        case
    }

    /// The case with only its first few statements.
    pub fn prefixes(&self) -> impl Iterator<Item = Case> {
        let prefix =
            |count| Case { expressions: self.expressions[..count].to_vec(), ..self.clone() };
        (1..self.expressions.len()).map(prefix)
    }

    fn is_small_and_valid(&self) -> bool {
        let program = Program::parse(&self.text(0.0)).expect("every form is legal text");
        match program.describe(self.inputs(&program)) {
            Ok(found) => found.output_shapes.iter().all(|s| s.iter().product::<usize>() <= LARGEST),
            Err(error) => {
                assert_ne!(error.kind(), gradfuse::ErrorKind::Internal, "{error}");
                false
            }
        }
    }

    /// The program, with each statement's value moved by about `noise`, up or down.
    pub fn text(&self, noise: f64) -> String {
        let mut text = DEFINITIONS.to_owned();
        for (id, expression) in (self.arrays.len()..).zip(&self.expressions) {
            let shift = noise * (id as f64 * noise.abs().ln()).sin();
            text += &if noise == 0.0 {
                format!("v{id} = {expression}\n")
            } else {
                format!("v{id} = ({expression}) * (1 + {shift:e}) + {shift:e} / 3\n")
            };
        }
        // Two outputs, so that kernels share work; the others need not be stored.
        let last = self.arrays.len() + self.expressions.len() - 1;
        text + &format!("return v{last}, v{}", last - 1 - self.expressions.len() / 3)
    }

    pub fn inputs(&self, program: &Program) -> Vec<(&str, Input<'_>)> {
        let arrays = self.arrays.iter().map(|(name, array)| (name.as_str(), Input::from(array)));
        let all = arrays.chain([("index", Input::from(&self.index))]);
        all.filter(|(name, _)| program.inputs().iter().any(|input| input == name)).collect()
    }
}
