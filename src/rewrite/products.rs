//! Has matmuls add up their own results, and lays out their operands so that they need no packing.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::costs::products::{MOST_UNPACKED, TURNED, WIDE};
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Folding, Id, Leaf, Move, Node, Op, Operands};
use crate::fusion::Request;
use crate::graph::{Binary, Fold};
use crate::shape::{self, Pick, Picks, Shape, Strides};

/// The most products in one sum, so that a long chain of them takes linear time to gather.
const MOST_PRODUCTS: usize = 64;
/// The most matrices of a batch that a matmul adds up. It adds plainly, where a sum keeps its errors.
const MOST_PLAIN_MATRICES: usize = 1024;

pub fn has_any(flat: &Flat) -> bool {
    flat.nodes.iter().any(|node| node.op == Op::Matmul)
}

pub fn arrange(flat: &Flat, request: &Request) -> Result<Flat> {
    let uses = flat.use_counts();
    // For each matmul so far that has one user, which may take it over.
    let mut sums = FxHashMap::default();
    flat.rebuild(|graph, id, operands| {
        let mut arranger = Arranger { flat, request, graph };
        let sum = arranger.as_sum(&flat[id], operands, &mut sums)?;
        let product = arranger.multiply(sum.clone());
        if graph[product].size() > flat[id].size() {
            return Some(graph.reduce(Fold::Sum, product, &flat[id].shape));
        }
        if uses[id.index()] == 1 {
            sums.insert(id, sum);
        }
        Some(graph.reshape(product, &flat[id].shape))
    })
}

/// `a @ b`, as a sum of terms that can fuse if it is with a vector.
pub fn product(graph: &mut Builder, a: Id, b: Id) -> Id {
    let Some(([a, b], to)) = graph.as_vector_product(a, b) else { return graph.matmul(a, b) };
    let terms = graph.binary(Binary::Mul, a, b);
    graph.reduce(Fold::Sum, terms, &to)
}

/// One matmul. The value that it stands for may have more or fewer axes of extent 1, or else be a sum
/// of it along leading axes.
#[derive(Clone)]
struct Sum {
    factors: Operands,
    shape: Shape,
}

struct Arranger<'a> {
    flat: &'a Flat,
    request: &'a Request,
    graph: &'a mut Builder,
}

impl Arranger<'_> {
    fn multiply(&mut self, mut sum: Sum) -> Id {
        if let [a, b] = *sum.factors
            && self.graph.as_vector_product(a, b).is_some()
        {
            let product = product(self.graph, a, b);
            return self.graph.reduce(Fold::Sum, product, &sum.shape);
        }
        let [left, right] = [0, 1].map(|side| matrix_size(&self.graph[sum.factors[side]].shape));
        let ratio = if right > MOST_UNPACKED { 1 } else { TURNED };
        let is_copy_costly = right / ratio > left + matrix_size(&sum.shape);
        let is_turned = is_copy_costly && !self.has_whole_rows(sum.factors[1]);
        if is_turned {
            self.transpose(&mut sum);
        }
        for right in sum.factors.iter_mut().skip(1).step_by(2) {
            *right = self.with_whole_rows(*right);
        }
        let product = self.graph.node(Op::Matmul, sum.factors, sum.shape);
        if is_turned { self.graph.matrix_transpose(product) } else { product }
    }

    fn transpose(&mut self, Sum { factors, shape }: &mut Sum) {
        let rank = shape.len();
        shape.swap(rank - 2, rank - 1);
        factors.chunks_mut(2).for_each(<[Id]>::reverse);
        factors.iter_mut().for_each(|factor| *factor = self.graph.matrix_transpose(*factor));
    }

    /// The matmul that equals `node`, whose `operands` are given in the new graph.
    fn as_sum(
        &mut self,
        node: &Node,
        operands: &[Id],
        sums: &mut FxHashMap<Id, Sum>,
    ) -> Option<Sum> {
        if node.op == Op::Matmul {
            return Some(Sum { factors: operands.into(), shape: node.shape.clone() });
        }
        let mut operand = |side: usize| sums.remove(node.operands.get(side)?);
        let mut sum = operand(0)?;
        let from = &self.flat[node.operands[0]].shape;
        if node.op == Op::binary(Binary::Add) {
            let other = operand(1)?;
            let shapes = |sum: &Sum| (self.graph.shape(sum.factors[0]), sum.shape.clone());
            let floats = |side: usize| self.flat[node.operands[side]].dtype.float;
            let is_alike = floats(0) == floats(1)
                && shapes(&sum) == shapes(&other)
                && *from == self.flat[node.operands[1]].shape;
            sum.factors.extend(other.factors);
            (is_alike && sum.factors.len() <= 2 * MOST_PRODUCTS).then_some(sum)
        } else if node.op == Op::Fold(Folding::Reduce(Fold::Sum)) {
            let keeps_matrices =
                *from == sum.shape && from.last_chunk::<2>() == node.shape.last_chunk();
            keeps_matrices.then(|| self.folded(sum, &node.shape))
        } else if node.is_unit_view(&self.flat.nodes) {
            Some(sum)
        } else if let Op::Move(Move::View(picks)) = &node.op {
            let from = shape::unit_axes(&sum.shape, from);
            let picks: Picks = from.iter().map(|pick| pick.through(picks)).collect();
            self.viewed(sum, &picks, &node.shape)
        } else {
            None
        }
    }

    /// `sum`, added up along as many as it may be of the leading axes that the shape `to` folds.
    fn folded(&self, mut sum: Sum, to: &[usize]) -> Sum {
        let matrices = |shape: &[usize]| shape[..shape.len() - 2].iter().product::<usize>();
        let given = matrices(&self.graph[sum.factors[0]].shape);
        for axis in (0..to.len()).rev().filter(|&axis| to[axis] == 1) {
            if given / matrices(&sum.shape) * sum.shape[axis] <= MOST_PLAIN_MATRICES {
                sum.shape[axis] = 1;
            }
        }
        sum
    }

    /// The matmul that gives just a view of `sum`: some of its rows and columns, or its transpose.
    fn viewed(&mut self, mut sum: Sum, picks: &[Pick], to: &[usize]) -> Option<Sum> {
        let rank = picks.len();
        let mut rest = picks.to_vec();
        for (side, axis) in [rank - 2, rank - 1].into_iter().enumerate() {
            sum.shape[axis] = picks[axis].axis.map_or(1, |along| to[along]);
            rest[axis] = picks[axis].axis.map_or(Pick::fixed(0), Pick::whole);
            let mut narrowing: Picks = (0..rank).map(Pick::whole).collect();
            narrowing[axis] = Pick { axis: Some(axis), ..picks[axis] };
            for factor in sum.factors.iter_mut().skip(side).step_by(2) {
                let mut shape = self.graph.shape(*factor);
                shape[axis] = sum.shape[axis];
                *factor = self.graph.view(*factor, narrowing.clone(), &shape);
            }
        }
        if shape::is_unit_view(&rest, &sum.shape, to) {
            return Some(sum);
        }
        rest.swap(rank - 2, rank - 1);
        self.transpose(&mut sum);
        let needs_no_copy = self.has_whole_rows(sum.factors[1]);
        let is_wide = sum.shape[rank - 1] >= sum.shape[rank - 2].min(WIDE);
        (shape::is_unit_view(&rest, &sum.shape, to) && needs_no_copy && is_wide).then_some(sum)
    }

    fn has_whole_rows(&self, id: Id) -> bool {
        self.strides(id).last() == Some(&1)
    }

    /// A right operand, or else a copy of it in which each row lies in one piece. A weight is so turned
    /// once for a call, where packing would turn it for each block.
    fn with_whole_rows(&mut self, right: Id) -> Id {
        if self.has_whole_rows(right) {
            return right;
        }
        let shape = self.graph.shape(right);
        let strides = self.strides(right);
        let mut distinct = right;
        for axis in (0..shape.len() - 2).filter(|&axis| strides[axis] == 0) {
            distinct = self.graph.part(distinct, axis, 0, 1);
        }
        // The copy is a product with 1, added as it is so that the builder does not simplify it.
        let operands = smallvec![distinct, self.graph.constant(1.0)];
        let copy = self.graph.node(Op::binary(Binary::Mul), operands, self.graph.shape(distinct));
        self.graph.broadcast(copy, &shape)
    }

    /// How a value will lie in memory.
    fn strides(&self, id: Id) -> Strides {
        let node = &self.graph[id];
        if let Op::Leaf(Leaf::Input(reading)) = node.op {
            self.request.input(reading).strides.clone()
        } else if let Op::Move(Move::View(picks)) = &node.op {
            shape::view_strides(&self.strides(node.operands[0]), picks, node.shape.len()).1
        } else if node.op.filling().is_some() {
            Strides::from_elem(0, node.shape.len())
        } else {
            shape::standard_strides(&node.shape)
        }
    }
}

fn matrix_size(shape: &[usize]) -> usize {
    shape[shape.len() - 2..].iter().product()
}
