//! The expression of one sweep while it is being written, with equal instructions and reads merged.

use gradfuse_jit::ir::{Instruction, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::position::Position;
use super::{Access, Expression};
use crate::flat::{Id, Map, Op, Role};
use crate::shape::Shape;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PositionId(pub usize);

/// A value at a position.
pub type Need = (Id, PositionId);

/// The sweep that is being written.
#[derive(Default)]
pub struct OpenSweep {
    pub domain: Shape,
    /// The values that it writes to their own buffers, and so cannot read from there.
    pub unwritten: FxHashSet<Id>,
    pub expression: Expression,
    pub reads: Vec<Access>,
    read_numbers: FxHashMap<Access, u32>,
    instructions: FxHashMap<Instruction, Value>,
    pub positions: Vec<Position>,
    position_ids: FxHashMap<Position, PositionId>,
    pub values: FxHashMap<Need, Value>,
    pub needs: Vec<Need>,
}

impl Expression {
    pub fn push(&mut self, instruction: Instruction, node: Id) -> Value {
        self.instructions.push(instruction);
        self.nodes.push(node);
        Value(self.instructions.len() as u32 - 1)
    }

    pub fn is_mask(&self, value: Value) -> bool {
        self.instructions[value.index()].is_mask()
    }
}

impl OpenSweep {
    pub fn new(domain: Shape, unwritten: FxHashSet<Id>) -> OpenSweep {
        OpenSweep { domain, unwritten, ..OpenSweep::default() }
    }

    pub fn emit(&mut self, instruction: Instruction, node: Id) -> Value {
        *self
            .instructions
            .entry(instruction)
            .or_insert_with(|| self.expression.push(instruction, node))
    }

    pub fn constant(&mut self, number: f64, node: Id) -> Value {
        self.emit(Instruction::Constant(number.to_bits()), node)
    }

    pub fn number(&mut self, value: Value) -> Value {
        if !self.expression.is_mask(value) {
            return value;
        }
        let node = self.expression.nodes[value.index()];
        value.to_number(|instruction| self.emit(instruction, node))
    }

    pub fn mask(&mut self, value: Value) -> Value {
        if self.expression.is_mask(value) {
            return value;
        }
        let node = self.expression.nodes[value.index()];
        value.to_mask(|instruction| self.emit(instruction, node))
    }

    pub fn map(&mut self, map: Map, mut x: SmallVec<[Value; 3]>, node: Id) -> Value {
        for (side, value) in x.iter_mut().enumerate() {
            *value = match <Op>::Map(map).role(side) {
                Role::Mask => self.mask(*value),
                Role::Number | Role::Index => self.number(*value),
            };
        }
        let instruction = match map {
            Map::Unary(function) => Instruction::Unary(function, x[0]),
            Map::Binary(function) => Instruction::Binary(function, x[0], x[1]),
            Map::MulAdd => Instruction::MulAdd(x[0], x[1], x[2]),
            Map::Compare(comparison) => Instruction::Compare(comparison, x[0], x[1]),
            Map::And => Instruction::And(x[0], x[1]),
            Map::Or => Instruction::Or(x[0], x[1]),
            Map::Not => Instruction::Not(x[0]),
            Map::Select => Instruction::Select(x[0], x[1], x[2]),
        };
        self.emit(instruction, node)
    }

    pub fn read(&mut self, access: Access, node: Id) -> Value {
        let number = *self.read_numbers.entry(access).or_insert_with_key(|access| {
            self.reads.push(access.clone());
            self.reads.len() as u32 - 1
        });
        self.emit(Instruction::Read(number), node)
    }

    pub fn intern(&mut self, position: Position) -> PositionId {
        *self.position_ids.entry(position).or_insert_with_key(|position| {
            self.positions.push(position.clone());
            PositionId(self.positions.len() - 1)
        })
    }

    /// A value that is known, or else a request for it.
    pub fn get(&mut self, need: Need) -> Option<Value> {
        let known = self.values.get(&need).copied();
        if known.is_none() {
            self.needs.push(need);
        }
        known
    }

    /// Asks for all before it gives up on any, and has the first computed first.
    pub fn get_all(&mut self, needs: &[Need]) -> Option<SmallVec<[Value; 3]>> {
        let reversed: SmallVec<[Option<Value>; 3]> =
            needs.iter().rev().map(|&need| self.get(need)).collect();
        reversed.into_iter().rev().collect()
    }
}
