//! Matches the arguments of a call with the parameters of its function.

use super::builtin;
use super::code::{Callee, Definition, Positions};
use super::{File, Span};
use crate::diagnostic::{Error, Result};

impl Callee {
    /// Its parameters, and how many of them must be given.
    pub fn signature<'a>(self, functions: &'a [Definition<'a>]) -> (&'a [&'a str], usize) {
        match self {
            Callee::Builtin(builtin) => builtin.signature(),
            Callee::Defined(id) => {
                let function = &functions[id.0];
                (&function.parameters, function.parameters.len() - function.defaults.len())
            }
        }
    }
}

/// The parameter of each argument. `keywords` has an entry for each, and the call's `name` is for errors.
pub fn positions(
    file: File<'_>,
    functions: &[Definition<'_>],
    callee: Callee,
    name: Span,
    keywords: &[Option<Span>],
) -> Result<Positions> {
    let (parameters, required) = callee.signature(functions);
    let function = file.text(name);
    let fault = |span, message: String| -> Error {
        let help = format!("the parameters are `{function}({})`", parameters.join(", "));
        file.error(span, message).help(help)
    };
    let miscount = || fault(name, miscount(function, required, parameters, keywords));
    let mut positions = Positions::new();
    for (count, &keyword) in keywords.iter().enumerate() {
        let position = match keyword {
            None if count > 0 && keywords[count - 1].is_some() => {
                let message = "an argument without a keyword follows one that has a keyword";
                return Err(fault(name, message.to_owned()));
            }
            None if count >= parameters.len() => return Err(miscount()),
            None => count,
            Some(span) => {
                let word = file.text(span);
                let meant = match callee {
                    Callee::Builtin(_) => builtin::keyword(word),
                    Callee::Defined(_) => word,
                };
                parameters.iter().position(|&parameter| parameter == meant).ok_or_else(|| {
                    fault(span, format!("`{function}` has no parameter `{word}`"))
                        .suggest(word, parameters.iter().copied())
                })?
            }
        };
        if positions.contains(&(position as u8)) {
            let message = format!("`{}` is given twice", parameters[position]);
            return Err(fault(keyword.unwrap_or(name), message));
        }
        positions.push(position as u8);
    }
    match (0..required).find(|&position| !positions.contains(&(position as u8))) {
        Some(_) if positions.len() < required => Err(miscount()),
        Some(missing) => Err(fault(name, format!("`{}` is missing", parameters[missing]))),
        None => Ok(positions),
    }
}

const _: () = assert!(crate::limits::PARAMETERS <= u8::MAX as usize);

fn miscount(function: &str, least: usize, parameters: &[&str], given: &[Option<Span>]) -> String {
    let expected = match parameters.len() {
        1 if least == 1 => "1 argument".to_owned(),
        most if most == least => format!("{most} arguments"),
        most => format!("{least} to {most} arguments"),
    };
    format!("`{function}` takes {expected}, not {}", given.len())
}
