//! Builds flat graphs, merging equal nodes and making only those simplifications that are exact.
//!
//! Callers have checked that the shapes fit. `rearrange` builds the nodes that are not pointwise.

use std::convert::Infallible;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::smallvec;

use super::loops::Bindings;
use super::{
    Extension, Folding, Id, Leaf, Map, Move, Node, Number, Op, Operands, Origin, Reading, Role,
    Routine, Typing,
};
use crate::element::ElementType;
use crate::graph::{Binary, Comparison, NodeId, Unary};
use crate::shape::{self, Shape};

/// The nodes that share a table of their users.
const RUN: usize = 256;

pub struct Builder<X = Infallible> {
    pub typing: Typing,
    pub nodes: Vec<Node<X>>,
    /// Given to each new node.
    pub origin: Origin,
    /// The nodes by their hash; one that collides takes the next free number. The users of each run of
    /// nodes have a table of their own, since each look in one large table would be a cache miss.
    by_hash: Vec<FxHashMap<u32, Id>>,
    pub(super) open_loops: Vec<Bindings>,
}

impl<X> std::ops::Index<Id> for Builder<X> {
    type Output = Node<X>;

    fn index(&self, id: Id) -> &Node<X> {
        &self.nodes[id.index()]
    }
}

impl<X: Extension> Builder<X> {
    pub fn new(typing: Typing) -> Self {
        let origin = Origin { node: NodeId(0), derivative: None };
        Builder { typing, nodes: Vec::new(), origin, by_hash: Vec::new(), open_loops: Vec::new() }
    }

    pub fn shape(&self, id: Id) -> Shape {
        Shape::from_slice(&self[id].shape)
    }

    /// Adds a node as it is, unless it is empty or there is an equal one.
    pub fn node(&mut self, op: Op<X>, operands: Operands, shape: Shape) -> Id {
        if shape.contains(&0) && !op.is_leaf() {
            return self.full(0.0, &shape);
        }
        let id = Id(self.nodes.len() as u32);
        if let Some(equal) = self.find_or_enter(id, &op, &operands, &shape) {
            return equal;
        }
        let dtype = self.typing.dtype(&op, operands.iter().map(|&id| self[id].dtype));
        self.nodes.push(Node { op, operands, dtype, shape, origin: self.origin });
        id
    }

    /// The node with these parts. If there is none, it is entered as `new`.
    fn find_or_enter(
        &mut self,
        new: Id,
        op: &Op<X>,
        operands: &[Id],
        shape: &[usize],
    ) -> Option<Id> {
        let is_equal = |id: Id| {
            let node = &self.nodes[id.index()];
            node.operands.iter().eq(operands)
                && node.op == *op
                && shape::is_same(&node.shape, shape)
        };
        let run = operands.iter().max().map_or(0, |latest| latest.index() / RUN);
        if run >= self.by_hash.len() {
            self.by_hash.resize_with(run + 1, FxHashMap::default);
        }
        let mut hash = FxBuildHasher.hash_one((op, operands, shape)) as u32;
        loop {
            let id = *self.by_hash[run].entry(hash).or_insert(new);
            if id == new || is_equal(id) {
                return (id != new).then_some(id);
            }
            hash = hash.wrapping_add(1);
        }
    }

    /// The operation `op` of shape `shape` on new operands, with all simplifications.
    pub fn apply(&mut self, op: Op<X>, operands: &[Id], shape: &[usize]) -> Id {
        match op {
            Op::Map(_) | Op::Calculus(_) => self.pointwise(op, operands),
            Op::Move(Move::View(picks)) => self.view(operands[0], picks, shape),
            Op::Move(Move::Embed(picks)) => self.embed(operands[0], picks, shape),
            Op::Move(Move::Reshape) => self.reshape(operands[0], shape),
            Op::Move(Move::Concat { axis }) => self.concat(operands, axis),
            Op::Fold(Folding::Reduce(fold)) => self.reduce(fold, operands[0], shape),
            Op::Matmul => self.matmul(operands[0], operands[1]),
            Op::Leaf(_)
            | Op::Move(Move::Take { .. })
            | Op::Fold(Folding::Scatter { .. })
            | Op::Routine(_)
            | Op::Loop(_) => self.node(op, operands.into(), shape.into()),
        }
    }

    /// One more input, which holds a type that kernels compute in.
    pub fn add_input(&mut self, element: ElementType, shape: &[usize]) -> Id {
        let input = self.typing.inputs.len();
        self.typing.inputs = self.typing.inputs.iter().copied().chain([element]).collect();
        let reading = Reading { input, is_wide: element != self.typing.float.element() };
        self.node(Op::Leaf(Leaf::Input(reading)), smallvec![], shape.into())
    }

    /// A node that equals `x` and has its whole shape, so that it stands for each element apart.
    pub fn label(&mut self, label: X, x: Id) -> Id {
        self.node(Op::Calculus(label), smallvec![x], self.shape(x))
    }

    pub fn full(&mut self, value: f64, shape: &[usize]) -> Id {
        self.node(Op::Leaf(Leaf::Constant(Number::new(value))), smallvec![], shape.into())
    }

    pub fn constant(&mut self, value: f64) -> Id {
        self.full(value, &[])
    }

    pub fn parameter(&mut self, value: f64) -> Id {
        self.node(Op::Leaf(Leaf::Parameter(Number::new(value))), smallvec![], smallvec![])
    }

    /// 0, 1, 2, … along `axis` of an array of this `rank`, whose other axes have extent 1.
    pub fn positions(&mut self, count: usize, axis: usize, rank: usize) -> Id {
        let mut to = Shape::from_elem(1, rank);
        to[axis] = count;
        if count <= 1 {
            return self.full(0.0, &to);
        }
        let line = self.node(Op::Leaf(Leaf::Positions), smallvec![], smallvec![count]);
        self.reshape(line, &to)
    }

    /// An array of these `numbers`, in row-major order.
    pub fn table(&mut self, numbers: Arc<[Number]>, shape: &[usize]) -> Id {
        match *numbers {
            [] => self.full(0.0, shape),
            [only] => self.full(only.get(), shape),
            _ => self.node(Op::Leaf(Leaf::Table(numbers)), smallvec![], shape.into()),
        }
    }

    pub fn routine(&mut self, routine: Routine, operands: &[Id], shape: &[usize]) -> Id {
        self.node(Op::Routine(routine), operands.into(), shape.into())
    }

    pub fn as_constant(&self, id: Id) -> Option<f64> {
        let Op::Leaf(Leaf::Constant(number)) = self[id].op else { return None };
        Some(number.get())
    }

    /// A constant or a parameter in another shape.
    pub(super) fn refill(&mut self, id: Id, shape: &[usize]) -> Option<Id> {
        self[id].op.filling()?;
        Some(if shape.contains(&0) {
            self.full(0.0, shape)
        } else {
            self.node(self[id].op.clone(), smallvec![], shape.into())
        })
    }

    pub fn map(&mut self, map: Map, operands: &[Id]) -> Id {
        self.pointwise(Op::Map(map), operands)
    }

    pub fn unary(&mut self, function: Unary, x: Id) -> Id {
        self.map(Map::Unary(function), &[x])
    }

    pub fn binary(&mut self, function: Binary, a: Id, b: Id) -> Id {
        self.map(Map::Binary(function), &[a, b])
    }

    /// `function(number, x)`.
    pub fn with_number(&mut self, function: Binary, number: f64, x: Id) -> Id {
        let number = self.constant(number);
        self.binary(function, number, x)
    }

    pub fn compare(&mut self, comparison: Comparison, a: Id, b: Id) -> Id {
        self.map(Map::Compare(comparison), &[a, b])
    }

    pub fn select(&mut self, mask: Id, a: Id, b: Id) -> Id {
        self.map(Map::Select, &[mask, a, b])
    }

    pub fn not(&mut self, mask: Id) -> Id {
        self.map(Map::Not, &[mask])
    }

    /// The mask of where `x` is finite.
    pub fn is_finite(&mut self, x: Id) -> Id {
        let magnitude = self.unary(Unary::Abs, x);
        let infinity = self.constant(f64::INFINITY);
        self.compare(Comparison::Less, magnitude, infinity)
    }

    /// `value`, but 0 where `a` equals `b`.
    pub fn zero_where_equal(&mut self, a: Id, b: Id, value: Id) -> Id {
        let zero = self.constant(0.0);
        let is_equal = self.compare(Comparison::Equal, a, b);
        self.select(is_equal, zero, value)
    }

    fn common_shape(&self, operands: &[Id]) -> Shape {
        let mut shapes = operands.iter().map(|&id| &*self[id].shape);
        let mut common = Shape::from_slice(shapes.next().unwrap_or_default());
        for shape in shapes {
            if !shape::ends_with(&common, shape) {
                common = shape::broadcast(&common, shape).unwrap_or(common);
            }
        }
        common
    }

    /// Applies `op` at the smallest shape that holds its distinct results, and broadcasts those.
    pub fn pointwise(&mut self, op: Op<X>, operands: &[Id]) -> Id {
        let shape = self.common_shape(operands);
        if shape.contains(&0) {
            return self.full(0.0, &shape);
        }
        let mut operands: Operands = operands.iter().map(|&id| self.unbroadcast(id)).collect();
        let mut narrow = None;
        if let Op::Map(map) = op {
            self.test_wide_masks(&op, &mut operands);
            if map.commutes() {
                operands.sort_unstable();
            } else if map == Map::MulAdd {
                operands[..2].sort_unstable();
            }
            narrow = self.evaluate(map, &operands).or_else(|| self.simplify(map, &operands));
        }
        let narrow = narrow.unwrap_or_else(|| {
            let shape = self.common_shape(&operands);
            self.node(op, operands, shape)
        });
        self.broadcast(narrow, &shape)
    }

    /// An f64 that stands for a mask is compared with 0 in f64, since f32 may round it to that.
    fn test_wide_masks(&mut self, op: &Op<X>, operands: &mut [Id]) {
        for (side, x) in operands.iter_mut().enumerate() {
            if op.role(side) == Role::Mask && self.float_of(*x) != self.typing.float {
                let zero = self.constant(0.0);
                *x = self.compare(Comparison::NotEqual, *x, zero);
            }
        }
    }

    /// Applies `op` at the whole shape of its operands, though they may repeat along some axes.
    pub fn pointwise_in_full(&mut self, op: X, operands: &[Id]) -> Id {
        let shape = self.common_shape(operands);
        if shape.contains(&0) {
            return self.full(0.0, &shape);
        }
        self.node(Op::Calculus(op), operands.into(), shape)
    }

    /// The smallest value that broadcasts to this one.
    pub fn unbroadcast(&mut self, id: Id) -> Id {
        if let Some(number) = self.refill(id, &[]) {
            return number;
        }
        let Node { op: Op::Move(Move::View(picks)), operands, shape, .. } = &self[id] else {
            return id;
        };
        let operand = operands[0];
        let narrow = shape::picked(picks, shape);
        let viewed = &self[operand].shape;
        if shape::ends_with(&narrow, viewed) && *picks == shape::aligned(viewed, narrow.len()) {
            return operand;
        }
        self.node(Op::Move(Move::View(picks.clone())), smallvec![operand], narrow)
    }

    /// Evaluates `map` now if its operands are constants or parameters.
    fn evaluate(&mut self, map: Map, operands: &[Id]) -> Option<Id> {
        let mut x = [0.0; 3];
        for (value, &id) in x.iter_mut().zip(operands) {
            *value = self[id].op.filling()?;
        }
        // A selection by a constant is one of its operands, which may be a constant beside a parameter.
        let is_chosen = map == Map::Select && self.as_constant(operands[0]).is_some();
        let value = map.of_numbers(x).filter(|_| !is_chosen)?;
        let is_constant = operands.iter().all(|&id| self.as_constant(id).is_some());
        Some(if is_constant { self.constant(value) } else { self.parameter(value) })
    }

    fn negated(&self, id: Id) -> Option<Id> {
        (self[id].op == Op::unary(Unary::Negative)).then(|| self[id].operands[0])
    }

    /// Identities that hold for every operand, infinities, NaN and signed zeros included.
    fn simplify(&mut self, map: Map, operands: &[Id]) -> Option<Id> {
        match (map, operands) {
            (Map::Unary(Unary::Negative), &[x]) => self.negated(x),
            (Map::Binary(Binary::Mul), &[a, b]) => {
                self.unit_factor(a, b).or_else(|| self.unit_factor(b, a))
            }
            (Map::Binary(Binary::Div), &[a, b]) => self.unit_factor(b, a),
            (Map::Binary(Binary::Add), &[a, b]) => {
                let (kept, taken) =
                    self.negated(b).map(|b| (a, b)).or(self.negated(a).map(|a| (b, a)))?;
                Some(self.binary(Binary::Sub, kept, taken))
            }
            (Map::Binary(Binary::Sub), &[a, b]) => {
                self.negated(b).map(|b| self.binary(Binary::Add, a, b))
            }
            (Map::MulAdd, &[a, b, c]) => {
                let product = self.unit_factor(a, b).or_else(|| self.unit_factor(b, a))?;
                Some(self.binary(Binary::Add, product, c))
            }
            (Map::Select, &[_, a, b]) if a == b => Some(a),
            (Map::Select, &[mask, a, b]) if self[mask].op == Op::Map(Map::Not) => {
                Some(self.select(self[mask].operands[0], b, a))
            }
            (Map::Select, &[mask, a, b]) => {
                let chosen = if self.as_constant(mask)? != 0.0 { a } else { b };
                Some(self.promoted(chosen, &[a, b]))
            }
            _ => None,
        }
    }

    fn unit_factor(&mut self, factor: Id, x: Id) -> Option<Id> {
        match self.as_constant(factor)? {
            1.0 => Some(x),
            -1.0 => Some(self.unary(Unary::Negative, x)),
            _ => None,
        }
    }
}
