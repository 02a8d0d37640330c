//! A number as it is written.

use crate::element::DType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Plain(f64),
    /// An integer past the range in which floats hold each one. The least `i64` is written as the negative of
    /// one that needs more bits.
    Long(i128),
    Truth(bool),
}

impl Number {
    pub fn whole(whole: i128) -> Number {
        let is_long = whole.unsigned_abs() > DType::F64.exact_below() as u128;
        if is_long { Number::Long(whole) } else { Number::Plain(whole as f64) }
    }

    pub fn parse(digits: &str) -> Option<Number> {
        digits.parse().map(Number::whole).or_else(|_| digits.parse().map(Number::Plain)).ok()
    }

    /// The nearest float.
    pub fn value(self) -> f64 {
        match self {
            Number::Plain(value) => value,
            Number::Long(whole) => whole as f64,
            Number::Truth(truth) => truth.into(),
        }
    }

    /// Its digits, if 64 bits hold them and a float may not.
    pub fn as_long(self) -> Option<i64> {
        let Number::Long(whole) = self else { return None };
        whole.try_into().ok()
    }

    pub fn negative(self) -> Number {
        if let Number::Long(whole) = self {
            Number::Long(-whole)
        } else {
            Number::Plain(-self.value())
        }
    }
}
