//! The logistic function and its relatives, all from one `exp(-|x|)`.

use super::coefficients::SOFTPLUS;
use super::exponential::Exponential;
use super::format::Exponents;
use super::number::Number;

/// `|x|`, held to where `|x| exp(-|x|)` has underflowed to 0.
fn magnitude(x: Number) -> Number {
    x.abs().at_most(x.by_type(110.0, 755.0))
}

/// `exp(-|x|)`.
fn decay(x: Number) -> Exponential {
    Exponential::new(magnitude(x), -1.0, Exponents::Decaying)
}

/// `sigmoid(|x|)`.
fn upper(x: Number) -> Number {
    1.0 / (decay(x).value() + 1.0)
}

/// `sigmoid(-|x|)`.
fn lower(x: Number) -> Number {
    decay(x).value() * upper(x)
}

pub fn sigmoid(x: Number) -> Number {
    x.less(0.0).select(lower(x), upper(x))
}

pub fn sigmoid_slope(x: Number) -> Number {
    lower(x) * upper(x)
}

pub fn half_tanh(x: Number) -> Number {
    let decay = decay(x);
    (decay.minus_one(decay.scale(1.0), 1.0) * upper(x)).with_sign_of(x)
}

pub fn silu(x: Number) -> Number {
    let decay = decay(x);
    // Scaled last, as the exponential alone underflows before the product does.
    let negative = -decay.power.times(magnitude(x) * decay.fraction());
    x.less(0.0).select(negative, x) * upper(x)
}

/// Two factors of `log1p(exp(-|x|))`.
fn correction(x: Number) -> (Number, Number) {
    let decay = decay(x).value();
    let u = decay / decay.mul_add(0.5, 1.0);
    (u, (u * u).polynomial(&SOFTPLUS))
}

pub fn softplus(x: Number) -> Number {
    let (u, series) = correction(x);
    u.mul_add(series, x.at_least(0.0))
}

pub fn log_sigmoid(x: Number) -> Number {
    let (u, series) = correction(x);
    (-u).mul_add(series, x.at_most(-0.0))
}

pub fn logaddexp<'c>(a: Number<'c>, b: Number<'c>) -> Number<'c> {
    // Equal infinities have no difference.
    let (u, series) = correction(a.equals(b).select(0.0, a - b));
    u.mul_add(series, a.at_least(b))
}
