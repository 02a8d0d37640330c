//! Arithmetic on shapes and on the picks of views.

use smallvec::SmallVec;

/// The extent of each axis.
pub type Shape = SmallVec<[usize; 4]>;
/// For each axis, how many elements apart two neighbours lie.
pub type Strides = SmallVec<[isize; 4]>;
pub type Picks = Vec<Pick>;

/// How a view's position `i` gives the position along one axis of the array that it looks at:
/// `start + step * i[axis]`, or just `start` where `axis` is `None`.
///
/// No two picks of a view name one axis, and none names an axis of extent 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pick {
    pub axis: Option<usize>,
    pub start: isize,
    pub step: isize,
}

/// The shape that NumPy broadcasts two shapes to, if they fit.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (*extent, other) {
            (1, _) => *extent = other,
            (_, 1) => {}
            (extent, other) if extent == other => {}
            _ => return None,
        }
    }
    Some(shape)
}

/// Whether two shapes are equal. `==` calls the C library, which costs far more than a few extents do.
#[inline]
pub fn is_same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && ends_with(a, b)
}

#[inline]
pub fn ends_with(shape: &[usize], last: &[usize]) -> bool {
    shape.len() >= last.len() && shape.iter().rev().zip(last.iter().rev()).all(|(a, b)| a == b)
}

/// The extents other than 1, which are all that a loop over the shape needs.
pub fn squeeze(shape: &[usize]) -> Shape {
    shape.iter().copied().filter(|&extent| extent != 1).collect()
}

/// The axes whose extent is not 1.
pub fn long_axes(shape: &[usize]) -> impl Iterator<Item = usize> + '_ {
    (0..shape.len()).filter(|&axis| shape[axis] != 1)
}

impl Pick {
    /// The whole of an axis, in order.
    pub fn whole(axis: usize) -> Pick {
        Pick { axis: Some(axis), start: 0, step: 1 }
    }

    /// One position.
    pub fn fixed(start: isize) -> Pick {
        Pick { axis: None, start, step: 0 }
    }

    /// This pick, in a view that has so many more `axes` at the front.
    pub fn shifted(self, axes: usize) -> Pick {
        Pick { axis: self.axis.map(|axis| axis + axes), ..self }
    }

    /// The axis of a view of `shape` that is exactly the picked axis, whose extent is `extent`.
    pub fn whole_axis(self, extent: usize, shape: &[usize]) -> Option<usize> {
        self.axis.filter(|&axis| self == Pick::whole(axis) && shape.get(axis) == Some(&extent))
    }

    /// This pick, in terms of a further view with the picks `outer`.
    pub fn through(self, outer: &[Pick]) -> Pick {
        self.axis.map_or(self, |axis| self.then(outer[axis]))
    }

    /// This pick, where the position along its own axis is in turn what `outer` picks.
    pub fn then(self, outer: Pick) -> Pick {
        let Pick { axis, start, step } = outer;
        Pick { axis, start: self.start + self.step * start, step: self.step * step }
    }
}

/// The picks that broadcast an array of shape `from` to `rank` axes.
pub fn aligned(from: &[usize], rank: usize) -> Picks {
    let pick = |axis: usize| match from[axis] {
        1 => Pick::fixed(0),
        _ => Pick::whole(axis + rank - from.len()),
    };
    (0..from.len()).map(pick).collect()
}

/// The picks that add or drop axes of extent 1 to turn the shape `from` into `to`.
pub fn unit_axes(from: &[usize], to: &[usize]) -> Picks {
    let mut picks: Picks = from.iter().map(|_| Pick::fixed(0)).collect();
    for (from_axis, to_axis) in long_axes(from).zip(long_axes(to)) {
        picks[from_axis] = Pick::whole(to_axis);
    }
    picks
}

/// `shape`, with extent 1 along the axes that `picks` broadcast.
pub fn picked(picks: &[Pick], shape: &[usize]) -> Shape {
    let mut narrow: Shape = shape.iter().map(|_| 1).collect();
    for axis in picks.iter().filter_map(|pick| pick.axis) {
        narrow[axis] = shape[axis];
    }
    narrow
}

/// Whether these picks, at each position of the shape `view`, lie inside an array of shape `whole`.
pub fn picks_fit(picks: &[Pick], whole: &[usize], view: &[usize]) -> bool {
    let fits = |(pick, &extent): (&Pick, &usize)| {
        let Some(&count) = pick.axis.map_or(Some(&1), |axis| view.get(axis)) else { return false };
        let first = pick.start as i128;
        let last = first + pick.step as i128 * (count as i128 - 1);
        [first, last].iter().all(|end| (0..extent as i128).contains(end))
    };
    picks.len() == whole.len() && picks.iter().zip(whole).all(fits)
}

/// The axis of the shape `to` that a reshape leaves `axis` of the shape `from` as, if one is.
pub fn reshaped_axis(from: &[usize], axis: usize, to: &[usize]) -> Option<usize> {
    let before = |shape: &[usize], axis: usize| shape[..axis].iter().product::<usize>();
    (0..to.len()).find(|&other| to[other] == from[axis] && before(to, other) == before(from, axis))
}

/// The strides, in elements, of a row-major array.
/// The strides wrap around for a shape that is too large to exist, which lowering then refuses.
pub fn standard_strides(shape: &[usize]) -> Strides {
    let mut strides: Strides = shape.iter().map(|_| 1).collect();
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].wrapping_mul(shape[axis].max(1) as isize);
    }
    strides
}

pub fn is_standard(shape: &[usize], strides: &[isize]) -> bool {
    let standard = standard_strides(shape);
    long_axes(shape).all(|axis| strides[axis] == standard[axis])
}

/// The offset and the `rank` strides of the view with these picks of an array with these strides.
pub fn view_strides(strides: &[isize], picks: &[Pick], rank: usize) -> (isize, Strides) {
    let mut offset = 0;
    let mut viewed: Strides = smallvec::smallvec![0; rank];
    for (pick, stride) in picks.iter().zip(strides) {
        offset += pick.start * stride;
        if let Some(axis) = pick.axis {
            viewed[axis] = pick.step * stride;
        }
    }
    (offset, viewed)
}

/// The strides that give a non-empty array the shape `to` without moving it, if any do.
pub fn reshape_strides(from: &[usize], strides: &[isize], to: &[usize]) -> Option<Strides> {
    let mut old = long_axes(from).collect::<Shape>().into_iter().rev();
    let mut reshaped: Strides = to.iter().map(|_| 0).collect();
    // The evenly spaced run of elements that the new axes have not yet used up.
    let mut length = 1;
    let mut stride = 0;
    for axis in (0..to.len()).rev().filter(|&axis| to[axis] != 1) {
        while length % to[axis] != 0 {
            let next = old.next()?;
            if length == 1 {
                stride = strides[next];
            } else if strides[next] != stride * length as isize {
                return None;
            }
            length *= from[next];
        }
        reshaped[axis] = stride;
        (length, stride) = (length / to[axis], stride * to[axis] as isize);
    }
    Some(reshaped)
}

impl Pick {
    /// Which of its first `count` positions it takes to `at`, if any.
    pub fn landing_at(self, at: usize, count: usize) -> Option<usize> {
        let distance = at as isize - self.start;
        let number = usize::try_from(distance.checked_div(self.step).unwrap_or(0)).ok()?;
        (number < count && self.step * number as isize == distance).then_some(number)
    }
}

/// Where the position `at` lies among parts of these `extents`, end to end: in which, and where inside it.
pub fn part_at(extents: impl IntoIterator<Item = usize>, mut at: usize) -> (usize, usize) {
    let mut part = 0;
    for extent in extents {
        let Some(further) = at.checked_sub(extent) else { break };
        (part, at) = (part + 1, further);
    }
    (part, at)
}

/// Whether a view with these `picks` only adds or drops axes of extent 1.
pub fn is_unit_view(picks: &[Pick], from: &[usize], to: &[usize]) -> bool {
    squeeze(from) == squeeze(to) && picks == unit_axes(from, to)
}
