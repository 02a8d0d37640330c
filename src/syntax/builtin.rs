//! The functions that text can call: their names and their kinds.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::Span;
use super::functions::{self, Call, Function};
use super::item::{Item, Meaning, Writer};
use crate::diagnostic::Result;
use crate::graph::{Binary, Derived, Op, Reduction, Unary};

/// Those of the first four kinds are named by the tables of `graph`, and each kind is called in one way.
#[derive(Clone, Copy)]
pub enum Builtin {
    Unary(Unary),
    Derived(Derived),
    Binary(Binary),
    Reduce(Reduction),
    Other(&'static Function),
}

/// Other libraries' names for the same functions.
const SYNONYMS: &[(&str, &str)] = &[
    ("ln", "log"),
    ("asin", "arcsin"),
    ("acos", "arccos"),
    ("atan", "arctan"),
    ("atan2", "arctan2"),
    ("asinh", "arcsinh"),
    ("acosh", "arccosh"),
    ("atanh", "arctanh"),
    ("power", "pow"),
    ("mod", "remainder"),
    ("fabs", "abs"),
    ("absolute", "abs"),
    ("gammaln", "lgamma"),
    ("expit", "sigmoid"),
    ("clamp", "clip"),
    ("amax", "max"),
    ("amin", "min"),
    ("cat", "concat"),
    ("concatenate", "concat"),
    ("empty", "zeros"),
    ("empty_like", "zeros_like"),
];

static BY_NAME: LazyLock<FxHashMap<&str, Builtin>> = LazyLock::new(|| {
    let is_operator = |f| matches!(f, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div);
    let unary = Unary::ALL.iter().filter(|f| !f.is_internal());
    let binary = Binary::ALL.iter().filter(|&&f| !is_operator(f) && !f.is_internal());
    let mut table = FxHashMap::default();
    table.extend(unary.map(|&f| (f.name(), Builtin::Unary(f))));
    table.extend(binary.map(|&f| (f.name(), Builtin::Binary(f))));
    table.extend(Derived::ALL.iter().map(|&f| (f.name(), Builtin::Derived(f))));
    table.extend(Reduction::ALL.iter().map(|&f| (f.name(), Builtin::Reduce(f))));
    table.insert("digamma", Builtin::Unary(Unary::Polygamma(0)));
    table.extend(functions::all().map(|function| (function.name, Builtin::Other(function))));
    for (synonym, name) in SYNONYMS {
        table.insert(synonym, table[name]);
    }
    table
});

/// Our name for a keyword that may be NumPy's or PyTorch's.
pub fn keyword(word: &str) -> &str {
    match word {
        "dim" | "dims" => "axis",
        "correction" => "ddof",
        "keepdim" => "keepdims",
        "min" | "a_min" => "lo",
        "max" | "a_max" => "hi",
        "indices" => "index",
        _ => word,
    }
}

impl Builtin {
    pub fn named(name: &str) -> Option<Builtin> {
        BY_NAME.get(name).copied()
    }

    pub fn names<'a>() -> impl Iterator<Item = &'a str> {
        BY_NAME.keys().copied()
    }

    /// The parameters, and how many of them must be given.
    pub fn signature(self) -> (&'static [&'static str], usize) {
        use Builtin as B;
        match self {
            B::Unary(_) => (&["x"], 1),
            B::Derived(function) => (function.parameters(), function.parameters().len()),
            B::Binary(Binary::Arctan2) => (&["y", "x"], 2),
            B::Binary(Binary::Maximum | Binary::Minimum) => (&["a", "b"], 2),
            B::Binary(_) => (&["x", "y"], 2),
            B::Reduce(_) => (&["x", "axis", "keepdims"], 1),
            B::Other(function) => (function.parameters, function.required),
        }
    }
}

impl Writer<'_> {
    /// The arguments are `given` in the order of the parameters.
    pub fn call(
        &mut self,
        builtin: Builtin,
        given: &[Option<Item>],
        span: Span,
    ) -> Result<Meaning> {
        let call = &mut Call::new(self, builtin.signature().0, given, span);
        match builtin {
            Builtin::Unary(function) => call.of_all_values(Op::Unary(function)),
            Builtin::Derived(function) => call.of_all_values(Op::Derived(function)),
            Builtin::Binary(function) => call.of_all_values(Op::Binary(function)),
            Builtin::Reduce(reduction) => functions::reduce(call, reduction),
            Builtin::Other(function) => (function.write)(call),
        }
    }
}
