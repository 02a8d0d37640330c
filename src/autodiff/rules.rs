//! The one first-order rule of each pointwise operation. Every higher order follows from these.
//!
//! A rule gives `g` times a partial, or `None` for a structural zero. It is linear in `g`, so a reverse
//! pass gives it an adjoint and jets give it a tangent. `y` is the operation's own result.
//!
//! Where a rule divides `g` before it multiplies, that keeps a change in the divisor within range.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E, PI};

use smallvec::SmallVec;

use super::formula::{Formula, Notation};
use super::tape::{Calculus, Function, Partial, Tape};
use crate::flat::{Id, Map};
use crate::graph::{Binary, Comparison, Unary};

/// One use of a rule: for the operand at `side` of the node `y`.
struct Rule<'t> {
    operands: SmallVec<[Formula<'t>; 3]>,
    side: usize,
    y: Formula<'t>,
    g: Formula<'t>,
}

/// `g` times the partial of `y`, which is this `map`, in its operand at `side`.
pub fn of_map(tape: &mut Tape, map: Map, y: Id, side: usize, g: Id) -> Option<Id> {
    write(tape, y, side, g, |rule| rule.map(map))
}

/// `g` times the partial of `y`, which is this `op`, in its operand at `side`.
pub fn of_calculus(tape: &mut Tape, op: Calculus, y: Id, side: usize, g: Id) -> Option<Id> {
    match op {
        Calculus::Stop | Calculus::Nonzero => None,
        Calculus::Target(_) | Calculus::Jet(_) | Calculus::Alias | Calculus::Plus => Some(g),
        Calculus::Gate => {
            let mask = tape[y].operands[0];
            Some(tape.gate(mask, g))
        }
        Calculus::Times => of_map(tape, Map::Binary(Binary::Mul), y, side, g),
        Calculus::Over => of_map(tape, Map::Binary(Binary::Div), y, side, g),
        Calculus::Custom(function) => custom(tape, function, side, g),
        Calculus::Power(partial) => write(tape, y, side, g, |rule| rule.power(partial)),
        Calculus::SmoothPower => write(tape, y, side, g, |rule| Some(rule.smooth_power())),
        Calculus::Cosine => write(tape, y, side, g, |rule| Some(rule.cosine())),
    }
}

fn write(
    tape: &mut Tape,
    y: Id,
    side: usize,
    g: Id,
    formula: impl for<'t> FnOnce(&Rule<'t>) -> Option<Formula<'t>>,
) -> Option<Id> {
    let operands = tape[y].operands.clone();
    let notation = Notation::new(tape);
    let operands = operands.iter().map(|&operand| notation.formula(operand)).collect();
    let rule = Rule { operands, side, y: notation.formula(y), g: notation.formula(g) };
    formula(&rule).map(Formula::node)
}

/// No slope is rebuilt from the rounded result (`1 - y²`, `y + 1`), which cancels in the tails.
fn unary<'t>(
    function: Unary,
    x: Formula<'t>,
    y: Formula<'t>,
    g: Formula<'t>,
) -> Option<Formula<'t>> {
    use Unary::*;
    // Rounded once, so it keeps its digits next to ±1.
    let one_minus_square = || (-x).mul_add(x, 1.0);
    // Not from x², which would overflow long before a result underflows.
    let length = || x.constant(1.0).hypot(x);
    Some(match function {
        Sign | Floor | Ceil | Round | Trunc | ToWhole | FromWhole => return None,
        ToDouble | ToSingle | ToHalf | ToBrain => g,
        Negative => -g,
        Abs => g * x.sign(),
        Sqrt => g / (2.0 * y),
        Rsqrt => -g / (2.0 * x) * y,
        // Not y / 3x, which is 0 / 0 at 0; nor 1 / 3y², whose own slope is NaN at infinity.
        Cbrt => g / (3.0 * y) / y,
        Rcbrt => -g / (3.0 * x) * y,
        Exp => g * y,
        Exp2 => LN_2 * g * y,
        Expm1 => g * x.exp(),
        Log => g / x,
        Log2 => LOG2_E * g / x,
        Log10 => LOG10_E * g / x,
        Log1p => g / (x + 1.0),
        Sin => g * x.cos(),
        Cos => -g * x.sin(),
        Tan => g * y.mul_add(y, 1.0),
        Arcsin => g * one_minus_square().rsqrt(),
        Arccos => -g * one_minus_square().rsqrt(),
        Arctan => g / length() / length(),
        Sinh => g * x.cosh(),
        Cosh => g * x.sinh(),
        Tanh => g * x.sech2(),
        Sech2 => -2.0 * g * (y * x.tanh()),
        Arcsinh => g / length(),
        Arccosh => {
            let [below, above] = [x - 1.0, x + 1.0];
            g * (below.rsqrt() * above.rsqrt())
        }
        Arctanh => g / one_minus_square(),
        Erf => FRAC_2_SQRT_PI * g * x.gaussian(),
        Erfc => -FRAC_2_SQRT_PI * g * x.gaussian(),
        Erfinv => 1.0 / FRAC_2_SQRT_PI * g * (y * y).exp(),
        Erfcx(order) => g * x.apply(Erfcx(order + 1)),
        Ndtr => 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * g * (FRAC_1_SQRT_2 * x).gaussian(),
        Ndtri => quantile_slope(x, y, g),
        Sinc(order) => PI * g * x.apply(Sinc(order + 1)),
        I0e(order) => g * x.apply(I0e(order + 1)),
        I1e(order) => g * x.apply(I1e(order + 1)),
        Gaussian => -2.0 * g * (x.kept_finite() * y),
        Sigmoid => g * x.sigmoid_slope(),
        SigmoidSlope => -g * (y * x.half_tanh()),
        HalfTanh => 2.0 * g * x.sigmoid_slope(),
        Softplus => g * x.sigmoid(),
        LogSigmoid => g * (-x).sigmoid(),
        Silu => g * (x.sigmoid() + x.kept_finite() * x.sigmoid_slope()),
        Gelu => {
            let z = -FRAC_1_SQRT_2 * x;
            let tail = z.erfc();
            let density = (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * z.gaussian()).rounded();
            0.5 * g * (tail + x.kept_finite() * density)
        }
        Lgamma => g * x.apply(Polygamma(0)),
        Polygamma(order) => g * x.apply(Polygamma(order + 1)),
    })
}

/// `g` over the normal density at `y`, as Mills's ratio over the nearer tail of `p`. An exponential of
/// `y²` would magnify the rounding of `y` a thousand times.
fn quantile_slope<'t>(p: Formula<'t>, y: Formula<'t>, g: Formula<'t>) -> Formula<'t> {
    /// No finite quantile is this far out. Held here, an infinite one has an infinite slope.
    const FARTHEST: f64 = 40.0;
    let [half, p, y] = [g.constant(0.5), p, y].map(Formula::node);
    let is_low = g.with(|tape| tape.compare(Comparison::Less, p, half)).node();
    let tail = g.with(|tape| {
        let upper = tape.with_number(Binary::Sub, 1.0, p);
        tape.select(is_low, p, upper)
    });
    let distance = g.with(|tape| {
        let opposite = tape.unary(Unary::Negative, y);
        let distance = tape.select(is_low, opposite, y);
        tape.with_number(Binary::Minimum, FARTHEST, distance)
    });
    (0.5 * PI).sqrt() * g * (FRAC_1_SQRT_2 * distance).apply(Unary::Erfcx(0)) / tail
}

impl<'t> Rule<'t> {
    fn map(&self, map: Map) -> Option<Formula<'t>> {
        let &Rule { ref operands, side, y, g } = self;
        match map {
            Map::Unary(function) => unary(function, operands[0], y, g),
            Map::Binary(function) => self.binary(function),
            Map::MulAdd if side == 2 => Some(g),
            Map::MulAdd => Some(g * operands[1 - side]),
            Map::Select if side == 1 => Some(g.only_where(operands[0])),
            Map::Select => Some(g.except_where(operands[0])),
            Map::Compare(_) | Map::And | Map::Or | Map::Not => None,
        }
    }

    fn binary(&self, function: Binary) -> Option<Formula<'t>> {
        use Binary::*;
        let &Rule { ref operands, side, y, g } = self;
        let [a, b] = [operands[0], operands[1]];
        let is_first = side == 0;
        Some(match function {
            WholeAdd | WholeSub | WholeMul | WholeFloorDiv | WholeOrder => return None,
            Add => g,
            Sub if is_first => g,
            Sub => -g,
            Mul if is_first => g * b,
            Mul => g * a,
            Div if is_first => g / b,
            // Not a / b², which overflows first.
            Div => -g / b * y,
            Pow => return self.power(Partial::VALUE),
            Maximum if is_first => where_above(g, a, b),
            Maximum => where_above(g, b, a),
            Minimum if is_first => where_above(g, b, a),
            Minimum => where_above(g, a, b),
            Hypot if is_first => g * a.cosine(b),
            Hypot => g * b.cosine(a),
            Arctan2 if is_first => b.cosine(a) * (g / a.hypot(b)),
            Arctan2 => -a.cosine(b) * (g / a.hypot(b)),
            Logaddexp if is_first => g * a.gap(b).sigmoid(),
            Logaddexp => g * (-a.gap(b)).sigmoid(),
            Fmod if is_first => g,
            Fmod => -g * a.whole_quotient(b),
            Copysign if is_first => g * (a.sign() * b.sign_bit()),
            Copysign => return None,
        })
    }

    /// Raises one order of a `partial` of a power. The module `power` lowers it, edge cases and all.
    fn power(&self, partial: Partial) -> Option<Formula<'t>> {
        let &Rule { ref operands, side, g, .. } = self;
        let [base, exponent] = [operands[0], operands[1]];
        let is_constant_in_base =
            partial.exponent == 0 && exponent.as_constant() == Some(f64::from(partial.base));
        let raised = match side {
            0 if is_constant_in_base => return None,
            0 => Partial { base: partial.base + 1, ..partial },
            _ => Partial { exponent: partial.exponent + 1, ..partial },
        };
        Some(g * base.power_partial(exponent, raised))
    }

    /// The rule of `exp(exponent * log(base))`.
    fn smooth_power(&self) -> Formula<'t> {
        let &Rule { ref operands, side, y, g } = self;
        let [base, exponent] = [operands[0], operands[1]];
        if side == 0 { g / base * exponent * y } else { g * base.log() * y }
    }

    /// The rule of `a / hypot(a, b)`. It is in terms of the sine, because 1 - y² cancels.
    fn cosine(&self) -> Formula<'t> {
        let &Rule { ref operands, side, y, g } = self;
        let [a, b] = [operands[0], operands[1]];
        let sine = b.cosine(a);
        let length = a.hypot(b);
        if side == 0 { sine * sine * (g / length) } else { -sine * y * (g / length) }
    }
}

/// All of `g` where `high` is above `low`, and half where they tie.
fn where_above<'t>(g: Formula<'t>, high: Formula<'t>, low: Formula<'t>) -> Formula<'t> {
    let [half, one, high, low] = [g.constant(0.5), g.constant(1.0), high, low].map(Formula::node);
    let share = g.with(|tape| {
        let is_tie = tape.compare(Comparison::Equal, high, low);
        tape.select(is_tie, half, one)
    });
    (g * share).except_where(g.with(|tape| tape.compare(Comparison::Less, high, low)))
}

/// The rule of a `function` of the user's. Its first operand is its value.
/// An argument past the last partial has no slope.
fn custom(tape: &mut Tape, function: Function, side: usize, g: Id) -> Option<Id> {
    tape.lacked_partials |= !tape.partials.contains_key(&function);
    let partial = *tape.partials.get(&function)?.get(side - 1)?;
    Some(tape.times(g, partial))
}
