//! Matches the named arrays of a call with the program's inputs and outputs.

use smallvec::SmallVec;

use crate::diagnostic::{Error, ErrorKind, Result};

/// For each of a program's names, its position among the arrays of a call.
pub type NameOrder = SmallVec<[u32; 16]>;

/// The arrays of a call, in the program's order.
pub struct Bound<'a, T> {
    given: &'a [(&'a str, T)],
    order: &'a [u32],
}

impl<T> Clone for Bound<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Bound<'_, T> {}

impl<'a, T> Bound<'a, T> {
    pub const NONE: Self = Bound { given: &[], order: &[] };

    /// Puts the `given` arrays in the order of `names`, which it keeps in `order`.
    /// Messages call the arrays by `role`.
    #[inline]
    pub fn new(
        role: &str,
        names: &[String],
        given: &'a [(&'a str, T)],
        order: &'a mut NameOrder,
    ) -> Result<Self> {
        order.clear();
        for (position, name) in names.iter().enumerate() {
            let is_named = |&at: &usize| {
                given.get(at).is_some_and(|(given_name, _)| is_same(given_name, name))
            };
            match Some(position).filter(is_named).or_else(|| (0..given.len()).find(is_named)) {
                Some(found) => order.push(found as u32),
                None => break,
            }
        }
        if order.len() == names.len() && given.len() == names.len() {
            return Ok(Bound { given, order });
        }
        Err(mismatch(role, names, &given.iter().map(|&(name, _)| name).collect::<Vec<_>>()))
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = &'a T> {
        self.order.iter().map(move |&at| &self.given[at as usize].1)
    }

    pub fn at(self, position: usize) -> &'a T {
        &self.given[self.order[position] as usize].1
    }

    pub fn get(self, position: usize) -> Option<&'a T> {
        self.order.get(position).map(|&at| &self.given[at as usize].1)
    }
}

/// Names are so short that a loop beats a call to `memcmp`.
#[inline]
fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

#[cold]
fn mismatch(role: &str, names: &[String], given: &[&str]) -> Error {
    let known = || names.iter().map(String::as_str);
    let missing: Vec<&str> = known().filter(|name| !given.contains(name)).collect();
    if let Some(unknown) = given.iter().find(|&&name| !known().any(|known_name| known_name == name))
    {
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
