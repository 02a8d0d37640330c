//! Numbers with no limit to their range, written in plain operations.
//!
//! Each is `mantissa * UNIT^exponent`. In f32 the unit is 2^100 and a mantissa lies from 2^-50 to 2^50,
//! so the product of two cannot leave the range, and one step of the exponent brings it back. Scaling by
//! the unit is exact, so each operation rounds as the plain one would if that had the range.

use super::care::{exponent_limit, power_of_two};
use crate::flat::{Builder, Id};
use crate::graph::{Binary, Comparison, Fold, Unary};

/// The exponent that a zero is given in a sum, so that it never outweighs another term.
const EXPONENT_OF_ZERO: f64 = -1e6;

#[derive(Clone, Copy)]
pub struct Extended {
    pub mantissa: Id,
    /// It broadcasts to the shape of the mantissa. A plain number has none, and may have any size.
    pub exponent: Option<Id>,
}

impl Extended {
    pub fn plain(value: Id) -> Extended {
        Extended { mantissa: value, exponent: None }
    }
}

/// A graph, with arithmetic on extended numbers.
pub struct Arithmetic {
    pub graph: Builder,
    /// The largest mantissa, or `None` to leave every number plain.
    limit: Option<f64>,
}

impl Arithmetic {
    pub fn extended(graph: Builder) -> Self {
        // The largest share of the range at which a product of mantissas is still a normal number, with
        // room for a long sum to cancel: 50 of 128 in f32, and 400 of 1024 in f64.
        let limit = power_of_two(exponent_limit(graph.typing.float) * 25 / 64);
        Arithmetic { graph, limit: Some(limit) }
    }

    pub fn plain(graph: Builder) -> Self {
        Arithmetic { graph, limit: None }
    }

    /// The number, rounded into the range of its dtype.
    pub fn value(&mut self, x: Extended) -> Id {
        let (Some(exponent), Some(limit)) = (x.exponent, self.limit) else { return x.mantissa };
        // Two steps take any mantissa out of the range.
        [0.0, 1.0].into_iter().fold(x.mantissa, |value, taken| {
            let [low, high] = [-taken, taken].map(|bound| self.graph.constant(bound));
            let is_high = self.graph.compare(Comparison::Less, high, exponent);
            let is_low = self.graph.compare(Comparison::Less, exponent, low);
            let unit = limit * limit;
            let scale = self.choose([(is_high, unit), (is_low, 1.0 / unit)], 1.0);
            self.graph.binary(Binary::Mul, value, scale)
        })
    }

    /// The number beside the first mask that holds, or else `otherwise`.
    fn choose(&mut self, cases: [(Id, f64); 2], otherwise: f64) -> Id {
        let otherwise = self.graph.constant(otherwise);
        cases.into_iter().rfold(otherwise, |rest, (mask, number)| {
            let number = self.graph.constant(number);
            self.graph.select(mask, number, rest)
        })
    }

    /// The same number with a mantissa in range, given one that is at most a step outside.
    fn normalised(&mut self, x: Extended) -> Extended {
        let Some(limit) = self.limit else { return x };
        let [low, high] = [1.0 / limit, limit].map(|bound| self.graph.constant(bound));
        let magnitude = self.graph.unary(Unary::Abs, x.mantissa);
        let is_high = self.graph.compare(Comparison::Less, high, magnitude);
        let is_low = self.graph.compare(Comparison::Less, magnitude, low);
        let unit = limit * limit;
        let scale = self.choose([(is_high, 1.0 / unit), (is_low, unit)], 1.0);
        let step = self.choose([(is_high, 1.0), (is_low, -1.0)], 0.0);
        let mantissa = self.graph.binary(Binary::Mul, x.mantissa, scale);
        Extended { mantissa, exponent: self.add_exponents(Binary::Add, x.exponent, Some(step)) }
    }

    /// The number with an exponent, unless every number is left plain.
    pub fn split(&mut self, x: Extended) -> Extended {
        if x.exponent.is_some() { x } else { self.normalised(x) }
    }

    fn add_exponents(&mut self, sign: Binary, a: Option<Id>, b: Option<Id>) -> Option<Id> {
        let is_zero = |exponent: Id| self.graph.as_constant(exponent) == Some(0.0);
        match (a, b) {
            (Some(a), Some(b)) if is_zero(b) => Some(a),
            (Some(a), Some(b)) if is_zero(a) && sign == Binary::Add => Some(b),
            (Some(a), Some(b)) => Some(self.graph.binary(sign, a, b)),
            _ => a.or(b),
        }
    }

    pub fn times(&mut self, a: Extended, b: Extended) -> Extended {
        self.multiply(Binary::Mul, Binary::Add, [a, b])
    }

    pub fn over(&mut self, a: Extended, b: Extended) -> Extended {
        self.multiply(Binary::Div, Binary::Sub, [a, b])
    }

    fn multiply(&mut self, op: Binary, sign: Binary, operands: [Extended; 2]) -> Extended {
        let [a, b] = operands.map(|operand| self.split(operand));
        let mantissa = self.graph.binary(op, a.mantissa, b.mantissa);
        let exponent = self.add_exponents(sign, a.exponent, b.exponent);
        let is_unit = |x: Extended| self.graph.as_constant(x.mantissa).map(f64::abs) == Some(1.0);
        let product = Extended { mantissa, exponent };
        if is_unit(a) || is_unit(b) { product } else { self.normalised(product) }
    }

    pub fn plus(&mut self, a: Extended, b: Extended) -> Extended {
        let [a, b] = [a, b].map(|term| self.as_term(term));
        let exponent = a.exponent.zip(b.exponent);
        let exponent = exponent.map(|(a, b)| self.graph.binary(Binary::Maximum, a, b));
        let [a, b] = [a, b].map(|term| self.aligned(term, exponent));
        let mantissa = self.graph.binary(Binary::Add, a, b);
        self.normalised(Extended { mantissa, exponent })
    }

    /// The sum along the axes where `to` has extent 1.
    pub fn summed(&mut self, x: Extended, to: &[usize]) -> Extended {
        if x.exponent.is_none() {
            return Extended::plain(self.graph.reduce(Fold::Sum, x.mantissa, to));
        }
        let terms = self.as_term(x);
        let exponent = terms.exponent.map(|exponent| self.graph.reduce(Fold::Max, exponent, to));
        let terms = self.aligned(terms, exponent);
        let mantissa = self.graph.reduce(Fold::Sum, terms, to);
        self.normalised(Extended { mantissa, exponent })
    }

    /// The number with an exponent that tells its weight in a sum, in the shape of its mantissa.
    fn as_term(&mut self, x: Extended) -> Extended {
        let Extended { mantissa, exponent } = self.split(x);
        let exponent = exponent.map(|exponent| {
            let [zero, lowest] = [0.0, EXPONENT_OF_ZERO].map(|number| self.graph.constant(number));
            let is_zero = self.graph.compare(Comparison::Equal, mantissa, zero);
            self.graph.select(is_zero, lowest, exponent)
        });
        Extended { mantissa, exponent }
    }

    /// The mantissa that the term has at the exponent `common`, which is no less than its own.
    fn aligned(&mut self, term: Extended, common: Option<Id>) -> Id {
        let (Some(exponent), Some(common), Some(limit)) = (term.exponent, common, self.limit)
        else {
            return term.mantissa;
        };
        let next = self.graph.with_number(Binary::Add, 1.0, exponent);
        let [is_level, is_next] =
            [exponent, next].map(|own| self.graph.compare(Comparison::Equal, own, common));
        // Further down a term is below the rounding of the sum. Its scale is not 0, which would turn an
        // infinite term into NaN.
        let least = self.graph.typing.float.least_normal();
        let scale = self.choose([(is_level, 1.0), (is_next, 1.0 / (limit * limit))], least);
        self.graph.binary(Binary::Mul, term.mantissa, scale)
    }

    /// Applies `movement`, which only places or picks elements, to the mantissas and to the exponents.
    pub fn moved(
        &mut self,
        parts: &[Extended],
        movement: impl Fn(&mut Builder, &[Id]) -> Id,
    ) -> Extended {
        let is_plain = parts.iter().all(|part| part.exponent.is_none());
        let parts: Vec<Extended> =
            parts.iter().map(|&part| if is_plain { part } else { self.split(part) }).collect();
        let mantissas: Vec<Id> = parts.iter().map(|part| part.mantissa).collect();
        let in_full = |part: &Extended| {
            let shape = self.graph.shape(part.mantissa);
            Some(self.graph.broadcast(part.exponent?, &shape))
        };
        let exponents: Option<Vec<Id>> = parts.iter().map(in_full).collect();
        Extended {
            mantissa: movement(&mut self.graph, &mantissas),
            exponent: exponents.map(|exponents| movement(&mut self.graph, &exponents)),
        }
    }

    /// `x` where `mask` holds, and 0 elsewhere.
    pub fn only_where(&mut self, mask: Id, x: Extended) -> Extended {
        let zero = self.graph.constant(0.0);
        Extended { mantissa: self.graph.select(mask, x.mantissa, zero), ..x }
    }

    pub fn is_extended(&self) -> bool {
        self.limit.is_some()
    }
}
