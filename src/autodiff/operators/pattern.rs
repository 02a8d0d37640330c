//! Which direction each element of an array of partials is along.
//!
//! The directions are the elements of the variable, numbered in row-major order. A pattern is a strided
//! view of those numbers, so it follows a value through views and reshapes as memory would.

use smallvec::SmallVec;

use crate::costs::unrolling::SHORT_ROW;
use crate::shape::{self, Pick, Picks, Shape, Strides};

/// An axis that an array of partials has and their value has not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Own {
    pub extent: usize,
    pub stride: usize,
}

/// The element at a position is along the direction `start`, plus that position times the strides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub start: isize,
    /// These come first. Each has a larger stride than all the later ones reach, and none has extent 1.
    pub own: SmallVec<[Own; 2]>,
    /// For each axis of the value. It is 0 where all positions see the same directions.
    pub strides: Strides,
}

/// A pattern in which some axes of the value have become own ones.
pub struct Owned {
    pub pattern: Pattern,
    /// Where each earlier own axis is among the new ones, and then each of those of the value.
    pub picks: Picks,
}

impl Pattern {
    /// Each element of a value of this `shape` sees its own direction, the same in all rows of the `batch`.
    pub fn identity(start: usize, shape: &[usize], batch: usize) -> Pattern {
        let mut strides = shape::standard_strides(shape);
        (0..shape.len())
            .filter(|&axis| axis < batch || shape[axis] == 1)
            .for_each(|axis| strides[axis] = 0);
        Pattern { start: start as isize, own: SmallVec::new(), strides }
    }

    /// Each element of a value of this `rank` sees every direction of a variable of the shape `space`.
    pub fn dense(space: &[usize], rank: usize) -> Pattern {
        let strides = shape::standard_strides(space);
        let own = |axis: usize| Own { extent: space[axis], stride: strides[axis] as usize };
        Pattern {
            start: 0,
            own: shape::long_axes(space).map(own).collect(),
            strides: Strides::from_elem(0, rank),
        }
    }

    pub fn extents(&self) -> Shape {
        self.own.iter().map(|own| own.extent).collect()
    }

    /// How many directions one element of the value sees.
    pub fn width(&self) -> usize {
        self.own.iter().map(|own| own.extent).product()
    }

    /// Whether its own axes are too long to be unrolled. Zeros along them are then computed like any number.
    pub fn is_wide(&self) -> bool {
        self.width() > SHORT_ROW
    }

    /// The shape of the partials of a value of this `shape`.
    pub fn around(&self, shape: &[usize]) -> Shape {
        self.own.iter().map(|own| own.extent).chain(shape.iter().copied()).collect()
    }

    /// The axes of the value along which the directions change.
    pub fn strided_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.strides.len()).filter(|&axis| self.strides[axis] != 0)
    }

    /// That of the view with these `picks` and the shape `to`.
    pub fn viewed(&self, picks: &[Pick], to: &[usize]) -> Pattern {
        let (offset, mut strides) = shape::view_strides(&self.strides, picks, to.len());
        (0..to.len()).filter(|&axis| to[axis] == 1).for_each(|axis| strides[axis] = 0);
        Pattern { start: self.start + offset, own: self.own.clone(), strides }
    }

    /// With an own axis for each of these strided `axes` of a value of this `shape`.
    pub fn owning(&self, axes: &[usize], shape: &[usize]) -> Owned {
        let earlier = self.own.iter().map(|own| (own.extent, own.stride as isize));
        let all = Vec::from_iter(
            earlier.chain(axes.iter().map(|&axis| (shape[axis], self.strides[axis]))),
        );
        let mut order = Vec::from_iter(0..all.len());
        order.sort_by_key(|&old| std::cmp::Reverse(all[old].1.abs()));
        let mut pattern = Pattern { own: SmallVec::new(), ..self.clone() };
        axes.iter().for_each(|&axis| pattern.strides[axis] = 0);
        let mut picks = vec![Pick::fixed(0); all.len()];
        for (new, old) in order.into_iter().enumerate() {
            let (extent, stride) = all[old];
            let first = if stride < 0 { extent as isize - 1 } else { 0 };
            pattern.start += first * stride;
            pattern.own.push(Own { extent, stride: stride.unsigned_abs() });
            picks[old] = Pick { axis: Some(new), start: first, step: stride.signum() };
        }
        Owned { pattern, picks }
    }

    /// How far the own axes reach.
    fn reach(&self) -> usize {
        self.own.iter().map(|own| (own.extent - 1) * own.stride).sum()
    }

    /// Whether no element of a value of this `shape` sees one direction in both patterns, as far as their
    /// ranges tell.
    pub fn is_apart_from(&self, other: &Pattern, shape: &[usize]) -> bool {
        let distance = self.start - other.start;
        let changes = (self.strides.iter().zip(&other.strides).zip(shape))
            .map(|((a, b), &extent)| (a - b) * (extent as isize - 1));
        let least = distance + changes.clone().filter(|&change| change < 0).sum::<isize>();
        let most = distance + changes.filter(|&change| change > 0).sum::<isize>();
        least > other.reach() as isize || -most > self.reach() as isize
    }

    /// Whether each element sees either the same directions in both patterns, or none that is in both.
    pub fn is_in_step_with(&self, other: &Pattern) -> bool {
        let changes = self.strides.iter().zip(&other.strides).map(|(a, b)| a - b);
        let changes = changes.chain([self.start - other.start]).map(isize::unsigned_abs);
        let spacing = changes.fold(0, num_integer::gcd);
        self.own == other.own && (spacing == 0 || spacing > self.reach())
    }

    /// The own axes as a view of a variable of the shape `space`, if each runs along one axis of that.
    pub fn places_in(&self, space: &[usize]) -> Option<Picks> {
        let strides = shape::standard_strides(space);
        let corner = crate::flat::index::unravel(self.start as usize, space);
        let mut places: Picks = corner.iter().map(|&at| Pick::fixed(at as isize)).collect();
        for (position, own) in self.own.iter().enumerate() {
            let axis =
                shape::long_axes(space).find(|&axis| strides[axis] as usize <= own.stride)?;
            let step = own.stride / strides[axis] as usize;
            let fits = own.stride.is_multiple_of(strides[axis] as usize)
                && corner[axis] + step * (own.extent - 1) < space[axis];
            if !fits || places[axis].axis.is_some() {
                return None;
            }
            places[axis] = Pick { axis: Some(position), step: step as isize, ..places[axis] };
        }
        Some(places)
    }
}
