//! The partials of a value along many directions, in one array that leaves out the structural zeros.

use super::super::contraction::{contract, product, taken_apart};
use super::super::tape::Tape;
use super::pattern::{Own, Owned, Pattern};
use crate::flat::Id;
use crate::graph::{Binary, Comparison};
use crate::shape::{self, Pick, Picks, Shape};

/// The partials are `base` times `scale`. Pointwise operations change only the scale, so that a chain of
/// them costs nothing for each direction.
#[derive(Clone)]
pub struct Sheaf {
    pub pattern: Pattern,
    /// It has the pattern's own axes, and then those of the value. It is 1 if there are no own axes.
    pub base: Id,
    /// It has the shape of the value.
    pub scale: Id,
}

impl Sheaf {
    /// The product of these `factors`, for a value of this `shape`.
    pub fn of(tape: &mut Tape, pattern: Pattern, factors: &[Id], shape: &[usize]) -> Sheaf {
        let whole = pattern.around(shape);
        let own = pattern.own.len();
        let (mut of_base, mut of_scale) = (Vec::new(), Vec::new());
        for &factor in factors {
            let factor = tape.narrowed(factor, &whole);
            let narrow = tape.shape(factor);
            match narrow[..own].iter().all(|&extent| extent == 1) {
                true => of_scale.push(tape.reshape(factor, &narrow[own..])),
                false => of_base.push(factor),
            }
        }
        // Where the base has to be multiplied out, a small scale costs least if it goes in first.
        if let Some(least) =
            of_base.iter().map(|&factor| tape[factor].size()).min().filter(|_| of_base.len() > 1)
        {
            of_base.extend(of_scale.extract_if(.., |factor| tape[*factor].size() < least));
        }
        let [base, scale] = [(of_base, &*whole), (of_scale, shape)].map(|(factors, to)| {
            let product = product(tape, factors);
            tape.broadcast(product, to)
        });
        Sheaf { pattern, base, scale }
    }

    pub fn partials(&self, tape: &mut Tape) -> Id {
        tape.times(self.base, self.scale)
    }

    /// Whether it has own axes, and the same base and directions all along these `axes` of the value.
    pub fn has_one_base_along(&self, tape: &mut Tape, axes: &[usize]) -> bool {
        let (whole, own) = (tape.shape(self.base), self.pattern.own.len());
        let base = tape.narrowed(self.base, &whole);
        let repeats =
            |&axis: &usize| self.pattern.strides[axis] == 0 && tape[base].shape[own + axis] == 1;
        own > 0 && axes.iter().all(repeats)
    }

    /// That of the view with these `picks` and the shape `to`.
    pub fn viewed(&self, tape: &mut Tape, picks: &[Pick], to: &[usize]) -> Sheaf {
        let own = self.pattern.own.len();
        let of_base = (0..own).map(Pick::whole).chain(picks.iter().map(|pick| pick.shifted(own)));
        Sheaf {
            pattern: self.pattern.viewed(picks, to),
            base: tape.view(self.base, of_base.collect(), &self.pattern.around(to)),
            scale: tape.view(self.scale, picks.to_vec(), to),
        }
    }

    pub fn broadcast(&self, tape: &mut Tape, to: &[usize]) -> Sheaf {
        self.viewed(tape, &shape::aligned(&tape[self.scale].shape, to.len()), to)
    }

    /// That of the value times `factor`, summed to the shape `to`.
    ///
    /// Along a strided axis each term has its own direction, so nothing is added: the axis becomes an own one.
    pub fn summed(&self, tape: &mut Tape, factor: Id, to: &[usize]) -> Sheaf {
        let mut shape = tape.shape(self.scale);
        let axes = Shape::from_iter(self.pattern.strided_axes().filter(|&axis| to[axis] == 1));
        let Owned { pattern, mut picks } = self.pattern.owning(&axes, &shape);
        let of_axes = picks.split_off(self.pattern.own.len());
        let mut of_value: Picks =
            (pattern.own.len()..).map(Pick::whole).take(shape.len()).collect();
        axes.iter().zip(of_axes).for_each(|(&axis, pick)| of_value[axis] = pick);
        let factor = tape.broadcast(factor, &shape);
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let whole = pattern.around(&shape);
        let mut factors = vec![tape.view(self.base, [picks, of_value.clone()].concat(), &whole)];
        // In a vector times a matrix, the vector's scale has met the matrix. It is cheaper for it to meet the base.
        for of_scale in taken_apart(tape, self.scale).into_iter().chain([factor]) {
            factors.push(tape.view(of_scale, of_value.clone(), &whole));
        }
        let factors = contract(tape, &factors, &whole, &pattern.around(to));
        Sheaf::of(tape, pattern, &factors, to)
    }

    /// The same partials with no stride along these `axes`. Each gives an own axis, with a diagonal.
    pub fn spread(&self, tape: &mut Tape, axes: &[usize]) -> Sheaf {
        let shape = tape.shape(self.scale);
        let Owned { pattern, mut picks } = self.pattern.owning(axes, &shape);
        let (whole, own) = (pattern.around(&shape), pattern.own.len());
        let of_axes = picks.split_off(self.pattern.own.len());
        picks.extend((own..whole.len()).map(Pick::whole));
        let mut base = tape.view(self.base, picks, &whole);
        for (&axis, pick) in axes.iter().zip(of_axes) {
            let line = tape.exact_positions(shape[axis], [0, 1], shape[axis]);
            let [a, b] =
                [pick, Pick::whole(own + axis)].map(|pick| tape.view(line, vec![pick], &whole));
            let is_diagonal = tape.compare(Comparison::Equal, a, b);
            base = tape.gate(is_diagonal, base);
        }
        Sheaf { pattern, base, scale: self.scale }
    }

    /// Just the directions of this `pattern`, if the sheaf is dense and a view of its base can show them.
    pub fn restricted(&self, tape: &mut Tape, pattern: &Pattern, space: &[usize]) -> Option<Sheaf> {
        let (shape, axes) = (tape.shape(self.scale), Shape::from_iter(pattern.strided_axes()));
        if self.pattern != Pattern::dense(space, shape.len())
            || !self.has_one_base_along(tape, &axes)
        {
            return None;
        }
        let owned = pattern.owning(&axes, &shape);
        let own = pattern.own.len();
        let mut sources = vec![Pick::fixed(0); owned.picks.len()];
        for (source, pick) in (0..own).chain(axes.iter().map(|axis| own + axis)).zip(&owned.picks) {
            // A pick that keeps an axis or reverses it is its own inverse.
            sources[pick.axis?] = Pick { axis: Some(source), ..*pick };
        }
        let places = owned.pattern.places_in(&self.pattern.extents())?;
        let of_value = (0..shape.len()).map(|axis| {
            if axes.contains(&axis) { Pick::fixed(0) } else { Pick::whole(own + axis) }
        });
        let picks = places.iter().map(|place| place.through(&sources)).chain(of_value).collect();
        let base = tape.view(self.base, picks, &pattern.around(&shape));
        Some(Sheaf::of(tape, pattern.clone(), &[base, self.scale], &shape))
    }

    /// The same partials with zeros for all other directions of a variable of the shape `space`.
    pub fn dense(&self, tape: &mut Tape, space: &[usize]) -> Sheaf {
        let shape = tape.shape(self.scale);
        let Sheaf { pattern, base, scale } =
            self.spread(tape, &Shape::from_iter(self.pattern.strided_axes()));
        let base = tape.narrowed(base, &pattern.around(&shape));
        let narrow = Shape::from_slice(&tape[base].shape[pattern.own.len()..]);
        let base = tape.broadcast(base, &pattern.around(&narrow));
        let dense = Pattern::dense(space, shape.len());
        let base = placed(tape, base, &pattern, &dense.extents());
        let base = tape.broadcast(base, &dense.around(&shape));
        Sheaf { pattern: dense, base, scale }
    }
}

/// The first of the `count` directions that each element of a value of this `shape` sees.
pub fn first_directions(tape: &mut Tape, pattern: &Pattern, shape: &[usize], count: usize) -> Id {
    let start = tape.constant(pattern.start as f64);
    pattern.strided_axes().fold(start, |sum, axis| {
        let positions = tape.exact_positions(shape[axis], [axis, shape.len()], count);
        let stride = tape.constant(pattern.strides[axis] as f64);
        let offsets = tape.binary(Binary::Mul, positions, stride);
        tape.binary(Binary::Add, sum, offsets)
    })
}

/// `base`, with the own axes of its `pattern` embedded in those of a variable of the shape `space`.
fn placed(tape: &mut Tape, mut base: Id, pattern: &Pattern, space: &[usize]) -> Id {
    let rest = Shape::from_slice(&tape[base].shape[pattern.own.len()..]);
    if let Some(places) = pattern.places_in(space) {
        return embedded(tape, base, pattern.own.len(), places, space);
    }
    // The variable was reshaped on the way, so the axes are joined into one line, from the inside out.
    let mut own = pattern.own.clone();
    while let [ref outer @ .., row, column] = *own {
        let mut places: Picks = (0..own.len()).map(Pick::whole).collect();
        places[own.len() - 1].step = column.stride as isize;
        let mut extents: Shape = outer.iter().map(|own| own.extent).collect();
        let rows = embedded(
            tape,
            base,
            own.len(),
            places,
            &[&extents[..], &[row.extent, row.stride]].concat(),
        );
        extents.push(row.extent * row.stride);
        let line = tape.reshape(rows, &[&extents[..], &rest].concat());
        let extent = (row.extent - 1) * row.stride + (column.extent - 1) * column.stride + 1;
        base = tape.part(line, outer.len(), 0, extent);
        own.truncate(extents.len() - 1);
        own.push(Own { extent, stride: 1 });
    }
    let place = Pick { axis: Some(0), start: pattern.start, step: own[0].stride as isize };
    let line = embedded(tape, base, 1, vec![place], &[space.iter().product()]);
    tape.reshape(line, &[space, &rest].concat())
}

/// `x`, with its first `axes` axes embedded at these `places` in axes of the shape `to`.
fn embedded(tape: &mut Tape, x: Id, axes: usize, mut places: Picks, to: &[usize]) -> Id {
    let from = tape.shape(x);
    places.extend((axes..from.len()).map(Pick::whole));
    tape.embed(x, places, &[to, &from[axes..]].concat())
}
