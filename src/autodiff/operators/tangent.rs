//! A tangent is a sum of sheaves. This decides when to keep them apart, and when to add them up.

use super::super::tape::Tape;
use super::pattern::Pattern;
use super::sheaf::Sheaf;
use crate::costs::derivatives::{FEW_DIAGONALS, MOST_BASES, MOST_DIAGONALS, MOST_PATTERNS, WIDEST};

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
    let most_diagonals = (space.iter().product::<usize>() / 4).clamp(FEW_DIAGONALS, MOST_DIAGONALS);
    if sheaves.iter().filter(|sheaf| is_diagonal(sheaf)).count() > most_diagonals {
        let diagonals = sheaves.extract_if(.., |sheaf| is_diagonal(sheaf)).collect();
        sheaves.extend(dense(tape, diagonals, space));
    }
    if patterns(&sheaves).len() > MOST_PATTERNS || are_larger_than_dense(tape, &sheaves, space) {
        return Vec::from_iter(dense(tape, sheaves, space));
    }
    merged(tape, sheaves, MOST_BASES)
}

/// Whether the patterns overlap so much that their bases hold far more elements than one dense base would.
fn are_larger_than_dense(tape: &mut Tape, sheaves: &[Sheaf], space: &[usize]) -> bool {
    let [first, ..] = sheaves else { return false };
    let dense = tape[first.scale].size() as f64 * space.iter().product::<usize>() as f64;
    let mut size = |sheaf: &Sheaf| {
        let base = tape.unbroadcast(sheaf.base);
        tape[base].size()
    };
    let largest = |pattern| sheaves.iter().filter(|it| it.pattern == pattern).map(&mut size).max();
    let sizes = patterns(sheaves).into_iter().cloned().filter_map(largest);
    sizes.map(|size| size as f64).sum::<f64>() > WIDEST * dense
}

/// Adds up the sheaves whose bases repeat along no axis. Beside a wide one that has every direction, the
/// structure of the others saves nothing, so they join it.
pub fn settle(tape: &mut Tape, tangent: &mut Tangent, space: &[usize]) {
    let mut full: Tangent =
        tangent.extract_if(.., |it| tape.unbroadcast(it.base) == it.base).collect();
    let directions: usize = space.iter().product();
    if full.iter().any(|sheaf| sheaf.pattern.is_wide() && sheaf.pattern.width() == directions) {
        full.append(tangent);
        tangent.extend(dense(tape, full, space));
    } else {
        tangent.extend(merged(tape, full, 1));
    }
}

/// The same sum with few directions in all, for an operation that has to work on each.
pub fn compact(tape: &mut Tape, tangent: Tangent, space: &[usize]) -> Tangent {
    let directions: usize = space.iter().product();
    let width: usize = patterns(&tangent).iter().map(|pattern| pattern.width()).sum();
    if width as f64 > WIDEST * directions as f64 {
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
        // Gates fold away where the own axes are unrolled. Elsewhere their masks would double the work from
        // here on, so a plain zero ends them. Care still keeps those zeros from an infinite slope.
        let start = first.pattern.is_wide().then(|| tape.constant(0.0));
        let sum = alike.iter().fold(start, |sum, sheaf| {
            let partials = sheaf.partials(tape);
            tape.plus(sum, Some(partials))
        });
        let shape = tape.shape(first.scale);
        sheaves.push(Sheaf::of(tape, first.pattern, sum.as_slice(), &shape));
    }
    sheaves
}
