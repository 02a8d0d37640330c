//! Exact whole numbers, for indices, for comparisons and for casts to integers.
//!
//! Every written value is lowered to floats. One that is whole by the way it is made also has a *twin*,
//! which computes it in 64 bits. A twin is written only when it is asked for, and is asked for only where
//! the bounds of the floats leave their exactness in doubt.

mod arithmetic;
mod facts;

use rustc_hash::FxHashMap;

use super::compose::alias;
use super::{Marker, Primitives};
use crate::element::{DType, ElementType};
use crate::flat::{Folding, Id, Kind, Leaf, Map, Node, Op, Operands, Reading, Role};
use crate::graph::{Binary, Comparison, Derived, Fold, Unary};
pub use facts::{Facts, Form};
use facts::{UNBOUNDED, WHOLE_RANGE};

#[derive(Default)]
pub struct Wholes {
    /// For each node so far asked about.
    facts: Vec<Option<Facts>>,
    twins: FxHashMap<Id, Id>,
    /// The values of the constants that an f64 cannot hold.
    large: FxHashMap<Id, i64>,
    labels: u32,
}

impl Wholes {
    /// `None` unless `x` is whole by the way that it is made.
    pub fn facts(&mut self, graph: &Primitives, x: Id) -> Option<Facts> {
        for next in (self.facts.len() as u32..=x.0).map(Id) {
            self.facts.push(facts::of_node(graph, next, &self.facts));
        }
        self.facts[x.index()]
    }

    /// Has [`known_facts`](Self::known_facts) know every node so far.
    pub fn learn_all(&mut self, graph: &Primitives) {
        self.facts(graph, Id(graph.nodes.len() as u32 - 1));
    }

    pub fn known_facts(&self, x: Id) -> Option<Facts> {
        self.facts[x.index()]
    }

    /// `x`, which holds truth values. Its facts may not say so, as for a comparison of constants.
    pub fn as_mask(&mut self, graph: &mut Primitives, x: Id) -> Id {
        if self.facts(graph, x).is_some_and(|facts| facts.is_mask) {
            return x;
        }
        let zero = graph.constant(0.0);
        let mask = graph.compare(Comparison::NotEqual, x, zero);
        let twin = graph.unary(Unary::ToWhole, mask);
        self.declare(graph, mask, Facts::MASK, twin)
    }

    /// A node that equals `number`, and has these facts and this twin.
    fn declare(&mut self, graph: &mut Primitives, number: Id, facts: Facts, twin: Id) -> Id {
        self.labels += 1;
        let label = graph.label(Marker::Whole(self.labels), number);
        // An empty one is a constant.
        if graph[label].size() > 0 {
            self.facts(graph, label);
            self.facts[label.index()] = Some(facts);
            self.twins.insert(label, graph.broadcast(twin, &graph.shape(label)));
        }
        label
    }

    /// The carry `number` with its `facts`. Unless those say that it is exact, its `twin` is carried too.
    pub fn carried(
        &mut self,
        graph: &mut Primitives,
        number: Id,
        facts: Facts,
        twin: Option<Id>,
    ) -> Id {
        let twin = twin.unwrap_or_else(|| graph.unary(Unary::ToWhole, number));
        self.declare(graph, number, facts, twin)
    }

    /// The twin of `x`, which has facts.
    pub fn twin(&mut self, graph: &mut Primitives, x: Id) -> Id {
        self.facts(graph, x);
        let mut open = vec![x];
        while let Some(&next) = open.last() {
            let mut missing = self.sources(graph, next);
            missing.retain(|source| !self.twins.contains_key(source));
            if self.twins.contains_key(&next) {
                open.pop();
            } else if missing.is_empty() {
                let twin = self.write_twin(graph, next);
                self.twins.insert(next, graph.broadcast(twin, &graph.shape(next)));
            } else {
                open.extend(missing);
            }
        }
        self.twins[&x]
    }

    /// Whether the twin of `id` is just its float, converted. An input has a twin that needs no kernel.
    fn is_converted(&self, graph: &Primitives, id: Id) -> bool {
        let is_exact = self.facts[id.index()].is_some_and(|facts| facts.form == Form::Exact);
        let Node { op, dtype, .. } = &graph[id];
        let is_given = op.keeps_dtype() || (op.reading().is_some() && dtype.kind != Kind::Mask);
        !is_given && (is_exact || dtype.kind == Kind::Exact)
    }

    /// The operands of `id` whose twins its own is made of.
    fn sources(&self, graph: &Primitives, id: Id) -> Operands {
        let Node { op, operands, .. } = &graph[id];
        let count = match op {
            _ if self.is_converted(graph, id) => 0,
            Op::Calculus(_) => 1,
            Op::Map(Map::Binary(Binary::Pow)) if self.is_converted(graph, operands[1]) => 1,
            Op::Leaf(_) | Op::Map(_) | Op::Move(_) | Op::Fold(_) => operands.len(),
            Op::Matmul | Op::Routine(_) | Op::Loop(_) => operands.len(),
        };
        (0..count)
            .filter(|&side| op.role(side) == Role::Number)
            .map(|side| operands[side])
            .collect()
    }

    /// The twin of `id`, whose sources have theirs.
    fn write_twin(&mut self, graph: &mut Primitives, id: Id) -> Id {
        if self.is_converted(graph, id) {
            return graph.unary(Unary::ToWhole, id);
        }
        let Node { op, operands, shape, .. } = graph[id].clone();
        let magnitude = self.facts[id.index()].map_or(UNBOUNDED, Facts::magnitude);
        let twin_of = |(side, x): (usize, &Id)| {
            *self.twins.get(x).filter(|_| op.role(side) == Role::Number).unwrap_or(x)
        };
        let x: Operands = operands.iter().enumerate().map(twin_of).collect();
        match op {
            Op::Leaf(Leaf::Input(reading)) => graph.apply(
                Op::Leaf(Leaf::Input(Reading { is_wide: true, ..reading })),
                &[],
                &shape,
            ),
            Op::Calculus(Marker::Stacked | Marker::Last | Marker::Collected) => {
                graph.node(op, x, shape)
            }
            Op::Calculus(_) => x[0],
            Op::Map(Map::Unary(function)) => arithmetic::unary(graph, function, x[0]),
            Op::Map(Map::Binary(Binary::Pow)) => {
                let is_exact = self.is_converted(graph, operands[1]);
                let exponent =
                    if is_exact { operands[1] } else { graph.unary(Unary::FromWhole, x[1]) };
                arithmetic::power(graph, x[0], exponent)
            }
            Op::Map(Map::Binary(function)) => arithmetic::binary(graph, function, x[0], x[1]),
            Op::Fold(Folding::Reduce(fold @ (Fold::Max | Fold::Min))) => {
                arithmetic::extreme(graph, fold, x[0], &shape)
            }
            Op::Fold(_) | Op::Routine(_) => {
                arithmetic::summed(graph, x[0], magnitude, |graph, terms| {
                    graph.apply(op.clone(), &[&[terms], &x[1..]].concat(), &shape)
                })
            }
            Op::Matmul => arithmetic::matmul(graph, x[0], x[1], magnitude),
            Op::Leaf(_) | Op::Map(_) | Op::Move(_) | Op::Loop(_) => graph.apply(op, &x, &shape),
        }
    }

    /// The facts of `a` and `b`, if both are whole and their floats might be in another order.
    fn in_doubt(&mut self, graph: &Primitives, a: Id, b: Id) -> Option<[Facts; 2]> {
        let both = [self.facts(graph, a)?, self.facts(graph, b)?];
        // Rounding moves no number past, or onto, one whose neighbours are exact.
        let is_safe = |rounded: Facts, exact: Facts| {
            let is_small = exact.magnitude() < graph.typing.float.exact_below();
            exact.form == Form::Exact
                && (rounded.form == Form::Exact || (rounded.form == Form::Rounded && is_small))
        };
        (!is_safe(both[0], both[1]) && !is_safe(both[1], both[0])).then_some(both)
    }

    /// `a` and `b`, or their twins if only those are sure to be in the right order.
    pub fn comparable(&mut self, graph: &mut Primitives, a: Id, b: Id) -> [Id; 2] {
        match self.in_doubt(graph, a, b) {
            Some(_) => [a, b].map(|x| self.twin(graph, x)),
            None => [a, b],
        }
    }

    /// Numbers that are past the range of 64 bits are compared as floats.
    pub fn compare(&mut self, graph: &mut Primitives, comparison: Comparison, a: Id, b: Id) -> Id {
        let of_floats = graph.compare(comparison, a, b);
        let is_folded = graph[of_floats].op.filling().is_some();
        let Some(both) = self.in_doubt(graph, a, b).filter(|_| !is_folded) else {
            return of_floats;
        };
        let [left, right] = [a, b].map(|x| self.twin(graph, x));
        let mut mask = arithmetic::compare(graph, comparison, left, right);
        for (x, _) in [a, b]
            .into_iter()
            .zip(both)
            .filter(|(_, facts)| facts.magnitude() > WHOLE_RANGE || facts.may_be_nan)
        {
            let size = graph.unary(Unary::Abs, x);
            let range = graph.constant(WHOLE_RANGE);
            let fits = graph.compare(Comparison::Less, size, range);
            let is_beyond = graph.not(fits);
            let cases =
                [[fits, mask], [is_beyond, of_floats]].map(|both| graph.map(Map::And, &both));
            mask = graph.map(Map::Or, &cases);
        }
        mask
    }

    /// `x` as floats that are exact or else as its twin. Where it was cast from NaN, it is no valid index.
    pub fn for_index(&mut self, graph: &mut Primitives, x: Id) -> Id {
        let Some(facts) = self.facts(graph, x).filter(|facts| facts.form != Form::Exact) else {
            return x;
        };
        let twin = self.twin(graph, x);
        if !facts.may_be_nan {
            return twin;
        }
        let is_nan = graph.compare(Comparison::NotEqual, x, x);
        let refused = arithmetic::constant(graph, i64::MIN);
        graph.select(is_nan, refused, twin)
    }

    /// `number`, which is `function` of two `operands`. If those are constants, its twin has all its digits.
    pub fn folded(
        &mut self,
        graph: &mut Primitives,
        function: Binary,
        operands: [Id; 2],
        number: Id,
    ) -> Id {
        let Some(whole) = self.large_result(graph, function, operands) else { return number };
        let facts = Facts { form: Form::Inexact, ..Facts::between(whole as f64, whole as f64) };
        let twin = arithmetic::constant(graph, whole);
        let label = self.declare(graph, number, facts, twin);
        self.large.insert(label, whole);
        label
    }

    /// The result for two whole constants, if it or one of them is past the exact range of f64.
    fn large_result(&self, graph: &Primitives, function: Binary, operands: [Id; 2]) -> Option<i64> {
        let value = |x: Id| {
            let number = graph[x]
                .op
                .filling()
                .filter(|&it| graph[x].shape.is_empty() && facts::is_whole(it));
            number.map(|it| it as i64).or_else(|| self.large.get(&x).copied())
        };
        let result = exact_result(function, value(operands[0])?, value(operands[1])?)?;
        let is_large = result.unsigned_abs() > DType::F64.exact_below() as u64;
        (is_large || operands.iter().any(|x| self.large.contains_key(x))).then_some(result)
    }

    /// `number`, which is `function` of the floats `x`. A quotient or a remainder of whole numbers is exact,
    /// and is 0 for a divisor of 0.
    pub fn divided(
        &mut self,
        graph: &mut Primitives,
        function: Derived,
        x: &[Id],
        number: Id,
    ) -> Id {
        let is_quotient = function == Derived::FloorDivide;
        let is_folded = x.iter().all(|&x| graph[x].op.filling().is_some());
        if is_folded || !(is_quotient || function == Derived::Remainder) {
            return number;
        }
        let (Some(a), Some(b)) = (self.facts(graph, x[0]), self.facts(graph, x[1])) else {
            return number;
        };
        let both = a.either(b);
        let facts = match is_quotient {
            true if a.low >= 0.0 && b.low >= 0.0 => both.spanning([0.0, a.high]),
            true => both.spanning([-a.magnitude(), a.magnitude()]),
            false => both.spanning([(b.low + 1.0).min(0.0), (b.high - 1.0).max(0.0)]),
        };
        let may_be_zero = b.low <= 0.0 && 0.0 <= b.high;
        if both.form == Form::Exact
            && !may_be_zero
            && facts.magnitude() <= graph.float_of(number).exact_below()
        {
            let twin = graph.unary(Unary::ToWhole, number);
            return self.declare(graph, number, facts, twin);
        }
        let [dividend, divisor] = [x[0], x[1]].map(|x| self.twin(graph, x));
        let [quotient, mut remainder] = arithmetic::divide(graph, dividend, divisor);
        if may_be_zero {
            let zero = arithmetic::constant(graph, 0);
            let is_zero = arithmetic::compare(graph, Comparison::Equal, divisor, zero);
            remainder = graph.select(is_zero, zero, remainder);
        }
        self.with_twin(graph, if is_quotient { quotient } else { remainder }, facts, x, number)
    }

    /// The value whose twin is given. It is NaN where one of the `sources` is, and has the slopes of `like`.
    fn with_twin(
        &mut self,
        graph: &mut Primitives,
        twin: Id,
        facts: Facts,
        sources: &[Id],
        like: Id,
    ) -> Id {
        let float = graph.typing.float;
        let sources = if facts.may_be_nan { sources } else { &[] };
        let number = from_twin(graph, twin, float, sources, like);
        self.declare(graph, number, facts.held(float.exact_below()), twin)
    }

    /// `x`, ready to be rounded to `float` or less. If it is whole, it has lost no digit on the way.
    pub fn as_float(&mut self, graph: &mut Primitives, x: Id, float: DType) -> Id {
        let Some(facts) = self.facts(graph, x) else { return x };
        let is_nearest = match facts.form {
            Form::Exact => true,
            Form::Rounded => float == graph.float_of(x),
            Form::Inexact => false,
        };
        if is_nearest || facts.magnitude() > WHOLE_RANGE {
            return x;
        }
        let twin = self.twin(graph, x);
        from_twin(graph, twin, float, facts.may_be_nan.then_some(x).as_slice(), x)
    }

    /// `x` as an integer of this type, with no slope. A whole number wraps. A float loses its fraction, and
    /// stops at the ends of a type that is narrower than 64 bits.
    pub fn cast(&mut self, graph: &mut Primitives, x: Id, element: ElementType) -> Id {
        // Any rearrangement of a node that holds a mask is a mask again, whatever its facts say.
        let is_mask = graph[x].dtype.kind == Kind::Mask;
        let x = if is_mask { graph.with_number(Binary::Add, 0.0, x) } else { x };
        let x = graph.label(Marker::Stop, x);
        let Some(range) = Facts::of_element(element).filter(|_| graph[x].size() > 0) else {
            return x;
        };
        let Some(facts) = self.facts(graph, x) else { return self.truncate(graph, x, range) };
        let mut twin = self.twin(graph, x);
        let fits = facts.lies_in(range);
        if fits && facts.form != Form::Inexact {
            return self.declare(graph, x, Facts { is_mask: false, ..facts }, twin);
        }
        if !fits && element != ElementType::I64 {
            let shifted = arithmetic::with_constant(graph, Binary::WholeSub, twin, range.low);
            let [_, wrapped] = arithmetic::divide_by(graph, shifted, range.high - range.low + 1.0);
            twin = arithmetic::with_constant(graph, Binary::WholeAdd, wrapped, range.low);
        }
        let bounds = if fits { Facts::between(facts.low, facts.high) } else { range };
        self.with_twin(graph, twin, Facts { may_be_nan: facts.may_be_nan, ..bounds }, &[x], x)
    }

    fn truncate(&mut self, graph: &mut Primitives, x: Id, range: Facts) -> Id {
        let mut number = graph.unary(Unary::Trunc, x);
        let mut facts = Facts::between(-UNBOUNDED, UNBOUNDED);
        if range.magnitude() < WHOLE_RANGE {
            number = graph.with_number(Binary::Maximum, range.low, number);
            number = graph.with_number(Binary::Minimum, range.high, number);
            facts = range;
        }
        // A whole number has no sign at 0.
        let number = graph.with_number(Binary::Add, 0.0, number);
        let twin = graph.unary(Unary::ToWhole, number);
        self.declare(graph, number, Facts { may_be_nan: true, ..facts }, twin)
    }
}

/// The nearest `float` to a `twin`. It is NaN where one of the `sources` is, and has the slopes of `like`.
fn from_twin(graph: &mut Primitives, twin: Id, float: DType, sources: &[Id], like: Id) -> Id {
    let double = graph.unary(Unary::FromWhole, twin);
    let mut number = graph.in_float(double, float);
    for &source in sources {
        let is_nan = graph.compare(Comparison::NotEqual, source, source);
        let nan = graph.constant(f64::NAN);
        number = graph.select(is_nan, nan, number);
    }
    let like = graph.in_float(like, float);
    alias(graph, number, like)
}

#[expect(clippy::wildcard_enum_match_arm, reason = "few functions keep numbers whole")]
fn exact_result(function: Binary, a: i64, b: i64) -> Option<i64> {
    match function {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Pow => a.checked_pow(b.try_into().ok()?),
        _ => None,
    }
}
