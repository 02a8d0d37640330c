//! Where a sweep's position lies in each value that it computes, through views and embeddings.

use smallvec::SmallVec;

use crate::shape::{self, Pick, Picks};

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
    /// sweep never meets the operand.
    ///
    /// Take `y = zeros(10); y[1::3] = x`, so that `x[i]` lies at `1 + 3 i`, and a sweep over 5 positions
    /// `k` that reads `y[2 k]`. The two meet only where `2 k = 1 + 3 i`, which is `k = 2, i = 1`. So the
    /// result picks `x[1]`, inside a window that holds only `k = 2`. With `y[k]` over 10 positions, the
    /// window would be `k = 1, 4, 7`, and the pick would count those: `x[0], x[1], x[2]`.
    pub fn embedded(&self, picks: &[Pick], inner: &[usize], domain: &[usize]) -> Option<Position> {
        let mut found =
            Position { picks: vec![Pick::fixed(0); inner.len()], windows: self.windows.clone() };
        for (read, placed) in self.picks.iter().zip(picks) {
            let window = read.axis.map(|axis| self.window(axis, domain));
            let visited = Progression {
                start: read.start - placed.start,
                step: read.step,
                count: window.map_or(1, |window| window.count),
            };
            let (spacing, extent) = placed.axis.map_or((1, 1), |axis| (placed.step, inner[axis]));
            let (counters, inside) = visited.meet(spacing, extent)?;
            if let Some(axis) = placed.axis {
                found.picks[axis] = match inside.count {
                    1 => Pick::fixed(inside.start),
                    _ => Pick { axis: read.axis, start: inside.start, step: inside.step },
                };
            }
            if let Some(window) = window.filter(|window| window.count != counters.count) {
                found.windows.retain(|other| other.axis != window.axis);
                found.windows.push(window.narrowed(counters));
            }
        }
        found.windows.sort_unstable_by_key(|window| window.axis);
        Some(found)
    }

    /// The window along `axis`, which is all of the axis if there is none.
    fn window(&self, axis: usize, domain: &[usize]) -> Window {
        let whole = Window { axis, first: 0, period: 1, count: domain[axis] };
        self.windows.iter().copied().find(|window| window.axis == axis).unwrap_or(whole)
    }
}

impl Window {
    /// The position after its last.
    pub fn end(&self) -> usize {
        self.first + self.period * (self.count - 1) + 1
    }

    /// Only the positions whose numbers inside the window are `counters`.
    fn narrowed(self, counters: Progression) -> Window {
        let first = self.first + self.period * counters.start as usize;
        let period = if counters.count > 1 { self.period * counters.step as usize } else { 1 };
        Window { axis: self.axis, first, period, count: counters.count }
    }
}

/// The numbers `start + step * k`, for `k` below `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Progression {
    start: isize,
    step: isize,
    count: usize,
}

impl Progression {
    /// The `k` whose number is `spacing * i` for some `i` below `extent`, and those `i`.
    fn meet(self, spacing: isize, extent: usize) -> Option<(Progression, Progression)> {
        let period = spacing.abs() / num_integer::gcd(self.step, spacing);
        let first = (0..period.min(self.count as isize))
            .find(|k| (self.start + self.step * k) % spacing == 0)?;
        let start = (self.start + self.step * first) / spacing;
        let step = self.step * period / spacing;
        let last_counter = (self.count as isize - 1 - first) / period;
        let ahead = extent as isize - 1 - start;
        let behind = start;
        let (low, high) = match step.signum() {
            0 if ahead < 0 || behind < 0 => return None,
            0 => (0, last_counter),
            1 => (-behind.div_euclid(step), ahead.div_euclid(step)),
            _ => (-ahead.div_euclid(-step), behind.div_euclid(-step)),
        };
        let low = low.max(0);
        let high = high.min(last_counter);
        let count = usize::try_from(high - low).ok()? + 1;
        let counters = Progression { start: first + period * low, step: period, count };
        Some((counters, Progression { start: start + step * low, step, count }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_embedding_is_read_as_its_example_says() {
        let placed = [Pick { axis: Some(0), start: 1, step: 3 }];
        let every_other = Position::identity(&[5]).viewed(&[Pick { step: 2, ..Pick::whole(0) }]);
        let found = every_other.embedded(&placed, &[3], &[5]).unwrap();
        assert_eq!(found.picks, [Pick::fixed(1)]);
        assert_eq!(*found.windows, [Window { axis: 0, first: 2, period: 1, count: 1 }]);

        let found = Position::identity(&[10]).embedded(&placed, &[3], &[10]).unwrap();
        assert_eq!(found.picks, [Pick::whole(0)]);
        assert_eq!(*found.windows, [Window { axis: 0, first: 1, period: 3, count: 3 }]);
    }

    #[test]
    fn runs_meet_where_a_search_finds_that_they_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let run = Progression {
                start: random.isize(-12..12),
                step: random.isize(-4..5),
                count: random.usize(1..9),
            };
            let spacing = random.isize(1..5) * [1, -1][random.usize(..2)];
            let extent = random.usize(1..7);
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
