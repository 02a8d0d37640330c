//! Whether arrays in foreign memory share bytes. Where that is too hard to tell, they are taken to.

use std::ops::Range;

use smallvec::SmallVec;

use crate::shape;

/// How many candidate positions a search tries before it gives up.
const EFFORT: u32 = 100_000;

/// The bytes of a strided array.
pub struct ByteLayout<'a> {
    pub address: usize,
    /// Of one element.
    pub bytes: usize,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

/// A distance in bytes, which may be taken up to this many times.
type Jump = (i128, i128);

impl ByteLayout<'_> {
    fn terms(&self) -> impl Iterator<Item = Jump> {
        let term = |axis: usize| {
            (self.strides[axis] as i128 * self.bytes as i128, self.shape[axis] as i128 - 1)
        };
        shape::long_axes(self.shape).map(term)
    }

    /// `None` if it has no elements.
    fn reach(&self, array: usize) -> Option<Reach> {
        let start = self.address as i128;
        let first = Reach { array, start, end: start + self.bytes as i128 };
        let widened = |reach: Reach, (step, count): Jump| Reach {
            start: reach.start + step.min(0) * count,
            end: reach.end + step.max(0) * count,
            ..reach
        };
        (!self.shape.contains(&0)).then(|| self.terms().fold(first, widened))
    }

    /// From its first element to its lowest byte, and to just past its highest, unless it has no elements.
    pub fn bounds(&self) -> Option<Range<isize>> {
        let Reach { start, end, .. } = ByteLayout { address: 0, ..*self }.reach(0)?;
        Some(start as isize..end as isize)
    }

    pub fn overlaps_itself(&self) -> bool {
        let mut terms: SmallVec<[Jump; 4]> =
            self.terms().map(|(step, count)| (step.abs(), count)).collect();
        terms.sort_unstable();
        let reach =
            |reach: i128, (step, count): Jump| (step >= reach).then_some(reach + step * count);
        !self.shape.contains(&0) && terms.into_iter().try_fold(self.bytes as i128, reach).is_none()
    }

    fn overlaps(&self, other: &ByteLayout) -> bool {
        if self.shape.contains(&0) || other.shape.contains(&0) {
            return false;
        }
        // The distance from an element of `other` to one of `self` is `least` plus some of the terms.
        let mut least = self.address as i128 - other.address as i128;
        let mut terms: SmallVec<[Jump; 8]> = SmallVec::new();
        for (step, count) in self.terms().chain(other.terms().map(|(step, count)| (-step, count))) {
            least += step.min(0) * count;
            match terms.iter_mut().find(|term| term.0 == step.abs()) {
                Some(term) => term.1 += count,
                None => terms.extend((step != 0).then_some((step.abs(), count))),
            }
        }
        terms.sort_unstable();
        can_reach(
            &terms,
            1 - self.bytes as i128 - least,
            other.bytes as i128 - 1 - least,
            &mut EFFORT.clone(),
        )
    }
}

/// A range of bytes, or of their remainders, that holds all of one array.
#[derive(Clone, Copy)]
pub struct Reach {
    array: usize,
    start: i128,
    end: i128,
}

/// Two of `count` arrays that share a byte, the later first. That one is at or past `first_written`.
///
/// Only arrays whose ranges meet are compared. Among those, the columns of a table are told apart by
/// where they lie in a row. `room` is kept by the caller, so that a repeated call allocates nothing.
pub fn find_overlap<'a>(
    layout: impl Fn(usize) -> ByteLayout<'a>,
    count: usize,
    first_written: usize,
    room: &mut SmallVec<[Reach; 8]>,
) -> Option<(usize, usize)> {
    room.clear();
    room.extend((0..count).filter_map(|array| layout(array).reach(array)));
    let clash = |near: &mut [Reach]| {
        let written = near.iter().filter(|reach| reach.array >= first_written);
        let mut pairs = written.flat_map(|a| near.iter().map(|b| (a.array, b.array)));
        pairs.find(|&(a, b)| b < a && layout(a).overlaps(&layout(b)))
    };
    search_clusters(room, |cluster| {
        let pitch_with = |pitch, reach: &Reach| {
            layout(reach.array)
                .terms()
                .fold(pitch, |pitch, (step, _)| num_integer::gcd(pitch, step))
        };
        let pitch = cluster.iter().fold(0, pitch_with);
        let in_row = |array: usize| {
            let ByteLayout { address, bytes, .. } = layout(array);
            let start = (address as i128).checked_rem(pitch).unwrap_or(address as i128);
            Reach { array, start, end: start + bytes as i128 }
        };
        if cluster.iter().all(|reach| pitch == 0 || in_row(reach.array).end <= pitch) {
            cluster.iter_mut().for_each(|reach| *reach = in_row(reach.array));
        }
        search_clusters(cluster, clash)
    })
}

/// Sorts the reaches, and searches each run of two or more that meet one another.
fn search_clusters<T>(
    mut reaches: &mut [Reach],
    search: impl Fn(&mut [Reach]) -> Option<T>,
) -> Option<T> {
    reaches.sort_unstable_by_key(|reach| reach.start);
    while let Some(first) = reaches.first() {
        let mut end = first.end;
        let meets = |reach: &&Reach| {
            let meets = reach.start < end;
            end = end.max(reach.end);
            meets
        };
        let length = reaches.iter().take_while(meets).count();
        let (cluster, rest) = reaches.split_at_mut(length);
        if let Some(found) = (length > 1).then(|| search(cluster)).flatten() {
            return Some(found);
        }
        reaches = rest;
    }
    None
}

/// Whether some sum of the sorted `terms` lies in `low..=high`.
fn can_reach(terms: &[Jump], low: i128, high: i128, effort: &mut u32) -> bool {
    let Some((&(step, count), smaller)) = terms.split_last() else { return low <= 0 && 0 <= high };
    let slack: i128 = smaller.iter().map(|(step, count)| step * count).sum();
    let fewest = (-(slack - low).div_euclid(step)).max(0);
    (fewest..=high.div_euclid(step).min(count)).any(|taken| {
        *effort = effort.saturating_sub(1);
        *effort == 0 || can_reach(smaller, low - taken * step, high - taken * step, effort)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::{ByteLayout, find_overlap};

    #[test]
    fn many_arrays_are_told_apart_without_comparing_each_pair() {
        const COUNT: usize = 1000;
        // Arrays that follow one another, and the columns of a table.
        for (spacing, stride) in [(80, 1), (8, COUNT as isize)] {
            let strides = [stride];
            let looks = std::cell::Cell::new(0);
            let search = |twin: Option<usize>| {
                let layout = |array: usize| {
                    looks.set(looks.get() + 1);
                    let place = twin.filter(|_| array == COUNT - 1).unwrap_or(array);
                    ByteLayout {
                        address: 8000 + place * spacing,
                        bytes: 8,
                        shape: &[10],
                        strides: &strides,
                    }
                };
                find_overlap(layout, COUNT, COUNT / 2, &mut Default::default())
            };
            assert_eq!(search(None), None);
            assert!(looks.get() <= 5 * COUNT, "{} looks", looks.get());
            assert_eq!(search(Some(7)), Some((COUNT - 1, 7)));
        }
    }

    #[test]
    fn arrays_overlap_exactly_where_they_share_a_byte() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let layouts = [(); 2].map(|()| {
                let shape = [random.usize(0..4), random.usize(1..4)];
                (
                    random.usize(1000..1100),
                    4 << random.usize(..2),
                    shape,
                    [random.isize(-7..8), random.isize(-3..4)],
                )
            });
            let [a, b] = layouts.each_ref().map(|(address, bytes, shape, strides)| ByteLayout {
                address: *address,
                bytes: *bytes,
                shape,
                strides,
            });
            let [first, second] = [&a, &b].map(|span| {
                let elements =
                    ndarray::indices((span.shape[0], span.shape[1], span.bytes)).into_iter();
                let offset = |i: usize, j: usize| {
                    (i as isize * span.strides[0] + j as isize * span.strides[1])
                        * span.bytes as isize
                };
                elements
                    .map(|(i, j, byte)| (span.address + byte) as isize + offset(i, j))
                    .collect::<HashSet<_>>()
            });
            assert_eq!(a.overlaps(&b), !first.is_disjoint(&second), "{layouts:?}");
            let found = find_overlap(
                |array| ByteLayout { ..*[&a, &b][array] },
                2,
                1,
                &mut Default::default(),
            );
            assert_eq!(found.is_some(), a.overlaps(&b), "{layouts:?}");
            assert!(
                a.overlaps_itself() || first.len() == a.shape[0] * a.shape[1] * a.bytes,
                "{layouts:?}"
            );
        }
    }
}
