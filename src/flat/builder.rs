//! Builds flat graphs, merging equal nodes and making only those simplifications that are exact.
//!
//! Callers have checked that the shapes fit.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::smallvec;

use super::{Id, Node, Number, Op, Operands, Origin, Pick, Picks, Shape, scalar, shape};
use crate::graph::{Binary, Comparison, Fold, NodeId, Unary};

pub struct Builder<X> {
    pub nodes: Vec<Node<X>>,
    /// Given to each new node.
    pub origin: Origin,
    /// Nodes by their hash; one that collides takes the next free number.
    by_hash: FxHashMap<u64, Id>,
}

impl<X> std::ops::Index<Id> for Builder<X> {
    type Output = Node<X>;

    fn index(&self, id: Id) -> &Node<X> {
        &self.nodes[id.index()]
    }
}

impl<X: Clone + Eq + Hash> Builder<X> {
    pub fn new() -> Self {
        let origin = Origin { node: NodeId(0), derivative: None };
        Builder { nodes: Vec::new(), origin, by_hash: FxHashMap::default() }
    }

    pub fn shape(&self, id: Id) -> Shape {
        Shape::from_slice(&self[id].shape)
    }

    /// Adds a node as it is, unless it is empty or there is an equal one.
    pub fn node(&mut self, op: Op<X>, operands: Operands, shape: Shape) -> Id {
        if shape.contains(&0) && !op.is_leaf() {
            return self.full(0.0, &shape);
        }
        let mut hash = FxBuildHasher.hash_one((&op, &operands, &shape));
        while let Some(&id) = self.by_hash.get(&hash) {
            let node = &self[id];
            if node.op == op && node.operands == operands && node.shape == shape {
                return id;
            }
            hash = hash.wrapping_add(1);
        }
        let id = Id(self.nodes.len() as u32);
        self.by_hash.insert(hash, id);
        self.nodes.push(Node { op, operands, shape, origin: self.origin });
        id
    }

    pub fn full(&mut self, value: f64, shape: &[usize]) -> Id {
        self.node(Op::Constant(Number::new(value)), smallvec![], shape.into())
    }

    pub fn constant(&mut self, value: f64) -> Id {
        self.full(value, &[])
    }

    pub fn parameter(&mut self, value: f64) -> Id {
        self.node(Op::Parameter(Number::new(value)), smallvec![], smallvec![])
    }

    pub fn as_constant(&self, id: Id) -> Option<f64> {
        match self[id].op {
            Op::Constant(number) => Some(number.get()),
            _ => None,
        }
    }

    /// A constant or a parameter in another shape.
    fn refill(&mut self, id: Id, shape: &[usize]) -> Option<Id> {
        let op = &self[id].op;
        let filled = matches!(op, Op::Constant(_) | Op::Parameter(_)).then(|| op.clone())?;
        Some(if shape.contains(&0) {
            self.full(0.0, shape)
        } else {
            self.node(filled, smallvec![], shape.into())
        })
    }

    pub fn unary(&mut self, function: Unary, x: Id) -> Id {
        self.pointwise(Op::Unary(function), &[x])
    }

    pub fn binary(&mut self, function: Binary, a: Id, b: Id) -> Id {
        self.pointwise(Op::Binary(function), &[a, b])
    }

    /// `function(number, x)`.
    pub fn with_number(&mut self, function: Binary, number: f64, x: Id) -> Id {
        let number = self.constant(number);
        self.binary(function, number, x)
    }

    pub fn compare(&mut self, comparison: Comparison, a: Id, b: Id) -> Id {
        self.pointwise(Op::Compare(comparison), &[a, b])
    }

    pub fn select(&mut self, mask: Id, a: Id, b: Id) -> Id {
        self.pointwise(Op::Select, &[mask, a, b])
    }

    pub fn not(&mut self, mask: Id) -> Id {
        self.pointwise(Op::Not, &[mask])
    }

    fn common_shape(&self, operands: &[Id]) -> Shape {
        operands.iter().fold(Shape::new(), |common, &id| {
            shape::broadcast(&common, &self[id].shape).unwrap_or(common)
        })
    }

    /// Applies `op` at the smallest shape that holds its distinct results, and broadcasts those.
    pub fn pointwise(&mut self, op: Op<X>, operands: &[Id]) -> Id {
        let shape = self.common_shape(operands);
        if shape.contains(&0) {
            return self.full(0.0, &shape);
        }
        let mut operands: Operands = operands.iter().map(|&id| self.unbroadcast(id)).collect();
        if commutes(&op) {
            operands.sort_unstable();
        }
        let narrow = self.fold(&op, &operands).or_else(|| self.simplify(&op, &operands));
        let narrow = narrow.unwrap_or_else(|| {
            let shape = self.common_shape(&operands);
            self.node(op, operands, shape)
        });
        self.broadcast(narrow, &shape)
    }

    /// The smallest value that broadcasts to this one.
    fn unbroadcast(&mut self, id: Id) -> Id {
        if let Some(number) = self.refill(id, &[]) {
            return number;
        }
        let Node { op: Op::View(picks), operands, shape, .. } = &self[id] else { return id };
        let (operand, narrow) = (operands[0], shape::picked(picks, shape));
        let own = &self[operand].shape;
        if own.len() <= narrow.len()
            && narrow.ends_with(own)
            && *picks == shape::aligned(own, narrow.len())
        {
            return operand;
        }
        self.node(Op::View(picks.clone()), smallvec![operand], narrow)
    }

    /// Evaluates `op` now if its operands are constants or parameters.
    fn fold(&mut self, op: &Op<X>, operands: &[Id]) -> Option<Id> {
        let (mut x, mut from_shape) = ([0.0; 3], false);
        for (value, &id) in x.iter_mut().zip(operands) {
            let (Op::Constant(number) | Op::Parameter(number)) = self[id].op else { return None };
            from_shape |= matches!(self[id].op, Op::Parameter(_));
            *value = number.get();
        }
        let value = match *op {
            Op::Unary(function) => scalar::unary(function, x[0]),
            Op::Polygamma(order) => scalar::polygamma(order, x[0]),
            Op::Binary(function) => scalar::binary(function, x[0], x[1]),
            Op::Compare(comparison) => f64::from(scalar::compare(comparison, x[0], x[1])),
            Op::And => f64::from(x[0] != 0.0 && x[1] != 0.0),
            Op::Or => f64::from(x[0] != 0.0 || x[1] != 0.0),
            Op::Not => f64::from(x[0] == 0.0),
            _ => return None,
        };
        Some(if from_shape { self.parameter(value) } else { self.constant(value) })
    }

    fn negated(&self, id: Id) -> Option<Id> {
        (self[id].op == Op::Unary(Unary::Negative)).then(|| self[id].operands[0])
    }

    /// Identities that hold for every operand, infinities, NaN and signed zeros included.
    fn simplify(&mut self, op: &Op<X>, operands: &[Id]) -> Option<Id> {
        match (op, operands) {
            (Op::Unary(Unary::Negative), &[x]) => self.negated(x),
            (Op::Binary(Binary::Mul), &[a, b]) => {
                self.unit_factor(a, b).or_else(|| self.unit_factor(b, a))
            }
            (Op::Binary(Binary::Div), &[a, b]) => self.unit_factor(b, a),
            (Op::Binary(Binary::Add), &[a, b]) => {
                let (kept, taken) =
                    self.negated(b).map(|b| (a, b)).or(self.negated(a).map(|a| (b, a)))?;
                Some(self.binary(Binary::Sub, kept, taken))
            }
            (Op::Binary(Binary::Sub), &[a, b]) => {
                self.negated(b).map(|b| self.binary(Binary::Add, a, b))
            }
            (Op::Select, &[_, a, b]) if a == b => Some(a),
            (Op::Select, &[mask, a, b]) if self[mask].op == Op::Not => {
                Some(self.select(self[mask].operands[0], b, a))
            }
            (Op::Select, &[mask, a, b]) => {
                self.as_constant(mask).map(|mask| if mask != 0.0 { a } else { b })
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

    pub fn broadcast(&mut self, x: Id, to: &[usize]) -> Id {
        if *self[x].shape == *to {
            return x;
        }
        self.view(x, shape::aligned(&self[x].shape, to.len()), to)
    }

    pub fn view(&mut self, mut x: Id, mut picks: Picks, to: &[usize]) -> Id {
        if to.contains(&0) {
            return self.full(0.0, to);
        }
        drop_unit_picks(&mut picks, to);
        while let Some(inner) = self.look_through(x, &mut picks, to) {
            x = inner;
        }
        if let Some(filled) = self.refill(x, to) {
            return filled;
        }
        if *self[x].shape == *to && picks == shape::aligned(to, to.len()) {
            return x;
        }
        self.node(Op::View(picks), smallvec![x], to.into())
    }

    /// The operand of `x` that a view of shape `to` really looks at, if one is. Rewrites its `picks`.
    fn look_through(&self, x: Id, picks: &mut Picks, to: &[usize]) -> Option<Id> {
        match self[x].op {
            Op::View(ref inner) => {
                *picks = inner.iter().map(|pick| pick.through(picks)).collect();
                Some(self[x].operands[0])
            }
            Op::Concat { axis } => {
                let pick = &mut picks[axis];
                let reach = pick.axis.map_or(0, |own| pick.step * (to[own] as isize - 1));
                let mut start = pick.start;
                for &part in &self[x].operands {
                    let inside = 0..self[part].shape[axis] as isize;
                    if inside.contains(&start) && inside.contains(&(start + reach)) {
                        pick.start = start;
                        return Some(part);
                    }
                    start -= inside.end;
                }
                None
            }
            _ => None,
        }
    }

    /// The part of `x` from `start`, `length` long, along `axis`.
    pub fn part(&mut self, x: Id, axis: usize, start: usize, length: usize) -> Id {
        let mut to = self.shape(x);
        let mut picks: Picks = (0..to.len()).map(Pick::whole).collect();
        (to[axis], picks[axis].start) = (length, start as isize);
        self.view(x, picks, &to)
    }

    /// `x` with the axes in this order.
    pub fn transpose(&mut self, x: Id, axes: &[usize]) -> Id {
        let mut picks: Picks = axes.iter().map(|_| Pick::fixed(0)).collect();
        for (position, &axis) in axes.iter().enumerate() {
            picks[axis] = Pick::whole(position);
        }
        let to: Shape = axes.iter().map(|&axis| self[x].shape[axis]).collect();
        self.view(x, picks, &to)
    }

    pub fn embed(&mut self, x: Id, picks: Picks, to: &[usize]) -> Id {
        if self[x].size() != to.iter().product() {
            return self.node(Op::Embed(picks), smallvec![x], to.into());
        }
        // Nothing is left out, so this only reorders.
        let mut inverse: Picks = self[x].shape.iter().map(|_| Pick::fixed(0)).collect();
        for (position, pick) in picks.iter().enumerate() {
            if let Some(axis) = pick.axis {
                inverse[axis] = Pick { axis: Some(position), ..*pick };
            }
        }
        self.view(x, inverse, to)
    }

    pub fn reshape(&mut self, mut x: Id, to: &[usize]) -> Id {
        if self[x].op == Op::Reshape {
            x = self[x].operands[0];
        }
        if shape::squeeze(&self[x].shape) == shape::squeeze(to) {
            return self.view(x, shape::unit_axes(&self[x].shape, to), to);
        }
        self.refill(x, to).unwrap_or_else(|| self.node(Op::Reshape, smallvec![x], to.into()))
    }

    /// Folds the axes where `to`, which has the rank of `x`, has extent 1.
    pub fn reduce(&mut self, fold: Fold, x: Id, to: &[usize]) -> Id {
        if *self[x].shape == *to {
            x
        } else if self[x].shape.contains(&0) {
            self.full(fold.identity(), to)
        } else {
            self.node(Op::Reduce(fold), smallvec![x], to.into())
        }
    }

    /// Undoes a broadcast from the shape `to`.
    pub fn sum_to(&mut self, x: Id, to: &[usize]) -> Id {
        if *self[x].shape == *to {
            return x;
        }
        let mut padded: Shape = smallvec![1; self[x].shape.len() - to.len()];
        padded.extend_from_slice(to);
        let sum = self.reduce(Fold::Sum, x, &padded);
        self.reshape(sum, to)
    }

    pub fn concat(&mut self, parts: &[Id], axis: usize) -> Id {
        let mut shape = self.shape(parts[0]);
        shape[axis] = parts.iter().map(|&part| self[part].shape[axis]).sum();
        let parts: Operands =
            parts.iter().copied().filter(|&part| self[part].shape[axis] > 0).collect();
        match *parts {
            [only] => only,
            _ => self.node(Op::Concat { axis }, parts, shape),
        }
    }

    /// `a @ b`, where both have the same leading axes.
    pub fn matmul(&mut self, a: Id, b: Id) -> Id {
        let mut shape = self.shape(a);
        let last = shape.len() - 1;
        let depth = std::mem::replace(&mut shape[last], self[b].shape[last]);
        if depth == 0 || shape.contains(&0) {
            return self.full(0.0, &shape);
        }
        let narrow = self.unbroadcast(a);
        if shape[last - 1] > 1
            && self[narrow].shape.iter().nth_back(1).is_none_or(|&rows| rows == 1)
        {
            // Every row is the same, as in the gradient of a sum.
            let row = self.part(a, last - 1, 0, 1);
            let product = self.matmul(row, b);
            return self.broadcast(product, &shape);
        }
        self.node(Op::Matmul, smallvec![a, b], shape)
    }

    /// The operation `op` of shape `shape` on new operands, with all simplifications.
    pub fn apply(&mut self, op: Op<X>, operands: &[Id], shape: &[usize]) -> Id {
        match op {
            _ if op.is_pointwise() => self.pointwise(op, operands),
            Op::View(picks) => self.view(operands[0], picks, shape),
            Op::Reshape => self.reshape(operands[0], shape),
            _ => self.node(op, operands.into(), shape.into()),
        }
    }
}

fn commutes<X>(op: &Op<X>) -> bool {
    matches!(
        op,
        Op::Binary(Binary::Add | Binary::Mul | Binary::Hypot)
            | Op::Compare(Comparison::Equal | Comparison::NotEqual)
            | Op::And
            | Op::Or
    )
}

fn drop_unit_picks(picks: &mut Picks, shape: &[usize]) {
    for pick in picks {
        if pick.axis.is_none_or(|axis| shape[axis] == 1) {
            *pick = Pick::fixed(pick.start);
        }
    }
}
