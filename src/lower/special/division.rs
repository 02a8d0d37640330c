//! Division that rounds down, and what it leaves. Both start from the exact `fmod`, so they agree.

use super::notation::Term;
use crate::graph::{Binary, Unary};

/// Where truncation has rounded the quotient up: its `rest` and the divisor have opposite signs.
fn rounded_up<'g>(rest: Term<'g>, y: Term<'g>) -> Term<'g> {
    (rest.less(0.0) & y.greater(0.0)) | (rest.greater(0.0) & y.less(0.0))
}

pub fn remainder<'g>(x: Term<'g>, y: Term<'g>) -> Term<'g> {
    let rest = x.combine(Binary::Fmod, y);
    let rest = rounded_up(rest, y).select(rest + y, rest);
    // Only a zero can still have the wrong sign, and the slope there is that on its right.
    rest.combine(Binary::Copysign, y).differentiated_as(rest)
}

pub fn floor_divide<'g>(x: Term<'g>, y: Term<'g>) -> Term<'g> {
    let rest = x.combine(Binary::Fmod, y);
    let near = (x - rest) / y - rounded_up(rest, y);
    // That is whole but for two roundings. NumPy takes a tie down.
    let below = near.apply(Unary::Floor);
    let nearest = below + (near - below).greater(0.5);
    let quotient = y.equals(0.0).select(x / y, nearest.combine(Binary::Copysign, x / y));
    // This changes no value, and passes no derivative.
    quotient.apply(Unary::Floor)
}
