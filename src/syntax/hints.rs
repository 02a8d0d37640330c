//! What to say about a function that does not exist.
//!
//! Other libraries have many functions a letter away from ours: `erfi`, `expm`, `selu`. A hint that led
//! from one to the other would give a wrong number, so only slips of the hand get one.

/// Functions of other libraries, and how to get the same here. Some would otherwise pass for a slip.
const RECIPES: &[(&str, &str)] = &[
    ("append", "start a list with `path = []`; for arrays, write `concatenate([a, b])`"),
    ("arccoth", "write `arctanh(1 / x)`"),
    ("asarray", "write `array(x)`"),
    ("at", "write `y[i] = v`, or `index_add(y, i, v)`"),
    ("bincount", "write `index_add(zeros(n), k, 1)`"),
    (
        "cho_solve",
        "write `solve_triangular(l, solve_triangular(l, b, lower=True), trans=1, lower=True)`",
    ),
    ("column_stack", "for vectors, write `stack(arrays, axis=1)`"),
    ("detach", "write `stop_gradient(x)`"),
    ("expm", "`exp` works element by element, and there is no matrix exponential"),
    ("full_like", "write `full(x.shape, value)`"),
    ("gamma", "for `x > 0`, write `exp(lgamma(x))`"),
    ("glu", "write `a * sigmoid(b)` for the two halves"),
    ("gradient", "for a derivative, write `grad(y, x)`; for differences, `y[1:] - y[:-1]`"),
    ("hstack", "write `concatenate(arrays, axis=1)`, with `axis=0` for vectors"),
    ("i0", "write `i0e(x) * exp(abs(x))`"),
    ("i1", "write `i1e(x) * exp(abs(x))`"),
    ("identity", "write `eye(n)`"),
    ("int", "write `astype(x, int64)`"),
    ("interp", "find each interval with `searchsorted`, and index its ends"),
    ("isinf", "write `abs(x) == inf`"),
    ("jacfwd", "write `jacobian(y, x)`, which chooses its own mode"),
    ("jacrev", "write `jacobian(y, x)`, which chooses its own mode"),
    ("logical_and", "write `a & b`"),
    ("logical_not", "write `~a`"),
    ("logical_or", "write `a | b`"),
    ("nan_to_num", "write `where(isnan(x), 0, x)`"),
    ("psi", "write `digamma(x)`"),
    ("split", "write slices: `x[:n]`, `x[n:]`"),
    ("sqr", "write `x * x` for a square, or `sqrt(x)` for a root"),
    ("swish", "write `silu(x)`"),
    ("tensordot", "write it with `einsum`"),
    ("trigamma", "write `polygamma(1, x)`"),
    ("unsqueeze", "write `expand_dims(x, axis)`"),
    ("view", "write `x.reshape(...)`"),
    ("vjp", "write `grad(y, x, head=v)`"),
    (
        "vmap",
        "functions broadcast over leading axes, and `jacobian` takes `batch=1`; Rust has `Graph::vmap`",
    ),
    ("vstack", "write `concatenate(arrays)`, or `stack(arrays)` for vectors"),
];

/// From this length, a name with one letter wrong is a slip, and no other function's.
const LONG_NAME: usize = 7;

pub fn recipe(function: &str) -> Option<&'static str> {
    RECIPES.iter().find(|(name, _)| *name == function).map(|&(_, recipe)| recipe)
}

/// Help for a call of `wrong`, which is none of the `known` functions.
pub fn for_function<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    if let Some(recipe) = recipe(wrong) {
        return Some(recipe.to_owned());
    }
    let typed = letters(wrong);
    let meant = known.filter(|name| is_slip(&typed, &letters(name))).min()?;
    Some(format!("did you mean `{meant}`?"))
}

/// A name without its capitals and underscores.
fn letters(name: &str) -> Vec<char> {
    name.chars().filter(|&letter| letter != '_').flat_map(char::to_lowercase).collect()
}

fn is_slip(typed: &[char], meant: &[char]) -> bool {
    let agreed = typed.iter().zip(meant).take_while(|(a, b)| a == b).count();
    let is_long = meant.len() >= LONG_NAME && agreed > 0;
    match (&typed[agreed..], &meant[agreed..]) {
        ([], []) => true,
        // Two letters are swapped.
        ([a, b, typed @ ..], [c, d, meant @ ..]) if (a, b) == (d, c) && typed == meant => true,
        // One is left out. What is left of a short name may mean something else, as `exp1` does.
        (typed, [_, rest @ ..]) if typed == rest => agreed > 0 && meant.len() > 5,
        // One is doubled, or added.
        ([extra, typed @ ..], rest) if typed == rest => {
            extra.is_alphabetic() && (is_long || meant[..agreed].last() == Some(extra))
        }
        // One is wrong.
        ([_, typed @ ..], [_, meant @ ..]) => is_long && typed == meant,
        _ => false,
    }
}
