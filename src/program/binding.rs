//! Matches the named arrays of a call with the program's inputs and outputs, and checks them.

use smallvec::SmallVec;

use crate::array::{Input, Output};
use crate::diagnostic::{Error, ErrorKind, Result};

pub type Bound<'a, T> = SmallVec<[&'a T; 8]>;

/// The `given` arrays in the order of `names`. Messages call them by `role`.
#[inline]
pub fn bind<'a, T>(role: &str, names: &[String], given: &'a [(&str, T)]) -> Result<Bound<'a, T>> {
    let mut bound = Bound::new();
    for (position, name) in names.iter().enumerate() {
        let in_place = given.get(position).filter(|(own, _)| own == name);
        match in_place.or_else(|| given.iter().find(|(own, _)| own == name)) {
            Some((_, array)) => bound.push(array),
            None => break,
        }
    }
    if bound.len() == names.len() && given.len() == names.len() {
        return Ok(bound);
    }
    Err(mismatch(role, names, &given.iter().map(|&(name, _)| name).collect::<Vec<_>>()))
}

#[cold]
fn mismatch(role: &str, names: &[String], given: &[&str]) -> Error {
    let known = || names.iter().map(String::as_str);
    let missing: Vec<&str> = known().filter(|name| !given.contains(name)).collect();
    if let Some(unknown) = given.iter().find(|&&name| !known().any(|own| own == name)) {
        let error = argument(format!("the program has no {role} `{unknown}`"));
        return error.help(format!("its {role}s are {}", list(known()))).suggest(unknown, known());
    }
    match (missing.len(), (1..given.len()).find(|&at| given[..at].contains(&given[at]))) {
        (_, Some(twice)) => argument(format!("the {role} `{}` is given twice", given[twice])),
        (1, None) => argument(format!("the {role} {} is missing", list(missing))),
        _ => argument(format!("the {role}s {} are missing", list(missing))),
    }
}

/// A few of the names, quoted.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let mut quoted: Vec<String> =
        names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    quoted.extend(names.next().map(|_| "...".to_owned()));
    if quoted.is_empty() { "none".to_owned() } else { quoted.join(", ") }
}

pub fn argument(message: String) -> Error {
    Error::new(ErrorKind::Argument, message)
}

/// Refuses foreign outputs that kernels could not write safely. Borrows rule that out for the others.
pub fn check_raw(inputs: (&[String], &[&Input]), outputs: (&[String], &[&Output])) -> Result<()> {
    for (position, (name, output)) in outputs.0.iter().zip(outputs.1).enumerate() {
        let span = output.span();
        if !span.address.is_multiple_of(span.bytes) && !span.shape.contains(&0) {
            return Err(argument(format!(
                "the output `{name}` is not aligned for {}",
                output.dtype
            )));
        }
        if output.is_raw && span.overlaps_itself() {
            return Err(argument(format!(
                "the output `{name}` overlaps itself, with strides {:?}",
                span.strides
            )));
        }
        let earlier = outputs
            .0
            .iter()
            .zip(&outputs.1[..position])
            .map(|(name, other)| ("output", name, other.span()));
        let mut others = inputs
            .0
            .iter()
            .zip(inputs.1)
            .map(|(name, input)| ("input", name, input.span()))
            .chain(earlier);
        if let Some((role, other, _)) = others.find(|(_, _, other)| span.overlaps(other)) {
            return Err(argument(format!("the output `{name}` overlaps the {role} `{other}`")));
        }
    }
    Ok(())
}
