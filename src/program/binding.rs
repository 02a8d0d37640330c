//! Matches the arrays of a call with the program's inputs and outputs.

use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::diagnostic::{Error, ErrorKind, Result};

/// For each of a program's names, its position among the arrays of a call.
pub type NameOrder = SmallVec<[u32; 16]>;

/// The names of a program's inputs, or of its outputs.
pub struct Names {
    /// What messages call one of them.
    role: &'static str,
    names: Vec<String>,
    positions: FxHashMap<String, u32>,
}

/// The arrays of a call, in the program's order.
pub enum Bound<'a, T> {
    Named { given: &'a [(&'a str, T)], order: &'a [u32] },
    InOrder(&'a [T]),
}

impl Names {
    pub fn new(role: &'static str, names: Vec<String>) -> Arc<Names> {
        let positions = names.iter().cloned().zip(0..).collect();
        Arc::new(Names { role, names, positions })
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<usize> {
        /// A search of so few is quicker than a hash.
        const FEW: usize = 8;
        if self.len() <= FEW {
            return self.iter().position(|own| is_same(own, name));
        }
        self.positions.get(name).map(|&position| position as usize)
    }

    #[inline]
    pub fn position(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| unknown(self.role, self, name))
    }

    /// Puts the `given` arrays in the order of the names, which it keeps in `order`.
    #[inline]
    pub fn bind<'a, T>(
        &self,
        given: &'a [(&'a str, T)],
        order: &'a mut NameOrder,
    ) -> Result<Bound<'a, T>> {
        let is_at =
            |at: usize, name: &String| given.get(at).is_some_and(|(given, _)| is_same(given, name));
        let is_as_before = [given.len(), order.len()] == [self.len(); 2]
            && order.iter().zip(&self.names).all(|(&at, name)| is_at(at as usize, name));
        if !is_as_before {
            self.find_order(given.iter().map(|&(name, _)| name), order)?;
        }
        Ok(Bound::Named { given, order })
    }

    fn find_order<'a>(
        &self,
        given: impl Iterator<Item = &'a str>,
        order: &mut NameOrder,
    ) -> Result<()> {
        const UNBOUND: u32 = u32::MAX;
        order.clear();
        self.iter().for_each(|_| order.push(UNBOUND));
        for (name, at) in given.zip(0..) {
            let is_in_order = self.get(at as usize).is_some_and(|own| is_same(own, name));
            let position = if is_in_order { at as usize } else { self.position(name)? };
            if std::mem::replace(&mut order[position], at) != UNBOUND {
                return Err(self.repeated(name));
            }
        }
        if !order.contains(&UNBOUND) {
            return Ok(());
        }
        let missing = self.iter().zip(&*order).filter(|&(_, &at)| at == UNBOUND);
        Err(self.missing(&Vec::from_iter(missing.map(|(name, _)| name.as_str()))))
    }

    /// The `given` arrays, if there is one for each name.
    #[inline]
    pub fn bind_in_order<'a, T>(&self, given: &'a [T]) -> Result<Bound<'a, T>> {
        if given.len() == self.len() {
            return Ok(Bound::InOrder(given));
        }
        let (role, count) = (self.role, self.len());
        let plural = if count == 1 { "" } else { "s" };
        let error = argument(format!(
            "the program has {count} {role}{plural}, but is given {}",
            given.len()
        ));
        Err(error.help(format!("its {role}s are {}", list(self.iter().map(String::as_str)))))
    }

    #[cold]
    pub fn repeated(&self, name: &str) -> Error {
        argument(format!("the {} `{name}` is given twice", self.role))
    }

    #[cold]
    pub fn missing(&self, names: &[&str]) -> Error {
        let (role, listed) = (self.role, list(names.iter().copied()));
        argument(match names.len() {
            1 => format!("the {role} {listed} is missing"),
            _ => format!("the {role}s {listed} are missing"),
        })
    }
}

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.names
    }
}

impl<T> Clone for Bound<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Bound<'_, T> {}

impl<'a, T> Bound<'a, T> {
    pub const NONE: Self = Bound::InOrder(&[]);

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Bound::Named { order, .. } => order.len(),
            Bound::InOrder(given) => given.len(),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = &'a T> {
        (0..self.len()).map(move |position| self.at(position))
    }

    #[inline]
    pub fn at(self, position: usize) -> &'a T {
        match self {
            Bound::Named { given, order } => &given[order[position] as usize].1,
            Bound::InOrder(given) => &given[position],
        }
    }

    pub fn get(self, position: usize) -> Option<&'a T> {
        (position < self.len()).then(|| self.at(position))
    }
}

/// Names are so short that a loop beats a call to `memcmp`.
#[inline]
fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

/// The error for a `name` that is not among the program's own `names` in this `role`.
#[cold]
pub fn unknown(role: &str, names: &[String], name: &str) -> Error {
    let known = || names.iter().map(String::as_str);
    let error = argument(format!("the program has no {role} `{name}`"));
    error.help(format!("its {role}s are {}", list(known()))).suggest(name, known())
}

/// A few of the names, quoted.
fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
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
