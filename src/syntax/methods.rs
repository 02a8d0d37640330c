//! What may follow a dot: the attributes and methods of values, and the functions of other libraries.

use super::builtin::Builtin;
use super::code::Callee;
use super::{File, Span, functions, hints};
use crate::diagnostic::{Error, Result};
use crate::graph::{Arranging, Measure, Op};

pub fn attribute(name: &str) -> Option<Op> {
    Some(match name {
        "T" => Op::Transpose(None),
        "mT" => Op::Arrange(Arranging::Swapaxes(-2, -1)),
        "shape" => Op::Measure(Measure::Shape),
        "size" => Op::Measure(Measure::Size),
        "ndim" => Op::Measure(Measure::Ndim),
        _ => return None,
    })
}

/// The function that `x.name(...)` calls with `x` first.
pub fn method(name: &str) -> Option<Builtin> {
    let own = functions::METHODS.iter().find(|method| method.name == name).map(Builtin::Other);
    // NumPy's `x.sort()` changes `x`, and gives nothing.
    let function = Builtin::named(name).filter(|_| name != "sort");
    own.or(function.filter(|builtin| matches!(builtin.signature().0[0], "x" | "a")))
}

pub fn no_method(file: File<'_>, span: Span) -> Error {
    const KNOWN: &str =
        "the attributes are `T mT shape size ndim`, and the prefixes `np jnp torch math scipy`";
    let name = file.text(span);
    let help = match (method(name), Builtin::named(name)) {
        (Some(_), _) => format!("call it: `x.{name}(...)`"),
        (None, Some(_)) => format!("call it as a function: `{name}(...)`"),
        (None, None) if attribute(name).is_some() => {
            let error = file.error(span, format!("`{name}` is an attribute, and cannot be called"));
            return error.help("for one extent, write `x.shape[0]`");
        }
        (None, None) => hints::recipe(name).unwrap_or(KNOWN).to_owned(),
    };
    file.error(span, format!("a value has no method or attribute `{name}`")).help(help)
}

/// The argument from which on all go into one, if the function takes any number.
pub fn gathered_from(callee: Callee) -> Option<usize> {
    let Callee::Builtin(builtin) = callee else { return None };
    builtin.signature().0.iter().position(|&parameter| parameter == "operands")
}

/// Refuses a call if the library that its `prefix` names means something else. `keywords` has an item
/// for each argument.
pub fn check_meaning(
    file: File<'_>,
    prefix: &str,
    name: Span,
    keywords: &[Option<Span>],
) -> Result<()> {
    let (function, arguments) = (file.text(name), keywords.len());
    let keeps_axes =
        |keyword: &Option<Span>| keyword.is_some_and(|it| file.text(it).starts_with("keepdim"));
    let has_order_alone = matches!(keywords, [_, None, rest @ ..] if rest.iter().all(keeps_axes));
    let help = match function {
        "var" | "std" if prefix.contains("torch") => format!("write `{function}(x, ddof=1)`"),
        "norm" if prefix == "torch." && has_order_alone => {
            "write `norm(x.ravel(), ord)`, or give the `axis`".to_owned()
        }
        "remainder" if prefix == "math." => "write `x - y * round(x / y)`".to_owned(),
        "sort" if prefix.contains("torch") => "write `sort(x)` and `argsort(x)`".to_owned(),
        "cholesky" if prefix.contains("scipy") && arguments == 1 => {
            "write `cholesky(a)` for the lower factor, or give `lower`".to_owned()
        }
        "trace" | "diagonal" if prefix.contains("linalg") => {
            format!("write `{function}(x, axis1=-2, axis2=-1)`")
        }
        "softmax" | "log_softmax" if prefix.contains("special") && arguments == 1 => {
            "give the `axis`".to_owned()
        }
        _ => return Ok(()),
    };
    Err(file
        .error(
            name,
            format!("`{prefix}{function}` means something other than `{function}` does here"),
        )
        .help(help))
}
