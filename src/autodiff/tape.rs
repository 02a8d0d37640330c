//! The graph that differentiation works on, which knows the targets that each node may depend on.

use std::ops::{Deref, DerefMut, Range};

use rustc_hash::FxHashMap;

use super::agenda::Agenda;
use super::care::Care;
use super::mixing::Dependences;
use super::variation::Variation;
use crate::cancel;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::flat::loops::Loop;
use crate::flat::{
    Builder, Extension, Folding, Id, Map, Move, Node, Op, Operands, Routine, Typing,
};
use crate::graph::{Binary, NodeId, Unary};
use crate::limits;
use crate::shape;

/// The operations that exist only until [`finish`](super::finish) has run. All are pointwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Calculus {
    /// Equals its operand, but is numbered, so that merging equal nodes cannot change a gradient.
    Target(u32),
    /// Equals its operand, and passes no derivative.
    Stop,
    /// Equals its operand, which is the expansion of the jet with this number.
    Jet(u32),
    /// `[value, proxy]`: equals `value`, and is differentiated as `proxy`.
    Alias,
    /// `[value, arguments...]`: this function of the user's.
    Custom(Function),
    /// `[mask, g]`: `g` where the mask holds. Elsewhere 0, and so are the products of rules with it.
    Gate,
    /// A product inside a rule. Unlike the user's, it lets gates and constant factors move outwards.
    /// On a careful tape it may have a third operand, a mask outside which it is 0.
    Times,
    /// A quotient inside a rule, with a mask as for `Times`.
    Over,
    /// A sum inside a rule.
    Plus,
    /// `[x, y]`: this partial of `x**y`.
    Power(Partial),
    /// `x**y`, differentiated as `exp(y log x)`.
    SmoothPower,
    /// `[x, y]`: `x / hypot(x, y)`.
    Cosine,
    /// The mask of where its operand is not 0, before that is rounded into the range of numbers.
    Nonzero,
}

/// A function that has its own partials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// The node of the source that calls it.
    pub written: NodeId,
    /// Each `vmap` around that makes another.
    copy: u32,
}

impl From<NodeId> for Function {
    fn from(written: NodeId) -> Function {
        Function { written, copy: 0 }
    }
}

/// How often a power has been differentiated in its base and in its exponent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partial {
    pub base: u32,
    pub exponent: u32,
}

impl Partial {
    /// The power itself.
    pub const VALUE: Partial = Partial { base: 0, exponent: 0 };
}

impl Extension for Calculus {
    fn is_label(&self) -> bool {
        matches!(self, Calculus::Target(_) | Calculus::Stop | Calculus::Jet(_))
    }

    /// They stand for the derivatives of one step, which have all been taken.
    fn ends_with_its_loop(&self) -> bool {
        matches!(self, Calculus::Target(_) | Calculus::Jet(_))
    }
}

impl Node<Calculus> {
    /// The positions of the operands that a derivative can come from.
    pub fn differentiable(&self) -> Range<usize> {
        use Calculus::*;
        use Unary::{Ceil, Floor, FromWhole, Round, Sign, ToWhole, Trunc};
        let count = self.operands.len();
        match self.op {
            Op::Leaf(_)
            | Op::Map(Map::Unary(Sign | Floor | Ceil | Round | Trunc | ToWhole | FromWhole))
            | Op::Map(Map::Compare(_) | Map::And | Map::Or | Map::Not)
            | Op::Calculus(Stop | Nonzero) => 0..0,
            Op::Map(Map::Binary(function)) if function.is_whole() => 0..0,
            Op::Routine(Routine::Cumsum { .. } | Routine::Cholesky) => 0..1,
            Op::Routine(Routine::Solve { .. }) => 1..count,
            Op::Routine(
                Routine::Argsort { .. } | Routine::Search { .. } | Routine::Check { .. },
            )
            | Op::Routine(Routine::Chain { .. } | Routine::SumChains | Routine::Lu) => 0..0,
            Op::Loop(_) if self.dtype.is_whole() => 0..0,
            Op::Calculus(Times | Over) => 0..2,
            Op::Map(Map::Select) | Op::Calculus(Alias | Custom(_) | Gate) => 1..count,
            Op::Move(Move::Take { .. }) | Op::Fold(Folding::Scatter { .. }) => 0..1,
            Op::Map(Map::Unary(_) | Map::Binary(_) | Map::MulAdd)
            | Op::Move(Move::View(_) | Move::Embed(_) | Move::Reshape | Move::Concat { .. })
            | Op::Fold(Folding::Reduce(_))
            | Op::Matmul
            | Op::Loop(_)
            | Op::Calculus(Target(_) | Jet(_) | Plus)
            | Op::Calculus(Power(_) | SmoothPower | Cosine) => 0..count,
        }
    }

    /// The same, without the operands of a loop that only its other results need.
    pub fn differentiated(&self) -> impl Iterator<Item = usize> + Clone {
        let needs = self.as_result().map(|(of, result)| of.sources([result], Node::differentiable));
        self.differentiable().filter(move |&side| needs.as_ref().is_none_or(|needs| needs[side]))
    }
}

/// A set of targets that may hold others by mistake: target `n` is bit `n % 64`.
pub type Targets = u64;

pub struct Tape {
    builder: Builder<Calculus>,
    /// For each node so far asked about, the targets that it may have a derivative to.
    targets: Vec<Targets>,
    /// The first partials of each of the user's functions.
    pub partials: FxHashMap<Function, Operands>,
    /// A rule needed the partials of a function before they were given.
    pub lacked_partials: bool,
    pub most_nodes: usize,
    /// If it is the body of a closed loop: how many of its inputs are carries.
    pub carried: Option<usize>,
    /// No target, and no copy of a function, has a greater number.
    last_number: u32,
    boundaries: u32,
    pub(super) dependences: Dependences,
    /// Only a careful tape has it.
    pub(super) variation: Option<Variation>,
}

impl Deref for Tape {
    type Target = Builder<Calculus>;

    fn deref(&self) -> &Self::Target {
        &self.builder
    }
}

impl DerefMut for Tape {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl Tape {
    /// `targets` counts the numbers that the program's own targets have taken.
    pub fn new(typing: Typing, care: Care, targets: u32) -> Tape {
        Tape {
            builder: Builder::new(typing),
            targets: Vec::new(),
            partials: FxHashMap::default(),
            lacked_partials: false,
            most_nodes: limits::NODES,
            carried: None,
            last_number: targets,
            boundaries: 0,
            dependences: Dependences::default(),
            variation: (care != Care::Fast).then(Variation::default),
        }
    }

    /// The body of a loop, only to be read.
    pub fn of_body(of: &Loop<Calculus>) -> Tape {
        let mut tape = Tape::new(of.body.typing.clone(), Care::Fast, 0);
        tape.nodes.clone_from(&of.body.nodes);
        Tape { carried: Some(of.carried), ..tape }
    }

    /// Fails if the tape is too large, or the call is cancelled.
    pub fn check_size(&self) -> Result<()> {
        if self.nodes.len() > self.most_nodes {
            return Err(too_large());
        }
        cancel::after_nodes(4)
    }

    /// A target that equals `x`, and that the program does not name.
    pub fn new_target(&mut self, x: Id) -> Id {
        self.last_number += 1;
        let target = Calculus::Target(self.last_number);
        self.label(target, x)
    }

    /// The same for one that no jet moves. All such share one bit, and so are seldom taken for another.
    pub fn new_boundary(&mut self, x: Id) -> Id {
        self.boundaries += 1;
        let target = Calculus::Target(u32::MAX - self.boundaries * Targets::BITS);
        self.label(target, x)
    }

    /// A copy of `function` that has no partials yet.
    pub fn new_function(&mut self, function: Function) -> Function {
        self.last_number += 1;
        Function { copy: self.last_number, ..function }
    }

    pub fn differentiable_operands(&self, id: Id) -> &[Id] {
        let node = &self[id];
        &node.operands[node.differentiable()]
    }

    /// The set that holds just this node, if it is a target.
    pub fn as_target(&self, id: Id) -> Targets {
        let Op::Calculus(Calculus::Target(number)) = self[id].op else { return 0 };
        1 << (number % Targets::BITS)
    }

    pub fn as_targets(&self, ids: &[Id]) -> Targets {
        ids.iter().fold(0, |all, &id| all | self.as_target(id))
    }

    /// The nodes that may lie between the targets and the results, sorted.
    pub fn cone(&mut self, results: impl IntoIterator<Item = Id>, targets: &[Id]) -> Vec<Id> {
        let wanted = self.as_targets(targets);
        let first = targets.iter().min().copied().unwrap_or(Id(0));
        self.walk(results, |tape, id| id >= first && tape.targets_of(id) & wanted != 0)
    }

    /// The nodes that `enters` accepts and that derivatives of the results reach through such nodes, sorted.
    pub fn walk(
        &mut self,
        results: impl IntoIterator<Item = Id>,
        mut enters: impl FnMut(&mut Tape, Id) -> bool,
    ) -> Vec<Id> {
        let mut open = Agenda::default();
        results.into_iter().for_each(|id| open.add(id));
        let mut entered = Vec::new();
        while let Some(id) = open.take_latest() {
            if enters(self, id) {
                entered.push(id);
                self.differentiable_operands(id).iter().for_each(|&operand| open.add(operand));
            }
        }
        entered.reverse();
        entered
    }

    /// Whether every way from `outer` to `y` that passes a derivative goes through `inner`.
    pub fn depends_only_through(&mut self, y: Id, inner: Id, outer: Id) -> bool {
        !self.walk([y], |tape, id| id != inner && tape.may_depend(id, outer)).contains(&outer)
    }

    pub fn targets_of(&mut self, id: Id) -> Targets {
        for next in (self.targets.len() as u32..=id.0).map(Id) {
            let inherited =
                self.differentiable_operands(next).iter().map(|id| self.targets[id.index()]);
            let targets = inherited.fold(self.as_target(next), |all, some| all | some);
            self.targets.push(targets);
        }
        self.targets[id.index()]
    }

    /// False only where `id` has no derivative to `target`.
    pub fn may_depend(&mut self, id: Id, target: Id) -> bool {
        id >= target && self.targets_of(id) & self.as_target(target) != 0
    }

    pub fn calculus(&mut self, op: Calculus, operands: &[Id]) -> Id {
        self.pointwise(Op::Calculus(op), operands)
    }

    pub fn alias(&mut self, value: Id, proxy: Id) -> Id {
        match self.targets_of(proxy) {
            0 => {
                let shape = shape::broadcast(&self[value].shape, &self[proxy].shape);
                shape.map_or(value, |shape| self.broadcast(value, &shape))
            }
            _ => self.calculus(Calculus::Alias, &[value, proxy]),
        }
    }

    pub fn gate(&mut self, mask: Id, g: Id) -> Id {
        self.calculus(Calculus::Gate, &[mask, g])
    }

    pub fn times(&mut self, a: Id, b: Id) -> Id {
        if self.as_constant(a) == Some(1.0) || self.as_constant(b) == Some(1.0) {
            return self.binary(Binary::Mul, a, b);
        }
        let mut operands = Operands::from_slice(&[a.min(b), a.max(b)]);
        operands.extend(self.product_mask(a, b));
        self.calculus(Calculus::Times, &operands)
    }

    pub fn scaled(&mut self, factor: f64, g: Id) -> Id {
        let factor = self.constant(factor);
        self.times(factor, g)
    }

    pub fn over(&mut self, g: Id, divisor: Id) -> Id {
        let mut operands = Operands::from_slice(&[g, divisor]);
        operands.extend(self.quotient_mask(g, divisor));
        self.calculus(Calculus::Over, &operands)
    }

    pub fn sum(&mut self, a: Id, b: Id) -> Id {
        self.calculus(Calculus::Plus, &[a.min(b), a.max(b)])
    }

    /// A sum in which `None` is a structural zero.
    pub fn plus(&mut self, a: Option<Id>, b: Option<Id>) -> Option<Id> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.sum(a, b)),
            _ => a.or(b),
        }
    }
}

pub fn too_large() -> Error {
    let message = format!("the differentiated graph is past the limit of {} nodes", limits::NODES);
    Error::new(ErrorKind::Limit, message).help("lower the order, or split the program")
}
