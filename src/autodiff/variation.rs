//! Finds the elements that stay fixed while targets move, so that a fixed zero can win over any factor.
//!
//! In `sqrt(d / l)` with `d = 0`, the quotient is 0 for every `l`. Its change is then exactly 0, and so
//! is the derivative, although the slope of `sqrt` there is infinite. A zero that can vary says nothing:
//! the slope of `cos(sqrt(x))` at 0 is 0 times infinity, and yet it is -0.5.
//!
//! Masks here are nodes of the tape, and a constant 0 or 1 where the graph alone decides them.

use rustc_hash::FxHashMap;

use super::tape::{Calculus, Tape, Targets};
use crate::flat::loops::{Binding, Looping, OpenLoop, Opened, SharedLoop, Wanted};
use crate::flat::{Folding, Id, Map, Move, Node, Op, Operands, Routine};
use crate::graph::{Binary, Comparison, Fold, Unary};

/// Past this many masks, all the targets of a reverse pass are taken to move at once. Until then each
/// step has masks for just the targets that it leads to, which can take a set of masks for each target.
const MOST_EXACT_MASKS: usize = 20_000;

/// What a careful tape knows of where its nodes vary.
#[derive(Default)]
pub struct Variation {
    /// The targets of the derivative that rules are being written for.
    moving: Targets,
    /// For a node and the moving targets that it depends on: where it may vary with them.
    masks: FxHashMap<(Id, Targets), Id>,
    /// For each jet: whose it is, and to which targets.
    jets: FxHashMap<Id, (Id, Targets)>,
    /// The masks of each open loop's carries that have no first and next value yet.
    unbound: FxHashMap<OpenLoop, Vec<CarriedMask>>,
    opened: FxHashMap<(SharedLoop<Calculus>, Operands), Opened>,
}

/// Where a carry varies with some targets. That is carried too.
struct CarriedMask {
    slot: Id,
    of: Id,
    moving: Targets,
}

impl Tape {
    /// Says that the rules to come are for a derivative to the targets `exact`, which are among `all`.
    pub fn set_moving(&mut self, exact: Targets, all: Targets) {
        if let Some(variation) = &mut self.variation {
            variation.moving = if variation.masks.len() < MOST_EXACT_MASKS { exact } else { all };
        }
    }

    /// Says that `jet` is a derivative of `y` to the moving targets, and so stays fixed where `y` does.
    pub fn note_jet(&mut self, jet: Id, y: Id) {
        if let Some(variation) = &mut self.variation {
            variation.jets.insert(jet, (y, variation.moving));
        }
    }

    /// Where a column of the matrices `x` holds more than fixed zeros.
    pub(super) fn nonzero_columns(&mut self, x: Id) -> Id {
        let counts = self.in_full(x, Tape::may_be_nonzero);
        let mut to = self.shape(x);
        let rows = to.len() - 2;
        to[rows] = 1;
        self.any_along(counts, &to)
    }

    /// Where the `mask` holds anywhere along the axes that the shape `to` folds.
    fn any_along(&mut self, mask: Id, to: &[usize]) -> Id {
        match self.as_constant(mask) {
            Some(everywhere) => self.constant(everywhere),
            None => self.reduce(Fold::Max, mask, to),
        }
    }

    /// Where either matmul of masks has a term in which both hold.
    pub(super) fn any_term(&mut self, first: [Id; 2], second: [Id; 2]) -> Id {
        let zero = self.constant(0.0);
        let [first, second] = [first, second].map(|[a, b]| {
            if self.holds_nowhere(a) || self.holds_nowhere(b) {
                return zero;
            }
            if self.holds_everywhere(a) && self.holds_everywhere(b) {
                return self.constant(1.0);
            }
            let count = self.matmul(a, b);
            self.compare(Comparison::NotEqual, count, zero)
        });
        self.either(first, second)
    }

    /// The `mask` of `x`, in the shape of `x`.
    pub(super) fn in_full(&mut self, x: Id, mask: fn(&mut Tape, Id) -> Id) -> Id {
        let mask = mask(self, x);
        let shape = self.shape(x);
        self.broadcast(mask, &shape)
    }

    /// Where `x` is no fixed zero.
    pub(super) fn may_be_nonzero(&mut self, x: Id) -> Id {
        self.varies_or(x, |tape| match tape.as_constant(x) {
            Some(number) => tape.constant(f64::from(number != 0.0)),
            None => tape.calculus(Calculus::Nonzero, &[x]),
        })
    }

    /// Where `x` is no fixed infinity.
    pub(super) fn may_be_finite(&mut self, x: Id) -> Id {
        self.varies_or(x, |tape| {
            let magnitude = tape.unary(Unary::Abs, x);
            let infinity = tape.constant(f64::INFINITY);
            tape.compare(Comparison::NotEqual, magnitude, infinity)
        })
    }

    fn varies_or(&mut self, x: Id, other: impl FnOnce(&mut Tape) -> Id) -> Id {
        let varies = self.varies(x);
        if self.holds_everywhere(varies) {
            return varies;
        }
        let other = other(self);
        self.either(varies, other)
    }

    /// Where `x` may vary with the moving targets. The mask broadcasts to the shape of `x`.
    fn varies(&mut self, x: Id) -> Id {
        let mut open = vec![x];
        loop {
            let next = open[open.len() - 1];
            let mask = match self.known_variation(next) {
                Some(mask) => mask,
                None => {
                    let waiting = open.len();
                    let operands = Operands::from_slice(self.differentiable_operands(next));
                    for operand in operands.into_iter().chain(self.differentiated_by_moving(next)) {
                        open.extend(self.known_variation(operand).is_none().then_some(operand));
                    }
                    if open.len() > waiting {
                        continue;
                    }
                    self.learn_variation(next)
                }
            };
            open.pop();
            if open.is_empty() {
                return mask;
            }
        }
    }

    pub(super) fn moving_in(&mut self, x: Id) -> Targets {
        self.targets_of(x) & self.variation.as_ref().map_or(0, |variation| variation.moving)
    }

    fn known_variation(&mut self, x: Id) -> Option<Id> {
        let moving = self.moving_in(x);
        if moving == 0 || self.as_target(x) & moving != 0 {
            return Some(self.constant(f64::from(moving != 0)));
        }
        self.variation.as_ref()?.masks.get(&(x, moving)).copied()
    }

    /// Finds and keeps the mask of `y`, once those of its operands are known.
    fn learn_variation(&mut self, y: Id) -> Id {
        let mask = self.variation_of(y);
        let key = (y, self.moving_in(y));
        if let Some(variation) = &mut self.variation {
            variation.masks.insert(key, mask);
        }
        mask
    }

    fn variation_of(&mut self, y: Id) -> Id {
        use {Binary::*, Calculus::*};
        let Node { op, operands: x, shape, .. } = self[y].clone();
        match op {
            Op::Map(Map::Binary(Add | Hypot)) => self.unless_absorbed(y, &[Tape::may_be_finite]),
            Op::Map(Map::Binary(Sub)) => {
                let varies = self.unless_absorbed(y, &[Tape::may_be_finite]);
                let cancels = self.stay_equal([x[0], x[1]], &shape);
                let differs = self.not(cancels);
                self.both(varies, differs)
            }
            Op::Map(Map::Binary(Mul | Div | Pow)) => {
                self.unless_absorbed(y, &[Tape::may_be_finite, Tape::may_be_nonzero])
            }
            Op::Calculus(Times | Over) => self.unless_absorbed(y, &[Tape::may_be_nonzero]),
            Op::Map(Map::Binary(Maximum)) => self.unless_outdone([x[0], x[1]], [x[0], x[1]]),
            Op::Map(Map::Binary(Minimum)) => self.unless_outdone([x[0], x[1]], [x[1], x[0]]),
            Op::Map(Map::Select) => {
                let [yes, no] = [x[1], x[2]].map(|branch| self.varies(branch));
                self.select(x[0], yes, no)
            }
            Op::Calculus(Jet(_)) => {
                let varies = self.varies(x[0]);
                let Some(whose) = self.differentiated_by_moving(y) else { return varies };
                let source_varies = self.varies(whose);
                self.both(varies, source_varies)
            }
            Op::Calculus(Gate) => {
                let varies = self.varies(x[1]);
                self.both(x[0], varies)
            }
            Op::Leaf(_)
            | Op::Map(Map::Unary(_) | Map::Binary(Arctan2 | Logaddexp) | Map::MulAdd)
            | Op::Map(Map::Binary(Fmod | Copysign))
            | Op::Map(Map::Binary(WholeAdd | WholeSub | WholeMul | WholeFloorDiv | WholeOrder))
            | Op::Map(Map::Compare(_) | Map::And | Map::Or | Map::Not)
            | Op::Calculus(Target(_) | Stop | Alias | Custom(_) | Plus)
            | Op::Calculus(Power(_) | SmoothPower | Cosine | Nonzero) => {
                self.unless_absorbed(y, &[])
            }
            Op::Fold(Folding::Reduce(_)) => {
                let varies = self.in_full(x[0], Tape::varies);
                self.any_along(varies, &shape)
            }
            Op::Routine(routine) => self.routine_variation(routine, y),
            Op::Loop(Looping::Slot(slot)) => self.slot_variation(slot.owner, y),
            Op::Loop(Looping::Result(of, result)) => {
                let (open, wanted) = self.opened_result((of, x), result);
                let varies = self.in_full(wanted.value(), Tape::varies);
                match self.as_constant(varies) {
                    Some(everywhere) => self.constant(everywhere),
                    None => self.close_loop(open, &[wanted.of(varies)])[0],
                }
            }
            Op::Move(_) | Op::Fold(Folding::Scatter { .. }) => {
                let mut operands = x;
                for side in self[y].differentiable() {
                    operands[side] = self.in_full(operands[side], Tape::varies);
                }
                let is_uniform = matches!(op, Op::Move(Move::Take { .. }))
                    && self.as_constant(operands[0]).is_some();
                if is_uniform { self.constant(1.0) } else { self.apply(op, &operands, &shape) }
            }
            Op::Matmul => {
                let [a, b] = [x[0], x[1]].map(|factor| self.in_full(factor, Tape::varies));
                let [in_a, in_b] =
                    [x[0], x[1]].map(|factor| self.in_full(factor, Tape::may_be_nonzero));
                self.any_term([a, in_b], [in_a, b])
            }
        }
    }

    /// A loop is opened once for all its results, or nested ones would cost a power of their number.
    fn opened_result(
        &mut self,
        run: (SharedLoop<Calculus>, Operands),
        result: usize,
    ) -> (OpenLoop, Wanted) {
        let known = self.variation.as_mut().and_then(|variation| variation.opened.remove(&run));
        let opened = known.unwrap_or_else(|| self.open_loop(&run.0, &run.1));
        let found = (opened.open, opened.result(result));
        if let Some(variation) = &mut self.variation {
            variation.opened.insert(run, opened);
        }
        found
    }

    fn slot_variation(&mut self, open: OpenLoop, y: Id) -> Id {
        if let Some(Binding::Row(array)) = self.binding(open, y) {
            let varies = self.in_full(array, Tape::varies);
            return self.row(open, varies);
        }
        let zero = self.constant(0.0);
        let (dtype, shape) = (self.stored_type(zero), self.shape(y));
        let slot = self.slot(open, dtype, &shape, &[]);
        if let Some(variation) = &mut self.variation {
            let mask = CarriedMask { slot, of: y, moving: variation.moving };
            variation.unbound.entry(open).or_default().push(mask);
        }
        slot
    }

    /// Gives the masks of the carries of a loop their first and their next values.
    pub(super) fn bind_masks(&mut self, open: OpenLoop) {
        let Some(moving) = self.variation.as_ref().map(|variation| variation.moving) else {
            return;
        };
        let unbound = |tape: &mut Tape| tape.variation.as_mut()?.unbound.get_mut(&open)?.pop();
        while let Some(mask) = unbound(self) {
            if let Some(Binding::Carry { first, next }) = self.binding(open, mask.of) {
                self.set_moving(mask.moving, mask.moving);
                let [first, next] = [first, next].map(|value| self.varies(value));
                self.bind(open, mask.slot, Binding::Carry { first, next });
            }
        }
        self.set_moving(moving, moving);
    }

    /// A running sum varies from its first varying term on, and a matrix where any element of an operand does.
    /// The solution for fixed zeros stays 0.
    fn routine_variation(&mut self, routine: Routine, y: Id) -> Id {
        let mut to = self.shape(y);
        let mut some_varies = self.constant(0.0);
        for operand in Operands::from_slice(self.differentiable_operands(y)) {
            let varies = self.in_full(operand, Tape::varies);
            let spread = if let Some(everywhere) = self.as_constant(varies) {
                self.constant(everywhere)
            } else if let Routine::Cumsum { .. } = routine {
                self.routine(routine, &[varies], &to)
            } else {
                routine.core(to.len()).for_each(|axis| to[axis] = 1);
                self.reduce(Fold::Max, varies, &to)
            };
            some_varies = self.either(some_varies, spread);
        }
        let Routine::Solve { .. } = routine else { return some_varies };
        let counts = self.nonzero_columns(self[y].operands[1]);
        self.both(some_varies, counts)
    }

    /// Whose `jet` this is, if it is to moving targets alone.
    fn differentiated_by_moving(&mut self, jet: Id) -> Option<Id> {
        let &(y, targets) = self.variation.as_ref()?.jets.get(&jet)?;
        (targets & !self.moving_in(jet) == 0).then_some(y)
    }

    /// Where some operand of `y` varies, and none decides the result alone by failing one of the `tests`.
    fn unless_absorbed(&mut self, y: Id, tests: &[fn(&mut Tape, Id) -> Id]) -> Id {
        let mut some_varies = self.constant(0.0);
        let mut none_absorbs = self.constant(1.0);
        for operand in Operands::from_slice(self.differentiable_operands(y)) {
            let varies = self.varies(operand);
            some_varies = self.either(some_varies, varies);
            for test in tests {
                let passes = test(self, operand);
                none_absorbs = self.both(none_absorbs, passes);
            }
        }
        self.both(some_varies, none_absorbs)
    }

    /// Where an extreme of `a` and `b` varies. It is `b` where `low < high`, and `a` where `high < low`.
    fn unless_outdone(&mut self, [a, b]: [Id; 2], [low, high]: [Id; 2]) -> Id {
        let [a, b] = [(a, low, high), (b, high, low)].map(|(operand, low, high)| {
            let is_outdone = self.compare(Comparison::Less, low, high);
            let counts = self.not(is_outdone);
            let varies = self.varies(operand);
            self.both(counts, varies)
        });
        self.either(a, b)
    }

    pub(super) fn holds_everywhere(&self, mask: Id) -> bool {
        self.as_constant(mask).is_some_and(|number| number != 0.0)
    }

    fn holds_nowhere(&self, mask: Id) -> bool {
        self.as_constant(mask) == Some(0.0)
    }

    pub(super) fn both(&mut self, a: Id, b: Id) -> Id {
        if self.holds_everywhere(a) || self.holds_nowhere(b) || a == b {
            b
        } else if self.holds_everywhere(b) || self.holds_nowhere(a) {
            a
        } else {
            self.map(Map::And, &[a, b])
        }
    }

    fn either(&mut self, a: Id, b: Id) -> Id {
        if self.holds_nowhere(a) || self.holds_everywhere(b) || a == b {
            b
        } else if self.holds_nowhere(b) || self.holds_everywhere(a) {
            a
        } else {
            self.map(Map::Or, &[a, b])
        }
    }
}
