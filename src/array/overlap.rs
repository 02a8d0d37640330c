//! Whether arrays in foreign memory share bytes. Where that is too hard to tell, they are taken to.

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

    pub fn overlaps_itself(&self) -> bool {
        let mut terms: SmallVec<[Jump; 4]> =
            self.terms().map(|(step, count)| (step.abs(), count)).collect();
        terms.sort_unstable();
        let reach =
            |reach: i128, (step, count): Jump| (step >= reach).then_some(reach + step * count);
        !self.shape.contains(&0) && terms.into_iter().try_fold(self.bytes as i128, reach).is_none()
    }

    pub fn overlaps(&self, other: &ByteLayout) -> bool {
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

    use super::ByteLayout;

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
            assert!(
                a.overlaps_itself() || first.len() == a.shape[0] * a.shape[1] * a.bytes,
                "{layouts:?}"
            );
        }
    }
}
