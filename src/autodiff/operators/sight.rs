//! Which row of a target each element of a value sees, and what each operation makes of that.

use smallvec::{SmallVec, smallvec};

use super::super::tape::Tape;
use crate::flat::{AxisUse, Folding, Id, Move, Op, Routine};
use crate::shape::{self, Pick, Shape};

/// The element at the offset `k`, in row-major order, sees the row `start` plus what each digit adds.
#[derive(Clone, PartialEq, Eq)]
pub struct Sight {
    start: isize,
    /// Sorted by run. No two could be one.
    digits: SmallVec<[Digit; 2]>,
}

/// It adds `step * (k / run % count)`, where `k` is an offset or a position along one axis.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Digit {
    run: usize,
    count: usize,
    step: isize,
}

/// A sight with each digit along one axis.
#[derive(Clone)]
struct Spelled {
    start: isize,
    digits: Vec<(usize, Digit)>,
}

impl Sight {
    /// Each position along `axis` sees the same row.
    pub fn along(axis: usize, shape: &[usize]) -> Sight {
        Spelled { start: 0, digits: vec![(axis, Digit::plain(shape[axis], 1))] }.in_shape(shape)
    }

    /// Whether a value of this `shape` has its rows where one of another shape has them with `other`.
    pub fn is_like(&self, shape: &[usize], other: &Sight, other_shape: &[usize]) -> bool {
        let places = |sight: &Sight, shape: &[usize]| {
            let size: usize = shape.iter().product();
            Vec::from_iter(sight.digits.iter().map(|it| (size / it.run, it.count, it.step)))
        };
        self.start == other.start && places(self, shape) == places(other, other_shape)
    }

    /// That of `id`, from the `sights` of its operands at some sides. `rows` is as for [`Spelled::embedded`].
    pub fn of_result(
        tape: &Tape,
        id: Id,
        sights: &[(usize, &Sight)],
        rows: Option<usize>,
    ) -> Option<Sight> {
        let agreed = |joining| {
            let through =
                |&(side, sight): &(_, &Sight)| sight.through(tape, id, side, joining, rows);
            let mut all = sights.iter().map(through);
            let first = all.next()??;
            all.all(|other| other.as_ref() == Some(&first)).then_some(first)
        };
        let Op::Move(Move::Concat { .. }) = tape[id].op else {
            return agreed(Joining::Continued(0));
        };
        let gap = match *sights {
            [(_, first), (_, second), ..] => second.start - first.start,
            _ => 1,
        };
        [Joining::Continued(0), Joining::Continued(gap), Joining::Repeated]
            .into_iter()
            .find_map(agreed)
    }

    /// That of `id` through its operand at `side`, which has this one.
    fn through(
        &self,
        tape: &Tape,
        id: Id,
        side: usize,
        joining: Joining,
        rows: Option<usize>,
    ) -> Option<Sight> {
        let node = &tape[id];
        let (from, to) = (&tape[node.operands[side]].shape, &node.shape);
        let is_pointwise = matches!(node.op, Op::Map(_) | Op::Calculus(_));
        if (is_pointwise && from == to) || node.op == Op::Move(Move::Reshape) {
            return Some(self.clone());
        }
        let mut result = Spelled { start: self.start, digits: Vec::new() };
        for (axis, digit) in self.spelled(from)?.digits {
            match axis_use(tape, id, side, axis) {
                AxisUse::Kept(kept) => result.digits.push((kept, digit)),
                AxisUse::Picked(pick) => result.add_picked(digit, from[axis], pick, to)?,
                AxisUse::Placed { axis: placed, start, step } => {
                    let place = Pick { axis: Some(placed), start, step };
                    result.add_placed(digit, from[axis], place, to, joining)?;
                }
                AxisUse::Indexed => result.add_indexed(tape, id, axis, digit)?,
                AxisUse::Regrouped | AxisUse::Folded | AxisUse::Ordered => return None,
            }
        }
        if let (&Op::Move(Move::Concat { axis }), Joining::Continued(gap)) = (&node.op, joining)
            && let AxisUse::Placed { start, .. } = node.axis_use(&tape.nodes, side, axis)
            && from[axis] == 1
        {
            result.start -= gap * start;
            result.digits.push((axis, Digit::plain(to[axis], gap)));
        }
        if let (Op::Move(Move::Embed(places)), Some(rows)) = (&node.op, rows) {
            result.embedded(places, to, rows);
        }
        Some(result.in_shape(to))
    }

    /// `None` if a digit does not end where an axis of this `shape` does.
    fn spelled(&self, shape: &[usize]) -> Option<Spelled> {
        let mut digits = Vec::new();
        for axis in shape::long_axes(shape) {
            let stride: usize = shape[axis + 1..].iter().product();
            for digit in &self.digits {
                let (low, high) =
                    (digit.run.max(stride), (digit.run * digit.count).min(stride * shape[axis]));
                if low >= high {
                    continue;
                }
                let pairs = [
                    (low, digit.run),
                    (low, stride),
                    (high, low),
                    (stride * shape[axis], high),
                    (digit.run * digit.count, high),
                ];
                pairs.iter().all(|&(whole, part)| whole.is_multiple_of(part)).then_some(())?;
                let step = digit.step * (low / digit.run) as isize;
                digits.push((axis, Digit { run: low / stride, count: high / low, step }));
            }
        }
        Some(Spelled { start: self.start, digits })
    }
}

/// A solve takes each right side alone, though its routine has them all at once.
fn axis_use(tape: &Tape, id: Id, side: usize, axis: usize) -> AxisUse {
    let node = &tape[id];
    let is_solve = matches!(node.op, Op::Routine(Routine::Solve { .. }));
    if is_solve && side == 1 && axis == node.shape.len() - 1 {
        return AxisUse::Kept(axis);
    }
    node.axis_use(&tape.nodes, side, axis)
}

/// How the rows of one part of a `concat` go on in the others.
#[derive(Clone, Copy)]
enum Joining {
    /// At the same pace, or at this one where the part has only one position.
    Continued(isize),
    Repeated,
}

impl Digit {
    /// One that follows a whole axis of this `extent`.
    fn plain(extent: usize, step: isize) -> Digit {
        Digit { run: 1, count: extent, step }
    }

    /// Whether it is the same from `start` on, over an axis of this `extent`.
    fn repeats(self, start: isize, extent: usize) -> bool {
        [start as usize, extent].iter().all(|it| it.is_multiple_of(self.run * self.count))
    }
}

impl Spelled {
    fn in_shape(self, shape: &[usize]) -> Sight {
        let flat = |(axis, digit): (usize, Digit)| Digit {
            run: digit.run * shape[axis + 1..].iter().product::<usize>(),
            ..digit
        };
        let mut all = Vec::from_iter(
            self.digits.into_iter().map(flat).filter(|it| it.count > 1 && it.step != 0),
        );
        all.sort_by_key(|digit| digit.run);
        let mut digits: SmallVec<[Digit; 2]> = smallvec![];
        for digit in all {
            match digits.last_mut() {
                Some(last)
                    if (last.run * last.count, last.step * last.count as isize)
                        == (digit.run, digit.step) =>
                {
                    last.count *= digit.count
                }
                _ => digits.push(digit),
            }
        }
        Sight { start: self.start, digits }
    }

    /// Adds a `digit` of an axis of this `extent`, through a view of the shape `to`.
    fn add_picked(&mut self, digit: Digit, extent: usize, pick: Pick, to: &[usize]) -> Option<()> {
        match pick.axis {
            None => {
                self.start += digit.step * (pick.start as usize / digit.run % digit.count) as isize
            }
            Some(axis) if digit.count == extent => {
                self.start += digit.step * pick.start;
                self.digits.push((axis, Digit::plain(to[axis], digit.step * pick.step)));
            }
            Some(axis) if pick.step == 1 && digit.repeats(pick.start, to[axis]) => {
                self.digits.push((axis, digit))
            }
            Some(_) => return None,
        }
        Some(())
    }

    /// The same at a `place` in the shape `to`. What lies around it is another operand's, or sees nothing.
    fn add_placed(
        &mut self,
        digit: Digit,
        extent: usize,
        place: Pick,
        to: &[usize],
        joining: Joining,
    ) -> Option<()> {
        let axis = place.axis?;
        if digit.count == extent
            && digit.step % place.step == 0
            && matches!(joining, Joining::Continued(_))
        {
            let step = digit.step / place.step;
            self.start -= step * place.start;
            self.digits.push((axis, Digit::plain(to[axis], step)));
            return Some(());
        }
        (place.step == 1 && digit.repeats(place.start, to[axis]))
            .then(|| self.digits.push((axis, digit)))
    }

    /// One row that is embedded at its own position along an axis of all the `rows` is one among them.
    fn embedded(&mut self, places: &[Pick], to: &[usize], rows: usize) {
        let is_own = |&axis: &usize| to[axis] == rows && places[axis] == Pick::fixed(self.start);
        if let Some(axis) = (0..to.len()).find(is_own).filter(|_| self.digits.is_empty()) {
            *self = Spelled { start: 0, digits: vec![(axis, Digit::plain(rows, 1))] };
        }
    }

    /// Adds a `digit` along `axis` through a `Take` or a `Scatter`. The aligned axes of its index are the
    /// places, reshaped.
    fn add_indexed(&mut self, tape: &Tape, id: Id, axis: usize, digit: Digit) -> Option<()> {
        let (node, index) = (&tape[id], &tape[tape[id].operands[1]]);
        let Op::Routine(Routine::Check { extent, aligned, .. }) = index.op else { return None };
        let mut places = Shape::from_slice(&index.shape[..aligned]);
        places.push(extent / places.iter().product::<usize>());
        if let Op::Fold(Folding::Scatter { axis: indexed }) = node.op {
            let of_index = Some(axis - indexed).filter(|&of_index| of_index < aligned)?;
            let run = digit.run * places[of_index + 1..].iter().product::<usize>();
            self.digits.push((indexed, Digit { run, ..digit }));
            return Some(());
        }
        let digits = Sight { start: 0, digits: smallvec![digit] }.spelled(&places)?.digits;
        digits.iter().all(|&(of_index, _)| of_index < aligned).then_some(())?;
        self.digits.extend(digits.into_iter().map(|(of_index, digit)| (axis + of_index, digit)));
        Some(())
    }
}
