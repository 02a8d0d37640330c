//! A tangent is a sum of sheaves. This decides when to keep them apart, and when to add them up.

use super::super::tape::Tape;
use super::pattern::Pattern;
use super::sheaf::Sheaf;
use crate::costs::derivatives::{FEW_DIAGONALS, MOST_BASES, MOST_DIAGONALS, MOST_PATTERNS};

/// With no sheaves, it is a structural zero.
pub type Tangent = Vec<Sheaf>;

/// The same sum in few sheaves, for a variable of the shape `space`.
pub fn tidied(tape: &mut Tape, tangent: Tangent, space: &[usize]) -> Tangent {
    let mut sheaves: Tangent = Vec::new();
    for sheaf in tangent {
        let is_alike = |it: &&mut Sheaf| it.base == sheaf.base && it.pattern == sheaf.pattern;
        match sheaves.iter_mut().find(is_alike) {
            Some(alike) => alike.scale = tape.sum(alike.scale, sheaf.scale),
            None => sheaves.push(sheaf),
        }
    }
    let is_diagonal = |sheaf: &Sheaf| sheaf.pattern.own.is_empty();
    let most_diagonals = (space.iter().product::<usize>() / 2).clamp(FEW_DIAGONALS, MOST_DIAGONALS);
    if sheaves.iter().filter(|sheaf| is_diagonal(sheaf)).count() > most_diagonals {
        let diagonals = sheaves.extract_if(.., |sheaf| is_diagonal(sheaf)).collect();
        sheaves.extend(dense(tape, diagonals, space));
    }
    if patterns(&sheaves).len() > MOST_PATTERNS {
        return Vec::from_iter(dense(tape, sheaves, space));
    }
    // Apart, the terms of a plain sum would save no product, and each would cost one at every later step.
    let unscaled = sheaves.extract_if(.., |sheaf| sheaf.is_unscaled(tape)).collect();
    sheaves.extend(merged(tape, unscaled, 1));
    merged(tape, sheaves, MOST_BASES)
}

/// The same sum with few directions in all, for an operation that has to work on each.
pub fn compact(tape: &mut Tape, tangent: Tangent, space: &[usize]) -> Tangent {
    let directions: usize = space.iter().product();
    let width: usize = patterns(&tangent).iter().map(|pattern| pattern.width()).sum();
    if width > directions + directions.div_ceil(2) {
        return Vec::from_iter(dense(tape, tangent, space));
    }
    merged(tape, tangent, 1)
}

/// The same sum as one dense sheaf.
pub fn dense(tape: &mut Tape, tangent: Tangent, space: &[usize]) -> Option<Sheaf> {
    let sheaves = merged(tape, tangent, 1).iter().map(|sheaf| sheaf.dense(tape, space)).collect();
    merged(tape, sheaves, 1).pop()
}

fn patterns(tangent: &[Sheaf]) -> Vec<&Pattern> {
    distinct(tangent.iter().map(|sheaf| &sheaf.pattern))
}

/// The different items in their order, up to one more than a tangent may have patterns.
pub fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if found.len() <= MOST_PATTERNS && !found.contains(&item) {
            found.push(item);
        }
    }
    found
}

/// The same sum, in which more than `most` sheaves of one pattern have become one.
fn merged(tape: &mut Tape, mut tangent: Tangent, most: usize) -> Tangent {
    let mut sheaves = Vec::new();
    while let Some(first) = tangent.first().cloned() {
        let alike = Vec::from_iter(tangent.extract_if(.., |sheaf| sheaf.pattern == first.pattern));
        if alike.len() <= most {
            sheaves.extend(alike);
            continue;
        }
        let sum = alike.iter().fold(None, |sum, sheaf| {
            let partials = sheaf.partials(tape);
            tape.plus(sum, Some(partials))
        });
        let shape = tape.shape(first.scale);
        sheaves.push(Sheaf::of(tape, first.pattern, sum.as_slice(), &shape));
    }
    sheaves
}
