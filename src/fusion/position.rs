//! Where a sweep's position lies in each value that it computes, through views and embeddings.

use smallvec::SmallVec;

use crate::flat::{Pick, Picks, shape};

/// The positions `first + period * k`, for `k` below `count`, along one axis of a domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub axis: usize,
    pub first: usize,
    pub period: usize,
    pub count: usize,
}

/// A position in a value, for each position of a domain that lies inside all the windows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// One for each axis of the value. Along a window's axis they count the positions inside it.
    pub picks: Picks,
    /// Sorted by axis.
    pub windows: SmallVec<[Window; 1]>,
}

impl Position {
    /// The position in a value of this shape, in a domain made of its long axes.
    pub fn identity(of: &[usize]) -> Position {
        Position { picks: shape::unit_axes(of, &shape::squeeze(of)), windows: SmallVec::new() }
    }

    /// The position in the operand of a view with these picks.
    pub fn viewed(&self, picks: &[Pick]) -> Position {
        let picks = picks.iter().map(|pick| pick.through(&self.picks)).collect();
        Position { picks, windows: self.windows.clone() }
    }

    /// The position in the operand, of shape `inner`, of an embedding with these picks, or `None` if the
    /// sweep never meets it.
    pub fn embedded(&self, picks: &[Pick], inner: &[usize], domain: &[usize]) -> Option<Position> {
        let mut found =
            Position { picks: vec![Pick::fixed(0); inner.len()], windows: self.windows.clone() };
        for (own, place) in self.picks.iter().zip(picks) {
            let (step, extent) = place.axis.map_or((1, 1), |axis| (place.step, inner[axis]));
            let whole = |axis| Window { axis, first: 0, period: 1, count: domain[axis] };
            let outer = own
                .axis
                .map(|axis| *self.windows.iter().find(|w| w.axis == axis).unwrap_or(&whole(axis)));
            let visited = Run {
                start: own.start - place.start,
                step: own.step,
                count: outer.map_or(1, |w| w.count),
            };
            let (counters, inside) = visited.meet(step, extent)?;
            if let Some(axis) = place.axis {
                let follows = own.axis.filter(|_| inside.count > 1);
                found.picks[axis] = Pick {
                    axis: follows,
                    start: inside.start,
                    step: follows.map_or(0, |_| inside.step),
                };
            }
            if let Some(outer) = outer.filter(|outer| outer.count != counters.count) {
                let first = outer.first + outer.period * counters.start as usize;
                let period =
                    if counters.count > 1 { outer.period * counters.step as usize } else { 1 };
                found.windows.retain(|window| window.axis != outer.axis);
                found.windows.push(Window {
                    axis: outer.axis,
                    first,
                    period,
                    count: counters.count,
                });
            }
        }
        found.windows.sort_unstable_by_key(|window| window.axis);
        Some(found)
    }
}

/// The numbers `start + step * k`, for `k` below `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    start: isize,
    step: isize,
    count: usize,
}

impl Run {
    /// The `k` whose number is `spacing * i` for some `i` below `extent`, and those `i`.
    fn meet(self, spacing: isize, extent: usize) -> Option<(Run, Run)> {
        let period = spacing.abs() / greatest_common_divisor(self.step.abs(), spacing.abs());
        let first = (0..period.min(self.count as isize))
            .find(|k| (self.start + self.step * k) % spacing == 0)?;
        let (start, step) =
            ((self.start + self.step * first) / spacing, self.step * period / spacing);
        let last_counter = (self.count as isize - 1 - first) / period;
        let (ahead, behind) = (extent as isize - 1 - start, start);
        let (low, high) = match step.signum() {
            0 if ahead < 0 || behind < 0 => return None,
            0 => (0, last_counter),
            1 => (-behind.div_euclid(step), ahead.div_euclid(step)),
            _ => (-ahead.div_euclid(-step), behind.div_euclid(-step)),
        };
        let (low, high) = (low.max(0), high.min(last_counter));
        let count = usize::try_from(high - low).ok()? + 1;
        let counters = Run { start: first + period * low, step: period, count };
        Some((counters, Run { start: start + step * low, step, count }))
    }
}

fn greatest_common_divisor(mut a: isize, mut b: isize) -> isize {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(test)]
mod tests {
    use super::Run;

    #[test]
    fn runs_meet_where_a_search_finds_that_they_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let run = Run {
                start: random.isize(-12..12),
                step: random.isize(-4..5),
                count: random.usize(1..9),
            };
            let (spacing, extent) =
                (random.isize(1..5) * [1, -1][random.usize(..2)], random.usize(1..7));
            let pairs =
                (0..run.count as isize).flat_map(|k| (0..extent as isize).map(move |i| (k, i)));
            let searched: Vec<_> =
                pairs.filter(|(k, i)| run.start + run.step * k == spacing * i).collect();
            let solved = run.meet(spacing, extent).map_or(Vec::new(), |(k, i)| {
                (0..k.count as isize)
                    .map(|n| (k.start + k.step * n, i.start + i.step * n))
                    .collect()
            });
            assert_eq!(solved, searched, "{run:?} against {extent} steps of {spacing}");
        }
    }
}
