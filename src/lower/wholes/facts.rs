//! Which values are whole numbers by the way that they are made, and how well their floats hold them.

use super::super::{Marker, Primitives};
use crate::element::{DType, ElementType};
use crate::flat::{Folding, Id, Kind, Leaf, Map, Move, Op, Role, Routine};
use crate::graph::{Binary, Fold, Unary};

/// No bound goes beyond this, so that arithmetic on bounds stays finite.
pub const UNBOUNDED: f64 = 1e100;
/// The size of the least `i64`.
pub const WHOLE_RANGE: f64 = -(i64::MIN as f64);
/// A power of whole numbers is one if its exponent has at most so many bits.
pub const EXPONENT_BITS: u32 = 6;

/// What is known of a value whose elements are whole numbers.
#[derive(Clone, Copy, PartialEq)]
pub struct Facts {
    pub low: f64,
    pub high: f64,
    pub form: Form,
    /// It follows from a cast of floats. Where that met NaN, its own float is NaN.
    pub may_be_nan: bool,
    /// It holds truth values, which as a subscript choose elements and are no positions.
    pub is_mask: bool,
}

/// How the float of a value stands to its whole number, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Exact,
    /// It is the nearest float.
    Rounded,
    Inexact,
}

impl Facts {
    pub const MASK: Facts =
        Facts { low: 0.0, high: 1.0, form: Form::Exact, may_be_nan: false, is_mask: true };

    pub fn between(low: f64, high: f64) -> Facts {
        let [low, high] = [low, high].map(|bound| bound.clamp(-UNBOUNDED, UNBOUNDED));
        Facts { low, high, form: Form::Exact, may_be_nan: false, is_mask: false }
    }

    /// Those of any number of this type, unless it is a float.
    pub fn of_element(element: ElementType) -> Option<Facts> {
        use ElementType::*;
        let count = 256f64.powi(element.bytes() as i32);
        match element {
            F16 | BF16 | F32 | F64 => None,
            I8 | I16 | I32 | I64 => Some(Facts::between(-count / 2.0, count / 2.0 - 1.0)),
            U8 | U16 | U32 | U64 => Some(Facts::between(0.0, count - 1.0)),
            Bool => Some(Facts::MASK),
        }
    }

    /// These, for numbers of any size.
    pub fn unbounded(self) -> Facts {
        Facts { low: -UNBOUNDED, high: UNBOUNDED, form: Form::Inexact, ..self }
    }

    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    pub fn lies_in(self, other: Facts) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// Those of a value whose elements are some of each.
    pub fn either(self, other: Facts) -> Facts {
        Facts {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            form: self.form.max(other.form),
            may_be_nan: self.may_be_nan || other.may_be_nan,
            is_mask: self.is_mask && other.is_mask,
        }
    }

    /// These, once the numbers are held in a float that is exact below `limit`.
    pub fn held(self, limit: f64) -> Facts {
        let form = if self.magnitude() <= limit { Form::Exact } else { Form::Rounded };
        Facts { form, ..self }
    }

    /// Those of a number that has the form of this one, and lies among the `bounds`.
    pub fn spanning(self, bounds: impl IntoIterator<Item = f64>) -> Facts {
        let span =
            bounds.into_iter().map(|bound| Facts::between(bound, bound)).reduce(Facts::either);
        let Facts { low, high, .. } = span.unwrap_or(self);
        Facts { low, high, is_mask: false, ..self }
    }

    /// Those of arithmetic on these, which has the form `past_limit` where it may reach `limit`.
    fn computed(self, limit: f64, past_limit: Form) -> Facts {
        let form = match self.form {
            Form::Exact if self.magnitude() < limit => Form::Exact,
            Form::Exact => past_limit,
            Form::Rounded | Form::Inexact => Form::Inexact,
        };
        Facts { form, ..self }
    }

    fn of_product(self, other: Facts) -> Facts {
        let corners = [self.low, self.high].map(|bound| [bound * other.low, bound * other.high]);
        self.either(other).spanning(corners.into_iter().flatten())
    }

    /// Those of a sum of up to `count` of these.
    fn of_sum(self, count: usize, limit: f64) -> Facts {
        let count = count as f64;
        self.spanning([0.0, self.low * count, self.high * count]).computed(limit, Form::Inexact)
    }
}

/// Those of `id`, given those of all `earlier` nodes.
pub fn of_node(graph: &Primitives, id: Id, earlier: &[Option<Facts>]) -> Option<Facts> {
    let node = &graph[id];
    let limit = graph.float_of(id).exact_below();
    let operand = |side: usize| earlier[node.operands[side].index()];
    let extent = |side: usize, axis: usize| graph[node.operands[side]].shape[axis];
    let positions = |count: usize| Some(Facts::between(0.0, count as f64).held(limit));
    if node.dtype.kind == Kind::Mask {
        return Facts::of_element(ElementType::Bool);
    }
    match node.op {
        Op::Leaf(ref leaf) => of_leaf(graph, leaf, node.size()).map(|facts| facts.held(limit)),
        Op::Map(Map::Unary(function)) => of_unary(function, operand(0)?),
        Op::Map(Map::Binary(function)) => of_binary(function, operand(0)?, operand(1)?, limit),
        Op::Move(Move::Embed(_)) => {
            operand(0).map(|x| x.either(Facts { is_mask: true, ..Facts::between(0.0, 0.0) }))
        }
        Op::Map(Map::Select) | Op::Move(_) => {
            let mut numbers =
                (0..node.operands.len()).filter(|&side| node.op.role(side) == Role::Number);
            let first = operand(numbers.next()?)?;
            numbers.try_fold(first, |all, side| Some(all.either(operand(side)?)))
        }
        Op::Fold(Folding::Reduce(Fold::Max | Fold::Min))
        | Op::Calculus(Marker::Target(_) | Marker::Stop | Marker::Alias)
        | Op::Calculus(Marker::Stacked | Marker::Last | Marker::Collected) => operand(0),
        Op::Fold(Folding::Reduce(Fold::Sum)) => {
            Some(operand(0)?.of_sum(graph[node.operands[0]].size() / node.size(), limit))
        }
        Op::Fold(Folding::Scatter { .. }) => {
            Some(operand(0)?.of_sum(graph[node.operands[1]].size(), limit))
        }
        Op::Matmul => {
            Some(operand(0)?.of_product(operand(1)?).of_sum(extent(0, node.shape.len() - 1), limit))
        }
        Op::Routine(Routine::Cumsum { axis, .. }) => {
            Some(operand(0)?.of_sum(extent(0, axis), limit))
        }
        Op::Routine(Routine::Argsort { axis }) => positions(extent(0, axis) - 1),
        Op::Routine(Routine::Check { extent, .. }) => positions(extent - 1),
        Op::Routine(Routine::Search { .. } | Routine::Chain { .. }) => {
            positions(graph[node.operands[0]].size())
        }
        Op::Map(_) | Op::Routine(_) | Op::Loop(_) | Op::Calculus(_) => None,
    }
}

/// Whether a constant counts as a whole number. Past the exact range every float is one, as `1e20` is.
pub fn is_whole(number: f64) -> bool {
    number.fract() == 0.0 && number.abs() <= DType::F64.exact_below()
}

fn of_leaf(graph: &Primitives, leaf: &Leaf, size: usize) -> Option<Facts> {
    let of_number = |number: f64| is_whole(number).then(|| Facts::between(number, number));
    match leaf {
        Leaf::Input(reading) => Facts::of_element(graph.typing.inputs[reading.input]),
        Leaf::Constant(number) | Leaf::Parameter(number) => of_number(number.get()),
        Leaf::Table(numbers) => {
            let first = of_number(numbers[0].get())?;
            numbers.iter().try_fold(first, |all, number| Some(all.either(of_number(number.get())?)))
        }
        Leaf::Positions => Some(Facts::between(0.0, size as f64 - 1.0)),
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "few functions keep numbers whole")]
fn of_unary(function: Unary, x: Facts) -> Option<Facts> {
    match function {
        Unary::Negative => Some(x.spanning([-x.high, -x.low])),
        Unary::Abs => Some(x.spanning([0.0, x.magnitude()])),
        Unary::Sign => Some(x.spanning([-1.0, 1.0])),
        Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => {
            Some(x.spanning([x.low, x.high]))
        }
        _ => None,
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "few functions keep numbers whole")]
fn of_binary(function: Binary, a: Facts, b: Facts, limit: f64) -> Option<Facts> {
    let both = a.either(b);
    let is_exponent = b.lies_in(Facts::between(0.0, f64::from((1 << EXPONENT_BITS) - 1)));
    match function {
        Binary::Add => {
            Some(both.spanning([a.low + b.low, a.high + b.high]).computed(limit, Form::Rounded))
        }
        Binary::Sub => {
            Some(both.spanning([a.low - b.high, a.high - b.low]).computed(limit, Form::Rounded))
        }
        Binary::Mul => Some(a.of_product(b).computed(limit, Form::Rounded)),
        Binary::Maximum => Some(Facts { low: a.low.max(b.low), ..both }),
        Binary::Minimum => Some(Facts { high: a.high.min(b.high), ..both }),
        Binary::Pow if is_exponent => {
            let most = a.magnitude().max(1.0).powf(b.high);
            Some(Facts {
                form: Form::Inexact,
                ..both.spanning([if a.low < 0.0 { -most } else { 0.0 }, most])
            })
        }
        _ => None,
    }
}
