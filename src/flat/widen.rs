//! Keeps the digits of what an f32 call computes in f64.
//!
//! A type follows from the operands. But the rules of derivatives start from constants and masks, whose
//! type is the call's, so a sum of those would be rounded to f32 on its way into an f64 gradient.

use super::{Flat, Id, Kind, Leaf, Map, Move, Node, Op, Operands, Reading, Role};
use crate::diagnostic::Result;
use crate::element::DType;
use crate::graph::Unary;

impl Flat {
    /// Whether an f32 call computes some floats in f64.
    pub fn is_mixed(&self) -> bool {
        let is_double = |id: Id| self[id].dtype.is_wide() && self[id].dtype.kind == Kind::Float;
        let has_mixed_loop = || self.runs().iter().any(|run| run.of.body.is_mixed());
        self.typing.float == DType::F32 && (self.ids().any(is_double) || has_mixed_loop())
    }

    /// The graph with these in f64 where they lead into it: the arithmetic of rules, and inputs.
    pub fn widened(&self) -> Result<Flat> {
        let is_wanted = self.wanted_in_double();
        let widened = self.rebuild(|graph, id, operands| {
            let node = &self[id];
            let has_own_type = node.op.is_leaf() || node.as_result().is_some();
            if !is_wanted[id.index()] || has_own_type || node.op.keeps_dtype() {
                return None;
            }
            let mut operands = Operands::from_slice(operands);
            for (side, operand) in operands.iter_mut().enumerate() {
                let is_narrow =
                    graph[*operand].dtype.kind != Kind::Mask && !graph[*operand].dtype.is_wide();
                if node.op.role(side) != Role::Number {
                    continue;
                }
                if let Some(wide) = wide_input(graph, *operand).filter(|_| is_narrow) {
                    *operand = wide;
                } else if node.dtype.float == DType::F32 {
                    *operand = graph.in_float(*operand, DType::F64);
                }
            }
            Some(graph.node(node.op.clone(), operands, node.shape.clone()))
        });
        widened?.with_bodies(Flat::widened)
    }

    /// Whether each node is in f64, or is to be.
    fn wanted_in_double(&self) -> Vec<bool> {
        let is_double = |node: &Node| node.dtype.float == DType::F64 && !node.dtype.is_whole();
        let mut is_wanted: Vec<bool> = self.nodes.iter().map(is_double).collect();
        for id in self.ids().rev() {
            let node = &self[id];
            if !is_wanted[id.index()] || self.converts_a_computed_float(id) {
                continue;
            }
            for (side, &operand) in node.operands.iter().enumerate() {
                let from = &self[operand];
                is_wanted[operand.index()] |= node.op.role(side) == Role::Number
                    && from.dtype.kind == Kind::Float
                    && from.origin.derivative.is_some()
                    && from.op != Op::unary(Unary::ToSingle);
            }
        }
        is_wanted
    }

    /// Whether `id` is where the program, or the rule of its cast, leaves f32.
    fn converts_a_computed_float(&self, id: Id) -> bool {
        matches!(self[id].op, Op::Map(map @ Map::Unary(_)) if map.is_typed())
    }
}

/// `x` with all the digits of the caller's, if it is an input or a view of one.
fn wide_input(graph: &mut super::Builder, x: Id) -> Option<Id> {
    let node = graph[x].clone();
    if let Op::Move(Move::View(picks)) = node.op {
        let whole = wide_input(graph, node.operands[0])?;
        return Some(graph.view(whole, picks, &node.shape));
    }
    let reading = Reading { is_wide: true, ..node.op.reading()? };
    let wide = graph.apply(Op::Leaf(Leaf::Input(reading)), &[], &node.shape);
    Some(if graph[wide].dtype.is_whole() { graph.unary(Unary::FromWhole, wide) } else { wide })
}
