//! What each name means at the point that the parser has reached.

use rustc_hash::FxHashMap;

use super::builtin::Builtin;
use super::code::{Action, Callee, FunctionId, Variable};
use super::number::Number;
use super::{File, Span, dtypes, hints};
use crate::diagnostic::{Error, Result};

/// The prefixes that text copied from Python may carry.
pub const MODULES: &[&str] = &["np", "numpy", "jnp", "torch", "math"];
/// Prefixes that may also name an input, and that may follow another prefix.
pub const PACKAGES: &[&str] = &["scipy", "special", "linalg"];

/// The functions whose names cannot name an input, so that `exp * 2` is caught as a slip. Any other name
/// is a legal input in a released program, so this list can never grow.
#[rustfmt::skip]
pub const RESERVED: &[&str] = &[
    "abs", "absolute", "acos", "acosh", "amax", "amin", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "broadcast_like",
    "cbrt", "clamp", "concat", "concatenate", "cos", "cosh", "digamma", "erf", "erfc", "exp",
    "exp2", "expit", "expm1", "fabs", "gammaln", "gelu", "hypot", "index_add", "isfinite", "isnan",
    "jvp", "lgamma", "ln", "log", "log10", "log1p", "log2", "log_sigmoid", "logaddexp", "logsumexp",
    "matmul", "ones_like", "partials", "polygamma", "pow", "rcbrt", "reciprocal", "relu", "reshape",
    "rsqrt", "sigmoid", "silu", "sin", "sinh", "softmax", "softplus", "sqrt", "stop_gradient",
    "take", "tan", "tanh", "transpose", "trunc", "where", "zeros_like",
];

#[derive(Default)]
struct Variables<'t> {
    slots: FxHashMap<&'t str, usize>,
    count: usize,
}

/// Values and functions are named apart, so that `mean = mean(x)` leaves `mean` callable.
#[derive(Default)]
pub struct Scope<'t> {
    globals: Variables<'t>,
    /// The name and the variables of the function that is being defined.
    inside: Option<(&'t str, Variables<'t>)>,
    functions: FxHashMap<&'t str, FunctionId>,
}

impl<'t> Scope<'t> {
    /// Takes the next slot, which `name` means from here on.
    pub fn declare(&mut self, name: Option<&'t str>) -> Variable {
        let (variables, slot): (_, fn(usize) -> Variable) = match &mut self.inside {
            Some((_, locals)) => (locals, Variable::Local),
            None => (&mut self.globals, Variable::Global),
        };
        variables.slots.extend(name.map(|name| (name, variables.count)));
        variables.count += 1;
        slot(variables.count - 1)
    }

    /// How many slots the program has, or the function that is being defined.
    pub fn count(&self) -> usize {
        self.inside.as_ref().map_or(&self.globals, |(_, locals)| locals).count
    }

    /// Frees all slots but the first `count`. The names that had them must be declared again.
    pub fn release(&mut self, count: usize) {
        self.inside.as_mut().map_or(&mut self.globals, |(_, locals)| locals).count = count;
    }

    pub fn enter(&mut self, function: &'t str) {
        self.inside = Some((function, Variables::default()));
    }

    /// Ends the definition that `enter` began.
    pub fn leave(&mut self, id: FunctionId) {
        if let Some((name, _)) = self.inside.take() {
            self.globals.slots.remove(name);
            self.functions.insert(name, id);
        }
    }

    /// The function that is being defined.
    pub fn function(&self) -> Option<&'t str> {
        self.inside.as_ref().map(|&(name, _)| name)
    }

    pub fn slot(&self, name: &str) -> Option<Variable> {
        let local = self.inside.as_ref().and_then(|(_, locals)| locals.slots.get(name));
        let global = || self.globals.slots.get(name).copied().map(Variable::Global);
        local.copied().map(Variable::Local).or_else(global)
    }

    /// How to get the value of a name.
    pub fn value(&self, name: &str) -> Action {
        let is_function = self.functions.contains_key(name) || RESERVED.contains(&name);
        let function = self.named(name).filter(|_| is_function).map(Action::Function);
        let number = constant(name).map(Number::Plain).map(Action::Number);
        self.slot(name).map(Action::Load).or(function).or(number).unwrap_or(Action::Input)
    }

    /// The function of this name.
    pub fn named(&self, name: &str) -> Option<Callee> {
        let defined = self.functions.get(name).copied().map(Callee::Defined);
        defined.or_else(|| Builtin::named(name).map(Callee::Builtin))
    }

    pub fn callee(&self, file: File<'_>, span: Span) -> Result<Callee> {
        let name = file.text(span);
        if self.function() == Some(name) {
            return Err(file.error(span, format!("`{name}` cannot call itself")));
        }
        self.named(name).ok_or_else(|| {
            if constant(name).is_some() {
                return not_a_function(file, span);
            }
            let known = self.functions.keys().copied().chain(Builtin::names());
            no_function(file, span, known)
        })
    }
}

/// How to get the value of the name at `span`, which follows a prefix such as `np.`.
pub fn module_value(file: File<'_>, span: Span) -> Result<Action> {
    if let Some(builtin) = Builtin::named(file.text(span)) {
        return Ok(Action::Function(Callee::Builtin(builtin)));
    }
    match file.text(span) {
        "newaxis" => Ok(Action::None),
        "e" => Ok(Action::Number(Number::Plain(std::f64::consts::E))),
        name if dtypes::dtype_named(name).is_some() => Ok(Action::Text(name.into())),
        name => constant(name).map(Number::Plain).map(Action::Number).ok_or_else(|| {
            let error = file.error(span, format!("there is no constant or dtype `{name}`"));
            error.help(format!(
                "the constants are `pi`, `inf` and `nan`, and the dtypes `{}`",
                dtypes::DTYPES
            ))
        }),
    }
}

/// The function named at `span`, which follows a prefix such as `np.`.
pub fn module_callee(file: File<'_>, span: Span) -> Result<Callee> {
    let name = file.text(span);
    let builtin = Builtin::named(name).map(Callee::Builtin);
    builtin.ok_or_else(|| no_function(file, span, Builtin::names()))
}

/// The function that gives the numbers of a `range`.
pub fn range() -> Builtin {
    Builtin::named("arange").expect("it is built in")
}

fn constant(name: &str) -> Option<f64> {
    match name {
        "pi" => Some(std::f64::consts::PI),
        "inf" => Some(f64::INFINITY),
        "nan" => Some(f64::NAN),
        _ => None,
    }
}

fn no_function<'a>(file: File<'_>, span: Span, known: impl Iterator<Item = &'a str>) -> Error {
    let name = file.text(span);
    let error = file.error(span, format!("there is no function `{name}`"));
    match hints::for_function(name, known) {
        Some(help) => error.help(help),
        None => error,
    }
}

pub fn not_a_function(file: File<'_>, span: Span) -> Error {
    let name = file.text(span);
    let error = file.error(span, format!("`{name}` is a value, not a function"));
    error.help(format!("to multiply, write `{name} * (...)`"))
}

pub fn not_a_value(file: File<'_>, span: Span) -> Error {
    let name = file.text(span);
    let error = file.error(span, format!("`{name}` is a function, not a value"));
    error.help(format!("call it, as in `{name}(x)`, or give the input another name"))
}
