//! The written pointwise functions that are compositions, or that are differentiated in another form.

use super::special::{self, of_one, of_two};
use super::{Marker, Primitives, statistics};
use crate::flat::{Id, Map, Move, Node, Op};
use crate::graph::{Binary, Comparison, Derived, Unary};

pub fn derived(graph: &mut Primitives, function: Derived, operands: &[Id]) -> Id {
    let x = operands[0];
    match function {
        Derived::Reciprocal => {
            let one = graph.constant(1.0);
            binary(graph, Binary::Div, one, x)
        }
        Derived::Square => square(graph, x),
        Derived::Degrees => graph.with_number(Binary::Mul, 1f64.to_degrees(), x),
        Derived::Radians => graph.with_number(Binary::Mul, 1f64.to_radians(), x),
        Derived::Relu => {
            let zero = graph.constant(0.0);
            let is_off = graph.compare(Comparison::LessEqual, x, zero);
            graph.select(is_off, zero, x)
        }
        Derived::IsNan => graph.compare(Comparison::NotEqual, x, x),
        Derived::IsFinite => graph.is_finite(x),
        Derived::Remainder => of_two(graph, operands, special::remainder),
        Derived::FloorDivide => of_two(graph, operands, special::floor_divide),
        Derived::Logit => of_one(graph, operands, special::logit),
        Derived::LogNdtr => of_one(graph, operands, special::log_ndtr),
        Derived::Xlogy => of_two(graph, operands, special::xlogy),
        Derived::Xlog1py => of_two(graph, operands, special::xlog1py),
        Derived::Betaln => of_two(graph, operands, special::betaln),
    }
}

/// A typed `log(1 + exp(t))` keeps its value, but is differentiated as `softplus(t)`.
pub fn unary(graph: &mut Primitives, function: Unary, x: Id) -> Id {
    let value = graph.unary(function, x);
    let exponent = if function == Unary::Log {
        exponent_of_one_plus(graph, x)
    } else {
        exponent_of(graph, x).filter(|_| function == Unary::Log1p)
    };
    let Some(exponent) = exponent else { return value };
    let proxy = graph.unary(Unary::Softplus, exponent);
    alias(graph, value, proxy)
}

/// A typed `a / (1 + exp(t))` keeps its value, but is differentiated through `sigmoid`.
pub fn binary(graph: &mut Primitives, function: Binary, a: Id, b: Id) -> Id {
    if function == Binary::Pow && graph.as_constant(b) == Some(2.0) && graph[b].shape.is_empty() {
        return square(graph, a);
    }
    let value = graph.binary(function, a, b);
    let exponent = exponent_of_one_plus(graph, b).filter(|_| function == Binary::Div);
    let Some(exponent) = exponent else { return value };
    let proxy = if exponent_of(graph, a) == Some(exponent) {
        graph.unary(Unary::Sigmoid, exponent)
    } else {
        let opposite = graph.unary(Unary::Negative, exponent);
        let sigmoid = graph.unary(Unary::Sigmoid, opposite);
        graph.binary(Binary::Mul, a, sigmoid)
    };
    alias(graph, value, proxy)
}

/// The square of a length keeps its value, but is differentiated as the sum of squares, which has no kink at 0.
fn square(graph: &mut Primitives, x: Id) -> Id {
    let value = graph.binary(Binary::Mul, x, x);
    // A reduction ends in a view, and may then be rounded.
    let (mut length, mut passed) = (x, Vec::new());
    while passed.len() < 2 && only_moves_or_rounds(&graph[length].op) {
        passed.push(graph[length].clone());
        length = graph[length].operands[0];
    }
    let Some(squares) = squares_beneath(graph, length) else { return value };
    let proxy =
        passed.into_iter().rfold(squares, |it, node| graph.apply(node.op, &[it], &node.shape));
    alias(graph, value, proxy)
}

fn only_moves_or_rounds(op: &Op<Marker>) -> bool {
    use Unary::{ToBrain, ToDouble, ToHalf, ToSingle};
    matches!(op, Op::Move(Move::View(_) | Move::Reshape))
        || matches!(op, Op::Map(Map::Unary(ToHalf | ToBrain | ToSingle | ToDouble)))
}

/// What `length` is the root of, if it is an `abs`, a `hypot`, a `norm` or a `std`.
fn squares_beneath(graph: &mut Primitives, length: Id) -> Option<Id> {
    let Node { op, operands, .. } = graph[length].clone();
    match (op, &*operands) {
        (Op::Map(Map::Unary(Unary::Abs)), &[x]) => Some(graph.binary(Binary::Mul, x, x)),
        (Op::Map(Map::Binary(Binary::Hypot)), &[a, b]) => {
            let [a, b] = [a, b].map(|side| graph.binary(Binary::Mul, side, side));
            Some(graph.binary(Binary::Add, a, b))
        }
        (Op::Map(Map::Select), &[_, _, root]) if graph[root].op == Op::unary(Unary::Sqrt) => {
            let squares = graph[root].operands[0];
            (statistics::root(graph, squares, 2.0) == length).then_some(squares)
        }
        _ => None,
    }
}

fn exponent_of(graph: &Primitives, x: Id) -> Option<Id> {
    (graph[x].op == Op::unary(Unary::Exp)).then(|| graph[x].operands[0])
}

fn exponent_of_one_plus(graph: &Primitives, x: Id) -> Option<Id> {
    let (Op::Map(Map::Binary(Binary::Add)), &[a, b]) = (&graph[x].op, &*graph[x].operands) else {
        return None;
    };
    let beside_one =
        |one, other| exponent_of(graph, other).filter(|_| graph.as_constant(one) == Some(1.0));
    beside_one(a, b).or(beside_one(b, a))
}

/// NaN in a bound comes through the value, and `x` takes the whole derivative on a bound.
pub fn clip(graph: &mut Primitives, x: Id, low: Id, high: Id) -> Id {
    // A bound that is left out must not keep whole numbers from being known as such.
    let mut bounded = |x: Id, extreme: Binary, bound: Id, none: f64| {
        let is_absent = graph[bound].shape.is_empty() && graph[bound].op.filling() == Some(none);
        if is_absent { x } else { graph.binary(extreme, x, bound) }
    };
    let raised = bounded(x, Binary::Maximum, low, f64::NEG_INFINITY);
    let value = bounded(raised, Binary::Minimum, high, f64::INFINITY);
    let is_below = graph.compare(Comparison::Less, x, low);
    let raised = graph.select(is_below, low, x);
    let is_above = graph.compare(Comparison::Less, high, raised);
    let proxy = graph.select(is_above, high, raised);
    alias(graph, value, proxy)
}

/// A node that equals `value`, and is differentiated as `proxy`.
pub fn alias(graph: &mut Primitives, value: Id, proxy: Id) -> Id {
    if value == proxy {
        value
    } else {
        graph.pointwise(Op::Calculus(Marker::Alias), &[value, proxy])
    }
}
