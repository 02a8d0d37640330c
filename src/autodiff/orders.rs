//! The orders of a jet along several directions, and the ways to share them between two factors.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

/// One of the ways in which jets move a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Direction(pub u32);

/// How often to differentiate along one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Along {
    pub direction: Direction,
    pub count: u32,
}

/// Sorted by direction, and with no count of 0.
pub type Orders = SmallVec<[Along; 2]>;

pub fn merge(a: &Orders, b: &Orders) -> Orders {
    let mut merged = a.clone();
    for &along in b {
        match merged.binary_search_by_key(&along.direction, |known| known.direction) {
            Ok(found) => merged[found].count += along.count,
            Err(gap) => merged.insert(gap, along),
        }
    }
    merged
}

pub fn subtract(whole: &Orders, part: &Orders) -> Orders {
    let left = |along: &Along| {
        let taken = part.iter().find(|taken| taken.direction == along.direction);
        Along { count: along.count - taken.map_or(0, |taken| taken.count), ..*along }
    };
    whole.iter().map(left).filter(|along| along.count > 0).collect()
}

/// Each part of `orders` whose counts lie in `ranges`, with its binomial weight.
pub fn shares(
    orders: &Orders,
    ranges: SmallVec<[RangeInclusive<u32>; 2]>,
) -> impl Iterator<Item = (Orders, f64)> {
    let first: SmallVec<[u32; 4]> = ranges.iter().map(|range| *range.start()).collect();
    let first = ranges.iter().all(|range| !range.is_empty()).then_some(first);
    let counts = std::iter::successors(first, move |counts| {
        let mut next = counts.clone();
        let raised = (0..next.len()).find(|&place| next[place] < *ranges[place].end())?;
        next[raised] += 1;
        (0..raised).for_each(|place| next[place] = *ranges[place].start());
        Some(next)
    });
    counts.map(|counts| {
        let pairs = || orders.iter().zip(counts.iter().copied());
        let part = pairs().map(|(&along, count)| Along { count, ..along });
        let weight = pairs().map(|(along, count)| binomial(along.count, count)).product();
        (part.filter(|along| along.count > 0).collect(), weight)
    })
}

pub fn binomial(n: u32, k: u32) -> f64 {
    (0..k.min(n - k))
        .fold(1.0, |ways, taken| (ways * f64::from(n - taken) / f64::from(taken + 1)).round())
}
